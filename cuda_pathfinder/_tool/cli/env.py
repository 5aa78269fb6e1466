"""`env`: the variables that let build tools use the chosen set. Nothing else goes to stdout."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.env import selection
from cuda_pathfinder._tool.env.toolkit import ROOT_VARIABLES, prepare_toolkit
from cuda_pathfinder._tool.fix.installers import shells
from cuda_pathfinder._tool.resolved_set import ResolvedSet

from .examined import open_environment
from .terminal import complain, say_exactly


def env(options: Namespace) -> int:
    """Print the commands that set the variables, and build a tree first if one is needed."""
    environment = open_environment(options)
    environment.name_on_stderr()
    finder = environment.finder()
    toolkit = prepare_toolkit(finder, options.dir)
    for note in *toolkit.notes, *_list_notes(toolkit.resolved, toolkit.members):
        complain(f"note: {note}")
    target = toolkit.resolved.target
    shell = options.shell or shells.default_shell(target)
    before = finder.target().environ
    say_exactly(_list_commands(shell, target, before, toolkit.root, toolkit.additions))
    return 0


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


def _check_spelling(shell: str, target: Target, path: str) -> None:
    """Raise for a path that PowerShell cannot name: away from Windows, it has only UTF-8."""
    if shell != "powershell" or target.windows:
        return
    if path.encode("utf-8", "replace") != os.fsencode(path):
        raise PathfinderError(f"PowerShell cannot name {path}, which is not UTF-8")
