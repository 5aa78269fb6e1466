"""Versions as tuples of numbers. A short tuple is a version that is only partly known."""

from __future__ import annotations

Version = tuple[int, ...]


def parse(text: str) -> Version:
    """The leading numbers: (13, 5, 79) for "13.5.79.post1", and () where there are none."""
    numbers = []
    for part in text.partition("+")[0].split("."):
        rest = part.lstrip("0123456789")
        if not 0 < len(part) - len(rest) < 20:
            break
        numbers.append(int(part.removesuffix(rest)))
        if rest:
            break
    return tuple(numbers)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def from_code(code: int) -> Version:
    """CUDA's own encoding: 13050 is (13, 5)."""
    return code // 1000, code % 1000 // 10


def older(a: Version, b: Version) -> bool:
    """Whether `a` is older than `b`, as far as both are known."""
    return a[: len(b)] < b[: len(a)]


def differ(a: Version, b: Version) -> bool:
    """Whether the two are known to be different."""
    return a[: len(b)] != b[: len(a)]
