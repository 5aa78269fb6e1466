"""What the readers of binary files share: their result, their error, and a bounded read."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import BinaryIO

    from .._types import Flaw

TABLE_LIMIT = 1 << 18  # the most that one read may ask for, by default


class FormatError(Exception):
    """The file is damaged or of another format. The message completes "the file is ..."."""

    def __init__(self, flaw: Flaw, message: str) -> None:
        super().__init__(message)
        self.flaw = flaw


class Image:
    """What the headers of an ELF or PE file say about it."""

    soname = ""
    needed: Sequence[str] = ()
    rpath: Sequence[str] = ()  # empty where there is a RUNPATH, since the loader then ignores it
    runpath: Sequence[str] = ()
    no_defaults = False  # linked with -z nodefaultlib
    strings = b""  # ELF: the start of the dynamic string table, where names lie between NULs
    product = ""  # PE: the ProductName
    opens_libraries = False  # it may call dlopen or LoadLibrary

    def __init__(self, arch: str, shared: bool) -> None:
        self.arch = arch
        self.shared = shared  # True for a library, False for a program


def read_at(file: BinaryIO, size: int, offset: int, count: int, limit: int = TABLE_LIMIT) -> bytes:
    """Return exactly `count` bytes from a file of `size` bytes, or raise FormatError."""
    if count > limit:
        raise damaged(f"a header claims {count} bytes")
    require(size, offset + count)
    file.seek(offset)
    data = file.read(count)
    require(offset + len(data), offset + count)
    return data


def require(size: int, end: int) -> None:
    """Raise FormatError if a file of `size` bytes ends before the offset `end`."""
    if end > size:
        raise FormatError("truncated", f"truncated: it has {size} bytes and needs {end}")


def damaged(how: str) -> FormatError:
    """Return the error for a file whose headers make no sense."""
    return FormatError("damaged", f"damaged: {how}")


def make_format_error(expected: str, head: bytes) -> FormatError:
    """Return the error for a file of another format, given its first bytes."""
    if head and all(32 <= byte < 127 or byte in b"\t\r\n" for byte in head):
        return FormatError("other-format", f"a text file, not {expected}")
    return FormatError("other-format", f"not {expected}")
