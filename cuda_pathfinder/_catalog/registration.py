"""The implementation of `register()`, which adds a caller's library to the catalogue."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from .._errors import ConfigError, UnknownNameError
from . import LIBRARIES, LIBRARY, Artifact, find_library_row, find_row, index
from .build_files import ARTIFACTS
from .packages import MAJORS, Package, normalise
from .spelling import list_kinds_with, lookup

_PACKAGE = r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?"
# What each text must match, and how an error describes that.
FORMS = {
    "name": (r"[A-Za-z][\w-]*", 'letters, digits, "_" and "-", such as "widgets"'),
    "file": (
        r"(?!.*\.(so|dll|dylib)(\.|$))\w[\w.+-]*",
        'a name without prefix and extension, such as "widgets" for libwidgets.so.3',
    ),
    "variable": (r"[A-Za-z_]\w*", 'the name of a variable, such as "WIDGETS_HOME"'),
    "pip": (
        _PACKAGE + r"(\{major\}[\w.-]*)?",
        'a name with no version, such as "widgets" or "widgets-cu{major}"',
    ),
    "conda": (_PACKAGE, 'a name with no version or channel, such as "libwidgets"'),
}
LIB_SWAPS = {"lib": "lib64", "lib64": "lib"}


def add(
    name: object,
    file: object,
    directories: object,
    needs: object,
    variable: object,
    pip: object,
    conda: object,
) -> None:
    """Check the arguments of `register()`, and add the row. The caller holds the search lock."""
    registration: dict[str, Any] = {
        "name": _check_text("name", name),
        "file": _check_file(name, file),
        "directories": tuple(map(_check_directory, _check_list("directories", directories))),
        "needs": tuple(map(_check_need, _check_list("needs", needs))),
        "variable": _check_optional("variable", variable),
        "pip": _check_optional("pip", pip),
        "conda": _check_optional("conda", conda),
    }
    known = find_row(name)
    if known and known.registration == registration | {"name": known.name}:
        return
    if known and not known.registration and _is_same_library(known, registration):
        return
    _check_is_free(registration["name"], registration["file"])
    row = _make_row(**registration)
    row.registration = registration
    LIBRARIES.append(row)
    ARTIFACTS.append(row)
    index([row])


def _is_same_library(row: Artifact, registration: Mapping[str, Any]) -> bool:
    """Return whether a registration is for a library of NVIDIA's that the catalogue has too.

    A matching name could be a coincidence, so the registration must also give the library's wheel
    or one of that wheel's directories.
    """
    package, pip = row.package, registration["pip"]
    if registration["file"] not in row.files or not package.pip:
        return False
    if registration["variable"] not in (None, package.variable):
        return False
    homes = package.directories or [package.wheel or "nvidia"]
    tops = {home.partition("/")[0] for home in homes}
    signs = [directory.partition("/")[0] in tops for directory in registration["directories"]]
    if pip:
        wheels = {package.pip_name(major) for major in MAJORS}
        signs.append(any(normalise(pip).format(major=major) in wheels for major in MAJORS))
    return bool(signs) and all(signs)


def restore(registrations: Iterable[Mapping[str, object]]) -> None:
    """Repeat the registrations of another process. A name that is known here keeps its row."""
    for registration in registrations:
        with suppress(ConfigError):
            add(**registration)


def _make_row(
    name: str,
    file: str,
    directories: tuple[str, ...],
    needs: tuple[str, ...],
    variable: str | None,
    pip: str | None,
    conda: str | None,
) -> Artifact:
    project = normalise(pip or "")
    package = Package(
        project,
        conda or "",
        toolkit=False,
        variable=variable or "",
        pip_form=project,
        directories=tuple(dict.fromkeys([*directories, *map(_swap_lib, directories)])),
    )
    return Artifact(LIBRARY, name, package, file, needs=" ".join(needs))


def _swap_lib(directory: str) -> str:
    """Return a directory with its last lib as lib64, or the other way round."""
    match = re.fullmatch(r"(.*/|)(lib|lib64)(/.*|)", directory)
    return match[1] + LIB_SWAPS[match[2]] + match[3] if match else directory


def _check_is_free(name: str, file: str) -> None:
    """Raise ConfigError if the name or the file already belongs to another row."""
    if (known := find_row(name)) and known.registration:
        earlier = ", ".join(f"{key}={value!r}" for key, value in known.registration.items())
        raise ConfigError(f"cannot register {name!r}: it is registered otherwise, with {earlier}")
    if kinds := list_kinds_with(name):
        raise ConfigError(
            f"cannot register {name!r}: the catalogue has that name, of the kind {kinds[0]!r}"
        )
    namesakes = [row for row in LIBRARIES if row.dll.lower() == file.lower()]
    if owner := find_library_row(f"lib{file}.so", windows=False) or next(iter(namesakes), None):
        raise ConfigError(f"cannot register {name!r}: the file {file!r} belongs to {owner.name}")


def _check_text(argument: str, value: object) -> str:
    pattern, valid = FORMS[argument]
    if not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
        raise _make_error(argument, value, valid)
    return value


def _check_optional(argument: str, value: object) -> str | None:
    return None if value is None else _check_text(argument, value)


def _check_file(name: object, file: object) -> str:
    """Return the file's name without prefix and extension.

    A name that starts with "lib" is most likely a mistake, unless the library is called that too.
    """
    text = _check_text("file", name if file is None else file)
    if text.startswith("lib") and file != name:
        raise _make_error("file", text, FORMS["file"][1])
    return text


def _check_list(argument: str, value: object) -> list[object]:
    """Return the values as a list. A single value is accepted, since ("a") is a common typo."""
    if isinstance(value, (str, os.PathLike)):
        return [value]
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    if not isinstance(value, Iterable):
        raise _make_error(argument, value, "a list")
    return list(value)


def _check_directory(value: object) -> str:
    """Return a directory below site-packages with forward slashes, or raise ConfigError."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(text, str) and text and text.isprintable():
        parts = re.split(r"[/\\]", text)
        is_absolute = not parts[0] or ":" in parts[0]
        if not is_absolute and ".." not in parts:
            return "/".join(part for part in parts if part not in ("", ".")) or "."
    raise _make_error("directories", value, 'paths below site-packages, such as "widgets/lib"')


def _check_need(name: object) -> str:
    try:
        return lookup(name).name
    except UnknownNameError as error:
        raise ConfigError(f"register(needs=) names no library: {error}") from None


def _make_error(argument: str, value: object, valid: str) -> ConfigError:
    return ConfigError(f"register({argument}=) is {value!r}; use {valid}")
