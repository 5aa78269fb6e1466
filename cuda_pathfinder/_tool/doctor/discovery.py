"""Finds the packages that use CUDA although they link to none of NVIDIA's libraries by name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from cuda_pathfinder._catalog import DRIVER, Artifact, find_library_row, row
from cuda_pathfinder._catalog.consumers import LLAMA_CPP, TORCH
from cuda_pathfinder._catalog.packages import major_of_wheel
from cuda_pathfinder._model import Binary, Requirement, replace
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.fix.installers import own_package
from cuda_pathfinder._tool.packages.binary_details import holds_text
from cuda_pathfinder._tool.packages.torch.companions import is_cpu_extension
from cuda_pathfinder._tool.wheel_names import is_standalone_wheel
from cuda_pathfinder._versions import Version
from cuda_pathfinder.integrations.metadata import BINARY_SUFFIXES, metadata_of
from cuda_pathfinder.integrations.programs import Group, Program
from cuda_pathfinder.integrations.programs.contents import find_consumer
from cuda_pathfinder.integrations.programs.groups import read_library_names, undo_auditwheel
from cuda_pathfinder.integrations.programs.reader import ProgramReader

NVML = row("nvml")
TORCH_FOR_CUDA = ("libtorch_cuda.so", "libc10_cuda.so", "torch_cuda.dll", "c10_cuda.dll")
BINDING_FILE = re.compile(r"(cuda|nvml)[^/]*\.py$")
BORROWED_FILE = re.compile(r"vendor|third_?party|(^|/)(tests?|examples?)/")
SMALL_BINARY = 1 << 21  # Scanning this many bytes takes a millisecond or two.


def find_unlinked(
    target: Target, reader: ProgramReader, linked: Sequence[Program]
) -> Iterator[Program]:
    """Yield the packages, besides `linked`, that bundle their CUDA or open the driver by name."""
    known = {program.distribution for program in linked} | {own_package.NAME, "cuda-pathfinder"}
    for name, distribution in sorted(target.distributions.by_name.items()):
        if name in known or find_consumer(name) or major_of_wheel(name, distribution.version):
            continue
        program = reader.read_distribution(distribution)
        if groups := _read_signs(target, distribution, program):
            links_to_torch = not program.links.isdisjoint(TORCH_FOR_CUDA)
            extends_torch = links_to_torch or metadata_of(target).requires(distribution, "torch")
            torch = reader.read_consumer(TORCH, only_core=True) if extends_torch else None
            yield replace(program, groups=groups, cuda=groups[0].cuda, after=torch)
        elif name == LLAMA_CPP or is_cpu_extension(program):  # Its other build uses CUDA.
            yield program


def _read_signs(target: Target, distribution: Distribution, program: Program) -> list[Group]:
    """Return a group of needs for each sign that a distribution uses the driver or NVML."""
    description = metadata_of(target).read(distribution, "METADATA", 0)
    mentions_a_gpu = bool(re.search(r"cuda|gpu|nvidia", description, re.IGNORECASE))
    own = [binary for binary in program.binaries if not _is_vendored(distribution, binary.path)]
    if users := [binary for binary in own if _uses_cuda(target, binary, mentions_a_gpu)]:
        cuda = _find_bundled_major(program)
        return [_make_group(target, DRIVER, binary.path, cuda) for binary in users]

    groups = list(_read_bindings(target, distribution)) if mentions_a_gpu else []
    may_hide_a_sign = mentions_a_gpu and _has_damage(target, distribution, program)
    # The name of one of NVIDIA's own libraries, such as nvidia-nvtx-cu12, is no such sign.
    name = "" if is_standalone_wheel(distribution.name) else distribution.name
    if may_hide_a_sign or (own and re.search(r"-(cu\d+|cuda\d*x?|gpu)\b", name)):
        groups.append(_make_group(target, DRIVER))
    elif metadata_of(target).requires(distribution, own_package.NAME):
        groups.append(Group())  # Only its code tells what it loads.
    return groups


def _has_damage(target: Target, distribution: Distribution, program: Program) -> bool:
    """Return whether a binary that cannot be read has changed in size since it was installed."""
    unreadable = {fault.file for fault in program.skipped}
    record = metadata_of(target).record(distribution, *BINARY_SUFFIXES) if unreadable else None
    for entry in record or ():
        path = os.path.join(distribution.site, *entry.file.split("/"))
        size = target.fs.size(path) if path in unreadable else None
        if size is not None and entry.size not in ("", str(size)):
            return True
    return False


def _uses_cuda(target: Target, binary: Binary, mentions_a_gpu: bool) -> bool:
    """Return whether a binary links to a bundled CUDA, or holds the name of a CUDA library.

    Most packages do not mention a GPU in their description, and their large files are not scanned.
    """
    for name in binary.image.needed:
        if name in TORCH_FOR_CUDA or find_library_row(undo_auditwheel(name), windows=False):
            return True
    is_small = (target.fs.size(binary.path) or 0) <= SMALL_BINARY
    is_scanned = binary.image.opens_libraries and (mentions_a_gpu or is_small)
    if (mentions_a_gpu or is_scanned) and holds_text(target, binary.path, "libcuda"):
        return not target.windows
    names = read_library_names(target.fs, binary) if is_scanned else []
    artifacts = filter(None, (find_library_row(name, target.windows) for name in names))
    return any(artifact.is_public and not artifact.is_part_of_driver for artifact in artifacts)


def _find_bundled_major(program: Program) -> Version:
    """Return the CUDA major of the runtime that auditwheel has copied into a package, or ()."""
    names = [undo_auditwheel(os.path.basename(binary.path)) for binary in program.binaries]
    majors = [
        row("cudart").read_major_from(name) for name in names if name.startswith("libcudart.")
    ]
    return tuple(filter(None, majors[:1]))


def _read_bindings(target: Target, distribution: Distribution) -> Iterator[Group]:
    """Yield a group for each Python file that calls the driver or NVML through ctypes."""
    for entry in metadata_of(target).record(distribution, "cuda", "nvml") or ():
        if BINDING_FILE.search(entry.file) and not BORROWED_FILE.search(entry.file):
            source = target.fs.text(path := os.path.join(distribution.site, entry.file), 0)
            for artifact, first_call in (DRIVER, "cuInit"), (NVML, "nvmlInit"):
                if "ctypes" in source and re.search(rf"(\.|def |[\"']){first_call}", source):
                    yield _make_group(target, artifact, path)


def _make_group(target: Target, artifact: Artifact, owner: str = "", cuda: Version = ()) -> Group:
    soname = f"{artifact.dll}.dll" if target.windows else artifact.sonames[0]
    need = Requirement(artifact, soname=soname, optional=True)
    return Group([need], cuda, owner=owner, needs_driver=True)


def _is_vendored(distribution: Distribution, path: str) -> bool:
    """Return whether auditwheel has copied a file in. FFmpeg is one that names the driver."""
    is_renamed = bool(undo_auditwheel(os.path.basename(path)))
    return is_renamed and ".libs" in os.path.relpath(path, distribution.site)
