"""Preloads the right copies by path, so that the loader later matches them by soname.

The hooks import this module, and it imports everything that they may need later. None of that uses
a standard module beyond those that Python starts with, apart from `__future__` and `_ctypes`.
"""

from __future__ import annotations

from .. import _process
from .._catalog.consumers import CONSUMERS
from .._finder import debug_logger
from .._model import Probe
from .._system import attempt
from .._target import debug
from .hook import import_own
from .link_directory import split_loader_path
from .loads import covered
from .programs.groups import GroupReader
from .programs.quick_check import DRIVER_NAMES
from .programs.reader import ProgramReader
from .programs.simulation import Simulation, can_work
from .sentences import describe_rescue
from .variants import with_environ, with_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable

    from .._model import Candidate, Requirement
    from .._search import Inventory
    from .._target import Target
    from .programs import Group, Outcome

    # It reads the needs in a process that has some libraries loaded.
    GroupSource = Callable[[Inventory, Collection[str]], Iterable[Group]]


# A search imports these modules lazily, and creating the finder imports more. That must happen now,
# while `import_own` is blocking the program's signals.
for _module in "_gpu.queries", "_load.alias", "_resolve.tiebreak", "_settings", "_target.loader":
    import_own(_module, "_ctypes")
_finder = _process.finder()
_aliases: set[str] = set()


def preload_package(module: str, is_driver_suspect: bool) -> None:
    """Load the libraries that a package of the consumer table will open from C."""
    consumer = next(consumer for consumer in CONSUMERS if consumer.module == module)

    def read_groups(inventory: Inventory, mapped: Collection[str]) -> Iterable[Group]:
        program = ProgramReader(inventory, mapped).read_consumer(consumer, only_core=True)
        if program is None:
            return ()
        covered.update(inventory.target.fs.real(binary.path) for binary in program.binaries)
        if not is_driver_suspect:
            return program.groups
        reader = GroupReader(inventory, mapped)
        guesses = [group for binary in program.binaries for group in reader.guess_driver(binary)]
        return [*guesses, *program.groups]

    _preload(read_groups, has_failed=False)


def preload_binary(name: str, caller: str, has_failed: bool) -> list[Outcome]:
    """Load what the code in the file `caller` needs to open a path or a library name.

    `has_failed` means that the load has just failed, so that even a wheel's copy is examined.
    Return the outcomes that were supplied.
    """

    def read_groups(inventory: Inventory, mapped: Collection[str]) -> Iterable[Group]:
        return GroupReader(inventory, mapped).read_opened(name, caller)

    return _preload(read_groups, has_failed)


def _preload(read_groups: GroupSource, has_failed: bool) -> list[Outcome]:
    # Querying the driver loads it and NVML. That is allowed only once the program needs help.
    target = with_probe(_finder.target(), Probe(answers=_finder.probe.answers))
    with _finder.lock:
        _keep_own_copies(read_groups, target)
        inventory = _finder.inventory(target, check=False)  # A bad pin is not an error here.
        groups = _read_essential(read_groups, inventory)
        planned = _load_groups(inventory, groups, has_failed) if groups else []
        opened = _finder.state.opened
        helped = [one for one in planned if one.copy and one.copy.real_path in opened]
        for outcome in helped:  # Under the lock, no other thread can open a name before its alias.
            _add_alias(outcome.need, outcome.rescue)
    for line in map(describe_rescue, helped):
        debug(line)
        if logger := debug_logger():
            logger.debug("%s", line)
    return helped


def _read_essential(read_groups: GroupSource, inventory: Inventory) -> list[Group]:
    groups = read_groups(inventory, _finder.state.loader.mapped())
    return [group for group in groups if not group.is_backend]


def _load_groups(inventory: Inventory, groups: list[Group], has_failed: bool) -> list[Outcome]:
    """Load what some groups need from us, and return the outcomes that it tried to change."""
    probe = inventory.target.probe
    # Python loads a DLL without searching PATH, so it may miss a copy that seemed fine.
    distrusts_prediction = has_failed and inventory.target.windows
    planned: dict[Outcome, None] = {}

    def plan() -> list[Candidate]:
        resolver = _finder.resolver(inventory)
        simulation = Simulation(resolver, thorough=has_failed, only_usable=True)
        list_picks = (
            simulation.list_all_copies if distrusts_prediction else simulation.list_preloads
        )
        outcomes, picks = [], []
        for group in groups:
            if can_work(group, group_outcomes := simulation.simulate_group(group)):
                outcomes += group_outcomes
                picks += list_picks(group_outcomes)
        if picks and probe.has_open_questions and not probe.ask:
            probe.ask = _finder.probe.ask  # The program needs help, so we may query the driver.
            return plan()
        loaded = [copy.real_path for copy in resolver.process.loaded]
        for outcome in outcomes:
            if outcome.copy:
                covered.add(outcome.copy.real_path)
                is_distrusted = distrusts_prediction and outcome.copy.real_path not in loaded
                if (outcome.rescue or is_distrusted) and outcome.copy in picks:
                    planned[outcome] = None
        return picks

    _finder.state.open_planned(plan, _finder.state.refused)
    return list(planned)


def _keep_own_copies(read_groups: GroupSource, target: Target) -> None:
    """Load the copies that a binary would find by its RUNPATH if our links did not come first.

    `run` plans the links for the installed packages, but a program may load other binaries.
    """
    links, others = split_loader_path(":".join(_finder.state.loader.paths.variable))
    if not links:
        return
    without_links = with_environ(target, {"LD_LIBRARY_PATH": ":".join(others)})
    inventory = _finder.inventory(without_links, check=False)
    simulation = Simulation(_finder.resolver(inventory), thorough=False)

    def is_displaced(outcome: Outcome) -> bool:
        link = target.loader.find(outcome.need.soname, outcome.need.needed_by)
        own = outcome.default if outcome.is_own else None
        return bool(own and link and target.fs.real(link.path) != own.real_path)

    for group in _read_essential(read_groups, inventory):
        displaced = list(filter(is_displaced, simulation.simulate_group(group)))
        for copy in simulation.list_all_copies(displaced):
            attempt(_finder.state.open, copy)


def _add_alias(need: Requirement, copy: Candidate | None) -> None:
    """Make a name that is not a copy's soname, such as libcuda.so, lead to that copy too.

    This serves the driver's names, and any name that Python code opens.
    """
    name = need.soname
    is_served = name in DRIVER_NAMES or not need.needed_by
    if not (copy and name and is_served) or name in (copy.soname, *_aliases):
        return
    _aliases.add(name)
    if error := attempt(_finder.state.loader.add_alias, name, copy.file):
        debug(f"cannot help with {name}: {error}")
