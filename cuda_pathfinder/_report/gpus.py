"""The words for GPUs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from .._catalog.gpus import Architecture
from .._formats.fatbin import Code
from .._records import Gpu


def sm(architecture: Architecture) -> str:
    return f"sm_{architecture[0]}{architecture[1]}"


def of_gpu(gpu: Gpu) -> str:
    return f"{gpu.name} ({sm(gpu.architecture)})" if gpu.name else sm(gpu.architecture)


def gpu_lines(gpus: Iterable[Gpu]) -> list[str]:
    """One for each model: "8 x NVIDIA H100 (sm_90)"."""
    return [
        of_gpu(gpu) if count == 1 else f"{count} x {of_gpu(gpu)}"
        for gpu, count in Counter(gpus).items()
    ]


def of_code(code: Code) -> str:
    """As nvcc names it: sm_90a is a cubin, and compute_80 is PTX."""
    prefix = {"cubin": "sm", "ptx": "compute", "other": "ir"}[code.kind]
    return prefix + sm(code.architecture).removeprefix("sm") + code.suffix
