"""Checks the libraries that the process which has called `doctor()` has loaded already."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._model import Candidate, Commitments, Requirement
from cuda_pathfinder._resolve import ResolutionContext, Resolver
from cuda_pathfinder._resolve.rules import DRIVER_PREFERENCES, find_conflicts

from ..context import DoctorContext
from ..finding import (
    Fact,
    Finding,
    Note,
    Rejected,
    report,
)
from ..package import InstalledPackage
from .layout import note_conflict


def check_restart(context: DoctorContext) -> Iterator[Finding]:
    """Yield a problem for each wrong copy that the calling process cannot get rid of."""
    if not (context.runner and context.request.loaded) or context.request.elsewhere:
        return
    findings: dict[str, Finding] = {}
    for copy, reason in _find_wrong_copies(context):
        finding = report("restart.wrong-copy", "problem", copy=copy, reason=reason)
        findings.setdefault(copy.path, finding.as_always_shown())
    yield from findings.values()


def _find_wrong_copies(context: DoctorContext) -> Iterator[tuple[Candidate, Fact]]:
    loaded = context.request.loaded
    resolver = Resolver(context.inventory, Commitments(loaded=loaded))
    for index, copy in enumerate(loaded):
        if copy.fault and copy.fault.code != "other-library":
            yield copy, copy.fault
        elif not context.target.fs.exists(copy.real):
            yield copy, Note("loaded.replaced")
        elif copy.artifact.is_part_of_driver:
            rules = ResolutionContext(resolver, Requirement(copy.artifact))
            if rejection := rules.first_rejection(DRIVER_PREFERENCES, copy):
                yield copy, Rejected(rejection, copy, rules.need)
        for conflict in find_conflicts(copy, loaded[index + 1 :]):
            if conflict.kind == "linker-too-old":
                yield conflict.copy, note_conflict(context, conflict)
    for package in context.asked:
        for outcome in InstalledPackage(package.program, resolver).outcomes:
            if outcome.rejection and outcome.default and outcome.default in loaded:
                reason = Rejected(outcome.rejection, outcome.default, outcome.need)
                yield (
                    outcome.default,
                    Note("loaded.unusable", {"name": package.label, "reason": reason}),
                )
