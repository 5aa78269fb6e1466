"""Reads the GPU code of a package or a binary, and finds the piece that suits a GPU.

A cubin runs on GPUs of its own major, from its own minor on. PTX runs on its own GPU and on newer
ones. Code with the suffix `a` runs only on that very GPU, and code with `f` only on its family. One
entry that fits is enough, because libraries have kernels that only some GPUs launch.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

from cuda_pathfinder._catalog.releases import OTHER_NAMES, Architecture
from cuda_pathfinder._model import Binary
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.gpu_fit import release_of_ptx, runs_cubin
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._versions import Version, is_older
from cuda_pathfinder.integrations.programs import Program

from . import fatbin
from .fatbin import Code


class Kernels(NamedTuple):
    """The GPU code in the files of one program."""

    by_file: dict[str, frozenset[Code]]  # only the files that have some
    unread: list[str]  # these may hold any code

    @property
    def may_exist(self) -> bool:
        return bool(self.by_file or self.unread)

    @property
    def codes(self) -> frozenset[Code]:
        return frozenset().union(*self.by_file.values())


def read_kernels(fs: FileSystem, program: Program) -> Kernels:
    """Return the GPU code in a program's own binaries."""
    by_file, harmless = {}, ("foreign", "other-format")
    unread = [fault.file for fault in program.skipped if fault.code not in harmless]
    for binary in program.binaries:
        if binary.path != program.name and not _is_its_own(binary, program):
            continue
        containers = fs.parse(binary.path, fatbin.read)
        if isinstance(containers, Exception):
            unread.append(binary.path)
        elif codes := select_codes(containers):
            by_file[binary.path] = codes
    return Kernels(by_file, unread)


def select_codes(containers: Iterable[frozenset[Code]]) -> frozenset[Code]:
    """Return the code in those of a file's containers that have kernels."""
    return frozenset().union(*filter(_has_kernels, containers))


def _has_kernels(container: frozenset[Code]) -> bool:
    """Return whether a container has functions. nvcc adds empty ones for its default GPU."""
    cubins = [code for code in container if code.kind == "cubin"]
    return not (cubins and all(code.is_empty for code in cubins))


def _is_its_own(binary: Binary, program: Program) -> bool:
    """Return whether a binary is neither NVIDIA's nor a build for a major that goes unused."""
    if identify_library(os.path.basename(binary.path)):
        return False
    majors = {
        row.read_major_from(name) for name in binary.image.needed if (row := identify_library(name))
    }
    majors.discard(None)
    return not (majors and program.cuda) or program.cuda[0] in majors


Fit = Literal["cubin", "ptx", "unknown", "old-driver", "none"]
BEST_FIRST: tuple[Fit, ...] = ("cubin", "ptx", "unknown", "old-driver")


class Match(NamedTuple):
    """Whether some GPU code runs on a GPU, and in which way."""

    outcome: Fit
    code: Code | None = None  # the entry that would run, or that a newer driver would compile

    @property
    def fails(self) -> bool:
        return self.outcome in ("old-driver", "none")


def best_match(codes: Iterable[Code], gpu: Architecture, driver: Version) -> Match:
    """Return the entry that suits a GPU best.

    One entry is enough, since a library has parts for single GPUs, which the others never launch.
    """
    newest_first = sorted(sorted(codes), key=lambda code: code.architecture, reverse=True)
    for outcome in BEST_FIRST:
        if fitting := [code for code in newest_first if _judge(code, gpu, driver) == outcome]:
            oldest_ptx = min(fitting, key=lambda code: code.isa)  # It takes the smallest upgrade.
            return Match(outcome, oldest_ptx if outcome == "old-driver" else fitting[0])
    return Match("none")


def _judge(code: Code, gpu: Architecture, driver: Version) -> Fit:
    if code.architecture == OTHER_NAMES.get(gpu):
        return "unknown"
    is_admitted = {"": True, "f": gpu[0] == code.architecture[0], "a": gpu == code.architecture}
    if gpu < code.architecture or not is_admitted[code.suffix]:
        return "none"
    if code.kind == "ptx":
        return "old-driver" if is_older(driver, release_of_ptx(code.isa)) else "ptx"
    runs = runs_cubin(gpu, code.architecture, driver) if code.kind == "cubin" else None
    return "unknown" if runs is None else "cubin" if runs else "none"
