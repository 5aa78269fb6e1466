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

SYNC = "poetry -C {project} install --no-root"


class Poetry(ProjectTool):
    """Writes `poetry add`, `poetry install` and `poetry remove` commands."""

    name = "poetry"
    title = "a Poetry project"
    lock_file = "poetry.lock"
    # By itself, `add` removes the old packages before it downloads the new ones.
    install = "poetry -C {project} add --lock"
    remove = "poetry -C {project} remove --lock"
    sync_verb = "install"
    has_dry_run = takes_an_index = True
    # It has no option for an extra: `remove` does not reach one, and `add` installs none.
    group_option = "--group"

    def is_environment_of(self, project: str) -> bool:
        if super().is_environment_of(project):
            return True
        # Outside the project, Poetry names an environment NAME-HASH-pyX.Y, by the project's path.
        path = os.fsencode(os.path.normcase(self.target.fs.real(project)))
        digest = base64.urlsafe_b64encode(hashlib.sha256(path).digest()).decode()
        return f"-{digest[:8]}-py" in os.path.basename(self.prefix)

    def edit(self, fix: Fix, section: Section, edits: Mapping[Wanted, str]) -> Iterator[Command]:
        # For a bare name Poetry requires the newest release, which a framework's pin may forbid.
        edits = {
            package: f"{text}>=0" if fix.action == "install" and major_by_name(text) else text
            for package, text in edits.items()
        }
        indexed = {package: edits[package] for package in edits if package.index}
        if indexed:
            (command,) = super().edit(fix, section, indexed)
            words = *command.words, "--source", name_index(next(iter(indexed)).index)
            yield self.tie_to_index(command._replace(words=words), list(indexed))
        if others := {package: edits[package] for package in edits if not package.index}:
            (command,) = super().edit(fix, section, others)
            # Its dry run would meet the pins of the torch that is still there.
            yield command._replace(has_dry_run=command.has_dry_run and not indexed)

    def spell(self, fix: Fix) -> Iterator[Command]:
        yield from super().spell(fix)
        if fix.action != "install":
            return
        sections = [section for section, _, _ in self.manifest.list_edits("install", fix.packages)]
        groups = ",".join(dict.fromkeys(part.name for part in sections if part.kind == "group"))
        yield Command(self.fill(SYNC) + (("--with", groups) if groups else ()))

    def fill(self, template: str, fix: Fix | None = None, **own_values: str) -> tuple[str, ...]:
        environ = self.target.environ
        active = environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX")
        if active and not self.is_the_prefix(active) and not self.target.windows:
            template = "env VIRTUAL_ENV={prefix} " + template  # or it would change the active one
        return super().fill(template, fix, **own_values)

    def read_own_tables(self, root: Table) -> Iterator[Declaration]:
        settings = settings_of(root, "poetry")
        yield from read_table(settings.get("dev-dependencies", {}), Section("group", "dev"))
        yield from read_table(settings.get("dependencies", {}), Section())
        for name, group in settings.get("group", {}).items():
            yield from read_table(group.get("dependencies", {}), Section("group", name))
