"""What every check is given, and what it gives back."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from .._catalog.artifacts import Artifact, row
from .._choice.question import Question
from .._model import Candidate, Need
from .._report.fixes import Fix
from .._report.survey import Survey
from .._toolkit.tree import is_in_a_tree
from .._versions import Version

# What a JIT compiler needs.
JIT = (*map(row, ("nvrtc", "nvJitLink", "nvvm", "cudart")), row("cccl", "headers"))
EVALUATE_ENV = Fix("evaluate", command=("env",), ours=True)
ENABLE = Fix("run", command=("enable",), ours=True)

Status = Literal["ok", "warning", "problem", "skipped"]


class Check(NamedTuple):
    id: str
    status: Status
    message: str
    fixes: Iterable[Fix | None] = ()  # the plan takes all of them, or none
    package: str = ""  # the installed distribution whose verdict it counts towards


class Case:
    """The set that is examined, and the fixes that would change it."""

    def __init__(self, survey: Survey, progress: Callable[[str], None]) -> None:
        self.survey = survey
        self.advice = survey.advice
        self.chooser = survey.chooser
        self.situation = survey.situation
        self.inventory = survey.inventory
        self.look = survey.look
        self.machine = survey.look.machine
        self.progress = progress

    def question(self, artifact: Artifact) -> Question:
        return Question(self.chooser, Need(artifact))

    def install(self, artifacts: Iterable[Artifact], release: Version) -> list[Fix | None]:
        return [self.advice.install(artifact, release) for artifact in artifacts]

    def stop_using(self, copy: Candidate) -> Fix | None:
        """The change of a variable that takes a copy out of the search, if one brought it in."""
        variable = copy.origin.variable
        if variable == "LD_LIBRARY_PATH":
            is_elsewhere_in_it = copy.origin.route == "toolkit"
            return self.drop_from_loader_path(
                copy.install if is_elsewhere_in_it else copy.directory
            )
        if variable != "PATH" and variable in self.machine.environ:
            return Fix("unset", variable=variable)
        return None

    def drop_from_loader_path(self, directory: str) -> Fix | None:
        """Take a directory off LD_LIBRARY_PATH, or failing that, all that lies in it."""
        entries = re.split("[:;]", self.machine.environ.get("LD_LIBRARY_PATH", ""))
        reals = {each: os.path.realpath(self.look.prediction.expand(each, "")) for each in entries}
        real = os.path.realpath(directory)
        gone = [entry for entry in entries if reals[entry] == real]
        gone = gone or [entry for entry in entries if reals[entry].startswith(real + os.sep)]
        if not gone:
            return None
        if kept := [entry for entry in entries if entry and entry not in gone]:
            return Fix("set", variable="LD_LIBRARY_PATH", value=":".join(kept))
        return Fix("unset", variable="LD_LIBRARY_PATH")

    def replace(self, copy: Candidate) -> Fix | None:
        """What to do about a copy that does not work."""
        if is_in_a_tree(copy.path) and not os.path.exists(copy.path):
            return EVALUATE_ENV
        if copy.origin.strategy == "pin":
            return self.stop_using(copy)
        if fix := self.advice.for_broken(copy) or self.stop_using(copy):
            return fix
        if copy.artifact.of_driver:
            return None
        return self.advice.install(copy.artifact, copy.cuda[:1] or self.survey.release)
