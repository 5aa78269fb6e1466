"""Reads the details of a binary that only the tool's checks ask about."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import BinaryIO

from cuda_pathfinder._target import Target
from cuda_pathfinder.integrations.programs.elf_tables import (
    DT_VERDEF,
    MOST_TEXT,
    MOST_VERSIONS,
    SymbolVersions,
    find_section,
)


def is_for_this_python(target: Target, path: str) -> bool:
    """Return False for an extension module that a wheel ships for another version of Python."""
    tag = os.path.basename(path).partition(".cpython-")[2].partition("-")[0]
    return tag.rstrip("dmt") in ("", "".join(map(str, target.interpreter.version[:2])))


def has_constant(text: str, file: BinaryIO, size: int) -> bool:
    """Return whether an ELF file has a text among its constants."""
    start, length = find_section(file, size, ".rodata") or (0, size)
    file.seek(start)
    return text.encode() in file.read(min(length, MOST_TEXT))


class DefinedVersions(SymbolVersions):
    """Reads the symbol versions that an open ELF file defines, besides those that it requires."""

    def defined_versions(self) -> Iterator[str]:
        """Yield the name of each version that the file defines."""
        if DT_VERDEF not in self._elf.tags:
            return
        entry = 0
        for _ in range(MOST_VERSIONS):
            first, step = memoryview(self._read(DT_VERDEF, 20, entry)).cast("I")[3:]
            yield self._string(memoryview(self._read(DT_VERDEF, 4, entry + first)).cast("I")[0])
            if not step:
                return
            entry += step
