"""The section table of an ELF file, which the loader never reads."""

from __future__ import annotations

from _struct import iter_unpack, unpack

from .elf import HEADER_SIZE, MOST_ENTRIES
from .image import damaged, read_at, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

SECTION_HEADER_SIZE = 64
SHT_NOBITS = 8


def find_section(file: BinaryIO, size: int, name: str) -> tuple[int, int] | None:
    """The offset and the length of a section, or None if the file has no such section."""
    head = read_at(file, size, 0, HEADER_SIZE)
    table, entry_size, count, names_index = unpack("<40xQ10xHHH", head)
    if not table or not count:
        return None
    if entry_size != SECTION_HEADER_SIZE or not names_index < count <= MOST_ENTRIES:
        raise damaged(f"it claims {count} sections with headers of {entry_size} bytes")
    headers = read_at(file, size, table, count * SECTION_HEADER_SIZE)
    sections = list(iter_unpack("<II16xQQ24x", headers))
    _, _, names_offset, names_length = sections[names_index]
    names = read_at(file, size, names_offset, names_length)
    for name_at, kind, offset, length in sections:
        if names.startswith(name.encode() + b"\0", name_at) and kind != SHT_NOBITS:
            require(size, offset + length)
            return offset, length
    return None
