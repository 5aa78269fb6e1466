"""Judges the CUDA libraries that a process was seen to load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import DRIVER
from cuda_pathfinder._catalog.packages import CUDNN
from cuda_pathfinder._model import Candidate, Requirement
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._search.identity import check_file
from cuda_pathfinder._tool.doctor.checks.layout import report_conflict
from cuda_pathfinder._tool.doctor.variables import drop_from_loader_path, stop_preloading
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.observe.observation import LoadedLibrary, Observation
from cuda_pathfinder._versions import is_older
from cuda_pathfinder.integrations.programs import Group, Outcome, Program

from ..context import DoctorContext
from ..finding import Fact, Finding, Note, Rejected, problem_if, report
from ..package import InstalledPackage, read_loaded
from ..supply import bring_into_sight


def check_restart(context: DoctorContext) -> Iterator[Finding]:
    """Yield a problem for each wrong copy that the caller of `doctor()` cannot get rid of."""
    caller = context.request.caller
    if not (context.runner and caller) or context.request.elsewhere:
        return
    reasons = {
        finding.path: finding.facts.get("reason") or finding.facts["conflict"]
        for finding in judge_loaded(context, caller)
        if finding.kind in ("mapped.broken", "mapped.replaced", "linker-too-old.conflict")
    }
    for package in context.asked:
        for outcome in InstalledPackage(
            package.program, context.resolver, lambda _: caller
        ).outcomes:
            if outcome.rejection and outcome.default and outcome.default.path in caller.files:
                rejected = Rejected(outcome.rejection, outcome.default, outcome.need)
                facts: dict[str, Fact] = {"name": package.label, "reason": rejected}
                reasons.setdefault(outcome.default.path, Note("loaded.unusable", facts))
    for path, reason in reasons.items():
        yield report("restart.wrong-copy", "problem", path=path, reason=reason)


def judge_loaded(context: DoctorContext, observation: Observation) -> Iterator[Finding]:
    """Yield a finding for each loaded copy, and for each pair that does not go together."""
    copies = read_loaded(context.inventory, observation)
    findings = [
        *_judge_unreadable(context, observation),
        *_judge_pairs(context, [*copies.values()]),
    ]
    findings += [judge_copy(context, observation, library, copies[library]) for library in copies]
    if not observation.loaded:
        findings.append(report("mapped.none", "ok"))
    return (replace(finding, is_observed=True) for finding in findings)


def _judge_unreadable(context: DoctorContext, observation: Observation) -> Iterator[Finding]:
    """Yield the findings for files that are no longer there, or are in another container."""
    for library in observation.loaded:
        artifact, path = identify_library(library.path), library.path
        if artifact and library.is_replaced:
            reason = Note("loaded.replaced")
            yield report("mapped.replaced", "warning", artifact.name, path=path, reason=reason)
        elif artifact and observation.root:
            _, fault = check_file(context.target, observation.root + path, artifact)
            if fault:
                yield report("mapped.elsewhere", "problem", artifact.name, path=path, reason=fault)


def judge_copy(
    context: DoctorContext, observation: Observation, library: LoadedLibrary, copy: Candidate
) -> Finding:
    """Return whether a loaded copy will do for the binary that has asked for it."""
    name, binary = copy.artifact.name, context.read_binary(library.needed_by)
    need = Requirement(copy.artifact, soname=library.name, needed_by=binary)
    # An older copy that a variable puts before the environment's own is never what was meant.
    if library.why in ("LD_LIBRARY_PATH", "LD_PRELOAD") and not copy.origin.own:
        for own in context.copies(copy.artifact):
            if (
                own.origin.own
                and own.answers_to(library.name)
                and is_older(copy.numbers, own.numbers[:2])
            ):
                need = _model.replace(need, oldest=own.numbers[:2])
    program = Program(name, [Group([need], copy.cuda[:1])])
    package = InstalledPackage(program, context.resolver, lambda _: observation)
    outcome = package.groups[0][1][0]
    if not (outcome.rejection and outcome.default and outcome.default.real_path == copy.real_path):
        return report("mapped.sound", "ok", name, copy=copy)

    loaded = read_loaded(context.inventory, observation).values()
    has_other_driver = copy.artifact is DRIVER and any(
        other.artifact is DRIVER and other.real_path != copy.real_path and not other.fault
        for other in loaded
    )
    finding = report(
        "mapped.broken",
        problem_if(not has_other_driver),
        name,
        package=context.find_owner(library.needed_by),
        copy=copy,
        variable=copy.origin.variable,
        cause=copy.directory,
        asker=context.describe_asker(library.needed_by),
        why=copy.origin,
        reason=Rejected(outcome.rejection, copy, need),
    )
    if outcome.rejection.code == "older-than-required" and outcome.rescue:
        reason = Note("loaded.hides", {"other": outcome.rescue})
        finding = replace(finding, kind="mapped.older", facts={**finding.facts, "reason": reason})
    return finding.with_fixes([_avoid(context, library, copy, package, outcome)])


def _avoid(
    context: DoctorContext,
    library: LoadedLibrary,
    copy: Candidate,
    package: InstalledPackage,
    outcome: Outcome,
) -> Fix | None:
    """Return the fix after which a program gets a better copy than the one that it has loaded."""
    if library.why == "LD_PRELOAD":
        return stop_preloading(context.target, copy)
    if copy.fault and copy.package:
        return context.advice.repair(copy)
    # Other packages may need the rest of that directory, so the better copy goes before it.
    is_searched = library.why != "path" and not copy.artifact.is_part_of_driver
    better = bring_into_sight(context, package, outcome) if is_searched else None
    return better or drop_from_loader_path(context.target, copy.directory)


def _judge_pairs(context: DoctorContext, loaded: Sequence[Candidate]) -> Iterator[Finding]:
    """Yield the conflicts, and the libraries of which there are two copies or parts of two."""
    public = [copy for copy in loaded if copy.artifact.is_public and not copy.fault]
    conflicts = [
        found for one, other in combinations(public, 2) for found in find_conflicts(one, [other])
    ]
    # Two majors may well live side by side, so they get one warning in all.
    mixes = [conflict for conflict in conflicts if conflict.kind == "mixed-majors"]
    yield from (report_conflict(context, mix, "warning") for mix in mixes[:1])
    yield from (
        report_conflict(context, found, "problem") for found in conflicts if found not in mixes
    )
    drop = partial(drop_from_loader_path, context.target)
    for other, copy in combinations(public, 2):
        # WSL's driver in `lib` opens the one in `drivers`.
        wsl = copy.artifact.is_part_of_driver and context.target.hardware.find_wsl_directory(
            copy.artifact
        )
        are_wsls = wsl and copy.real_path.startswith(wsl) and other.real_path.startswith(wsl)
        if other.artifact is copy.artifact and not (are_wsls or copy.is_of_another_major(other)):
            finding = report("mapped-twice.loaded", "warning", copy=copy, other=other)
            yield finding.with_fixes([drop(copy.directory) or drop(other.directory)])
    cudnn = {copy.real_directory: copy for copy in loaded if copy.artifact.package is CUDNN}
    if len(cudnn) > 1 and len({copy.soname.rpartition(".so")[2] for copy in cudnn.values()}) == 1:
        directories, last = sorted(cudnn), [*cudnn.values()][-1]
        finding = report("split-family.loaded", "problem", path=last.path, directories=directories)
        yield finding.with_fixes([next(filter(None, map(drop, directories)), None)])
