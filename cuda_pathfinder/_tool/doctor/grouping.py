"""Groups the problems and the warnings by what causes them, so that each cause is told once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .context import Finding, Status
from .diagnosis import Diagnosis, PackageVerdict

# These hold a package's own words, which the user may know the fault by.
QUOTING = ("import:", "compute:", "kernels-off:")


class Cause(NamedTuple):
    """A Cause is the findings that have one fault behind them. The first of them tells it."""

    findings: Sequence[Finding]
    packages: Sequence[PackageVerdict]  # those that it affects

    @property
    def status(self) -> Status:
        """Return the status of its worst finding."""
        return "problem" if any(each.status == "problem" for each in self.findings) else "warning"


def group_by_cause(diagnosis: Diagnosis) -> list[Cause]:
    """Return the causes of a diagnosis's problems, and then those of its warnings."""
    groups: list[list[Finding]] = []
    faults = [finding for finding in diagnosis.checks if finding.is_fault]
    marks = {id(finding): _list_marks(diagnosis, finding) for finding in faults}
    for finding in sorted(faults, key=lambda finding: _rank(diagnosis, finding)):
        for group in groups:
            if any(_is_related(finding, other, marks) for other in group):
                group.append(finding)
                break
        else:
            groups.append([finding])
    causes = [Cause(group, _list_affected(diagnosis, group)) for group in groups]
    return sorted(causes, key=lambda cause: cause.status != "problem")


def list_details(diagnosis: Diagnosis, cause: Cause) -> list[Finding]:
    """Return the findings of a cause that add something to what its first one says."""
    first, *others = cause.findings
    told, details = {strip_label(diagnosis, first)}, []
    for finding in others:
        is_an_effect = finding.cause and not first.package and not finding.id.startswith(QUOTING)
        if not is_an_effect and strip_label(diagnosis, finding) not in told:
            told.add(strip_label(diagnosis, finding))
            details.append(finding)
    return details


def strip_label(diagnosis: Diagnosis, finding: Finding) -> str:
    """Return a finding's message without the package that it starts with, if it does."""
    labels = (f"{verdict.label} " for verdict in diagnosis.verdicts)
    return finding.message.removeprefix(next(filter(finding.message.startswith, labels), ""))


def _rank(diagnosis: Diagnosis, finding: Finding) -> tuple[bool, ...]:
    """Return a key that puts a fault before its effects, and the machine before the packages."""
    is_a_packages = strip_label(diagnosis, finding) != finding.message
    return finding.id.startswith(QUOTING), is_a_packages, finding.status != "problem"


def _list_marks(diagnosis: Diagnosis, finding: Finding) -> set[str]:
    """Return what two findings of one cause may share: a culprit, a sentence, or a fix."""
    marks = {finding.cause, strip_label(diagnosis, finding)}
    for fix in filter(None, finding.fixes):
        if not fix.is_enable:  # which fixes many things at once
            marks.add(diagnosis.installer.line([fix]) or "")
    return marks - {""}


def _is_related(finding: Finding, earlier: Finding, marks: dict[int, set[str]]) -> bool:
    return finding.cause == earlier.id or bool(marks[id(finding)] & marks[id(earlier)])


def _list_affected(diagnosis: Diagnosis, findings: Sequence[Finding]) -> list[PackageVerdict]:
    return [each for each in diagnosis.verdicts if any(one in each.findings for one in findings)]
