"""What a project's pyproject.toml or pixi.toml asks for, and in which of its groups."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .distributions import normalised
from .manager import Project

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

UNREADABLE = OSError, ValueError, TypeError, AttributeError


class Section(NamedTuple):
    kind: Literal["main", "extra", "group"] = "main"  # a group is what pixi calls a feature
    name: str = ""


def declared(project: Project) -> dict[str, Section]:
    """By package. A manifest that cannot be read declares nothing."""
    found: dict[str, Section] = {}
    try:
        for section, entries in _sections(_read(project), project.tool):
            for entry in entries:
                if isinstance(entry, str) and (name := re.match(r"\s*([\w.-]+)", entry)):
                    found.setdefault(normalised(name[1]), section)
    except UNREADABLE:
        return {}
    return found


def distribution_of(project: Project) -> str:
    """The name under which the project itself is installed, if it is a package, or ""."""
    try:
        manifest = _read(project)
        table = manifest.get("project") or manifest.get("tool", {}).get("poetry", {})
        return normalised(table.get("name", ""))
    except UNREADABLE:
        return ""


def _read(project: Project) -> dict[str, Any]:
    with open(project.manifest, "rb") as file:
        manifest = tomllib.load(file)
    is_pixis_own = os.path.basename(project.manifest) == "pixi.toml"
    return {"tool": {"pixi": manifest}} if is_pixis_own else manifest


def _sections(manifest: dict[str, Any], tool: str) -> Iterator[tuple[Section, Any]]:
    """Each is a list of requirements, or a table whose keys are names."""
    project, own = manifest.get("project", {}), manifest.get("tool", {}).get(tool, {})
    yield Section(), project.get("dependencies", ())
    yield Section(), [*own.get("dependencies", ()), *own.get("pypi-dependencies", ())]
    yield Section("group", "dev"), own.get("dev-dependencies", ())
    for name, entries in project.get("optional-dependencies", {}).items():
        yield Section("extra", name), entries
    for name, entries in manifest.get("dependency-groups", {}).items():
        yield Section("group", name), entries
    for name, table in (own.get("group", {}) | own.get("feature", {})).items():
        entries = [*table.get("dependencies", ()), *table.get("pypi-dependencies", ())]
        yield Section("group", name), entries
