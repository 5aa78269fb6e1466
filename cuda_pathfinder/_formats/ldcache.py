"""glibc's ld.so.cache, in the three formats that `ldconfig -c old|compat|new` writes."""

from __future__ import annotations

import os

from . import FormatError, require

OLD_MAGIC, NEW_MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
ARCH_FLAGS = {"x86_64": 0x303, "ppc64le": 0x503, "aarch64": 0xA03}


class Cache:
    """A cache of a thousand libraries is asked about a few, so entries are decoded only on demand."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        start = 0
        if data.startswith(OLD_MAGIC):
            require(len(data), 16)
            (count,) = self._words(12, 1)
            self._table, self._width, self._strings = 16, 12, 16 + 12 * count
            start = (self._strings + 7) & ~7  # "compat" goes on with a whole cache of the new format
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
        keys = set()
        position = self._end - 1
        while (position := data.find(wanted, position + 1)) >= 0:
            keys.add(position - self._strings)
        if not keys:
            return []
        column = self._words(self._table, (self._end - self._table) // 4)[1 :: self._width // 4]
        entries = []
        for index in [index for index, key in enumerate(column) if key in keys]:
            row = self._table + index * self._width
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
