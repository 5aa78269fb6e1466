"""The commands that mend a driver. Each gives none where the machine lacks what it takes."""

from __future__ import annotations

from .._search.devices import CONTROL, UVM
from .driver_evidence import DriverEvidence
from .fixes import Fix

INITRAMFS_COMMANDS = (("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P"))
HEADER_PACKAGES = {"apt-get": "linux-headers-{kernel}", "dnf": "kernel-devel-{kernel}"}
FOR_VIRTUAL_MACHINES = ("vfio-pci", "pci-stub")
# Its argument is a slot of the PCI bus.
REBIND = (
    'cd /sys/bus/pci && echo nvidia > "devices/$1/driver_override" && '
    'echo "$1" > "devices/$1/driver/unbind" && modprobe nvidia && echo "$1" > drivers_probe'
)


def _as_root(*command: str, reboots: bool = False) -> Fix:
    return Fix("run", command=("sudo", *command), needs_root=True, needs_reboot=reboots)


REBOOT = _as_root("reboot", reboots=True)
LOAD_THE_MODULE = _as_root("modprobe", "nvidia")
START_THE_FABRIC_MANAGER = _as_root("systemctl", "enable", "--now", "nvidia-fabricmanager")


def install_the_driver(evidence: DriverEvidence) -> list[Fix]:
    """Only Ubuntu has a command that picks the driver for the GPU. It blacklists nouveau too."""
    if evidence.devices.is_container or not evidence.devices.has_program("ubuntu-drivers"):
        return []
    return [_as_root("ubuntu-drivers", "install"), REBOOT]


def build_the_module(evidence: DriverEvidence) -> list[Fix]:
    """After an upgrade of the kernel, DKMS builds it only if that kernel's headers are there."""
    devices = evidence.devices
    if not devices.dkms_has_the_module:
        return install_the_driver(evidence)
    build = [_as_root("dkms", "autoinstall"), LOAD_THE_MODULE]
    if devices.has_kernel_headers:
        return build
    for manager, package in HEADER_PACKAGES.items():
        if devices.has_program(manager):
            return [_as_root(manager, "install", package.format(kernel=devices.kernel)), *build]
    return []


def displace_nouveau(evidence: DriverEvidence) -> list[Fix]:
    """Only if NVIDIA's module is there to take over, or the machine would lose its display."""
    devices = evidence.devices
    if not devices.module_is_installed:
        return install_the_driver(evidence)
    blacklist = "echo blacklist nouveau > /etc/modprobe.d/zz-no-nouveau.conf"
    for rebuild in INITRAMFS_COMMANDS:
        if devices.has_program(rebuild[0]):
            return [_as_root("sh", "-c", blacklist), _as_root(*rebuild), REBOOT]
    return []


def take_from_virtual_machines(evidence: DriverEvidence) -> list[Fix]:
    """The first such GPU, until the next reboot."""
    devices = evidence.devices
    if devices.module_is_installed is False:
        return []
    slot = next(slot for slot, holder in devices.slots.items() if holder in FOR_VIRTUAL_MACHINES)
    return [_as_root("sh", "-c", REBIND, "sh", slot)]


def make_device_files(evidence: DriverEvidence) -> list[Fix]:
    if evidence.devices.has_program("nvidia-modprobe") or not evidence.devices.exists(CONTROL):
        return [_as_root("nvidia-modprobe", "-u", "-c", "0")]
    return [_as_root("modprobe", "nvidia-uvm")]


def open_device_files(evidence: DriverEvidence) -> list[Fix]:
    devices, user = evidence.devices, evidence.machine.environ.get("USER")
    if user and (group := devices.group_that_may_open(devices.closed)):
        return [_as_root("usermod", "--append", "--groups", group, "--", user)]
    paths = filter(devices.exists, (CONTROL, UVM, *devices.gpu_files))
    return [_as_root("chmod", "a+rw", *paths)]
