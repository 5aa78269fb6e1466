"""`diff`: what differs between two saved reports of `doctor --json`."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.saved_files import parse_report, read_text, refusing_bad_input
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.sentences import describe_gpus

from .doctor_text import wrap
from .terminal import print_json, say, say_paragraph

FINDING, VERSION, ENDING = "finding", "version of", "the command's"
EXPLAINS, FAULTS, OTHERS = HEADINGS = "Likely causes", "Findings", "Other differences"
IS_FAULT = re.compile(r"\b(problem|warning): ")
SITE_PACKAGES = re.compile(r"\$PREFIX/lib(64)?/python[\d.]+t?/(site|dist)-packages")

Topics = dict[str, dict[str, str]]  # for each topic that a report has, values by name


class SavedReport(NamedTuple):
    """What a saved report says, as text that can be compared."""

    topics: Topics
    prefix: str
    is_old: bool  # it comes from the first release, which worded its findings in other ways

    def generalise(self, value: str) -> str:
        """Return a value without the location of the environment."""
        value = re.sub(rf"(?<![\w./-]){re.escape(self.prefix)}(?![\w-]|\.\w)", "$PREFIX", value)
        return SITE_PACKAGES.sub("site-packages", value)


class Difference(NamedTuple):
    """One thing that two reports say differently. A value is "" where a report has none."""

    topic: str
    name: str
    a: str
    b: str

    @property
    def is_fault(self) -> bool:
        """Return whether this is a finding that is a problem or a warning in one of the reports."""
        return self.topic == FINDING and bool(IS_FAULT.search(f"{self.a} {self.b}"))


def diff(options: Namespace) -> int:
    """Print what differs between two reports. The status is 1 if anything does."""
    first, second = _read_report(options.a), _read_report(options.b)
    differences = list(_compare(first, second))
    faults = " ".join(" ".join(found[1:]) for found in differences if found.is_fault)
    headings = {found: _choose_heading(found, faults) for found in differences}
    differences.sort(key=lambda found: HEADINGS.index(headings[found]))
    if options.json:
        rows = [
            found._asdict() | {"explains": headings[found] == EXPLAINS} for found in differences
        ]
        print_json(differences=rows)
        return int(bool(differences))
    say(f"A is {options.a}, and B is {options.b}.{'' if differences else ' Nothing differs.'}")
    for heading, group in groupby(differences, headings.get):
        say_paragraph([f"{heading}:", *(line for found in group for line in _format(found))])
    if first.is_old or second.is_old:
        say_paragraph(["An older report has no variables, libraries or other packages to compare."])
    return int(bool(differences))


def _read_report(path: str) -> SavedReport:
    text = read_text(path)
    with refusing_bad_input(path):
        report = parse_report(text)
        environment = report["environment"]
        topics = _read_machine(environment) | _read_observed(report.get("observed"))
        versions = {package["name"]: package["version"] or "?" for package in report["packages"]}
        topics[VERSION] = versions | environment.get("distributions", {})
        for package in report["packages"]:
            if "libraries" in package:
                topics[f"{package['name']} gets"] = package["libraries"]
        said = defaultdict(set)
        for check in report["checks"]:
            said[check["id"]].add(f"{check['status']}: {check['message']}")
        topics[FINDING] = {name: "; ".join(sorted(texts)) for name, texts in said.items()}
        topics = {topic: {k: str(v) for k, v in values.items()} for topic, values in topics.items()}
        return SavedReport(topics, str(environment["prefix"]), "variables" not in environment)


def _read_machine(environment: dict[str, Any]) -> Topics:
    driver = environment["driver"] or {}
    cuda = driver.get("cuda_version") and f"CUDA {format_version(driver['cuda_version'])}"
    gpus = [Gpu(gpu["name"], tuple(gpu["architecture"])) for gpu in environment["gpus"]]
    machine = {
        "driver": ", ".join(filter(None, (driver.get("version"), cuda))),
        "GPUs": ", ".join(sorted(describe_gpus(gpus))),
        "Python": f"{environment['python']}, {environment['wheel_tag']}",
    }
    if "variables" not in environment:
        return {"the": machine}
    # An empty variable is not the same as none: CUDA_VISIBLE_DEVICES= hides every GPU.
    variables = {name: value or "''" for name, value in environment["variables"].items()}
    return {"the": machine, "variable": variables}


def _read_observed(observed: dict[str, Any] | None) -> Topics:
    if not observed:
        return {}
    paths = defaultdict(set)
    for library in [*observed["loaded"], *observed["not_found"]]:
        paths[library["name"]].add(library.get("path", "not found"))
    libraries = {name: ", ".join(sorted(found)) for name, found in paths.items()}
    return {ENDING: {"exit status": observed["status"]}, "the command gets": libraries}


def _compare(first: SavedReport, second: SavedReport) -> Iterator[Difference]:
    """Yield the differences in the topics that both reports have."""
    is_mixed = first.is_old != second.is_old
    for topic in filter(second.topics.__contains__, first.topics):
        ours, theirs = first.topics[topic], second.topics[topic]
        names = ours.keys() & theirs if is_mixed and topic == VERSION else ours.keys() | theirs
        for name in sorted(names):
            found = Difference(topic, name, ours.get(name, ""), theirs.get(name, ""))
            if found.a == found.b or first.generalise(found.a) == second.generalise(found.b):
                continue
            if topic == FINDING and is_mixed:
                is_news = set(IS_FAULT.findall(found.a)) != set(IS_FAULT.findall(found.b))
            else:  # a check that passed in one report and was not made in the other tells nothing
                is_news = topic != FINDING or found.is_fault or bool(found.a and found.b)
            if is_news:
                yield found


def _choose_heading(difference: Difference, faults: str) -> str:
    """Return where a difference is listed. It explains a finding that names it or a value of it."""
    if difference.topic in (FINDING, ENDING):
        return FAULTS if difference.is_fault else OTHERS
    signs = [difference.name, *f"{difference.a}, {difference.b}".split(", ")]
    if difference.topic == VERSION:  # a bare number may be any package's
        signs = signs[:1]
    patterns = (rf"(?<![\w-]){re.escape(sign)}(?![\w-])" for sign in signs if sign[2:])
    return EXPLAINS if any(re.search(pattern, faults) for pattern in patterns) else OTHERS


def _format(difference: Difference) -> list[str]:
    topic, name, a, b = difference
    lines = [f"  {topic} {name}"]
    return [*lines, *wrap("    A: ", a or "none"), *wrap("    B: ", b or "none")]
