"""What an environment was before `doctor --fix`, and the commands that lead back to that."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.packages.torch import COMPANIONS, INDEXES

from .availability import stem_of
from .fixes import Fix, Wanted
from .installers import Installer
from .installers.conda import Conda
from .installers.own_package import read_direct_reference
from .installers.tool import Command
from .safety.installed import Installed


class Snapshot:
    """A Snapshot holds the installed versions, and the project's manifest and lock file."""

    def __init__(self, target: Target) -> None:
        self._project = Installer(target).project
        paths = self._project.list_files() if self._project else []
        self.files = {path: target.fs.read(path) for path in paths}
        self.versions = read_versions(target)
        self.pins = {
            name: _pin(target, each) for name, each in target.distributions.by_name.items()
        }
        self._unmet = _list_unmet(target)
        installed = Installed(target)
        self._unrequired = {name for name in self.versions if not installed.demands(name)}
        prefix = target.distributions.conda_prefix
        self._revert_conda = [Conda(target).revert(prefix)] if prefix else []

    def list_changed(self, now: Target) -> set[str]:
        """Return the distributions that have come, gone or got another version."""
        return {name for name, _ in self.versions.items() ^ read_versions(now).items()}

    def list_lost(self, now: Target) -> set[str]:
        """Return the distributions that are gone, of those that no other had brought."""
        staying = set(map(stem_of, now.distributions.by_name))  # another build counts
        return {name for name in self._unrequired if stem_of(name) not in staying}

    def list_broken_requirements(self, now: Target) -> list[str]:
        """Return the requirements that are newly unmet, of the packages that have not changed."""
        changed = self.list_changed(now)
        return [
            text for name, text in sorted(_list_unmet(now) - self._unmet) if name not in changed
        ]

    def list_syncs(self, done: Sequence[Fix]) -> list[Command]:
        """Return the commands with which a tool undoes some fixes, once the files are back."""
        project = self._project
        syncs = []
        is_edited = project and any(map(project.is_an_edit, done))
        if project and is_edited and not any(project.describe_edits_by_hand(done)):
            syncs.append(Command(project.fill(project.sync)))
        if project and project.removes_from_environment:
            return syncs
        uses_conda = any(fix.source == "conda" and fix.action != "reinstall" for fix in done)
        return [*self._revert_conda, *syncs] if uses_conda else syncs

    def list_reinstalls(self, now: Target, changed: Collection[str]) -> list[Command]:
        """Return the commands that give some wheels their old versions, or remove the new ones."""
        added = sorted(set(changed) - self.versions.keys())
        # A new build has written over the files of the old one, whose version is still the same.
        stems = set(map(stem_of, added))
        old = [name for name in sorted(self.versions) if name in changed or stem_of(name) in stems]
        fixes = [
            Fix("reinstall", tuple(self.pins[name] for name in old), from_cache=True),
            Fix.of_names("remove", added),
        ]
        steps = Installer(now, with_project=False).list_steps(fix for fix in fixes if fix.packages)
        return [command for step in steps for command in step.pasted]


def read_versions(target: Target) -> dict[str, str]:
    """Return the version of each installed distribution."""
    return {name: each.version for name, each in target.distributions.by_name.items()}


def _pin(target: Target, distribution: Distribution) -> Wanted:
    """Return the requirement that installs this very distribution again."""
    name, version = distribution.name, distribution.version
    if reference := read_direct_reference(target, distribution):
        return Wanted(name, reference)
    build = re.fullmatch(r".+\+(cpu|cu\d+)", version)
    index = f"{INDEXES}/{build[1]}" if build and name in ("torch", *COMPANIONS) else ""
    return Wanted(name, f"=={version}", index=index)


def _list_unmet(target: Target) -> set[tuple[str, str]]:
    """Return each unmet requirement in words, after the name of the package that makes it."""
    installed = Installed(target)
    return {
        (demand.needed_by.name, str(demand))
        for name in installed.required
        for demand in installed.demands(name)
        if not installed.has(name, demand.specifier)
    }
