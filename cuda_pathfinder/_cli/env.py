"""`env`: the variables that let build tools use the chosen set. Nothing else goes to stdout."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping

from .. import _process
from .._errors import NotFoundError, PathfinderError
from .._machine import Machine, absolute
from .._model import changed
from .._report import shells
from .._report.survey import Survey
from .._toolkit import plan, tree
from .._versions import dotted
from .terminal import complain, say_exactly

ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
VARIABLES = (*ROOT_VARIABLES, "PATH", "LD_LIBRARY_PATH")


def env(options: Namespace) -> int:
    finder = _process.finder()
    machine = finder.machine()
    # An earlier tree stands for an earlier set, perhaps another environment's, so it is left out.
    before = machine.environ
    cleaned = {name: _without_trees(before[name]) for name in VARIABLES if name in before}
    machine.environ = {**before, **cleaned}
    paths = finder.loader.paths
    paths = changed(paths, python=_off_trees(paths.python), variable=_off_trees(paths.variable))
    inventory = finder.look(machine, paths)
    survey = Survey(inventory, finder.chooser(inventory))
    if wrong := survey.wrong_settings():
        raise wrong[0]
    members = plan.members(survey)
    if not any(copy.artifact.package.toolkit for copy in members):
        of_release = (
            f" of CUDA {dotted(survey.release)} ({survey.decided_by})" if survey.release else ""
        )
        raise NotFoundError(
            f"no toolkit component{of_release} was found; "
            "`cuda-pathfinder doctor` says what to install"
        )

    if root := plan.whole_toolkit(survey, members):
        libraries = plan.library_directories(survey, members, root)
    else:
        parent = _parent(options.dir)
        _check_separator(parent)
        root = tree.ensure(parent, plan.lay_out(survey, members))
        libraries = [] if machine.windows else [os.path.join(root, "lib64")]
    _check_separator(root)
    programs = [] if root == machine.at("/usr") else [os.path.join(root, "bin")]

    clashes = [survey.advice.for_clash(clash)[0] for clash in survey.clashes()]
    for note in [*survey.broken().values(), *clashes]:
        complain(f"note: {note}")
    if not any(copy.artifact is plan.NVCC for copy in members):
        command = survey.advice.render(survey.advice.install(plan.NVCC, plan.release_of(members)))
        complain(f"note: the set has no nvcc. To install it: {command}")

    shell = options.shell or shells.default_shell(machine)
    if machine.windows:
        additions = {"PATH": programs + libraries}
    else:
        additions = {"PATH": programs, "LD_LIBRARY_PATH": libraries}
    say_exactly(_commands(shell, machine, before, root, additions))
    return 0


def _commands(
    shell: str,
    machine: Machine,
    before: Mapping[str, str],
    root: str,
    additions: Mapping[str, list[str]],
) -> Iterator[str]:
    """What sets the root, takes earlier trees off each search path, and adds to it."""
    _check_spelling(shell, machine, root)
    for name in ROOT_VARIABLES:
        yield shells.assign(shell, name, root)
    for name, directories in additions.items():
        if machine.environ.get(name) != before.get(name):
            kept = machine.environ[name]
            _check_spelling(shell, machine, kept)
            yield shells.assign_path(shell, name, kept.split(os.pathsep), windows=machine.windows)
        for directory in directories:
            _check_spelling(shell, machine, directory)
        if directories:
            distinct = list(dict.fromkeys(directories))
            yield shells.prepend(shell, name, distinct, windows=machine.windows)


def _without_trees(value: str) -> str:
    return os.pathsep.join(_off_trees(value.split(os.pathsep)))


def _off_trees(directories: Iterable[str]) -> list[str]:
    return [directory for directory in directories if not tree.is_in_a_tree(directory)]


def _parent(directory: str | None) -> str:
    """Where trees are built."""
    parent = os.path.expanduser(directory) if directory else _cache_directory()
    if parent is None or parent.split(os.sep)[0] == "~":  # `expanduser` leaves what it cannot know
        raise PathfinderError(
            "there is no home directory to build the toolkit tree in. Name a directory with --dir."
        )
    return absolute(parent)


def _cache_directory() -> str | None:
    import platformdirs

    try:
        return platformdirs.user_cache_dir("cuda-pathfinder-kit", appauthor=False)
    except (KeyError, OSError, RuntimeError, ValueError):  # which one depends on its release
        return None


def _check_spelling(shell: str, machine: Machine, path: str) -> None:
    """PowerShell has no bytes: away from Windows, it hands every path on as UTF-8."""
    if shell != "powershell" or machine.windows:
        return
    if path.encode("utf-8", "replace") != os.fsencode(path):
        raise PathfinderError(f"PowerShell cannot name {path}, which is not UTF-8")


def _check_separator(path: str) -> None:
    # The Linux loader splits its path at a semicolon too.
    if separators := [each for each in (os.pathsep, ";") if each in path]:
        raise PathfinderError(
            f"{path} cannot go on a search path, since it holds {separators[0]!r}"
        )
