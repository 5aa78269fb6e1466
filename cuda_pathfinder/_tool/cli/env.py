"""`env`: the variables that let build tools use the chosen set. Nothing else goes to stdout."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping

from cuda_pathfinder._errors import NotFoundError, PathfinderError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.env import selection, tree, tree_plan
from cuda_pathfinder._tool.fix.installers import shells
from cuda_pathfinder._tool.resolved_set import ResolvedSet
from cuda_pathfinder._versions import format_version

from .examined import open_environment
from .terminal import complain, say_exactly

ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
VARIABLES = (*ROOT_VARIABLES, "PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CMAKE_LIBRARY_PATH")


def env(options: Namespace) -> int:
    """Print the commands that set the variables, and build a tree first if one is needed."""
    environment = open_environment(options)
    environment.name_on_stderr()
    finder = environment.finder()
    before = finder.target().environ
    resolved = _resolve_without_trees(finder)
    target = resolved.target
    if wrong := resolved.find_wrong_settings():
        raise wrong[0]
    members = selection.select_members(resolved)
    if not any(copy.artifact.package.toolkit for copy in members):
        release = f" of CUDA {format_version(resolved.release)} ({resolved.decided_by})"
        raise NotFoundError(
            f"no toolkit component{release if resolved.release else ''} was found; "
            "`cuda-pathfinder doctor` says what to install"
        )

    names = tree_plan.find_link_names(resolved, members)
    if root := selection.find_whole_toolkit(resolved, members):
        libraries = selection.list_library_directories(resolved, members, root)
        for_cmake = _supply_link_names(resolved, names, root, options.dir)
        for_linker = [*tree_plan.list_stub_directories(names, root), *for_cmake]
    else:
        root = _ensure_tree(options.dir, tree_plan.lay_out(resolved, members, names))
        libraries = [] if target.windows else [os.path.join(root, "lib64")]
        for_cmake = []  # it looks in the root's stubs
        for_linker = [os.path.join(root, tree_plan.STUBS)] if names else []
    _check_separator(root)
    programs = [] if root == target.fs.at("/usr") else [os.path.join(root, "bin")]

    for note in _list_notes(resolved, members):
        complain(f"note: {note}")
    shell = options.shell or shells.default_shell(target)
    if target.windows:
        additions = {"PATH": programs + libraries}
    else:
        additions = {
            "PATH": programs,
            "LD_LIBRARY_PATH": libraries + tree_plan.list_hidden_driver_directories(resolved),
            "LIBRARY_PATH": for_linker,
            "CMAKE_LIBRARY_PATH": for_cmake,
        }
    say_exactly(_list_commands(shell, target, before, root, additions))
    return 0


def _resolve_without_trees(finder: Finder) -> ResolvedSet:
    """Resolve as if no variable named a tree, which stands for an earlier or a foreign set."""
    target = finder.target()
    environ = target.environ
    cleaned = {name: _drop_trees(environ[name]) for name in VARIABLES if name in environ}
    changes = {name: value for name, value in cleaned.items() if value != environ[name]}
    return ResolvedSet(finder.resolver(finder.inventory(target.with_environ(changes))))


def _ensure_tree(directory: str | None, layout: tree.Tree) -> str:
    parent = _choose_parent(directory)
    _check_separator(parent)
    root = tree.ensure(parent, layout)
    if tree.can_be_swapped(root):
        complain(f"note: other users can replace what is in {parent}. Name a safer one with --dir")
    return root


def _supply_link_names(
    resolved: ResolvedSet, names: dict[str, str], root: str, directory: str | None
) -> list[str]:
    """Return a directory with the link names that a whole toolkit lacks, if one can be built."""
    lacking = tree_plan.list_unreachable_names(resolved, names, root)
    if not lacking:
        return []
    try:
        tree_root = _ensure_tree(directory, tree_plan.lay_out_link_names(lacking))
    except PathfinderError as error:
        complain(f"note: the linker will not find {' or '.join(lacking)}: {error}")
        return []
    return [os.path.join(tree_root, tree_plan.STUBS)]


def _list_notes(resolved: ResolvedSet, members: list[Candidate]) -> Iterator[str]:
    advice = resolved.advice
    yield from resolved.find_broken().values()
    for conflict in resolved.find_conflicts():
        yield advice.explain_conflict(conflict)[0]
    release = selection.release_of(members)
    fixes = selection.install_matching_set(advice, members, release)
    if not any(copy.artifact is selection.NVCC for copy in members):
        yield ". ".join(filter(None, ("the set has no nvcc", advice.recommend("install", *fixes))))
    elif mismatch := selection.describe_mismatch(members):
        yield advice.append_fix(f"nvcc may fail, since {mismatch}", *fixes)


def _list_commands(
    shell: str,
    target: Target,
    before: Mapping[str, str],
    root: str,
    additions: Mapping[str, list[str]],
) -> Iterator[str]:
    """Yield commands that set the root, and replace earlier trees on each search path."""
    _check_spelling(shell, target, root)
    for name in ROOT_VARIABLES:
        yield shells.assign(shell, name, root)
    for name, directories in additions.items():
        kept = target.environ.get(name)
        if before.get(name) and not kept and not directories:
            yield shells.unset(shell, name)  # to gcc, an empty path is the current directory
        elif kept is not None and kept != before[name]:
            _check_spelling(shell, target, kept)
            yield shells.assign_path(shell, name, kept.split(os.pathsep), windows=target.windows)
        for directory in directories:
            _check_spelling(shell, target, directory)
        if directories:
            distinct = list(dict.fromkeys(directories))
            yield shells.prepend(shell, name, distinct, windows=target.windows)


def _drop_trees(value: str) -> str:
    return os.pathsep.join(each for each in value.split(os.pathsep) if not tree.is_in_a_tree(each))


def _choose_parent(directory: str | None) -> str:
    """Return the directory in which trees are built."""
    parent = os.path.expanduser(directory) if directory else _find_cache_directory()
    if parent is None or parent.split(os.sep)[0] == "~":  # `expanduser` leaves what it cannot know
        raise PathfinderError(
            "there is no home directory to build the toolkit tree in. Name a directory with --dir."
        )
    return absolute(parent)


def _find_cache_directory() -> str | None:
    import platformdirs

    try:
        return platformdirs.user_cache_dir("cuda-pathfinder-kit", appauthor=False)
    except (KeyError, OSError, RuntimeError, ValueError):  # which one depends on its release
        return None


def _check_spelling(shell: str, target: Target, path: str) -> None:
    """Raise for a path that PowerShell cannot name: away from Windows, it has only UTF-8."""
    if shell != "powershell" or target.windows:
        return
    if path.encode("utf-8", "replace") != os.fsencode(path):
        raise PathfinderError(f"PowerShell cannot name {path}, which is not UTF-8")


def _check_separator(path: str) -> None:
    # The Linux loader splits its path at a semicolon too.
    if separators := [each for each in (os.pathsep, ";") if each in path]:
        raise PathfinderError(
            f"{path} cannot go on a search path, since it holds {separators[0]!r}"
        )
