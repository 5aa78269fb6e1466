"""`explain NAME.whl`: what a wheel uses of CUDA, beside what it declares."""

from __future__ import annotations

import json
import os
from argparse import Namespace

from cuda_pathfinder._errors import PathfinderError, UnknownNameError
from cuda_pathfinder._formats import FormatError
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.packages import wheel
from cuda_pathfinder._tool.packages.gpu_code import list_code_names
from cuda_pathfinder._tool.packages.wheel_audit import Supply, Use, WheelAudit

from .terminal import print_json, print_table, say, say_paragraph

SUPPLIES: dict[Supply, str] = {
    "bundled": "is in the wheel",
    "driver": "comes with the driver",
    "declared": "comes with {requirement}",
    "extra": "comes only with {requirement}",
    "no-wheel": "has no wheel, so users need NVIDIA's installer or conda",
    "undeclared": "comes with none of its requirements",
}


def explain_wheel(options: Namespace) -> int:
    """Print a wheel's CUDA libraries and GPU code. The status is 1 if it lacks a requirement."""
    audit = _read_wheel(os.path.expanduser(options.name))
    required, optional = audit.list_lacking(linked=True), audit.list_lacking(linked=False)
    is_ok = not (required or audit.skipped)
    if options.json:
        print_json(
            name=options.name,
            kind="wheel",
            distribution=audit.name,
            version=audit.version,
            cuda_version=[audit.major] if audit.major else None,
            ok=is_ok,
            needs=list(map(_fields_of_use, audit.uses)),
            gpu_code=list_code_names(audit.codes),
            lacks=required,
            may_lack=optional,
            skipped=[{"path": each.path, "reason": each.fault} for each in audit.skipped],
        )
    else:
        _print_audit(audit, required, optional)
    return int(not is_ok)


def _read_wheel(path: str) -> WheelAudit:
    fs = FileSystem()
    if not fs.is_file(path):
        raise UnknownNameError(f"{path}: no such file")
    filename = os.path.basename(path)
    audit = fs.parse(path, lambda file, size: WheelAudit(filename, *wheel.read(file, size)))
    if isinstance(audit, FormatError):
        raise PathfinderError(f"{path} is {audit}")
    if isinstance(audit, OSError):
        raise PathfinderError(f"{path} cannot be read: {audit.strerror or audit}")
    return audit


def _fields_of_use(use: Use) -> dict[str, object]:
    return {
        "name": use.artifact.name,
        "soname": use.soname,
        "needed_by": use.needed_by,
        "linked": use.is_linked,
        "status": use.supply,
        "requirement": use.requirement or None,
    }


def _print_audit(audit: WheelAudit, required: list[str], optional: list[str]) -> None:
    title = f"{audit.name} {audit.version}" + (f", for CUDA {audit.major}," if audit.major else "")
    if required:
        say(f"{title} does not declare all that it links to")
    elif audit.skipped:
        say(f"{title} has binaries that cannot be read")
    elif audit.uses:
        say(f"{title} lacks no requirement for what it links to")
    else:
        say(f"{title} links to no CUDA library, and names none")
    rows = []
    for use in audit.uses:
        supply = SUPPLIES[use.supply].format(requirement=use.requirement)
        rows.append(
            ("links to" if use.is_linked else "names", use.soname, f"{supply} ({use.needed_by})")
        )
    rows += [("skipped", member.path, member.fault) for member in audit.skipped]
    if rows:
        say()
        print_table(rows)
    if names := list_code_names(audit.codes):
        say_paragraph([f"It has GPU code for {', '.join(names)}."])
    for requirements, heading in (
        (required, "Add to `dependencies` in pyproject.toml:"),
        (optional, "If it opens the libraries that it names, add these there, or to an extra:"),
    ):
        if requirements:
            say_paragraph([heading, *(f"    {json.dumps(each)}," for each in requirements)])
