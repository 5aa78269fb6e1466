"""The commands of Poetry."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Iterator, Mapping

from cuda_pathfinder._tool.wheel_names import major_by_name

from ..fixes import Fix, Wanted
from .manifest import Declaration, Section, Table, read_table, settings_of
from .project import ProjectTool
from .tool import Command, name_index


class Poetry(ProjectTool):
    """Writes `poetry add`, `poetry install` and `poetry remove` commands."""

    name = "poetry"
    title = "a Poetry project"
    templates: Mapping[str, str] = {
        # By itself, `add` removes the old packages before it downloads the new ones.
        "install": "poetry -C {project} add --lock",
        "remove": "poetry -C {project} remove --lock",
        "sync": "poetry -C {project} install --no-root",
    }
    # It has no option for an extra: `remove` does not reach one, and `add` installs none.
    section_options: Mapping[str, str] = {"group": "--group"}
    takes_an_index = True

    def is_environment_of(self, project: str) -> bool:
        # Outside the project, Poetry names an environment NAME-HASH-pyX.Y, by the project's path.
        path = os.fsencode(os.path.normcase(self.target.fs.real(project)))
        digest = base64.urlsafe_b64encode(hashlib.sha256(path).digest()).decode()
        is_named_for_it = f"-{digest[:8]}-py" in os.path.basename(self.prefix)
        return is_named_for_it or super().is_environment_of(project)

    def edit(self, fix: Fix, section: Section, edits: Mapping[Wanted, str]) -> Iterator[Command]:
        # For a bare name Poetry requires the newest release, which a framework's pin may forbid.
        edits = {
            package: f"{text}>=0" if fix.action == "install" and major_by_name(text) else text
            for package, text in edits.items()
        }
        if indexed := {package: edits[package] for package in edits if package.index}:
            (command,) = super().edit(fix, section, indexed)
            words = *command.words, "--source", name_index(next(iter(indexed)).index)
            yield self.tie_to_index(command._replace(words=words), list(indexed))
        if others := {package: edits[package] for package in edits if not package.index}:
            yield from super().edit(fix, section, others)

    def spell(self, fix: Fix) -> Iterator[Command]:
        yield from super().spell(fix)
        if fix.action != "install":
            return
        sections = [section for section, _, _ in self.manifest.list_edits("install", fix.packages)]
        groups = ",".join(dict.fromkeys(part.name for part in sections if part.kind == "group"))
        yield Command(self.fill(self.templates["sync"]) + (("--with", groups) if groups else ()))

    def fill(self, template: str, **more_values: str) -> tuple[str, ...]:
        environ = self.target.environ
        active = environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX")
        if active and not self.is_the_prefix(active) and not self.target.windows:
            template = "env VIRTUAL_ENV={prefix} " + template  # or it would change the active one
        return super().fill(template, **more_values)

    def read_own_tables(self, root: Table) -> Iterator[Declaration]:
        settings = settings_of(root, "poetry")
        yield from read_table(settings.get("dev-dependencies", {}), Section("group", "dev"))
        yield from read_table(settings.get("dependencies", {}), Section())
        for name, group in settings.get("group", {}).items():
            yield from read_table(group.get("dependencies", {}), Section("group", name))
