"""Checks of the libraries that C code opens by name, which no link shows."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cuda_pathfinder._catalog import Artifact
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._model import Requirement
from cuda_pathfinder._tool.fix.availability import specifier_for
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder._versions import is_soname
from cuda_pathfinder.integrations.programs import Group, Program
from cuda_pathfinder.integrations.programs.groups import guess_opened

from ..context import DoctorContext
from ..evidence import OPTIONAL_LIBRARIES
from ..finding import Finding


def check_opened(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning for each package that holds the name of a CUDA library which is nowhere.

    A package with a row is left out, since the row tells what it opens.
    """
    if context.is_overlay or not context.resolver.hardware.gpus:
        return
    for package in context.asked:
        program = package.program
        if program.consumer or program.has_finder or _is_a_library_of_nvidias(program):
            continue
        if not (absent := _list_absent(context, program)):
            continue
        names = [group.needs[0].soname for group in absent]
        finding = package.report("opens.absent", "warning", library=names[0], libraries=names)
        fixes = [_install(context, program, group) for group in absent]
        yield finding.with_fixes(fixes).as_optional()  # only a run could tell whether it does


def _is_a_library_of_nvidias(program: Program) -> bool:
    """Return whether a package is only a library for others, whose codecs are optional."""
    names = [os.path.basename(binary.path) for binary in program.binaries]
    is_nvidias = program.distribution.startswith("nvidia-")
    return is_nvidias and all(name.startswith("lib") for name in names)


def _list_absent(context: DoctorContext, program: Program) -> list[Group]:
    """Return a group for each library that a program may open, and that has no copy anywhere."""
    files = {os.path.basename(binary.path): binary for binary in program.binaries}
    bundled = set(filter(None, map(identify_library, files)))
    own = [binary for name, binary in files.items() if not identify_library(name)]
    linked = {
        need.artifact for group in program.groups if not group.is_guess for need in group.needs
    }
    alternatives: dict[Artifact, list[Group]] = {}
    for group in guess_opened(context.inventory, own):
        artifact = group.needs[0].artifact
        if not (artifact.is_part_of_driver or artifact in OPTIONAL_LIBRARIES | bundled | linked):
            alternatives.setdefault(artifact, []).append(group)

    absent = []
    for groups in alternatives.values():
        if not any(_has_copy(context, group.needs[0]) for group in groups):
            absent.append(max(groups, key=lambda group: _rank(context, program, group)))
    return absent


def _has_copy(context: DoctorContext, need: Requirement) -> bool:
    is_listed = any(copy.answers_to(need.soname) for copy in context.copies(need.artifact))
    return is_listed or context.target.loader.find(need.soname, need.needed_by) is not None


def _rank(context: DoctorContext, program: Program, group: Group) -> tuple[object, ...]:
    """Return a key that is largest for the one of a library's names that should be installed."""
    major = program.cuda[:1] or context.resolved.release[:1]
    suits = not group.cuda or fits(group.cuda, context.resolver.hardware)
    return group.cuda == major, suits, is_soname(group.needs[0].soname), group.cuda


def _install(context: DoctorContext, program: Program, group: Group) -> Fix | None:
    need = group.needs[0]
    named = major_by_name(program.distribution)
    release = group.cuda or program.cuda or ((named,) if named else context.resolved.release[:1])
    return context.advice.install(need.artifact, release, specifier_for(need.artifact, need.soname))
