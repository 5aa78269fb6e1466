"""The fixes that let a package get copies which are installed, and which its loader would miss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cuda_pathfinder._tool.doctor.variables import (
    apply_to,
    drop_from_loader_path,
    put_on_loader_path,
)
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.installers.own_package import describe_obstacle, is_installed
from cuda_pathfinder.integrations.programs import Outcome

from .context import ENABLE, DoctorContext
from .finding import Finding, Quote


def enable_if_possible(context: DoctorContext) -> list[Fix]:
    """Return the fix that enables our hooks, or none where they cannot run."""
    return [] if describe_obstacle(context.target) else [ENABLE]


def note_obstacle(context: DoctorContext, finding: Finding) -> Finding:
    """Return a finding that also says why our hooks cannot run, if they cannot."""
    obstacle = describe_obstacle(context.target)
    return finding.with_note("hooks-cannot-run", obstacle=Quote(obstacle)) if obstacle else finding


def expose_copies(context: DoctorContext, unseen: Sequence[Outcome]) -> list[Fix]:
    """Return the fixes after which each need gets its good copy.

    Where this package is not installed, it is enough if the wrong copies can leave the loader's
    path. Where the hooks cannot run either, the good copies go first on that path.
    """
    target, enable = context.target, enable_if_possible(context)
    if target.windows or (enable and is_installed(target)):
        return enable
    wrong = [outcome.default.directory for outcome in unseen if outcome.default]
    drop = drop_from_loader_path(target, *wrong)
    if drop and _is_enough(context, drop, unseen):
        return [drop]
    if enable:
        return enable
    good = [outcome.rescue.directory for outcome in unseen if outcome.rescue]
    add = put_on_loader_path(target, *good)
    return [add] if _is_enough(context, add, unseen) else []


def _is_enough(context: DoctorContext, fix: Fix, unseen: Sequence[Outcome]) -> bool:
    """Return whether a new loader path meets some needs, and leaves no other need newly unmet."""
    after = context.for_overlay(apply_to(context.target, fix))
    return _list_unmet(after.outcomes) <= _list_unmet(context.outcomes) - _list_unmet(unseen)


def _list_unmet(outcomes: Iterable[Outcome]) -> set[object]:
    needs = [outcome.need for outcome in outcomes if outcome.breaks_program]
    return {(need.soname, need.needed_by and need.needed_by.path) for need in needs}
