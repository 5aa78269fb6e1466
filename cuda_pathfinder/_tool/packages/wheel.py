"""The CUDA libraries and the GPU code that a wheel's files show. Nothing of the wheel is run."""

from __future__ import annotations

import re
import tempfile
import zipfile
import zlib
from dataclasses import dataclass, field
from email.message import Message
from email.parser import HeaderParser
from typing import IO, BinaryIO, cast

from cuda_pathfinder._formats import FormatError, damaged, elf, pe
from cuda_pathfinder.integrations.programs.elf_tables import BLOCK, library_names

from . import fatbin

MOST_FILES = 100_000
MOST_BYTES = 8 << 30  # torch for Windows, the largest wheel that is known, unpacks to about half
MOST_GROWTH = 100  # binaries unpack to about three times their size
LARGEST_TEXT = 16 << 20
NAME_IN_PYTHON = re.compile(rb"""["'](lib[\w-]{1,40}\.so\.[\d.]{1,8}|[\w-]{1,40}\.dll)["']""")


@dataclass
class Member:
    """A binary or a Python source file in a wheel."""

    path: str
    linked: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)  # libraries whose names it holds as text
    containers: fatbin.Containers = field(default_factory=fatbin.Containers)
    fault: str = ""  # why it could not be read to the end


def read(file: BinaryIO, size: int) -> tuple[Message, list[Member]]:
    """Return a wheel's METADATA and its members, or raise FormatError."""
    try:
        with zipfile.ZipFile(file) as archive:
            _check_limits(archive.infolist(), size)
            metadata = _read_metadata(archive)
            members = [_read_member(archive, entry) for entry in archive.infolist()]
    # zipfile has no error of its own for an encrypted file or a name that is not UTF-8.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise damaged(str(error) or "it ends too early") from None
    return metadata, list(filter(None, members))


def _check_limits(entries: list[zipfile.ZipInfo], size: int) -> None:
    unpacked = sum(entry.file_size for entry in entries)
    limit = min(MOST_BYTES, LARGEST_TEXT + MOST_GROWTH * size)
    if len(entries) > MOST_FILES:
        excess = f"it has {len(entries):,} files, and the limit is {MOST_FILES:,}"
        raise FormatError("other-format", f"too large: {excess}")
    if unpacked > limit:
        excess = f"it unpacks to {unpacked >> 20:,} MiB, and its limit is {limit >> 20:,} MiB"
        raise FormatError("other-format", f"too large: {excess}")
    # zipfile holds only these two methods to the sizes that the archive states.
    if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise FormatError("other-format", "compressed by another method than deflate")


def _read_metadata(archive: zipfile.ZipFile) -> Message:
    for name in archive.namelist():
        if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
            with archive.open(name) as stream:
                text = stream.read(LARGEST_TEXT).decode("utf-8-sig", "replace")
            return HeaderParser().parsestr(text)
    raise FormatError("other-format", "not a wheel: it has no .dist-info/METADATA")


def _read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member | None:
    with archive.open(entry) as stream:
        head = stream.read(LARGEST_TEXT)
        if entry.filename.endswith(".py"):
            names = [name.decode() for name in NAME_IN_PYTHON.findall(head)]
            return Member(entry.filename, named=names)
        if not head.startswith((b"\x7fELF", b"MZ")):
            return None
        # The readers jump about, which a compressed stream cannot. The copy has no name.
        with tempfile.TemporaryFile() as copy:
            copy.write(head)
            while block := stream.read(BLOCK):
                copy.write(block)
            return _read_binary(entry, copy, is_elf=head.startswith(b"\x7f"))


def _read_binary(entry: zipfile.ZipInfo, copy: IO[bytes], is_elf: bool) -> Member | None:
    member, file, size = Member(entry.filename), cast(BinaryIO, copy), copy.tell()
    file.seek(0)
    try:
        image = elf.read(file, size) if is_elf else pe.read(file, size)
        member.linked = list(image.needed)
        member.named = library_names(file, size)
        member.containers = fatbin.read(file, size)
    except FormatError as error:
        # Wheels also hold cubins, object files and 32-bit launchers, which link to nothing.
        if not re.search(r"\.(so[.\d]*|pyd|dll)$", entry.filename):
            return None
        member.fault = str(error)
    return member
