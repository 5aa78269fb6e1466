"""Joins search and load, and remembers what the process has committed to."""

from __future__ import annotations

import os
import sys
from time import monotonic

from ._catalog import library_of, lookup
from ._load import LinuxLoader, Loader
from ._machine import this_machine
from ._search import ANY, Query, Request, Search
from ._search.candidate import Place
from ._search.inventory import Inventory, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _thread import RLock
    from collections.abc import Callable, Mapping
    from logging import Logger

    from ._catalog import Artifact
    from ._library import Library
    from ._machine import Machine
    from ._records import Found, Trace
    from ._search import Clashes, Plan
    from ._search.candidate import Candidate
    from ._versions import Version

# A program asks for several libraries as it starts. For this many seconds, one look at the disk serves them all.
LOOK_LIFETIME = 1.0
# cuFFTMp exports cuFFT's names, and must call its own.
DEEP_BOUND = ("cufftMp",)


class Finder:
    """There is one for the process. Tests make their own."""

    def __init__(self, machine: Callable[[], Machine], loader: Loader, lock: RLock) -> None:
        self.machine = machine
        self.loader = loader
        self.ask_driver: Callable[[Candidate], Version] = (
            self._ask_driver
        )  # doctor asks in a child instead
        self._lock = lock
        self._configured: dict[str, object] = {}
        self._answers: dict[
            tuple[Artifact, object, Version], Candidate
        ] = {}  # by what was asked, oldest first
        self._opened: dict[str, Candidate] = {}  # by real path, like the next two
        self._libraries: dict[str, Library] = {}
        self._refused: dict[str, str] = {}  # so that explain() can still say why another copy won
        self._warned: set[object] = set()
        self._look: tuple[Inventory, object, float] | None = None

    def configure(self, settings: Mapping[str, object]) -> None:
        with self._lock:
            from ._settings import PARSERS

            kept = {key: value for key, value in self._configured.items() if key not in settings}
            given = {key: value for key, value in settings.items() if value is not None}
            self._configured = kept | {
                key: PARSERS[key](value, f"configure({key}=)") for key, value in given.items()
            }
            # What is loaded stays. What was only found is searched for again.
            self._answers, self._look = (
                {key: copy for key, copy in self._answers.items() if copy.handle},
                None,
            )

    def look(
        self, machine: Machine, loader_path: list[str], refused: Mapping[str, str]
    ) -> Inventory:
        settings, variables = Settings(machine), machine.our_variables()
        if variables or self._configured:
            from ._settings import apply

            apply(settings, self._configured, variables)
        inventory = Inventory(machine, settings, loader_path, self.loader.predictable, refused)
        if settings.root:
            from ._search.pins import check_root

            check_root(inventory, *settings.root)
        return inventory

    def search(self, inventory: Inventory | None = None) -> Search:
        """What the process has committed to now, with a fresh look at the machine unless one is given."""
        with self._lock:
            inventory = inventory or self.look(
                self.machine(), self.loader.directories(), self._refused
            )
            inventory.see_process(self.loader.mapped(), self._opened)
            self._answers = {
                key: copy for key, copy in self._answers.items() if copy.handle or copy.unchanged()
            }
            plain = {
                row: copy
                for (row, version, cuda), copy in self._answers.items()
                if version is None and not cuda
            }
            # A find with a request binds nobody, nor does a program.
            given = [
                copy
                for (row, version, cuda), copy in self._answers.items()
                if not cuda and (version is None or copy.handle) and row.kind != "binary"
            ]
            return Search(inventory, plain, given, self.ask_driver)

    def explain(
        self, name: str, kind: str = "library", version: object = None, cuda: object = None
    ) -> Trace:
        request = self._request(version, cuda)
        with self._lock:
            from ._announce import explain

            return explain(Query(self.search(), lookup(name, kind), request))

    def find(
        self, name: str, kind: str = "library", version: object = None, cuda: object = None
    ) -> Found:
        copy = self._answer(name, kind, version, cuda, to_load=False)
        with self._lock:
            return copy.found()

    def open(self, name: str, version: object = None, cuda: object = None) -> Candidate:
        return self._answer(name, "library", version, cuda, to_load=True)

    def load(self, name: str, version: object = None, cuda: object = None) -> Library:
        copy = self.open(name, version, cuda)
        with self._lock:
            if copy.real not in self._libraries:
                from ._library import Library

                self._libraries[copy.real] = Library(copy.found(), copy.handle, self.loader)
            return self._libraries[copy.real]

    def _answer(
        self, name: str, kind: str, version: object, cuda: object, to_load: bool
    ) -> Candidate:
        # `logging` has a lock of its own that a fork waits for, so logs and warnings go out when ours is free.
        logger, request = _logger(), self._request(version, cuda)
        afterwards: list[Callable[[], None]] = []
        try:
            with self._lock:
                artifact = lookup(name, kind)
                key = artifact, request.specifier, request.cuda
                refused = (
                    {} if to_load else self._refused
                )  # a load tries again what the loader once refused
                while not self._stands(self._answers.get(key), to_load):
                    query, plan, clashes = self._decide(artifact, request, refused, to_load)
                    if not plan or clashes or logger or query.search.inventory.settings.debug:
                        from ._announce import announce

                        announce(query, plan, clashes, logger, afterwards)
                    if to_load and not self._open_all(plan, refused):
                        self._answers.pop(key, None)
                        continue
                    self._answers[key] = (
                        self._opened.get(plan[-1][0].real, plan[-1][0]) if to_load else plan[-1][0]
                    )
                    if clashes:
                        from ._announce import warnings_of

                        afterwards += warnings_of(query, clashes, self._warned)
                    break
                return self._answers[key]
        finally:
            for say in afterwards:
                say()

    def _request(self, version: object, cuda: object) -> Request:
        if version is None and cuda is None:
            return ANY
        with self._lock:
            from ._settings import parse_release, parse_specifier
        specifier = (
            None if version is None else parse_specifier(version)
        )  # `packaging` uses `logging` as it is imported
        return Request(specifier, () if cuda is None else parse_release(cuda, "cuda="))

    def _stands(self, answer: Candidate | None, to_load: bool) -> bool:
        """A copy that was only found is overtaken by a change of its file, or by a load of another copy."""
        if answer is None or answer.handle or to_load:
            return bool(answer and answer.handle)
        if answer.artifact.kind == "library" and answer.real not in self._opened:
            names = [os.path.basename(path) for path in self.loader.mapped() if path != answer.real]
            windows = self.machine().windows
            if any(library_of(name, windows) is answer.artifact for name in names):
                return False
        return answer.unchanged()

    def _decide(
        self, artifact: Artifact, request: Request, refused: Mapping[str, str], to_load: bool
    ) -> tuple[Query, Plan, Clashes]:
        """Only good news is taken from an earlier look."""
        machine, look, self._look = self.machine(), self._look, None
        state = machine.state()
        if look and look[1] == state and monotonic() < look[2]:
            query = Query(self.search(look[0]), artifact, request)
            plan = query.plan(to_load)
            if (
                plan
                and not query.clashes_in(plan)
                and all(copy.handle or copy.unchanged() for copy, _ in plan)
            ):
                self._look = look
                return query, plan, []
        expiry, inventory = (
            monotonic() + LOOK_LIFETIME,
            self.look(machine, self.loader.directories(), refused),
        )
        query = Query(self.search(inventory), artifact, request)
        plan = query.plan(to_load)
        if not plan and to_load and any(map(self.loader.open_by_name, query.last_resort())):
            query = Query(self.search(inventory), artifact, request)
            if plan := query.plan(to_load):
                plan[-1][0].place = Place(
                    "system-loader", plan[-1][0].place.directory, "loaded by name"
                )
        clashes = query.clashes_in(plan)
        if plan and not clashes:
            self._look = inventory, state, expiry
        return query, plan, clashes

    def _open_all(self, plan: Plan, refused: dict[str, str]) -> bool:
        """False if the loader refuses a file, which is then noted for the next search."""
        for copy, query in plan:
            if copy.real in self._opened:
                continue
            replaced = not query.search.inventory.mapped.get(copy.file, True)
            try:
                target, deep = (
                    copy.soname if replaced else copy.file,
                    copy.artifact.name in DEEP_BOUND,
                )
                copy.handle = self.loader.open(target, deep=deep, only_if_loaded=replaced)
            except OSError as error:
                if (
                    copy.real in refused
                ):  # a loaded copy is not judged again, so it would come back for ever
                    from ._errors import LoadError

                    raise LoadError(
                        f"{plan[-1][0].artifact.name} cannot be loaded: {copy.path}: {error}"
                    ) from None
                refused[copy.real], self._look = f"the loader refused it: {error}", None
                return False
            self._refused.pop(copy.real, None)
            self._opened[copy.real], copy.orphan = copy, copy.place.found_via != "already-loaded"
        for copy, _ in plan:
            self._opened[copy.real].orphan = False
        self._refused |= refused
        return True

    def _ask_driver(self, driver: Candidate) -> Version:
        """For a driver whose file name does not tell. cuDriverGetVersion needs no cuInit."""
        from ._driver import reported_release

        try:
            driver.handle = self.loader.open(driver.file)
        except OSError:
            return ()
        self._opened.setdefault(driver.real, driver)
        return reported_release(self.loader.symbol(driver.handle, "cuDriverGetVersion"))


def _logger() -> Logger | None:
    """Ours, if the program uses `logging` and wants its steps."""
    logging = sys.modules.get("logging")
    logger = (
        logging.getLogger("cuda_pathfinder") if logging and hasattr(logging, "getLogger") else None
    )
    return logger if logger and logger.isEnabledFor(10) else None


def for_this_process(lock: RLock) -> Finder:
    if sys.platform == "win32":
        from ._load.windows import WindowsLoader

        return Finder(this_machine, WindowsLoader(), lock)
    library_path = this_machine().environ.get("LD_LIBRARY_PATH", "")
    return Finder(
        this_machine, LinuxLoader(library_path) if sys.platform == "linux" else Loader(), lock
    )
