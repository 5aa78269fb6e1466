"""What happens around each load of an extension module, and each library that Python code opens.

Every program of an enabled environment comes through here, some to probe for a library in a loop.
So each name is decided once, and nothing large is imported until a binary turns out to use CUDA.
"""

from __future__ import annotations

import os
import sys

from .._catalog.consumers import CONSUMERS, Consumer
from .._system import is_interruption
from .._target import debug
from .._target.filesystem import current_stamp
from .hook import import_own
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

# The packages that open libraries from C, where no hook sees it. Each loads a binary of its own as
# it is imported, which is the moment to preload for it.
_awaited = {consumer.module: consumer for consumer in CONSUMERS if consumer.opener}
_quick_check = QuickCheck(os.environ.get("LD_LIBRARY_PATH", ""))
_preloader: Preloader | None = None
_decided: dict[str | bytes, str | None] = {}  # for each name, the path to open in its place
_followed_up: set[str] = set()  # the names that `after_success` has seen
# For each name and caller that we could not help, what `_read_inputs()` gave at the time.
_hopeless: dict[tuple[str, str], object] = {}


def before(name: Name) -> str | None:
    """Load what a path or a bare name will need. Return a path to open in its place, or None."""
    if not sys.modules.keys().isdisjoint(_awaited):
        preload_imported()
    key = name if isinstance(name, (str, bytes)) else os.fspath(name)
    if key not in _decided:
        _decided[key] = _call_quietly(_decide, os.fsdecode(key))
    return _decided[key]


def _decide(name: str) -> str | None:
    # On Windows the directories that a program has added cannot be read, so the loader goes first.
    if sys.platform != "linux" or not _is_of_interest(name):
        return None
    for outcome in _preload(name, failed=False):
        # Unlike an alias, this works where memfd_create is refused.
        if outcome.rescue and outcome.need.soname == name != outcome.rescue.soname:
            return outcome.rescue.path
    return None


def after_failure(name: Name, error: Exception) -> bool:
    """Take a closer look at a load that has failed. Return whether it is worth another try."""
    if is_interruption(error):
        return False
    text = os.fsdecode(name)
    key, inputs = (text, _find_caller()), _read_inputs()
    if _hopeless.get(key) == inputs:
        return False
    if _call_quietly(_preload, text, True):
        return True
    _hopeless[key] = inputs
    return False


def after_success(name: Name) -> None:
    """On Windows, load what a library that has just been loaded will open by name."""
    text = os.fsdecode(name)
    if text not in _followed_up:
        _followed_up.add(text)
        if _is_of_interest(text):
            _preload(text, failed=False)


def preload_imported() -> None:
    """Load what the packages that are being imported will open from C."""
    for module, consumer in list(_awaited.items()):
        if module in sys.modules:
            _call_quietly(_preload_package, consumer)
            _awaited.pop(module, None)  # only now, so that another thread does not run ahead


def _preload_package(consumer: Consumer) -> None:
    _import_preloader().preload_package(consumer, _quick_check.is_driver_suspect)


def _call_quietly(call: Callable[..., T], *arguments: object) -> T | None:
    """Return the result of a call, or None after an error of ours, such as a wrong setting."""
    try:
        return call(*arguments)
    except Exception as error:
        if is_interruption(error):
            raise
        debug(f"cannot help: {error!r}")
        return None


def _read_inputs() -> object:
    """Return what changes when a program installs a wheel, or sets a path or a variable."""
    sites = [entry for entry in sys.path if str(entry).endswith("-packages")]
    variables = getattr(os.environ, "_data", os.environ)  # as bytes, which is far quicker
    return list(sys.path), list(map(current_stamp, sites)), dict(variables)


def _is_of_interest(name: str) -> bool:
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
