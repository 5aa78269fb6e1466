"""Gives a loaded library a second name, such as libcuda.so for the driver.

Before the loader searches for a name, it compares it with the sonames of the loaded libraries. An
alias is a library with no code. Its soname is the second name, and its only dependency is the real
library, so looking up a symbol in the alias finds the real one.
"""

from __future__ import annotations

import os
from _io import FileIO

from .._formats import elf
from .._system import calls
from . import Loader, call_status

PT_GNU_STACK = 0x6474E551  # Without this segment, the loader makes the stack executable.
READ_AND_WRITE = 6
LARGEST_PAGE = 1 << 16
MFD_CLOEXEC, FAILED = 1, 0xFFFFFFFF


def load_alias(loader: Loader, name: str, path: str) -> None:
    """Load the library at a path and make a name lead to it, or raise OSError."""
    with FileIO(path) as file:
        data = build_alias(name, path, file.read(elf.HEADER_SIZE))
    # Portable builds of Python lack `os.memfd_create`.
    memfd_create = loader.symbol(loader.open("libc.so.6"), "memfd_create")
    if not memfd_create:
        raise OSError("this C library has no memfd_create")
    descriptor = call_status(memfd_create, os.fsencode(name), MFD_CLOEXEC)
    if descriptor == FAILED:
        raise OSError("memfd_create is refused")
    try:
        if calls.write(descriptor, data) < len(data):
            raise OSError("the alias cannot be written")
        # The loader remembers this path, and a debugger reads it. So the file stays open. The dot
        # makes the path differ from any by which the program might load a descriptor of its own.
        loader.open(f"/proc/{calls.readlink('/proc/self')}/fd/./{descriptor}")
    except OSError:
        calls.close(descriptor)
        raise


def build_alias(name: str, path: str, head: bytes) -> bytes:
    """Return the bytes of an alias, for the same processor as the ELF header `head`."""
    strings = b"\0" + os.fsencode(name) + b"\0" + os.fsencode(path) + b"\0"
    symbols_at = elf.HEADER_SIZE + 3 * elf.PROGRAM_HEADER_SIZE
    symbols = bytes(elf.SYMBOL_SIZE)  # only the null symbol
    hash_at, hash_table = symbols_at + len(symbols), _pack(4, [1, 1, 0, 0])  # one empty bucket
    dynamic_at = hash_at + len(hash_table)
    tags = {
        elf.DT_SONAME: 1,
        elf.DT_NEEDED: strings.index(b"\0", 1) + 1,
        elf.DT_HASH: hash_at,
        elf.DT_SYMTAB: symbols_at,
        elf.DT_SYMENT: elf.SYMBOL_SIZE,
        elf.DT_STRSZ: len(strings),
        elf.DT_STRTAB: dynamic_at + 8 * elf.DYNAMIC_ENTRY_SIZE,  # after these eight entries
        elf.DT_NULL: 0,
    }
    dynamic = b"".join(_pack(8, [tag, value]) for tag, value in tags.items())
    body = symbols + hash_table + dynamic + strings

    # The identity, type, processor and flags are the library's. There is no entry point or section.
    header = head[:24] + _pack(8, [0, elf.HEADER_SIZE, 0]) + head[48:52]
    header += _pack(2, [elf.HEADER_SIZE, elf.PROGRAM_HEADER_SIZE, 3, 0, 0, 0])
    segments = [
        _pack_segment(elf.PT_LOAD, 0, symbols_at + len(body), LARGEST_PAGE),
        _pack_segment(elf.PT_DYNAMIC, dynamic_at, len(dynamic), 8),
        _pack_segment(PT_GNU_STACK, 0, 0, 16),
    ]
    return header + b"".join(segments) + body


def _pack_segment(kind: int, start: int, size: int, alignment: int) -> bytes:
    return _pack(4, [kind, READ_AND_WRITE]) + _pack(8, [start, start, start, size, size, alignment])


def _pack(size: int, numbers: list[int]) -> bytes:
    return b"".join(number.to_bytes(size, "little") for number in numbers)
