"""Which CUDA releases fit a driver and some GPUs."""

from __future__ import annotations

from .._catalog.packages import MAJORS
from .._catalog.releases import DRIVER_BRANCHES, OTHER_NAMES, RELEASES, TARGETS, Architecture
from .._model import Hardware
from .._records import Gpu
from .._versions import Version, is_older


def release_of_branch(branch: int) -> Version:
    """Return the newest CUDA release that a driver branch, such as 580, supports.

    For a branch that is newer than our table the result is (), which rules out no release.
    """
    if branch > max(DRIVER_BRANCHES.values()):
        return ()
    releases = [release for release, first in DRIVER_BRANCHES.items() if first <= branch]
    return max(releases, default=(MAJORS[0] - 1,))


def can_target(release: Version, gpu: Architecture) -> bool:
    """Return whether a release can compile for a GPU. A bare major can if any of its minors can."""
    if release[:2] > RELEASES[-1] or release == RELEASES[-1][:1]:
        return gpu >= min(TARGETS[max(TARGETS)])
    names = {gpu, OTHER_NAMES.get(gpu)}
    if len(release) == 1:
        return any(names & TARGETS[listed] for listed in TARGETS if listed[:1] == release)
    since = max((listed for listed in TARGETS if listed <= release), default=min(TARGETS))
    return bool(names & TARGETS[since])


def list_unsupported_gpus(release: Version, hardware: Hardware) -> list[Gpu]:
    """Return the GPUs that a release cannot compile for."""
    return [gpu for gpu in hardware.gpus if not can_target(release, gpu.architecture)]


def can_target_all(release: Version, hardware: Hardware) -> bool:
    """Return whether a release compiles for every GPU."""
    return not list_unsupported_gpus(release, hardware)


def driver_runs(release: Version, hardware: Hardware) -> bool:
    """Return whether the driver runs a release's machine code. An unknown driver is assumed to."""
    return not is_older(hardware.driver[:1], release[:1])


def fits(release: Version, hardware: Hardware) -> bool:
    """Return whether a release suits the driver and every GPU."""
    return driver_runs(release, hardware) and can_target_all(release, hardware)


def find_fitting_major(hardware: Hardware, wanted: Version = ()) -> Version:
    """Return the wanted major if it suits the hardware, or else the newest that does, or ()."""
    majors = [(major,) for major in (*wanted[:1], *reversed(MAJORS))]
    return next((major for major in majors if fits(major, hardware)), ())
