"""Finds the packages that use CUDA though no link to one of its libraries shows it."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from cuda_pathfinder._catalog import DRIVER, Artifact, library_of, row
from cuda_pathfinder._catalog.consumers import LLAMA_CPP, TORCH
from cuda_pathfinder._catalog.packages import major_of_wheel
from cuda_pathfinder._model import Binary, Fault, Requirement, replace
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.fix.installers import own_package
from cuda_pathfinder._tool.packages.torch.companions import is_cpu_extension
from cuda_pathfinder.integrations.programs import Group, Program
from cuda_pathfinder.integrations.programs.contents import consumer_of
from cuda_pathfinder.integrations.programs.groups import read_library_names, undo_auditwheel
from cuda_pathfinder.integrations.programs.reader import ProgramReader

NVML = row("nvml")
MENTIONS_A_GPU = re.compile(r"cuda|gpu|nvidia", re.IGNORECASE)
NAMED_FOR_A_GPU = re.compile(r"-(cu\d+|cuda\d*x?|gpu)\b")
TORCH_FOR_CUDA = ("libtorch_cuda.so", "libc10_cuda.so", "torch_cuda.dll", "c10_cuda.dll")
BINDING_FILE = re.compile(r"(cuda|nvml)[^/]*\.py$")
SMALL_BINARY = 1 << 21  # whose scan takes a millisecond or two
NOT_ITS_OWN = re.compile(r"vendor|third_?party|(^|/)(tests?|examples?)/")


def find_unlinked(
    target: Target, reader: ProgramReader, linked: Sequence[Program]
) -> Iterator[Program]:
    """Yield the packages, besides `linked`, that bundle their CUDA or open the driver by name."""
    known = {program.distribution for program in linked} | {own_package.NAME, "cuda-pathfinder"}
    for name, distribution in sorted(target.distributions.by_name.items()):
        if name in known or consumer_of(name) or major_of_wheel(name, distribution.version):
            continue
        program = reader.read_distribution(distribution)
        if not (groups := list(_read_signs(target, distribution, program))):
            if name == LLAMA_CPP or is_cpu_extension(program):  # its other build does
                yield program
            continue
        links_to_torch = not program.links.isdisjoint(TORCH_FOR_CUDA)
        extends_torch = links_to_torch or target.metadata.requires(distribution, "torch")
        torch = reader.read_consumer(TORCH, only_core=True) if extends_torch else None
        cuda = max(group.cuda for group in groups)
        yield replace(program, groups=groups, cuda=cuda, after=torch)


def _read_signs(target: Target, distribution: Distribution, program: Program) -> Iterator[Group]:
    """Yield a group for each of a distribution's own files that uses the driver or NVML."""
    binaries = program.binaries
    # Most packages say nothing of a GPU, and are spared the scan of their files.
    may_open = MENTIONS_A_GPU.search(target.metadata.read(distribution, "METADATA", 0))
    own = [binary for binary in binaries if not _is_vendored(distribution, binary.path)]
    bundled = [undo_auditwheel(os.path.basename(binary.path)) for binary in binaries]
    runtime = next((name for name in bundled if name.startswith("libcudart.")), "")
    major = row("cudart").major_in(runtime) if runtime else None
    users = [
        binary.path
        for binary in own
        if _links_to_bundled_cuda(binary)
        or (may_open and _names_the_driver(target, binary))
        or ((may_open or _is_small(target, binary)) and _names_a_library(target, binary))
    ]
    for path in users:
        yield replace(_make_group(target, DRIVER, path), cuda=(major,) if major else ())
    if users:
        return
    if may_open:
        yield from _read_bindings(target, distribution)
    is_unreadable = may_open and list_damaged(target, program)  # which may hide the sign
    if is_unreadable or (own and NAMED_FOR_A_GPU.search(distribution.name)):
        yield _make_group(target, DRIVER, "")
    elif target.metadata.requires(distribution, own_package.NAME):
        yield Group()  # only its code tells what it loads


def list_damaged(target: Target, program: Program) -> list[Fault]:
    """Return the faults of a package's binaries that are unreadable and changed in size."""
    distribution = target.distributions.by_name.get(program.distribution)
    if not (distribution and program.skipped):
        return []
    record = target.metadata.record(distribution, ".so", ".pyd", ".dll") or ()
    sizes = {os.path.normpath(os.path.join(distribution.site, e.file)): e.size for e in record}
    damaged = []
    for fault in program.skipped:
        status, size = target.fs.status(fault.file), sizes.get(fault.file)
        if size and not isinstance(status, OSError) and size != str(status.st_size):
            damaged.append(fault)
    return damaged


def _make_group(target: Target, artifact: Artifact, owner: str) -> Group:
    soname = f"{artifact.dll}.dll" if target.windows else artifact.sonames[0]
    need = Requirement(artifact, soname=soname, optional=True)
    return Group([need], owner=owner, is_for_the_gpu=True)


def _is_vendored(distribution: Distribution, path: str) -> bool:
    """Return whether auditwheel has copied a file in, as it does FFmpeg, which names the driver."""
    name = os.path.basename(path)
    return bool(undo_auditwheel(name)) and ".libs" in os.path.relpath(path, distribution.site)


def _links_to_bundled_cuda(binary: Binary) -> bool:
    return any(
        name in TORCH_FOR_CUDA or library_of(undo_auditwheel(name), windows=False)
        for name in binary.image.needed
    )


def _names_the_driver(target: Target, binary: Binary) -> bool:
    return not target.windows and target.fs.parse(binary.path, _has_the_drivers_name) is True


def _is_small(target: Target, binary: Binary) -> bool:
    status = target.fs.status(binary.path)
    return not isinstance(status, OSError) and status.st_size <= SMALL_BINARY


def _names_a_library(target: Target, binary: Binary) -> bool:
    """Return whether a binary can open libraries, and holds the name of one of the toolkit's."""
    names = read_library_names(target.fs, binary) if binary.image.opens_libraries else []
    artifacts = filter(None, (library_of(name, target.windows) for name in names))
    return any(artifact.is_public and not artifact.is_part_of_driver for artifact in artifacts)


def _has_the_drivers_name(file: BinaryIO, size: int) -> bool:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"libcuda") >= 0


def _read_bindings(target: Target, distribution: Distribution) -> Iterator[Group]:
    """Yield a group for each Python file that calls the driver or NVML through ctypes."""
    for entry in target.metadata.record(distribution, "cuda", "nvml") or ():
        if not BINDING_FILE.search(entry.file) or NOT_ITS_OWN.search(entry.file):
            continue
        path = os.path.normpath(os.path.join(distribution.site, entry.file))
        source = target.fs.text(path, 0)
        for artifact, first_call in (DRIVER, "cuInit"), (NVML, "nvmlInit"):
            if "ctypes" in source and re.search(rf"(\.|def |[\"']){first_call}", source):
                yield _make_group(target, artifact, path)
