"""Preloads the right copies by path, so that the loader later matches them by soname.

The hooks import this module, and it imports everything that they may need later. None of that uses
a standard module beyond those that Python starts with, apart from `__future__` and `_ctypes`.
"""

from __future__ import annotations

from .. import _process
from .._catalog.consumers import CONSUMERS
from .._finder import debug_logger
from .._model import Binary, Fault, Probe
from .._system import attempt
from .._target import debug
from .._target.filesystem import FileSystem, absolute
from .hook import import_own
from .link_directory import split_loader_path
from .programs.groups import GroupReader
from .programs.quick_check import DRIVER_NAMES
from .programs.reader import ProgramReader
from .programs.simulation import Simulation, can_work
from .sentences import describe_rescue
from .variants import with_environ, with_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .._finder import Finder
    from .._model import Candidate
    from .._search import Inventory
    from .._target import Target
    from .programs import Group, Outcome

    GroupSource = Callable[[Inventory], Iterable[Group]]


class Preloader:
    """Loads the libraries that a program needs. Each method returns the outcomes that it changed.

    `has_failed` means that the load has just failed, so that even a wheel's copy is examined.
    """

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._covered: set[str] = set()  # The real paths of the binaries that are already served.
        self._aliases: set[str] = set()

    def has_covered(self, path: str) -> bool:
        """Return whether the needs of a binary were handled along with an earlier one."""
        return FileSystem().real(absolute(path)) in self._covered

    def preload_package(self, module: str, is_driver_suspect: bool) -> list[Outcome]:
        """Load the libraries that a package of the consumer table will open from C."""
        consumer = next(consumer for consumer in CONSUMERS if consumer.module == module)

        def read_groups(inventory: Inventory) -> Iterable[Group]:
            programs = ProgramReader(inventory, self._finder.state.loader.mapped())
            program = programs.read_consumer(consumer, only_core=True)
            if program is None:
                return ()
            binaries = program.binaries
            self._covered.update(inventory.target.fs.real(binary.path) for binary in binaries)
            if not is_driver_suspect:
                return program.groups
            reader = self._make_group_reader(inventory)
            guesses = [group for binary in binaries for group in reader.guess_driver(binary)]
            return [*guesses, *program.groups]

        return self._preload(read_groups, has_failed=False)

    def preload_file(self, path: str, has_failed: bool) -> list[Outcome]:
        """Load the needs of a binary that is opened by path. The binary is never replaced."""
        path = absolute(path)

        def read_groups(inventory: Inventory) -> Iterable[Group]:
            image = inventory.target.loader.read_binary(path)
            if isinstance(image, Fault):
                return ()
            reader, binary = self._make_group_reader(inventory), Binary(path, image)
            return [*reader.guess_driver(binary), *reader.read_links(binary)]

        return self._preload(read_groups, has_failed)

    def preload_name(self, name: str, caller: str, has_failed: bool) -> list[Outcome]:
        """Load what is needed for the code in the file `caller` to open a library by name."""
        return self._preload(
            lambda inventory: self._make_group_reader(inventory).read_name(name, caller), has_failed
        )

    def _make_group_reader(self, inventory: Inventory) -> GroupReader:
        return GroupReader(inventory, self._finder.state.loader.mapped())

    def _preload(self, read_groups: GroupSource, has_failed: bool) -> list[Outcome]:
        finder = self._finder
        # Querying the driver loads it and NVML. That is allowed only once the program needs help.
        target = with_probe(finder.target(), Probe(answers=finder.probe.answers))
        with finder.lock:
            self._keep_own_copies(read_groups, target)
            inventory = finder.inventory(target, check=False)  # A bad pin is not an error here.
            groups = [group for group in read_groups(inventory) if not group.is_backend]
            planned = self._load_groups(inventory, groups, has_failed) if groups else []
        opened = finder.state.opened
        helped = [
            outcome for outcome in planned if outcome.copy and outcome.copy.real_path in opened
        ]
        for outcome in helped:
            self._add_alias(outcome.need.soname, outcome.rescue)
        for line in map(describe_rescue, helped):
            debug(line)
            if logger := debug_logger():
                logger.debug("%s", line)
        return helped

    def _load_groups(
        self, inventory: Inventory, groups: list[Group], has_failed: bool
    ) -> list[Outcome]:
        """Load what some groups need from us, and return the outcomes that it tried to change."""
        finder, probe = self._finder, inventory.target.probe
        # Python loads a DLL without searching PATH, so it may miss a copy that seemed fine.
        distrusts_prediction = has_failed and inventory.target.windows
        planned: dict[Outcome, None] = {}

        def plan() -> list[Candidate]:
            simulation = Simulation(
                finder.resolver(inventory), thorough=has_failed, only_usable=True
            )
            list_picks = (
                simulation.list_all_copies if distrusts_prediction else simulation.list_preloads
            )
            outcomes, picks = [], []
            for group in groups:
                if can_work(group, group_outcomes := simulation.simulate_group(group)):
                    outcomes += group_outcomes
                    picks += list_picks(group_outcomes)
            if picks and probe.has_open_questions and not probe.ask:
                probe.ask = finder.probe.ask  # The program needs help, so we may query the driver.
                return plan()
            loaded = (
                [copy.real_path for copy in finder.state.list_loaded(inventory)]
                if distrusts_prediction
                else []
            )
            for outcome in outcomes:
                if outcome.copy:
                    self._covered.add(outcome.copy.real_path)
                    is_changed = outcome.rescue or (
                        distrusts_prediction and outcome.copy.real_path not in loaded
                    )
                    if is_changed and outcome.copy in picks:
                        planned[outcome] = None
            return picks

        finder.state.open_planned(plan, finder.state.refused)
        return list(planned)

    def _keep_own_copies(self, read_groups: GroupSource, target: Target) -> None:
        """Load the copies that a binary would find by its RUNPATH if our links did not come first.

        `run` plans the links for the installed packages, but a program may load other binaries.
        """
        finder = self._finder
        links, others = split_loader_path(":".join(finder.state.loader.paths.variable))
        if not links:
            return
        without_links = with_environ(target, {"LD_LIBRARY_PATH": ":".join(others)})
        inventory = finder.inventory(without_links, check=False)
        simulation = Simulation(finder.resolver(inventory), thorough=False)

        def is_displaced(outcome: Outcome) -> bool:
            link = target.loader.find(outcome.need.soname, outcome.need.needed_by)
            own = outcome.default if outcome.is_own else None
            return bool(own and link and target.fs.real(link.path) != own.real_path)

        for group in read_groups(inventory):
            outcomes = [] if group.is_backend else simulation.simulate_group(group)
            for copy in simulation.list_all_copies(list(filter(is_displaced, outcomes))):
                attempt(finder.state.open, copy)

    def _add_alias(self, name: str, copy: Candidate | None) -> None:
        """Make an unversioned name such as libcuda.so lead C code to the good driver too."""
        if not copy or name not in DRIVER_NAMES or name in (copy.soname, *self._aliases):
            return
        self._aliases.add(name)
        if error := attempt(self._finder.state.loader.add_alias, name, copy.file):
            debug(f"cannot help with {name}: {error}")


# A search imports these modules lazily, and creating the finder imports more. That must happen now,
# while `import_own` is blocking the program's signals.
for _module in (
    "_gpu.queries",
    "_load.alias",
    "_resolve.tiebreak",
    "_settings",
    "_target.loader",
    "integrations.metadata",
):
    import_own(_module)
the_preloader: Preloader = Preloader(_process.finder())
