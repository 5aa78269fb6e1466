"""Decides which of a package's GPU code each GPU would run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder.integrations.sentences import format_sm

from .device_code import Kernels, Match, best_match
from .fatbin import Code


class GpuVerdict(NamedTuple):
    """The piece of a package's code that one GPU would run, if there is one."""

    gpu: Gpu
    match: Match
    files_without_code: list[str]  # no fault: many packages have a file for each family of GPUs


def judge_gpus(kernels: Kernels, hardware: Hardware) -> list[GpuVerdict]:
    """Return a verdict for each model of GPU, or none for a package without GPU code."""
    if not kernels.may_exist:
        return []
    verdicts = []
    for gpu in dict.fromkeys(hardware.gpus):
        match = best_match(kernels.codes, gpu.architecture, hardware.driver)
        if match.fails and kernels.unread:
            match = Match("unknown")
        lacking = [
            path
            for path, codes in kernels.by_file.items()
            if best_match(codes, gpu.architecture, hardware.driver).fails
        ]
        verdicts.append(GpuVerdict(gpu, match, lacking))
    return verdicts


def list_code_names(codes: Iterable[Code]) -> list[str]:
    """Return the names of some GPU code, in order and without repeats."""
    return list(dict.fromkeys(map(describe_code, sorted(codes))))


def describe_code(code: Code) -> str:
    """Return the name that nvcc has for some code: sm_90a is a cubin, and compute_80 is PTX."""
    prefix = {"cubin": "sm", "ptx": "compute", "other": "ir"}[code.kind]
    return prefix + format_sm(code.architecture).removeprefix("sm") + code.suffix
