"""What a project's pyproject.toml or pixi.toml asks for, and in which of its groups."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from packaging.utils import canonicalize_name

from .manager import Project

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Section(NamedTuple):
    kind: Literal["main", "extra", "group"] = "main"  # a group is what pixi calls a feature
    name: str = ""


def declared(project: Project) -> dict[str, Section]:
    """By package. A manifest that cannot be read declares nothing."""
    found: dict[str, Section] = {}
    try:
        with open(project.manifest, "rb") as file:
            manifest = tomllib.load(file)
        if os.path.basename(project.manifest) == "pixi.toml":
            manifest = {"tool": {"pixi": manifest}}
        for section, entries in _sections(manifest, project.tool):
            for entry in entries:
                if isinstance(entry, str) and (name := re.match(r"\s*([\w.-]+)", entry)):
                    found.setdefault(canonicalize_name(name[1]), section)
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
    return found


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
