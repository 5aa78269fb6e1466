"""What a program was seen to do. It is plain data, and the same from each of three sources.

| Source | Call |
|---|---|
| A command | `watch.watch_command(command)` |
| A running process | `running.observe_process(pid)` |
| A trial import | `Runner.wait_for(program).observation` |
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from .errors import Error

# Where the loader got a library's path from. "path" means that the program gave the path itself.
Why = Literal[
    "LD_PRELOAD", "LD_LIBRARY_PATH", "RPATH", "RUNPATH", "ld.so.cache", "default directory",
    "path", "unknown",
]  # fmt: skip


@dataclass(frozen=True)
class LoadedLibrary:
    """A CUDA library that the loader took, even if a missing symbol then made the load fail."""

    name: str  # the file name that was asked for
    path: str
    needed_by: str | None = None  # the binary that asked, or the Python file that called ctypes
    why: Why = "unknown"
    is_replaced: bool = False  # the file of a running process has been replaced or deleted since


@dataclass(frozen=True)
class MissingLibrary:
    """A CUDA library that a process asked for in vain, and loaded no other file of afterwards."""

    name: str
    needed_by: str | None = None
    directory: str = ""  # where the program has given a whole path, so that there was no search
    is_last: bool = False  # the process loaded no binary of any package after this


@dataclass(frozen=True)
class PythonProcess:
    """A Python that ran. Processes that agree in all of this are listed once."""

    executable: str  # that of its virtual environment, if it has one
    directory: str
    # The variables that bear on CUDA, with what its own code has set.
    variables: Mapping[str, str] = field(hash=False)


class Gap(Enum):
    """Something that could not be seen."""

    # A native program, a Python under -I, -S or -E or with a PYTHONPATH of its own, or any process
    # on Windows or musl. Its failed look-ups are unknown, and a brief load may have been missed.
    NO_LOADER_LOG = "no-loader-log"
    # A process has asked for libraries faster than its log could be read.
    LOG_CUT_SHORT = "log-cut-short"
    # It was running already, so only what it has loaded now is known, and none of its output.
    STARTED_EARLIER = "started-earlier"


@dataclass(frozen=True)
class Observation:
    """What a process, and all the processes under it, were seen to do."""

    status: int | None = None  # negative for a signal; None if it has not ended
    errors: tuple[Error, ...] = ()  # a program that works may print some too
    loaded: tuple[LoadedLibrary, ...] = ()
    not_found: tuple[MissingLibrary, ...] = ()
    files: tuple[str, ...] = ()  # every binary that the loader opened, CUDA's or not, sound or not
    pythons: tuple[PythonProcess, ...] = ()  # the one that did the most with CUDA comes first
    gaps: frozenset[Gap] = frozenset()
    root: str = ""  # what to put before each path, if the process sees other files than we do
    ending: tuple[str, ...] = ()  # the last exceptions in its error output, or else the last line
    complaints: frozenset[str] = frozenset()  # the last lines there that tell of any failure
