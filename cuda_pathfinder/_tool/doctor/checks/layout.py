"""Checks of what the search saw: broken files, mixed releases, variables and ld.so.cache."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cuda_pathfinder._catalog import NVRTC, RUNTIME_HEADERS, Artifact, find_library_row, row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._model import Candidate, Conflict, Fault
from cuda_pathfinder._search.typed_paths import find_paths_in
from cuda_pathfinder._target import PREFIX
from cuda_pathfinder._tool.doctor.package import InstalledPackage
from cuda_pathfinder._tool.doctor.variables import stop_using
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.resolved_set import ESSENTIALS
from cuda_pathfinder._versions import is_different, is_soname

from ..context import CORE, EVALUATE_ENV, JIT, DoctorContext
from ..finding import Finding, Note, Quote, Status, problem_if, report
from ..loader_cache import LDCONFIG, find_uncached, has_own_copy

# These show which release is in use. nvJitLink does not, since its newest version is installed
# beside any release of its major.
TELL_THE_RELEASE = (NVRTC, row("cudart"), RUNTIME_HEADERS)
BARE_ENVIRONMENT = {
    "cuda-pathfinder-kit",
    "packaging",
    "platformdirs",
    "pip",
    "setuptools",
    "tomli",
    "wheel",
}


def report_wrong_setting(error: ConfigError) -> Finding:
    """Return the finding for a setting of ours that cannot be used."""
    is_a_variable = error._setting.startswith(PREFIX)
    fixes = [Fix("unset", variable=error._setting)] if is_a_variable else []
    return report("settings.wrong", "problem", error=Quote(str(error))).with_fixes(fixes)


def check_release(context: DoctorContext) -> Iterator[Finding]:
    """Yield which CUDA release is in use, or that there is none."""
    current, resolved = context.current.resolved, context.resolved
    if _has_a_toolkit_library(current.chosen):
        kind = "release.chosen" if current.release else "release.unknown"
        yield report(kind, "ok", cuda=current.release, reason=context.current.resolver.release)
    repairable = filter(partial(_is_repairable, context), resolved.find_broken())
    if not _has_a_toolkit_library([*resolved.chosen, *repairable]):
        # If only linked packages need CUDA, the verdict of each says what that one lacks.
        is_needed = not context.packages or any(map(_may_compile, _list_top_level(context)))
        fixes = context.install(JIT, resolved.release[:1]) if is_needed else []
        # An environment that is in use, with no package for CUDA, has not asked for a toolkit.
        is_needed &= bool(context.packages) or context.installed.by_name.keys() <= BARE_ENVIRONMENT
        yield report("release.none", "problem" if is_needed else "skipped").with_fixes(fixes)


def _list_top_level(context: DoctorContext) -> list[InstalledPackage]:
    """Return the packages that have not merely come along with another one that uses CUDA."""
    names, askers = {package.name for package in context.packages}, context.installed.askers
    return [package for package in context.packages if not names & askers(package.name)]


def _may_compile(package: InstalledPackage) -> bool:
    """Return whether a package asks a finder for its libraries, NVIDIA's or ours."""
    groups = package.program.groups  # A package that requires ours has a group with no needs.
    return package.program.has_finder or any(not (group.needs or group.library) for group in groups)


def _is_repairable(context: DoctorContext, artifact: Artifact) -> bool:
    """Return whether a broken component is repaired, and not merely taken out of the search."""
    copies = [copy for copy in context.copies(artifact) if context.target.fs.has_entry(copy.path)]
    return any(copy.package or not copy.origin.variable for copy in copies)


def _has_a_toolkit_library(artifacts: Iterable[Artifact]) -> bool:
    return any(artifact.package.toolkit and artifact.kind == "library" for artifact in artifacts)


def check_broken_files(context: DoctorContext) -> Iterator[Finding]:
    """Yield the first broken copy that each search passes, since it may trip other programs."""
    resolved = context.resolved
    yield from map(report_wrong_setting, resolved.find_wrong_settings())
    for artifact in ARTIFACTS:
        if artifact.is_part_of_driver or isinstance(resolved.failed.get(artifact), ConfigError):
            continue
        chosen = resolved.chosen.get(artifact)
        for copy in context.copies(artifact):
            # The loader steps over a cached path that is gone, and the cache has its own check.
            is_skipped = copy.origin.route == "cache" and not context.target.fs.exists(copy.path)
            if chosen and copy.real_path == chosen.real_path:
                break
            if not is_skipped and (fault := context.resolver.fault(copy)):
                yield _report_broken(context, copy, fault)
                break


def _report_broken(context: DoctorContext, copy: Candidate, fault: Fault) -> Finding:
    artifact, root = copy.artifact, fault.root_cause
    finding = report("file.broken", "skipped", artifact.name, copy=copy, fault=fault)
    lacking = root.code == "missing-need" and find_library_row(root.soname, context.target.windows)
    if lacking and (lacking.is_part_of_driver or not context.is_wanted(artifact)):
        # The driver has a finding of its own, and so has each package that needs this library.
        return finding
    if chosen := context.resolved.chosen.get(artifact):
        finding = finding.with_note("used-instead", other=chosen.path)
    is_missed = chosen is None and artifact in ESSENTIALS and context.is_wanted(artifact)
    status = problem_if(is_missed or (copy.origin.own and artifact.kind != "binary"))
    return replace(finding, status=status, package=copy.package).with_fixes([context.replace(copy)])


def check_conflicts(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each pair of chosen components that cannot work together."""
    for conflict in context.resolved.find_conflicts():
        copy, artifact, other = conflict.copy, conflict.copy.artifact, conflict.other
        # A mix that no package asks for is harmless. The second CUDA is there for another package.
        if conflict.kind == "mixed-majors" and context.is_wanted(artifact):
            is_essential = artifact in ESSENTIALS
            status = problem_if(artifact in CORE or (is_essential and copy.origin.own))
            finding = report_conflict(context, conflict, status)
            has_a_use = is_essential or context.packages or copy.origin.strategy == "pin"
            yield finding if has_a_use else finding.with_fixes([])
        elif conflict.kind == "linker-too-old" and other and context.feeds_the_linker(other):
            finding = report_conflict(context, conflict, "problem")
            yield finding.with_fixes(finding.fixes, fallback=context.downgrade(other, copy))


def report_conflict(context: DoctorContext, conflict: Conflict, status: Status) -> Finding:
    """Return the finding for two components that disagree, or for one and the cuda setting."""
    copy, other = conflict.copy, conflict.other
    facts: dict[str, Any] = {"copy": copy, "cuda": copy.cuda, "major": copy.cuda[:1]}
    if other:
        facts |= {"other": other, "other_major": other.cuda[:1]}
    else:
        facts["setting"] = context.resolved.release
    topic = "headers-major" if copy.artifact.kind == "headers" else conflict.kind
    finding = report(
        f"{topic}.conflict", status, copy=copy, conflict=Note(f"conflict.{conflict.kind}", facts)
    )
    if copy.origin.strategy != "pin":
        return finding.with_fixes([context.resolve(conflict)])
    finding = finding.with_note("pinned", name=copy.origin.variable)
    return finding.with_fixes([stop_using(context.target, copy)])


def check_families(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding where libraries that call each other's private functions lie apart."""
    firsts: dict[object, Candidate] = {}
    for artifact, copy in context.resolved.chosen.items():
        if artifact.kind != "library" or artifact.is_part_of_driver:
            continue
        first = firsts.setdefault(artifact.package, copy)
        are_apart = first.real_directory != copy.real_directory
        are_of_one_build = len(first.numbers) > 2 and first.numbers == copy.numbers
        if are_apart and not (are_of_one_build or first.is_of_another_major(copy)):
            blamed = next((one for one in (first, copy) if one.origin.strategy == "pin"), first)
            fix = stop_using(context.target, blamed) or context.replace(blamed)
            status = problem_if(is_different(first.numbers, copy.numbers))
            yield report("split-family.apart", status, copy=first, other=copy).with_fixes([fix])


def check_variables(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning where CUDA_HOME or its like names no CUDA, or another than Python gets."""
    chosen = filter(None, map(context.resolved.chosen.get, TELL_THE_RELEASE))
    used = max(chosen, key=lambda copy: len(copy.cuda), default=None)
    for name, toolkit in context.resolved.read_variables().items():
        path, unset = context.target.environ[name], Fix("unset", variable=name)
        warn = partial(report, status="warning", variable=name, path=path)
        if not toolkit:
            case = "empty" if find_paths_in(context.target, path) else "gone"
            yield warn(f"stale-variable.{case}").with_fixes([unset])
        elif os.pathsep in path:  # as `export CUDA_HOME=$CUDA_HOME:/opt/cuda` leaves it
            fix = Fix("set", variable=name, value=toolkit[0].install)
            yield warn("stale-variable.list").with_fixes([fix])
        elif used and _is_of_another_release(toolkit, used):
            # `env` sets the variables that build tools read, and CUDA_ROOT is not one of them.
            fix = unset if name == "CUDA_ROOT" else EVALUATE_ENV
            yield warn("shadowed-variable.other", used=used).with_fixes([fix])


def _is_of_another_release(toolkit: Sequence[Candidate], used: Candidate) -> bool:
    """Return whether a toolkit's components are known to be of another release than a copy."""
    telling = [copy for copy in toolkit if copy.artifact in TELL_THE_RELEASE] or toolkit
    releases = [copy.cuda for copy in telling if copy.cuda]
    exact = [release for release in releases if len(release) > 1] or releases
    return bool(exact) and all(is_different(used.cuda, release) for release in exact)


def check_loader_cache(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning if ld.so.cache is so out of date that the loader finds no copy."""
    if path := next(find_uncached(context), None):
        yield report("stale-cache.lacks", "warning", path=path).with_fixes([LDCONFIG])
    elif context.target.interpreter.system == "linux" and (path := next(_find_gone(context), None)):
        yield report("stale-cache.gone", "warning", path=path).with_fixes(
            [LDCONFIG], is_optional=True
        )


def _find_gone(context: DoctorContext) -> Iterator[str]:
    """Yield the paths in ld.so.cache that are gone, and for which the loader has no other."""
    target = context.target
    for artifact in ARTIFACTS:
        if artifact.kind != "library" or has_own_copy(context, artifact):
            continue
        for name, place in target.loader.in_cache(f"lib{artifact.file}.so"):
            path = os.path.join(place.directory, name)
            if is_soname(name) and not (target.fs.exists(path) or target.loader.find(name, None)):
                yield path
