"""`doctor --markdown`: the report for an issue, with the machine and without private names."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterator

import cuda_pathfinder
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._search.strategies import HOME_VARIABLES, MODULE_VARIABLES
from cuda_pathfinder._target import PREFIX, Target
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.grouping import group_by_cause
from cuda_pathfinder._tool.doctor.render.public import PublicWording
from cuda_pathfinder._versions import format_version

from .doctor_text import count_causes, describe_verdict, list_setting
from .environment import Environment
from .terminal import lay_out, print_paragraphs
from .watched import format_observation

# Those that a search reads. CUDA_VISIBLE_DEVICES is left out, since it may hold a GPU's UUID.
PATH_VARIABLES = {
    *HOME_VARIABLES,
    *MODULE_VARIABLES,
    *(row.package.variable for row in ARTIFACTS),
    "CONDA_PREFIX",
    "LD_LIBRARY_PATH",
}
WORST_FIRST = {"problem": 0, "warning": 1}


def print_markdown(diagnosis: Diagnosis, environment: Environment) -> None:
    """Print the report for an issue: a heading, and a code block without private names."""
    target = environment.target()
    wording = PublicWording(target, diagnosis.installer.project_distributions())
    setting = ", ".join([*list_setting(diagnosis, wording.hide), diagnosis.installer.name])
    # The plan's remarks are sentences, in which a private name cannot be told from other words.
    # The second form of a remark is zsh's.
    script = diagnosis.installer.script(diagnosis.plan)
    commands = [f"  {wording.hide(line)}" for line in script if not line.startswith(("#", ": '#"))]
    body = lay_out(
        [
            [*_format_machine(target, wording), setting],
            *format_observation(diagnosis, wording),
            _format_findings(diagnosis, wording),
            ["To fix it:", *commands] if commands else [],
        ]
    )
    # A code block keeps any path as text, if its fence is longer than any run of backticks inside.
    longest = max(map(len, re.findall("`+", body)), default=0)
    fence = "`" * max(3, longest + 1)
    heading = f"### cuda-pathfinder doctor: {count_causes(group_by_cause(diagnosis))}"
    print_paragraphs([heading], [f"{fence}text", *body.split("\n"), fence])


def _format_machine(target: Target, wording: PublicWording) -> Iterator[str]:
    python = target.interpreter
    yield f"cuda-pathfinder-kit {cuda_pathfinder.__version__}{' (stand-in)' * python.has_hooks}"
    # A site's own kernel has the site's name.
    yield f"{platform.system()} {wording.hide(platform.release())} {python.arch}"
    for name, value in sorted(target.environ.items()):
        if name in PATH_VARIABLES:
            yield f"{name}={wording.hide(value)}"
        elif name.startswith(PREFIX):
            yield wording.hide(f"{name}={value}")
    prefix = wording.hide(python.prefixes[0])
    yield f"Environment: {prefix} (Python {format_version(python.version)})"


def _format_findings(diagnosis: Diagnosis, wording: PublicWording) -> Iterator[str]:
    for node in diagnosis.nodes[1:] and diagnosis.nodes:
        yield f"{node.status:8} {', '.join(list_setting(node, wording.hide))}"
    for verdict in diagnosis.verdicts:
        yield f"{verdict.status:8} {wording.hide(verdict.label)}: {describe_verdict(verdict)}"
    for finding in sorted(diagnosis.checks, key=lambda check: WORST_FIRST.get(check.status, 2)):
        name = ":".join(filter(None, (finding.topic, wording.hide(finding.subject))))
        yield f"{finding.status:8} {name}: {wording.describe(finding)}"
