"""Reads the CUDA libraries and the GPU code that a wheel's files show, and runs none of them."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from email.message import Message
from email.parser import HeaderParser
from typing import BinaryIO, cast

from cuda_pathfinder._formats import FormatError, damaged, elf, pe
from cuda_pathfinder._versions import is_binary_name
from cuda_pathfinder.integrations.programs.elf_tables import library_names

from . import fatbin
from .device_code import select_codes

MOST_FILES = 100_000
MOST_BYTES = 8 << 30  # The largest known wheel, torch for Windows, unpacks to about half of this.
MOST_GROWTH = 100  # Binaries unpack to about three times their size.
LARGEST_TEXT = 16 << 20
NAME_IN_PYTHON = re.compile(rb"""["'](lib[\w-]{1,40}\.so\.[\d.]{1,8}|[\w-]{1,40}\.dll)["']""")


@dataclass(frozen=True)
class Member:
    """A binary or a Python source file in a wheel."""

    path: str
    named: Sequence[str] = ()  # the libraries whose names it holds as text
    linked: Sequence[str] = ()
    codes: frozenset[fatbin.Code] = frozenset()
    fault: str = ""  # why it could not be read


def read(file: BinaryIO, size: int) -> tuple[Message, list[Member]]:
    """Return a wheel's METADATA and its members, or raise FormatError."""
    try:
        with zipfile.ZipFile(file) as archive:
            if refusal := _check_limits(archive.infolist(), size):
                raise FormatError("other-format", refusal)
            members = (_read_member(archive, name) for name in archive.namelist())
            return _read_metadata(archive), list(filter(None, members))
    # zipfile has no error of its own for an encrypted file, or for a name that is not UTF-8.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise damaged(str(error) or "it ends too early") from None


def _check_limits(entries: list[zipfile.ZipInfo], size: int) -> str | None:
    """Return why it is not safe to unpack an archive, or None if it is safe."""
    unpacked = sum(entry.file_size for entry in entries)
    limit = min(MOST_BYTES, LARGEST_TEXT + MOST_GROWTH * size)
    if len(entries) > MOST_FILES:
        return f"too large: it has {len(entries):,} files, and the limit is {MOST_FILES:,}"
    if unpacked > limit:
        return f"too large: it unpacks to {unpacked >> 20:,} MiB, over its limit of {limit >> 20:,}"
    # Only with these two methods does zipfile keep to the sizes that the archive states.
    others = {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
    return "compressed by another method than deflate" if others else None


def _read_metadata(archive: zipfile.ZipFile) -> Message:
    for name in archive.namelist():
        if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
            with archive.open(name) as stream:
                text = stream.read(LARGEST_TEXT).decode("utf-8-sig", "replace")
            return HeaderParser().parsestr(text)
    raise FormatError("other-format", "not a wheel: it has no .dist-info/METADATA")


def _read_member(archive: zipfile.ZipFile, path: str) -> Member | None:
    with archive.open(path) as stream:
        head = stream.read(LARGEST_TEXT)
        if path.endswith(".py"):
            return Member(path, [name.decode() for name in NAME_IN_PYTHON.findall(head)])
        if not head.startswith((b"\x7fELF", b"MZ")):
            return None
        # The readers seek, which is slow in a compressed stream, so they get a nameless copy.
        with tempfile.TemporaryFile() as copy:
            copy.write(head)
            shutil.copyfileobj(stream, copy)
            return _read_binary(path, cast(BinaryIO, copy), copy.tell(), head[:2] == b"MZ")


def _read_binary(path: str, file: BinaryIO, size: int, is_for_windows: bool) -> Member:
    member = Member(path)
    file.seek(0)
    try:
        image = pe.read(file, size) if is_for_windows else elf.read(file, size)
        member = Member(path, library_names(file, size), image.needed)
        return replace(member, codes=select_codes(fatbin.read(file, size)))
    except FormatError as error:
        # Wheels also hold cubins, object files and 32-bit launchers, which are no libraries.
        return replace(member, fault=str(error) if is_binary_name(path) else "")
