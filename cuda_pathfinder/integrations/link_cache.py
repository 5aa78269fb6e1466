"""Finds the links that this Python needs, and caches the result so that it cannot go stale.

Planning the links reads the binaries of every installed package, which is too slow to repeat for
each Python under `run`. So the result is stored together with the state of every path that planning
has looked at, and it is reused only while all those paths are unchanged.

Planning happens in a forked child, which leaves the program's own process untouched.
"""

import marshal
import os
import stat
import sys
from _thread import get_ident

from .._system import _silent, attempt, calls, is_responsive
from .link_directory import compute_digest, make_links, make_user_directory

# The state of each path, by the system call that was made and the path.
Observations = dict[tuple[str, str], object]

LISTING_CALLS = ("listdir", "scandir")
PATH_CALLS = ("access", "lstat", "open", "readlink", "stat", *LISTING_CALLS)
# This stands for a call in a helper thread, by which the search tests for a dead network mount.
MOUNT_TEST = "mount-test"
# Every variable that a search reads has a name that starts or ends with one of these.
VARIABLE_PREFIXES = ("CUDA_PATHFINDER_", "EBROOT")
VARIABLE_SUFFIXES = ("PATH", "HOME", "_ROOT", "_PREFIX")


def find_link_directory() -> str:
    """Return the directory of the links that this Python needs, or "" if it needs none."""
    key = compute_digest((__file__, sys.executable, sys.path, _list_search_variables()))
    file = os.path.join(make_user_directory(os.environ), f"{key}.links")
    directory = _read_if_current(file)
    return _plan_in_child(file) if directory is None else directory


def _list_search_variables() -> list[tuple[str, list[str]]]:
    """Return the variables that may affect a search, with any relative paths made absolute."""
    return [
        (name, list(map(os.path.abspath, value.split(":"))))
        for name, value in sorted(os.environ.items())
        if name.startswith(VARIABLE_PREFIXES) or name.endswith(VARIABLE_SUFFIXES)
    ]


def _read_if_current(file: str) -> str | None:
    """Return the stored directory of links, or None if there is none or a path has changed."""
    try:
        with open(file, "rb") as stream:
            directory, observations = marshal.loads(stream.read())
    except (OSError, EOFError, TypeError, ValueError):
        return None
    # The order matters: a mount is tested before any path on it is touched.
    is_current = all(_observe(*call) == state for call, state in observations.items())
    return directory if is_current else None


def _observe(call: str, path: str) -> object:
    """Return a value that changes whenever a system call on a path could give another result."""
    if call == MOUNT_TEST:
        return is_responsive(path)
    status = attempt(os.lstat if call in ("lstat", "readlink") else os.stat, path)
    if isinstance(status, OSError):
        return status.errno
    if stat.S_ISDIR(status.st_mode) and call not in LISTING_CALLS:
        return status.st_ino, status.st_mode
    # Unlike the modification time, the change time cannot be set back, as `cp -p` does.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _plan_in_child(file: str) -> str:
    """Let a forked child plan the links and store the result. Return the directory of links."""
    reader, writer = os.pipe()
    with open(reader, "rb") as from_child:
        with open(writer, "wb", buffering=0) as to_parent:
            if not (child := os.fork()):
                try:
                    to_parent.write(os.fsencode(_plan_and_store(file)))
                finally:
                    os._exit(0)
        directory = os.fsdecode(from_child.read())
    attempt(os.waitpid, child, 0)  # This fails where SIGCHLD is ignored.
    return directory


def _plan_and_store(file: str) -> str:
    observations: Observations = {}
    for call in PATH_CALLS:
        _record_calls(call, observations)

    # Imports are recorded too, so an upgrade of this package invalidates the result.
    from .linking import plan_links_for_python

    links = plan_links_for_python()
    directory = make_links(links, os.environ) if links else ""
    observations["listdir", directory] = _observe("listdir", directory)
    if not _silent:  # A plan that has skipped a dead mount is wrong once the mount is back.
        attempt(_write_atomically, file, marshal.dumps((directory, observations)))
    return directory


def _record_calls(call: str, observations: Observations) -> None:
    """Make a system call record the state of each path, before it is first used on that path.

    The search and Python's import system both make their calls through the module `calls`.
    """
    original, planning_thread = getattr(calls, call), get_ident()

    def record(path: str, *arguments: object, **options: object) -> object:
        if get_ident() != planning_thread:
            observations[MOUNT_TEST, path] = True
        elif (call, path) not in observations:
            observations[call, path] = _observe(call, path)
        return original(path, *arguments, **options)

    setattr(calls, call, record)


def _write_atomically(file: str, data: bytes) -> None:
    draft = f"{file}.{os.getpid()}"
    with open(draft, "wb") as stream:
        stream.write(data)
    os.replace(draft, file)
