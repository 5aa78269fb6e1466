"""glibc's ld.so.cache, in the three formats that `ldconfig -c old|compat|new` writes."""

from __future__ import annotations

import os
from _struct import unpack_from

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
            (count,) = unpack_from("=I", data, 12)
            self._table, self._width, self._strings = 16, 12, 16 + 12 * count
            start = (self._strings + 7) & ~7  # "compat" goes on with a whole cache of the new format
        if data.startswith(NEW_MAGIC, start):
            require(len(data), start + 48)
            count, strings_size = unpack_from("=II", data, start + 20)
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
        column = memoryview(data)[self._table : self._end].cast("I")[1 :: self._width // 4]
        entries = []
        for index in [index for index, key in enumerate(column.tolist()) if key in keys]:
            row = self._table + index * self._width
            flags, key, value = unpack_from("=III", data, row)
            for_some_processors = any(data[row + 16 : row + self._width])
            if flags == ARCH_FLAGS.get(arch) and not for_some_processors:
                entries.append((self._string(key), self._string(value)))
        return entries

    def _string(self, offset: int) -> str:
        start = self._strings + offset
        end = self._data.find(b"\0", start, start + 4096)
        if end < 0:
            raise FormatError("damaged: a path lies outside it")
        return os.fsdecode(self._data[start:end])
