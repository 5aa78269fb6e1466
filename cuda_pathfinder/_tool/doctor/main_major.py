"""Decides which CUDA major the packages of an environment should share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from cuda_pathfinder._catalog import LINKER, NVRTC
from cuda_pathfinder._catalog.consumers import DECIDERS, TORCH
from cuda_pathfinder._catalog.packages import MAJORS

from .context import DoctorContext

COMPILERS = NVRTC, LINKER


def find_main_major(context: DoctorContext) -> int | None:
    """Return the major that the packages with a build for each should be on."""
    return next(_rank_majors(context), None)


def _rank_majors(context: DoctorContext) -> Iterator[int]:
    """Yield the majors that a swap cannot change, and then those that take the least to keep."""
    installed, distributions = context.installed, context.target.distributions
    programs = [package.program for package in context.packages]
    programs = [program for program in programs if program.consumer in DECIDERS and program.cuda]
    yield from (program.cuda[0] for program in programs if program.consumer is TORCH)
    cupy = {major: f"cupy-cuda{major}x" for major in MAJORS}
    yield from (
        major
        for major, name in cupy.items()
        if name in installed.by_name and installed.demands(name)
    )
    yield from (
        program.cuda[0] for program in programs if context.resolver.preview(NVRTC, program.cuda)
    )
    compilers = [copy for copy in map(context.resolved.chosen.get, COMPILERS) if copy and copy.cuda]
    yield from (copy.cuda[0] for copy in compilers if copy.origin.own)
    newest_first = sorted(distributions.wheel_majors(), reverse=True)
    yield from (major for major, _ in Counter(newest_first).most_common())
    yield from distributions.conda_release()[:1]
    yield from (copy.cuda[0] for copy in compilers)
    yield from (program.cuda[0] for program in programs)
