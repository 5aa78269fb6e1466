"""The fixes that edit a variable, so that programs no longer get a wrong copy through it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial

from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder.integrations.variants import loader_path_entries, with_environ

# The loader splits its own variables at more characters than other programs do.
SEPARATORS = {"LD_LIBRARY_PATH": "[:;]", "LD_PRELOAD": "[: ]"}


def remove_entries(target: Target, variable: str, is_unwanted: Callable[[str], bool]) -> Fix | None:
    """Return the fix that takes some entries off a list of paths, or None if it has none."""
    entries = re.split(SEPARATORS.get(variable, os.pathsep), target.environ.get(variable, ""))
    if variable not in target.environ or not any(map(is_unwanted, entries)):
        return None
    if variable != "PYTHONPATH":  # where a program may rely on an empty entry, for its directory
        entries = list(filter(None, entries))
    value = os.pathsep.join(entry for entry in entries if not is_unwanted(entry))
    return Fix("set" if value else "unset", variable=variable, value=value)


def drop_from_loader_path(target: Target, *directories: str) -> Fix | None:
    """Return the fix that takes some directories, or else all below them, off LD_LIBRARY_PATH."""
    reals = tuple(os.path.join(target.fs.real(directory), "") for directory in directories)

    def resolve(entry: str) -> str:
        return os.path.join(target.fs.real(absolute(target.loader.expand(entry, ""))), "")

    remove = partial(remove_entries, target, "LD_LIBRARY_PATH")
    exact = remove(lambda entry: resolve(entry) in reals)
    return exact or remove(lambda entry: resolve(entry).startswith(reals))


def put_on_loader_path(target: Target, *directories: str) -> Fix:
    """Return the fix that puts some directories first on LD_LIBRARY_PATH."""
    entries = loader_path_entries(target.environ.get("LD_LIBRARY_PATH", ""))
    return Fix.of_loader_path(dict.fromkeys([*directories, *entries]))


def drop_from_python_path(target: Target, directory: str) -> Fix | None:
    """Return the fix that takes a directory off PYTHONPATH, or None if it is not there."""
    real = target.fs.real
    return remove_entries(target, "PYTHONPATH", lambda entry: real(entry) == real(directory))


def stop_preloading(target: Target, copy: Candidate | None) -> Fix | None:
    """Return the fix that takes a copy off LD_PRELOAD, where it would beat any other."""
    names = {copy.real_path, copy.name, copy.soname} - {""} if copy else set()
    return remove_entries(
        target, "LD_PRELOAD", lambda entry: not names.isdisjoint([entry, target.fs.real(entry)])
    )


def stop_using(target: Target, copy: Candidate) -> Fix | None:
    """Return the fix that takes a copy out of the search, if a variable brought it in."""
    variable = copy.origin.variable
    if fix := stop_preloading(target, copy):
        return fix
    if variable == "LD_LIBRARY_PATH":
        is_a_toolkit = copy.origin.route == "toolkit"
        return drop_from_loader_path(target, copy.install if is_a_toolkit else copy.directory)
    is_set = variable != "PATH" and variable in target.environ
    return Fix("unset", variable=variable) if is_set else None


def apply_to(target: Target, *fixes: Fix | None) -> Target:
    """Return the Target of a process that starts after some fixes have changed its variables."""
    edits = [fix for fix in fixes if fix and fix.variable]
    return with_environ(target, {fix.variable: fix.value or None for fix in edits})
