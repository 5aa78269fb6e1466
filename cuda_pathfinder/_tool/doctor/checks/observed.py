"""Judges an Observation, whether of a trial import, a watched command or a running process."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._tool.doctor.damage import find_damage, report_damage
from cuda_pathfinder._tool.observe.messages import DAMAGED_FILE
from cuda_pathfinder._versions import is_binary_name
from cuda_pathfinder.integrations.metadata import metadata_of

from ..context import CODE_SUFFIXES, DoctorContext
from ..evidence import Evidence, name_exception
from ..finding import Finding, Note, Quote, report
from ..package import InstalledPackage
from .loaded import judge_loaded
from .missing import judge_misses
from .missing_tools import judge_tools
from .system_libraries import judge_system_libraries

FAILED_IMPORT = re.compile(r"\w+Error: (?:No module named|cannot import name \S+ from) '([\w.]+)")


def check_command(context: DoctorContext) -> Iterator[Finding]:
    """Yield how the watched command or process did, and what it has met."""
    if not (evidence := context.evidence):
        return
    yield from judge_failure(context, evidence)
    if context.is_overlay:  # whose programs would load other files
        return
    yield from judge_loaded(context, evidence.observation)
    status, ending = evidence.observation.status, evidence.observation.ending
    if status:
        # An exception with no message says less than the one that has led to it.
        ending = tuple(line for line in ending if ":" in line) or ending
        error = Quote("".join(ending[-1:]), name_exception(ending))
        finding = report("command.fails", "problem", how=_note_status(status))
        finding = finding.with_note("last-error", error=error) if ending else finding
    elif evidence.has_given_up:
        said = next(error.text for error in evidence.observation.errors if error.message.gives_up)
        finding = report("command.gives-up", "problem", output=Quote(said))
    else:
        finding = report("command.runs" if status is None else "command.works", "ok")
    yield replace(finding, evidence=evidence)


def _note_status(status: int) -> Note:
    if status < 0 and -status in signal.valid_signals():
        return Note(
            "ended.signal", {"number": -status, "name": Quote(signal.strsignal(-status) or "")}
        )
    return Note("ended.status", {"number": status})


def judge_failure(
    context: DoctorContext, evidence: Evidence, package: InstalledPackage | None = None
) -> Iterator[Finding]:
    """Yield what a program that has failed was lacking. `package` is the one that was tried."""
    findings = list(judge_misses(context, evidence, package))
    package_at_fault = package or _find_unimportable(context, evidence)
    if evidence.may_be_cudas and not evidence.is_self_explaining:
        findings += judge_tools(context, evidence.observation.errors)
    if evidence.observation.status and not context.is_overlay:
        findings += judge_system_libraries(context, evidence, package)
        findings += _verify_files(context, evidence, package_at_fault)
    return (replace(finding, explains=evidence) for finding in findings)


def _find_unimportable(context: DoctorContext, evidence: Evidence) -> InstalledPackage | None:
    """Return the package that a command's ImportError names, if it is one that uses CUDA."""
    match = FAILED_IMPORT.match("".join(evidence.observation.ending[-1:]))
    module = f"{match[1]}." if match else ""
    return next((p for p in context.packages if module.startswith(f"{p.program.name}.")), None)


def _verify_files(
    context: DoctorContext, evidence: Evidence, package: InstalledPackage | None
) -> Iterator[Finding]:
    """Yield a finding for each wheel of which a file differs from the RECORD.

    That covers the files of a package that cannot be imported, and the binaries that the loader
    has opened. Only after a crash are those hashed.
    """
    opened = set(evidence.observation.files)
    is_suspect = evidence.has_crashed or any(
        error.message is DAMAGED_FILE for error in evidence.exact_errors
    )
    owners = set(map(context.find_owner, opened)) if is_suspect else set()
    metadata = metadata_of(context.target)
    for wheel in context.installed.by_name.values():
        is_tried = package is not None and package.owns(wheel.name)
        # conda edits files as it installs them, and leaves the RECORD as it was.
        if not (is_tried or wheel.name in owners) or metadata.is_from_conda(wheel):
            continue
        for entry in metadata.record(wheel, *CODE_SUFFIXES) or ():
            file, path = entry.file, os.path.join(wheel.site, entry.file)
            if not (path in opened or (is_tried and not file.startswith(".."))):
                continue
            damage = find_damage(context.target, path, entry, is_suspect and path in opened)
            # A Python file that differs may hold the user's own edits, which must not be lost.
            if not damage or (damage.kind != "damage.missing" and not is_binary_name(file)):
                continue
            if damage.kind == "damage.missing" or context.list_claimants(path) == [wheel.name]:
                yield report_damage(context, wheel, path, damage)
                break
