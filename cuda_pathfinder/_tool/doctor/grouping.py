"""Groups the problems and the warnings by what causes them, so that each cause is told once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .diagnosis import Diagnosis, PackageVerdict, find_worst_status
from .finding import QUOTING, Finding, Status


class Cause(NamedTuple):
    """The findings that one fault has caused. The first of them describes the fault."""

    findings: Sequence[Finding]
    packages: Sequence[PackageVerdict]  # those that it affects

    @property
    def status(self) -> Status:
        """Return the status of its worst finding."""
        return find_worst_status(self.findings)

    def has_any(self, findings: Sequence[Finding]) -> bool:
        """Return whether it is the cause of one of some findings."""
        own = {(finding.status, finding.identity) for finding in self.findings}
        return any((finding.status, finding.identity) in own for finding in findings)


def group_by_cause(diagnosis: Diagnosis) -> list[Cause]:
    """Return the causes of a diagnosis's problems, and then those of its warnings."""
    groups: list[list[Finding]] = []
    for finding in sorted((check for check in diagnosis.checks if check.is_fault), key=_rank):
        for group in groups:
            if any(_has_same_cause(finding, earlier) for earlier in group):
                group.append(finding)
                break
        else:
            groups.append([finding])
    causes = [Cause(group, _list_affected(diagnosis, group)) for group in groups]
    return sorted(causes, key=lambda cause: cause.status != "problem")


def list_details(cause: Cause) -> list[Finding]:
    """Return the findings of a cause that add something to what its first one says."""
    first, *others = cause.findings
    told, details = {first.terms}, []
    for finding in others:
        is_an_effect = finding.cause and not first.package and not finding.id.startswith(QUOTING)
        if not is_an_effect and finding.terms not in told:
            told.add(finding.terms)
            details.append(finding)
    return details


def _rank(finding: Finding) -> tuple[bool, ...]:
    """Return a key that puts a fault before its effects, and the machine before the packages."""
    return finding.id.startswith(QUOTING), bool(finding.version), finding.status != "problem"


def _has_same_cause(finding: Finding, earlier: Finding) -> bool:
    """Return whether two findings have the same culprit, the same facts, or a fix in common."""
    if finding.cause and finding.cause in (earlier.id, earlier.cause):
        return True
    return finding.terms == earlier.terms or bool(_list_changes(finding) & _list_changes(earlier))


def _list_changes(finding: Finding) -> set[object]:
    """Return what a finding's fixes change. `enable` is left out, since it fixes many things."""
    fixes = [fix for fix in finding.fixes if not fix.is_enable]
    return {(fix.action, fix.packages, fix.variable, fix.value, fix.command) for fix in fixes}


def _list_affected(diagnosis: Diagnosis, findings: Sequence[Finding]) -> list[PackageVerdict]:
    return [
        verdict for verdict in diagnosis.verdicts if Cause(findings, ()).has_any(verdict.findings)
    ]
