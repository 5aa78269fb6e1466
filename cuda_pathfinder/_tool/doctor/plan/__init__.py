"""The planner, which makes of the findings' fixes one plan that is safe and complete."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cuda_pathfinder._gpu.fit import driver_runs
from cuda_pathfinder._tool.fix.fixes import Fix, names_in, packages_in
from cuda_pathfinder._tool.fix.safety import Unsafe
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder.integrations.variants import loader_path_entries

from ..context import DoctorContext
from ..finding import Finding, Note
from .prediction import is_predictable, predict_findings
from .safety import Safety

MOST_ROUNDS = 4  # of checks on an overlay
# An overlay in this order ends up with the files that the installer's commands leave.
ORDER = ("unset", "set", "remove", "install", "reinstall", "run", "evaluate")
NVCC_FINDINGS = ("compile:nvcc", "host-compiler")


def make_plan(
    context: DoctorContext, findings: Sequence[Finding]
) -> tuple[list[Finding], list[Fix]]:
    """Return the findings, each with only its safe fixes, and the plan.

    The plan also has the fixes for what would newly appear after it.
    """
    nvcc_fails = any(finding.is_fault and finding.id in NVCC_FINDINGS for finding in findings)
    plan = Plan(context, nvcc_fails)
    findings = plan.add_all((context.request.select or list)(findings))
    plan.is_predicting = True
    # A finding whose fixes were left out may come back with others, for the plan's major.
    seen = {finding.identity for finding in findings if finding.fixes}
    if (context.named or context.request.select) and is_predictable(context, plan.taken):
        # What was wrong before and has not been asked about is not the plan's business.
        seen.update(finding.identity for finding in predict_findings(context, ()))
    for _ in range(MOST_ROUNDS):
        if not is_predictable(context, plan.taken):
            break
        count, predicted = len(plan.taken), predict_findings(context, plan.merge())
        plan.add_all([finding for finding in predicted if finding.identity not in seen])
        if len(plan.taken) == count:
            break
        seen.update(finding.identity for finding in predicted)
    return findings, plan.merge()


class Plan:
    """A Plan collects fixes. Those of one finding are taken or left together."""

    def __init__(self, context: DoctorContext, nvcc_fails: bool) -> None:
        self.taken: list[Fix] = []
        self.is_predicting = False  # whether findings are of the packages as they will be
        self._context = context
        self._safety = Safety(context, self.taken, nvcc_fails)
        self._major = 0  # the CUDA major that the plan takes the environment to, if it does

    def add_all(self, findings: Sequence[Finding]) -> list[Finding]:
        """Take the safe fixes, the most urgent first, and return each finding with its own."""
        order = sorted(range(len(findings)), key=lambda index: _rank(findings[index]))
        # Each gets a second try, since the package that stood in its way may be leaving by then.
        results = [replace(finding, fixes=()) for finding in findings]
        for index in order * 2:
            if not results[index].fixes:
                results[index] = self._add(findings[index])
        return results

    def _add(self, finding: Finding) -> Finding:
        offers = (finding.fixes, finding.moves_to), (finding.fallback, 0)
        refusals, unfixed = [], replace(finding, fixes=())
        for fixes, moves_to in ((list(fixes), major) for fixes, major in offers if fixes):
            if self._is_obsolete(finding, fixes, moves_to):
                return unfixed
            try:
                fixes = self._safety.make_safe(fixes)
            except Unsafe as choice:
                refusals.append(choice)
                continue
            is_due = finding.is_fault and not finding.is_optional
            if is_due and not all(map(self._is_needless, fixes)):
                self.taken += [fix for fix in fixes if fix not in self.taken]
                self._major = self._major or moves_to
            return replace(finding, fixes=tuple(fixes))
        if not refusals or finding.status == "skipped":
            return unfixed
        if finding.is_ok_if_pinned:
            return replace(unfixed, status="ok")
        return unfixed.with_note("no-safe-fix", reason=Note(refusals[0].kind, refusals[0].facts))

    def _is_obsolete(self, finding: Finding, fixes: Sequence[Fix], moves_to: int) -> bool:
        """Return whether the plan already removes the package or the major that fixes are for."""
        context, name = self._context, finding.package
        leaving = self._context.installed.find_leaving(self.taken)
        # `env` would give an nvcc of the major that is left.
        sets_the_toolkit = self._major and any(fix.action == "evaluate" for fix in fixes)
        if sets_the_toolkit or leaving.intersection(names_in(fixes, "reinstall")):
            return True
        if self.is_predicting:  # the finding has seen the plan's work already
            return False
        if self._major and moves_to not in (0, self._major):
            return True
        # What a package needs for itself it needs whatever the major of the rest.
        is_a_packages = name in context.installed.by_name or context.package_of(name)
        if is_a_packages and not (moves_to or major_by_name(name)):
            return name in leaving
        majors = {major_by_name(wheel) for wheel in names_in(fixes, "install")}
        majors.update(fix.release[0] for fix in fixes if fix.release)
        hardware = context.resolver.hardware
        if context.packages and not all(driver_runs((n,), hardware) for n in majors if n):
            return True  # the packages that hold the environment to that major have the finding
        return bool(self._major and majors - {self._major, None})

    def _is_needless(self, fix: Fix) -> bool:
        """Return whether a fix only asks for what is installed already."""
        is_plain = fix.action == "install" and fix.source == "pip" and not fix.index
        has = self._context.installed.has
        return is_plain and all(
            has(wanted.name, wanted.specifier) and not wanted.extras for wanted in fix.packages
        )

    def merge(self) -> list[Fix]:
        """Return the fixes, with one range a package."""
        # Each was narrowed by those before it, so the last is the one that suits all.
        narrowest = {
            package.name: package.specifier for package in packages_in(self.taken, "install")
        }
        newest_release = max((fix.release for fix in self.taken), default=())
        leaving, fixes = self._context.installed.find_leaving(self.taken), []
        for fix in self._safety.drop_needless_holds(self.taken):
            packages = fix.packages
            if fix.action == "install" and fix.source == "pip":
                packages = tuple(replace(old, specifier=narrowest[old.name]) for old in packages)
            elif fix.action == "reinstall":
                packages = tuple(wanted for wanted in packages if wanted.name not in leaving)
            fix = replace(fix, packages=packages, release=fix.release and newest_release)
            if fix.packages or fix.command:
                fixes.append(fix)
        fixes += _merge_variables(self.taken, self._context.target.environ)
        return sorted(fixes, key=lambda fix: ORDER.index(fix.action))


def _rank(finding: Finding) -> tuple[bool, ...]:
    # A move to another major comes first, because it makes the fixes for the old one needless.
    # Of those, torch's does, since the other packages follow it.
    fixes = finding.fixes
    moves_torch = bool(finding.moves_to) and "torch" in names_in(fixes, "install")
    removes = any(fix.action == "remove" for fix in fixes)
    urgency = finding.is_fault, finding.status == "problem", moves_torch, finding.moves_to, removes
    return tuple(not holds for holds in urgency)


def _merge_variables(taken: Sequence[Fix], environ: Mapping[str, str]) -> Iterator[Fix]:
    """Yield the first edit of each variable. The edits of LD_LIBRARY_PATH add up."""
    for variable in filter(None, dict.fromkeys(fix.variable for fix in taken)):
        edits = [fix for fix in taken if fix.variable == variable]
        old = loader_path_entries(environ.get(variable, ""))
        paths = [fix.value.split(":") for fix in edits]
        added = [entry for path in paths for entry in path if entry not in old]
        kept = [entry for entry in paths[0] if all(entry in path for path in paths)]
        is_a_path = variable == "LD_LIBRARY_PATH"
        yield Fix.of_loader_path(dict.fromkeys([*added, *kept])) if is_a_path else edits[0]
