"""Checks a lock file's packages by names and versions, and says what those cannot tell."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from cuda_pathfinder._catalog.consumers import BINDINGS, TORCH
from cuda_pathfinder._catalog.packages import NCCL
from cuda_pathfinder._catalog.releases import TARGETS
from cuda_pathfinder._gpu.fit import can_target, driver_runs
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.fix.availability import may_share_files, stem_of
from cuda_pathfinder._tool.fix.specifiers import is_met_by
from cuda_pathfinder._tool.fix.torch_builds import installed_cuda
from cuda_pathfinder._tool.lock.environment import is_about_cuda, select_packages
from cuda_pathfinder._tool.lock.formats import Pin
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..context import DoctorContext
from ..finding import Finding, Status, problem_if, report
from ..package import InstalledPackage
from ..supply import find_unopened
from .kernels import note_fitting_build


def check_choice(context: DoctorContext) -> Iterator[Finding]:
    """Yield which part of the lock was judged, and what was left open."""
    lock, python = context.request.lock, context.target.interpreter
    assert lock
    selection = select_packages(lock, python)
    choice = report("lock.choice", "skipped", processor=python.arch, python=python.version[:2])
    findings = [
        choice.with_note("no-options") if lock.options else choice,
        report("lock.limits", "skipped"),
    ]
    if lock.requires_python and not is_met_by(lock.requires_python, format_version(python.version)):
        findings.append(
            report(
                "lock.other-python",
                "warning",
                "python",
                python=python.version,
                wanted=lock.requires_python,
            )
        )
    if not selection.is_supported:
        findings.append(report("lock.other-platform", "warning", "platform", processor=python.arch))
    if options := list(selection.open_options):
        findings.append(report("lock.open-options", "warning", "options", options=options))
    if names := list(selection.unpinned):
        about_cuda = [name for name in names if is_about_cuda(Pin(name, ""))]
        status: Status = "warning" if about_cuda else "skipped"
        findings.append(report("lock.unpinned", status, "unpinned", names=about_cuda or names))
    yield from (finding.as_always_shown() for finding in findings)


def check_locked_packages(context: DoctorContext) -> Iterator[Finding]:
    """Yield the GPUs that a package's CUDA rules out, and the libraries that the lock lacks."""
    hardware = context.resolver.hardware
    for package in context.asked:
        program = package.program
        if gpus := list_excluded_gpus(context, package):
            cuda = installed_cuda(context.target) if program.consumer is TORCH else program.cuda
            status = problem_if(len(gpus) == len(hardware.gpus))
            finding = package.report("kernels.other-release", status, cuda=cuda, gpus=gpus)
            yield replace(finding, notes=(note_fitting_build(program, hardware, context.target),))
        lacking = find_unopened(context, package, program.cuda or context.resolved.release)
        lacking += [outcome.need.artifact for outcome in package.missing]
        if names := list(dict.fromkeys(artifact.name for artifact in lacking)):
            yield package.report("lock.needs-toolkit", "warning", libraries=names)
        elif program.groups and program.builds and program.builds.needs_preloading:
            yield package.report("lock.needs-preloading", "warning")


def list_excluded_gpus(context: DoctorContext, package: InstalledPackage) -> list[Gpu]:
    """Return the GPUs that a locked package cannot have code for, given its CUDA release.

    No package has code for a GPU that is too old for its CUDA. One that is too new runs PTX, and
    only of torch do we know that it has none. A cubin also runs on later GPUs of its own major.
    """
    program, hardware = package.program, context.resolver.hardware
    has_kernels = program.cuda and program.consumer is not BINDINGS
    if not (context.request.lock and has_kernels and driver_runs(program.cuda, hardware)):
        return []
    is_torch = program.consumer is TORCH
    release = installed_cuda(context.target) if is_torch else program.cuda
    known = {gpu for gpus in TARGETS.values() for gpu in gpus}
    targets = [gpu for gpu in known if can_target(release, gpu)]
    return [
        gpu
        for gpu in hardware.gpus
        if gpu.architecture < min(targets, default=(0, 0))
        or (is_torch and gpu.architecture in known and gpu.architecture[0] > max(targets)[0])
    ]


def check_overlaps(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each two locked wheels that write the same files."""
    wheels = context.target.distributions.by_name
    for first, second in combinations(sorted(wheels, key=stem_of), 2):
        if stem_of(first) == stem_of(second) and _would_overwrite(first, second):
            names, package = sorted((first, second)), context.package_of(first)
            # NCCL links to no CUDA library, so the copy that is left may serve both.
            status = problem_if(not first.startswith(NCCL.pip))
            owner = package.name if package else names[1]
            yield report("wheel.overlap", status, names[1], package=owner, wheels=names)


def _would_overwrite(first: str, second: str) -> bool:
    """Return whether two wheels of one family are alternatives, and not parts of one install."""
    if first.endswith(("-gpu", "-cpu")) or second.endswith(("-gpu", "-cpu")):
        return True
    # tensorrt only requires tensorrt-cu12. The builds of frameworks have a check of their own.
    is_exempt = (
        stem_of(first) in (first, second) or find_consumer(first) or is_standalone_wheel(first)
    )
    return not is_exempt and may_share_files(first, second)
