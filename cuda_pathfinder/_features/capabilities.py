"""Checks whether a library or a binding has a feature, and tells "too old" from "broken".

A layer is broken if it lacks a name that its version should have.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from .._catalog.features import FEATURES, LAYERS, Feature
from .._catalog.spelling import hint
from .._errors import (
    IncompatibleError,
    LoadError,
    MissingSymbolError,
    NotFoundError,
    UnknownNameError,
)
from .._gpu.queries import read_driver_release
from .._library import Results
from .._records import Record
from .._target import Interpreter
from .._types import Layer, Status
from .._versions import Version, format_version, is_older, parse_version
from .bindings import inspect_module

Support = tuple[Status, tuple[str, ...], str]  # the status, the missing names and the reason


class Capability(Record):
    """Whether a layer has a feature. The status is `available`, `unsupported` or `broken`."""

    feature: str
    layer: Layer
    status: Status
    missing: tuple[str, ...]
    reason: str

    def require(self) -> None:
        """Raise IncompatibleError if it is unsupported, and MissingSymbolError if it is broken."""
        if not self:
            raise IncompatibleError(f"{self.feature} is unsupported: {self.reason}")

    def __bool__(self) -> bool:
        # If it is broken, True would lead to a crash later and False would hide the fault.
        if self.status == "broken":
            raise MissingSymbolError(f"{self.feature} is broken: {self.reason}")
        return self.status == "available"


def capability(results: Results, name: str, layer: str) -> Capability:
    """Return whether a layer has a feature, or raise for an unknown name."""
    key = str(name).lower().replace("_", "-")
    if key not in FEATURES:
        raise UnknownNameError(f"unknown feature {name!r}. {hint(name, list(FEATURES))}")
    if layer not in LAYERS:
        raise UnknownNameError(f"unknown layer {layer!r}; use one of {', '.join(LAYERS)}")
    feature = FEATURES[key]
    python = results.finder.target().interpreter
    if feature.linux_only and python.system != "linux":
        return Capability(key, layer, "unsupported", (), "only Linux has it")
    if layer == "library":
        return Capability(key, layer, *_check_library(results, feature))
    return Capability(key, layer, *_check_bindings(python, feature))


def _check_library(results: Results, feature: Feature) -> Support:
    """Return whether the native library has a feature, by its release and its symbols."""
    label = "the driver" if feature.library == "cuda" else feature.library
    try:
        library = results.load(feature.library)
    except NotFoundError:
        return "unsupported", (), f"{label} is not installed"
    except IncompatibleError as error:
        return "unsupported", (), str(error).partition("\n")[0]
    except LoadError as error:
        return "broken", (), str(error).partition("\n")[0]

    release = library.cuda_version or ()
    if feature.library == "cuda":
        # NVML would describe the kernel module's driver, even where a compat driver is loaded.
        release = tuple(results.finder.state.loader.ask(read_driver_release, library.handle))
        if not release:
            reason = f"the driver ({library.path}) does not report its CUDA release"
            return "broken", ("cuDriverGetVersion",), reason
    if release:
        label += f" of CUDA {format_version(release)}"

    since = min(feature.symbols)
    too_old = _report_too_old(f"CUDA {format_version(since)}", label)
    if is_older(release, since):
        return too_old
    # If the minor release is unknown, a missing symbol may only mean that the library is old.
    if len(release) < len(since) and release <= since[:1]:
        has_all = all(map(library.optional_symbol, feature.symbols[since]))
        return ("available", (), label) if has_all else too_old
    return _check_names(feature.symbols, max(release, since), library.optional_symbol, label)


def _check_bindings(python: Interpreter, feature: Feature) -> Support:
    """Return whether cuda-bindings has a feature, by its version and its attributes."""
    package = python.call(inspect_module, "cuda.bindings", ())
    if "error" in package and package["absent"] not in ("cuda", "cuda.bindings"):
        return "broken", ("cuda.bindings",), f"cuda.bindings cannot be imported: {package['error']}"
    if not (version := parse_version(package.get("version", ""))):
        return "unsupported", (), "cuda-bindings is not installed"

    label, since = f"cuda-bindings {package['version']}", min(feature.bindings)
    first = feature.backport if version[:1] == feature.backport[:1] else since
    if is_older(version, first):
        return _report_too_old(f"cuda-bindings {format_version(since)}", label)
    names = [name for group in feature.bindings.values() for name in group]
    module = python.call(inspect_module, feature.module, names)
    if module.get("absent") == "numpy":  # cuda-bindings does not install it
        return "unsupported", (), f"{feature.module} needs numpy, which is not installed"
    if "error" in module:
        reason = f"{label} cannot import {feature.module}: {module['error']}"
        return "broken", (feature.module,), reason
    return _check_names(feature.bindings, max(version, since), module["has"].__contains__, label)


def _report_too_old(first: str, label: str) -> Support:
    return "unsupported", (), f"it came with {first}, and this is {label}"


def _check_names(
    names: dict[Version, list[str]], version: Version, has_name: Callable[[str], object], label: str
) -> Support:
    """Return "broken" if a name that this version should have is missing."""
    promised = [name for release in names if release <= version for name in names[release]]
    if missing := tuple(name for name in promised if not has_name(name)):
        return "broken", missing, f"{label} should have {', '.join(missing)}, and does not"
    return "available", (), label


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def import_optional(name: str) -> ModuleType | None:
    """Import a module, or return None if it is not installed. A failing import still raises."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def binding_function(module: ModuleType | str, name: str) -> int | None:
    """Return the address of a C function that a Cython module exports, or None."""
    found = import_optional(module) if isinstance(module, str) else module
    capsule = getattr(found, "__pyx_capi__", {}).get(name)
    # Cython names each capsule for its C type, and gives its pointer only for that name.
    return None if capsule is None else int(_capsule_pointer(capsule, _capsule_name(capsule)))
