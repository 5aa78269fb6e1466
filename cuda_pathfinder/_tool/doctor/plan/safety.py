"""The rules of safety that need an examination: who uses a wheel, and whether nvcc works."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._catalog.packages import major_by_name
from cuda_pathfinder._tool.env.selection import has_a_compiler
from cuda_pathfinder._tool.fix.availability import rivals_of, stem_of
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted, names_in
from cuda_pathfinder._tool.fix.safety import OR_SEPARATE, Safety, Unsafe

from ..context import DoctorContext


class PlanSafety(Safety):
    """PlanSafety also knows what each package loads, and so may allow a removal."""

    def __init__(self, context: DoctorContext, taken: Sequence[Fix], nvcc_fails: bool) -> None:
        super().__init__(context.installed, taken)
        self._context = context
        self._nvcc_fails = nvcc_fails

    def make_safe(self, fixes: list[Fix]) -> list[Fix]:
        sets_the_toolkit = any(fix.action == "evaluate" for fix in fixes)
        if sets_the_toolkit and (self._nvcc_fails or not has_a_compiler(self._context.resolved)):
            raise Unsafe("`env` would leave build tools with no nvcc that works")
        safe = super().make_safe(fixes)
        safe = [replace(fix, keeps=self._list_pinning(fix, safe)) for fix in safe]
        return [*safe, *self._restore_shared_files(safe)]

    def _check_removal(self, name: str, fixes: Sequence[Fix], lead: str) -> None:
        if directory := self._find_outside(name):
            choice = "Change it there, or take that directory off the variable"
            where = f"{name} lies in {directory} on PYTHONPATH, out of the installer's reach"
            raise Unsafe(f"{lead} {where}. {choice}".strip())
        leaving = self.find_leaving(fixes)
        needers = [
            demand.needed_by.name for demand in self._demands(name, fixes) if not demand.extra
        ]
        is_replaced = any(name in rivals_of(kept) for kept in names_in(fixes, "reinstall"))
        for package in self._context.packages:
            is_used = name in package.suppliers and not is_replaced
            is_of_its_major = bool(package.program.cuda) and package.needs_wheel(name)
            if (is_used or is_of_its_major) and not any(map(package.owns, leaving)):
                needers.append(package.name)
        if name in names_in(self._taken, "install", "reinstall"):
            needers.append("another fix")
        if needers:
            choice = f"Change {needers[0]}, {OR_SEPARATE}"
            raise Unsafe(f"{lead} {needers[0]} needs {name}. {choice}".strip())

    def _find_outside(self, name: str) -> str:
        """Return the directory of a distribution that only PYTHONPATH brings in, or ""."""
        there, real = self._installed.by_name.get(name), self._context.target.fs.real
        entries = self._context.target.environ.get("PYTHONPATH", "").split(os.pathsep)
        if there is None or self._context.advice.is_in_the_environment(there.site):
            return ""
        return there.site if real(there.site) in map(real, filter(None, entries)) else ""

    def _list_pinning(self, fix: Fix, fixes: Sequence[Fix]) -> tuple[Wanted, ...]:
        """Return the packages that pin NVIDIA's wheels. pip and uv heed only those named."""
        if not (fix.brings and fix.source == "pip"):
            return ()
        wheels = [name for name in self._installed.by_name if major_by_name(name)]
        demands = [demand for name in wheels for demand in self._demands(name, fixes)]
        pins = [demand for demand in demands if demand.specifier and not demand.extra]
        # To name one whose pin is broken already would undo whatever has broken it.
        unmet = [
            demand
            for demand in pins
            if not self._installed.has(demand.requirement.name, demand.specifier)
        ]
        pinning = {demand.needed_by for demand in pins} - {demand.needed_by for demand in unmet}
        packages = [needed_by for needed_by in pinning if self._context.package_of(needed_by.name)]
        return tuple(
            sorted(
                (Wanted(needed_by.name, f"=={needed_by.version}") for needed_by in packages),
                key=str,
            )
        )

    def _restore_shared_files(self, fixes: Sequence[Fix]) -> Iterator[Fix]:
        """Yield a reinstall for each package that shares files with one that is removed."""
        installed, settled = self._installed, self.find_leaving(fixes)
        settled |= set(names_in(fixes, "reinstall"))
        for name in names_in(fixes, "remove"):
            removed = installed.by_name.get(name)
            if not (removed and (files := installed.record(removed))):
                continue
            for other in installed.by_name.values():
                may_share = other.name not in settled and stem_of(other.name) == stem_of(name)
                if may_share and not files.keys().isdisjoint(installed.record(other) or ()):
                    advice = self._context.advice
                    yield advice.reinstall_wheel(other.site, other.name, other.version)
