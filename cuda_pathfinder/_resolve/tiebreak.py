"""Chooses among several CUDA majors, and reads the hardware that the choice depends on."""

from __future__ import annotations

from .._catalog import DRIVER, LINKER, NVRTC, NVVM, row
from .._catalog.releases import DRIVER_BRANCHES
from .._gpu.fit import can_target_all, release_of_branch
from .._gpu.visible import select_visible
from .._model import Hardware, Requirement, replace
from .._versions import is_older

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from .._model import Candidate, Release
    from .._records import Gpu
    from .._versions import Version
    from . import Resolver


def break_tie(resolver: Resolver, tied: Sequence[Release]) -> Release:
    """Return the best of several releases.

    In order of importance, it is one that the driver runs, that compiles for the GPUs, that has the
    most complete toolchain, and that comes first in the search.
    """
    releases = {release.cuda[0]: release for release in reversed(tied)}
    majors = sorted(releases, reverse=True)
    newest = _find_newest_major(resolver, majors[0])
    majors = [major for major in majors if newest and major <= newest] or majors
    if len(majors) == 1:
        return replace(releases[majors[0]], tiebreak="driver")

    on_path = tied[0].source != "own-packages"
    copies = list(resolver.landmarks(on_path=on_path))
    gpus = Hardware(gpus=_read_gpus(resolver))
    majors = [major for major in majors if _compiles_for(gpus, major, copies)] or majors
    if len(majors) == 1:
        return replace(releases[majors[0]], tiebreak="gpu")

    own = [copy for copy in copies if copy.origin.own]
    scores = {
        major: (_count_toolchains(own, major), _count_toolchains(copies, major)) for major in majors
    }
    majors = [major for major in majors if scores[major] == max(scores.values())]
    if len(majors) == 1:
        return replace(releases[majors[0]], tiebreak="toolchain")

    first = next((copy.cuda[0] for copy in copies if copy.major in majors), majors[0])
    return replace(releases[first], tiebreak="order")


def _find_newest_major(resolver: Resolver, wanted: int) -> int | None:
    """Return the newest CUDA major, up to `wanted`, that the driver runs."""
    if given := resolver.target.hardware.given:
        return min(wanted, given.driver[0]) if given.driver else None
    driver = resolver.preview(DRIVER, on_path=False)
    return resolver.find_newest_major(driver, wanted) if driver else None


def _compiles_for(gpus: Hardware, major: int, copies: Collection[Candidate]) -> bool:
    """Return whether any installed minor of a major compiles for every GPU."""
    installed = [copy.cuda for copy in copies if copy.major == major] or [(major,)]
    return any(can_target_all(release, gpus) for release in installed)


def _count_toolchains(copies: Collection[Candidate], major: int) -> int:
    """Count the compilers, nvrtc and nvvm, that are installed with a linker for their output."""
    linkers = [copy for copy in copies if copy.major == major and copy.artifact is LINKER]
    linked = set()
    for copy in copies:
        if copy.major == major and any(not is_older(linker.cuda, copy.cuda) for linker in linkers):
            linked.add(copy.artifact)
    return len(linked & {NVRTC, NVVM})


def read_hardware(resolver: Resolver) -> Hardware:
    """Return the machine's driver and GPUs, or those that were given in their place."""
    return resolver.target.hardware.given or Hardware(_read_driver(resolver), _read_gpus(resolver))


def _read_driver(resolver: Resolver) -> Version:
    """Return the newest CUDA release that the driver supports. Its file name usually tells."""
    driver = resolver.preview(DRIVER)
    if driver is None:
        return ()
    branch = driver.numbers[0] if driver.numbers else 0
    if min(DRIVER_BRANCHES.values()) <= branch <= max(DRIVER_BRANCHES.values()):
        return release_of_branch(branch)
    return resolver.target.hardware.driver_release(driver)


def _read_gpus(resolver: Resolver) -> tuple[Gpu, ...]:
    """Return the GPUs that a program can see."""
    hardware = resolver.target.hardware
    if hardware.given:
        return hardware.given.gpus
    # NVML opens the driver by name. If the loader would give it a bad one, the picks include a
    # good one to load first.
    picks = resolver.resolve(Requirement(row("nvml")), on_path=False).picks
    environ = resolver.target.environ
    has_uuids = picks and "-" in environ.get("CUDA_VISIBLE_DEVICES", "")
    partitions = hardware.partitions(picks) if has_uuids else ()
    return select_visible(hardware.gpus(picks) if picks else (), environ, partitions)
