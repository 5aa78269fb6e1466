"""The base class of the tools that make an environment from a manifest and a lock file.

A fix goes through the manifest, so that the next sync keeps it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.wheel_names import major_by_name

from ..fixes import Fix, Wanted
from . import shells
from .manifest import (
    Declaration,
    Manifest,
    Section,
    Table,
    name_of,
    parse_toml,
    read_standard_tables,
)
from .remarks import REMARKS
from .tool import Command, Tool, list_packages, list_requirements, start_module

UNREADABLE = OSError, ValueError, TypeError, AttributeError, KeyError


class ProjectTool(Tool):
    """A tool that manages a project. Its templates may hold {project}, the directory."""

    # With one of these set, a command would skip the lock file or the install, and still succeed.
    blocking_variables: tuple[str, ...] = ()
    takes_an_index = False  # whether `edit` can tie a package to one
    can_hold = False  # whether `edit` can keep a package's version without writing it down
    # The option for each kind of section in the manifest. A kind with none is edited by hand.
    section_options: Mapping[str, str]

    manifest_path = ""  # `is_in_use` sets these two
    distance = 0  # if two projects claim an environment, the nearer one wins

    @property
    def lock_file(self) -> str:
        """Return the name of the lock file, which lies beside the manifest."""
        return f"{self.name}.lock"

    def is_in_use(self) -> bool:
        """Look for a project whose environment this is, and return whether there is one."""
        if not self.is_virtual():
            return False
        fs = self.target.fs
        for distance, directory in enumerate(self._list_directories()):
            path = os.path.join(directory, "pyproject.toml")
            is_locked = fs.identity(path) and self.lock_file in fs.names(directory)
            if is_locked and self.is_environment_of(directory):
                self.manifest_path, self.distance = path, distance
                self.values["project"] = directory
                return True
        return False

    def is_environment_of(self, project: str) -> bool:
        """Return whether the tool would use this environment for the project in a directory."""
        return self.is_the_prefix(os.path.join(project, ".venv"))

    @cached_property
    def manifest(self) -> Manifest:
        """Return what the manifest declares, or else why it cannot be read."""
        try:
            return self.read_manifest(self.load_tables(self.manifest_path))
        except UNREADABLE as error:
            return Manifest(error=str(error).partition("\n")[0] or type(error).__name__)

    def load_tables(self, path: str) -> Table:
        """Return a manifest's tables as a pyproject.toml holds them, or raise one of UNREADABLE."""
        return parse_toml(Path(path).read_bytes())

    def read_manifest(self, root: Table) -> Manifest:
        """Return what the standard tables and the tool's own declare."""
        found = *read_standard_tables(root, self.target), *self.read_own_tables(root)
        return Manifest(found, (name_of(root),))

    def read_own_tables(self, root: Table) -> Iterator[Declaration]:
        """Yield the declarations that only this tool reads."""
        yield from ()

    def handles(self, fix: Fix) -> bool:
        """Return whether a fix changes the project's packages. Another tool reinstalls them."""
        is_managed = fix.source == "pip" and fix.action != "reinstall"
        return is_managed and bool(fix.packages) and not fix.target

    def is_an_edit(self, fix: Fix) -> bool:
        """Return whether a fix changes the manifest."""
        return self.handles(fix) and fix.action != "reinstall"

    def spell(self, fix: Fix) -> Iterator[Command]:
        """Yield the commands for each section in which the manifest has a fix's packages."""
        sections: dict[Section, dict[Wanted, str]] = {}
        for section, package, text in self.manifest.list_edits(fix.action, list_packages(fix)):
            sections.setdefault(section, {})[package] = text
        for section, edits in sections.items():
            yield from self.edit(fix, section, edits)

    def edit(self, fix: Fix, section: Section, edits: Mapping[Wanted, str]) -> Iterator[Command]:
        """Yield the commands that add or remove the requirements of some packages in a section."""
        words = self.fill(self.choose_template(fix))
        if section.member:  # only uv has workspaces
            words += "--package", section.member
        if option := self.section_options.get(section.kind):
            words += option, section.name
        unset = tuple(name for name in self.blocking_variables if name in self.target.environ)
        yield Command(words, tuple(edits.values()), unset=unset)

    def tie_to_index(self, command: Command, packages: Sequence[Wanted]) -> Command:
        """Return a command under the wrapper that declares the index of some packages, if any."""
        if not packages:
            return command
        names = ",".join(dict.fromkeys(package.name for package in packages))
        start = start_module(self.target, "installers.explicit_index")
        words = *start, self.manifest_path, packages[0].index, names, *command.words
        return command._replace(words=words)

    def describe_edits_by_hand(self, fixes: Sequence[Fix]) -> Iterator[Command]:
        """Yield all the edits in words if one needs the user, since half a swap is harmful."""
        edits = list(filter(self.is_an_edit, fixes))
        if not (edits and (remark := self.describe_obstacle(edits))):
            return
        for fix in edits:
            verb = "remove" if fix.action == "remove" else "require"
            held = fix.keeps if remark == REMARKS["hold"] else ()
            words = ("from", fix.index, verb) if fix.index else (verb,)
            yield Command(words, list_requirements(fix, *held), remark)

    def describe_obstacle(self, edits: Sequence[Fix]) -> str:
        """Return why no command can make some edits of the manifest, or "" if one can."""
        manifest = self.manifest
        if manifest.error:
            return REMARKS["unparsed"].format(self.manifest_path, manifest.error)
        editable = self.section_options
        if obstacles := [
            found for fix in edits for found in manifest.find_obstacles(fix, editable)
        ]:
            places = dict.fromkeys(map(self._describe_place, obstacles))
            return REMARKS["declaration"].format(", and ".join(places))
        if not self.can_hold and any(map(self._may_unlock_held, edits)):
            return REMARKS["hold"]
        indexed = [package for fix in edits if fix.index for package in fix.packages]
        sections = [section for section, _, _ in manifest.list_edits("install", indexed)]
        is_beyond_it = any(section.member or not self.takes_an_index for section in sections)
        return REMARKS["index"] if is_beyond_it else ""

    def _may_unlock_held(self, fix: Fix) -> bool:
        """Return whether a fix asks for some other release of an installed package, and holds one.

        The tool would take the newest, and give up any locked version that does not suit it.
        """
        return bool(fix.keeps) and any(
            wanted.name in self.target.distributions.by_name
            and not (wanted.specifier.startswith("=") or major_by_name(wanted.name))
            for wanted in fix.packages
        )

    def list_manifests(self) -> list[str]:
        """Return the paths of the manifests that the commands may edit."""
        return [self.manifest_path]

    def _describe_place(self, declaration: Declaration) -> str:
        kind, name, member = declaration.section
        owner = ["of", member] if member else []
        words = ["in", "the", "dependencies" if kind == "main" else kind, name, *owner]
        package = str(Wanted(declaration.name, extras=declaration.extras))
        shell = shells.default_shell(self.target)
        place = " ".join(shells.word(shell, word) for word in words if word)
        return f"{shells.quote_requirement(shell, package)} {place}"

    def _list_directories(self) -> Iterator[str]:
        """Yield the directories that may hold the project, the likeliest first."""
        # An editable install puts a project, or its src, on sys.path.
        sites = self.target.distributions.sites
        for directory in (os.path.dirname(self.prefix), absolute(os.curdir), *sites):
            yield from (directory, *map(str, PurePath(directory).parents))
