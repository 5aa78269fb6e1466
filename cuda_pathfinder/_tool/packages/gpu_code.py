"""Says whether a package has code for each GPU, and which build would."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.gpus import DRIVER_BRANCHES, RELEASES
from cuda_pathfinder._explain.sentences import driver_for_major
from cuda_pathfinder._gpu.fit import driver_runs, fits, targets_all
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.gpu_fit import release_of_ptx
from cuda_pathfinder._versions import Version, format_version
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.sentences import describe_gpu, format_sm

from .device_code import Fit, Kernels, Match, best_match
from .fatbin import Code
from .torch import describe_fitting_torch

OUTCOMES: dict[Fit, str] = {
    "cubin": "has a cubin for {gpu}: {code}",
    "ptx": "has PTX for {gpu}, which the driver compiles at the first start: {code}",
    "unknown": "may or may not run on {gpu}: {doubt}",
    "none": 'has no code for {gpu}, so it fails with "no kernel image is available". It has {all}',
    "old-driver": (
        "has only PTX of CUDA {release} for {gpu}, which a driver for CUDA {driver} cannot "
        "compile. That takes {newer_driver}"
    ),
}
MOST_FILES_NAMED = 3


class GpuVerdict(NamedTuple):
    """A GpuVerdict says which of a package's code one GPU would run."""

    gpu: Gpu
    match: Match
    words: str  # they follow the package's name


def describe_too_new(program: Program, hardware: Hardware) -> str | None:
    """Return why the driver cannot run a package's CUDA major, or None if it can."""
    if driver_runs(program.cuda, hardware):
        return None
    major = program.cuda[0]
    if not targets_all((major,), hardware):
        return f"is built for CUDA {major}, which suits neither the driver nor every GPU"
    return f"is built for CUDA {major}, which takes {driver_for_major(major)}"


def judge_gpus(kernels: Kernels, hardware: Hardware) -> list[GpuVerdict]:
    """Return a verdict for each model of GPU, or none for a package without GPU code."""
    if not kernels.may_exist:
        return []
    return [_judge_gpu(kernels, gpu, hardware.driver) for gpu in dict.fromkeys(hardware.gpus)]


def _judge_gpu(kernels: Kernels, gpu: Gpu, driver: Version) -> GpuVerdict:
    match = best_match(kernels.codes, gpu.architecture, driver)
    if match.fails and kernels.unread:
        match = Match("unknown")
    code = match.code
    release = release_of_ptx(code.isa) if code and code.isa else ()
    doubt = (
        f"it has {describe_code(code)}" if code else f"{_name_some(kernels.unread)} cannot be read"
    )
    words = OUTCOMES[match.outcome].format(
        gpu=describe_gpu(gpu),
        code=code and describe_code(code),
        all=", ".join(list_code_names(kernels.codes)),
        release=format_version(release),
        driver=format_version(driver),
        newer_driver=_describe_driver_for(release),
        doubt=doubt,
    )
    if match.outcome in ("cubin", "ptx"):
        # No fault: many packages have a file for each family of GPUs.
        files = kernels.by_file.items()
        lacking = [
            path for path, codes in files if best_match(codes, gpu.architecture, driver).fails
        ]
        words += f", though not in {_name_some(lacking)}" if lacking else ""
    return GpuVerdict(gpu, match, words)


def list_code_names(codes: Iterable[Code]) -> list[str]:
    """Return the names of some GPU code, in order and without repeats."""
    return list(dict.fromkeys(map(describe_code, sorted(codes))))


def _name_some(paths: list[str]) -> str:
    names = ", ".join(map(os.path.basename, paths[:MOST_FILES_NAMED]))
    more = len(paths) - MOST_FILES_NAMED
    return f"{names} and {more} more" if more > 0 else names


def _describe_driver_for(release: Version) -> str:
    branches = [branch for each, branch in DRIVER_BRANCHES.items() if each >= release]
    if branches:
        return f"driver {min(branches)} or newer"
    return f"a driver for CUDA {format_version(release)}"


def describe_fitting_build(program: Program, hardware: Hardware, target: Target) -> str:
    """Return a sentence that names a build which suits the driver and every GPU."""
    if program.consumer is TORCH and (sentence := describe_fitting_torch(target, hardware)):
        return sentence
    able = [release for release in RELEASES if fits(release, hardware)]
    if not able:
        return "No known release of CUDA suits both the driver and every GPU"
    targets = " and ".join(dict.fromkeys(format_sm(gpu.architecture) for gpu in hardware.gpus))
    span = " to ".join(map(format_version, sorted({able[0], able[-1]})))
    if not driver_runs(program.cuda, hardware):
        return f"It takes a build for CUDA {span}"
    return f"It takes a build for {targets}, which CUDA {span} can make"


def describe_code(code: Code) -> str:
    """Return the name that nvcc has for some code: sm_90a is a cubin, and compute_80 is PTX."""
    prefix = {"cubin": "sm", "ptx": "compute", "other": "ir"}[code.kind]
    return prefix + format_sm(code.architecture).removeprefix("sm") + code.suffix
