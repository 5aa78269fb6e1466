"""Chooses the files to put on a loader path, for loads that no hook can see.

A loader path loads nothing by itself, so it is safe to guess what C code may open. But it beats
every RUNPATH, so it must not contain a name that would replace a program's own copy.
"""

from __future__ import annotations

import os

from ..._catalog import DRIVER, row
from ..._catalog.build_files import ARTIFACTS
from ..._model import Commitments, Frozen
from ..._resolve import Resolver
from .reader import ProgramReader
from .simulation import Simulation, can_work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..._model import Candidate
    from ..._search import Inventory
    from . import Group, Outcome, Program


class Rescue(Frozen):
    """The files that one group of a program's needs must find on the loader path."""

    program: Program
    group: Group
    outcomes: Sequence[Outcome]  # The outcomes that the files change.
    files: dict[str, str]  # The file for each name that the loader is asked for.


class LinkPlan:
    """Collects the rescues of all the programs that will share one loader path."""

    def __init__(self) -> None:
        self.rescues: list[Rescue] = []
        self._own: set[tuple[str, str]] = set()  # Each name and file that a program finds itself.

    def add(self, inventory: Inventory, program: Program, has_hooks: bool = False) -> None:
        """Add a program. With `has_hooks`, what the hooks will preload is left to them."""
        simulation = Simulation(Resolver(inventory, Commitments()), thorough=True, only_usable=True)
        for group, outcomes in simulation.simulate_program(program):
            for outcome in outcomes:
                if outcome.copy and outcome.is_own:
                    self._own.add((outcome.need.soname, outcome.copy.real_path))
            if program.has_finder or not can_work(group, outcomes):
                continue
            changed = list(filter(_can_be_helped_by_link, outcomes))
            if has_hooks:
                changed = list(filter(group.needs_loader_path, changed))
            if picks := simulation.list_preloads(changed):
                changed = [outcome for outcome in changed if outcome.rescue in picks]
                self.rescues.append(Rescue(program, group, changed, _list_files(inventory, picks)))

    def add_installed(self, inventory: Inventory, has_hooks: bool) -> None:
        """Add every installed package. They are read only if the loader misses some copy."""
        if any(_list_unseen_copies(inventory)):
            for program in ProgramReader(inventory).read_installed(with_guesses=True):
                self.add(inventory, program, has_hooks)

    def list_rescues(self) -> list[Rescue]:
        """Return the rescues that do not replace any program's own copy."""
        return [rescue for rescue in self.rescues if not self.would_displace(rescue.files)]

    def would_displace(self, files: dict[str, str]) -> bool:
        """Return whether a link to one of some files would replace a program's own copy."""
        return any(files.get(name, own) != own for name, own in self._own)

    def list_links(self) -> dict[str, str]:
        """Return the file for each name. Where rescues differ, the first counts."""
        rescues = reversed(self.list_rescues())
        return {name: file for rescue in rescues for name, file in rescue.files.items()}


def _can_be_helped_by_link(outcome: Outcome) -> bool:
    return bool(outcome.rescue) and not (outcome.is_carried or outcome.is_beyond_a_loader_path)


def _list_unseen_copies(inventory: Inventory) -> Iterator[Candidate]:
    """Yield the copies of the toolkit's libraries that the loader would not give by name."""
    target = inventory.target
    for artifact in ARTIFACTS:
        if artifact.kind != "library" or artifact.is_part_of_driver:
            continue
        for copy in inventory.copies(artifact):
            link = target.loader.find(copy.soname, None)
            if not link or target.fs.real(link.path) != copy.real_path:
                yield copy


def _list_files(inventory: Inventory, picks: Sequence[Candidate]) -> dict[str, str]:
    """Return the links for some copies, and for the files that those find through $ORIGIN.

    When a library is loaded through a link, its $ORIGIN is the link's directory.
    """
    files = {copy.soname: copy.real_path for copy in picks}
    for copy in picks:
        if copy.artifact in (DRIVER, row("nvml")):
            files[copy.soname.removesuffix(".1")] = copy.real_path
        if copy.rival:
            files[os.path.basename(copy.rival.path)] = copy.real_path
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
