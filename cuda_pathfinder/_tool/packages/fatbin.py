"""Reads which GPU code an ELF or PE file has, from the headers alone.

nvcc puts a container into the section `.nv_fatbin` for each source file, with an entry for each
architecture. NVIDIA does not document the layout, so the tests compare this with cuobjdump.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from struct import Struct
from typing import BinaryIO, Literal, NamedTuple

from cuda_pathfinder._formats import FormatError, damaged, make_format_error, pe, read_at
from cuda_pathfinder.integrations.programs.elf_tables import find_section

MAGIC, VERSION = 0xBA55ED50, 1
CONTAINER = Struct("<IHHQ")  # A magic number, a version, and the header's and the body's size.
# An entry has its kind, its header's and its payload's size, a version, an architecture and flags.
ENTRY = Struct("<H2xIQ8xHHI8xQ")
ONE_GPU, ONE_FAMILY = 0x100000, 0x200000
Kind = Literal["ptx", "cubin", "other"]  # LTO-IR and Tile IR are among the others
KINDS: dict[int, Kind] = {1: "ptx", 2: "cubin"}
MOST_READS = 400_000  # NVIDIA's largest libraries take a tenth of that.
LARGEST_EMPTY_CUBIN = 4096


class Code(NamedTuple):
    """One entry of a container, without its payload."""

    kind: Kind
    architecture: tuple[int, int]
    suffix: str = ""  # "a" is for that very GPU, and "f" for its family
    isa: tuple[int, ...] = ()  # the version of PTX
    is_empty: bool = False  # a cubin that is known to have no function


Containers = Counter[frozenset[Code]]  # It counts the containers with each set of entries.
ReadPart = Callable[[int, int], bytes]  # It takes an offset and a length.


def read(file: BinaryIO, size: int) -> Containers:
    """Return the containers of GPU code in a file. Raise FormatError if they cannot be read."""
    reads = count(1)

    def read_part(offset: int, length: int) -> bytes:
        if next(reads) > MOST_READS:
            raise damaged("its GPU code has too many parts")
        return read_at(file, size, offset, length)

    sections = _find_sections(file, size)
    return Counter(codes for section in sections for codes in _read_section(read_part, *section))


def _find_sections(file: BinaryIO, size: int) -> list[tuple[int, int]]:
    """Return the start and the end of each section that holds GPU code."""
    head = read_at(file, size, 0, 6)
    if head.startswith(b"MZ"):
        file.seek(0)
        return [
            (offset, offset + min(size_in_memory, size_in_file))
            for name, size_in_memory, _, size_in_file, offset in pe.Headers(file, size).sections
            if name == b".nv_fatb"  # PE cuts a section's name to eight bytes.
        ]
    if head != b"\x7fELF\x02\x01":
        raise make_format_error("a PE file or a 64-bit little-endian ELF file", head)
    section = find_section(file, size, ".nv_fatbin")
    return [(section[0], sum(section))] if section else []


def _read_section(read_part: ReadPart, offset: int, end: int) -> Iterator[frozenset[Code]]:
    """Yield the entries of each container in a section."""
    while offset < end:
        data = read_part(offset, min(256, end - offset))
        if padding := len(data) - len(data.lstrip(b"\0")):  # A linker aligns containers with zeros.
            offset += padding
            continue
        magic, version, header_size, body_size = CONTAINER.unpack(read_part(offset, CONTAINER.size))
        if (magic, version) != (MAGIC, VERSION) or header_size < CONTAINER.size:
            raise FormatError("other-format", "of a layout of GPU code that is not known")
        body, offset = offset + header_size, offset + header_size + body_size
        if offset > end:
            raise damaged("a container of GPU code ends outside its section")
        if entries := frozenset(_read_entries(read_part, body, offset)):
            yield entries


def _read_entries(read_part: ReadPart, offset: int, end: int) -> Iterator[Code]:
    while offset < end:
        fields = ENTRY.unpack(read_part(offset, ENTRY.size))
        number, header_size, payload_size, minor, major, architecture, flags = fields
        payload, offset = offset + header_size, offset + header_size + payload_size
        if header_size < ENTRY.size or offset > end:
            raise damaged("an entry of GPU code ends outside its container")
        kind = KINDS.get(number, "other")
        suffix = "a" if flags & ONE_GPU else "f" if flags & ONE_FAMILY else ""
        # A cubin has a section .text.NAME for each function. A compressed one does not show that.
        may_be_empty = kind == "cubin" and payload_size <= LARGEST_EMPTY_CUBIN
        cubin = read_part(payload, payload_size) if may_be_empty else b""
        is_empty = cubin.startswith(b"\x7fELF") and b".text." not in cubin
        isa = (major, minor) if kind == "ptx" else ()
        yield Code(kind, divmod(architecture, 10), suffix, isa, is_empty)
