"""Reads the details of a binary that only the tool's checks ask about."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from typing import BinaryIO

from cuda_pathfinder._target import Target
from cuda_pathfinder.integrations.programs.elf_tables import (
    DT_VERDEF,
    MOST_VERSIONS,
    SymbolVersions,
)


def is_for_this_python(target: Target, path: str) -> bool:
    """Return False for an extension module that a wheel ships for another version of Python."""
    tag = os.path.basename(path).partition(".cpython-")[2].partition("-")[0]
    return tag.rstrip("dmt") in ("", "".join(map(str, target.interpreter.version[:2])))


def holds_text(target: Target, path: str, text: str) -> bool:
    """Return whether a binary holds a text anywhere. A file that cannot be read holds none."""

    def search(file: BinaryIO, size: int) -> bool:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(text.encode()) >= 0

    return target.fs.parse(path, search) is True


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
