"""What a find or a load tells its caller: the debug log, the error and the warnings."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from functools import partial
from logging import Logger

from .._errors import CompatibilityWarning, IncompatibleError
from .._model import Resolution
from .._resolve import Resolver
from .._system import is_our_module
from .explanation import Explanation, check_release, describe_step
from .suggestions import explain_conflict

Deferred = Callable[[], None]  # to be called once the finder's lock is free


def announce(
    resolver: Resolver, resolution: Resolution, logger: Logger | None, queued: list[Deferred]
) -> None:
    """Queue the steps for the debug log, and raise if a requirement has no permitted answer."""
    if resolution.answers:
        check_release(resolution.release)
    explanations = [Explanation(resolver, need, resolution) for need in resolution.rejections]
    if logger or resolver.settings.debug:
        for explanation in explanations:
            name = explanation.need.artifact.name
            lines = [f"{name}: {describe_step(step)}" for step in explanation.trace().steps]
            queued.append(partial(_log, lines, logger, resolver.settings.debug))
    for explanation in explanations:
        if explanation.winner is None:
            raise explanation.build_error()
    if forbidden := explanations[0].describe_ban():  # a ban is on the whole resolution
        raise IncompatibleError(forbidden, explanations[0].trace(), setting="policy")


def warn_of_conflicts(
    resolver: Resolver, resolution: Resolution, is_loaded: bool, warned: set[object]
) -> list[Deferred]:
    """Return a warning for each conflict that is not in `warned` yet, and add it there."""
    deferred: list[Deferred] = []
    # A find returns only the answer, so a conflict among its dependencies does not matter yet.
    unused = [] if is_loaded else list(resolution.picks[:-1])
    unused = [copy for copy in unused if not resolver.is_in_use(copy)]
    for conflict in resolution.conflicts:
        is_about_majors = conflict.kind in ("mixed-majors", "against-setting")
        topic = "majors" if is_about_majors else (conflict.kind, conflict.copy.real_path)
        if topic in warned or conflict.copy in unused or conflict.other in unused:
            continue
        warned.add(topic)
        deferred.append(partial(_warn, explain_conflict(resolver, conflict)))
    return deferred


def _log(lines: list[str], logger: Logger | None, to_stderr: bool) -> None:
    for text in lines:
        if logger:
            logger.debug("%s", text)
        if to_stderr and sys.stderr:
            print(f"cuda_pathfinder: {text}", file=sys.stderr)


def _warn(message: str) -> None:
    """Issue a warning that points to the line that called this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and is_our_module(frame.f_globals.get("__package__")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, CompatibilityWarning, stacklevel=level)
