"""The commands of conda, mamba and micromamba."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.path_lookup import is_on_path

from ..fixes import Fix
from .remarks import REMARKS
from .tool import Command, Tool, list_requirements, python_of

PROGRAMS = ("conda", "mamba", "micromamba")
# conda's shell function is on no PATH, but leaves the name of its program in a variable.
VARIABLES = ("CONDA_EXE", "MAMBA_EXE")
# Each program reads only its own variable, and has its own separator for the list.
PIN_VARIABLES = {"CONDA_PINNED_PACKAGES": "&", "MAMBA_PINNED_PACKAGES": ","}
MAKER_IN_HISTORY = r"(?m)^# cmd: (?:.*?[/\\])?(conda|mamba|micromamba)\b[^/\\ ]* "
REMOVE_ON_WINDOWS = "import shutil, sys; shutil.rmtree(sys.argv[1], True)"


class Conda(Tool):
    """Writes the commands for conda's packages. Outside a conda environment they are comments."""

    name = "conda"
    title = "a conda environment"
    templates: Mapping[str, str] = {
        "install": "{conda} install -y -p {prefix} -c conda-forge",
        "remove": "{conda} remove -y -p {prefix}",
        "reinstall": "{conda} install -y -p {prefix} -c conda-forge --force-reinstall",
        "download": "{conda} create -y -p {prefix} -c conda-forge --download-only --no-deps",
    }

    def handles(self, fix: Fix) -> bool:
        return fix.source == "conda"

    def spell(self, fix: Fix) -> Iterator[Command]:
        # Under a virtual environment, this is the prefix of its base.
        prefix, packages = self.target.distributions.conda_prefix, list_requirements(fix)
        if not prefix:
            yield Command(
                self.fill("conda install -c conda-forge"), packages, REMARKS["only-conda"]
            )
            return
        history = self.target.fs.text(os.path.join(prefix, "conda-meta", "history"))
        makers = re.findall(MAKER_IN_HISTORY, history)[:1]
        program = self._find_program([*makers, *PROGRAMS])
        if fix.action == "reinstall":
            yield from delete_from_cache(self.target, fix)
        # mamba's reinstall fetches nothing, and fails on an empty cache after it has unlinked.
        # People also call it `conda`, so the program that made the environment counts too.
        if fix.action == "reinstall" and "mamba" in " ".join([os.path.basename(program), *makers]):
            scratch = os.path.join(prefix, ".download")
            unused = os.path.join(scratch, "env")  # conda makes none directly under another
            builds = tuple("=".join(build) for build in list_builds(self.target, fix))
            download = self.fill(self.templates["download"], conda=program, prefix=unused)
            yield Command(download, builds or packages)
            yield _delete(self.target, scratch)
        words = self.fill(self.choose_template(fix), conda=program, prefix=prefix)
        # conda would keep a version on its command line for good, and a variable only this once.
        versions = self.target.distributions.conda_versions(prefix)
        held = dict.fromkeys("pytorch" if kept.name == "torch" else kept.name for kept in fix.keeps)
        pins = [f"{name}={versions[name]}" for name in held if name in versions]
        if pins and not self.target.windows:
            variables = [f"{name}={gap.join(pins)}" for name, gap in PIN_VARIABLES.items()]
            words = "env", *variables, *words
        yield Command(words, packages)

    def _find_program(self, names: list[str]) -> str:
        """Return the first of some programs that is at hand, or else the first name."""
        files = [self.target.environ.get(variable, "") for variable in VARIABLES]
        for name in names:
            if is_on_path(self.target, name):
                return name
            for file in filter(self.target.fs.identity, filter(None, files)):
                if os.path.basename(file).removesuffix(".exe") == name:
                    return file
        return names[0]


def delete_from_cache(target: Target, fix: Fix) -> Iterator[Command]:
    """Yield the commands that delete the unpacked copies of some packages from conda's cache.

    An environment's files are hard links to those, so a reinstall would bring the damage back.
    """
    meta = _locate_records(target)
    for build in list_builds(target, fix):
        if directory := _find_unpacked(target, os.path.join(meta, f"{'-'.join(build)}.json")):
            yield _delete(target, directory)


def list_builds(target: Target, fix: Fix) -> list[list[str]]:
    """Return the name, version and build of each installed conda package that a fix names."""
    meta = _locate_records(target)
    builds = [name.removesuffix(".json").rsplit("-", 2) for name in sorted(target.fs.names(meta))]
    return [build for build in builds if any(build[0] == package.name for package in fix.packages)]


def _locate_records(target: Target) -> str:
    return os.path.join(target.distributions.conda_prefix or os.devnull, "conda-meta")


def _delete(target: Target, directory: str) -> Command:
    start = (python_of(target), "-c", REMOVE_ON_WINDOWS) if target.windows else ("rm", "-rf")
    return Command((*start, directory))


def _find_unpacked(target: Target, record: str) -> str:
    """Return the directory that a package was linked from, if it is one that we may delete."""
    try:
        directory = str(json.loads(target.fs.text(record, 0))["extracted_package_dir"])
    except (ValueError, KeyError, TypeError):
        return ""
    is_its_own = f"{os.path.basename(directory)}.json" == os.path.basename(record)
    is_a_package = target.fs.exists(os.path.join(directory, "info", "index.json"))
    is_writable = target.fs.allows(os.path.dirname(directory), os.W_OK)
    is_safe = os.path.isabs(directory) and is_its_own and is_a_package and is_writable
    return directory if is_safe else ""
