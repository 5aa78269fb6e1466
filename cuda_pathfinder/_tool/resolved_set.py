"""Resolves many components for a report, without committing the process to any."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cuda_pathfinder._catalog import LANDMARKS, NVRTC, RUNTIME_HEADERS, Artifact, row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._errors import ConfigError, NotFoundError, PathfinderError
from cuda_pathfinder._explain.explanation import Explanation, check_release
from cuda_pathfinder._explain.sentences import describe_release
from cuda_pathfinder._model import Candidate, Conflict, Requirement
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._search.strategies import HOME_VARIABLES, from_variables
from cuda_pathfinder._target import strip_quotes
from cuda_pathfinder._tool.fix.advice import Advice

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
        self.advice = Advice(resolver)
        self.release = resolver.release.cuda
        self.decided_by = describe_release(resolver.release)
        self.explanations = {part: Explanation(resolver, Requirement(part)) for part in artifacts}
        self.chosen: dict[Artifact, Candidate] = {}
        self.failed: dict[Artifact, PathfinderError] = {}
        for artifact, explanation in self.explanations.items():
            if explanation.winner:
                self.chosen[artifact] = explanation.winner
            else:
                self.failed[artifact] = explanation.summarise_error()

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
        copies = [copy for copy in self.list_relevant() if copy.artifact.kind != "binary"]
        # The compiler's major is the one that headers and the linker must suit.
        in_step = [copy for copy in copies if copy.cuda and copy.cuda[:1] == self.release[:1]]
        reference = sorted(in_step, key=lambda copy: copy.artifact is not NVRTC)[:1]
        found = [conflict for copy in copies for conflict in find_conflicts(copy, reference)]
        found = [conflict for conflict in found if conflict.kind == "mixed-majors"]
        # Among conflicts of other kinds, fixing that with the newest component fixes them all.
        newest_first = sorted(copies, key=lambda copy: copy.cuda, reverse=True)
        for index, copy in enumerate(newest_first):
            others = find_conflicts(copy, newest_first[:index])
            found += [conflict for conflict in others if conflict.kind != "mixed-majors"]

        firsts: dict[object, Conflict] = {}
        for conflict in found:  # A library's conflict stands for those of its archives and bitcode.
            artifact = conflict.copy.artifact
            is_headers = artifact.kind == "headers"
            key = conflict.kind, artifact.package.pip, is_headers, conflict.copy.install
            firsts.setdefault(key, conflict)
        return list(firsts.values())

    def list_relevant(self) -> Iterator[Candidate]:
        """Yield the essential copies, and the libraries that are pinned or the environment's."""
        for artifact, copy in self.chosen.items():
            is_wanted = copy.origin.strategy == "pin" or copy.origin.own
            if artifact in ESSENTIALS or (is_wanted and artifact.kind == "library"):
                yield copy

    def list_installs(self) -> list[Candidate]:
        """Return one component of each install that the search passes."""
        copies: list[Candidate] = []
        for strategy in self.inventory.order(RUNTIME_HEADERS):
            for artifact in SIGNS_OF_AN_INSTALL:
                copies += self.resolver.filter_usable(
                    self.inventory.copies(artifact, strategy=strategy)
                )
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
        names += HOME_VARIABLES if "CUDA_HOME" in names else ()
        environ = self.target.environ
        return {
            name: list(self._list_under(name))
            for name in names
            if strip_quotes(environ.get(name, ""))
        }

    def _list_under(self, variable: str) -> Iterator[Candidate]:
        for artifact in SIGNS_OF_AN_INSTALL:
            places = from_variables(self.target, artifact, [variable])
            yield from self.resolver.filter_usable(self.inventory.at(places, artifact))
