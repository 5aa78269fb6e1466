"""What Linux tells of the GPUs and their kernel module, with no NVIDIA library loaded."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
from functools import cached_property

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import WSL_DRIVER

NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"
CONTROL, UVM = "/dev/nvidiactl", "/dev/nvidia-uvm"
# An image that Docker has built may keep Docker's mark, so that comes last.
CONTAINER_MARKS = {
    "apptainer": "/.singularity.d",
    "podman": "/run/.containerenv",
    "docker": "/.dockerenv",
}
MODULE_FILES = (b"/nvidia.ko", b"/nvidia-current.ko", b"/nvidia-current-open.ko")  # Debian renames
WSL_MARKS = ("/dev/dxg", WSL_DRIVER)
TEGRA_MARKS = ("/etc/nv_tegra_release", "/dev/nvmap")
PROGRAM_DIRECTORIES = ("/usr/bin", "/usr/sbin", "/sbin")
LONGEST_PROCESS_NAME = 15


class Devices:
    """Reads /dev, /sys and /proc. Its paths are the machine's own, without the Target's root."""

    def __init__(self, target: Target) -> None:
        self._fs = target.fs
        self.kernel = self._read("/proc/sys/kernel/osrelease")
        self.has_kernel_headers = self.exists(f"/lib/modules/{self.kernel}/build")
        # DKMS keeps the module's source, and can build it for any kernel.
        self.dkms_has_the_module = bool(fnmatch.filter(self._list("/var/lib/dkms"), "nvidia*"))
        names = filter(re.compile(r"nvidia\d+").fullmatch, self._list("/dev"))
        self.gpu_files = [f"/dev/{name}" for name in names]
        self.is_wsl = "microsoft" in self.kernel.lower() or any(map(self.exists, WSL_MARKS))
        self.is_tegra = any(map(self.exists, TEGRA_MARKS))
        runtimes = ["kubernetes"] if "KUBERNETES_SERVICE_HOST" in target.environ else []
        runtimes += [name for name, mark in CONTAINER_MARKS.items() if self.exists(mark)]
        self.container = next(iter(runtimes), None)  # the runtime that this process is under
        self.is_container = bool(runtimes)

    def exists(self, path: str) -> bool:
        return bool(self._fs.identity(self._fs.at(path)))

    def _read(self, path: str) -> str:
        return self._fs.text(self._fs.at(path)).strip()

    def _list(self, directory: str) -> list[str]:
        return sorted(self._fs.names(self._fs.at(directory)))

    @cached_property
    def slots(self) -> dict[str, str]:
        """Return the kernel driver that holds each NVIDIA GPU on the PCI bus, or "" for none."""
        slots = {}
        for slot in self._list("/sys/bus/pci/devices"):
            device = f"/sys/bus/pci/devices/{slot}"
            is_nvidias = self._read(f"{device}/vendor") == NVIDIA_VENDOR
            if is_nvidias and self._read(f"{device}/class").startswith(DISPLAY_CLASS):
                link = self._fs.at(f"{device}/driver")
                is_held = self._fs.has_entry(link)
                slots[slot] = os.path.basename(self._fs.real(link)) if is_held else ""
        return slots

    @property
    def holders(self) -> list[str]:
        return list(self.slots.values())

    @property
    def uuids(self) -> list[str]:
        """Return the UUIDs of the GPUs, as far as the kernel module tells them."""
        top = "/proc/driver/nvidia/gpus"
        texts = [self._read(f"{top}/{slot}/information") for slot in self._list(top)]
        words = [word for text in texts for word in text.split()]
        return [word for word in words if word.startswith("GPU-") and "?" not in word]

    @cached_property
    def closed(self) -> str:
        """Return a device file that CUDA needs and that this process may not open, or ""."""

        def is_closed(path: str) -> bool:
            return self.exists(path) and not self._fs.allows(self._fs.at(path), os.R_OK | os.W_OK)

        needed = [CONTROL, UVM]
        if all(map(is_closed, self.gpu_files)):  # a job is often given some GPUs and not the rest
            needed += self.gpu_files
        return next(filter(is_closed, needed), "")

    def is_open_to_all(self, path: str) -> bool:
        """Return whether a file's mode lets anyone open it. A control group may still forbid it."""
        return self._mode_has(path, stat.S_IROTH | stat.S_IWOTH)

    def find_group(self, path: str) -> str:
        """Return the name of the group that may open a file, or "" if there is none but root's."""
        status = self._fs.status(self._fs.at(path))
        if isinstance(status, OSError) or not self._mode_has(path, stat.S_IRGRP | stat.S_IWGRP):
            return ""
        for line in self._read("/etc/group").splitlines():
            fields = line.split(":")
            if status.st_gid and fields[2:3] == [str(status.st_gid)]:
                return fields[0]
        return ""

    def _mode_has(self, path: str, bits: int) -> bool:
        status = self._fs.status(self._fs.at(path))
        return not isinstance(status, OSError) and status.st_mode & bits == bits

    @cached_property
    def module_is_installed(self) -> bool | None:
        """Return whether the kernel has NVIDIA's module, or None if it lists no modules at all."""
        listing = self._fs.read(self._fs.at(f"/lib/modules/{self.kernel}/modules.dep"))
        return any(name in listing for name in MODULE_FILES) if listing else None

    @property
    def lacks_sudo(self) -> bool:
        """Return whether this is a container with no sudo. Most are, and they run as root."""
        return self.is_container and not self.has_program("sudo")

    def has_program(self, name: str) -> bool:
        return any(self.exists(f"{directory}/{name}") for directory in PROGRAM_DIRECTORIES)

    def is_running(self, program: str) -> bool:
        processes = filter(str.isdecimal, self._list("/proc"))
        name = program[:LONGEST_PROCESS_NAME]
        return any(self._read(f"/proc/{pid}/comm") == name for pid in processes)
