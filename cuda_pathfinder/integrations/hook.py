"""The hooks: they serve `cuda.pathfinder`, adapt numba-cuda, and see each binary about to load.

Python holds its global import lock while it asks a hook. An import made then can wait for a thread
that is waiting for that lock, so only the loaders here import anything that Python has not started
with. That rules out `__future__` too.

The file that `enable` writes runs this module by itself, without its packages, and calls
`find_spec`. This file's place, that name and its arguments are therefore a stored format.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any
else:
    ModuleSpec = type(sys.__spec__)
    ModuleType = type(sys)

STAND_IN = "cuda.pathfinder"
# The modules of NVIDIA's package that consumers import, or that its pickled errors name. Each gives
# every name that the stand-in has.
SUBMODULES = (
    "cuda.pathfinder._dynamic_libs",
    "cuda.pathfinder._dynamic_libs.load_dl_common",
    "cuda.pathfinder._dynamic_libs.load_dl_windows",
    "cuda.pathfinder._dynamic_libs.load_nvidia_dynamic_lib",
    "cuda.pathfinder._dynamic_libs.supported_nvidia_libs",
    "cuda.pathfinder._optional_cuda_import",
    "cuda.pathfinder._static_libs",
    "cuda.pathfinder._static_libs.find_bitcode_lib",
    "cuda.pathfinder._static_libs.find_static_lib",
)
NUMBA_MODULES = (
    "numba.cuda.cuda_paths",
    "numba.cuda.cudadrv.driver",
    "numba_cuda_mlir.numba_cuda.cuda_paths",
    "numba_cuda_mlir.numba_cuda.cudadrv.driver",
)
# The methods that open a library for Python code, by their modules.
OPENERS = {"ctypes": ("CDLL", "__init__"), "cffi.api": ("FFI", "dlopen")}
MARK = "_cuda_pathfinder_watches"
ORIGIN = "cuda_pathfinder's stand-in"

_asking: set[str] = set()


def find_spec(
    name: str, path: "Sequence[str] | None" = None, target: ModuleType | None = None
) -> ModuleSpec | None:
    """Answer for the hook of a stored file, which from now on passes every name to this module."""
    for hook in installed():
        hook.find_spec = _spec_for
    watch_loads()
    return _spec_for(name, path, target)


def installed() -> "list[Any]":
    """Our entries of `sys.meta_path`, whether `activate()` or a stored file put them there."""
    return [
        hook for hook in sys.meta_path if getattr(hook, "cuda_pathfinder_stand_in", False) is True
    ]


def is_stand_in(module: object) -> bool:
    """Whether a module named `cuda.pathfinder` is ours rather than NVIDIA's."""
    spec = getattr(module, "__spec__", None)
    return getattr(spec, "origin", None) == ORIGIN


def stand_in_spec(name: str) -> ModuleSpec:
    loader: Any = _StandInLoader()
    return ModuleSpec(name, loader, origin=ORIGIN, is_package=True)


def module_locks() -> "dict[str, Any]":
    """Weak references to the locks of the imports that are under way, by module name.

    Python has no public way to ask for these.
    """
    return getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})


def _spec_for(
    name: str, path: "Sequence[str] | None" = None, target: ModuleType | None = None
) -> ModuleSpec | None:
    if name == STAND_IN:
        return stand_in_spec(name)
    # Another thread may be halfway through NVIDIA's package, which needs its own submodules.
    if name in SUBMODULES and is_stand_in(sys.modules.get(STAND_IN)):
        return stand_in_spec(name)
    if name in _asking:
        return None
    # With no package of NVIDIA's installed, the namespace is ours to supply. That is for an import
    # only: programs ask `find_spec("cuda")` to learn whether the bindings are there.
    if name == "cuda" and (target or name in module_locks()):
        return _ask_the_others(name, path, target) or _namespace()
    if name in NUMBA_MODULES or name in OPENERS:
        spec = _ask_the_others(name, path, target)
        if spec and spec.loader:
            loader: Any = _AdaptingLoader(spec.loader)
            spec.loader = loader
        return spec
    return None


def _ask_the_others(
    name: str, path: "Sequence[str] | None", target: ModuleType | None
) -> ModuleSpec | None:
    _asking.add(name)  # numba-cuda's own hook asks every hook in turn, this one too
    try:
        for hook in sys.meta_path:
            if hasattr(hook, "find_spec") and (spec := hook.find_spec(name, path, target)):
                return spec
        return None
    finally:
        _asking.remove(name)


def _namespace() -> ModuleSpec:
    spec = ModuleSpec("cuda", None)
    spec.submodule_search_locations = _Portions()  # type: ignore[assignment]
    return spec


class Hook:
    """The entry of `sys.meta_path` that `activate()` adds."""

    cuda_pathfinder_stand_in = True  # a search that sees this uses the stand-in's order
    find_spec = staticmethod(_spec_for)


class _Portions:
    """The `__path__` of our `cuda`. It follows sys.path, so that a later install is found."""

    def __iter__(self) -> "Iterator[str]":
        paths = [os.path.join(entry, "cuda") for entry in sys.path if isinstance(entry, str)]
        return filter(os.path.isdir, paths)


class _StandInLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Not `from .._process import`, which locks that module before the package that imports it.
        from .. import _process

        with _process.import_lock:
            from . import stand_in

        names: tuple[str, ...] = stand_in.PUBLIC
        if module.__name__ != STAND_IN:
            names += stand_in.PRIVATE
        for name in names:
            setattr(module, name, getattr(stand_in, name))
        module.__file__ = stand_in.__file__


class _AdaptingLoader:
    """A module's own loader, with our changes made as the module runs."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        if module.__name__ in OPENERS:
            self._loader.exec_module(module)
            _watch_opener(module.__name__, module)
        else:
            from . import numba_cuda

            numba_cuda.run_and_serve(module, self._loader.exec_module)


def watch_loads() -> None:
    """Wrap the ways in which Python loads a binary.

    An audit hook would see most of the same, but would slow down `id()` and much else for good.
    """
    extension_loader = sys.modules["_frozen_importlib_external"].ExtensionFileLoader
    _wrap(extension_loader, "create_module", _create_module)
    for name in OPENERS:
        _watch_opener(name, sys.modules.get(name))


def _watch_opener(name: str, module: ModuleType | None) -> None:
    class_name, method = OPENERS[name]
    owner = getattr(module, class_name, None)
    if isinstance(owner, type) and hasattr(owner, method):
        _wrap(owner, method, _open_library)


def _wrap(owner: type, method: str, around: "Callable[..., object]") -> None:
    """Only once, although this module may run twice: by itself, and as a part of its package."""
    if hasattr(owner, MARK):
        return
    original = getattr(owner, method)

    def wrapper(*arguments: object, **options: object) -> object:
        try:
            return around(original, *arguments, **options)
        except BaseException as error:
            _hide_our_frames(error)
            raise  # which adds no frame, unlike `raise error`

    for attribute in "__module__", "__name__", "__qualname__", "__doc__":
        setattr(wrapper, attribute, getattr(original, attribute, ""))
    vars(wrapper)["__wrapped__"] = original
    setattr(owner, method, wrapper)
    setattr(owner, MARK, True)


def _hide_our_frames(error: BaseException) -> None:
    """A load that fails is the program's own affair, and its traceback should say so."""
    first = rest = error.__traceback__
    while rest and str(rest.tb_frame.f_globals.get("__name__")).startswith("cuda_pathfinder."):
        rest = rest.tb_next
    if first:
        first.tb_next = rest  # Python 3.10 goes on with the first, whatever the error says
    error.__traceback__ = rest


def _create_module(original: "Any", loader: object, spec: ModuleSpec) -> object:
    if spec.name in sys.stdlib_module_names or not spec.origin:
        return original(loader, spec)
    return _load(spec.origin, lambda _: original(loader, spec))


def _open_library(
    original: "Any", owner: object, name: "Any", *arguments: "Any", **options: "Any"
) -> object:
    """For `CDLL(name, mode, handle)` and `FFI().dlopen(name, flags)`."""
    given = dict(zip(("mode", "handle"), arguments, strict=False)) | options
    mode = given.get("mode", given.get("flags"))
    only_asks = isinstance(mode, int) and mode & getattr(os, "RTLD_NOLOAD", 0)
    is_named = isinstance(name, (str, bytes, os.PathLike)) and name
    if only_asks or not is_named or given.get("handle") is not None:
        return original(owner, name, *arguments, **options)
    asked = os.fsdecode(name)

    def open_it(target: str) -> object:
        return original(owner, name if target == asked else target, *arguments, **options)

    return _load(asked, open_it)


def _load(target: str, open_it: "Callable[[str], object]") -> object:
    try:
        from .. import _process

        with _process.import_lock:
            from .loads import load
    except Exception:  # Python is shutting down, say, or this package has just been uninstalled
        pass
    else:
        return load(target, open_it)
    return open_it(target)


def _forget_orphaned_imports() -> None:
    """In a forked child, undo the imports of the stand-in that other threads had begun.

    Those threads are gone, and the child would wait for their locks for ever.
    """
    this_thread = sys.modules["_thread"].get_ident()
    locks = module_locks()
    for name, reference in list(locks.items()):
        serves_us = name in ("cuda", STAND_IN, *SUBMODULES, "__future__")
        if not serves_us and name.partition(".")[0] != "cuda_pathfinder":
            continue
        if getattr(reference(), "owner", None) == this_thread:
            continue
        locks.pop(name, None)
        module = sys.modules.get(name)
        parent, _, attribute = name.rpartition(".")
        if getattr(getattr(module, "__spec__", None), "_initializing", False):
            del sys.modules[name]
        elif module and parent in sys.modules:  # the last step of an import may be missing
            vars(sys.modules[parent]).setdefault(attribute, module)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_orphaned_imports)
