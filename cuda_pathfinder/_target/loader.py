"""Predicts which file the system's loader would take for a name, so that we can check it first.

A trial load could not tell us: it changes later answers, and crashes on a truncated file.

tests/library/target/test_link_graphs.py compares the prediction with the real loader. It leaves out
$PLATFORM, cache entries for particular processors, and the legacy subdirectories `xeon_phi` and
`atomics`. `haswell` and `avx512_1` have not been compared on an Intel processor. The default
directories hold thousands of files, so they are asked only for known sonames, and a future major
there is found through ld.so.cache.
"""

from __future__ import annotations

import os
import stat

from .._formats import FormatError, elf
from .._formats.ld_cache import LoaderCache
from .._model import Binary, Fault, Link, Origin, Place, cached, cached_property
from .filesystem import SEP, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import BinaryIO

    from .._formats import Image
    from .._model import LoaderPaths
    from . import Target

LOADER_PATH = Origin("system-loader", "loader-path")
VARIABLE = Origin("system-loader", "variable", "LD_LIBRARY_PATH")
CACHE = Origin("system-loader", "cache", default=True)
DEFAULT = Origin("system-loader", "default-directory", default=True)

# glibc searches some subdirectories of each directory first. Their paths start with these names.
HWCAP_NAMES = frozenset(("glibc-hwcaps", "tls", "x86_64", "aarch64", "haswell", "avx512_1"))


class LoaderSearch:
    """The part of a Target that follows glibc's search for a library."""

    def __init__(self, target: Target) -> None:
        self.paths: LoaderPaths = target.loader_paths
        self.cache_path: str = target.fs.at("/etc/ld.so.cache")
        self.cache: LoaderCache | FormatError | None = None  # read on first use
        self._target = target
        self._fs = fs = target.fs
        # /lib is /usr/lib on most distributions.
        defaults = {fs.identity(path) or path: path for path in self.paths.defaults}
        self.defaults: list[Place] = [Place(directory, DEFAULT) for directory in defaults.values()]

    @cached_property
    def mapped(self) -> Sequence[str]:
        """Return the paths of the libraries that are loaded, oldest first."""
        return self._target.list_mapped()

    def find(self, name: str, needed_by: Binary | None) -> Link | None:
        """Return the file for a name that a binary links to or opens, or None.

        If `needed_by` is None, the name is opened by ctypes. Like the loader, this skips files that
        it cannot open and files for other processors. It returns one of those only if there is no
        other.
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
        """Yield the directories that the loader searches before ld.so.cache."""
        if needed_by is None:
            for directory in dict.fromkeys(self.paths.python):
                origin = VARIABLE if directory in self.paths.variable else LOADER_PATH
                yield from self._with_hwcaps([directory], origin)
            return
        if not needed_by.image.runpath:
            ancestor: Binary | None = needed_by
            while ancestor:  # an RPATH is inherited down the chain of links
                if ancestor.image.rpath:
                    yield from self._own_directories(ancestor)
                ancestor = ancestor.parent
            yield from self._with_hwcaps(self.paths.program_rpath, LOADER_PATH)
        yield from self._with_hwcaps(self.paths.variable, VARIABLE)
        if needed_by.image.runpath:
            yield from self._own_directories(needed_by)

    def _own_directories(self, binary: Binary) -> Iterator[Place]:
        """Yield the directories of a binary's RUNPATH or RPATH."""
        directory, _, name = binary.path.rpartition(SEP)
        own = Origin("system-loader", "rpath", neighbour=name)
        for entry in binary.image.runpath or binary.image.rpath:
            path = self.expand(entry, directory)
            # Some of NVIDIA's RUNPATHs end in an empty entry, meaning the current directory.
            # What lies there is not the binary's own.
            yield from self._with_hwcaps([path], own if path.startswith("/") else LOADER_PATH)

    def expand(self, entry: str, origin: str) -> str:
        """Fill in $ORIGIN and $LIB. $PLATFORM stays, since glibc does not report its value.

        An empty `origin` means the executable's directory, which is right for LD_LIBRARY_PATH.
        """
        if "$" in entry:
            origin = origin or self._fs.real(self._target.interpreter.executable).rpartition(SEP)[0]
            first_default = next(iter(self.paths.defaults), "/lib")
            lib = first_default.removeprefix(self._fs.at("/")).removeprefix("usr/")
            for token, value in ("LIB", lib), ("ORIGIN", origin):
                entry = entry.replace(f"${{{token}}}", value).replace(f"${token}", value)
        return entry

    def _with_hwcaps(self, entries: Iterable[str], origin: Origin) -> Iterator[Place]:
        """Yield each directory of a search path, after its subdirectories for this processor."""
        for entry in entries:
            for directory in self._list_directories(entry):
                yield Place(directory, origin)

    @cached
    def _list_directories(self, entry: str) -> list[str]:
        directory = absolute(entry)
        if HWCAP_NAMES.isdisjoint(self._fs.names(directory)):  # a search lists it anyway
            return [directory]
        from .hwcaps import list_subdirectories

        names = list_subdirectories(self._fs, self._target.interpreter.arch, self.paths.glibc)
        return [*filter(self._fs.identity, (f"{directory}/{name}" for name in names)), directory]

    @cached
    def in_cache(self, prefix: str) -> list[tuple[str, Place]]:
        """Return the name and the place of each entry of ld.so.cache whose name has a prefix."""
        try:
            if self.cache is None and self._fs.identity(self.cache_path):
                self.cache = LoaderCache(self._fs.read(self.cache_path))
            if isinstance(self.cache, LoaderCache):
                entries = self.cache.lookup(prefix, self._target.interpreter.arch)
                return [(name, _place_of(path, CACHE)) for name, path in entries]
        except FormatError as error:  # the loader ignores a damaged cache too
            self.cache = error
        return []

    @property
    def has_cache(self) -> bool:
        """Return whether a readable ld.so.cache has been consulted."""
        return isinstance(self.cache, LoaderCache)

    def is_certain(self, needed_by: Binary) -> bool:
        """Return whether we know all of a binary's search paths, so that a miss is certain."""
        entries = [*needed_by.image.rpath, *needed_by.image.runpath]
        known = self.paths.exact and not any("$" in self.expand(entry, "") for entry in entries)
        return known and (needed_by.parent is None or self.is_certain(needed_by.parent))

    def read_binary(self, path: str, kind: str = "library") -> Image | Fault:
        """Return the image or the fault of a library, or with the kind "binary", of a program."""
        return self.read_file(path, kind) or Fault("other-format", path, "a script")

    @cached
    def read_file(self, path: str, kind: str) -> Image | Fault | None:
        """Return a file's fault, or else its image. Scripts, headers and archives have neither."""
        if assumed := self._fs.assumed_image(path):
            return assumed if kind == "library" else None
        status = self._fs.status(path)
        if isinstance(status, OSError):
            return self._explain_unreadable(path, status)
        if stat.S_ISDIR(status.st_mode):
            return Fault("other-format", path, "a directory")
        if not stat.S_ISREG(status.st_mode):
            return Fault("other-format", path, "a FIFO or other special file")
        if not status.st_size:
            return Fault("truncated", path, "empty")
        result = self._fs.parse(path, lambda file, size: self._parse(kind, path, file, size))
        if isinstance(result, FormatError):
            return Fault(result.flaw, path, str(result))
        return self._explain_unreadable(path, result) if isinstance(result, OSError) else result

    def _parse(self, kind: str, path: str, file: BinaryIO, size: int) -> Image | Fault | None:
        if kind == "library":
            image = self._parse_image(file, size)
            return image if image.shared else Fault("other-format", path, "not a shared library")
        if kind == "binary":
            if not self._target.windows and not self._fs.allows(path, os.X_OK):
                return Fault("not-executable", path, "not executable")
            is_script = file.read(2) == b"#!" or path.endswith(".bat")
            file.seek(0)
            return None if is_script else self._parse_image(file, size)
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

    def _explain_unreadable(self, path: str, error: OSError) -> Fault:
        """Return the fault of a path that could not be opened."""
        gone = isinstance(error, (FileNotFoundError, NotADirectoryError))
        leads_nowhere = not (isinstance(error, PermissionError) or self._fs.identity(path))
        if leads_nowhere and (target := self._fs.link_target(path)):
            sort = "dangling" if gone else "looping"
            return Fault("unreadable", path, f"a {sort} link to {target}")
        return Fault("unreadable", path, "gone" if gone else f"unreadable: {error.strerror}")


def _place_of(path: str, origin: Origin) -> Place:
    directory, _, name = path.rpartition("/")
    return Place(absolute(directory or "/"), origin, [name])
