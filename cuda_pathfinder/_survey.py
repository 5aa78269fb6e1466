"""The answer for many components at once, from one look at the machine. It commits the process to nothing."""

from __future__ import annotations

from . import _catalog
from ._errors import ConfigError, NotFoundError, PathfinderError
from ._machine import tidy
from ._search import ANY, Query, advice, rules
from ._search.candidate import majors_differ, sound
from ._search.rules import HEADERS
from ._search.strategies import HOME_VARIABLES, LANDMARKS, from_variables
from ._search.trace import summary
from ._versions import differ

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._catalog import Artifact
    from ._search import Search
    from ._search.candidate import Candidate

# What compiling and running a kernel takes. Reports name these even when they are missing.
ESSENTIALS = (
    *map(_catalog.lookup, ("cuda", "nvml", "cudart", "nvrtc", "nvvm", "nvJitLink")),
    HEADERS,
    _catalog.lookup("cccl", "headers"),
    _catalog.lookup("nvcc", "binary"),
    _catalog.lookup("cudadevrt", "static"),
    _catalog.lookup("device", "bitcode"),
)
SIGNS_OF_AN_INSTALL = (*LANDMARKS, *(row for row in ESSENTIALS if row.kind != "library"))


class Survey:
    def __init__(self, search: Search, artifacts: Iterable[Artifact] = _catalog.ARTIFACTS) -> None:
        self.search = search
        self.chosen: dict[Artifact, Candidate] = {}
        self.failed: dict[Artifact, tuple[type[PathfinderError], str]] = {}
        self.release, self.decided_by = search.release
        for artifact in artifacts:
            try:
                if winner := search.would_choose(artifact):
                    self.chosen[artifact] = winner
                else:
                    self.failed[artifact] = summary(Query(search, artifact, ANY))
            except ConfigError as error:
                self.failed[artifact] = ConfigError, str(error)

    def get(self, name: str, kind: str = "library") -> Candidate | None:
        return self.chosen.get(_catalog.lookup(name, kind))

    def broken(self) -> dict[Artifact, str]:
        return {
            artifact: reason
            for artifact, (error, reason) in self.failed.items()
            if error is not NotFoundError
        }

    def wrong_settings(self) -> list[str]:
        return [reason for error, reason in self.failed.values() if error is ConfigError]

    def clashes(self) -> list[tuple[Candidate, Candidate, str, str | None]]:
        """Each component at fault, the one that it does not work with, what is wrong, and the fix."""
        copies = [
            copy
            for copy in self.chosen.values()
            if copy.artifact.kind != "binary" and self._matters(copy)
        ]
        # The compiler's major is the one that headers and the linker must suit.
        in_step = [copy for copy in copies if copy.cuda[:1] == self.release[:1] and copy.cuda]
        reference = next(
            (copy for copy in in_step if copy.artifact.name == "nvrtc"),
            in_step[0] if in_step else None,
        )
        pairs = [
            (copy, reference) for copy in copies if reference and majors_differ(copy, reference)
        ]
        linker = self.get("nvJitLink")
        if linker and (feeders := [copy for copy in copies if rules.starves(linker, copy)]):
            pairs.append((linker, max(feeders, key=lambda copy: copy.cuda)))
        # One line for each package: its library stands for its archives and bitcode.
        firsts: dict[object, tuple[Candidate, Candidate]] = {}
        for copy, other in pairs:
            row = copy.artifact
            key = row.package.pip, row.kind == "headers", copy.install, majors_differ(copy, other)
            firsts.setdefault(key, (copy, other))
        return [
            (copy, other, *advice.clash(self.search, copy, other)[1:])
            for copy, other in firsts.values()
        ]

    def against_the_setting(self) -> list[str]:
        """What would be used although it is not of the release that the cuda setting asks for."""
        release = self.search.inventory.settings.cuda
        copies = [
            copy
            for copy in self.chosen.values()
            if copy.artifact.kind == "library" and self._matters(copy)
        ]
        return [
            advice.clash(self.search, copy, None)[1]
            for copy in copies
            if differ(copy.cuda, release)
        ]

    def _matters(self, copy: Candidate) -> bool:
        """A library that the machine merely has somewhere clashes with nothing until a program asks for it."""
        wanted = copy.place.found_via == "pin" or self.search.is_own(copy)
        return copy.artifact in ESSENTIALS or (wanted and copy.artifact.kind == "library")

    def installs(self) -> list[Candidate]:
        """One component of each install that the search passes, standing for it."""
        inventory = self.search.inventory
        order = inventory.order(HEADERS)
        copies = [
            copy
            for strategy in order
            for row in SIGNS_OF_AN_INSTALL
            for copy in sound(inventory.offers(strategy, row))
        ]
        copies += [copy for copy in self.chosen.values() if copy.artifact.package.toolkit]
        firsts: dict[tuple[str, int | None], Candidate] = {}
        for copy in sorted(copies, key=lambda copy: not copy.cuda):
            undated = copy.artifact.kind != "binary" and not any(
                root == copy.install for root, _ in firsts
            )
            if copy.cuda or undated:  # a lone program may be a wrapper script
                firsts.setdefault((copy.install, copy.major), copy)
        return list(firsts.values())

    def variables(self) -> dict[str, list[Candidate]]:
        """What each of CUDA_HOME and its kin holds, where it is set and searched. The one that wins comes first."""
        inventory = self.search.inventory
        strategies = [name for name in inventory.order(HEADERS) if name in HOME_VARIABLES]
        names = dict.fromkeys(
            [*strategies, *HOME_VARIABLES] if "CUDA_HOME" in strategies else strategies
        )
        return {
            name: [
                copy
                for row in SIGNS_OF_AN_INSTALL
                for copy in sound(inventory.judge(from_variables(inventory, row, [name]), row))
            ]
            for name in names
            if tidy(inventory.machine.environ.get(name, ""))
        }

    def disagreement(self) -> str | None:
        """Which variable won, where several are good and differ."""
        good = {name: copies[0].install for name, copies in self.variables().items() if copies}
        if len(set(good.values())) < 2:
            return None
        (winner, root), *others = good.items()
        losers = " and ".join(f"{name} ({other})" for name, other in others if other != root)
        return f"{winner} ({root}) wins over {losers}"
