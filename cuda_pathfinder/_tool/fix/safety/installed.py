"""The installed distributions: what they require of each other, and which files are whose."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from cuda_pathfinder._model import cached
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution, normalise
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder.integrations.metadata import RecordEntry, metadata_of

from ..fixes import Fix, names_in, packages_in
from ..installers import Installer
from ..specifiers import DEVELOPERS_EXTRAS, EXTRA_IN_A_MARKER, can_be_met, intersect, is_met_by

# The CUDA 12 wheels share empty __init__.py files, whose loss does no harm.
HARMLESS_FILE = re.compile(r"(__init__\.py|\.pyc)$|^\.\.|\.dist-info/")
RecordedFiles = dict[str, RecordEntry]  # by the file's path in site-packages


class Demand(NamedTuple):
    """A requirement, with the installed distribution that makes it."""

    # For a requirement that comes through another package's extra, this asked for that extra.
    needed_by: Distribution
    requirement: Requirement  # without its marker
    extra: str = ""  # an extra of `needed_by`. No installer records whether it was asked for
    is_indirect: bool = False  # it comes through an extra of another package

    def __str__(self) -> str:
        return f"{self.label} requires {self.requirement}"

    @property
    def label(self) -> str:
        """Return the name, the extra and the version of the distribution that makes it."""
        extra = f"[{self.extra}]" if self.extra else ""
        return f"{self.needed_by.name}{extra} {self.needed_by.version}"

    @property
    def specifier(self) -> str:
        """Return the versions that it allows, as text."""
        return str(self.requirement.specifier)


class Installed:
    """Answers questions about a Target's distributions, and remembers the answers."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.by_name = target.distributions.by_name
        self._demands: dict[str, list[Demand]] = {}
        self._project_names = target.once(Installer).project_distributions()

    @cached_property
    def required(self) -> set[str]:
        """Return the name in every requirement of every distribution."""
        read = metadata_of(self._target).requirements
        return {name for package in self.by_name.values() for name, _ in read(package)}

    def _list_lines(self, name: str) -> Iterator[tuple[Distribution, str]]:
        """Yield each line of a requirement that names a distribution, after who makes it."""
        for distribution in self.by_name.values():
            lines = metadata_of(self._target).requirements(distribution)
            yield from ((distribution, line) for required, line in lines if required == name)

    def has(self, name: str, specifier: str) -> bool:
        """Return whether a distribution is installed in a version that a specifier allows."""
        return name in self.by_name and is_met_by(specifier, self.by_name[name].version)

    def demands(self, name: str) -> list[Demand]:
        """Return what is required of a distribution, except by the manifest that a plan edits."""
        return [
            demand for demand in self._all_demands(name) if not self._is_from_the_manifest(demand)
        ]

    def _is_from_the_manifest(self, demand: Demand) -> bool:
        return demand.needed_by.name in self._project_names and not demand.is_indirect

    def _all_demands(self, name: str) -> list[Demand]:
        if name not in self._demands:
            self._demands[name] = []  # so that a cycle ends
            self._demands[name] = list(self._find_demands(name))
        return self._demands[name]

    def _find_demands(self, name: str) -> Iterator[Demand]:
        """Yield the demands, also through extras, as `cuda-toolkit[nvrtc]` asks for a wheel."""
        for distribution, line in self._list_lines(name):
            extras = set(map(normalise, EXTRA_IN_A_MARKER.findall(line)))
            if not extras and (requirement := self._parse(line, "")):
                yield Demand(distribution, requirement)
            for outer in self._all_demands(distribution.name) if extras else ():
                for extra in extras.intersection(map(normalise, outer.requirement.extras)):
                    if requirement := self._parse(line, extra):
                        yield Demand(outer.needed_by, requirement, is_indirect=True)

    def demands_of_extras(self, name: str) -> list[Demand]:
        """Return what extras ask of an NVIDIA wheel, or of their own package's plugin for CUDA.

        Of one package's demands, a met one is preferred.
        """
        host, is_a_plugin, _ = name.partition("-cuda")  # as in jax-cuda12-plugin
        if not (is_a_plugin or major_by_name(name)):
            return []
        found: dict[str, Demand] = {}
        for distribution, line in self._list_lines(name):
            if distribution.name == "cuda-toolkit":  # it lists every wheel, and needs none
                continue
            if distribution.name != host and not major_by_name(name):
                continue
            for extra in EXTRA_IN_A_MARKER.findall(line):
                if DEVELOPERS_EXTRAS.search(extra) or not (parsed := self._parse(line, extra)):
                    continue
                if distribution.name not in found or self.has(name, str(parsed.specifier)):
                    found[distribution.name] = Demand(distribution, parsed, extra)
        return [demand for demand in found.values() if not self._is_from_the_manifest(demand)]

    def is_asked_for(self, demand: Demand) -> bool:
        """Return whether a demand applies. An extra's does if the rest of that extra is met."""
        if not demand.extra:
            return True
        name = demand.requirement.name
        lines = metadata_of(self._target).requirements(demand.needed_by)
        rest = [
            line
            for other, line in lines
            if other != name and demand.extra in EXTRA_IN_A_MARKER.findall(line)
        ]
        others = [parsed for line in rest if (parsed := self._parse(line, demand.extra))]
        return all(
            self.has(wanted.name, str(wanted.specifier))
            for wanted in others or [demand.requirement]
        )

    def lasting_demands(self, name: str, leaving: Collection[str] = ()) -> list[Demand]:
        """Return what the packages that stay require of one, if only under an extra."""
        demands = *self.demands(name), *self.demands_of_extras(name)
        return [demand for demand in demands if demand.needed_by.name not in leaving]

    def askers(self, name: str) -> set[str]:
        """Return the distributions that ask for one, if only under an extra."""
        return {demand.needed_by.name for demand in self.lasting_demands(name)}

    def find_leaving(self, fixes: Sequence[Fix]) -> set[str]:
        """Return the distributions that some fixes remove or replace."""
        replaced = {
            wanted.name
            for fix in fixes
            for wanted in fix.packages
            if fix.action == "install" and wanted.name in self.by_name
            if fix.index or fix.release or not self.has(wanted.name, wanted.specifier)
        }
        return replaced.union(names_in(fixes, "remove"))

    def has_demand_against(self, fixes: Sequence[Fix]) -> bool:
        """Return whether a package requires what some fixes remove, or replace by another build."""
        return any(map(self.demands, names_in(fixes, "remove"))) or any(
            not can_be_met(intersect(wanted.specifier, demand.specifier))
            for wanted in packages_in(fixes, "install")
            for demand in self.demands(wanted.name)
        )

    def _parse(self, line: str, extra: str) -> Requirement | None:
        """Return a requirement without its marker, or None if it does not apply to the Target."""
        try:
            requirement = Requirement(line.strip())
            markers = {**self._target.interpreter.markers, "extra": extra}
            if requirement.marker and not requirement.marker.evaluate(markers):
                return None
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName, ValueError):
            return None
        requirement.marker = requirement.url = None
        return requirement

    @cached
    def record(self, distribution: Distribution) -> RecordedFiles | None:
        """Return the files that a distribution has written, or None if it has no RECORD to read."""
        if (entries := metadata_of(self._target).record(distribution)) is None:
            return None
        return {entry.file: entry for entry in entries if not HARMLESS_FILE.search(entry.file)}
