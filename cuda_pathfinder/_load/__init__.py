"""The interface to the system's loader, and calls into C. Nothing here searches.

The calls go through `_ctypes`, which imports in a fifth of the time that `ctypes` takes.
"""

from __future__ import annotations

import _ctypes
import os
import sys

from .._model import LoaderPaths
from .._system import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .._types import T

ffi: Any = _ctypes  # its type stubs lack most of what we use
# These are ctypes' c_void_p, c_char_p and c_char, and a function type that returns a pointer.
Word: Any = type("Word", (ffi._SimpleCData,), {"_type_": "P"})
Text: Any = type("Text", (ffi._SimpleCData,), {"_type_": "z"})
Char: Any = type("Char", (ffi._SimpleCData,), {"_type_": "c"})
_Function: Any = type(
    "Function", (ffi.CFuncPtr,), {"_flags_": ffi.FUNCFLAG_CDECL, "_restype_": Word}
)


class Loader:
    """The interface to a system's loader. This base class serves platforms that have no CUDA."""

    paths: LoaderPaths = LoaderPaths()

    def mapped(self) -> list[str]:
        """Return the paths by which the libraries in the process were opened, oldest first."""
        return []

    def generation(self) -> object:
        """Return a value that changes whenever a library is loaded. It is cheaper than `mapped`."""
        return len(self.mapped())

    def head(self, path: str) -> bytes:
        """Return the first bytes of a library in memory, to tell if its file has been replaced."""
        return b""

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        """Load a file for the rest of the process and return its handle, or raise OSError.

        With `deep`, the library prefers its own symbols to those that are already loaded.
        """
        raise OSError("CUDA does not run on this platform")

    def open_by_name(self, name: str) -> bool:
        """Let the loader search for a file name itself, and return whether it loaded one."""
        return not isinstance(attempt(self.open, name), OSError)

    def add_alias(self, name: str, path: str) -> None:
        """Make a later request for a name get the library at a path, or raise OSError."""

    def symbol(self, handle: int, name: str) -> int | None:
        """Return the address of a symbol of a loaded library, or None."""
        return None

    def ask(self, question: Callable[[Callable[[str], int | None]], T], handle: int) -> T:
        """Run a query of `_gpu.queries` on a library, in the process that has loaded it."""
        return question(lambda name: self.symbol(handle, name))


_this_loader: Loader | None = None


def this_loader() -> Loader:
    """Return the loader of this process."""
    global _this_loader
    if _this_loader is None:
        if sys.platform == "win32":
            from .windows import WindowsLoader

            _this_loader = WindowsLoader()
        elif sys.platform == "linux":
            from .linux import LinuxLoader

            _this_loader = LinuxLoader(os.environ.get("LD_LIBRARY_PATH", ""))
        else:
            _this_loader = Loader()
    return _this_loader


def call(address: int, *arguments: object) -> int:
    """Call a C function that takes integers and pointers, and return its pointer-sized result."""
    values = [Word(value) if isinstance(value, int) else value for value in arguments]
    return _Function(address)(*values) or 0


def call_status(address: int, *arguments: object) -> int:
    """Call a C function that returns an `int`."""
    return call(address, *arguments) & 0xFFFFFFFF


def make_buffer(size: int) -> Any:
    """Return zeroed memory for a C function to fill. `.raw` gives its bytes."""
    return (Char * size)()


def to_number(data: bytes) -> int:
    """Return the unsigned integer that some bytes of memory hold."""
    return int.from_bytes(data, "little")
