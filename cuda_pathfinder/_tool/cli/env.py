"""`env`: the variables that let build tools use the chosen set. Nothing else goes to stdout."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._tool.env.selection import NVCC, describe_mismatch, install_matching_set
from cuda_pathfinder._tool.env.toolkit import ROOT_VARIABLES, Toolkit
from cuda_pathfinder._tool.fix.installers import shells

from .examined import open_environment
from .terminal import complain, say_exactly


def env(options: Namespace) -> int:
    """Print the commands that set the variables, and build a tree first if one is needed."""
    environment = open_environment(options)
    environment.name_on_stderr()
    toolkit, target = Toolkit(environment.finder(), options.dir), environment.target()
    for note in *toolkit.notes, *_list_warnings(toolkit):
        complain(f"note: {note}")
    shell = options.shell or shells.default_shell(target)
    say_exactly(_list_commands(shell, toolkit, target.environ))
    return 0


def _list_warnings(toolkit: Toolkit) -> Iterator[str]:
    """Yield a sentence for each fault of the toolkit that may break a build."""
    resolved, advice = toolkit.resolved, toolkit.resolved.advice
    yield from resolved.find_broken().values()
    yield from (advice.explain_conflict(conflict)[0] for conflict in resolved.find_conflicts())
    fixes = install_matching_set(advice, toolkit.members)
    if not any(copy.artifact is NVCC for copy in toolkit.members):
        yield ". ".join(filter(None, ("the set has no nvcc", advice.recommend("install", *fixes))))
    elif mismatch := describe_mismatch(toolkit.members):
        yield advice.append_fix(f"nvcc may fail, since {mismatch}", *fixes)


def _list_commands(shell: str, toolkit: Toolkit, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the commands that set the root, and that replace earlier trees on each search path."""
    target = toolkit.resolved.target  # Its variables are those of `environ`, without the trees.
    yield from (shells.assign(shell, name, toolkit.root) for name in ROOT_VARIABLES)
    for name, directories in toolkit.additions.items():
        kept = target.environ.get(name, "")
        has_changed = kept != environ.get(name, "")
        if shell == "powershell" and not target.windows:
            _check_utf8([toolkit.root, *directories, kept if has_changed else ""])
        if has_changed and not (kept or directories):
            # To gcc, an empty path is the current directory.
            yield shells.spell(shell, "unset", name)
        elif has_changed:
            yield shells.spell_search_path(
                shell, "set", name, kept.split(os.pathsep), windows=target.windows
            )
        if distinct := list(dict.fromkeys(directories)):
            yield shells.spell_search_path(shell, "prepend", name, distinct, windows=target.windows)


def _check_utf8(paths: list[str]) -> None:
    """Raise for a path that PowerShell cannot name. Outside Windows, it knows only UTF-8."""
    for path in paths:
        if path.encode("utf-8", "replace") != os.fsencode(path):
            raise PathfinderError(f"PowerShell cannot name {path}, which is not UTF-8")
