"""The libraries and symbol versions, other than CUDA's, that the loader would miss for a binary."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._model import Binary
from cuda_pathfinder._search.links import LinkWalker
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.observe.errors import find_missing_library
from cuda_pathfinder._versions import Version, parse_version

from .binary_details import DefinedVersions

LACKS_VERSION = re.compile(r"(/[^:\n]+): version `([^']+)' not found \(required by ([^)]+)\)")


class UnmetLink(NamedTuple):
    """A library that the loader does not find, or a symbol version that the one it finds lacks."""

    soname: str
    needed_by: str = ""  # the path of the binary that asks for it, if that is known
    version: str = ""  # such as GLIBCXX_3.4.30, where the library is there
    provider: str = ""  # the path of the copy that lacks the version


class LinkTracer:
    """Finds unmet links within one process, where a name stays with the first copy loaded."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._walker = LinkWalker(target, mapped=())
        self._loaded: dict[str, Binary] = {}

    def trace(self, root: Binary) -> list[UnmetLink]:
        """Return what a binary lacks, and what the libraries that it links to lack."""
        _, _, reached = self._walker.walk(root, preload_only_if_missing=True)
        unmet: list[UnmetLink] = []
        for binary in reached:
            unmet += self._check_links(self._loaded.get(os.path.basename(binary.path), binary))
        return list(dict.fromkeys(unmet))

    def _check_links(self, binary: Binary) -> Iterator[UnmetLink]:
        loader = self._target.loader
        for name in binary.image.needed:
            if name not in self._loaded and (link := loader.find(name, binary)) and link.binary:
                self._loaded[name] = link.binary
            if library_of(os.path.basename(name), windows=False):  # CUDA has checks of its own
                continue
            if name in self._loaded:
                yield from self._check_versions(binary, name)
            elif loader.is_certain(binary):
                yield UnmetLink(name, binary.path)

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
        symbols = DefinedVersions(file, size)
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
    unmet = [UnmetLink(name)] if (name := find_missing_library(text)) else []
    for provider, version, needed_by in LACKS_VERSION.findall(text):
        unmet.append(UnmetLink(os.path.basename(provider), needed_by, version, provider))
    return [link for link in unmet if not library_of(link.soname, windows=False)]
