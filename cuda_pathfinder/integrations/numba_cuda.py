"""numba-cuda's own look-ups. It gets nvvm, nvrtc and the headers from `cuda.pathfinder`, and searches for the rest."""

from __future__ import annotations

import ctypes
import os
import warnings
from functools import partial
from types import ModuleType
from typing import Any

import cuda_pathfinder

from .._numba_paths import ENTRIES, CudaPath, as_cuda_path
from .stand_in import IS_WINDOWS, find_or_none

# Its `get_cuda_paths` is imported by name, so replacing that would do nothing. These are looked up at each call.
PATH_HOOKS = {
    "_get_libdevice_path": "libdevice",
    "_get_cudalib_dir": "cudalib_dir",
    "_get_static_cudalib_dir": "static_cudalib_dir",
}
# What a release must have for the hooks to mean what they do in 0.30.
SIGNS = {
    "numba.cuda.cuda_paths": (*PATH_HOOKS, "pathfinder"),
    "numba.cuda.cudadrv.driver": ("locate_driver_and_loader", "CudaSupportError"),
}


def is_numba_cuda(module: ModuleType) -> bool:
    """Numba has an older target of its own under the same module names."""
    return os.path.join("numba_cuda", "numba", "cuda") in (getattr(module, "__file__", None) or "")


def serve(module: Any) -> None:
    if not is_numba_cuda(module):
        return
    if missing := [name for name in SIGNS[module.__name__] if not hasattr(module, name)]:
        warnings.warn(
            f"cuda_pathfinder does not know this release of numba-cuda ({module.__name__} has no {missing[0]}), "
            "so it keeps its own search there and may mix CUDA installs",
            RuntimeWarning,
            stacklevel=1,
        )
    elif module.__name__ == "numba.cuda.cuda_paths":
        for hook, entry in PATH_HOOKS.items():
            setattr(module, hook, partial(_path, entry))
    else:
        module.locate_driver_and_loader = partial(_driver, module.CudaSupportError)


def _path(entry: str) -> CudaPath:
    return as_cuda_path(entry, find_or_none(*ENTRIES[entry]))


def _driver(no_driver: type[Exception]) -> tuple[object, list[str]]:
    try:
        path = cuda_pathfinder.load("cuda").path
    except (cuda_pathfinder.NotFoundError, cuda_pathfinder.LoadError) as error:
        raise no_driver(str(error)) from None
    return getattr(ctypes, "WinDLL" if IS_WINDOWS else "CDLL"), [path]
