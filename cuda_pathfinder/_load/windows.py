"""The Windows loader: LoadLibrary, and what kernel32 reports about the process."""

from __future__ import annotations

import os

from .._model import LoaderPaths
from . import Loader, call, call_status, ffi, make_buffer, to_number

SEARCH_DLL_LOAD_DIR, SEARCH_SYSTEM32, SEARCH_DEFAULT_DIRS = 0x100, 0x800, 0x1000
GET_MODULE_HANDLE_PIN, GET_MODULE_HANDLE_FROM_ADDRESS = 1, 4
SEM_FAILCRITICALERRORS = 1
CURRENT_PROCESS = -1
LONGEST_PATH = 32768


class WindowsLoader(Loader):
    """Calls LoadLibrary, and asks Windows for its search directories and its loaded DLLs."""

    def __init__(self) -> None:
        self._handle = ffi.LoadLibrary("kernel32.dll", SEARCH_SYSTEM32)
        # A foreign function made from (name, library) looks itself up in the library's `_handle`.
        function = type("Function", (ffi.CFuncPtr,), {"_flags_": ffi.FUNCFLAG_CDECL})
        self._get_proc_address = to_number(bytes(function(("GetProcAddress", self))))
        # This is not exact, since no call lists the directories of os.add_dll_directory.
        program = os.path.dirname(self._path_from("GetModuleFileNameW", 0))
        system = map(self._path_from, ("GetSystemDirectoryW", "GetWindowsDirectoryW"))
        self.paths = LoaderPaths(python=[program, *system])

    def _kernel32(self, name: str, *arguments: object) -> int:
        return call_status(call(self._get_proc_address, self._handle, name.encode()), *arguments)

    def _path_from(self, function: str, *arguments: object) -> str:
        """Call a function of kernel32 that writes a path to a buffer, and return that path."""
        text = make_buffer(2 * LONGEST_PATH)
        length = self._kernel32(function, *arguments, text, LONGEST_PATH)
        path: str = text[: 2 * length].decode("utf-16-le", "surrogatepass")
        return path

    def mapped(self) -> list[str]:
        size, needed = 1 << 16, make_buffer(4)
        handles = make_buffer(size)
        if not self._kernel32("K32EnumProcessModules", CURRENT_PROCESS, handles, size, needed):
            return []
        offsets = range(0, min(to_number(needed.raw), size), 8)
        modules = [to_number(handles[offset : offset + 8]) for offset in offsets]
        return [self._path_from("GetModuleFileNameW", module) for module in modules]

    def generation(self) -> object:
        needed = make_buffer(4)
        self._kernel32("K32EnumProcessModules", CURRENT_PROCESS, make_buffer(8), 8, needed)
        return needed.raw

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        # Windows would report a bad image in a dialogue box, and wait for a click.
        mode = make_buffer(4)
        self._kernel32("SetThreadErrorMode", SEM_FAILCRITICALERRORS, mode)
        try:
            flags = SEARCH_DEFAULT_DIRS | (SEARCH_DLL_LOAD_DIR if os.path.isabs(path) else 0)
            handle: int = ffi.LoadLibrary(path, flags) % 2**64
        finally:
            self._kernel32("SetThreadErrorMode", to_number(mode.raw), None)
        # Pinning keeps the handle valid however often a caller frees it.
        pin = GET_MODULE_HANDLE_PIN | GET_MODULE_HANDLE_FROM_ADDRESS
        self._kernel32("GetModuleHandleExW", pin, handle, make_buffer(8))
        return handle

    def symbol(self, handle: int, name: str) -> int | None:
        return call(self._get_proc_address, handle, name.encode()) or None
