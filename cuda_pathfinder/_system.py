"""Calls to the operating system, made so that the program around us neither sees nor feels them."""

from __future__ import annotations

import os
import sys
from _thread import allocate_lock, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import TypeVar

    T = TypeVar("T")
    calls = os
else:
    # The C module behind `os`. A program's tests mock `os.stat` and `open`, and count the calls.
    calls = sys.modules[os.name]

# Seconds to wait for a directory that may be on a dead network mount, and for each further one.
FIRST_PATIENCE, FURTHER_PATIENCE = 2.0, 0.1

_silent: set[str] = set()  # the paths for which a thread is still waiting


def attempt(call: Callable[..., T], *arguments: object) -> T | OSError:
    """Return the result of a call, or the OSError that the system has refused it with."""
    try:
        return call(*arguments)
    except (OSError, ValueError) as error:
        # Nearly always the call itself has raised it, with no frame of a handler after ours.
        is_plain = getattr(error, "errno", 0) and not getattr(error.__traceback__, "tb_next", None)
        if not is_plain and is_interruption(error):
            raise
        if isinstance(error, ValueError):  # the path holds a NUL
            return FileNotFoundError()
        return error.with_traceback(None)


def answers_in_time(path: str) -> bool:
    """Return whether the system answers for a path. A thread asks, since nothing stops the call."""
    if path in _silent:
        return False
    seconds, answered = FURTHER_PATIENCE if _silent else FIRST_PATIENCE, allocate_lock()

    def ask() -> None:
        attempt(calls.stat, path)
        _silent.discard(path)
        answered.release()

    answered.acquire()
    _silent.add(path)
    try:
        start_new_thread(ask, ())
    except RuntimeError:  # no thread is to be had
        ask()
    return answered.acquire(timeout=seconds)


def is_interruption(error: BaseException) -> bool:
    """Return whether an exception is the program's own, which has only arrived in our code.

    It comes from a signal handler or a debugger, or another thread has sent it to this one.
    """
    if isinstance(error, TimeoutError) and error.errno is None:
        return True
    frames, entry = [], error.__traceback__
    while entry:
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    if any(map(_is_a_handler, frames[1:], frames)):
        return True
    has_a_foreign_class = type(error).__module__ != "builtins" and not _is_ours(type(error))
    return has_a_foreign_class and all(map(_is_ours, frames))


def _is_a_handler(frame: FrameType, caller: FrameType) -> bool:
    """Return whether a frame was handed the frame that it interrupts, or is a signal's handler."""
    if _is_ours(frame):
        return False
    for value in frame.f_locals.values():
        if value is caller or (type(value) is tuple and any(each is caller for each in value)):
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
