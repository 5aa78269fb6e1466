"""Holds the CUDA libraries that a wheel uses against the requirements that it declares."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from email.message import Message
from itertools import filterfalse
from typing import Literal, NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from cuda_pathfinder._catalog import ARTIFACTS, Artifact, row
from cuda_pathfinder._catalog.packages import FIRST_WITHOUT_SUFFIX, MAJORS, major_by_name
from cuda_pathfinder._formats import damaged
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.fix import availability
from cuda_pathfinder._tool.fix.specifiers import (
    DEVELOPERS_EXTRAS,
    EXTRA_IN_A_MARKER,
    can_be_met,
    intersect,
)
from cuda_pathfinder._tool.fix.torch_builds import PINNED_LIBRARIES, TORCH_BUILDS
from cuda_pathfinder._versions import format_version

from .device_code import find_library, select_codes
from .wheel import Member

Supply = Literal["bundled", "driver", "declared", "extra", "no-wheel", "undeclared"]
WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"}
LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
MAJOR_IN_A_NAME = re.compile(r"(?:cu|cuda)(1[1-9])\d?x?\b")  # fast-cu12, 1.0+cu126, cupy-cuda13x


class Use(NamedTuple):
    """One CUDA library that a wheel links to or names, and where it would come from."""

    artifact: Artifact
    soname: str
    is_linked: bool  # otherwise a file holds its name as text, and may never open it
    needed_by: str  # the first such file
    supply: Supply = "undeclared"
    requirement: str = ""  # the one that brings the library, or the one that would


class WheelAudit:
    """A WheelAudit tells which CUDA libraries and GPU code a wheel has, and what it lacks."""

    def __init__(self, filename: str, metadata: Message, members: Sequence[Member]) -> None:
        self.name = str(metadata.get("Name", filename))
        self.version = str(metadata.get("Version", ""))
        self.skipped = [member for member in members if member.fault]
        platform = _read_platform(filename)
        self._is_for_windows = platform["os_name"] == "nt"
        requirements = _read_requirements(metadata, platform)
        self._requirements = sorted(requirements, key=lambda pair: bool(pair[1]))  # extras last
        self._bundled = {posixpath.basename(member.path).lower() for member in members}
        # NVIDIA's own libraries name many others, and have code for every GPU.
        own = [member for member in members if not _identify(member.path)]
        self.codes = frozenset().union(*(select_codes(member.containers) for member in own))
        uses = self._list_uses(members, own)
        self.major = self._choose_major(uses)
        self.uses = list(map(self._find_supply, uses))

    def list_lacking(self, *, linked: bool) -> list[str]:
        """Return the requirements to add for the libraries that it links to, or only names."""
        # Of a library that it knows in several majors, it needs one: the last in this order.
        declared = {use.artifact for use in self.uses if use.supply in ("declared", "extra")}
        undeclared = sorted((u for u in self.uses if u.supply == "undeclared"), key=self._rank)
        chosen = {use.artifact: use for use in undeclared if use.artifact not in declared}
        required = {use.requirement for use in chosen.values() if use.is_linked}
        return sorted(required if linked else {u.requirement for u in chosen.values()} - required)

    def _rank(self, use: Use) -> tuple[bool, int]:
        major = self._list_majors(use)[-1]
        return major == self.major, major

    def _list_uses(self, members: Sequence[Member], own: Sequence[Member]) -> list[Use]:
        uses: dict[str, Use] = {}
        for member in members:
            for name in member.linked:
                if artifact := _identify(name):
                    uses.setdefault(name, Use(artifact, name, True, member.path))
        linked = {use.artifact for use in uses.values()}
        for member in own:
            for name in member.named:
                artifact = _identify(name)
                is_for_its_system = name.lower().endswith(".dll") == self._is_for_windows
                if artifact and artifact.is_public and artifact not in linked and is_for_its_system:
                    uses.setdefault(name, Use(artifact, name, False, member.path))
        return sorted(uses.values(), key=lambda use: (not use.is_linked, use.soname))

    def _choose_major(self, uses: Sequence[Use]) -> int | None:
        """Return the CUDA major that its links show, or else its name, requirements or texts."""
        in_its_name = MAJOR_IN_A_NAME.findall(f"{normalise(self.name)} {self.version}")
        sources = (
            [use.artifact.major_in(use.soname) for use in uses if use.is_linked],
            [int(major) for major in in_its_name],
            [major_by_name(requirement.name) for requirement, _ in self._requirements],
            [use.artifact.major_in(use.soname) for use in uses],
        )
        return next((max(filter(None, majors)) for majors in sources if any(majors)), None)

    def _list_majors(self, use: Use) -> list[int]:
        """Return the CUDA majors that a library may be of, oldest first."""
        majors = [major for (major,) in use.artifact.majors_with(use.soname)] or list(MAJORS)
        majors = [major for major in majors if _has_the_soname(use, major)] or majors
        return [self.major] if self.major in majors else majors

    def _find_supply(self, use: Use) -> Use:
        if use.artifact.is_part_of_driver:
            return use._replace(supply="driver")
        if use.soname.lower() in self._bundled:
            return use._replace(supply="bundled")
        majors = self._list_majors(use)
        for requirement, extra in self._requirements:
            if any(_brings(requirement, use, major) for major in majors):
                if extra:
                    return use._replace(supply="extra", requirement=f"{self.name}[{extra}]")
                return use._replace(supply="declared", requirement=str(requirement))
        wheel = use.artifact.package.wheel_for((majors[-1],))
        if not wheel or majors[-1] < MAJORS[0]:
            return use._replace(supply="no-wheel")
        return use._replace(requirement=wheel + _choose_specifier(use, majors[-1]))


def _identify(path: str) -> Artifact | None:
    """Return the library that a file is, even with the hash that torchvision puts in its name."""
    return find_library(
        re.sub(r"[.-](alt|[0-9a-f]{8,32})(?=\.(so|dll))", "", posixpath.basename(path))
    )


def _read_platform(filename: str) -> dict[str, str]:
    """Return the values of the markers that a wheel's tags tell."""
    is_for_arm = "aarch64" in filename or "arm64" in filename
    if "-win_" in filename:
        markers = WINDOWS | {"platform_machine": "ARM64" if is_for_arm else "AMD64"}
    else:
        markers = LINUX | {"platform_machine": "aarch64" if is_for_arm else "x86_64"}
    if python := re.search(r"-cp3(\d+)-cp3", filename):
        markers |= {"python_version": f"3.{python[1]}", "python_full_version": f"3.{python[1]}.0"}
    return markers


def _read_requirements(
    metadata: Message, platform: dict[str, str]
) -> Iterator[tuple[Requirement, str]]:
    """Yield each requirement that holds on a platform, with the extra that it takes, or ""."""
    for line in map(str.strip, metadata.get_all("Requires-Dist", [])):
        extras = ["", *filterfalse(DEVELOPERS_EXTRAS.search, EXTRA_IN_A_MARKER.findall(line))]
        try:
            requirement = Requirement(line)
            marker = requirement.marker
            holding = [e for e in extras if not marker or marker.evaluate(platform | {"extra": e})]
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            raise damaged(f"{line[:100]!r} in its METADATA is no requirement") from None
        if holding:
            requirement.name, requirement.marker = normalise(requirement.name), None
            yield requirement, holding[0]


def _brings(requirement: Requirement, use: Use, major: int) -> bool:
    """Return whether installing a requirement gives a library of a CUDA major."""
    package, specifier = use.artifact.package, str(requirement.specifier)
    if requirement.name == "torch":
        is_pinned = any(package is row(name).package for name in (*PINNED_LIBRARIES, "nvtx"))
        return is_pinned and _may_torch_have(specifier, major)
    if requirement.name == package.pip_name(major):
        return can_be_met(intersect(specifier, _choose_specifier(use, major)))
    # NVIDIA's wheels require the wheels that their own libraries link to.
    bringers = [artifact for artifact in ARTIFACTS if use.artifact.name in artifact.needs]
    if requirement.name != "cuda-toolkit":
        return any(artifact.package.pip_name(major) == requirement.name for artifact in bringers)
    extras = {"all", *map(_name_toolkit_extra, (use.artifact, *bringers))}
    is_of_its_major = can_be_met(intersect(specifier, f"=={major}.*"))
    is_asked_for = not extras.isdisjoint(map(normalise, requirement.extras))
    return package.toolkit and is_of_its_major and is_asked_for


def _may_torch_have(specifier: str, major: int) -> bool:
    """Return whether a release of torch that a specifier allows has a build for a CUDA major."""
    builds = [build for build in TORCH_BUILDS if build.cuda[0] == major]
    if not builds:
        return True  # the table does not reach that far
    first, last = builds[0].first, builds[-1].last
    bounds = [specifier]
    if builds[0] is not TORCH_BUILDS[0]:  # nor does it tell where its oldest major starts
        bounds.append(f">={format_version(first)}")
    if last:
        bounds.append(f"<{last[0]}.{last[1] + 1}")
    return can_be_met(",".join(filter(None, bounds)))


def _name_toolkit_extra(artifact: Artifact) -> str:
    """Return the extra of the `cuda-toolkit` package that brings a library."""
    name = artifact.package.pip.removeprefix("nvidia-").removeprefix("cuda-")
    return "cudart" if name == "runtime" else name


def _has_the_soname(use: Use, major: int) -> bool:
    """Return whether a version of a library for a CUDA major has a soname. cuDNN 8 ends with 12."""
    bounds = map(format_version, availability.versions_of(use.artifact, major) or ())
    span = ",".join(sign + bound for sign, bound in zip((">=", "<"), bounds, strict=False))
    return can_be_met(intersect(availability.specifier_for(use.artifact, use.soname), span))


def _choose_specifier(use: Use, major: int) -> str:
    """Return the specifier that keeps a wheel to the versions that have a soname."""
    if specifier := availability.specifier_for(use.artifact, use.soname):
        return specifier
    versions = availability.versions_of(use.artifact, major)
    has_no_suffix = use.artifact.package.toolkit and major >= FIRST_WITHOUT_SUFFIX
    return f"=={versions[0][0]}.*" if versions and has_no_suffix else ""
