"""The rules that make a fix safe in a plan: which wheels may go, and which packages are held."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._tool.doctor.damage import reinstall
from cuda_pathfinder._tool.doctor.variables import drop_from_python_path
from cuda_pathfinder._tool.env.selection import NVCC, has_a_compiler
from cuda_pathfinder._tool.fix.availability import rivals_of, stem_of
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted, names_in, packages_in
from cuda_pathfinder._tool.fix.safety import Unsafe, narrow
from cuda_pathfinder._tool.wheel_names import major_by_name

from ..context import EVALUATE_ENV, DoctorContext

# These require each other in any version, so installing one of them moves no other package.
TOOLKIT_WHEELS = {
    row.package.pip_name(major) for row in ARTIFACTS if row.package.toolkit for major in MAJORS
}
COME_WITH_TORCH = ("triton", "cuda.bindings")  # torch pins them, so they stay or move with it


class Safety:
    """Judges fixes against the examined packages, and against the fixes in `taken` so far."""

    def __init__(self, context: DoctorContext, taken: Sequence[Fix], nvcc_fails: bool) -> None:
        self._context, self._installed = context, context.installed
        self._taken = taken
        self._nvcc_fails = nvcc_fails

    def make_safe(self, fixes: list[Fix]) -> list[Fix]:
        """Return the fixes with the steps and the bounds that make them safe, or raise Unsafe."""
        if EVALUATE_ENV in fixes and not self._will_have_nvcc(fixes):
            raise Unsafe("unsafe.no-nvcc")
        has = self._installed.has
        brought = [Wanted(name) for fix in fixes for name in fix.brings]
        for wanted in (*packages_in(fixes, "install"), *brought):
            is_there = has(wanted.name, wanted.specifier)
            if not is_there or wanted in brought:
                fixes = self._remove_rivals(wanted.name, fixes, may_coexist=is_there)
        for name in names_in([fix for fix in fixes if not fix.target], "reinstall"):
            # If both wheels are required, one of them has to get the files.
            is_taken = set(rivals_of(name)).intersection(names_in(self._taken, "reinstall"))
            may_coexist = bool(self._installed.demands(name)) and not is_taken
            fixes = self._remove_rivals(name, fixes, may_coexist)
        for name in names_in(fixes, "remove"):
            self._check_removal(name, fixes)
        leaving = self._installed.find_leaving([*self._taken, *fixes])
        safe = [narrow(self._installed, fix, self._taken, leaving) for fix in fixes]
        safe = [replace(fix, keeps=(*fix.keeps, *self._list_held(fix))) for fix in safe]
        return [*self.drop_needless_holds(safe), *self._restore_shared_files(safe)]

    def drop_needless_holds(self, fixes: Sequence[Fix]) -> list[Fix]:
        """Return the fixes without their holds on packages that they or the plan change."""
        changes = [fix for fix in (*self._taken, *fixes) if fix.action != "reinstall"]
        changed = [wanted.name for fix in changes for wanted in fix.packages]
        free = {owner.name for owner in map(self._context.package_of, changed) if owner}
        free.update(["torch"] if "pytorch-gpu" in changed else [])  # conda's name for its build
        holds = ({held: None for held in fix.keeps if held.name not in free} for fix in fixes)
        return [replace(fix, keeps=tuple(held)) for fix, held in zip(fixes, holds, strict=True)]

    def _list_held(self, fix: Fix) -> Iterator[Wanted]:
        """Yield the working packages that an install could move. Installers heed only those named.

        What a new package requires is not known, so those are the frameworks and whatever else
        pins NVIDIA's wheels.
        """
        if fix.action != "install" or all(wanted.name in TOOLKIT_WHEELS for wanted in fix.packages):
            return
        installed = self._installed
        names = [*filter(major_by_name, installed.required), "torch"]
        pins = [demand for name in names for demand in installed.demands(name) if demand.specifier]
        for package in self._context.packages:
            consumer, there = package.program.consumer, installed.by_name.get(package.name)
            own = [(pin.requirement.name, pin.specifier) for pin in pins if pin.needed_by == there]
            could_move = consumer or any(name != "torch" for name, _ in own)
            is_torchs = (
                consumer and consumer.module in COME_WITH_TORCH and installed.has("torch", "")
            )
            # To name one whose pin is broken already would undo whatever has broken it.
            is_whole = all(installed.has(*pin) for pin in own)
            if (
                there
                and could_move
                and is_whole
                and not (is_torchs or self._find_outside(there.name))
            ):
                yield Wanted(there.name, f"=={there.version}")

    def _will_have_nvcc(self, fixes: Sequence[Fix]) -> bool:
        """Return whether `env` will have an nvcc that works, now or once the fixes install one."""
        names = {wanted.name for fix in (*self._taken, *fixes) for wanted in fix.packages}
        is_coming = not names.isdisjoint([NVCC.package.pip, NVCC.conda_name])
        return is_coming or (has_a_compiler(self._context.resolved) and not self._nvcc_fails)

    def _remove_rivals(self, name: str, fixes: list[Fix], may_coexist: bool) -> list[Fix]:
        """Return the fixes, after the removal of each wheel that writes the same files.

        If one of those must stay, this raises Unsafe, unless the two `may_coexist`.
        """
        gone = names_in([*self._taken, *fixes], "remove")
        coming = names_in(self._taken, "install")
        coming += [name for fix in self._taken for name in fix.brings]
        try:
            for rival in rivals_of(name):
                if rival in coming:
                    raise Unsafe("unsafe.same-files", wheel=name, rival=rival)
                if rival in self._installed.by_name and rival not in gone:
                    self._check_removal(rival, fixes, overwriter=name)
                    fixes = [Fix("remove", (Wanted(rival),)), *fixes]
        except Unsafe:
            if not may_coexist:
                raise
        return fixes

    def _check_removal(self, name: str, fixes: Sequence[Fix], overwriter: str = "") -> None:
        """Raise Unsafe if a distribution cannot be removed, or if a package that stays needs it."""
        if directory := self._find_outside(name):
            raise Unsafe("unsafe.out-of-reach", rival=name, directory=directory)
        leaving = self._installed.find_leaving([*self._taken, *fixes])
        demands = self._installed.lasting_demands(name, leaving)
        users = [demand.needed_by.name for demand in demands if not demand.extra]
        is_replaced = any(name in rivals_of(kept) for kept in names_in(fixes, "reinstall"))
        for package in self._context.packages:
            is_used = name in package.suppliers and not is_replaced
            is_of_its_major = bool(package.program.cuda) and package.needs_wheel(name)
            if (is_used or is_of_its_major) and not any(map(package.owns, leaving)):
                users.append(package.name)
        if users:
            kind = "unsafe.overwrites" if overwriter else "unsafe.needed"
            raise Unsafe(kind, wheel=overwriter, rival=name, name=users[0])
        if name in names_in(self._taken, "install", "reinstall"):
            raise Unsafe("unsafe.other-fix", wanted=name)

    def _find_outside(self, name: str) -> str:
        """Return the directory of a distribution that only PYTHONPATH brings in, or ""."""
        there = self._installed.by_name.get(name)
        if there is None or self._context.advice.is_in_the_environment(there.site):
            return ""
        return there.site if drop_from_python_path(self._context.target, there.site) else ""

    def _restore_shared_files(self, fixes: Sequence[Fix]) -> Iterator[Fix]:
        """Yield a reinstall for each package that shares files with one that is removed."""
        installed = self._installed
        settled = installed.find_leaving([*self._taken, *fixes]).union(names_in(fixes, "reinstall"))
        for name in filter(installed.by_name.get, names_in(fixes, "remove")):
            files = (installed.record(installed.by_name[name]) or {}).keys()
            for other in installed.by_name.values():
                may_share = other.name not in settled and stem_of(other.name) == stem_of(name)
                if may_share and not files.isdisjoint(installed.record(other) or ()):
                    yield reinstall(self._context, other)
