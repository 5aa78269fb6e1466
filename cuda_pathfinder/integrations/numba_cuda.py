"""Replaces the searches that numba-cuda, and its copy in numba-cuda-mlir, make for themselves.

They get nvvm, nvrtc and the headers from `cuda.pathfinder`, but search for everything else.
"""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from functools import partial
from types import ModuleType
from typing import Any

from .. import _process
from .._errors import PathfinderError
from .numba_paths import ENTRIES, CudaPath, as_cuda_path
from .stand_in import IS_WINDOWS, find_or_none

# `get_cuda_paths` is imported by name, so replacing it would do nothing. It calls these.
PATH_HOOKS = {
    "_get_libdevice_path": "libdevice",
    "_get_cudalib_dir": "cudalib_dir",
    "_get_static_cudalib_dir": "static_cudalib_dir",
}
# A module with all these names is taken to work as it does in numba-cuda 0.30.
NAMES_IN_PATHS_MODULE = (*PATH_HOOKS, "pathfinder")
NAMES_IN_DRIVER_MODULE = ("locate_driver_and_loader", "CudaSupportError", "Driver")
# Numba's own, older CUDA target has the same module names, so only the directory tells them apart.
DIRECTORIES = (
    os.path.join("numba_cuda", "numba", "cuda"),
    os.path.join("numba_cuda_mlir", "numba_cuda"),
)


def is_numba_cuda(module: ModuleType | None) -> bool:
    """Return whether a module belongs to numba-cuda, and not to Numba's own older target."""
    file = getattr(module, "__file__", None) or ""
    return any(directory in file for directory in DIRECTORIES)


def load_driver_for(module: ModuleType) -> bool:
    """Load the good driver if numba-cuda's driver module is about to run. Return whether we did.

    That module opens `libcuda.so`, which may be a stub, and the first driver loaded wins.
    """
    is_driver_module = is_numba_cuda(module) and module.__name__.endswith(".driver")
    if not is_driver_module or _is_cuda_disabled(module):
        return False
    try:
        _process.results().load("cuda")
    except PathfinderError:
        return False
    return True


def adapt(module: Any, has_driver: bool) -> None:
    """Replace the search functions of a numba-cuda module that has just run."""
    if not is_numba_cuda(module):
        return
    if module.__name__.endswith(".cuda_paths"):
        if _check_release(module, NAMES_IN_PATHS_MODULE):
            for hook, entry in PATH_HOOKS.items():
                setattr(module, hook, partial(_find_path, entry))
    elif _check_release(module, NAMES_IN_DRIVER_MODULE):
        module.locate_driver_and_loader = partial(_locate_driver, module.CudaSupportError)
        if has_driver:
            module.Driver()  # This singleton reopens the driver each time it is constructed.


def _check_release(module: ModuleType, names: tuple[str, ...]) -> bool:
    """Return whether a module has all these names, and warn if it does not."""
    missing = [name for name in names if not hasattr(module, name)]
    if missing:
        warnings.warn(
            f"cuda_pathfinder does not know this release of numba-cuda ({module.__name__} has no "
            f"{missing[0]}), so it keeps its own search there and may mix CUDA installs",
            RuntimeWarning,
            stacklevel=1,
        )
    return not missing


def _is_cuda_disabled(driver_module: ModuleType) -> bool:
    package = driver_module.__name__.removesuffix(".cudadrv.driver")
    config = sys.modules.get(f"{package}.core.config")
    return bool(getattr(config, "DISABLE_CUDA", False))


def _find_path(entry: str) -> CudaPath:
    return as_cuda_path(entry, find_or_none(*ENTRIES[entry]))


def _locate_driver(no_driver: type[Exception]) -> tuple[object, list[str]]:
    try:
        path = _process.results().load("cuda").path
    except PathfinderError as error:
        raise no_driver(str(error)) from None
    return getattr(ctypes, "WinDLL" if IS_WINDOWS else "CDLL"), [path]
