"""Builds a tree, which is named for its contents and never changed, so that old ones stay safe."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from itertools import count
from typing import NamedTuple

from .._errors import PathfinderError
from . import drafts


class Tree(NamedTuple):
    name: str
    links: dict[str, str]  # a place in the tree, and its target
    texts: dict[str, str]
    identity: list[str]  # whatever else makes it another tree when it changes


def is_in_a_tree(path: str) -> bool:
    return bool(re.search(r"[/\\]cuda-([\d.]+|toolkit)-[0-9a-f]{12}(-\d+)?([/\\]|$)", path))


def ensure(parent: str, plan: Tree) -> str:
    """The path of a whole tree for the plan, built now unless it is there."""
    digest = hashlib.sha256(
        ascii((sorted(plan.links.items()), plan.texts, sorted(plan.identity))).encode()
    )
    first = os.path.join(parent, f"{plan.name}-{digest.hexdigest()[:12]}")
    drafts.clear_abandoned(parent)
    # Someone may have changed a tree. Their files are not ours to delete, so we build beside it.
    roots = (f"{first}-{number}" if number else first for number in count())
    try:
        while True:
            root = next(roots)
            if not os.path.lexists(root) and _build(root, plan):
                return root
            if _is_whole(root, plan):
                return root
    except OSError as error:
        raise PathfinderError(
            f"cannot build the toolkit tree in {parent}: {error.strerror}. "
            "Choose another directory with --dir."
        ) from None


def _is_whole(root: str, plan: Tree) -> bool:
    def holds(place: str, target: str) -> bool:
        path = os.path.join(root, place)
        return (
            os.path.exists(path)
            if os.name == "nt"
            else os.path.islink(path) and os.readlink(path) == target
        )

    texts = all(os.path.isfile(os.path.join(root, place)) for place in plan.texts)
    return texts and all(holds(place, target) for place, target in plan.links.items())


def _build(root: str, plan: Tree) -> bool:
    """False if another process was faster."""
    parent = os.path.dirname(root)
    os.makedirs(parent, exist_ok=True)
    with drafts.draft_in(parent) as draft:
        for directory in {"bin", "include", "lib", *map(os.path.dirname, plan.links)}:
            os.makedirs(os.path.join(draft, directory), exist_ok=True)
        for place, target in plan.links.items():
            _link(target, os.path.join(draft, place))
        for place, text in plan.texts.items():
            with open(os.path.join(draft, place), "x", encoding="ascii") as file:
                file.write(text)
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
