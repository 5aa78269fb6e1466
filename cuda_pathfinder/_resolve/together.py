"""Resolves several requirements at once, for `load_all`."""

from __future__ import annotations

from .._catalog import LIBRARIES, PARTS
from .._model import Candidate, Conflict, Rejection, Requirement, Resolution, replace
from . import Resolver
from .major import decide_major


def resolve_together(resolver: Resolver, needs: list[Requirement]) -> Resolution:
    """Resolve several requirements to one CUDA major.

    They are resolved in the catalogue's order, so that the caller's order cannot matter.
    """
    release = decide_major(resolver, lambda major: _has_all(resolver, needs, major))
    answers: dict[Requirement, Candidate] = {}
    rejections: dict[Requirement, list[tuple[Candidate, Rejection]]] = {}
    picks: dict[str, Candidate] = {}
    conflicts: list[Conflict] = []
    process, rows = resolver.process, [*LIBRARIES, *PARTS.values()]
    for need in sorted(needs, key=lambda need: rows.index(need.artifact)):
        resolution = Resolver(resolver.inventory, process, release).resolve(need)
        answers.update(resolution.answers)
        rejections[need] = list(resolution.rejections[need])
        conflicts += resolution.conflicts
        for copy in resolution.picks:
            picks.setdefault(copy.real_path, copy)
        # The next one is resolved as if this one were loaded.
        given = [*process.given, *resolution.answers.values()]
        process = replace(process, given=given, loaded=[*process.loaded, *resolution.picks])
    return Resolution(release, answers, list(picks.values()), rejections, conflicts)


def _has_all(resolver: Resolver, needs: list[Requirement], major: int) -> bool:
    """Return whether a major has a usable copy for every requirement."""
    artifacts = [need.artifact for need in needs if not need.artifact.is_part_of_driver]
    wheels_suffice = any(
        all(resolver.find_own_copy(artifact, wheel_major) for artifact in artifacts)
        for wheel_major in set(resolver.target.distributions.wheel_majors())
    )
    for artifact in artifacts:
        copies = resolver.filter_usable(resolver.copies(artifact, major, not wheels_suffice))
        if not any(copy.major in (major, None) for copy in copies):
            return False
    return True
