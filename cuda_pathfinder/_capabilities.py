"""Tells "too old" from "broken": a version makes a promise, and the names show whether it is kept."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from ._bindings import import_optional
from ._catalog.features import FEATURES, LAYERS, Feature
from ._catalog.spelling import hint
from ._driver import reported_release
from ._errors import LoadError, NotFoundError, UnknownNameError
from ._finder import Finder
from ._records import Capability
from ._versions import Version, dotted, older, parse

Verdict = tuple[str, tuple[str, ...], str]  # the status, what is missing, and the reason


def capability(finder: Finder, name: str, layer: str) -> Capability:
    key = str(name).lower().replace("_", "-")
    if key not in FEATURES:
        raise UnknownNameError(f"unknown feature {name!r}. {hint(name, list(FEATURES))}")
    if layer not in LAYERS:
        raise UnknownNameError(f"unknown layer {layer!r}; use one of {', '.join(LAYERS)}")
    feature = FEATURES[key]
    if feature.linux_only and finder.machine().system != "linux":
        return Capability(key, layer, "unsupported", (), "only Linux has it")
    return Capability(
        key, layer, *(_in_library(finder, feature) if layer == "library" else _in_bindings(feature))
    )


def _in_library(finder: Finder, feature: Feature) -> Verdict:
    label = "the driver" if feature.library == "cuda" else feature.library
    try:
        library = finder.load(feature.library)
    except NotFoundError:
        return "unsupported", (), f"{label} is not installed"
    except LoadError as error:
        return "broken", (), str(error).partition("\n")[0]
    release = library.cuda_version or ()
    if (
        feature.library == "cuda"
    ):  # not NVML's word, which is about the kernel module's driver and not a compat one
        release = reported_release(library.optional_symbol("cuDriverGetVersion"))
        if not release:
            return (
                "broken",
                ("cuDriverGetVersion",),
                f"the driver ({library.path}) does not report its CUDA release",
            )
    label += f" of CUDA {dotted(release)}" if release else ""
    since, has = min(feature.symbols), lambda symbol: library.optional_symbol(symbol) is not None
    too_old = "unsupported", (), f"it came with CUDA {dotted(since)}, and this is {label}"
    if older(release, since):
        return too_old
    if (
        len(release) < len(since) and release <= since[:1]
    ):  # too vague a version to promise anything
        return ("available", (), label) if all(map(has, feature.symbols[since])) else too_old
    return _kept(feature.symbols, max(release, since), has, label)


def _in_bindings(feature: Feature) -> Verdict:
    try:
        package = import_optional("cuda.bindings")
    except Exception as error:
        return (
            "broken",
            ("cuda.bindings",),
            f"cuda.bindings cannot be imported: {type(error).__name__}: {error}",
        )
    if package is None or not (version := parse(getattr(package, "__version__", ""))):
        return "unsupported", (), "cuda-bindings is not installed"
    label, since = f"cuda-bindings {package.__version__}", min(feature.bindings)
    if older(version, feature.backport if version[:1] == feature.backport[:1] else since):
        return "unsupported", (), f"it came with cuda-bindings {dotted(since)}, and this is {label}"
    try:
        module = import_module(feature.module)
    except Exception as error:
        if (
            isinstance(error, ModuleNotFoundError) and error.name == "numpy"
        ):  # which cuda-bindings does not require
            return "unsupported", (), f"{feature.module} needs numpy, which is not installed"
        return (
            "broken",
            (feature.module,),
            f"{label} cannot import {feature.module}: {type(error).__name__}: {error}",
        )
    return _kept(feature.bindings, max(version, since), lambda path: _has(module, path), label)


def _has(module: ModuleType, path: str) -> bool:
    holder, _, member = path.partition(".")
    return hasattr(getattr(module, holder, None), member) if member else hasattr(module, holder)


def _kept(
    names: dict[Version, list[str]], version: Version, has: Callable[[str], bool], label: str
) -> Verdict:
    promised = [name for release in names if release <= version for name in names[release]]
    if missing := tuple(name for name in promised if not has(name)):
        return "broken", missing, f"{label} should have {', '.join(missing)}, and does not"
    return "available", (), label
