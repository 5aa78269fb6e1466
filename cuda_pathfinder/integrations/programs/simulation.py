"""What the loader would give a program that never asks us, and which copy to preload instead.

The rules here are fewer than those of a load. They reject only what is known to fail, since a
program that works must get the same files with us as without.
"""

from __future__ import annotations

import os

from ..._catalog import DRIVER
from ..._model import Candidate, Origin, Rejection, Release, Requirement, replace
from ..._resolve import ResolutionContext
from ..._resolve.rules import DRIVER_PREFERENCES
from ..._versions import is_older
from . import Group, Outcome, Program
from .contents import walk_binaries
from .elf_tables import Symbols
from .supply import can_supply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import BinaryIO

    from ..._resolve import Resolver
    from ..._search import Inventory

    Imports = tuple[list[tuple[str, str]], list[tuple[str, str]]]  # the versions, and the symbols


class Simulation:
    """A Simulation is one process of a program. What one group loads is there for the next.

    Unless `thorough` is set, a wheel's copy is assumed to have every symbol that is imported from
    it. `only_usable` withholds the copies that this machine cannot use, which is right wherever the
    program has not asked for our help.
    """

    def __init__(self, resolver: Resolver, *, thorough: bool, only_usable: bool = False) -> None:
        self._resolver = resolver
        self._linkage = Linkage(resolver.inventory)
        self._thorough = thorough
        self._only_usable = only_usable
        self._has_finder = False
        self._settled: dict[str, Outcome] = {}  # by soname, in lower case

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
            queue += [(need, group.library, None) for need in _list_sure_needs(group.library)]
        queue += [(need, None, need) for need in group.needs]
        visited = set()
        for need, parent, root in queue:
            outcome = self._settle(ResolutionContext(resolver, need, parent), group, root)
            found[outcome] = None
            copy = outcome.copy
            if copy and copy.real not in visited:
                visited.add(copy.real)
                further = _list_sure_needs(copy, need.optional, need.rarely_used)
                queue += [(further_need, copy, root) for further_need in further]
        return list(found)

    def _settle(
        self, context: ResolutionContext, group: Group, root: Requirement | None
    ) -> Outcome:
        """Return the outcome of one need, given what the process has loaded by then."""
        need, key = context.need, context.need.soname.lower() or context.artifact.name
        earlier = self._settled.get(key)
        if earlier and earlier.copy and not self._reject(earlier.copy, context):
            if not _counts_for_more(need, earlier.need):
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
        self._settled[key] = outcome
        return outcome

    def _predict(self, context: ResolutionContext) -> Candidate | None:
        """Return the copy that the program gets without us."""
        need, resolver = context.need, self._resolver
        for copy in resolver.process.loaded:
            if need.soname and copy.answers_to(need.soname):
                return copy
        if self._has_finder and not context.parent and need.artifact is not DRIVER:
            return context.find_best([])
        return next(self._find_stray_parts(context), None) or resolver.inventory.loader_gives(need)

    def _find_stray_parts(self, context: ResolutionContext) -> Iterator[Candidate]:
        """Yield other builds' copies of a part that it or its siblings would open by name."""
        need, whole, resolver = context.need, context.parent, self._resolver
        own = whole and resolver.own_part(need, whole)
        if not (whole and own):
            return
        siblings = [resolver.own_part(each, whole) for each in whole.needs]
        for opener in need.needed_by, *(each.binary for each in siblings if each):
            copy = resolver.inventory.loader_gives(replace(need, needed_by=opener))
            if copy and copy.real != own.real:
                yield copy

    def _reject(self, copy: Candidate, context: ResolutionContext) -> Rejection | None:
        need = context.need
        # A library of another name may well be meant to stand in, as a driver for shared GPUs is.
        if copy.fault and copy.fault.code != "other-library":
            return Rejection("unusable", fault=copy.fault)
        if copy.artifact.is_part_of_driver:
            return context.first_rejection(DRIVER_PREFERENCES, copy)
        if is_older(copy.numbers, need.oldest):
            return Rejection("older-than-required")
        if (whole := context.parent) and _is_worse_part(copy, context):
            return Rejection("other-build", whole)
        if self._thorough or not copy.in_wheel:
            for symbol in self._linkage.list_missing_symbols(need, copy):
                return Rejection("lacks-symbol", symbol=symbol)
        return None

    def _find_carried(self, context: ResolutionContext, owner: str) -> Candidate | None:
        """Return a sound copy in the package itself, which the package may load by its path."""
        need = context.need
        if need.artifact.is_part_of_driver:
            return None
        copy = self._linkage.find_carried(need, owner)
        is_sound = copy and not (self._resolver.fault(copy) or self._reject(copy, context))
        return copy if is_sound else None

    def _can_displace(self, default: Candidate) -> bool:
        is_too_late = default in self._resolver.process.loaded
        return not (is_too_late or self._linkage.is_bundled(default))

    def _find_rescue(
        self, context: ResolutionContext, group: Group, root: Requirement | None, is_missing: bool
    ) -> Candidate | None:
        """Return the best copy to supply where the loader finds none, or a bad one."""

        # A library that we supply brings its own dependencies.
        is_dependency = context.parent in (outcome.rescue for outcome in self._settled.values())
        is_restricted = self._only_usable and not (context.parent and is_dependency)

        def reject(copy: Candidate, context: ResolutionContext) -> Rejection | None:
            if is_restricted and not can_supply(self._resolver, copy, group, root, is_missing):
                return Rejection("old-driver")
            return self._reject(copy, context)

        # An optional library is not worth waiting for a dead mount on PATH.
        context.on_path = not context.need.optional
        return context.find_best([], also=(reject,))

    def list_preloads(self, outcomes: Sequence[Outcome]) -> list[Candidate]:
        """Return the fewest copies that must be loaded first, in order."""
        rescued = [each for each in outcomes if each.rescue and not each.need.rarely_used]
        # What is seldom used comes along only where the libraries are out of sight anyway.
        if any(
            each.default is None and not each.need.artifact.is_part_of_driver for each in rescued
        ):
            rescued += [each for each in outcomes if each.rescue and not each.parent]
        # A wrong copy is headed off, unless it is a part that ordinary work never opens. A healthy
        # machine has that wherever a toolkit's CUPTI is in the loader's cache beside torch's.
        wrong = [each for each in outcomes if each.rescue and each.default]
        rescued += [each for each in wrong if not each.need.artifact.rarely_opened]
        return self._sort_for_loading(rescued)

    def list_all_copies(self, outcomes: Sequence[Outcome]) -> list[Candidate]:
        """Return all that an ordinary program gets, with our help or without, in order."""
        return self._sort_for_loading(each for each in outcomes if not each.need.rarely_used)

    def _sort_for_loading(self, outcomes: Iterable[Outcome]) -> list[Candidate]:
        """Return the outcomes' copies, each after what it links to, and the driver before all.

        A library that is loaded by its path inherits no RPATH, so it cannot be left to the loader.
        """
        order: dict[str, Candidate] = {}
        seen = set()

        def visit(copy: Candidate) -> None:
            seen.add(copy.real)
            for need in copy.needs:
                settled = self._settled.get(need.soname.lower())
                if need.is_linked and settled and settled.copy and settled.copy.real not in seen:
                    visit(settled.copy)
            order[copy.real] = copy

        copies = [outcome.copy for outcome in outcomes if outcome.copy]
        for copy in sorted(copies, key=lambda copy: copy.artifact is not DRIVER):
            if copy.real not in seen:
                visit(copy)
        return list(order.values())


def can_work(group: Group, outcomes: Sequence[Outcome]) -> bool:
    """Return whether, with our help, a group gets all that it cannot do without."""
    drivers = [each for each in outcomes if each.need.artifact is DRIVER]
    if group.is_for_the_gpu and not any(each.copy for each in drivers):
        return False
    return all(each.copy or each.need.optional for each in outcomes)


def _counts_for_more(need: Requirement, other: Requirement) -> bool:
    return (other.optional and not need.optional) or (other.rarely_used and not need.rarely_used)


def _list_sure_needs(
    copy: Candidate, optional: bool = False, rarely_used: bool = False
) -> Iterator[Requirement]:
    """Yield a library's links, its parts and the driver. What else it opens is left to it."""
    for need in copy.needs:
        is_seldom = rarely_used or need.artifact.rarely_opened
        if need.soname:
            yield replace(
                need, optional=optional or need.optional or is_seldom, rarely_used=is_seldom
            )


def _is_worse_part(copy: Candidate, context: ResolutionContext) -> bool:
    """Return whether a part is not its library's own, nor of a newer build of the same major."""
    whole = context.parent
    own = whole and context.resolver.own_part(context.need, whole)
    if not (whole and own) or own.real == copy.real:
        return False
    is_known = bool(copy.numbers and whole.numbers)
    return not is_known or is_older(copy.numbers, whole.numbers) or copy.is_of_another_major(whole)


CARRIED = Origin("site-packages", "carried")


class Linkage:
    """A Linkage tells which copies belong to a package, and which symbols a copy lacks."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._windows = inventory.target.windows
        self._imports: dict[str, Imports | Exception] = {}
        self._contents: dict[str, dict[str, str]] = {}  # of each package, by file name

    def is_bundled(self, copy: Candidate) -> bool:
        """Return whether a copy lies in a package that finds it by an RPATH of its own."""
        by_its_own_path = copy.origin.route == "rpath"
        return by_its_own_path and not copy.in_wheel and bool(self._find_package(copy.file))

    def find_carried(self, need: Requirement, owner: str) -> Candidate | None:
        """Return the file of a needed name in the package that holds the file `owner`."""
        package = self._find_package(owner)
        if not package or os.path.basename(package) == "nvidia":
            return None
        if package not in self._contents:
            fs = self._inventory.target.fs
            paths = [*walk_binaries(fs, f"{package}.libs"), *walk_binaries(fs, package)]
            self._contents[package] = {os.path.basename(path): path for path in paths}
        path = self._contents[package].get(need.soname)
        return self._inventory.read_copy(need.artifact, path, CARRIED) if path else None

    def _find_package(self, path: str) -> str:
        """Return the top directory of the installed package that holds a file, or "" if none does.

        The current directory is on sys.path too, and may be the root of everything.
        """
        target = self._inventory.target
        for site in sorted(target.distributions.sites, key=len, reverse=True):
            prefix = os.path.join(site, "")
            if not path.startswith(prefix):
                continue
            has_installs = any(name.endswith(".dist-info") for name in target.fs.names(site))
            if has_installs or site.endswith("-packages"):
                return prefix + path.removeprefix(prefix).split(os.sep)[0]
        return ""

    def list_missing_symbols(self, need: Requirement, copy: Candidate) -> list[str]:
        """Return the versions and symbols that a binary imports from a copy which lacks them."""
        binary = need.needed_by
        if self._windows or not binary or need.soname not in binary.image.needed:
            return []
        fs = self._inventory.target.fs
        if binary.path not in self._imports:
            self._imports[binary.path] = fs.parse(binary.path, _read_imports)
        imports, offered = self._imports[binary.path], fs.parse(copy.file, Symbols)
        if isinstance(imports, Exception) or isinstance(offered, Exception):
            return []
        versions, symbols = imports
        asked = [name for library, name in versions if library == need.soname]
        missing = [name for name in asked if not offered.has_version(name)]
        names = _list_imports_from(need.soname, symbols, binary.image.needed)
        return missing + [name for name in names if not offered.has_symbol(name)]


def _read_imports(file: BinaryIO, size: int) -> Imports:
    symbols = Symbols(file, size)
    return list(symbols.versions().values()), list(symbols.imports())


def _list_imports_from(
    soname: str, symbols: list[tuple[str, str]], links: Sequence[str]
) -> list[str]:
    """Return the symbols that a library must define, by their versions or else by their names."""
    names = [name for name, library in symbols if library == soname]
    stem = soname.removeprefix("lib").partition(".")[0]
    has_namesake = sum(link.startswith(f"lib{stem}") for link in links) > 1
    if not has_namesake:
        names += [name for name, library in symbols if not library and _is_named_for(name, stem)]
    return names


def _is_named_for(symbol: str, stem: str) -> bool:
    """Return whether a symbol is named for a library: ncclSend is, cusparseLtInit is not."""
    name = symbol.lstrip("_")
    if stem == "cuda" or not name.startswith(stem):
        return False
    rest = name.removeprefix(stem)
    return rest[:1].isupper() and not rest.startswith("Lt")
