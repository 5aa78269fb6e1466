"""A temporary directory for other people's code to run in, and the processes that run there.

Neither outlives this process, however it ends: see `janitor`, and on Windows `windows_job`.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, MutableMapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._target import Interpreter
from cuda_pathfinder._target.filesystem import absolute

from . import janitor
from .windows_job import Job

LONGEST_OUTPUT = 1 << 16
# The variables that name where code is looked for. One that names where to write, such as LOG_DIR,
# must stay relative, so that it leads into the scratch directory.
SEARCH_VARIABLE = re.compile(
    r"(LD_LIBRARY_|LIBRARY_|PYTHON|C)?PATH|CU(?!.*CACHE)\w+_(PATH|HOME|ROOT|PIN_\w+)"
)


class Scratch(AbstractContextManager["Scratch"]):
    """A private directory and the processes that were started for it, one at a time."""

    def __init__(self) -> None:
        self.path = _make_directory()
        self.work = self.path / "work"  # the working directory for the processes
        self.work.mkdir()
        self.marker = {janitor.MARKER: str(self.path)}
        self._process: subprocess.Popen[bytes] | None = None
        self._job = Job() if sys.platform == "win32" else None
        self._janitor: Any = None
        # A frozen or embedded Python cannot run the script.
        if not self._job and (python := Interpreter.current().executable):
            command = [python, "-I", "-S", janitor.__file__, str(self.path), str(os.getpid())]
            self._janitor = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(
        self, command: list[str], environ: Mapping[str, str], **options: Any
    ) -> subprocess.Popen[Any]:
        """Start a process, with the options of `subprocess.Popen`."""
        start = self._job.start if self._job else subprocess.Popen
        self._process = process = start(command, env={**environ, **self.marker}, **options)
        self._tell_janitor(process.pid)
        return process

    def read_end(self, name: str) -> str:
        """Return the end of a file in this directory that has a process's output, or ""."""
        with suppress(OSError), (self.path / name).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - LONGEST_OUTPUT, 0))
            return file.read(LONGEST_OUTPUT).decode(errors="replace")
        return ""

    def kill(self) -> None:
        """End the process and all that it has started."""
        process, self._process = self._process, None
        if self._job:
            self._job.kill()
        if process:
            janitor.kill_processes(str(self.path), process.pid)
            self._tell_janitor(0)
            process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(janitor.SECONDS_TO_END)

    def close(self) -> None:
        """End the processes, and remove the directory."""
        self.kill()
        self.release()

    def release(self) -> None:
        """Remove the directory, and leave the processes running."""
        shutil.rmtree(self.path, ignore_errors=True)
        if self._job:
            self._job.release()
        if self._janitor:
            with self._janitor:
                self._janitor.kill()
        self._job = self._janitor = self._process = None

    def _tell_janitor(self, group: int) -> None:
        with suppress(OSError, ValueError):
            if self._janitor:
                self._janitor.stdin.write(b"%d\n" % group)


def _make_directory() -> Path:
    for parent in None, "/dev/shm":  # a read-only container can write only to the second
        with suppress(OSError):
            return Path(tempfile.mkdtemp(prefix="cuda-pathfinder-", dir=parent)).resolve()
    raise PathfinderError("there is no temporary directory to run Python in. Name one in TMPDIR")


def anchor_search_paths(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the search paths that have relative entries, with those entries made absolute."""
    anchored = {}
    for name, value in environ.items():
        if value and SEARCH_VARIABLE.fullmatch(name):
            anchored[name] = os.pathsep.join(map(_anchor, value.split(os.pathsep)))
    return {name: value for name, value in anchored.items() if value != environ[name]}


def _anchor(entry: str) -> str:
    """Return an entry from the root. An empty one stands for the current directory."""
    is_relative = not os.path.isabs(entry) and os.path.exists(entry or os.curdir)
    return absolute(entry or os.curdir) if is_relative else entry


def undo_changes(
    environ: MutableMapping[str, str], changes: Mapping[str, str], before: Mapping[str, str]
) -> None:
    """Take our changes back out of some variables, except where other code has set one since."""
    for name in [name for name in changes if environ.get(name) == changes[name]]:
        del environ[name]
        if name in before:
            environ[name] = before[name]
