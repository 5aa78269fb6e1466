"""Holds one finding's fixes against the installed packages, and against the fixes taken so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from .._catalog.availability import rivals_of, stem_of
from .._catalog.packages import major_by_name
from .._model import changed
from .._report.fixes import Fix, Wanted, names_in, packages_in
from .._specifiers import admits, both, can_be_met
from .case import Case
from .installed import Demand


class Unsafe(Exception):
    """The fixes of a finding would harm a package. It holds the choice that the user has."""


class Safety:
    def __init__(self, case: Case, taken: Sequence[Fix]) -> None:
        self._case = case
        self._installed = case.installed
        self._taken = taken

    def made_safe(self, fixes: list[Fix]) -> list[Fix]:
        """Narrowed to the versions that all can live with, and with what a removal takes along."""
        brought = [Wanted(name) for fix in fixes for name in fix.brings]
        for wanted in (*packages_in(fixes, "install"), *brought):
            if not self.is_met(wanted):
                fixes = self._without_rivals(wanted.name, fixes)
        for name in names_in([fix for fix in fixes if not fix.target], "reinstall"):
            try:
                fixes = self._without_rivals(name, fixes)
            except Unsafe:  # they have lived together so far, and one must have the files
                is_taken = set(rivals_of(name)).intersection(names_in(self._taken, "reinstall"))
                if is_taken or not self._installed.demands(name):
                    raise
        for name in names_in(fixes, "remove"):
            self._check_removal(name, fixes, "")
        narrowed = [self._narrowed(fix, fixes) for fix in fixes]
        return [*narrowed, *self._restorations(narrowed)]

    def _without_rivals(self, name: str, fixes: list[Fix]) -> list[Fix]:
        """A wheel that writes the same files goes first."""
        gone = names_in([*self._taken, *fixes], "remove")
        coming = names_in(self._taken, "install")
        coming += [name for fix in self._taken for name in fix.brings]
        for rival in rivals_of(name):
            if rival in coming:
                raise Unsafe(f"{name} and {rival} write the same files")
            if rival in self._installed.by_name and rival not in gone:
                self._check_removal(rival, fixes, f"{name} would overwrite {rival}, and")
                fixes = [Fix("remove", (Wanted(rival),)), *fixes]
        return fixes

    def _demands(self, name: str, fixes: Sequence[Fix]) -> list[Demand]:
        """Those of the packages that stay. An extra has a say on a library's version only."""
        leaving = self.leaving([*self._taken, *fixes])
        demands = [*self._installed.demands(name), *self._installed.said_by_extras(name)]
        return [demand for demand in demands if demand.by.name not in leaving]

    def _check_removal(self, name: str, fixes: Sequence[Fix], context: str) -> None:
        leaving = self.leaving([*self._taken, *fixes])
        needers = [each.by.name for each in self._demands(name, fixes) if not each.extra]
        is_replaced = any(name in rivals_of(kept) for kept in names_in(fixes, "reinstall"))
        for user in self._case.users:
            is_used = name in user.suppliers and not is_replaced
            is_of_its_major = bool(user.program.cuda) and user.needs_wheel(name)
            if (is_used or is_of_its_major) and not any(map(user.owns, leaving)):
                needers.append(user.name)
        if name in names_in(self._taken, "install", "reinstall"):
            needers.append("another fix")
        if needers:
            choice = f"Change {needers[0]}, or keep the two in separate environments"
            raise Unsafe(f"{context} {needers[0]} needs {name}. {choice}".strip())

    def _narrowed(self, fix: Fix, fixes: Sequence[Fix]) -> Fix:
        if fix.action != "install":
            return fix
        if fix.source == "conda":  # its solver keeps to what is installed, but has one release
            if len({each.release[0] for each in (*self._taken, fix) if each.release}) > 1:
                raise Unsafe("a conda environment holds one CUDA. Make one for each package")
            return fix
        packages = []
        for wanted in fix.packages:
            bounds = [
                (str(demand.requirement.specifier), f"{demand}. Change {demand.by.name}")
                for demand in self._demands(wanted.name, fixes)
            ]
            for other in packages_in(self._taken, "install"):
                if other.name == wanted.name:
                    bounds.append((other.specifier, f"another fix installs {other}. Drop that"))
            specifier = wanted.specifier
            for bound, reason in bounds:
                if not can_be_met(both(specifier, bound)):
                    raise Unsafe(f"{reason}, or keep the two in separate environments")
                specifier = both(specifier, bound)
            packages.append(changed(wanted, specifier=specifier))
        return changed(fix, packages=tuple(packages), keeps=self._to_keep(fix, fixes))

    def _to_keep(self, fix: Fix, fixes: Sequence[Fix]) -> tuple[Wanted, ...]:
        """pip and uv heed the pins only of the packages that their command names."""
        if not fix.brings:
            return ()
        wheels = [name for name in self._installed.by_name if major_by_name(name)]
        demands = [demand for name in wheels for demand in self._demands(name, fixes)]
        pinning = {each.by for each in demands if each.requirement.specifier and not each.extra}
        users = [by for by in pinning if self._case.user_of(by.name)]
        return tuple(sorted((Wanted(by.name, f"=={by.version}") for by in users), key=str))

    def _restorations(self, fixes: Sequence[Fix]) -> Iterator[Fix]:
        """An uninstall deletes every file in the RECORD, whoever else has it too."""
        installed, settled = self._installed, self.leaving([*self._taken, *fixes])
        settled |= set(names_in(fixes, "reinstall"))
        for name in names_in(fixes, "remove"):
            removed = installed.by_name.get(name)
            files = set(installed.record(removed) or ()) if removed else set()
            for other in installed.by_name.values() if files else ():
                may_share = other.name not in settled and stem_of(other.name) == stem_of(name)
                theirs = installed.record(other) if may_share else None
                if theirs and not files.isdisjoint(theirs):
                    yield self._case.advice.reinstall_wheel(other.site, other.name, other.version)

    def leaving(self, fixes: Sequence[Fix]) -> set[str]:
        """The installed distributions that these remove, or replace by another version."""
        names = set(names_in(fixes, "remove"))
        for fix in fixes:
            for wanted in fix.packages if fix.action == "install" else ():
                is_there = wanted.name in self._installed.by_name
                if is_there and (fix.index or fix.release or not self.is_met(wanted)):
                    names.add(wanted.name)
        return names

    def is_met(self, wanted: Wanted) -> bool:
        distribution = self._installed.by_name.get(wanted.name)
        try:
            versions = SpecifierSet(wanted.specifier)
        except InvalidSpecifier:  # conda has forms of its own
            return False
        return distribution is not None and admits(versions, distribution.version)
