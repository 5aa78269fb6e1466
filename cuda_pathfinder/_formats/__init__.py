"""Readers of file formats: bytes in, facts out. Each reads headers only, and trusts no count or offset.

The two that every Linux load needs are here, since each further module would add to every start-up.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

TABLE_LIMIT = 1 << 18  # the most that one read may ask for

MACHINES = {21: "ppc64le", 62: "x86_64", 183: "aarch64"}
ET_DYN = 3
PT_LOAD, PT_DYNAMIC = 1, 2
DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 0, 1, 5, 10, 14, 15, 29
MOST_ENTRIES = 1024
LONGEST_STRING = 1 << 15

OLD_MAGIC, NEW_MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
ARCH_FLAGS = {"x86_64": 0x303, "ppc64le": 0x503, "aarch64": 0xA03}


class FormatError(Exception):
    """The file is not what it should be. The message completes "the file is ..."."""


class Image:
    """What an ELF or PE file says about itself."""

    def __init__(self, arch: str, shared: bool) -> None:
        self.arch = arch
        self.shared = shared  # a library, as against a program
        self.soname = ""
        self.needed: list[str] = []
        self.rpath: list[str] = []
        self.symbols = b""  # ELF: the start of the string table, where names lie between NULs
        self.product = ""  # PE: the ProductName
        self.opens_libraries = False


def read_at(file: BinaryIO, size: int, offset: int, count: int) -> bytes:
    """Exactly `count` bytes of a file of `size` bytes."""
    if count > TABLE_LIMIT:
        raise FormatError(f"damaged: a header claims {count} bytes")
    require(size, offset + count)
    file.seek(offset)
    data = file.read(count)
    require(offset + len(data), offset + count)
    return data


def require(size: int, end: int) -> None:
    if end > size:
        raise FormatError(f"truncated: it has {size} bytes and needs {end}")


def not_a(expected: str, head: bytes) -> FormatError:
    if head and all(32 <= byte < 127 or byte in b"\t\r\n" for byte in head):
        return FormatError(f"a text file, not {expected}")
    return FormatError(f"not {expected}")


def read_elf(file: BinaryIO, size: int) -> Image:
    """64-bit and little-endian, the only sort that CUDA comes in."""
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
    for kind, offset, address, length in zip(
        kinds, words[1::7], words[2::7], words[4::7], strict=True
    ):
        if kind == PT_LOAD:
            # The loader maps a segment without this check, and the process dies of SIGBUS.
            require(size, offset + length)
            loads.append((offset, address, length))
        elif kind == PT_DYNAMIC:
            dynamic = read_at(file, size, offset, min(length // 16, MOST_ENTRIES) * 16)

    image = Image(
        MACHINES.get(machine, f"ELF machine {machine}"), file_type == ET_DYN and bool(dynamic)
    )
    if dynamic:
        _read_dynamic(file, size, dynamic, loads, image)
    return image


def _read_dynamic(
    file: BinaryIO, size: int, dynamic: bytes, loads: list[tuple[int, int, int]], image: Image
) -> None:
    tags, needed = {}, []
    words = memoryview(dynamic).cast("Q")
    for tag, value in zip(words[::2], words[1::2], strict=True):
        if tag == DT_NULL:
            break
        if tag == DT_NEEDED:
            needed.append(value)
        tags[tag] = value

    table, table_size = tags.get(DT_STRTAB, -1), tags.get(DT_STRSZ, 0)
    starts = [
        offset + table - address
        for offset, address, length in loads
        if 0 <= table - address < length
    ]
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


class LoaderCache:
    """glibc's ld.so.cache, in the three formats that ldconfig writes. Entries are decoded only on demand."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        start = 0
        if data.startswith(OLD_MAGIC):
            require(len(data), 16)
            (count,) = self._words(12, 1)
            self._table, self._width, self._strings = 16, 12, 16 + 12 * count
            start = (
                self._strings + 7
            ) & ~7  # "compat" goes on with a whole cache of the new format
        if data.startswith(NEW_MAGIC, start):
            require(len(data), start + 48)
            count, strings_size = self._words(start + 20, 2)
            self._table, self._width, self._strings = start + 48, 24, start
            require(len(data), self._table + 24 * count + strings_size)
        elif not start:
            raise FormatError("not a loader cache")
        self._end = self._table + self._width * count
        require(len(data), self._end)

    def lookup(self, prefix: str, arch: str) -> list[tuple[str, str]]:
        """The name and path of each entry whose name starts with `prefix`, in the loader's order."""
        data, wanted = self._data, os.fsencode(prefix)
        rows = []
        position = self._end - 1
        while (position := data.find(wanted, position + 1)) >= 0:
            # An entry's second word says where its name starts.
            word, at = (position - self._strings).to_bytes(4, "little"), self._table
            while (at := data.find(word, at + 1, self._end)) >= 0:
                if (at - self._table) % self._width == 4:
                    rows.append(at - 4)
        entries = []
        for row in sorted(rows):
            flags, key, value = self._words(row, 3)
            for_some_processors = any(data[row + 16 : row + self._width])
            if flags == ARCH_FLAGS.get(arch) and not for_some_processors:
                entries.append((self._string(key), self._string(value)))
        return entries

    def _words(self, offset: int, count: int) -> memoryview:
        return memoryview(self._data)[offset : offset + 4 * count].cast("I")

    def _string(self, offset: int) -> str:
        start = self._strings + offset
        end = self._data.find(b"\0", start, start + 4096)
        if end < 0:
            raise FormatError("damaged: a path lies outside it")
        return os.fsdecode(self._data[start:end])
