"""Chooses the environment that a command is about when `--python` is not given.

`run` stands in front of a program and imports this, so the slower imports wait until they are used.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from itertools import filterfalse

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._restart import read_initial_variables
from cuda_pathfinder._system import attempt
from cuda_pathfinder._target import strip_quotes
from cuda_pathfinder._target.filesystem import FileSystem, absolute

ACTIVE_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")  # a virtual environment may be on top of conda's
NOT_RUN = "so its Python is not run. If you trust it, name it with --python"
# What pipx and `uv tool install` leave in an environment, and where each names its main package.
RECEIPTS = {
    "pipx_metadata.json": r'(?s)"main_package".*?"package": *"([^"]+)',
    "uv-receipt.toml": r'name = "([^"]+)',
}


def is_tool_environment() -> bool:
    """Return whether uvx or pipx has made this Python's environment for this package."""
    for name, pattern in RECEIPTS.items():
        if os.path.exists(path := os.path.join(sys.prefix, name)):
            main = re.search(pattern, FileSystem().text(path, 0))
            return not main or re.sub("[_.]", "-", main[1].lower()) == "cuda-pathfinder-kit"
    return _is_in_uv_cache(sys.prefix, "archive")


def is_temporary(prefix: str) -> bool:
    """Return whether an environment is the one that `uv run --with` makes for a single command."""
    return _is_in_uv_cache(prefix, "builds")


def _is_in_uv_cache(prefix: str, part: str) -> bool:
    cache, name = os.path.split(os.path.dirname(os.path.realpath(prefix)))
    return name.startswith(f"{part}-v") and os.path.exists(os.path.join(cache, "CACHEDIR.TAG"))


def find_active() -> str:
    """Return the directory of the virtual or conda environment that is active, or ""."""
    values = (strip_quotes(os.environ.get(name, "")) for name in ACTIVE_VARIABLES)
    return next((value for value in values if value and not _is_in_tool_environment(value)), "")


def find_default() -> str:
    """Return the active environment, or else the nearest .venv, or else the Python on PATH."""
    from cuda_pathfinder._tool.observe.other_python import list_interpreters

    active = find_active()
    # A conda environment need not have a Python, and micromamba's base has none.
    is_virtual = os.path.exists(os.path.join(active, "pyvenv.cfg"))
    if active and (is_virtual or not os.path.isdir(active) or list_interpreters(active)):
        return active
    if found := _find_nearest_venv() or _find_on_path():
        return found
    raise UnknownNameError(
        "there is no active environment, no .venv and no python on PATH. Name one with --python"
    )


def read_environ_as_given() -> dict[str, str]:
    """Return this process's variables, without the LC_CTYPE that Python sets in the C locale."""
    environ, initial = dict(os.environ), attempt(read_initial_variables)
    if not isinstance(initial, OSError):
        environ.pop("LC_CTYPE", None)
        environ |= {name: value for name, value in initial.items() if name == "LC_CTYPE"}
    return environ


def read_users_environ() -> dict[str, str]:
    """Return this process's variables, without the entry that uvx has put on PATH."""
    environ = read_environ_as_given()
    if "PATH" in environ and is_tool_environment():
        entries = filterfalse(_is_in_tool_environment, environ["PATH"].split(os.pathsep))
        environ["PATH"] = os.pathsep.join(entries)
    return environ


def _is_in_tool_environment(directory: str) -> bool:
    """Return whether a directory lies in an environment that uvx or pipx has made for us."""
    real, prefix = os.path.realpath(directory), os.path.realpath(sys.prefix)
    return prefix in (real, os.path.dirname(real)) and is_tool_environment()


def _find_nearest_venv() -> str | None:
    """Return the .venv in the current directory or the nearest one above it."""
    from pathlib import Path

    for directory in Path(absolute("."), ".venv").parents:
        if os.path.isdir(venv := os.path.join(directory, ".venv")):
            _check_owner(venv)
            return venv
    return None


def _check_owner(venv: str) -> None:
    """Raise if another user has a say in what a .venv runs. Anyone can leave one in /tmp."""
    from pathlib import Path

    from cuda_pathfinder._tool.observe.other_python import find_interpreter

    if sys.platform == "win32":  # which does not tell us a file's owner
        project = Path(venv).parent
        if project != Path.cwd() and not project.is_relative_to(Path.home()):
            raise UnknownNameError(f"{venv} lies outside your home directory, {NOT_RUN}")
        return
    python = find_interpreter(venv, os.environ)
    for path in venv, os.path.join(venv, "pyvenv.cfg"), os.path.dirname(python), python:
        owners = {os.lstat(path).st_uid, os.stat(path).st_uid} if os.path.exists(path) else set()
        if owners - {0, os.geteuid()}:
            raise UnknownNameError(f"another user owns {path}, {NOT_RUN}")


def _find_on_path() -> str | None:
    """Return the first python on PATH, or else the first python3."""
    # A relative entry would run whatever lies in the current directory.
    entries = list(filterfalse(_is_in_tool_environment, filter(os.path.isabs, os.get_exec_path())))
    paths = [os.path.join(entry, name) for name in ("python", "python3") for entry in entries]
    return next(filter(None, map(shutil.which, paths)), None)
