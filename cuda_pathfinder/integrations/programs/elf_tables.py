"""Reads the parts of an ELF file that a plain load ignores: sections, constants and symbols."""

from __future__ import annotations

import os

from ..._formats import damaged, read_at, require
from ..._formats.elf import (
    DT_HASH,
    DT_STRSZ,
    DT_STRTAB,
    DT_SYMTAB,
    HEADER_SIZE,
    LONGEST_STRING,
    MOST_ENTRIES,
    SYMBOL_SIZE,
    Elf,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

SECTION_HEADER_SIZE = 64
SHT_NOBITS = 8
MOST_TEXT, BLOCK = 1 << 28, 1 << 22
LONGEST_NAME = 64
IN_A_NAME = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"


def find_section(file: BinaryIO, size: int, name: str) -> tuple[int, int] | None:
    """Return the offset and the length of a section, or None if the file has no such section."""
    head = memoryview(read_at(file, size, 0, HEADER_SIZE))
    table, (entry_size, count, names_index) = head.cast("Q")[5], head.cast("H")[29:]
    if not table or not count:
        return None
    if entry_size != SECTION_HEADER_SIZE or not names_index < count <= MOST_ENTRIES:
        raise damaged(f"it claims {count} sections with headers of {entry_size} bytes")
    headers = memoryview(read_at(file, size, table, count * SECTION_HEADER_SIZE))
    halves, words = headers.cast("I"), headers.cast("Q")
    sections = list(zip(halves[::16], halves[1::16], words[3::8], words[4::8], strict=True))
    _, _, names_offset, names_length = sections[names_index]
    names = read_at(file, size, names_offset, names_length)
    for name_at, kind, offset, length in sections:
        if names.startswith(name.encode() + b"\0", name_at) and kind != SHT_NOBITS:
            require(size, offset + length)
            return offset, length
    return None


def library_names(file: BinaryIO, size: int) -> list[str]:
    """Return the versioned library names that an ELF or PE file holds as whole strings."""
    is_elf = read_at(file, size, 0, 4) == b"\x7fELF"
    start, length = (is_elf and find_section(file, size, ".rodata")) or (0, size)
    marker = b".so." if is_elf else b".dll\0"
    names: dict[str, None] = {}
    for offset in range(start, start + min(length, MOST_TEXT), BLOCK):
        margin = min(offset - start, LONGEST_NAME)
        file.seek(offset - margin)
        data = file.read(margin + min(BLOCK + LONGEST_NAME, start + length - offset))
        at = margin - 1
        while 0 <= (at := data.find(marker, at + 1)) < margin + BLOCK:
            before = data[max(at - LONGEST_NAME, 0) : at]
            outside = before.rstrip(IN_A_NAME)
            ending, nul, _ = data[at : at + LONGEST_NAME].partition(b"\0")
            if nul and not outside.endswith(b"/"):  # After a slash, it is part of a path.
                names[(before[len(outside) :] + ending).decode("latin-1")] = None
    return list(names)


DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
STB_GLOBAL, SHN_UNDEF, VER_FLG_WEAK = 1, 0, 2
MOST_SYMBOLS = 1 << 16  # The largest of torch's libraries imports fewer than 8,000.
MOST_VERSIONS = 1024
LARGEST_TABLE = 1 << 26


class SymbolVersions:
    """Reads which symbol versions an open ELF file requires."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._elf = Elf(file, size)

    def versions(self) -> dict[int, tuple[str, str]]:
        """Return the library and the name of each version that the file requires, by its index."""
        versions: dict[int, tuple[str, str]] = {}
        if DT_VERNEED not in self._elf.tags:
            return versions
        entry = 0
        for _ in range(MOST_VERSIONS):
            header = memoryview(self._read(DT_VERNEED, 16, entry))
            count, (library, first, step) = header.cast("H")[1], header.cast("I")[1:]
            item = entry + first
            for _ in range(min(count, MOST_VERSIONS - len(versions), 64)):
                version = memoryview(self._read(DT_VERNEED, 16, item))
                (flags, index), (name, further) = version.cast("H")[2:4], version.cast("I")[2:]
                if not flags & VER_FLG_WEAK:
                    versions[index] = self._string(library), self._string(name)
                item += further
            if not step:
                break
            entry += step
        return versions

    def _read(self, tag: int, count: int, skip: int = 0) -> bytes:
        """Return a part of the table that a dynamic tag points to."""
        elf = self._elf
        start = elf.offset_of(elf.tags.get(tag, -1))
        if start is None:
            raise damaged("a table lies outside its segments")
        return read_at(elf.file, elf.size, start + skip, count, LARGEST_TABLE)

    def _string(self, index: int) -> str:
        left = max(self._elf.tags.get(DT_STRSZ, 0) - index, 0)
        return os.fsdecode(self._read(DT_STRTAB, min(left, 256), index).partition(b"\0")[0])


class Symbols(SymbolVersions):
    """Reads, besides the versions, which symbols an ELF file defines and imports."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        super().__init__(file, size)
        self.strings: bytes = self._read(DT_STRTAB, self._elf.tags.get(DT_STRSZ, 0))

    def has_symbol(self, name: str) -> bool:
        """Return False if the file certainly lacks a symbol. True means that it may have it."""
        return os.fsencode(name) + b"\0" in self.strings

    def has_version(self, name: str) -> bool:
        """Return whether the loader accepts a version. An unversioned file satisfies any."""
        return DT_VERDEF not in self._elf.tags or self.has_symbol(name)

    def imports(self) -> Iterator[tuple[str, str]]:
        """Yield each symbol that another file must define, with the library of its version."""
        count, versions = min(self._count_unhashed(), MOST_SYMBOLS), self.versions()
        table = memoryview(self._read(DT_SYMTAB, SYMBOL_SIZE * count))
        has_versions = DT_VERSYM in self._elf.tags
        indexes = self._read(DT_VERSYM, 2 * count) if has_versions else bytes(2 * count)
        names, infos, sections = table.cast("I")[::6], table[4::24], table.cast("H")[3::12]
        entries = zip(names, infos, sections, memoryview(indexes).cast("H"), strict=True)
        for name, info, section, index in entries:
            if name and section == SHN_UNDEF and info >> 4 == STB_GLOBAL:
                library, _ = versions.get(index & 0x7FFF, ("", ""))
                yield self._string(name), library

    def _count_unhashed(self) -> int:
        """Return how many leading symbols may be imports, which a GNU hash table leaves out."""
        for tag in DT_GNU_HASH, DT_HASH:  # In DT_HASH, the second word counts all symbols.
            if tag in self._elf.tags:
                return memoryview(self._read(tag, 8)).cast("I")[1]
        return 0

    def _string(self, index: int) -> str:
        end = self.strings.find(b"\0", index, index + LONGEST_STRING)
        return os.fsdecode(self.strings[index : max(end, index)])
