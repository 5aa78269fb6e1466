"""Versions as tuples of numbers. A short tuple is a version of which only the start is known."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    Version = tuple[int, ...]
else:  # `doctor --python` imports this in Python 3.8, where `tuple` takes no subscript
    Version = tuple


def parse_version(text: str) -> Version:
    """Return the leading numbers: (13, 5, 79) for "13.5.79.post1", and () where there are none."""
    rest = text.lstrip("0123456789.")
    numbers = text[: len(text) - len(rest)].partition("..")[0].rstrip(".")
    if not numbers[:1].isdigit() or len(numbers) >= 40:
        return ()
    return tuple(map(int, numbers.split(".")))


def format_version(version: Version) -> str:
    """Return a version as text."""
    return ".".join(map(str, version))


def decode_release(code: int) -> Version:
    """Return the release for one of CUDA's own version numbers: (13, 5) for 13050."""
    return code // 1000, code % 1000 // 10


def is_older(a: Version, b: Version) -> bool:
    """Return whether `a` is older than `b`, comparing only the numbers that both have."""
    return a[: len(b)] < b[: len(a)]


def is_different(a: Version, b: Version) -> bool:
    """Return whether two versions are known to be different."""
    return a[: len(b)] != b[: len(a)]


def abi_of(filename: str) -> Version:
    """Return the numbers in a library's name: (12, 9) for both lib*.so.12.9 and *64_129.dll."""
    if not filename.lower().endswith(".dll"):
        return parse_version(filename.partition(".so.")[2])
    stem = filename[: -len(".dll")]
    ending = stem[len(stem.rstrip("0123456789_.")) :]  # 64_130_0, _130_0 or 64_9
    numbers = parse_version(ending.partition("_")[2])
    if numbers and 20 <= numbers[0] < 1000:  # cudart64_65.dll is 6.5, and cudart64_12.dll is 12
        return divmod(numbers[0], 10)
    return numbers


def is_soname(filename: str) -> bool:
    """Return whether a name is one that programs link to: libcuda.so.1, not .so or .so.550.78."""
    abi = abi_of(filename)
    return 0 < len(abi) <= 2 and abi[0] < 100


def is_binary_name(name: str) -> bool:
    """Return whether a file is named like a library or an extension module."""
    _, so, version = name.lower().rpartition(".so")
    is_versioned = version[:1] == "." and all(map(str.isdecimal, version[1:].split(".")))
    return name.lower().endswith((".so", ".pyd", ".dll")) or bool(so and is_versioned)
