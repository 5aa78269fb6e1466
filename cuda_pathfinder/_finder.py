"""The finder, which answers a process's requests and keeps its answers consistent.

One reading of the disk serves the answers that follow within `INVENTORY_LIFETIME`. It is dropped
sooner if the variables, `sys.path` or one of its directories change, or if the answer would be a
miss, a conflict or a file that has changed. Nothing is cached on disk.
"""

from __future__ import annotations

import sys
from time import monotonic

from ._catalog import find_library_row, find_row
from ._model import Commitments, Fault, Origin, Probe, Requirement, Settings
from ._resolve import ResolutionContext, Resolver
from ._search import LOADED, Inventory
from ._search.strategies import DEFAULT_ORDER, STAND_IN_ORDER
from ._system import attempt
from ._target.filesystem import SEP, read_current_stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _thread import RLock
    from collections.abc import Callable, Mapping, Sequence
    from logging import Logger

    from ._catalog import Artifact
    from ._errors import PathfinderError
    from ._load import Loader
    from ._model import Candidate, Resolution
    from ._target import Target
    from ._versions import Version

    Request = tuple[Artifact, object, Version, str]  # an artifact, specifier, cuda and soname

# A program asks for several libraries as it starts. They share one inventory for this many seconds.
INVENTORY_LIFETIME = 1.0
BY_NAME = Origin("system-loader", "by-name")


class Finder:
    """Connects the search, the resolver and the system's loader. A process has one Finder."""

    def __init__(
        self,
        make_target: Callable[[Probe], Target],
        loader: Loader,
        search_lock: RLock,
        import_lock: RLock,
    ) -> None:
        self.state: ProcessState = ProcessState(loader)
        self.probe: Probe = Probe(self.state.ask_driver)
        self.is_quiet = False  # whether to leave out the warnings about conflicts
        self.lock = search_lock
        self.import_lock = import_lock
        self._make_target = make_target
        self._configured: dict[str, object] = {}
        self._recent: tuple[Inventory, object, float] | None = None  # with its inputs and expiry
        self._confirmed: dict[Request, object] = {}  # the loader's generation at the last check
        self._warned: set[object] = set()

    def target(self) -> Target:
        """Return a new Target, which has not looked at the disk yet."""
        return self._make_target(self.probe)

    def inventory(self, target: Target | None = None, check: bool = True) -> Inventory:
        """Return the inventory of a Target, by default a new one, under the current settings.

        With `check`, a wrong pin or root raises ConfigError.
        """
        target = target or self.target()
        has_hooks, variables = target.interpreter.has_hooks, target.read_our_variables()
        settings = Settings(STAND_IN_ORDER if has_hooks else DEFAULT_ORDER, has_hooks)
        if not (variables or self._configured):
            return Inventory(target, settings)
        from ._settings import apply_settings, check_pins_and_root

        inventory = Inventory(target, apply_settings(settings, self._configured, variables))
        if check:
            check_pins_and_root(inventory)
        return inventory

    def resolver(
        self, inventory: Inventory | None = None, refused: Mapping[str, Fault] | None = None
    ) -> Resolver:
        """Return a resolver that respects what the process has loaded and returned so far."""
        with self.lock:
            inventory = inventory or self.inventory()
            refused = self.state.refused if refused is None else refused
            return Resolver(inventory, self.state.commitments(inventory, refused))

    def copy_settings(self, other: Finder) -> None:
        """Take over what another finder has been told by `configure`."""
        self._configured = other._configured

    def configure(self, settings: Mapping[str, object]) -> None:
        """Change the settings. Loaded libraries stay, and everything else is searched for again."""
        with self.lock:
            from ._settings import update_configured

            self._configured = update_configured(self._configured, settings)
            self._recent = None
            self.state.forget(lambda copy: True)

    def require(
        self, name: str, kind: str = "library", version: object = None, cuda: object = None
    ) -> Requirement:
        """Turn a caller's arguments into a requirement, or raise if one is not valid."""
        if kind != "library":
            with self.import_lock:
                from ._catalog import build_files  # noqa: F401 (a fork must wait for this import)
        artifact = find_row(name, kind)
        if artifact and version is None and cuda is None:
            return Requirement(artifact)
        with self.import_lock:
            from ._settings import parse_request
        # This may import `packaging` and so `logging`, whose lock must never be taken inside ours.
        return parse_request(name, kind, version, cuda)

    def open(self, name: str, version: object = None, cuda: object = None) -> tuple[Candidate, int]:
        """Load a library, and return the copy and its handle."""
        (copy,) = self.answer([self.require(name, "library", version, cuda)], to_load=True)
        return copy, self.state.handles[copy.real_path]

    def locate(
        self, name: str, kind: str = "library", version: object = None, cuda: object = None
    ) -> Candidate:
        """Return the copy of a component, without loading it."""
        return self.answer([self.require(name, kind, version, cuda)], to_load=False)[0]

    def answer(
        self, needs: list[Requirement], to_load: bool, together: bool = False
    ) -> list[Candidate]:
        """Return a copy for each requirement, or raise.

        `together` chooses one CUDA major for all of them.
        """
        state, requests = self.state, list(map(to_request, needs))
        if all(request in state.loaded for request in requests):
            return [state.loaded[request] for request in requests]
        # A fork waits for the lock of `logging` as well as for ours. To rule out a deadlock, logs
        # and warnings are queued, and go out once our lock is free.
        logger = debug_logger()
        queued: list[Callable[[], None]] = []
        refused = {} if to_load else state.refused  # a load tries again what has failed before
        attempts: list[tuple[Resolver, Resolution]] = []

        def plan() -> Sequence[Candidate]:
            """Return the files to load. This is called again if the loader refuses one."""
            resolver, resolution = self._resolve(needs, refused, together)
            while to_load and not resolution.is_whole and self._load_by_name(resolver, resolution):
                resolver, resolution = self._resolve(needs, refused, together)
            is_logged = logger or resolver.settings.debug
            if not is_logged and not resolution.is_whole:
                self._raise_if_absent(resolver, resolution)
            if is_logged or not resolution.is_trouble_free:
                from ._explain.announce import announce

                announce(resolver, resolution, logger, queued)
            attempts.append((resolver, resolution))
            return resolution.picks if to_load else ()

        try:
            with self.lock:
                if not all(self._is_cached_result_valid(request, to_load) for request in requests):
                    state.open_planned(plan, refused)
                    resolver, resolution = attempts[-1]
                    state.refused |= refused
                    state.commit(resolution, to_load)
                    if resolution.conflicts and not self.is_quiet:
                        from ._explain.announce import warn_of_conflicts

                        queued += warn_of_conflicts(resolver, resolution, to_load, self._warned)
                return [state.answers[request] for request in requests]
        finally:
            for emit in queued:
                emit()

    def _raise_if_absent(self, resolver: Resolver, resolution: Resolution) -> None:
        """Raise a NotFoundError, to be worded later, if the search saw no copy at all."""
        need = next(need for need in resolution.rejections if need not in resolution.answers)
        if resolution.rejections[need] or need.artifact in resolver.settings.pins:
            return
        # The inventory remembers what the search saw. Deciding the release now keeps later imports
        # and variables out of the message, too.
        has_release = not need.artifact.is_part_of_driver
        if has_release and ResolutionContext(resolver, need).release.source == "empty-setting":
            return

        def build_error() -> PathfinderError:
            with self.lock:
                from ._explain.explanation import Explanation

                return Explanation(resolver, need, resolution).build_error()

        from ._errors import NotFoundError

        raise NotFoundError._deferred(build_error)

    def _is_cached_result_valid(self, request: Request, to_load: bool) -> bool:
        """Return whether the earlier answer to a request can be given again.

        A path that was found but not loaded expires when the file changes, or when other code loads
        another copy.
        """
        state = self.state
        copy = state.answers.get(request)
        if copy is None or to_load:
            return request in state.loaded
        if copy.real_path in state.opened:
            return True
        if has_changed(copy):
            return False
        if copy.artifact.kind != "library":
            return True
        generation = state.loader.generation()
        if self._confirmed.get(request) != generation:
            loaded = state.list_loaded(self.inventory())
            if any(
                other.artifact is copy.artifact and other.real_path != copy.real_path
                for other in loaded
            ):
                return False
            self._confirmed[request] = generation
        return True

    def _resolve(
        self, needs: list[Requirement], refused: Mapping[str, Fault], together: bool
    ) -> tuple[Resolver, Resolution]:
        """Resolve the requirements, reusing the recent inventory if that is safe.

        An error or a warning never rests on an old look at the disk: a new inventory is made first.
        """

        def resolve(inventory: Inventory) -> tuple[Resolver, Resolution]:
            resolver = self.resolver(inventory, refused)
            if not together:
                return resolver, resolver.resolve(needs[0])
            from ._resolve.together import resolve_together

            resolution = resolve_together(resolver, needs)
            return resolver.for_release(resolution.release), resolution

        target, recent, self._recent = self.target(), self._recent, None
        inputs = target.inputs()
        if recent and recent[1] == inputs and monotonic() < recent[2] and recent[0].is_current():
            resolver, resolution = resolve(recent[0])
            unopened = [
                copy for copy in resolution.picks if copy.real_path not in self.state.opened
            ]
            if resolution.is_trouble_free and not any(map(has_changed, unopened)):
                self._recent = recent
                return resolver, resolution
        expiry = monotonic() + INVENTORY_LIFETIME
        resolver, resolution = resolve(self.inventory(target))
        if resolution.is_trouble_free:
            self._recent = resolver.inventory, inputs, expiry
        return resolver, resolution

    def _load_by_name(self, resolver: Resolver, resolution: Resolution) -> bool:
        """Ask the system's loader for a library of which we saw no copy, as a last resort.

        The loader may look in places that we cannot predict. Return whether it found one.
        """
        state = self.state
        for need, rejections in resolution.rejections.items():
            artifact = need.artifact
            was_seen = need in resolution.answers or rejections or artifact in state.by_name
            if was_seen or "system-loader" not in resolver.inventory.order(artifact):
                continue
            if any(map(state.loader.open_by_name, _list_names_to_try(resolver, need))):
                state.by_name.add(artifact)
                return True
        return False


class ProcessState:
    """Opens libraries, and remembers them and the answers that callers were given."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.answers: dict[Request, Candidate] = {}  # found or loaded, oldest first
        self.loaded: dict[Request, Candidate] = {}  # these never change, so they need no lock
        self.by_name: set[Artifact] = set()  # the libraries that only the loader's own search found
        # The following are keyed by real path.
        self.opened: dict[str, Candidate] = {}
        self.handles: dict[str, int] = {}
        self.orphans: set[str] = set()  # see Commitments.orphans
        self.refused: dict[str, Fault] = {}  # so that explain() can say why another copy won

    def commitments(self, inventory: Inventory, refused: Mapping[str, Fault]) -> Commitments:
        """Return what a resolver must agree with now."""
        self.forget(has_changed)
        answers, given = {}, []
        for (artifact, specifier, cuda, soname), copy in self.answers.items():
            is_loaded, is_plain = copy.real_path in self.opened, not (specifier or cuda or soname)
            if is_plain and (is_loaded or artifact not in inventory.settings.pins):
                answers[artifact] = copy
            # Later answers must match this copy's major, unless the caller asked for a particular
            # release or soname, or only looked for a version without loading it.
            sets_major = is_plain or (is_loaded and not cuda and not soname)
            if sets_major and artifact.kind != "binary":
                given.append(copy)
        return Commitments(answers, given, self.list_loaded(inventory), self.orphans, refused)

    def list_loaded(self, inventory: Inventory) -> list[Candidate]:
        """Return the catalogue's libraries in the process, whoever has loaded them."""
        ours = {copy.file for copy in self.opened.values()}
        others = []
        for path in self.loader.mapped():
            artifact = find_library_row(path.rpartition(SEP)[2], inventory.target.windows)
            if artifact and path not in ours:
                origin = BY_NAME if artifact in self.by_name else LOADED
                others.append(inventory.read_loaded(artifact, path, self.loader.head(path), origin))
        return [
            *self.opened.values(),
            *(copy for copy in others if copy.real_path not in self.opened),
        ]

    def forget(self, is_stale: Callable[[Candidate], bool]) -> None:
        """Drop the answers that are stale, unless they are loaded."""
        for request, copy in list(self.answers.items()):
            if copy.real_path not in self.opened and is_stale(copy):
                del self.answers[request]

    def open(self, copy: Candidate) -> int:
        """Load a copy and return its handle, or raise OSError."""
        if copy.rival:
            self.loader.add_alias(copy.rival.path.rpartition(SEP)[2], copy.file)
        deep, only_if_loaded = copy.artifact.deep_bound, copy.origin is LOADED
        handle = self.loader.open(copy.file, deep=deep, only_if_loaded=only_if_loaded)
        self.refused.pop(copy.real_path, None)
        self.opened.setdefault(copy.real_path, copy)
        return self.handles.setdefault(copy.real_path, handle)

    def open_planned(
        self, plan: Callable[[], Sequence[Candidate]], refused: dict[str, Fault]
    ) -> Fault | None:
        """Load the copies that `plan()` returns, and plan again if the loader refuses one.

        Each refusal is added to `refused`, so that the next plan can avoid that file. If a plan has
        a refused file all the same, the file's fault is returned.
        """
        while True:
            for copy in plan():
                if copy.real_path in self.opened:
                    continue
                if isinstance(error := attempt(self.open, copy), OSError):
                    break
                if copy.origin is not LOADED:
                    self.orphans.add(copy.real_path)
            else:
                return None
            if copy.real_path in refused:
                return refused[copy.real_path]
            refused[copy.real_path] = Fault("refused", copy.file, str(error))
            self.forget(lambda answer: answer.real_path in refused)

    def commit(self, resolution: Resolution, is_loaded: bool) -> None:
        """Record the answers of a resolution, so that later requests get the same ones."""
        for need, copy in resolution.answers.items():
            request = to_request(need)
            self.answers[request] = self.opened[copy.real_path] if is_loaded else copy
            if is_loaded:
                self.loaded[request] = self.answers[request]
        # A library that was asked for by its soname does not set the process's major.
        if is_loaded and not any(need.soname for need in resolution.answers):
            self.orphans -= {copy.real_path for copy in resolution.picks}

    def ask_driver(self, question: str, libraries: Sequence[Candidate]) -> Sequence[object]:
        """Load some libraries and run a query on the last one. Return () if that fails."""
        from ._gpu.queries import QUESTIONS

        handle = attempt(lambda: [self.open(copy) for copy in libraries][-1])
        if isinstance(handle, OSError):
            return ()
        return self.loader.ask(QUESTIONS[question], handle)


def to_request(need: Requirement) -> Request:
    """Return the key under which the answer to a caller's requirement is kept."""
    return need.artifact, need.specifier, need.cuda, need.soname


def has_changed(copy: Candidate) -> bool:
    """Return whether a copy's file has been rewritten or removed since it was read."""
    return copy.stamp is not None and read_current_stamp(copy.file) != copy.stamp


def _list_names_to_try(resolver: Resolver, need: Requirement) -> list[str]:
    """Return the file names to ask the loader for, with those of the wanted major first."""
    artifact = need.artifact
    if need.soname:
        return [need.soname]
    names = artifact.file_names(resolver.target.windows)
    if artifact.is_part_of_driver:
        return names
    major = ResolutionContext(resolver, need).release.cuda[:1]
    fitting = [name for name in names if artifact.read_major_from(name) in (None, *major)]
    return fitting if need.cuda else list(dict.fromkeys(fitting + names))


def debug_logger() -> Logger | None:
    """Return our logger, if the program uses `logging` and wants the steps of a search."""
    logging = sys.modules.get("logging")
    if not hasattr(logging, "getLogger"):
        return None
    logger: Logger = logging.getLogger("cuda_pathfinder")  # type: ignore[union-attr]
    return logger if logger.isEnabledFor(10) else None  # 10 is logging.DEBUG
