"""The environment that a lock would make, as an overlay on an empty machine."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from cuda_pathfinder._catalog import DRIVER, row
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.packages import MAJORS, RUNTIME
from cuda_pathfinder._catalog.releases import CUDA_OF_PYPI_TORCH
from cuda_pathfinder._model import LoaderPaths, Probe, Requirement, replace
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.fix.availability import stem_of
from cuda_pathfinder._tool.fix.overlay import OverlayFileSystem, assume_wheel
from cuda_pathfinder._tool.fix.specifiers import is_met_by
from cuda_pathfinder._tool.fix.torch_builds import is_cpu_build
from cuda_pathfinder._tool.saved_files import refusing_bad_input
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel, major_by_name
from cuda_pathfinder._versions import Version, format_version, parse_version
from cuda_pathfinder.integrations.programs import Group, Program
from cuda_pathfinder.integrations.programs.contents import find_consumer, list_distributions

from .formats import Choice, Lock, Pin

LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
# A build for CUDA says so in its name or its local version: cudf-cu12, faiss-gpu, 0.20.1+cu121.
FOR_CUDA = re.compile(r"[-+](?:cu(?:da)?(1\d)\d?x?|gpu)\b")
USUALLY_LINKED = "cudart", "cublas"  # by a framework that opens no library by name
FIRST_PYPI_TORCH_FOR_ARM_GPUS = (2, 11)


@dataclass(frozen=True)
class Selection:
    """What a lock installs for Linux, one processor and one Python."""

    versions: Mapping[str, str]  # of the packages that bear on CUDA
    unpinned: Sequence[str]  # the lock gives these no version, or more than one
    open_options: Sequence[str]  # these extras and groups would change `versions`
    is_supported: bool  # whether the lock was made for this platform


def select_packages(lock: Lock, python: Interpreter) -> Selection:
    """Return what a lock installs by default, and which of its options would matter."""
    markers = {**python.markers, **LINUX, "platform_machine": python.arch}
    return _select(lock, tuple(markers.items()))


@lru_cache(maxsize=4)  # each node asks, and most ask the same
def _select(lock: Lock, marker_items: tuple[tuple[str, str], ...]) -> Selection:
    markers = dict(marker_items)
    with refusing_bad_input(lock.path):
        default = set(lock.list_pins(Choice(markers)))
        is_supported = any(map(Choice(markers).meets, lock.platforms or [""]))
        changes = {
            option: default.symmetric_difference(lock.list_pins(Choice(markers, option)))
            for option in dict.fromkeys(lock.options)
        }
    counts = Counter(pin.name for pin in default if pin.version)
    return Selection(
        dict(
            pin
            for pin in default
            if counts[pin.name] == 1 and pin.version and _matters(pin, counts)
        ),
        sorted({pin.name for pin in default if counts[pin.name] != 1}),
        [option for option, pins in changes.items() if any(map(is_about_cuda, pins))],
        is_supported,
    )


def is_about_cuda(pin: Pin) -> bool:
    """Return whether a package's name or version shows that it uses CUDA or is a part of it."""
    is_nvidias = pin.name.startswith("nvidia-")
    return bool(is_nvidias or find_consumer(pin.name) or FOR_CUDA.search(" ".join(pin)))


def _matters(pin: Pin, names: Collection[str]) -> bool:
    """Return whether a package is about CUDA, or is one of two builds, as faiss is."""
    builds = (f"{pin.name}-{kind}" for kind in ("cpu", "gpu"))
    return (
        is_about_cuda(pin) or stem_of(pin.name) != pin.name or any(name in names for name in builds)
    )


def make_target(lock: Lock, python: Interpreter, probe: Probe) -> Target:
    """Return a machine that has nothing but the packages of a lock, in a folder of its name."""
    prefix = os.path.abspath(lock.path)
    site = os.path.join(prefix, "site-packages")
    interpreter = Interpreter(
        "", python.version, [prefix], [site], "linux", python.arch, markers=python.markers
    )
    fs = OverlayFileSystem(FileSystem(prefix), python.arch)
    target = Target(interpreter, {}, LoaderPaths(), fs=fs, probe=probe)
    versions = select_packages(lock, python).versions
    for name, version in versions.items():
        assume_wheel(target, fs, site, name, version)
    if "torch" in versions:
        cuda = _find_cuda_of_torch(versions, python.arch)
        text = f"cuda = {'None' if cuda is None else format_version(cuda)}"
        fs.assume(os.path.join(site, *TORCH.built_for.split("/")), contents=text.encode())
    return target


def _find_cuda_of_torch(versions: Mapping[str, str], processor: str) -> Version | None:
    """Return the CUDA that torch is built for, () if that is unknown, or None for a CPU build."""
    release, local = parse_version(versions["torch"])[:2], versions["torch"].partition("+")[2]
    if match := re.match(r"cu(\d\d)(\d)", local):
        return int(match[1]), int(match[2])
    if local:
        return None if local.startswith("cpu") else ()
    if processor == "aarch64" and release < FIRST_PYPI_TORCH_FOR_ARM_GPUS:
        return None
    known = [cuda for last, cuda in CUDA_OF_PYPI_TORCH.items() if release <= last]
    # Past the end of the table, the runtime that is locked beside it tells, if there is only one.
    runtimes = [versions[name] for name in map(RUNTIME.pip_name, MAJORS) if name in versions]
    return known[0] if known else parse_version(runtimes[0])[:2] if len(runtimes) == 1 else ()


def assume_programs(target: Target, known: Sequence[Program]) -> Iterator[Program]:
    """Yield the locked packages that use CUDA, with what their binaries would have told.

    `known` are those of the consumer table, as read from their names alone.
    """
    for program in known:
        cuda = program.cuda or _find_major(target, program)
        yield program if program.groups or cuda is None else _with_needs(program, cuda)
    for name, wheel in sorted(target.distributions.by_name.items()):
        sign = FOR_CUDA.search(f"{name} {wheel.version}")
        if sign and not (find_consumer(name) or major_by_name(name) or is_standalone_wheel(name)):
            program = Program(name, distribution=name, version=wheel.version)
            yield _with_needs(program, parse_version(sign[1] or ""))


def _find_major(target: Target, program: Program) -> Version | None:
    """Return the CUDA major of a framework, () if that is unknown, or None for a CPU build."""
    consumer, builds = program.consumer, program.builds
    if not (consumer and builds):
        return None if consumer is TORCH and is_cpu_build(target) else ()
    if not builds.cpu_by_name:  # the name of a plugin tells, as in jax-cuda12-plugin
        wheels = list_distributions(target, consumer)
        sign = FOR_CUDA.search(" ".join(f"{wheel.name} {wheel.version}" for wheel in wheels))
        return parse_version(sign[1] or "") if sign else None
    fitting = [
        (major,)
        for major, specifier in builds.versions.items()
        if is_met_by(specifier.format(version=program.version), program.version)
        and parse_version(program.version) >= builds.since.get(major, ())
    ]
    return max(fitting, default=()) if program.distribution == builds.name else None


def _with_needs(program: Program, cuda: Version) -> Program:
    """Return a program that needs the driver and, if it is a known framework, its libraries."""
    needs = [Requirement(DRIVER, soname=DRIVER.sonames[0], optional=True)]
    if program.consumer and program.builds and cuda:
        for artifact in map(
            row, [*(program.consumer.opens or USUALLY_LINKED), *program.consumer.wants]
        ):
            sonames = [name for name in artifact.sonames if cuda in artifact.list_majors_with(name)]
            needs.append(Requirement(artifact, soname=(sonames or artifact.sonames)[0]))
    return replace(program, groups=[Group(needs, cuda, needs_driver=True)], cuda=cuda)
