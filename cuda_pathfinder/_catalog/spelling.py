"""Looks up the names that users type, and suggests the closest one for a typo."""

from __future__ import annotations

from .._errors import UnknownNameError
from . import ALIASES, KINDS, Artifact, find_row
from .build_files import ARTIFACTS


def lookup(name: object, kind: str = "library") -> Artifact:
    """Return the row for a name that a user gave, or raise with the likeliest correction."""
    if artifact := find_row(name, kind):
        return artifact
    if kind not in KINDS:
        raise UnknownNameError(f"unknown kind {kind!r}; use one of {', '.join(KINDS)}")
    if kinds := list_kinds_with(name):
        raise UnknownNameError(
            f"{name!r} is not of the kind {kind!r}. Did you mean the kind {kinds[0]!r}?"
        )
    raise UnknownNameError(f"unknown {kind} name {name!r}. {hint(name, list_names_of_kind(kind))}")


def list_kinds_with(name: object) -> list[str]:
    """Return the kinds that have a name. Headers come last, so "nvcc" means the program first."""
    kinds = [kind for kind in KINDS if find_row(name, kind)]
    return sorted(kinds, key=lambda kind: kind == "headers")


def look_up_in_any_kind(name: str) -> list[Artifact]:
    """Return the rows of a name, or raise for the kind that a typo is likeliest to be of."""
    kinds = (
        list_kinds_with(name)
        or [kind for kind in KINDS if find_closest(name, list_names_of_kind(kind))][:1]
    )
    return [lookup(name, kind) for kind in kinds or KINDS[:1]]


def hint(name: object, known: list[str]) -> str:
    """Return a sentence that suggests the closest known name, or else lists all of them."""
    close = find_closest(name, known)
    return f"Did you mean {close!r}?" if close else f"The names are: {', '.join(known)}."


def list_names_of_kind(kind: str) -> list[str]:
    """Return the names and the aliases of one kind of artifact."""
    aliases = [alias for alias in ALIASES if find_row(alias, kind)]
    return [row.name for row in ARTIFACTS if row.kind == kind] + aliases


def find_closest(name: object, known: list[str]) -> str | None:
    """Return the known name that a misspelt one is closest to, or None if none is close."""
    from difflib import get_close_matches

    spellings = {spelling.lower(): spelling for spelling in known}
    stem = str(name).lower().partition(".")[0].removeprefix("lib")
    close = get_close_matches(stem, spellings, n=1, cutoff=0.7)
    return spellings[close[0]] if close else None
