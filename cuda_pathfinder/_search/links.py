"""What a binary needs of CUDA: the libraries that it links to, and those that it opens later."""

from __future__ import annotations

import os

from .._catalog import DRIVER, find_library_row, row
from .._formats.elf import C_RUNTIME
from .._model import Binary, Candidate, Fault, Link, Requirement, replace
from .._target.filesystem import SEP
from .._versions import abi_of, format_version
from .identity import check_file
from .layouts import list_files_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from .._catalog import Artifact
    from .._target import Target
    from .._versions import Version


class LinkWalker:
    """Follows the links of binaries, in a process that has the libraries in `mapped` loaded.

    By default that is the Target's own process.
    """

    def __init__(self, target: Target, mapped: Collection[str] | None = None) -> None:
        self._target = target
        self._loader = target.loader
        self._mapped = mapped

    def walk(
        self, root: Binary, *, preload_only_if_missing: bool = False
    ) -> tuple[list[Requirement], Fault | None, list[Binary]]:
        """Follow a binary's links breadth first, as the loader would.

        Return a requirement for each link to one of the catalogue's libraries, the first other link
        that would fail, and the binaries on the way. With the flag, the catalogue's libraries are
        followed like any other, which is what happens if we load nothing first.
        """
        needs, fault = [], None
        seen, queue = {root.image.soname}, [root]
        for binary in queue:
            for name in binary.image.needed:
                if name in seen or name.startswith(C_RUNTIME):
                    continue
                artifact = None if "/" in name else find_library_row(name, self._target.windows)
                if artifact and not preload_only_if_missing:
                    needs.append(Requirement(artifact, soname=name, needed_by=binary))
                elif not self._is_loaded(name):
                    seen.add(name)
                    found = self._follow(name, binary, artifact)
                    if isinstance(found, Binary):
                        queue.append(found)
                    elif found and not fault:
                        fault = _attribute_to_root(found, binary, root)
        return needs, fault, queue

    def _is_loaded(self, name: str) -> bool:
        """Return whether a name matches a library that is already loaded."""
        for path in self._loader.mapped if self._mapped is None else self._mapped:
            filename = os.path.basename(path)
            if name == path or f"{filename}.".startswith(f"{name}."):
                return True
            if name.startswith(f"{filename}."):  # it was opened by a link such as libz.so
                image = self._loader.read_binary(path)
                if not isinstance(image, Fault) and image.soname == name:
                    return True
        return False

    def _follow(
        self, name: str, needed_by: Binary, artifact: Artifact | None
    ) -> Binary | Fault | None:
        """Return the binary that one link leads to, or its fault, or None if we cannot tell."""
        link = self._loader.find(name, needed_by)
        # A DLL that is not beside its importer is taken to be a part of Windows.
        if self._target.windows and not artifact:
            return link.binary if link and link.origin.route == "rpath" else None
        if link is None:
            is_certain = artifact or self._loader.is_certain(needed_by)
            return Fault("missing-need", needed_by.path, soname=name) if is_certain else None
        cause = check_file(self._target, link.path, artifact)[1] if artifact else link.fault
        if cause:
            return Fault("broken-need", needed_by.path, soname=name, cause=cause)
        return link.binary

    def add_needs(self, copy: Candidate, binary: Binary, pinned: Collection[Artifact]) -> Candidate:
        """Return a library of the catalogue with its dependencies in load order, and any fault."""
        artifact = copy.artifact
        links, fault, _ = self.walk(binary)
        needs: list[Requirement] = []
        # Windows has neither stubs nor compat drivers, and looking for a driver would search PATH.
        if artifact is not DRIVER and (DRIVER in pinned or not self._target.windows):
            needs += self.require_driver(binary, even_if_unseen=not artifact.works_without_gpu)
        for name in (*artifact.needs, *artifact.opens):
            linked = [need for need in links if need.artifact.name == name]
            needs += linked or [_require_by_name(row(name), binary)]
        needs += [need for need in links if need not in needs]
        if artifact.parts:
            parts = row(artifact.parts)
            names = self._list_part_names(parts, binary, copy.cuda)
            if names and (
                parts in pinned or not self._can_find_parts(binary, copy.numbers, parts, names)
            ):
                needs += [Requirement(parts, soname=name, needed_by=binary) for name in names]
            elif not names and parts.is_public:  # a private part from elsewhere is of no use
                needs.append(Requirement(parts, needed_by=binary, optional=True))
        rival = None if artifact.is_public else self._find_rival(binary, copy.numbers)
        return replace(copy, fault=fault, needs=tuple(needs), binary=binary, rival=rival)

    def require_driver(self, binary: Binary | None, even_if_unseen: bool) -> Iterator[Requirement]:
        """Yield a requirement for each name by which a binary may open the driver.

        Nearly every library opens it, and the first copy to be loaded serves them all. Some ask for
        libcuda.so. That name can lead to a stub, which is then used for libcuda.so.1 as well.
        """
        names = ["nvcuda.dll"] if self._target.windows else ["libcuda.so.1", "libcuda.so"]
        for name in names:
            if (even_if_unseen and name == names[0]) or self._loader.find(name, binary):
                yield _require_by_name(DRIVER, binary, name)

    def _list_part_names(self, parts: Artifact, library: Binary, release: Version) -> list[str]:
        """Return the names by which a library will ask for its parts."""
        fs = self._target.fs
        directory, _, filename = library.path.rpartition(SEP)
        if parts.package.numbered_like_cuda and parts.abi:  # as in libnvrtc-builtins.so.13.5
            opens = library.image.opens_libraries or list_files_in(self._target, directory, parts)
            if len(release) < 2 or not opens:
                return []
            if self._target.windows:
                return [f"{parts.dll}64_{release[0]}{release[1]}.dll"]
            return [f"lib{parts.file}.so.{release[0]}.{release[1]}"]
        beside = fs.libraries(directory).get(parts, [])
        beside = beside or fs.libraries(os.path.dirname(fs.real(library.path))).get(parts, [])
        abi = abi_of(library.image.soname or filename)[:1]
        versioned = [name for name in beside if abi and abi_of(name) == abi]
        return sorted(versioned or [name for name in beside if not abi_of(name)])

    def _find_rival(self, part: Binary, version: Version) -> Link | None:
        """Return another file that the loader would give for a part's name with its whole version.

        cuDNN asks for libcudnn_ops.so.9.20.0 and then .so.9.20 before the soname. A wheel has only
        the soname, so the same version for another CUDA major can answer first.
        """
        fs, (stem, is_versioned, _) = self._target.fs, part.image.soname.partition(".so.")
        if is_versioned and len(version) > 2:
            for numbers in version[:3], version[:2]:
                if link := self._loader.find(f"{stem}.so.{format_version(numbers)}", part):
                    return None if fs.identity(link.path) == fs.identity(part.path) else link
        return None

    def _can_find_parts(
        self, library: Binary, version: Version, parts: Artifact, names: list[str]
    ) -> bool:
        """Return whether a library and its parts would find the parts beside them without help."""
        fs, directory = self._target.fs, library.path.rpartition(SEP)[0]
        if not (library.image.rpath or library.image.runpath):
            return False
        openers = {_paths_of(library): library}  # those with the same paths find the same files
        for name in names:
            image, fault = check_file(self._target, directory + SEP + name, parts)
            if fault or image is None:
                return False
            part = Binary(directory + SEP + name, image)
            if not parts.is_public and self._find_rival(part, version):
                return False
            if len(names) > 1:  # one part may open the others
                openers[_paths_of(part)] = part
        for name in names:
            own = fs.identity(directory + SEP + name)
            for opener in openers.values():
                link = self._loader.find(name, opener)
                if link is None or fs.identity(link.path) != own:
                    return False
        return True


def _paths_of(binary: Binary) -> object:
    """Return what decides where a binary's links are searched for."""
    return tuple(binary.image.rpath), tuple(binary.image.runpath), binary.parent


def _require_by_name(artifact: Artifact, needed_by: Binary | None, name: str = "") -> Requirement:
    """Return the optional requirement for a library that another one opens by name."""
    if not artifact.is_part_of_driver:
        return Requirement(artifact, needed_by=needed_by, optional=True)
    return Requirement(
        artifact,
        soname=name or artifact.sonames[0],
        needed_by=needed_by,
        optional=True,
        preload_only_if_missing=True,
    )


def _attribute_to_root(fault: Fault, binary: Binary, root: Binary) -> Fault:
    """Return a binary's fault as a fault of the root, with the chain of links between them."""
    while binary is not root and binary.parent:
        name = os.path.basename(binary.path)
        fault = Fault("broken-need", binary.parent.path, soname=name, cause=fault)
        binary = binary.parent
    return fault
