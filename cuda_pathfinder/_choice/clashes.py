"""The rules about pairs: which two components are known not to work together."""

from __future__ import annotations

from .._catalog.artifacts import LINKER
from .._model import Candidate, Clash
from .._versions import older

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def starves(linker: Candidate, feeder: Candidate) -> bool:
    """nvJitLink takes PTX and LTO-IR up to its own minor. Patch levels do not matter."""
    is_such_a_pair = linker.artifact is LINKER and feeder.artifact.feeds_linker
    return is_such_a_pair and linker.major == feeder.major and older(linker.cuda, feeder.cuda)


def linker_too_old(copy: Candidate, other: Candidate) -> Clash | None:
    linker, feeder = (copy, other) if copy.artifact is LINKER else (other, copy)
    return Clash("linker-too-old", linker, feeder) if starves(linker, feeder) else None


def mixed_majors(copy: Candidate, other: Candidate) -> Clash | None:
    if copy.artifact.package.standalone or other.artifact.package.standalone:
        return None
    return Clash("mixed-majors", copy, other) if copy.of_another_major(other) else None


PAIR_RULES = (linker_too_old, mixed_majors)


def clashes(copy: Candidate, others: Iterable[Candidate]) -> list[Clash]:
    """Each way in which a component does not work with one of the others."""
    found = [rule(copy, other) for other in others for rule in PAIR_RULES]
    return [clash for clash in found if clash]
