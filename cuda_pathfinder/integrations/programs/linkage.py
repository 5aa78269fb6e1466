"""Tells which libraries a package brings along, and which symbols a library fails to provide."""

from __future__ import annotations

import os

from ..._model import Candidate, Origin, Requirement, cached
from .contents import walk_binaries
from .elf_tables import Symbols

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import BinaryIO

    from ..._search import Inventory
    from ..._target.filesystem import FileSystem

    # The library and name of each required version, and the name and library of each symbol.
    Imports = tuple[list[tuple[str, str]], list[tuple[str, str]]]

CARRIED = Origin("site-packages", "carried")


class Linkage:
    """Answers questions about packages and symbols, and caches what it reads for them."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._windows = inventory.target.windows

    def is_bundled(self, copy: Candidate) -> bool:
        """Return whether a copy lies in a package that finds it by an RPATH of its own."""
        by_its_own_path = copy.origin.route == "rpath"
        return by_its_own_path and not copy.in_wheel and bool(self._find_package(copy.file))

    def find_carried(self, need: Requirement, owner: str) -> Candidate | None:
        """Return the copy of a needed library inside the package that holds the file `owner`."""
        package = self._find_package(owner)
        if not package or os.path.basename(package) == "nvidia":
            return None
        path = self._list_binaries(package).get(need.soname)
        return self._inventory.read_copy(need.artifact, path, CARRIED) if path else None

    @cached
    def _list_binaries(self, package: str) -> dict[str, str]:
        """Return the path of each of a package's binaries, by its file name."""
        fs = self._inventory.target.fs
        paths = [*walk_binaries(fs, f"{package}.libs"), *walk_binaries(fs, package)]
        return {os.path.basename(path): path for path in paths}

    def _find_package(self, path: str) -> str:
        """Return the top directory of the installed package that holds a file, or "" if none does.

        The current directory is on sys.path too, but its subdirectories are not installed packages.
        """
        target = self._inventory.target
        for site in sorted(target.distributions.sites, key=len, reverse=True):
            prefix = os.path.join(site, "")
            if not path.startswith(prefix):
                continue
            has_installs = any(name.endswith(".dist-info") for name in target.fs.names(site))
            if has_installs or site.endswith("-packages"):
                return prefix + path.removeprefix(prefix).split(os.sep)[0]
        return ""

    def list_missing_symbols(self, need: Requirement, copy: Candidate) -> list[str]:
        """Return the versions and symbols that a binary imports from a copy which lacks them."""
        binary = need.needed_by
        if self._windows or not binary or need.soname not in binary.image.needed:
            return []
        fs = self._inventory.target.fs
        imports, offered = _parse_imports(fs, binary.path), fs.parse(copy.file, Symbols)
        if isinstance(imports, Exception) or isinstance(offered, Exception):
            return []
        versions, symbols = imports
        asked = [name for library, name in versions if library == need.soname]
        missing = [name for name in asked if not offered.has_version(name)]
        names = _list_imports_from(need.soname, symbols, binary.image.needed)
        return missing + [name for name in names if not offered.has_symbol(name)]


@cached
def _parse_imports(fs: FileSystem, path: str) -> Imports | Exception:
    return fs.parse(path, _read_imports)


def _read_imports(file: BinaryIO, size: int) -> Imports:
    symbols = Symbols(file, size)
    return list(symbols.versions().values()), list(symbols.imports())


def _list_imports_from(
    soname: str, symbols: list[tuple[str, str]], links: Sequence[str]
) -> list[str]:
    """Return the symbols that a library must define, by their versions or else by their names."""
    names = [name for name, library in symbols if library == soname]
    stem = soname.removeprefix("lib").partition(".")[0]
    has_similar_link = sum(link.startswith(f"lib{stem}") for link in links) > 1
    if not has_similar_link:
        names += [name for name, library in symbols if not library and _is_named_for(name, stem)]
    return names


def _is_named_for(symbol: str, stem: str) -> bool:
    """Return whether a symbol has a library's prefix. cusparseLtInit does not have cusparse's."""
    name = symbol.lstrip("_")
    if stem == "cuda" or not name.startswith(stem):
        return False
    rest = name.removeprefix(stem)
    return rest[:1].isupper() and not rest.startswith("Lt")
