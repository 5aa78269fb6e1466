"""The fixes that take a package, or the whole environment, to a CUDA that fits the hardware."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import RUNTIME_HEADERS
from cuda_pathfinder._catalog.consumers import BINDINGS, CUPY, DECIDERS, TORCH
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._catalog.releases import RELEASES
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._tool.fix.availability import rivals_of
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted, names_in
from cuda_pathfinder._tool.fix.torch_builds import (
    COMPANIONS,
    find_fitting_torch,
    install_build,
    installed_cuda,
    installed_release,
)
from cuda_pathfinder._tool.gpu_fit import release_for
from cuda_pathfinder._versions import parse_version
from cuda_pathfinder.integrations.metadata import metadata_of

from .context import JIT, DoctorContext
from .finding import Finding, Fixes
from .main_major import find_main_major
from .package import InstalledPackage
from .preloading import enable_if_possible

# Asked for by its name alone, conda is content with the build for the CPU that is there.
ANY_CUDA_BUILD = "=*=*cuda*"


class Move(NamedTuple):
    """A Move holds the fixes that lead to a CUDA major. It is empty if none is known."""

    fixes: Sequence[Fix | None] = ()
    major: int = 0


def move_environment(context: DoctorContext, hardware: Hardware) -> Move:
    """Return the move of the JIT libraries, and of the packages that decide the major."""
    fixes: Fixes = []
    parts, release = list(JIT), release_for(hardware, context.resolved.release)
    if context.target.distributions.build_of(TORCH):
        move = move_torch(context, hardware)
        fixes, release = [*move.fixes], (move.major,) if move.major else ()
        # torch brings JIT libraries, but other packages must not count on that.
        there = [part for part in (*JIT, RUNTIME_HEADERS) if part in context.resolved.chosen]
        parts = list(filter(context.is_wanted, there))
    elif release == context.resolved.release[:1]:  # leave the installed minor
        release = max((known for known in RELEASES if known[:1] == release), default=())
    if not release:
        return Move()
    fixes += context.install(parts, release)
    if context.target.environ.get("CUDA_PATHFINDER_CUDA"):
        fixes.append(Fix("unset", variable="CUDA_PATHFINDER_CUDA"))
    # conda's cuda-version moves these too, and PyTorch's index has the bindings that torch needs.
    for package in () if context.advice.uses_conda else context.packages:
        is_behind = package.program.cuda[:1] not in ((), release[:1])
        is_torchs = "torch" in context.installed.askers(package.name)
        if package.program.consumer in (BINDINGS, CUPY) and is_behind and not is_torchs:
            fixes += swap_build(context, package, release[0])
    return Move(fixes, release[0])


def move_package(context: DoctorContext, package: InstalledPackage) -> Move:
    """Return the move of one package to its build for the driver and the GPUs."""
    program, hardware = package.program, context.resolver.hardware
    if program.consumer is TORCH or package.name in COMPANIONS:
        return move_torch(context, hardware)
    major = release_for(hardware, program.cuda)[:1]
    if major in ((), program.cuda[:1]) or not (fixes := swap_build(context, package, major[0])):
        return Move()
    fixes += _swap_sharers(context, fixes, package.name, major[0])
    has_torch = "torch" in names_in(filter(None, fixes), "install")
    return Move(fixes, major[0] if program.consumer in DECIDERS or has_torch else 0)


def move_torch(context: DoctorContext, hardware: Hardware) -> Move:
    """Return the move of torch to its build for some hardware, with all that must follow it."""
    fixes, major = _swap_torch(context, hardware)
    return Move([*fixes, *_swap_sharers(context, fixes, "torch", major)], major)


def give_torch_a_gpu(context: DoctorContext, finding: Finding) -> Finding:
    """Return a finding with the best move for torch's CPU build, and the next best to fall back on.

    That is to CUDA 12, which is the best itself if the other packages use it, and if it has this
    very release of torch.
    """
    best, second = move_torch(context, context.resolver.hardware), Move()
    if best.major > MAJORS[1]:
        limited = _model.replace(context.resolver.hardware, driver=(best.major - 1,))
        second, choice = move_torch(context, limited), find_fitting_torch(context.target, limited)
        keeps_the_release = choice and choice[1] == installed_release(context.target)
        if keeps_the_release and second.major == find_main_major(context):
            best, second = second, best
    return finding.with_fixes(best.fixes, second.fixes, moves_to=best.major)


def _swap_torch(context: DoctorContext, hardware: Hardware) -> Move:
    """Return the move of torch and its companions alone."""
    choice = "torch" in context.installed.by_name and find_fitting_torch(context.target, hardware)
    if not choice or choice[0].cuda == installed_cuda(context.target):
        return Move()
    install = install_build(context.target, *choice)
    notes = [
        f"No build of {package.name} is known for the new torch: get or compile one."
        for package in context.packages
        if package.program.after and package.program.binaries and package.name not in COMPANIONS
    ]
    return Move(
        [replace(install, note=" ".join([install.note, *notes]).strip())], choice[0].cuda[0]
    )


def _swap_sharers(
    context: DoctorContext, fixes: Sequence[Fix | None], mover: str, major: int
) -> Iterator[Fix | None]:
    """Yield the swaps of the other frameworks that need a wheel which some fixes overwrite."""
    rivals = {
        rival for fix in filter(None, fixes) for name in fix.brings for rival in rivals_of(name)
    }
    lost = rivals & context.installed.by_name.keys()
    askers = set().union(*map(context.installed.askers, lost))
    for other in context.packages:
        is_behind = other.program.cuda[:1] not in ((), (major,)) and not other.owns(mover)
        if is_behind and (any(map(other.needs_wheel, lost)) or any(map(other.owns, askers))):
            yield from swap_build(context, other, major)


def swap_build(context: DoctorContext, package: InstalledPackage, major: int) -> Fixes:
    """Return the fixes that replace a package by its build for a major, with its libraries."""
    if package.program.consumer is TORCH:
        move = _swap_torch(context, context.resolver.hardware)
        return [*move.fixes] if move.major == major else []
    builds, version = package.program.builds, package.program.version.partition("+")[0]
    if not builds or major not in builds.versions:
        return []
    is_too_early = parse_version(version) < builds.since.get(major, ())
    if is_too_early or context.target.interpreter.version < builds.oldest_python.get(major, ()):
        return []
    installed = context.installed.by_name
    distribution = installed.get(package.name)
    if distribution and metadata_of(context.target).is_from_conda(distribution):
        wanted = Wanted(builds.conda, ANY_CUDA_BUILD) if builds.conda else Wanted(package.name)
        return [Fix("install", (wanted,), "conda", (major,))]

    specifier = builds.versions[major].format(version=version) if version else ""
    extras = tuple(extra.format(major=major) for extra in builds.extras)
    wanted = Wanted(builds.name_for(major), specifier, extras)
    brings = tuple(product.pip_name(major) for product in builds.brings)
    others = sorted(name for name in installed.keys() - {wanted.name} if f"cuda{major}" not in name)
    replaced = [name for name in others if re.fullmatch(builds.replaces, name)]
    fixes: Fixes = [Fix.of_names("remove", replaced)] if replaced else []
    fixes.append(Fix("install", (wanted,), brings=brings))
    fixes += _install_libraries(context, package, major, has_extras=bool(extras))
    if builds.needs_preloading and not context.target.interpreter.has_hooks:
        fixes += enable_if_possible(context)
    return fixes


def _install_libraries(
    context: DoctorContext, package: InstalledPackage, major: int, has_extras: bool
) -> Iterator[Fix | None]:
    """Yield the fixes that install the libraries for a package's build for another major."""
    for library in package.needs:
        is_supplied = has_extras or library.is_part_of_driver or context.has_copy(library, (major,))
        # An extra would bring the newest release, which may have dropped one of the GPUs.
        if library.is_public and (
            not is_supplied or context.advice.ceiling(library.package, major)
        ):
            yield context.advice.install(library, (major,))
