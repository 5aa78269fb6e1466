"""What the system's loader would pick by name, worked out from its inputs so that the file can be judged first."""

from __future__ import annotations

import os

from .._formats import FormatError, ldcache
from .._machine import absolute
from .._records import Step
from .candidate import Place
from .evidence import is_soname

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._catalog import Artifact
    from .inventory import Inventory

NAME = "system-loader"
LARGEST_CACHE = 1 << 22
# glibc tries these subdirectories of each directory first, on a processor with all the features up to them.
HWCAPS = (
    ("x86-64-v2", "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3"),
    ("x86-64-v3", "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"),
    ("x86-64-v4", "avx512bw avx512cd avx512dq avx512f avx512vl"),
)


class SystemLoader:
    def __init__(self, inventory: Inventory, directories: list[str], predictable: bool) -> None:
        self._inventory = inventory
        machine = inventory.machine
        self._cache_path = machine.at("/etc/ld.so.cache")
        self._cache: ldcache.Cache | None = None
        self.predictable = predictable
        self._defaults: list[str] = []
        directories = [absolute(directory) for directory in directories]
        if machine.windows:
            self._listed = dict.fromkeys(directories, "DLL search order")
            for entry in machine.path_entries():
                self._listed.setdefault(entry, "PATH")
            return
        # The loader's list ends with its default directories, and does not mark where they start.
        system = inventory.installs.system_directories
        while directories and directories[-1] in system and directories[-1] not in self._defaults:
            self._defaults.insert(0, directories.pop())
        variable = {absolute(entry) for entry in machine.environ.get("LD_LIBRARY_PATH", "-").split(":")}
        self._listed = {
            each: "LD_LIBRARY_PATH" if directory in variable else "loader path"
            for directory in directories
            for each in (*self._hwcaps(directory), directory)
        }

    def _hwcaps(self, directory: str) -> list[str]:
        base, disk = os.path.join(directory, "glibc-hwcaps"), self._inventory.disk
        found: list[str] = []
        if disk.exists(base):
            flags = set(disk.text("/proc/cpuinfo").partition("\nflags")[2].partition("\n")[0].split())
            for level, features in HWCAPS:
                if not flags.issuperset(features.split()):
                    break
                found.insert(0, os.path.join(base, level))
        return found

    def places(self, artifact: Artifact) -> Iterator[Place | Step]:
        inventory, windows = self._inventory, self._inventory.machine.windows
        leftovers = []
        for directory, detail in self._listed.items():
            names = inventory.files_in(directory, artifact)
            # Programs ask for the soname, so any other name of the file comes after all that they would get.
            sonames = [name for name in names if windows or is_soname(name) or name in artifact.sonames]
            yield Place(NAME, directory, detail, default=windows, names=sonames)
            if others := [name for name in names if name not in sonames]:
                leftovers.append(Place(NAME, directory, detail, names=others))
        if not windows:
            yield from self._cached(artifact)
            for directory in self._defaults:
                yield Place(NAME, directory, "default directory", default=True)
        yield from leftovers

    def _cached(self, artifact: Artifact) -> Iterator[Place | Step]:
        try:
            entries = self._lookup(f"lib{artifact.file}.so")
        except FormatError as error:
            yield Step(NAME, self._cache_path, "skipped", f"the cache is {error}")
            return
        if not entries:
            yield Step(NAME, self._cache_path, "absent", "no entry")
        for _, path in entries:
            directory, name = os.path.split(absolute(path))
            yield Place(NAME, directory, "ld.so.cache", default=True, names=[name])

    def _lookup(self, prefix: str) -> list[tuple[str, str]]:
        if self._cache is None:
            if not self._inventory.disk.exists(self._cache_path):
                return []
            self._cache = ldcache.Cache(self._inventory.disk.read(self._cache_path, LARGEST_CACHE))
        return self._cache.lookup(prefix, self._inventory.machine.arch)

    def paths_of(self, soname: str, rpath: list[str]) -> list[str]:
        """The files that could meet a library's need for `soname`, in the loader's order."""
        try:
            cached = [absolute(path) for name, path in self._lookup(soname) if name == soname]
        except FormatError:
            cached = []  # the loader ignores a damaged cache too
        paths = [os.path.join(directory, soname) for directory in (*rpath, *self._listed)]
        paths += cached + [os.path.join(directory, soname) for directory in self._defaults]
        return list(filter(self._inventory.disk.exists, paths))
