"""What someone may have meant by a name that is not in the catalogue."""

from __future__ import annotations

from .._errors import UnknownNameError
from . import ARTIFACTS, BY_NAME, KINDS, key_of


def kinds_of(name: object) -> list[str]:
    """The likeliest first: nvcc is a program, although a header set has its name too."""
    kinds = [kind for kind in KINDS if key_of(name, kind) in BY_NAME]
    return sorted(kinds, key=lambda kind: kind == "headers")


def likely_kind(typo: str) -> str:
    return next((kind for kind in KINDS if _closest(typo, _names(kind))), KINDS[0])


def unknown(name: object, kind: str) -> UnknownNameError:
    if kind not in KINDS:
        return UnknownNameError(f"unknown kind {kind!r}; use one of {', '.join(KINDS)}")
    if kinds := kinds_of(name):
        return UnknownNameError(
            f"{name!r} is not of the kind {kind!r}. Did you mean the kind {kinds[0]!r}?"
        )
    return UnknownNameError(f"unknown {kind} name {name!r}. {hint(name, _names(kind))}")


def hint(name: object, known: list[str]) -> str:
    close = _closest(name, known)
    return f"Did you mean {close!r}?" if close else f"The names are: {', '.join(known)}."


def _names(kind: str) -> list[str]:
    return [row.name for row in ARTIFACTS if row.kind == kind]


def _closest(name: object, known: list[str]) -> str | None:
    from difflib import get_close_matches

    spellings = {spelling.lower(): spelling for spelling in known}
    close = get_close_matches(
        str(name).lower().partition(".")[0].removeprefix("lib"), spellings, n=1, cutoff=0.7
    )
    return spellings[close[0]] if close else None
