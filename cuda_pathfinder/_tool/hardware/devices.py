"""What Linux tells of the GPUs and their kernel module, with no NVIDIA library loaded."""

from __future__ import annotations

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
GPU_FILE = re.compile(r"/dev/nvidia\d+")
UUID = re.compile(r"\bGPU-[^\s?]+(?!\S)")  # a GPU that is not in use shows question marks
FOR_ALL, FOR_THE_GROUP = stat.S_IROTH | stat.S_IWOTH, stat.S_IRGRP | stat.S_IWGRP


class Devices:
    """Reads /dev, /sys and /proc. Its paths are the machine's own, without the Target's root."""

    def __init__(self, target: Target) -> None:
        self._fs = target.fs
        self.kernel = self._read("/proc/sys/kernel/osrelease")
        self.has_kernel_headers = self.exists(f"/lib/modules/{self.kernel}/build")
        # DKMS keeps the module's source, and can build it for any kernel.
        self.dkms_has_the_module = bool(self._glob("/var/lib/dkms/nvidia*"))
        self.gpu_files = sorted(filter(GPU_FILE.fullmatch, self._glob("/dev/nvidia*")))
        self.is_wsl = "microsoft" in self.kernel.lower() or any(map(self.exists, WSL_MARKS))
        self.is_tegra = any(map(self.exists, TEGRA_MARKS))
        marked = next((name for name, mark in CONTAINER_MARKS.items() if self.exists(mark)), None)
        # This is the runtime that this process is under, if any.
        self.container = "kubernetes" if "KUBERNETES_SERVICE_HOST" in target.environ else marked
        self.is_container = self.container is not None
        # Most containers have no sudo, and run as root.
        self.lacks_sudo = self.is_container and not self.has_program("sudo")

    def exists(self, path: str) -> bool:
        return bool(self._fs.identity(self._fs.at(path)))

    def _read(self, path: str) -> str:
        return self._fs.text(self._fs.at(path)).strip()

    def _glob(self, pattern: str) -> list[str]:
        root = self._fs.at("")
        return [path.removeprefix(root) for path in sorted(self._fs.glob(pattern, self._fs.root))]

    @cached_property
    def slots(self) -> dict[str, str]:
        """Return the kernel driver that holds each NVIDIA GPU on the PCI bus, or "" for none."""
        links = {
            os.path.basename(device): self._fs.link_target(self._fs.at(f"{device}/driver"))
            for device in self._glob("/sys/bus/pci/devices/*")
            if self._read(f"{device}/vendor") == NVIDIA_VENDOR
            and self._read(f"{device}/class").startswith(DISPLAY_CLASS)
        }
        return {slot: os.path.basename(link) for slot, link in links.items()}

    @property
    def holders(self) -> list[str]:
        return list(self.slots.values())

    @property
    def uuids(self) -> list[str]:
        """Return the UUIDs of the GPUs, as far as the kernel module tells them."""
        texts = map(self._read, self._glob("/proc/driver/nvidia/gpus/*/information"))
        return UUID.findall("\n".join(texts))

    @cached_property
    def closed(self) -> str:
        """Return a device file that CUDA needs and that this process may not open, or ""."""
        closed = [
            path
            for path in (CONTROL, UVM, *self.gpu_files)
            if self.exists(path) and not self._fs.allows(self._fs.at(path), os.R_OK | os.W_OK)
        ]
        # A job is often given some GPUs and not the rest.
        has_a_gpu = not set(self.gpu_files).issubset(closed)
        return next((path for path in closed if path in (CONTROL, UVM) or not has_a_gpu), "")

    def is_open_to_all(self, path: str) -> bool:
        """Return whether a file's mode lets anyone open it. A control group may still forbid it."""
        status = self._fs.status(self._fs.at(path))
        return not isinstance(status, OSError) and status.st_mode & FOR_ALL == FOR_ALL

    def find_group(self, path: str) -> str:
        """Return the name of the group that may open a file, or "" if there is none but root's."""
        status = self._fs.status(self._fs.at(path))
        if isinstance(status, OSError) or ~status.st_mode & FOR_THE_GROUP or not status.st_gid:
            return ""
        group = re.search(rf"^([^:\n]+):[^:\n]*:{status.st_gid}:", self._read("/etc/group"), re.M)
        return group[1] if group else ""

    @cached_property
    def module_is_installed(self) -> bool | None:
        """Return whether the kernel has NVIDIA's module, or None if it lists no modules at all."""
        listing = self._fs.read(self._fs.at(f"/lib/modules/{self.kernel}/modules.dep"))
        return any(name in listing for name in MODULE_FILES) if listing else None

    def has_program(self, name: str) -> bool:
        return any(self.exists(f"{directory}/{name}") for directory in PROGRAM_DIRECTORIES)

    def is_running(self, program: str) -> bool:
        return program[:LONGEST_PROCESS_NAME] in map(self._read, self._glob("/proc/*/comm"))
