"""Resolves many components for a report, without committing the process to any."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from cuda_pathfinder._catalog import ARTIFACTS, LANDMARKS, NVRTC, RUNTIME_HEADERS, Artifact, row
from cuda_pathfinder._errors import ConfigError, NotFoundError, PathfinderError
from cuda_pathfinder._explain.explanation import Explanation, check_release
from cuda_pathfinder._explain.sentences import describe_release
from cuda_pathfinder._model import Candidate, Conflict, Requirement, Resolution
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._search.strategies import HOME_VARIABLES, from_variables
from cuda_pathfinder._target import tidy
from cuda_pathfinder._tool.fix.advice import Advice
from cuda_pathfinder._versions import is_different

# What compiling and running a kernel takes. Reports name these even when they are missing.
ESSENTIALS = (
    *map(row, ("cuda", "nvml", "cudart", "nvrtc", "nvvm", "nvJitLink")),
    RUNTIME_HEADERS,
    row("cccl", "headers"),
    row("nvcc", "binary"),
    row("cudadevrt", "static"),
    row("device", "bitcode"),
)
SIGNS_OF_AN_INSTALL = (*LANDMARKS, *(part for part in ESSENTIALS if part.kind != "library"))


class ResolvedSet:
    """The answer that each component would get if it were asked for alone."""

    def __init__(self, resolver: Resolver, artifacts: Iterable[Artifact] = ARTIFACTS) -> None:
        check_release(resolver.release)
        self.resolver = resolver
        self.inventory = resolver.inventory
        self.target = resolver.target
        self.release = resolver.release.cuda
        self.decided_by = describe_release(resolver.release)
        self.resolutions: dict[Artifact, Resolution] = {}
        self.explanations: dict[Artifact, Explanation] = {}
        self.chosen: dict[Artifact, Candidate] = {}
        self.failed: dict[Artifact, PathfinderError] = {}
        for artifact in artifacts:
            need = Requirement(artifact)
            resolution = self.resolutions[artifact] = resolver.resolve(need)
            explanation = self.explanations[artifact] = Explanation(resolver, need, resolution)
            if explanation.winner:
                self.chosen[artifact] = explanation.winner
            else:
                self.failed[artifact] = explanation.summarise_error()

    @cached_property
    def advice(self) -> Advice:
        """Return what chooses the fixes."""
        return Advice(self.resolver)

    def get(self, name: str, kind: str = "library") -> Candidate | None:
        """Return the chosen copy of a component, or None."""
        return self.chosen.get(row(name, kind))

    def find_broken(self) -> dict[Artifact, str]:
        """Return the reason for each component that is there and cannot be used."""
        failures = self.failed.items()
        return {part: str(why) for part, why in failures if not isinstance(why, NotFoundError)}

    def find_wrong_settings(self) -> list[ConfigError]:
        """Return the error of each pin that gives nothing usable."""
        return [error for error in self.failed.values() if isinstance(error, ConfigError)]

    def find_conflicts(self) -> list[Conflict]:
        """Return the conflicts among the relevant copies, one for each package."""
        copies = [copy for copy in self._list_relevant() if copy.artifact.kind != "binary"]
        # The compiler's major is the one that headers and the linker must suit.
        in_step = [copy for copy in copies if copy.cuda and copy.cuda[:1] == self.release[:1]]
        reference = sorted(in_step, key=lambda copy: copy.artifact is not NVRTC)[:1]
        found = [conflict for copy in copies for conflict in find_conflicts(copy, reference)]
        found = [conflict for conflict in found if conflict.kind == "mixed-majors"]
        # Of the others, that with the newest component is the one whose fix repairs them all.
        newest_first = sorted(copies, key=lambda copy: copy.cuda, reverse=True)
        for index, copy in enumerate(newest_first):
            others = find_conflicts(copy, newest_first[:index])
            found += [conflict for conflict in others if conflict.kind != "mixed-majors"]

        firsts: dict[object, Conflict] = {}
        for conflict in found:  # a library stands for its archives and its bitcode
            artifact = conflict.copy.artifact
            is_headers = artifact.kind == "headers"
            key = conflict.kind, artifact.package.pip, is_headers, conflict.copy.install
            firsts.setdefault(key, conflict)
        return list(firsts.values())

    def find_setting_conflicts(self) -> list[Conflict]:
        """Return a conflict for each library that is not of the release of the cuda setting."""
        release = self.inventory.settings.cuda
        libraries = [copy for copy in self._list_relevant() if copy.artifact.kind == "library"]
        strays = [copy for copy in libraries if is_different(copy.cuda, release)]
        return [Conflict("against-setting", copy) for copy in strays]

    def _list_relevant(self) -> list[Candidate]:
        """Return the essential copies, and the libraries that are pinned or the environment's."""
        copies = []
        for artifact, copy in self.chosen.items():
            is_wanted = copy.origin.strategy == "pin" or copy.origin.own
            if artifact in ESSENTIALS or (is_wanted and artifact.kind == "library"):
                copies.append(copy)
        return copies

    def list_installs(self) -> list[Candidate]:
        """Return one component of each install that the search passes."""
        copies: list[Candidate] = []
        for strategy in self.inventory.order(RUNTIME_HEADERS):
            for artifact in SIGNS_OF_AN_INSTALL:
                copies += self.resolver.sound(self.inventory.copies(artifact, strategy=strategy))
        copies += [copy for copy in self.chosen.values() if copy.artifact.package.toolkit]
        firsts: dict[tuple[str, int | None], Candidate] = {}
        for copy in sorted(copies, key=lambda copy: not copy.cuda):
            is_known = any(root == copy.install for root, _ in firsts)
            may_be_a_wrapper = copy.artifact.kind == "binary"
            if copy.cuda or not (is_known or may_be_a_wrapper):
                firsts.setdefault((copy.install, copy.major), copy)
        return list(firsts.values())

    def read_variables(self) -> dict[str, list[Candidate]]:
        """Return the copies under CUDA_HOME and each variable like it, in search order."""
        names = [name for name in self.inventory.order(RUNTIME_HEADERS) if name in HOME_VARIABLES]
        if "CUDA_HOME" in names:
            names += HOME_VARIABLES
        held: dict[str, list[Candidate]] = {}
        for name in names:
            if name not in held and tidy(self.target.environ.get(name, "")):
                held[name] = []
                for artifact in SIGNS_OF_AN_INSTALL:
                    places = from_variables(self.target, artifact, [name])
                    held[name] += self.resolver.sound(self.inventory.at(places, artifact))
        return held

    def describe_disagreement(self) -> str | None:
        """Return which variable won, if several name different installs."""
        good = {name: copies[0].install for name, copies in self.read_variables().items() if copies}
        if len(set(good.values())) < 2:
            return None
        (winner, root), *others = good.items()
        losers = " and ".join(f"{name} ({other})" for name, other in others if other != root)
        return f"{winner} ({root}) wins over {losers}"
