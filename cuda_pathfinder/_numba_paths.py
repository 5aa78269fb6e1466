"""Answers in Numba's shape."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from ._errors import NotFoundError

if TYPE_CHECKING:
    from ._finder import Finder

ENTRIES = {
    "nvvm": ("nvvm", "library"),
    "nvrtc": ("nvrtc", "library"),
    "libdevice": ("device", "bitcode"),
    "cudalib_dir": ("cudart", "library"),
    "static_cudalib_dir": ("cudadevrt", "static"),
    "include_dir": ("cudart", "headers"),
}


class CudaPath(NamedTuple):
    by: str
    info: str | None


UNKNOWN = CudaPath("<unknown>", None)


def cuda_path(finder: Finder, entry: str) -> CudaPath:
    try:
        found = finder.find(*ENTRIES[entry])
    except NotFoundError:
        return UNKNOWN
    return CudaPath(found.found_via, os.path.dirname(found.path) if entry.endswith("cudalib_dir") else found.path)
