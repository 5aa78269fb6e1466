"""Checks of what the search saw: broken files, mixed releases, variables and ld.so.cache."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from cuda_pathfinder._catalog import ARTIFACTS, NVRTC, RUNTIME_HEADERS, Artifact, library_of, row
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._explain.sentences import describe_fault
from cuda_pathfinder._model import Candidate, Fault, Place
from cuda_pathfinder._search.strategies import loader_offers
from cuda_pathfinder._search.typed_paths import paths_in
from cuda_pathfinder._target import PREFIX
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.resolved_set import ESSENTIALS
from cuda_pathfinder._versions import format_version, is_different, is_soname

from ..context import CORE, EVALUATE_ENV, JIT, DoctorContext, Finding, problem_if

# nvJitLink does not, since the newest is installed beside any release of its major.
TELL_THE_RELEASE = (NVRTC, row("cudart"), RUNTIME_HEADERS)
LDCONFIG = Fix("run", command=("ldconfig",), needs_root=True, purpose="Renew ld.so.cache")
DEEPEST_INCLUDE = 4  # in ld.so.conf


def report_wrong_setting(error: ConfigError) -> Finding:
    """Return the finding for a setting of ours that cannot be used."""
    is_a_variable = error._setting.startswith(PREFIX)
    fixes = [Fix("unset", variable=error._setting)] if is_a_variable else []
    return Finding("settings", "problem", str(error), fixes)


def check_release(context: DoctorContext) -> Iterator[Finding]:
    """Yield which CUDA release is in use, or that there is none."""
    current, resolved = context.current.resolved, context.resolved
    if _has_a_toolkit_library(current.chosen):
        name = format_version(current.release) or "of unknown release"
        yield Finding("release", "ok", f"CUDA {name}: {current.decided_by}")
    repairable = [each for each in resolved.find_broken() if _is_repairable(context, each)]
    if _has_a_toolkit_library([*resolved.chosen, *repairable]):
        return
    message = "no CUDA toolkit library was found"
    if context.is_wanted(NVRTC) and not _needs_only_the_driver(context):
        yield Finding("release", "problem", message, context.install(JIT, resolved.release[:1]))
    else:  # each package's verdict says what that one lacks
        yield Finding("release", "skipped", message)


def _needs_only_the_driver(context: DoctorContext) -> bool:
    """Return whether there are packages, and each bundles its CUDA or came along with another."""
    packages = context.packages
    names = {package.name for package in packages}
    chosen = [each for each in packages if not names & context.installed.askers(each.name)]
    return bool(chosen) and all(package.is_self_contained for package in chosen)


def _is_repairable(context: DoctorContext, artifact: Artifact) -> bool:
    # A copy that a variable has brought in is only taken out of the search.
    copies = [each for each in context.copies(artifact) if context.target.fs.has_entry(each.path)]
    return any(copy.package or not copy.origin.variable for copy in copies)


def _has_a_toolkit_library(artifacts: Iterable[Artifact]) -> bool:
    return any(each.package.toolkit and each.kind == "library" for each in artifacts)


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
    artifact, name, root = copy.artifact, f"file:{copy.artifact.name}", fault.root_cause
    message = f"{copy.path} cannot be used: {describe_fault(fault)}"
    lacking = root.code == "missing-need" and library_of(root.soname, context.target.windows)
    if lacking and (lacking.is_part_of_driver or not context.is_wanted(artifact)):
        # The driver has a finding of its own, and so has each package that needs this library.
        return Finding(name, "skipped", message)
    if chosen := context.resolved.chosen.get(artifact):
        message += f"; {chosen.path} is used instead"
    is_missed = chosen is None and artifact in ESSENTIALS and context.is_wanted(artifact)
    status = problem_if(is_missed or (copy.origin.own and artifact.kind != "binary"))
    return Finding(name, status, message, [context.replace(copy)], copy.package)


def check_conflicts(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each pair of chosen components that cannot work together."""
    for conflict in context.resolved.find_conflicts():
        copy, name, is_serious, fallback = conflict.copy, str(conflict.kind), True, []
        message, fix = context.advice.explain_conflict(conflict)
        if conflict.kind == "mixed-majors":
            if not context.is_wanted(copy.artifact):  # a second CUDA is there for another package
                continue
            if copy.artifact not in ESSENTIALS and not context.packages:
                fix = None
            is_serious = copy.artifact in CORE or (copy.artifact in ESSENTIALS and copy.origin.own)
            if copy.artifact.kind == "headers":
                name = "headers-major"
        elif conflict.kind == "linker-too-old" and conflict.other:
            if not context.feeds_the_linker(conflict.other):
                continue
            fallback = context.downgrade(conflict.other, copy)
        if copy.origin.strategy == "pin":
            message += f"; {copy.origin.variable} asks for it"
            fix = context.stop_using(copy)
        yield Finding(name, problem_if(is_serious), message, [fix], fallback=fallback)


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
        if pinned := [each for each in (first, copy) if each.origin.strategy == "pin"]:
            fix = context.stop_using(pinned[0])
        else:
            fix = context.stop_using(first) or context.replace(first)
        both = f"{describe_copy(first)} and {describe_copy(copy)}"
        message = f"{both} belong together, and lie in two directories"
        status = problem_if(is_different(first.numbers, copy.numbers))
        yield Finding("split-family", status, message, [fix])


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
                message = f"{describe_copy(whole)} would get its part {stray.path}"
                message += " from another directory, through LD_LIBRARY_PATH"
                yield Finding("split-family", "problem", message, [fix], cause=stray.directory)
                break


def check_variables(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning where CUDA_HOME or its like names no CUDA, or another than Python gets."""
    for name, copies in context.resolved.read_variables().items():
        value, unset = context.target.environ[name], Fix("unset", variable=name)
        start = f"{name} is {value!r}"
        if not copies:
            fault = "holds no CUDA" if paths_in(context.target, value) else "does not exist"
            yield Finding("stale-variable", "warning", f"{start}, which {fault}", [unset])
        elif other := _find_other_release(context, copies):
            message = f"{start}, but Python gets {describe_copy(other)}"
            message += ", so build tools use another CUDA"
            # env sets the variables that build tools read, and CUDA_ROOT is not one of them.
            fix = unset if name == "CUDA_ROOT" else EVALUATE_ENV
            yield Finding("shadowed-variable", "warning", message, [fix])


def _find_other_release(context: DoctorContext, toolkit: Sequence[Candidate]) -> Candidate | None:
    """Return a copy that Python gets, if it is known to be of another release than a toolkit."""
    chosen = map(context.resolved.chosen.get, TELL_THE_RELEASE)
    used = max((copy for copy in chosen if copy), key=lambda copy: len(copy.cuda), default=None)
    telling = [copy for copy in toolkit if copy.artifact in TELL_THE_RELEASE] or toolkit
    releases = [copy.cuda for copy in telling if copy.cuda]
    exact = [release for release in releases if len(release) > 1] or releases
    return used if used and exact and all(is_different(used.cuda, each) for each in exact) else None


def check_loader_cache(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning if ld.so.cache is so out of date that the loader finds no copy."""
    if context.target.interpreter.system != "linux":
        return
    if path := next(find_uncached(context), None):
        message = f"ld.so.cache is stale: it lacks {path}, whose directory is in ld.so.conf"
        yield Finding("stale-cache", "warning", message, [LDCONFIG])
    elif path := next(_find_gone(context), None):
        message = f"ld.so.cache is stale: it lists {path}, which is gone"
        yield Finding("stale-cache", "warning", message, [LDCONFIG], is_optional=True)


def _has_own_copy(context: DoctorContext, artifact: Artifact) -> bool:
    chosen = context.resolved.chosen.get(artifact)
    return bool(chosen and chosen.origin.own)


def _find_gone(context: DoctorContext) -> Iterator[str]:
    """Yield the paths in ld.so.cache that are gone, and for which the loader has no other."""
    target = context.target
    for artifact in ARTIFACTS:
        if artifact.kind != "library" or _has_own_copy(context, artifact):
            continue
        for place in loader_offers(target, artifact):
            if isinstance(place, Place) and place.origin.route == "cache":
                for name in filter(is_soname, place.names or ()):
                    path = os.path.join(place.directory, name)
                    if not (target.fs.exists(path) or target.loader.find(name, None)):
                        yield path


def find_uncached(context: DoctorContext) -> Iterator[str]:
    """Yield the paths of the libraries that ldconfig would add to ld.so.cache."""
    target = context.target
    if target.interpreter.system != "linux" or not target.loader.has_cache:
        return
    for directory in _read_ld_so_conf(target.fs, "/etc/ld.so.conf", DEEPEST_INCLUDE):
        for artifact, names in target.fs.libraries(directory).items():
            if _has_own_copy(context, artifact):
                continue
            for name in sorted(filter(is_soname, set(names).intersection(artifact.sonames))):
                path = os.path.join(directory, name)
                if target.fs.exists(path) and not target.loader.find(name, None):
                    yield path


def _read_ld_so_conf(fs: FileSystem, pattern: str, depth: int) -> Iterator[str]:
    """Yield the directories that some files of ldconfig's name, with those that they include."""
    for file in sorted(fs.glob(pattern, fs.root)):
        for line in fs.text(file).splitlines():
            keyword, _, rest = line.partition("#")[0].strip().partition(" ")
            if keyword == "include" and depth > 1:
                yield from _read_ld_so_conf(fs, os.path.join("/etc", rest.strip()), depth - 1)
            elif keyword.startswith("/"):
                yield fs.at(f"{keyword} {rest}".strip())
