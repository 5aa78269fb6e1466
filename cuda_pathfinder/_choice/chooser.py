"""Applies the rules: each need gets the first candidate that meets them, and then its own needs."""

from __future__ import annotations

from .._catalog.artifacts import ARTIFACTS, PARTS, Artifact
from .._model import Candidate, Choice, Clash, Need, Objection, Release, changed
from . import major, rules
from .clashes import clashes
from .question import Question
from .rules import PREFERENCES, REQUIREMENTS, first_objection
from .situation import Situation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._versions import Version

    Rejections = list[tuple[Candidate, Objection]]


class Chooser:
    def __init__(self, situation: Situation, release: Release | None = None) -> None:
        self.situation = situation
        self._release = release
        self._foreseen: dict[tuple[Artifact, Version, bool], Candidate | None] = {}

    @property
    def release(self) -> Release:
        """The process's, which is decided when a rule first asks."""
        if self._release is None:
            self._release = major.decide(self)
        return self._release

    def would_choose(
        self, artifact: Artifact, cuda: Version = (), on_path: bool = True
    ) -> Candidate | None:
        """The answer to a plain request, or to one for a release."""
        key = artifact, cuda, on_path
        if key not in self._foreseen:
            question = Question(self, Need(artifact, cuda=cuda), on_path=on_path)
            self._foreseen[key] = best(question, [])
        return self._foreseen[key]

    def choose(self, need: Need, on_path: bool = True) -> Choice:
        question = Question(self, need, on_path=on_path)
        rejections: Rejections = []
        picks: dict[str, tuple[Candidate, Question]] = {}
        if answer := best(question, rejections):
            self._pick(answer, question, picks, set())
        copies = [copy for copy, _ in picks.values()]
        found: list[Clash] = []
        for index, (copy, asked) in enumerate(picks.values()):
            found += self._clashes(copy, asked, copies[:index])
        answers = {need: answer} if answer else {}
        return Choice(self._release, answers, copies, {need: rejections}, found)

    def choose_all(self, needs: Sequence[Need]) -> Choice:
        """One major for all. They go in the catalogue's order, so that theirs cannot matter."""
        situation = self.situation
        release = major.decide(self, lambda each: self._has_all(needs, each))
        answers: dict[Need, Candidate] = {}
        rejections: dict[Need, Sequence[tuple[Candidate, Objection]]] = {}
        picks: dict[str, Candidate] = {}
        found: list[Clash] = []
        rows = [*ARTIFACTS, *PARTS.values()]
        for need in sorted(needs, key=lambda need: rows.index(need.artifact)):
            choice = Chooser(situation, release).choose(need)
            answers.update(choice.answers)
            rejections.update(choice.rejections)
            found += choice.clashes
            for copy in choice.picks:
                picks.setdefault(copy.real, copy)
            # The next one is chosen as if this one were loaded.
            process = situation.process
            process = changed(
                process,
                given=[*process.given, *choice.answers.values()],
                loaded=[*process.loaded, *choice.picks],
            )
            situation = Situation(situation.facts, process, situation.probe)
        return Choice(release, answers, list(picks.values()), rejections, found)

    def names_to_try(self, need: Need, windows: bool) -> list[str]:
        """For a need of which no copy was seen: the names to ask the loader itself for."""
        artifact = need.artifact
        if need.soname:
            return [need.soname]
        names = artifact.file_names(windows)
        wanted = () if artifact.of_driver else Question(self, need).release.cuda[:1]
        fitting = [name for name in names if artifact.major_in(name) in (None, *wanted)]
        return fitting if need.cuda and wanted else list(dict.fromkeys(fitting + names))

    def _has_all(self, needs: Sequence[Need], wanted: int) -> bool:
        situation = self.situation
        artifacts = [need.artifact for need in needs if not need.artifact.of_driver]
        wheels_suffice = any(
            all(situation.own_copy(artifact, each) for artifact in artifacts)
            for each in set(situation.facts.wheel_majors())
        )
        for artifact in artifacts:
            copies = situation.sound(situation.copies(artifact, wanted, not wheels_suffice))
            if not any(copy.major in (wanted, None) for copy in copies):
                return False
        return True

    def _pick(
        self,
        copy: Candidate,
        question: Question,
        picks: dict[str, tuple[Candidate, Question]],
        seen: set[object],
    ) -> None:
        """Add a library to the picks, after all that it needs."""
        seen.add(_slot(copy.artifact, copy.soname))
        for need in copy.needs:
            if _slot(need.artifact, need.soname) in seen:
                continue
            on_path = not (need.optional and copy.origin.own)
            asked = Question(self, need, copy, on_path)
            needed = step_in(asked) if need.unaided else best(asked, [])
            if needed and (need.soname or not needed.of_another_major(copy)):
                self._pick(needed, asked, picks, seen)
        picks[copy.real] = copy, question

    def _clashes(
        self, copy: Candidate, question: Question, earlier: list[Candidate]
    ) -> list[Clash]:
        """What a pick does not work with, among what is in use and the picks before it."""
        situation, need = self.situation, question.need
        if rules.preferences(question) is not PREFERENCES or need.artifact.kind == "binary":
            return []
        found = clashes(copy, [*situation.in_use, *earlier])
        kept = [clash for clash in found if clash.kind != "mixed-majors"]
        if need.cuda or need.soname or question.parent:  # its major is not ours to choose
            return kept

        # What other code has loaded is its own affair, unless we are the ones who depart from it.
        departs = rules.one_major(copy, question)
        ours = [*(situation.in_use if departs else situation.process.given), *earlier]
        given, orphans = situation.process.given, situation.process.orphans
        ours = [each for each in ours if each in given or each.real not in orphans]
        ours.sort(key=lambda each: bool(each.artifact.follows))  # name nvrtc, not its builtins
        for clash in clashes(copy, ours):
            if clash.kind == "mixed-majors":
                return [*kept, clash]
        if departs and situation.settings.cuda:
            kept.append(Clash("against-setting", copy))
        return kept


def _slot(artifact: Artifact, soname: str) -> object:
    """A load takes one copy of each library, and one of each of a family of parts."""
    return artifact if artifact.is_public else soname.lower()


def best(
    question: Question, rejections: Rejections, also: tuple[rules.Rule, ...] = ()
) -> Candidate | None:
    """The first candidate that meets every rule, or else the one that gives up the least."""
    preferences = rules.preferences(question)
    # A file that is named for another major can only win if no other is left, so it is not read.
    wanted = question.release.cuda[:1] if preferences is PREFERENCES else ()
    for named_for in (*wanted, None):
        rejections.clear()
        allowed = []
        for copy in question.copies(named_for):
            if objection := first_objection(REQUIREMENTS + also, copy, question):
                rejections.append((copy, objection))
            elif copy is question.earlier or not first_objection(preferences, copy, question):
                return copy
            else:
                allowed.append(copy)

    def given_up(copy: Candidate) -> list[bool]:
        return [bool(rule(copy, question)) for rule in preferences]

    return min(allowed, key=given_up, default=None)


def step_in(question: Question) -> Candidate | None:
    """The copy to load first, where the loader would find nothing or a copy that is worse."""
    situation, need = question.situation, question.need
    if any(copy.artifact is need.artifact for copy in situation.process.loaded):
        return None
    default = situation.facts.loader_gives(need)
    all_rules = REQUIREMENTS + rules.preferences(question)
    is_pinned = need.artifact in situation.settings.pins
    if default and not is_pinned and not first_objection(all_rules, default, question):
        return None
    better = best(question, [])
    if better is None or (default and default.real == better.real):
        return None
    return better
