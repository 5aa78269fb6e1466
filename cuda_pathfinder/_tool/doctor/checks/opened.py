"""Checks of the libraries that C code opens by name, which no link shows."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cuda_pathfinder._catalog import Artifact
from cuda_pathfinder._model import Requirement
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.doctor.package import InstalledPackage
from cuda_pathfinder._tool.doctor.supply import is_installed_as, rank_name
from cuda_pathfinder._tool.fix.availability import specifier_for
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder._versions import Version
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.groups import find_major, guess_opened

from ..context import DoctorContext
from ..evidence import OPTIONAL_LIBRARIES
from ..finding import Finding


@for_each_package
def check_opened(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield a warning if a package holds the name of a CUDA library which is nowhere.

    A package with a row is left out, since the row tells what it opens.
    """
    program, named = package.program, major_by_name(package.name)
    is_known = program.consumer or program.has_finder or _is_a_library_of_nvidias(program)
    if is_known or not context.resolver.hardware.gpus:
        return
    release = program.cuda or ((named,) if named else context.resolved.release[:1])
    if absent := list(_find_absent(context, program, release)):
        names = [need.soname for need in absent]
        finding = package.report("opens.absent", "warning", library=names[0], libraries=names)
        fixes = [_install(context, need, find_major([need]) or release) for need in absent]
        yield finding.with_fixes(fixes, is_optional=True)  # only a run could tell whether it does


def _find_absent(
    context: DoctorContext, program: Program, release: Version
) -> Iterator[Requirement]:
    """Yield a need for each library that a program may open, and that has no copy anywhere."""
    bundled = {identify_library(binary.path) for binary in program.binaries}
    linked = {
        need.artifact for group in program.groups if not group.is_guess for need in group.needs
    }
    own = [binary for binary in program.binaries if not identify_library(binary.path)]
    alternatives: dict[Artifact, list[Requirement]] = {}
    for group in guess_opened(context.inventory, own):
        alternatives.setdefault(group.needs[0].artifact, []).append(group.needs[0])
    for artifact, needs in alternatives.items():
        if artifact.is_part_of_driver or artifact in OPTIONAL_LIBRARIES | bundled | linked:
            continue
        best = max(needs, key=lambda need: rank_name(context, need.soname, release))
        is_found = context.target.loader.find(best.soname, best.needed_by)
        if not (is_found or is_installed_as(context, best.soname)):
            yield best


def _install(context: DoctorContext, need: Requirement, release: Version) -> Fix | None:
    return context.advice.install(need.artifact, release, specifier_for(need.artifact, need.soname))


def _is_a_library_of_nvidias(program: Program) -> bool:
    """Return whether a package is only a library for others, whose codecs are optional."""
    names = [os.path.basename(binary.path) for binary in program.binaries]
    is_nvidias = program.distribution.startswith("nvidia-")
    return is_nvidias and all(name.startswith("lib") for name in names)
