"""Checks whether a `doctor --fix` was killed before it could keep or undo its changes."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._tool.fix.transaction import find_unfinished_fix

from ..context import DoctorContext
from ..finding import Finding, report


def check_unfinished_fix(context: DoctorContext) -> Iterator[Finding]:
    """Yield a problem if the saved files of a fix are still there."""
    if directory := find_unfinished_fix(context.target):
        yield report("unfinished-fix.found", "problem", path=str(directory))
