"""Makes a series of changes to an environment happen whole or not at all.

    with open_transaction(target, tell) as transaction:  # takes the environment's lock
        transaction.save(target, plan)                   # before each round of commands
        transaction.run(words, environ, show)
        transaction.commit()

Leaving the block without `commit`, by a return, an exception or a signal, stops the installer and
restores the environment. After kill -9 the saved state stays, and `undo` in the next transaction
restores it.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.scratch import Scratch

from .fixes import Fix
from .installers import Installer
from .installers.explicit_index import INDEX_VARIABLES
from .installers.tool import list_packages, name_index
from .scope import STORE_NAME, find_environment_scope, find_other_scopes, list_files_to_copy
from .undo.saved_state import SavedState
from .undo.store import Store

SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
# Secrets are redacted line by line, so no installer may wrap or colour a URL.
PLAIN_OUTPUT = {"NO_COLOR": "1", "UV_NO_WRAP": "1", "COLUMNS": "10000", "PYTHONUNBUFFERED": "1"}


class Interrupted(KeyboardInterrupt):
    """A signal has ended the transaction. The argument is its number."""


@contextmanager
def open_transaction(target: Target, tell: Callable[[str], None]) -> Iterator[Transaction]:
    """Give a transaction on an environment. `tell` gets the message on what was undone."""
    transaction = Transaction(_choose_store(target), tell)
    with ExitStack() as stack:
        for number in (getattr(signal, name) for name in SIGNALS if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                stack.callback(signal.signal, number, signal.signal(number, transaction.interrupt))
        stack.callback(transaction.store.close)
        with suppress(OSError):  # which matters only if there is something to change
            transaction.lock()
        try:
            try:
                yield transaction
            finally:
                transaction.is_interruptible = False
        finally:  # no signal can cut this short, since at most one is ever raised
            if transaction.must_undo:
                transaction.undo()


class Transaction:
    """The changes that one `--fix` makes to an environment. `open_transaction` creates it."""

    def __init__(self, store: Store, tell: Callable[[str], None]) -> None:
        self.store = store
        self.is_interruptible = True
        self.must_undo = False  # whether a journal in the store is ours to undo on leaving
        self._tell = tell
        self.state = SavedState(directory=str(store.path))
        self._checkpoint: SavedState | None = None  # it is filled by the next `save`
        self._signal = 0

    def lock(self) -> None:
        """Make sure that we hold the environment's lock, or raise if another fix has it."""
        if not self.store.try_lock():
            raise PathfinderError(
                "another `doctor --fix` is running in this environment. "
                "Wait for it to end, and run this again"
            )

    def save(self, target: Target, plan: Sequence[Fix]) -> None:
        """Save whatever a plan can change and is not saved yet, or raise PathfinderError."""
        sys.dont_write_bytecode = True  # or our own imports would change the environment
        try:
            self.lock()
            if not self.state.entries:
                self.store.prepare()
            for state in filter(None, (self.state, self._checkpoint)):
                if not state.entries:
                    state.add(find_environment_scope(target))
                for scope in find_other_scopes(target, plan, state.sites):
                    state.add(scope)
                state.protect_from_writes(list_files_to_copy(target, plan, state.entries))
                state.names += _list_names_in_manifest(plan, target.environ)
            self.must_undo = True
            self.state.write_journal()
        except (OSError, subprocess.CalledProcessError) as error:
            outcome = "" if self.store.has_journal() else ". Nothing was changed"
            raise PathfinderError(
                f"cannot save the environment's files in {self.store.path} ({error}){outcome}"
            ) from None

    def run(
        self, words: Sequence[str], environ: Mapping[str, str], show: Callable[[str], None]
    ) -> int:
        """Run a command that changes the environment, show its lines, and return its status.

        It stays in our process group, so the terminal's signals and prompts work as usual.
        """
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT, "errors": "replace"}
        variables, lock = {**environ, **PLAIN_OUTPUT}, self.store.list_lock_descriptors()
        with (
            Scratch() as scratch,
            scratch.start(list(words), variables, pass_fds=lock, **streams) as process,
        ):
            try:
                for line in process.stdout or ():
                    show(line.rstrip())
                return process.wait()
            finally:
                scratch.kill()
                with suppress(subprocess.TimeoutExpired):
                    # The output ends when the last of the installer's children has.
                    process.communicate(timeout=30)

    def set_checkpoint(self) -> None:
        """Mark the present state as the one that `return_to_checkpoint` restores."""
        directory = self.store.path / "files" / "checkpoint"
        shutil.rmtree(directory, ignore_errors=True)
        self._checkpoint = SavedState(directory=str(directory))

    def return_to_checkpoint(self) -> None:
        """Undo the changes since the last checkpoint, and keep the earlier ones."""
        with self._defer_signals():
            for note in self._checkpoint.restore() if self._checkpoint else ():
                self._tell(note)

    def commit(self) -> None:
        """Keep the changes."""
        self.is_interruptible = False
        if self._signal:  # Python drops an exception that is raised inside a finaliser
            raise Interrupted(self._signal)
        self.store.commit()

    def undo(self) -> None:
        """Restore the saved state if there is one, be it ours or that of a fix that was killed."""
        if not self.store.has_journal():
            return
        try:
            self.lock()
            with self._defer_signals():
                self._tell(self.store.undo())
        except (OSError, ValueError) as error:
            raise PathfinderError(
                f"cannot restore the environment from {self.store.path}: {error}. "
                "`doctor --fix` tries again. To keep things as they are, delete that directory"
            ) from None

    def interrupt(self, number: int, frame: object) -> None:
        """Handle a signal, by leaving the transaction unless that has begun already."""
        self._signal = number
        if self.is_interruptible:
            self.is_interruptible = False
            raise Interrupted(number)

    @contextmanager
    def _defer_signals(self) -> Iterator[None]:
        """Make a signal wait until files have been restored, so that none is left half written."""
        was_interruptible, self.is_interruptible = self.is_interruptible, False
        yield
        self.is_interruptible = was_interruptible
        if self._signal:
            self.interrupt(self._signal, None)


def find_unfinished_fix(target: Target) -> Path | None:
    """Return the directory with the saved state of a fix that was killed, if there is one."""
    paths = _list_store_paths(target) if target.interpreter.prefixes else []
    for store in filter(Store.has_journal, map(Store, paths)):
        with suppress(OSError):
            if not store.try_lock():
                return None  # the fix is still running
            store.close()
        return store.path
    return None


def _list_store_paths(target: Target) -> list[Path]:
    """Return the places for a store: beside the environment, in it, and in the home directory."""
    prefix = Path(target.interpreter.prefixes[0]).resolve()
    in_home = os.path.expanduser(f"~/{STORE_NAME}-{zlib.crc32(os.fsencode(prefix)):08x}")
    beside = prefix.parent / f"{STORE_NAME}-{prefix.name.lstrip('.')}"
    return [beside, prefix / STORE_NAME, Path(in_home).resolve()]


def _choose_store(target: Target) -> Store:
    beside, inside, in_home = paths = _list_store_paths(target)
    prefix = inside.parent
    for path in filter(os.path.exists, paths):
        # A journal says which files to delete, and anyone can leave a directory in /tmp.
        if path.lstat().st_uid != prefix.stat().st_uid and path.lstat().st_uid != os.geteuid():
            raise PathfinderError(f"{path} is from another user's `doctor --fix`. Run it as them")
        return Store(path)
    # A project's tool may delete the whole environment in order to rebuild it.
    if Installer(target).project and os.access(beside.parent, os.W_OK):
        return Store(beside)
    return Store(inside if os.access(prefix, os.W_OK) else in_home)


def _list_names_in_manifest(plan: Sequence[Fix], environ: Mapping[str, str]) -> list[str]:
    """Return the names by which the lines that a plan changes in a manifest can be recognised."""
    names = [package.name for fix in plan for package in list_packages(fix)]
    names += [name_index(fix.index) for fix in plan if fix.index]
    if environ.keys() & INDEX_VARIABLES:  # `uv add` writes their indexes into the manifest
        names.append("tool-uv-index")
    return names + ["cuda" for fix in plan if fix.release]  # pixi's system requirement
