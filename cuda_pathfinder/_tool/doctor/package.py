"""An installed package that uses CUDA, and what the loader would give it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from cuda_pathfinder._catalog import Artifact
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._model import replace
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.packages.device_code import Kernels, read_kernels
from cuda_pathfinder._versions import Version, is_different
from cuda_pathfinder.integrations.programs import Group, Outcome, Program
from cuda_pathfinder.integrations.programs.contents import consumer_of
from cuda_pathfinder.integrations.programs.simulation import Simulation

from .finding import (
    Finding,
    Status,
    report,
)

OutcomeStatus = Literal["ok", "served", "unseen", "wrong", "missing", "optional"]


class InstalledPackage:
    """A package that uses CUDA. It is judged as if it ran in a process of its own."""

    def __init__(
        self,
        program: Program,
        resolver: Resolver,
        is_disproved: Callable[[Target, Program, Outcome], bool] | None = None,
    ) -> None:
        self.program = program
        self.name = program.package_name
        self.label = f"{self.name} {program.version}".strip()
        self._resolver = resolver
        self._is_disproved = is_disproved

    def report(self, kind: str, status: Status, **fields: Any) -> Finding:
        """Return a finding about this package. The fields are those of `finding.report`."""
        version = self.program.version
        return report(kind, status, self.name, package=self.name, version=version, **fields)

    @cached_property
    def kernels(self) -> Kernels:
        """Return the GPU code in its binaries."""
        return read_kernels(self._resolver.target.fs, self.program)

    @cached_property
    def groups(self) -> list[tuple[Group, list[Outcome]]]:
        """Return each group of libraries that it needs, with the copies that it would get."""
        simulation, groups = Simulation(self._resolver, thorough=True), []
        for group, outcomes in simulation.simulate_program(self.program):
            if not group.is_backend:  # most backends lack something, and need not wait for that
                outcomes = list(map(self._correct, outcomes))
            groups.append((group, outcomes))
        return groups

    def needs_loader_path(self, outcome: Outcome) -> bool:
        """Return whether `enable` may not help with a need, since only C code asks for it."""
        groups = [group for group, outcomes in self.groups if outcome in outcomes]
        return all(group.needs_loader_path(outcome) for group in groups)

    def classify(self, outcome: Outcome, group: Group, has_hooks: bool) -> OutcomeStatus:
        """Return the status that `explain` shows for one of its needs."""
        if self.program.is_native and group.is_guess and outcome.rejection:
            return "wrong"  # it may do without a library, but hardly with a bad one
        if outcome.is_fine:
            return "ok"
        if group.is_backend or not outcome.matters:
            return "optional"
        if outcome.rescue and has_hooks and not group.needs_loader_path(outcome):
            return "served"
        if outcome.default:
            return "wrong"
        return "unseen" if outcome.rescue else "missing"

    @cached_property
    def outcomes(self) -> dict[Outcome, Version]:
        """Return the outcome for each library that it needs, with the CUDA major it needs."""
        found: dict[Outcome, Version] = {}
        for group, outcomes in self.groups:
            if group.is_backend:  # the package works without one that cannot load
                continue
            for outcome in outcomes:
                if not (
                    outcome.need.artifact.is_part_of_driver and self._resolver.target.hardware.given
                ):
                    found.setdefault(outcome, group.cuda or self.program.cuda)
        return found

    def is_disproved(self, outcome: Outcome) -> bool:
        """Return whether its import loaded a library that we predicted it would not get."""
        need = outcome.need
        if (
            not (self._is_disproved and outcome.matters and need.soname)
            or need.artifact.is_part_of_driver
        ):
            return False
        return self._is_disproved(self._resolver.target, self.program, outcome)

    def _correct(self, outcome: Outcome) -> Outcome:
        if not self.is_disproved(outcome):
            return outcome
        copy = outcome.rescue or outcome.default
        return Outcome(replace(outcome.need, optional=not copy), copy, parent=outcome.parent)

    @cached_property
    def is_self_contained(self) -> bool:
        """Return whether it asks nothing of the environment but the driver's libraries."""
        needs = [need for group in self.program.groups for need in group.needs]
        is_only_the_driver = bool(needs) and all(need.artifact.is_part_of_driver for need in needs)
        is_for_the_cpu = not (self.program.groups or self.program.consumer)
        return (is_only_the_driver or is_for_the_cpu) and not self.program.has_finder

    @cached_property
    def usual_outcomes(self) -> list[Outcome]:
        """Return the outcomes without those of the libraries that it rarely opens."""
        return [outcome for outcome in self.outcomes if not outcome.need.rarely_used]

    @cached_property
    def needs(self) -> list[Artifact]:
        """Return the libraries that it usually needs, each once."""
        return list(dict.fromkeys(outcome.need.artifact for outcome in self.usual_outcomes))

    @cached_property
    def missing(self) -> list[Outcome]:
        """Return the outcomes for which the machine has no copy, apart from the driver's."""
        missing = []
        for outcome, cuda in self.outcomes.items():
            need, parent = outcome.need, outcome.parent
            # A finder may come up with a library of another major, whose needs are its own.
            is_foreign = parent and self.program.has_finder and is_different(parent.cuda, cuda)
            is_lacking = need.soname and outcome.matters and not outcome.copy
            if is_lacking and not (is_foreign or need.artifact.is_part_of_driver):
                missing.append(outcome)
        return missing

    @cached_property
    def suppliers(self) -> set[str]:
        """Return the names of the pip and conda packages whose files it gets."""
        copies = [
            copy for outcome in self.usual_outcomes for copy in (outcome.default, outcome.rescue)
        ]
        return {copy.package for copy in copies if copy and copy.package}

    def needs_wheel(self, name: str) -> bool:
        """Return whether a wheel has a library that it needs, in the package's own major."""
        majors = self.program.cuda[:1] or MAJORS
        return name in {
            artifact.package.pip_name(major) for artifact in self.needs for major in majors
        }

    def owns(self, distribution: str) -> bool:
        """Return whether a distribution is a part of it. JAX, for one, comes as several."""
        consumer = self.program.consumer
        return distribution == self.name or bool(consumer and consumer_of(distribution) is consumer)
