"""For an explanation: what speaks against each copy, the ones after the winner too."""

from __future__ import annotations

from .._model import Candidate, Objection
from . import rules
from .question import Question

# These hold whatever else was found. The others only rank one copy against another.
ABSOLUTE = (rules.usable, rules.requested, rules.driver_runs_the_release, rules.one_major)


def given_up(winner: Candidate, question: Question) -> list[Objection]:
    objections = [rule(winner, question) for rule in rules.preferences(question)]
    return [objection for objection in objections if objection]


def against(
    copy: Candidate, question: Question, winner: Candidate | None, after_winner: bool
) -> Objection | None:
    """The most telling objection to a copy that was not chosen, or None if it would have done."""
    preferences = rules.preferences(question) if winner else ()
    vaguest_last = sorted(preferences, key=lambda rule: rule is rules.known_major)
    # A copy that was never the better one is told by its own faults, not by the winner's being
    # loaded. Asking a driver would load it, which is for the winner alone.
    order = [rules.usable, rules.requested, rules.of_its_librarys_build]
    if copy.numbers or not winner:
        order.append(rules.driver_runs_the_release)
    for rule in (*order, *vaguest_last, rules.only_copy_of_its_soname):
        objection = rule(copy, question)
        winner_breaks_it = objection and winner and rule in preferences and rule(winner, question)
        if objection and not winner_breaks_it:
            return None if after_winner and rule not in ABSOLUTE else objection
    return None
