"""Checks that each package is the build for this environment's CUDA major."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._catalog.consumers import CUPY, DECIDERS, Builds
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._model import cached
from cuda_pathfinder._tool.doctor.finding import Note
from cuda_pathfinder._tool.fix.availability import rivals_of
from cuda_pathfinder._tool.packages.torch.companions import replace_extension

from ..context import JIT, DoctorContext
from ..finding import Finding
from ..main_major import COMPILERS, find_main_major
from ..moves import swap_build
from ..package import InstalledPackage
from ..supply import find_unopened, supply_missing


def check_majors(context: DoctorContext) -> Iterator[Finding]:
    """Return a finding for each package that is built for another major than the rest."""
    return filter(None, (_judge(context.current, package) for package in context.asked))


def is_built_for_wrong_major(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package needs another build, which makes its other faults irrelevant."""
    return _judge(context.current, package) is not None


@cached
def _judge(context: DoctorContext, package: InstalledPackage) -> Finding | None:
    """Return the finding for a build for another major than torch's, or than the main one."""
    builds, torch, cuda = package.program.builds, package.program.after, package.program.cuda
    if cuda and torch and torch.cuda not in ((), cuda) and package.missing:
        kind = "requirements.other-major-than-torch"
        finding = package.report(kind, "problem", major=cuda[0], torch_major=torch.cuda[0])
        advice = Note("get-build-for-torch", {"major": torch.cuda[0], "torch": torch.version})
        return finding.with_fixes(
            [replace_extension(context.target, package.name)], otherwise=advice
        )
    if not (cuda and builds and (main := find_main_major(context))):
        return None
    return _check_cupy(context, package, builds, main) or _check_major(context, package, main)


def find_next_major(context: DoctorContext) -> int:
    """Return the major that the package which decides it is to be swapped for, or 0."""
    moves = (finding for finding in check_majors(context) if finding.moves_to and finding.fixes)
    allowed = (move for move in moves if not context.installed.has_demand_against(move.fixes))
    return next((move.moves_to for move in allowed), 0)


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
    finding = package.report("requirements.overlapping-builds", "problem", builds=[*names.values()])
    return finding.with_fixes(swap_build(context, package, kept), moves_to=kept)


def _check_major(context: DoctorContext, package: InstalledPackage, main: int) -> Finding | None:
    """Return the finding for a build for another major than the main one, if that does harm.

    The fix is its build for the main major, or failing that, a second CUDA.
    """
    program, chosen = package.program, context.resolved.chosen
    if main == program.cuda[0]:
        return None

    has_compilers = any(context.has_copy(artifact, program.cuda) for artifact in COMPILERS)
    lacks_compilers = program.has_finder and not has_compilers
    foreign = [chosen[artifact] for artifact in COMPILERS if lacks_compilers and artifact in chosen]
    deciders = [package for package in context.packages if package.program.consumer in DECIDERS]
    would_meet_another = lacks_compilers and (foreign or len(deciders) > 1)
    swap = swap_build(context, package, main)
    is_in_the_way = swap and _has_shared_files(context, package, main)
    if not (package.missing or would_meet_another or is_in_the_way):
        return None

    kind = "requirements.other-compiler" if foreign else "requirements.other-major"
    finding = package.report(
        kind, "problem", major=program.cuda[0], main=main, compiler=foreign[:1]
    )
    second_cuda = supply_missing(context, package)
    second_cuda += context.install(find_unopened(context, package, program.cuda), program.cuda)
    if lacks_compilers:
        second_cuda += context.install(JIT, program.cuda)

    can_stay = fits(program.cuda, context.resolver.hardware)
    if swap and fits((main,), context.resolver.hardware):
        moves_to = main if program.consumer in DECIDERS else 0
        return finding.with_fixes(swap, second_cuda if can_stay else [], moves_to=moves_to)
    # Where its own major does not fit, the checks of the driver and the GPU say so.
    return finding.with_fixes(second_cuda) if can_stay else None


def _has_shared_files(context: DoctorContext, package: InstalledPackage, main: int) -> bool:
    """Return whether a wheel that it needs, such as cuDNN's, overlaps one that others need."""
    for library in {artifact.package for artifact in package.needs}:
        own, theirs = library.pip_name(package.program.cuda[0]), library.pip_name(main)
        are_both_there = {own, theirs} <= context.installed.by_name.keys()
        if are_both_there and theirs in rivals_of(own) and context.installed.demands(theirs):
            return True
    return False
