"""The system's loader. Nothing here searches.

Calls go through `_ctypes`, which gives all that is needed in a fifth of the time that `ctypes` takes to import.
"""

from __future__ import annotations

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ffi: Any = _ctypes  # its stubs describe it only as ctypes uses it
Word: Any = type("Word", (ffi._SimpleCData,), {"_type_": "P"})
_Char: Any = type("Char", (ffi._SimpleCData,), {"_type_": "c"})
_Function: Any = type("Function", (ffi.CFuncPtr,), {"_flags_": ffi.FUNCFLAG_CDECL, "_restype_": Word})


def call(address: int, *arguments: object) -> int:
    """Call a C function that takes integers and pointers. The result is a whole register."""
    return _Function(address)(*[Word(value) if isinstance(value, int) else value for value in arguments]) or 0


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

    def open(self, path: str, *, deep: bool = False) -> int:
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
