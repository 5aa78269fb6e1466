"""Checks the libraries that the process which has called `doctor()` has loaded already."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._explain.sentences import describe_fault, describe_rejection
from cuda_pathfinder._model import Candidate, Commitments, Requirement
from cuda_pathfinder._resolve import ResolutionContext, Resolver
from cuda_pathfinder._resolve.rules import DRIVER_PREFERENCES, find_conflicts

from ..context import DoctorContext, Finding, InstalledPackage

ADVICE = "No fix reaches a library that is loaded: restart this process, or the notebook's kernel"


def check_restart(context: DoctorContext) -> Iterator[Finding]:
    """Yield a problem for each wrong copy that the calling process cannot get rid of."""
    if not (context.runner and context.request.loaded) or context.request.elsewhere:
        return
    reasons: dict[str, str] = {}
    for copy, reason in _find_wrong_copies(context):
        reasons.setdefault(copy.path, reason)
    for path, reason in reasons.items():
        message = f"this process has loaded {path}, and {reason}. {ADVICE}"
        yield Finding("restart", "problem", message, is_always_shown=True)


def _find_wrong_copies(context: DoctorContext) -> Iterator[tuple[Candidate, str]]:
    loaded = context.request.loaded
    resolver = Resolver(context.inventory, Commitments(loaded=loaded))
    for index, copy in enumerate(loaded):
        if copy.fault and copy.fault.code != "other-library":
            yield copy, describe_fault(copy.fault)
        elif not context.target.fs.exists(copy.real):
            yield copy, "that file has been replaced or removed since"
        elif copy.artifact.is_part_of_driver:
            rules = ResolutionContext(resolver, Requirement(copy.artifact))
            if rejection := rules.first_rejection(DRIVER_PREFERENCES, copy):
                yield copy, describe_rejection(rejection, copy, rules.need)
        for conflict in find_conflicts(copy, loaded[index + 1 :]):
            if conflict.kind == "linker-too-old":
                yield conflict.copy, context.advice.explain_conflict(conflict)[0]
    for package in context.asked:
        for outcome in InstalledPackage(package.program, resolver).outcomes:
            if outcome.rejection and outcome.default and outcome.default in loaded:
                reason = describe_rejection(outcome.rejection, outcome.default, outcome.need)
                yield outcome.default, f"{package.label} cannot use it: {reason}"
