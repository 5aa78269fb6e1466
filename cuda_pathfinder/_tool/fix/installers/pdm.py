"""The commands of PDM."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from .manifest import Declaration, Section, Table, read_lines, settings_of
from .project import ProjectTool


class Pdm(ProjectTool):
    """Writes `pdm add` and `pdm remove` commands."""

    name = "pdm"
    title = "a PDM project"
    templates: Mapping[str, str] = {
        "install": "pdm add --project {project}",
        "remove": "pdm remove --no-sync --project {project}",
    }
    section_options: Mapping[str, str] = {"group": "-dG", "extra": "-G"}
    blocking_variables = "PDM_FROZEN_LOCKFILE", "PDM_NO_LOCK"

    def is_environment_of(self, project: str) -> bool:
        # `pdm use` notes the interpreter of an environment that may lie anywhere.
        python = self.target.fs.text(os.path.join(project, ".pdm-python")).strip()
        if python:
            return self.is_the_prefix(os.path.dirname(os.path.dirname(python)))
        return super().is_environment_of(project)

    def read_own_tables(self, root: Table) -> Iterator[Declaration]:
        for name, lines in settings_of(root, "pdm").get("dev-dependencies", {}).items():
            plain = [line for line in lines if not line.startswith("-e ")]
            yield from read_lines(plain, Section("group", name), self.target)
