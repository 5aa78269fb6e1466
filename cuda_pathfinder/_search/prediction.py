"""What the system's loader would take for a name, worked out so that the file is judged first.

A trial load is no way to ask: it changes later answers, and dies on a truncated file.
"""

from __future__ import annotations

from .._formats.image import FormatError
from .._formats.ld_cache import LoaderCache
from .._machine import Machine, absolute
from .._model import Binary, Fault, Frozen, Origin
from .._versions import is_soname
from .disk import SEP, Disk
from .layouts import Gap, Layouts, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .._catalog.artifacts import Artifact
    from .._model import LoaderPaths
    from .checks import Checks
    from .layouts import Places

LOADER_PATH = Origin("system-loader", "loader-path")
VARIABLE = Origin("system-loader", "variable", "LD_LIBRARY_PATH")
CACHE = Origin("system-loader", "cache", default=True)
DEFAULT = Origin("system-loader", "default-directory", default=True)

# glibc tries these subdirectories of each directory first, on a processor with all their features.
HWCAPS = (
    ("x86-64-v2", "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3"),
    ("x86-64-v3", "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"),
    ("x86-64-v4", "avx512bw avx512cd avx512dq avx512f avx512vl"),
)


class Link(Frozen):
    """The file that the loader would take for a name."""

    path: str
    origin: Origin
    binary: Binary | None = None
    fault: Fault | None = None


class Prediction:
    """glibc's search. `dlls.py` has the one of Windows."""

    def __init__(
        self, machine: Machine, disk: Disk, layouts: Layouts, checks: Checks, paths: LoaderPaths
    ) -> None:
        self.machine = machine
        self.disk = disk
        self.layouts = layouts
        self.checks = checks
        self.paths = paths
        self._cache_path = machine.at("/etc/ld.so.cache")
        self._cache: LoaderCache | FormatError | None = None
        self._cached: dict[str, list[tuple[str, str]]] = {}
        self._levels: dict[str, list[str]] = {}
        self._own: dict[str, list[Place]] = {}
        # /lib is /usr/lib on most distributions.
        self._defaults = {disk.identity(path) or path: path for path in paths.defaults}.values()

    def places(self, name: str, by: Binary | None) -> Iterator[Place]:
        """The order of the search, for a name that a binary links to or opens; None is ctypes."""
        yield from self.listed(by)
        if not (by and by.image.no_defaults):
            for cached_name, path in self._in_cache(name):
                if cached_name == name:
                    yield _place_of(path, CACHE)
            for directory in self._defaults:
                yield Place(directory, DEFAULT)

    def listed(self, by: Binary | None) -> Iterator[Place]:
        """The directories that come before the cache."""
        if by is None:
            for directory in dict.fromkeys(self.paths.python):
                origin = VARIABLE if directory in self.paths.variable else LOADER_PATH
                yield from self._with_hwcaps([directory], origin)
            return
        if not by.image.runpath:
            heir: Binary | None = by
            while heir:  # an RPATH is inherited down the chain of links
                if heir.image.rpath:
                    yield from self.own_directories(heir)
                heir = heir.parent
            yield from self._with_hwcaps(self.paths.program_rpath, LOADER_PATH)
        yield from self._with_hwcaps(self.paths.variable, VARIABLE)
        if by.image.runpath:
            yield from self.own_directories(by)

    def own_directories(self, binary: Binary) -> list[Place]:
        """The entries of a binary's RUNPATH or RPATH."""
        if binary.path not in self._own:
            directory, _, name = binary.path.rpartition(SEP)
            own = Origin("system-loader", "rpath", neighbour=name)
            places = self._own[binary.path] = []
            for entry in binary.image.runpath or binary.image.rpath:
                path = self.expand(entry, directory)
                # Some of NVIDIA's end in an empty entry. The current directory is no part of them.
                places += self._with_hwcaps([path], own if path.startswith("/") else LOADER_PATH)
        return self._own[binary.path]

    def expand(self, entry: str, origin: str) -> str:
        """$PLATFORM stays, since glibc does not tell what it stands for."""
        if "$" in entry:
            first_default = next(iter(self.paths.defaults), "/lib")
            lib = first_default.removeprefix(self.machine.at("/")).removeprefix("usr/")
            for token, value in ("LIB", lib), ("ORIGIN", origin):
                entry = entry.replace(f"${{{token}}}", value).replace(f"${token}", value)
        return entry

    def _with_hwcaps(self, directories: Iterable[str], origin: Origin) -> Iterator[Place]:
        for entry in directories:
            if entry not in self._levels:
                directory = absolute(entry)
                self._levels[entry] = [*self._hwcaps(f"{directory}/glibc-hwcaps"), directory]
            for directory in self._levels[entry]:
                yield Place(directory, origin)

    def _hwcaps(self, base: str) -> list[str]:
        directories: list[str] = []
        if self.disk.identity(base):
            line = self.disk.text("/proc/cpuinfo").partition("\nflags")[2].partition("\n")[0]
            for level, features in HWCAPS:
                if not set(line.split()).issuperset(features.split()):
                    break
                directories.insert(0, f"{base}/{level}")
        return directories

    def find(self, name: str, by: Binary | None) -> Link | None:
        """The loader passes over what it cannot open, and files for other processors."""
        if "/" in name:
            directory = by.path.rpartition(SEP)[0] if by else ""
            places: Iterable[Place] = [_place_of(self.expand(name, directory), LOADER_PATH)]
        else:
            places = self.places(name, by)
        passed_over = None
        for place in places:
            path = place.directory + SEP + (place.names[0] if place.names else name)
            if not self.disk.identity(path):
                continue
            image = self.checks.image(path)
            if not isinstance(image, Fault):
                return Link(path, place.origin, Binary(path, image, by))
            if image.code not in ("foreign", "unreadable"):
                return Link(path, place.origin, fault=image)
            passed_over = Link(path, place.origin, fault=image)
        return passed_over

    def is_certain(self, by: Binary) -> bool:
        """Whether a name that `find` does not find is sure to be missing."""
        entries = [*by.image.rpath, *by.image.runpath]
        known = self.paths.exact and not any("$" in self.expand(entry, "") for entry in entries)
        return known and (by.parent is None or self.is_certain(by.parent))

    def offers(self, artifact: Artifact) -> Places:
        """Each copy that ctypes could get by name, of any release."""
        leftovers = []
        for place in self.listed(None):
            # Programs ask for the soname, so the file's other names come after all they would get.
            names = self.layouts.files_in(place.directory, artifact)
            sonames = [name for name in names if is_soname(name) or name in artifact.sonames]
            others = [name for name in names if name not in sonames]
            leftovers += [Place(place.directory, place.origin, [name]) for name in others]
            yield Place(place.directory, place.origin, sonames)
        entries = [entry for file in artifact.files for entry in self._in_cache(f"lib{file}.so")]
        for _, path in entries:
            yield _place_of(path, CACHE)
        if isinstance(self._cache, FormatError):
            yield Gap("system-loader", "bad-cache", self._cache_path, str(self._cache))
        elif not entries:
            yield Gap("system-loader", "no-cache-entry", self._cache_path)
        for directory in self._defaults:
            yield Place(directory, DEFAULT)
        yield from leftovers

    @property
    def has_cache(self) -> bool:
        return isinstance(self._cache, LoaderCache)

    def _in_cache(self, prefix: str) -> list[tuple[str, str]]:
        if prefix not in self._cached:
            self._cached[prefix] = []
            try:
                if self._cache is None and self.disk.identity(self._cache_path):
                    self._cache = LoaderCache(self.disk.read(self._cache_path))
                if isinstance(self._cache, LoaderCache):
                    self._cached[prefix] = self._cache.lookup(prefix, self.machine.arch)
            except FormatError as error:  # the loader ignores a damaged cache too
                self._cache = error
        return self._cached[prefix]


def _place_of(path: str, origin: Origin) -> Place:
    directory, _, name = path.rpartition("/")
    return Place(absolute(directory or "/"), origin, [name])
