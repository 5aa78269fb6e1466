"""Checks of what the search saw: broken files, mixed releases, variables and ld.so.cache."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._catalog import ARTIFACTS, NVRTC, RUNTIME_HEADERS, Artifact, library_of, row
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._model import Candidate, Conflict, Fault, Place
from cuda_pathfinder._search.strategies import loader_offers
from cuda_pathfinder._search.typed_paths import paths_in
from cuda_pathfinder._target import PREFIX
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.resolved_set import ESSENTIALS
from cuda_pathfinder._versions import is_different, is_soname

from ..context import CORE, EVALUATE_ENV, JIT, DoctorContext
from ..finding import (
    Fact,
    Finding,
    Note,
    Quote,
    problem_if,
    report,
)
from ..loader_cache import LDCONFIG, find_uncached, has_own_copy

# nvJitLink does not, since the newest is installed beside any release of its major.
TELL_THE_RELEASE = (NVRTC, row("cudart"), RUNTIME_HEADERS)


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
    repairable = [
        artifact for artifact in resolved.find_broken() if _is_repairable(context, artifact)
    ]
    if _has_a_toolkit_library([*resolved.chosen, *repairable]):
        return
    if context.is_wanted(NVRTC) and not _needs_only_the_driver(context):
        yield report("release.none", "problem").with_fixes(
            context.install(JIT, resolved.release[:1])
        )
    else:  # each package's verdict says what that one lacks
        yield report("release.none", "skipped")


def _needs_only_the_driver(context: DoctorContext) -> bool:
    """Return whether there are packages, and each bundles its CUDA or came along with another."""
    packages = context.packages
    names = {package.name for package in packages}
    chosen = [package for package in packages if not names & context.installed.askers(package.name)]
    return bool(chosen) and all(package.is_self_contained for package in chosen)


def _is_repairable(context: DoctorContext, artifact: Artifact) -> bool:
    # A copy that a variable has brought in is only taken out of the search.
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
            if chosen and copy.real == chosen.real:
                break
            if copy.origin.route == "cache" and not context.target.fs.exists(copy.path):
                continue  # the loader steps over it too, and the cache has a check of its own
            if fault := context.resolver.fault(copy):
                yield _report_broken(context, copy, fault)
                break


def _report_broken(context: DoctorContext, copy: Candidate, fault: Fault) -> Finding:
    artifact, root = copy.artifact, fault.root_cause
    finding = report("file.broken", "skipped", artifact.name, copy=copy, fault=fault)
    lacking = root.code == "missing-need" and library_of(root.soname, context.target.windows)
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
        copy, topic, is_serious, fallback = conflict.copy, str(conflict.kind), True, []
        fix = context.resolve(conflict)
        if conflict.kind == "mixed-majors":
            if not context.is_wanted(copy.artifact):  # a second CUDA is there for another package
                continue
            if copy.artifact not in ESSENTIALS and not context.packages:
                fix = None
            is_serious = copy.artifact in CORE or (copy.artifact in ESSENTIALS and copy.origin.own)
            if copy.artifact.kind == "headers":
                topic = "headers-major"
        elif conflict.kind == "linker-too-old" and conflict.other:
            if not context.feeds_the_linker(conflict.other):
                continue
            fallback = context.downgrade(conflict.other, copy)
        note = note_conflict(context, conflict)
        finding = report(f"{topic}.conflict", problem_if(is_serious), copy=copy, conflict=note)
        if copy.origin.strategy == "pin":
            finding = finding.with_note("pinned", name=copy.origin.variable)
            fix = context.stop_using(copy)
        yield finding.with_fixes([fix], fallback)


def note_conflict(context: DoctorContext, conflict: Conflict) -> Note:
    """Return the note that says how two components, or one and the cuda setting, disagree."""
    copy, other = conflict.copy, conflict.other
    facts: dict[str, Fact] = {"copy": copy, "cuda": copy.cuda, "major": copy.cuda[:1]}
    if other:
        facts |= {"other": other, "other_major": other.cuda[:1]}
    return Note(f"conflict.{conflict.kind}", facts | {"setting": context.resolved.release})


def check_families(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding where libraries that call each other's private functions lie apart."""
    firsts: dict[object, Candidate] = {}
    for copy in context.resolved.chosen.values():
        if copy.artifact.kind != "library" or copy.artifact.is_part_of_driver:
            continue
        first = firsts.setdefault(copy.artifact.package, copy)
        lie_together = os.path.dirname(first.real) == os.path.dirname(copy.real)
        of_one_build = len(first.numbers) > 2 and first.numbers == copy.numbers
        if lie_together or of_one_build or first.is_of_another_major(copy):
            continue
        if pinned := [copy for copy in (first, copy) if copy.origin.strategy == "pin"]:
            fix = context.stop_using(pinned[0])
        else:
            fix = context.stop_using(first) or context.replace(first)
        status = problem_if(is_different(first.numbers, copy.numbers))
        yield report("split-family.apart", status, copy=first, other=copy).with_fixes([fix])


def check_stray_parts(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding where LD_LIBRARY_PATH gives a library a part of another copy."""
    for whole in context.resolved.chosen.values():
        for need in whole.needs:
            own = context.resolver.own_part(need, whole)
            if not own or need.artifact.rarely_opened:
                continue
            stray = context.inventory.loader_gives(need)
            if not stray or stray.real == own.real:
                continue
            # A toolkit's libraries get on with the parts of any copy of their release.
            is_alike = len(whole.cuda) > 1 and stray.cuda == whole.cuda
            is_harmless = is_alike and whole.artifact.package.numbered_like_cuda
            if not is_harmless and (fix := context.drop_from_loader_path(stray.directory)):
                finding = report(
                    "split-family.stray-part",
                    "problem",
                    copy=stray,
                    whole=whole,
                    variable=fix.variable,
                    cause=stray.directory,
                )
                yield finding.with_fixes([fix])
                break


def check_variables(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning where CUDA_HOME or its like names no CUDA, or another than Python gets."""
    for name, copies in context.resolved.read_variables().items():
        path, unset = context.target.environ[name], Fix("unset", variable=name)
        if not copies:
            kind = (
                "stale-variable.empty" if paths_in(context.target, path) else "stale-variable.gone"
            )
            yield report(kind, "warning", variable=name, path=path).with_fixes([unset])
        elif used := _find_other_release(context, copies):
            finding = report(
                "shadowed-variable.other", "warning", variable=name, path=path, used=used
            )
            # env sets the variables that build tools read, and CUDA_ROOT is not one of them.
            yield finding.with_fixes([unset if name == "CUDA_ROOT" else EVALUATE_ENV])


def _find_other_release(context: DoctorContext, toolkit: Sequence[Candidate]) -> Candidate | None:
    """Return a copy that Python gets, if it is known to be of another release than a toolkit."""
    chosen = map(context.resolved.chosen.get, TELL_THE_RELEASE)
    used = max((copy for copy in chosen if copy), key=lambda copy: len(copy.cuda), default=None)
    telling = [copy for copy in toolkit if copy.artifact in TELL_THE_RELEASE] or toolkit
    releases = [copy.cuda for copy in telling if copy.cuda]
    exact = [release for release in releases if len(release) > 1] or releases
    return (
        used if used and exact and all(is_different(used.cuda, known) for known in exact) else None
    )


def check_loader_cache(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning if ld.so.cache is so out of date that the loader finds no copy."""
    if context.target.interpreter.system != "linux":
        return
    if path := next(find_uncached(context), None):
        yield report("stale-cache.lacks", "warning", path=path).with_fixes([LDCONFIG])
    elif path := next(_find_gone(context), None):
        yield report("stale-cache.gone", "warning", path=path).with_fixes([LDCONFIG]).as_optional()


def _find_gone(context: DoctorContext) -> Iterator[str]:
    """Yield the paths in ld.so.cache that are gone, and for which the loader has no other."""
    target = context.target
    for artifact in ARTIFACTS:
        if artifact.kind != "library" or has_own_copy(context, artifact):
            continue
        for place in loader_offers(target, artifact):
            if isinstance(place, Place) and place.origin.route == "cache":
                for name in filter(is_soname, place.names or ()):
                    path = os.path.join(place.directory, name)
                    if not (target.fs.exists(path) or target.loader.find(name, None)):
                        yield path
