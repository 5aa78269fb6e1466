"""Versions as tuples of numbers. A short tuple is a version that is only partly known."""

from __future__ import annotations

Version = tuple[int, ...]


def parse(text: str) -> Version:
    """The leading numbers: (13, 5, 79) for "13.5.79.post1", and () where there are none."""
    numbers = text[: len(text) - len(text.lstrip("0123456789."))].partition("..")[0]
    return (
        tuple(map(int, numbers.rstrip(".").split(".")))
        if numbers[:1].isdigit() and len(numbers) < 40
        else ()
    )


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


def abi_of(filename: str) -> Version:
    """The numbers in a library's name: (12, 9) for both lib*.so.12.9 and *64_129.dll."""
    if not filename.lower().endswith(".dll"):
        return parse(filename.partition(".so.")[2])
    numbers = parse(filename.partition("_")[2])
    return divmod(numbers[0], 10) if numbers and 100 <= numbers[0] < 1000 else numbers


def is_soname(filename: str) -> bool:
    """As against a fully versioned name, such as the driver's libcuda.so.550.78, or a bare one."""
    abi = abi_of(filename)
    return 0 < len(abi) <= 2 and abi[0] < 100
