"""`explain NAME.whl`: the CUDA libraries that a wheel uses, and whether it declares them."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from collections.abc import Iterator

from cuda_pathfinder._errors import PathfinderError, UnknownNameError
from cuda_pathfinder._formats import FormatError
from cuda_pathfinder._tool.packages import wheel
from cuda_pathfinder._tool.packages.gpu_code import list_code_names
from cuda_pathfinder._tool.packages.wheel_audit import Use, WheelAudit

from .terminal import Paragraph, Report, print_json, print_paragraphs

SUPPLIES = {
    "bundled": "is in the wheel",
    "driver": "comes with the driver",
    "declared": "comes with {requirement}",
    "extra": "comes only with {requirement}",
    "no-wheel": "has no wheel, so users need NVIDIA's installer or conda",
    "undeclared": "comes with none of its requirements",
}
ADVICE = {
    "lacks": "Add to `dependencies` in pyproject.toml:",
    "may_lack": "If it opens the libraries that it names, add these there, or to an extra:",
}


def explain_wheel(options: Namespace) -> int:
    """Print a wheel's CUDA libraries and GPU code. The status is 1 if it lacks a requirement."""
    path = os.path.expanduser(options.name)
    if not os.path.isfile(path):
        raise UnknownNameError(f"{path}: no such file")
    try:
        with open(path, "rb") as file:
            metadata, members = wheel.read(file, os.path.getsize(path))
        audit = WheelAudit(os.path.basename(path), metadata, members)
    except FormatError as error:
        raise PathfinderError(f"{path} is {error}") from None
    except OSError as error:
        raise PathfinderError(f"{path} cannot be read: {error.strerror or error}") from None
    lacks, may_lack = audit.list_lacking()
    skipped = [{"path": member.path, "reason": member.fault} for member in members if member.fault]
    report: Report = {
        "name": options.name,
        "kind": "wheel",
        "distribution": audit.name,
        "version": audit.version,
        "cuda_version": [audit.major] if audit.major else None,
        "ok": not (lacks or skipped),
        "needs": list(map(_describe_use, audit.uses)),
        "gpu_code": list_code_names(audit.codes),
        "lacks": lacks,
        "may_lack": may_lack,
        "skipped": skipped,
    }
    if options.json:
        print_json(**report)
    else:
        print_paragraphs(*_list_paragraphs(report))
    return int(not report["ok"])


def _describe_use(use: Use) -> Report:
    return {
        "name": use.artifact.name,
        "soname": use.soname,
        "needed_by": use.needed_by,
        "linked": use.is_linked,
        "status": use.supply,
        "requirement": use.requirement or None,
    }


def _list_paragraphs(report: Report) -> Iterator[Paragraph]:
    verdicts = {
        "does not declare all the libraries that it links to": report["lacks"],
        "has binaries that cannot be read": report["skipped"],
        "declares all the libraries that it links to": report["needs"],
        "links to no CUDA library, and names none": True,
    }
    built_for = f", for CUDA {report['cuda_version'][0]}," if report["cuda_version"] else ""
    verdict = next(filter(verdicts.get, verdicts))
    yield [f"{report['distribution']} {report['version']}{built_for} {verdict}"]
    skipped = [("skipped", file["path"], file["reason"]) for file in report["skipped"]]
    yield [*map(_make_row, report["needs"]), *skipped]
    if report["gpu_code"]:
        yield [f"It has GPU code for {', '.join(report['gpu_code'])}."]
    for field in filter(report.get, ADVICE):
        yield [ADVICE[field], *(f"    {json.dumps(line)}," for line in report[field])]


def _make_row(need: Report) -> tuple[str, str, str]:
    source = f"{SUPPLIES[need['status']].format_map(need)} ({need['needed_by']})"
    return "links to" if need["linked"] else "names", need["soname"], source
