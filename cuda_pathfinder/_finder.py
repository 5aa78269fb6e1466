"""Joins search and load, and remembers what the process has committed to."""

from __future__ import annotations

import os
import sys
from _thread import RLock

from . import _catalog
from ._errors import CompatibilityWarning, IncompatibleError, LoadError
from ._library import Library
from ._load import Loader
from ._machine import this_machine
from ._search import Query, Search
from ._search.candidate import Candidate, Place
from ._search.inventory import Inventory
from ._settings import PARSERS, Request, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from ._catalog import Artifact
    from ._machine import Machine
    from ._records import Found, Trace
    from ._versions import Version

# cuFFTMp exports cuFFT's names, and must call its own.
DEEP_BOUND = ("cufftMp",)


class Finder:
    """There is one for the process. Tests make their own."""

    def __init__(self, machine: Callable[[], Machine], loader: Loader) -> None:
        self.machine = machine
        self.loader = loader
        self.ask_driver: Callable[[Candidate], Version] = self._ask_driver  # doctor asks in a child instead
        self._lock = RLock()
        self._configured: dict[str, object] = {}
        self._answers: dict[Artifact, Candidate] = {}
        self._given: list[Candidate] = []
        self._opened: dict[str, Candidate] = {}  # by real path, like the next two
        self._libraries: dict[str, Library] = {}
        self._refused: dict[str, str] = {}
        self._found: dict[object, Candidate] = {}  # by request, like the next
        self._loaded: dict[object, Library] = {}
        self._warned: set[object] = set()

    def after_fork(self) -> None:
        """The thread that held the lock does not exist in the child."""
        self._lock = RLock()

    def configure(self, settings: Mapping[str, object]) -> None:
        parsed = {
            key: None if value is None else PARSERS[key](value, f"configure({key}=)") for key, value in settings.items()
        }
        with self._lock:
            self._configured = {key: value for key, value in (self._configured | parsed).items() if value is not None}
            # What is loaded stays. What was only found is searched for again.
            self._found.clear()
            self._answers = {row: copy for row, copy in self._answers.items() if copy.real in self._opened}
            self._given = [copy for copy in self._given if copy.real in self._opened]

    def search(self, refused: Mapping[str, str] | None = None) -> Search:
        """A fresh look at the machine."""
        machine = self.machine()
        with self._lock:
            settings = Settings(machine, self._configured)
            inventory = Inventory(machine, settings, self.loader, dict(self._opened), refused or self._refused)
            return Search(inventory, dict(self._answers), list(self._given), self.ask_driver)

    def explain(self, name: str, kind: str = "library", version: object = None, cuda: object = None) -> Trace:
        from ._search.trace import failure, trace

        artifact, request = _catalog.lookup(name, kind), Request(version, cuda)
        query = Query(self.search(), artifact, request)
        winner = query.choose()
        if winner is None and artifact in query.search.inventory.settings.pins and not request:
            raise failure(query)
        return trace(query, winner)

    def find(self, name: str, kind: str = "library", version: object = None, cuda: object = None) -> Found:
        artifact, request = _catalog.lookup(name, kind), Request(version, cuda)
        key = artifact, request.specifier, request.cuda
        with self._lock:
            winner = self._found.get(key)
            if winner is None or self._overtaken(winner):
                query = Query(self.search(), artifact, request)
                winner = self._settle(query, query.choose())
                self._guard(query, [(winner, query)])
                self._found[key] = winner
                if not request:
                    self._commit(winner, request)
            return winner.found()

    def _overtaken(self, found: Candidate) -> bool:
        """Whether another copy has been loaded since, which a load would now have to use."""
        if found.artifact.kind != "library" or found.real in self._opened:
            return False
        windows = self.machine().windows
        paths = [path for path, _ in self.loader.mapped() if path != found.real]
        return any(_catalog.library_of(os.path.basename(path), windows) is found.artifact for path in paths)

    def load(self, name: str, version: object = None, cuda: object = None) -> Library:
        artifact, request = _catalog.lookup(name), Request(version, cuda)
        key = artifact, request.specifier, request.cuda
        with self._lock:
            if key not in self._loaded:
                winner = self._found[key] = self._load(artifact, request)
                self._loaded[key] = self._libraries[winner.real]
            return self._loaded[key]

    def _load(self, artifact: Artifact, request: Request) -> Candidate:
        refused = dict(self._refused)
        while True:
            query = Query(self.search(refused), artifact, request)
            winner = self._settle(query, query.choose() or self._last_resort(query))
            plan = query.search.load_order(winner, query)
            self._guard(query, plan)
            try:
                for candidate, _ in plan:
                    self._open(candidate, query.search.inventory)
                    self._commit(self._opened[candidate.real], request)
            except OSError as error:
                if candidate.real in refused:  # a loaded copy is not judged again, so it would come back for ever
                    raise LoadError(f"{artifact.name} cannot be loaded: {candidate.path}: {error}") from None
                refused[candidate.real] = f"the loader refused it: {error}"
            else:
                self._refused = refused  # so that explain() can still say why another copy won
                return self._opened[winner.real]

    def _open(self, candidate: Candidate, inventory: Inventory) -> None:
        if candidate.real not in self._opened:
            replaced = not inventory.mapped.get(candidate.file, True)
            target = candidate.soname if replaced else candidate.file
            handle = self.loader.open(target, deep=candidate.artifact.name in DEEP_BOUND)
            self._libraries[candidate.real] = Library(candidate.found(), handle, self.loader)
            self._opened[candidate.real] = candidate

    def _last_resort(self, query: Query) -> Candidate | None:
        """Let the loader look where we could not predict. Only if we saw no copy, so it opens none that we rejected."""
        artifact, inventory = query.artifact, query.search.inventory
        if "system-loader" not in inventory.order(artifact) or any(isinstance(e, Candidate) for e in query.entries()):
            return None
        if not any(
            map(self.loader.open_by_name, artifact.dll_names if inventory.machine.windows else artifact.sonames)
        ):
            return None
        query.search = self.search()
        winner = query.choose()
        if winner:
            winner.place = Place("system-loader", winner.place.directory, "loaded by name")
        return winner

    def _settle(self, query: Query, winner: Candidate | None) -> Candidate:
        """Log the search, and raise if it failed."""
        debug, logging = query.search.inventory.settings.debug, sys.modules.get("logging")
        logger = logging.getLogger("cuda_pathfinder") if logging and hasattr(logging, "getLogger") else None
        if debug or (logger and logger.isEnabledFor(10)):
            from ._search.trace import line, trace

            for step in trace(query, winner).steps:
                if logger:
                    logger.debug("%s: %s", query.artifact.name, line(step))
                if debug and sys.stderr:
                    print(f"cuda_pathfinder: {query.artifact.name}: {line(step)}", file=sys.stderr)
        if winner is None:
            from ._search.trace import failure

            raise failure(query)
        return winner

    def _guard(self, query: Query, plan: list[tuple[Candidate, Query]]) -> None:
        """Warn of each clash once, or raise under `strict`, before anything in the plan is loaded."""
        for index, (candidate, asked) in enumerate(plan):
            for other in asked.clashes(candidate, [earlier for earlier, _ in plan[:index]]):
                import warnings

                from ._search.advice import clash
                from ._search.trace import printable, trace

                key, message, fix = clash(query.search, candidate, other)
                message = printable(message) + (f". To fix it: {fix}" if fix else "")
                if query.search.inventory.settings.policy == "strict":
                    raise IncompatibleError(message, trace(query, plan[-1][0]))
                if key not in self._warned:
                    warnings.warn(message, CompatibilityWarning, stacklevel=_frames_of_ours())
                    self._warned.add(key)

    def _commit(self, candidate: Candidate, request: Request) -> None:
        """A caller who names a major speaks for that call alone, and a program that is run binds nobody."""
        artifact = candidate.artifact
        earlier = self._answers.get(artifact)
        if not request and not (earlier and earlier.real in self._opened):
            self._answers[artifact] = candidate
            self._found[artifact, None, ()] = candidate
        if not request.cuda and artifact.kind != "binary" and candidate not in self._given:
            self._given.append(candidate)

    def _ask_driver(self, driver: Candidate) -> Version:
        """For a driver whose file name has no version. cuDriverGetVersion needs no cuInit."""
        from ._driver import reported_release

        try:
            return reported_release(self.loader.symbol(self.loader.open(driver.file), "cuDriverGetVersion"))
        except OSError:
            return ()


def _frames_of_ours() -> int:
    """The stack level at which a warning names the caller's line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    return level


def _platform_loader() -> Loader:
    if sys.platform == "win32":
        from ._load.windows import WindowsLoader

        return WindowsLoader()
    if sys.platform == "linux":
        from ._load.linux import LinuxLoader

        return LinuxLoader(this_machine().environ.get("LD_LIBRARY_PATH", ""))
    return Loader()


PROCESS = Finder(this_machine, _platform_loader())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: PROCESS.after_fork())
