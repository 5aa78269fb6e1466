"""Which CUDA releases fit a driver and some GPUs."""

from __future__ import annotations

from .._catalog.gpus import DRIVER_BRANCHES, OTHER_NAMES, RELEASES, TARGETS, Architecture
from .._catalog.packages import MAJORS
from .._model import Hardware
from .._versions import Version, is_older

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._records import Gpu


def release_of_branch(branch: int) -> Version:
    """Return the CUDA release of a driver branch, or only the major for a branch that is new."""
    if branch > max(DRIVER_BRANCHES.values()):
        return MAJORS[-1:]
    releases = [release for release, first in DRIVER_BRANCHES.items() if first <= branch]
    return max(releases, default=(MAJORS[0] - 1,))


def can_target(release: Version, gpu: Architecture) -> bool:
    """Return whether a release compiles for a GPU. A bare major does if any of its minors may."""
    if release[:2] > RELEASES[-1] or release == RELEASES[-1][:1]:
        return gpu >= min(TARGETS[max(TARGETS)])
    names = {gpu, OTHER_NAMES.get(gpu)}
    if len(release) == 1:
        return any(names & TARGETS[each] for each in TARGETS if each[:1] == release)
    since = max((each for each in TARGETS if each <= release), default=min(TARGETS))
    return bool(names & TARGETS[since])


def untargeted(release: Version, hardware: Hardware) -> list[Gpu]:
    """Return the GPUs that a release does not compile for."""
    return [gpu for gpu in hardware.gpus if not can_target(release, gpu.architecture)]


def targets_all(release: Version, hardware: Hardware) -> bool:
    """Return whether a release compiles for every GPU."""
    return not untargeted(release, hardware)


def driver_runs(release: Version, hardware: Hardware) -> bool:
    """Return whether the driver runs a release's cubins. One that is not known is taken to."""
    return not is_older(hardware.driver[:1], release[:1])


def fits(release: Version, hardware: Hardware) -> bool:
    """Return whether a release suits the driver and every GPU."""
    return driver_runs(release, hardware) and targets_all(release, hardware)


def find_fitting_major(hardware: Hardware, wanted: Version = ()) -> Version:
    """Return the wanted major if it suits the hardware, or else the newest that does, or ()."""
    majors = [(major,) for major in (*wanted[:1], *reversed(MAJORS))]
    return next((major for major in majors if fits(major, hardware)), ())
