"""Predicts what the loader would give a program, and picks the copies to supply instead.

This applies fewer rules than `load` does. It rejects only what is known to fail, because a program
that works must get the same files with us as without us.
"""

from __future__ import annotations

from ..._catalog import DRIVER
from ..._model import Candidate, Rejection, Release, Requirement, replace
from ..._resolve import ResolutionContext
from ..._resolve.rules import DRIVER_PREFERENCES
from ..._versions import is_older
from . import Group, Outcome, Program
from .linkage import find_carried, is_bundled, list_missing_symbols
from .supply import may_supply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from ..._resolve import Resolver


class Simulation:
    """Simulates one process. A library that one group has loaded stays loaded for the next.

    Unless `thorough` is set, a wheel's copy is assumed to have every symbol that is imported from
    it. `only_usable` withholds the copies that this machine cannot use, which is right wherever the
    program has not asked for our help. `seen` are the copies that a real run was seen to get.
    """

    def __init__(
        self,
        resolver: Resolver,
        *,
        thorough: bool,
        only_usable: bool = False,
        seen: Sequence[Candidate] = (),
    ) -> None:
        self._resolver = resolver
        self._seen = seen
        self._thorough = thorough
        self._only_usable = only_usable
        self._has_finder = False
        self._decided: dict[str, Outcome] = {}  # The keys are sonames in lower case.

    def simulate_program(self, program: Program) -> list[tuple[Group, list[Outcome]]]:
        """Return the outcomes of each of a program's groups."""
        if program.after:
            for group in program.after.groups:
                self.simulate_group(group)
        self._has_finder = program.has_finder
        return [(group, self.simulate_group(group)) for group in program.groups]

    def simulate_group(self, group: Group) -> list[Outcome]:
        """Return the outcomes of a group's needs, and of the needs of the copies that they get."""
        release = Release(group.cuda, "caller") if group.cuda else None
        resolver = self._resolver.for_release(release)
        found: dict[Outcome, None] = {}
        # Each need comes with the library that has it, and with the group's need that led there.
        queue: list[tuple[Requirement, Candidate | None, Requirement | None]] = []
        if group.library:
            queue += [(need, group.library, None) for need in _list_certain_needs(group.library)]
        queue += [(need, None, need) for need in group.needs]
        visited = set()
        for need, parent, root in queue:
            outcome = self._decide(ResolutionContext(resolver, need, parent), group, root)
            found[outcome] = None
            copy = outcome.copy
            if copy and copy.real_path not in visited:
                visited.add(copy.real_path)
                further = _list_certain_needs(copy, need.optional, need.rarely_used)
                queue += [(further_need, copy, root) for further_need in further]
        return list(found)

    def _decide(
        self, context: ResolutionContext, group: Group, root: Requirement | None
    ) -> Outcome:
        """Return the outcome of one need, given what the process has loaded by then."""
        need, key = context.need, context.need.soname.lower() or context.artifact.name
        earlier = self._decided.get(key)
        if earlier and earlier.copy and not self._reject(earlier.copy, context):
            if not _is_more_essential(need, earlier.need):
                return earlier
            outcome = replace(earlier, need=need, parent=context.parent)
        else:
            default = earlier.default if earlier and earlier.is_fine else self._predict(context)
            rejection = self._reject(default, context) if default else None
            if default is None:
                rescue = self._find_carried(context, group.owner)
                rescue = rescue or self._find_rescue(context, group, root, is_missing=True)
            elif rejection and self._can_displace(default):
                rescue = self._find_rescue(context, group, root, is_missing=False)
            else:
                rescue = None
            outcome = Outcome(need, default, rejection, rescue, context.parent)
        self._decided[key] = outcome
        return outcome

    def _predict(self, context: ResolutionContext) -> Candidate | None:
        """Return the copy that the program gets without us."""
        need, resolver = context.need, self._resolver
        for copy in (*resolver.process.loaded, *self._seen):
            if need.soname and copy.answers_to(need.soname):
                return copy
        if self._has_finder and not context.parent and need.artifact is not DRIVER:
            return context.find_best([])
        return next(
            self._find_stray_parts(context), None
        ) or resolver.inventory.find_loaders_choice(need)

    def _find_stray_parts(self, context: ResolutionContext) -> Iterator[Candidate]:
        """Yield the copies of a part, such as libcudnn_ops, that would come from another build."""
        need, library, resolver = context.need, context.parent, self._resolver
        own = library and resolver.find_own_part(need, library)
        if not (library and own):
            return
        if own.rival:
            yield resolver.inventory.read_copy(need.artifact, own.rival.path, own.rival.origin)
        siblings = [resolver.find_own_part(sibling, library) for sibling in library.needs]
        for opener in need.needed_by, *(sibling.binary for sibling in siblings if sibling):
            copy = resolver.inventory.find_loaders_choice(replace(need, needed_by=opener))
            if copy and copy.real_path != own.real_path:
                yield copy

    def _reject(self, copy: Candidate, context: ResolutionContext) -> Rejection | None:
        """Return why a copy is known to fail for a need, or None."""
        need = context.need
        # A file with another soname may be a deliberate substitute, such as a GPU-sharing shim.
        if copy.fault and copy.fault.code != "other-library":
            return Rejection("unusable", fault=copy.fault)
        if copy.artifact.is_part_of_driver:
            return context.first_rejection(DRIVER_PREFERENCES, copy)
        if is_older(copy.numbers, need.oldest):
            return Rejection("older-than-required")
        if (library := context.parent) and _is_worse_part(copy, context):
            return Rejection("other-build", library)
        if self._thorough or not copy.in_wheel:
            for symbol in list_missing_symbols(self._resolver.target, need, copy):
                return Rejection("lacks-symbol", symbol=symbol)
        return None

    def _find_carried(self, context: ResolutionContext, owner: str) -> Candidate | None:
        """Return a sound copy in the package itself, which the package may load by its path."""
        copy = find_carried(self._resolver.inventory, context.need, owner)
        is_sound = copy and not (self._resolver.fault(copy) or self._reject(copy, context))
        return copy if is_sound else None

    def _can_displace(self, default: Candidate) -> bool:
        is_too_late = default in self._resolver.process.loaded
        return not (is_too_late or is_bundled(self._resolver.target, default))

    def _find_rescue(
        self, context: ResolutionContext, group: Group, root: Requirement | None, is_missing: bool
    ) -> Candidate | None:
        """Return the best copy to supply where the loader finds none, or a bad one."""

        # A library that we supply brings its own dependencies.
        supplied = [outcome.rescue for outcome in self._decided.values() if outcome.rescue]
        may_withhold = self._only_usable and context.parent not in supplied

        def reject(copy: Candidate, context: ResolutionContext) -> Rejection | None:
            if may_withhold and not may_supply(self._resolver, copy, group.owner, root, is_missing):
                return Rejection("old-driver")
            return self._reject(copy, context)

        # An optional library is not worth waiting for a dead mount on PATH.
        context.on_path = not context.need.optional
        return context.find_best([], also=(reject,))

    def list_preloads(self, outcomes: Sequence[Outcome]) -> list[Candidate]:
        """Return the fewest copies that must be preloaded, in load order."""
        rescued = [outcome for outcome in outcomes if outcome.rescue]
        wanted = [outcome for outcome in rescued if not outcome.need.rarely_used]
        # Rarely used libraries are added only if the ordinary ones are out of sight too.
        missing = [outcome.need.artifact for outcome in wanted if outcome.default is None]
        if not all(artifact.is_part_of_driver for artifact in missing):
            wanted += [outcome for outcome in rescued if not outcome.parent]
        # A bad copy is always replaced, unless it is a part that ordinary work never opens. That
        # happens on a healthy machine whose loader cache has a toolkit's CUPTI beside torch's.
        bad = [outcome for outcome in rescued if outcome.default]
        wanted += [outcome for outcome in bad if not outcome.need.artifact.rarely_opened]
        return self._sort_for_loading(wanted)

    def list_all_copies(self, outcomes: Sequence[Outcome]) -> list[Candidate]:
        """Return every copy that an ordinary program gets, with our help or not, in load order."""
        return self._sort_for_loading(
            outcome for outcome in outcomes if not outcome.need.rarely_used
        )

    def _sort_for_loading(self, outcomes: Iterable[Outcome]) -> list[Candidate]:
        """Return the outcomes' copies with the driver first, and each after its dependencies.

        A library that is loaded by path inherits no RPATH, so we must load its dependencies too.
        """
        order: dict[str, Candidate] = {}
        seen = set()

        def visit(copy: Candidate) -> None:
            seen.add(copy.real_path)
            for need in copy.needs:
                decided = self._decided.get(need.soname.lower())
                if (
                    need.is_linked
                    and decided
                    and decided.copy
                    and decided.copy.real_path not in seen
                ):
                    visit(decided.copy)
            order[copy.real_path] = copy

        copies = [outcome.copy for outcome in outcomes if outcome.copy]
        for copy in sorted(copies, key=lambda copy: copy.artifact is not DRIVER):
            if copy.real_path not in seen:
                visit(copy)
        return list(order.values())


def can_work(group: Group, outcomes: Sequence[Outcome]) -> bool:
    """Return whether a group gets every essential library, with our help."""
    drivers = [outcome for outcome in outcomes if outcome.need.artifact is DRIVER]
    if group.needs_driver and not any(driver.copy for driver in drivers):
        return False
    return all(outcome.copy or outcome.need.optional for outcome in outcomes)


def _is_more_essential(need: Requirement, other: Requirement) -> bool:
    return (other.optional and not need.optional) or (other.rarely_used and not need.rarely_used)


def _list_certain_needs(
    copy: Candidate, optional: bool = False, rarely_used: bool = False
) -> Iterator[Requirement]:
    """Yield a library's links, its parts and the driver, but not what it only might open."""
    for need in copy.needs:
        is_rare = rarely_used or need.artifact.rarely_opened
        if need.soname:
            yield replace(need, optional=optional or need.optional or is_rare, rarely_used=is_rare)


def _is_worse_part(copy: Candidate, context: ResolutionContext) -> bool:
    """Return whether a part is from an older or unknown build, or from another CUDA major."""
    library = context.parent
    own = library and context.resolver.find_own_part(context.need, library)
    if not (library and own) or own.real_path == copy.real_path:
        return False
    # One version has a build for each CUDA major. Where no major shows, their sizes still differ.
    fs = context.resolver.target.fs
    is_alike = copy.cuda or not own.rival or fs.size(copy.file) == fs.size(own.file)
    is_known = bool(copy.numbers and library.numbers and is_alike)
    return (
        not is_known or is_older(copy.numbers, library.numbers) or copy.is_of_another_major(library)
    )
