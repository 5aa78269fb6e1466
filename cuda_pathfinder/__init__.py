"""Find and load a set of CUDA components that work together.

Importing this module is cheap: the first call imports the finder and searches.

PYTEST_DONT_REWRITE: our hooks may import this before pytest starts, and pytest would warn that it
cannot rewrite the module's assertions.
"""

from __future__ import annotations

from . import _process

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Mapping, Sequence
    from types import EllipsisType, ModuleType

    from ._errors import (
        CompatibilityWarning,
        ConfigError,
        IncompatibleError,
        LoadError,
        MissingSymbolError,
        NotFoundError,
        PathfinderError,
        UnknownNameError,
    )
    from ._features.capabilities import Capability
    from ._library import Library
    from ._records import DriverInfo, Found, Gpu, Step, Trace
    from ._tool.doctor.render.report import CheckResult, PackageResult, Report
    from ._types import FoundVia, Kind, Layer, Policy, ReleaseArgument, Status, Verdict
    from .integrations.numba_paths import CudaPath

    _Path = str | os.PathLike[str]

__version__ = "0.4.0"
__all__ = [
    "Capability",
    "CheckResult",
    "CompatibilityWarning",
    "ConfigError",
    "CudaPath",
    "DriverInfo",
    "Found",
    "FoundVia",
    "Gpu",
    "IncompatibleError",
    "Kind",
    "Layer",
    "Library",
    "LoadError",
    "MissingSymbolError",
    "NotFoundError",
    "PackageResult",
    "PathfinderError",
    "Policy",
    "Report",
    "Status",
    "Step",
    "Trace",
    "UnknownNameError",
    "Verdict",
    "activate",
    "binding_function",
    "capability",
    "configure",
    "cuda_home",
    "doctor",
    "driver_info",
    "explain",
    "find",
    "find_nvidia_dynamic_library",
    "get_cuda_paths",
    "gpus",
    "load",
    "load_all",
    "load_dependencies",
    "load_nvidia_dynamic_library",
    "load_optional",
    "register",
]

# Bindings ask for a handle before every call, so a repeated load is one dictionary look-up.
_handles: dict[str, int] = {}


def load_nvidia_dynamic_library(
    name: str, *, version: str | None = None, cuda: ReleaseArgument = None
) -> int:
    """Load a library and its dependencies, and return the system's handle for the library.

    `version` is a PEP 440 specifier for the library's own version, such as ">=12.4". `cuda` is a
    CUDA release, such as 12 or "12.9".
    """
    if version is not None or cuda is not None:
        return _process.finder().open(name, version, cuda)[1]
    try:
        return _handles[name]
    except KeyError:
        pass
    return _handles.setdefault(name, _process.finder().open(name)[1])


def find_nvidia_dynamic_library(
    name: str, *, version: str | None = None, cuda: ReleaseArgument = None
) -> str:
    """Return the absolute path of the file that a load would use."""
    return find(name, version=version, cuda=cuda).path


def find(
    name: str, kind: Kind = "library", *, version: str | None = None, cuda: ReleaseArgument = None
) -> Found:
    """Find a component of the kind `library`, `headers`, `binary`, `static` or `bitcode`."""
    return _process.results().find(name, kind, version, cuda)


def load(name: str, *, version: str | None = None, cuda: ReleaseArgument = None) -> Library:
    """Load a library and its dependencies, and return the library."""
    return _process.results().load(name, version, cuda)


def load_optional(
    name: str, *, version: str | None = None, cuda: ReleaseArgument = None
) -> Library | None:
    """Load a library, or return None if no copy of the requested version is installed.

    A broken install still raises, and so does a copy that the `strict` policy forbids.
    """
    return _process.results().load_optional(name, version, cuda)


def load_all(*names: str, cuda: ReleaseArgument = None) -> tuple[Library, ...]:
    """Load several libraries, which are chosen together so that their order does not matter."""
    return _process.results().load_all(names, cuda)


def load_dependencies(target: _Path) -> tuple[Library, ...]:
    """Load the CUDA libraries that a package or a binary needs.

    `target` is the package's import name, or the binary's path. The package itself is not imported.
    """
    with _process.import_lock:
        from .integrations.dependencies import load_dependencies
    return load_dependencies(_process.results(), target)


def explain(
    name: str, kind: Kind = "library", *, version: str | None = None, cuda: ReleaseArgument = None
) -> Trace:
    """Return every decision that `find` would make, without affecting later searches."""
    return _process.results().explain(name, kind, version, cuda)


def doctor(
    *packages: str,
    python: _Path | None = None,
    gpu: str | Sequence[str] = (),
    driver: str | int | Sequence[str | int] = (),
    strict: bool = False,
    ignore: str | Sequence[str] = (),
    verify: bool = False,
    timeout: float = 60,
    no_import: bool = False,
    deep: bool = False,
    lock: _Path | None = None,
    command: Sequence[str] | None = None,
    pid: int | None = None,
) -> Report:
    """Examine this environment or another, as the `doctor` command does with these options.

    Packages are imported and libraries are loaded only in child processes.
    """
    with _process.import_lock:
        from ._tool.cli.from_python import make_report
    return make_report(
        packages, python, gpu, driver, strict, ignore, lock, command=command, pid=pid,
        verify=verify, timeout=timeout, no_import=no_import, deep=deep,
    )  # fmt: skip


def cuda_home() -> str:
    """Return the directory that `env` gives as CUDA_HOME, for a build script.

    Where the chosen components are not one whole toolkit, this builds a tree of links to them.
    """
    with _process.import_lock:
        from ._tool.env.toolkit import Toolkit
    return Toolkit(_process.finder()).root


def get_cuda_paths() -> dict[str, CudaPath]:
    """Return CUDA's paths in the form that Numba's `get_cuda_paths()` has."""
    with _process.import_lock:
        from .integrations.numba_paths import cuda_paths
    return cuda_paths(_process.finder())


def configure(
    *,
    policy: Policy | EllipsisType | None = ...,
    order: str | Sequence[str] | EllipsisType | None = ...,
    cuda: ReleaseArgument | EllipsisType = ...,
    root: _Path | EllipsisType | None = ...,
    pins: Mapping[str, _Path] | EllipsisType | None = ...,
) -> None:
    """Change the settings for later searches.

    None restores a default. A CUDA_PATHFINDER_* variable that is set wins over its argument.
    """
    settings = {"policy": policy, "order": order, "cuda": cuda, "root": root, "pins": pins}
    _process.finder().configure({key: value for key, value in settings.items() if value is not ...})


def register(
    name: str,
    *,
    file: str | None = None,
    directories: Sequence[_Path] = (),
    needs: Sequence[str] = (),
    variable: str | None = None,
    pip: str | None = None,
    conda: str | None = None,
) -> None:
    """Add a library to the catalogue for the rest of the process.

    `file` is its file name without prefix and extension, and `directories` are relative to
    site-packages. `needs` lists the libraries that it opens by name. `variable` is an environment
    variable that names its install, as CUDA_HOME names a toolkit. `pip` and `conda` are the names
    of its packages.
    """
    with _process.import_lock:
        from ._catalog.registration import add
    with _process.search_lock:
        add(name, file, directories, needs, variable, pip, conda)


def activate() -> None:
    """Turn on the hooks, which supply CUDA libraries to the packages that are imported later."""
    with _process.import_lock:
        from .integrations import activate
    activate()


def driver_info() -> DriverInfo | None:
    """Return the driver's version and the newest CUDA that it supports, or None with no driver."""
    with _process.import_lock:
        from ._features.driver_info import driver_info
    return driver_info(_process.results())


def gpus() -> tuple[Gpu, ...]:
    """Return the GPUs that nvidia-smi would list, or () with no driver. It does not call cuInit."""
    with _process.import_lock:
        from ._features.driver_info import gpus
    return gpus(_process.results())


def capability(feature: str, *, layer: Layer = "library") -> Capability:
    """Return whether a feature is available in the `library` or the `bindings` layer."""
    with _process.import_lock:
        from ._features.capabilities import capability
    return capability(_process.results(), feature, layer)


def binding_function(module: ModuleType | str, name: str) -> int | None:
    """Return the address of a C function that a Cython module exports, or None."""
    with _process.import_lock:
        from ._features.capabilities import binding_function
    return binding_function(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _import_public_name(name: str) -> type:
    """Import a public class or type on first use. A plain load needs none of them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = {
        "Capability": "_features.capabilities",
        "CudaPath": "integrations.numba_paths",
        "Library": "_library",
        **dict.fromkeys(("CheckResult", "PackageResult", "Report"), "_tool.doctor.render.report"),
        **dict.fromkeys(("FoundVia", "Kind", "Layer", "Policy", "Status", "Verdict"), "_types"),
    }
    home = "_errors" if name.endswith(("Error", "Warning")) else homes.get(name, "_records")
    with _process.import_lock:
        try:
            found: type = getattr(__import__(home, globals(), None, [name], level=1), name)
        except ModuleNotFoundError as error:  # a vendored copy has no `_tool`
            raise AttributeError(f"{__name__}.{name} is not available: {error}") from error
    return found


if not TYPE_CHECKING:
    __getattr__ = _import_public_name
