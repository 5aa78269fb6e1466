"""The system's loader. Nothing here searches. `windows` has the loader for Windows.

Calls go through `_ctypes`, which gives all that is needed in a fifth of the time that `ctypes` takes to import.
"""

from __future__ import annotations

import _ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RTLD_DI_SERINFO, RTLD_DI_SERINFOSIZE = 4, 5
RTLD_DL_LINKMAP = 2

ffi: Any = _ctypes  # its stubs describe it only as ctypes uses it
Word: Any = type("Word", (ffi._SimpleCData,), {"_type_": "P"})
_Char: Any = type("Char", (ffi._SimpleCData,), {"_type_": "c"})
_Function: Any = type(
    "Function", (ffi.CFuncPtr,), {"_flags_": ffi.FUNCFLAG_CDECL, "_restype_": Word}
)


def call(address: int, *arguments: object) -> int:
    """Call a C function that takes integers and pointers. The result is a whole register."""
    return (
        _Function(address)(
            *[Word(value) if isinstance(value, int) else value for value in arguments]
        )
        or 0
    )


def call_status(address: int, *arguments: object) -> int:
    """Call a C function that returns an `int`."""
    return call(address, *arguments) & 0xFFFFFFFF


def buffer(size: int) -> Any:
    """Zeroed memory for a C function to fill; `.raw` gives its bytes."""
    return (_Char * size)()


def number(data: bytes) -> int:
    return int.from_bytes(data, "little")


class Loader:
    """The loader of a platform that has no CUDA, and the interface of the others."""

    predictable = False  # whether `directories` is the loader's own word

    def directories(self) -> list[str]:
        """Where a library asked for by name is looked for, in order."""
        return []

    def mapped(self) -> dict[str, bool]:
        """The libraries in the process, oldest first, each with whether its file is still there."""
        return {}

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        """Load a file for good, or raise OSError. `deep` makes it prefer its own symbols to the process's."""
        raise OSError("CUDA does not run on this platform")

    def open_by_name(self, name: str) -> bool:
        """Let the loader search for itself."""
        try:
            return bool(self.open(name))
        except OSError:
            return False

    def symbol(self, handle: int, name: str) -> int | None:
        return None


class LinuxLoader(Loader):
    def __init__(self, library_path: str) -> None:
        directories = self._ask_for_directories()
        self.predictable = directories is not None
        # musl will not say. Its search starts with LD_LIBRARY_PATH too.
        self._directories = directories or [entry for entry in library_path.split(":") if entry]

    def _ask_for_directories(self) -> list[str] | None:
        """RPATH, LD_LIBRARY_PATH as it was at start-up, RUNPATH and the defaults, for a dlopen from `_ctypes`."""
        program = ffi.dlopen(None, os.RTLD_LAZY)
        dladdr1, dlinfo = self.symbol(program, "dladdr1"), self.symbol(program, "dlinfo")
        # `_ctypes` may be a file, or part of libpython or the program; an address inside it tells which.
        info, caller = buffer(32), buffer(32)
        if not (
            dladdr1
            and dlinfo
            and call_status(dladdr1, ffi._cast_addr, info, caller, RTLD_DL_LINKMAP)
        ):
            return None
        handle = number(caller.raw[:8])
        if call_status(dlinfo, handle, RTLD_DI_SERINFOSIZE, info):
            return None
        size, count = number(info.raw[:8]), number(info.raw[8:12])
        answer = buffer(max(size, 32))
        answer.raw = info.raw
        if call_status(dlinfo, handle, RTLD_DI_SERINFO, answer):
            return None
        # A 16-byte header and a 16-byte entry for each directory, and then their names in the same order.
        return os.fsdecode(answer.raw[16 + 16 * count :]).split("\0")[:count]

    def directories(self) -> list[str]:
        return self._directories

    def mapped(self) -> dict[str, bool]:
        # dlopen(name, RTLD_NOLOAD) would search the disk for each name, and hang on a FIFO.
        try:
            with open("/proc/self/maps", "rb", buffering=0) as file:
                lines = os.fsdecode(file.read()).split("\n")
        except OSError:
            return {}
        # A library has one mapping that starts at offset 0, and later libraries lie at lower addresses.
        paths = [
            line.partition(" /")[2]
            for line in reversed(lines)
            if "p 00000000 " in line and ".so" in line
        ]
        return {
            "/" + path.removesuffix(" (deleted)"): not path.endswith(" (deleted)") for path in paths
        }

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        # RTLD_NODELETE keeps the handle valid however often a caller closes it.
        mode = os.RTLD_NOW | os.RTLD_NODELETE | (getattr(os, "RTLD_DEEPBIND", 0) if deep else 0)
        mode |= os.RTLD_NOLOAD if only_if_loaded else 0
        try:
            handle: int = ffi.dlopen(path, mode)
        except UnicodeDecodeError as error:  # the loader's message holds a path that is not UTF-8
            raise OSError(os.fsdecode(error.object)) from None
        return handle

    def symbol(self, handle: int, name: str) -> int | None:
        try:
            return ffi.dlsym(handle, name) or None
        except (OSError, UnicodeDecodeError):
            return None
