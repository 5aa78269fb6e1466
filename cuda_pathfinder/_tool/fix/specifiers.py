"""Questions about version specifiers that can be answered without an index."""

from __future__ import annotations

import re
from collections.abc import Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cuda_pathfinder._versions import Version, format_version, parse_version

LARGE = 999  # stands for the last version of a series, such as 13.0.*
EXTRA_IN_A_MARKER = re.compile(r"""extra *== *["']([^"']+)""")
# The requirements of these extras say nothing about what a package needs in order to run.
DEVELOPERS_EXTRAS = re.compile(r"test|dev|doc|lint|bench|build|example")
OPPOSITE_OPERATORS = {">=": "<", "<": ">=", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}


def can_be_met(specifier: str) -> bool:
    """Return whether any version meets a specifier. One in conda's own syntax is taken to."""
    return not _parse(specifier).is_unsatisfiable()


def is_met_by(specifier: str, version: str) -> bool:
    """Return whether a version, which may be a pre-release, is known to meet a specifier."""
    try:
        return SpecifierSet(specifier).contains(version, prereleases=True)
    except ValueError:
        return False


def is_below(specifier: str, version: str) -> bool:
    """Return whether a version fails a lower bound that is not a pin, such as >=9.8."""
    bounds = [clause for clause in specifier.split(",") if clause.startswith(">")]
    return not all(is_met_by(bound, version) for bound in bounds)


def intersect(first: str, second: str) -> str:
    """Return a specifier for the versions that meet both specifiers, with no needless clause."""
    clauses = list(filter(None, dict.fromkeys(f"{first},{second}".split(","))))
    if can_be_met(",".join(clauses)):
        for clause in clauses[::-1]:
            others = [other for other in clauses if other != clause]
            if not can_be_met(",".join([*others, _negate(clause)])):
                clauses = others
    return ",".join(clauses)


def newest_version(specifier: str, series: Sequence[Version]) -> str:
    """Return the newest version that a specifier allows, preferably within one of the series.

    The series (13, 0) holds 13.0.88, and ends with the made-up version 13.0.999.
    """
    clauses = _parse(specifier)
    candidates = [format_version((*numbers, LARGE)) for numbers in series]
    for clause in clauses:
        candidates += _list_versions_near(clause.version.removesuffix(".*"))

    def rank(version: str) -> tuple[bool, Version]:
        numbers = parse_version(version)
        return any(numbers[: len(start)] == start for start in series), numbers

    allowed = [version for version in candidates if is_met_by(str(clauses), version)]
    return max(allowed, key=rank, default="0")


def _list_versions_near(bound: str) -> list[str]:
    """Return a bound, and versions just above and below it."""
    numbers = parse_version(bound) or (0,)
    *series, last = numbers
    above = (*numbers, 0, 0, 0, 1), (*series, last + 1), (*numbers, LARGE)
    below = [(*series, last - 1, LARGE)] if last else []
    return [bound, *map(format_version, (*above, *below))]


def _negate(clause: str) -> str:
    """Return the clause that allows what this one forbids, or "" if there is none."""
    operator = re.split(r"[^<>=!~]", clause)[0]
    opposite = OPPOSITE_OPERATORS.get(operator)
    return opposite + clause.removeprefix(operator) if opposite else ""


def _parse(specifier: str) -> SpecifierSet:
    try:
        return SpecifierSet(specifier)
    except InvalidSpecifier:
        return SpecifierSet()
