"""The fixes that take a package, or the whole environment, to a CUDA that fits the hardware."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import RUNTIME_HEADERS
from cuda_pathfinder._catalog.consumers import BINDINGS, CUPY, TORCH
from cuda_pathfinder._catalog.packages import MAJORS, major_by_name, major_of_wheel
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
from cuda_pathfinder._versions import Version, parse_version

from .context import JIT, DoctorContext
from .finding import (
    Fixes,
)
from .package import InstalledPackage
from .preloading import enable_if_possible

# Asked for by its name alone, conda is content with the build for the CPU that is there.
ANY_CUDA_BUILD = "=*=*cuda*"


class Move(NamedTuple):
    """A Move holds the fixes that lead to a CUDA major. It is empty if none is known."""

    fixes: tuple[Fix, ...] = ()
    major: int = 0


def _make_move(fixes: Fixes, major: int) -> Move:
    return Move(tuple(filter(None, fixes)), major)


def move_environment(context: DoctorContext, hardware: Hardware) -> Move:
    """Return the move of the JIT libraries, and of the packages that decide the major."""
    fixes: Fixes = []
    release: Version
    if context.target.distributions.build_of(TORCH):
        move = move_torch(context, hardware)
        fixes, release = [*move.fixes], (move.major,) if move.major else ()
        # torch brings JIT libraries, but other packages must not count on that.
        there = [part for part in (*JIT, RUNTIME_HEADERS) if part in context.resolved.chosen]
        parts = list(filter(context.is_wanted, there))
    else:
        parts, release = list(JIT), release_for(hardware, context.resolved.release)
        if release and release == context.resolved.release[:1]:  # leave the installed minor
            release = max((known for known in RELEASES if known[:1] == release), default=())
    if not release:
        return Move()
    fixes += context.install(parts, release)
    if context.target.environ.get("CUDA_PATHFINDER_CUDA"):
        fixes.append(Fix("unset", variable="CUDA_PATHFINDER_CUDA"))
    if not context.advice.uses_conda:  # where cuda-version moves the packages too
        fixes += _move_bindings_and_cupy(context, release[0])
    return _make_move(fixes, release[0])


def _move_bindings_and_cupy(context: DoctorContext, major: int) -> Iterator[Fix]:
    bindings, cupy = map(context.target.distributions.build_of, (BINDINGS, CUPY))
    # PyTorch's index has the bindings that torch requires.
    is_torchs = _is_required_by(context, "cuda-bindings", "torch")
    if bindings and bindings.cuda != (major,) and not is_torchs:
        yield Fix("install", (Wanted("cuda-bindings", f"=={major}.*"),))
    if cupy and cupy.cuda != (major,):
        yield Fix("remove", (Wanted(cupy.distribution),))
        yield Fix("install", (Wanted(f"cupy-cuda{major}x"),))


def move_package(context: DoctorContext, package: InstalledPackage) -> Move:
    """Return the move of one package to its build for the driver and the GPUs."""
    program, hardware = package.program, context.resolver.hardware
    if program.consumer is TORCH or package.name in COMPANIONS:
        return move_torch(context, hardware)
    major = release_for(hardware, program.cuda)[:1]
    if major in ((), program.cuda[:1]) or not (fixes := _swap(context, package, major[0])):
        return Move()
    fixes += _swap_sharers(context, fixes, package.name, major[0])
    decides_the_major = program.consumer and program.consumer.built_for
    has_torch = "torch" in names_in(filter(None, fixes), "install")
    return _make_move(fixes, major[0] if decides_the_major or has_torch else 0)


def move_torch(context: DoctorContext, hardware: Hardware) -> Move:
    """Return the move of torch to its build for some hardware, with all that must follow it."""
    fixes, major = _swap_torch(context, hardware)
    return _make_move([*fixes, *_swap_sharers(context, [*fixes], "torch", major)], major)


def give_torch_a_gpu(context: DoctorContext, main: int | None) -> tuple[Move, Move]:
    """Return the best move for torch's CPU build, and the next best, which is to CUDA 12.

    That is the best itself if it is the major of the other packages, and has this very release.
    """
    newest = move_torch(context, context.resolver.hardware)
    if newest.major <= MAJORS[1]:
        return newest, Move()
    limited = _model.replace(context.resolver.hardware, driver=(newest.major - 1,))
    older, choice = move_torch(context, limited), find_fitting_torch(context.target, limited)
    keeps_the_release = choice and choice[1] == installed_release(context.target)
    return (older, newest) if older.major == main and keeps_the_release else (newest, older)


def _swap_torch(context: DoctorContext, hardware: Hardware) -> Move:
    """Return the move of torch and its companions alone."""
    choice = "torch" in context.installed.by_name and find_fitting_torch(context.target, hardware)
    if not choice or choice[0].cuda == installed_cuda(context.target):
        return Move()
    major, install = choice[0].cuda[0], install_build(context.target, *choice)
    removal = _remove_overwritten(context, "torch", major)
    if removal and install.index:  # its new build has the same libraries, in the other wheels
        rivals = [rival for requested in removal.packages for rival in rivals_of(requested.name)]
        brings = [*install.brings, *(name for name in rivals if major_by_name(name) == major)]
        install = replace(install, brings=tuple(dict.fromkeys(brings)))
    notes = [
        f"No build of {package.name} is known for the new torch: get or compile one."
        for package in context.packages
        if package.program.after and package.program.binaries and package.name not in COMPANIONS
    ]
    install = replace(install, note=" ".join([install.note, *notes]).strip())
    return _make_move([removal, install], major)


def _swap(context: DoctorContext, package: InstalledPackage, major: int) -> Fixes:
    """Return the fixes that take a package and its wheels to a major, or none if it cannot go."""
    if package.program.consumer is TORCH:
        move = _swap_torch(context, context.resolver.hardware)
        return [*move.fixes] if move.major == major else []
    fixes = swap_build(context, package, major)
    if fixes and not context.advice.uses_conda:
        # Its requirements would bring the newest of each, and write them over the old major's.
        fixes.append(_remove_overwritten(context, package.name, major))
        capped = [
            artifact
            for artifact in package.needs
            if context.advice.ceiling(artifact.package, major)
        ]
        fixes += context.install([artifact for artifact in capped if artifact.is_public], (major,))
    return fixes


def _swap_sharers(context: DoctorContext, fixes: Fixes, mover: str, major: int) -> Fixes:
    """Return the swaps of the other frameworks that need a wheel which some fixes overwrite."""
    known = list(filter(None, fixes))
    lost = {rival for fix in known for name in fix.brings for rival in rivals_of(name)}
    lost = (lost | set(names_in(known, "remove"))) & context.installed.by_name.keys()
    swaps: Fixes = []
    for other in context.packages:
        if other.owns(mover) or other.program.cuda[:1] in ((), (major,)):
            continue
        if any(map(other.needs_wheel, lost)) or any(
            _is_required_by(context, name, other.name) for name in filter(rivals_of, lost)
        ):
            swaps += _swap(context, other, major)
    return swaps


def _is_required_by(context: DoctorContext, wheel: str, owner: str) -> bool:
    package = context.package_of(owner)
    return package is not None and any(map(package.owns, context.installed.askers(wheel)))


def _remove_overwritten(context: DoctorContext, owner: str, major: int) -> Fix | None:
    """Return the removal of a package's wheels, such as cuDNN's, that a new major overwrites."""
    overwritten = [
        Wanted(name)
        for name, wheel in sorted(context.installed.by_name.items())
        if rivals_of(name) and major_of_wheel(name, wheel.version) not in (None, major)
        if _is_required_by(context, name, owner)
    ]
    return Fix("remove", tuple(overwritten)) if overwritten else None


def swap_build(context: DoctorContext, package: InstalledPackage, major: int) -> Fixes:
    """Return the fixes that replace a package by its build for a major, with its libraries."""
    builds, version = package.program.builds, package.program.version.partition("+")[0]
    if not builds or major not in builds.versions:
        return []
    is_too_early = parse_version(version) < builds.since.get(major, ())
    if is_too_early or context.target.interpreter.version < builds.oldest_python.get(major, ()):
        return []
    installed = context.installed.by_name
    if package.name in installed and context.target.metadata.is_from_conda(installed[package.name]):
        wanted = Wanted(builds.conda, ANY_CUDA_BUILD) if builds.conda else Wanted(package.name)
        return [Fix("install", (wanted,), "conda", (major,))]

    specifier = builds.versions[major].format(version=version) if version else ""
    extras = tuple(extra.format(major=major) for extra in builds.extras)
    wanted = Wanted(builds.name_for(major), specifier, extras)
    brings = tuple(product.pip_name(major) for product in builds.brings)
    others = sorted(
        name for name in installed if name != wanted.name and f"cuda{major}" not in name
    )
    replaced = tuple(Wanted(name) for name in others if re.fullmatch(builds.replaces, name))
    fixes: Fixes = [Fix("remove", replaced)] if replaced else []
    fixes.append(Fix("install", (wanted,), brings=brings))
    if not builds.extras:
        libraries = [
            artifact
            for artifact in package.needs
            if artifact.is_public and not artifact.is_part_of_driver
        ]
        lacking = [artifact for artifact in libraries if not context.has_copy(artifact, (major,))]
        fixes += context.install(lacking, (major,))
    if builds.needs_preloading and not context.target.interpreter.has_hooks:
        fixes += enable_if_possible(context)
    return fixes
