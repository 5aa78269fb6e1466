"""Finds a program as a shell would."""

from __future__ import annotations

import os

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import absolute


def is_on_path(target: Target, program: str) -> bool:
    """Return whether a shell would find a program."""
    return find_program(target, program) is not None


def find_program(target: Target, program: str) -> str | None:
    """Return the file that a shell would run for a name or a path, or None."""
    names = [f"{program}.exe", f"{program}.bat"] if target.windows else [program]
    entries = [absolute(".")] if "/" in program else target.path_entries()
    paths = (os.path.join(entry, name) for entry in entries for name in names)
    return next(filter(target.fs.identity, paths), None) if program else None
