"""`load_dependencies`: loads what a package or a binary needs."""

from __future__ import annotations

from .._choice.serving import can_work
from .._errors import LoadError, PathfinderError
from .._finder import Finder
from .._library import Library
from .._model import changed
from .._program import Outcome, Program
from .._report import outcomes as words
from .._report.results import printable
from .._report.sentences import of_fault
from .._search.linkage import Linkage
from .._versions import differ
from .forecast import Forecast, Target


def load_dependencies(finder: Finder, target: Target) -> tuple[Library, ...]:
    with finder.lock:
        while True:  # again only after the loader has refused a file for the first time
            forecast, refusals = Forecast(finder, target), len(finder.refused)
            wanted = _wanted(finder, forecast)
            # A bundled copy is left to its package, whose own paths it may rely on.
            is_bundled = Linkage(forecast.inventory).is_bundled
            picks = [copy for copy in forecast.serving.whole(wanted) if not is_bundled(copy)]
            if finder.preload(picks):
                return tuple(finder.library(copy) for copy in picks if copy.artifact.is_public)
            if len(finder.refused) == refusals:
                fault = next(
                    finder.refused[copy.real] for copy in picks if copy.real in finder.refused
                )
                raise LoadError(printable(f"{fault.file} cannot be used: {of_fault(fault)}"))


def _wanted(finder: Finder, forecast: Forecast) -> list[Outcome]:
    """All but the backends; and of the names that it may open, one for each library."""
    program = forecast.program
    wanted: list[Outcome] = []
    for group, outcomes in forecast.groups:
        if group.is_guess:
            named = outcomes[0]
            is_new = all(each.need.artifact is not named.need.artifact for each in wanted)
            if named.copy and is_new and not differ(group.cuda, program.cuda):
                wanted += outcomes
        elif not group.is_backend:
            _check(finder, program, outcomes)
            if can_work(group, outcomes):
                wanted += outcomes
    return wanted


def _check(finder: Finder, program: Program, outcomes: list[Outcome]) -> None:
    """Raise for the first need that cannot be met, with the trace and the advice of its search."""
    for outcome in outcomes:
        if outcome.copy or outcome.need.optional:
            continue
        through = f" through {words.owner(outcome)}" if words.owner(outcome) else ""
        needs = printable(f"{program.name} needs {words.wanted(outcome)}{through}")
        story = finder.story(changed(outcome.need, by=None))
        error: PathfinderError
        if story.winner:  # it is sound, and yet it will not do for this program
            error = LoadError(printable(words.of_default(outcome)), story.trace())
        else:
            error = story.error()
        raise type(error)(f"{needs}: {error}", error.trace)
