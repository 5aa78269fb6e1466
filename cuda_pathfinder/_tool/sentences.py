"""Words that several commands share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from cuda_pathfinder._target import Interpreter

if TYPE_CHECKING:
    from cuda_pathfinder.integrations.programs import Group, Outcome

OutcomeStatus = Literal["ok", "served", "unseen", "wrong", "missing", "optional"]


def classify_outcome(outcome: Outcome, group: Group, is_served: bool) -> OutcomeStatus:
    """Return the status of one need. `is_served` says that the program runs with our hooks."""
    if outcome.is_fine:
        return "ok"
    if group.is_backend or not outcome.matters:
        return "optional"
    if outcome.rescue and is_served and not group.needs_loader_path(outcome):
        return "served"
    if outcome.default:
        return "wrong"
    return "unseen" if outcome.rescue else "missing"


def join_names(names: Iterable[str]) -> str:
    """Return some names as a list in a sentence, each once."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def describe_too_old(python: Interpreter) -> str:
    """Return that a Python is too old for our hooks, or "" if it is not."""
    if python.version >= (3, 10):
        return ""
    return f"cuda-pathfinder's hooks need Python 3.10, and this is 3.{python.version[1]}"
