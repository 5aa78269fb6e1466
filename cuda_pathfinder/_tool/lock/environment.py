"""The environment that a lock would make, as an overlay on an empty machine."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache

from packaging.markers import Marker

from cuda_pathfinder._catalog import DRIVER, row
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.packages import MAJORS, RUNTIME
from cuda_pathfinder._catalog.releases import CUDA_OF_PYPI_TORCH
from cuda_pathfinder._model import LoaderPaths, Probe, Requirement, replace
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.fix.overlay import OverlayFileSystem, assume_wheel
from cuda_pathfinder._tool.fix.specifiers import is_met_by
from cuda_pathfinder._tool.fix.torch_builds import is_cpu_build
from cuda_pathfinder._tool.saved_files import refusing_bad_input
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel, major_by_name
from cuda_pathfinder._versions import Version, format_version, parse_version
from cuda_pathfinder.integrations.programs import Group, Program
from cuda_pathfinder.integrations.programs.contents import find_consumer, list_distributions

from .formats import Lock

LINUX = (("os_name", "posix"), ("sys_platform", "linux"), ("platform_system", "Linux"))
# A build for CUDA says so in its name or its local version: cudf-cu12, faiss-gpu, 2.1.2+pt25cu121.
FOR_CUDA = re.compile(r"(?<=[-+\d])cu(?:da)?(1\d)|-gpu\b")
USUALLY_LINKED = "cudart", "cublas"  # by a framework that opens no library by name
FIRST_PYPI_TORCH_FOR_ARM_GPUS = (2, 11)

Variables = tuple[tuple[str, str | frozenset[str]], ...]  # of markers, in a form that can be cached


def list_variables(lock: Lock, python: Interpreter, option: str = "") -> Variables:
    """Return what markers see on Linux, with a Python and at most one extra or group."""
    groups = frozenset([option, *lock.default_groups])
    chosen = ("extra", option), ("extras", frozenset([option])), ("dependency_groups", groups)
    return *python.markers.items(), *LINUX, ("platform_machine", python.arch), *chosen


@cache
def is_met(marker: str, variables: Variables) -> bool:
    """Return whether a marker holds. An empty one always does."""
    return not marker or Marker(marker).evaluate(dict(variables))


@lru_cache(maxsize=256)  # each node asks, and most ask the same
def select_versions(lock: Lock, variables: Variables) -> Mapping[str, str]:
    """Return the version of each package that a lock installs, or "" if it has no single one."""
    pending: list[str | tuple[str, ...]] = ["", str(dict(variables)["extra"])]
    unvisited, versions = dict(lock.entries), defaultdict[str, set[str]](set)
    with refusing_bad_input(lock.path):
        while pending:
            for entry in unvisited.pop(pending.pop(), ()):
                if all(is_met(marker, variables) for marker in entry.markers if marker):
                    versions[entry.name].add(entry.version)
                    pending += entry.brings
    return {
        name: max(found) if len(found - {""}) == 1 else ""
        for name, found in sorted(versions.items())
    }


def is_about_cuda(name: str, version: str) -> bool:
    """Return whether a package's name or version shows that it uses CUDA or is a part of it."""
    is_known = name.startswith("nvidia-") or find_consumer(name)
    return bool(is_known or FOR_CUDA.search(f"{name} {version}"))


def make_target(lock: Lock, python: Interpreter, probe: Probe) -> Target:
    """Return a machine that has nothing but a lock's packages for CUDA."""
    prefix = os.path.abspath(lock.path)  # nothing lies under a file
    site = os.path.join(prefix, "site-packages")
    interpreter = Interpreter(
        "", python.version, [prefix], [site], "linux", python.arch, markers=python.markers
    )
    fs = OverlayFileSystem(FileSystem(prefix), python.arch)
    target = Target(interpreter, {}, LoaderPaths(), fs=fs, probe=probe)
    versions = select_versions(lock, list_variables(lock, python))
    for name, version in versions.items():
        if version and is_about_cuda(name, version):
            assume_wheel(target, fs, site, name, version)
    if versions.get("torch"):
        cuda = _find_cuda_of_torch(versions, python.arch)
        text = f"cuda = {'None' if cuda is None else format_version(cuda)}"
        fs.assume(os.path.join(site, *TORCH.built_for.split("/")), contents=text.encode())
    return target


def _find_cuda_of_torch(versions: Mapping[str, str], processor: str) -> Version | None:
    """Return the CUDA that torch is built for, () if that is unknown, or None for a CPU build."""
    release, label = parse_version(versions["torch"])[:2], versions["torch"].partition("+")[2]
    if match := re.fullmatch(r"cu(\d\d)(\d)(?!\.or).*", label):
        return int(match[1]), int(match[2])
    if label:
        return None if re.match(r"cpu(?!\.or)", label) else ()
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
    if (consumer := program.consumer) and program.builds and cuda:
        for artifact in map(row, [*(consumer.opens or USUALLY_LINKED), *consumer.wants]):
            sonames = [name for name in artifact.sonames if cuda in artifact.list_majors_with(name)]
            needs.append(Requirement(artifact, soname=(sonames or artifact.sonames)[0]))
    return replace(program, groups=[Group(needs, cuda, needs_driver=True)], cuda=cuda)
