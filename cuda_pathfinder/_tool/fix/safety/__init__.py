"""Checks that fixes break no installed package's requirement, and no fix that is already planned.

Every command that we give passes these rules, in a plan, an error or a note.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from cuda_pathfinder._catalog.packages import major_by_name

from ..availability import rivals_of, stem_of
from ..fixes import Fix, Wanted, names_in, packages_in
from ..specifiers import can_be_met, intersect
from ..torch_builds import with_its_wheels
from .installed import Demand, Installed

OR_SEPARATE = "or keep the two in separate environments"


class Unsafe(Exception):
    """A fix would harm a package. The message says what the user can do instead."""


class Safety:
    """Judges fixes against the installed packages, and against the fixes in `taken` so far.

    It knows only the packages' metadata, and so allows no removal.
    """

    def __init__(self, installed: Installed, taken: Sequence[Fix] = ()) -> None:
        self._installed = installed
        self._taken = taken

    def make_safe(self, fixes: list[Fix]) -> list[Fix]:
        """Return the fixes with the steps and the bounds that make them safe, or raise Unsafe."""
        brought = [Wanted(name) for fix in fixes for name in fix.brings]
        for wanted in (*packages_in(fixes, "install"), *brought):
            if not self._installed.has(wanted.name, wanted.specifier):
                fixes = self._remove_rivals(wanted.name, fixes)
            elif wanted in brought:
                with suppress(Unsafe):  # both are installed already
                    fixes = self._remove_rivals(wanted.name, fixes)
        for name in names_in([fix for fix in fixes if not fix.target], "reinstall"):
            try:
                fixes = self._remove_rivals(name, fixes)
            except Unsafe:  # both are installed already, and one of them must get the files
                is_taken = set(rivals_of(name)).intersection(names_in(self._taken, "reinstall"))
                if is_taken or not self._installed.demands(name):
                    raise
        for name in names_in(fixes, "remove"):
            self._check_removal(name, fixes, "")
        return [self._narrow(fix, fixes) for fix in fixes]

    def _remove_rivals(self, name: str, fixes: list[Fix]) -> list[Fix]:
        """Return the fixes, after the removal of each wheel that writes the same files."""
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
        """Return what the packages that stay require of one, if only under an extra."""
        leaving = self.find_leaving(fixes)
        demands = [*self._installed.demands(name), *self._installed.demands_of_extras(name)]
        return [demand for demand in demands if demand.needed_by.name not in leaving]

    def _check_removal(self, name: str, fixes: Sequence[Fix], lead: str) -> None:
        needers = [demand.needed_by.name for demand in self._demands(name, fixes)] or [
            "a package here"
        ]
        raise Unsafe(f"{lead} {needers[0]} may need it. Change that, {OR_SEPARATE}".strip())

    def _check_extras(self, wanted: Wanted, fixes: Sequence[Fix]) -> None:
        """Raise Unsafe if an extra would break a pin. The installed build tells what it needs."""
        for name in self._installed.by_name:
            for offered in self._installed.demands_of_extras(name):
                is_same_package = stem_of(offered.needed_by.name) == stem_of(wanted.name)
                is_of_the_release = wanted.specifier == f"=={offered.needed_by.version}"
                if not (is_same_package and is_of_the_release and offered.extra in wanted.extras):
                    continue
                for demand in self._demands(name, fixes):
                    if not (
                        demand.extra or can_be_met(intersect(offered.specifier, demand.specifier))
                    ):
                        conflict = f"{wanted} needs {offered.requirement}, and {demand}"
                        raise Unsafe(f"{conflict}. Change {demand.needed_by.name}, {OR_SEPARATE}")

    def _check_torchs_pins(self, fix: Fix, fixes: Sequence[Fix]) -> None:
        """Raise Unsafe if a torch that a fix installs pins what another package cannot take."""
        for pin in with_its_wheels(fix).packages[len(fix.packages) :]:
            for demand in self._demands(pin.name, fixes):
                # An installer can move a cuda-toolkit that lies between, and NVIDIA's own wheels.
                is_firm = not (
                    demand.extra or demand.is_indirect or major_by_name(demand.needed_by.name)
                )
                if is_firm and not can_be_met(intersect(pin.specifier, demand.specifier)):
                    conflict = f"{fix.packages[0]} needs {pin}, and {demand}"
                    raise Unsafe(f"{conflict}. Change {demand.needed_by.name}, {OR_SEPARATE}")

    def _narrow(self, fix: Fix, fixes: Sequence[Fix]) -> Fix:
        if fix.action != "install":
            return fix
        if fix.source == "conda":  # its solver keeps to what is installed, but has one release
            if len({other.release[0] for other in (*self._taken, fix) if other.release}) > 1:
                raise Unsafe("a conda environment holds one CUDA. Make one for each package")
            return fix
        self._check_torchs_pins(fix, fixes)
        # A torch that is still to be installed has no metadata, but its pins are known.
        pinned = packages_in(map(with_its_wheels, self._taken), "install")
        coming = packages_in(self._taken, "install")
        coming += [pin for pin in pinned if major_by_name(pin.name)]
        packages = []
        for wanted in fix.packages:
            if wanted.extras:
                self._check_extras(wanted, fixes)
            bounds = [
                (demand.specifier, f"{demand}. Change {demand.needed_by.name}")
                for demand in self._demands(wanted.name, fixes)
                if self._installed.is_asked_for(demand)
            ]
            for other in coming:
                if other.name == wanted.name:
                    bounds.append((other.specifier, f"another fix installs {other}. Drop that"))
            specifier = wanted.specifier
            for bound, reason in bounds:
                if not can_be_met(intersect(specifier, bound)):
                    raise Unsafe(f"{reason}, {OR_SEPARATE}")
                specifier = intersect(specifier, bound)
            packages.append(replace(wanted, specifier=specifier))
        return replace(fix, packages=tuple(packages))

    def find_leaving(self, more: Sequence[Fix] = ()) -> set[str]:
        """Return the distributions that the taken fixes and some more remove or replace."""
        fixes = [*self._taken, *more]
        names = set(names_in(fixes, "remove"))
        for fix in fixes:
            if fix.action != "install":
                continue
            for wanted in fix.packages:
                is_met = self._installed.has(wanted.name, wanted.specifier)
                if wanted.name in self._installed.by_name and (
                    fix.index or fix.release or not is_met
                ):
                    names.add(wanted.name)
        return names
