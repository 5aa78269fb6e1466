"""Compares a file of a wheel with its line of the RECORD."""

from __future__ import annotations

import base64
import hashlib
import os
from typing import BinaryIO

from cuda_pathfinder._model import cached
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.doctor.finding import Fact
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder.integrations.metadata import RecordEntry

from .context import DoctorContext
from .finding import Finding, Note, Quote


@cached
def list_files(context: DoctorContext, wheel: Distribution) -> dict[str, RecordEntry]:
    """Return the line of a wheel's RECORD for the path of each file that matters."""
    record = context.installed.record(wheel) or {}
    return {os.path.join(wheel.site, file): entry for file, entry in record.items()}


def find_damage(
    target: Target, path: str, entry: RecordEntry, with_hash: bool = False
) -> Note | None:
    """Return how a file differs from its line of a RECORD, or None if it does not."""
    if not target.fs.is_file(path):
        return Note("damage.missing")
    size = target.fs.size(path) or 0
    if entry.size.isdecimal() and str(size) != entry.size:
        return Note("damage.size", {"actual": size, "recorded": int(entry.size[:20])})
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


def report_wheel(kind: str, wheel: Distribution, path: str, **facts: Fact) -> Finding:
    """Return a problem with a file of a wheel."""
    return Finding(kind, "problem", wheel.name, wheel.name, wheel.version, path=path, facts=facts)


def report_damage(context: DoctorContext, wheel: Distribution, path: str, damage: Note) -> Finding:
    """Return the finding for a damaged file of a wheel, with the fix that reinstalls the wheel."""
    finding = report_wheel("wheel.damaged", wheel, path, damage=damage)
    return finding.with_fixes([reinstall(context, wheel)])


def reinstall(context: DoctorContext, wheel: Distribution) -> Fix:
    """Return the fix that installs a wheel again."""
    return context.advice.reinstall_wheel(wheel.site, wheel.name, wheel.version)
