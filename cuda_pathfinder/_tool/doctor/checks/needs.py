"""Checks that each package would get the libraries that it needs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._catalog import LINKER, NVRTC, NVVM, Artifact
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.doctor.loader_cache import LDCONFIG
from cuda_pathfinder._tool.fix.installers import own_package
from cuda_pathfinder._tool.observe.computations import QUESTIONS
from cuda_pathfinder._tool.observe.observation import Observation
from cuda_pathfinder._versions import is_different
from cuda_pathfinder.integrations.programs import Outcome, Program
from cuda_pathfinder.integrations.sentences import wanted_name

from ..context import DoctorContext
from ..driver_faults import DriverEvidence
from ..finding import Finding, Rejected, Status, problem_if
from ..package import InstalledPackage
from ..preloading import enable_if_possible, expose_copies, note_obstacle
from ..supply import bring_into_sight, find_unopened, supply_missing
from .majors import is_built_for_wrong_major


@for_each_package
def check_needs(context: DoctorContext, package: InstalledPackage) -> list[Finding]:
    """Return what a package lacks or cannot see, unless it is built for the wrong major."""
    if is_built_for_wrong_major(context, package):
        return []
    checks = _check_unopened, _check_missing, _check_unseen
    findings = [finding for check in checks for finding in check(context, package)]
    return findings if findings or not package.outcomes else [package.report("needs.met", "ok")]


def _check_unopened(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield the finding for libraries that a package asks its finder for, and that are absent."""
    release = context.resolved.release
    release = release if package.program.cuda in ((), release[:1]) else package.program.cuda
    if lacking := find_unopened(context, package, release):
        kind = "requirements.absent-in-major" if release else "requirements.absent"
        names = [artifact.name for artifact in lacking]
        finding = package.report(
            kind, _rate_lack(package, lacking), libraries=names, major=release[:1]
        )
        is_of_use = not release or fits(release[:1], context.resolver.hardware)
        yield finding.with_fixes(context.install(lacking, release) if is_of_use else [])


def _check_missing(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield the finding for libraries of which the loader can get no usable copy."""
    if not package.missing:
        return
    status = _rate_lack(package, (outcome.need.artifact for outcome in package.missing))
    finding = _report_outcomes(package, "needs.missing", status, package.missing)
    if _is_here_for_the_cpu(context, package):
        finding = replace(finding, status="skipped").with_note("only-for-a-gpu")
    finding = add_supply(context, package, finding)
    yield replace(finding, kind="needs.uncached") if set(finding.fixes) == {LDCONFIG} else finding


def add_supply(context: DoctorContext, package: InstalledPackage, finding: Finding) -> Finding:
    """Return a finding with the fixes that install what a package lacks, if that can run here."""
    cuda = package.program.cuda
    if cuda and not fits(cuda, context.resolver.hardware):
        return replace(finding, status="problem").with_note("unfit-build", major=cuda[0])
    return finding.with_fixes(supply_missing(context, package))


def _rate_lack(package: InstalledPackage, lacking: Iterable[Artifact]) -> Status:
    """Return "warning" for libraries that are loaded on demand, as CuPy's cuBLAS is."""
    consumer = package.program.consumer
    if not (consumer and consumer.has_finder):
        return "problem"
    return problem_if(any(artifact.name in consumer.opens for artifact in lacking))


def _report_outcomes(
    package: InstalledPackage, kind: str, status: Status, outcomes: Sequence[Outcome]
) -> Finding:
    names = list(dict.fromkeys(map(wanted_name, outcomes)))
    finding = package.report(kind, status, library=names[0], libraries=names)
    return note_wrong_copies(finding, outcomes)


def note_wrong_copies(finding: Finding, outcomes: Iterable[Outcome]) -> Finding:
    """Return a finding that names the wrong copy which the loader takes, once for each library."""
    told: set[Artifact] = set()
    for outcome in outcomes:
        copy, need = outcome.default, outcome.need
        if not (copy and outcome.rejection) or need.artifact in told:
            continue
        if not told:
            finding = replace(finding, path=copy.path, variable=copy.origin.variable)
        told.add(need.artifact)
        name, reason = wanted_name(outcome), Rejected(outcome.rejection, copy, need)
        finding = finding.with_note(
            "loader-takes", name=name, file=copy.path, origin=copy.origin, reason=reason
        )
    return finding


def _is_here_for_the_cpu(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package can do without CUDA, and there is no sign of a GPU or of CUDA."""
    groups = [group for group in package.program.groups if not (group.is_backend or group.is_guess)]
    if package.program.has_finder or not all(group.needs_driver for group in groups):
        return False
    if context.target.hardware.given or context.resolved.get("cuda") or context.resolved.release:
        return False
    return not DriverEvidence(context.target).shows_a_gpu


def _check_unseen(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield the findings for libraries that are there, and that the loader would not take."""
    has_hooks = context.target.interpreter.has_hooks
    outcomes = _list_unseen(package, package.outcomes)
    unknown = [outcome for outcome in outcomes if _may_load_itself(context, package, outcome)]
    if unknown:
        yield _report_outcomes(package, "needs.unknown", "skipped", unknown)
    for unseen in _group_by_culprit(outcome for outcome in outcomes if outcome not in unknown):
        of_plugins = list(filter(package.needs_loader_path, unseen))  # no hook sees C open those
        others = [outcome for outcome in unseen if outcome not in of_plugins]
        if others and not has_hooks:
            status = problem_if(not _has_accepted_other_build(context, package, others))
            finding = _report_unseen(package, "needs", status, others)
            yield note_obstacle(context, finding).with_fixes(expose_copies(context, others))
        if of_plugins:
            yield _report_for_c(context, package, of_plugins, "problem")


def _has_accepted_other_build(
    context: DoctorContext, package: InstalledPackage, unseen: Sequence[Outcome]
) -> bool:
    """Return whether a framework has started on the GPU with a library's parts from another build.

    JAX does so with an older cuDNN that torch refuses. Parts from two builds would not go together.
    """
    trial, artifact = context.find_trial(package.program), unseen[0].need.artifact
    if not trial or package.program.name not in QUESTIONS or trial.error or trial.no_gpu:
        return False
    parts = {outcome for outcome in package.outcomes if outcome.need.artifact is artifact}
    loaded = {library.name for library in trial.observation.loaded}
    if parts != set(unseen) or loaded.isdisjoint(part.need.soname for part in parts):
        return False
    return all(part.rejection and part.rejection.code == "other-build" for part in parts)


def _may_load_itself(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> bool:
    """Return whether a package's own code may load a copy first, and no run has shown otherwise.

    That is likely where it requires the copy's wheel or our package, or another binary finds it.
    """
    program, soname, seen = package.program, outcome.need.soname, package.observation
    if seen and (seen.status or context.evidence):
        return False
    misses = [miss for miss in seen.not_found if miss.name == soname] if seen else []
    if any(not os.path.basename(miss.needed_by or "").startswith("lib") for miss in misses):
        return False  # an extension module has failed to load
    wheel = outcome.rescue.package if outcome.rescue else ""
    if (
        program.consumer not in (None, TORCH)
        or outcome.default
        or outcome.need.artifact.is_part_of_driver
    ):
        return False
    askers = context.installed.askers(wheel) | context.installed.askers(own_package.NAME)
    if package.name in askers or (program.after and program.after.distribution in askers):
        return True
    siblings = [binary for binary in program.binaries if soname in binary.image.needed]
    return any(context.target.loader.find(soname, binary) for binary in siblings)


def _report_unseen(
    package: InstalledPackage, topic: str, status: Status, unseen: Sequence[Outcome]
) -> Finding:
    """Return the finding for outcomes that all get no copy, or wrong ones from one directory."""
    wrong = unseen[0].default
    finding = _report_outcomes(
        package, f"{topic}.{'wrong-copy' if wrong else 'unseen'}", status, unseen
    )
    return replace(finding, cause=wrong.directory if wrong else "")


def check_optional_needs(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning for each backend or soname whose library is there, and out of sight."""
    unseen: dict[Program, list[Outcome]] = {}
    for rescue in context.link_plan.rescues:
        # A build for another major than the package uses here is no loss.
        if rescue.group.is_backend and not is_different(rescue.group.cuda, rescue.program.cuda):
            unseen.setdefault(rescue.program, []).extend(rescue.outcomes)
    for program, outcomes in unseen.items():
        package = context.make_package(program)
        loaded = {library.name for library in (package.observation or Observation()).loaded}
        left = [o for o in _list_unseen(package, outcomes) if o.need.soname not in loaded]
        left = [outcome for outcome in left if not _may_load_itself(context, package, outcome)]
        for alike in _group_by_culprit(left):
            yield _report_for_c(context, package, alike, "warning")


def _group_by_culprit(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """Group outcomes by the directory of the wrong copy that they get, if they get one."""
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.default.directory if outcome.default else "", []).append(outcome)
    return list(groups.values())


def _list_unseen(package: InstalledPackage, outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Return the outcomes that have a copy out of sight. A finder loads a library's links first."""
    unseen = [outcome for outcome in outcomes if outcome.breaks_program and outcome.rescue]
    return [outcome for outcome in unseen if not (package.program.has_finder and outcome.parent)]


def _report_for_c(
    context: DoctorContext, package: InstalledPackage, unseen: list[Outcome], status: Status
) -> Finding:
    """Return the finding for libraries that C code opens, where no hook can step in."""
    finding = _report_unseen(package, "loader-path", status, unseen)
    if status == "warning":
        finding = finding.with_note("optional-part")
    rescued = {rescue.program.distribution for rescue in context.link_plan.list_rescues()}
    way = "run-helps" if package.program.distribution in rescued else "enable-does-not-help"
    # What those libraries need in turn depends on the fix, so it is left to the planner.
    direct = [outcome for outcome in unseen if not outcome.parent] or unseen
    fixes = [bring_into_sight(context, package, outcome) for outcome in direct]
    return finding.with_note(way).with_fixes(fixes)


@for_each_package
def check_other_finder(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield a finding where NVIDIA's finder takes a compiler that does not fit, and ours would."""
    if context.target.interpreter.has_hooks or not package.program.has_finder:
        return
    asked = {outcome.need.artifact for outcome in package.outcomes}
    hardware = context.resolver.hardware
    for artifact in filter(asked.__contains__, (NVRTC, NVVM, LINKER)):
        wheels = [copy for copy in context.copies(artifact) if copy.in_wheel and copy.cuda]
        theirs = max(reversed(wheels), key=lambda copy: copy.cuda[0], default=None)
        ours = context.resolved.chosen.get(artifact)
        is_ours_fit = ours and ours.cuda and fits(ours.cuda[:1], hardware)
        if ours and is_ours_fit and theirs and not fits(theirs.cuda[:1], hardware):
            status = problem_if(artifact in package.needs)
            finding = package.report("needs.other-finder", status, copy=theirs, major=ours.cuda[0])
            yield note_obstacle(context, finding).with_fixes(enable_if_possible(context))
            return
