"""`explain -`, `explain 'TEXT'` and `explain 803`: an error, held against this machine."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._tool.doctor.context import Finding, Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.symptoms import LARGEST_LOG, Symptom, find_symptoms

from .doctor import run_examination, to_check_result
from .doctor_text import format_plan, wrap
from .examined import Environment
from .terminal import fields_of, print_json, say, say_paragraph

DOCTOR = "`cuda-pathfinder doctor` examines all of this machine"


def explain_error(options: Namespace, environment: Environment, refusal: str) -> int:
    """Print what an error means, and its cause here. The status is 1 if this machine shows it.

    `refusal` says why the argument is no component, package or file.
    """
    symptoms = find_symptoms(_read_stdin() if options.name == "-" else options.name)
    if not symptoms:
        is_a_sentence = " " in options.name and not options.name.startswith(os.sep)
        if options.name == "-" or options.name.isdigit() or is_a_sentence:
            refusal = "that is no error that is known here, and no component, package or file"
        raise UnknownNameError(f"{refusal}. {DOCTOR}")

    def select(findings: Sequence[Finding]) -> list[Finding]:
        relevant = [finding for symptom in symptoms for finding in symptom.select(findings)]
        return [finding for finding in findings if finding in relevant]

    libraries = [symptom.subject for symptom in symptoms if symptom.subject]
    request = Request(libraries=libraries, select=select)
    diagnosis = run_examination(environment, request)
    is_found = any(finding.is_fault for finding in diagnosis.checks)
    if options.json:
        print_json(
            kind="error",
            errors=[_fields_of_symptom(symptom, diagnosis) for symptom in symptoms],
            found_here=is_found,
            checks=[fields_of(to_check_result(diagnosis, each)) for each in diagnosis.checks],
            plan=diagnosis.installer.script(diagnosis.plan),
            environment=environment.fields(),
        )
    else:
        say(environment.describe())
        for symptom in symptoms:
            say_paragraph(list(_format_symptom(symptom, diagnosis)))
        say_paragraph(format_plan(diagnosis, "To fix it:"))
        say_paragraph([f"{DOCTOR}."])
    return int(is_found)


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(LARGEST_LOG + 1) if sys.stdin else b""
    if len(data) > LARGEST_LOG:
        limit = f"{LARGEST_LOG >> 20} MiB"
        raise UnknownNameError(f"the log is larger than {limit}. Give its end: tail -n 1000 LOG")
    return data.decode("latin-1")  # only its ASCII is looked at


def _list_causes(symptom: Symptom, diagnosis: Diagnosis) -> list[Finding]:
    return [each for each in symptom.select(diagnosis.checks) if each.is_fault]


def _fields_of_symptom(symptom: Symptom, diagnosis: Diagnosis) -> dict[str, object]:
    causes = dict.fromkeys(finding.id for finding in _list_causes(symptom, diagnosis))
    return {"text": symptom.text, "meaning": symptom.meaning, "findings": list(causes)}


def _format_symptom(symptom: Symptom, diagnosis: Diagnosis) -> Iterator[str]:
    yield symptom.text
    yield from _format_field("usually", symptom.meaning)
    causes = _list_causes(symptom, diagnosis)
    for finding in causes:
        yield from _format_field("here", f"{finding.message} [{finding.id}]")
    if not causes:
        yield from _format_field("here", "That fault was not found on this machine.")
    for finding in symptom.select(diagnosis.checks):
        fix = diagnosis.installer.line(finding.fixes)
        if finding.status == "skipped" or (finding.status == "ok" and symptom.is_a_finding):
            yield from _format_field(finding.status, finding.message)
        if fix and (finding.is_optional or not finding.is_fault):  # the plan has the others
            yield f"  optional: {fix}"


def _format_field(label: str, text: str) -> list[str]:
    return wrap(f"  {label + ':':9} ", text)
