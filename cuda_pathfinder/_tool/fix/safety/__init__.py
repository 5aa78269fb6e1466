"""Keeps an install to the versions that the installed packages and the other fixes allow.

Every command that we give passes this rule, in a plan, an error or a note.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product

from cuda_pathfinder._tool.sentences import REFUSALS
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..availability import stem_of
from ..fixes import Fix, Wanted, packages_in
from ..specifiers import can_be_met, intersect
from ..torch_builds import with_its_wheels
from .installed import Demand, Installed


class Unsafe(Exception):
    """A fix would harm a package. `kind` names a sentence in REFUSALS, and `facts` fill it in."""

    def __init__(self, kind: str, **facts: str) -> None:
        super().__init__(REFUSALS[kind].format(**facts))
        self.kind, self.facts = kind, facts


def narrow(installed: Installed, fix: Fix, others: Sequence[Fix], leaving: Collection[str]) -> Fix:
    """Return a fix with the bounds that make it safe, or raise Unsafe.

    `others` are the fixes that are planned already. The requirements of the packages that are
    `leaving` do not count.
    """
    # conda's solver keeps to what is installed, but an environment has only one release.
    if fix.release and any(other.release[:1] not in ((), fix.release[:1]) for other in others):
        raise Unsafe("unsafe.second-conda-cuda")
    if fix.action != "install" or fix.source == "conda":
        return fix
    for wanted, pin in _list_implied_pins(installed, fix):
        for demand in installed.lasting_demands(pin.name, leaving):
            # An installer can move NVIDIA's own wheels, and a new torch its cuda-toolkit.
            may_move = major_by_name(demand.needed_by.name) or (demand.is_indirect and fix.index)
            if not (demand.extra or may_move or can_be_met(f"{pin.specifier},{demand.specifier}")):
                raise _refuse("unsafe.implied-pin", demand, wanted=str(wanted), pin=str(pin))

    # A torch that is still to be installed has no metadata, but its pins are known.
    coming = packages_in(map(with_its_wheels, others), "install")
    packages = []
    for wanted in fix.packages:
        specifier = wanted.specifier
        for demand in filter(
            installed.is_asked_for, installed.lasting_demands(wanted.name, leaving)
        ):
            if not can_be_met(specifier := intersect(specifier, demand.specifier)):
                raise _refuse("unsafe.required", demand)
        for other in (other for other in coming if other.name == wanted.name):
            if not can_be_met(specifier := intersect(specifier, other.specifier)):
                raise Unsafe("unsafe.other-fix", wanted=str(other))
        packages.append(replace(wanted, specifier=specifier))
    return replace(fix, packages=tuple(packages))


def _list_implied_pins(installed: Installed, fix: Fix) -> Iterator[tuple[Wanted, Wanted]]:
    """Yield what the packages of a fix are known to require, after the package that does.

    The tables tell that for frameworks. For an extra, an installed build of the same release does.
    """
    for pin in with_its_wheels(fix).packages[len(fix.packages) :]:
        yield fix.packages[0], pin
    consumer = find_consumer(fix.packages[0].name) if fix.brings else None
    bounds = consumer.builds.bounds if consumer and consumer.builds else {}
    for library, specifier in bounds.items():
        names = [name for name in fix.brings if name.startswith(library.pip)]
        yield from ((fix.packages[0], Wanted(name, specifier)) for name in names)
    for wanted, name in product(fix.packages, installed.by_name):
        for demand in installed.demands_of_extras(name) if wanted.extras else ():
            build = stem_of(demand.needed_by.name), f"=={demand.needed_by.version}"
            if build == (stem_of(wanted.name), wanted.specifier) and demand.extra in wanted.extras:
                yield wanted, Wanted(name, demand.specifier)


def _refuse(kind: str, demand: Demand, **facts: str) -> Unsafe:
    name, requirement = demand.needed_by.name, str(demand.requirement)
    return Unsafe(kind, name=name, needed_by=demand.label, requirement=requirement, **facts)
