"""Joins search and load, and remembers what the process has committed to."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from time import monotonic

from ._catalog import library_of, lookup
from ._load import LinuxLoader, Loader
from ._machine import this_machine
from ._search import ANY, Query, Request, Search
from ._search.candidate import Candidate, Place
from ._search.inventory import Inventory, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from ._catalog import Artifact
    from ._library import Library
    from ._machine import Machine
    from ._records import Found, Trace
    from ._versions import Version

    Plan = list[tuple[Candidate, Query]]

# A program asks for several libraries as it starts. For this many seconds, one look at the disk serves them all.
LOOK_LIFETIME = 1.0
# cuFFTMp exports cuFFT's names, and must call its own.
DEEP_BOUND = ("cufftMp",)

# A fork waits for it, so that no child inherits half a load.
_lock = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Finder:
    """There is one for the process. Tests make their own."""

    def __init__(self, machine: Callable[[], Machine], loader: Loader) -> None:
        self.machine = machine
        self.loader = loader
        self.ask_driver: Callable[[Candidate], Version] = self._ask_driver  # doctor asks in a child instead
        self._configured: dict[str, object] = {}
        self._answers: dict[Artifact, Candidate] = {}
        self._given: list[Candidate] = []
        self._opened: dict[str, Candidate] = {}  # by real path, like the next two
        self._libraries: dict[str, Library] = {}
        self._refused: dict[str, str] = {}
        self._found: dict[object, Candidate] = {}  # by request
        self._warned: set[object] = set()
        self._look: tuple[Inventory, object, float] | None = None

    def configure(self, settings: Mapping[str, object]) -> None:
        from ._settings import PARSERS

        given = {key: PARSERS[key](value, f"configure({key}=)") for key, value in settings.items() if value is not None}
        with _lock:
            self._configured = {key: value for key, value in self._configured.items() if key not in settings} | given
            # What is loaded stays. What was only found is searched for again.
            self._look = None
            self._found = {key: copy for key, copy in self._found.items() if copy.handle}
            self._answers = {row: copy for row, copy in self._answers.items() if copy.handle}
            self._given = [copy for copy in self._given if copy.handle]

    def search(self, inventory: Inventory | None = None) -> Search:
        """What the process has committed to now, with a fresh look at the machine unless one is given."""
        with _lock:
            inventory = inventory or self._look_anew(self.machine(), self._refused)
            inventory.see_process(self.loader.mapped(), self._opened)
            return Search(inventory, dict(self._answers), list(self._given), self.ask_driver)

    def _look_anew(self, machine: Machine, refused: Mapping[str, str]) -> Inventory:
        settings, variables = Settings(machine), machine.our_variables()
        if variables or self._configured:
            from ._settings import apply

            apply(settings, self._configured, variables)
        inventory = Inventory(machine, settings, self.loader.directories(), self.loader.predictable, refused)
        if settings.root:
            from ._search.pins import check_root

            check_root(inventory, *settings.root)
        return inventory

    def explain(self, name: str, kind: str = "library", version: object = None, cuda: object = None) -> Trace:
        from ._search.trace import failure, trace

        artifact, request = lookup(name, kind), _request(version, cuda)
        query = Query(self.search(), artifact, request)
        winner = query.choose()
        if winner is None and artifact in query.search.inventory.settings.pins and request is ANY:
            raise failure(query)
        return trace(query, winner)

    def find(self, name: str, kind: str = "library", version: object = None, cuda: object = None) -> Found:
        artifact, request = lookup(name, kind), _request(version, cuda)
        key = artifact, request.specifier, request.cuda
        with _lock:
            winner = self._found.get(key)
            if winner is None or self._overtaken(winner):
                winner = self._found[key] = self._decide(artifact, request, self._refused, to_load=False)[-1][0]
                if request is ANY:
                    self._commit(winner, request)
            return winner.found()

    def _overtaken(self, found: Candidate) -> bool:
        """Whether another copy has been loaded since, which a load would now have to use."""
        if found.artifact.kind != "library" or found.real in self._opened:
            return False
        windows = self.machine().windows
        names = [os.path.basename(path) for path in self.loader.mapped() if path != found.real]
        return any(library_of(name, windows) is found.artifact for name in names)

    def load(self, name: str, version: object = None, cuda: object = None) -> Library:
        with _lock:
            copy = self.open(name, version, cuda)
            if copy.real not in self._libraries:
                from ._library import Library

                self._libraries[copy.real] = Library(copy.found(), copy.handle, self.loader)
            return self._libraries[copy.real]

    def open(self, name: str, version: object = None, cuda: object = None) -> Candidate:
        """The loaded copy. Each that the loader refuses is left out of a new search."""
        artifact, request = lookup(name), _request(version, cuda)
        key = artifact, request.specifier, request.cuda
        with _lock:
            refused = dict(self._refused)
            while key not in self._found or not self._found[key].handle:
                plan = self._decide(artifact, request, refused, to_load=True)
                try:
                    for candidate, query in plan:
                        self._commit(self._open(candidate, query.search.inventory), request)
                except OSError as error:
                    if candidate.real in refused:  # a loaded copy is not judged again, so it would come back for ever
                        from ._errors import LoadError

                        raise LoadError(f"{artifact.name} cannot be loaded: {candidate.path}: {error}") from None
                    refused[candidate.real], self._look = f"the loader refused it: {error}", None
                else:
                    self._refused = refused  # so that explain() can still say why another copy won
                    self._found[key] = self._opened[candidate.real]
            return self._found[key]

    def _open(self, candidate: Candidate, inventory: Inventory) -> Candidate:
        if candidate.real not in self._opened:
            target = candidate.file if inventory.mapped.get(candidate.file, True) else candidate.soname
            candidate.handle = self.loader.open(target, deep=candidate.artifact.name in DEEP_BOUND)
            self._opened[candidate.real] = candidate
        return self._opened[candidate.real]

    def _decide(self, artifact: Artifact, request: Request, refused: Mapping[str, str], to_load: bool) -> Plan:
        """The answer, after all that must be loaded before it. Only good news is taken from an earlier look."""
        machine, look, self._look = self.machine(), self._look, None
        state = machine.state()
        if look and look[1] == state and monotonic() < look[2]:
            query = Query(self.search(look[0]), artifact, request)
            plan = query.plan(to_load)
            if plan and not query.clashes_in(plan) and all(copy.handle or copy.unchanged() for copy, _ in plan):
                self._look = look
                return self._announce(query, plan, [])
        expiry = monotonic() + LOOK_LIFETIME
        query = Query(self.search(self._look_anew(machine, refused)), artifact, request)
        plan = query.plan(to_load)
        if not plan and to_load and self._last_resort(query):
            query = Query(self.search(query.search.inventory), artifact, request)
            if plan := query.plan(to_load):
                plan[-1][0].place = Place("system-loader", plan[-1][0].place.directory, "loaded by name")
        self._announce(query, plan, query.clashes_in(plan))
        self._look = query.search.inventory, state, expiry
        return plan

    def _last_resort(self, query: Query) -> bool:
        """Let the loader look where we could not predict. Only if we saw no copy, so it opens none that we rejected."""
        artifact, inventory = query.artifact, query.search.inventory
        if "system-loader" not in inventory.order(artifact) or any(isinstance(e, Candidate) for e in query.entries()):
            return False
        return any(map(self.loader.open_by_name, artifact.file_names(inventory.machine.windows)))

    def _announce(self, query: Query, plan: Plan, clashes: list[tuple[Candidate, Candidate | None]]) -> Plan:
        logging = sys.modules.get("logging")
        logger = logging.getLogger("cuda_pathfinder") if logging and hasattr(logging, "getLogger") else None
        if not plan or clashes or query.search.inventory.settings.debug or (logger and logger.isEnabledFor(10)):
            from ._announce import announce

            announce(query, plan[-1][0] if plan else None, clashes, logger, self._warned)
        return plan

    def _commit(self, candidate: Candidate, request: Request) -> None:
        """A caller who names a major speaks for that call alone, and a program that is run binds nobody."""
        artifact = candidate.artifact
        earlier = self._answers.get(artifact)
        if request is ANY and not (earlier and earlier.handle):
            self._answers[artifact] = self._found[artifact, None, ()] = candidate
        if not request.cuda and artifact.kind != "binary" and candidate not in self._given:
            self._given.append(candidate)

    def _ask_driver(self, driver: Candidate) -> Version:
        """For a driver whose file name has no version. cuDriverGetVersion needs no cuInit."""
        from ._driver import reported_release

        try:
            return reported_release(self.loader.symbol(self.loader.open(driver.file), "cuDriverGetVersion"))
        except OSError:
            return ()


def _request(version: object, cuda: object) -> Request:
    if version is None and cuda is None:
        return ANY
    from ._settings import parse_release, parse_specifier

    specifier = None if version is None else parse_specifier(version)
    return Request(specifier, () if cuda is None else parse_release(cuda, "cuda="))


def _platform_loader() -> Loader:
    if sys.platform == "win32":
        from ._load.windows import WindowsLoader

        return WindowsLoader()
    if sys.platform == "linux":
        return LinuxLoader(this_machine().environ.get("LD_LIBRARY_PATH", ""))
    return Loader()


PROCESS = Finder(this_machine, _platform_loader())
