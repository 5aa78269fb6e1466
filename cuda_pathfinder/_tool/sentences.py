"""Words that several commands share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cuda_pathfinder._target import Interpreter

if TYPE_CHECKING:
    pass


def join_names(names: Iterable[str]) -> str:
    """Return some names as a list in a sentence, each once."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def describe_too_old(python: Interpreter) -> str:
    """Return that a Python is too old for our hooks, or "" if it is not."""
    if python.version >= (3, 10):
        return ""
    return f"cuda-pathfinder's hooks need Python 3.10, and this is 3.{python.version[1]}"
