"""Calls to the operating system that do not disturb the program around us."""

from __future__ import annotations

import os
import sys
from _thread import allocate_lock, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from ._types import T

    calls = os
else:
    # This is the C module behind `os`. A program's tests may mock `os.stat` or `open` and count
    # the calls, and ours must neither reach those mocks nor be counted.
    calls = sys.modules[os.name]

# Seconds to wait for a directory that may be on a dead network mount, and for each one after that.
FIRST_TIMEOUT, FURTHER_TIMEOUT = 2.0, 0.1

_silent: set[str] = set()  # the paths for which a thread is still waiting


def attempt(call: Callable[..., T], *arguments: object) -> T | OSError:
    """Return the result of a call, or the OSError that it failed with.

    An exception that the program itself has raised meanwhile, from a signal handler for example, is
    not ours to swallow, and is raised again.
    """
    try:
        return call(*arguments)
    except (OSError, ValueError) as error:
        # The usual case is cheap to recognise: the system call failed, with no frame below ours.
        is_from_system = getattr(error, "errno", 0) and not getattr(
            error.__traceback__, "tb_next", None
        )
        if not is_from_system and is_interruption(error):
            raise
        if isinstance(error, ValueError):  # the path holds a NUL
            return FileNotFoundError()
        return error.with_traceback(None)


def is_responsive(path: str) -> bool:
    """Return False if looking at a path hangs, as it does on a dead network mount.

    Such a call cannot be interrupted, so a thread makes it.
    """
    if path in _silent:
        return False
    seconds, answered = FURTHER_TIMEOUT if _silent else FIRST_TIMEOUT, allocate_lock()

    def ask() -> None:
        attempt(calls.stat, path)
        _silent.discard(path)
        answered.release()

    answered.acquire()
    _silent.add(path)
    try:
        start_new_thread(ask, ())
    except RuntimeError:  # the process may not start a thread
        ask()
    return answered.acquire(timeout=seconds)


def is_interruption(error: BaseException) -> bool:
    """Return whether an exception is the program's own, and merely passed through our code.

    Such an exception comes from a signal handler or a debugger, or was sent by another thread.
    """
    if isinstance(error, TimeoutError) and error.errno is None:
        return True
    frames, entry = [], error.__traceback__
    while entry:
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    if any(map(_is_handler, frames[1:], frames)):
        return True
    has_foreign_class = type(error).__module__ != "builtins" and not _is_ours(type(error))
    return has_foreign_class and all(map(_is_ours, frames))


def _is_handler(frame: FrameType, caller: FrameType) -> bool:
    """Return whether a frame runs a signal handler or a trace function.

    Both are given the frame that they interrupt as an argument.
    """
    if _is_ours(frame):
        return False
    for value in frame.f_locals.values():
        if value is caller or (
            type(value) is tuple and any(argument is caller for argument in value)
        ):
            return True
    signals = sys.modules.get("_signal")
    handlers = map(signals.getsignal, signals.valid_signals()) if signals else ()
    return any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers)


def _is_ours(code: FrameType | type) -> bool:
    module = code.__module__ if isinstance(code, type) else code.f_globals.get("__name__")
    return is_our_module(module)


def is_our_module(name: object) -> bool:
    """Return whether a module is a part of this package, under whatever name that is vendored."""
    return f"{name}.".startswith(f"{__package__}.")


def locate_module(name: str) -> tuple[str, list[str]] | None:
    """Return a top-level module's file and a package's directories, or None if it is absent."""
    from importlib.util import find_spec

    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None
    return (spec.origin or "", list(spec.submodule_search_locations or ())) if spec else None
