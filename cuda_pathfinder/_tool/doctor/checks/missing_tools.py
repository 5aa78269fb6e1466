"""Explains why a build did not find a program, a header or a library, and how it would."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from cuda_pathfinder._catalog import (
    RUNTIME_HEADERS,
    Artifact,
    row,
)
from cuda_pathfinder._tool.doctor.finding import Note
from cuda_pathfinder._tool.env import selection
from cuda_pathfinder._tool.env.selection import CRT
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.observe.errors import Error
from cuda_pathfinder._tool.path_lookup import find_program, is_on_path

from ..context import USE_TOOLKIT, DoctorContext
from ..finding import Finding, Fixes, report

SAYS_IT_IS_MISSING = re.compile(
    r"no such|not (be )?(found|find|set|exist|installed|recognized)|can(no)?t (find|open)"
    r"|couldnt find|(unable|failed) to (find|locate)|missing|not (open|available)|keyerror"
    r"|\bno (nvcc|cuda(?! runtime is found, using))|is (none|required)|(must be|please) set",
    re.IGNORECASE,
)


PHRASES = {"cuda headers": "cuda_runtime.h", "cuda toolkit": "CUDA_HOME"}  # and what they ask for


def judge_tools(context: DoctorContext, errors: Sequence[Error]) -> Iterator[Finding]:
    """Yield a finding for each program, file, `-l` or CUDA_HOME that a build could not see."""
    for name, component in _list_wanted_tools(errors):
        copy = context.resolved.chosen.get(component)
        is_a_missing_driver = component.is_part_of_driver and not copy  # that has its own finding
        if not (is_a_missing_driver or _is_in_sight(context, component, name)):
            kind = "build.unseen" if copy else "build.missing"
            yield _add_cure(context, report(kind, "problem", name, found=copy or ""), component)


def _list_wanted_tools(errors: Sequence[Error]) -> Iterator[tuple[str, Artifact]]:
    """Yield the name of each thing that a build says it lacks, and the component that has it."""
    for error in errors:
        name, component = PHRASES.get(error.subject.lower(), error.subject), error.component
        if not (component and SAYS_IT_IS_MISSING.search(error.text)):
            continue
        if name.isupper():  # a variable, which has to name a toolkit with a compiler
            # A line that names something else too only suggests the variable.
            others = [other for other in errors if other.text == error.text and other is not error]
            if all(other.subject.isupper() for other in others):
                yield name, selection.NVCC
        elif component.kind in ("binary", "headers", "bitcode") or name.startswith("-l"):
            yield name, component


def _add_cure(context: DoctorContext, finding: Finding, component: Artifact) -> Finding:
    """Return a finding with the fixes, or the advice, by which a build gets a component."""
    copy, release = context.resolved.chosen.get(component), context.resolved.release
    is_a_wheels_runtime = component is RUNTIME_HEADERS and copy and copy.in_wheel
    if is_a_wheels_runtime and CRT not in context.resolved.chosen:
        # Once those are installed, the planner comes back for the variables.
        finding = finding.with_note("needs-crt", header=CRT.file)
        return finding.with_fixes(_supply_tool(context, CRT))
    if component.kind == "bitcode":  # each compiler has a setting of its own for that
        install = None if copy else context.advice.install(component, release)
        return finding.with_note("name-toolkit").with_fixes([install])
    advice = Note("get-toolkit", {"cuda": release[:1]})
    return finding.with_fixes(_supply_tool(context, component), otherwise=advice)


def _is_in_sight(context: DoctorContext, component: Artifact, name: str) -> bool:
    """Return whether the variables of the examined Python lead a build to something."""
    target = context.target
    if name.isupper():
        return bool(find_program(target, f"{target.environ.get(name.upper())}/bin/nvcc"))
    if component.kind == "binary":
        return is_on_path(target, component.file)
    variable, files = "CPATH", [name]
    if name.startswith("-l"):
        variable, files = "LIBRARY_PATH", [f"lib{name[2:]}.so", f"lib{name[2:]}.a"]
    directories = filter(None, target.environ.get(variable, "").split(os.pathsep))
    return any(target.fs.exists(f"{place}/{file}") for place in directories for file in files)


def _supply_tool(context: DoctorContext, component: Artifact) -> Fixes:
    """Return the fixes after which a build sees a component, or none if it cannot be had."""
    copy, release = context.resolved.chosen.get(component), context.resolved.release
    members = selection.select_members(context.resolved)
    fixes: Fixes = []
    if component is selection.NVCC and not selection.has_a_compiler(context.resolved):
        fixes += selection.install_matching_set(context.advice, members, release) or [None]
    elif component.is_part_of_driver:  # `env` has the link name, once it has a toolkit to make
        if not any(member.artifact.package.toolkit for member in members):
            fixes.append(context.advice.install(row("cudart"), release))
    elif copy not in members:
        fixes.append(context.advice.install(component, release))
    elif copy and component.kind == "headers":  # a plain C compiler does not read CUDA_HOME
        headers = [member.path for member in members if member.artifact.kind == "headers"]
        entries = dict.fromkeys([*headers, context.target.environ.get("CPATH")])
        fixes.append(Fix("set", variable="CPATH", value=os.pathsep.join(filter(None, entries))))
        if selection.NVCC in context.resolved.chosen and not selection.can_compile(members):
            return fixes  # `env` would set a CUDA_HOME without the nvcc that the build has now
    has_conda = context.target.distributions.conda_prefix
    can_be_had = all(fix and (has_conda or fix.source != "conda") for fix in fixes)
    return [*fixes, USE_TOOLKIT] if can_be_had else []
