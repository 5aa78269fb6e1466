"""The commands of uv, both as the manager of a project and in place of pip."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from glob import escape, glob
from itertools import chain

from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.path_lookup import is_on_path
from cuda_pathfinder._versions import parse_version

from ..fixes import Fix, Wanted
from .explicit_index import INDEX_VARIABLES
from .manifest import (
    Declaration,
    Manifest,
    Section,
    Table,
    name_of,
    read_lines,
    read_standard_tables,
    settings_of,
)
from .project import ProjectTool
from .remarks import REMARKS
from .tool import Command, Tool, read_origins

MADE_BY_UV = re.compile(r"(?m)^uv *= *(.*)")  # in pyvenv.cfg, with uv's version


class Uv(Tool):
    """Writes `uv pip` commands, for an environment that uv has made or that has no pip."""

    name = "uv"
    title = "a uv environment"
    templates: Mapping[str, str] = {
        "install": "uv pip install --python {python}",
        "remove": "uv pip uninstall --python {python}",
        # uv's cache shares its files with the environment, so a damaged file is damaged there too.
        "reinstall": "uv pip install --python {python} --reinstall --no-deps --no-cache",
        "cached": "uv pip install --python {python} --reinstall --no-deps",
        "target": "uv pip install --python {python} --reinstall --no-deps --target {target}",
    }
    has_dry_run = True

    def is_in_use(self) -> bool:
        if MADE_BY_UV.search(self.read_venv_configuration()):
            return not self.has_module("pip") or is_on_path(self.target, "uv")
        return self.is_virtual() and not self.has_module("pip") and is_on_path(self.target, "uv")


class UvProject(ProjectTool):
    """Writes `uv add` and `uv remove` commands, for a project or a workspace."""

    name = "uv"
    title = "a uv project"
    templates: Mapping[str, str] = {
        "install": "uv add --project {project}",
        # Without --no-sync, uv would also remove every extra and group that is not a default.
        "remove": "uv remove --no-sync --project {project}",
    }
    section_options: Mapping[str, str] = {"group": "--group", "extra": "--optional"}
    blocking_variables = "UV_NO_SYNC", "UV_FROZEN", "UV_LOCKED"
    takes_an_index = can_hold = True

    def is_environment_of(self, project: str) -> bool:
        place = self.target.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
        return self.is_the_prefix(os.path.join(project, place))

    def edit(self, fix: Fix, section: Section, edits: Mapping[Wanted, str]) -> Iterator[Command]:
        (command,) = super().edit(fix, section, edits)
        # uv takes such an upgrade as a constraint, for this command only. The manifest's source
        # decides the build, and a local version would rule out the lock file's other platforms.
        options = [
            ("--upgrade-package", str(held).partition("+")[0]) for held in dict.fromkeys(fix.keeps)
        ]
        if fix.action == "install":
            options += [("--no-install-package", name) for name in self._list_own_installs(fix)]
        command = command._replace(words=(*command.words, *chain(*options)))
        yield self.tie_to_index(command, [package for package in edits if package.index])

    def _list_own_installs(self, fix: Fix) -> list[str]:
        """Return the editable, local and URL installs that a sync would replace unasked."""
        versions = MADE_BY_UV.findall(self.read_venv_configuration())
        if parse_version("".join(versions)) < (0, 10):  # `uv add` may lack the option
            return []
        expected = [entry.name for entry in self.manifest.declarations if not entry.is_plain]
        expected += [*self.manifest.distributions, *(wanted.name for wanted in fix.packages)]
        return sorted(read_origins(self.target).keys() - expected)

    def describe_obstacle(self, edits: Sequence[Fix]) -> str:
        # uv leaves out a URL's user and password, but not its query.
        has_a_query = any("?" in self.target.environ.get(name, "") for name in INDEX_VARIABLES)
        return REMARKS["secret"] if has_a_query else super().describe_obstacle(edits)

    def read_manifest(self, root: Table) -> Manifest:
        target, shared = self.target, settings_of(root, "uv")
        tomls = [self.load_tables(path) for path in self._find_members(root)]
        members = {name_of(member): member for member in tomls}
        found: list[Declaration] = []
        for key in "constraint-dependencies", "override-dependencies":
            found += read_lines(shared.get(key, ()), Section("constraints"), target)
        for member, tables in {"": root, **members}.items():
            own = settings_of(tables, "uv")
            sources = shared.get("sources", {}) | own.get("sources", {})
            special = {normalise(name) for name in sources if not _is_one_index(sources[name])}
            dev = own.get("dev-dependencies", ())
            declared = [
                *read_standard_tables(tables, target, member),
                *read_lines(dev, Section("group", "dev", member), target),
            ]
            found += [
                entry._replace(is_plain=entry.is_plain and entry.name not in special)
                for entry in declared
            ]
        # The root of a workspace need not be a project, and then it has only groups.
        default = Section() if "project" in root else Section("group", "dev")
        return Manifest(tuple(found), (name_of(root), *members), default)

    def list_manifests(self) -> list[str]:
        root = {} if self.manifest.error else self.load_tables(self.manifest_path)
        return [self.manifest_path, *self._find_members(root)]

    def _find_members(self, root: Table) -> list[str]:
        """Return the manifests of a workspace's other members."""
        workspace = settings_of(root, "uv").get("workspace", {})
        top = escape(os.path.dirname(self.manifest_path))

        def find_manifests(key: str) -> set[str]:
            patterns = [
                os.path.join(top, name, "pyproject.toml") for name in workspace.get(key, ())
            ]
            return {
                os.path.normpath(path) for text in patterns for path in glob(text, recursive=True)
            }

        own = os.path.normpath(self.manifest_path)
        return sorted(find_manifests("members") - find_manifests("exclude") - {own})


def _is_one_index(source: Table | list[Table]) -> bool:
    """Return False for a path, a URL, or sources that each hold for some platform or extra."""
    sources = source if isinstance(source, list) else [source]
    return [list(entry) for entry in sources] == [["index"]]
