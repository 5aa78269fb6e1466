"""The GPU code in an ELF or PE file, from its headers.

nvcc puts a container into the section `.nv_fatbin` for each source file, with an entry for each
architecture. NVIDIA does not document the layout, so the tests hold it against cuobjdump.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from struct import Struct
from typing import BinaryIO, Literal, NamedTuple

from cuda_pathfinder._formats import FormatError, damaged, not_a, pe, read_at, require
from cuda_pathfinder.integrations.programs.elf_tables import find_section

MAGIC, VERSION = 0xBA55ED50, 1
CONTAINER = Struct("<IHHQ")  # magic, version, the header's size, the body's size
# kind, the header's size, the payload's size, the code's version, architecture, flags
ENTRY = Struct("<H2xIQ8xHHI8xQ")
ONE_GPU, ONE_FAMILY = 0x100000, 0x200000
Kind = Literal["ptx", "cubin", "other"]  # LTO-IR and Tile IR are among the others
KINDS: dict[int, Kind] = {1: "ptx", 2: "cubin"}
MOST_HEADERS = 200_000  # NVIDIA's largest libraries have a tenth of that
LONGEST_PADDING = 4096
LARGEST_EMPTY_CUBIN = 4096


class Code(NamedTuple):
    """One entry of a container, without its payload."""

    kind: Kind
    architecture: tuple[int, int]
    suffix: str = ""  # "a" is for that very GPU, and "f" for its family
    isa: tuple[int, ...] = ()  # the version of PTX
    is_empty: bool = False  # a cubin that is known to have no function


Containers = Counter[frozenset[Code]]  # how many have each set of entries


def read(file: BinaryIO, size: int) -> Containers:
    """Return the containers of GPU code in a file. Raise FormatError if they cannot be read."""
    walk = _Walk(file, size)
    sections = _find_sections(file, size)
    return Counter(
        container for start, end in sections for container in walk.containers(start, end)
    )


def _find_sections(file: BinaryIO, size: int) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each section that holds GPU code."""
    file.seek(0)
    head = file.read(64)
    if head.startswith(b"MZ"):
        file.seek(0)
        for name, in_memory, _, in_file, offset in pe.Headers(file, size).sections:
            if name == b".nv_fatb":  # a name has eight bytes
                yield offset, offset + min(in_memory, in_file)
    elif not head.startswith(b"\x7fELF"):
        raise not_a("an ELF or PE file", head)
    elif read_at(file, size, 4, 2) != b"\x02\x01":
        raise FormatError("foreign", "32-bit or big-endian")
    elif section := find_section(file, size, ".nv_fatbin"):
        yield section[0], sum(section)


class _Walk:
    """A _Walk goes from header to header. Each step goes forward, and their number is limited."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size
        self._steps = 0

    def _read(self, offset: int, count: int, end: int) -> bytes:
        self._steps += 1
        if self._steps > MOST_HEADERS:
            raise damaged("its GPU code has too many parts")
        if offset + count > end:
            raise damaged("a part of its GPU code is cut short")
        return read_at(self._file, self._size, offset, count)

    def containers(self, offset: int, end: int) -> Iterator[frozenset[Code]]:
        require(self._size, end)
        while (offset := self._skip_padding(offset, end)) < end:
            header = self._read(offset, CONTAINER.size, end)
            magic, version, header_size, body_size = CONTAINER.unpack(header)
            if (magic, version) != (MAGIC, VERSION) or header_size < CONTAINER.size:
                raise FormatError("other-format", "of a layout of GPU code that is not known")
            body, offset = offset + header_size, offset + header_size + body_size
            if offset > end:
                raise damaged("a container of GPU code ends outside its section")
            if entries := frozenset(self._read_entries(body, offset)):
                yield entries

    def _skip_padding(self, offset: int, end: int) -> int:
        """Return the offset past the zeros that a linker puts between containers."""
        count = 1
        while offset < end:
            data = self._read(offset, min(count, end - offset), end)
            rest = data.lstrip(b"\0")
            offset += len(data) - len(rest)
            if rest:
                break
            count = LONGEST_PADDING
        return offset

    def _read_entries(self, offset: int, end: int) -> Iterator[Code]:
        while offset < end:
            fields = ENTRY.unpack(self._read(offset, ENTRY.size, end))
            number, header_size, payload_size, minor, major, architecture, flags = fields
            offset += header_size + payload_size
            if header_size < ENTRY.size or offset > end:
                raise damaged("an entry of GPU code ends outside its container")
            kind = KINDS.get(number, "other")
            suffix = "a" if flags & ONE_GPU else "f" if flags & ONE_FAMILY else ""
            isa = (major, minor) if kind == "ptx" else ()
            is_empty = kind == "cubin" and self._is_empty(offset - payload_size, payload_size)
            yield Code(kind, divmod(architecture, 10), suffix, isa, is_empty)

    def _is_empty(self, offset: int, count: int) -> bool:
        """Return whether a cubin has no section .text.NAME. A compressed one does not tell."""
        if count > LARGEST_EMPTY_CUBIN:
            return False
        cubin = read_at(self._file, self._size, offset, count)
        return cubin.startswith(b"\x7fELF") and b".text." not in cubin
