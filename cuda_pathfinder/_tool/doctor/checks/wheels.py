"""Compares the files of CUDA's wheels with their RECORD, to find damage and overwriting."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.packages import NCCL, major_of_wheel
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import CUDA_PREFIXES, Distribution
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.doctor.damage import (
    find_damage,
    list_files,
    reinstall,
    report_damage,
    report_wheel,
)
from cuda_pathfinder._tool.doctor.package import InstalledPackage
from cuda_pathfinder._tool.fix.availability import stem_of
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel
from cuda_pathfinder._versions import is_binary_name, parse_version
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..context import DoctorContext
from ..finding import Finding, problem_if, report
from ..main_major import find_main_major
from .trials import run_trials


def check_wheels(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each wheel that is damaged or overwritten, and count the whole ones."""
    wheels, suspects = _list_wheels(context), _list_suspects(context)
    findings = {wheel: _check_wheel(context, wheel, wheels, suspects) for wheel in wheels}
    yield from filter(None, findings.values())
    if whole := sum(_is_nvidias(wheel) and not findings[wheel] for wheel in wheels):
        yield report("wheels.one-whole" if whole == 1 else "wheels.whole", "ok", count=whole)


@for_each_package
def check_unreadable_binaries(
    context: DoctorContext, package: InstalledPackage
) -> Iterator[Finding]:
    """Yield a finding if a binary that cannot be read has also changed in size."""
    program, wheel = package.program, context.installed.by_name.get(package.name)
    if not (wheel and program.skipped):
        return
    files = list_files(context, wheel)
    for path in sorted(files.keys() & {fault.file for fault in program.skipped}):
        damage = find_damage(context.target, path, files[path])
        if damage and damage.kind == "damage.size":  # A slim image deletes what it does not use.
            works = any(context.has_loaded(program, group.owner) for group in program.groups)
            yield replace(report_damage(context, wheel, path, damage), status=problem_if(not works))


def _list_wheels(context: DoctorContext) -> list[Distribution]:
    """Return NVIDIA's libraries, and the packages of which one directory has several builds."""
    list_site = partial(context.target.distributions.in_site, starts=(*CUDA_PREFIXES, "tensorrt"))
    listed = chain.from_iterable(map(list_site, context.target.distributions.sites))
    nvidias = sorted(filter(_is_nvidias, listed), key=lambda wheel: (wheel.name, wheel.version))
    families = {
        wheel: (wheel.site, find_consumer(name) or stem_of(name))
        for name, wheel in context.installed.by_name.items()
        if not _is_nvidias(wheel)
    }
    builds = Counter(families.values())
    return nvidias + [wheel for wheel, family in families.items() if builds[family] > 1]


def _list_suspects(context: DoctorContext) -> set[str]:
    """Return the packages of the files that are broken, or that took part in a failed trial."""
    copies = [copy for artifact in ARTIFACTS for copy in context.copies(artifact)[:1]]
    broken = {copy.package for copy in copies if context.resolver.fault(copy)}
    trials = run_trials(context)
    return broken | trials.suspects if trials else broken


def _check_wheel(
    context: DoctorContext, wheel: Distribution, wheels: list[Distribution], suspects: set[str]
) -> Finding | None:
    """Return the finding for a wheel, if it has one. Another of `wheels` may have overwritten it.

    The size of every file is compared. Hashing them all would take longer than the rest of the
    examination, so a file is hashed only with --verify, if its wheel is among the suspects, if it
    is newer than its RECORD, or if two wheels disagree about it.
    """
    context.show_progress(f"checking the files of {wheel.name}")
    target, record = context.target, os.path.join(wheel.dist_info, "RECORD")
    if context.installed.record(wheel) is None and _is_nvidias(wheel):
        if not target.fs.has_entry(record):  # Bazel installs wheels without one.
            return report("wheel.no-record", "skipped", wheel.name)
        fix = replace(reinstall(context, wheel), unrecorded=True)
        return report_wheel("wheel.half-installed", wheel, wheel.site).with_fixes([fix])
    others = {other: list_files(context, other) for other in wheels if other != wheel}
    overwritten = None
    for path, entry in list_files(context, wheel).items():
        claims = {other: files[path] for other, files in others.items() if path in files}
        is_contested = any(vars(claim) != vars(entry) for claim in claims.values())
        is_newer = _read_mtime(target, path) > _read_mtime(target, record)
        with_hash = context.request.verify or wheel.name in suspects or is_contested or is_newer
        if (_is_nvidias(wheel) or claims) and (
            damage := find_damage(target, path, entry, with_hash)
        ):
            writers = [
                other for other in claims if not find_damage(target, path, claims[other], True)
            ]
            if not writers:
                return report_damage(context, wheel, path, damage)
            if is_binary_name(path) or identify_library(path):
                overwritten = path, writers[0]  # An overwritten header would harm no program.
    return _report_overwritten(context, wheel, *overwritten) if overwritten else None


def _read_mtime(target: Target, path: str) -> int:
    status = target.fs.status(path)
    return 0 if isinstance(status, OSError) else status.st_mtime_ns


def _report_overwritten(
    context: DoctorContext, loser: Distribution, path: str, winner: Distribution
) -> Finding:
    """Return the finding for two wheels that share a file, with the fix that keeps the better."""
    finding = report_wheel(
        "wheel.overwritten", loser, path, winner=f"{winner.name} {winner.version}"
    )
    keep, drop = sorted((winner, loser), key=partial(_rank, context), reverse=True)
    # Two versions of one wheel cannot be separated. `pip install --target` leaves such a pair.
    are_separable = drop.name != keep.name
    restore = reinstall(context, keep)
    fixes = [Fix.of_names("remove", [drop.name]), restore] if are_separable else []
    if not major_of_wheel(loser.name, loser.version):
        if keep is winner or is_standalone_wheel(loser.name):  # A standalone wheel suits any major.
            harmless = replace(finding, status="warning", package="")
            return harmless.with_fixes(fixes, is_ok_if_pinned=True)
        # If something requires the other build, the one for the GPU can stand in for it.
        return finding.with_fixes(fixes, fallback=[restore])
    is_missed = keep is loser or (are_separable and _is_required(context, loser))
    if are_separable and (newer := _find_shared_nccl(context, winner, loser)):
        finding, is_missed = finding.with_note("shared-nccl"), newer is loser
        fixes = [reinstall(context, loser)] if is_missed else []
    return replace(finding, status=problem_if(is_missed)).with_fixes(fixes)


def _find_shared_nccl(context: DoctorContext, *wheels: Distribution) -> Distribution | None:
    """Return the newer of two required NCCLs. It links to no CUDA library, so it can serve both."""
    nccls = [wheel.name for wheel in wheels if wheel.name.startswith(NCCL.pip)]
    are_required = len(nccls) == len(wheels) and all(map(context.installed.demands, nccls))
    newer = max(wheels, key=lambda wheel: parse_version(wheel.version))
    major = major_of_wheel(newer.name, newer.version)
    return newer if are_required and major and fits((major,), context.resolver.hardware) else None


def _rank(context: DoctorContext, wheel: Distribution) -> tuple[int, bool, bool]:
    """Rank a wheel by whether it is for the GPU, is required, and is of the environment's major."""
    name, is_required = wheel.name, _is_required(context, wheel)
    if major := major_of_wheel(name, wheel.version):
        return True, is_required, (major,) == context.resolved.release[:1]
    main = find_main_major(context) or next(iter(context.resolved.release), None)
    is_of_the_major = bool(re.search(rf"-cu(da)?{main}", name))
    if consumer := find_consumer(name):
        return "cuda" in name or name == consumer.distributions[0], is_required, is_of_the_major
    # faiss-gpu comes before faiss, and xgboost before xgboost-cpu.
    return -1 if "cpu" in name.split("-") else name != stem_of(name), is_required, is_of_the_major


def _is_required(context: DoctorContext, wheel: Distribution) -> bool:
    packages = [package for package in context.packages if package.program.cuda]
    is_used = any(package.needs_wheel(wheel.name) for package in packages)
    return is_used or bool(context.installed.demands(wheel.name))


def _is_nvidias(wheel: Distribution) -> bool:
    return bool(major_of_wheel(wheel.name, wheel.version)) or is_standalone_wheel(wheel.name)
