"""The hooks, which answer for `cuda.pathfinder`, adapt numba-cuda and see each binary load.

Python holds its global import lock while it calls an import hook. An import made at that moment can
deadlock with a thread that is waiting for the lock. So the hook itself imports nothing, not even
`__future__`, and only the loaders and wrappers here do. Any module of ours may be damaged, so they
catch every error of ours and let the program continue.

The files that `enable` writes run this module by itself, without its parent packages, and call
`find_spec`. So this file's path, that name and its arguments must never change.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec, PathFinder
    from importlib.util import module_from_spec
    from types import ModuleType
    from typing import Any
else:
    from _frozen_importlib import ModuleSpec, module_from_spec
    from _frozen_importlib_external import PathFinder

    ModuleType = type(sys)

STAND_IN = "cuda.pathfinder"
# These modules of NVIDIA's package are imported by consumers, or define its errors. Our version of
# each one has every name of the stand-in.
SUBMODULES = (
    "cuda.pathfinder._binaries",
    "cuda.pathfinder._binaries.find_nvidia_binary_utility",
    "cuda.pathfinder._dynamic_libs",
    "cuda.pathfinder._dynamic_libs.load_dl_common",
    "cuda.pathfinder._dynamic_libs.load_dl_windows",
    "cuda.pathfinder._dynamic_libs.load_nvidia_dynamic_lib",
    "cuda.pathfinder._dynamic_libs.supported_nvidia_libs",
    "cuda.pathfinder._optional_cuda_import",
    "cuda.pathfinder._static_libs",
    "cuda.pathfinder._static_libs.find_bitcode_lib",
    "cuda.pathfinder._static_libs.find_static_lib",
    "cuda.pathfinder._utils",
    "cuda.pathfinder._utils.windows_arch",
)
NUMBA_MODULES = (
    "numba.cuda.cuda_paths",
    "numba.cuda.cudadrv.driver",
    "numba_cuda_mlir.numba_cuda.cuda_paths",
    "numba_cuda_mlir.numba_cuda.cudadrv.driver",
)
# These packages open libraries from C, where no hook sees it. They are the rows of CONSUMERS that
# have an `opener`, repeated here so that a program without CUDA never imports the catalogue.
PACKAGES_THAT_OPEN_FROM_C = ("ctranslate2", "jax", "onnxruntime", "tensorflow", "torch", "triton")
STARTUP = os.path.join(os.path.dirname(__file__), "_startup")  # `run` puts it on PYTHONPATH
WRAPPED_MARK = "_cuda_pathfinder_watches"
ORIGIN = "cuda_pathfinder's stand-in"
RTLD_NOLOAD = getattr(os, "RTLD_NOLOAD", 0)

_asking: set[str] = set()  # The modules for which we are asking the other hooks right now.
_imported: "dict[str, Any]" = {}
_opened: set[str] = set()  # The libraries that have opened under the name that the program gave.


def list_installed_hooks() -> "list[Any]":
    """Return our entries of `sys.meta_path`, whether `activate()` or a stored file added them."""
    return [
        hook for hook in sys.meta_path if getattr(hook, "cuda_pathfinder_stand_in", False) is True
    ]


def is_stand_in(module: object) -> bool:
    """Return whether a module named `cuda.pathfinder` is ours rather than NVIDIA's."""
    spec = getattr(module, "__spec__", None)
    return getattr(spec, "origin", None) == ORIGIN


def make_stand_in_spec(name: str) -> ModuleSpec:
    """Return the spec of the stand-in, or of one of its submodules."""
    loader: Any = _StandInLoader()
    return ModuleSpec(name, loader, origin=ORIGIN, is_package=True)


def find_nvidia_spec(name: str) -> ModuleSpec | None:
    """Return the spec of the module that the stand-in hides, if NVIDIA's package is installed."""
    parent = sys.modules.get(name.rpartition(".")[0])
    return PathFinder.find_spec(name, list(getattr(parent, "__path__", ())))


def get_module_locks() -> "dict[str, Any]":
    """Return weak references to the locks of the imports that are under way, by module name.

    Python has no public API for these.
    """
    return getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})


def import_own(name: str, *from_stdlib: str) -> "Any":
    """Import a module of this package, and first the standard modules that it needs.

    The signals that the program handles are blocked meanwhile. Python's import system swallows
    OSError, so it would swallow a TimeoutError that a signal handler raises.
    """
    if name in _imported:
        return _imported[name]
    signals: Any = sys.modules.get("_signal")
    can_block = hasattr(signals, "pthread_sigmask")
    mask = signals.pthread_sigmask(signals.SIG_BLOCK, ()) if can_block else ()
    try:
        if can_block:
            signals.pthread_sigmask(signals.SIG_BLOCK, _list_handled_signals(signals))
        for module in "__future__", *from_stdlib:
            _import_from_stdlib(module)
        # `from .._process import ...` would lock that module before the package that imports it.
        from .. import _process

        _imported[name] = _process.import_without_collections(
            lambda: __import__(name, globals(), None, ["__name__"], level=2)
        )
        return _imported[name]
    finally:
        if can_block:
            signals.pthread_sigmask(signals.SIG_SETMASK, mask)


def _list_handled_signals(signals: "Any") -> list[int]:
    handlers = {number: signals.getsignal(number) for number in signals.valid_signals()}
    return [
        number
        for number, handler in handlers.items()
        if callable(handler) and handler is not signals.default_int_handler
    ]


def _import_from_stdlib(name: str) -> None:
    """Import a standard module, even if the program has a file of the same name."""
    if name in sys.modules:
        return
    prefixes = sys.base_prefix, sys.base_exec_prefix
    directories = [entry for entry in sys.path if str(entry).startswith(prefixes)]
    if name not in sys.builtin_module_names and (module := _run_module(name, directories)):
        sys.modules.setdefault(name, module)


def _run_module(name: str, directories: "Sequence[str]") -> "Any":
    """Execute a module without taking an import lock. Return it, or None if it is absent."""
    spec = PathFinder.find_spec(name, directories)
    if not (spec and spec.loader):
        return None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _ignore_own_error(error: Exception) -> None:
    """Ignore an error of ours, but raise one that the program caused, as by a signal handler."""
    try:
        is_from_program = import_own("_system").is_interruption(error)
        if not is_from_program:
            import_own("_target").debug(f"cannot help: {error!r}")
    except Exception:  # Python may be shutting down, or this package may be damaged or gone.
        return
    if is_from_program:
        raise error


def _find_spec(
    fullname: str, path: "Sequence[str] | None" = None, target: ModuleType | None = None
) -> ModuleSpec | None:
    """Return the spec of a module that we provide or adapt, and None for any other module."""
    if fullname == STAND_IN:
        return make_stand_in_spec(fullname)
    # Another thread may still be importing NVIDIA's package, which needs its own submodules.
    if fullname in SUBMODULES and is_stand_in(sys.modules.get(STAND_IN)):
        return make_stand_in_spec(fullname)
    if fullname in _asking:
        return None
    if fullname == "cuda" or (fullname.startswith("cuda.") and _is_our_empty_namespace(path)):
        return _ask_other_hooks(fullname, path, target) or _find_namespace_spec(fullname, target)
    if fullname in NUMBA_MODULES or fullname in LOADING_METHODS:
        spec = _ask_other_hooks(fullname, path, target)
        if spec and spec.loader:
            loader: Any = _AdaptingLoader(spec.loader)
            spec.loader = loader
        return spec
    return None


def _ask_other_hooks(
    name: str, path: "Sequence[str] | None", target: ModuleType | None
) -> ModuleSpec | None:
    _asking.add(name)  # numba-cuda's own hook asks every hook in turn, including this one.
    try:
        for hook in sys.meta_path:
            if hasattr(hook, "find_spec") and (spec := hook.find_spec(name, path, target)):
                return spec
        return None
    finally:
        _asking.discard(name)


def _find_namespace_spec(name: str, target: ModuleType | None) -> ModuleSpec | None:
    """Return a spec for `cuda`, if no package provides it and the stand-in is being imported."""
    if name != "cuda":
        # With this name, `from cuda import cudart` fails as it does where there is no `cuda`.
        _forget_unused_namespace()
        raise ModuleNotFoundError("No module named 'cuda'", name="cuda")
    try:
        namespace = _run_module(f"{__package__}.namespace", [os.path.dirname(__file__)])
        is_needed = target or namespace.is_importing((STAND_IN, *SUBMODULES))
        return namespace.make_spec() if is_needed else None
    except Exception as error:
        if isinstance(error, TimeoutError):  # The full test for an interruption would import.
            raise
        return None


def _is_our_empty_namespace(path: "Any") -> bool:
    """Return whether a `__path__` belongs to our own `cuda` package, which is still empty."""
    return getattr(path, "is_ours", False) is True and not list(path)


def _forget_unused_namespace() -> None:
    path = getattr(sys.modules.get("cuda"), "__path__", None)
    if _is_our_empty_namespace(path) and STAND_IN not in sys.modules:
        del sys.modules["cuda"]


class Hook:
    """This is the entry of `sys.meta_path` that `activate()` adds."""

    cuda_pathfinder_stand_in = True  # A search that sees this uses the stand-in's order.
    find_spec: "staticmethod[..., ModuleSpec | None]" = staticmethod(_find_spec)


class _StandInLoader:
    """This loader creates the stand-in. If that fails, it loads NVIDIA's module instead."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        try:
            import_own("integrations.stand_in", "_ctypes").fill_module(module)
            return
        except Exception as error:
            _ignore_own_error(error)
        name = module.__name__
        spec = find_nvidia_spec(name)
        if not (spec and spec.loader):
            sys.modules.pop(name, None)
            _forget_unused_namespace()
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


class _AdaptingLoader:
    """This loader lets the original loader run a module, and then patches the module."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # `copy` looks these up before `_loader` is set.
            raise AttributeError(name)
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        if module.__name__ in LOADING_METHODS:
            self._loader.exec_module(module)
            _wrap_loading_method(module.__name__, module)
        else:
            has_driver = call_safely("numba_cuda", "load_driver_for", module)
            self._loader.exec_module(module)
            call_safely("numba_cuda", "adapt", module, has_driver)


def call_safely(module: str, function: str, *arguments: object) -> "Any":
    """Call a function in a module of this package. Return None if anything goes wrong there."""
    try:
        return getattr(import_own(f"integrations.{module}"), function)(*arguments)
    except Exception as error:
        _ignore_own_error(error)
        return None


def _wrap_loading_method(name: str, module: ModuleType | None) -> None:
    """Wrap the method by which a module loads a binary, unless it is already wrapped.

    This module may run twice: once by itself, and once as part of its package.
    """
    class_name, method, around = LOADING_METHODS[name]
    owner = getattr(module, class_name, None)
    original = getattr(owner, method, None)
    if not (isinstance(owner, type) and original) or hasattr(owner, WRAPPED_MARK):
        return

    def wrapper(*arguments: "Any", **options: "Any") -> object:
        try:
            return around(original, arguments, options)
        except BaseException as error:
            _hide_our_frames(error)
            raise  # Unlike `raise error`, this adds no frame.

    for attribute in "__module__", "__name__", "__qualname__", "__doc__":
        setattr(wrapper, attribute, getattr(original, attribute, ""))
    vars(wrapper)["__wrapped__"] = original
    setattr(owner, method, wrapper)
    setattr(owner, WRAPPED_MARK, True)


def _hide_our_frames(error: BaseException) -> None:
    """Remove our frames from a traceback, so that a failed load looks as it does without us."""
    first = rest = error.__traceback__
    while rest and rest.tb_frame.f_globals is globals():
        rest = rest.tb_next
    if first:
        first.tb_next = rest  # Python 3.10 keeps the first entry, whatever the error holds.
    error.__traceback__ = rest


def _create_module(
    original: "Any", arguments: "tuple[Any, ...]", options: "dict[str, Any]"
) -> object:
    """Wrap `ExtensionFileLoader.create_module(spec)`."""
    spec = arguments[1] if len(arguments) > 1 else options.get("spec")
    origin = getattr(spec, "origin", None)
    if not isinstance(origin, str) or getattr(spec, "name", None) in sys.stdlib_module_names:
        return original(*arguments, **options)
    call_safely("loads", "prepare_load", origin)
    return _load_with_retry(origin, original, arguments, options)


def _open_library(
    original: "Any", arguments: "tuple[Any, ...]", options: "dict[str, Any]"
) -> object:
    """Wrap `CDLL(name, mode, handle)` and `FFI().dlopen(name, flags)`."""
    count = len(arguments)
    name = arguments[1] if count > 1 else options.get("name")
    if type(name) is str and name in _opened:  # torch does this at every kernel launch.
        return original(*arguments, **options)
    mode = arguments[2] if count > 2 else options.get("mode") or options.get("flags")
    handle = arguments[3] if count > 3 else options.get("handle")
    is_only_a_query = isinstance(mode, int) and mode & RTLD_NOLOAD
    if is_only_a_query or handle is not None or not isinstance(name, (str, bytes, os.PathLike)):
        return original(*arguments, **options)
    if path := call_safely("loads", "prepare_load", name):
        arguments = (arguments[0], path, *arguments[2:])
        options.pop("name", None)
    result = _load_with_retry(name, original, arguments, options)
    if type(name) is str and not path:
        _opened.add(name)
    return result


def _load_with_retry(
    name: object, original: "Any", arguments: "tuple[Any, ...]", options: "dict[str, Any]"
) -> object:
    """Make the program's own call. If it fails and preloading can help, make it once more."""
    try:
        result = original(*arguments, **options)
    except (ImportError, OSError) as error:
        if not call_safely("loads", "repair_failed_load", name, error):
            raise
    else:
        if sys.platform == "win32":
            call_safely("loads", "preload_once", name)
        return result
    return original(*arguments, **options)


# For each module that loads binaries: the class and the method to wrap, and the wrapper's body.
# An audit hook would see most of the same, but would slow down `id()` and much else for good.
LOADING_METHODS: "dict[str, tuple[str, str, Callable[..., object]]]" = {
    "_frozen_importlib_external": ("ExtensionFileLoader", "create_module", _create_module),
    "ctypes": ("CDLL", "__init__", _open_library),
    "cffi.api": ("FFI", "dlopen", _open_library),
}


def _forget_orphaned_imports() -> None:
    """In a forked child, undo the unfinished imports of modules that the hooks need.

    The threads that began them are gone, so the child would wait for their locks forever.
    """
    this_thread = sys.modules["_thread"].get_ident()
    locks = get_module_locks()
    for name, reference in list(locks.items()):
        is_needed = name in ("cuda", STAND_IN, *SUBMODULES, "__future__", "_ctypes", "gc")
        if not is_needed and name.partition(".")[0] != "cuda_pathfinder":
            continue
        if getattr(reference(), "owner", None) == this_thread:
            continue
        locks.pop(name, None)
        module = sys.modules.get(name)
        parent, _, attribute = name.rpartition(".")
        if getattr(getattr(module, "__spec__", None), "_initializing", False):
            del sys.modules[name]
        elif module and parent in sys.modules:  # The import may not have bound the name yet.
            vars(sys.modules[parent]).setdefault(attribute, module)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_orphaned_imports)


# This comes last, so that a truncated copy of this file has no entry point.
def find_spec(
    fullname: str, path: "Sequence[str] | None" = None, target: ModuleType | None = None
) -> ModuleSpec | None:
    """Start the hooks, and answer the import that has woken the dormant hook of `enable`."""
    for hook in list_installed_hooks():
        hook.find_spec = _find_spec
    for name in LOADING_METHODS:
        _wrap_loading_method(name, sys.modules.get(name))
    return _find_spec(fullname, path, target)
