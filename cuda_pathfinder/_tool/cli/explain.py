"""`explain`: works out what its argument is, and explains a component's search step by step.

A package or a binary, a wheel, and an error each have a module of their own.
"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._model import Probe, Requirement
from cuda_pathfinder._records import Step
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.doctor.symptoms import find_symptoms
from cuda_pathfinder._tool.hardware.given import parse_nodes
from cuda_pathfinder._tool.hardware.nodes import find_common_hardware
from cuda_pathfinder._versions import is_binary_name

from .environment import Environment
from .examined import open_environment
from .explain_error import NOT_KNOWN, explain_error, read_log
from .explain_program import explain_program
from .explain_wheel import explain_wheel
from .remedy import suggest_remedy
from .terminal import fields_of, print_json, print_paragraphs
from .which import infer_kind

PROGRAM_STARTS = (b"\x7fELF", b"MZ", b"#!")


def explain(options: Namespace) -> int:
    """Print every step behind one answer, what a program would get, or an error's cause."""
    if options.name == "-" and not options.kind:
        symptoms = read_log(sys.stdin.buffer) if sys.stdin else []
        return explain_error(options, open_environment(options), symptoms)
    is_a_name = " " not in options.name or os.path.exists(options.name)  # and not a sentence
    if options.name.lower().endswith(".whl") and is_a_name and not options.kind:
        return explain_wheel(options)
    environment = open_environment(options)
    finder = environment.finder()
    if nodes := parse_nodes(options.gpu, options.driver):
        finder.probe = Probe(None, find_common_hardware(nodes))
    try:
        requirement = finder.require(options.name, infer_kind(options, finder))
    except UnknownNameError as no_component:
        if options.kind:
            raise
        return _explain_other(options, environment, no_component)
    return _explain_component(options, environment, requirement)


def _explain_other(options: Namespace, environment: Environment, no_component: Exception) -> int:
    """Explain an argument that is no component: a log, a package or a binary, or else an error."""
    name = options.name
    if _is_log(name):
        with open(name, "rb") as log:
            symptoms = read_log(log)
        refusal = f"{name} is not a binary, and has no error that this tool knows"
        return explain_error(options, environment, symptoms, refusal)
    try:
        return explain_program(options, environment)
    except UnknownNameError as no_program:
        is_path = os.path.basename(name) != name
        refusal = str(no_program) if is_path else f"{no_program}; {no_component}"
    if name.isdigit() or (" " in name and not name.startswith(os.sep)):
        refusal = NOT_KNOWN
    return explain_error(options, environment, find_symptoms(name), refusal)


def _is_log(path: str) -> bool:
    """Return whether a path is a pipe, or a file that is neither a library nor a program."""
    if not os.path.isfile(path) or is_binary_name(path):
        return os.path.exists(path) and Path(path).is_fifo()
    return not FileSystem().read(path, 4).startswith(PROGRAM_STARTS)


def _explain_component(
    options: Namespace, environment: Environment, requirement: Requirement
) -> int:
    explanation = Explanation(environment.finder().resolver(), requirement)
    trace = explanation.trace_or_raise()
    found, name, kind = trace.found, requirement.artifact.name, requirement.artifact.kind
    if options.json:
        print_json(name=name, kind=kind, **fields_of(trace), environment=environment.fields())
    else:
        answer = found and f"{found.name} {found.version or '(version unknown)'}  {found.path}"
        title = answer or explanation.describe_ban() or str(explanation.summarise_error())
        print_paragraphs(
            [title, environment.describe()],
            _list_step_rows(trace.steps, options.verbose),
            [suggest_remedy(explanation) or ""],
        )
    return int(found is None)


def _list_step_rows(steps: Sequence[Step], verbose: bool) -> Iterator[tuple[str, str, str]]:
    for (strategy, verdict), group in groupby(steps, lambda step: (step.strategy, step.verdict)):
        run = list(group)
        if verdict == "absent" and len(run) > 1 and not verbose:
            yield strategy, verdict, f"{len(run)} places (-v lists them)"
            continue
        for step in run:
            yield strategy, verdict, step.path or step.reason
            if step.path:
                yield "", "", step.reason
