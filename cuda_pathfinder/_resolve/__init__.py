"""The resolver, which chooses among the copies that the search finds. It does no I/O itself."""

from __future__ import annotations

from .._catalog import LANDMARKS, LIBRARIES, LINKER, RUNTIME_HEADERS, row
from .._catalog.packages import MAJORS, OLDEST_DRIVER
from .._model import (
    Conflict,
    Fault,
    Origin,
    Release,
    Requirement,
    Resolution,
    cached,
    cached_property,
)
from . import rules
from .major import can_set_major, decide_major
from .rules import find_conflicts, is_too_old_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from .._catalog import Artifact
    from .._model import Candidate, Commitments, Hardware, Rejection, Settings
    from .._search import Inventory
    from .._target import Target
    from .._types import FaultCode
    from .._versions import Version
    from .rules import Rule

    Rejections = list[tuple[Candidate, Rejection]]

PICKLED = Origin("pin", "pickle")


class Resolver:
    """Gives each requirement, and each of its dependencies, the best copy under the rules."""

    def __init__(
        self, inventory: Inventory, process: Commitments, release: Release | None = None
    ) -> None:
        self.inventory = inventory
        self.target: Target = inventory.target
        self.settings: Settings = inventory.settings
        self.process = process
        self.in_use: list[Candidate] = [*process.given, *process.loaded]
        self._release = release
        # A library that is loaded has all of its dependencies, so they are not checked again.
        self._faults: dict[str, Fault | None] = {
            copy.file: copy.fault or process.refused.get(copy.real_path) for copy in process.loaded
        }

    def for_release(self, release: Release | None) -> Resolver:
        """Return a resolver for the same process that aims at another release."""
        resolver = Resolver(self.inventory, self.process, release)
        resolver._faults = self._faults
        return resolver

    @property
    def release(self) -> Release:
        """Return the CUDA release of the process, which is decided when a rule first asks."""
        if self._release is None:
            self._release = decide_major(self)
        return self._release

    @cached_property
    def hardware(self) -> Hardware:
        """Return the driver and the GPUs that code must suit. Finding them out may load NVML."""
        from .tiebreak import read_hardware

        return read_hardware(self)

    # Which copies there are, and which of them can be used.

    def is_in_use(self, copy: Candidate) -> bool:
        """Return whether the process has loaded a copy, or returned it to a caller."""
        return any(other.real_path == copy.real_path for other in self.in_use)

    def copies(
        self, artifact: Artifact, major: int | None = None, on_path: bool = True
    ) -> Iterator[Candidate]:
        """Yield an artifact's copies. A loaded one comes first, unless there is a pin."""
        if artifact not in self.settings.pins:
            yield from (copy for copy in self.process.loaded if copy.artifact is artifact)
        yield from self.inventory.copies(artifact, major=major, on_path=on_path)

    def filter_usable(self, copies: Iterable[Candidate]) -> Iterator[Candidate]:
        """Yield the copies that have no fault."""
        return (copy for copy in copies if not self.fault(copy))

    def fault(self, copy: Candidate) -> Fault | None:
        """Return why a copy cannot be used, or None.

        The file may be broken, the loader may have refused it, or it may lack a dependency.
        """
        if copy.file not in self._faults:
            self._faults[copy.file] = None  # set first, since libraries may need each other
            fault = copy.fault or self.process.refused.get(copy.real_path)
            for need in copy.needs:
                if not (fault or need.optional):
                    fault = self._check_dependency(need, copy)
            self._faults[copy.file] = fault
        return self._faults[copy.file]

    def _check_dependency(self, need: Requirement, parent: Candidate) -> Fault | None:
        """Return the fault that a copy has if one of its dependencies cannot be met, or None."""
        artifact, pin = need.artifact, self.settings.pins.get(need.artifact)
        broken = None
        for copy in self._list_providers(need, parent):
            if not self.fault(copy):
                return None
            broken = broken or copy
        if pin and not any(self.filter_usable(self.copies(artifact))):
            return Fault("empty-pin", parent.file, soname=need.soname, pin=pin)
        is_confined = pin or (self.settings.root and artifact.package.toolkit)
        if not is_confined and self._is_found_by_loader(need, parent):
            return None
        if broken:
            cause = self.fault(broken)
            return Fault("broken-need", parent.file, soname=need.soname, cause=cause, copy=broken)
        code: FaultCode = "pinned-away" if pin else "missing-need"
        return Fault(code, parent.file, soname=need.soname, pin=pin)

    def _is_found_by_loader(self, need: Requirement, parent: Candidate) -> bool:
        """Return whether the loader would find a dependency that our own search cannot.

        It can, because a library inherits the RPATH of the binaries that load it.
        """
        if not need.is_linked:
            return False
        loaded = (copy for copy in self.process.loaded if copy.answers_to(need.soname))
        taken = next(loaded, None) or self.inventory.find_loaders_choice(need)
        fault = taken and (self.process.refused.get(taken.real_path) or taken.fault)
        # A missing dependency of that file does not count: an earlier link may have loaded it.
        if fault and not fault.soname:
            return False
        return self.inventory.can_load_without_preloading(parent)

    def _list_providers(self, need: Requirement, parent: Candidate) -> Iterator[Candidate]:
        """Yield the copies with a dependency's soname, those beside its parent first."""
        if need.artifact not in self.settings.pins:
            if own := self.find_own_part(need, parent):
                yield own
                return
            beside = self.inventory.beside(parent, need.artifact)
            yield from (copy for copy in beside if copy.answers_to(need.soname))
        yield from (copy for copy in self.copies(need.artifact) if copy.answers_to(need.soname))

    def find_own_part(self, need: Requirement, library: Candidate) -> Candidate | None:
        """Return the private part that lies beside a library, or None.

        Every build of cuDNN has parts of the same names, so only their directory tells them apart.
        """
        is_part = library.artifact.parts == need.artifact.name or library.artifact is need.artifact
        if not is_part or need.artifact.is_public:
            return None
        directories = library.directory, library.real_directory
        for copy in self.inventory.beside(library, need.artifact):
            if copy.directory in directories and copy.answers_to(need.soname):
                return copy
        return None

    @cached
    def find_own_copy(self, artifact: Artifact, major: int | None) -> Candidate | None:
        """Return the environment's own copy: one from a wheel, or else from the Python's conda."""
        has_conda = self.target.distributions.conda_prefix
        for strategy in ("site-packages", "conda") if has_conda else ("site-packages",):
            if strategy in self.inventory.order(artifact):
                for copy in self.inventory.copies(artifact, strategy=strategy, major=major):
                    fits = not (major and copy.major) or copy.major == major
                    if copy.origin.own and fits and not self.fault(copy):
                        return copy
        return None

    def landmarks(
        self, strategies: Iterable[str] | None = None, on_path: bool = True
    ) -> Iterator[Candidate]:
        """Yield the usable copies that show which CUDA releases are installed.

        By default every strategy is searched.
        """
        for strategy in self.inventory.order(RUNTIME_HEADERS) if strategies is None else strategies:
            for artifact in (*LANDMARKS, RUNTIME_HEADERS):
                copies = self.inventory.copies(artifact, strategy=strategy, on_path=on_path)
                yield from filter(can_set_major, self.filter_usable(copies))

    def find_newest_major(self, driver: Candidate, wanted: int) -> int | None:
        """Return the newest CUDA major, up to `wanted`, that a driver runs."""
        branch = driver.numbers[0] if driver.numbers else 0
        if branch and (wanted in OLDEST_DRIVER or branch <= max(OLDEST_DRIVER.values())):
            runs = [major for major, oldest in OLDEST_DRIVER.items() if branch >= oldest]
            return min(wanted, max(runs, default=MAJORS[0] - 1))
        reported = self.target.hardware.driver_release(driver)
        return min(wanted, reported[0]) if reported else None

    # From a requirement to its resolution.

    @cached
    def preview(
        self, artifact: Artifact, cuda: Version = (), on_path: bool = True
    ) -> Candidate | None:
        """Return the copy that a request for an artifact would get, without its dependencies."""
        context = ResolutionContext(self, Requirement(artifact, cuda=cuda), on_path=on_path)
        return context.find_best([])

    def resolve(self, need: Requirement, on_path: bool = True) -> Resolution:
        """Return the answer to a requirement, with its dependencies and any conflicts."""
        context = ResolutionContext(self, need, on_path=on_path)
        rejections: Rejections = []
        picks: dict[str, tuple[Candidate, ResolutionContext]] = {}
        if answer := context.find_best(rejections):
            self._pick(answer, context, picks, set())
        copies = [copy for copy, _ in picks.values()]
        conflicts: list[Conflict] = []
        for index, (copy, pick_context) in enumerate(picks.values()):
            conflicts += self._find_conflicts(copy, pick_context, copies[:index])
        answers = {need: answer} if answer else {}
        return Resolution(self._release, answers, copies, {need: rejections}, conflicts)

    def _pick(
        self,
        copy: Candidate,
        context: ResolutionContext,
        picks: dict[str, tuple[Candidate, ResolutionContext]],
        seen: set[object],
    ) -> None:
        """Add the dependencies of a library to the picks, and then the library itself."""
        seen.add(_slot_of(copy.artifact, copy.soname))
        for need in copy.needs:
            if _slot_of(need.artifact, need.soname) in seen:
                continue
            need_context = ResolutionContext(
                self, need, copy, not (need.optional and copy.origin.own)
            )
            if need.preload_only_if_missing:
                needed = need_context.find_better_than_loader()
            else:
                needed = need_context.find_best([])
            if needed and (need.soname or not needed.is_of_another_major(copy)):
                self._pick(needed, need_context, picks, seen)
        picks[copy.real_path] = copy, context

    def _find_conflicts(
        self, copy: Candidate, context: ResolutionContext, earlier: list[Candidate]
    ) -> list[Conflict]:
        """Return the conflicts of a pick with the copies in use, and with the earlier picks."""
        need, process = context.need, self.process
        if context.preferences is not rules.PREFERENCES or need.artifact.kind == "binary":
            return []
        found = find_conflicts(copy, [*self.in_use, *earlier])
        kept = [conflict for conflict in found if conflict.kind != "mixed-majors"]
        if need.cuda or need.soname or context.parent:  # its major is not ours to choose
            return kept

        # We do not warn about what other code has loaded, unless our pick is the one that departs
        # from the process's major.
        departs = rules.one_major(copy, context)
        ours = [*(self.in_use if departs else process.given), *earlier]
        ours = [
            other
            for other in ours
            if other in process.given or other.real_path not in process.orphans
        ]
        ours.sort(key=lambda other: bool(other.artifact.follows))  # name nvrtc, not its builtins
        for conflict in find_conflicts(copy, ours):
            if conflict.kind == "mixed-majors":
                return [*kept, conflict]
        if departs and self.settings.cuda:
            kept.append(Conflict("against-setting", copy))
        return kept


def _slot_of(artifact: Artifact, soname: str) -> object:
    """Return the key under which a load takes only one copy: the library, or a part's name."""
    return artifact if artifact.is_public else soname.lower()


class ResolutionContext:
    """One requirement that is being resolved, and all that a rule may ask about it."""

    def __init__(
        self,
        resolver: Resolver,
        need: Requirement,
        parent: Candidate | None = None,
        on_path: bool = True,
    ) -> None:
        self.resolver = resolver
        self.need = need
        self.artifact = need.artifact
        self.parent = parent  # the library that has the requirement
        self.on_path = on_path  # whether its own search may touch the entries of PATH
        self.earlier = resolver.process.answers.get(need.artifact)  # the answer given before
        if need.pickled_path and resolver.target.fs.identity(need.pickled_path):
            self.earlier = resolver.inventory.read_copy(need.artifact, need.pickled_path, PICKLED)

    @cached_property
    def release(self) -> Release:
        """Return the release that the answer should belong to."""
        parent, setting = self.parent, self.resolver.settings.cuda
        if self.need.cuda:
            return Release(self.need.cuda, "caller")
        if parent and parent.cuda and parent.cuda[:1] != setting[:1]:
            return Release(parent.cuda[:1], "parent", parent)
        if self.need.soname and (majors := self.artifact.list_majors_with(self.need.soname)):
            usual = self.resolver.release
            return usual if usual.cuda[:1] in majors else Release(majors[-1], "caller")
        return self.resolver.release

    @property
    def preferences(self) -> Sequence[Rule]:
        """Return the rules that may be given up if no copy meets them all."""
        if self.artifact.is_part_of_driver:
            return rules.DRIVER_PREFERENCES
        return () if self.resolver.settings.policy == "first-found" else rules.PREFERENCES

    @property
    def anchor(self) -> Candidate | None:
        """Return the copy whose install the answer should come from, such as nvrtc for headers."""
        artifact = self.artifact
        if self.need.preload_only_if_missing:  # a driver is not taken from beside a library
            return None
        is_first_found = self.resolver.settings.policy == "first-found"
        if self.parent or is_first_found or artifact.is_part_of_driver:
            return self.parent
        if artifact.follows:
            return self.preview(row(artifact.follows), self.need.cuda[:1])
        # If cuBLASLt is in use already, cuBLAS must come from its install, and not the reverse.
        for copy in self.resolver.in_use:
            if copy.artifact.name in artifact.needs and copy.artifact.package is artifact.package:
                return copy
        return None

    def copies(self, major: int | None = None) -> Iterator[Candidate]:
        """Yield the candidates in order. With `major`, files named for another may be skipped."""
        if self.earlier:
            yield self.earlier
        seen = set()
        for copy in self.resolver.copies(self.artifact, major, self.on_path):
            seen.add(copy.real_path)
            yield copy
        inventory = self.resolver.inventory
        # The system's directories are never listed, so a full name must be asked for there.
        if self.need.is_full_name and "system-loader" in inventory.order(self.artifact):
            named = inventory.find_loaders_choice(self.need)
            if named and named.real_path not in seen:
                yield named
        if self.artifact not in self.resolver.settings.pins and (anchor := self.anchor):
            companions = inventory.beside(anchor, self.artifact)
            yield from (copy for copy in companions if copy.real_path not in seen)

    def preview(self, artifact: Artifact, cuda: Version = ()) -> Candidate | None:
        """Return the copy that a later request for another artifact would get."""
        return self.resolver.preview(artifact, cuda, self._should_search_path)

    def linkers(self, like: Candidate) -> Iterator[Candidate]:
        """Yield the copies of nvJitLink that the process could still get for a copy's major."""
        resolver = self.resolver
        if len(like.cuda) < 2:
            return
        if LINKER not in resolver.settings.pins:
            for copy in resolver.in_use:
                if copy.artifact is LINKER and copy.major == like.major:
                    yield copy
                    return
        # Most callers stop at the first copy, before it matters whether PATH may be searched.
        for on_path in False, True:
            if not on_path or self._should_search_path:
                copies = resolver.copies(LINKER, like.major, on_path)
                yield from resolver.filter_usable(
                    copy for copy in copies if copy.major == like.major
                )

    @cached_property
    def _should_search_path(self) -> bool:
        """Return whether looking ahead to other libraries should search the entries of PATH.

        It should not where the environment's own packages suffice, because a dead network mount on
        PATH would then hold up a load for nothing.
        """
        if not self.on_path:
            return False
        major, find_own_copy = next(iter(self.release.cuda), None), self.resolver.find_own_copy
        if not find_own_copy(self.artifact, major):
            return True
        if not (linker := find_own_copy(LINKER, major)):
            return False
        feeders = (other for other in LIBRARIES if other.feeds_linker)
        own_feeders = filter(None, (find_own_copy(library, major) for library in feeders))
        return any(is_too_old_for(linker, feeder) for feeder in own_feeders)

    def first_rejection(self, checks: Iterable[Rule], copy: Candidate) -> Rejection | None:
        """Return the rejection from the first of the rules that a candidate breaks, or None."""
        for rule in checks:
            if rejection := rule(copy, self):
                return rejection
        return None

    def find_best(self, rejections: Rejections, also: tuple[Rule, ...] = ()) -> Candidate | None:
        """Return the first candidate that meets every rule, or else the one that comes closest.

        The candidates that break a hard rule are added to `rejections`. `also` adds hard rules.
        """
        preferences = self.preferences
        # A file named for another major can only win if no other is left, so it is not read yet.
        wanted = self.release.cuda[:1] if preferences is rules.PREFERENCES else ()
        for named_for in (*wanted, None):
            rejections.clear()
            allowed = []
            for copy in self.copies(named_for):
                if rejection := self.first_rejection(rules.HARD_RULES + also, copy):
                    rejections.append((copy, rejection))
                elif copy is self.earlier or not self.first_rejection(preferences, copy):
                    return copy
                else:
                    allowed.append(copy)

        def list_broken_preferences(copy: Candidate) -> list[bool]:
            return [bool(rule(copy, self)) for rule in preferences]

        return min(allowed, key=list_broken_preferences, default=None)

    def find_better_than_loader(self) -> Candidate | None:
        """Return a copy to preload if the loader would find none, or a worse one. Else None."""
        resolver, need = self.resolver, self.need
        if any(copy.artifact is need.artifact for copy in resolver.process.loaded):
            return None
        default = resolver.inventory.find_loaders_choice(need)
        all_rules = (*rules.HARD_RULES, *self.preferences)
        is_pinned = need.artifact in resolver.settings.pins
        if default and not is_pinned and not self.first_rejection(all_rules, default):
            return None
        better = self.find_best([])
        if better is None or (default and default.real_path == better.real_path):
            return None
        return better
