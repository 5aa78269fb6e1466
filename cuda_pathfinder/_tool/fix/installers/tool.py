"""The base class of the programs that install packages, and the commands that they write."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.metadata import metadata_of

from ..fixes import Fix, Wanted


class Command(NamedTuple):
    """A program with its options, and the requirements that follow them."""

    words: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    remark: str = ""  # why it is printed as a comment, and not to be run as it is
    for_the_shell: str = ""  # replaces `words` for a command that changes the shell itself
    unset: tuple[str, ...] = ()  # variables of the user's that this command must not see
    has_dry_run: bool = False  # with --dry-run, it lists the wheels that it would install
    comes_last: bool = False  # it is run once, after the last command that calls for it


class Tool:
    """A program that installs packages, as it applies to one environment.

    A subclass gives its commands in `templates`, by the action of a fix. The packages follow a
    template, and each word in braces is replaced from `values`. A tool may also have a template for
    these kinds of reinstall: "target" for a `--target` directory, "unrecorded" for a package that
    has no RECORD, and "cached" where the installer's cached copy is known to be whole.
    """

    name: str  # for programs to read
    title: str  # what a report calls the environment
    templates: Mapping[str, str]
    has_dry_run = False

    def __init__(self, target: Target) -> None:
        self.target = target
        self.prefix = next(iter(target.interpreter.prefixes), "")
        self.values = {"python": python_of(target), "prefix": self.prefix}

    def is_in_use(self) -> bool:
        """Return whether this tool manages the environment, or can install into it."""
        return True

    def handles(self, fix: Fix) -> bool:
        """Return whether the tool can install, remove or reinstall what a fix names."""
        return fix.source == "pip"

    def spell(self, fix: Fix) -> Iterator[Command]:
        """Yield the commands for a fix that the tool handles."""
        words = self.fill(self.choose_template(fix), target=fix.target)
        # An index's page for one package offers no other, and with a version such as 2.9.0+cu128
        # no mirror has a match. So the user's own indexes serve all the rest.
        pages = [f"{wanted.index}/{wanted.name}/" for wanted in fix.packages if wanted.index]
        for page in dict.fromkeys(pages):
            words += "--find-links", page
        has_dry_run = self.has_dry_run and fix.action != "remove"
        yield Command(words, list_requirements(fix, *fix.keeps), has_dry_run=has_dry_run)

    def choose_template(self, fix: Fix) -> str:
        """Return the template of the command that makes a fix."""
        kinds = {"target": fix.target, "unrecorded": fix.unrecorded, "cached": fix.from_cache}
        special = (kind for kind in kinds if kinds[kind] and kind in self.templates)
        return self.templates[next(special, fix.action)]

    def fill(self, template: str, **more_values: str) -> tuple[str, ...]:
        """Return the words of a template, filled in."""
        return tuple(word.format_map(self.values | more_values) for word in template.split())

    def read_venv_configuration(self) -> str:
        """Return the text of the environment's pyvenv.cfg, or ""."""
        return self.prefix and self.target.fs.text(os.path.join(self.prefix, "pyvenv.cfg"))

    def is_virtual(self) -> bool:
        """Return whether the environment is a virtual or a conda one, and not the system's."""
        is_condas = self.prefix == self.target.distributions.conda_prefix
        return is_condas or bool(self.read_venv_configuration())

    def is_the_prefix(self, directory: str) -> bool:
        """Return whether a directory is the environment's own, by whatever name."""
        return self.target.fs.identity(directory) == self.target.fs.identity(self.prefix)

    def has_module(self, name: str) -> bool:
        """Return whether the environment has a top-level package."""
        return any(name in self.target.fs.names(site) for site in self.target.distributions.sites)


def python_of(target: Target) -> str:
    """Return the word that starts the environment's Python in a command."""
    return target.interpreter.executable or "python"


def read_origin(target: Target, package: Distribution) -> dict[str, Any]:
    """Return the direct_url.json (PEP 610) of an editable, local or URL install, or else {}."""
    metadata = metadata_of(target)
    with suppress(ValueError, TypeError):
        if not metadata.is_from_conda(package):  # which names the directory it was built in
            return dict(json.loads(metadata.read(package, "direct_url.json")))
    return {}


def read_origins(target: Target) -> dict[str, dict[str, Any]]:
    """Return the origin of each install that no index can bring back, by the package's name."""
    installed = target.distributions.by_name
    return {name: origin for name in installed if (origin := read_origin(target, installed[name]))}


def start_module(target: Target, module: str) -> tuple[str, ...]:
    """Return the words that run a module of `_tool.fix`, in a Python that has this package."""
    ours = target.interpreter.examined_from
    python = ours.command() if ours else python_of(target)
    return python, "-m", f"cuda_pathfinder._tool.fix.{module}"


def name_index(url: str) -> str:
    """Return the name for one of PyTorch's indexes in a manifest, such as pytorch-cu126."""
    return f"pytorch-{os.path.basename(url)}"


def list_packages(fix: Fix) -> tuple[Wanted, ...]:
    """Return the packages of a fix, with the one that selects its CUDA release if it has one."""
    selector = [Wanted("cuda-version", f"={format_version(fix.release)}")] if fix.release else []
    return (*fix.packages, *selector)


def list_requirements(fix: Fix, *others: Wanted) -> tuple[str, ...]:
    """Return the packages of a fix, and then some others, as text."""
    return tuple(map(str, (*list_packages(fix), *others)))
