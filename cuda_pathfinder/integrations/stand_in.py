"""The interface of NVIDIA's `cuda.pathfinder` 1.10.2, answered by this package."""

from __future__ import annotations

import os

import cuda_pathfinder

from .._catalog import ARTIFACTS, lookup
from .._load import ffi
from .._machine import this_machine
from .._records import Found, Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

__version__ = "1.10.2"
IS_WINDOWS = this_machine().windows
POINTER_ADDRESS_SPACE = 2**64

# NVIDIA's lists leave out the driver, other products, and the rows that its package does not know.
_LISTED = [
    row
    for row in ARTIFACTS
    if not (
        row.of_driver
        or row.name in ("cuda", "cicc", "nvrtc-builtins")
        or (row.linux_only and IS_WINDOWS)
    )
]
SUPPORTED_NVIDIA_LIBNAMES = tuple(
    row.name for row in _LISTED if row.kind == "library" and row.package.toolkit
)
SUPPORTED_HEADERS_CTK = {
    row.name: row.file for row in _LISTED if row.kind == "headers" and row.package.toolkit
}
SUPPORTED_BINARY_UTILITIES = tuple(row.name for row in _LISTED if row.kind == "binary")
SUPPORTED_STATIC_LIBS = tuple(row.name for row in _LISTED if row.kind == "static")
SUPPORTED_BITCODE_LIBS = tuple(row.name for row in _LISTED if row.kind == "bitcode")


class DynamicLibNotFoundError(RuntimeError):
    pass


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    pass


class DynamicLibUnknownError(DynamicLibNotFoundError):
    pass


class StaticLibNotFoundError(RuntimeError):
    pass


class BitcodeLibNotFoundError(RuntimeError):
    pass


class UnsupportedArchError(RuntimeError):
    def __init__(self, platform_tag: str) -> None:
        super().__init__(platform_tag)
        self.platform_tag = platform_tag


class UnsupportedBinaryError(Exception):
    def __init__(self, utility: str) -> None:
        super().__init__(utility)
        self.utility = utility

    def __str__(self) -> str:
        return f"unknown program {self.utility!r}. The names are: {', '.join(SUPPORTED_BINARY_UTILITIES)}."


class _Mutable(Record):
    """numba-cuda assigns to `found_via`."""

    __hash__ = None  # type: ignore[assignment]

    def __setattr__(self, name: str, value: object) -> None:
        vars(self)[name] = value


class LoadedDL(_Mutable):
    __match_args__ = ("abs_path", "was_already_loaded_from_elsewhere", "_handle_uint", "found_via")

    def __init__(
        self,
        abs_path: str | None,
        was_already_loaded_from_elsewhere: bool,
        _handle_uint: int,
        found_via: str,
    ) -> None:
        super().__init__(abs_path, was_already_loaded_from_elsewhere, _handle_uint, found_via)


class LocatedHeaderDir(_Mutable):
    __match_args__ = ("abs_path", "found_via")
    abs_path: str | None

    def __init__(self, abs_path: str | None, found_via: str) -> None:
        super().__init__(abs_path, found_via)


class _LocatedFile(Record):
    __match_args__ = ("name", "abs_path", "filename", "found_via")
    abs_path: str

    def __init__(self, name: str, abs_path: str, filename: str, found_via: str) -> None:
        super().__init__(name, abs_path, filename, found_via)


class LocatedStaticLib(_LocatedFile):
    pass


class LocatedBitcodeLib(_LocatedFile):
    pass


_loaded: dict[str, LoadedDL] = {}


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    if libname in _loaded:
        return _loaded[libname]
    try:
        library = cuda_pathfinder.load(libname)
    except cuda_pathfinder.UnknownNameError as error:
        raise DynamicLibUnknownError(str(error)) from None
    except cuda_pathfinder.NotFoundError as error:
        not_made = lookup(libname).linux_only and IS_WINDOWS
        raise (DynamicLibNotAvailableError if not_made else DynamicLibNotFoundError)(
            str(error)
        ) from None
    except cuda_pathfinder.LoadError as error:
        if lookup(
            libname
        ).of_driver:  # build machines have only the stub, and consumers know how to do without
            raise DynamicLibNotFoundError(str(error)) from None
        raise
    elsewhere = library.found_via == "already-loaded"
    if not (IS_WINDOWS or elsewhere):
        # Extension modules may leave symbols undefined, because NVIDIA's package loads with RTLD_GLOBAL.
        ffi.dlopen(library.path, os.RTLD_NOW | os.RTLD_NOLOAD | os.RTLD_GLOBAL)
    return _loaded.setdefault(
        libname, LoadedDL(library.path, elsewhere, library.handle, _label(library))
    )


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    found = find_or_none(libname, "headers")  # an unknown name is a RuntimeError, as theirs is
    return LocatedHeaderDir(os.path.realpath(found.path), _label(found)) if found else None


def find_nvidia_header_directory(libname: str) -> str | None:
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


_find_nvidia_header_directory = find_nvidia_header_directory


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    try:
        found = find_or_none(utility_name, "binary")
    except cuda_pathfinder.UnknownNameError:
        raise UnsupportedBinaryError(utility_name) from None
    return os.path.realpath(found.path) if found else None


def locate_static_lib(name: str) -> LocatedStaticLib:
    return LocatedStaticLib(name, *_locate(name, "static", StaticLibNotFoundError))


def find_static_lib(name: str) -> str:
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    return LocatedBitcodeLib(name, *_locate(name, "bitcode", BitcodeLibNotFoundError))


def find_bitcode_lib(name: str) -> str:
    return locate_bitcode_lib(name).abs_path


def get_cuda_path_or_home() -> str | None:
    environ = this_machine().environ
    path, home = environ.get("CUDA_PATH"), environ.get("CUDA_HOME")
    if (
        path
        and home
        and os.path.normcase(os.path.realpath(path)) != os.path.normcase(os.path.realpath(home))
    ):
        import warnings

        warnings.warn(f"CUDA_PATH ({path}) wins over CUDA_HOME ({home})", UserWarning, stacklevel=2)
    return path or home or None


def _optional_cuda_import(
    fully_qualified_modname: str, *, probe_function: Callable[[ModuleType], object] | None = None
) -> ModuleType | None:
    """The module, or None if it or the library behind it is not installed."""
    from .._bindings import import_optional

    module = import_optional(fully_qualified_modname)
    try:
        if module and probe_function:
            probe_function(module)
    except DynamicLibNotFoundError:
        return None
    return module


def find_or_none(name: str, kind: str) -> Found | None:
    """For callers who ask on the off chance, and would not survive an error."""
    try:
        return cuda_pathfinder.find(name, kind)
    except cuda_pathfinder.NotFoundError:
        return None
    except cuda_pathfinder.LoadError as error:
        import warnings

        warnings.warn(str(error).partition("\n")[0], RuntimeWarning, stacklevel=3)
        return None


def _locate(name: str, kind: str, miss: type[Exception]) -> tuple[str, str, str]:
    try:
        found = cuda_pathfinder.find(name, kind)
    except (cuda_pathfinder.NotFoundError, cuda_pathfinder.LoadError) as error:
        raise miss(str(error)) from None
    return os.path.realpath(found.path), os.path.basename(found.path), _label(found)


def _label(found: Found) -> str:
    """NVIDIA's word for where something was found."""
    via, package, is_library = (
        found.found_via,
        lookup(found.name, found.kind).package,
        found.kind == "library",
    )
    if via == "already-loaded":
        return "was-already-loaded-from-elsewhere"
    if via == "conda" and is_library:
        # CuPy takes "conda" to mean "under CONDA_PREFIX", and crashes otherwise.
        prefix = this_machine().environ.get("CONDA_PREFIX")
        inside = prefix and os.path.realpath(found.path).startswith(
            os.path.join(os.path.realpath(prefix), "")
        )
        return via if inside else "system-search"
    if via in ("site-packages", "conda"):
        return via
    if via in ("CUDA_HOME", "pin"):
        return (
            package.variable
            if package.variable and found.detail.startswith(package.variable)
            else "CUDA_PATH"
        )
    if is_library:
        return "system-ctk-root" if found.detail.startswith("toolkit of") else "system-search"
    return "system-ctk-root" if package.toolkit else "supported_install_dir"


ERRORS = (
    "BitcodeLibNotFoundError", "DynamicLibNotAvailableError", "DynamicLibNotFoundError", "DynamicLibUnknownError",
    "StaticLibNotFoundError", "UnsupportedArchError",
)  # fmt: skip
RESULTS = ("LoadedDL", "LocatedBitcodeLib", "LocatedHeaderDir", "LocatedStaticLib")
FUNCTIONS = (
    "_find_nvidia_header_directory", "find_bitcode_lib", "find_nvidia_binary_utility", "find_nvidia_header_directory",
    "find_static_lib", "get_cuda_path_or_home", "load_nvidia_dynamic_lib", "locate_bitcode_lib",
    "locate_nvidia_header_directory", "locate_static_lib",
)  # fmt: skip
LISTS = (
    "SUPPORTED_BINARY_UTILITIES", "SUPPORTED_BITCODE_LIBS", "SUPPORTED_HEADERS_CTK", "SUPPORTED_NVIDIA_LIBNAMES",
    "SUPPORTED_STATIC_LIBS",
)  # fmt: skip
PUBLIC = (*ERRORS, *RESULTS, *FUNCTIONS, *LISTS, "__version__")
PRIVATE = ("IS_WINDOWS", "POINTER_ADDRESS_SPACE", "_optional_cuda_import")

# nvmath-python knows these errors by their names and their module.
for _name in (*ERRORS, *RESULTS):
    globals()[_name].__module__ = "cuda.pathfinder"
