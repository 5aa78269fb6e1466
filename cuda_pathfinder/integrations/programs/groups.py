"""Reads the CUDA libraries that one binary, or one opened name, needs through all its links."""

from __future__ import annotations

import os

from ..._catalog import DRIVER, Artifact, find_library_row, row
from ..._model import Binary, Origin, Requirement
from ..._search.links import LinkWalker
from ..._target.filesystem import absolute
from ..._versions import Version, abi_of, parse_version
from . import Group
from .contents import read_binaries
from .elf_tables import library_names
from .quick_check import DRIVER_NAMES, has_gpu_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator

    from ..._search import Inventory
    from ..._target.filesystem import FileSystem

# A program may keep its own libraries in these directories, relative to its own.
BESIDE_A_PROGRAM = (".", "lib", "../lib", "../lib64")


class GroupReader:
    """Reads groups of needs. `mapped` lists the libraries that the process has already loaded."""

    def __init__(self, inventory: Inventory, mapped: Collection[str]) -> None:
        self._inventory = inventory
        self._target = inventory.target
        self._windows = inventory.target.windows
        self._links = LinkWalker(inventory.target, mapped)

    def read_links(self, root: Binary) -> list[Group]:
        """Return the needs of a binary and of the other libraries that it links to."""
        if artifact := find_library_row(os.path.basename(root.path), self._windows):
            copy = self._inventory.read_copy(
                artifact, root.path, Origin("system-loader", "by-name")
            )
            return [Group(cuda=copy.cuda[:1], library=copy, owner=root.path)]
        needs, _, walked = self._links.walk(root)
        if not any(need.artifact is DRIVER for need in needs):
            needs[:0] = self._require_driver(walked)
        groups = [Group(needs, find_major(needs), owner=root.path)] if needs else []
        for binary in walked:
            if parts := self._require_parts(binary):
                groups.append(Group(parts, needs_driver=True))
        return groups

    def _require_driver(self, binaries: Iterable[Binary]) -> list[Requirement]:
        """Return a need for the driver if a binary has GPU code, which implies a static cudart."""
        if self._windows:
            return []
        for binary in binaries:
            if binary.image.opens_libraries and has_gpu_code(self._target.fs, binary.path):
                return list(self._links.require_driver(binary, even_if_unseen=True))
        return []

    def _require_parts(self, binary: Binary) -> list[Requirement]:
        """Return the parts that a cuDNN renamed by auditwheel opens. Wheels may omit those."""
        soname = undo_auditwheel(os.path.basename(binary.path))
        library = find_library_row(soname, self._windows)
        if not (library and library.parts.endswith("*")):
            return []
        for copy in self._inventory.copies(library):
            if copy.answers_to(soname) and not copy.fault:
                beside = self._target.fs.libraries(copy.directory).get(row(library.parts), [])
                names = sorted(name for name in beside if abi_of(name) == abi_of(soname))
                if any(self._target.loader.find(name, binary) for name in names):
                    return []  # The loader already finds parts, and the package expects no more.
                parts = [
                    Requirement(row(library.parts), soname=name, needed_by=binary) for name in names
                ]
                return [*self._links.require_driver(binary, even_if_unseen=True), *parts]
        return [Requirement(library, soname=soname, needed_by=binary, optional=True)]

    def read_opened(self, name: str, caller: str) -> list[Group]:
        """Return the needs of opening a path or a name, be it CUDA's or a library that uses CUDA.

        A binary that is opened by its path is never replaced.
        """
        if os.path.basename(name) != name:
            binaries, _ = read_binaries(self._target, [absolute(name)])
            return self._read_with_driver(binaries[0]) if binaries else []
        if self._windows and "." not in name:
            name += ".dll"
        artifact = find_library_row(name, self._windows)
        # Preloading cannot help a name such as libcublas.so, since it matches no soname.
        if artifact and (abi_of(name) or artifact.is_part_of_driver or name in artifact.sonames):
            needs = [Requirement(artifact, soname=name)]
            return [Group(needs, find_major(needs), owner=caller)]
        link = self._target.loader.find(name, None)
        return self._read_with_driver(link.binary) if link and link.binary else []

    def _read_with_driver(self, binary: Binary) -> list[Group]:
        return [*self.guess_driver(binary), *self.read_links(binary)]

    def guess_driver(self, root: Binary) -> list[Group]:
        """Return the driver and NVML if a binary, or what it links to, can open a library.

        That is the only sign of a static cudart, a plugin, or a name that is built at run time.
        """
        _, _, walked = self._links.walk(root)
        openers = [binary for binary in walked if binary.image.opens_libraries]
        return [group for binary in openers for group in self.read_driver(binary)]

    def read_driver(self, needed_by: Binary | None) -> list[Group]:
        """Return a group for each name by which a binary may open the driver or NVML."""
        groups, find = [], self._target.loader.find
        for name in DRIVER_NAMES:
            artifact = find_library_row(name, windows=False)
            # A healthy container has libcuda.so.1 but no libcuda.so, which is not a fault.
            is_wanted = abi_of(name) or find(name, needed_by) or not find(f"{name}.1", needed_by)
            if artifact and is_wanted and not self._windows:
                need = Requirement(artifact, soname=name, needed_by=needed_by, optional=True)
                groups.append(Group([need], is_guess=True))
        return groups


def undo_auditwheel(filename: str) -> str:
    """Return the soname that a library had before auditwheel renamed it, or "" if it did not."""
    name, _, version = filename.partition(".so.")  # libcudnn-74a4c495.so.9.1.0
    stem, _, digest = name.rpartition("-")
    is_a_digest = len(digest) == 8 and not digest.strip("0123456789abcdef")
    abi = parse_version(version)
    return f"{stem}.so.{abi[0]}" if stem.startswith("lib") and is_a_digest and abi else ""


def find_major(needs: Iterable[Requirement]) -> Version:
    """Return the newest CUDA major that the sonames of some needs show, or ()."""
    majors = [need.artifact.read_major_from(need.soname) or 0 for need in needs]
    return (max(majors),) if any(majors) else ()


def guess_opened(inventory: Inventory, binaries: Iterable[Binary]) -> Iterator[Group]:
    """Yield the libraries whose sonames some binaries hold as text, and so may open.

    The guess is safe for a loader path, which loads nothing by itself, but not for preloading.
    """
    loader = inventory.target.loader
    for binary in binaries:
        if inventory.target.windows or not binary.image.opens_libraries:
            continue
        sonames: dict[Artifact, list[str]] = {}
        for name in read_library_names(inventory.target.fs, binary):
            if (artifact := find_library_row(name, windows=False)) and artifact.is_public:
                sonames.setdefault(artifact, []).append(name)
        for artifact, names in sonames.items():
            # The binary tries the names in turn, and may fall back to a copy of its own.
            seen = [name for name in names if loader.find(name, binary)]
            if not seen and any(
                _has_copy_nearby(inventory.target.fs, binary, name) for name in names
            ):
                continue
            for name in seen or names:
                needs = [Requirement(artifact, soname=name, needed_by=binary, optional=True)]
                yield Group(
                    needs, find_major(needs), owner=binary.path, is_backend=True, is_guess=True
                )


def _has_copy_nearby(fs: FileSystem, binary: Binary, name: str) -> bool:
    directory = os.path.dirname(binary.path)
    return any(fs.identity(os.path.join(directory, near, name)) for near in BESIDE_A_PROGRAM)


def read_library_names(fs: FileSystem, binary: Binary) -> list[str]:
    """Return the versioned library names that a binary holds as text."""
    names = fs.parse(binary.path, library_names)
    return [] if isinstance(names, Exception) else names
