"""Compares the files of CUDA's wheels with their RECORD, to find damage and overwriting."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import BinaryIO

from cuda_pathfinder._catalog import ARTIFACTS, find_library_row
from cuda_pathfinder._catalog.packages import NCCL, major_of_wheel
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._model import cached
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import CUDA_PREFIXES, Distribution
from cuda_pathfinder._tool.fix.availability import stem_of
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel
from cuda_pathfinder._versions import is_binary_name, parse_version
from cuda_pathfinder.integrations.metadata import RecordEntry
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..context import DoctorContext
from ..discovery import list_damaged
from ..finding import Fact, Finding, Note, Quote, problem_if, report
from ..main_major import find_main_major
from .trials import run_trials


def check_wheels(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each wheel that is damaged or overwritten, and count the whole ones."""
    if context.is_overlay:  # The files of a predicted environment have no contents to compare.
        return
    wheels, suspects = _list_wheels(context), _list_suspects(context)
    findings = {wheel: _check_wheel(context, wheel, wheels, suspects) for wheel in wheels}
    yield from filter(None, findings.values())
    if whole := sum(_is_nvidias(wheel) and not findings[wheel] for wheel in wheels):
        yield report("wheels.one-whole" if whole == 1 else "wheels.whole", "ok", count=whole)

    # Of any other package, only the binaries that cannot be read are compared.
    reported = {wheel.name for wheel in wheels if findings[wheel]}
    for package in context.asked:
        program = package.program
        fault = next(list_damaged(context.target, program), None)
        if fault and package.name not in reported:
            works = any(context.has_loaded(program, group.owner) for group in program.groups)
            status, wheel = problem_if(not works), context.installed.by_name[package.name]
            finding = package.report("wheel.damaged-binary", status, path=fault.file, fault=fault)
            yield finding.with_fixes([_reinstall(context, wheel)])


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
    target, is_nvidias = context.target, _is_nvidias(wheel)
    record, record_path = context.installed.record(wheel), os.path.join(wheel.dist_info, "RECORD")
    if record is None:
        return _report_no_record(context, wheel, record_path) if is_nvidias else None

    neighbours = [other for other in wheels if other.site == wheel.site and other != wheel]
    records = {other: context.installed.record(other) or {} for other in neighbours}
    is_suspect = context.request.verify or wheel.name in suspects
    damaged, overwritten = [], None
    for file, entry in record.items():
        path = os.path.join(wheel.site, file)
        claims = {other: files[file] for other, files in records.items() if file in files}
        is_contested = any(vars(claim) != vars(entry) for claim in claims.values())
        is_newer = _read_mtime(target, path) > _read_mtime(target, record_path)
        with_hash = is_suspect or is_contested or is_newer
        if (is_nvidias or claims) and (damage := find_damage(target, path, entry, with_hash)):
            writers = [other for other in claims if not find_damage(target, path, claims[other])]
            if not writers:
                damaged.append((path, damage))
            elif is_binary_name(file) or find_library_row(os.path.basename(file), target.windows):
                overwritten = path, writers[0]  # An overwritten header would harm no program.
    if not damaged:
        return _report_overwritten(context, wheel, *overwritten) if overwritten else None
    (path, damage), *more = damaged
    finding = report_damage(context, wheel, path, damage)
    return finding.with_note("more-damage", count=len(more)) if more else finding


def report_damage(context: DoctorContext, wheel: Distribution, path: str, damage: Note) -> Finding:
    """Return the finding for a damaged file of a wheel, with the fix that reinstalls the wheel."""
    finding = _report("wheel.damaged", wheel, path, damage=damage)
    return finding.with_fixes([_reinstall(context, wheel)])


def find_damage(
    target: Target, path: str, entry: RecordEntry, with_hash: bool = True
) -> Note | None:
    """Return how a file differs from its line of a RECORD, or None if it does not."""
    status = target.fs.status(path)
    if isinstance(status, OSError) or not target.fs.is_file(path):
        return Note("damage.missing")
    if entry.size.isdecimal() and str(status.st_size) != entry.size:
        return Note("damage.size", {"actual": status.st_size, "recorded": int(entry.size[:20])})
    if not (with_hash and entry.digest.startswith("sha256=")):
        return None
    if isinstance(digest := _hash(target, path), OSError):
        return Note("damage.unreadable", {"error": Quote(str(digest.strerror))})
    return None if digest == entry.digest.rstrip("=") else Note("damage.contents")


@cached
def _hash(target: Target, path: str) -> str | Exception:
    """Return a file's hash, which is computed only once however many wheels claim the file."""
    return target.fs.parse(path, _hash_as_in_record)


def _hash_as_in_record(file: BinaryIO, size: int) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 22):
        digest.update(block)
    return "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")


def _read_mtime(target: Target, path: str) -> int:
    status = target.fs.status(path)
    return 0 if isinstance(status, OSError) else status.st_mtime_ns


def _report_no_record(context: DoctorContext, wheel: Distribution, record_path: str) -> Finding:
    if not context.target.fs.has_entry(record_path):  # Bazel installs wheels without one.
        return report("wheel.no-record", "skipped", wheel.name, wheel=_label(wheel))
    fix = replace(_reinstall(context, wheel), unrecorded=True)
    return _report("wheel.half-installed", wheel, wheel.site).with_fixes([fix])


def _report_overwritten(
    context: DoctorContext, loser: Distribution, path: str, winner: Distribution
) -> Finding:
    """Return the finding for two wheels that share a file, with the fix that keeps the better."""
    finding = _report("wheel.overwritten", loser, path, winner=_label(winner), loser=_label(loser))
    keep, drop = sorted((winner, loser), key=partial(_rank, context), reverse=True)
    # Two versions of one wheel cannot be separated. `pip install --target` leaves such a pair.
    are_separable = drop.name != keep.name
    restore = _reinstall(context, keep)
    fixes = [Fix.of_names("remove", [drop.name]), restore] if are_separable else []
    if not major_of_wheel(loser.name, loser.version):
        if keep is winner or is_standalone_wheel(loser.name):  # A standalone wheel suits any major.
            harmless = replace(finding, status="warning", package="")
            return harmless.with_fixes(fixes).as_ok_if_pinned()
        # If something requires the other build, the one for the GPU can stand in for it.
        return finding.with_fixes(fixes, fallback=[restore])
    is_missed = keep is loser or (are_separable and _is_required(context, loser))
    if are_separable and (newer := _find_shared_nccl(context, winner, loser)):
        finding, is_missed = finding.with_note("shared-nccl"), newer is loser
        fixes = [_reinstall(context, loser)] if is_missed else []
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


def _report(kind: str, wheel: Distribution, path: str, **facts: Fact) -> Finding:
    return Finding(kind, "problem", wheel.name, wheel.name, wheel.version, path=path, facts=facts)


def _reinstall(context: DoctorContext, wheel: Distribution) -> Fix:
    return context.advice.reinstall_wheel(wheel.site, wheel.name, wheel.version)


def _label(wheel: Distribution) -> str:
    return f"{wheel.name} {wheel.version}"
