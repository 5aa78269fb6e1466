"""What every check is given, and what it gives back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .. import _catalog
from .._catalog import Artifact
from .._report import shells as _shells
from .._search import advice
from .._search.candidate import Candidate
from .._survey import Survey
from .._toolkit.tree import is_in_a_tree
from .._versions import Version

# What a JIT compiler needs.
JIT = (
    *map(_catalog.lookup, ("nvrtc", "nvJitLink", "nvvm", "cudart")),
    _catalog.lookup("cccl", "headers"),
)


class Check(NamedTuple):
    id: str
    status: str  # ok, warning, problem or skipped
    message: str
    fix: str | None = None


class Case:
    """The set that is examined, and the commands that would change it."""

    def __init__(self, survey: Survey, progress: Callable[[str], None]) -> None:
        self.survey = survey
        self.search = survey.search
        self.inventory = survey.search.inventory
        self.machine = self.inventory.machine
        self.progress = progress
        self.shell = _shells.default_shell(self.machine)

    def install(self, artifacts: Iterable[Artifact], release: Version) -> str | None:
        return merge(advice.install(self.search, artifact, release) for artifact in artifacts)

    def stop_using(self, copy: Candidate) -> str | None:
        """The change of a variable that takes a copy out of the search, where a variable brought it in."""
        variable = copy.place.detail.partition(",")[0].rpartition(" ")[2]
        if variable == "LD_LIBRARY_PATH":
            return self.drop_from_loader_path(
                copy.install if " in " in copy.place.detail else copy.place.directory
            )
        is_set = variable.isupper() and variable != "PATH" and variable in self.machine.environ
        return _shells.unset(self.shell, variable) if is_set else None

    def drop_from_loader_path(self, directory: str) -> str | None:
        entries = self.machine.environ.get("LD_LIBRARY_PATH", "").split(":")
        real = os.path.realpath(directory)
        gone = [entry for entry in entries if os.path.realpath(entry) == real]
        gone = gone or [
            entry for entry in entries if os.path.realpath(entry).startswith(real + os.sep)
        ]
        kept = ":".join(entry for entry in entries if entry and entry not in gone)
        if not gone:
            return None
        return (
            _shells.assign(self.shell, "LD_LIBRARY_PATH", kept)
            if kept
            else _shells.unset(self.shell, "LD_LIBRARY_PATH")
        )

    def evaluate_env(self) -> str:
        return _shells.evaluate(self.shell, "python -m cuda_pathfinder env")

    def replace(self, copy: Candidate) -> str | None:
        """What to do about a copy that does not work."""
        if is_in_a_tree(copy.path) and not os.path.exists(copy.path):
            return self.evaluate_env()
        if copy.place.found_via == "pin":
            return self.stop_using(copy)
        if fix := advice.for_broken(self.search, copy) or self.stop_using(copy):
            return fix
        return (
            None
            if copy.artifact.of_driver
            else self.install([copy.artifact], copy.cuda[:1] or self.survey.release)
        )


def merge(commands: Iterable[str | None]) -> str | None:
    """Several `pip install` or `conda install` commands as one of each."""
    packages: dict[str, dict[str, None]] = {}
    for command in filter(None, commands):
        start, quote, rest = command.partition(' "')
        packages.setdefault(start, {}).update(dict.fromkeys((quote + rest).split()))
    return "; ".join(" ".join((start, *names)) for start, names in packages.items()) or None
