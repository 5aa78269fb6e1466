"""Tells quickly whether a binary may use CUDA, so that all other binaries cost no search.

It follows only the binary's own RPATH and RUNPATH, so it may miss a dependency that comes through a
system library. If the load then fails, it is examined in full.
"""

from __future__ import annotations

import os

from ..._formats import FormatError, Image, elf
from ..._formats.ld_cache import LoaderCache
from ..._model import Probe
from ..._target import Interpreter
from ..._target.filesystem import WSL_DRIVER, FileSystem, absolute
from ..._target.hardware import HardwareFacts
from .elf_tables import find_section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# After any "lib", the name of every library in the catalogue starts with one of these.
PREFIXES = ("cu", "nv", "nccl", "npp", "mathdx")

# The names by which C code opens the driver and NVML. NVIDIA's stubs have the unversioned ones.
DRIVER_NAMES = ("libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1", "libnvidia-ml.so")


def may_be_cuda(name: str) -> bool:
    """Return whether a file name starts like one of the catalogue's."""
    return name.lower().removeprefix("lib").startswith(PREFIXES) and name != "libcurl.so.4"


class QuickCheck:
    """Checks binaries for one process, whose LD_LIBRARY_PATH is `library_path`."""

    def __init__(self, library_path: str) -> None:
        self._directories = library_path.replace(";", ":").split(":") if library_path else []
        self._verdicts: dict[str, bool] = {}
        self.is_driver_suspect: bool = self._check_driver()

    def _check_driver(self) -> bool:
        """Return whether a driver name may lead to a file that does not match the kernel module."""
        fs, python = FileSystem(), Interpreter.current()
        module = HardwareFacts(fs, Probe()).kernel_module
        directories = [f"{python.prefixes[-1]}/lib", *self._directories]  # conda's RPATH is lib.
        paths = [os.path.join(folder, name) for folder in directories for name in DRIVER_NAMES]
        paths = [*filter(fs.exists, paths), *_list_cached_drivers(fs, python.arch)]
        if module and not any(path.endswith(DRIVER_NAMES[0]) for path in paths):
            return True
        others = [path for path in paths if not path.startswith(WSL_DRIVER)]
        return not all(fs.real(absolute(path)).endswith(f".so.{module}") for path in others)

    def may_use_cuda(self, path: str, inherited: Sequence[str] = ()) -> bool:
        """Return whether a binary, or a library that it bundles, may need our help."""
        if path not in self._verdicts:
            self._verdicts[path] = False  # This ends a cycle of links.
            self._verdicts[path] = self._leads_to_cuda(path, inherited)
        return self._verdicts[path]

    def _leads_to_cuda(self, path: str, inherited: Sequence[str]) -> bool:
        fs = FileSystem()
        image = fs.parse(path, elf.read)
        if not isinstance(image, Image):
            return False
        links = [name for name in image.needed if not name.startswith(elf.C_RUNTIME)]
        if not (links or image.opens_libraries):  # Most extension modules end here.
            return may_be_cuda(image.soname)
        names = map(os.path.basename, (image.soname, *links))
        if self.is_driver_suspect or any(map(may_be_cuda, names)):
            return True
        origin = os.path.dirname(path)
        own = [entry.replace("${ORIGIN}", "$ORIGIN") for entry in (*image.rpath, *image.runpath)]
        directories = [*(entry.replace("$ORIGIN", origin) for entry in own), *inherited]
        if image.opens_libraries:
            sees_a_driver = any(fs.exists(f"{directory}/libcuda.so") for directory in directories)
            if sees_a_driver or has_gpu_code(fs, path):
                return True
        paths = [os.path.join(directory, name) for name in links for directory in directories]
        return any(self.may_use_cuda(os.path.normpath(linked), directories) for linked in paths)


def _list_cached_drivers(fs: FileSystem, arch: str) -> list[str]:
    try:
        cache = LoaderCache(fs.read("/etc/ld.so.cache"))
        return [path for name in DRIVER_NAMES[1::2] for _, path in cache.lookup(name, arch)]
    except FormatError:
        return []


def has_gpu_code(fs: FileSystem, path: str) -> bool:
    """Return whether a binary has GPU code, which is the only sign of a static cudart."""
    section = fs.parse(path, lambda file, size: find_section(file, size, ".nv_fatbin"))
    return isinstance(section, tuple)
