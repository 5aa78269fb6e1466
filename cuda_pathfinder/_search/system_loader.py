"""What the system's loader would pick by name, worked out from its inputs so that the file can be judged first."""

from __future__ import annotations

from .._formats import FormatError, LoaderCache
from .._machine import absolute
from .._versions import is_soname
from .candidate import Place
from .disk import SEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Artifact
    from .inventory import Inventory
    from .strategies import Places

NAME = "system-loader"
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
        self._cache: LoaderCache | None = None
        self._cached: dict[str, list[tuple[str, str]]] = {}
        self._toolkits: dict[str, tuple[str, bool]] | None = None
        self.predictable = predictable
        self._defaults: list[str] = []
        if machine.windows:
            self._listed = dict.fromkeys(directories, "DLL search order")
            for entry in machine.path_entries():
                self._listed.setdefault(entry, "PATH")
            return
        # The loader's list ends with its default directories, and does not mark where they start.
        listed, system = list(directories), inventory.installs.system_directories
        while listed and listed[-1] in system and listed[-1] not in self._defaults:
            self._defaults.insert(0, listed.pop())
        self._defaults = list({inventory.disk.identity(path) or path: path for path in self._defaults}.values())
        variable = machine.environ.get("LD_LIBRARY_PATH")
        entries = set(map(absolute, variable.split(":"))) if variable else ()
        self._listed = {
            each: "LD_LIBRARY_PATH" if directory in entries else "loader path"
            for directory in map(absolute, listed)
            for each in (*self._hwcaps(directory), directory)
        }

    def _hwcaps(self, directory: str) -> list[str]:
        base, disk = f"{directory}/glibc-hwcaps", self._inventory.disk
        found: list[str] = []
        if disk.identity(base):
            flags = set(disk.text("/proc/cpuinfo").partition("\nflags")[2].partition("\n")[0].split())
            for level, features in HWCAPS:
                if not flags.issuperset(features.split()):
                    break
                found.insert(0, f"{base}/{level}")
        return found

    def places(self, artifact: Artifact, defaults: bool = True) -> Places:
        inventory, windows = self._inventory, self._inventory.machine.windows
        leftovers = []
        for directory, detail in self._listed.items():
            names = sonames = inventory.files_in(directory, artifact)
            if names and not windows:
                # Programs ask for the soname, so any other name of the file comes after all that they would get.
                sonames = [name for name in names if is_soname(name) or name in artifact.sonames]
                leftovers += [Place(NAME, directory, detail, names=[name]) for name in names if name not in sonames]
            yield Place(NAME, directory, detail, windows, sonames)
        if windows:
            return
        try:
            entries = self._lookup(f"lib{artifact.file}.so")
        except FormatError as error:
            yield NAME, self._cache_path, "skipped", f"the cache is {error}"
        else:
            for _, path in entries:
                directory, _, name = absolute(path).rpartition("/")
                yield Place(NAME, directory, "ld.so.cache", True, [name])
            if not entries:
                yield NAME, self._cache_path, "absent", "no entry"
        for directory in self._defaults if defaults else ():
            yield Place(NAME, directory, "default directory", True)
        yield from leftovers

    def toolkits(self, landmarks: Iterable[Artifact]) -> dict[str, tuple[str, bool]]:
        """The installs in which these libraries really lie: how each is known, and whether only by default."""
        if self._toolkits is None:
            inventory, found = self._inventory, []
            for row in landmarks:
                for place in self.places(row, defaults=self._cache is None):  # the cache covers them
                    if not isinstance(place, Place):
                        continue
                    for name in inventory.files_at(place, row):
                        directory = inventory.disk.real(place.directory + SEP + name).rpartition(SEP)[0]
                        root = inventory.installs.root_of(directory)
                        if inventory.installs.wheel_of(root, row)[0] is None:
                            found.append((root, f"toolkit of {name} in {place.detail}", place.default))
            self._toolkits = {}
            for root, detail, default in sorted(found, key=lambda each: each[2]):
                self._toolkits.setdefault(root, (detail, default))
        return self._toolkits

    def _lookup(self, prefix: str) -> list[tuple[str, str]]:
        if self._cache is None:
            if not self._inventory.disk.identity(self._cache_path):
                return []
            self._cache = LoaderCache(self._inventory.disk.read(self._cache_path))
        if prefix not in self._cached:
            self._cached[prefix] = self._cache.lookup(prefix, self._inventory.machine.arch)
        return self._cached[prefix]

    def paths_of(self, soname: str, rpath: list[str]) -> list[str]:
        """The files that could meet a library's need for `soname`, in the loader's order."""
        try:
            cached = [absolute(path) for name, path in self._lookup(soname) if name == soname]
        except FormatError:
            cached = []  # the loader ignores a damaged cache too
        paths = [f"{directory}/{soname}" for directory in (*rpath, *self._listed)]
        paths += cached + [f"{directory}/{soname}" for directory in self._defaults]
        return list(filter(self._inventory.disk.identity, paths))
