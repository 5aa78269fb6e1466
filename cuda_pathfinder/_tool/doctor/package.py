"""An installed package that uses CUDA, and what the loader would give it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from cuda_pathfinder._catalog import Artifact, find_library_row
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._model import Candidate, Origin
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._search import LOADED, Inventory
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.observe.observation import LoadedLibrary, Observation
from cuda_pathfinder._tool.packages.device_code import Kernels, read_kernels
from cuda_pathfinder._versions import Version, is_different
from cuda_pathfinder.integrations.programs import Group, Outcome, Program
from cuda_pathfinder.integrations.programs.contents import find_consumer
from cuda_pathfinder.integrations.programs.simulation import Simulation

from .finding import Finding, Status, report

OutcomeStatus = Literal["ok", "served", "unseen", "wrong", "missing", "optional"]
Observer = Callable[[Program], Observation | None]
ORIGINS = {
    "LD_PRELOAD": Origin("system-loader", "variable", "LD_PRELOAD"),
    "LD_LIBRARY_PATH": Origin("system-loader", "variable", "LD_LIBRARY_PATH"),
    "ld.so.cache": Origin("system-loader", "cache"),
    "default directory": Origin("system-loader", "default-directory"),
}


class InstalledPackage:
    """A package that uses CUDA. It is judged as if it ran in a process of its own."""

    def __init__(
        self, program: Program, resolver: Resolver, observe: Observer = lambda _: None
    ) -> None:
        self.program = program
        self.name = program.package_name
        self.label = f"{self.name} {program.version}".strip()
        self._resolver = resolver
        self._observe = observe

    @cached_property
    def observation(self) -> Observation | None:
        """Return what a process with this package was seen to do, once that has ended."""
        return self._observe(self.program)

    @property
    def has_worked(self) -> bool:
        """Return whether it was seen to run without an error."""
        return self.observation is not None and self.observation.status == 0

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
        """Return each group of libraries that it needs, with the copies that it gets.

        A copy that it was seen to load stands. The others are predicted.
        """
        seen = read_loaded(self._resolver.inventory, self.observation or Observation())
        simulation = Simulation(self._resolver, thorough=True, seen=list(seen.values()))
        return simulation.simulate_program(self.program)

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
        if group.is_backend or not outcome.breaks_program:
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

    def lacks(self, name: str, has_hooks: bool) -> bool:
        """Return whether it is known to need a library of this file name, and not to get it.

        A run that `has_hooks` should have got any usable copy, so reading explains no such miss.
        """
        artifact = identify_library(name)
        return any(
            outcome.breaks_program
            and (outcome.need.soname in (name, "") and outcome.need.artifact is artifact)
            and not (has_hooks and outcome.rescue)
            for outcome in self.outcomes
        )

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
            is_lacking = need.soname and outcome.breaks_program and not outcome.copy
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
        return distribution == self.name or bool(
            consumer and find_consumer(distribution) is consumer
        )


def read_loaded(inventory: Inventory, observation: Observation) -> dict[LoadedLibrary, Candidate]:
    """Return what is known of each CUDA library that was loaded, if we can still read its file."""
    copies = {}
    for library in observation.loaded if not observation.root else ():
        artifact = find_library_row(os.path.basename(library.path), inventory.target.windows)
        if artifact and not library.is_replaced and inventory.target.fs.exists(library.path):
            origin = ORIGINS.get(library.why, LOADED)
            if library.why in ("RPATH", "RUNPATH"):
                neighbour = os.path.basename(library.needed_by or "")
                origin = Origin("system-loader", "rpath", neighbour=neighbour)
            copies[library] = inventory.read_copy(artifact, library.path, origin).as_loaded()
    return copies
