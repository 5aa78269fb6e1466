"""The import hook that puts this package underneath others.

The file that `enable` writes calls `find_spec` here, so that name and its arguments are a stored format.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any
else:
    ModuleSpec = type(sys.__spec__)  # `importlib` would bring `warnings` with it

STAND_IN = "cuda.pathfinder"
# The modules of NVIDIA's package that consumers import. Each gives every name that the stand-in has.
SERVED = (
    "",
    "._dynamic_libs",
    "._dynamic_libs.load_dl_common",
    "._dynamic_libs.load_dl_windows",
    "._dynamic_libs.load_nvidia_dynamic_lib",
    "._dynamic_libs.supported_nvidia_libs",
    "._optional_cuda_import",
)
NUMBA_MODULES = ("numba.cuda.cuda_paths", "numba.cuda.cudadrv.driver")

_asking: set[str] = set()


def activate() -> None:
    if any(getattr(hook, "cuda_pathfinder_stand_in", False) is True for hook in sys.meta_path):
        return
    sys.meta_path.insert(0, _Hook())
    if STAND_IN in sys.modules or any(name in sys.modules for name in NUMBA_MODULES):
        from .late import take_over

        take_over()


def find_spec(
    name: str, path: Sequence[str] | None, target: ModuleType | None = None
) -> ModuleSpec | None:
    if name.startswith(STAND_IN) and name.removeprefix(STAND_IN) in SERVED:
        loader: Any = _StandInLoader()
        return ModuleSpec(name, loader, origin="cuda_pathfinder's stand-in", is_package=True)
    if name in _asking or (name != "cuda" and name not in NUMBA_MODULES):
        return None
    found = _ask_the_others(name, path, target)
    if name == "cuda":  # with no package of NVIDIA's installed, the namespace is ours to supply
        return found or _namespace()
    if found:
        from .numba_cuda import serve

        loader = _Afterwards(found.loader, serve)
        found.loader = loader
    return found


def _namespace() -> ModuleSpec:
    spec = ModuleSpec("cuda", None)
    spec.submodule_search_locations = _Portions()  # type: ignore[assignment]
    return spec


class _Portions:
    """The `__path__` of our `cuda`. It follows sys.path, so that a package which is installed later is found."""

    def __iter__(self) -> Iterator[str]:
        paths = [os.path.join(entry, "cuda") for entry in sys.path if isinstance(entry, str)]
        return filter(os.path.isdir, paths)


def _ask_the_others(
    name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    _asking.add(name)  # numba-cuda's own hook asks every hook in turn, this one too
    try:
        specs = (
            hook.find_spec(name, path, target)
            for hook in sys.meta_path
            if hasattr(hook, "find_spec")
        )
        return next(filter(None, specs), None)
    finally:
        _asking.remove(name)


class _Hook:
    cuda_pathfinder_stand_in = True  # a search that sees this uses the stand-in's order
    find_spec = staticmethod(find_spec)


class _StandInLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from . import stand_in

        names = stand_in.PUBLIC + (() if module.__name__ == STAND_IN else stand_in.PRIVATE)
        vars(module).update(
            {name: getattr(stand_in, name) for name in names}, __file__=stand_in.__file__
        )


class _Afterwards:
    """A loader that hands its module to `then`, once the module has run."""

    def __init__(self, loader: Any, then: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._then = then

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)
