"""Settles the findings' fixes against what is installed and against each other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._catalog.artifacts import LINKER, NVRTC, NVVM, RUNTIME_HEADERS, Artifact
from .._catalog.gpus import RELEASES
from .._catalog.packages import MAJORS, major_of_wheel
from .._model import changed
from .._report.fixes import Fix, Wanted
from .._specifiers import can_be_met
from .case import JIT, Case, Check
from .safety import Safety, Unsafe, both, names_in, packages_in

# Variables first, since they may trip an installer's Python. What we run needs all the rest.
ORDER = ("unset", "set", "remove", "install", "reinstall", "run", "evaluate")


class Settled(NamedTuple):
    checks: list[Check]  # each with only those fixes that are safe
    plan: list[Fix]
    moves_to: int  # the CUDA major that the plan takes the environment to, or 0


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
        self._taken: list[Fix] = []
        self._safety = Safety(case, self._taken)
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
                fixes = self._safety.made_safe(fixes)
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
        if check.defers:
            return check._replace(status="ok", fixes=())
        return check._replace(message=f"{check.message}. No fix is safe: {refusals[0]}", fixes=())

    def complete_the_set(self) -> None:
        """What the plan brings for the process's major must not meet a compiler of another one."""
        case, repaired = self._case, names_in(self._taken, "reinstall")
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
        coming = {each.name: each for each in packages_in(self._taken, "install")}
        for major in MAJORS:
            if not (linker := coming.get(LINKER.package.pip_name(major))):
                continue
            minors = [minor for each, minor in RELEASES if each == major]
            allowed = [minor for minor in minors if _allows(linker, f"=={major}.{minor}.*")]
            if not allowed or allowed[-1] == minors[-1]:
                continue
            limit = f"{major}.{allowed[-1] + 1}"
            for feeder in NVRTC, NVVM, RUNTIME_HEADERS:
                wanted = coming.get(feeder.package.pip_name(major))
                if wanted and _allows(wanted, f">={limit}"):
                    fix = Fix("install", (Wanted(wanted.name, f"<{limit}"),))
                    self.hear(Check("linker-too-old", "problem", "", [fix]))

    def _majors_to_be(self, artifact: Artifact) -> set[int | None]:
        copies = list(self._case.question(artifact).copies())
        usable = [*self._case.situation.sound(copies), *(copy for copy in copies if copy.package)]
        coming = names_in(self._taken, "install")
        installed = [major for major in MAJORS if artifact.package.pip_name(major) in coming]
        return {*installed, *(copy.major for copy in usable)}

    def _is_overtaken(self, check: Check, fixes: Sequence[Fix], moves_to: int) -> bool:
        """Whether what it would mend is going away."""
        leaving = self._safety.leaving(self._taken)
        if {each.name for each in packages_in(fixes, "reinstall")} & leaving:
            return True
        if self.major and moves_to not in (0, self.major):
            return True
        # What a package needs for itself it needs whatever the major of the rest.
        is_a_packages = check.package in self._case.installed.by_name or self._case.user_of(
            check.package
        )
        if is_a_packages and not (moves_to or major_of_wheel(check.package, "13")):
            return check.package in leaving
        majors = {major for fix in fixes for major in _majors(fix)}
        return bool(self.major and majors - {self.major})

    def _is_idle(self, fix: Fix) -> bool:
        """An installer does nothing about what is installed already."""
        is_plain = fix.action == "install" and fix.source == "pip" and not fix.index
        return is_plain and all(
            self._safety.is_met(each) and not each.extras for each in fix.packages
        )

    def fixes(self) -> list[Fix]:
        """In the order to run them, with each package and each variable named once."""
        leaving, fixes = self._safety.leaving(self._taken), []
        # Each was narrowed by those before it, so the last is the one that suits all.
        narrowest = {each.name: each for each in packages_in(self._taken, "install")}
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


def _majors(fix: Fix) -> set[int]:
    """Those of the CUDA libraries that it installs."""
    majors = [major_of_wheel(name, "13") for name in names_in([fix], "install")]
    return {*filter(None, majors), *fix.release[:1]}


def _allows(wanted: Wanted, bound: str) -> bool:
    return can_be_met(both(wanted.specifier, bound))
