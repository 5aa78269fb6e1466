"""The facts and the process's commitments: which copies there are, and which are sound."""

from __future__ import annotations

from .._catalog.artifacts import LANDMARKS, RUNTIME_HEADERS, Artifact
from .._catalog.packages import MAJORS, OLDEST_DRIVER
from .._model import Candidate, Commitments, Fault, Need

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .facts import Facts, Probe


class Situation:
    def __init__(self, facts: Facts, process: Commitments, probe: Probe) -> None:
        self.facts = facts
        self.settings = facts.settings
        self.process = process
        self.probe = probe
        self.in_use = [*process.given, *process.loaded]
        # What a loaded library needs, it has.
        self._faults: dict[str, Fault | None] = {
            copy.file: copy.fault or process.refused.get(copy.real) for copy in process.loaded
        }

    def uses(self, copy: Candidate) -> bool:
        return any(each.real == copy.real for each in self.in_use)

    def copies(
        self, artifact: Artifact, major: int | None = None, on_path: bool = True
    ) -> Iterator[Candidate]:
        """A loaded copy comes before every strategy, and a pin before that."""
        if artifact not in self.settings.pins:
            yield from (copy for copy in self.process.loaded if copy.artifact is artifact)
        yield from self.facts.copies(artifact, major=major, on_path=on_path)

    def sound(self, copies: Iterable[Candidate]) -> Iterator[Candidate]:
        return (copy for copy in copies if not self.fault(copy))

    def fault(self, copy: Candidate) -> Fault | None:
        """Its own, or the loader's refusal, or that of something which it cannot do without."""
        if copy.file not in self._faults:
            self._faults[copy.file] = None  # libraries may need each other
            fault = copy.fault or self.process.refused.get(copy.real)
            for need in copy.needs:
                if not (fault or need.optional):
                    fault = self._lack(need, copy)
            self._faults[copy.file] = fault
        return self._faults[copy.file]

    def _lack(self, need: Need, parent: Candidate) -> Fault | None:
        artifact, pin = need.artifact, self.settings.pins.get(need.artifact)
        broken = None
        for copy in self._could_meet(need, parent):
            if not self.fault(copy):
                return None
            broken = broken or copy
        if pin and not any(self.sound(self.copies(artifact))):
            return Fault("empty-pin", parent.file, soname=need.soname, pin=pin)
        is_confined = pin or (self.settings.root and artifact.package.toolkit)
        if not is_confined and self._loader_meets(need, parent):
            return None
        if broken:
            cause = self.fault(broken)
            return Fault("broken-need", parent.file, soname=need.soname, cause=cause, copy=broken)
        return Fault(
            "pinned-away" if pin else "missing-need", parent.file, soname=need.soname, pin=pin
        )

    def _loader_meets(self, need: Need, parent: Candidate) -> bool:
        """With all that it inherits down the chain of links, it may do what a search cannot."""
        if not need.is_linked:
            return False
        loaded = (copy for copy in self.process.loaded if copy.answers_to(need.soname))
        taken = next(loaded, None) or self.facts.loader_gives(need)
        fault = taken and (self.process.refused.get(taken.real) or taken.fault)
        if fault and not fault.soname:  # what it lacks, another link may have brought in by then
            return False
        return self.facts.loads_unaided(parent)

    def _could_meet(self, need: Need, parent: Candidate) -> Iterator[Candidate]:
        artifact = need.artifact
        if artifact not in self.settings.pins:
            if own := self.own_part(need, parent):
                yield own
                return
            beside = self.facts.beside(parent, artifact)
            yield from (copy for copy in beside if copy.answers_to(need.soname))
        yield from (copy for copy in self.copies(artifact) if copy.answers_to(need.soname))

    def own_part(self, need: Need, whole: Candidate) -> Candidate | None:
        """For a part that several builds have under one name: the one beside its library."""
        is_part = whole.artifact.parts == need.artifact.name or whole.artifact is need.artifact
        if not is_part or need.artifact.is_public:
            return None
        homes = whole.directory, whole.real_directory
        for copy in self.facts.beside(whole, need.artifact):
            if copy.directory in homes and copy.answers_to(need.soname):
                return copy
        return None

    def own_copy(self, artifact: Artifact, major: int | None) -> Candidate | None:
        """The environment's: a wheel on sys.path, or else one in the interpreter's conda."""
        for strategy in "site-packages", "conda":
            if strategy in self.facts.order(artifact):
                for copy in self.facts.copies(artifact, strategy=strategy, major=major):
                    fits = not (major and copy.major) or copy.major == major
                    if copy.origin.own and fits and not self.fault(copy):
                        return copy
        return None

    def landmarks(self, strategies: Iterable[str], on_path: bool = True) -> Iterator[Candidate]:
        """The sound copies that show which CUDA releases some strategies offer."""
        for strategy in strategies:
            for artifact in (*LANDMARKS, RUNTIME_HEADERS):
                copies = self.facts.copies(artifact, strategy=strategy, on_path=on_path)
                yield from filter(is_current, self.sound(copies))

    def newest_major_of(self, driver: Candidate, wanted: int) -> int | None:
        """The newest CUDA major, up to `wanted`, that a driver runs. Its name mostly tells."""
        branch = driver.numbers[0] if driver.numbers else 0
        if branch and (wanted in OLDEST_DRIVER or branch <= max(OLDEST_DRIVER.values())):
            runs = [major for major, oldest in OLDEST_DRIVER.items() if branch >= oldest]
            return min(wanted, max(runs, default=MAJORS[0] - 1))
        reported = self.probe.driver_release(driver)
        return min(wanted, reported[0]) if reported else None


def is_current(copy: Candidate) -> bool:
    """Whether its major is known and binds others, unlike the CUDA 6.5 of PhysX on PATH."""
    return copy.cuda >= MAJORS[:1] and not copy.artifact.package.standalone
