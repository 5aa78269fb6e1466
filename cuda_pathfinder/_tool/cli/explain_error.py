"""`explain -`, `explain LOG`, `explain 'TEXT'` and `explain 803`: an error, and its cause here."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.finding import Finding
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.doctor.symptoms import Symptom, find_symptoms
from cuda_pathfinder._tool.hardware.given import parse_nodes
from cuda_pathfinder._tool.observe.errors import BLOCK_SIZE, ErrorReader, choose_errors

from .doctor import run_examination, to_check_result
from .doctor_text import format_plan, wrap
from .environment import Environment
from .terminal import fields_of, print_json, print_paragraphs

NOT_KNOWN = "that is no error that is known here, and no component, package or file"
NEXT_STEPS = (
    "`cuda-pathfinder doctor -- COMMAND` watches the command that fails, "
    "and `cuda-pathfinder doctor` examines all of this machine"
)
LONGEST_ID = 200


def read_log(stream: BinaryIO) -> list[Symptom]:
    """Return the errors in a log. It is read to its end, so that its writer's pipe stays open."""
    start = stream.read(LONGEST_ID)
    if len(start) < LONGEST_ID:  # which may be an error's number, or a finding's id
        return find_symptoms(start.replace(b"\0", b"").decode(errors="ignore").lstrip("\ufeff"))
    reader = ErrorReader()
    reader.feed(start)
    while data := stream.read(BLOCK_SIZE):
        reader.feed(data)
    return list(map(Symptom, choose_errors(reader.finish())))


def explain_error(
    options: Namespace, environment: Environment, symptoms: list[Symptom], refusal: str = NOT_KNOWN
) -> int:
    """Print what some errors mean, and their cause here. The status is 1 if this machine shows one.

    `refusal` is what to say if there are no errors.
    """
    if not symptoms:
        raise UnknownNameError(f"{refusal}. {NEXT_STEPS}")

    def select(findings: Sequence[Finding]) -> list[Finding]:
        relevant = [found for symptom in symptoms for found in _select(symptom, findings)]
        return [finding for finding in findings if finding in relevant]

    errors = [symptom.error for symptom in symptoms]
    nodes = parse_nodes(options.gpu, options.driver)
    request = Request(nodes=nodes, errors=errors, select=select)
    diagnosis = run_examination(environment, request)
    is_found = any(finding.is_fault for finding in diagnosis.checks)
    if options.json:
        print_json(
            kind="error",
            errors=[_make_fields(symptom, diagnosis) for symptom in symptoms],
            found_here=is_found,
            checks=[fields_of(to_check_result(diagnosis, check)) for check in diagnosis.checks],
            plan=diagnosis.installer.script(diagnosis.plan),
            environment=environment.fields(),
        )
    else:
        print_paragraphs(
            [environment.describe()],
            *(_format_symptom(symptom, diagnosis) for symptom in symptoms),
            format_plan(diagnosis, "To fix it:"),
            [f"{NEXT_STEPS}."],
        )
    return int(is_found)


def _select(symptom: Symptom, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings about an error, without those that are about another CUDA major."""
    selected, error = symptom.select(findings), symptom.error
    if error.subject or not error.cuda_major:  # a file's name selects only its own major
        return selected
    major = error.cuda_major
    signs = f".so.{major}", f"cu{major}", f" {major}", f"_{major}"
    has_the_major = any(finding.mentions(sign) for finding in selected for sign in signs)
    return selected if has_the_major else []


def _list_causes(symptom: Symptom, diagnosis: Diagnosis) -> list[Finding]:
    return [finding for finding in _select(symptom, diagnosis.checks) if finding.is_fault]


def _describe_usual_fix(symptom: Symptom) -> str:
    """Return what usually fixes an error, for the CUDA major that the error itself shows."""
    error = symptom.error
    if not (error.message.fix and error.cuda_major):
        return error.message.fix
    has_a_wheel = error.cuda_major in MAJORS  # Of other majors, the tables know no wheel.
    wheel = has_a_wheel and error.component and error.component.package.pip_name(error.cuda_major)
    source = f", from the wheel {wheel}" if wheel else ""
    return f"{error.message.fix} It must be for CUDA {error.cuda_major}{source}."


def _make_fields(symptom: Symptom, diagnosis: Diagnosis) -> dict[str, object]:
    causes = dict.fromkeys(finding.id for finding in _list_causes(symptom, diagnosis))
    return {
        "text": symptom.error.text,
        "meaning": symptom.error.message.meaning,
        "usual_fix": _describe_usual_fix(symptom) or None,
        "findings": list(causes),
    }


def _format_symptom(symptom: Symptom, diagnosis: Diagnosis) -> Iterator[str]:
    yield symptom.error.text
    yield from _format_field("usually", symptom.error.message.meaning)
    causes = _list_causes(symptom, diagnosis)
    for finding in causes:
        yield from _format_field("here", f"{describe(finding)} [{finding.id}]")
    if not causes and symptom.error.message.findings:
        yield from _format_field("here", "It could not be confirmed on this machine.")
    if not any(finding.fixes for finding in causes) and (usual_fix := _describe_usual_fix(symptom)):
        yield from _format_field("try", usual_fix)
    for finding in _select(symptom, diagnosis.checks):
        fix = diagnosis.installer.line(finding.fixes)
        if finding.status == "skipped" or (finding.status == "ok" and symptom.is_a_finding):
            yield from _format_field(finding.status, describe(finding))
        if fix and (finding.is_optional or not finding.is_fault):  # the plan has the others
            yield f"  optional: {fix}"


def _format_field(label: str, text: str) -> list[str]:
    return wrap(f"  {label + ':':9} ", text)
