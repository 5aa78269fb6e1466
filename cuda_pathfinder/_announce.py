"""What a search has to say: its steps, its warnings, or its error."""

from __future__ import annotations

import sys
import warnings

from ._errors import CompatibilityWarning, IncompatibleError
from ._search import ANY
from ._search.advice import clash, with_fix
from ._search.trace import failure, line, printable, trace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from logging import Logger

    from ._records import Trace
    from ._search import Clashes, Plan, Query


def explain(query: Query) -> Trace:
    plan = query.plan(to_load=False)
    if not plan and query.artifact in query.search.inventory.settings.pins and query.request is ANY:
        raise failure(query)
    return trace(query, plan[-1][0] if plan else None, _forbidden(query, query.clashes_in(plan)))


def announce(
    query: Query,
    plan: Plan,
    clashes: Clashes,
    logger: Logger | None,
    afterwards: list[Callable[[], None]],
) -> None:
    """Before anything is loaded: tell the steps to whoever listens, and raise if there is no answer."""
    name, forbidden = query.artifact.name, _forbidden(query, clashes)
    debug = query.search.inventory.settings.debug and sys.stderr
    if logger or debug or forbidden:
        told = trace(query, plan[-1][0] if plan else None, forbidden)
        if logger:
            afterwards.append(lambda: _log(logger, name, told))
        for step in told.steps if debug else ():
            print(f"cuda_pathfinder: {name}: {line(step)}", file=sys.stderr)
        if forbidden:
            raise IncompatibleError(forbidden, told)
    if not plan:
        raise failure(query)


def _log(logger: Logger, name: str, told: Trace) -> None:
    for step in told.steps:
        logger.debug("%s: %s", name, line(step))


def _forbidden(query: Query, clashes: Clashes) -> str | None:
    if not clashes or query.search.inventory.settings.policy != "strict":
        return None
    _, message = next(_messages(query, clashes))
    return message


def _messages(query: Query, clashes: Clashes) -> Iterator[tuple[object, str]]:
    for candidate, other in clashes:
        key, message, fix = clash(query.search, candidate, other)
        yield key, with_fix(printable(message), fix)


def warnings_of(
    query: Query, clashes: Clashes, warned: set[object]
) -> Iterator[Callable[[], None]]:
    """One for each clash that the process has not been told of."""
    for key, message in _messages(query, clashes):
        if key not in warned:
            warned.add(key)
            yield _warning(message)


def _warning(message: str) -> Callable[[], None]:
    def warn() -> None:
        level, frame = 1, sys._getframe()
        while (
            frame.f_back
            and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__
        ):
            level, frame = level + 1, frame.f_back  # up to the caller's line
        warnings.warn(message, CompatibilityWarning, stacklevel=level)

    return warn
