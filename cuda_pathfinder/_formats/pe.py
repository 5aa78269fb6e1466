"""A reader for PE files, the format of Windows DLLs and programs."""

from __future__ import annotations

from _struct import iter_unpack, unpack, unpack_from

from . import FormatError, Image, damaged, make_format_error, read_at, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import BinaryIO

MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}
PE32, PE32_PLUS = 0x10B, 0x20B
IMAGE_FILE_DLL = 0x2000
RT_VERSION = 16
MOST_SECTIONS = 96
MOST_ENTRIES = 256


class Headers:
    """The headers and sections of a 64-bit PE file. Making one checks the file's length."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        head = file.read(64)
        if head[:2] != b"MZ":
            raise make_format_error("a PE file", head)
        require(len(head), 64)
        (start,) = unpack_from("<I", head, 60)
        signature, self.machine, count, optional_size, self.flags, magic = unpack(
            "<4sHH12xHHH", read_at(file, size, start, 26)
        )
        if signature != b"PE\0\0":
            raise FormatError("other-format", "not a PE file")
        if magic == PE32:
            raise FormatError("foreign", "32-bit")
        if magic != PE32_PLUS or optional_size < 136 or not 0 < count <= MOST_SECTIONS:
            raise damaged(f"it claims {count} sections after a header of {optional_size} bytes")
        self.imports, self.resources = unpack("<I4xI", read_at(file, size, start + 24 + 120, 12))
        table = read_at(file, size, start + 24 + optional_size, 40 * count)
        # For each section: its name, size in memory, address, size in the file, and file offset.
        self.sections = list(iter_unpack("<8sIIII16x", table))
        for *_, length, offset in self.sections:
            require(size, offset + length)


def read(file: BinaryIO, size: int) -> Image:
    """Return the imports and the product name of a PE file, or raise FormatError."""
    headers = Headers(file, size)

    def read_memory(address: int, count: int) -> bytes:
        """Return the bytes at an address in memory, with zeros past their section's end."""
        for *_, base, length, offset in headers.sections:
            if 0 <= (inside := address - base) < length:
                data = read_at(file, size, offset + inside, min(count, length - inside))
                return data.ljust(count, b"\0")
        raise damaged("a table lies outside its sections")

    arch = MACHINES.get(headers.machine, f"PE machine {headers.machine:#x}")
    image = Image(arch, shared=bool(headers.flags & IMAGE_FILE_DLL))
    needed = []
    if headers.imports:
        for (name,) in iter_unpack("<12xI4x", read_memory(headers.imports, 20 * MOST_ENTRIES)):
            if not name:
                break
            needed.append(read_memory(name, 256).partition(b"\0")[0].decode("latin-1"))
    image.needed = needed
    if headers.resources:
        image.product = _read_product_name(read_memory, headers.resources)
    image.opens_libraries = any(name.lower() == "kernel32.dll" for name in image.needed)
    return image


def _read_product_name(read_memory: Callable[[int, int], bytes], resources: int) -> str:
    """Return the ProductName, which holds the version: "NVIDIA CUDA 13.5.79 NVVM Library"."""
    offset = 0
    for wanted in (RT_VERSION, None, None):  # the tree's levels are type, name and language
        count = min(sum(unpack("<12xHH", read_memory(resources + offset, 16))), MOST_ENTRIES)
        entries = (
            iter_unpack("<II", read_memory(resources + offset + 16, 8 * count)) if count else ()
        )
        children = [child for key, child in entries if wanted in (key, None)]
        if not children:
            return ""
        offset = children[0] & 0x7FFFFFFF
    address, length = unpack("<II", read_memory(resources + offset, 8))
    text = read_memory(address, min(length, 8192)).decode("utf-16-le", "replace")
    return text.partition("ProductName\0")[2].lstrip("\0").partition("\0")[0]
