"""A search, told: its steps, and the error for one that has failed."""

from __future__ import annotations

import os

from .._errors import ConfigError, IncompatibleError, LoadError, NotFoundError, PathfinderError
from .._records import Step, Trace
from .._versions import dotted
from . import advice, rules
from .candidate import Candidate, Place, candidates

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Query
    from .installs import Disk


def trace(query: Query, winner: Candidate | None, forbidden: str | None = None) -> Trace:
    """Every place and every candidate, the ones after the winner too. `forbidden` is the strict policy's objection."""
    entries = list(query.entries())
    # An earlier answer, or a library that we loaded, comes first. Tell it where its strategy finds it.
    routes = {_route(entry): entry for entry in candidates(entries)}
    steps, after_winner = [], False
    for entry in entries:
        if isinstance(entry, tuple):
            steps.append(Step(*entry))
        elif isinstance(entry, Place):
            steps.append(_miss(entry, query.search.inventory.disk))
        elif routes[_route(entry)] is entry:
            chosen = winner is not None and _route(entry) == _route(winner)
            verdict, reason = _verdict(entry, query, winner, chosen, after_winner)
            if chosen and forbidden:
                verdict, reason = "rejected", f"the strict policy forbids it: {forbidden}"
            steps.append(Step(entry.place.found_via, entry.path, verdict, reason))
            after_winner |= chosen
    return Trace(winner.found() if winner and not forbidden else None, tuple(dict.fromkeys(steps)))


def _miss(place: Place, disk: Disk) -> Step:
    if disk.identity(place.directory) and not os.access(place.directory, os.X_OK):
        disk.names(place.directory)  # for the reason
    if reason := disk.unreadable.get(disk.identity(place.directory)):
        return Step(place.found_via, place.directory, "skipped", f"unreadable: {reason}")
    what = "not there" if disk.identity(place.directory) else "no such directory"
    return Step(
        place.found_via,
        place.directory,
        "absent",
        f"{what} ({place.detail})" if place.detail else what,
    )


def _route(candidate: Candidate) -> tuple[str, str]:
    return candidate.place.found_via, candidate.path


def _verdict(
    candidate: Candidate, query: Query, winner: Candidate | None, chosen: bool, after_winner: bool
) -> tuple[str, str]:
    if chosen and winner:
        given_up = [reason for rule in query.preferences if (reason := rule(winner, query))]
        return "chosen", "; although: ".join([winner.found().detail, *given_up])
    if winner and candidate.real == winner.real and (after_winner or query.earlier()):
        return "shadowed", "the same file as the chosen one"
    # A copy that was never better than the winner is told by its own faults, not by the winner's being loaded.
    preferences = sorted(
        query.preferences if winner else (), key=lambda rule: rule is rules.known_major
    )  # the vaguest
    order = (*rules.REQUIREMENTS[:2], *preferences, *rules.REQUIREMENTS[2:])
    for rule in order:
        if (reason := rule(candidate, query)) and not (
            winner and rule in query.preferences and rule(winner, query)
        ):
            if after_winner and rule not in (rules.usable, rules.requested, rules.one_major):
                break
            return "rejected", reason
    version = f"version {candidate.version}, " if candidate.version else ""
    return (
        "shadowed",
        f"{version}{'later in the order' if after_winner else 'another was handed out before'}",
    )


def summary(query: Query) -> tuple[type[PathfinderError], str]:
    """The kind of failure, and its one line."""
    artifact, settings = query.artifact, query.search.inventory.settings
    copies = list(candidates(query.entries()))
    name = artifact.name if artifact.kind == "library" else f"{artifact.name} ({artifact.kind})"
    if any(not copy.problem for copy in copies):
        request = query.request
        wanted = [f"version {request.specifier}"] * bool(request.specifier) + [
            f"CUDA {dotted(request.cuda)}"
        ] * bool(request.cuda)
        return (
            IncompatibleError,
            f"no copy of {name} that can be used meets {' and '.join(wanted) or 'the policy'}",
        )
    problem = f"{copies[0].path}: {copies[0].problem}" if copies else ""
    if artifact in settings.pins:
        value, setting = settings.pins[artifact]
        why = problem or f"use the path of {artifact.name}'s file, or of its directory"
        return ConfigError, f"{setting} is {value!r}, which gives no usable {name}: {why}"
    if copies:
        return LoadError, f"{name} is installed but broken: {problem}"
    return NotFoundError, f"{name} was not found"


def failure(query: Query) -> PathfinderError:
    kind, headline = summary(query)
    told = trace(query, None)
    lines = [printable(headline), "Tried:", *(f"  {line(step)}" for step in told.steps)]
    if fix := kind is not ConfigError and advice.for_failure(query):
        lines.append(fix)
    return kind("\n".join(lines), told)


def line(step: Step) -> str:
    return printable(
        f"{step.strategy}: {step.verdict}: {f'{step.path}: ' if step.path else ''}{step.reason}"
    )


def printable(text: str) -> str:
    """Control characters and undecodable bytes as escapes, so that a file name cannot drive a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )
