"""Compares the CUDA libraries that a wheel uses with the requirements that it declares."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from email.message import Message
from itertools import filterfalse
from typing import Literal, NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from cuda_pathfinder._catalog import Artifact, row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.packages import FIRST_WITHOUT_SUFFIX, MAJORS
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
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder._versions import format_version

from .wheel import Member

Supply = Literal["bundled", "driver", "declared", "extra", "no-wheel", "undeclared"]
MARKERS = ("sys_platform", "platform_system", "os_name", "platform_machine")
WINDOWS, LINUX = ("win32", "Windows", "nt", "AMD64"), ("linux", "Linux", "posix", "x86_64")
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
    """The CUDA libraries and the GPU code that a wheel has, and the requirements that it lacks."""

    def __init__(self, filename: str, metadata: Message, members: Sequence[Member]) -> None:
        self.name = str(metadata.get("Name", filename))
        self.version = str(metadata.get("Version", ""))
        requirements = _read_requirements(metadata, _read_platform(filename))
        self._requirements = sorted(requirements, key=lambda pair: bool(pair[1]))  # extras last
        self._bundled = {posixpath.basename(member.path).lower() for member in members}
        # NVIDIA's own libraries name many others, and have code for every GPU.
        own = [member for member in members if not identify_library(member.path)]
        self.codes = {code for member in own for code in member.codes}
        uses = _list_uses(members, own, is_for_windows="-win_" in filename)
        self.major = self._choose_major(uses)
        self.uses = list(map(self._find_supply, uses))

    def list_lacking(self) -> tuple[list[str], list[str]]:
        """Return the requirements to add for the libraries that it links to, and that it names."""

        def rank(use: Use) -> tuple[bool, int]:
            major = self._list_majors(use)[-1]
            return major == self.major, major

        # If it knows a library in several majors, it needs only one, which is the best by rank.
        declared = {use.artifact for use in self.uses if use.supply in ("declared", "extra")}
        undeclared = sorted((use for use in self.uses if use.supply == "undeclared"), key=rank)
        best = {use.artifact: use for use in undeclared if use.artifact not in declared}.values()
        required = {use.requirement for use in best if use.is_linked}
        return sorted(required), sorted({use.requirement for use in best} - required)

    def _choose_major(self, uses: Sequence[Use]) -> int | None:
        """Return the CUDA major that its links show, or else its name, requirements or texts."""
        sources = (
            [use.artifact.read_major_from(use.soname) for use in uses if use.is_linked],
            list(map(int, MAJOR_IN_A_NAME.findall(f"{normalise(self.name)} {self.version}"))),
            [major_by_name(requirement.name) for requirement, _ in self._requirements],
            [use.artifact.read_major_from(use.soname) for use in uses],
        )
        return next((max(filter(None, majors)) for majors in sources if any(majors)), None)

    def _list_majors(self, use: Use) -> list[int]:
        """Return the CUDA majors that a library may be of, oldest first."""
        majors = [major for (major,) in use.artifact.list_majors_with(use.soname)] or list(MAJORS)
        specifier = availability.specifier_for(use.artifact, use.soname)  # cuDNN 8 ends with 12
        majors = [
            major for major in majors if availability.has_a_version(use.artifact, major, specifier)
        ] or majors
        return [self.major] if self.major in majors else majors

    def _find_supply(self, use: Use) -> Use:
        """Return a use with the source of its library filled in."""
        if use.artifact.is_part_of_driver or use.soname.lower() in self._bundled:
            return use._replace(supply="driver" if use.artifact.is_part_of_driver else "bundled")
        majors = self._list_majors(use)
        for requirement, extra in self._requirements:
            if any(_brings(requirement, use, major) for major in majors):
                source = f"{self.name}[{extra}]" if extra else str(requirement)
                return use._replace(supply="extra" if extra else "declared", requirement=source)
        wheel = use.artifact.package.wheel_for((majors[-1],))
        if not wheel or majors[-1] < MAJORS[0]:
            return use._replace(supply="no-wheel")
        return use._replace(requirement=wheel + _choose_specifier(use, majors[-1]))


def _list_uses(members: Sequence[Member], own: Sequence[Member], is_for_windows: bool) -> list[Use]:
    """Return the libraries that any member links to, and then those that its own code names."""
    # Each name keeps the first file that has it.
    links = {name: member.path for member in reversed(members) for name in member.linked}
    texts = {name: member.path for member in reversed(own) for name in member.named}
    artifacts = {name: artifact for name in sorted(links) if (artifact := identify_library(name))}
    uses = [Use(artifact, name, True, links[name]) for name, artifact in artifacts.items()]
    for name, path in sorted(texts.items()):
        artifact = identify_library(name) if name.endswith(".dll") == is_for_windows else None
        if artifact and artifact.is_public and artifact not in artifacts.values():
            uses.append(Use(artifact, name, False, path))
    return uses


def _read_platform(filename: str) -> dict[str, str]:
    """Return the values of the markers that a wheel's tags tell."""
    markers = dict(zip(MARKERS, WINDOWS if "-win_" in filename else LINUX, strict=True))
    if "aarch64" in filename or "arm64" in filename:
        markers["platform_machine"] = "ARM64" if "-win_" in filename else "aarch64"
    if python := re.search(r"-cp3(\d+)-cp3", filename):
        markers |= {"python_version": f"3.{python[1]}", "python_full_version": f"3.{python[1]}.0"}
    return markers


def _read_requirements(
    metadata: Message, platform: dict[str, str]
) -> Iterator[tuple[Requirement, str]]:
    """Yield each requirement that holds on a platform, with the extra that it takes, or ""."""
    for line in map(str.strip, metadata.get_all("Requires-Dist", [])):
        extras = filterfalse(DEVELOPERS_EXTRAS.search, EXTRA_IN_A_MARKER.findall(line))
        cases = [platform | {"extra": extra} for extra in ("", *extras)]
        try:
            requirement = Requirement(line)
            marker = requirement.marker
            holding = [case for case in cases if not marker or marker.evaluate(case)]
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            raise damaged(f"{line[:100]!r} in its METADATA is no requirement") from None
        if holding:
            requirement.name, requirement.marker = normalise(requirement.name), None
            yield requirement, holding[0]["extra"]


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


def _choose_specifier(use: Use, major: int) -> str:
    """Return the specifier that keeps a wheel to the versions that have a soname."""
    if specifier := availability.specifier_for(use.artifact, use.soname):
        return specifier
    versions = availability.versions_of(use.artifact, major)
    has_no_suffix = use.artifact.package.toolkit and major >= FIRST_WITHOUT_SUFFIX
    return f"=={versions[0][0]}.*" if versions and has_no_suffix else ""
