"""Checks the libraries that an error message names, which no installed package may ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._catalog import PARTS, Artifact, find_row, library_of, row
from cuda_pathfinder._versions import abi_of, is_binary_name
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.groups import GroupReader

from ..context import DoctorContext
from ..finding import (
    Finding,
    report,
)
from ..package import InstalledPackage
from ..preloading import expose_copies
from ..supply import supply_missing
from .needs import note_wrong_copies


def check_named_libraries(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether a program that asks the loader for each named library would get it."""
    for name in context.request.libraries:
        artifact = library_of(name, context.target.windows) or find_row(name)
        if artifact is None and is_binary_name(name):
            yield report("needs.not-cuda", "skipped", name)
        # A driver that is absent has its own finding.
        if artifact is None or (
            artifact.is_part_of_driver and artifact not in context.resolved.chosen
        ):
            continue
        soname = name
        if artifact is PARTS["cudnn_*"]:  # a part is installed and loaded with its front library
            artifact = row("cudnn")
            soname = re.sub(r"_[a-z_]+", "", name, count=1)
        outcomes = [outcome for package in context.packages for outcome in package.outcomes]
        outcomes = [outcome for outcome in outcomes if soname in outcome.need.soname]
        if any(outcome.matters for outcome in outcomes):  # then that package has the finding
            continue
        if not abi_of(soname):
            yield from _check_bare_name(context, artifact, name, soname)
            continue
        finding = _check_soname(context, name, soname)
        # Where the installed packages get it by their own paths, the error is probably not theirs.
        is_had = finding.is_fault and any(outcome.is_fine for outcome in outcomes)
        yield replace(finding, status="skipped") if is_had else finding


def _check_soname(context: DoctorContext, name: str, soname: str) -> Finding:
    groups = GroupReader(context.inventory, ()).read_name(soname, "")
    program = InstalledPackage(Program(soname, groups, groups[0].cuda), context.resolver)
    unseen = [outcome for outcome in program.outcomes if outcome.matters and outcome.rescue]
    if program.missing:
        finding = report("needs.named-missing", "problem", name, library=soname)
        return note_wrong_copies(finding, program.missing).with_fixes(
            supply_missing(context, program)
        )
    if not unseen or context.target.interpreter.has_hooks:
        return report("needs.named-met", "ok", name, library=soname)
    kind = "needs.named-wrong-copy" if unseen[0].default else "needs.named-unseen"
    finding = report(kind, "problem", name, library=soname, copy=unseen[0].rescue or "")
    return note_wrong_copies(finding, unseen).with_fixes(expose_copies(context, unseen))


def _check_bare_name(
    context: DoctorContext, artifact: Artifact, name: str, library: str
) -> Iterator[Finding]:
    copy = context.resolved.chosen.get(artifact)
    if copy is None:
        fixes = context.install([artifact], context.resolved.release[:1])
        yield report("needs.named-missing", "problem", name, library=library).with_fixes(fixes)
    elif "." in library and not context.target.loader.find(library, None):
        yield report("needs.named-unseen", "problem", name, library=library, copy=copy)
