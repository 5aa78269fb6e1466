"""Checks a lock file's packages by names and versions, and says what those cannot tell."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, groupby

from cuda_pathfinder._catalog.consumers import BINDINGS, CUPY, TORCH
from cuda_pathfinder._catalog.packages import NCCL
from cuda_pathfinder._catalog.releases import TARGETS, parse_architectures
from cuda_pathfinder._gpu.fit import can_target, driver_runs
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.fix.availability import may_share_files, stem_of
from cuda_pathfinder._tool.fix.specifiers import is_met_by
from cuda_pathfinder._tool.fix.torch_builds import COMPANIONS, TORCH_BUILDS, installed_cuda
from cuda_pathfinder._tool.lock.environment import (
    is_about_cuda,
    is_met,
    list_variables,
    select_versions,
)
from cuda_pathfinder._tool.saved_files import refusing_bad_input
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..context import DoctorContext
from ..finding import Finding, Status, problem_if, report
from ..package import InstalledPackage
from ..supply import find_unopened
from .kernels import note_fitting_build

# The version of an extension may name the torch that it is built for: 2.7.4+cu12torch2.6.
NAMES_A_TORCH = re.compile(r"\+.*(torch|pt)\d")
VOLTA = (7, 0)  # some releases of torch's cu128 build have it, and our table lists what all have


def check_lock(context: DoctorContext) -> Iterator[Finding]:
    """Yield what was judged and what was left open, and the wheels that write the same files."""
    lock, python = context.request.lock, context.target.interpreter
    assert lock
    versions = select_versions(lock, list_variables(lock, python))
    choice = report("lock.choice", "skipped", processor=python.arch, python=python.version[:2])
    yield choice.with_note("no-options") if lock.options else choice
    yield report("lock.limits", "skipped")

    if not is_met_by(wanted := lock.requires_python, format_version(python.version)):
        yield report("lock.other-python", "warning", "python", python=python.version, wanted=wanted)
    with refusing_bad_input(lock.path):
        if not any(
            is_met(marker, list_variables(lock, python)) for marker in lock.platforms or [""]
        ):
            yield report("lock.other-platform", "warning", "platform", processor=python.arch)

    def changes_cuda(option: str) -> bool:
        changed = (
            versions.items() ^ select_versions(lock, list_variables(lock, python, option)).items()
        )
        return any(is_about_cuda(name, version) for name, version in changed)

    if options := list(filter(changes_cuda, lock.options)):
        yield report("lock.open-options", "warning", "options", options=options)
    if unpinned := [name for name, version in versions.items() if not version]:
        about_cuda = [name for name in unpinned if is_about_cuda(name, "")]
        status: Status = "warning" if about_cuda else "skipped"
        yield report("lock.unpinned", status, "unpinned", names=about_cuda or unpinned)

    for _, builds in groupby(sorted(versions, key=stem_of), stem_of):
        for first, second in filter(_would_overwrite, combinations(builds, 2)):
            # NCCL links to no CUDA library, so the copy that is left may serve both.
            status, package = problem_if(not first.startswith(NCCL.pip)), context.package_of(first)
            owner = package.name if package else second
            yield report("wheel.overlap", status, second, package=owner, wheels=[first, second])


def _would_overwrite(names: tuple[str, str]) -> bool:
    """Return whether two wheels of one family are alternatives, and not parts of one install."""
    first, second = names
    if first == CUPY.module or any(name.endswith(("-gpu", "-cpu")) for name in names):
        return True
    # tensorrt only requires tensorrt-cu12. The builds of frameworks have a check of their own.
    is_exempt = first == stem_of(first) or find_consumer(first) or is_standalone_wheel(first)
    return not is_exempt and may_share_files(first, second)


def check_locked_packages(context: DoctorContext) -> Iterator[Finding]:
    """Yield what each package's CUDA rules out, and the libraries that the lock lacks for it."""
    hardware, torch = context.resolver.hardware, installed_cuda(context.target)
    for package in context.asked:
        program = package.program
        cuda = torch if program.consumer is TORCH else program.cuda
        if gpus := list_excluded_gpus(context, package):
            is_certain = not (cuda == (12, 8) and gpus[0].architecture == VOLTA)
            kind = "kernels.other-release" if is_certain else "kernels.some-releases"
            status = problem_if(is_certain and len(gpus) == len(hardware.gpus))
            finding = package.report(kind, status, cuda=cuda, gpus=gpus)
            yield replace(finding, notes=(note_fitting_build(program, hardware, context.target),))
        if program.groups and not cuda and (program.builds or program.consumer is TORCH):
            yield package.report("lock.unknown-cuda", "warning")
        extends_torch = package.name in COMPANIONS or NAMES_A_TORCH.search(program.version)
        if extends_torch and cuda and torch and cuda[0] != torch[0]:
            kind = "requirements.other-major-than-torch"
            yield package.report(kind, "problem", major=cuda[0], torch_major=torch[0])

        lacking = find_unopened(context, package, program.cuda or context.resolved.release)
        lacking += [outcome.need.artifact for outcome in package.missing]
        if names := list(dict.fromkeys(artifact.name for artifact in lacking)):
            yield package.report("lock.needs-toolkit", "warning", libraries=names)
        elif cuda and program.builds and program.builds.needs_preloading:
            yield package.report("lock.needs-preloading", "warning")


def list_excluded_gpus(context: DoctorContext, package: InstalledPackage) -> list[Gpu]:
    """Return the GPUs that a locked package cannot have code for, given its CUDA release.

    No package has code for a GPU that is too old for its CUDA. One that is too new runs PTX, and
    only of torch do we know that it has none.
    """
    program, hardware = package.program, context.resolver.hardware
    has_kernels = program.cuda and program.consumer is not BINDINGS
    if not (context.request.lock and has_kernels and driver_runs(program.cuda, hardware)):
        return []
    is_torch = program.consumer is TORCH
    release = installed_cuda(context.target) if is_torch else program.cuda
    known = frozenset().union(*TARGETS.values())
    targets = {gpu for gpu in known if can_target(release, gpu)}
    # A cubin also runs on the later GPUs of its own major.
    too_new = {gpu for gpu in known if is_torch and gpu[0] > max(targets)[0]}
    # The cubins for x86-64 start with the oldest GPU that a build of torch has.
    builds = [build for build in TORCH_BUILDS if is_torch and build.cuda == release]
    oldest = min(parse_architectures(builds[0].x86_64) if builds else targets, default=(0, 0))
    return [
        gpu for gpu in hardware.gpus if gpu.architecture < oldest or gpu.architecture in too_new
    ]
