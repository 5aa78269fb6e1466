"""Settles the findings' fixes against what is installed and against each other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from .._catalog.artifacts import LINKER, NVRTC, NVVM, RUNTIME_HEADERS, Artifact
from .._catalog.availability import rivals_of
from .._catalog.gpus import RELEASES
from .._catalog.packages import MAJORS, major_of_wheel
from .._model import changed
from .._report.fixes import Fix, Wanted
from .._specifiers import admits, can_be_met
from .case import JIT, Case, Check
from .installed import Demand

# Variables first, since they may trip an installer's Python. What we run needs all the rest.
ORDER = ("unset", "set", "remove", "install", "reinstall", "run", "evaluate")


class Settled(NamedTuple):
    checks: list[Check]  # each with only those fixes that are safe
    plan: list[Fix]
    moves_to: int  # the CUDA major that the plan takes the environment to, or 0


class Unsafe(Exception):
    """The fixes of a finding would harm a package. It holds the choice that the user has."""


def settle(case: Case, checks: Sequence[Check]) -> Settled:
    """The findings are heard in turn, and the fixes of one are taken or left together."""
    plan, settled = Plan(case), list(checks)
    for index in sorted(range(len(checks)), key=lambda index: _urgency(checks[index])):
        settled[index] = plan.hear(checks[index])
    plan.complete_the_set()
    plan.keep_to_the_linker()
    return Settled(settled, plan.fixes(), plan.major)


def _urgency(check: Check) -> tuple[bool, ...]:
    """A move to another major comes first, because it makes the fixes for the old one needless."""
    is_finding = check.status in ("problem", "warning")
    return not is_finding, check.status != "problem", not check.moves_to, not _removes(check.fixes)


def _removes(fixes: Iterable[Fix | None]) -> bool:
    return any(fix and fix.action == "remove" for fix in fixes)


class Plan:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._installed = case.installed
        self._taken: list[Fix] = []
        self.major = 0

    def hear(self, check: Check) -> Check:
        """The check, with the fixes that it is left with."""
        offers = [list(filter(None, fixes)) for fixes in (check.fixes, check.fallback)]
        refusals = []
        for fixes in filter(None, offers):
            moves_to = check.moves_to if fixes is offers[0] else 0
            if self._is_overtaken(check, fixes, moves_to):
                return check._replace(fixes=())
            try:
                fixes = self._made_safe(fixes)
            except Unsafe as choice:
                refusals.append(choice)
                continue
            is_due = check.status in ("problem", "warning") and not check.is_optional
            if is_due and not all(map(self._is_idle, fixes)):
                self._taken += fixes
                self.major = self.major or moves_to
            return check._replace(fixes=fixes)
        if not refusals or check.status == "skipped":
            return check._replace(fixes=())
        if check.status == "warning" and not check.package:  # it is as a package wants it to be
            return check._replace(status="ok", fixes=())
        return check._replace(message=f"{check.message}. No fix is safe: {refusals[0]}", fixes=())

    def complete_the_set(self) -> None:
        """What the plan brings for the process's major must not meet a compiler of another one."""
        case, repaired = self._case, _names(self._taken, "reinstall")
        if not (repaired or any(fix.action == "install" for fix in self._taken)):
            return
        in_use = {self.major} if self.major else set(case.survey.release[:1])
        if case.chooser.release.tiebreak:  # a repaired library may win the next tie
            in_use |= set(filter(None, (major_of_wheel(name, "13") for name in repaired)))
        for artifact in filter(case.is_wanted, (*JIT, RUNTIME_HEADERS)):
            there = self._majors_to_be(artifact)
            for major in sorted(in_use - there) if there and None not in there else ():
                self.hear(Check("mixed-majors", "problem", "", case.install([artifact], (major,))))

    def keep_to_the_linker(self) -> None:
        """A compiler that the plan brings may be no newer than the linker that it brings."""
        coming = {each.name: each for each in _packages(self._taken, "install")}
        for major in MAJORS:
            linker = coming.get(LINKER.package.pip_name(major))
            minors = [minor for each, minor in RELEASES if each == major] if linker else []
            allowed = [m for m in minors if linker and _allows(linker, f"=={major}.{m}.*")]
            if not allowed or allowed[-1] == minors[-1]:
                continue
            limit = f"<{major}.{allowed[-1] + 1}"
            for feeder in NVRTC, NVVM, RUNTIME_HEADERS:
                wanted = coming.get(feeder.package.pip_name(major))
                if wanted and _allows(wanted, f">={limit[1:]}"):
                    fix = Fix("install", (Wanted(wanted.name, limit),))
                    self.hear(Check("linker-too-old", "problem", "", [fix]))

    def _majors_to_be(self, artifact: Artifact) -> set[int | None]:
        copies = list(self._case.question(artifact).copies())
        usable = [*self._case.situation.sound(copies), *(copy for copy in copies if copy.package)]
        coming = _names(self._taken, "install")
        installed = [major for major in MAJORS if artifact.package.pip_name(major) in coming]
        return {*installed, *(copy.major for copy in usable)}

    def _is_overtaken(self, check: Check, fixes: Sequence[Fix], moves_to: int) -> bool:
        """Whether what it would mend is going away."""
        leaving = self._leaving(self._taken)
        if {each.name for each in _packages(fixes, "reinstall")} & leaving:
            return True
        if self.major and moves_to not in (0, self.major):
            return True
        is_a_users = self._case.user_of(check.package) is not None
        if is_a_users and not moves_to:
            return check.package in leaving
        majors = {major for fix in fixes for major in _majors(fix)}
        return bool(self.major and majors - {self.major})

    def _made_safe(self, fixes: list[Fix]) -> list[Fix]:
        """Narrowed to the versions that all can live with, and with what a removal takes along."""
        for wanted in _packages(fixes, "install"):
            fixes = fixes if self._is_met(wanted) else self._without_rivals(wanted.name, fixes)
        for name in _names([fix for fix in fixes if not fix.target], "reinstall"):
            try:
                fixes = self._without_rivals(name, fixes)
            except Unsafe:  # they have lived together so far, and one must have the files
                is_taken = set(rivals_of(name)).intersection(_names(self._taken, "reinstall"))
                if is_taken or not self._installed.demands(name):
                    raise
        for name in _names(fixes, "remove"):
            self._check_removal(name, fixes, "")
        narrowed = [self._narrowed(fix, fixes) for fix in fixes]
        return [*narrowed, *self._restorations(narrowed)]

    def _without_rivals(self, name: str, fixes: list[Fix]) -> list[Fix]:
        """A wheel that writes the same files goes first."""
        gone = _names([*self._taken, *fixes], "remove")
        for rival in rivals_of(name):
            if rival in _names(self._taken, "install"):
                raise Unsafe(f"{name} and {rival} write the same files")
            if rival in self._installed.by_name and rival not in gone:
                self._check_removal(rival, fixes, f"{name} would overwrite {rival}, and")
                fixes = [Fix("remove", (Wanted(rival),)), *fixes]
        return fixes

    def _demands(self, name: str, fixes: Sequence[Fix]) -> list[Demand]:
        """Those of the packages that stay. An extra has a say on a library's version only."""
        leaving = self._leaving([*self._taken, *fixes])
        demands = [*self._installed.demands(name), *self._installed.said_by_extras(name)]
        return [demand for demand in demands if demand.by.name not in leaving]

    def _check_removal(self, name: str, fixes: Sequence[Fix], context: str) -> None:
        leaving = self._leaving([*self._taken, *fixes])
        needers = [each.by.name for each in self._demands(name, fixes) if not each.extra]
        is_replaced = any(name in rivals_of(kept) for kept in _names(fixes, "reinstall"))
        for user in self._case.users:
            is_used = name in user.suppliers and not is_replaced
            is_of_its_major = bool(user.program.cuda) and user.needs_wheel(name)
            if (is_used or is_of_its_major) and not any(map(user.owns, leaving)):
                needers.append(user.name)
        if name in _names(self._taken, "install", "reinstall"):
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
            for other in _packages(self._taken, "install"):
                if other.name == wanted.name:
                    bounds.append((other.specifier, f"another fix installs {other}. Drop that"))
            specifier = wanted.specifier
            for bound, reason in bounds:
                if not can_be_met(_both(specifier, bound)):
                    raise Unsafe(f"{reason}, or keep the two in separate environments")
                specifier = _both(specifier, bound)
            packages.append(changed(wanted, specifier=specifier))
        return changed(fix, packages=tuple(packages))

    def _restorations(self, fixes: Sequence[Fix]) -> Iterator[Fix]:
        """An uninstall deletes every file in the RECORD, whoever else has it too."""
        installed, settled = self._installed, self._leaving([*self._taken, *fixes])
        settled |= set(_names(fixes, "reinstall"))
        for name in _names(fixes, "remove"):
            files = name in installed.by_name and installed.record(installed.by_name[name])
            for other in installed.by_name.values() if files else ():
                may_share = other.name not in settled and _stem(other.name) == _stem(name)
                if (
                    may_share
                    and files
                    and not files.keys().isdisjoint(installed.record(other) or ())
                ):
                    yield self._case.advice.reinstall_wheel(other.site, other.name, other.version)

    def _leaving(self, fixes: Sequence[Fix]) -> set[str]:
        """The installed distributions that these remove, or replace by another version."""
        names = set(_names(fixes, "remove"))
        for fix in fixes:
            for wanted in fix.packages if fix.action == "install" else ():
                is_there = wanted.name in self._installed.by_name
                if is_there and (fix.index or fix.release or not self._is_met(wanted)):
                    names.add(wanted.name)
        return names

    def _is_met(self, wanted: Wanted) -> bool:
        distribution = self._installed.by_name.get(wanted.name)
        try:
            versions = SpecifierSet(wanted.specifier)
        except InvalidSpecifier:  # conda has forms of its own
            return False
        return distribution is not None and admits(versions, distribution.version)

    def _is_idle(self, fix: Fix) -> bool:
        """An installer does nothing about what is installed already."""
        is_plain = fix.action == "install" and fix.source == "pip" and not fix.index
        return is_plain and all(self._is_met(each) and not each.extras for each in fix.packages)

    def fixes(self) -> list[Fix]:
        """In the order to run them, with each package and each variable named once."""
        leaving, fixes = self._leaving(self._taken), []
        # Each was narrowed by those before it, so the last is the one that suits all.
        narrowest = {each.name: each for each in _packages(self._taken, "install")}
        releases = [fix.release for fix in self._taken if fix.release]
        for fix in self._taken:
            if fix.action == "install" and fix.source == "conda":
                fix = changed(fix, release=max(releases) if fix.release else ())
            elif fix.action == "install":
                packages = [changed(w, specifier=narrowest[w.name].specifier) for w in fix.packages]
                fix = changed(fix, packages=tuple(packages))
            elif fix.action == "reinstall":
                fix = changed(fix, packages=tuple(w for w in fix.packages if w.name not in leaving))
            if not fix.variable and (fix.packages or fix.command):
                fixes.append(fix)
        fixes += self._variables()
        return sorted(fixes, key=lambda fix: ORDER.index(fix.action))

    def _variables(self) -> Iterator[Fix]:
        """Edits of one search path add up: what any of them drops is dropped."""
        edits: dict[str, list[Fix]] = {}
        for fix in self._taken:
            if fix.variable:
                edits.setdefault(fix.variable, []).append(fix)
        for variable, fixes in edits.items():
            if variable != "LD_LIBRARY_PATH":
                yield fixes[0]
                continue
            before = re.split("[:;]", self._case.machine.environ.get(variable, ""))
            results = [fix.value.split(":") for fix in fixes]
            added = [entry for result in results for entry in result if entry not in before]
            kept = [entry for entry in results[0] if all(entry in each for each in results)]
            value = ":".join(filter(None, dict.fromkeys([*added, *kept])))
            yield Fix("set" if value else "unset", variable=variable, value=value)


def _packages(fixes: Iterable[Fix], *actions: str) -> list[Wanted]:
    chosen = [fix for fix in fixes if fix.action in actions and fix.source == "pip"]
    return [package for fix in chosen for package in fix.packages]


def _names(fixes: Iterable[Fix], *actions: str) -> list[str]:
    return [package.name for package in _packages(fixes, *actions)]


def _majors(fix: Fix) -> set[int]:
    """Those of the CUDA libraries that it installs."""
    majors = [major_of_wheel(name, "13") for name in _names([fix], "install")]
    return {*filter(None, majors), *fix.release[:1]}


def _stem(name: str) -> str:
    """What the builds of one package have in common: nvidia-nccl, cupy, onnxruntime."""
    return re.sub(r"-(cu\d+|cuda\d+x?|gpu|cpu)$", "", name)


def _allows(wanted: Wanted, bound: str) -> bool:
    return can_be_met(_both(wanted.specifier, bound))


def _both(specifier: str, bound: str) -> str:
    if re.fullmatch(r"==[^*,]+", specifier) and can_be_met(f"{specifier},{bound}"):
        return specifier
    if bound.endswith(".*") and specifier.startswith(bound[:-1]) and "," not in specifier:
        return specifier  # ==13.0.* within ==13.*
    parts = [*specifier.split(","), *bound.split(",")]
    return ",".join(filter(None, dict.fromkeys(parts)))
