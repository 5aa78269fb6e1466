"""Checks that a static library or an LLVM bitcode file has the right format and is complete."""

from __future__ import annotations

from . import make_format_error, read_at, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

MOST_PARTS = 64


def check_archive(file: BinaryIO, size: int) -> None:
    """Raise FormatError unless the file is a complete static library."""
    head = file.read(8)
    if head != b"!<arch>\n":
        raise make_format_error("a static library", head)
    offset = 8
    for _ in range(MOST_PARTS):
        length = read_at(file, size, offset + 48, 10).strip() if offset + 60 <= size else b""
        if not length.isdigit():
            return
        offset += 60 + int(length)
        require(size, offset)
        offset += offset % 2


def check_bitcode(file: BinaryIO, size: int) -> None:
    """Raise FormatError unless the file is complete LLVM bitcode."""
    head = file.read(4)
    if head not in (b"BC\xc0\xde", b"\xde\xc0\x17\x0b"):  # bare, and in its wrapper
        raise make_format_error("LLVM bitcode", head)
    offset = 4
    for _ in range(MOST_PARTS):
        block = read_at(file, size, offset, 8) if offset + 8 <= size else b""
        if block[:1] not in (b"\x35", b"\x21"):  # an identification block, or a module block
            return
        offset += 8 + 4 * int.from_bytes(block[4:], "little")
        require(size, offset)
