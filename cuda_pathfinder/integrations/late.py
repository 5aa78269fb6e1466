"""Activation after NVIDIA's package, or numba-cuda, has been imported."""

from __future__ import annotations

import sys
import warnings
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec
from types import ModuleType

from . import hook, numba_cuda, stand_in
from .hook import STAND_IN


def take_over() -> None:
    """Replace NVIDIA's package with the stand-in, and warn about modules that still use it."""
    _wait_for_other_threads()
    holders = {
        name for name in hook.NUMBA_MODULES if numba_cuda.is_numba_cuda(sys.modules.get(name))
    }
    nvidia_package = sys.modules.get(STAND_IN)
    if nvidia_package and not hook.is_stand_in(nvidia_package):
        holders |= _find_holders(nvidia_package)
        _replace_package(nvidia_package)
    elif not holders:
        return
    names = ", ".join(sorted(holders))
    who = f"{names} will keep" if holders else "What has used it keeps"
    warnings.warn(
        "cuda_pathfinder.activate() came after NVIDIA's cuda.pathfinder or numba-cuda was "
        f"imported. {who} its own search. Call activate() first, or start the program with "
        "`python -m cuda_pathfinder run`.",
        RuntimeWarning,
        stacklevel=4,
    )


def _wait_for_other_threads() -> None:
    """Wait until other threads have finished importing NVIDIA's package."""
    for name in sorted(hook.get_module_locks()):
        if _is_in_nvidia_package(name):
            with suppress(Exception):  # The thread that began the import gets the error.
                import_module(name)


def _replace_package(nvidia_package: ModuleType) -> None:
    """Swap NVIDIA's package for the stand-in. Its other modules stay, for whoever uses them."""
    # Adopt NVIDIA's error classes, so that one `except` clause catches errors from both packages.
    modules = [nvidia_package, *filter(None, map(sys.modules.get, hook.SUBMODULES))]
    for module in modules:
        vars(stand_in).update(
            (name, value) for name, value in vars(module).items() if name in stand_in.ERRORS
        )
    ours = module_from_spec(hook.make_stand_in_spec(STAND_IN))
    stand_in.fill_module(ours)
    sys.modules[STAND_IN] = ours
    if "cuda" in sys.modules:
        vars(sys.modules["cuda"])["pathfinder"] = ours
    for name in hook.SUBMODULES:
        sys.modules.pop(name, None)


def _find_holders(nvidia_package: ModuleType) -> set[str]:
    """Return the modules that have bound NVIDIA's package, or a function of it, to a name."""
    functions = [
        value for name, value in vars(nvidia_package).items() if name in stand_in.FUNCTIONS
    ]
    bound = {id(value) for value in (nvidia_package, *functions)}
    holders = set()
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType or name == "cuda" or _is_in_nvidia_package(name):
            continue
        if any(id(value) in bound for value in list(vars(module).values())):
            holders.add(name)
    return holders


def _is_in_nvidia_package(name: str) -> bool:
    return name == STAND_IN or name.startswith(f"{STAND_IN}.")
