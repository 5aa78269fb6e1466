"""CUDA's paths in the shape of Numba's `get_cuda_paths()`."""

from __future__ import annotations

import os
from typing import NamedTuple

from .._errors import NotFoundError
from .._finder import Finder
from .._model import Candidate

ENTRIES = {
    "nvvm": ("nvvm", "library"),
    "nvrtc": ("nvrtc", "library"),
    "libdevice": ("device", "bitcode"),
    "cudalib_dir": ("cudart", "library"),
    "static_cudalib_dir": ("cudadevrt", "static"),
    "include_dir": ("cudart", "headers"),
}


class CudaPath(NamedTuple):
    """How a component was found, and its path or None."""

    by: str
    info: str | None


def as_cuda_path(entry: str, found: Candidate | None) -> CudaPath:
    """Return a copy as the value of one of Numba's entries."""
    if found is None:
        return CudaPath("<unknown>", None)
    if entry.endswith("cudalib_dir"):
        return CudaPath(found.origin.strategy, os.path.dirname(found.path))
    return CudaPath(found.origin.strategy, found.path)


def cuda_paths(finder: Finder) -> dict[str, CudaPath]:
    """Return the value of each of Numba's entries."""

    def find(name: str, kind: str) -> Candidate | None:
        try:
            return finder.locate(name, kind)
        except NotFoundError:
            return None

    return {entry: as_cuda_path(entry, find(*wanted)) for entry, wanted in ENTRIES.items()}
