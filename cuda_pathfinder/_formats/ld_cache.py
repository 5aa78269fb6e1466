"""A reader for glibc's ld.so.cache, in the three formats that ldconfig writes."""

from __future__ import annotations

import os

from . import FormatError, damaged, require

OLD_MAGIC, NEW_MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
ARCH_FLAGS = {"x86_64": 0x303, "ppc64le": 0x503, "aarch64": 0xA03}
LONGEST_PATH = 4096


class LoaderCache:
    """The table from library names to paths.

    Decoding all of it takes a millisecond, so only the entries that are asked for are decoded.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        start = 0
        if data.startswith(OLD_MAGIC):
            require(len(data), 16)
            (count,) = self._read_words(12, 1)
            self._table, self._width, self._strings = 16, 12, 16 + 12 * count
            start = (
                self._strings + 7
            ) & ~7  # in the "compat" format, a new-format cache follows here
        if data.startswith(NEW_MAGIC, start):
            require(len(data), start + 48)
            count, strings_size = self._read_words(start + 20, 2)
            self._table, self._width, self._strings = start + 48, 24, start
            require(len(data), self._table + 24 * count + strings_size)
        elif not start:
            raise FormatError("other-format", "not a loader cache")
        self._end = self._table + self._width * count
        require(len(data), self._end)
        # The second word of each entry, which tells where its name lies.
        words = memoryview(data)[self._table : self._end].cast("I")
        self._names = words[1 :: self._width // 4].tobytes()

    def lookup(self, prefix: str, arch: str) -> list[tuple[str, str]]:
        """Return the name and path of each entry whose name has a prefix, in the cache's order.

        glibc itself tries only the first entry of each name.
        """
        entries = []
        for row in sorted(self._find_rows(os.fsencode(prefix))):
            flags, key, value = self._read_words(row, 3)
            is_for_some_processors = any(self._data[row + 16 : row + self._width])
            if flags == ARCH_FLAGS.get(arch) and not is_for_some_processors:
                entries.append((self._read_string(key), self._read_string(value)))
        return entries

    def _find_rows(self, prefix: bytes) -> list[int]:
        """Return the offsets of the entries whose name has a prefix.

        It finds the prefix among the strings, and then the entries that point to that spot.
        """
        rows = []
        position = self._end - 1
        while (position := self._data.find(prefix, position + 1)) >= 0:
            pointer, index = (position - self._strings).to_bytes(4, "little"), -1
            while (index := self._names.find(pointer, index + 1)) >= 0:
                if index % 4 == 0:
                    rows.append(self._table + self._width * index // 4)
        return rows

    def _read_words(self, offset: int, count: int) -> memoryview:
        return memoryview(self._data)[offset : offset + 4 * count].cast("I")

    def _read_string(self, offset: int) -> str:
        start = self._strings + offset
        end = self._data.find(b"\0", start, start + LONGEST_PATH)
        if end < 0:
            raise damaged("a path lies outside it")
        return os.fsdecode(self._data[start:end])
