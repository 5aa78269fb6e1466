"""One need in its setting: all that a rule may ask while it judges a candidate."""

from __future__ import annotations

from .._catalog.artifacts import ARTIFACTS, LINKER, Artifact, row
from .._model import Candidate, Need, Release
from .clashes import starves

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Protocol

    from .._model import Choice
    from .._versions import Version
    from .situation import Situation

    class Foresight(Protocol):
        """The chooser, as far as a rule may use it."""

        situation: Situation

        @property
        def release(self) -> Release: ...

        def choose(self, need: Need, on_path: bool = True) -> Choice: ...

        def would_choose(
            self, artifact: Artifact, cuda: Version = (), on_path: bool = True
        ) -> Candidate | None: ...


class Question:
    def __init__(
        self, chooser: Foresight, need: Need, parent: Candidate | None = None, on_path: bool = True
    ) -> None:
        self.chooser = chooser
        self.situation = chooser.situation
        self.need = need
        self.artifact = need.artifact
        self.parent = parent  # the library that has the need
        self.on_path = on_path  # whether its own search may touch the entries of PATH
        self._wheels_suffice: bool | None = None

    @property
    def release(self) -> Release:
        """The release that the answer should belong to."""
        parent, setting = self.parent, self.situation.settings.cuda
        if self.need.cuda:
            return Release(self.need.cuda, "caller")
        if parent and parent.cuda and parent.cuda[:1] != setting[:1]:
            return Release(parent.cuda[:1], "parent", parent)
        if majors := self.artifact.majors_with(self.need.soname):
            usual = self.chooser.release
            return usual if usual.cuda[:1] in majors else Release(majors[-1], "caller")
        return self.chooser.release

    @property
    def earlier(self) -> Candidate | None:
        """The answer that the process has had already."""
        return self.situation.process.answers.get(self.artifact)

    @property
    def anchor(self) -> Candidate | None:
        """The component whose install the answer should come from."""
        artifact = self.artifact
        if self.need.unaided:  # a driver is not taken from beside a library
            return None
        if self.parent or self.situation.settings.policy == "first-found" or artifact.of_driver:
            return self.parent
        if artifact.follows:
            return self.would_choose(row(artifact.follows), self.need.cuda[:1])
        # A dependency that is in use cannot follow any more, so the library follows it.
        for copy in self.situation.in_use:
            if copy.artifact.name in artifact.needs and copy.artifact.package is artifact.package:
                return copy
        return None

    def copies(self, major: int | None = None) -> Iterator[Candidate]:
        """The candidates, in order. With `major`, those named for another may be left out."""
        if self.earlier:
            yield self.earlier
        seen = set()
        for copy in self.situation.copies(self.artifact, major, self.on_path):
            seen.add(copy.real)
            yield copy
        if self.artifact not in self.situation.settings.pins and (anchor := self.anchor):
            companions = self.situation.facts.beside(anchor, self.artifact)
            yield from (copy for copy in companions if copy.real not in seen)

    def would_choose(self, artifact: Artifact, cuda: Version = ()) -> Candidate | None:
        """What a later request would get."""
        return self.chooser.would_choose(artifact, cuda, self.looks_along_path)

    def linkers(self, like: Candidate) -> Iterator[Candidate]:
        """The copies of nvJitLink that the process could still get for a component's major."""
        situation = self.situation
        if len(like.cuda) < 2:
            return
        for copy in () if LINKER in situation.settings.pins else situation.in_use:
            if copy.artifact is LINKER and copy.major == like.major:
                yield copy
                return
        copies = situation.copies(LINKER, like.major, self.looks_along_path)
        yield from situation.sound(copy for copy in copies if copy.major == like.major)

    @property
    def looks_along_path(self) -> bool:
        """A dead mount on PATH must not hold up a load that the wheels can serve."""
        if self._wheels_suffice is None:
            self._wheels_suffice = self.on_path and self._can_wheels_serve()
        return self.on_path and not self._wheels_suffice

    def _can_wheels_serve(self) -> bool:
        major = next(iter(self.release.cuda), None)
        own_copy = self.situation.own_copy
        if not own_copy(self.artifact, major):
            return False
        linker = own_copy(LINKER, major)
        feeders = (each for each in ARTIFACTS if each.feeds_linker and each.kind == "library")
        for artifact in feeders if linker else ():
            feeder = own_copy(artifact, major)
            if linker and feeder and starves(linker, feeder):
                return False
        return True
