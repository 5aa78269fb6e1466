"""NVIDIA's wheels against their RECORD files."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
from collections.abc import Iterator
from functools import cache

from .. import _catalog
from .._search import advice
from .case import Case, Check

Record = dict[str, tuple[str, str]]  # a file's hash and size, by its path in site-packages
Records = dict[tuple[str, str], Record | None]  # by name and version


def check(case: Case) -> Iterator[Check]:
    packages, whole = case.inventory.packages, 0
    for site in packages.sites:
        wheels = [
            (name, version)
            for name, versions in packages.wheels(site).items()
            for version in versions
        ]
        records = {
            wheel: _record(packages.dist_info(site, *wheel))
            for wheel in wheels
            if _catalog.major_of_wheel(*wheel)
        }
        for wheel in sorted(records):
            case.progress(f"checking the files of {wheel[0]}")
            finding = _check_wheel(case, site, wheel, records)
            whole += finding is None
            yield from filter(None, [finding])
    if whole:
        yield Check(
            "wheels", "ok", f"the files of {whole} CUDA wheel{'s' * (whole > 1)} match their RECORD"
        )


def _check_wheel(case: Case, site: str, wheel: tuple[str, str], records: Records) -> Check | None:
    name, record = f"wheel:{wheel[0]}", records[wheel]
    label = " ".join(wheel)
    if record is None:  # without it, pip will not uninstall
        fix = advice.reinstall_wheel(case.search, site, *wheel, "--ignore-installed")
        return Check(
            name, "problem", f"{label} in {site} is half installed: it has no readable RECORD", fix
        )
    faults, overwritten = [], None
    for file, entry in record.items():
        path = os.path.join(site, file)
        if fault := _fault(path, *entry):
            writers = [
                other
                for other, each in records.items()
                if each and file in each and not _fault(path, *each[file])
            ]
            if not writers:
                faults.append(f"{path} {fault}")
            elif _catalog.library_of(os.path.basename(file), case.machine.windows):
                overwritten = path, writers[0]
    if faults:
        more = f", and {len(faults) - 1} more of its files are wrong" * (len(faults) > 1)
        return Check(
            name,
            "problem",
            f"{label} is damaged: {faults[0]}{more}",
            advice.reinstall_wheel(case.search, site, *wheel),
        )
    if overwritten:
        path, writer = overwritten
        fix = f'pip uninstall -y "{wheel[0]}"; {advice.reinstall_wheel(case.search, site, *writer)}'
        return Check(name, "warning", f"{' '.join(writer)} has overwritten {path} of {label}", fix)
    return None


def _record(dist_info: str) -> Record | None:
    try:
        with open(os.path.join(dist_info, "RECORD"), encoding="utf-8", newline="") as file:
            rows = [row for row in csv.reader(file) if len(row) == 3]
    except (OSError, ValueError, csv.Error):
        return None
    # The CUDA 12 wheels share their empty __init__.py files, and uninstalling one takes them from all, harmlessly.
    ignored = ("__init__.py", ".pyc")
    return {
        file: (digest, size)
        for file, digest, size in rows
        if not (file.endswith(ignored) or file.startswith("..") or ".dist-info/" in file)
    } if rows else None  # fmt: skip


def _fault(path: str, digest: str, size: str) -> str | None:
    if not os.path.isfile(path):
        return "is missing"
    try:
        if size.isdecimal() and os.path.getsize(path) != int(size):
            return f"has {os.path.getsize(path)} bytes instead of {size}"
        if digest.startswith("sha256=") and _sha256(path) != digest.removeprefix("sha256=").rstrip(
            "="
        ):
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
