"""The needs of one binary, or of one name that is opened, through all that it links to."""

from __future__ import annotations

import os

from ..._catalog import DRIVER, Artifact, library_of, row
from ..._catalog.packages import MAJORS
from ..._model import Binary, Fault, Origin, Requirement, replace
from ..._search.links import LinkWalker
from ..._versions import Version, abi_of, is_binary_name, is_older, is_soname, parse_version
from . import Group
from .contents import find_files
from .elf_tables import library_names
from .quick_check import DRIVER_NAMES, has_gpu_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Sequence

    from ..._catalog.consumers import Consumer
    from ..._search import Inventory
    from ..._target.distributions import Distribution
    from ..._target.filesystem import FileSystem


class GroupReader:
    """A GroupReader follows links. `mapped` are the libraries that the process has already."""

    def __init__(self, inventory: Inventory, mapped: Collection[str]) -> None:
        self._inventory = inventory
        self._target = inventory.target
        self._windows = inventory.target.windows
        self._links = LinkWalker(inventory.target, mapped)

    def read_links(self, root: Binary) -> list[Group]:
        """Return what it takes to load a binary, through the libraries that it bundles."""
        if artifact := library_of(os.path.basename(root.path), self._windows):
            copy = self._inventory.read_copy(
                artifact, root.path, Origin("system-loader", "by-name")
            )
            return [Group(cuda=copy.cuda[:1], library=copy, owner=root.path)]
        needs, _, walked = self._links.walk(root)
        if not any(need.artifact is DRIVER for need in needs):
            needs[:0] = self._require_driver(walked)
        groups = [Group(needs, _find_major(needs), owner=root.path)] if needs else []
        for binary in walked:
            if parts := self._require_parts(binary):
                groups.append(Group(parts, is_for_the_gpu=True))
        return groups

    def _require_driver(self, binaries: Iterable[Binary]) -> list[Requirement]:
        """Return a need for the driver if a binary has GPU code, and so a runtime that opens it."""
        if self._windows:
            return []
        for binary in binaries:
            if binary.image.opens_libraries and has_gpu_code(self._target.fs, binary.path):
                return list(self._links.require_driver(binary, even_if_unseen=True))
        return []

    def _require_parts(self, binary: Binary) -> list[Requirement]:
        """Return the parts that a renamed cuDNN opens. A wheel may bundle it without them."""
        soname = undo_auditwheel(os.path.basename(binary.path))
        whole = library_of(soname, self._windows)
        if not (whole and whole.parts.endswith("*")):
            return []
        for copy in self._inventory.copies(whole):
            if copy.answers_to(soname) and not copy.fault:
                beside = self._target.fs.libraries(copy.directory).get(row(whole.parts), [])
                names = sorted(name for name in beside if abi_of(name) == abi_of(soname))
                if any(self._target.loader.find(name, binary) for name in names):
                    return []  # it gets another build's, which is all that it was built to expect
                parts = [
                    Requirement(row(whole.parts), soname=name, needed_by=binary) for name in names
                ]
                return [*self._links.require_driver(binary, even_if_unseen=True), *parts]
        return [Requirement(whole, soname=soname, needed_by=binary, optional=True)]

    def read_name(self, name: str, caller: str) -> list[Group]:
        """Return what it takes to open a bare name, of CUDA's or of something that uses CUDA."""
        artifact = library_of(name, self._windows)
        # No loaded library matches a name that is no soname, and it may stand for any major.
        if artifact and (abi_of(name) or artifact.is_part_of_driver or name in artifact.sonames):
            needs = [Requirement(artifact, soname=name)]
            return [Group(needs, _find_major(needs), owner=caller)]
        link = self._target.loader.find(name, None)
        if not (link and link.binary):
            return []
        return [*self.guess_driver(link.binary), *self.read_links(link.binary)]

    def guess_driver(self, root: Binary) -> list[Group]:
        """Return the driver and NVML if a binary, or what it links to, can open a library.

        A static runtime, a plugin or a name that is put together at run time leaves no other sign.
        """
        _, _, walked = self._links.walk(root)
        openers = [binary for binary in walked if binary.image.opens_libraries]
        return [group for binary in openers for group in self.read_driver(binary)]

    def read_driver(self, needed_by: Binary | None) -> list[Group]:
        """Return a group for each name by which a binary may open the driver or NVML."""
        groups, find = [], self._target.loader.find
        for name in DRIVER_NAMES:
            artifact = library_of(name, windows=False)
            # A healthy container has only the soname, and then the bare name is not missed.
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


def _find_major(needs: Iterable[Requirement]) -> Version:
    majors = [need.artifact.major_in(need.soname) or 0 for need in needs]
    return (max(majors),) if any(majors) else ()


BESIDE_A_PROGRAM = (".", "lib", "../lib", "../lib64")


class Opener:
    """An Opener reads what a package of the consumer table opens by name."""

    def __init__(
        self, inventory: Inventory, consumer: Consumer, own: Sequence[Distribution]
    ) -> None:
        self._inventory = inventory
        self._fs = inventory.target.fs
        self._windows = inventory.target.windows
        self._consumer = consumer
        self._own = own
        self._names = (*consumer.opens, *consumer.wants, *consumer.rarely_used)
        self._held_names: list[str] | None = None
        version = parse_version(own[0].version) if own else ()
        self.has_finder: bool = consumer.has_finder and not is_older(version, consumer.finder_since)

    def read_group(self, cuda: Version) -> Group | None:
        """Return the libraries that it opens, or None if it is a build for the CPU."""
        consumer = self._consumer
        if self.has_finder:  # it asks for a library, and for no soname
            return self._make_group(None, cuda, dict.fromkeys(self._names, ""))
        if consumer.has_finder:  # in later versions only
            rows = map(row, self._names)
            sonames = {each.name: self._spell_soname(each, _find_abi(each, cuda)) for each in rows}
            return self._make_group(None, cuda, sonames)
        binary = self._read_opener()
        if binary is None:
            return None
        directory = os.path.basename(os.path.dirname(binary.path))
        cuda = parse_version(directory.partition("_cuda")[2]) or cuda  # jax_cuda12_plugin

        abis = self._read_required_abis()
        if "/" in consumer.sonames:
            configured = self._read_configured_abis()
            if "cudart" not in configured:
                return None
            cuda, abis = parse_version(configured["cudart"])[:1], abis | configured
        sonames = {}
        for name in self._names:
            if consumer.sonames == "strings":
                soname = self._find_soname(binary, row(name))
            else:
                soname = self._spell_soname(row(name), abis.get(name) or _find_abi(row(name), cuda))
            if soname:
                sonames[name] = soname
        return (
            self._make_group(binary, cuda, sonames) if set(consumer.opens) <= set(sonames) else None
        )

    def with_floor(self, group: Group) -> Group:
        """Return a group in which the library that it checks may not be older than it requires."""
        needs = list(group.needs)
        for index, need in enumerate(needs):
            if need.artifact.name == self._consumer.refuses_older:
                needs[index] = replace(need, oldest=self._find_oldest(need.artifact.name)[:2])
        return replace(group, needs=needs)

    def _make_group(self, binary: Binary | None, cuda: Version, sonames: dict[str, str]) -> Group:
        needs = list(self._inventory.links.require_driver(binary, even_if_unseen=True))
        for name, soname in sonames.items():
            if self._windows and row(name).linux_only:
                continue
            optional, rarely_used = (
                name not in self._consumer.opens,
                name in self._consumer.rarely_used,
            )
            need = Requirement(
                row(name),
                soname=soname,
                needed_by=binary,
                optional=optional,
                rarely_used=rarely_used,
            )
            needs.append(need)
        return Group(needs, cuda or _find_major(needs), is_for_the_gpu=True)

    def _find_files(self, patterns: str) -> list[str]:
        return find_files(self._inventory.target, patterns.split())

    def _read_opener(self) -> Binary | None:
        for path in filter(is_binary_name, self._find_files(self._consumer.opener)):
            image = self._inventory.target.loader.read_binary(path)
            if not isinstance(image, Fault):
                return Binary(path, image)
        return None

    def _find_oldest(self, name: str) -> Version:
        wheel = row(name).package.pip
        bounds = (self._inventory.target.metadata.oldest_allowed(each, wheel) for each in self._own)
        return next(filter(None, bounds), ())

    def _read_required_abis(self) -> dict[str, str]:
        """Return the ending of cuDNN's soname, which the package's requirement on cuDNN gives."""
        oldest = self._find_oldest("cudnn") if "cudnn" in self._names else ()
        return {"cudnn": str(oldest[0])} if oldest else {}

    def _read_configured_abis(self) -> dict[str, str]:
        """Return the endings of sonames, from lines such as `#define TF_CUBLAS_VERSION "12"`."""
        text = "".join(map(self._fs.text, self._find_files(self._consumer.sonames)))
        lines = [line.split() for line in text.splitlines()]
        versions = {words[1]: words[2].strip('"') for words in lines if len(words) == 3}
        keys = {name: f"TF_{name.upper().removesuffix('LT')}_VERSION" for name in self._names}
        return {
            name: versions[key]
            for name, key in keys.items()
            if parse_version(versions.get(key, ""))
        }

    def _spell_soname(self, artifact: Artifact, abi: str) -> str:
        if not abi:
            return ""
        if not self._windows:
            return f"lib{artifact.file}.so.{abi}"
        if artifact.is_part_of_driver:
            return f"{artifact.dll}.dll"
        ending = f"{abi.partition('.')[0]}0_0" if artifact.name == "nvrtc" else abi
        return f"{artifact.dll}64_{ending}.dll"

    def _find_soname(self, binary: Binary, artifact: Artifact) -> str:
        if self._held_names is None:
            self._held_names = list(filter(is_soname, read_library_names(self._fs, binary)))
        return next((n for n in self._held_names if library_of(n, self._windows) is artifact), "")


def _find_abi(artifact: Artifact, cuda: Version) -> str:
    """Return the ending of a library's soname in a CUDA major, or "" if that cannot be told."""
    if len(artifact.abi) != len(MAJORS):
        return artifact.abi[-1]
    by_major = dict(zip(MAJORS, artifact.abi, strict=True))
    return by_major.get(cuda[0], "") if cuda else ""


def guess_opened(inventory: Inventory, binaries: Iterable[Binary]) -> Iterator[Group]:
    """Yield the libraries whose sonames some binaries hold as text, and so may open.

    A loader path can afford that guess, since it loads nothing. The hooks cannot.
    """
    prediction = inventory.target.loader
    for binary in binaries:
        if inventory.target.windows or not binary.image.opens_libraries:
            continue
        sonames: dict[Artifact, list[str]] = {}
        for name in read_library_names(inventory.target.fs, binary):
            if (artifact := library_of(name, windows=False)) and artifact.is_public:
                sonames.setdefault(artifact, []).append(name)
        for artifact, names in sonames.items():
            # It tries them in turn, and may then go on to a copy of its own.
            seen = [name for name in names if prediction.find(name, binary)]
            if not seen and any(_lies_beside(inventory.target.fs, binary, name) for name in names):
                continue
            for name in seen or names:
                needs = [Requirement(artifact, soname=name, needed_by=binary, optional=True)]
                yield Group(
                    needs, _find_major(needs), owner=binary.path, is_backend=True, is_guess=True
                )


def _lies_beside(fs: FileSystem, binary: Binary, name: str) -> bool:
    directory = os.path.dirname(binary.path)
    return any(fs.identity(os.path.join(directory, each, name)) for each in BESIDE_A_PROGRAM)


def read_library_names(fs: FileSystem, binary: Binary) -> list[str]:
    """Return the versioned library names that a binary holds as text."""
    names = fs.parse(binary.path, library_names)
    return [] if isinstance(names, Exception) else names
