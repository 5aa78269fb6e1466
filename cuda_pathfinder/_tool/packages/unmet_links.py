"""The libraries and symbol versions, other than CUDA's, that the loader would miss for a binary."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._model import Binary
from cuda_pathfinder._target import Target
from cuda_pathfinder._versions import Version, parse_version
from cuda_pathfinder.integrations.programs.elf_tables import SymbolVersions

LACKS_LIBRARY = re.compile(r"([^\s/:'\"]+): cannot open shared object file")
LACKS_VERSION = re.compile(r"(/[^:\n]+): version `([^']+)' not found \(required by ([^)]+)\)")


class UnmetLink(NamedTuple):
    """An UnmetLink is a library that the loader does not find, or a version that it lacks."""

    soname: str
    needed_by: str = ""  # the path of the binary that asks for it, if that is known
    version: str = ""  # such as GLIBCXX_3.4.30, where the library is there
    provider: str = ""  # the path of the copy that lacks the version


class LinkTracer:
    """A LinkTracer follows links in one process, where a name stays with its first copy."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._loaded: dict[str, Binary] = {}
        self._unmet: dict[str, list[UnmetLink]] = {}  # by the path of each binary that was traced

    def trace(self, binary: Binary) -> list[UnmetLink]:
        """Return what a binary lacks, and what the libraries lack that it links to."""
        if binary.path not in self._unmet:
            self._unmet[binary.path] = []  # libraries may link to each other
            self._unmet[binary.path] = list(dict.fromkeys(self._follow(binary)))
        return self._unmet[binary.path]

    def _follow(self, binary: Binary) -> Iterator[UnmetLink]:
        loader, links = self._target.loader, []
        for name in binary.image.needed:
            is_cudas = library_of(os.path.basename(name), windows=False)  # which has its own checks
            link = None if name in self._loaded else loader.find(name, binary)
            if link and link.binary:
                self._loaded[name] = link.binary
            if name in self._loaded:
                links.append(self._loaded[name])
                if not is_cudas:
                    yield from self._check_versions(binary, name)
            elif not is_cudas and loader.is_certain(binary):
                yield UnmetLink(name, binary.path)
        for linked in links:
            yield from self.trace(linked)

    def _check_versions(self, binary: Binary, name: str) -> Iterator[UnmetLink]:
        """Yield the newest version that a binary requires of a library, among those it lacks."""
        provider = self._loaded[name].path
        required = read_versions(self._target, binary.path).required
        wanted = [version for library, version in required if library == name]
        defined = read_versions(self._target, provider).defined if wanted else ()
        # A library with no versions at all passes for any.
        if defined and (lacking := set(wanted).difference(defined)):
            yield UnmetLink(name, binary.path, max(lacking, key=rank_version), provider)


class Versions(NamedTuple):
    """Versions are the symbol versions that a binary requires, by library, and that it defines."""

    required: list[tuple[str, str]]
    defined: list[str]


def read_versions(target: Target, path: str) -> Versions:
    """Return a binary's symbol versions, or none if it cannot be read."""

    def read(file: BinaryIO, size: int) -> Versions:
        symbols = SymbolVersions(file, size)
        return Versions(list(symbols.versions().values()), list(symbols.defined_versions()))

    known = target.once(_make_table)
    if path not in known:
        versions = target.fs.parse(path, read)
        known[path] = Versions([], []) if isinstance(versions, Exception) else versions
    return known[path]


def _make_table(target: Target) -> dict[str, Versions]:
    """Return an empty table, which `Target.once` keeps for the versions that have been read."""
    return {}


def rank_version(version: str) -> tuple[str, Version]:
    """Return the family and the numbers of a symbol version: GLIBC and (2, 34) for GLIBC_2.34."""
    family, _, numbers = version.partition("_")
    return family, parse_version(numbers.replace("_", "."))


def parse_loader_error(text: str) -> list[UnmetLink]:
    """Return the unmet links that the loader names in an error, apart from CUDA's."""
    unmet = [UnmetLink(name) for name in LACKS_LIBRARY.findall(text)]
    for provider, version, needed_by in LACKS_VERSION.findall(text):
        unmet.append(UnmetLink(os.path.basename(provider), needed_by, version, provider))
    return [each for each in unmet if not library_of(each.soname, windows=False)]
