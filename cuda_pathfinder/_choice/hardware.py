"""What fits a driver and some GPUs. Only a tie between majors, advice and doctor ask."""

from __future__ import annotations

from .._catalog.artifacts import DRIVER, row
from .._catalog.gpus import (
    DRIVER_BRANCHES,
    LAST_BRANCHES,
    RELEASES,
    TARGETS,
    TEGRA,
    TORCH_BUILDS,
    Architecture,
    TorchBuild,
)
from .._catalog.packages import MAJORS
from .._model import Hardware, Need
from .._versions import Version, older

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._model import Candidate
    from .._records import Gpu
    from .question import Foresight

NVML = row("nvml")


def hardware_of(chooser: Foresight) -> Hardware:
    """This machine's, or that of the one which is assumed. It loads NVML."""
    return chooser.situation.probe.assumed or Hardware(driver_of(chooser), gpus_of(chooser))


def driver_of(chooser: Foresight) -> Version:
    """The newest CUDA release that the driver supports. Mostly its file's name tells."""
    probe = chooser.situation.probe
    if probe.assumed:
        return probe.assumed.driver
    driver = chooser.would_choose(DRIVER)
    if driver is None:
        return ()
    branch = driver.numbers[0] if driver.numbers else 0
    if min(DRIVER_BRANCHES.values()) <= branch <= max(DRIVER_BRANCHES.values()):
        return release_of_branch(branch)
    return probe.driver_release(driver)


def gpus_of(chooser: Foresight) -> tuple[Gpu, ...]:
    probe = chooser.situation.probe
    if probe.assumed:
        return probe.assumed.gpus
    # NVML opens the driver by name, so the picks hold a good one where the loader's is not.
    picks = chooser.choose(Need(NVML), on_path=False).picks
    return probe.gpus(picks) if picks else ()


def newest_major(chooser: Foresight, wanted: int) -> int | None:
    """The newest CUDA major, up to `wanted`, that the driver runs."""
    situation = chooser.situation
    if assumed := situation.probe.assumed:
        return min(wanted, assumed.driver[0]) if assumed.driver else None
    driver = chooser.would_choose(DRIVER, on_path=False)
    return situation.newest_major_of(driver, wanted) if driver else None


def majors_for_the_gpus(
    chooser: Foresight, majors: Sequence[int], copies: Sequence[Candidate]
) -> list[int]:
    """Those that compile for every GPU, in a minor that one of the copies is of."""
    hardware = Hardware(gpus=gpus_of(chooser))

    def installed(major: int) -> list[Version]:
        return [copy.cuda for copy in copies if copy.major == major] or [(major,)]

    return [
        major
        for major in majors
        if any(targets_all(release, hardware) for release in installed(major))
    ]


def release_of_branch(branch: int) -> Version:
    """The CUDA release of a driver branch. Of a branch after the known ones, only the major."""
    if branch > max(DRIVER_BRANCHES.values()):
        return MAJORS[-1:]
    releases = [release for release, first in DRIVER_BRANCHES.items() if first <= branch]
    return max(releases, default=(MAJORS[0] - 1,))


def branches_for(gpu: Architecture) -> tuple[int | None, int | None]:
    """The first and the last driver branch that know a GPU, as far as the catalogue tells."""
    releases = [release for release, targets in TARGETS.items() if gpu in targets]
    is_new = bool(releases) and releases[0] != min(TARGETS)
    last = [branch for oldest, branch in LAST_BRANCHES.items() if gpu < oldest]
    return DRIVER_BRANCHES[releases[0]] if is_new else None, min(last, default=None)


def can_target(release: Version, gpu: Architecture) -> bool:
    """Whether a release compiles for a GPU. A bare major does if any of its minors does or may."""
    if release[:2] > RELEASES[-1] or release == RELEASES[-1][:1]:
        return gpu >= min(TARGETS[max(TARGETS)])
    if len(release) == 1:
        return any(gpu in TARGETS[each] for each in TARGETS if each[:1] == release)
    since = max((each for each in TARGETS if each <= release), default=min(TARGETS))
    return gpu in TARGETS[since]


def untargeted(release: Version, hardware: Hardware) -> list[Gpu]:
    """The GPUs that a release does not compile for."""
    return [gpu for gpu in hardware.gpus if not can_target(release, gpu.architecture)]


def targets_all(release: Version, hardware: Hardware) -> bool:
    return not untargeted(release, hardware)


def driver_runs(release: Version, hardware: Hardware) -> bool:
    """A driver runs cubins of every minor of its major. One that is not known is taken to."""
    return not older(hardware.driver[:1], release[:1])


def fits(release: Version, hardware: Hardware) -> bool:
    return driver_runs(release, hardware) and targets_all(release, hardware)


def release_for(hardware: Hardware, wanted: Version = ()) -> Version:
    """The CUDA to install: of the wanted major if that fits, or else of the newest that does.

    It has a minor where the major's newest would write PTX that the driver cannot compile. It is
    () where nothing fits.
    """
    for major in (*wanted[:1], *reversed(MAJORS)):
        if fits((major,), hardware):
            return newest_for_driver(major, hardware)
    return ()


def newest_for_driver(major: int, hardware: Hardware) -> Version:
    """The driver's own minor, if the major has newer ones and the GPUs need none of them."""
    minors = [each for each in RELEASES if each[0] == major]
    compiled = [each for each in minors if not older(hardware.driver, each)]
    if compiled and compiled != minors and targets_all(compiled[-1], hardware):
        return compiled[-1]
    return (major,)


def runs_cubin(gpu: Architecture, cubin: Architecture) -> bool | None:
    """A cubin runs on its own major, from its minor on. None where that is not promised."""
    if gpu[0] != cubin[0] or gpu < cubin:
        return False
    return None if gpu != cubin and TEGRA & {gpu, cubin} else True


def torch_build_for(hardware: Hardware, torch: Version, processor: str) -> TorchBuild | None:
    """The build for a driver and all its GPUs. `torch` is the installed release, or ().

    CUDA 11 is the last resort, and the last but one is an nvrtc that does not know the GPUs.
    Otherwise one that has that release is best, then the least step back from it, then one whose
    PTX the driver can compile, and then the newest.
    """

    def has_code(build: TorchBuild, gpu: Architecture) -> bool:
        return any(runs_cubin(gpu, cubin) for cubin in build.cubins.get(processor, ()))

    def rank(build: TorchBuild) -> tuple[object, ...]:
        reach = min(build.last or wanted, wanted)  # how far short of it the build ends
        compiles = not older(hardware.driver, build.cuda)
        is_current, knows_the_gpus = build.cuda[0] > MAJORS[0], targets_all(build.cuda, hardware)
        return is_current, knows_the_gpus, build.has(wanted), reach, compiles, build.cuda

    wanted = torch[:2] or max(build.last or build.first for build in TORCH_BUILDS)
    builds = [
        build
        for build in TORCH_BUILDS
        if build.cubins.get(processor)
        and driver_runs(build.cuda, hardware)
        and all(has_code(build, gpu.architecture) for gpu in hardware.gpus)
    ]
    return max(builds, key=rank, default=None)
