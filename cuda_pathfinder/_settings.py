"""Parses and checks settings and requests. A process that uses neither never imports this."""

from __future__ import annotations

import os

from ._catalog import Artifact, find_library_row, find_row
from ._catalog.build_files import ARTIFACTS
from ._catalog.spelling import lookup
from ._errors import ConfigError, UnknownNameError
from ._model import Requirement, Setting, Settings, replace
from ._search.strategies import DEFAULT_ORDER, STRATEGIES
from ._search.typed_paths import may_await_registration
from ._target import PREFIX, is_on, strip_quotes
from ._target.filesystem import absolute
from ._versions import Version, abi_of, format_version, is_soname, parse_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from packaging.specifiers import SpecifierSet

    from ._search import Inventory


POLICIES = ("compatible", "strict", "first-found")


def update_configured(
    before: Mapping[str, object], given: Mapping[str, object]
) -> dict[str, object]:
    """Return the values of `configure()` after one more call. None restores a default."""
    values = {key: value for key, value in before.items() if key not in given}
    for key, value in given.items():
        if value is not None:
            values[key] = PARSERS[key](value, f"configure({key}=)")
    return values


def apply_settings(
    defaults: Settings, configured: Mapping[str, Any], variables: Mapping[str, str]
) -> Settings:
    """Return the settings in force. Variables win over `configure()`, which wins over defaults."""
    values = {**configured, "pins": dict(configured.get("pins", {}))}
    for variable, value in variables.items():
        key = variable.removeprefix(PREFIX).lower()
        if key == "debug":
            values[key] = is_on(value)
        elif key == "root":
            values[key] = Setting(value, variable)
        elif key.startswith("pin_") and (artifact := find_row(key.removeprefix("pin_"))):
            values["pins"][artifact] = Setting(value, variable)
        elif key in ("policy", "order", "cuda"):
            values[key] = PARSERS[key](value, variable)
    return replace(defaults, **values)


def check_pins_and_root(inventory: Inventory) -> None:
    """Raise ConfigError if a pin names no known library, or if the root holds no CUDA."""
    for variable, value in inventory.target.read_our_variables().items():
        key = variable.removeprefix(PREFIX).lower()
        name = key.removeprefix("pin_")
        is_unknown = key.startswith("pin_") and not find_row(name)
        if is_unknown and not may_await_registration(inventory.target, name, value):
            _look_up_pinned(name, variable)  # this raises, and suggests the closest name

    root = inventory.settings.root
    artifacts = (artifact for artifact in ARTIFACTS if not artifact.is_part_of_driver)
    if root and not any(any(inventory.copies(artifact, strategy="root")) for artifact in artifacts):
        raise ConfigError(
            f"{root.name} is {root.value!r}, which holds no CUDA; "
            'use an install such as "/usr/local/cuda"',
            setting=root.name,
        )


def parse_request(name: str, kind: str, version: object, cuda: object) -> Requirement:
    """Return the requirement for a caller's arguments, or raise if one is wrong."""
    specifier = None if version is None else _parse_specifier(version)
    release = () if cuda is None else parse_release(cuda, "cuda=")
    if kind == "library" and (artifact := find_library_row(str(name), os.name == "nt")):
        # libcublas.so asks for any copy, libcublas.so.12 for that soname, and
        # libcublas.so.12.9.1.4 for that version.
        soname = name if abi_of(name) else ""
        is_full_name = ".so." in soname and not is_soname(soname)
        return Requirement(artifact, specifier, release, soname, is_full_name=is_full_name)
    return Requirement(lookup(name, kind), specifier, release)


def parse_release(value: object, source: str) -> Version:
    """Return the release for 12, "12.9" or (12, 9). A float is refused, since 12.10 == 12.1."""
    text = format_version(value) if isinstance(value, tuple) else strip_quotes(str(value))
    release = parse_version(text)
    is_exact = format_version(release) == text and not isinstance(value, float)
    if not (is_exact and len(release) in (1, 2) and 0 < release[0] < 100):
        raise _make_error(source, value, 'a CUDA release such as 12 or "12.9"')
    return release


def _parse_specifier(version: object) -> SpecifierSet:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(str(version))
    except InvalidSpecifier:
        raise _make_error(
            "version=", version, 'a PEP 440 specifier such as ">=12.4" or "==13.*"'
        ) from None


def _parse_policy(value: object, source: str) -> str:
    policy = strip_quotes(str(value)).lower()
    if policy not in POLICIES:
        raise _make_error(source, value, f"one of {', '.join(POLICIES)}")
    return policy


def _parse_order(value: object, source: str) -> tuple[str, ...]:
    known = {name.lower(): name for name in STRATEGIES}
    parts = value if isinstance(value, (list, tuple)) else str(value).split(",")
    names = [name for part in parts if (name := strip_quotes(str(part)).lower())]
    if not names or not all(name in known for name in names):
        raise _make_error(source, value, f"some or all of {','.join(DEFAULT_ORDER)}")
    return tuple(dict.fromkeys(known[name] for name in names))


def _parse_path(value: object, source: str) -> Setting:
    if not value or not isinstance(value, (str, os.PathLike)):
        raise _make_error(source, value, 'a path such as "/usr/local/cuda"')
    return Setting(absolute(os.path.expanduser(os.fsdecode(value))), source)


def _look_up_pinned(name: str, source: str) -> Artifact:
    """Return the library that a pin is for, or raise ConfigError."""
    try:
        return lookup(name, "library")
    except UnknownNameError as error:
        raise ConfigError(f"{source} pins no library: {error}", setting=source) from None


def _parse_pins(value: object, source: str) -> dict[Artifact, Setting]:
    if not hasattr(value, "items"):
        raise _make_error(source, value, 'a mapping such as {"nvrtc": "/opt/cuda/lib64"}')
    return {
        _look_up_pinned(name, source): _parse_path(path, f"{source}[{name!r}]")
        for name, path in value.items()
    }


def _make_error(source: str, value: object, valid: str) -> ConfigError:
    return ConfigError(f"{source} is {value!r}; use {valid}", setting=source)


PARSERS: dict[str, Callable[[object, str], object]] = {
    "policy": _parse_policy,
    "order": _parse_order,
    "cuda": parse_release,
    "root": _parse_path,
    "pins": _parse_pins,
}
