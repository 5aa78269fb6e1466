"""Checks the libraries that an error message names, which no installed package may ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cuda_pathfinder._catalog import PARTS, Artifact, find_row, library_of, row
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._versions import abi_of, is_binary_name
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.groups import GroupReader

from ..context import DoctorContext, Finding, InstalledPackage
from .needs import check_needs


def check_named_libraries(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether a program that asks the loader for each named library would get it."""
    for name in context.request.libraries:
        artifact = library_of(name, context.target.windows) or find_row(name)
        if artifact is None and is_binary_name(name):
            message = f"{name} is not CUDA's here, so only packages that use CUDA were checked"
            yield Finding(f"needs:{name}", "skipped", message)
        # A driver that is absent has its own finding.
        if artifact is None or (
            artifact.is_part_of_driver and artifact not in context.resolved.chosen
        ):
            continue
        soname = name
        if artifact is PARTS["cudnn_*"]:  # a part is installed and loaded with its front library
            artifact = row("cudnn")
            soname = re.sub(r"_[a-z_]+", "", name, count=1)
        of_packages = [each for each in context.findings if each.is_fault and each.package]
        if not any(soname in finding.message for finding in of_packages):
            check = _check_soname if abi_of(soname) else _check_bare_name
            for finding in check(context, artifact, soname):
                yield finding._replace(id=f"needs:{name}", package="")


def _check_soname(context: DoctorContext, artifact: Artifact, soname: str) -> Iterator[Finding]:
    groups = GroupReader(context.inventory, ()).read_name(soname, "")
    program = Program("a program that asks the loader", groups, groups[0].cuda)
    # Where the installed packages get it by their own paths, the error is probably not theirs.
    outcomes = [outcome for package in context.packages for outcome in package.outcomes]
    is_had = any(outcome.is_fine and outcome.need.soname == soname for outcome in outcomes)
    for finding in check_needs(context.for_package(InstalledPackage(program, context.resolver))):
        yield finding._replace(status="skipped") if is_had and finding.is_fault else finding


def _check_bare_name(context: DoctorContext, artifact: Artifact, name: str) -> Iterator[Finding]:
    copy = context.resolved.chosen.get(artifact)
    if copy is None:
        fixes = context.install([artifact], context.resolved.release[:1])
        yield Finding("needs", "problem", f"{name} is not installed", fixes)
    elif "." in name and not context.target.loader.find(name, None):
        message = f"the loader finds no {name}, though {describe_copy(copy)} is there"
        yield Finding("needs", "problem", message)
