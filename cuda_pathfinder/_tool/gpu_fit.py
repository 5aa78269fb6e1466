"""Which driver, which CUDA release and which GPU code go with a GPU."""

from __future__ import annotations

from cuda_pathfinder._catalog.releases import (
    DRIVER_BRANCHES,
    IRREGULAR_PTX,
    LAST_BRANCHES,
    LIKE_OTHER_GPUS_SINCE,
    RELEASES,
    TARGETS,
    TEGRA,
    Architecture,
)
from cuda_pathfinder._gpu.fit import can_target_all, find_fitting_major
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._versions import Version, is_older


def branches_for(gpu: Architecture) -> tuple[int | None, int | None]:
    """Return the first and the last driver branch that know a GPU, as far as that is known."""
    releases = [release for release, targets in TARGETS.items() if gpu in targets]
    is_new = bool(releases) and releases[0] != min(TARGETS)
    last = [branch for oldest, branch in LAST_BRANCHES.items() if gpu < oldest]
    return DRIVER_BRANCHES[releases[0]] if is_new else None, min(last, default=None)


def release_for(hardware: Hardware, wanted: Version = ()) -> Version:
    """Return the CUDA to install: the wanted major if it fits, or else the newest that does.

    It has a minor where the major's newest would write PTX that the driver cannot compile. It is ()
    where no release is known to fit.
    """
    major = () if list_unknown_gpus(hardware) else find_fitting_major(hardware, wanted)
    return newest_for_driver(major[0], hardware) if major else ()


def list_unknown_gpus(hardware: Hardware) -> list[Gpu]:
    """Return the GPUs that are newer than every release of CUDA in the tables."""
    known = frozenset().union(*TARGETS.values())
    unlisted = [gpu for gpu in hardware.gpus if gpu.architecture not in known]
    return [gpu for gpu in unlisted if gpu.architecture > min(TARGETS[max(TARGETS)])]


def newest_for_driver(major: int, hardware: Hardware) -> Version:
    """Return the driver's own minor if the GPUs need no newer one, or else the bare major."""
    minors = [release for release in RELEASES if release[0] == major]
    compiled = [release for release in minors if not is_older(hardware.driver, release)]
    # The newest major will get minors that the table lacks.
    has_newer_minors = compiled != minors or hardware.driver == RELEASES[-1]
    if compiled and has_newer_minors and can_target_all(compiled[-1], hardware):
        return compiled[-1]
    return (major,)


def runs_cubin(gpu: Architecture, cubin: Architecture, driver: Version = ()) -> bool | None:
    """Return whether a GPU runs a cubin, or None where NVIDIA does not promise it."""
    if gpu[0] != cubin[0] or gpu < cubin:
        return False
    if gpu in LIKE_OTHER_GPUS_SINCE and driver >= LIKE_OTHER_GPUS_SINCE[gpu]:
        return True
    return None if gpu != cubin and TEGRA & {gpu, cubin} else True


def release_of_ptx(isa: Version) -> Version:
    """Return the CUDA release whose driver is the first to compile a version of PTX."""
    return IRREGULAR_PTX.get(isa) or (isa[0] + 4, isa[1])
