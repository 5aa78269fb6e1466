"""Why a driver is missing or does not start. A cause is one row of `CAUSES`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from cuda_pathfinder._model import Candidate, replace
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.hardware import Partition
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._versions import is_different, parse_version

from .devices import CONTROL, UVM, Container, Devices

# What cuInit returns.
NOT_INITIALIZED, STUB, NO_DEVICE, INVALID_DEVICE = 3, 34, 100, 101
NOT_READY, MISMATCH, NO_FORWARD_COMPATIBILITY, UNKNOWN = 802, 803, 804, 999
VISIBLE = "CUDA_VISIBLE_DEVICES"
HIDE_ALL = ("", "-1", "NoDevFiles")  # the usual ways to ask for no GPU. The last is Slurm's
# Each scheduler that gives a job its GPUs by that variable, and its option to ask for one.
SCHEDULERS = {
    "SLURM_JOB_ID": ("Slurm", "--gpus"),
    "PBS_JOBID": ("PBS", "qsub -l"),
    "LSB_JOBID": ("LSF", "bsub -gpu"),
}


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
    def scheduler(self) -> tuple[str, str] | None:
        """Return the row of `SCHEDULERS` for the job that this process is in, if it is in one."""
        return next((row for name, row in SCHEDULERS.items() if name in self.target.environ), None)

    @property
    def uuids(self) -> set[str]:
        """Return the UUIDs of the GPUs and of their MIG instances, in lower case."""
        listed = [uuid for each in self.partitions for uuid in (each.uuid, *each.instances)]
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
        is_taken = "nvidia" not in held and any(each in held for each in holders)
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
    return evidence.is_mismatched and any(each in parts for each in ("compat", "cuda-compat"))


def is_a_stray_driver(evidence: DriverEvidence) -> bool:
    """Return whether only libcuda is mismatched. NVML lists GPUs only if it suits the module."""
    return evidence.is_mismatched and evidence.gpus > 0


def awaits_a_reboot(evidence: DriverEvidence) -> bool:
    library = evidence.driver.numbers if evidence.driver else ()
    module = parse_version(evidence.module)
    are_known_to_agree = bool(library and module) and not is_different(library, module)
    return evidence.is_mismatched and not are_known_to_agree


def is_a_container_without_gpus(evidence: DriverEvidence) -> bool:
    return evidence.driver is None and evidence.lacks(CONTROL) and evidence.devices.is_container


def may_not_open(evidence: DriverEvidence) -> bool:
    return evidence.driver is not None and bool(evidence.devices.closed)


def is_fenced_off(evidence: DriverEvidence) -> bool:
    return may_not_open(evidence) and evidence.devices.is_open_to_all(evidence.devices.closed)


def has_no_mig_instance(evidence: DriverEvidence) -> bool:
    """Return whether every GPU is in MIG mode, and none is divided into instances."""
    partitions = evidence.partitions
    are_empty = bool(partitions) and all(each.is_mig and not each.instances for each in partitions)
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


# What each runtime takes to give a container the GPUs and the driver's libraries.
WITH_GPUS: dict[Container | None, str] = {
    "kubernetes": "nvidia.com/gpu among its resources' limits",
    "apptainer": "`apptainer run --nv`",
    "podman": "`podman run --device nvidia.com/gpu=all`",
    "docker": "`docker run --gpus all`",
    None: "--gpus all",
}


class DriverCause(NamedTuple):
    """A DriverCause is a test of the evidence, what to say if it holds, and the fixes."""

    fits: Callable[[DriverEvidence], bool]
    words: str
    fixes: Callable[[DriverEvidence], Sequence[Fix]] = lambda evidence: ()
    status: Literal["warning", "problem"] = "problem"  # a warning is what may be meant so
    wrong_file: bool = False  # the fix is to keep the loader from this copy of the driver
    on_the_host: bool = False  # a container cannot fix it
    is_optional: bool = False  # the fix may harm another user, so it stays out of the plan


CAUSES = (
    DriverCause(
        is_a_linux_driver_on_wsl,
        "it is of a Linux driver package, and only WSL's own {better} reaches the GPU. "
        "Remove that package",
        wrong_file=True,
    ),
    DriverCause(lambda e: e.code == STUB, "it is a link stub", wrong_file=True),
    DriverCause(
        has_a_better_driver,
        "it is a compat driver or a stray copy that does not suit the kernel module{module}, "
        "and {better} is the one to use",
        wrong_file=True,
    ),
    DriverCause(
        is_a_compat_driver,
        "it is a compat driver, which takes a data-centre GPU and must be newer than the kernel "
        "module{module}. Use the NVIDIA driver's own library; a container gets it with {with_gpus}",
    ),
    DriverCause(
        is_a_stray_driver,
        "it is not the version of the kernel module{module}, though NVML is. Install the NVIDIA "
        "driver's libcuda of that version",
    ),
    DriverCause(
        awaits_a_reboot,
        "it is not the version of the kernel module{module}, which stays in use after an "
        "upgrade until a reboot",
        lambda e: [REBOOT],
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.code == NOT_READY and e.devices.is_running("nv-fabricmanager"),
        "the fabric manager runs, but has not set up the NVSwitches. "
        "`journalctl -u nvidia-fabricmanager` says why",
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.code == NOT_READY,
        "GPUs with NVSwitches wait for the fabric manager, which is not running. Its package, "
        "nvidia-fabricmanager, must be installed at the version of the kernel module{module}",
        lambda e: [START_THE_FABRIC_MANAGER],
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.is_held_only_by("nouveau"),
        "nouveau holds the GPU, so NVIDIA's kernel module cannot. Install the NVIDIA driver's "
        "module if it is missing, blacklist nouveau, and reboot",
        displace_nouveau,
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.is_held_only_by(*FOR_VIRTUAL_MACHINES),
        "vfio-pci or pci-stub keeps the GPU for a virtual machine. Stop that machine before you "
        "take the GPU from it. To keep it after a reboot, take its id out of the kernel's command "
        "line and /etc/modprobe.d",
        take_from_virtual_machines,
        on_the_host=True,
        is_optional=True,
    ),
    DriverCause(
        lambda e: e.is_held_only_by("") and bool(e.module),
        "the kernel module{module} is loaded but has not taken the GPU, which may be too old or "
        "too new for it, or need the open module. `dmesg` says which, after NVRM",
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.is_held_only_by("") and e.driver is None,
        "no kernel module holds the GPU on the PCI bus. Install the NVIDIA driver",
        install_the_driver,
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.is_held_only_by("") and e.devices.module_is_installed is False,
        "no kernel module holds the GPU, and kernel {kernel} has none of NVIDIA's. Reinstall the "
        "NVIDIA driver with that kernel's headers, so that its module is built",
        build_the_module,
        on_the_host=True,
    ),
    DriverCause(
        lambda e: e.is_held_only_by(""),
        "no kernel module holds the GPU, since NVIDIA's is not loaded. With Secure Boot, it "
        "loads only if it is signed",
        lambda e: [LOAD_THE_MODULE],
        on_the_host=True,
    ),
    DriverCause(
        is_a_container_without_gpus,
        "the host has the NVIDIA driver, but this container was started without GPUs. Start it "
        "with {with_gpus}",
        status="warning",
    ),
    DriverCause(
        lambda e: e.lacks_only_the_library and e.devices.container == "apptainer",
        "this container was started without the host's driver. Start it with {with_gpus}",
    ),
    DriverCause(
        lambda e: e.lacks_only_the_library and e.devices.is_container,
        "this container has a GPU, but not the host's library for its kernel module{module}. "
        "Start it with {with_gpus}, and `compute` among its NVIDIA_DRIVER_CAPABILITIES",
    ),
    DriverCause(
        lambda e: e.lacks_only_the_library,
        "there is a GPU, but no library for its kernel module{module}. Install the NVIDIA "
        "driver's libraries",
    ),
    DriverCause(
        lambda e: e.lacks(CONTROL),
        CONTROL + " is missing. A container gets it by being started with {with_gpus}",
        make_device_files,
        status="warning",
        on_the_host=True,
    ),
    DriverCause(lambda e: e.lacks(UVM), f"{UVM} is missing", make_device_files, on_the_host=True),
    DriverCause(
        is_fenced_off,
        "a control group forbids {closed}. Ask the scheduler for a GPU, or start the container "
        "again with {with_gpus}",
    ),
    DriverCause(
        may_not_open,
        "this user may not open {closed}. A new group counts from the next login",
        open_device_files,
    ),
    DriverCause(
        has_no_mig_instance,
        "the GPU is in MIG mode and has no instance. Create one with `nvidia-smi mig -cgi PROFILE "
        "-C`, from the profiles of `nvidia-smi mig -lgip`, or turn MIG off",
        lambda e: [_as_root("Turn MIG off on every GPU", "nvidia-smi", "-mig", "0")],
        on_the_host=True,
        is_optional=True,
    ),
    DriverCause(
        lambda e: is_hidden_by_mistake(e) and bool(e.scheduler),
        "{visible} hides every GPU, since it names none of this job's. Keep the value that "
        "{scheduler[0]} sets, and ask for GPUs with {scheduler[1]}",
    ),
    DriverCause(
        is_hidden_by_mistake,
        "{visible} hides every GPU, since it is no list of this machine's. `nvidia-smi -L` has "
        "their indices and UUIDs",
        lambda e: [Fix("unset", variable=VISIBLE)],
    ),
    DriverCause(
        lambda e: is_hidden_by_variable(e) and bool(e.scheduler),
        "{visible} hides every GPU. {scheduler[0]} sets it, so leave it alone and ask for one "
        "with {scheduler[1]}",
        status="warning",
    ),
    DriverCause(
        is_hidden_by_variable,
        "{visible} hides every GPU",
        lambda e: [Fix("unset", variable=VISIBLE)],
        status="warning",
    ),
    DriverCause(
        lambda e: e.devices.is_wsl and e.sees_no_gpu,
        "WSL shows no GPU. If the machine has one, it takes WSL 2 and the NVIDIA driver for "
        "Windows, never one for Linux; a container also needs {with_gpus}",
        status="warning",
    ),
    DriverCause(
        lambda e: e.is_plain_linux and not e.shows_a_gpu and e.sees_no_gpu,
        "this machine shows no GPU of NVIDIA's, so the NVIDIA driver has nothing to drive",
        status="warning",
    ),
    DriverCause(
        lambda e: e.driver is None,
        "it comes with the NVIDIA driver, which is for machines with an NVIDIA GPU",
    ),
    DriverCause(
        lambda e: e.code == NO_DEVICE and e.first_visible.isdecimal(),
        "it sees no GPU, with {visible}. Try it without that variable",
        status="warning",
    ),
    DriverCause(lambda e: e.code == NO_DEVICE, "it sees no GPU", status="warning"),
    DriverCause(
        lambda e: e.code == UNKNOWN and e.is_plain_linux and bool(e.module),
        "its device files are in order. After a suspend, reloading the module nvidia_uvm fixes "
        "this; otherwise `dmesg` may say why, after NVRM",
        on_the_host=True,
    ),
)


def find_cause(evidence: DriverEvidence) -> DriverCause | None:
    """Return the first cause that fits the evidence, or None."""
    return next((cause for cause in CAUSES if cause.fits(evidence)), None)


def describe_cause(cause: DriverCause, evidence: DriverEvidence) -> str:
    """Return a cause's words, with the machine's facts filled in."""
    devices = evidence.devices
    # Reports are pasted in public, and a UUID would identify the GPU.
    visible = re.sub(r"(?i)(GPU|MIG)-[^,]+", r"\1-...", evidence.target.environ.get(VISIBLE, ""))
    words = cause.words.format(
        module=f" {evidence.module}" if evidence.module else "",
        better=evidence.better and evidence.better.path,
        closed=devices.closed,
        kernel=devices.kernel,
        scheduler=evidence.scheduler,
        with_gpus=WITH_GPUS[devices.container],
        visible=f"{VISIBLE}={visible!r}",
    )
    if cause.on_the_host and devices.is_container:
        words += ". This is a container, so fix it on the host and then start the container anew"
    return words


def list_fixes(cause: DriverCause, evidence: DriverEvidence) -> list[Fix]:
    """Return a cause's fixes. Inside a container, those for the host are marked as such."""
    on_the_host = cause.on_the_host and evidence.devices.is_container
    return [replace(fix, on_the_host=on_the_host) for fix in cause.fixes(evidence)]


def cause_of_no_driver(evidence: DriverEvidence) -> DriverCause:
    """Return the cause on a machine that has no driver. One of the rows always fits."""
    return next(cause for cause in CAUSES if cause.fits(evidence))


def describe_no_driver(target: Target) -> str:
    evidence = DriverEvidence(target)
    return describe_cause(cause_of_no_driver(evidence), evidence)
