"""Runs around each load of an extension module, or of a library that Python code opens.

Every program in an enabled environment passes through here, and some probe for a library in a loop.
So each name is decided only once, and the search is not imported until a binary turns out to use
CUDA.
"""

from __future__ import annotations

import os
import sys

from .._system import is_interruption
from .._target.filesystem import FileSystem, absolute, read_current_stamp
from .hook import PACKAGES_THAT_OPEN_FROM_C, call_safely
from .programs.quick_check import QuickCheck, may_be_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    Name = str | bytes | os.PathLike[str]

covered: set[str] = set()  # The real paths of the binaries that the preloader has served.
# Each of these packages loads a binary of its own on import, which is the moment to preload for it.
_pending_packages = set(PACKAGES_THAT_OPEN_FROM_C)
_quick_check = QuickCheck(os.environ.get("LD_LIBRARY_PATH", ""))
_replacements: dict[str | bytes, str | None] = {}  # For each name seen, a path to open instead.
# For each name and caller that we could not help, what `_read_inputs()` gave at the time.
_failed_repairs: dict[tuple[str, str], object] = {}


def prepare_load(name: Name) -> str | None:
    """Preload what a path or a library name needs. Return a path to open instead, or None."""
    if not sys.modules.keys().isdisjoint(_pending_packages):
        preload_for_imported_packages()
    # Windows does not tell which DLL directories a program has added, so we wait for the result.
    return preload_once(name) if sys.platform == "linux" else None


def preload_once(name: Name) -> str | None:
    """Preload what a binary needs, the first time only. Return a path to open instead, or None.

    On Windows the binary has just been loaded, and may still need what it will open by name.
    """
    key = os.fspath(name)
    if key not in _replacements:
        _replacements[key] = _preload_and_replace(os.fsdecode(key))
    return _replacements[key]


def _preload_and_replace(name: str) -> str | None:
    if not _may_need_help(name):
        return None
    for outcome in call_safely("preloader", "preload_binary", name, _find_caller(), False) or ():
        # Unlike an alias, opening the path works even where memfd_create is refused.
        if outcome.rescue and outcome.need.soname == name != outcome.rescue.soname:
            return str(outcome.rescue.path)
    return None


def repair_failed_load(name: Name, error: Exception) -> bool:
    """Examine a failed load in full, and preload for it. Return whether to try it again."""
    if is_interruption(error):
        return False
    key, inputs = (os.fsdecode(name), _find_caller()), _read_inputs()
    if _failed_repairs.get(key) == inputs:
        return False
    if call_safely("preloader", "preload_binary", *key, True):
        return True
    _failed_repairs[key] = inputs
    return False


def preload_for_imported_packages() -> None:
    """Preload the libraries that known packages, imported by now, will open from C."""
    for module in sorted(_pending_packages):
        if module in sys.modules:
            call_safely("preloader", "preload_package", module, _quick_check.is_driver_suspect)
            _pending_packages.discard(module)  # Any earlier, another thread could run ahead.


def _read_inputs() -> object:
    """Return a value that changes with sys.path, the variables and the installed wheels."""
    sites = [entry for entry in sys.path if str(entry).endswith("-packages")]
    variables = getattr(os.environ, "_data", os.environ)  # Undecoded bytes are far quicker.
    return list(sys.path), list(map(read_current_stamp, sites)), dict(variables)


def _may_need_help(name: str) -> bool:
    filename = os.path.basename(name)
    if filename == name or sys.platform == "win32":
        return may_be_cuda(filename) or _quick_check.is_driver_suspect
    if covered and FileSystem().real(absolute(name)) in covered:
        return False
    return _quick_check.may_use_cuda(name)


def _find_caller() -> str:
    """Return the file of the code that is opening a library."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("cuda_pathfinder", "ctypes", "cffi"):
            return frame.f_code.co_filename
        frame = frame.f_back
    return ""
