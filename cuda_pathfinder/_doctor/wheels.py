"""NVIDIA's wheels against their RECORD files."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
from collections.abc import Iterator
from functools import cache

from .._catalog.artifacts import library_of
from .._catalog.packages import major_of_wheel
from .._model import changed
from .._report.fixes import Fix, Wanted
from .case import Case, Check

Record = dict[str, tuple[str, str]]  # a file's hash and size, by its path in site-packages
Records = dict[tuple[str, str], Record | None]  # by name and version


def check(case: Case) -> Iterator[Check]:
    packages, whole = case.look.packages, 0
    for site in packages.sites:
        records: Records = {}
        for name, versions in packages.wheels(site).items():
            for version in versions:
                if major_of_wheel(name, version):
                    records[name, version] = _record(packages.dist_info(site, name, version))
        for wheel in sorted(records):
            case.progress(f"checking the files of {wheel[0]}")
            if finding := _check_wheel(case, site, wheel, records):
                yield finding
            else:
                whole += 1
    if whole:
        wheels = "1 CUDA wheel" if whole == 1 else f"{whole} CUDA wheels"
        yield Check("wheels", "ok", f"the files of {wheels} match their RECORD")


def _check_wheel(case: Case, site: str, wheel: tuple[str, str], records: Records) -> Check | None:
    name, label, record = f"wheel:{wheel[0]}", " ".join(wheel), records[wheel]
    reinstall = case.advice.reinstall_wheel(site, *wheel)
    if record is None:
        message = f"{label} in {site} is half installed: it has no readable RECORD"
        return Check(name, "problem", message, [changed(reinstall, unrecorded=True)])
    faults, overwritten = [], None
    for file, entry in record.items():
        path = os.path.join(site, file)
        if fault := _fault(path, *entry):
            writer = _writer(path, file, records)
            if writer is None:
                faults.append(f"{path} {fault}")
            elif library_of(os.path.basename(file), case.machine.windows):
                overwritten = path, writer
    if faults:
        message = f"{label} is damaged: {faults[0]}"
        if len(faults) > 1:
            message += f", and {len(faults) - 1} more of its files are wrong"
        return Check(name, "problem", message, [reinstall])
    if overwritten:
        path, writer = overwritten
        fixes = [Fix("remove", (Wanted(wheel[0]),)), case.advice.reinstall_wheel(site, *writer)]
        return Check(
            name, "warning", f"{' '.join(writer)} has overwritten {path} of {label}", fixes
        )
    return None


def _writer(path: str, file: str, records: Records) -> tuple[str, str] | None:
    """The wheel whose RECORD has the file as it is now."""
    for wheel, record in records.items():
        if record and file in record and not _fault(path, *record[file]):
            return wheel
    return None


def _record(dist_info: str) -> Record | None:
    try:
        with open(os.path.join(dist_info, "RECORD"), encoding="utf-8", newline="") as stream:
            rows = [row for row in csv.reader(stream) if len(row) == 3]
    except (OSError, ValueError, csv.Error):
        return None
    record = {}
    for file, digest, size in rows:
        # The CUDA 12 wheels share their empty __init__.py files, and uninstalling one takes them
        # from all, harmlessly.
        is_python = file.endswith(("__init__.py", ".pyc"))
        if not (is_python or file.startswith("..") or ".dist-info/" in file):
            record[file] = digest, size
    return record if rows else None


def _fault(path: str, digest: str, size: str) -> str | None:
    if not os.path.isfile(path):
        return "is missing"
    algorithm, _, expected = digest.rstrip("=").partition("=")
    try:
        # As text, since a damaged RECORD may hold more digits than `int` takes.
        if size.isdecimal() and str(os.path.getsize(path)) != size:
            return f"has {os.path.getsize(path)} bytes instead of {size[:20]}"
        if algorithm == "sha256" and _sha256(path) != expected:
            return "has other contents"
    except OSError as error:
        return f"is unreadable: {error.strerror}"
    return None


@cache
def _sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
