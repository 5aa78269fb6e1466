"""Has every Python that gets our PYTHONPATH write a log, and makes an Observation of the logs."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .child import ALIAS, BOOTSTRAP
from .errors import ErrorReader, read_errors
from .loader_log import LoaderLog, Sightings
from .observation import Gap, Observation, PythonProcess

if sys.platform == "linux":
    import fcntl

# Any Python can run this, even Python 2.
SITECUSTOMIZE = """\
import sys

sys.path[:] = [entry for entry in sys.path if entry != {directory!a}]
try:
    if sys.version_info >= (3, 8):
        {bootstrap}
        from {package}._tool.observe.child.watched import start

        start({directory!a})
except Exception:  # the program runs, watched or not
    pass

# This module hides the environment's own sitecustomize, which must still run.
this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, this)
"""


class Recorder:
    """A new directory with a sitecustomize module, and the logs that Pythons write beside it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.seen = Sightings()
        self._logs: dict[Path, LoaderLog] = {}  # those of the processes that still run
        directory.mkdir()
        self.module = directory / "sitecustomize.py"
        self.module.write_text(
            SITECUSTOMIZE.format(directory=str(directory), bootstrap=BOOTSTRAP, package=ALIAS)
        )

    def make_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Return the variables with which a process and the Pythons under it are recorded."""
        entries = filter(None, [str(self.directory), environ.get("PYTHONPATH")])
        return {"PYTHONPATH": os.pathsep.join(entries)}

    def add_python(self, pid: int, python: PythonProcess) -> None:
        """Give an empty log to a Python that has none. One that is just starting will fill it."""
        path = self.directory / f"log.{pid}"
        path.touch()
        self._logs.setdefault(path, LoaderLog(path, self.seen, python))

    def read_logs(self) -> None:
        """Read what is new in the logs, and delete those that nobody writes to any more."""
        for path in sorted(self.directory.glob("log.*"), key=_get_pid):
            log = self._logs.setdefault(path, LoaderLog(path, self.seen))
            # Neither a cleaner of temporary files nor a full disk may end the user's job.
            with suppress(OSError, SyntaxError):
                has_ended = _has_ended(path)
                log.read()
                if has_ended:
                    self._logs.pop(path).finish()
                    path.unlink()

    def observe(self, status: int | None, output: ErrorReader) -> Observation:
        """Return all that was seen of a program that has ended with a status and some output."""
        seen, errors = self.seen, output.finish()
        self.read_logs()
        for log in self._logs.values():
            log.finish()
        # A program may catch the loader's error, and print nothing of it.
        known = {(error.message, error.subject) for error in errors}
        unprinted = read_errors("\n".join(seen.loader_errors))
        return Observation(
            status,
            (*errors, *(new for new in unprinted if (new.message, new.subject) not in known)),
            tuple(seen.loaded.values()),
            tuple(seen.missing),
            tuple(seen.files),
            seen.list_pythons(),
            frozenset(seen.gaps if seen.pythons else {*seen.gaps, Gap.NO_LOADER_LOG}),
            ending=output.read_ending(),
            complaints=output.read_complaints(),
        )


def _get_pid(log: Path) -> int:
    return int(log.suffix[1:])


def _has_ended(log: Path) -> bool:
    """Return whether the process of a log has ended, and all its forks, which share its lock."""
    if sys.platform != "linux" or os.path.exists(f"/proc/{_get_pid(log)}"):
        return False
    with log.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
