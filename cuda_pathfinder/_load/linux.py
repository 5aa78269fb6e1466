"""The Linux loader: dlopen, and what glibc reports about its own state."""

from __future__ import annotations

import os
from _io import FileIO

from .._model import LoaderPaths, cached_property
from .._system import attempt
from .._versions import parse_version
from . import Char, Loader, Text, Word, call_status, ffi, make_buffer, to_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

RTLD_DI_SERINFO, RTLD_DI_SERINFOSIZE = 4, 5
RTLD_DL_LINKMAP = 2
L_NAME, L_LD, L_NEXT, L_PREV = 8, 16, 24, 32  # offsets in `struct link_map`
HEAD_SIZE = 64 + 3 * 56  # the ELF header and three program headers, which no loader writes to

# The default directories that distributions build glibc with. `{}` is Debian's processor triplet.
DEFAULT_DIRECTORIES = (
    ("/lib/{}", "/usr/lib/{}", "/lib", "/usr/lib"),
    ("/lib64", "/usr/lib64"),
    ("/lib", "/usr/lib"),
    ("/usr/lib",),
)


class LinuxLoader(Loader):
    """Calls dlopen, and asks glibc for its search directories and its loaded libraries."""

    def __init__(self, library_path: str) -> None:
        self._program = ffi.dlopen(None, os.RTLD_LAZY)
        self._dlinfo = self.symbol(self._program, "dlinfo") or 0
        self._dladdr1 = self.symbol(self._program, "dladdr1")
        self._addresses: dict[str, int] = {}  # of each dynamic section, as of the last `mapped`
        if self._dladdr1:
            self.paths = self._ask_for_paths(self._dladdr1)
        else:  # musl does not report its directories. Its search starts with LD_LIBRARY_PATH too.
            entries = [entry for entry in library_path.split(":") if entry]
            self.paths = LoaderPaths(python=entries, variable=entries)

    def _ask_for_paths(self, dladdr1: int) -> LoaderPaths:
        """Return the loader's directories, grouped by where they come from.

        glibc gives only one flat list for each library, so the groups come from comparing lists.
        """

        def directories_at(address: int) -> list[str]:
            owner = make_buffer(32)
            call_status(dladdr1, address, make_buffer(32), owner, RTLD_DL_LINKMAP)
            return self._list_directories(to_number(owner.raw[:8]) or self._program)

        # `_ctypes` may be a file, or a part of libpython or of the program.
        for_python = directories_at(ffi._cast_addr)
        for_libc = directories_at(self.symbol(self._program, "gnu_get_libc_version") or 0)
        for_program = self._list_directories(self._program)
        # libc has no paths of its own. Its list has the program's RPATH twice: once for the object
        # that loaded it, and once for the executable. It lacks the program's RUNPATH.
        rpath_length = max(len(for_libc) - len(for_program), 0)
        defaults = _find_defaults(for_libc)
        end = -len(defaults) or None
        return LoaderPaths(
            python=for_python[:end],
            program_rpath=for_program[:rpath_length],
            variable=for_libc[2 * rpath_length : end],
            defaults=defaults,
            exact=True,
            glibc=parse_version((os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2]),
        )

    def _list_directories(self, handle: int) -> list[str]:
        """Return the directories that the loader searches for the links of a loaded object."""
        header = make_buffer(32)
        if call_status(self._dlinfo, handle, RTLD_DI_SERINFOSIZE, header):
            return []
        size, count = to_number(header.raw[:8]), to_number(header.raw[8:12])
        answer = make_buffer(size + -size % 4096)
        answer.raw = header.raw
        call_status(self._dlinfo, handle, RTLD_DI_SERINFO, answer)
        # A 16-byte header, a 16-byte entry for each directory, and their names in the same order.
        return os.fsdecode(answer[16 + 16 * count : size]).split("\0")[:count]

    def mapped(self) -> list[str]:
        # dl_iterate_phdr would run Python under the loader's lock, and so deadlock with a thread
        # that holds the GIL and calls dlopen. This walks the same list without that lock.
        first = self._program  # a handle is the address of its object's entry in that list
        entries: list[tuple[bytes, int]] = []
        previous, node = 0, first
        while node:
            if _read_word(node + L_PREV) != previous:  # another thread has just unloaded it
                entries, previous, node = [], 0, first
                continue
            entries.append((Text.from_address(node + L_NAME).value or b"", _read_word(node + L_LD)))
            previous, node = node, _read_word(node + L_NEXT)
        objects = {}
        for name, address in entries:
            if name.startswith(b"/"):
                objects[os.fsdecode(name)] = address
            elif b"/" in name or name.startswith(b"lib"):  # It is not the program or the vDSO.
                objects[os.fsdecode(_find_file_at(address) or name)] = address
        self._addresses = objects
        return list(objects)

    def generation(self) -> object:
        return self._count_loads()

    @cached_property
    def _count_loads(self) -> Callable[[], int]:
        """Return a function that gives the number of libraries that have ever been loaded.

        That function calls dl_iterate_phdr and stops it at the first object, whose fifth word holds
        the count. The GIL is kept and the callback runs no bytecode, so no other thread can run
        while glibc's lock is held.
        """
        from _operator import itemgetter

        fields = {"_flags_": ffi.FUNCFLAG_CDECL | ffi.FUNCFLAG_PYTHONAPI, "_restype_": Word}
        words = type("Words", (ffi._Pointer,), {"_type_": Word})
        iterate = type("Iterate", (ffi.CFuncPtr,), fields)(
            self.symbol(self._program, "dl_iterate_phdr")
        )
        try:
            fifth = type("Fifth", (ffi.CFuncPtr,), {**fields, "_argtypes_": [words]})(itemgetter(4))
        except (MemoryError, RuntimeError):  # a callback needs memory that SELinux may deny
            return lambda: len(self.mapped())
        return lambda: iterate(fifth, None) & 0xFFFFFFFF

    def head(self, path: str) -> bytes:
        address, info = self._addresses.get(path), make_buffer(32)
        dladdr = self.symbol(self._program, "dladdr")
        if not (address and dladdr and call_status(dladdr, address, info)):
            return b""
        base = to_number(info.raw[8:16])
        return bytes((Char * HEAD_SIZE).from_address(base))

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        # RTLD_NODELETE keeps the handle valid however often a caller closes it.
        mode = os.RTLD_NOW | os.RTLD_NODELETE
        if deep:
            mode |= getattr(os, "RTLD_DEEPBIND", 0)
        if only_if_loaded:
            mode |= os.RTLD_NOLOAD
        try:
            handle: int = ffi.dlopen(path, mode)
        except UnicodeDecodeError as error:  # the loader's message holds a path that is not UTF-8
            raise OSError(os.fsdecode(error.object)) from None
        return handle

    def add_alias(self, name: str, path: str) -> None:
        from .alias import load_alias

        load_alias(self, name, path)

    def symbol(self, handle: int, name: str) -> int | None:
        address = attempt(ffi.dlsym, handle, name)
        return None if isinstance(address, OSError) else address or None


def _read_word(address: int) -> int:
    return Word.from_address(address).value or 0


def _find_file_at(address: int) -> bytes:
    """Return the file that /proc shows at an address, for a library with a relative name."""
    regions = attempt(_read_regions)
    if isinstance(regions, OSError):
        return b""
    for region in regions:
        span, *fields = region.split(None, 5)
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return b"".join(fields[4:]).partition(b" (deleted)")[0]
    return b""


def _read_regions() -> list[bytes]:
    with FileIO("/proc/self/maps") as file:
        return file.readall().splitlines()


def _find_defaults(directories: list[str]) -> list[str]:
    """Return the default directories at the end of one of the loader's lists."""
    triplet = directories[-3].rpartition("/")[2] if len(directories) > 3 else ""
    for pattern in DEFAULT_DIRECTORIES:
        defaults = [directory.format(triplet) for directory in pattern]
        if directories[-len(defaults) :] == defaults:
            return defaults
    return []
