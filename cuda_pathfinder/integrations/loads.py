"""What happens around each load of an extension module, and each library that Python code opens.

Every program of an enabled environment comes through here, so nothing large is imported until a
binary turns out to use CUDA, and no error of ours is ever passed on.
"""

from __future__ import annotations

import os
import sys

from .. import _process
from .._catalog.consumers import CONSUMERS, Consumer
from .._machine import this_machine
from .._search import glance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import TypeVar

    from .._features.serving import Server
    from .._program import Outcome

    T = TypeVar("T")

# The packages that open libraries from C, where no hook sees it. Each loads a binary of its own as
# it is imported, which is the moment to serve it.
_awaited = [consumer for consumer in CONSUMERS if consumer.opener]
_server: Server | None = None


def load(target: str, open_it: Callable[[str], T]) -> T:
    """Open a path or a bare name, with our help before if it needs any, and after if it fails."""
    serve_imported()
    # On Windows the directories that a program has added are a secret, so the loader goes first.
    if sys.platform == "linux" and _is_of_interest(target):
        for outcome in _help(target, failed=False):
            if outcome.rescue and outcome.need.soname == target == "libcuda.so":
                target = outcome.rescue.path  # which is no soname, so nothing loaded matches it
    try:
        result = open_it(target)
    except (ImportError, OSError):
        if not _help(target, failed=True):
            raise
    else:
        if sys.platform == "win32" and _is_of_interest(target):
            _help(target, failed=False)
        return result
    return open_it(target)


def serve_imported() -> None:
    for consumer in list(_awaited):
        if consumer.module in sys.modules:
            _serve_package(consumer)


def _serve_package(consumer: Consumer) -> None:
    _quietly(lambda server: server.serve_package(consumer))
    try:
        _awaited.remove(consumer)  # only now, so that another thread does not run ahead
    except ValueError:  # that thread has done so
        pass


def _is_of_interest(target: str) -> bool:
    try:
        name = os.path.basename(target)
        if name == target or sys.platform == "win32":
            return glance.may_be_cuda(name)
        if _server and os.path.realpath(target) in _server.seen_to:
            return False
        return glance.may_use_cuda(target)
    except Exception as error:  # the program's tests may have replaced `open`, say
        _mention(error)
        return False


def _help(target: str, failed: bool) -> list[Outcome]:
    if os.path.basename(target) != target:
        return _quietly(lambda server: server.serve_file(os.path.abspath(target), failed))
    name = target if "." in target or sys.platform != "win32" else f"{target}.dll"
    return _quietly(lambda server: server.serve_name(name, _caller(), failed))


def _caller() -> str:
    """The file of the code that is opening a library."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("cuda_pathfinder", "ctypes", "cffi"):
            return frame.f_code.co_filename
        frame = frame.f_back
    return ""


def _quietly(serve: Callable[[Server], list[Outcome]]) -> list[Outcome]:
    global _server
    try:
        if _server is None:
            with _process.import_lock:
                from .._features.serving import Server
            _server = Server(_process.finder())
        return serve(_server)
    except Exception as error:  # a wrong setting, say, which is no reason to stop the program
        _mention(error)
        return []


def _mention(error: Exception) -> None:
    if this_machine().is_debugging() and sys.stderr:
        print(f"cuda_pathfinder: cannot help: {error!r}", file=sys.stderr)
