"""The pipeline: the first candidate in search order that meets the rules. Nothing here loads a library."""

from __future__ import annotations

from .. import _catalog, _versions
from . import rules
from .candidate import Candidate, candidates, majors_differ, sound
from .evidence import major_in_name
from .rules import LINKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from packaging.specifiers import SpecifierSet

    from .._catalog import Artifact
    from .._versions import Version
    from .inventory import Entry, Inventory

    Plan = list[
        tuple[Candidate, "Query"]
    ]  # what to load, in order, each with the question that it answers
    Clashes = list[tuple[Candidate, Candidate | None]]  # None stands for the cuda setting


class Request:
    """A caller's `version` and `cuda`."""

    def __init__(self, specifier: SpecifierSet | None = None, cuda: Version = ()) -> None:
        self.specifier = specifier
        self.cuda = cuda

    def admits(self, version: Version) -> bool:
        """Whether `version` is known to meet the specifier. "13.0" must do so at any patch level."""
        if not self.specifier:
            return True
        ends = [version] if len(version) > 2 else [version, (*version, 99999)]
        return bool(version) and all(_versions.dotted(end) in self.specifier for end in ends)


ANY = Request()


class Search:
    """One look at the machine, and what the process has committed to."""

    def __init__(
        self,
        inventory: Inventory,
        answers: Mapping[Artifact, Candidate],
        given: Sequence[Candidate],
        ask_driver: Callable[[Candidate], Version],
    ) -> None:
        self.inventory = inventory
        self.answers = answers  # earlier answers to plain requests, which stand
        self.given = given  # what has been handed out, and so sets the major
        self.ask_driver = ask_driver
        self._release: tuple[Version, str] | None = None
        self._ahead: dict[tuple[Artifact, Version], Candidate | None] = {}

    @property
    def release(self) -> tuple[Version, str]:
        if self._release is None:
            self._release = rules.decide_release(self)
        return self._release

    def would_choose(self, artifact: Artifact, cuda: Version = ()) -> Candidate | None:
        """The answer to a plain request, or to one for a major."""
        if (artifact, cuda) not in self._ahead:
            self._ahead[artifact, cuda] = Query(
                self, artifact, Request(cuda=cuda) if cuda else ANY
            ).choose()
        return self._ahead[artifact, cuda]

    def load_order(self, library: Candidate, query: Query) -> Plan:
        """The library, after all that it needs."""
        order: dict[Artifact, tuple[Candidate, Query]] = {}
        seen = set()

        def visit(candidate: Candidate, asked: Query) -> None:
            seen.add(candidate.artifact)
            for artifact, soname in candidate.needs:
                need = Query(self, artifact, ANY, candidate, soname)
                copy = None if artifact in seen else need.choose()
                if copy and (soname or not majors_differ(copy, candidate)):
                    visit(copy, need)
            order[candidate.artifact] = candidate, asked

        visit(library, query)
        return list(order.values())

    def committed(self) -> list[Candidate]:
        return [*self.given, *self.inventory.loaded]

    def in_use(self, candidate: Candidate) -> bool:
        return any(copy.real == candidate.real for copy in self.committed())

    def is_own(self, copy: Candidate) -> bool:
        """Whether it was found in the environment that this Python's packages were resolved in."""
        return copy.place.found_via == "site-packages" or copy.place.detail.startswith(
            "this Python's"
        )

    def own_copy(self, like: Candidate) -> Candidate | None:
        order = self.inventory.order(like.artifact)
        for strategy in ("site-packages", "conda"):
            for copy in sound(
                self.inventory.offers(strategy, like.artifact) if strategy in order else ()
            ):
                if self.is_own(copy) and not majors_differ(copy, like):
                    return copy
        return None

    def linkers(self, like: Candidate) -> Iterator[Candidate]:
        """The copies of nvJitLink that the process could still get for a component's major."""
        if len(like.cuda) < 2:
            return
        fixed = [
            copy
            for copy in self.committed()
            if copy.artifact is LINKER and copy.major == like.major
        ]
        if fixed and LINKER not in self.inventory.settings.pins:
            yield fixed[0]
            return
        yield from (
            copy for copy in sound(self.inventory.entries(LINKER)) if copy.major == like.major
        )

    def feeders(self, linker: Candidate, query: Query) -> Iterator[Candidate]:
        """What is in use, and what would be chosen and could be served by another copy of the linker."""
        yield from self.committed()
        if query.parent:
            yield query.parent
        if newer := [
            copy for copy in self.linkers(linker) if _versions.older(linker.cuda, copy.cuda)
        ]:
            cuda = () if linker.cuda[:1] == self.release[0][:1] else linker.cuda[:1]
            for artifact in _catalog.ARTIFACTS:
                feeder = self.would_choose(artifact, cuda) if artifact.feeds_linker else None
                if feeder and not all(rules.starves(copy, feeder) for copy in newer):
                    yield feeder


class Query:
    """One question: an artifact for a caller, or for the library `parent` that needs it."""

    def __init__(
        self,
        search: Search,
        artifact: Artifact,
        request: Request,
        parent: Candidate | None = None,
        soname: str | None = None,
    ) -> None:
        self.search = search
        self.artifact = artifact
        self.request = request
        self.parent = parent
        self.soname = soname
        self.preferences = rules.PREFERENCES
        if artifact.of_driver:
            from .driver import suits_the_kernel

            self.preferences = (suits_the_kernel,)
        elif search.inventory.settings.policy == "first-found":
            self.preferences = ()
        self._earlier: list[Candidate] | None = None

    @property
    def release(self) -> tuple[Version, str]:
        """The release that the answer should belong to, and why."""
        if self.request.cuda:
            return self.request.cuda, "the caller asks for it"
        if (
            self.parent
            and self.parent.cuda
            and self.parent.cuda[:1] != self.search.inventory.settings.cuda[:1]
        ):
            return self.parent.cuda[:1], f"{self.parent.path} is built for it"
        return self.search.release

    @property
    def anchor(self) -> Candidate | None:
        """The component whose install the answer should come from."""
        if self.parent or not self.preferences:
            return None if self.artifact.of_driver else self.parent
        if self.artifact.follows:
            return self.search.would_choose(
                _catalog.lookup(self.artifact.follows), self.request.cuda[:1]
            )
        # A dependency that is in use cannot follow any more, so the library follows it.
        in_use = (
            copy for copy in self.search.committed() if copy.artifact.name in self.artifact.needs
        )
        return next(
            (copy for copy in in_use if copy.artifact.package is self.artifact.package), None
        )

    def earlier(self) -> list[Candidate]:
        """The answer that the process has had already, checked anew unless it is loaded."""
        if self._earlier is None:
            inventory, answer = self.search.inventory, self.search.answers.get(self.artifact)
            if answer and not answer.handle:
                overruled = self.artifact in inventory.settings.pins
                answer = (
                    None
                    if overruled
                    else inventory.candidate(answer.artifact, answer.place, answer.name)
                )
            self._earlier = [answer] if answer else []
        return self._earlier

    def entries(self) -> Iterator[Entry]:
        inventory = self.search.inventory
        yield from self.earlier()
        seen = set()
        for entry in inventory.entries(self.artifact):
            if isinstance(entry, Candidate):
                seen.add(entry.real)
            yield entry
        if self.artifact not in inventory.settings.pins and (anchor := self.anchor):
            companions = inventory.offers(anchor, self.artifact)
            yield from (copy for copy in candidates(companions) if copy.real not in seen)

    def allows(self, candidate: Candidate) -> bool:
        return not any(rule(candidate, self) for rule in rules.REQUIREMENTS)

    def choose(self) -> Candidate | None:
        best, fewest = None, None
        for candidate in self.entries():
            if not isinstance(candidate, Candidate) or not self.allows(candidate):
                continue
            if candidate in self.earlier():
                return candidate
            broken = [bool(rule(candidate, self)) for rule in self.preferences]
            if not any(broken):
                return candidate
            if fewest is None or broken < fewest:
                best, fewest = candidate, broken
        return best

    def plan(self, to_load: bool) -> Plan:
        """The answer, and before it what a load of it would take."""
        winner = self.choose()
        if winner is None:
            return []
        return self.search.load_order(winner, self) if to_load else [(winner, self)]

    def last_resort(self) -> list[str]:
        """The names to try on the loader itself. None if a copy was seen, so that it opens none that was rejected."""
        artifact, inventory = self.artifact, self.search.inventory
        if "system-loader" not in inventory.order(artifact) or any(candidates(self.entries())):
            return []
        names, release = (
            artifact.file_names(inventory.machine.windows),
            () if artifact.of_driver else self.release[0],
        )
        fitting = [
            name
            for name in names
            if not release or major_in_name(artifact, name) in (None, release[0])
        ]
        return fitting if self.request.cuda else list(dict.fromkeys(fitting + names))

    def clashes_in(self, plan: Plan) -> Clashes:
        copies = [copy for copy, _ in plan]
        return [
            (copy, other)
            for at, (copy, asked) in enumerate(plan)
            for other in asked._clashes(copy, copies[:at])
        ]

    def _clashes(
        self, candidate: Candidate, others: Sequence[Candidate]
    ) -> Iterator[Candidate | None]:
        """What is known not to work with the answer: components in use or among `others`; None for the setting."""
        search = self.search
        if self.preferences is not rules.PREFERENCES or self.artifact.kind == "binary":
            return
        for other in (*search.committed(), *others):
            if rules.starves(candidate, other) or rules.starves(other, candidate):
                yield other
        if self.request.cuda or self.parent:
            return
        off_major = rules.one_major(candidate, self)
        # What other code has loaded is its own affair, unless we are the ones who depart from it.
        in_use = (*(search.committed() if off_major else search.given), *others)
        for other in sorted(
            in_use, key=lambda copy: bool(copy.artifact.follows)
        ):  # name nvrtc, not its builtins
            if majors_differ(candidate, other) and not other.orphan:
                yield other
                return
        if off_major and search.inventory.settings.cuda:
            yield None
