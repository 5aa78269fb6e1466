"""What the user asked for: the process's settings, and one call's request."""

from __future__ import annotations

import os

from . import _catalog, _versions
from ._errors import ConfigError, UnknownNameError
from ._machine import absolute, tidy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from ._catalog import Artifact
    from ._machine import Machine
    from ._versions import Version

POLICIES = ("compatible", "strict", "first-found")
DEFAULT_ORDER = ("system-loader", "site-packages", "CUDA_HOME", "conda", "well-known")
STAND_IN_ORDER = ("site-packages", "conda", "system-loader", "CUDA_PATH", "CUDA_HOME", "well-known")
PREFIX = "CUDA_PATHFINDER_"


class Settings:
    """The variables, over what `configure()` was given, over the defaults."""

    def __init__(self, machine: Machine, configured: Mapping[str, Any]) -> None:
        values = dict(configured)
        # Each path comes with the name of the setting that gave it.
        self.pins: dict[Artifact, tuple[str, str]] = dict(values.get("pins", {}))
        self.debug = False
        for variable in [name for name in machine.environ if name.startswith(PREFIX)]:
            value, key = machine.environ[variable], variable.removeprefix(PREFIX).lower()
            if not tidy(value):
                continue
            if key == "debug":
                self.debug = tidy(value).lower() not in ("0", "false", "no", "off")
            elif key == "root":
                values[key] = value, variable
            elif key.startswith("pin_"):
                self.pins[_pinned(key.removeprefix("pin_"), variable)] = value, variable
            elif key in ("policy", "order", "cuda"):
                values[key] = PARSERS[key](value, variable)
        self.policy: str = values.get("policy", POLICIES[0])
        self.order: tuple[str, ...] = values.get("order", STAND_IN_ORDER if machine.stand_in else DEFAULT_ORDER)
        self.cuda: Version = values.get("cuda", ())
        self.root: tuple[str, str] | None = values.get("root")


def _policy(value: object, source: str) -> str:
    policy = tidy(str(value)).lower()
    if policy not in POLICIES:
        raise ConfigError(f"{source} is {value!r}; use one of {', '.join(POLICIES)}")
    return policy


def _order(value: object, source: str) -> tuple[str, ...]:
    known = {name.lower(): name for name in STAND_IN_ORDER}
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
        raise ConfigError(f'{source} is {value!r}; use a mapping such as {{"nvrtc": "/opt/cuda/lib64"}}')
    return {_pinned(name, source): _path(path, f"{source}[{name!r}]") for name, path in value.items()}


PARSERS: dict[str, Callable[[object, str], object]] = {
    "policy": _policy,
    "order": _order,
    "cuda": parse_release,
    "root": _path,
    "pins": _pins,
}


class Request:
    """A caller's `version` and `cuda`."""

    def __init__(self, version: object = None, cuda: object = None) -> None:
        self.cuda = () if cuda is None else parse_release(cuda, "cuda=")
        self.specifier = None
        if version is not None:
            from packaging.specifiers import InvalidSpecifier, SpecifierSet

            try:
                self.specifier = SpecifierSet(str(version))
            except InvalidSpecifier:
                raise ConfigError(
                    f'version= is {version!r}; use a PEP 440 specifier such as ">=12.4" or "==13.*"'
                ) from None

    def __bool__(self) -> bool:
        return bool(self.cuda or self.specifier)

    def admits(self, version: Version) -> bool:
        """Whether `version` is known to meet the specifier. "13.0" must do so at any patch level."""
        if not self.specifier:
            return True
        ends = [version] if len(version) > 2 else [version, (*version, 99999)]
        return bool(version) and all(_versions.dotted(end) in self.specifier for end in ends)
