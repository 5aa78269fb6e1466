"""The links that a command, or this Python's packages, must have on the loader path."""

from __future__ import annotations

import os

from .. import _process
from .._catalog import library_of
from .._model import Probe, Requirement
from .._system import attempt
from .._target import debug
from .._versions import is_older, parse_version
from .link_directory import make_links, split_loader_path
from .programs import Group, Program
from .programs.contents import walk_binaries
from .programs.groups import GroupReader
from .programs.loader_path import LinkPlan, list_unseen_copies
from .programs.reader import ProgramReader
from .sentences import describe_rescue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from .._finder import Finder
    from .._target import Target
    from .commands import ChildCommand


def plan_for_python() -> tuple[dict[str, str], list[str]]:
    """Return the links for this Python's packages, and the other directories that have copies."""
    finder, plan = _process.finder(), LinkPlan()
    inventory = finder.inventory(_make_target(finder, os.environ, "."), check=False)
    plan.add_installed(inventory, has_hooks=True)
    places = {copy.directory for copy in list_unseen_copies(inventory) if not copy.in_wheel}
    return _report_links(plan), sorted(places)


def find_loader_path(command: ChildCommand, finder: Finder | None = None) -> dict[str, str]:
    """Return the variable to set for a command, or {} if it works as it is or we cannot help."""
    finder = finder or _process.finder()
    target = _make_target(finder, command.environ, command.cwd)
    links = _report_links(_plan_for_command(command, finder, target))
    if not links:
        return {}
    name = "PATH" if target.windows else "LD_LIBRARY_PATH"
    directory = None if target.windows else attempt(make_links, links, command.environ)
    if isinstance(directory, str):
        directories = [directory]
    elif command.has_script or command.pythons:
        debug(f"cannot help without links: {directory or 'Windows has none'}")
        return {}
    else:  # this exposes all that lies beside the files, so it is only for a lone program
        directories = list(dict.fromkeys(map(os.path.dirname, links.values())))
    rest = ":".join(split_loader_path(command.environ.get(name, ""))[1])
    return {name: os.pathsep.join(filter(None, [*directories, rest]))}


def _plan_for_command(command: ChildCommand, finder: Finder, target: Target) -> LinkPlan:
    plan, inventory = LinkPlan(), finder.inventory(target.for_native_program(), check=False)
    if not command.appends_to_loader_path and not _may_harm_another_python(command, target):
        reader = ProgramReader(inventory)
        for path in command.natives:
            plan.add(inventory, reader.read_file(path))
        plan.add(inventory, _make_opener(command.sonames))
        if command.drops_hooks:
            for_python = finder.inventory(target, check=False)
            plan.add_installed(for_python, has_hooks=False)
            plan.add(for_python, _make_opener(command.list_python_sonames()))
            for directory in command.source_directories:
                for path in walk_binaries(target.fs, directory):
                    plan.add(for_python, ProgramReader(for_python).read_file(path))
    # Every program of a machine has the same driver, so this is right for any that it may start.
    plan.add(inventory, Program("", GroupReader(inventory, ()).read_driver(None)))
    return plan


def _may_harm_another_python(command: ChildCommand, target: Target) -> bool:
    """Return whether a Python of another environment may start without the means to drop links."""
    own = target.fs.real(os.path.dirname(target.interpreter.executable))
    for path in command.pythons:
        version = parse_version(os.path.basename(target.fs.real(path)).removeprefix("python"))
        lacks_hooks = command.drops_hooks or is_older(version, (3, 10))
        if lacks_hooks and target.fs.real(os.path.dirname(path)) != own:
            return True
    return False


def _make_opener(sonames: Iterable[str]) -> Program:
    """Return a program that may open each of some sonames."""
    groups = []
    for soname in dict.fromkeys(sonames):
        if artifact := library_of(soname, windows=False):
            need = Requirement(artifact, soname=soname, optional=True)
            groups.append(Group([need], is_guess=True))
    return Program("", groups)


def _make_target(finder: Finder, environ: Mapping[str, str], cwd: str) -> Target:
    """Return the Target of a process that starts with some variables, and without our links.

    It puts no question to the driver, which would map that into this process.
    """
    target = finder.target().with_probe(Probe())
    target.fs.is_impatient = True
    _, entries = split_loader_path(environ.get("LD_LIBRARY_PATH", ""))
    library_path = ":".join(os.path.join(cwd, entry) for entry in entries)
    removed: dict[str, str | None] = dict.fromkeys(target.environ)
    return target.with_environ({**removed, **environ, "LD_LIBRARY_PATH": library_path})


def _report_links(plan: LinkPlan) -> dict[str, str]:
    """Return the file for each name, and print a debug line for each rescue."""
    lines = [describe_rescue(each) for rescue in plan.list_rescues() for each in rescue.outcomes]
    for line in dict.fromkeys(lines):
        debug(line)
    return plan.list_links()
