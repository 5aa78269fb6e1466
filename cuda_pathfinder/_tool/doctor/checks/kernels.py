"""Checks that each GPU can run each package's kernels, and what the compilers make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cuda_pathfinder._catalog import LINKER, NVVM
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._gpu.fit import fits, targets_all, untargeted
from cuda_pathfinder._model import Candidate, Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.gpu_fit import DROPPED_EARLY
from cuda_pathfinder._tool.packages.device_code import read_kernels
from cuda_pathfinder._tool.packages.gpu_code import (
    describe_fitting_build,
    describe_too_new,
    judge_gpus,
)
from cuda_pathfinder.integrations.sentences import describe_gpus

from ..context import DoctorContext, Finding, InstalledPackage, Status, problem_if
from ..moves import move_environment, move_package


def check_kernels(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether each GPU runs each package's kernels, and those of its libraries."""
    for package in context.asked:
        for finding in _check_package(context, package, f"kernels:{package.name}"):
            yield finding._replace(package=package.name)


def _check_package(
    context: DoctorContext, package: InstalledPackage, name: str
) -> Iterator[Finding]:
    hardware, program = context.resolver.hardware, package.program

    def report_failure(status: Status, words: str) -> Finding:
        fixes, major = move_package(context, package)
        return Finding(name, status, f"{package.label} {words}", fixes, moves_to=major)

    if words := describe_too_new(program, hardware):
        yield report_failure("problem", words)._replace(cause="driver-too-old")
    if words or not hardware.gpus:
        return
    verdicts = judge_gpus(read_kernels(context.target.fs, program), hardware)
    for verdict in verdicts:
        if verdict.match.fails:
            status = problem_if(all(each.match.fails for each in verdicts))
            remedy = describe_fitting_build(program, hardware, context.target)
            yield report_failure(status, f"{verdict.words}. {remedy}")
        else:
            status = "skipped" if verdict.match.outcome == "unknown" else "ok"
            yield Finding(name, status, f"{package.label} {verdict.words}")
    if not any(verdict.match.fails for verdict in verdicts):
        yield from _check_libraries(context, package, name)


def _check_libraries(
    context: DoctorContext, package: InstalledPackage, name: str
) -> Iterator[Finding]:
    """Yield a finding for each library that it would get in a version which lacks a GPU."""
    hardware = context.resolver.hardware
    copies = {each.copy.artifact: each.copy for each in package.outcomes if each.copy}
    for artifact, copy in copies.items():
        if not artifact.is_public or (artifact.package, copy.major) not in DROPPED_EARLY:
            continue
        since, oldest = DROPPED_EARLY[artifact.package, copy.cuda[0]]
        dropped = [gpu for gpu in hardware.gpus if gpu.architecture < oldest]
        if dropped and copy.numbers >= since:
            status, which = _rate_failure(dropped, hardware)
            message = f"{package.label} gets {describe_copy(copy)}, which has no code for {which}"
            yield Finding(name, status, message, context.install([artifact], copy.cuda))

    # numba-cuda compiles with nvvm. Where no minor will do, nvrtc's finding moves the environment.
    nvvm, linker = map(context.resolved.chosen.get, (NVVM, LINKER))
    if not (nvvm and nvvm.cuda and NVVM in package.needs and fits(nvvm.cuda[:1], hardware)):
        return
    if unknown := untargeted(nvvm.cuda, hardware):
        status, which = _rate_failure(unknown, hardware)
        message = f"{package.label} gets {describe_copy(nvvm)}, which does not compile for {which}"
        old = [NVVM, LINKER] if linker and not targets_all(linker.cuda, hardware) else [NVVM]
        yield Finding(name, status, message, context.install(old, nvvm.cuda[:1]))


def judge_nvrtc(context: DoctorContext, nvrtc: Candidate, hardware: Hardware) -> Finding | None:
    """Return the finding for an nvrtc that does not know a GPU."""
    if not (nvrtc.cuda and (unknown := untargeted(nvrtc.cuda, hardware))):
        return None
    status, which = _rate_failure(unknown, hardware)
    message = f"{describe_copy(nvrtc)} does not compile for {which}"
    fixes, major = move_environment(context, hardware)
    return Finding("launch", status, message, fixes, nvrtc.package, moves_to=major)


def _rate_failure(failing: Sequence[Gpu], hardware: Hardware) -> tuple[Status, str]:
    """Return the status of a failure on some GPUs, and their names."""
    # A card that only drives the display is often far older than those that do the work.
    return problem_if(len(failing) == len(hardware.gpus)), ", ".join(describe_gpus(failing))
