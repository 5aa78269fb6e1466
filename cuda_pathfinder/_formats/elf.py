"""64-bit little-endian ELF, the only sort that CUDA comes in."""

from __future__ import annotations

import os

from . import TABLE_LIMIT, FormatError, Image, not_a, read_at, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

MACHINES = {21: "ppc64le", 62: "x86_64", 183: "aarch64"}
ET_DYN = 3
PT_LOAD, PT_DYNAMIC = 1, 2
DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 0, 1, 5, 10, 14, 15, 29
MOST_ENTRIES = 1024
LONGEST_STRING = 1 << 15


def read(file: BinaryIO, size: int) -> Image:
    head = file.read(64)
    if head[:4] != b"\x7fELF":
        raise not_a("an ELF file", head)
    require(len(head), 64)
    if head[4:6] != b"\x02\x01":
        raise FormatError("32-bit" if head[4] == 1 else "big-endian or damaged")
    # memoryview reads the fields, since even `_struct` is slow to import.
    halves, table = memoryview(head).cast("H"), memoryview(head).cast("Q")[4]
    file_type, machine, entry_size, count = halves[8], halves[9], halves[27], halves[28]
    if entry_size != 56 or not 0 < count <= MOST_ENTRIES:
        raise FormatError(f"damaged: it claims {count} program headers of {entry_size} bytes")

    loads, dynamic = [], None
    headers = memoryview(read_at(file, size, table, 56 * count))
    kinds, words = headers.cast("I")[::14], headers.cast("Q")
    for kind, offset, address, length in zip(kinds, words[1::7], words[2::7], words[4::7], strict=True):
        if kind == PT_LOAD:
            # The loader maps a segment without this check, and the process dies of SIGBUS.
            require(size, offset + length)
            loads.append((offset, address, length))
        elif kind == PT_DYNAMIC:
            dynamic = read_at(file, size, offset, min(length // 16, MOST_ENTRIES) * 16)

    image = Image(MACHINES.get(machine, f"ELF machine {machine}"), file_type == ET_DYN and bool(dynamic))
    if dynamic:
        _read_dynamic(file, size, dynamic, loads, image)
    return image


def _read_dynamic(file: BinaryIO, size: int, dynamic: bytes, loads: list[tuple[int, int, int]], image: Image) -> None:
    tags, needed = {}, []
    words = memoryview(dynamic).cast("Q")
    for tag, value in zip(words[::2], words[1::2], strict=True):
        if tag == DT_NULL:
            break
        if tag == DT_NEEDED:
            needed.append(value)
        tags[tag] = value

    table, table_size = tags.get(DT_STRTAB, -1), tags.get(DT_STRSZ, 0)
    starts = [offset + table - address for offset, address, length in loads if 0 <= table - address < length]
    if not starts:
        raise FormatError("damaged: its dynamic section has no string table")
    image.symbols = read_at(file, size, starts[0], min(table_size, TABLE_LIMIT))

    def string(index: int) -> str:
        if index >= table_size:
            raise FormatError("damaged: a name lies outside its string table")
        if (end := image.symbols.find(b"\0", index, index + LONGEST_STRING)) >= 0:
            return os.fsdecode(image.symbols[index:end])
        data = read_at(file, size, starts[0] + index, min(table_size - index, LONGEST_STRING))
        return os.fsdecode(data.partition(b"\0")[0])

    image.needed = [string(index) for index in needed]
    if DT_SONAME in tags:
        image.soname = string(tags[DT_SONAME])
    if (rpath := tags.get(DT_RUNPATH, tags.get(DT_RPATH))) is not None:
        image.rpath = string(rpath).split(":")
    image.opens_libraries = b"dlopen\0" in image.symbols
