"""What a search has to say before anything is loaded: its log, its warnings, or its error."""

from __future__ import annotations

import sys
import warnings

from ._errors import CompatibilityWarning, IncompatibleError
from ._search.advice import clash
from ._search.trace import failure, line, printable, trace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from logging import Logger

    from ._search import Query
    from ._search.candidate import Candidate


def announce(
    query: Query,
    winner: Candidate | None,
    clashes: list[tuple[Candidate, Candidate | None]],
    logger: Logger | None,
    warned: set[object],
) -> None:
    settings, name = query.search.inventory.settings, query.artifact.name
    for step in trace(query, winner).steps if logger or settings.debug else ():
        if logger:
            logger.debug("%s: %s", name, line(step))
        if settings.debug and sys.stderr:
            print(f"cuda_pathfinder: {name}: {line(step)}", file=sys.stderr)
    if winner is None:
        raise failure(query)
    for candidate, other in clashes:
        key, message, fix = clash(query.search, candidate, other)
        message = printable(message) + (f". To fix it: {fix}" if fix else "")
        if settings.policy == "strict":
            raise IncompatibleError(message, trace(query, winner))
        if key not in warned:
            warnings.warn(message, CompatibilityWarning, stacklevel=_frames_of_ours())
            warned.add(key)


def _frames_of_ours() -> int:
    """The stack level at which a warning names the caller's line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    return level
