"""What there is to find: look-ups over the tables in this package."""

from __future__ import annotations

from .._errors import UnknownNameError
from .artifacts import ARTIFACTS, Artifact

__all__ = ["ARTIFACTS", "KINDS", "Artifact", "library_of", "lookup"]

KINDS = ("library", "headers", "binary", "static", "bitcode")
ALIASES = {"driver": "cuda", "libdevice": "device"}
# The oldest driver branch that runs each CUDA major, from NVIDIA's CUDA Compatibility guide.
MINIMUM_DRIVER = {11: 450, 12: 525, 13: 580}


def _key(name: object) -> str:
    key = str(name).lower().replace("-", "_")
    return ALIASES.get(key, key)


_BY_NAME = {(row.name.lower().replace("-", "_"), row.kind): row for row in ARTIFACTS}
_BY_SO = {f"lib{row.file}": row for row in ARTIFACTS if row.kind == "library"}
_BY_DLL = {row.dll.lower(): row for row in _BY_SO.values()}
_BY_WHEEL = {row.package.pip: row.package for row in ARTIFACTS}


def lookup(name: object, kind: str = "library") -> Artifact:
    """The row for a name in any letter case."""
    row = _BY_NAME.get((_key(name), kind))
    if row is None:
        raise UnknownNameError(_unknown(name, kind))
    return row


def kinds_of(name: object) -> list[str]:
    return [kind for kind in KINDS if (_key(name), kind) in _BY_NAME]


def likely_kind(typo: str) -> str:
    """The kind of the name that was probably meant."""
    return next(
        (kind for kind in KINDS if _closest(typo, [row.name for row in ARTIFACTS if row.kind == kind])),
        KINDS[0],
    )


def library_of(filename: str, windows: bool) -> Artifact | None:
    """The library that has this file name in any release, past or future."""
    if windows:
        stem, _, extension = filename.lower().rpartition(".")
        return _BY_DLL.get(stem.rstrip("0123456789_.")) if extension == "dll" else None
    stem, so, version = filename.partition(".so")
    return _BY_SO.get(stem) if so and not version.strip("0123456789.") else None


def major_of_wheel(name: str, version: str) -> int | None:
    """The CUDA major of one of the catalogue's wheels. Others, such as nvidia-ml-py, have none."""
    stem, _, suffix = name.rpartition("-cu")
    if suffix.isdecimal() and stem in _BY_WHEEL:
        return int(suffix)
    package = _BY_WHEEL.get(name)
    if package is None or not package.toolkit or version.startswith("0."):  # 0.0.1 is a placeholder
        return None
    # cuFFT 12 and cuRAND 10 are CUDA 13's, the first toolkit whose wheels have no suffix.
    number = version.partition(".")[0]
    return int(number) if package.numbered_like_cuda and number.isdecimal() else 13


def _unknown(name: object, kind: str) -> str:
    if kind not in KINDS:
        return f"unknown kind {kind!r}; use one of {', '.join(KINDS)}"
    if kinds := kinds_of(name):
        return f"{name!r} is not of the kind {kind!r}. Did you mean the kind {kinds[0]!r}?"
    close = spelling_hint(name, [row.name for row in ARTIFACTS if row.kind == kind])
    return f"unknown {kind} name {name!r}. {close}"


def spelling_hint(name: object, known: list[str]) -> str:
    close = _closest(name, known)
    return f"Did you mean {close!r}?" if close else f"The names are: {', '.join(known)}."


def _closest(name: object, known: list[str]) -> str | None:
    from difflib import get_close_matches

    spellings = {spelling.lower(): spelling for spelling in known}
    close = get_close_matches(str(name).lower().partition(".")[0].removeprefix("lib"), spellings, n=1, cutoff=0.7)
    return spellings[close[0]] if close else None
