"""What a binary requires of CUDA: what it links to, and what it opens by name later."""

from __future__ import annotations

import os

from .._catalog import DRIVER, library_of, row
from .._formats.elf import C_RUNTIME
from .._model import Binary, Fault, Requirement
from .._target.filesystem import SEP
from .._versions import abi_of
from .identity import check_file
from .layouts import files_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from .._catalog import Artifact
    from .._target import Target
    from .._versions import Version


class LinkWalker:
    """A LinkWalker follows the links of binaries in a process that has the libraries in `mapped`.

    By default that is the Target's own process.
    """

    def __init__(self, target: Target, mapped: Collection[str] | None = None) -> None:
        self._target = target
        self._loader = target.loader
        self._mapped = mapped

    def walk(
        self, root: Binary, *, preload_only_if_missing: bool = False
    ) -> tuple[list[Requirement], Fault | None, list[Binary]]:
        """Follow a binary's links as the loader would, up to the catalogue's libraries.

        It returns the requirements for those, the first other link that would fail, and the
        binaries on the way. `unaided` goes on through the catalogue's libraries too, as the loader
        does when nothing is loaded first.
        """
        needs, fault = [], None
        seen, queue = {root.image.soname}, [root]
        for binary in queue:
            for name in binary.image.needed:
                if name in seen or name.startswith(C_RUNTIME):
                    continue
                artifact = None if "/" in name else library_of(name, self._target.windows)
                if artifact and not preload_only_if_missing:
                    needs.append(Requirement(artifact, soname=name, needed_by=binary))
                elif not self._is_mapped(name):
                    seen.add(name)
                    found = self._follow(name, binary, artifact)
                    if isinstance(found, Binary):
                        queue.append(found)
                    elif found and not fault:
                        fault = _pass_up(found, binary, root)
        return needs, fault, queue

    def _is_mapped(self, name: str) -> bool:
        """Return whether the loader would match a name with a library that it has already."""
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
        link = self._loader.find(name, needed_by)
        if self._target.windows and not artifact:  # what is not beside it is Windows's own
            return link.binary if link and link.origin.route == "rpath" else None
        if link is None:
            is_certain = artifact or self._loader.is_certain(needed_by)
            return Fault("missing-need", needed_by.path, soname=name) if is_certain else None
        cause = check_file(self._target, link.path, artifact)[1] if artifact else link.fault
        return (
            Fault("broken-need", needed_by.path, soname=name, cause=cause) if cause else link.binary
        )

    def require_for_library(
        self, artifact: Artifact, binary: Binary, release: Version, pinned: Collection[Artifact]
    ) -> tuple[tuple[Requirement, ...], Fault | None]:
        """Return all that one of the catalogue's libraries requires, in the order to load it in."""
        links, fault, _ = self.walk(binary)
        needs: list[Requirement] = []
        # Windows has neither stubs nor compat drivers, and a look for one would walk PATH.
        if artifact is not DRIVER and (DRIVER in pinned or not self._target.windows):
            needs += self.require_driver(binary, even_if_unseen=not artifact.works_without_gpu)
        for name in (*artifact.needs, *artifact.opens):
            linked = [need for need in links if need.artifact.name == name]
            needs += linked or [_require_by_name(row(name), binary)]
        needs += [need for need in links if need not in needs]
        if artifact.parts:
            parts = row(artifact.parts)
            names = self._part_names(parts, binary, release)
            if names and (parts in pinned or not self._finds_its_parts(binary, parts, names)):
                needs += [Requirement(parts, soname=name, needed_by=binary) for name in names]
            elif not names and parts.is_public:  # any other part would be another build's
                needs.append(Requirement(parts, needed_by=binary, optional=True))
        return tuple(needs), fault

    def require_driver(self, binary: Binary | None, even_if_unseen: bool) -> Iterator[Requirement]:
        """Yield the names by which a binary may open the driver.

        Nearly every library does, and the first to get one decides for all. Some ask for
        libcuda.so, which finds a stub whose soname is libcuda.so.1 all the same.
        """
        names = ["nvcuda.dll"] if self._target.windows else ["libcuda.so.1", "libcuda.so"]
        for name in names:
            if (even_if_unseen and name == names[0]) or self._loader.find(name, binary):
                yield Requirement(
                    DRIVER,
                    soname=name,
                    needed_by=binary,
                    optional=True,
                    preload_only_if_missing=True,
                )

    def _part_names(self, parts: Artifact, whole: Binary, release: Version) -> list[str]:
        """Return the names by which a library will ask for its parts."""
        fs = self._target.fs
        directory, _, filename = whole.path.rpartition(SEP)
        if parts.package.numbered_like_cuda and parts.abi:  # named for the very release
            opens = whole.image.opens_libraries or files_in(self._target, directory, parts)
            if len(release) < 2 or not opens:
                return []
            if self._target.windows:
                return [f"{parts.dll}64_{release[0]}{release[1]}.dll"]
            return [f"lib{parts.file}.so.{release[0]}.{release[1]}"]
        beside = fs.libraries(directory).get(parts, [])
        beside = beside or fs.libraries(os.path.dirname(fs.real(whole.path))).get(parts, [])
        abi = abi_of(whole.image.soname or filename)[:1]
        versioned = [name for name in beside if abi and abi_of(name) == abi]
        return sorted(versioned or [name for name in beside if not abi_of(name)])

    def _finds_its_parts(self, whole: Binary, parts: Artifact, names: list[str]) -> bool:
        """Return whether its own paths lead to the sound parts beside it, whichever opens one."""
        fs, directory = self._target.fs, whole.path.rpartition(SEP)[0]
        if not (whole.image.rpath or whole.image.runpath):
            return False
        openers = {_paths_of(whole): whole}  # those with the same paths find the same files
        for name in names:
            image, fault = check_file(self._target, directory + SEP + name, parts)
            if fault or image is None:
                return False
            part = Binary(directory + SEP + name, image)
            if len(names) > 1:  # it may open the others
                openers[_paths_of(part)] = part
        for name in names:
            own = fs.identity(directory + SEP + name)
            for opener in openers.values():
                link = self._loader.find(name, opener)
                if link is None or fs.identity(link.path) != own:
                    return False
        return True


def _paths_of(binary: Binary) -> object:
    return tuple(binary.image.rpath), tuple(binary.image.runpath), binary.parent


def _require_by_name(artifact: Artifact, needed_by: Binary) -> Requirement:
    """Return an optional requirement. A driver's file is left to a loader that has a good one."""
    if artifact.is_part_of_driver:
        return Requirement(
            artifact,
            soname=artifact.sonames[0],
            needed_by=needed_by,
            optional=True,
            preload_only_if_missing=True,
        )
    return Requirement(artifact, needed_by=needed_by, optional=True)


def _pass_up(fault: Fault, binary: Binary, root: Binary) -> Fault:
    """Return the fault of a binary as that of the root whose links lead to it."""
    while binary is not root and binary.parent:
        name = os.path.basename(binary.path)
        fault = Fault("broken-need", binary.parent.path, soname=name, cause=fault)
        binary = binary.parent
    return fault
