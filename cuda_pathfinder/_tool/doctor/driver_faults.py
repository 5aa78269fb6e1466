"""Why a driver is missing or does not start. A cause is one row of `CAUSES`."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.hardware import Partition
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.hardware.devices import CONTROL, UVM, Devices
from cuda_pathfinder._versions import is_different, parse_version

from .finding import Finding, Note, report

# What cuInit returns.
NOT_INITIALIZED, STUB, NO_DEVICE, INVALID_DEVICE = 3, 34, 100, 101
NOT_READY, MISMATCH, NO_FORWARD_COMPATIBILITY, UNKNOWN = 802, 803, 804, 999
VISIBLE = "CUDA_VISIBLE_DEVICES"
HIDE_ALL = ("", "-1", "NoDevFiles")  # the usual ways to ask for no GPU. The last is Slurm's
# The schedulers that give a job its GPUs by that variable, by a variable that marks their jobs.
SCHEDULERS = {"SLURM_JOB_ID": "slurm", "PBS_JOBID": "pbs", "LSB_JOBID": "lsf"}


class DriverEvidence:
    """DriverEvidence is all that is known of a driver's failure, for the causes to test."""

    def __init__(
        self,
        target: Target,
        driver: Candidate | None = None,
        code: int | None = None,
        *,
        better: Candidate | None = None,
        gpus: int = 0,
        partitions: Sequence[Partition] = (),
    ) -> None:
        self.target = target
        self.devices = Devices(target)
        self.module = target.hardware.kernel_module
        self.driver = driver
        self.code = code  # what cuInit returned
        self.better = better  # another copy, which suits the kernel
        self.gpus = gpus  # how many NVML lists
        self.partitions = partitions

    @property
    def first_visible(self) -> str:
        """Return the first entry of CUDA_VISIBLE_DEVICES. CUDA stops at a wrong one."""
        return self.target.environ.get(VISIBLE, "").partition(",")[0].strip()

    @property
    def scheduler(self) -> str | None:
        """Return the name of the scheduler whose job this process is in, if it is in one."""
        return next((row for name, row in SCHEDULERS.items() if name in self.target.environ), None)

    @property
    def uuids(self) -> set[str]:
        """Return the UUIDs of the GPUs and of their MIG instances, in lower case."""
        listed = [
            uuid for partition in self.partitions for uuid in (partition.uuid, *partition.instances)
        ]
        return {uuid.lower() for uuid in (*listed, *self.devices.uuids) if uuid}

    @property
    def is_plain_linux(self) -> bool:
        """Return whether GPUs show on the PCI bus and in /dev, unlike WSL's and Tegra's."""
        devices = self.devices
        return self.target.interpreter.system == "linux" and not (
            devices.is_wsl or devices.is_tegra
        )

    @property
    def shows_a_gpu(self) -> bool:
        return bool(self.devices.holders or self.module or self.devices.gpu_files or self.gpus)

    @property
    def lacks_only_the_library(self) -> bool:
        return self.driver is None and self.is_plain_linux and self.shows_a_gpu

    @property
    def sees_no_gpu(self) -> bool:
        return self.driver is None or self.code == NO_DEVICE

    @property
    def finds_no_device(self) -> bool:
        return self.sees_no_gpu or self.code == UNKNOWN

    @property
    def is_mismatched(self) -> bool:
        return self.code in (MISMATCH, NO_FORWARD_COMPATIBILITY)

    def is_held_only_by(self, *holders: str) -> bool:
        """Return whether NVIDIA's module has no GPU, and one of these kernel drivers has one."""
        held = self.devices.holders
        is_taken = "nvidia" not in held and any(holder in held for holder in holders)
        return is_taken and self.finds_no_device and self.is_plain_linux

    def lacks(self, device: str) -> bool:
        is_missing = bool(self.module) and not self.devices.exists(device)
        return is_missing and self.finds_no_device and self.is_plain_linux


def has_a_better_driver(evidence: DriverEvidence) -> bool:
    return evidence.better is not None and evidence.is_mismatched


def is_a_linux_driver_on_wsl(evidence: DriverEvidence) -> bool:
    return evidence.better is not None and evidence.devices.is_wsl


def is_a_compat_driver(evidence: DriverEvidence) -> bool:
    """Return whether the driver that does not suit the kernel lies in a compat directory."""
    parts = evidence.driver.real.split("/") if evidence.driver else []
    return evidence.is_mismatched and any(name in parts for name in ("compat", "cuda-compat"))


def is_a_stray_driver(evidence: DriverEvidence) -> bool:
    """Return whether only libcuda is mismatched. NVML lists GPUs only if it suits the module."""
    return evidence.is_mismatched and evidence.gpus > 0


def is_waiting_for_reboot(evidence: DriverEvidence) -> bool:
    library = evidence.driver.numbers if evidence.driver else ()
    module = parse_version(evidence.module)
    are_known_to_agree = bool(library and module) and not is_different(library, module)
    return evidence.is_mismatched and not are_known_to_agree


def is_a_container_without_gpus(evidence: DriverEvidence) -> bool:
    return evidence.driver is None and evidence.lacks(CONTROL) and evidence.devices.is_container


def is_denied_access(evidence: DriverEvidence) -> bool:
    return evidence.driver is not None and bool(evidence.devices.closed)


def is_denied_by_control_group(evidence: DriverEvidence) -> bool:
    return is_denied_access(evidence) and evidence.devices.is_open_to_all(evidence.devices.closed)


def has_no_mig_instance(evidence: DriverEvidence) -> bool:
    """Return whether every GPU is in MIG mode, and none is divided into instances."""
    partitions = evidence.partitions
    are_empty = bool(partitions) and all(
        partition.is_mig and not partition.instances for partition in partitions
    )
    return are_empty and evidence.code in (NOT_INITIALIZED, NO_DEVICE)


def is_hidden_by_variable(evidence: DriverEvidence) -> bool:
    """Return whether CUDA_VISIBLE_DEVICES leaves no GPU. It also refuses a GPU that comes twice."""
    if VISIBLE not in evidence.target.environ or evidence.code not in (NO_DEVICE, INVALID_DEVICE):
        return False
    if evidence.is_plain_linux and not evidence.shows_a_gpu:
        return False
    return evidence.code == INVALID_DEVICE or not has_a_valid_selection(evidence)


def has_a_valid_selection(evidence: DriverEvidence) -> bool:
    """Return whether CUDA_VISIBLE_DEVICES starts with a GPU's index, UUID, or a unique prefix."""
    first = evidence.first_visible.lower()
    if not first.startswith(("gpu-", "mig-")):
        count = evidence.gpus or evidence.devices.holders.count("nvidia") or 1
        return first in map(str, range(count))
    if first.startswith("mig-gpu-"):  # before driver 470: the GPU's UUID, and two numbers
        first = first.removeprefix("mig-").partition("/")[0]
    return sum(uuid.startswith(first) for uuid in evidence.uuids) == 1


def is_hidden_by_mistake(evidence: DriverEvidence) -> bool:
    """Return whether CUDA_VISIBLE_DEVICES is meant to select a GPU, and surely names none."""
    first = evidence.first_visible
    is_unchecked = first.lower().startswith(("gpu-", "mig-")) and not evidence.uuids
    is_a_choice = evidence.target.environ.get(VISIBLE, "").strip() in HIDE_ALL
    return is_hidden_by_variable(evidence) and not (is_a_choice or is_unchecked)


INITRAMFS_COMMANDS = (("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P"))
HEADER_PACKAGES = {"apt-get": "linux-headers-{kernel}", "dnf": "kernel-devel-{kernel}"}
FOR_VIRTUAL_MACHINES = ("vfio-pci", "pci-stub")
# Its argument is a slot of the PCI bus.
REBIND = (
    'cd /sys/bus/pci && echo nvidia > "devices/$1/driver_override" && '
    'echo "$1" > "devices/$1/driver/unbind" && modprobe nvidia && echo "$1" > drivers_probe'
)


def _as_root(purpose: str, *command: str, reboots: bool = False) -> Fix:
    return Fix("run", command=command, needs_root=True, needs_reboot=reboots, purpose=purpose)


REBOOT = _as_root("Reboot the machine at once", "reboot", reboots=True)
LOAD_THE_MODULE = _as_root("Load NVIDIA's kernel module", "modprobe", "nvidia")
START_THE_FABRIC_MANAGER = _as_root(
    "Start the fabric manager", "systemctl", "enable", "--now", "nvidia-fabricmanager"
)


def install_the_driver(evidence: DriverEvidence) -> list[Fix]:
    """Return Ubuntu's command that picks the driver and blacklists nouveau. Others have none."""
    if evidence.devices.is_container or not evidence.devices.has_program("ubuntu-drivers"):
        return []
    return [_as_root("Install the NVIDIA driver", "ubuntu-drivers", "install"), REBOOT]


def build_the_module(evidence: DriverEvidence) -> list[Fix]:
    """Return the commands that have DKMS build the module, with the kernel's headers."""
    devices = evidence.devices
    if not devices.dkms_has_the_module:
        return install_the_driver(evidence)
    build = [_as_root("Build the kernel module", "dkms", "autoinstall"), LOAD_THE_MODULE]
    if devices.has_kernel_headers:
        return build
    for manager, package in HEADER_PACKAGES.items():
        if devices.has_program(manager):
            headers = package.format(kernel=devices.kernel)
            return [_as_root("Install the kernel's headers", manager, "install", headers), *build]
    return []


def displace_nouveau(evidence: DriverEvidence) -> list[Fix]:
    """Return the commands that turn nouveau off, if NVIDIA's module can take over the display."""
    devices = evidence.devices
    if not devices.module_is_installed:
        return install_the_driver(evidence)
    blacklist = "echo blacklist nouveau > /etc/modprobe.d/zz-no-nouveau.conf"
    for rebuild in INITRAMFS_COMMANDS:
        if devices.has_program(rebuild[0]):
            forbid = _as_root("Blacklist nouveau", "sh", "-c", blacklist)
            return [forbid, _as_root("Rebuild the initramfs", *rebuild), REBOOT]
    return []


def take_from_virtual_machines(evidence: DriverEvidence) -> list[Fix]:
    """Return the command that takes one GPU from vfio-pci or pci-stub, until the next reboot."""
    devices = evidence.devices
    if devices.module_is_installed is False:
        return []
    slot = next(slot for slot, holder in devices.slots.items() if holder in FOR_VIRTUAL_MACHINES)
    return [_as_root("Hand the GPU to NVIDIA's module", "sh", "-c", REBIND, "sh", slot)]


def make_device_files(evidence: DriverEvidence) -> list[Fix]:
    make_uvm = _as_root(f"Create {UVM}", "nvidia-modprobe", "-u", "-c", "0")
    if not evidence.devices.exists(CONTROL):  # which nvidia-modprobe's -u does not make
        return [_as_root(f"Create {CONTROL} and each GPU's file", "nvidia-smi"), make_uvm]
    if evidence.devices.has_program("nvidia-modprobe"):
        return [make_uvm]
    return [_as_root("Load the kernel module nvidia-uvm", "modprobe", "nvidia-uvm")]


def open_device_files(evidence: DriverEvidence) -> list[Fix]:
    devices, user = evidence.devices, evidence.target.environ.get("USER")
    if user and (group := devices.find_group(devices.closed)):
        purpose = f"Add this user to the group {group}"
        return [_as_root(purpose, "usermod", "--append", "--groups", group, "--", user)]
    paths = filter(devices.exists, (CONTROL, UVM, *devices.gpu_files))
    return [_as_root("Open the device files to all users", "chmod", "a+rw", *paths)]


class DriverCause(NamedTuple):
    """One reason why a driver is missing or does not start, with its test and its fixes."""

    name: str  # its sentence is the note "cause.NAME" in render/templates.py
    fits: Callable[[DriverEvidence], bool]
    fixes: Callable[[DriverEvidence], Sequence[Fix]] = lambda evidence: ()
    status: Literal["warning", "problem"] = "problem"  # a warning may be what the user intends
    wrong_file: bool = False  # the fix is to keep the loader from this copy of the driver
    on_the_host: bool = False  # a container cannot fix it
    is_optional: bool = False  # the fix may harm another user, so it stays out of the plan


CAUSES = (
    DriverCause("linux-driver-on-wsl", is_a_linux_driver_on_wsl, wrong_file=True),
    DriverCause("stub", lambda e: e.code == STUB, wrong_file=True),
    DriverCause("better-driver", has_a_better_driver, wrong_file=True),
    DriverCause("compat-driver", is_a_compat_driver),
    DriverCause("stray-driver", is_a_stray_driver),
    DriverCause("awaits-reboot", is_waiting_for_reboot, lambda e: [REBOOT], on_the_host=True),
    DriverCause(
        "fabric-not-ready",
        lambda e: e.code == NOT_READY and e.devices.is_running("nv-fabricmanager"),
        on_the_host=True,
    ),
    DriverCause(
        "no-fabric-manager",
        lambda e: e.code == NOT_READY,
        lambda e: [START_THE_FABRIC_MANAGER],
        on_the_host=True,
    ),
    DriverCause(
        "nouveau", lambda e: e.is_held_only_by("nouveau"), displace_nouveau, on_the_host=True
    ),
    DriverCause(
        "virtual-machine",
        lambda e: e.is_held_only_by(*FOR_VIRTUAL_MACHINES),
        take_from_virtual_machines,
        on_the_host=True,
        is_optional=True,
    ),
    DriverCause(
        "module-refuses-gpu", lambda e: e.is_held_only_by("") and bool(e.module), on_the_host=True
    ),
    DriverCause(
        "not-installed",
        lambda e: e.is_held_only_by("") and e.driver is None,
        install_the_driver,
        on_the_host=True,
    ),
    DriverCause(
        "module-not-built",
        lambda e: e.is_held_only_by("") and e.devices.module_is_installed is False,
        build_the_module,
        on_the_host=True,
    ),
    DriverCause(
        "module-not-loaded",
        lambda e: e.is_held_only_by(""),
        lambda e: [LOAD_THE_MODULE],
        on_the_host=True,
    ),
    DriverCause("container-without-gpus", is_a_container_without_gpus, status="warning"),
    DriverCause(
        "container-without-driver",
        lambda e: e.lacks_only_the_library and e.devices.container == "apptainer",
    ),
    DriverCause(
        "container-without-library", lambda e: e.lacks_only_the_library and e.devices.is_container
    ),
    DriverCause("no-library", lambda e: e.lacks_only_the_library),
    DriverCause(
        "no-control-device",
        lambda e: e.lacks(CONTROL),
        make_device_files,
        status="warning",
        on_the_host=True,
    ),
    DriverCause("no-uvm-device", lambda e: e.lacks(UVM), make_device_files, on_the_host=True),
    DriverCause("control-group", is_denied_by_control_group),
    DriverCause("no-permission", is_denied_access, open_device_files),
    DriverCause(
        "no-mig-instance",
        has_no_mig_instance,
        lambda e: [_as_root("Turn MIG off on every GPU", "nvidia-smi", "-mig", "0")],
        on_the_host=True,
        is_optional=True,
    ),
    DriverCause("not-this-jobs-gpu", lambda e: is_hidden_by_mistake(e) and bool(e.scheduler)),
    DriverCause("no-such-gpu", is_hidden_by_mistake, lambda e: [Fix("unset", variable=VISIBLE)]),
    DriverCause(
        "job-without-gpus",
        lambda e: is_hidden_by_variable(e) and bool(e.scheduler),
        status="warning",
    ),
    DriverCause(
        "hidden",
        is_hidden_by_variable,
        lambda e: [Fix("unset", variable=VISIBLE)],
        status="warning",
    ),
    DriverCause("no-gpu-in-wsl", lambda e: e.devices.is_wsl and e.sees_no_gpu, status="warning"),
    DriverCause(
        "no-gpu",
        lambda e: e.is_plain_linux and not e.shows_a_gpu and e.sees_no_gpu,
        status="warning",
    ),
    DriverCause("no-driver", lambda e: e.driver is None),
    DriverCause(
        "maybe-hidden",
        lambda e: e.code == NO_DEVICE and e.first_visible.isdecimal(),
        status="warning",
    ),
    DriverCause("sees-no-gpu", lambda e: e.code == NO_DEVICE, status="warning"),
    DriverCause(
        "maybe-suspended",
        lambda e: e.code == UNKNOWN and e.is_plain_linux and bool(e.module),
        on_the_host=True,
    ),
)


def report_no_driver(target: Target) -> Finding:
    """Return the finding for a machine that has no driver, with the cause."""
    # It is a warning, since much is built and tested where nothing is meant to run.
    finding, evidence = report("driver.missing", "warning"), DriverEvidence(target)
    cause = find_cause(evidence)
    return add_cause(finding, cause, evidence) if cause else finding


def find_cause(evidence: DriverEvidence) -> DriverCause | None:
    """Return the first cause that fits the evidence, or None."""
    return next((cause for cause in CAUSES if cause.fits(evidence)), None)


def add_cause(finding: Finding, cause: DriverCause, evidence: DriverEvidence) -> Finding:
    """Return a finding about the driver with a note on its cause, and with that cause's fixes."""
    devices, environ = evidence.devices, evidence.target.environ
    module = "module.versioned" if evidence.module else "module.unversioned"
    finding = finding.with_note(
        f"cause.{cause.name}",
        module=Note(module, {"number": evidence.module}),
        better=evidence.better.path if evidence.better else "",
        closed=devices.closed,
        kernel=devices.kernel,
        job=Note(f"job.{evidence.scheduler}"),
        with_gpus=Note(f"start.{devices.container or 'any'}"),
        # Reports are pasted in public, and a UUID would identify the GPU.
        visible=re.sub(r"(?i)(GPU|MIG)-[^,]+", r"\1-...", environ.get(VISIBLE, "")),
    )
    if cause.fits in (is_hidden_by_mistake, is_hidden_by_variable):
        finding = dataclasses.replace(finding, variable=VISIBLE)
    on_the_host = cause.on_the_host and devices.is_container
    if on_the_host:
        finding = finding.with_note("fix-on-the-host")
    fixes = [dataclasses.replace(fix, on_the_host=on_the_host) for fix in cause.fixes(evidence)]
    return finding.with_fixes(fixes).as_optional(cause.is_optional)
