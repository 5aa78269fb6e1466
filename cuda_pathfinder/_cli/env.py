"""`env`: the variables that let build tools use the chosen set. Nothing else goes to stdout."""

from __future__ import annotations

import os
from argparse import Namespace

import cuda_pathfinder

from .. import _shells
from .._errors import ConfigError, NotFoundError, PathfinderError
from .._machine import absolute
from .._search import advice
from .._survey import Survey
from .._toolkit import plan, tree
from .._versions import dotted
from .terminal import complain

ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
VARIABLES = (*ROOT_VARIABLES, "PATH", "LD_LIBRARY_PATH")


def env(options: Namespace) -> int:
    # A tree from an earlier run stands for an earlier set, perhaps another environment's, so it is not searched.
    finder = cuda_pathfinder._process.finder()
    machine = finder.machine()
    before = machine.environ
    machine.environ = {
        **before,
        **{name: _without_trees(before[name]) for name in VARIABLES if name in before},
    }
    loader_path = [
        directory for directory in finder.loader.directories() if not tree.is_in_a_tree(directory)
    ]
    survey = Survey(finder.search(finder.look(machine, loader_path, {})))
    if wrong := survey.wrong_settings():
        raise ConfigError(wrong[0])
    members = plan.members(survey)
    if not any(copy.artifact.package.toolkit for copy in members):
        of_release = (
            f" of CUDA {dotted(survey.release)} ({survey.decided_by})" if survey.release else ""
        )
        raise NotFoundError(
            f"no toolkit component{of_release} was found; `cuda-pathfinder doctor` says what to install"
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

    for note in [*survey.broken().values(), *(message for _, _, message, _ in survey.clashes())]:
        complain(f"note: {note}")
    if not any(copy.artifact is plan.NVCC for copy in members):
        command = advice.install(survey.search, plan.NVCC, plan.release_of(members))
        complain(f"note: the set has no nvcc. To install it: {command}")

    shell = options.shell or _shells.default_shell(machine)
    lists = (
        {"PATH": programs + libraries}
        if machine.windows
        else {"PATH": programs, "LD_LIBRARY_PATH": libraries}
    )
    for name in ROOT_VARIABLES:
        print(_shells.assign(shell, name, root))
    for name, directories in lists.items():
        if machine.environ.get(name) != before.get(name):
            print(_shells.assign(shell, name, machine.environ[name]))
        if directories:
            print(_shells.prepend(shell, name, list(dict.fromkeys(directories))))
    return 0


def _without_trees(value: str) -> str:
    return os.pathsep.join(
        entry for entry in value.split(os.pathsep) if not tree.is_in_a_tree(entry)
    )


def _parent(directory: str | None) -> str:
    if directory:
        return absolute(os.path.expanduser(directory))
    import platformdirs

    return absolute(platformdirs.user_cache_dir("cuda-pathfinder-kit", appauthor=False))


def _check_separator(path: str) -> None:
    # The Linux loader splits its path at a semicolon too.
    if separators := [each for each in (os.pathsep, ";") if each in path]:
        raise PathfinderError(
            f"{path} cannot go on a search path, since it holds {separators[0]!r}"
        )
