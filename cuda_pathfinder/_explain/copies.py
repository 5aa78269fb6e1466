"""Turns a candidate into a public `Found`, or into words."""

from __future__ import annotations

from .._model import Candidate, Origin
from .._records import Found
from .._versions import format_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._types import Route

ROUTES: dict[Route, str] = {
    "variable": "{variable}",
    "loader-path": "loader path",
    "cache": "ld.so.cache",
    "default-directory": "default directory",
    "dll-order": "DLL search order",
    "rpath": "search path of {neighbour}",
    "toolkit": "toolkit of {neighbour} in {through}",
    "wheel": "",
    "own-conda": "this Python's environment",
    "nvcc": "nvcc on PATH",
    "usual-location": "usual location",
    "installer": "its installer's directory",
    "driver-directory": "driver directory",
    "beside": "beside {neighbour}",
    "carried": "inside the package",
    "other-code": "loaded by other code",
    "by-name": "loaded by name",
    "pickle": "as in the process that pickled it",
}


def describe_origin(origin: Origin) -> str:
    """Return words for how the search reached a place, such as "LD_LIBRARY_PATH"."""
    through = describe_origin(origin.through) if origin.through else ""
    form = ROUTES[origin.route]
    way = form.format(variable=origin.variable, neighbour=origin.neighbour, through=through)
    return f"{way}, lib/lib64 swap" if origin.swapped else way


def describe_detail(copy: Candidate) -> str:
    """Return how a copy was found and which package it is from, as in `Found.detail`."""
    package = f"{copy.package} {copy.version}".strip() if copy.package else ""
    return ", ".join(filter(None, (describe_origin(copy.origin), package))) or copy.install


def to_found(copy: Candidate) -> Found:
    """Return the public result for a copy."""
    return Found(
        name=copy.artifact.name,
        kind=copy.artifact.kind,  # type: ignore[arg-type]
        path=copy.path,
        found_via=copy.origin.strategy,  # type: ignore[arg-type]
        detail=describe_detail(copy),
        version=copy.version or None,
        cuda_version=copy.cuda or None,
    )


def describe_copy(copy: Candidate) -> str:
    """Return words for a copy, such as "nvrtc 13.5.79 (/path/to/libnvrtc.so.13)"."""
    name = copy.artifact.name if copy.artifact.is_public else copy.name
    if copy.artifact.kind == "headers":
        name += " headers"
    return f"{name} {copy.version or format_version(copy.cuda)} ({copy.path})"


def make_printable(text: str) -> str:
    """Escape control characters and undecodable bytes, so no file name can control a terminal."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
