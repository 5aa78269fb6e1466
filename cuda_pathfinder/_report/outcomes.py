"""The words for what becomes of a program's needs."""

from __future__ import annotations

import os

from .._program import Group, Outcome
from .results import printable, way_of
from .sentences import of_objection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Status = Literal["ok", "served", "unseen", "wrong", "missing", "optional"]


def status(outcome: Outcome, group: Group, is_served: bool) -> Status:
    """`is_served` says whether the program runs under `run`, `enable` or `activate()`."""
    if outcome.is_fine:
        return "ok"
    if group.is_backend or not outcome.matters:
        return "optional"
    if outcome.rescue and is_served:
        return "served"
    if outcome.default:
        return "wrong"
    return "unseen" if outcome.rescue else "missing"


def wanted(outcome: Outcome) -> str:
    return outcome.need.soname or outcome.need.artifact.name


def owner(outcome: Outcome) -> str:
    """The file name of the binary that has the need."""
    return os.path.basename(outcome.need.by.path) if outcome.need.by else ""


def of_default(outcome: Outcome) -> str:
    """What the loader would give, and what is wrong with that."""
    default = outcome.default
    if default is None:
        return "the loader finds none"
    way = way_of(default.origin)
    where = f"{default.path} ({way})" if way else default.path
    if outcome.objection is None:
        return where
    return f"the loader takes {where}: {of_objection(outcome.objection, default, outcome.need)}"


def of_help(outcome: Outcome) -> str:
    """For the debug log."""
    by = f" for {owner(outcome)}" if owner(outcome) else ""
    path = outcome.copy.path if outcome.copy else "none"
    reason = "the load has failed" if outcome.is_fine else of_default(outcome)
    return printable(f"{wanted(outcome)}{by}: serving {path}, since {reason}")
