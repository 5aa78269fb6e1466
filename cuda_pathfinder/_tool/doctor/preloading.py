"""The fixes that let a package get copies which are installed, and which its loader would miss."""

from __future__ import annotations

from collections.abc import Sequence

from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.installers.own_package import describe_obstacle, is_installed
from cuda_pathfinder.integrations.programs import Outcome
from cuda_pathfinder.integrations.variants import loader_path_entries, with_environ

from .context import ENABLE, DoctorContext
from .finding import Finding, Quote

VARIABLE = "LD_LIBRARY_PATH"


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
    if is_installed(context.target) and not describe_obstacle(context.target):
        return [ENABLE]
    if context.target.windows:
        return enable_if_possible(context)
    entries = loader_path_entries(context.target.environ.get(VARIABLE, ""))
    kept = [entry for entry in entries if entry and not _has_a_wrong_copy(context, entry, unseen)]
    if len(kept) < len(list(filter(None, entries))) and _is_enough(context, kept, unseen):
        return [Fix.of_loader_path(kept)]
    if fixes := enable_if_possible(context):
        return fixes
    good = [outcome.rescue.directory for outcome in unseen if outcome.rescue]
    path = list(dict.fromkeys([*good, *filter(None, entries)]))
    return [Fix.of_loader_path(path)] if _is_enough(context, path, unseen) else []


def _has_a_wrong_copy(context: DoctorContext, entry: str, unseen: Sequence[Outcome]) -> bool:
    identity = context.target.fs.identity
    directory = identity(context.target.loader.expand(entry, ""))
    return any(
        outcome.default and identity(outcome.default.directory) == directory for outcome in unseen
    )


def _is_enough(context: DoctorContext, path: Sequence[str], unseen: Sequence[Outcome]) -> bool:
    """Return whether a loader path meets some needs, and leaves no other need newly unmet."""
    after = context.for_overlay(with_environ(context.target, {VARIABLE: ":".join(path) or None}))
    return _list_unmet(after) <= _list_unmet(context) - set(map(_key_of, unseen))


def _list_unmet(context: DoctorContext) -> set[object]:
    return {_key_of(outcome) for outcome in context.outcomes if outcome.breaks_program}


def _key_of(outcome: Outcome) -> object:
    return outcome.need.soname, outcome.need.needed_by and outcome.need.needed_by.path
