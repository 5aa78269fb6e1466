"""What there is to find: look-ups over the tables in this package."""

from __future__ import annotations

from .artifacts import ARTIFACTS, Artifact

__all__ = ["ARTIFACTS", "KINDS", "Artifact", "library_of", "lookup"]

KINDS = ("library", "headers", "binary", "static", "bitcode")
ALIASES = {"driver": "cuda", "libdevice": "device"}


def key_of(name: object) -> str:
    key = str(name).lower().replace("-", "_")
    return ALIASES.get(key, key)


BY_NAME = {(row.name.lower().replace("-", "_"), row.kind): row for row in ARTIFACTS}
_BY_SO = {f"lib{row.file}": row for row in ARTIFACTS if row.kind == "library"}
_BY_DLL = {row.dll.lower(): row for row in _BY_SO.values()}
_BY_WHEEL = {row.package.pip: row.package for row in ARTIFACTS}


def lookup(name: object, kind: str = "library") -> Artifact:
    """The row for a name in any letter case."""
    row = BY_NAME.get((key_of(name), kind))
    if row is None:
        from .spelling import unknown

        raise unknown(name, kind)
    return row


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
