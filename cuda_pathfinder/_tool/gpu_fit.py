"""Which driver, which CUDA release and which GPU code go with a GPU."""

from __future__ import annotations

from cuda_pathfinder._catalog.gpus import (
    DRIVER_BRANCHES,
    RELEASES,
    TARGETS,
    Architecture,
    parse_architectures,
)
from cuda_pathfinder._catalog.packages import (
    CUDNN,
    NCCL,
    TENSORRT,
    TENSORRT_DISPATCH,
    TENSORRT_LEAN,
    Package,
)
from cuda_pathfinder._gpu.fit import find_fitting_major, targets_all
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._versions import Version, is_older

# A library that dropped old GPUs before CUDA did: in which major, from which of its own versions,
# and the oldest GPU that is left. libcudnn_ops has sm_50 in 9.10.2, and starts at sm_75 in 9.11.0.
DROPPED_EARLY: dict[tuple[Package, int], tuple[Version, Architecture]] = {
    (CUDNN, 12): ((9, 11), (7, 5)),
    (NCCL, 12): ((2, 32), (6, 0)),
    **{
        (package, major): ((10, 5), (7, 5))
        for package in (TENSORRT, TENSORRT_LEAN, TENSORRT_DISPATCH)
        for major in (11, 12)
    },
}


# The GPUs that are part of a Tegra chip. NVIDIA does not promise that they run other GPUs' cubins.
TEGRA = parse_architectures("53 62 72 87 88 101 110")


# Those that do after all, from a release on: Orin runs sm_80.
LIKE_OTHER_GPUS_SINCE: dict[Architecture, Version] = {(8, 7): (13, 2)}


# The last branch for the GPUs below an architecture: Kepler, and then Maxwell to Volta.
LAST_BRANCHES: dict[Architecture, int] = {(5, 0): 470, (7, 5): 580}


# PTX 7.x came with CUDA 11.x, 8.x with 12.x and 9.x with 13.x, but for these.
IRREGULAR_PTX: dict[Version, Version] = {(8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9)}


def branches_for(gpu: Architecture) -> tuple[int | None, int | None]:
    """Return the first and the last driver branch that know a GPU, as far as that is known."""
    releases = [release for release, targets in TARGETS.items() if gpu in targets]
    is_new = bool(releases) and releases[0] != min(TARGETS)
    last = [branch for oldest, branch in LAST_BRANCHES.items() if gpu < oldest]
    return DRIVER_BRANCHES[releases[0]] if is_new else None, min(last, default=None)


def release_for(hardware: Hardware, wanted: Version = ()) -> Version:
    """Return the CUDA to install: the wanted major if it fits, or else the newest that does.

    It has a minor where the major's newest would write PTX that the driver cannot compile. It is ()
    where nothing fits.
    """
    major = find_fitting_major(hardware, wanted)
    return newest_for_driver(major[0], hardware) if major else ()


def newest_for_driver(major: int, hardware: Hardware) -> Version:
    """Return the driver's own minor if the GPUs need no newer one, or else the bare major."""
    minors = [each for each in RELEASES if each[0] == major]
    compiled = [each for each in minors if not is_older(hardware.driver, each)]
    if compiled and compiled != minors and targets_all(compiled[-1], hardware):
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
