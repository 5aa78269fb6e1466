"""Lays out doctor's report for people: the packages, the causes, the plan, details, the verdict."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis, PackageVerdict, find_worst_status
from cuda_pathfinder._tool.doctor.finding import Finding
from cuda_pathfinder._tool.doctor.grouping import Cause, group_by_cause, list_details
from cuda_pathfinder._tool.doctor.render.sentences import Wording, describe, describe_fact
from cuda_pathfinder._versions import format_version

from .environment import Environment
from .terminal import Paragraph, print_paragraphs
from .watched import format_observation

WIDTH = 100
# A word that fits no line is cut, unless it is a path, which people copy.
TOO_LONG = re.compile(r"(?<!\S)[^\s/\\]{80,}(?!\S)")
WORDS = {"problem": "fails", "warning": "warning", "ok": "ok"}
UNTRIED = {"read": "read", "failed": "skipped"}  # "ok" is only for what was tried.
# What a verdict rests on is shown even where it is no fault.
NOTED = (
    "compute.no-gpu", "driver.unknown", "gpu.unknown", "host-toolkit", "image-driver", "lock",
    "needs.unknown", "no-packages",
)  # fmt: skip
TRIED = {
    "read": "not imported",
    "failed": "cannot be imported",
    "imported": "imported",
    "computed": "computed on the GPU",
}


def print_text(diagnosis: Diagnosis, environment: Environment, verbose: bool) -> None:
    """Print the report for people."""
    print_paragraphs(*list_paragraphs(diagnosis, environment, verbose))


def list_paragraphs(
    diagnosis: Diagnosis, environment: Environment, verbose: bool
) -> list[Paragraph]:
    """Return the paragraphs of the report for people."""
    causes = group_by_cause(diagnosis)
    lock = diagnosis.request.lock
    title = f"Lock file: {lock.path}" if lock else environment.describe()
    source = "with nothing installed" if lock else diagnosis.installer.title
    setting = ", ".join([*list_setting(diagnosis), source])
    tabulate = _tabulate_nodes if len(diagnosis.nodes) > 1 else _tabulate_packages
    notes = [
        describe(found)
        for found in diagnosis.checks
        if found.kind.startswith(NOTED) and not found.is_fault
    ]
    return [
        [title, *wrap("", setting[0].upper() + setting[1:], "  ")],
        tabulate(diagnosis, causes),
        _format_causes(diagnosis, causes),
        *(wrap("Note: ", note) for note in notes),
        format_plan(diagnosis, f"To fix, paste this{_name_other_way(diagnosis)}:"),
        *format_observation(diagnosis, Wording()),
        _format_other_checks(diagnosis) if verbose else [],
        wrap("", _summarise(diagnosis, causes, verbose)),
    ]


def _name_other_way(diagnosis: Diagnosis) -> str:
    if diagnosis.request.pid is not None:
        return " and start the job again"
    return " or run again with --fix" if diagnosis.request.command else " or run `doctor --fix`"


def format_plan(diagnosis: Diagnosis, heading: str) -> list[str]:
    """Return the lines of the plan under a heading, or none if the plan is empty."""
    script = diagnosis.installer.script(diagnosis.plan, is_annotated=True)
    return [heading, *(f"  {line}" for line in script)] if script else []


def list_setting(diagnosis: Diagnosis, hide: Callable[[str], str] = str) -> list[str]:
    """Return the phrases for the GPUs, the driver and the ignored ids. `hide` gets outside text."""
    hardware, version = diagnosis.hardware, diagnosis.driver_version
    parts = ["for another machine"] if diagnosis.request.elsewhere else []
    if len(diagnosis.nodes) > 1:
        hardware, parts = Hardware(), [f"for {len(diagnosis.nodes)} kinds of node"]
    elif diagnosis.request.nodes:
        version = diagnosis.request.nodes[0].driver or None
    parts += [describe_fact(list(hardware.gpus))] if hardware.gpus else []
    driver = f"driver {hide(version)}" if version else "a driver"
    if hardware.driver:
        parts.append(f"{driver} (CUDA {format_version(hardware.driver)})")
    elif version is not None:
        parts.append(driver)
    if diagnosis.request.ignore:  # a package may be "ok" only because of that
        parts.append(f"ignoring {' and '.join(map(hide, diagnosis.request.ignore))}")
    return parts


def describe_verdict(verdict: PackageVerdict) -> str:
    """Return the CUDA that a package is built for, and how far the package was tried."""
    if verdict.cuda:
        return f"CUDA {format_version(verdict.cuda)}; {TRIED[verdict.tried]}"
    return f"{'any' if verdict.uses_cuda else 'no'} CUDA; {TRIED[verdict.tried]}"


def count_causes(causes: Sequence[Cause]) -> str:
    """Return how many problems and warnings there are, in words."""
    counts = Counter(cause.status for cause in causes)
    problems = _count(counts["problem"], "problem") if counts["problem"] else "no problems"
    return f"{problems}, {_count(counts['warning'], 'warning')}" if counts["warning"] else problems


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _tabulate_packages(diagnosis: Diagnosis, causes: Sequence[Cause]) -> Paragraph:
    """Yield a row for each package, with the numbers of its causes or else how far it was tried."""
    for verdict in diagnosis.verdicts:
        numbers = [
            str(number) for number, cause in enumerate(causes, 1) if verdict in cause.packages
        ]
        if numbers:
            yield WORDS[verdict.status], verdict.label, f"see {', '.join(numbers)}"
        else:
            yield UNTRIED.get(verdict.tried, "ok"), verdict.label, describe_verdict(verdict)


def _tabulate_nodes(diagnosis: Diagnosis, causes: Sequence[Cause]) -> Paragraph:
    """Yield the rows of a table with a column for each node. The last row has its verdict."""
    nodes = diagnosis.nodes
    yield "", *(node.request.nodes[0].label for node in nodes)
    for verdict in diagnosis.verdicts:
        cells = (_make_cell(node.list_faults_of(verdict.name), causes) for node in nodes)
        yield verdict.label, *cells
    yield "the node", *(_make_cell(node.checks, causes) for node in nodes)


def _make_cell(findings: Sequence[Finding], causes: Sequence[Cause]) -> str:
    numbers = [str(number) for number, cause in enumerate(causes, 1) if cause.has_any(findings)]
    word = WORDS[find_worst_status(findings)]
    return f"{word}: see {', '.join(numbers)}" if numbers else word


def _format_causes(diagnosis: Diagnosis, causes: Sequence[Cause]) -> Iterator[str]:
    for number, cause in enumerate(causes, 1):
        first, indent = cause.findings[0], " " * len(f"{number}. ")
        lead = f"{number}. {'' if cause.status == 'problem' else 'warning: '}"
        yield from wrap(lead, f"{describe(first)} [{first.id}]", indent)
        for finding in list_details(cause):
            yield from wrap(f"{indent}also: ", f"{describe(finding)} [{finding.id}]")
        names = [verdict.name for verdict in cause.packages]
        if names and names != [first.package]:
            yield from wrap(f"{indent}affects: ", ", ".join(names))
        nodes = [node.request.nodes[0] for node in diagnosis.nodes if cause.has_any(node.checks)]
        if len(nodes) < len(diagnosis.nodes):
            yield from wrap(f"{indent}on: ", "; ".join(node.label for node in nodes))
        if first.is_optional and (command := diagnosis.installer.line(first.fixes)):
            yield f"{indent}optional fix: {command}"


def _format_other_checks(diagnosis: Diagnosis) -> Iterator[str]:
    """Yield the lines for the checks that passed or were skipped."""
    for finding in diagnosis.checks:
        if finding.is_fault:
            continue
        yield from wrap(f"  {finding.status:8} {finding.id:20} ", describe(finding), " " * 32)
        if command := diagnosis.installer.line(finding.fixes):
            yield f"{'':32}fix: {command}"


def _summarise(diagnosis: Diagnosis, causes: Sequence[Cause], verbose: bool) -> str:
    text = count_causes(causes).capitalize()
    if diagnosis.request.observation:
        endings = [
            check for check in diagnosis.checks if check.id == "command" and not check.is_fault
        ]
        # "No problems" would be an odd last word on a command that has failed.
        closing = [text] if causes or not diagnosis.request.observation.status else []
        return ". ".join([*map(describe, endings), *closing])
    if affected := sum(verdict.status != "ok" for verdict in diagnosis.verdicts):
        text += f", in {affected} of {_count(len(diagnosis.verdicts), 'package')}"
    if diagnosis.verdicts and all(verdict.tried == "read" for verdict in diagnosis.verdicts):
        text += ", by reading alone"
    counts = Counter(finding.status for finding in diagnosis.checks)
    text += f". {_count(counts['ok'], 'check')} passed"
    text += f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return text if verbose else f"{text} (-v lists them)"


def wrap(lead: str, text: str, indent: str = "") -> list[str]:
    """Return the lines of a text after a lead. The later ones start under it, or at an indent."""
    lead, text = make_printable(lead), make_printable(text)
    text = TOO_LONG.sub(lambda word: " ".join(textwrap.wrap(word[0], 64)), text)
    wrapper = textwrap.TextWrapper(
        WIDTH, lead, indent or " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)
