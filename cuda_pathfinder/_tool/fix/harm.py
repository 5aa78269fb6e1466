"""Finds out whether a fix would harm, or has harmed, a package that it was not meant to change."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution, normalise

from .availability import stem_of
from .fixes import Fix, names_in
from .installers.tool import read_origins
from .safety.installed import Installed
from .undo.records import list_recorded_files

# How the dry runs of uv and of pip name what they would install.
UV_WOULD_INSTALL = re.compile(r"(?m)^ \+ ([\w.-]+)==")
PIP_WOULD_INSTALL = re.compile(r"(?m)^Would install (\S+-\d.*)")
ACTIONS = "install", "reinstall", "remove"  # those by which a plan names a package


class Baseline:
    """The packages of an environment before a fix, for comparison with those after it."""

    def __init__(self, target: Target) -> None:
        installed = Installed(target)
        self._versions = {name: package.version for name, package in installed.by_name.items()}
        self._unmet = _list_unmet_requirements(installed)
        self._top_level = {name for name in self._versions if not installed.demands(name)}
        # The editable, local and URL installs, which no index can bring back.
        self._origins = read_origins(target)
        self._files = {name: _list_files(installed.by_name[name]) for name in self._origins}
        self._egg_links = _list_egg_links(target)
        self.direct = self._origins.keys() | self._egg_links

    def find_replaced_installs(self, now: Target, named: Collection[str]) -> dict[str, set[str]]:
        """Return the direct installs that are gone though no plan has named them.

        Each comes with its old files and with those of the release that has taken its place.
        """
        origins, installed = read_origins(now), now.distributions.by_name
        return {
            name: self._files[name] | (_list_files(installed[name]) if name in installed else set())
            for name in self._origins.keys() - named
            if origins.get(name) != self._origins[name]
        }

    def find_harm(self, now: Target, watched: Collection[str], done: Sequence[Fix]) -> str:
        """Return which watched package was lost or which requirement was broken, or ""."""
        installed = Installed(now)
        staying = set(map(stem_of, installed.by_name))  # another build of a package counts
        expected = self._top_level.intersection(watched).difference(names_in(done, "remove"))
        lost = {name for name in expected if stem_of(name) not in staying}
        lost |= self._egg_links.difference(_list_egg_links(now), names_in(done, *ACTIONS))
        if lost:
            return f"the installer has removed {', '.join(sorted(lost))}"
        for name, required, text in sorted(_list_unmet_requirements(installed) - self._unmet):
            is_unchanged = installed.by_name[name].version == self._versions.get(name)
            if is_unchanged or required in self._origins:
                return f"{text}, which the fix has broken"
        return ""


def list_newly_broken(
    before: Mapping[str, set[str]], after: Mapping[str, set[str]], excused: Collection[str]
) -> list[str]:
    """Return the packages that no longer import, or that have their first problem.

    Both mappings give the ids of each package's problems. A package is compared with its earlier
    build, such as cupy-cuda13x with cupy-cuda12x. The `excused` problems do not count.
    """
    earlier = {stem_of(name): name for name in before}
    broken = []
    for name, problems in after.items():
        if old := earlier.get(stem_of(name)):
            stops_importing = f"import:{name}" in problems and f"import:{old}" not in before[old]
            if stops_importing or (problems.difference(excused) and not before[old]):
                broken.append(name)
    return broken


def read_dry_run(output: str) -> set[str]:
    """Return the wheels that pip or uv would install."""
    lines = PIP_WOULD_INSTALL.findall(output)
    by_pip = [word.rpartition("-")[0] for line in lines for word in line.split()]
    return set(map(normalise, [*by_pip, *UV_WOULD_INSTALL.findall(output)]))


def _list_egg_links(target: Target) -> set[str]:
    """Return the editable installs that `setup.py develop` has made, which have no .dist-info."""
    names = [name for site in target.distributions.sites for name in target.fs.names(site)]
    return {normalise(Path(name).stem) for name in names if name.endswith(".egg-link")}


def _list_files(package: Distribution) -> set[str]:
    """Return a package's files and its directories of bytecode, which its RECORD may leave out."""
    files = list_recorded_files([Path(package.dist_info, "RECORD")])
    sources = [path for path in files if path.endswith(".py")]
    return files | {os.path.join(os.path.dirname(path), "__pycache__") for path in sources}


def _list_unmet_requirements(installed: Installed) -> set[tuple[str, str, str]]:
    """Return who makes each unmet requirement, which package it names, and its wording."""
    return {
        (demand.needed_by.name, name, str(demand))
        for name in installed.required
        for demand in installed.demands(name)
        if not installed.has(name, demand.specifier)
    }
