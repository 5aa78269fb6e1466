"""Checks that each GPU can run each package's kernels, and what the compilers make."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._catalog import LINKER, NVVM
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.packages import OLDEST_DRIVER
from cuda_pathfinder._catalog.releases import DRIVER_BRANCHES, DROPPED_EARLY, LAST_CHECKED, RELEASES
from cuda_pathfinder._gpu.fit import can_target_all, driver_runs, fits, list_unsupported_gpus
from cuda_pathfinder._model import Candidate, Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.doctor.moves import Move
from cuda_pathfinder._tool.fix.torch_builds import (
    NEWEST_TORCH,
    find_fitting_torch,
    installed_release,
)
from cuda_pathfinder._tool.gpu_fit import list_unknown_gpus, release_for, release_of_ptx
from cuda_pathfinder._tool.packages.gpu_code import (
    GpuVerdict,
    describe_code,
    judge_gpus,
    list_code_names,
)
from cuda_pathfinder._versions import Version
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.sentences import format_sm

from ..context import DoctorContext
from ..finding import Fact, Finding, Note, Status, problem_if, report
from ..moves import move_environment, move_package
from ..package import InstalledPackage

MOST_FILES_NAMED = 3


@for_each_package
def check_kernels(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield whether each GPU runs a package's kernels, and those of its libraries."""
    hardware = context.resolver.hardware
    findings = judge_kernels(package, hardware)
    for finding in findings:
        if finding.is_fault and not finding.cause:
            advice = note_fitting_build(package.program, hardware, context.target)
            finding = replace(finding, notes=(*finding.notes, advice))
        move = move_package(context, package) if finding.is_fault else Move()
        yield finding.with_fixes(move.fixes, moves_to=move.major)
    if hardware.gpus and not any(finding.is_fault for finding in findings):
        yield from _check_libraries(context, package)


def has_unusable_kernels(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether the driver or one of the GPUs cannot run a package's own GPU code."""
    hardware = context.resolver.hardware
    is_too_new = not driver_runs(package.program.cuda, hardware)
    return is_too_new or any(gpu.match.fails for gpu in judge_gpus(package.kernels, hardware))


def judge_kernels(package: InstalledPackage, hardware: Hardware) -> list[Finding]:
    """Return a finding for each model of GPU, or one for a driver that is too old for all."""
    if not driver_runs(package.program.cuda, hardware):
        major = package.program.cuda[0]
        would_upgrade_help = can_target_all((major,), hardware)
        kind = (
            "kernels.old-driver-for-major" if would_upgrade_help else "kernels.unfit-driver-and-gpu"
        )
        newer = note_driver_for(major)
        return [
            package.report(kind, "problem", cause="driver-too-old", major=major, newer_driver=newer)
        ]
    verdicts = judge_gpus(package.kernels, hardware) if hardware.gpus else []
    failure = problem_if(all(verdict.match.fails for verdict in verdicts))
    return [_report_verdict(package, verdict, hardware.driver, failure) for verdict in verdicts]


def _report_verdict(
    package: InstalledPackage, verdict: GpuVerdict, driver: Version, failure: Status
) -> Finding:
    """Return the finding for one GPU. `failure` is the status to give it if it has no code."""
    gpu, outcome, code = verdict.gpu, verdict.match.outcome, verdict.match.code
    if outcome == "none":
        return package.report(
            "kernels.none", failure, gpu=gpu, codes=list_code_names(package.kernels.codes)
        )
    if code is None:
        return package.report(
            "kernels.unreadable", "skipped", gpu=gpu, files=_name_some(package.kernels.unread)
        )
    if outcome == "old-driver":
        release = release_of_ptx(code.isa) if code.isa else ()
        branches = [branch for first, branch in DRIVER_BRANCHES.items() if first >= release]
        newer = _note_driver(min(branches, default=0), release)
        return package.report(
            "kernels.old-driver",
            failure,
            gpu=gpu,
            release=release,
            driver=driver,
            newer_driver=newer,
        )
    if outcome == "unknown":
        return package.report("kernels.doubtful", "skipped", gpu=gpu, code=describe_code(code))
    finding = package.report(f"kernels.{outcome}", "ok", gpu=gpu, code=describe_code(code))
    if verdict.files_without_code:
        return finding.with_note("files-without-code", files=_name_some(verdict.files_without_code))
    return finding


def _name_some(paths: Sequence[str]) -> list[Fact]:
    names: list[Fact] = [os.path.basename(path) for path in paths[:MOST_FILES_NAMED]]
    more = len(paths) - MOST_FILES_NAMED
    return [*names, Note("more", {"count": more})] if more > 0 else names


def note_driver_for(major: int) -> Note:
    """Return the note that names the oldest driver for a CUDA major."""
    return _note_driver(OLDEST_DRIVER.get(major, 0), (major,))


def _note_driver(branch: int, release: Version) -> Note:
    kind = "driver.from-branch" if branch else "driver.for-cuda"
    return Note(kind, {"branch": branch, "release": release})


def note_fitting_build(program: Program, hardware: Hardware, target: Target) -> Note:
    """Return the note that names a build which suits the driver and every GPU."""
    if program.consumer is TORCH and (choice := find_fitting_torch(target, hardware)):
        build, release = choice
        is_same = release == installed_release(target)
        facts: dict[str, Fact] = {"build": build.name, "release": release[:2]}
        return Note("fitting-torch" if is_same else "fitting-torch-release", facts)
    if gpus := list_unknown_gpus(hardware):
        return note_unknown_gpus(gpus)
    if not (able := [release for release in RELEASES if fits(release, hardware)]):
        return Note("no-fitting-cuda")
    span = Note("span", {"first": able[0], "last": able[-1]}) if able[1:] else able[0]
    if program.consumer is TORCH:
        facts = {"python": target.interpreter.version[:2], "newest": NEWEST_TORCH}
        alone = (Hardware(hardware.driver, (gpu,)) for gpu in hardware.gpus)
        is_mixed = hardware.gpus and all(find_fitting_torch(target, one) for one in alone)
        kind = "no-fitting-torch" if is_mixed else "unknown-torch"
        return Note(kind, {**facts, "releases": span, "date": LAST_CHECKED})
    if not driver_runs(program.cuda, hardware):
        return Note("needs-build-for-cuda", {"releases": span})
    architectures = [format_sm(gpu.architecture) for gpu in hardware.gpus]
    return Note("needs-build-for-gpus", {"releases": span, "architectures": architectures})


def note_unknown_gpus(gpus: list[Gpu]) -> Note:
    """Return the note that says that some GPUs are newer than our tables."""
    return Note("unknown-gpu", {"gpus": gpus, "newest": RELEASES[-1], "date": LAST_CHECKED})


def _check_libraries(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield a finding for each library that it would get in a version which lacks a GPU."""
    hardware = context.resolver.hardware
    copies = {outcome.copy.artifact: outcome.copy for outcome in package.outcomes if outcome.copy}
    for artifact, copy in copies.items():
        if not artifact.is_public or (artifact.package, copy.major) not in DROPPED_EARLY:
            continue
        since, oldest = DROPPED_EARLY[artifact.package, copy.cuda[0]]
        gpus = [gpu for gpu in hardware.gpus if gpu.architecture < oldest]
        if gpus and copy.numbers >= since:
            finding = package.report("kernels.dropped", _rate(gpus, hardware), copy=copy, gpus=gpus)
            yield finding.with_fixes(context.install([artifact], copy.cuda))

    # numba-cuda compiles with nvvm. Where no minor will do, nvrtc's finding moves the environment.
    nvvm, linker = map(context.resolved.chosen.get, (NVVM, LINKER))
    if not (nvvm and nvvm.cuda and NVVM in package.needs and fits(nvvm.cuda[:1], hardware)):
        return
    if gpus := list(list_unsupported_gpus(nvvm.cuda, hardware)):
        old = [NVVM, LINKER] if linker and not can_target_all(linker.cuda, hardware) else [NVVM]
        finding = package.report("kernels.old-nvvm", _rate(gpus, hardware), copy=nvvm, gpus=gpus)
        yield finding.with_fixes(
            context.install(old, nvvm.cuda[:1]) if release_for(hardware) else []
        )


def judge_nvrtc(context: DoctorContext, nvrtc: Candidate, hardware: Hardware) -> Finding | None:
    """Return the finding for an nvrtc that does not know a GPU."""
    if not (nvrtc.cuda and (gpus := list(list_unsupported_gpus(nvrtc.cuda, hardware)))):
        return None
    status, move = _rate(gpus, hardware), move_environment(context, hardware)
    finding = report("launch.old-nvrtc", status, package=nvrtc.package, copy=nvrtc, gpus=gpus)
    if unknown := list_unknown_gpus(hardware):
        return replace(finding, notes=(note_unknown_gpus(unknown),))
    return finding.with_fixes(move.fixes, moves_to=move.major)


def _rate(failing: Sequence[Gpu], hardware: Hardware) -> Status:
    """Return the status of a failure on some of the GPUs."""
    # A card that only drives the display is often far older than those that do the work.
    return problem_if(len(failing) == len(hardware.gpus))
