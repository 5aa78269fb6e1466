"""The toolkit that `env` and `cuda_home()` give to a build: a whole one, or a tree of links."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import filterfalse, product
from pathlib import Path

import platformdirs

from cuda_pathfinder._catalog import RUNTIME_HEADERS
from cuda_pathfinder._errors import NotFoundError, PathfinderError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._search.layouts import system_directories
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.resolved_set import ESSENTIALS, ResolvedSet
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.variants import with_environ

from . import selection, tree, tree_plan
from .link_names import LINK_NAMES, find_link_names

ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CMAKE_LIBRARY_PATH")
CHOOSE_ANOTHER = "Choose another directory with --dir or XDG_CACHE_HOME."


class Toolkit:
    """The chosen components as one toolkit. If that takes a tree, it is built under `directory`.

    `root` is the toolkit's directory, and `additions` has the directories that a build needs first
    on each search path.
    """

    def __init__(self, finder: Finder, directory: str | None = None) -> None:
        self._directory = directory
        self.notes: list[str] = []
        self.resolved = resolved = _resolve_without_trees(finder)
        self.members = selection.select_members(resolved)
        self._check_members()
        target = resolved.target
        link_names = {} if target.windows else find_link_names(resolved, self.members)
        if root := self._find_whole_toolkit():
            libraries = self._list_library_directories(root)
            stubs, extra_stubs = self._provide_link_names(root, link_names)
        else:
            plan = tree_plan.lay_out(target, self.members, tree_plan.lay_out_stubs(link_names))
            root = self._build_tree(plan)
            libraries = [] if target.windows else [f"{root}/lib64"]
            stubs, extra_stubs = [f"{root}/{tree_plan.STUBS}"] if link_names else [], []
        self.root = _check_separators(root)
        self.additions = self._list_additions(libraries, stubs, extra_stubs)

    def _list_additions(
        self, libraries: list[str], stubs: list[str], extra_stubs: list[str]
    ) -> dict[str, list[str]]:
        """Return the directories for each search path. `extra_stubs` lie outside the root."""
        target = self.resolved.target
        programs = [] if self.root == target.fs.at("/usr") else [os.path.join(self.root, "bin")]
        drivers = filter(None, map(self.resolved.chosen.get, LINK_NAMES))
        unseen = [copy.directory for copy in drivers if copy.origin.route == "driver-directory"]
        on_linux = {
            "PATH": programs,
            "LD_LIBRARY_PATH": libraries + unseen,
            "LIBRARY_PATH": libraries + stubs + extra_stubs,  # A build may give -lcurand and no -L.
            "CMAKE_LIBRARY_PATH": extra_stubs,  # CMake finds the stubs under the root by itself.
        }
        return {"PATH": programs + libraries} if target.windows else on_linux

    def _check_members(self) -> None:
        """Raise if a setting is wrong, or if there is nothing to make a toolkit of."""
        resolved = self.resolved
        if wrong := resolved.find_wrong_settings():
            raise wrong[0]
        if not any(copy.artifact.package.toolkit for copy in self.members):
            release = f" of CUDA {format_version(resolved.release)} ({resolved.decided_by})"
            raise NotFoundError(
                f"no toolkit component{release if resolved.release else ''} was found. "
                "Run `cuda-pathfinder doctor` to see what to install."
            )

    def _find_whole_toolkit(self) -> str | None:
        """Return the install that the components come from, if it is one and is a toolkit."""
        core = [copy for copy in self.members if copy.artifact in ESSENTIALS or copy.origin.own]
        core = [copy for copy in core if not copy.artifact.package.standalone]
        is_one_install = len({copy.install for copy in core}) == 1
        if not (is_one_install and selection.can_compile(core)) or core[0].in_wheel:
            return None
        header = os.path.join(core[0].install, "include", RUNTIME_HEADERS.file)
        return core[0].install if self.resolved.target.fs.exists(header) else None

    def _list_library_directories(self, root: str) -> list[str]:
        """Return the directories of a whole toolkit that the loader does not search by itself."""
        target = self.resolved.target
        libraries = [copy for copy in self.members if copy.artifact.kind == "library"]
        directories = [copy.real_directory for copy in libraries if copy.install == root]
        defaults = set(map(target.fs.real, system_directories(target)))
        return [directory for directory in directories if directory not in defaults]

    def _provide_link_names(self, root: str, names: dict[str, str]) -> tuple[list[str], list[str]]:
        """Return a whole toolkit's directories of stubs, and a tree's for the names it lacks."""
        target = self.resolved.target
        stubs = [Path(file).parent for file in names.values() if Path(file).is_relative_to(root)]
        own = [str(directory) for directory in stubs if directory.name == "stubs"]
        pairs = product([*own, *system_directories(target)], names)
        present = {name for directory, name in pairs if target.fs.exists(f"{directory}/{name}")}
        if lacking := {name: file for name, file in names.items() if name not in present}:
            try:
                tree_root = self._build_tree(tree_plan.lay_out_stubs(lacking))
                return own, [f"{tree_root}/{tree_plan.STUBS}"]
            except PathfinderError as error:
                self.notes.append(f"the linker will not find {' or '.join(lacking)}: {error}")
        return own, []

    def _build_tree(self, plan: tree.Tree) -> str:
        parent = _check_separators(_choose_parent(self._directory))
        try:
            root = tree.ensure(Path(parent), plan)
        except OSError as error:
            message = f"cannot build the toolkit tree in {parent}: {error.strerror}"
            raise PathfinderError(f"{message}. {CHOOSE_ANOTHER}") from None
        if tree.can_be_swapped(root):
            self.notes.append(f"other users can replace what is in {parent}. {CHOOSE_ANOTHER}")
        return str(root)


def _resolve_without_trees(finder: Finder) -> ResolvedSet:
    """Choose the components as if no variable named a tree, which holds an earlier choice."""
    target, changes = finder.target(), {}
    for name in *ROOT_VARIABLES, *SEARCH_PATHS:
        entries = target.environ.get(name, "").split(os.pathsep)
        if any(map(tree.is_in_a_tree, entries)):
            changes[name] = os.pathsep.join(filterfalse(tree.is_in_a_tree, entries))
    return ResolvedSet(finder.resolver(finder.inventory(with_environ(target, changes))))


def _choose_parent(directory: str | None) -> str:
    """Return the directory to build trees in, which is the user's cache unless one is given."""
    # With no home directory, platformdirs raises one of these or leaves a tilde, by its version.
    with suppress(KeyError, OSError, RuntimeError, ValueError):
        parent = directory or platformdirs.user_cache_dir("cuda-pathfinder-kit", appauthor=False)
        if (parent := os.path.expanduser(parent)).split(os.sep)[0] != "~":
            return absolute(parent)
    raise PathfinderError(f"there is no home directory for the toolkit tree. {CHOOSE_ANOTHER}")


def _check_separators(path: str) -> str:
    """Return a path, or raise if it would fall apart on a search path."""
    for separator in os.pathsep, ";":  # The Linux loader splits its path at a semicolon too.
        if separator in path:
            raise PathfinderError(f"{path} cannot go on a search path, since it has {separator!r}")
    return path
