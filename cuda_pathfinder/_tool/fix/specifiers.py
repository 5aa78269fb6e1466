"""What can be told of version specifiers with no index to ask."""

from __future__ import annotations

import re
from collections.abc import Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cuda_pathfinder._versions import Version, format_version, parse_version

LARGE = 999  # stands for the last of a series of versions, such as 13.0.*
EXTRA_IN_A_MARKER = re.compile(r"""extra *== *["']([^"']+)""")
# What these ask for says nothing of what the package needs to run.
DEVELOPERS_EXTRAS = re.compile(r"test|dev|doc|lint|bench|build|example")


def can_be_met(specifier: str) -> bool:
    """Return whether any version meets a specifier."""
    try:
        clauses = SpecifierSet(specifier)
    except InvalidSpecifier:  # conda has forms of its own
        return True
    return any(_admits(clauses, version) for version in ("0", *_versions_at_bounds(clauses)))


def newest_version(specifier: str, series: Sequence[Version]) -> str:
    """Return the newest version that a specifier allows, in one of some series if it can.

    The series (13, 0) holds 13.0.88, and ends with the made-up 13.0.999.
    """
    try:
        clauses = SpecifierSet(specifier)
    except InvalidSpecifier:
        clauses = SpecifierSet()
    trials = [*_versions_at_bounds(clauses), *(format_version((*each, LARGE)) for each in series)]

    def rank(version: str) -> tuple[bool, Version]:
        numbers = parse_version(version)
        return any(numbers[: len(each)] == each for each in series), numbers

    return max((each for each in trials if _admits(clauses, each)), key=rank, default="0")


def _versions_at_bounds(clauses: SpecifierSet) -> list[str]:
    """Return the versions at and around each bound. If any version is allowed, one of these is."""
    versions = []
    for clause in clauses:
        versions.append(clause.version.removesuffix(".*"))
        if numbers := parse_version(clause.version):
            *series, last = numbers
            near = [(*numbers, 0, 0, 0, 1), (*series, last + 1), (*numbers, LARGE)]
            near += [(*series, last - 1, LARGE)] if last else []
            versions += map(format_version, near)
    return versions


def _admits(clauses: SpecifierSet, version: str) -> bool:
    """Return whether a version, which may be a pre-release or no version at all, is allowed."""
    try:
        return clauses.contains(version, prereleases=True)
    except ValueError:
        return False


def is_met_by(specifier: str, version: str) -> bool:
    """Return whether a version is known to meet a specifier."""
    try:
        return _admits(SpecifierSet(specifier), version)
    except InvalidSpecifier:
        return False


def is_below(specifier: str, version: str) -> bool:
    """Return whether a version fails a lower bound that is no pin, such as >=9.8."""
    bounds = [clause for clause in specifier.split(",") if clause.startswith(">")]
    return not all(is_met_by(bound, version) for bound in bounds)


def intersect(specifier: str, bound: str) -> str:
    """Return a short specifier for the versions that meet both of two."""
    for each in specifier, bound:
        if re.fullmatch(r"==[^*,]+", each) and can_be_met(f"{specifier},{bound}"):
            return each
    if bound.endswith(".*") and specifier.startswith(bound[:-1]) and "," not in specifier:
        return specifier  # ==13.0.* within ==13.*
    parts = [*specifier.split(","), *bound.split(",")]
    return ",".join(filter(None, dict.fromkeys(parts)))
