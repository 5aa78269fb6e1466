"""What the system's loader would take for a name, worked out so that the file is checked first.

A trial load is no way to ask: it changes later answers, and dies on a truncated file.
"""

from __future__ import annotations

import os
import stat

from .._formats import FormatError, elf
from .._formats.ld_cache import LoaderCache
from .._model import Binary, Fault, Frozen, Origin, Place, cached_property, replace
from .filesystem import SEP, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence
    from typing import BinaryIO

    from .._formats import Image
    from .._model import LoaderPaths
    from . import Target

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
# Before 2.37 it also tries nested subdirectories such as tls/haswell/x86_64. Only an Intel
# processor gets these two, the first in place of the platform's own name.
LEGACY_UNTIL = (2, 37)
HASWELL, AVX512 = "haswell", "avx512_1"
LEGACY_NAMES = frozenset(("tls", "x86_64", "aarch64", HASWELL, AVX512))


class Link(Frozen):
    """A Link is the file that the loader would take for a name."""

    path: str
    origin: Origin
    binary: Binary | None = None
    fault: Fault | None = None


class LoaderSearch:
    """LoaderSearch is the part of a Target that follows glibc's search for a library."""

    def __init__(
        self, target: Target, paths: LoaderPaths, list_mapped: Callable[[], Sequence[str]]
    ) -> None:
        self.paths = paths
        self.cache_path = target.fs.at("/etc/ld.so.cache")
        self.cache: LoaderCache | FormatError | None = None  # once an entry has been asked for
        self._list_mapped = list_mapped
        self._target = target
        self._fs = fs = target.fs
        self._files: dict[tuple[str, str], Image | Fault | None] = {}
        self._cached: dict[str, list[tuple[str, str]]] = {}
        self._levels: dict[str, list[str]] = {}
        self._own: dict[str, list[Place]] = {}
        # /lib is /usr/lib on most distributions.
        defaults = {fs.identity(path) or path: path for path in paths.defaults}
        self.defaults = [Place(directory, DEFAULT) for directory in defaults.values()]

    @cached_property
    def mapped(self) -> Sequence[str]:
        """Return the paths of the libraries that are loaded, oldest first."""
        return self._list_mapped()

    def find(self, name: str, needed_by: Binary | None) -> Link | None:
        """Return the file for a name that a binary links to or opens. None stands for ctypes.

        The loader passes over what it cannot open, and files for other processors.
        """
        if "/" in name:
            directory = needed_by.path.rpartition(SEP)[0] if needed_by else ""
            places: Iterable[Place] = [_place_of(self.expand(name, directory), LOADER_PATH)]
        else:
            places = self.places(name, needed_by)
        passed_over = None
        for place in places:
            path = place.directory + SEP + (place.names[0] if place.names else name)
            if not self._fs.identity(path):
                continue
            image = self.read_binary(path)
            if not isinstance(image, Fault):
                return Link(path, place.origin, Binary(path, image, needed_by))
            if image.code not in ("foreign", "unreadable"):
                return Link(path, place.origin, fault=image)
            passed_over = Link(path, place.origin, fault=image)
        return passed_over

    def places(self, name: str, needed_by: Binary | None) -> Iterator[Place]:
        """Yield the places that the loader tries for a name, in its order."""
        yield from self.listed(needed_by)
        if not (needed_by and needed_by.image.no_defaults):
            # glibc tries only the first entry of a name, even if that file is gone.
            yield from [place for listed, place in self.in_cache(name) if listed == name][:1]
            yield from self.defaults

    def listed(self, needed_by: Binary | None) -> Iterator[Place]:
        """Yield the directories that come before the cache."""
        if needed_by is None:
            for directory in dict.fromkeys(self.paths.python):
                origin = VARIABLE if directory in self.paths.variable else LOADER_PATH
                yield from self._with_hwcaps([directory], origin)
            return
        if not needed_by.image.runpath:
            heir: Binary | None = needed_by
            while heir:  # an RPATH is inherited down the chain of links
                if heir.image.rpath:
                    yield from self._own_directories(heir)
                heir = heir.parent
            yield from self._with_hwcaps(self.paths.program_rpath, LOADER_PATH)
        yield from self._with_hwcaps(self.paths.variable, VARIABLE)
        if needed_by.image.runpath:
            yield from self._own_directories(needed_by)

    def _own_directories(self, binary: Binary) -> list[Place]:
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
        """Fill in $ORIGIN and $LIB. $PLATFORM stays, since glibc does not tell its value.

        With no `origin`, the entry is one of LD_LIBRARY_PATH, where that is the executable's.
        """
        if "$" in entry:
            origin = origin or self._fs.real(self._target.interpreter.executable).rpartition(SEP)[0]
            first_default = next(iter(self.paths.defaults), "/lib")
            lib = first_default.removeprefix(self._fs.at("/")).removeprefix("usr/")
            for token, value in ("LIB", lib), ("ORIGIN", origin):
                entry = entry.replace(f"${{{token}}}", value).replace(f"${token}", value)
        return entry

    def _with_hwcaps(self, directories: Iterable[str], origin: Origin) -> Iterator[Place]:
        for entry in directories:
            if entry not in self._levels:
                directory = absolute(entry)
                self._levels[entry] = [*self._list_subdirectories(directory), directory]
            for directory in self._levels[entry]:
                yield Place(directory, origin)

    def _list_subdirectories(self, directory: str) -> list[str]:
        """Return the subdirectories that the loader tries before a directory itself."""
        names = self._fs.names(directory)  # a search lists it anyway
        inner = []
        if "glibc-hwcaps" in names:
            inner += [f"glibc-hwcaps/{level}" for level in reversed(self._list_levels())]
        if not LEGACY_NAMES.isdisjoint(names):
            inner += self._list_legacy()
        return list(filter(self._fs.identity, (f"{directory}/{name}" for name in inner)))

    def _list_levels(self) -> list[str]:
        """Return the levels of HWCAPS that the processor has, lowest first."""
        line = self._fs.text("/proc/cpuinfo").partition("\nflags")[2].partition("\n")[0]
        levels = []
        for level, features in HWCAPS:
            if not set(line.split()).issuperset(features.split()):
                break
            levels.append(level)
        return levels

    def _list_legacy(self) -> list[str]:
        """Return the legacy subdirectories of this glibc and this processor, in its order."""
        if not () < tuple(self.paths.glibc) < LEGACY_UNTIL:
            return []
        arch = self._target.interpreter.arch
        levels = self._list_levels() if "GenuineIntel" in self._fs.text("/proc/cpuinfo") else []
        names = ["tls", HASWELL if "x86-64-v3" in levels else arch]
        names += [AVX512] if "x86-64-v4" in levels else []
        names += [arch] if arch == "x86_64" else []
        paths = [""]
        for name in reversed(names):
            paths = [*(f"{name}/{path}" for path in paths), *paths]
        return [path.rstrip("/") for path in dict.fromkeys(paths) if path]

    def in_cache(self, prefix: str) -> list[tuple[str, Place]]:
        """Return the name and the place of each entry of ld.so.cache whose name starts so."""
        if prefix not in self._cached:
            self._cached[prefix] = []
            try:
                if self.cache is None and self._fs.identity(self.cache_path):
                    self.cache = LoaderCache(self._fs.read(self.cache_path))
                if isinstance(self.cache, LoaderCache):
                    self._cached[prefix] = self.cache.lookup(prefix, self._target.interpreter.arch)
            except FormatError as error:  # the loader ignores a damaged cache too
                self.cache = error
        return [(name, _place_of(path, CACHE)) for name, path in self._cached[prefix]]

    @property
    def has_cache(self) -> bool:
        """Return whether a readable ld.so.cache has been consulted."""
        return isinstance(self.cache, LoaderCache)

    def is_certain(self, needed_by: Binary) -> bool:
        """Return whether a name that `find` does not find is sure to be missing."""
        entries = [*needed_by.image.rpath, *needed_by.image.runpath]
        known = self.paths.exact and not any("$" in self.expand(entry, "") for entry in entries)
        return known and (needed_by.parent is None or self.is_certain(needed_by.parent))

    def paths_with(self, library_path: str) -> LoaderPaths:
        """Return the directories of a Python that starts with another LD_LIBRARY_PATH."""
        paths = self.paths
        entries = [self.expand(entry, "") for entry in loader_path_entries(library_path) if entry]
        own = [each for each in paths.python if each not in paths.variable]
        before = [each for each in paths.python if each in paths.program_rpath]
        return replace(paths, python=[*before, *entries, *own], variable=entries)

    def read_binary(self, path: str, kind: str = "library") -> Image | Fault:
        """Return what any library says of itself, or with the kind "binary", any program."""
        return self.read_file(path, kind) or Fault("other-format", path, "a script")

    def read_file(self, path: str, kind: str) -> Image | Fault | None:
        """Return why a file of any kind is not whole, or else its image if it has one."""
        if (path, kind) not in self._files:
            self._files[path, kind] = self._check(path, kind)
        return self._files[path, kind]

    def _check(self, path: str, kind: str) -> Image | Fault | None:
        if assumed := self._fs.assumed_image(path):
            return assumed if kind == "library" else None
        status = self._fs.status(path)
        if isinstance(status, OSError):
            return self._unreadable(path, status)
        if stat.S_ISDIR(status.st_mode):
            return Fault("other-format", path, "a directory")
        if not stat.S_ISREG(status.st_mode):
            return Fault("other-format", path, "a FIFO or other special file")
        if not status.st_size:
            return Fault("truncated", path, "empty")
        result = self._fs.parse(path, lambda file, size: self._parse(kind, path, file, size))
        if isinstance(result, FormatError):
            return Fault(result.flaw, path, str(result))
        return self._unreadable(path, result) if isinstance(result, OSError) else result

    def _parse(self, kind: str, path: str, file: BinaryIO, size: int) -> Image | Fault | None:
        if kind == "library":
            image = self._parse_image(file, size)
            return image if image.shared else Fault("other-format", path, "not a shared library")
        if kind == "binary":
            if not self._target.windows and not self._fs.allows(path, os.X_OK):
                return Fault("not-executable", path)
            is_a_script = file.read(2) == b"#!" or path.endswith(".bat")
            file.seek(0)
            return None if is_a_script else self._parse_image(file, size)
        if kind != "headers":
            from .._formats.linkable import check_archive, check_bitcode

            check = check_archive if kind == "static" else check_bitcode
            check(file, size)
        return None

    def read_image(self, file: BinaryIO, size: int) -> Image:
        """Read a binary in the format of this system."""
        return elf.read(file, size)

    def _parse_image(self, file: BinaryIO, size: int) -> Image:
        image, arch = self.read_image(file, size), self._target.interpreter.arch
        if image.arch != arch:
            arches = f"{image.arch}, while this Python is {arch}"
            raise FormatError("foreign", f"for another architecture: {arches}")
        return image

    def _unreadable(self, path: str, error: OSError) -> Fault:
        gone = isinstance(error, (FileNotFoundError, NotADirectoryError))
        leads_nowhere = not (isinstance(error, PermissionError) or self._fs.identity(path))
        if leads_nowhere and (target := self._fs.link_target(path)):
            sort = "dangling" if gone else "looping"
            return Fault("unreadable", path, f"a {sort} link to {target}")
        return Fault("unreadable", path, "gone" if gone else f"unreadable: {error.strerror}")


def loader_path_entries(value: str) -> list[str]:
    """Split LD_LIBRARY_PATH as glibc does, at a semicolon too."""
    return value.replace(";", ":").split(":")


def _place_of(path: str, origin: Origin) -> Place:
    directory, _, name = path.rpartition("/")
    return Place(absolute(directory or "/"), origin, [name])
