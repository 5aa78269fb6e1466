"""The directory that holds a fix's saved state, and the lock that lets one fix run at a time."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from .processes import stop_installers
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
        self.is_locked = False  # by this object
        self._lock: IO[bytes] | None = None

    def has_journal(self) -> bool:
        """Return whether a fix has saved the state, and has been neither kept nor undone."""
        return os.path.exists(self.path / JOURNAL)

    def try_lock(self) -> bool:
        """Take the lock, or return False if another process has it. It ends with its holder."""
        self.path.mkdir(mode=0o700, exist_ok=True)  # a saved manifest may hold a password
        self._lock = (self.path / "lock").open("ab")
        with suppress(BlockingIOError, PermissionError, FileNotFoundError):
            if sys.platform == "win32":
                msvcrt.locking(self._lock.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted this file since we opened it.
            self.is_locked = os.path.samestat(
                os.fstat(self._lock.fileno()), os.stat(self._lock.name)
            )
        if not self.is_locked:
            self.unlock()
        return self.is_locked

    def unlock(self) -> None:
        """Release the lock."""
        if self._lock:
            self._lock.close()

    def start(self) -> SavedState:
        """Return an empty state, and make the directory a program that undoes the fix."""
        shutil.rmtree(self.path / "files", ignore_errors=True)  # left by a fix that was killed
        (self.path / "undo").mkdir(exist_ok=True)
        for module in Path(__file__).parent.glob("*.py"):
            shutil.copyfile(module, self.path / "undo" / module.name)
        (self.path / "__main__.py").write_text(MAIN, "ascii")
        (self.path / ".gitignore").write_text("*\n", "ascii")
        return SavedState(directory=str(self.path))

    def undo(self) -> str:
        """Stop the installer, restore the saved state, and return a message on the result."""
        stop_installers(self.path)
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
        is_spent = self.is_locked and not self.has_journal()
        if is_spent:
            shutil.rmtree(self.path, ignore_errors=True)
        self.unlock()
        if is_spent and sys.platform == "win32":  # which could not delete the open lock file
            shutil.rmtree(self.path, ignore_errors=True)


def main(directory: str) -> None:
    """Undo an unfinished fix. This runs as `python DIRECTORY`."""
    store = Store(Path(directory).resolve())
    if not (store.has_journal() and store.try_lock()):
        sys.exit("There is nothing to undo: the fix has ended, or is still running.")
    print(store.undo())
    store.close()
