"""Preloading: the right copies are loaded first, and the loader then matches them by soname.

The hooks import this module, and with it all that they may come to need. None of that imports more
of the standard library than Python starts with, apart from `__future__` and `_ctypes`.
"""

from __future__ import annotations

from .. import _process
from .._finder import debug_logger
from .._formats.elf import HEADER_SIZE
from .._model import Binary, Fault, Probe
from .._system import attempt
from .._target import debug
from .._target.filesystem import FileSystem, absolute
from .alias import load_alias
from .hook import import_own
from .link_directory import split_loader_path
from .programs.groups import GroupReader
from .programs.quick_check import DRIVER_NAMES
from .programs.reader import ProgramReader
from .programs.simulation import Simulation, can_work
from .sentences import describe_rescue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .._catalog.consumers import Consumer
    from .._finder import Finder
    from .._model import Candidate
    from .._search import Inventory
    from .._target import Target
    from .programs import Group, Outcome

    Ask = Callable[[Inventory], Iterable[Group]]


class Preloader:
    """A Preloader loads what a program needs. Each method returns the outcomes that it changed.

    `failed` says that the loader has just refused, which is worth a closer look.
    """

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._covered: set[str] = set()  # real paths of the binaries that need no second look
        self._aliases: set[str] = set()

    def has_covered(self, path: str) -> bool:
        """Return whether a binary has got what it needs as a part of an earlier one."""
        return FileSystem().real(absolute(path)) in self._covered

    def preload_package(self, consumer: Consumer, is_driver_suspect: bool) -> list[Outcome]:
        """Load what a package of the consumer table will open from C."""

        def ask(inventory: Inventory) -> Iterable[Group]:
            programs = ProgramReader(inventory, self._finder.state.loader.mapped())
            program = programs.read_consumer(consumer, only_core=True)
            if program is None:
                return ()
            self._covered.update(inventory.target.fs.real(each.path) for each in program.binaries)
            if not is_driver_suspect:
                return program.groups
            reader = self._groups(inventory)
            guesses = [group for each in program.binaries for group in reader.guess_driver(each)]
            return [*guesses, *program.groups]

        return self._preload(ask, failed=False)

    def preload_file(self, path: str, failed: bool) -> list[Outcome]:
        """Load what a binary needs that is opened by its path. It is never itself replaced."""
        path = absolute(path)

        def ask(inventory: Inventory) -> Iterable[Group]:
            image = inventory.target.loader.read_binary(path)
            if isinstance(image, Fault):
                return ()
            reader, binary = self._groups(inventory), Binary(path, image)
            return [*reader.guess_driver(binary), *reader.read_links(binary)]

        return self._preload(ask, failed)

    def preload_name(self, name: str, caller: str, failed: bool) -> list[Outcome]:
        """Load what it takes for the code in the file `caller` to open a bare name."""
        return self._preload(
            lambda inventory: self._groups(inventory).read_name(name, caller), failed
        )

    def _groups(self, inventory: Inventory) -> GroupReader:
        return GroupReader(inventory, self._finder.state.loader.mapped())

    def _preload(self, ask: Ask, failed: bool) -> list[Outcome]:
        finder = self._finder
        # Asking maps the driver and NVML, which only a program that needs our help may get.
        target = finder.target().with_probe(Probe(answers=finder.probe.answers))
        with finder.lock:
            self._keep_own_copies(ask, target)
            inventory = finder.inventory(target, check=False)  # a pin of no library pins nothing
            groups = [group for group in ask(inventory) if not group.is_backend]
            planned = self._load_groups(inventory, groups, failed) if groups else []
        helped = [each for each in planned if each.copy and each.copy.real in finder.state.opened]
        for outcome in helped:
            self._add_alias(outcome.need.soname, outcome.rescue)
        for line in map(describe_rescue, helped):
            debug(line)
            if logger := debug_logger():
                logger.debug("%s", line)
        return helped

    def _load_groups(
        self, inventory: Inventory, groups: list[Group], failed: bool
    ) -> list[Outcome]:
        """Load what some groups need from us, and return the outcomes that it tried to change."""
        finder, probe = self._finder, inventory.target.probe
        # Python loads a DLL without a look along PATH, whatever the DLL's own loads would do.
        distrust = failed and inventory.target.windows
        planned: dict[Outcome, None] = {}

        def plan() -> list[Candidate]:
            simulation = Simulation(finder.resolver(inventory), thorough=failed, only_usable=True)
            list_picks = simulation.list_all_copies if distrust else simulation.list_preloads
            outcomes, picks = [], []
            for group in groups:
                if can_work(group, of_group := simulation.simulate_group(group)):
                    outcomes += of_group
                    picks += list_picks(of_group)
            if picks and probe.has_open_questions and not probe.ask:
                probe.ask = finder.probe.ask  # it does need our help, so the driver may be asked
                return plan()
            loaded = [copy.real for copy in finder.state.list_loaded(inventory)] if distrust else []
            for outcome in outcomes:
                if outcome.copy:
                    self._covered.add(outcome.copy.real)
                    is_help = outcome.rescue or (distrust and outcome.copy.real not in loaded)
                    if is_help and outcome.copy in picks:
                        planned[outcome] = None
            return picks

        finder.state.open_planned(plan, finder.state.refused)
        return list(planned)

    def _keep_own_copies(self, ask: Ask, target: Target) -> None:
        """Load the copies that a binary finds by its RUNPATH, where a link of ours would win.

        `run` has made the links for the installed packages, and a program may load others.
        """
        finder = self._finder
        links, others = split_loader_path(":".join(finder.state.loader.paths.variable))
        if not links:
            return
        without_links = target.with_environ({"LD_LIBRARY_PATH": ":".join(others)})
        inventory = finder.inventory(without_links, check=False)
        simulation = Simulation(finder.resolver(inventory), thorough=False)

        def is_displaced(outcome: Outcome) -> bool:
            link = target.loader.find(outcome.need.soname, outcome.need.needed_by)
            own = outcome.default if outcome.is_own else None
            return bool(own and link and target.fs.real(link.path) != own.real)

        for group in ask(inventory):
            outcomes = [] if group.is_backend else simulation.simulate_group(group)
            for copy in simulation.list_all_copies(list(filter(is_displaced, outcomes))):
                attempt(finder.state.open, copy)

    def _add_alias(self, name: str, copy: Candidate | None) -> None:
        """Make C code get a driver's file by its bare name too, if the system allows that."""
        if not copy or name not in DRIVER_NAMES or name in (copy.soname, *self._aliases):
            return
        self._aliases.add(name)
        head = FileSystem().read(copy.file, HEADER_SIZE)
        if error := attempt(load_alias, self._finder.state.loader, name, copy.file, head):
            debug(f"cannot help with {name}: {error}")


# A search imports these only when it comes to need them, and making the finder imports more. That
# must happen now, while the hook holds the program's signals back.
for _name in "_gpu.queries", "_resolve.tiebreak", "_settings", "_target.loader", "_target.metadata":
    import_own(_name)
the_preloader: Preloader = Preloader(_process.finder())
