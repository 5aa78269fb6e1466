"""What a binary needs of CUDA: what it links to, and what it opens by name later."""

from __future__ import annotations

import os

from .._catalog.artifacts import DRIVER, Artifact, library_of, row
from .._formats.elf import C_RUNTIME
from .._model import Binary, Fault, Need
from .._versions import Version, abi_of
from .disk import SEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from .prediction import Prediction


class Needs:
    def __init__(self, prediction: Prediction, mapped: Collection[str]) -> None:
        self._prediction = prediction
        self._windows = prediction.machine.windows
        self._mapped = mapped

    def is_mapped(self, name: str) -> bool:
        """Whether the loader would match a name with a library that it has already."""
        for path in self._mapped:
            filename = os.path.basename(path)
            if name == path or f"{filename}.".startswith(f"{name}."):
                return True
            if name.startswith(f"{filename}."):  # it was opened by a link such as libz.so
                image = self._prediction.checks.image(path)
                if not isinstance(image, Fault) and image.soname == name:
                    return True
        return False

    def walk(
        self, root: Binary, *, unaided: bool = False
    ) -> tuple[list[Need], Fault | None, list[Binary]]:
        """Follow a binary's links as the loader would, up to the catalogue's libraries.

        It gives the needs for those, the first other link that would fail, and the binaries on
        the way. `unaided` goes on through the catalogue's libraries too, as the loader does when
        nothing is loaded first.
        """
        needs, fault = [], None
        seen, queue = {root.image.soname}, [root]
        for binary in queue:
            for name in binary.image.needed:
                if name in seen or name.startswith(C_RUNTIME):
                    continue
                artifact = None if "/" in name else library_of(name, self._windows)
                if artifact and not unaided:
                    needs.append(Need(artifact, soname=name, by=binary))
                elif not self.is_mapped(name):
                    seen.add(name)
                    found = self._follow(name, binary, artifact)
                    if isinstance(found, Binary):
                        queue.append(found)
                    elif found and not fault:
                        fault = _passed_up(found, binary, root)
        return needs, fault, queue

    def _follow(self, name: str, by: Binary, artifact: Artifact | None) -> Binary | Fault | None:
        link = self._prediction.find(name, by)
        if self._windows and not artifact:  # only what lies beside it; the rest is Windows's own
            return link.binary if link and link.origin.route == "rpath" else None
        if link is None:
            certain = artifact or self._prediction.is_certain(by)
            return Fault("missing-need", by.path, soname=name) if certain else None
        cause = self._prediction.checks.examine(link.path, artifact)[1] if artifact else link.fault
        return Fault("broken-need", by.path, soname=name, cause=cause) if cause else link.binary

    def of_library(
        self, artifact: Artifact, binary: Binary, release: Version, pinned: Collection[Artifact]
    ) -> tuple[tuple[Need, ...], Fault | None]:
        """All that one of the catalogue's libraries needs, in the order to load it in."""
        links, fault, _ = self.walk(binary)
        needs: list[Need] = []
        # Windows has neither stubs nor compat drivers, and a look for one would walk PATH.
        if artifact is not DRIVER and (DRIVER in pinned or not self._windows):
            needs += self.driver(binary, even_if_unseen=not artifact.driverless)
        for name in (*artifact.needs, *artifact.opens):
            linked = [need for need in links if need.artifact.name == name]
            needs += linked or [_opened_by_name(row(name), binary)]
        needs += [need for need in links if need not in needs]
        if artifact.parts:
            parts = row(artifact.parts)
            names = self._part_names(parts, binary, release)
            if names and (parts in pinned or not self._finds_its_parts(binary, parts, names)):
                needs += [Need(parts, soname=name, by=binary) for name in names]
            elif not names and parts.is_public:  # any other part would be another build's
                needs.append(Need(parts, by=binary, optional=True))
        return tuple(needs), fault

    def driver(self, binary: Binary | None, even_if_unseen: bool) -> Iterator[Need]:
        """Nearly every library opens the driver by name, and the first to get one decides for all.

        Some ask for libcuda.so, which finds a stub whose soname is libcuda.so.1 all the same.
        """
        names = ["nvcuda.dll"] if self._windows else ["libcuda.so.1", "libcuda.so"]
        for name in names:
            if (even_if_unseen and name == names[0]) or self._prediction.find(name, binary):
                yield Need(DRIVER, soname=name, by=binary, optional=True, unaided=True)

    def _part_names(self, parts: Artifact, whole: Binary, release: Version) -> list[str]:
        """The names by which a library will ask for its parts."""
        directory, _, filename = whole.path.rpartition(SEP)
        if parts.package.numbered_like_cuda and parts.abi:  # named for the very release
            opens = whole.image.opens_libraries or self._prediction.layouts.files_in(
                directory, parts
            )
            if len(release) < 2 or not opens:
                return []
            if self._windows:
                return [f"{parts.dll}64_{release[0]}{release[1]}.dll"]
            return [f"lib{parts.file}.so.{release[0]}.{release[1]}"]
        disk = self._prediction.disk
        beside = disk.libraries(directory).get(parts, [])
        beside = beside or disk.libraries(os.path.dirname(disk.real(whole.path))).get(parts, [])
        abi = abi_of(whole.image.soname or filename)[:1]
        versioned = [name for name in beside if abi and abi_of(name) == abi]
        return sorted(versioned or [name for name in beside if not abi_of(name)])

    def _finds_its_parts(self, whole: Binary, parts: Artifact, names: list[str]) -> bool:
        """Whether its own paths lead to the sound parts beside it, whichever of them opens one."""
        prediction, directory = self._prediction, whole.path.rpartition(SEP)[0]
        if not (whole.image.rpath or whole.image.runpath):
            return False
        openers = {_paths_of(whole): whole}  # those with the same paths find the same files
        for name in names:
            image, fault = prediction.checks.examine(directory + SEP + name, parts)
            if fault or image is None:
                return False
            part = Binary(directory + SEP + name, image)
            if len(names) > 1:  # it may open the others
                openers[_paths_of(part)] = part
        for name in names:
            own = prediction.disk.identity(directory + SEP + name)
            for opener in openers.values():
                link = prediction.find(name, opener)
                if link is None or prediction.disk.identity(link.path) != own:
                    return False
        return True


def _paths_of(binary: Binary) -> object:
    return tuple(binary.image.rpath), tuple(binary.image.runpath), binary.parent


def _opened_by_name(artifact: Artifact, by: Binary) -> Need:
    """A file of the driver is left to the loader where that would get a good one."""
    if artifact.of_driver:
        return Need(artifact, soname=artifact.sonames[0], by=by, optional=True, unaided=True)
    return Need(artifact, by=by, optional=True)


def _passed_up(fault: Fault, binary: Binary, root: Binary) -> Fault:
    """The fault of a binary, as that of the root whose links lead to it."""
    while binary is not root and binary.parent:
        name = os.path.basename(binary.path)
        fault = Fault("broken-need", binary.parent.path, soname=name, cause=fault)
        binary = binary.parent
    return fault
