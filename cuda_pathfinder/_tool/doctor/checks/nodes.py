"""Checks the environment against a kind of node that `--gpu` or `--driver` describes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._gpu.fit import release_of_branch
from cuda_pathfinder._model import Candidate, Hardware
from cuda_pathfinder._tool.gpu_fit import branches_for
from cuda_pathfinder._versions import is_older

from ..context import JIT, DoctorContext
from ..finding import (
    Finding,
    report,
)
from .driver import judge_age
from .kernels import has_unusable_kernels, judge_nvrtc


def check_other_machine(context: DoctorContext) -> Iterator[Finding]:
    """Yield how the driver and the GPUs of --driver and --gpu would do. Nothing is loaded."""
    if not context.request.elsewhere:
        return
    hardware, nvrtc = context.resolver.hardware, context.resolved.get("nvrtc")
    if hardware.driver:
        yield judge_age(context, None, hardware.driver)
    for machine in context.request.machines:
        yield from _check_branches(machine)
    failure = nvrtc and judge_nvrtc(context, nvrtc, hardware)
    # Where a package without code for a GPU pins nvrtc, that package is the one cause.
    askers = context.installed.askers(nvrtc.package) if nvrtc else set()
    pinning = [package for package in context.asked if package.name in askers]
    if failure and not any(has_unusable_kernels(context, package) for package in pinning):
        yield failure
    else:
        yield report("launch.elsewhere", "skipped")


def check_host_toolkit(context: DoctorContext) -> Iterator[Finding]:
    """Yield which answers for another machine rest on files outside this environment."""
    if not context.request.elsewhere:
        return
    if not context.packages:
        yield from _check_outside(context, "", map(context.resolved.chosen.get, JIT))
    for package in context.asked:
        copies = [outcome.copy for outcome in package.outcomes]
        yield from _check_outside(context, package.name, copies)


def _check_outside(
    context: DoctorContext, name: str, copies: Iterable[Candidate | None]
) -> Iterator[Finding]:
    """Yield a finding if some of the copies that a package uses belong to this host."""
    outside = [
        copy
        for copy in filter(None, copies)
        if not (copy.in_wheel or copy.origin.own or copy.artifact.is_part_of_driver)
        and not context.advice.is_in_the_environment(copy.directory)
    ]
    if outside:
        libraries = list(dict.fromkeys(copy.artifact.name for copy in outside))
        roots = list(dict.fromkeys(copy.install or copy.directory for copy in outside))
        kind = "host-toolkit.verdict" if name else "host-toolkit.choice"
        yield report(kind, "skipped", name=name, roots=roots, libraries=libraries).as_always_shown()


def _check_branches(hardware: Hardware) -> Iterator[Finding]:
    """Yield a finding for each GPU that the driver is too old or too new to list."""
    if not hardware.driver:
        return
    for gpu in hardware.gpus:
        first, last = branches_for(gpu.architecture)
        is_past_the_table = len(hardware.driver) == 1 and hardware.driver >= MAJORS[-1:]
        if first and is_older(hardware.driver, release_of_branch(first)):
            yield report("gpu.needs-newer-driver", "problem", gpu=gpu, branch=first)
        elif last and (is_past_the_table or is_older(release_of_branch(last), hardware.driver)):
            yield report("gpu.needs-older-driver", "problem", gpu=gpu, branch=last)
