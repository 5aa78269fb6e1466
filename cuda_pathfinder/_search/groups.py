"""The needs of one binary: those that it links to, and those that it will open by name."""

from __future__ import annotations

import mmap
import os
import re

from .._catalog.artifacts import DRIVER, Artifact, library_of, row
from .._catalog.packages import MAJORS
from .._formats.image import FormatError
from .._formats.sections import find_section
from .._model import Binary, Need, Origin
from .._program import Group
from .._versions import Version, abi_of
from .glance import has_gpu_code
from .inventory import Inventory
from .needs import Needs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from .._catalog.consumers import Consumer

RENAMED_BY_AUDITWHEEL = re.compile(r"(lib\w+)-[0-9a-f]{8}(\.so\.\d+)[.\d]*")


class Groups:
    def __init__(self, inventory: Inventory, mapped: Collection[str]) -> None:
        self._inventory = inventory
        self._look = inventory.look
        self._windows = inventory.look.machine.windows
        self._needs = Needs(inventory.look.prediction, mapped)

    def linked(self, root: Binary) -> list[Group]:
        """What loading a binary takes, through the libraries that it bundles."""
        if artifact := library_of(os.path.basename(root.path), self._windows):
            copy = self._inventory.judge(artifact, root.path, Origin("system-loader", "by-name"))
            return [Group(cuda=copy.cuda[:1], library=copy)]
        needs, _, walked = self._needs.walk(root)
        if not any(need.artifact is DRIVER for need in needs):
            needs[:0] = self._driver_of(walked)
        groups = [Group(needs, major_of(needs))] if needs else []
        for binary in walked:
            if parts := self._parts_of_renamed(binary):
                groups.append(Group(parts, is_for_the_gpu=True))
        return groups

    def _driver_of(self, binaries: Iterable[Binary]) -> list[Need]:
        """A binary with GPU code has the runtime inside it, which opens the driver by name."""
        for binary in () if self._windows else binaries:
            if binary.image.opens_libraries and has_gpu_code(binary.path):
                return list(self._needs.driver(binary, even_if_unseen=True))
        return []

    def _parts_of_renamed(self, binary: Binary) -> list[Need]:
        """A wheel may bundle cuDNN's front under another name, and none of the parts it opens."""
        match = RENAMED_BY_AUDITWHEEL.fullmatch(os.path.basename(binary.path))
        soname = match[1] + match[2] if match else ""
        whole = library_of(soname, self._windows)
        if not (whole and whole.parts.endswith("*")):
            return []
        for copy in self._inventory.copies(whole):
            if copy.answers_to(soname) and not copy.fault:
                beside = self._look.disk.libraries(copy.directory).get(row(whole.parts), [])
                names = sorted(name for name in beside if abi_of(name) == abi_of(soname))
                if any(self._look.prediction.find(name, binary) for name in names):
                    return []  # it gets another build's, which is all that it was built to expect
                parts = [Need(row(whole.parts), soname=name, by=binary) for name in names]
                return [*self._needs.driver(binary, even_if_unseen=True), *parts]
        return [Need(whole, soname=soname, by=binary, optional=True)]

    def opened(
        self, consumer: Consumer, opener: Binary | None, cuda: Version, abis: dict[str, str]
    ) -> Group:
        """What a consumer opens by name. `abis` has the sonames' endings that its files give."""
        needs = list(self._needs.driver(opener, even_if_unseen=True))
        for name in (*consumer.opens, *consumer.wants, *consumer.seldom):
            artifact, soname = row(name), ""
            if opener and consumer.sonames == "strings":
                soname = self._soname_in(opener, artifact)
            elif opener:
                soname = self._soname_for(artifact, cuda, abis.get(name))
            if (soname or consumer.has_finder) and not (artifact.linux_only and self._windows):
                optional, seldom = name not in consumer.opens, name in consumer.seldom
                needs.append(
                    Need(artifact, soname=soname, by=opener, optional=optional, seldom=seldom)
                )
        return Group(needs, cuda or major_of(needs), is_for_the_gpu=True)

    def _soname_for(self, artifact: Artifact, cuda: Version, abi: str | None) -> str:
        if abi is None and len(artifact.abi) == len(MAJORS):
            abi = dict(zip(MAJORS, artifact.abi, strict=True)).get(cuda[0]) if cuda else None
        elif abi is None:
            abi = artifact.abi[-1]
        if abi is None:
            return ""
        if not self._windows:
            return f"lib{artifact.file}.so.{abi}"
        if artifact.of_driver:
            return f"{artifact.dll}.dll"
        ending = f"{abi.partition('.')[0]}0_0" if artifact.name == "nvrtc" else abi
        return f"{artifact.dll}64_{ending}.dll"

    def _soname_in(self, opener: Binary, artifact: Artifact) -> str:
        """The name that a binary holds as text, for dlopen."""
        name = rf"{artifact.dll}64_\d+\.dll" if self._windows else rf"lib{artifact.file}\.so\.\d+"
        try:
            with open(opener.path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                section = None if self._windows else find_section(file, size, ".rodata")
                start, length = section or (0, size)
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    match = re.compile(f"{name}(?=\0)".encode()).search(data, start, start + length)
                    return match[0].decode() if match else ""
        except (OSError, FormatError):
            return ""

    def named(self, name: str) -> list[Group]:
        """What it takes for ctypes to open a bare name, of CUDA's or of something that uses it."""
        artifact = library_of(name, self._windows)
        # No loaded library matches a name that is no soname, and it may stand for any major.
        if artifact and (abi_of(name) or artifact.of_driver or name in artifact.sonames):
            needs = [Need(artifact, soname=name)]
            return [Group(needs, major_of(needs))]
        link = self._look.prediction.find(name, None)
        return self.linked(link.binary) if link and link.binary else []


def major_of(needs: Iterable[Need]) -> Version:
    majors = [need.artifact.major_in(need.soname) or 0 for need in needs]
    return (max(majors),) if any(majors) else ()
