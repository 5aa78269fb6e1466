"""What can be told of a machine whose driver is missing, or has failed."""

from __future__ import annotations

from .._model import Candidate
from .._search.devices import CONTROL, Devices
from .._search.inventory import Inventory
from .._versions import differ, parse

# What cuInit returns.
STUB, NO_DEVICE, INVALID_DEVICE = 34, 100, 101
NOT_READY, MISMATCH, NO_FORWARD_COMPATIBILITY, UNKNOWN = 802, 803, 804, 999
VISIBLE = "CUDA_VISIBLE_DEVICES"


class DriverEvidence:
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

    def only_held_by(self, *holders: str) -> bool:
        """Whether NVIDIA's module has no GPU, and one of these has one."""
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
    """NVIDIA's packages put it in cuda-X.Y/compat, and conda's in cuda-compat."""
    parts = evidence.driver.real.split("/") if evidence.driver else []
    return evidence.is_mismatched and any(each in parts for each in ("compat", "cuda-compat"))


def is_a_stray_driver(evidence: DriverEvidence) -> bool:
    """NVML lists GPUs only if it is of the module's version, so the upgrade is complete."""
    return evidence.is_mismatched and evidence.gpus > 0


def awaits_a_reboot(evidence: DriverEvidence) -> bool:
    library, module = evidence.driver.numbers if evidence.driver else (), parse(evidence.module)
    are_known_to_agree = bool(library and module) and not differ(library, module)
    return evidence.is_mismatched and not are_known_to_agree


def is_a_container_without_gpus(evidence: DriverEvidence) -> bool:
    return evidence.driver is None and evidence.lacks(CONTROL) and evidence.devices.is_container


def may_not_open(evidence: DriverEvidence) -> bool:
    return evidence.driver is not None and bool(evidence.devices.closed)


def is_fenced_off(evidence: DriverEvidence) -> bool:
    return may_not_open(evidence) and evidence.devices.is_open_to_all(evidence.devices.closed)


def variable_hides_all(evidence: DriverEvidence) -> bool:
    """CUDA reads the list up to its first wrong entry, and rejects one that has a GPU twice."""
    value = evidence.machine.environ.get(VISIBLE)
    if value is None or evidence.code not in (NO_DEVICE, INVALID_DEVICE):
        return False
    if evidence.is_plain_linux and not evidence.shows_a_gpu:
        return False
    first = value.partition(",")[0].strip()
    count = evidence.gpus or evidence.devices.holders.count("nvidia") or 1
    return evidence.code == INVALID_DEVICE or first not in map(str, range(count))
