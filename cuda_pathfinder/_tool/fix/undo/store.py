"""The directory that holds a fix's saved state, and the lock that lets one fix run at a time."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from .saved_state import JOURNAL, SavedState

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

MAIN = "import sys\nfrom undo.store import main\nmain(sys.path[0])\n"


class Store:
    """A directory that exists only while a fix runs, or after one was left unfinished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: IO[bytes] | None = None  # the locked file, while this object has the lock

    def has_journal(self) -> bool:
        """Return whether a fix has saved the state, and has been neither kept nor undone."""
        return os.path.exists(self.path / JOURNAL)

    def try_lock(self) -> bool:
        """Make sure that we hold the lock, or return False if another process has it."""
        if self._lock:
            return True
        self.path.mkdir(mode=0o700, exist_ok=True)  # a saved manifest may hold a password
        file = (self.path / "lock").open("ab")
        with suppress(BlockingIOError, PermissionError, FileNotFoundError):
            if sys.platform == "win32":
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted this file since we opened it.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(file.name)):
                self._lock = file
                return True
        file.close()
        return False

    def list_lock_descriptors(self) -> list[int]:
        """Return what an installer must inherit in order to hold the lock for as long as it lives.

        So nothing is restored under an installer that has outlived a killed fix. On Windows, none
        can, since it is in a job that ends when we do.
        """
        return [self._lock.fileno()] if self._lock and sys.platform != "win32" else []

    def prepare(self) -> None:
        """Clear the directory of saved files, and make it a program that undoes the fix."""
        shutil.rmtree(self.path / "files", ignore_errors=True)  # left by a fix that was killed
        (self.path / "undo").mkdir(exist_ok=True)
        for module in Path(__file__).parent.glob("*.py"):
            shutil.copyfile(module, self.path / "undo" / module.name)
        (self.path / "__main__.py").write_text(MAIN, "ascii")
        (self.path / ".gitignore").write_text("*\n", "ascii")

    def undo(self) -> str:
        """Restore the saved state, and return a message on the result."""
        notes = SavedState.load(self.path).restore()
        (self.path / JOURNAL).unlink()
        if notes:
            return "\n  ".join(["the fix was undone, with these exceptions:", *notes])
        return "the environment was put back as it was"

    def commit(self) -> None:
        """Make the environment's present state the lasting one, by deleting the journal."""
        if not self.has_journal():
            return
        if sys.platform == "linux" and self._lock:
            # Otherwise a power cut could lose the new files, and the way back with them.
            ctypes.CDLL(None).syncfs(self._lock.fileno())
        (self.path / JOURNAL).unlink()

    def close(self) -> None:
        """Release the lock, and remove the directory unless it is needed to undo a fix."""
        if not self._lock:
            return
        is_spent = not self.has_journal()
        if is_spent:
            shutil.rmtree(self.path, ignore_errors=True)
        self._lock.close()
        if is_spent and sys.platform == "win32":  # which could not delete the open lock file
            shutil.rmtree(self.path, ignore_errors=True)


def main(directory: str) -> None:
    """Undo an unfinished fix. This runs as `python DIRECTORY`."""
    store = Store(Path(directory).resolve())
    if not (store.has_journal() and store.try_lock()):
        sys.exit("There is nothing to undo: the fix has ended, or is still running.")
    print(store.undo())
    store.close()
