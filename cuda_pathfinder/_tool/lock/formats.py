"""Reads pylock.toml, uv.lock, poetry.lock and pinned requirements."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._tool.fix.installers.manifest import Table
from cuda_pathfinder._tool.saved_files import read_text, refusing_bad_input

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TOML_START = re.compile(r"^(\[\[packages?\]\]|lock-version ?=|version ?= ?\d+$)", re.MULTILINE)
# The lists of files are most of a lock's size, and tell us nothing. Their lines are left empty.
FILE_ENTRY = re.compile(r"^( +\{|sdist = \{|wheels = \[\{).*\bhash(es)? = .*\}[,\]]?$", re.M)
WHEEL_NAME = re.compile(r"(\w+)-(\d[\w.+!]*)-[\w.-]+\.whl\b")
COMMENT_OR_OPTION = re.compile(r"(^|\s)#.*|\s--(hash|config-settings|global-option)[= ].*")
INCLUDE = re.compile(r"(?:-r|--requirement)[= ]*(.+)")
# An editable install, a URL, or a path. None of these states a name and a version.
LOCATION = re.compile(r"-e|--editable|[./~$]|[\w+]+:|[\w.-]+[/\\]|\S+\.(whl|zip|tar\.gz)\b")
UV_IDENTITY = "version", "source"  # what tells two packages of one name apart
# On PyTorch's indexes, `torch==2.5.1` means the build that the index is named for.
TORCH_INDEX = re.compile(r"^\s*-[^#\n]*/whl/(?:\w+/)?(cu\d+|cpu|rocm[\d.]+|xpu)/?\s", re.M)


class Pin(NamedTuple):
    """One package of a lock."""

    name: str
    version: str  # "" if the lock does not fix it


class Choice:
    """One way to install a lock: for a platform and a Python, and with at most one option.

    An option is an extra or a dependency group.
    """

    def __init__(self, markers: Mapping[str, str], option: str = "") -> None:
        self._markers, self.option = markers, option

    def meets(self, marker: str | None, **variables: Any) -> bool:
        """Return whether a marker holds. `variables` tell of the option in the lock's own way."""
        return not marker or _parse_marker(marker).evaluate({**self._markers, **variables})


_parse_marker = cache(Marker)


@dataclass(frozen=True, eq=False)
class Lock:
    """A lock file. Which packages it installs depends on a Choice."""

    path: str
    list_pins: Callable[[Choice], Iterator[Pin]]
    options: Sequence[str] = ()  # its extras, and the groups that are not installed by default
    requires_python: str = ""
    platforms: Sequence[str] = ()  # markers, one of which must hold if there are any


def read_lock(path: str) -> Lock:
    """Return the lock in a file of any of the formats, or raise UnknownNameError."""
    text = read_text(path)
    with refusing_bad_input(path):
        if path.endswith((".toml", "uv.lock", "poetry.lock")) or TOML_START.search(text):
            return _read_toml(path, tomllib.loads(FILE_ENTRY.sub("", text)))
        entries = list(_read_requirements(path, text, []))
    if not any(pin.version for pin, _ in entries):
        raise _make_no_pins_error(path)
    return Lock(path, lambda choice: (pin for pin, marker in entries if choice.meets(marker)))


def _make_no_pins_error(path: str) -> UnknownNameError:
    return UnknownNameError(
        f"{path} pins no version, so what it would install is not known. "
        f"Pin it with: uv pip compile {shlex.quote(path)} -o pylock.toml"
    )


def _read_toml(path: str, lock: Table) -> Lock:
    python = str(lock.get("requires-python", ""))
    platforms = lock.get("environments") or lock.get("supported-markers", ())
    if str(lock.get("lock-version", "")).startswith("1."):
        options = [*lock.get("extras", ()), *lock.get("dependency-groups", ())]
        return Lock(path, partial(_list_pylock_pins, lock), options, python, platforms)
    if "python-versions" in lock.get("metadata", ()):
        groups = [group for package in lock["package"] for group in package.get("groups", ())]
        return Lock(path, partial(_list_poetry_pins, lock), [*lock.get("extras", ()), *groups])
    if lock.get("version") == 1:
        options = [option for root in _list_uv_roots(lock) for option in _read_uv_options(root)]
        return Lock(path, partial(_list_uv_pins, lock), options, python, platforms)
    if "project" in lock or "tool" in lock:
        raise _make_no_pins_error(path)
    raise ValueError("it is no pylock.toml of version 1, uv.lock of version 1 or poetry.lock")


def _list_pylock_pins(lock: Table, choice: Choice) -> Iterator[Pin]:
    extras, groups = {choice.option}, {choice.option, *lock.get("default-groups", ())}
    for package in lock["packages"]:
        if choice.meets(package.get("marker"), extras=extras, dependency_groups=groups):
            yield _make_pin(package["name"], package.get("version"), str(package.get("archive")))


def _list_poetry_pins(lock: Table, choice: Choice) -> Iterator[Pin]:
    """Yield Poetry's packages. Before Poetry 2, a package had no groups and no markers."""
    in_the_extra = lock.get("extras", {}).get(choice.option, ())
    for package in lock["package"]:
        markers = package.get("markers")
        if package.get("optional") and not (markers or package["name"] in in_the_extra):
            continue
        for group in {"main", choice.option}.intersection(package.get("groups", ["main"])):
            marker = markers.get(group) if isinstance(markers, dict) else markers
            if choice.meets(marker, extra=choice.option):
                yield _make_pin(package["name"], package["version"])


def _list_uv_roots(lock: Table) -> list[Table]:
    """Return the projects of a workspace, or what stands for a script."""
    manifest = lock.get("manifest", {})
    projects = [
        package
        for package in lock.get("package", ())
        if package["name"] in manifest.get("members", ()) or "." in package["source"].values()
    ]
    return projects or [{"name": "", "dependencies": manifest["requirements"]}]


def _read_uv_options(package: Table) -> Table:
    return {**package.get("dev-dependencies", {}), **package.get("optional-dependencies", {})}


def _list_uv_pins(lock: Table, choice: Choice) -> Iterator[Pin]:
    """Yield the packages that uv reaches from the roots. Its markers are on the dependencies."""
    by_name = defaultdict(list)
    for package in lock.get("package", ()):
        by_name[package["name"]].append(package)
    for root in _list_uv_roots(lock):
        # Where options conflict, markers name the chosen one in this way.
        kind = "extra" if choice.option in root.get("optional-dependencies", ()) else "group"
        meets = partial(
            choice.meets, extra=f"{kind}-{len(root['name'])}-{root['name']}-{choice.option}"
        )
        pending = [*root.get("dependencies", ()), *_read_uv_options(root).get(choice.option, ())]
        followed = set()
        while pending:
            need = pending.pop()
            if str(need) in followed or not meets(need.get("marker")):
                continue
            followed.add(str(need))
            for package in by_name[need["name"]]:
                is_meant = all(need[key] == package[key] for key in need.keys() & UV_IDENTITY)
                if is_meant and any(map(meets, package.get("resolution-markers", [""]))):
                    yield _make_pin(package["name"], package.get("version"))
                    pending += package.get("dependencies", ())
                    for extra in need.get("extra") or need.get("extras", ()):
                        pending += _read_uv_options(package).get(extra, ())


def _read_requirements(path: str, text: str, parents: list[str]) -> Iterator[tuple[Pin, str]]:
    """Yield each requirement with its marker. `parents` are the files that have included this."""
    if os.path.realpath(path) in parents:
        return
    index, has_jaxlib, line = TORCH_INDEX.search(text + "\n"), "jaxlib" in text, ""
    for number, part in enumerate([*text.splitlines(), ""], 1):
        line += part.removesuffix("\\")
        if part.endswith("\\") and not part.lstrip().startswith("#"):
            continue
        entry, line = COMMENT_OR_OPTION.sub("", line).strip(), ""
        with refusing_bad_input(f"{path}, line {number}"):
            if include := INCLUDE.fullmatch(entry):
                if "://" in entry:
                    raise ValueError("it includes a URL, and --lock uses no network")
                other = os.path.join(os.path.dirname(path), include[1].strip("\"'"))
                chain = [*parents, os.path.realpath(path)]
                yield from _read_requirements(other, read_text(other), chain)
            elif LOCATION.match(entry):
                wheel = WHEEL_NAME.search(unquote(entry))
                yield _make_pin(*wheel.groups()) if wheel else Pin(f"line {number}", ""), ""
            elif entry and not entry.startswith("-"):
                yield from _parse_requirement(entry, index[1] if index else "", has_jaxlib)


def _parse_requirement(entry: str, torch_build: str, has_jaxlib: bool) -> Iterator[tuple[Pin, str]]:
    """Yield a requirement's pin, with the build that an index or an extra chooses for it."""
    requirement = Requirement(entry)
    exact = [
        clause.version
        for clause in requirement.specifier
        if clause.operator in ("==", "===") and "*" not in clause.version
    ]
    pin = _make_pin(requirement.name, exact[0] if exact else "", requirement.url or "")
    if pin.name == "torch" and torch_build and exact and "+" not in pin.version:
        pin = Pin(pin.name, f"{pin.version}+{torch_build}")
    marker = str(requirement.marker or "")
    yield pin, marker
    if pin.name == "jax" and not has_jaxlib:  # the file does not list what its extras bring
        for build in re.findall(r"cuda\d\d", " ".join(requirement.extras)):
            yield Pin(f"jax-{build}-plugin", pin.version), marker


def _make_pin(name: str, version: str | None, location: str = "") -> Pin:
    """Return a pin. If no version is stated, the name of a wheel in its location may tell."""
    if not version and (wheel := WHEEL_NAME.search(unquote(location))):
        version = wheel[2]
    return Pin(canonicalize_name(name, validate=True), str(Version(version)) if version else "")
