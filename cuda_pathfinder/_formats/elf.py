"""A reader for 64-bit little-endian ELF files, the only kind that CUDA comes in.

It reads fields with `memoryview`, since even `_struct` is slow to import.
"""

from __future__ import annotations

import os

from . import TABLE_LIMIT, FormatError, Image, damaged, make_format_error, read_at, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

MACHINES = {21: "ppc64le", 62: "x86_64", 183: "aarch64"}
ET_DYN = 3
PT_LOAD, PT_DYNAMIC = 1, 2
DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 0, 1, 5, 10, 14, 15, 29
DT_HASH, DT_SYMTAB, DT_SYMENT = 4, 6, 11
DT_FLAGS_1, DF_1_NODEFLIB = 0x6FFFFFFB, 0x800
HEADER_SIZE, PROGRAM_HEADER_SIZE, DYNAMIC_ENTRY_SIZE, SYMBOL_SIZE = 64, 56, 16, 24
MOST_ENTRIES = 1024
LONGEST_STRING = 1 << 15

# The names of the C runtime's libraries start like this. Every Linux that runs Python has them.
C_RUNTIME = (
    "ld-", "ld64.", "libc.", "libdl.", "libm.", "libpthread.", "librt.", "libutil.", "libgcc_s.",
    "libstdc++.",
)  # fmt: skip


class Elf:
    """The segments and the dynamic section of an ELF file. Making one checks the file's length."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file = file
        self.size = size
        head = file.read(HEADER_SIZE)
        if head[:4] != b"\x7fELF":
            raise make_format_error("an ELF file", head)
        require(len(head), HEADER_SIZE)
        if head[4] == 1:
            raise FormatError("foreign", "32-bit")
        if head[4:6] != b"\x02\x01":
            raise FormatError("damaged", "big-endian or damaged")
        halves = memoryview(head).cast("H")
        self.type, self.machine = halves[8], halves[9]
        entry_size, count = halves[27], halves[28]
        if entry_size != PROGRAM_HEADER_SIZE or not 0 < count <= MOST_ENTRIES:
            raise damaged(f"it claims {count} program headers of {entry_size} bytes")

        self.segments: list[tuple[int, int, int]] = []  # offset, address and length
        self.tags: dict[int, int] = {}
        self.needed: list[int] = []
        table = memoryview(head).cast("Q")[4]
        headers = memoryview(read_at(file, size, table, PROGRAM_HEADER_SIZE * count))
        kinds, words = headers.cast("I")[::14], headers.cast("Q")
        offsets, addresses, lengths = words[1::7], words[2::7], words[4::7]
        for kind, offset, address, length in zip(kinds, offsets, addresses, lengths, strict=True):
            if kind == PT_LOAD:
                # The loader maps a segment without this check, and the process dies of SIGBUS.
                require(size, offset + length)
                self.segments.append((offset, address, length))
            elif kind == PT_DYNAMIC:
                self._read_dynamic(offset, min(length // DYNAMIC_ENTRY_SIZE, MOST_ENTRIES))

    def _read_dynamic(self, offset: int, count: int) -> None:
        entries = read_at(self.file, self.size, offset, count * DYNAMIC_ENTRY_SIZE)
        words = memoryview(entries).cast("Q")
        tags, values = words[::2].tolist(), words[1::2].tolist()
        end = tags.index(DT_NULL) if DT_NULL in tags else count
        self.tags = dict(zip(tags[:end], values, strict=False))
        self.needed = [values[index] for index in range(end) if tags[index] == DT_NEEDED]

    def offset_of(self, address: int) -> int | None:
        """Return the offset in the file of the byte that is mapped at `address`, or None."""
        for offset, start, length in self.segments:
            if 0 <= address - start < length:
                return offset + address - start
        return None


def read(file: BinaryIO, size: int) -> Image:
    """Return the soname, links and search paths of a library or program, or raise FormatError."""
    elf = Elf(file, size)
    tags = elf.tags
    arch = MACHINES.get(elf.machine) or f"ELF machine {elf.machine}"
    image = Image(arch, shared=elf.type == ET_DYN and bool(tags))
    if not tags:
        return image

    table, table_size = elf.offset_of(tags.get(DT_STRTAB, -1)), tags.get(DT_STRSZ, 0)
    if table is None:
        raise damaged("its dynamic section has no string table")
    image.strings = strings = read_at(file, size, table, min(table_size, TABLE_LIMIT))

    def read_string(index: int) -> str:
        if index >= table_size:
            raise damaged("a name lies outside its string table")
        if (end := strings.find(b"\0", index, index + LONGEST_STRING)) >= 0:
            return os.fsdecode(strings[index:end])
        data = read_at(file, size, table + index, min(table_size - index, LONGEST_STRING))
        return os.fsdecode(data.partition(b"\0")[0])

    image.needed = [read_string(index) for index in elf.needed]
    if DT_SONAME in tags:
        image.soname = read_string(tags[DT_SONAME])
    if DT_RUNPATH in tags:
        image.runpath = read_string(tags[DT_RUNPATH]).split(":")
    elif DT_RPATH in tags:
        image.rpath = read_string(tags[DT_RPATH]).split(":")
    image.no_defaults = bool(tags.get(DT_FLAGS_1, 0) & DF_1_NODEFLIB)
    # If the string table was too long to read whole, the rest of it may name dlopen.
    image.opens_libraries = b"dlopen\0" in strings or table_size > len(strings)
    return image
