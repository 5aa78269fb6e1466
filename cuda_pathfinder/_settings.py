"""Reads what the user asked for. A process that asks for nothing never imports this."""

from __future__ import annotations

import os

from . import _catalog, _versions
from ._errors import ConfigError, UnknownNameError
from ._machine import PREFIX, absolute, tidy
from ._search.strategies import DEFAULT_ORDER, STRATEGIES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from packaging.specifiers import SpecifierSet

    from ._catalog import Artifact
    from ._search.inventory import Settings
    from ._versions import Version

POLICIES = ("compatible", "strict", "first-found")


def apply(settings: Settings, configured: Mapping[str, Any], variables: Mapping[str, str]) -> None:
    """The variables, over what `configure()` was given, over the defaults."""
    vars(settings).update(configured, pins=dict(configured.get("pins", {})))
    for variable, value in variables.items():
        key = variable.removeprefix(PREFIX).lower()
        if key == "debug":
            settings.debug = tidy(value).lower() not in ("0", "false", "no", "off")
        elif key == "root":
            settings.root = value, variable
        elif key.startswith("pin_"):
            settings.pins[_pinned(key.removeprefix("pin_"), variable)] = value, variable
        elif key in ("policy", "order", "cuda"):
            setattr(settings, key, PARSERS[key](value, variable))


def _policy(value: object, source: str) -> str:
    policy = tidy(str(value)).lower()
    if policy not in POLICIES:
        raise ConfigError(f"{source} is {value!r}; use one of {', '.join(POLICIES)}")
    return policy


def _order(value: object, source: str) -> tuple[str, ...]:
    known = {name.lower(): name for name in STRATEGIES}
    parts = value if isinstance(value, (list, tuple)) else str(value).split(",")
    names = [name for part in parts if (name := tidy(str(part)).lower())]
    if not names or not all(name in known for name in names):
        raise ConfigError(f"{source} is {value!r}; use some or all of {','.join(DEFAULT_ORDER)}")
    return tuple(dict.fromkeys(known[name] for name in names))


def parse_release(value: object, source: str) -> Version:
    """A CUDA release from 12, "12.9" or (12, 9). A float will not do, since 12.10 == 12.1."""
    text = _versions.dotted(value) if isinstance(value, tuple) else tidy(str(value))
    release = _versions.parse(text)
    exact = _versions.dotted(release) == text and not isinstance(value, float)
    if not (exact and len(release) in (1, 2) and 0 < release[0] < 100):
        raise ConfigError(f'{source} is {value!r}; use a CUDA release such as 12 or "12.9"')
    return release


def _path(value: object, source: str) -> tuple[str, str]:
    if not value or not isinstance(value, (str, os.PathLike)):
        raise ConfigError(f'{source} is {value!r}; use a path such as "/usr/local/cuda"')
    return absolute(os.path.expanduser(os.fsdecode(value))), source


def _pinned(name: str, source: str) -> Artifact:
    try:
        return _catalog.lookup(name, "library")
    except UnknownNameError as error:
        raise ConfigError(f"{source} pins no library: {error}") from None


def _pins(value: object, source: str) -> dict[Artifact, tuple[str, str]]:
    if not hasattr(value, "items"):
        raise ConfigError(
            f'{source} is {value!r}; use a mapping such as {{"nvrtc": "/opt/cuda/lib64"}}'
        )
    return {
        _pinned(name, source): _path(path, f"{source}[{name!r}]") for name, path in value.items()
    }


PARSERS: dict[str, Callable[[object, str], object]] = {
    "policy": _policy,
    "order": _order,
    "cuda": parse_release,
    "root": _path,
    "pins": _pins,
}


def parse_specifier(version: object) -> SpecifierSet:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(str(version))
    except InvalidSpecifier:
        raise ConfigError(
            f'version= is {version!r}; use a PEP 440 specifier such as ">=12.4" or "==13.*"'
        ) from None
