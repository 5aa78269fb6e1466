"""Links each failure that was observed to the findings that explain it.

A finding that quotes a failure carries its `Evidence`. The other findings come from checks that
know nothing of that failure, and they explain it only if the program has met what they describe.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cuda_pathfinder._tool.observe.observation import Gap

from .context import DoctorContext
from .evidence import Evidence
from .finding import Finding, Quote
from .symptoms import Symptom

# These say what the loader would do. Where its log is there, that tells better.
PREDICTIONS = ("needs", "loader-path", "opens", "stub-driver", "wrong-driver", "file")
ABOUT_NEEDS = ("needs", "loader-path", "requirements")
ABOUT_DAMAGE = ("file", "load", "wheel")  # a program dies of such a file without naming it


def link_failures(context: DoctorContext, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, in which the failure of each trial names its cause."""
    hidden = {finding.package: finding for finding in findings if finding.topic == "hidden"}
    linked = []
    for finding in findings:
        if finding.is_fault and (hider := hidden.get(finding.package, finding)) is not finding:
            # An installer would change the environment's copy, which is not the one at fault.
            finding = replace(finding.with_fixes([]), cause=hider.id)
        elif finding.topic == "hidden":
            own = [other for other in findings if other.package == finding.package]
            finding = replace(finding, is_optional=all(other.status != "problem" for other in own))
        elif finding.evidence and finding.package and finding.is_fault and not finding.fixes:
            finding = _link_trial(context, finding, finding.evidence, findings)
        linked.append(finding)
    return linked


def _link_trial(
    context: DoctorContext, failure: Finding, evidence: Evidence, findings: Sequence[Finding]
) -> Finding:
    package = context.package_of(failure.package)
    names = {failure.package, "torch" if package and package.program.after else failure.package}
    suspects = [
        finding
        for finding in findings
        if finding.package in names or not context.package_of(finding.package)
    ]
    if cause := next(iter(_find_causes(context, evidence, suspects)), None):
        is_intended = failure.kind == "compute.no-gpu" and cause.status == "warning"
        status = "warning" if is_intended else failure.status
        return replace(failure, cause=cause.cause or cause.id, status=status)
    if failure.kind == "compute.no-gpu":  # the driver starts, and nothing is known to be wrong
        failure = replace(failure, status="skipped")
    return failure if failure.topic == "kernels-off" else failure.with_note("cause-unknown")


def select_for_command(
    context: DoctorContext, evidence: Evidence, findings: Sequence[Finding]
) -> list[Finding]:
    """Return how a watched command or process did, and only those findings that it has met."""
    causes = _find_causes(context, evidence, findings)
    causes += [finding for finding in findings if finding.id in {cause.cause for cause in causes}]
    findings = [finding for finding in findings if not _is_repeated(finding, causes)]
    causes = [cause for cause in causes if cause in findings]
    endings = [finding for finding in findings if finding.topic == "command"]  # unless ignored
    met = filter(None, (_rate(finding, evidence, finding in causes) for finding in findings))
    return [*met, *(_explain_ending(ending, evidence, causes) for ending in endings)]


def _rate(finding: Finding, evidence: Evidence, is_a_cause: bool) -> Finding | None:
    """Return a finding with the status that it has for a program, or None if that never met it."""
    if is_a_cause and finding.is_fault:
        is_sure = evidence.errors or finding.explains or finding.topic in ABOUT_DAMAGE
        return replace(finding if is_sure else finding.with_note("not-named"), status="problem")
    is_running = evidence.observation.status is None
    if is_running and finding.kind in ("mapped.broken", "mapped.elsewhere"):
        return finding
    did_no_harm = finding.is_fault and finding.is_observed
    return replace(finding, status="warning", is_optional=True) if did_no_harm else None


def _explain_ending(ending: Finding, evidence: Evidence, causes: Sequence[Finding]) -> Finding:
    """Return how a program has ended, with the cause or else with what can be said without one."""
    if causes:
        return replace(ending, cause=causes[0].cause or causes[0].id)
    if ending.is_fault and not (evidence.errors or evidence.has_crashed):
        return replace(ending, status="skipped").with_note("not-cudas")
    if evidence.has_given_up and not evidence.exact_errors:  # it may mean one operation only
        return replace(ending, status="warning")
    return _add_usual_meaning(ending, evidence) if ending.is_fault else ending


def _is_repeated(finding: Finding, causes: Sequence[Finding]) -> bool:
    """Return whether one of the causes tells of the same wrong copy, and has a better fix."""
    same = [cause for cause in causes if cause.path == finding.path and cause is not finding]
    if finding.kind == "linker-too-old.conflict":
        return any(cause.topic in ("mapped", *PREDICTIONS) for cause in same)
    if finding.kind == "needs.wrong-copy":  # of any installed package that would get that driver
        return any(cause.topic in ("stub-driver", "wrong-driver") and cause.fixes for cause in same)
    return finding.topic == "mapped" and any(cause.topic in PREDICTIONS for cause in same)


def _add_usual_meaning(ending: Finding, evidence: Evidence) -> Finding:
    """Return a failure that has no known cause, with what its error usually means."""
    if not evidence.exact_errors:
        return ending.with_note("cause-unknown")
    error = evidence.exact_errors[0]
    if not evidence.is_fatal(error):  # The meaning must not seem to be that of the last error.
        ending = ending.with_note("printed-earlier", error=Quote(error.text))
    if not evidence.is_self_explaining:
        ending = ending.with_note("cause-unconfirmed")
    return ending.with_note("usually", meaning=error.message)


def _select_met(
    context: DoctorContext, evidence: Evidence, faults: Sequence[Finding]
) -> list[Finding]:
    """Return the faults of the files that a program has opened, and of their whole packages."""
    files = set(map(context.target.fs.real, evidence.observation.files))
    packages = {name for file in files for name in context.list_claimants(file)}

    def is_met(fault: Finding) -> bool:
        if fault.path and context.target.fs.real(fault.path) in files:
            return True
        owners = {fault.package, *context.list_claimants(fault.path or "")}
        is_of_a_whole_package = fault.topic == "torch-build" or fault.kind == "wheel.overwritten"
        return is_of_a_whole_package and fault.status == "problem" and bool(owners & packages)

    return list(filter(is_met, faults))


def _find_causes(
    context: DoctorContext, evidence: Evidence, findings: Sequence[Finding]
) -> list[Finding]:
    """Return the findings that explain a failure, the most direct first."""
    faults = [finding for finding in findings if finding.is_fault and not finding.evidence]
    causes = [finding for finding in faults if finding.explains is evidence]
    if not evidence.may_be_cudas:
        return causes
    causes += _select_about_misses(context, evidence, faults)
    met = _select_met(context, evidence, faults)
    confirmed = _select_confirmed(evidence, faults, met)
    if evidence.is_self_explaining or (evidence.exact_errors and (causes or confirmed)):
        return causes + confirmed
    # No error points at these, so only what is sure to fail counts.
    return causes + [finding for finding in met if finding.status == "problem"] + confirmed


def _select_about_misses(
    context: DoctorContext, evidence: Evidence, faults: Sequence[Finding]
) -> list[Finding]:
    """Return the faults that say why a library which the program looked for was not there."""
    about_needs = [fault for fault in faults if fault.topic in ABOUT_NEEDS]
    selected = []
    for package in context.asked:
        if any(package.lacks(miss.name, context.had_hooks) for miss in evidence.misses):
            selected += [fault for fault in about_needs if package.owns(fault.package)]
    if any(miss.name.startswith("libcuda.so") for miss in evidence.misses):
        selected += [fault for fault in faults if fault.id == "driver"]
    return selected


def _select_confirmed(
    evidence: Evidence, faults: Sequence[Finding], met: Sequence[Finding]
) -> list[Finding]:
    """Return the faults that the program's errors point at, and that its loads do not rule out."""
    confirmed = [fault for error in evidence.errors for fault in Symptom(error).select(faults)]
    if Gap.NO_LOADER_LOG not in evidence.observation.gaps:
        confirmed = [fault for fault in confirmed if fault in met or fault.topic not in PREDICTIONS]
    if evidence.observation.loaded and not evidence.exact_errors:
        # Some package does use CUDA, so another's build for the CPU is probably meant.
        return [
            fault for fault in confirmed if (fault.topic, fault.status) != ("cpu-build", "warning")
        ]
    return confirmed
