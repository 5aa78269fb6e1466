"""Reads pylock.toml, uv.lock, poetry.lock and pinned requirements into one form."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, canonicalize_version

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._tool.fix.installers.manifest import Table, parse_toml
from cuda_pathfinder._tool.saved_files import read_text, refusing_bad_input

TOML_START = re.compile(r"^(\[\[packages?\]\]|lock-version ?=|version ?= ?\d+$)", re.MULTILINE)
# The lists of files are most of a lock's size, and tell us nothing. Their lines are left empty.
FILE_ENTRY = re.compile(
    r"^(?: +\{.*\bhash(?:es)? = .*\},?|(?:sdist = \{.*\}|wheels = \[\{.*\}\]))$", re.MULTILINE
)
# In markers, uv calls the extra gpu of the project app 'extra-3-app-gpu'. 3 is the length of "app".
UV_OPTION = re.compile(r"'(?:extra|group)-(\d+)-([\w.-]+)'")
UV_IDENTITY = "version", "source"  # what tells two packages of one name apart

# A comment, an option of one requirement, or the backslash that continues a line.
IGNORED = re.compile(
    r"(^|[ \t])#.*|[ \t]--(hash|config-settings|global-option)[= ].*|\\\n(?!\s*--)|\\$",
    re.MULTILINE,
)
INCLUDE = re.compile(r"(?:-r|--requirement)[= ]*(.+)")
INDEX_OPTIONS = "-i", "--index-url", "--extra-index-url", "-f", "--find-links"
# An editable install, a URL, or a path. None of these states a name and a version.
LOCATION = re.compile(r"-e|--editable|[./~$]|[\w+]+:|[\w.-]+[/\\]|\S+\.(whl|zip|tar\.gz)\b")
MARKER_OF_A_LOCATION = re.compile(r"(?: ;|; )(.*)")
WHEEL_NAME = re.compile(r"(\w+)-(\d[\w.+!]*)-[\w.-]+\.whl\b")
# On PyTorch's indexes, `torch==2.5.1` means the build that the index is named for.
TORCH_INDEX = re.compile(r"/whl/(?:\w+/)?(cu\d+|cpu|rocm[\d.]+|xpu)\b")


class Entry(NamedTuple):
    """A package of a lock, which is installed where all of its markers hold."""

    name: str
    version: str  # "" if the lock does not fix it
    markers: Sequence[str] = ()
    brings: Sequence[tuple[str, ...]] = ()  # the keys of its dependencies in `Lock.entries`


Entries = Mapping[str | tuple[str, ...], Sequence[Entry]]


@dataclass(frozen=True, eq=False)
class Lock:
    """A lock file of any format.

    `entries` has the default packages under "", and those that an option adds under its name. An
    option is an extra or a dependency group. Only uv.lock has further lists, with tuples as keys.
    """

    path: str
    entries: Entries
    requires_python: str = ""
    platforms: Sequence[str] = ()  # markers, one of which must hold if there are any
    default_groups: Sequence[str] = ()

    @property
    def options(self) -> list[str]:
        """Return the names of its extras and dependency groups."""
        return sorted(key for key in self.entries if key and isinstance(key, str))


def read_lock(path: str) -> Lock:
    """Return the lock in a file of any of the formats, or raise UnknownNameError."""
    text = read_text(path)
    with refusing_bad_input(path):
        if path.endswith((".toml", "uv.lock", "poetry.lock")) or TOML_START.search(text):
            lock = _read_toml(path, text)
        else:
            lock = Lock(path, {"": list(_read_requirements(path, text))})
    if not any(entry.version for entries in lock.entries.values() for entry in entries):
        source = "requirements.in" if path == "-" else shlex.quote(path)
        raise UnknownNameError(
            f"{path} pins no version, so what it would install is not known. "
            f"Pin it with: uv pip compile {source} -o pylock.toml"
        )
    return lock


def _read_toml(path: str, text: str) -> Lock:
    text = UV_OPTION.sub(lambda match: repr(match[2][int(match[1]) + 1 :]), text)
    table = parse_toml(FILE_ENTRY.sub("", text).encode())
    entries: Entries = {}
    if str(table.get("lock-version")).startswith("1."):
        entries = _read_pylock(table)
    elif "python-versions" in table.get("metadata", ()):
        entries = _read_poetry_lock(table)
    elif table.get("version") == 1:
        entries = _read_uv_lock(table)
    elif not table.keys() & {"project", "tool", "dependency-groups"}:  # a pyproject.toml has these
        raise ValueError("it is no pylock.toml of version 1, uv.lock of version 1 or poetry.lock")
    python = str(table.get("requires-python", ""))
    platforms = table.get("environments") or table.get("supported-markers", ())
    return Lock(path, entries, python, platforms, table.get("default-groups", ()))


def _read_pylock(table: Table) -> Entries:
    """Return the packages of a pylock.toml. Its markers tell which ones an option adds."""
    options = [*table.get("extras", ()), *table.get("dependency-groups", ())]
    packages = [_read_package(package, package.get("marker", "")) for package in table["packages"]]
    return {**dict.fromkeys(options, ()), "": packages}


def _read_poetry_lock(table: Table) -> Entries:
    """Return Poetry's packages. Before Poetry 2, a package had no groups and no markers."""
    extras = table.get("extras", {})
    entries: dict[str | tuple[str, ...], list[Entry]] = {extra: [] for extra in extras}
    for package in table["package"]:
        markers, options = package.get("markers", ""), package.get("groups", ["main"])
        if package.get("optional") and not markers:
            options = [extra for extra in extras if package["name"] in extras[extra]]
        for option in options:
            marker = markers.get(option, "") if isinstance(markers, dict) else markers
            key = "" if option == "main" else option
            entries.setdefault(key, []).append(_read_package(package, marker))
    return entries


def _read_uv_lock(table: Table) -> Entries:
    """Return uv's packages, each under those that need it. Its markers are on the dependencies."""
    manifest, packages = table.get("manifest", {}), table.get("package", ())
    by_name = defaultdict(list)
    for package in packages:
        fork = " or ".join(package.get("resolution-markers", ()))
        by_name[package["name"]].append((package, _read_package(package, fork)))
    # Only the lock of a script has these requirements, and it has no project.
    of_a_script = list(_follow(manifest.get("requirements", ()), by_name))
    entries: dict[str | tuple[str, ...], list[Entry]] = {"": of_a_script}
    for package in packages:
        name, source = package["name"], package["source"]
        options = package.get("dev-dependencies", {}) | package.get("optional-dependencies", {})
        for option, needs in {"": package.get("dependencies", ()), **options}.items():
            entries[_make_key(package, option)] = found = list(_follow(needs, by_name))
            if name in manifest.get("members", ()) or "." in source.values():
                entries.setdefault(option, []).extend(found)
    return entries


def _follow(
    needs: Sequence[Table], by_name: Mapping[str, list[tuple[Table, Entry]]]
) -> Iterator[Entry]:
    """Yield the packages that some dependencies in a uv.lock refer to."""
    for need in needs:
        extras = "", *need.get("extra", ()), *need.get("extras", ())
        for package, entry in by_name[need["name"]]:
            if all(need[field] == package[field] for field in need.keys() & UV_IDENTITY):
                markers = need.get("marker", ""), *entry.markers
                brings = [_make_key(package, extra) for extra in extras]
                yield Entry(entry.name, entry.version, markers, brings)


def _make_key(package: Table, option: str) -> tuple[str, ...]:
    return package["name"], package.get("version", ""), *package["source"].values(), option


def _read_package(package: Table, marker: str) -> Entry:
    """Return the entry for a package's table, which is much the same in all three formats."""
    source = package.get("source") or package.get("archive") or package.get("index")
    return _make_entry(package["name"], package.get("version", ""), [marker], str(source))


def _read_requirements(path: str, text: str) -> Iterator[Entry]:
    lines = list(_list_lines(path, text, set()))
    indexes = " ".join(line for _, _, line in lines if line.startswith(INDEX_OPTIONS))
    has_jaxlib = any(line.startswith("jaxlib") for _, _, line in lines)
    for file, number, line in lines:
        if LOCATION.match(line):
            yield _make_entry(f"line {number}", "", MARKER_OF_A_LOCATION.findall(line), line)
        elif line and not line.startswith("-"):
            with refusing_bad_input(f"{file}, line {number}"):
                requirement = Requirement(line)
            version = "".join(re.findall(r"(?:^|,)===?([^,*]+)(?:,|$)", str(requirement.specifier)))
            markers = [str(requirement.marker or "")]
            yield _make_entry(requirement.name, version, markers, requirement.url or indexes)
            if requirement.name == "jax" and not has_jaxlib:  # what its extra brings is not listed
                for major in re.findall(r"cuda(\d*)", " ".join(requirement.extras)):
                    yield Entry(f"jax-cuda{major or 12}-plugin", version, markers)


def _list_lines(path: str, text: str, included: set[str]) -> Iterator[tuple[str, int, str]]:
    """Yield each line with its file and its number, and the lines of the files that it includes."""
    for number, line in enumerate(map(str.strip, IGNORED.sub("", text).splitlines()), 1):
        if not (include := INCLUDE.fullmatch(line)):
            yield path, number, line
            continue
        if "://" in line:
            raise ValueError(f"line {number} includes a URL, and --lock uses no network")
        other = os.path.realpath(os.path.join(os.path.dirname(path), include[1].strip("\"'")))
        if other not in included:
            included.add(other)
            yield from _list_lines(other, read_text(other), included)


def _make_entry(name: str, version: str, markers: Sequence[str], source: str) -> Entry:
    """Return an entry. Where a package comes from may tell its version, or the build of torch."""
    if not version and (wheel := WHEEL_NAME.search(unquote(source))):
        name, version = wheel.groups()
    name = canonicalize_name(name)
    if name == "torch" and version and "+" not in version:
        # With several indexes the installer decides, and the label is one that names no build.
        version += "+" + ".or.".join(sorted(set(TORCH_INDEX.findall(source))))
    version = canonicalize_version(version.removesuffix("+"), strip_trailing_zero=False)
    return Entry(name, version, markers)
