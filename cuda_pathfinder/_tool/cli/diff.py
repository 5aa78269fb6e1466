"""`diff`: what differs between two saved reports of `doctor --json`."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.saved_files import parse_report, read_text, refusing_bad_input
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.sentences import describe_gpus

from .doctor_text import wrap
from .terminal import print_json, say, say_paragraph

FINDING, VERSION, VARIABLE, ENDING = "finding", "version of", "variable", "the command's"
EXPLAINS, FAULTS, OTHERS = HEADINGS = "Likely causes", "Findings", "Other differences"
FAULT = re.compile(r"\b(problem|warning): ")
SITE_PACKAGES = re.compile(r"\$PREFIX/lib(64)?/python[\d.]+t?/(site|dist)-packages")

Topics = dict[str, dict[str, set[str]]]  # for each topic that a report has, the values by name


class Difference(NamedTuple):
    """One thing that two reports say differently. A value is "" where a report has none."""

    topic: str
    name: str
    a: str
    b: str

    @property
    def is_fault(self) -> bool:
        """Return whether this is a finding that is a problem or a warning in one of the reports."""
        return self.topic == FINDING and bool(FAULT.search(f"{self.a} {self.b}"))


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
    if not (VARIABLE in first and VARIABLE in second):
        say_paragraph(["An older report has no variables, libraries or other packages to compare."])
    if (ENDING in first) != (ENDING in second):
        say_paragraph(["Only one report is of a command, so what that loaded was not compared."])
    return int(bool(differences))


def _read_report(path: str) -> Topics:
    """Return what a report says, with $PREFIX for the location of its environment."""
    with refusing_bad_input(path):
        report = parse_report(read_text(path))
        prefix = rf"(?<![\w./-]){re.escape(report['environment']['prefix'])}(?![\w-]|\.\w)"
        topics: Topics = {}
        for topic, pairs in _list_topics(report):
            topics[topic] = defaultdict(set)
            for name, value in pairs:
                text = re.sub(prefix, "$PREFIX", str(value))
                topics[topic][name].add(SITE_PACKAGES.sub("site-packages", text))
    return topics


def _list_topics(report: dict[str, Any]) -> Iterator[tuple[str, Iterable[tuple[str, object]]]]:
    """Yield each topic of a report with its names and values. A name may come several times."""
    environment = report["environment"]
    driver = environment["driver"] or {}
    cuda = driver.get("cuda_version") and f"CUDA {format_version(driver['cuda_version'])}"
    gpus = [Gpu(gpu["name"], tuple(gpu["architecture"])) for gpu in environment["gpus"]]
    machine = {
        "driver": ", ".join(filter(None, (driver.get("version"), cuda))),
        "GPUs": ", ".join(sorted(describe_gpus(gpus))),
        "Python": f"{environment['python']}, {environment['wheel_tag']}",
    }
    yield "the", machine.items()
    nodes = report.get("nodes", ())
    yield "the driver for", [(node["gpu"] or "any GPU", node["driver"]) for node in nodes]
    if "variables" in environment:
        # An empty variable is not the same as none: CUDA_VISIBLE_DEVICES= hides every GPU.
        yield VARIABLE, [(name, text or "''") for name, text in environment["variables"].items()]
    if observed := report.get("observed"):
        files = [*observed["loaded"], *observed["not_found"]]
        yield ENDING, [("exit status", observed["status"])]
        yield "the command gets", [(file["name"], file.get("path", "not found")) for file in files]
    versions = {package["name"]: package["version"] or "?" for package in report["packages"]}
    yield VERSION, (versions | environment.get("distributions", {})).items()
    for package in report["packages"]:
        if "libraries" in package:
            yield f"{package['name']} gets", package["libraries"].items()
    checks = report["checks"]
    yield FINDING, [(check["id"], f"{check['status']}: {check['message']}") for check in checks]


def _compare(first: Topics, second: Topics) -> Iterator[Difference]:
    """Yield the differences in the topics that both reports have."""
    # The first release saved no variables and few versions, and worded findings in other ways.
    is_mixed = (VARIABLE in first) != (VARIABLE in second)
    for topic in filter(second.__contains__, first):
        for name in sorted(first[topic].keys() | second[topic]):
            a, b = ("; ".join(sorted(report[topic][name])) for report in (first, second))
            found = Difference(topic, name, a, b)
            if topic == FINDING and is_mixed:
                is_news = set(FAULT.findall(a)) != set(FAULT.findall(b))
            else:  # a check that passed in one report and was not made in the other tells nothing
                may_be_absent = topic == FINDING or (topic == VERSION and is_mixed)
                is_news = a != b and (found.is_fault or bool(a and b) or not may_be_absent)
            if is_news:
                yield found


def _choose_heading(difference: Difference, faults: str) -> str:
    """Return where a difference is listed. It explains a finding that names it or a value of it."""
    topic, name, a, b = difference
    if topic in (FINDING, ENDING):
        return FAULTS if difference.is_fault else OTHERS
    # A bare version may be any package's. A driver is named by its CUDA, and a path by one entry.
    signs = [name, *([] if topic == VERSION else re.split("[,;] |:", f"{a}, {b}"))]
    patterns = (rf"(?<![\w-]){re.escape(sign)}(?![\w-])" for sign in signs if sign[2:])
    return EXPLAINS if any(re.search(pattern, faults) for pattern in patterns) else OTHERS


def _format(difference: Difference) -> list[str]:
    topic, name, a, b = difference
    return [f"  {topic} {name}", *wrap("    A: ", a or "none"), *wrap("    B: ", b or "none")]
