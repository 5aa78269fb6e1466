"""The commands that get a driver's kernel module and device files working. All need root."""

from __future__ import annotations

from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.hardware.devices import CONTROL, UVM, Devices

INITRAMFS_COMMANDS = (("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P"))
HEADER_PACKAGES = {"apt-get": "linux-headers", "dnf": "kernel-devel"}
FOR_VIRTUAL_MACHINES = {"vfio-pci", "pci-stub"}
BLACKLIST_NOUVEAU = "echo blacklist nouveau > /etc/modprobe.d/zz-no-nouveau.conf"
# This script's argument is a slot of the PCI bus.
REBIND = (
    'cd /sys/bus/pci && echo nvidia > "devices/$1/driver_override" && '
    'echo "$1" > "devices/$1/driver/unbind" && modprobe nvidia && echo "$1" > drivers_probe'
)


def _as_root(purpose: str, *command: str, reboots: bool = False) -> Fix:
    return Fix("run", command=command, needs_root=True, needs_reboot=reboots, purpose=purpose)


REBOOT = _as_root("Reboot the machine at once", "reboot", reboots=True)
LOAD_THE_MODULE = _as_root("Load NVIDIA's kernel module", "modprobe", "nvidia")
TURN_MIG_OFF = _as_root("Turn MIG off on every GPU", "nvidia-smi", "-mig", "0")
START_THE_FABRIC_MANAGER = _as_root(
    "Start the fabric manager", "systemctl", "enable", "--now", "nvidia-fabricmanager"
)


def install_the_driver(devices: Devices) -> list[Fix]:
    """Return Ubuntu's command, which picks a driver and blacklists nouveau. Others have none."""
    if devices.is_container or not devices.has_program("ubuntu-drivers"):
        return []
    return [_as_root("Install the NVIDIA driver", "ubuntu-drivers", "install"), REBOOT]


def build_the_module(devices: Devices) -> list[Fix]:
    """Return the commands that have DKMS build the module, with the kernel's headers."""
    if not devices.dkms_has_the_module:
        return install_the_driver(devices)
    build = [_as_root("Build the kernel module", "dkms", "autoinstall"), LOAD_THE_MODULE]
    if devices.has_kernel_headers:
        return build
    for manager in filter(devices.has_program, HEADER_PACKAGES):
        headers = f"{HEADER_PACKAGES[manager]}-{devices.kernel}"
        return [_as_root("Install the kernel's headers", manager, "install", headers), *build]
    return []


def displace_nouveau(devices: Devices) -> list[Fix]:
    """Return the commands that turn nouveau off, if NVIDIA's module can take over the display."""
    if not devices.module_is_installed:
        return install_the_driver(devices)
    for rebuild in INITRAMFS_COMMANDS:
        if devices.has_program(rebuild[0]):
            blacklist = _as_root("Blacklist nouveau", "sh", "-c", BLACKLIST_NOUVEAU)
            return [blacklist, _as_root("Rebuild the initramfs", *rebuild), REBOOT]
    return []


def take_from_virtual_machines(devices: Devices) -> list[Fix]:
    """Return the command that takes one GPU from vfio-pci or pci-stub, until the next reboot."""
    slots = [slot for slot, holder in devices.slots.items() if holder in FOR_VIRTUAL_MACHINES]
    if not slots or devices.module_is_installed is False:
        return []
    return [_as_root("Hand the GPU to NVIDIA's module", "sh", "-c", REBIND, "sh", slots[0])]


def make_device_files(devices: Devices) -> list[Fix]:
    """Return the commands that create the device files which are missing."""
    make_uvm = _as_root(f"Create {UVM}", "nvidia-modprobe", "-u", "-c", "0")
    if not devices.exists(CONTROL):  # nvidia-modprobe -u does not create this one.
        return [_as_root(f"Create {CONTROL} and each GPU's file", "nvidia-smi"), make_uvm]
    if devices.has_program("nvidia-modprobe"):
        return [make_uvm]
    return [_as_root("Load the kernel module nvidia-uvm", "modprobe", "nvidia-uvm")]


def open_device_files(devices: Devices, user: str | None) -> list[Fix]:
    """Return the command that lets a user open the device files, by their group if possible."""
    if user and (group := devices.find_group(devices.closed)):
        purpose = f"Add this user to the group {group}"
        return [_as_root(purpose, "usermod", "--append", "--groups", group, "--", user)]
    paths = filter(devices.exists, (CONTROL, UVM, *devices.gpu_files))
    return [_as_root("Open the device files to all users", "chmod", "a+rw", *paths)]
