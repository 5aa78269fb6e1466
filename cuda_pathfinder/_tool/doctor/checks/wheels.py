"""Checks of the files of CUDA's wheels against their RECORD, for damage and for overwriting."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import BinaryIO

from cuda_pathfinder._catalog import ARTIFACTS, library_of
from cuda_pathfinder._catalog.packages import NCCL, is_standalone_wheel, major_of_wheel
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._target.distributions import OF_INTEREST, Distribution
from cuda_pathfinder._target.metadata import RecordEntry
from cuda_pathfinder._tool.fix.availability import stem_of
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._versions import is_binary_name, parse_version
from cuda_pathfinder.integrations.programs.contents import consumer_of

from ..context import DoctorContext
from ..discovery import list_damaged
from ..finding import (
    Fact,
    Finding,
    Note,
    Quote,
    problem_if,
    report,
)
from ..main_major import find_main_major
from ..package import InstalledPackage


def check_wheels(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each wheel that is damaged or overwritten, and count the whole ones."""
    if context.is_overlay:  # whose new files have no contents to compare
        return
    checker, whole, reported = WheelChecker(context), 0, set()
    for site in context.target.distributions.sites:
        wheels = _list_wheels(context, site)
        for wheel in wheels:
            context.show_progress(f"checking the files of {wheel.name}")
            if finding := checker.check(wheel, [other for other in wheels if other != wheel]):
                reported.add(wheel.name)
                yield finding
            elif _is_nvidias(wheel):
                whole += 1
    if whole:
        yield report("wheels.one-whole" if whole == 1 else "wheels.whole", "ok", count=whole)
    for package in context.asked:
        if package.name not in reported:
            yield from _check_own_binaries(context, package)


def _check_own_binaries(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield a finding if one of a package's binaries was cut short or overwritten."""
    program = package.program
    if not (damaged := list_damaged(context.target, program)):
        return
    works = any(context.has_loaded(program, group.owner) for group in program.groups)
    status, fault = problem_if(not works), damaged[0]
    finding = package.report("wheel.damaged-binary", status, path=fault.file, fault=fault)
    site = context.installed.by_name[package.name].site
    yield finding.with_fixes([context.advice.reinstall_wheel(site, package.name, program.version)])


def _list_suspects(context: DoctorContext) -> set[str]:
    """Return the packages of the files that are broken, or that took part in a failed trial."""
    copies = [copy for artifact in ARTIFACTS for copy in context.copies(artifact)[:1]]
    broken = {copy.package for copy in copies if context.resolver.fault(copy)}
    return broken | context.library_trials.suspects if context.library_trials else broken


def _report(kind: str, wheel: Distribution, path: str, **facts: Fact) -> Finding:
    return Finding(kind, "problem", wheel.name, wheel.name, wheel.version, path=path, facts=facts)


def _label(wheel: Distribution) -> str:
    return f"{wheel.name} {wheel.version}"


def _list_wheels(context: DoctorContext, site: str) -> list[Distribution]:
    """Return NVIDIA's libraries, and the packages of which more than one build is installed."""
    listed = context.target.distributions.in_site(site, (*OF_INTEREST, "tensorrt"))
    nvidias = sorted(filter(_is_nvidias, listed), key=lambda each: (each.name, each.version))
    here = [
        distribution
        for distribution in context.installed.by_name.values()
        if distribution.site == site
    ]
    families = {
        distribution: consumer_of(distribution.name) or stem_of(distribution.name)
        for distribution in here
    }
    builds = Counter(families.values())
    return nvidias + [
        distribution
        for distribution in here
        if builds[families[distribution]] > 1 and not _is_nvidias(distribution)
    ]


class WheelChecker:
    """A WheelChecker compares the size of every file, and the hash of some.

    Hashing all would take longer than the rest of the examination. So a file is hashed if it is
    newer than its RECORD, if two wheels claim it, if a file of its wheel is broken or has failed a
    trial, or with --verify.
    """

    def __init__(self, context: DoctorContext) -> None:
        self._context = context
        self._fs = context.target.fs
        self._suspects = _list_suspects(context)
        self._hash = cache(lambda path: self._fs.parse(path, _hash_as_in_record))

    def check(self, wheel: Distribution, others: list[Distribution]) -> Finding | None:
        """Return the finding for a wheel, if it has one. The others may have overwritten it."""
        read_record, is_nvidias = self._context.installed.record, _is_nvidias(wheel)
        record, record_path = read_record(wheel), os.path.join(wheel.dist_info, "RECORD")
        if record is None:
            return self._report_no_record(wheel, record_path) if is_nvidias else None

        is_suspect = self._context.request.verify or wheel.name in self._suspects
        records = {other: read_record(other) or {} for other in others}
        faults, overwritten = [], None
        for file, entry in record.items():
            claims = {other: files[file] for other, files in records.items() if file in files}
            if not (is_nvidias or claims):
                continue
            path = os.path.join(wheel.site, file)
            is_contested = any(vars(claim) != vars(entry) for claim in claims.values())
            with_hash = is_suspect or is_contested or self._mtime(path) > self._mtime(record_path)
            if not (fault := self._find_fault(path, entry, with_hash)):
                continue
            writers = [
                claimant
                for claimant in claims
                if not self._find_fault(path, claims[claimant], True)
            ]
            if not writers:
                faults.append((path, fault))
            elif self._is_code(os.path.basename(file)):  # shared headers harm no program
                overwritten = path, writers[0]
        if faults:
            (path, damage), more = faults[0], len(faults) - 1
            finding = _report("wheel.damaged", wheel, path, damage=damage)
            finding = finding.with_fixes([self._reinstall(wheel)])
            return finding.with_note("more-damage", count=more) if more else finding
        return self._report_overwritten(wheel, *overwritten) if overwritten else None

    def _report_no_record(self, wheel: Distribution, record_path: str) -> Finding:
        if not self._fs.has_entry(record_path):  # as under Bazel
            return report("wheel.no-record", "skipped", wheel.name, wheel=_label(wheel))
        fix = replace(self._reinstall(wheel), unrecorded=True)
        return _report("wheel.half-installed", wheel, wheel.site).with_fixes([fix])

    def _mtime(self, path: str) -> int:
        status = self._fs.status(path)
        return 0 if isinstance(status, OSError) else status.st_mtime_ns

    def _is_code(self, name: str) -> bool:
        return bool(is_binary_name(name) or library_of(name, self._context.target.windows))

    def _find_fault(self, path: str, entry: RecordEntry, with_hash: bool) -> Note | None:
        status = self._fs.status(path)
        if isinstance(status, OSError) or not self._fs.is_file(path):
            return Note("damage.missing")
        if entry.size.isdecimal() and str(status.st_size) != entry.size:
            return Note("damage.size", {"actual": status.st_size, "recorded": int(entry.size[:20])})
        if not (with_hash and entry.digest.startswith("sha256=")):
            return None
        if isinstance(digest := self._hash(path), OSError):
            return Note("damage.unreadable", {"error": Quote(str(digest.strerror))})
        return None if digest == entry.digest.rstrip("=") else Note("damage.contents")

    def _report_overwritten(self, loser: Distribution, path: str, winner: Distribution) -> Finding:
        finding = _report(
            "wheel.overwritten", loser, path, winner=_label(winner), loser=_label(loser)
        )
        keep, drop = sorted((winner, loser), key=self._rank, reverse=True)
        fixes = [Fix("remove", (Wanted(drop.name),)), self._reinstall(keep)]
        if drop.name == keep.name:  # `pip install --target` leaves the old version's dist-info
            fixes = []
        if not major_of_wheel(loser.name, loser.version):
            if keep is winner or is_standalone_wheel(loser.name):  # which suits any major
                return (
                    replace(finding, status="warning", package="")
                    .with_fixes(fixes)
                    .as_ok_if_pinned()
                )
            # The build for the GPU can stand in for the other, if something requires that.
            return finding.with_fixes(fixes, [self._reinstall(keep)])
        if fixes and (newer := self._find_shared_nccl(winner, loser)):
            finding = finding.with_note("shared-nccl")
            fixes = [self._reinstall(loser)] if newer is loser else []
            return replace(finding, status=problem_if(newer is loser)).with_fixes(fixes)
        is_missed = keep is loser or (bool(fixes) and self._is_required(loser))
        return replace(finding, status=problem_if(is_missed)).with_fixes(fixes)

    def _find_shared_nccl(self, *wheels: Distribution) -> Distribution | None:
        """Return the newer of two required NCCLs. It links to no CUDA library, so one can do."""
        demands = self._context.installed.demands
        if not all(
            distribution.name.startswith(NCCL.pip) and demands(distribution.name)
            for distribution in wheels
        ):
            return None
        newer = max(wheels, key=lambda wheel: parse_version(wheel.version))
        major = major_of_wheel(newer.name, newer.version)
        return newer if major and fits((major,), self._context.resolver.hardware) else None

    def _is_required(self, wheel: Distribution) -> bool:
        packages = [package for package in self._context.packages if package.program.cuda]
        is_used = any(package.needs_wheel(wheel.name) for package in packages)
        return is_used or bool(self._context.installed.demands(wheel.name))

    def _rank(self, wheel: Distribution) -> tuple[object, ...]:
        """Return a key that is larger for the wheel that should stay."""
        context, name, is_required = self._context, wheel.name, self._is_required(wheel)
        if consumer := consumer_of(name):
            is_for_the_gpu = "cuda" in name or name == consumer.distributions[0]
            return is_for_the_gpu, is_required, f"cuda{find_main_major(context)}" in name
        if major := major_of_wheel(name, wheel.version):
            return True, is_required, (major,) == context.resolved.release[:1]
        main = find_main_major(context) or next(iter(context.resolved.release), None)
        # faiss-gpu comes before faiss, and xgboost before xgboost-cpu.
        for_the_gpu = -1 if "cpu" in name.split("-") else int(name != stem_of(name))
        return for_the_gpu, is_required, bool(re.search(rf"-cu(da)?{main}", name))

    def _reinstall(self, wheel: Distribution) -> Fix:
        return self._context.advice.reinstall_wheel(wheel.site, wheel.name, wheel.version)


def _is_nvidias(wheel: Distribution) -> bool:
    return bool(major_of_wheel(wheel.name, wheel.version)) or is_standalone_wheel(wheel.name)


def _hash_as_in_record(file: BinaryIO, size: int) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 22):
        digest.update(block)
    return "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
