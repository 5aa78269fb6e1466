"""`--import`: imports a module into this process, and keeps it away from the user's files."""

from __future__ import annotations

import os
import sys
from functools import cache
from pathlib import Path

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.observe.child.working_directory import enter_scratch
from cuda_pathfinder._tool.scratch import Scratch, anchor_search_paths, undo_changes

from .terminal import divert_output

LOADER_PATH = "LD_LIBRARY_PATH"


def import_here(module: str) -> None:
    """Import a module in a scratch directory, with its output kept off the report."""
    home, before = absolute(os.curdir), dict(os.environ)
    changes = anchor_search_paths(before) | _get_scratch().marker
    changes["PWD"] = str(_get_scratch().work)
    os.environ.update(changes)
    enter_scratch(changes["PWD"], home)
    try:
        with divert_output():
            __import__(module)
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}"
        raise PathfinderError(f"cannot import {module}: {reason}") from None
    finally:
        os.chdir(home if os.path.isdir(home) else os.sep)
        undo_changes(os.environ, changes, before)


def anchor_loader_path() -> None:
    """Start again with an absolute LD_LIBRARY_PATH, if a relative entry of it has libraries.

    The loader has read the variable already, and would look below the scratch directory.
    """
    anchored = anchor_search_paths(os.environ).get(LOADER_PATH)
    if sys.platform != "linux" or not anchored:
        return
    relative = [entry for entry in os.environ[LOADER_PATH].split(":") if not os.path.isabs(entry)]
    if any(any(Path(entry).glob("*.so*")) for entry in relative):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, LOADER_PATH: anchored})


@cache
def _get_scratch() -> Scratch:
    """Return the scratch directory, which its janitor removes once this process has ended."""
    return Scratch()
