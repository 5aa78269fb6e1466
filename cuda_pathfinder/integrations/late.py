"""Activation after NVIDIA's package, or numba-cuda, has been imported."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from types import ModuleType

from . import NUMBA_MODULES, STAND_IN, numba_cuda, stand_in


def take_over() -> None:
    """Serve what is still to be imported, and say who keeps the old answers."""
    holders = [
        name
        for name in NUMBA_MODULES
        if name in sys.modules and numba_cuda.is_numba_cuda(sys.modules[name])
    ]
    if theirs := sys.modules.get(STAND_IN):
        holders += _holders_of(theirs)
        # Errors from their functions and from ours must reach the same `except` clauses.
        for name in stand_in.ERRORS:
            setattr(stand_in, name, getattr(theirs, name, getattr(stand_in, name)))
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{STAND_IN}.")]:
            del sys.modules[name]
        import_module(STAND_IN)
    if theirs or holders:
        who = (
            f"{', '.join(sorted(set(holders)))} will keep" if holders else "What has used it keeps"
        )
        warnings.warn(
            f"cuda_pathfinder.activate() came after NVIDIA's cuda.pathfinder or numba-cuda was imported. {who} its "
            "own search. Call activate() first, or start the program with `python -m cuda_pathfinder run`.",
            RuntimeWarning,
            stacklevel=4,
        )


def _holders_of(theirs: ModuleType) -> list[str]:
    bound = {
        id(theirs),
        *(id(vars(theirs)[name]) for name in stand_in.FUNCTIONS if name in vars(theirs)),
    }
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name != "cuda"
        and not name.startswith(STAND_IN)
        and not bound.isdisjoint(map(id, list(vars(module).values())))
    ]
