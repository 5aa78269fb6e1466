"""For a program that asks the loader and not us: where to step in, and with which copy.

The rules here are fewer than those of a load. They object only to what is known to fail, since a
program that works must get the same files with us as without.
"""

from __future__ import annotations

from .._catalog.artifacts import DRIVER
from .._model import Candidate, Need, Objection, Release, changed
from .._program import Group, Outcome, Program
from .._versions import older
from . import rules
from .chooser import Chooser, best
from .question import Question
from .situation import Situation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from .facts import Linkage


class Serving:
    """One process of a program. What one group has brought in is there for the next.

    A wheel's copy is taken to have the symbols that it is asked for, unless `thorough`.
    """

    def __init__(self, situation: Situation, linkage: Linkage, *, thorough: bool) -> None:
        self._situation = situation
        self._linkage = linkage
        self._thorough = thorough
        self._has_finder = False
        self._settled: dict[str, Outcome] = {}  # by soname, in lower case

    def of_program(self, program: Program) -> list[tuple[Group, list[Outcome]]]:
        for group in program.after.groups if program.after else ():
            self.outcomes(group)
        self._has_finder = program.has_finder
        return [(group, self.outcomes(group)) for group in program.groups]

    def outcomes(self, group: Group) -> list[Outcome]:
        """For each need, and then for the needs of the copies that they get, as the loader goes."""
        release = Release(group.cuda, "caller") if group.cuda else None
        chooser = Chooser(self._situation, release)
        found: dict[Outcome, None] = {}
        queue: list[tuple[Need, Candidate | None]] = []
        if group.library:
            queue += [(need, group.library) for need in _sure_needs(group.library)]
        queue += [(need, None) for need in group.needs]
        visited = set()
        for need, parent in queue:
            outcome = self._outcome(Question(chooser, need, parent), group.owner)
            found[outcome] = None
            copy = outcome.copy
            if copy and copy.real not in visited:
                visited.add(copy.real)
                queue += [(each, copy) for each in _sure_needs(copy, need.optional, need.seldom)]
        return list(found)

    def _outcome(self, question: Question, owner: str) -> Outcome:
        need, key = question.need, question.need.soname.lower() or question.artifact.name
        earlier = self._settled.get(key)
        if earlier and earlier.copy and not self._objection(earlier.copy, question):
            if not _counts_for_more(need, earlier.need):
                return earlier
            outcome = changed(earlier, need=need, parent=question.parent)
        else:
            default = earlier.default if earlier and earlier.is_fine else self._default(question)
            objection = self._objection(default, question) if default else None
            if default is None:
                rescue = self._carried(question, owner) or self._rescue(question)
            elif objection and self._can_displace(default):
                rescue = self._rescue(question)
            else:
                rescue = None
            outcome = Outcome(need, default, objection, rescue, question.parent)
        self._settled[key] = outcome
        return outcome

    def _default(self, question: Question) -> Candidate | None:
        """What the program gets without us."""
        need, situation = question.need, self._situation
        for copy in situation.process.loaded:
            if need.soname and copy.answers_to(need.soname):
                return copy
        if self._has_finder and not question.parent and need.artifact is not DRIVER:
            return best(question, [])
        return next(self._stray_parts(question), None) or situation.facts.loader_gives(need)

    def _stray_parts(self, question: Question) -> Iterator[Candidate]:
        """Other builds' copies of a part. Parts open each other, and each has paths of its own."""
        need, whole, situation = question.need, question.parent, self._situation
        own = whole and situation.own_part(need, whole)
        if not (whole and own):
            return
        siblings = [situation.own_part(each, whole) for each in whole.needs]
        for opener in need.by, *(each.binary for each in siblings if each):
            copy = situation.facts.loader_gives(changed(need, by=opener))
            if copy and copy.real != own.real:
                yield copy

    def _objection(self, copy: Candidate, question: Question) -> Objection | None:
        need = question.need
        # A library of another name may well be meant to stand in, as a driver for shared GPUs is.
        if copy.fault and copy.fault.code != "other-library":
            return Objection("unusable", fault=copy.fault)
        if copy.artifact.of_driver:
            return rules.first_objection(rules.DRIVER_PREFERENCES, copy, question)
        if older(copy.numbers, need.oldest):
            return Objection("older-than-required")
        if (whole := question.parent) and _is_worse_part(copy, question):
            return Objection("other-build", whole)
        if self._thorough or not copy.in_wheel:
            for symbol in self._linkage.lacking(need, copy):
                return Objection("lacks-symbol", symbol=symbol)
        return None

    def _carried(self, question: Question, owner: str) -> Candidate | None:
        """A package may load a copy of its own by path: beforehand, or once the name has failed."""
        need = question.need
        if need.artifact.of_driver:
            return None
        copy = self._linkage.carried(need, owner)
        is_sound = copy and not (self._situation.fault(copy) or self._objection(copy, question))
        return copy if is_sound else None

    def _can_displace(self, default: Candidate) -> bool:
        is_too_late = default in self._situation.process.loaded
        return not (is_too_late or self._linkage.is_bundled(default))

    def _rescue(self, question: Question) -> Candidate | None:
        question.on_path = not question.need.optional  # a dead mount there would stop the program
        return best(question, [], also=(self._objection,))

    def picks(self, outcomes: Sequence[Outcome]) -> list[Candidate]:
        """The least that must be loaded first, in order."""
        rescued = [each for each in outcomes if each.rescue and not each.need.seldom]
        # What is seldom used comes along only where the libraries are out of sight anyway.
        if any(each.default is None and not each.need.artifact.of_driver for each in rescued):
            rescued += [each for each in outcomes if each.rescue and not each.parent]
        # A wrong copy is headed off, unless it is a part that ordinary work never opens. A healthy
        # machine has that wherever a toolkit's CUPTI is in the loader's cache beside torch's.
        wrong = [each for each in outcomes if each.rescue and each.default]
        rescued += [each for each in wrong if not each.need.artifact.seldom_opened]
        return self._in_load_order(rescued)

    def whole(self, outcomes: Sequence[Outcome]) -> list[Candidate]:
        """All that an ordinary program gets, with our help or without, in order."""
        return self._in_load_order(each for each in outcomes if not each.need.seldom)

    def _in_load_order(self, outcomes: Iterable[Outcome]) -> list[Candidate]:
        """Their copies, each after what it links to, and the driver before all.

        A library that is loaded by its path inherits no RPATH, so it cannot be left to the loader.
        """
        order: dict[str, Candidate] = {}
        seen = set()

        def visit(copy: Candidate) -> None:
            seen.add(copy.real)
            for need in copy.needs:
                settled = self._settled.get(need.soname.lower())
                if need.is_linked and settled and settled.copy and settled.copy.real not in seen:
                    visit(settled.copy)
            order[copy.real] = copy

        copies = [outcome.copy for outcome in outcomes if outcome.copy]
        for copy in sorted(copies, key=lambda copy: copy.artifact is not DRIVER):
            if copy.real not in seen:
                visit(copy)
        return list(order.values())


def can_work(group: Group, outcomes: Sequence[Outcome]) -> bool:
    """Whether, with our help, the group gets all that it cannot do without."""
    drivers = [each for each in outcomes if each.need.artifact is DRIVER]
    if group.is_for_the_gpu and not any(each.copy for each in drivers):
        return False
    return all(each.copy or each.need.optional for each in outcomes)


def _counts_for_more(need: Need, other: Need) -> bool:
    return (other.optional and not need.optional) or (other.seldom and not need.seldom)


def _sure_needs(copy: Candidate, optional: bool = False, seldom: bool = False) -> Iterator[Need]:
    """A library's links, its parts and the driver. What else it may open is left to it."""
    for need in copy.needs:
        is_seldom = seldom or need.artifact.seldom_opened
        if need.soname:
            yield changed(need, optional=optional or need.optional or is_seldom, seldom=is_seldom)


def _is_worse_part(copy: Candidate, question: Question) -> bool:
    """A library works with the parts of a newer build, and reports that build's version."""
    whole = question.parent
    own = whole and question.situation.own_part(question.need, whole)
    if not (whole and own) or own.real == copy.real:
        return False
    is_known = bool(copy.numbers and whole.numbers)
    return not is_known or older(copy.numbers, whole.numbers) or copy.of_another_major(whole)
