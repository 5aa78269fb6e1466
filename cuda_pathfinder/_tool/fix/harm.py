"""Finds out whether a fix would harm, or has harmed, a package that it was not meant to change."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution, normalise
from cuda_pathfinder.integrations.metadata import metadata_of

from .availability import stem_of
from .safety.installed import Installed
from .undo.records import list_recorded_files

# How the dry runs of uv and of pip name what they would install.
UV_WOULD_INSTALL = re.compile(r"(?m)^ \+ ([\w.-]+)==(\S+)")
PIP_WOULD_INSTALL = re.compile(r"(?m)^Would install (\S+-\d.*)")


class Baseline:
    """The packages of an environment before a fix, for comparison with those after it."""

    def __init__(self, target: Target) -> None:
        installed = Installed(target)
        self._versions = {name: package.version for name, package in installed.by_name.items()}
        self._unmet = _list_unmet_requirements(installed)
        self._top_level = {name for name in self._versions if not installed.demands(name)}
        origins = {
            name: _read_origin(target, package) for name, package in installed.by_name.items()
        }
        # The editable, local and URL installs, which no index can bring back.
        self._direct = {
            name: (origin, _list_files(installed.by_name[name]))
            for name, origin in origins.items()
            if origin
        }

    def find_harm_in_dry_run(
        self, target: Target, planned: Mapping[str, str], named: Collection[str], gone: list[str]
    ) -> str:
        """Return why the versions that the installer has planned must not be installed, or ""."""
        if direct := sorted((self._direct.keys() & planned.keys()).difference(named)):
            return f"the installer would replace your editable, local or URL install of {direct[0]}"
        if broken := Installed(target).find_broken_by(planned, gone):
            name = broken.requirement.name
            return f"the installer would install {name} {planned[name]}, but {broken}"
        return ""

    def find_replaced_installs(self, now: Target, named: Collection[str]) -> dict[str, set[str]]:
        """Return the direct installs that are gone though no plan has named them.

        Each comes with its old files and with those of the release that has taken its place.
        """
        replaced = {}
        for name in self._direct.keys() - named:
            (origin, files), current = self._direct[name], now.distributions.by_name.get(name)
            if not current or _read_origin(now, current) != origin:
                replaced[name] = files | _list_files(current) if current else files
        return replaced

    def find_harm(self, now: Target, watched: Collection[str], removed: Iterable[str]) -> str:
        """Return which watched package was lost or which requirement was broken, or ""."""
        installed = Installed(now)
        staying = set(map(stem_of, installed.by_name))  # another build of a package counts
        lost = [name for name in self._top_level.difference(removed) if name in watched]
        if lost := sorted(name for name in lost if stem_of(name) not in staying):
            return f"the installer has removed {', '.join(lost)}"
        for name, required, text in sorted(_list_unmet_requirements(installed) - self._unmet):
            is_unchanged = installed.by_name[name].version == self._versions.get(name)
            if is_unchanged or required in self._direct:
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


def read_dry_run(output: str) -> dict[str, str]:
    """Return the version of each wheel that pip or uv would install. Other tools keep a lock."""
    pairs = UV_WOULD_INSTALL.findall(output)
    for line in PIP_WOULD_INSTALL.findall(output):
        pairs += [word.rpartition("-")[::2] for word in line.split()]
    return {normalise(name): version for name, version in pairs}


def _read_origin(target: Target, package: Distribution) -> tuple[str, bool] | None:
    """Return the URL of a direct install and whether it is editable, or None for any other."""
    if metadata_of(target).is_from_conda(package):  # which names the directory it was built in
        return None
    try:
        url = json.loads(metadata_of(target).read(package, "direct_url.json"))["url"]
    except (ValueError, KeyError, TypeError):
        return None
    return url, metadata_of(target).is_editable(package)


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
