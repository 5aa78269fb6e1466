"""Writes a tree of links.

A tree is named for its contents and is never changed, so whatever was built with an old one keeps
working. It is built in a draft directory and then renamed, so it appears whole or not at all.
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
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, filterfalse
from pathlib import Path

DRAFT_PREFIX = ".building-"
ABANDONED_AFTER = 3600  # This is in seconds. A build takes only a few.
WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


@dataclass(frozen=True)
class Tree:
    """The plan of a tree. The keys of `links` and `texts` are paths inside it."""

    name: str
    links: dict[str, str]  # the target of each link
    texts: dict[str, str]  # the contents of each text file
    identity: list[str]  # other facts that call for a new tree when they change


def is_in_a_tree(path: str) -> bool:
    """Return whether a path leads into a tree that `env` has built."""
    return bool(re.search(r"[/\\]cuda-([\d.]+|toolkit)-[0-9a-f]{12}(-\d+)?([/\\]|$)", path))


def ensure(parent: Path, plan: Tree) -> Path:
    """Return the root of a tree for a plan, which is built now unless it exists already."""
    contents = ascii((sorted(plan.links.items()), plan.texts, sorted(plan.identity)))
    name = f"{plan.name}-{hashlib.sha256(contents.encode()).hexdigest()[:12]}"
    _clear_abandoned_drafts(parent)
    # A tree that someone has changed, or could change, is not ours to delete. We build beside it.
    roots = (parent / (f"{name}-{number}" if number else name) for number in count())
    return next(root for root in roots if _build(root, plan) or _is_intact(root, plan))


def can_be_swapped(root: Path) -> bool:
    """Return whether another user could put a tree of their own in the place of this one."""
    if sys.platform == "win32":
        return False
    status = root.parent.stat()
    has_a_foreign_group = status.st_mode & stat.S_IWGRP and status.st_gid != os.getegid()
    is_shared = bool(status.st_mode & stat.S_IWOTH or has_a_foreign_group)
    is_sticky = status.st_mode & stat.S_ISVTX
    return status.st_uid not in (0, os.geteuid()) or (is_shared and not is_sticky)


def _is_intact(root: Path, plan: Tree) -> bool:
    """Return whether a tree has all that its plan lists, and no other user can change it."""

    def has_link(path: Path, target: str) -> bool:
        if os.name == "nt":
            return path.exists()
        return path.is_symlink() and os.readlink(path) == target

    if root.is_symlink() or _list_exposed(root):
        return False
    has_texts = all((root / place).is_file() for place in plan.texts)
    return has_texts and all(has_link(root / place, target) for place, target in plan.links.items())


def _list_exposed(root: Path) -> list[Path]:
    """Return the paths in a tree that another user owns or may write to. Windows does not tell."""
    exposed = []
    if sys.platform != "win32":
        for path in root, *root.rglob("*"):
            status = path.lstat()
            is_writable = status.st_mode & WRITABLE_BY_OTHERS and not stat.S_ISLNK(status.st_mode)
            exposed += [path] if is_writable or status.st_uid not in (0, os.geteuid()) else []
    return exposed


def _build(root: Path, plan: Tree) -> bool:
    """Build a tree, or return False if there is one already or another process is faster."""
    if os.path.lexists(root):
        return False
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=root.parent) as scratch:
        draft = Path(scratch, "tree")  # Unlike its parent, this gets the user's umask.
        for directory in {"bin", "include", "lib", *map(os.path.dirname, plan.links)}:
            (draft / directory).mkdir(parents=True, exist_ok=True)
        for place, target in plan.links.items():
            _link(target, draft / place)
        for place, text in plan.texts.items():
            (draft / place).write_text(text)
        for path in filterfalse(Path.is_symlink, _list_exposed(draft)):
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~WRITABLE_BY_OTHERS)
        if _list_exposed(draft):
            raise OSError(0, "its file system does not keep other users out")
        try:
            draft.rename(root)
        except OSError:
            if not os.path.lexists(root):
                raise
        return not draft.exists()


def _link(target: str, path: Path) -> None:
    if os.name != "nt":
        return path.symlink_to(target)
    try:  # A symbolic link would take a privilege on Windows.
        os.link(target, path)
    except OSError:
        shutil.copyfile(target, path)


def _clear_abandoned_drafts(parent: Path) -> None:
    """Remove the drafts of builds that were killed."""
    for draft in parent.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):
            is_old = time.time() - draft.stat().st_mtime > ABANDONED_AFTER
            if is_old and set(os.listdir(draft)) <= {"tree"}:
                shutil.rmtree(draft)
