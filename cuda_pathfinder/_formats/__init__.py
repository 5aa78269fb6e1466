"""Readers of file formats: bytes in, facts out. Each reads headers only, and trusts no count or offset."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

TABLE_LIMIT = 1 << 18  # the most that one read may ask for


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
