"""Whether a copy of a library has the symbols that a binary imports from it."""

from __future__ import annotations

import os

from .._formats.image import FormatError
from .._formats.symbols import Symbols
from .._model import Candidate, Need


class Linkage:
    def __init__(self, sites: list[str], windows: bool) -> None:
        self._sites = tuple(os.path.join(site, "") for site in sites)
        self._windows = windows
        self._imports: dict[str, tuple[list[tuple[str, str]], list[tuple[str, str]]]] = {}

    def is_bundled(self, copy: Candidate) -> bool:
        by_its_own_path = copy.origin.route == "rpath"
        return by_its_own_path and not copy.in_wheel and copy.file.startswith(self._sites)

    def lacking(self, need: Need, copy: Candidate) -> list[str]:
        binary = need.by
        if self._windows or not binary or need.soname not in binary.image.needed:
            return []
        try:
            versions, symbols = self._wanted_by(binary.path)
            # Some libraries, such as NCCL, have no versions. Their names start alike instead.
            stem = need.soname.removeprefix("lib").partition(".")[0]
            has_namesake = sum(each.startswith(f"lib{stem}") for each in binary.image.needed) > 1
            names = [
                name
                for name, library in symbols
                if library == need.soname or not (library or has_namesake or _other(name, stem))
            ]
            with open(copy.file, "rb", buffering=0) as file:
                offered = Symbols(file, os.fstat(file.fileno()).st_size)
        except (OSError, FormatError):
            return []
        asked = [name for library, name in versions if library == need.soname]
        missing = [name for name in asked if not offered.has_version(name)]
        return missing + [name for name in names if not offered.has_symbol(name)]

    def _wanted_by(self, path: str) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        if path not in self._imports:
            with open(path, "rb", buffering=0) as file:
                symbols = Symbols(file, os.fstat(file.fileno()).st_size)
                self._imports[path] = list(symbols.versions().values()), list(symbols.imports())
        return self._imports[path]


def _other(symbol: str, stem: str) -> bool:
    """ncclSend is of libnccl. cudaMalloc is not of libcuda, nor cusparseLtInit of libcusparse."""
    rest = symbol.lstrip("_").removeprefix(stem)
    is_its_own = rest != symbol.lstrip("_") and rest[:1].isupper() and not rest.startswith("Lt")
    return stem == "cuda" or not is_its_own
