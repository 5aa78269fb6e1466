"""Plans the links that a process must have on its loader path."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .. import _process
from .._finder import Finder
from .._target import Target, debug
from .link_directory import split_loader_path
from .programs.loader_path import LinkPlan
from .sentences import describe_rescue
from .variants import with_environ


def plan_links_for_python() -> dict[str, str]:
    """Return the file for each name that this Python's packages need on the loader path."""
    finder, plan = _process.finder(), LinkPlan()
    try:
        inventory = finder.inventory(make_target_without_links(finder, os.environ), check=False)
        plan.add_installed(inventory, has_hooks=True)
    except Exception as error:  # An empty plan is cached, so later starts do not fail as slowly.
        debug(f"cannot help: {error!r}")
        return {}
    return report_links(plan)


def make_target_without_links(finder: Finder, environ: Mapping[str, str]) -> Target:
    """Return the Target of a new process that has some variables, less any inherited links."""
    target = finder.target()
    target.fs.is_impatient = True
    _, entries = split_loader_path(environ.get("LD_LIBRARY_PATH", ""))
    loader_path = ":".join(entry or "." for entry in entries)
    removed: dict[str, str | None] = dict.fromkeys(target.environ)
    return with_environ(target, {**removed, **environ, "LD_LIBRARY_PATH": loader_path})


def report_links(plan: LinkPlan) -> dict[str, str]:
    """Print a debug line for each library that a plan supplies, and return the plan's links."""
    outcomes = [outcome for rescue in plan.list_rescues() for outcome in rescue.outcomes]
    for line in dict.fromkeys(map(describe_rescue, outcomes)):
        debug(line)
    return plan.list_links()
