"""Explains why a program did not find a CUDA library, and how it would."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import (
    PARTS,
    Artifact,
    find_library_row,
    find_row,
    row,
)
from cuda_pathfinder._model import Candidate, Requirement
from cuda_pathfinder._tool.doctor.checks.needs import add_supply
from cuda_pathfinder._tool.doctor.supply import rank_name
from cuda_pathfinder._tool.doctor.variables import put_on_loader_path
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.observe.observation import MissingLibrary
from cuda_pathfinder._versions import Version, abi_of, is_binary_name
from cuda_pathfinder.integrations.programs import Group, Program
from cuda_pathfinder.integrations.programs.groups import GroupReader, find_major

from ..context import USE_TOOLKIT, DoctorContext
from ..evidence import Evidence
from ..finding import Finding, report
from ..package import InstalledPackage
from ..preloading import expose_copies
from ..supply import bring_into_sight
from .missing_tools import SAYS_IT_IS_MISSING, judge_tools
from .needs import note_wrong_copies


def check_named(context: DoctorContext) -> Iterator[Finding]:
    """Yield, for `explain`, whether a program here would get what some errors name."""
    yield from judge_tools(context, context.request.errors)
    for error in context.request.errors:
        name = error.subject
        if error.is_foreign and is_binary_name(name):
            yield report("needs.not-cuda", "skipped", name)
        elif finding := _judge_miss(context, MissingLibrary(name), None):
            # If the installed packages get it by their own paths, the error is probably not theirs.
            is_had = any(
                outcome.is_fine and name in outcome.need.soname for outcome in context.outcomes
            )
            yield replace(finding, status="skipped") if is_had and finding.is_fault else finding


def judge_misses(
    context: DoctorContext, evidence: Evidence, package: InstalledPackage | None
) -> Iterator[Finding]:
    """Yield a finding for each library whose absence counts. A program may try several names."""
    alternatives: dict[Artifact | None, list[MissingLibrary]] = {}
    for miss in evidence.misses or _list_own_searches(evidence):
        alternatives.setdefault(identify_library(miss.name), []).append(miss)
    for misses in alternatives.values():
        best = max(
            misses,
            key=lambda miss: (
                not miss.directory,
                rank_name(context, miss.name, context.resolved.release),
            ),
        )
        if (finding := _judge_miss(context, best, package)) and finding.is_fault:
            yield finding if evidence.is_named(best) else finding.with_note("not-named")


def _list_own_searches(evidence: Evidence) -> list[MissingLibrary]:
    """Return the libraries that a program has ended for, without asking the loader for them."""
    return [
        MissingLibrary(error.subject)
        for error in filter(evidence.is_fatal, evidence.errors)
        if is_binary_name(error.subject) and SAYS_IT_IS_MISSING.search(error.text)
    ]


def _judge_miss(
    context: DoctorContext, miss: MissingLibrary, tried: InstalledPackage | None
) -> Finding | None:
    """Return the finding for a library that is asked for, unless another check has one."""
    artifact, name = _identify_wanted(context, miss.name)
    if artifact is None or artifact.kind != "library":
        return None
    if artifact.is_part_of_driver and artifact not in context.resolved.chosen:
        return None
    packages = [tried] if tried else context.used
    if any(package.lacks(name, context.had_hooks) for package in packages):
        return None

    owner = tried.name if tried else context.find_owner(miss.needed_by)
    asker = context.describe_asker(miss.needed_by)
    finding = report(
        "needs.named-missing",
        "problem",
        owner or miss.name,
        package=owner,
        library=name,
        asker=asker,
    )
    package = context.package_of(owner)
    release = (package and package.program.cuda) or _find_major_in_errors(context)
    if miss.directory:
        return replace(finding, kind="needs.named-by-path", path=os.path.join(miss.directory, name))
    if abi_of(name) or name.endswith(".dll"):
        need = Requirement(artifact, soname=name, needed_by=context.read_binary(miss.needed_by))
        return _judge_soname(context, finding, need, release, miss.needed_by)
    return _judge_unversioned_name(context, finding, artifact, release)


def _identify_wanted(context: DoctorContext, name: str) -> tuple[Artifact | None, str]:
    """Return the component that a name asks for, and the name to judge it by."""
    artifact = find_library_row(name, context.target.windows)
    if artifact is None and name.isalpha():
        artifact = find_row(name)
    if artifact is PARTS["cudnn_*"]:  # a part is installed and loaded with its front library
        return row("cudnn"), re.sub(r"_[a-z_]+", "", name, count=1)
    return artifact, name


def _judge_unversioned_name(
    context: DoctorContext, finding: Finding, artifact: Artifact, release: Version
) -> Finding | None:
    """Return the finding for a name such as `libcudart.so` or `cudart`, if it has one."""
    name = finding.library
    # Wheels have no file without a version in its name, and the tree of `env` has.
    link = USE_TOOLKIT if "." in name else None
    if not (copy := context.resolved.chosen.get(artifact)):
        install = context.advice.install(artifact, release)
        return finding.with_fixes([install, install and link])
    if not link or context.target.loader.find(name, None):
        return None
    finding = replace(finding, kind="needs.named-unseen", facts={**finding.facts, "copy": copy})
    fix = _name_driver(context, copy, name) if artifact.is_part_of_driver else link
    return finding.with_fixes([fix])


def _find_major_in_errors(context: DoctorContext) -> Version:
    """Return the CUDA major that the errors agree on, or else that of the environment."""
    errors = context.evidence.errors if context.evidence else context.request.errors
    majors = {error.cuda_major for error in errors if error.cuda_major}
    return tuple(majors) if len(majors) == 1 else context.resolved.release[:1]


def _name_driver(context: DoctorContext, copy: Candidate, name: str) -> Fix:
    """Return the fix after which the loader finds a driver's library under its bare name."""
    target, path = context.target, os.path.join(copy.directory, name)
    if target.fs.exists(path):  # as on WSL, where ld.so.cache lists only the soname
        return put_on_loader_path(target, copy.directory)
    command = ("ln", "-s", copy.soname, path)
    return Fix("run", command=command, needs_root=True, purpose=f"Give the driver the name {name}")


def _judge_soname(
    context: DoctorContext, finding: Finding, need: Requirement, release: Version, asker: str | None
) -> Finding:
    """Return the finding for a versioned name, by what the loader gives for it and its links."""
    binary, has_hooks = need.needed_by, context.target.interpreter.has_hooks
    groups = [Group([need], find_major([need]) or release)]
    if binary and need.is_linked:  # the loader has stopped at the first of the links that it lacks
        groups = GroupReader(context.inventory, ()).read_links(binary) or groups
    is_for_hooks = _can_hooks_supply(context, need, asker)
    groups = [_model.replace(group, is_plugin=not is_for_hooks) for group in groups]
    package = InstalledPackage(Program(need.soname, groups, find_major([need])), context.resolver)

    if package.missing:
        return add_supply(context, package, note_wrong_copies(finding, package.missing))
    unseen = [outcome for outcome in package.outcomes if outcome.breaks_program and outcome.rescue]
    if not unseen or (has_hooks and is_for_hooks):
        return replace(finding, kind="needs.named-met", status="ok")
    kind = "needs.named-wrong-copy" if unseen[0].default else "needs.named-unseen"
    finding = replace(finding, kind=kind, facts={**finding.facts, "copy": unseen[0].rescue or ""})
    finding = note_wrong_copies(finding, unseen)
    if is_for_hooks:
        return finding.with_fixes(expose_copies(context, unseen))
    return finding.with_fixes(bring_into_sight(context, package, outcome) for outcome in unseen)


def _can_hooks_supply(context: DoctorContext, need: Requirement, asker: str | None) -> bool:
    """Return whether turning the hooks on could give a program a library that it has missed."""
    if not (asker or context.evidence):  # `explain` does not know who has asked
        return True
    # With no driver they supply little, so as not to change what a program on the CPU does.
    if context.had_hooks or context.resolved.get("cuda") is None:
        return False
    # The hooks see an import and a call of ctypes, but not what C code opens.
    binary = need.needed_by
    is_by_python = bool(asker) and (binary is None or "/_ctypes." in binary.path)
    is_by_import = bool(binary and need.is_linked and b"\0PyInit_" in binary.image.strings)
    return is_by_python or is_by_import
