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
    from ..._target import Target
    from ..._target.filesystem import FileSystem

    # The library and name of each required version, and the name and library of each symbol.
    Imports = tuple[list[tuple[str, str]], list[tuple[str, str]]]

CARRIED = Origin("site-packages", "carried")


def is_bundled(target: Target, copy: Candidate) -> bool:
    """Return whether a copy lies in a package that finds it by an RPATH of its own."""
    by_its_own_path = copy.origin.route == "rpath"
    return by_its_own_path and not copy.in_wheel and bool(_find_package(target, copy.file))


def find_carried(inventory: Inventory, need: Requirement, owner: str) -> Candidate | None:
    """Return the copy of a needed library inside the package that holds the file `owner`."""
    package = _find_package(inventory.target, owner)
    if not package or os.path.basename(package) == "nvidia" or need.artifact.is_part_of_driver:
        return None
    path = _list_package_binaries(inventory.target.fs, package).get(need.soname)
    return inventory.read_copy(need.artifact, path, CARRIED) if path else None


@cached
def _list_package_binaries(fs: FileSystem, package: str) -> dict[str, str]:
    """Return the path of each of a package's binaries, by its file name."""
    paths = [*walk_binaries(fs, f"{package}.libs"), *walk_binaries(fs, package)]
    return {os.path.basename(path): path for path in paths}


def _find_package(target: Target, path: str) -> str:
    """Return the top directory of the installed package that holds a file, or "" if none does.

    The current directory is on sys.path too, but its subdirectories are not installed packages.
    """
    for site in sorted(target.distributions.sites, key=len, reverse=True):
        prefix = os.path.join(site, "")
        if not path.startswith(prefix):
            continue
        has_installs = any(name.endswith(".dist-info") for name in target.fs.names(site))
        if has_installs or site.endswith("-packages"):
            return prefix + path.removeprefix(prefix).split(os.sep)[0]
    return ""


def list_missing_symbols(target: Target, need: Requirement, copy: Candidate) -> list[str]:
    """Return the versions and symbols that a binary imports from a copy which lacks them."""
    binary = need.needed_by
    if target.windows or not binary or need.soname not in binary.image.needed:
        return []
    links = tuple(binary.image.needed)
    return _compare_symbols(target.fs, binary.path, links, need.soname, copy.file)


@cached
def _compare_symbols(
    fs: FileSystem, importer: str, links: tuple[str, ...], soname: str, library_file: str
) -> list[str]:
    """Return what one of an importer's links lacks. Each simulation of a program asks again."""
    imports, offered = _parse_imports(fs, importer), fs.parse(library_file, Symbols)
    if isinstance(imports, Exception) or isinstance(offered, Exception):
        return []
    versions, symbols = imports
    asked = [name for library, name in versions if library == soname]
    missing = [name for name in asked if not offered.has_version(name)]
    names = _list_imports_from(soname, symbols, links)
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
        # A framework imports thousands of symbols, and a search for the stem rules most out fast.
        likely = [name for name, library in symbols if not library and stem in name]
        names += [name for name in likely if _is_named_for(name, stem)]
    return names


def _is_named_for(symbol: str, stem: str) -> bool:
    """Return whether a symbol has a library's prefix. cusparseLtInit does not have cusparse's."""
    name = symbol.lstrip("_")
    if stem == "cuda" or not name.startswith(stem):
        return False
    rest = name.removeprefix(stem)
    return rest[:1].isupper() and not rest.startswith("Lt")
