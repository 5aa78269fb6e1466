"""Writes a tree. It is named for its contents and never changed, so old ones stay safe.

It is built in a draft directory and then renamed, so it appears whole or not at all.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cuda_pathfinder._errors import PathfinderError

DRAFT_PREFIX = ".building-"
IN_A_DRAFT = "tree"
ABANDONED_AFTER = 3600  # seconds, of which a build takes a few
WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
CHOOSE = "Choose another directory with --dir or XDG_CACHE_HOME."


@dataclass(frozen=True)
class Tree:
    """The links and the text files of a toolkit tree."""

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
    # Someone may have changed a tree, or may be able to. Their files are not ours to delete, so we
    # build beside it.
    roots = (f"{first}-{number}" if number else first for number in count())
    try:
        _clear_abandoned_drafts(parent)
        while True:
            root = next(roots)
            if not os.path.lexists(root) and _build(root, plan):
                return root
            if _is_safe(root) and _is_whole(root, plan):
                return root
    except OSError as error:
        raise PathfinderError(
            f"cannot build the toolkit tree in {parent}: {error.strerror}. {CHOOSE}"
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


def _is_safe(root: str) -> bool:
    """Return whether a tree is all this user's or root's, and nobody else can write to it."""
    if sys.platform == "win32":
        return True
    return not os.path.islink(root) and all(
        status.st_uid in (0, os.geteuid()) and not _is_open_to_others(status)
        for _, status in _walk_statuses(root)
    )


def _is_open_to_others(status: os.stat_result) -> bool:
    return bool(status.st_mode & WRITABLE_BY_OTHERS) and not stat.S_ISLNK(status.st_mode)


def _walk_statuses(root: str) -> Iterator[tuple[Path, os.stat_result]]:
    for path in Path(root), *Path(root).rglob("*"):
        yield path, path.lstat()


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
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=parent) as scratch:
        draft = os.path.join(scratch, IN_A_DRAFT)  # unlike its parent, this gets the user's umask
        for directory in {"bin", "include", "lib", *map(os.path.dirname, plan.links)}:
            Path(draft, directory).mkdir(parents=True, exist_ok=True)
        for place, target in plan.links.items():
            _link(target, os.path.join(draft, place))
        for place, text in plan.texts.items():
            Path(draft, place).write_text(text)
        for path, status in _walk_statuses(draft):
            if sys.platform != "win32" and _is_open_to_others(status):
                path.chmod(stat.S_IMODE(status.st_mode) & ~WRITABLE_BY_OTHERS)
        if not _is_safe(draft):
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


def _clear_abandoned_drafts(parent: str) -> None:
    """Remove the drafts of builders that were killed."""
    for draft in Path(parent).glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):
            is_old = time.time() - draft.stat().st_mtime > ABANDONED_AFTER
            if is_old and set(os.listdir(draft)) <= {IN_A_DRAFT}:
                shutil.rmtree(draft)
