"""What a Python must know in order to start itself again. This may run on Python 3.8.

The loader reads its variables only as a process starts. So both `run` and the watcher of a command
have a Python execute itself again, with other variables, before its program begins.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys


def can_restart() -> bool:
    """Return whether this is an ordinary Python process on Linux whose program has not begun."""
    if sys.platform != "linux" or sys.flags.no_site:  # under -S, the program itself runs `site`
        return False
    try:  # This changes nothing, and it fails in a subinterpreter.
        _signal.signal(_signal.SIGPIPE, _signal.getsignal(_signal.SIGPIPE))
    except ValueError:
        return False
    return os.path.samefile("/proc/self/exe", sys.executable)  # an embedded Python is another file


def read_entries(path: str) -> list[str]:
    """Return the entries of a file of /proc that has a NUL after each."""
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def read_initial_variables(pid: int | str = "self") -> dict[str, str]:
    """Return the variables that a process has started with, or raise OSError."""
    entries = [entry.partition("=") for entry in read_entries(f"/proc/{pid}/environ")]
    return {name: value for name, sign, value in entries if name and sign}
