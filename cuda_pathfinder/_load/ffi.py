"""Calls into C, through `_ctypes`, which imports in a fifth of the time that `ctypes` takes."""

from __future__ import annotations

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ffi: Any = _ctypes  # its stubs describe it only as ctypes uses it
Word: Any = type("Word", (ffi._SimpleCData,), {"_type_": "P"})
Text: Any = type("Text", (ffi._SimpleCData,), {"_type_": "z"})
Char: Any = type("Char", (ffi._SimpleCData,), {"_type_": "c"})
_Function: Any = type(
    "Function", (ffi.CFuncPtr,), {"_flags_": ffi.FUNCFLAG_CDECL, "_restype_": Word}
)


def call(address: int, *arguments: object) -> int:
    """Call a C function that takes integers and pointers. The result is a whole register."""
    values = [Word(value) if isinstance(value, int) else value for value in arguments]
    return _Function(address)(*values) or 0


def call_status(address: int, *arguments: object) -> int:
    """Call a C function that returns an `int`."""
    return call(address, *arguments) & 0xFFFFFFFF


def buffer(size: int) -> Any:
    """Zeroed memory for a C function to fill; `.raw` gives its bytes."""
    return (Char * size)()


def number(data: bytes) -> int:
    return int.from_bytes(data, "little")
