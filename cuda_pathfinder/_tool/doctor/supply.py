"""What a package lacks, and the fixes that install it where the package will see it."""

from __future__ import annotations

import os

from cuda_pathfinder._catalog import Artifact, row
from cuda_pathfinder._catalog.packages import MAJORS, NCCL
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._tool.doctor.damage import find_damage, list_files, reinstall
from cuda_pathfinder._tool.doctor.variables import put_on_loader_path, stop_preloading
from cuda_pathfinder._tool.fix.availability import rivals_of, specifier_for
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.wheel_names import wheel_directory
from cuda_pathfinder._versions import Version, abi_of, format_version, parse_version
from cuda_pathfinder.integrations.programs import Outcome

from .context import DoctorContext
from .finding import Fixes
from .loader_cache import LDCONFIG, find_uncached
from .package import InstalledPackage
from .preloading import enable_if_possible


def find_unopened(
    context: DoctorContext, package: InstalledPackage, cuda: Version
) -> list[Artifact]:
    """Return the libraries that a package asks its finder for, and that a major has no copy of."""
    consumer = package.program.consumer
    if not (consumer and package.program.has_finder):
        return []
    names = list(consumer.opens)
    if consumer.unlinked:
        since, name = consumer.unlinked
        names += [name] if parse_version(package.program.version) >= since else []
    return [artifact for artifact in map(row, names) if not context.has_copy(artifact, cuda[:1])]


def is_installed_as(context: DoctorContext, name: str) -> bool:
    """Return whether some copy of a library, in the loader's sight or not, has a file name."""
    artifact = identify_library(name)
    return bool(artifact and any(copy.answers_to(name) for copy in context.copies(artifact)))


def rank_name(context: DoctorContext, name: str, release: Version) -> tuple[object, ...]:
    """Return a key that is largest for the one of a library's names that is simplest to supply."""
    artifact = identify_library(name)
    major = artifact.read_major_from(name) if artifact else None
    suits = not major or fits((major,), context.resolver.hardware)
    return (
        is_installed_as(context, name),
        suits,
        (major,) == release[:1],
        bool(abi_of(name)),
        major or 0,
    )


def supply_missing(context: DoctorContext, package: InstalledPackage) -> Fixes:
    """Return the fixes that install all that a package lacks, and let it see that."""
    fixes: Fixes = []
    uncached = set(map(os.path.basename, find_uncached(context)))
    for outcome in package.missing:
        if outcome.need.soname in uncached and not outcome.default:
            fixes.append(LDCONFIG)
        elif fix := stop_preloading(context.target, outcome.default):
            fixes.append(fix)
        elif fix := _repair(context, outcome) or _install(context, package, outcome):
            fixes.append(fix)
            # A plugin gets its variable once the planner sees where the wheel will lie.
            is_settled = context.target.interpreter.has_hooks or package.needs_loader_path(outcome)
            if not (is_settled or _would_see(context, package, outcome, fix)):
                fixes += enable_if_possible(context)
    return fixes


def upgrade_links(context: DoctorContext, library: Candidate) -> Fixes:
    """Return the fixes for a library that imports symbols which its installed links lack."""
    package = InstalledPackage(context.programs.read_file(library.file), context.resolver)
    old = [
        outcome
        for outcome in package.missing
        if outcome.rejection and outcome.rejection.code == "lacks-symbol"
    ]
    return [_install(context, package, outcome) for outcome in old]


def bring_into_sight(
    context: DoctorContext, package: InstalledPackage, outcome: Outcome
) -> Fix | None:
    """Return the wheel that a package would find by itself, or else a longer LD_LIBRARY_PATH."""
    copy, fs = outcome.rescue, context.target.fs
    if copy is None or outcome.is_beyond_a_loader_path:
        return None
    files = {name: fs.real(os.path.join(copy.directory, name)) for name in fs.names(copy.directory)}
    would_displace = context.link_plan.would_displace(files)
    wheel = None if copy.in_wheel else _install(context, package, outcome)
    # A wheel's directory holds less than a toolkit's, and so may be safe where that is not.
    if wheel and (would_displace or _would_see(context, package, outcome, wheel)):
        return wheel
    if would_displace or context.target.windows:
        return None
    return put_on_loader_path(context.target, copy.directory)


def _repair(context: DoctorContext, outcome: Outcome) -> Fix | None:
    """Return the fix for an installed package whose file of the library is damaged or gone."""
    need, installed = outcome.need, context.installed
    names = map(need.artifact.package.pip_name, MAJORS)
    wheels = filter(None, map(installed.by_name.get, names))
    # The wheels of two majors may claim the one file.
    for wheel in sorted(wheels, key=lambda wheel: not installed.demands(wheel.name)):
        for path, entry in list_files(context, wheel).items():
            if os.path.basename(path) == need.soname and find_damage(context.target, path, entry):
                return reinstall(context, wheel)
    for copy in filter(None, (outcome.default, *context.copies(need.artifact))):
        if copy.fault and copy.package and copy.answers_to(need.soname):
            return context.advice.repair(copy)
    return None


def _install(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> Fix | None:
    need, default, product = outcome.need, outcome.default, outcome.need.artifact.package
    specifier = specifier_for(need.artifact, need.soname)
    if need.oldest:
        specifier = f">={format_version(need.oldest)},<{need.oldest[0] + 1}"
    elif not specifier and default and default.package and default.version:
        specifier = f">{default.version}"  # it lacks symbols that later ones have
    of_parent = outcome.parent.cuda[:1] if outcome.parent else ()
    release = of_parent or _find_release(context, package, outcome)
    if product is NCCL and release and not context.installed.demands(NCCL.pip_name(release[0])):
        # NCCL's wheels all write one file, so the one that a package requires has to be shared.
        required = list(filter(context.installed.demands, rivals_of(NCCL.pip_name(release[0]))))
        release = next(((n,) for n in MAJORS if NCCL.pip_name(n) in required[:1]), release)
    return context.advice.install(need.artifact, release, specifier)


def _find_release(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> Version:
    """Return the CUDA major that a library is needed in."""
    of_rescue = outcome.rescue.cuda[:1] if outcome.rescue else ()
    release = package.outcomes.get(outcome) or of_rescue or context.resolved.release[:1]
    # libcusolver.so.11, for one, is in CUDA 11 and 12, and a wheel for 13 would not have it.
    majors = outcome.need.artifact.list_majors_with(outcome.need.soname)
    return majors[-1] if majors and (release or MAJORS[-1:]) not in majors else release


def _would_see(
    context: DoctorContext, package: InstalledPackage, outcome: Outcome, fix: Fix
) -> bool:
    """Return whether the package would find a library where a fix installs it."""
    needed_by, wheel = outcome.need.needed_by, outcome.need.artifact.package
    if outcome.default and not outcome.default.package:  # and it would still come first
        return False
    if fix.source == "conda" or package.program.has_finder or needed_by is None:
        return True
    major = (_find_release(context, package, outcome) or MAJORS[-1:])[0]
    ending = os.path.normpath(f"{wheel_directory(wheel, major)}/lib")
    return any(
        place.directory.endswith(ending) for place in context.target.loader.listed(needed_by)
    )
