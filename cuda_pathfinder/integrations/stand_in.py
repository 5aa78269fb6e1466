"""The stand-in for `cuda.pathfinder` 1.10.2: NVIDIA's interface, backed by our search."""

from __future__ import annotations

import os
import sys
from _thread import get_ident

from .. import _process
from .._catalog import Artifact, find_row, row
from .._catalog.build_files import ARTIFACTS
from .._errors import IncompatibleError, LoadError, NotFoundError, PathfinderError, UnknownNameError
from .._load import ffi
from .._records import Record
from .._versions import parse_version
from .hook import STAND_IN, SUBMODULES, find_nvidia_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any, ClassVar, TypeVar

    from .._model import Candidate

    Function = TypeVar("Function", bound=Callable[..., object])

VERSION = "1.10.2"
IS_WINDOWS = sys.platform == "win32"
POINTER_ADDRESS_SPACE = 2**64

# To a consumer, a copy that cannot be used is as good as none.
UNAVAILABLE = (NotFoundError, LoadError, IncompatibleError)
# NVIDIA's SUPPORTED_* lists leave out these components of our catalogue.
_NOT_LISTED_BY_NVIDIA = {
    "library": ("nvrtc-builtins", "nvtx"),
    "headers": ("cuda", "crt", "cupti", "nvtx", "nvml"),
    "binary": ("cicc", "tileiras"),
    "static": ("culibos", "nvptxcompiler"),
}


def _is_for_this_system(artifact: Artifact) -> bool:
    return not (artifact.linux_only and IS_WINDOWS)


def _is_listed_by_nvidia(artifact: Artifact) -> bool:
    """Return whether a component belongs in NVIDIA's SUPPORTED_* lists."""
    is_left_out = artifact.name in _NOT_LISTED_BY_NVIDIA.get(artifact.kind, ())
    return _is_for_this_system(artifact) and not (artifact.is_part_of_driver or is_left_out)


_LISTED = [artifact for artifact in ARTIFACTS if _is_listed_by_nvidia(artifact)]
SUPPORTED_NVIDIA_LIBNAMES = tuple(
    artifact.name for artifact in _LISTED if artifact.kind == "library" and artifact.package.toolkit
)
SUPPORTED_HEADERS_CTK = {
    artifact.name: artifact.file
    for artifact in _LISTED
    if artifact.kind == "headers" and artifact.package.toolkit
}
SUPPORTED_BINARY_UTILITIES = tuple(
    artifact.name for artifact in _LISTED if artifact.kind == "binary"
)
SUPPORTED_STATIC_LIBS = tuple(artifact.name for artifact in _LISTED if artifact.kind == "static")
SUPPORTED_BITCODE_LIBS = tuple(artifact.name for artifact in _LISTED if artifact.kind == "bitcode")


class DynamicLibNotFoundError(RuntimeError):
    """No usable copy of a library was found."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """A library does not exist for this operating system."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """The name is not that of any known library."""


class StaticLibNotFoundError(RuntimeError):
    """No usable copy of a static library was found."""


class BitcodeLibNotFoundError(RuntimeError):
    """No usable copy of a bitcode library was found."""


class UnsupportedArchError(RuntimeError):
    """The Windows architecture is not supported. Only NVIDIA's own code raises this."""

    def __init__(self, platform_tag: str) -> None:
        super().__init__(platform_tag)
        self.platform_tag = platform_tag


class UnsupportedBinaryError(Exception):
    """The name is not that of any known program."""

    def __init__(self, utility: str) -> None:
        super().__init__(utility)
        self.utility = utility

    def __str__(self) -> str:
        names = ", ".join(SUPPORTED_BINARY_UTILITIES)
        return f"unknown program {self.utility!r}. The names are: {names}."


_joint_classes: dict[tuple[type[Exception], type[Exception]], Any] = {}


def _make_joint_class(theirs: type[Exception], ours: type[Exception]) -> Any:
    """Return a subclass of two error classes, which has the name of NVIDIA's.

    It is created on demand, because a late `activate()` replaces NVIDIA's classes here.
    """

    def reduce(error: Exception) -> tuple[object, ...]:
        return _unpickle_error, (theirs.__name__, ours, *error.args), vars(error)

    if (theirs, ours) not in _joint_classes:
        members = {"__module__": theirs.__module__, "__reduce__": reduce}
        _joint_classes.setdefault((theirs, ours), type(theirs.__name__, (theirs, ours), members))
    return _joint_classes[theirs, ours]


def _unpickle_error(name: str, ours: type[Exception], *args: object) -> Any:
    """Rebuild a joint error from the class that `cuda.pathfinder` has in this process."""
    theirs = getattr(sys.modules.get("cuda.pathfinder"), name, globals()[name])
    return _make_joint_class(theirs, ours)(*args)


def _join_error(theirs: type[Exception], error: PathfinderError) -> Any:
    """Return one of our errors in a form that can also be caught as one of NVIDIA's."""
    joint_class = _make_joint_class(theirs, type(error))
    if isinstance(error, NotFoundError):  # Most consumers never read it, so it is not worded yet.
        return joint_class._deferred(lambda: error)
    return joint_class(str(error), error.trace, error._setting)


class _DataclassAttribute:
    """This descriptor lets `dataclasses` work on a result, and imports it only at that moment."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type[Record]) -> object:
        from dataclasses import make_dataclass

        return getattr(make_dataclass(owner.__name__, owner.__match_args__), self._name)


class _Result(Record):
    """NVIDIA's results are dataclasses, so `asdict`, `fields` and `replace` must accept ours."""

    __dataclass_fields__: ClassVar[Any] = _DataclassAttribute()
    __dataclass_params__: ClassVar[Any] = _DataclassAttribute()  # for `pprint` and subclasses


class _MutableResult(_Result):
    """This kind of result can be changed, because numba-cuda assigns to `found_via`."""

    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    def __setattr__(self, name: str, value: object) -> None:
        vars(self)[name] = value


class LoadedDL(_MutableResult):
    __match_args__ = ("abs_path", "was_already_loaded_from_elsewhere", "_handle_uint", "found_via")

    def __init__(
        self,
        abs_path: str | None,
        was_already_loaded_from_elsewhere: bool,
        _handle_uint: int,
        found_via: str,
    ) -> None:
        super().__init__(abs_path, was_already_loaded_from_elsewhere, _handle_uint, found_via)


class LocatedHeaderDir(_MutableResult):
    __match_args__ = ("abs_path", "found_via")
    abs_path: str | None

    def __init__(self, abs_path: str | None, found_via: str) -> None:
        super().__init__(abs_path, found_via)


class _LocatedFile(_Result):
    name: str
    abs_path: str
    filename: str
    found_via: str

    def __init__(self, name: str, abs_path: str, filename: str, found_via: str) -> None:
        super().__init__(name, abs_path, filename, found_via)


class LocatedStaticLib(_LocatedFile):
    """The result tells where a static library was found."""


class LocatedBitcodeLib(_LocatedFile):
    """The result tells where a bitcode library was found."""


_loaded: dict[str, LoadedDL] = {}
_cuda_path: dict[str, str | None] = {}  # This is empty until the first call.


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    if libname in _loaded:
        return _loaded[libname]
    try:
        library, handle = _process.finder().open(libname)
    except UnknownNameError as error:
        if newer := _find_newer_function(load_nvidia_dynamic_lib):
            return _loaded.setdefault(libname, newer(libname))
        raise DynamicLibUnknownError(str(error)) from None
    except UNAVAILABLE as error:
        if not _is_for_this_system(_process.finder().require(libname).artifact):
            raise DynamicLibNotAvailableError(str(error)) from None
        raise _join_error(DynamicLibNotFoundError, error) from None
    elsewhere = library.origin.strategy == "already-loaded"
    if not (IS_WINDOWS or elsewhere):
        # Extension modules may leave symbols undefined, since NVIDIA's package loads globally.
        ffi.dlopen(library.path, os.RTLD_NOW | os.RTLD_NOLOAD | os.RTLD_GLOBAL)
    loaded = LoadedDL(library.path, elsewhere, handle, _translate_origin(library))
    return _loaded.setdefault(libname, loaded)


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    try:
        found = find_or_none(libname, "headers")
    except UnknownNameError:  # NVIDIA's error is a RuntimeError too.
        if newer := _find_newer_function(locate_nvidia_header_directory):
            return newer(libname)
        raise
    return (
        LocatedHeaderDir(os.path.realpath(found.path), _translate_origin(found)) if found else None
    )


def find_nvidia_header_directory(libname: str) -> str | None:
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


_find_nvidia_header_directory = find_nvidia_header_directory


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    try:
        found = find_or_none(utility_name, "binary")
    except UnknownNameError:
        if newer := _find_newer_function(find_nvidia_binary_utility):
            return newer(utility_name)
        raise UnsupportedBinaryError(utility_name) from None
    return os.path.realpath(found.path) if found else None


def locate_static_lib(name: str) -> LocatedStaticLib:
    if not find_row(name, "static") and (newer := _find_newer_function(locate_static_lib)):
        return newer(name)
    return LocatedStaticLib(name, *_locate(name, "static", StaticLibNotFoundError))


def find_static_lib(name: str) -> str:
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    if not find_row(name, "bitcode") and (newer := _find_newer_function(locate_bitcode_lib)):
        return newer(name)
    return LocatedBitcodeLib(name, *_locate(name, "bitcode", BitcodeLibNotFoundError))


def find_bitcode_lib(name: str) -> str:
    return locate_bitcode_lib(name).abs_path


def get_cuda_path_or_home() -> str | None:
    """Return CUDA_PATH, or else CUDA_HOME, as they were at the first call."""
    if "value" in _cuda_path:
        return _cuda_path["value"]
    path, home = os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")
    value = _cuda_path["value"] = path or home or None
    if path and home and _normalise_path(path) != _normalise_path(home):
        import warnings

        warnings.warn(f"CUDA_PATH ({path}) wins over CUDA_HOME ({home})", UserWarning, stacklevel=2)
    return value


def _normalise_path(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _optional_cuda_import(
    fully_qualified_modname: str, *, probe_function: Callable[[ModuleType], object] | None = None
) -> ModuleType | None:
    """Return a module, or None if it or the library behind it is not installed."""
    from .._features.capabilities import import_optional

    module = import_optional(fully_qualified_modname)
    try:
        if module and probe_function:
            probe_function(module)
    except DynamicLibNotFoundError:
        return None
    return module


def find_or_none(name: str, kind: str) -> Candidate | None:
    """Return the best copy or None. A broken copy gives a warning, as callers expect no error."""
    try:
        return _process.finder().locate(name, kind)
    except NotFoundError:
        return None
    except (LoadError, IncompatibleError) as error:
        import warnings

        warnings.warn(str(error).partition("\n")[0], RuntimeWarning, stacklevel=3)
        return None


def _locate(name: str, kind: str, miss: type[Exception]) -> tuple[str, str, str]:
    try:
        found = _process.finder().locate(name, kind)
    except UNAVAILABLE as error:
        if not _is_for_this_system(row(name, kind)):  # NVIDIA's package then raises ValueError.
            raise _make_joint_class(miss, ValueError)(str(error)) from None
        raise _join_error(miss, error) from None
    return os.path.realpath(found.path), os.path.basename(found.path), _translate_origin(found)


def _translate_origin(copy: Candidate) -> str:
    """Return NVIDIA's `found_via` label for a copy."""
    origin, package = copy.origin, copy.artifact.package
    is_library = copy.artifact.kind == "library"
    if origin.strategy == "already-loaded":
        return "was-already-loaded-from-elsewhere"
    if origin.strategy == "conda" and is_library:
        # CuPy takes "conda" to mean "under CONDA_PREFIX", and crashes otherwise.
        prefix = os.environ.get("CONDA_PREFIX")
        is_inside = prefix and copy.real_path.startswith(os.path.join(os.path.realpath(prefix), ""))
        return "conda" if is_inside else "system-search"
    if origin.strategy in ("site-packages", "conda"):
        return origin.strategy
    if origin.strategy in ("CUDA_HOME", "pin"):
        is_product_variable = origin.variable and origin.variable == package.variable
        return package.variable if is_product_variable else "CUDA_PATH"
    if is_library:
        return "system-ctk-root" if origin.route == "toolkit" else "system-search"
    return "system-ctk-root" if package.toolkit else "supported_install_dir"


def _describe_cache() -> object:
    """Return the `cache_info` of an unused cache, since our functions count no hits or misses."""
    from functools import cache

    return cache(_forget_finds).cache_info()


def _forget_finds() -> None:
    """Make the next find search again, as any `configure()` does."""
    _process.finder().configure({})


# NVIDIA's package caches these functions, so each has a `cache_clear` and a `cache_info`.
_CACHE_CLEARERS: dict[object, Callable[[], None]] = {
    load_nvidia_dynamic_lib: _loaded.clear,
    get_cuda_path_or_home: _cuda_path.clear,
    locate_nvidia_header_directory: _forget_finds,
    find_nvidia_binary_utility: _forget_finds,
    find_static_lib: _forget_finds,
    find_bitcode_lib: _forget_finds,
}
for _function, _clear in _CACHE_CLEARERS.items():
    vars(_function).update(cache_clear=_clear, cache_info=_describe_cache)

ERRORS = (
    "BitcodeLibNotFoundError",
    "DynamicLibNotAvailableError",
    "DynamicLibNotFoundError",
    "DynamicLibUnknownError",
    "StaticLibNotFoundError",
    "UnsupportedArchError",
    "UnsupportedBinaryError",
)
RESULTS = ("LoadedDL", "LocatedBitcodeLib", "LocatedHeaderDir", "LocatedStaticLib")
FUNCTIONS = (
    "_find_nvidia_header_directory",
    "find_bitcode_lib",
    "find_nvidia_binary_utility",
    "find_nvidia_header_directory",
    "find_static_lib",
    "get_cuda_path_or_home",
    "load_nvidia_dynamic_lib",
    "locate_bitcode_lib",
    "locate_nvidia_header_directory",
    "locate_static_lib",
)
LISTS = (
    "SUPPORTED_BINARY_UTILITIES",
    "SUPPORTED_BITCODE_LIBS",
    "SUPPORTED_HEADERS_CTK",
    "SUPPORTED_NVIDIA_LIBNAMES",
    "SUPPORTED_STATIC_LIBS",
)
# Only the submodules have these names.
PRIVATE = ("IS_WINDOWS", "POINTER_ADDRESS_SPACE", "UnsupportedBinaryError", "_optional_cuda_import")
PUBLIC = tuple(name for name in (*ERRORS, *RESULTS, *FUNCTIONS, *LISTS) if name not in PRIVATE)

# nvmath-python knows these errors by their names and their module.
for _name in (*ERRORS, *RESULTS):
    globals()[_name].__module__ = STAND_IN
UnsupportedBinaryError.__module__ = f"{STAND_IN}._binaries.find_nvidia_binary_utility"


def fill_module(module: ModuleType) -> None:
    """Put our names into the stand-in or a submodule of it. Other names come from NVIDIA's."""
    _process.finder()  # A damaged file of ours must fail now, while the hook can fall back.
    names = PUBLIC if module.__name__ == STAND_IN else PUBLIC + PRIVATE
    vars(module).update({name: globals()[name] for name in names}, __file__=__file__)
    theirs = find_nvidia_spec(module.__name__)
    module.__path__ = list((theirs and theirs.submodule_search_locations) or ())

    def list_names() -> list[str]:
        return sorted({*vars(module), *dir(_load_nvidia_module(module.__name__))})

    def get_missing(name: str) -> Any:
        if name == "__version__":
            return max(VERSION, _read_nvidia_version(), key=parse_version)
        if name == "__all__":
            return [name for name in list_names() if not name.startswith("_")]
        # Tools ask every module for names such as `__wrapped__`.
        hidden = None if name.startswith("__") else _load_nvidia_module(module.__name__)
        if hidden is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return getattr(hidden, name)

    vars(module).update(__getattr__=get_missing, __dir__=list_names)


_nvidia_modules: dict[str, ModuleType] = {}
_loading: dict[tuple[int, str], ModuleType] = {}  # NVIDIA's modules import each other.


def _load_nvidia_module(name: str) -> ModuleType | None:
    """Return the module of NVIDIA's package that the stand-in hides, or None if there is none.

    It is run outside `sys.modules`. When it imports its siblings it gets the stand-in's names
    first, and so uses our answers and our errors.
    """
    key = get_ident(), name
    if module := _nvidia_modules.get(name) or _loading.get(key):
        return module
    spec = find_nvidia_spec(name)
    if not (spec and spec.loader):
        return None
    from importlib.util import module_from_spec

    module = _loading[key] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        del _loading[key]
    vars(module).update({error: globals()[error] for error in ERRORS if hasattr(module, error)})
    return _nvidia_modules.setdefault(name, module)


def _read_nvidia_version() -> str:
    """Return the version of NVIDIA's package, or "". It does not run the rest of the package."""
    return str(getattr(_load_nvidia_module(f"{STAND_IN}._version"), "__version__", ""))


def _find_newer_function(ours: Function) -> Function | None:
    """Return NVIDIA's function of the same name, if its release may know names that we do not."""
    if parse_version(_read_nvidia_version()) <= parse_version(VERSION):
        return None
    _load_nvidia_module(STAND_IN)  # which imports the submodules that it uses
    for name in STAND_IN, *filter(sys.modules.get, SUBMODULES):
        theirs: Function = getattr(_load_nvidia_module(name), ours.__name__, ours)
        if theirs is not ours:
            return theirs
    return None
