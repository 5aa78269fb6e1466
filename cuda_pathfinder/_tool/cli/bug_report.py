"""`doctor --markdown`: the report for an issue, with the machine and without private names."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator

import cuda_pathfinder
from cuda_pathfinder._catalog import ARTIFACTS
from cuda_pathfinder._search.strategies import HOME_VARIABLES, MODULE_VARIABLES
from cuda_pathfinder._target import PREFIX, Target
from cuda_pathfinder._tool.doctor.anonymiser import Anonymiser, find_paths
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.grouping import group_by_cause

from .doctor_text import count_causes, describe_verdict, format_plan
from .examined import Environment
from .terminal import say, say_paragraph

# Those that a search reads. CUDA_VISIBLE_DEVICES is left out, since it may hold a GPU's UUID.
PATH_VARIABLES = {
    *HOME_VARIABLES,
    *MODULE_VARIABLES,
    *(row.package.variable for row in ARTIFACTS),
    "CONDA_PREFIX",
    "LD_LIBRARY_PATH",
}
NAME_VARIABLES = (
    "USER", "LOGNAME", "USERNAME", "SLURM_CLUSTER_NAME", "SLURM_JOB_ACCOUNT", "LMOD_SYSTEM_NAME",
)  # fmt: skip
WORST_FIRST = {"problem": 0, "warning": 1}


def print_markdown(diagnosis: Diagnosis, environment: Environment) -> None:
    """Print the report for an issue: a heading, and a code block without private names."""
    target = environment.target()
    body = [*_format_variables(target), environment.describe(), *_format_findings(diagnosis)]
    anonymiser = Anonymiser(
        target, _list_paths(target, body), _list_private_names(diagnosis, target)
    )
    stand_in = " (stand-in)" if target.interpreter.has_hooks else ""
    kernel = anonymiser.hide_path(platform.release())  # a site's own kernel has the site's name
    head = [
        f"cuda-pathfinder-kit {cuda_pathfinder.__version__}{stand_in}",
        f"{platform.system()} {kernel} {target.interpreter.arch}",
    ]
    lines = list(map(anonymiser.hide, [*head, *body]))

    # A code block keeps any path as text, if its fence is longer than any run of backticks inside.
    longest = max(map(len, re.findall("`+", "\n".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    say(f"### cuda-pathfinder doctor: {count_causes(group_by_cause(diagnosis))}")
    say_paragraph([f"{fence}text", *lines, fence])


def _format_variables(target: Target) -> Iterator[str]:
    for name, value in sorted(target.environ.items()):
        if name in PATH_VARIABLES or name.startswith(PREFIX):
            yield f"{name}={value}"


def _format_findings(diagnosis: Diagnosis) -> Iterator[str]:
    yield ", ".join([*diagnosis.setting, diagnosis.installer.title])
    yield ""
    for verdict in diagnosis.verdicts:
        yield f"{verdict.status:8} {verdict.label}: {describe_verdict(verdict)}"
    for finding in sorted(diagnosis.checks, key=lambda each: WORST_FIRST.get(each.status, 2)):
        yield f"{finding.status:8} {finding.id}: {finding.message}"
    if plan := format_plan(diagnosis, "To fix it:"):
        yield from ("", *plan)


def _list_variable_entries(target: Target) -> list[str]:
    """Return the entries of the variables that hold paths, which need not exist."""
    names = *PATH_VARIABLES, "PATH", "LD_PRELOAD", "VIRTUAL_ENV"
    values = [target.environ.get(name, "") for name in names]
    values += [value for value in target.our_variables().values() if os.sep in value]
    return [entry for value in values for entry in value.split(os.pathsep) if entry]


def _list_paths(target: Target, lines: list[str]) -> list[str]:
    paths = [path for line in lines for path in find_paths(target.fs, line)]
    return [*paths, *_list_variable_entries(target), *target.interpreter.prefixes]


def _list_private_names(diagnosis: Diagnosis, target: Target) -> list[str]:
    """Return the names to hide outside paths too: the host's, the user's and the project's."""
    names = [platform.node(), *platform.node().split(".")[:-1]]
    names += [target.environ.get(name, "") for name in NAME_VARIABLES]
    names += [entry for entry in _list_variable_entries(target) if os.path.basename(entry) == entry]
    names += diagnosis.installer.project_distributions()
    for verdict in diagnosis.verdicts:  # a package from a directory is the user's own
        installed = target.distributions.by_name.get(verdict.name)
        origin = target.metadata.read(installed, "direct_url.json") if installed else ""
        if "file:" in origin and "archive_info" not in origin:
            names.append(verdict.name)
    return names
