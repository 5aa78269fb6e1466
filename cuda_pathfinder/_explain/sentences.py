"""The words for faults, rejections, releases, empty places and conflicts."""

from __future__ import annotations

from .._catalog.packages import OLDEST_DRIVER
from .._model import Build, Candidate, Conflict, Fault, Gap, Rejection, Release, Requirement
from .._versions import Version, format_version
from .copies import describe_copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._types import GapCode, RejectionCode, Tiebreak, Verdict, VersionSource

REJECTIONS: dict[RejectionCode, str] = {
    "unusable": "{fault}",
    "other-soname": "{other} needs {soname}",
    "other-version": "version {version}, but {specifier} was asked for",
    "unknown-minor": "its CUDA minor is unknown, so ask for cuda={asked_major}",
    "other-release": "CUDA {cuda}, but {asked} was asked for",
    "other-build": "it belongs to another build than {other} {other_version}",
    "soname-taken": "{other_path} is already loaded",
    "old-driver": "CUDA {asked_major} needs {oldest_driver}",
    "old-soname": "{own_soname} is older than the .so.{wanted} that NVIDIA's package loads",
    "other-major": "CUDA {cuda_so_far}, but the process uses {release}: {source}",
    "unknown-major": "its CUDA major is unknown",
    "parts-loaded": "{other_path} is already loaded, and belongs to another build",
    "old-linker": "older than {other} {other_cuda}, whose output it must link",
    "new-feeder": "newer than nvJitLink {other_cuda}, which must link its output",
    "older-than-own": "older than the environment's own {other_version}",
    "only-by-default": (
        "only the machine's defaults offer it, "
        "and it may differ from the environment's own {other_version}"
    ),
    "displaces-linker": "it needs a newer nvJitLink than the environment's own",
    "other-install": "the install of {other} has its own",
    "older-than-required": "version {version}, but it needs {oldest} or newer",
    "lacks-symbol": "it lacks {symbol}",
    "not-wsl": "not WSL's own driver",
    "older-than-module": "older than the kernel module {wanted}, so cuInit would fail with 803",
    "newer-than-module": (
        "newer than the kernel module {wanted}, and a GeForce has no forward compatibility, "
        "so cuInit would fail with 804"
    ),
}

VERSION_SOURCES: dict[VersionSource, str] = {
    "setting": "the cuda setting asks for it",
    "empty-setting": "the cuda setting asks for it",
    "imported": "{build} is imported",
    "in-use": "{artifact} {version} is in use",
    "loaded": "{file} is loaded",
    "pinned": "{file} is pinned",
    "installed": "{build} is installed",
    "own-packages": "the environment has its packages",
    "variable": "{variable} points to it",
    "machine": "it is installed",
    "nothing": "no CUDA is installed",
    "caller": "the caller asks for it",
    "parent": "{path} is built for it",
}
TIEBREAKS: dict[Tiebreak, str] = {
    "set": "it has all of the requested libraries",
    "driver": "the driver runs no newer one",
    "gpu": "no other compiles for every GPU",
    "toolchain": "its compiler and linker are both there",
    "order": "it comes first in the order",
}

CONFLICTS = {
    "mixed-majors": "{copy} is for CUDA {major}, but {other} is for CUDA {other_major}",
    "linker-too-old": "{copy} is older than {other}, and cannot link its output",
    "against-setting": "{copy} is for CUDA {cuda}, but the cuda setting asks for {setting}",
}

# The verdict and the reason for each kind of gap.
GAPS: dict[GapCode, tuple[Verdict, str]] = {
    "no-directory": ("absent", "no such directory"),
    "no-file": ("absent", "no such file or directory"),
    "no-toolkit": ("absent", "the loader knows no CUDA toolkit"),
    "no-wheel": ("absent", "no such wheel in the {subject} entries of sys.path"),
    "no-cache-entry": ("absent", "no entry"),
    "stale": ("absent", "{subject} names no directory that exists"),
    "no-conda": ("skipped", "no conda environment"),
    "bad-cache": ("skipped", "the cache is {subject}"),
    "left-to-conda": ("skipped", "part of the conda environment"),
    "unset": ("skipped", "not set: {subject}"),
    "not-made": ("skipped", "NVIDIA does not make {subject} for {system}"),
}


def describe_fault(fault: Fault) -> str:
    """Return why a file cannot be used."""
    if fault.code == "refused":
        return f"the loader refused it: {fault.detail}"
    if not fault.soname:
        return f"the file is {fault.detail}"
    if fault.pin and fault.code == "empty-pin":
        return f"it needs {fault.soname}, and {fault.pin.name} gives no usable one"
    if fault.pin:
        return f"it needs {fault.soname}, but {fault.pin.name} names another release"
    if fault.cause is None:
        return f"it needs {fault.soname}, which is missing"
    if fault.copy:
        reason = f"{fault.copy.path} cannot be used: {describe_fault(fault.cause)}"
    elif fault.cause.soname:
        reason = describe_fault(fault.cause)
    else:
        reason = f"{fault.cause.file} is {fault.cause.detail}"
    return f"it needs {fault.soname}, and {reason}"


def describe_rejection(rejection: Rejection, copy: Candidate, need: Requirement) -> str:
    """Return why a rule turns a copy down."""
    other, release = rejection.other, rejection.release
    if rejection.code == "other-soname" and other is None:
        what = f"version {copy.version or 'unknown'}" if need.is_full_name else copy.soname
        return f"{what}, but {need.soname} was asked for"
    return REJECTIONS[rejection.code].format(
        fault=rejection.fault and describe_fault(rejection.fault),
        version=copy.version or "unknown",
        cuda=format_version(copy.cuda) or "release unknown",
        own_soname=copy.soname,
        soname=need.soname,
        specifier=need.specifier,
        asked=format_version(need.cuda),
        asked_major=format_version(need.cuda[:1]),
        oldest_driver=need.cuda and driver_for_major(need.cuda[0]),
        other=other and other.artifact.name,
        other_path=other and other.path,
        other_cuda=other and format_version(other.cuda),
        other_version=other and (other.version or "copy"),
        release=release and format_version(release.cuda),
        cuda_so_far=release and format_version(copy.cuda[: len(release.cuda)]),
        source=release and describe_release(release),
        oldest=format_version(need.oldest),
        wanted=rejection.version,
        symbol=rejection.symbol,
    )


def driver_for_major(major: int) -> str:
    """Return the driver that a CUDA major needs, such as "driver 580 or newer"."""
    oldest = OLDEST_DRIVER.get(major)
    return f"driver {oldest} or newer" if oldest else "a newer driver"


def describe_release(release: Release) -> str:
    """Return the reason why the process uses its CUDA release."""
    copy = release.copy
    reason = VERSION_SOURCES[release.source].format(
        build=release.build and describe_build(release.build),
        variable=release.variable,
        artifact=copy and copy.artifact.name,
        version=copy and (copy.version or _file_name(copy)),
        file=copy and copy.name,
        path=copy and copy.path,
    )
    return f"{reason}, and {TIEBREAKS[release.tiebreak]}" if release.tiebreak else reason


def _file_name(copy: Candidate) -> str:
    return copy.artifact.file if copy.artifact.kind == "headers" else copy.name


def describe_build(build: Build) -> str:
    """Return a package with its version, such as "torch 2.9.0"."""
    if build.distribution:
        return f"{build.distribution} {build.version}"
    name = build.consumer.distributions[0]
    if build.consumer.built_for == "version":
        return f"{name} {build.version}"
    return f"{name} for CUDA {build.version}"


def describe_gap(gap: Gap, system: str) -> tuple[Verdict, str]:
    """Return the verdict and the reason for a place that has no copy."""
    verdict, reason = GAPS[gap.code]
    return verdict, reason.format(subject=gap.subject, system=system)


def describe_conflict(conflict: Conflict, setting: Version) -> str:
    """Return a sentence about a conflict. Its subject is `conflict.copy`."""
    copy, other = conflict.copy, conflict.other
    return CONFLICTS[conflict.kind].format(
        copy=describe_copy(copy),
        cuda=format_version(copy.cuda),
        major=copy.major,
        other=other and describe_copy(other),
        other_major=other and other.major,
        setting=format_version(setting),
    )
