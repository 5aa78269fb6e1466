"""The commands of pixi, whose projects hold both conda's packages and wheels."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence

from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._versions import parse_version

from ..availability import conda_packages_of
from ..fixes import Fix
from .conda import delete_from_cache, list_builds
from .manifest import Declaration, Section, Table, read_table, settings_of
from .project import ProjectTool
from .remarks import REMARKS
from .tool import Command

WITHOUT_SYSTEM_REQUIREMENTS = 0, 71  # from this version on, each platform declares its CUDA


class Pixi(ProjectTool):
    """Writes `pixi add`, `remove` and `reinstall` commands. A feature counts as a group."""

    name = "pixi"
    title = "a pixi project"
    blocking_variables = "PIXI_FROZEN", "PIXI_LOCKED", "PIXI_NO_INSTALL"
    templates: Mapping[str, str] = {
        "install": "pixi add --manifest-path {manifest}",
        "remove": "pixi remove --manifest-path {manifest}",
        "reinstall": "pixi reinstall --manifest-path {manifest} --environment {environment}",
        "sync": "pixi install --manifest-path {manifest} --environment {environment}",
        "require": "pixi workspace system-requirements add --manifest-path {manifest} cuda {major}",
    }
    section_options: Mapping[str, str] = {"group": "--feature", "extra": "--feature"}

    def is_in_use(self) -> bool:
        fs = self.target.fs
        try:
            record = json.loads(self.prefix and fs.text(f"{self.prefix}/conda-meta/pixi"))
            self.manifest_path = self.values["manifest"] = str(record["manifest_path"])
            self.values["environment"] = str(record["environment_name"]) or "default"
            self._version = parse_version(str(record.get("pixi_version", "")))
        except (ValueError, KeyError, TypeError):
            return False
        return bool(fs.identity(self.manifest_path))  # an image may have only the environment

    def handles(self, fix: Fix) -> bool:
        return bool(fix.packages) and not fix.target

    def spell(self, fix: Fix) -> Iterator[Command]:
        if fix.action == "reinstall":
            yield from self._spell_reinstall(fix)
            return
        if self._lacks_system_requirement(fix):
            yield Command(self.fill(self.templates["require"], major=str(fix.release[0])))
        yield from super().spell(fix)
        if self.values["environment"] != "default":  # `add` and `remove` update only that one
            yield Command(self.fill(self.templates["sync"]), comes_last=True)

    def _spell_reinstall(self, fix: Fix) -> Iterator[Command]:
        if fix.source == "conda":
            yield from delete_from_cache(self.target, fix)
            # This fills the cache again, since `reinstall` unlinks before it fetches.
            specs = [f"--spec={'='.join(build)}" for build in list_builds(self.target, fix)]
            yield Command(("pixi", "exec", "--force-reinstall", *specs, "pixi", "--version"))
        elif not fix.from_cache:
            yield Command(("pixi", "clean", "cache", "--pypi", "--yes"))
        names = tuple(wanted.name for wanted in fix.packages)
        yield Command(self.fill(self.templates["reinstall"]), names)

    def describe_obstacle(self, edits: Sequence[Fix]) -> str:
        obstacle = super().describe_obstacle(edits)
        if obstacle or self._version < WITHOUT_SYSTEM_REQUIREMENTS:
            return obstacle
        majors = [fix.release[0] for fix in edits if self._lacks_system_requirement(fix)]
        return REMARKS["pixi-cuda"].format(max(majors)) if majors else ""

    def _lacks_system_requirement(self, fix: Fix) -> bool:
        """Return whether the manifest does not let pixi take a fix's packages.

        NVIDIA's own need no driver, unless the manifest names one that is too old for them.
        A framework's build for the GPU is only taken where the manifest names one.
        """
        if not fix.release:
            return False
        settings = settings_of(self.load_tables(self.manifest_path), "pixi")
        parts = settings, *settings.get("feature", {}).values()
        declared = [part.get("system-requirements", {}).get("cuda") for part in parts]
        platforms = settings.get("workspace", {}).get("platforms", ())
        declared += [platform.get("cuda") for platform in platforms if isinstance(platform, dict)]
        # A platform may also have cuda = {driver = "12", arch = "8.6"}.
        declared = [cuda.get("driver") if isinstance(cuda, dict) else cuda for cuda in declared]
        if versions := [parse_version(str(cuda)) for cuda in declared if cuda]:
            return max(versions) < fix.release[:1]
        nvidia_names = {
            name for row in ARTIFACTS for name in conda_packages_of(row, fix.release[0])
        }
        return any(package.name not in nvidia_names for package in fix.packages)

    def choose_template(self, fix: Fix) -> str:
        return super().choose_template(fix) + (" --pypi" if fix.source == "pip" else "")

    def load_tables(self, path: str) -> Table:
        root = super().load_tables(path)
        return {"tool": {"pixi": root}} if os.path.basename(path) == "pixi.toml" else root

    def read_own_tables(self, root: Table) -> Iterator[Declaration]:
        settings = settings_of(root, "pixi")
        features = settings.get("feature", {})
        parts = {Section(): settings} | {
            Section("group", name): features[name] for name in features
        }
        for section, part in parts.items():
            for key in "dependencies", "pypi-dependencies":
                yield from read_table(part.get(key, {}), section)
                for platform in part.get("target", {}).values():
                    found = read_table(platform.get(key, {}), section)
                    yield from (declaration._replace(is_plain=False) for declaration in found)
