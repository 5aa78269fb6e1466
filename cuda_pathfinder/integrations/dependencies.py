"""Predicts and loads the CUDA libraries of a package or a binary that the user has named."""

from __future__ import annotations

import os

from .._errors import LoadError, PathfinderError, UnknownNameError
from .._explain.copies import make_printable
from .._explain.explanation import Explanation
from .._explain.sentences import describe_fault
from .._finder import Finder
from .._library import Library, Results
from .._model import Candidate, Commitments, replace
from .._resolve import Resolver
from .._search import Inventory
from .._versions import is_different
from .programs import Group, Outcome, Program
from .programs.linkage import is_bundled
from .programs.reader import ProgramReader
from .programs.simulation import Simulation, can_work
from .sentences import describe_default, owner_name, wanted_name
from .variants import for_native_program

PackageOrPath = str | os.PathLike[str]


class Forecast:
    """Predicts which libraries the loader would give an installed package or a binary."""

    def __init__(self, finder: Finder, name: PackageOrPath) -> None:
        target = finder.target()
        self.inventory: Inventory = finder.inventory(target)
        self.program: Program = _read_program(self.inventory, name)
        resolver = finder.resolver(self.inventory)
        self.resolver: Resolver = resolver
        if self.program.is_native:
            self.inventory = Inventory(for_native_program(target), self.inventory.settings)
            self.program = ProgramReader(self.inventory).read_file(self.program.name)
            resolver = Resolver(self.inventory, Commitments())
        self.simulation: Simulation = Simulation(resolver, thorough=True)
        self.groups: list[tuple[Group, list[Outcome]]] = self.simulation.simulate_program(
            self.program
        )


def _read_program(inventory: Inventory, target: PackageOrPath) -> Program:
    if not isinstance(target, (str, os.PathLike)):
        raise UnknownNameError(f"{target!r} is neither the name of a package nor a path")
    text, programs = os.fsdecode(target), ProgramReader(inventory)
    is_path = not isinstance(target, str) or "/" in text or os.sep in text
    if not is_path and (program := programs.read_package(text)):
        return program
    path, fs = os.path.expanduser(text), inventory.target.fs
    if not (fs.has_entry(path) if is_path else fs.is_file(path)):
        what = "no such file" if is_path else "no such package is installed, and it is no file"
        raise UnknownNameError(make_printable(f"{text}: {what}"))
    program = programs.read_file(path)
    if not program.binaries:
        reason = describe_fault(program.skipped[0])
        raise LoadError(make_printable(f"{text} cannot be read: {reason}"))
    return program


def load_dependencies(results: Results, name: PackageOrPath) -> tuple[Library, ...]:
    """Load what a package or a binary needs, and return it in load order."""
    finder, picks = results.finder, list[Candidate]()

    def plan() -> list[Candidate]:
        forecast = Forecast(finder, name)
        copies = forecast.simulation.list_all_copies(_select_wanted(finder, forecast))
        # A bundled copy may depend on its package's RPATH, so the package must load it itself.
        picks[:] = [copy for copy in copies if not is_bundled(forecast.inventory.target, copy)]
        return picks

    with finder.lock:
        if fault := finder.state.open_planned(plan, finder.state.refused):
            raise LoadError(make_printable(f"{fault.file} cannot be used: {describe_fault(fault)}"))
    return tuple(results.library(copy) for copy in picks if copy.artifact.is_public)


def _select_wanted(finder: Finder, forecast: Forecast) -> list[Outcome]:
    """Return the outcomes to load. Optional backends are left out, as are alternative names."""
    program = forecast.program
    wanted: list[Outcome] = []
    for group, outcomes in forecast.groups:
        if group.is_guess:
            named = outcomes[0]
            is_new = all(other.need.artifact is not named.need.artifact for other in wanted)
            if named.copy and is_new and not is_different(group.cuda, program.cuda):
                wanted += outcomes
        elif not group.is_backend:
            _check_needs(finder, program, outcomes)
            if can_work(group, outcomes):
                wanted += outcomes
    return wanted


def _check_needs(finder: Finder, program: Program, outcomes: list[Outcome]) -> None:
    """Raise for the first need that cannot be met, with the trace and the advice of its search."""
    for outcome in outcomes:
        if outcome.copy or outcome.need.optional:
            continue
        through = f" through {owner_name(outcome)}" if owner_name(outcome) else ""
        needs = make_printable(f"{program.name} needs {wanted_name(outcome)}{through}")
        explanation = Explanation(finder.resolver(), replace(outcome.need, needed_by=None))
        error: PathfinderError
        if explanation.winner:  # There is a sound copy, but this program cannot use it.
            error = LoadError(make_printable(describe_default(outcome)), explanation.trace())
        else:
            error = explanation.build_error()
        raise type(error)(f"{needs}: {error}", error.trace)
