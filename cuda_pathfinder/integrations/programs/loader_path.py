"""Which files to put on a loader path, for what no hook can reach.

A loader path loads nothing, so it can afford a guess at what C code may open. It comes before
every RUNPATH, though, so it gets no name that would take a program's own copy away.
"""

from __future__ import annotations

import os

from ..._catalog import ARTIFACTS, DRIVER, row
from ..._model import Commitments
from ..._resolve import Resolver
from .reader import ProgramReader
from .simulation import Simulation, can_work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..._model import Candidate
    from ..._search import Inventory
    from . import Group, Outcome, Program


class Rescue:
    """A Rescue is the files that one group of a program's needs must find on the loader path."""

    def __init__(
        self, program: Program, group: Group, outcomes: Sequence[Outcome], files: dict[str, str]
    ) -> None:
        self.program = program
        self.group = group
        self.outcomes = outcomes  # those that the files change
        self.files = files  # by the name that the loader is asked for


class LinkPlan:
    """A LinkPlan collects the rescues of all the programs that will share one loader path."""

    def __init__(self) -> None:
        self.rescues: list[Rescue] = []
        self._own: set[tuple[str, str]] = set()  # the names that lead to a program's own files

    def add(self, inventory: Inventory, program: Program, has_hooks: bool = False) -> None:
        """Add a program. With `has_hooks`, what the hooks will preload is left to them."""
        simulation = Simulation(Resolver(inventory, Commitments()), thorough=True, only_usable=True)
        for group, outcomes in simulation.simulate_program(program):
            for each in outcomes:
                if each.copy and each.is_own:
                    self._own.add((each.need.soname, each.copy.real))
            if program.has_finder or not can_work(group, outcomes):
                continue
            changed = [each for each in outcomes if each.rescue and not each.is_carried]
            changed = [each for each in changed if not each.is_beyond_a_loader_path]
            if has_hooks:
                changed = list(filter(group.needs_loader_path, changed))
            if picks := simulation.list_preloads(changed):
                changed = [each for each in changed if each.rescue in picks]
                files = _list_files(inventory, picks)
                self.rescues.append(Rescue(program, group, changed, files))

    def add_installed(self, inventory: Inventory, has_hooks: bool) -> None:
        """Add every installed package. None is read unless there is a copy to rescue with."""
        if any(list_unseen_copies(inventory)):
            for program in ProgramReader(inventory).read_installed(with_guesses=True):
                self.add(inventory, program, has_hooks)

    def list_rescues(self) -> list[Rescue]:
        """Return the rescues that take no program's own copy away."""
        return [each for each in self.rescues if not self.would_displace(each.files)]

    def would_displace(self, files: dict[str, str]) -> bool:
        """Return whether some files, by name, would take the place of a program's own."""
        return any(files.get(name, own) != own for name, own in self._own)

    def list_links(self) -> dict[str, str]:
        """Return the file for each name. Where rescues differ, the first counts."""
        rescues = reversed(self.list_rescues())
        return {name: file for rescue in rescues for name, file in rescue.files.items()}


def list_unseen_copies(inventory: Inventory) -> Iterator[Candidate]:
    """Yield the copies of the toolkit's libraries that the loader would not give by name."""
    target = inventory.target
    for artifact in ARTIFACTS:
        if artifact.kind != "library" or artifact.is_part_of_driver:
            continue
        for copy in inventory.copies(artifact):
            link = target.loader.find(copy.soname, None)
            if not link or target.fs.real(link.path) != copy.real:
                yield copy


def _list_files(inventory: Inventory, picks: Sequence[Candidate]) -> dict[str, str]:
    """Return the file for each name, of some copies and of what they find by their own paths.

    Through a link, a library's $ORIGIN is the link's directory.
    """
    files = {copy.soname: copy.real for copy in picks}
    for copy in picks:
        if copy.artifact in (DRIVER, row("nvml")):
            files[copy.soname.removesuffix(".1")] = copy.real
        for path in _list_companions(inventory, copy):
            files.setdefault(os.path.basename(path), inventory.target.fs.real(path))
    return files


def _list_companions(inventory: Inventory, copy: Candidate) -> Iterator[str]:
    """Yield a library's parts, and the other files of its install that it links to or opens."""
    if copy.artifact.parts:
        parts = inventory.beside(copy, row(copy.artifact.parts))
        yield from (part.file for part in parts if part.directory == copy.directory)
    if not copy.binary:
        return
    _, _, walked = inventory.links.walk(copy.binary)
    yield from (binary.path for binary in walked[1:] if binary.path.startswith(copy.install))
    for soname in (soname for name in copy.artifact.opens for soname in row(name).sonames):
        link = inventory.target.loader.find(soname, copy.binary)
        if link and link.origin.route == "rpath":
            yield link.path
