"""Why there is no driver, or why it does not start. The first cause that fits is the answer.

One error code has several causes, and one cause several codes, so each row asks for evidence.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from .._model import Candidate
from .._search.devices import CONTROL, UVM, Devices
from .._search.inventory import Inventory
from .._versions import differ, parse
from .fixes import Fix

STUB, NO_DEVICE, INVALID_DEVICE = 34, 100, 101
NOT_READY, MISMATCH, NO_FORWARD_COMPATIBILITY, UNKNOWN = 802, 803, 804, 999
VISIBLE = "CUDA_VISIBLE_DEVICES"
INITRAMFS_COMMANDS = (("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P"))


class Evidence:
    """What is known of a machine whose driver is missing, or has failed."""

    def __init__(
        self,
        inventory: Inventory,
        driver: Candidate | None = None,
        code: int | None = None,
        *,
        better: Candidate | None = None,
        gpus: int = 0,
    ) -> None:
        self.machine = inventory.look.machine
        self.devices = Devices(self.machine, inventory.look.disk)
        self.module = inventory.kernel_module()
        self.driver = driver
        self.code = code  # what cuInit returned
        self.better = better  # another copy, which suits the kernel
        self.gpus = gpus  # how many NVML lists

    @property
    def is_plain_linux(self) -> bool:
        """Whether its GPUs show on the bus and in /dev."""
        devices = self.devices
        return self.machine.system == "linux" and not (devices.is_wsl or devices.is_tegra)

    @property
    def shows_a_gpu(self) -> bool:
        return bool(self.devices.holders or self.module or self.devices.gpu_files or self.gpus)

    @property
    def sees_no_gpu(self) -> bool:
        return self.driver is None or self.code == NO_DEVICE

    @property
    def finds_no_device(self) -> bool:
        return self.sees_no_gpu or self.code == UNKNOWN

    @property
    def is_mismatched(self) -> bool:
        return self.code in (MISMATCH, NO_FORWARD_COMPATIBILITY)

    def only_held_by(self, *holders: str) -> bool:
        """Whether NVIDIA's module has no GPU, and one of these has one."""
        held = self.devices.holders
        is_taken = "nvidia" not in held and any(each in held for each in holders)
        return is_taken and self.finds_no_device and self.is_plain_linux

    def lacks(self, device: str) -> bool:
        is_missing = bool(self.module) and not self.devices.exists(device)
        return is_missing and self.finds_no_device and self.is_plain_linux


def _has_a_better_driver(evidence: Evidence) -> bool:
    return evidence.better is not None and evidence.is_mismatched


def _is_a_linux_driver_on_wsl(evidence: Evidence) -> bool:
    return evidence.better is not None and evidence.devices.is_wsl


def _is_a_compat_driver(evidence: Evidence) -> bool:
    """NVIDIA's packages put it in cuda-X.Y/compat, and conda's in cuda-compat."""
    parts = evidence.driver.real.split("/") if evidence.driver else []
    return evidence.is_mismatched and any(each in parts for each in ("compat", "cuda-compat"))


def _is_a_stray_driver(evidence: Evidence) -> bool:
    """NVML lists GPUs only if it is of the module's version, so the upgrade is complete."""
    return evidence.is_mismatched and evidence.gpus > 0


def _awaits_a_reboot(evidence: Evidence) -> bool:
    library, module = evidence.driver.numbers if evidence.driver else (), parse(evidence.module)
    are_known_to_agree = bool(library and module) and not differ(library, module)
    return evidence.is_mismatched and not are_known_to_agree


def _is_a_container_without_gpus(evidence: Evidence) -> bool:
    return evidence.driver is None and evidence.lacks(CONTROL) and evidence.devices.is_container


def _may_not_open(evidence: Evidence) -> bool:
    return evidence.driver is not None and bool(evidence.devices.closed)


def _is_fenced_off(evidence: Evidence) -> bool:
    return _may_not_open(evidence) and evidence.devices.is_open_to_all(evidence.devices.closed)


def _variable_hides_all(evidence: Evidence) -> bool:
    """CUDA reads the list up to its first wrong entry, and rejects one that has a GPU twice."""
    value = evidence.machine.environ.get(VISIBLE)
    if value is None or evidence.code not in (NO_DEVICE, INVALID_DEVICE):
        return False
    first = value.partition(",")[0].strip()
    count = evidence.gpus or evidence.devices.holders.count("nvidia") or 1
    return evidence.code == INVALID_DEVICE or first not in map(str, range(count))


def _as_root(*command: str, reboots: bool = False) -> Fix:
    return Fix("run", command=("sudo", *command), needs_root=True, needs_reboot=reboots)


REBOOT = _as_root("reboot", reboots=True)


def _displace_nouveau(evidence: Evidence) -> list[Fix]:
    """Only if NVIDIA's module is there to take over, or the machine would lose its display."""
    devices = evidence.devices
    rebuilds = [command for command in INITRAMFS_COMMANDS if devices.has_program(command[0])]
    if not (devices.module_is_installed and rebuilds):
        return []
    blacklist = "echo blacklist nouveau > /etc/modprobe.d/zz-no-nouveau.conf"
    return [_as_root("sh", "-c", blacklist), _as_root(*rebuilds[0]), REBOOT]


def _make_device_files(evidence: Evidence) -> list[Fix]:
    if evidence.devices.has_program("nvidia-modprobe") or not evidence.devices.exists(CONTROL):
        return [_as_root("nvidia-modprobe", "-u", "-c", "0")]
    return [_as_root("modprobe", "nvidia-uvm")]


def _open_device_files(evidence: Evidence) -> list[Fix]:
    devices, user = evidence.devices, evidence.machine.environ.get("USER")
    if user and (group := devices.group_that_may_open(devices.closed)):
        return [_as_root("usermod", "--append", "--groups", group, "--", user)]
    paths = filter(devices.exists, (CONTROL, UVM, *devices.gpu_files))
    return [_as_root("chmod", "a+rw", *paths)]


class Cause(NamedTuple):
    fits: Callable[[Evidence], bool]
    words: str
    fixes: Callable[[Evidence], Sequence[Fix]] = lambda evidence: ()
    status: Literal["warning", "problem"] = "problem"  # a warning is what may be meant so
    wrong_file: bool = False  # the fix is to keep the loader from this copy of the driver
    on_the_host: bool = False  # a container cannot mend it


CAUSES = (
    Cause(
        _is_a_linux_driver_on_wsl,
        "it is of a Linux driver package, and only WSL's own {better} reaches the GPU. "
        "Remove that package",
        wrong_file=True,
    ),
    Cause(lambda e: e.code == STUB, "it is a link stub", wrong_file=True),
    Cause(
        _has_a_better_driver,
        "it is a compat driver or a stray copy that does not suit the kernel module{module}, "
        "and {better} is the one to use",
        wrong_file=True,
    ),
    Cause(
        _is_a_compat_driver,
        "it is a compat driver, which takes a data-centre GPU and a kernel module{module} older "
        "than itself. Use the NVIDIA driver's own library; a container gets it from --gpus all",
    ),
    Cause(
        _is_a_stray_driver,
        "it is not the version of the kernel module{module}, though NVML is. Install the NVIDIA "
        "driver's libcuda of that version",
    ),
    Cause(
        _awaits_a_reboot,
        "it is not the version of the kernel module{module}, which stays in use after an "
        "upgrade until a reboot",
        lambda e: [REBOOT],
        on_the_host=True,
    ),
    Cause(
        lambda e: e.code == NOT_READY and e.devices.is_running("nv-fabricmanager"),
        "the fabric manager runs, but has not set up the NVSwitches. "
        "`journalctl -u nvidia-fabricmanager` says why",
    ),
    Cause(
        lambda e: e.code == NOT_READY,
        "GPUs with NVSwitches wait for the fabric manager, which is not running. Its package, "
        "nvidia-fabricmanager, must be installed at the version of the kernel module{module}",
        lambda e: [_as_root("systemctl", "enable", "--now", "nvidia-fabricmanager")],
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by("nouveau"),
        "nouveau holds the GPU, so NVIDIA's kernel module cannot. Install the NVIDIA driver's "
        "module if it is missing, blacklist nouveau, and reboot",
        _displace_nouveau,
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by("vfio-pci", "pci-stub"),
        "vfio-pci or pci-stub keeps the GPU for a virtual machine. To use it here, take its id "
        "out of the kernel's command line and /etc/modprobe.d, and reboot",
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by("") and bool(e.module),
        "the kernel module{module} is loaded but has not taken the GPU, which may be too old or "
        "too new for it, or need the open module. `dmesg` says which, after NVRM",
    ),
    Cause(
        lambda e: e.only_held_by("") and e.driver is None,
        "no kernel module holds the GPU on the PCI bus. Install the NVIDIA driver",
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by("") and e.devices.module_is_installed is False,
        "no kernel module holds the GPU, and kernel {kernel} has none of NVIDIA's. Reinstall the "
        "NVIDIA driver with that kernel's headers, so that its module is built",
    ),
    Cause(
        lambda e: e.only_held_by(""),
        "no kernel module holds the GPU, since NVIDIA's is not loaded. With Secure Boot, it "
        "loads only if it is signed",
        lambda e: [_as_root("modprobe", "nvidia")],
        on_the_host=True,
    ),
    Cause(
        _is_a_container_without_gpus,
        "the host has the NVIDIA driver, but this container was started without GPUs. Start it "
        "with --gpus all, or in Apptainer with --nv",
        status="warning",
    ),
    Cause(
        lambda e: e.driver is None and e.is_plain_linux and e.shows_a_gpu,
        "there is a GPU, but no library for its kernel module{module}. Install the NVIDIA "
        "driver's libraries; a container needs --gpus all, and `compute` among its "
        "NVIDIA_DRIVER_CAPABILITIES",
    ),
    Cause(
        lambda e: e.lacks(CONTROL),
        f"{CONTROL} is missing. A container gets it by being started with --gpus all",
        _make_device_files,
        status="warning",
        on_the_host=True,
    ),
    Cause(lambda e: e.lacks(UVM), f"{UVM} is missing", _make_device_files, on_the_host=True),
    Cause(
        _is_fenced_off,
        "a control group forbids {closed}. Ask the scheduler for a GPU, or start the container "
        "again with --gpus all",
    ),
    Cause(
        _may_not_open,
        "this user may not open {closed}. A new group counts from the next login",
        _open_device_files,
    ),
    Cause(
        lambda e: _variable_hides_all(e) and "SLURM_JOB_ID" in e.machine.environ,
        f"{VISIBLE} hides every GPU. Slurm sets it, so leave it alone and ask for one with --gpus",
        status="warning",
    ),
    Cause(
        _variable_hides_all,
        f"{VISIBLE} hides every GPU",
        lambda e: [Fix("unset", variable=VISIBLE)],
        status="warning",
    ),
    Cause(
        lambda e: e.devices.is_wsl and e.sees_no_gpu,
        "WSL shows no GPU. If the machine has one, it takes WSL 2 and the NVIDIA driver for "
        "Windows, never one for Linux; a container also needs --gpus all",
        status="warning",
    ),
    Cause(
        lambda e: e.is_plain_linux and not e.shows_a_gpu and e.sees_no_gpu,
        "this machine shows no GPU of NVIDIA's, so the NVIDIA driver has nothing to drive",
        status="warning",
    ),
    Cause(
        lambda e: e.driver is None,
        "it comes with the NVIDIA driver, which is for machines with an NVIDIA GPU",
    ),
    Cause(lambda e: e.code == NO_DEVICE, "it sees no GPU", status="warning"),
    Cause(
        lambda e: e.code == UNKNOWN and e.is_plain_linux and bool(e.module),
        "its device files are in order. After a suspend, reloading the module nvidia_uvm mends "
        "this; otherwise `dmesg` may say why, after NVRM",
    ),
)


def cause_of(evidence: Evidence) -> Cause | None:
    return next((cause for cause in CAUSES if cause.fits(evidence)), None)


def of_cause(cause: Cause, evidence: Evidence) -> str:
    devices = evidence.devices
    words = cause.words.format(
        module=f" {evidence.module}" if evidence.module else "",
        better=evidence.better and evidence.better.path,
        closed=devices.closed,
        kernel=devices.kernel,
    )
    if cause.on_the_host and devices.is_container:
        words += ". This is a container, so mend it on the host and then start the container anew"
    return words


def why_no_driver(inventory: Inventory) -> str:
    evidence = Evidence(inventory)
    return of_cause(next(cause for cause in CAUSES if cause.fits(evidence)), evidence)
