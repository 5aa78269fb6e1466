"""Writes a tree. It is named for its contents and never changed, so old ones stay safe.

It is built in a draft directory and then renamed. A builder holds a lock on its draft, which the
system drops however the builder ends.
"""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import NamedTuple

from cuda_pathfinder._errors import PathfinderError

if sys.platform != "win32":
    import fcntl

DRAFT_PREFIX = ".building-"
IN_A_DRAFT = "tree"
# Where no lock can tell, a draft of this many seconds is abandoned. A build takes a few.
ABANDONED_AFTER = 3600


class Tree(NamedTuple):
    """A Tree lists the links and the text files of a toolkit tree."""

    name: str
    links: dict[str, str]  # a place in the tree, and its target
    texts: dict[str, str]
    identity: list[str]  # whatever else makes it another tree when it changes


def is_in_a_tree(path: str) -> bool:
    """Return whether a path leads into a tree that `env` has built."""
    return bool(re.search(r"[/\\]cuda-([\d.]+|toolkit)-[0-9a-f]{12}(-\d+)?([/\\]|$)", path))


def ensure(parent: str, plan: Tree) -> str:
    """Return the path of a whole tree for the plan, which is built now unless it is there."""
    contents = ascii((sorted(plan.links.items()), plan.texts, sorted(plan.identity)))
    digest = hashlib.sha256(contents.encode()).hexdigest()
    first = os.path.join(parent, f"{plan.name}-{digest[:12]}")
    _clear_abandoned_drafts(parent)
    # Someone may have changed a tree, or may be able to. Their files are not ours to delete, so we
    # build beside it.
    roots = (f"{first}-{number}" if number else first for number in count())
    try:
        while True:
            root = next(roots)
            if not os.path.lexists(root) and _build(root, plan):
                return root
            if _is_safe(root, plan) and _is_whole(root, plan):
                return root
    except OSError as error:
        raise PathfinderError(
            f"cannot build the toolkit tree in {parent}: {error.strerror}. "
            "Choose another directory with --dir."
        ) from None


def can_be_swapped(root: str) -> bool:
    """Return whether another user could put a tree of their own in the place of this one."""
    if sys.platform == "win32":
        return False
    status = os.stat(os.path.dirname(root))
    has_a_foreign_group = status.st_mode & stat.S_IWGRP and status.st_gid != os.getegid()
    is_shared = bool(status.st_mode & stat.S_IWOTH or has_a_foreign_group)
    is_sticky = status.st_mode & stat.S_ISVTX
    return status.st_uid not in (0, os.geteuid()) or (is_shared and not is_sticky)


def _is_safe(root: str, plan: Tree) -> bool:
    """Return whether a tree is all this user's or root's, and nobody else can write to it.

    Earlier releases left a tree open to its group under a umask of 002. Such a one is closed now,
    and is safe if nothing has been added to it.
    """
    if sys.platform == "win32":
        return True
    if os.path.islink(root):
        return False
    entries = dict(_walk_statuses(root))
    if any(status.st_uid not in (0, os.geteuid()) for status in entries.values()):
        return False
    modes = {path: each.st_mode for path, each in entries.items() if not stat.S_ISLNK(each.st_mode)}
    if any(mode & stat.S_IWOTH for mode in modes.values()):
        return False
    open_paths = [path for path, mode in modes.items() if mode & stat.S_IWGRP]
    if not open_paths:
        return True
    if _list_files(root) != {*plan.links, *plan.texts}:
        return False
    if any(entries[path].st_uid != os.geteuid() for path in open_paths):
        return False
    _forbid_others_to_write(open_paths)
    return _list_files(root) == {*plan.links, *plan.texts}


def _walk_statuses(root: str) -> Iterator[tuple[str, os.stat_result]]:
    yield root, os.lstat(root)
    for directory, subdirectories, names in os.walk(root):
        for name in *subdirectories, *names:
            yield (path := os.path.join(directory, name)), os.lstat(path)


def _list_files(root: str) -> set[str]:
    entries = _walk_statuses(root)
    return {os.path.relpath(path, root) for path, each in entries if not stat.S_ISDIR(each.st_mode)}


def _forbid_others_to_write(paths: list[str]) -> None:
    for path in paths:
        os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & ~(stat.S_IWGRP | stat.S_IWOTH))


def _is_whole(root: str, plan: Tree) -> bool:
    def has_link(place: str, target: str) -> bool:
        path = os.path.join(root, place)
        if os.name == "nt":
            return os.path.exists(path)
        return os.path.islink(path) and os.readlink(path) == target

    texts = all(os.path.isfile(os.path.join(root, place)) for place in plan.texts)
    return texts and all(has_link(place, target) for place, target in plan.links.items())


def _build(root: str, plan: Tree) -> bool:
    """Build a tree, and return False if another process was faster."""
    parent = os.path.dirname(root)
    os.makedirs(parent, exist_ok=True)
    with _open_draft(parent) as draft:
        for directory in {"bin", "include", "lib", *map(os.path.dirname, plan.links)}:
            os.makedirs(os.path.join(draft, directory), exist_ok=True)
        for place, target in plan.links.items():
            _link(target, os.path.join(draft, place))
        for place, text in plan.texts.items():
            with open(os.path.join(draft, place), "x", encoding="ascii") as file:
                file.write(text)
        if sys.platform != "win32":
            _forbid_others_to_write(
                [path for path, each in _walk_statuses(draft) if not stat.S_ISLNK(each.st_mode)]
            )
            if not _is_safe(draft, plan):
                raise OSError(0, "its file system does not keep other users out")
        try:
            os.rename(draft, root)
        except OSError:
            if not os.path.lexists(root):
                raise
            return False
    return True


def _link(target: str, path: str) -> None:
    if os.name != "nt":
        os.symlink(target, path)
        return
    try:  # a symbolic link would take a privilege
        os.link(target, path)
    except OSError:
        shutil.copyfile(target, path)


@contextmanager
def _open_draft(parent: str) -> Iterator[str]:
    """Yield the path to build a tree at. It is not made, so that it gets the user's umask."""
    while True:
        scratch = tempfile.mkdtemp(prefix=_prefix_of_this_host(), dir=parent)
        with _lock(scratch, wait=True):
            if not os.path.isdir(scratch):  # it was cleared in the instant before the lock
                continue
            try:
                yield os.path.join(scratch, IN_A_DRAFT)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            return


def _clear_abandoned_drafts(parent: str) -> None:
    """Remove the drafts of builders that have died. A free lock proves that only on this host."""
    try:
        names = [name for name in os.listdir(parent) if name.startswith(DRAFT_PREFIX)]
    except OSError:
        return
    for name in names:
        scratch = os.path.join(parent, name)
        with suppress(OSError), _lock(scratch, wait=False) as has_the_lock:
            is_dead = has_the_lock and name.startswith(_prefix_of_this_host())
            is_old = time.time() - os.stat(scratch).st_mtime > ABANDONED_AFTER
            if (is_dead or is_old) and set(os.listdir(scratch)) <= {IN_A_DRAFT}:
                shutil.rmtree(scratch)


def _prefix_of_this_host() -> str:
    host = hashlib.sha256(os.fsencode(platform.node())).hexdigest()[:8]
    return f"{DRAFT_PREFIX}{host}-"


@contextmanager
def _lock(directory: str, wait: bool) -> Iterator[bool]:
    """Lock a directory and yield True, or raise OSError if another process holds the lock.

    It yields False where directories have no locks, as on Windows and NFS.
    """
    with ExitStack() as stack:
        has_the_lock = False
        try:
            if sys.platform != "win32":
                descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                has_the_lock = True
        except BlockingIOError:
            raise
        except OSError:
            pass
        yield has_the_lock
