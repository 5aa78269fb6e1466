"""Checks the libraries that the modules of --import have loaded."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cuda_pathfinder._catalog.packages import CUDNN
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._resolve.rules import find_conflicts

from ..context import DoctorContext
from ..finding import (
    Finding,
    Quote,
    problem_if,
    report,
)
from ..guesses.failed_imports import guess_fix
from .layout import note_conflict


def check_first_imports(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each module of --import that failed, and for what the others loaded."""
    if not context.runner:
        return
    for module, answer in context.runner.failed_imports.items():
        error = Quote(answer["error"], answer.get("type", ""))
        finding = report("import.module-fails", "problem", module, error=error)
        yield guess_fix(context, finding, None, error.exception).as_always_shown()
    if context.runner.imported:
        yield from map(Finding.as_always_shown, _check_mapped(context))


def _check_mapped(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each CUDA library that this process has loaded, and for each conflict."""
    loaded = context.resolver.process.loaded
    copies = [copy for copy in loaded if copy.artifact.is_public]
    if not copies:
        yield report("mapped.none", "ok")
    conflicts = []
    for index, copy in enumerate(copies):
        name = copy.artifact.name
        conflicts += find_conflicts(copy, copies[index + 1 :])
        if copy.fault:
            finding = report("mapped.broken", "problem", name, copy=copy, fault=copy.fault)
            yield finding.with_fixes([context.drop_from_loader_path(copy.directory)])
        else:
            yield report("mapped.sound", "ok", name, copy=copy)
            yield from _check_duplicates(context, copy, copies[:index])

    # Two majors may well live side by side, so they get one warning in all.
    mixes = [conflict for conflict in conflicts if conflict.kind == "mixed-majors"]
    for conflict in conflicts:
        if conflict not in mixes[1:]:
            status, note = problem_if(conflict not in mixes), note_conflict(context, conflict)
            finding = report(f"{conflict.kind}.conflict", status, copy=conflict.copy, conflict=note)
            yield finding.with_fixes([context.resolve(conflict)])

    cudnn = sorted(
        {os.path.dirname(copy.real) for copy in loaded if copy.artifact.package is CUDNN}
    )
    if len(cudnn) > 1:
        fixes = [fix for fix in map(context.drop_from_loader_path, cudnn) if fix]
        yield report("split-family.loaded", "problem", directories=cudnn).with_fixes(fixes[:1])


def _check_duplicates(
    context: DoctorContext, copy: Candidate, earlier: Sequence[Candidate]
) -> Iterator[Finding]:
    wsl = copy.artifact.is_part_of_driver and context.target.hardware.wsl_directory(copy.artifact)
    for other in earlier:
        if wsl and copy.real.startswith(wsl) and other.real.startswith(wsl):
            continue  # the one in lib opens the one in drivers
        if other.artifact is copy.artifact and not copy.is_of_another_major(other):
            drop = context.drop_from_loader_path
            fix = drop(copy.directory) or drop(other.directory)
            yield report("mapped-twice.loaded", "warning", copy=copy, other=other).with_fixes([fix])
