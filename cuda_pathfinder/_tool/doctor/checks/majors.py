"""Checks that each package is the build for this environment's CUDA major."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from cuda_pathfinder._catalog import LINKER, NVRTC
from cuda_pathfinder._catalog.consumers import CUPY, DECIDERS, TORCH, Builds
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._tool.fix.availability import rivals_of
from cuda_pathfinder._tool.packages.torch.companions import replace_companion

from ..context import JIT, DoctorContext, Finding, InstalledPackage
from ..moves import swap_build
from . import needs

COMPILERS = NVRTC, LINKER


def check_majors(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each package that is built for another major than the rest."""
    context = context.current
    for package in context.asked:
        if not package.program.cuda:
            continue
        if finding := _check_extension(context, package) or _check_build(context, package):
            yield finding._replace(package=package.name)


def find_next_major(context: DoctorContext) -> int:
    """Return the major that the package which decides it is to be swapped for, or 0."""
    for finding in check_majors(context):
        fixes = list(filter(None, finding.fixes))
        if finding.moves_to and fixes and not context.installed.has_demand_against(fixes):
            return finding.moves_to
    return 0


def _describe_build(package: InstalledPackage) -> str:
    return f"{package.label} is built for CUDA {package.program.cuda[0]}"


def _check_extension(context: DoctorContext, package: InstalledPackage) -> Finding | None:
    """Return the finding for an extension of torch that is built for another major than torch."""
    torch = package.program.after
    if not torch or torch.cuda in ((), package.program.cuda) or not package.missing:
        return None
    message = f"{_describe_build(package)}, and the torch that it runs in for CUDA {torch.cuda[0]}"
    if not (fix := replace_companion(context.target, package.name)):
        message += f": install or compile its build for CUDA {torch.cuda[0]}"
        message += f" and torch {torch.version}"
    return Finding(f"requirements:{package.name}", "problem", message, [fix])


def _check_build(context: DoctorContext, package: InstalledPackage) -> Finding | None:
    """Return the finding for a package that has a build for each major, and not the right one."""
    builds = package.program.builds
    if not (builds and (main := find_main_major(context))):
        return None
    return _check_cupy(context, package, builds, main) or _check_major(context, package, main)


def _check_cupy(
    context: DoctorContext, package: InstalledPackage, builds: Builds, main: int
) -> Finding | None:
    """Return the finding for several builds of CuPy, which all write the same files."""
    installed = context.installed
    names = {major: builds.name_for(major) for major in builds.versions}
    names = {major: name for major, name in names.items() if name in installed.by_name}
    sites = {installed.by_name[name].site for name in names.values()}
    if package.program.consumer is not CUPY or len(names) < 2 or len(sites) > 1:
        return None
    kept = max(names, key=lambda major: (bool(installed.demands(names[major])), major == main))
    message = f"{' and '.join(names.values())} are installed over each other"
    fixes = swap_build(context, package, kept)
    return Finding(f"requirements:{package.name}", "problem", message, fixes, moves_to=kept)


def _check_major(context: DoctorContext, package: InstalledPackage, main: int) -> Finding | None:
    """Return the finding for a build for another major than the main one, if that does harm.

    The fix is its build for the main major, or failing that, a second CUDA.
    """
    program, chosen = package.program, context.resolved.chosen
    if main == program.cuda[0]:
        return None

    has_compilers = any(context.has_copy(each, program.cuda) for each in COMPILERS)
    lacks_compilers = program.has_finder and not has_compilers
    foreign = [chosen[each] for each in COMPILERS if lacks_compilers and each in chosen]
    deciders = [each for each in context.packages if each.program.consumer in DECIDERS]
    would_meet_another = lacks_compilers and (foreign or len(deciders) > 1)
    swap = swap_build(context, package, main)
    is_in_the_way = swap and _has_shared_files(context, package, main)
    if not (package.missing or would_meet_another or is_in_the_way):
        return None

    other = (
        f"{describe_copy(foreign[0])} is not" if foreign else f"this environment has CUDA {main}"
    )
    message = f"{_describe_build(package)}, and {other}"
    second_cuda = needs.supply_missing(context, package)
    second_cuda += context.install(
        needs.find_unopened(context, package, program.cuda), program.cuda
    )
    if lacks_compilers:
        second_cuda += context.install(JIT, program.cuda)

    finding = Finding(f"requirements:{package.name}", "problem", message, second_cuda)
    if swap and fits((main,), context.resolver.hardware):
        moves_to = main if program.consumer in DECIDERS else 0
        fallback = second_cuda if fits(program.cuda, context.resolver.hardware) else []
        return finding._replace(fixes=swap, fallback=fallback, moves_to=moves_to)
    # Where its own major does not fit, the checks of the driver and the GPU say so.
    return finding if fits(program.cuda, context.resolver.hardware) else None


def _has_shared_files(context: DoctorContext, package: InstalledPackage, main: int) -> bool:
    """Return whether a wheel that it needs, such as cuDNN's, overlaps one that others need."""
    for library in {artifact.package for artifact in package.needs}:
        own, theirs = library.pip_name(package.program.cuda[0]), library.pip_name(main)
        are_both_there = {own, theirs} <= context.installed.by_name.keys()
        if are_both_there and theirs in rivals_of(own) and context.installed.demands(theirs):
            return True
    return False


def find_main_major(context: DoctorContext) -> int | None:
    """Return the major that the packages with a build for each should be on."""
    return next(_rank_majors(context), None)


def _rank_majors(context: DoctorContext) -> Iterator[int]:
    """Yield the majors that a swap cannot change, and then those that take the least to keep."""
    installed, distributions = context.installed, context.target.distributions
    programs = [package.program for package in context.packages]
    programs = [program for program in programs if program.consumer in DECIDERS and program.cuda]
    yield from (program.cuda[0] for program in programs if program.consumer is TORCH)
    named = [each.builds for each in programs if each.builds and each.builds.is_named_by_major]
    for builds in named:
        for major in builds.versions:
            if (name := builds.name_for(major)) in installed.by_name and installed.demands(name):
                yield major
    yield from (each.cuda[0] for each in programs if context.resolver.preview(NVRTC, each.cuda))
    compilers = [copy for copy in map(context.resolved.chosen.get, COMPILERS) if copy and copy.cuda]
    yield from (copy.cuda[0] for copy in compilers if copy.origin.own)
    newest_first = sorted(distributions.wheel_majors(), reverse=True)
    yield from (major for major, _ in Counter(newest_first).most_common())
    yield from distributions.conda_release()[:1]
    yield from (copy.cuda[0] for copy in compilers)
    yield from (program.cuda[0] for program in programs)
