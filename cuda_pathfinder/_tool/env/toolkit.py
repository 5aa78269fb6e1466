"""The toolkit that `env` and `cuda_home()` give to a build: a whole one, or a tree of links."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from itertools import filterfalse

import platformdirs

from cuda_pathfinder._errors import NotFoundError, PathfinderError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.resolved_set import ResolvedSet
from cuda_pathfinder._versions import format_version

from . import selection, tree, tree_plan

ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CMAKE_LIBRARY_PATH")


@dataclass
class Toolkit:
    """A toolkit's directory, and what a build needs on each search path in order to use it."""

    resolved: ResolvedSet  # its Target has the variables without any earlier tree
    members: list[Candidate]
    root: str = ""
    additions: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def prepare_toolkit(finder: Finder, directory: str | None = None) -> Toolkit:
    """Return the toolkit of the chosen components. A tree is built under `directory` if need be."""
    resolved = _resolve_without_trees(finder)
    if wrong := resolved.find_wrong_settings():
        raise wrong[0]
    members = selection.select_members(resolved)
    if not any(copy.artifact.package.toolkit for copy in members):
        release = f" of CUDA {format_version(resolved.release)} ({resolved.decided_by})"
        raise NotFoundError(
            f"no toolkit component{release if resolved.release else ''} was found; "
            "`cuda-pathfinder doctor` says what to install"
        )

    toolkit, target = Toolkit(resolved, members), resolved.target
    names = tree_plan.find_link_names(resolved, members)
    if root := selection.find_whole_toolkit(resolved, members):
        libraries = selection.list_library_directories(resolved, members, root)
        for_cmake = _supply_link_names(toolkit, names, root, directory)
        stubs = [*tree_plan.list_stub_directories(names, root), *for_cmake]
    else:
        root = _ensure_tree(toolkit, directory, tree_plan.lay_out(resolved, members, names))
        libraries = [] if target.windows else [os.path.join(root, "lib64")]
        for_cmake = []  # it looks in the root's stubs
        stubs = [os.path.join(root, tree_plan.STUBS)] if names else []
    _check_separator(root)
    programs = [] if root == target.fs.at("/usr") else [os.path.join(root, "bin")]
    toolkit.root, toolkit.additions = root, {"PATH": programs + libraries}
    if not target.windows:
        toolkit.additions = {
            "PATH": programs,
            "LD_LIBRARY_PATH": libraries + tree_plan.list_hidden_driver_directories(resolved),
            "LIBRARY_PATH": libraries + stubs,  # a build may give -lcurand and no -L
            "CMAKE_LIBRARY_PATH": for_cmake,
        }
    return toolkit


def _resolve_without_trees(finder: Finder) -> ResolvedSet:
    """Resolve as if no variable named a tree, which stands for an earlier or a foreign set."""
    target, changes = finder.target(), {}
    for name in *ROOT_VARIABLES, *SEARCH_PATHS:
        entries = target.environ.get(name, "").split(os.pathsep)
        if any(map(tree.is_in_a_tree, entries)):
            changes[name] = os.pathsep.join(filterfalse(tree.is_in_a_tree, entries))
    return ResolvedSet(finder.resolver(finder.inventory(target.with_environ(changes))))


def _supply_link_names(
    toolkit: Toolkit, names: dict[str, str], root: str, directory: str | None
) -> list[str]:
    """Return a directory with the link names that a whole toolkit lacks, if one can be built."""
    lacking = tree_plan.list_unreachable_names(toolkit.resolved, names, root)
    if not lacking:
        return []
    try:
        tree_root = _ensure_tree(toolkit, directory, tree_plan.lay_out_link_names(lacking))
    except PathfinderError as error:
        toolkit.notes.append(f"the linker will not find {' or '.join(lacking)}: {error}")
        return []
    return [os.path.join(tree_root, tree_plan.STUBS)]


def _ensure_tree(toolkit: Toolkit, directory: str | None, layout: tree.Tree) -> str:
    parent = os.path.expanduser(directory) if directory else _find_cache_directory()
    if parent is None or parent.split(os.sep)[0] == "~":  # `expanduser` leaves what it cannot know
        raise PathfinderError(f"there is no home directory for the toolkit tree. {tree.CHOOSE}")
    parent = absolute(parent)
    _check_separator(parent)
    root = tree.ensure(parent, layout)
    if tree.can_be_swapped(root):
        toolkit.notes.append(f"other users can replace what is in {parent}. {tree.CHOOSE}")
    return root


def _find_cache_directory() -> str | None:
    try:
        return platformdirs.user_cache_dir("cuda-pathfinder-kit", appauthor=False)
    except (KeyError, OSError, RuntimeError, ValueError):  # which one depends on its release
        return None


def _check_separator(path: str) -> None:
    for separator in os.pathsep, ";":  # the Linux loader splits its path at a semicolon too
        if separator in path:
            raise PathfinderError(f"{path} cannot go on a search path, since it has {separator!r}")
