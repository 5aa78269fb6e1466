"""Runs around each load of an extension module, or of a library that Python code opens.

Every program in an enabled environment passes through here, and some probe for a library in a loop.
So each name is decided only once, and the search is not imported until a binary turns out to use
CUDA.
"""

from __future__ import annotations

import os
import sys

from .._system import is_interruption
from .._target.filesystem import read_current_stamp
from .hook import PACKAGES_THAT_OPEN_FROM_C, ignore_own_error, import_own
from .programs.quick_check import QuickCheck, may_be_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import TypeVar

    from .preloader import Preloader
    from .programs import Outcome

    T = TypeVar("T")
    Name = str | bytes | os.PathLike[str]

# Each of these packages loads a binary of its own on import, which is the moment to preload for it.
_pending_packages = set(PACKAGES_THAT_OPEN_FROM_C)
_quick_check = QuickCheck(os.environ.get("LD_LIBRARY_PATH", ""))
_preloader: Preloader | None = None  # It is imported on first use.
_replacements: dict[str | bytes, str | None] = {}  # For each name, a path to open instead.
_finished: set[str] = set()  # The names that `finish_load` has seen.
# For each name and caller that we could not help, what `_read_inputs()` gave at the time.
_failed_repairs: dict[tuple[str, str], object] = {}


def prepare_load(name: Name) -> str | None:
    """Preload what a path or a library name needs. Return a path to open instead, or None."""
    if not sys.modules.keys().isdisjoint(_pending_packages):
        preload_for_imported_packages()
    key = name if isinstance(name, (str, bytes)) else os.fspath(name)
    if key not in _replacements:
        _replacements[key] = _call_ignoring_own_errors(_preload_and_replace, os.fsdecode(key))
    return _replacements[key]


def _preload_and_replace(name: str) -> str | None:
    # Windows does not tell which DLL directories a program has added, so we wait for a failure.
    if sys.platform != "linux" or not _may_need_help(name):
        return None
    for outcome in _preload(name, failed=False):
        # Unlike an alias, opening the path works even where memfd_create is refused.
        if outcome.rescue and outcome.need.soname == name != outcome.rescue.soname:
            return outcome.rescue.path
    return None


def repair_failed_load(name: Name, error: Exception) -> bool:
    """Examine a failed load in full, and preload for it. Return whether to try it again."""
    if is_interruption(error):
        return False
    text = os.fsdecode(name)
    key, inputs = (text, _find_caller()), _read_inputs()
    if _failed_repairs.get(key) == inputs:
        return False
    if _call_ignoring_own_errors(_preload, text, True):
        return True
    _failed_repairs[key] = inputs
    return False


def finish_load(name: Name) -> None:
    """On Windows, load what a library that has just been loaded will open by name."""
    text = os.fsdecode(name)
    if text not in _finished:
        _finished.add(text)
        if _may_need_help(text):
            _preload(text, failed=False)


def preload_for_imported_packages() -> None:
    """Preload the libraries that known packages, imported by now, will open from C."""
    for module in sorted(_pending_packages):
        if module in sys.modules:
            _call_ignoring_own_errors(_preload_package, module)
            _pending_packages.discard(module)  # Any earlier, another thread could run ahead.


def _preload_package(module: str) -> None:
    _import_preloader().preload_package(module, _quick_check.is_driver_suspect)


def _call_ignoring_own_errors(call: Callable[..., T], *arguments: object) -> T | None:
    """Return the result of a call, or None after an error of ours, such as a wrong setting."""
    try:
        return call(*arguments)
    except Exception as error:
        ignore_own_error(error)
        return None


def _read_inputs() -> object:
    """Return a value that changes with sys.path, the variables and the installed wheels."""
    sites = [entry for entry in sys.path if str(entry).endswith("-packages")]
    variables = getattr(os.environ, "_data", os.environ)  # Undecoded bytes are far quicker.
    return list(sys.path), list(map(read_current_stamp, sites)), dict(variables)


def _may_need_help(name: str) -> bool:
    filename = os.path.basename(name)
    if filename == name or sys.platform == "win32":
        return may_be_cuda(filename) or _quick_check.is_driver_suspect
    if _preloader and _preloader.has_covered(name):
        return False
    return _quick_check.may_use_cuda(name)


def _preload(name: str, failed: bool) -> list[Outcome]:
    if os.path.basename(name) != name:
        return _import_preloader().preload_file(name, failed)
    if sys.platform == "win32" and "." not in name:
        name += ".dll"
    return _import_preloader().preload_name(name, _find_caller(), failed)


def _find_caller() -> str:
    """Return the file of the code that is opening a library."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("cuda_pathfinder", "ctypes", "cffi"):
            return frame.f_code.co_filename
        frame = frame.f_back
    return ""


def _import_preloader() -> Preloader:
    global _preloader
    if _preloader is None:
        _preloader = import_own("integrations.preloader", "_ctypes").the_preloader
    return _preloader
