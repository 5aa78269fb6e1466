"""What a project's manifest declares and where, and what a fix would change in it."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from packaging.requirements import Requirement

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import normalise

from ..availability import stem_of
from ..fixes import Fix, Wanted

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Table = dict[str, Any]
MAJOR_IN_A_NAME = r"\bcu(?:da)?(\d\d)"


class Section(NamedTuple):
    """One list of requirements in a manifest."""

    kind: Literal["main", "extra", "group", "constraints"] = "main"
    name: str = ""
    member: str = ""  # of a workspace, unless it is the root


MAIN = Section()


class Declaration(NamedTuple):
    """One requirement in a manifest."""

    name: str  # normalised
    section: Section
    extras: tuple[str, ...] = ()
    marker: str = ""
    applies: bool = True  # to the Target's Python and machine
    is_plain: bool = True  # a command can rewrite it without losing a URL, a source or a setting


@dataclass(frozen=True)
class Manifest:
    """All the requirements that a project declares."""

    declarations: tuple[Declaration, ...] = ()
    distributions: tuple[str, ...] = ()  # the project and its members, by their installed names
    default: Section = MAIN  # for a package that it does not have
    error: str = ""  # why it could not be read

    def find_obstacles(self, fix: Fix, editable: Collection[str]) -> Iterator[Declaration]:
        """Yield the declarations on which a command would fail, or of which it would lose a part.

        `editable` holds the kinds of section that a command can edit, besides the main one.
        """
        for package in fix.packages:
            builds = self._list_builds(package)
            if fix.action == "remove" and not self._is_declared(package):
                yield from self._find_extras_that_bring(package)
            elif not _can_change(builds, editable):
                yield from builds

    def list_edits(
        self, action: str, packages: Iterable[Wanted]
    ) -> Iterator[tuple[Section, Wanted, str]]:
        """Yield each package with its section, and the requirement to add or remove there.

        A package takes the section, extras and marker of itself, or else of another build.
        """
        for package in packages:
            builds = self._list_builds(package)
            old = builds[0] if builds else Declaration(package.name, self.default)
            if action == "install":
                extras = tuple(dict.fromkeys(old.extras + package.extras))
                text = str(Wanted(package.name, package.specifier, extras))
                yield old.section, package, f"{text}; {old.marker}" if old.marker else text
            elif self._is_declared(package):
                yield old.section, package, package.name

    def _is_declared(self, package: Wanted) -> bool:
        return any(entry.name == package.name and entry.applies for entry in self.declarations)

    def _find_extras_that_bring(self, package: Wanted) -> Iterator[Declaration]:
        """Yield what may put a package back at the next sync, as `jax[cuda12]` does its plugin."""
        majors = set(re.findall(MAJOR_IN_A_NAME, package.name))
        for entry in self.declarations:
            if entry.applies and majors & set(re.findall(MAJOR_IN_A_NAME, " ".join(entry.extras))):
                yield entry

    def _list_builds(self, package: Wanted) -> list[Declaration]:
        """Return a package's declarations, and then those of its other builds that apply."""
        own = [entry for entry in self.declarations if entry.name == package.name]
        builds = [
            entry for entry in self.declarations if stem_of(entry.name) == stem_of(package.name)
        ]
        return own + [entry for entry in builds if entry.applies and entry not in own]


def _can_change(builds: list[Declaration], editable: Collection[str]) -> bool:
    # A command edits one declaration, and then locks it against all the others.
    sections = {build.section for build in builds}
    if len(sections) > 1 or len({build.name for build in builds}) < len(builds):
        return False
    is_in_reach = all(section.kind in ("main", *editable) for section in sections)
    return is_in_reach and all(build.is_plain and build.applies for build in builds)


def parse_toml(data: bytes) -> Table:
    """Return the tables of a TOML document, which may start with a byte-order mark."""
    return dict(tomllib.loads(data.decode("utf-8-sig")))


def settings_of(root: Table, tool: str) -> Table:
    """Return a tool's own table in a pyproject.toml."""
    return dict(root.get("tool", {}).get(tool, {}))


def name_of(root: Table) -> str:
    """Return the name under which a project is installed, or ""."""
    # Whichever tool manages it, a project may be built by Poetry's backend from that table.
    table = root.get("project") or settings_of(root, "poetry")
    return normalise(table.get("name", ""))


def read_standard_tables(root: Table, target: Target, member: str = "") -> Iterator[Declaration]:
    """Yield the dependencies, the extras and the dependency groups of a pyproject.toml."""
    project = root.get("project", {})
    yield from read_lines(project.get("dependencies", ()), Section(member=member), target)
    for name, lines in project.get("optional-dependencies", {}).items():
        yield from read_lines(lines, Section("extra", name, member), target)
    for name, lines in root.get("dependency-groups", {}).items():
        yield from read_lines(lines, Section("group", name, member), target)


def read_lines(lines: list[Any], section: Section, target: Target) -> Iterator[Declaration]:
    """Yield the declarations in a list of requirements such as "torch>=2"."""
    for line in lines:
        if isinstance(line, str):  # and not {include-group = "test"}
            requirement = Requirement(line)
            marker = requirement.marker
            yield Declaration(
                normalise(requirement.name),
                section,
                tuple(sorted(requirement.extras)),
                str(marker or "").replace('"', "'"),  # Windows PowerShell drops double quotes
                applies=not marker or marker.evaluate(dict(target.interpreter.markers)),
                is_plain=not requirement.url,
            )


def read_table(table: Table, section: Section) -> Iterator[Declaration]:
    """Yield the declarations in a table whose keys are the names.

    An entry is a version, a table, or a list of tables for several platforms.
    """
    for name, entry in table.items():
        settings = entry if isinstance(entry, dict) else {}
        is_plain = not isinstance(entry, list) and settings.keys() <= {"version", "extras"}
        extras = tuple(map(str, settings.get("extras", ())))
        yield Declaration(normalise(name), section, extras, is_plain=is_plain)
