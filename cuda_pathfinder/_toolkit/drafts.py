"""The scratch directories that trees are built in, and clearing those that were left behind.

A builder holds a lock on its draft, which the system drops however the builder ends.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

if sys.platform != "win32":
    import fcntl

PREFIX = ".building-"
TREE = "tree"
# Where no lock can tell, a draft of this many seconds is abandoned. A build takes a few.
ABANDONED_AFTER = 3600


@contextmanager
def draft_in(parent: str) -> Iterator[str]:
    """The path to build a tree at. It is not made, so that it gets the user's umask."""
    while True:
        scratch = tempfile.mkdtemp(prefix=_own_prefix(), dir=parent)
        with _locked(scratch, wait=True):
            if not os.path.isdir(scratch):  # it was cleared in the instant before the lock
                continue
            try:
                yield os.path.join(scratch, TREE)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            return


def clear_abandoned(parent: str) -> None:
    """A free lock proves nothing of a draft that does not have this host's prefix."""
    try:
        names = [name for name in os.listdir(parent) if name.startswith(PREFIX)]
    except OSError:
        return
    for name in names:
        scratch = os.path.join(parent, name)
        with suppress(OSError), _locked(scratch, wait=False) as has_the_lock:
            is_dead = has_the_lock and name.startswith(_own_prefix())
            is_old = time.time() - os.stat(scratch).st_mtime > ABANDONED_AFTER
            if (is_dead or is_old) and set(os.listdir(scratch)) <= {TREE}:
                shutil.rmtree(scratch)


def _own_prefix() -> str:
    host = hashlib.sha256(os.fsencode(platform.node())).hexdigest()[:8]
    return f"{PREFIX}{host}-"


@contextmanager
def _locked(directory: str, wait: bool) -> Iterator[bool]:
    """False where directories have no locks, as on Windows and NFS. A held one is an OSError."""
    with ExitStack() as stack:
        has_the_lock = False
        try:
            if sys.platform != "win32":
                descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                has_the_lock = True
        except OSError as error:
            if isinstance(error, BlockingIOError):
                raise
        yield has_the_lock
