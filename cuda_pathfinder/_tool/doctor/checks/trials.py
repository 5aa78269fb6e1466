"""Checks what came of loading each library, and of compiling, linking and launching a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import NVVM, row
from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._resolve.rules import find_conflicts

from ..context import DoctorContext
from ..finding import Finding, Quote, report
from ..library_trials import LibraryTrials, Load
from ..supply import upgrade_links
from .driver import judge_age, judge_start, list_gpus
from .kernels import judge_nvrtc


def check_loads(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether each library loads, and a finding for each feature that one of them lacks."""
    if not (trials := context.library_trials):
        return
    for load in trials.loads.values():
        yield _judge_load(context, load)
    for name, reason in trials.answers.get("features", {}).get("broken", {}).items():
        copy = trials.working[FEATURES[name].library]
        finding = report("feature.broken", "problem", name, copy=copy, error=Quote(reason))
        yield _blame(context, finding, copy)


def _judge_load(context: DoctorContext, load: Load) -> Finding:
    copy, answer, name = load.copy, load.answer, load.copy.artifact.name
    if load.failed_needs:
        return report("load.needs-failed", "skipped", name, libraries=load.failed_needs)
    if answer.get("type") == "IncompatibleError":
        return report("load.forbidden", "skipped", name)
    if "error" in answer:
        error = Quote(answer["error"])
        finding = report(
            "load.fails", "problem", name, package=copy.package, copy=copy, error=error
        )
        return finding.with_fixes(upgrade_links(context, copy) or [context.replace(copy)])
    if reason := answer["refused"].get(copy.real):
        other, error = answer["path"], Quote(reason)
        finding = report("load.refused", "warning", name, copy=copy, other=other, error=error)
        return _blame(context, finding, copy)
    return report("load.works", "ok", name, package=copy.package, copy=copy)


def check_nvrtc(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether nvrtc compiles, with and without headers, and whether its output links."""
    if not (context.request.may_import and (trials := context.library_trials)):
        return
    if not (nvrtc := trials.working.get("nvrtc")):
        yield _report_skipped(context, trials, "compile", "nvrtc", "nvrtc")
    elif error := trials.answers["nvrtc"].get("error"):
        finding = report("compile.fails", "problem", "nvrtc", copy=nvrtc, error=Quote(error))
        yield _blame(context, finding, nvrtc)
    else:
        yield report("compile.nvrtc-works", "ok", "nvrtc")
        yield _judge_link(context, trials, nvrtc)
        yield _judge_headers(context, trials, nvrtc)


def _judge_headers(context: DoctorContext, trials: LibraryTrials, nvrtc: Candidate) -> Finding:
    if not (headers := context.resolved.get("cudart", "headers")):
        return _report_skipped(context, trials, "compile", "headers", "cudart", "headers")
    if not (error := trials.answers["headers"].get("error")):
        return report("compile.headers-work", "ok", "headers", copy=headers)
    kind = "compile.headers-rejected"
    finding = report(kind, "problem", "headers", copy=headers, compiler=nvrtc, error=Quote(error))
    if headers.is_of_another_major(nvrtc):
        return finding.with_fixes(context.install([headers.artifact], nvrtc.cuda))
    return _blame(context, finding, headers)


def check_nvvm(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether nvvm compiles with libdevice, and whether its output links."""
    if not (context.request.may_import and (trials := context.library_trials)):
        return
    nvvm, libdevice = trials.working.get("nvvm"), context.resolved.get("device", "bitcode")
    if not nvvm:
        yield _report_skipped(context, trials, "compile", "nvvm", "nvvm")
    elif not libdevice:
        yield _blame(context, report("compile.no-libdevice", "problem", "nvvm", copy=nvvm), nvvm)
    elif error := trials.answers["nvvm"].get("error"):
        kind, path = "compile.nvvm-fails", libdevice.path
        finding = report(kind, "problem", "nvvm", copy=nvvm, libdevice=path, error=Quote(error))
        yield _blame(context, finding, nvvm)
    else:
        yield report("compile.nvvm-works", "ok", "nvvm")
        yield _judge_link(context, trials, nvvm)


def _judge_link(context: DoctorContext, trials: LibraryTrials, compiler: Candidate) -> Finding:
    name = compiler.artifact.name
    if "nvJitLink" not in trials.working:
        return _report_skipped(context, trials, "link", name, "nvJitLink")
    if not (linker := trials.find_linker_for(compiler)):
        return report("link.other-majors", "skipped", name)
    if not (text := trials.answers[f"link:{name}"].get("error")):
        return report("link.works", "ok", name)
    error = Quote(text)
    finding = report("link.fails", "problem", name, copy=linker, compiler=compiler, error=error)
    conflict = next(iter(find_conflicts(linker, [compiler])), None)
    if not conflict or linker.origin.strategy == "pin":
        return _blame(context, finding, linker)
    if not context.feeds_the_linker(compiler):
        return replace(finding, status="skipped").with_note("link-is-unused")
    return finding.with_fixes([context.resolve(conflict)], context.downgrade(compiler, linker))


def check_gpu(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether the driver is new enough and starts, and whether a kernel runs."""
    if not (trials := context.library_trials):
        return
    if not (driver := trials.working.get("cuda")):
        yield report("launch.no-driver", "skipped")
        return
    if trials.driver_release:
        yield judge_age(context, driver, trials.driver_release)
    yield judge_start(context, driver, trials.answers["start"])
    if "launch" not in trials.answers:
        yield report("launch.untried", "skipped")
    elif error := trials.answers["launch"].get("error"):
        nvrtc, gpus = trials.working["nvrtc"], list_gpus(context, trials.answers["start"])
        hardware = _model.replace(context.resolver.hardware, gpus=tuple(gpus))
        too_old = judge_nvrtc(context, nvrtc, hardware)
        yield too_old or report("launch.fails", "problem", copy=nvrtc, error=Quote(error))
    else:
        yield report("launch.works", "ok")


def _blame(context: DoctorContext, finding: Finding, copy: Candidate) -> Finding:
    """Return a finding that counts against a copy's package, with the fix that replaces it."""
    return replace(finding, package=copy.package).with_fixes([context.replace(copy)])


def _report_skipped(
    context: DoctorContext,
    trials: LibraryTrials,
    topic: str,
    subject: str,
    name: str,
    kind: str = "library",
) -> Finding:
    """Return the finding for a trial that was not run for lack of a component."""
    artifact, resolved = row(name, kind), context.resolved
    if artifact in resolved.chosen or artifact in resolved.find_broken():
        return report(f"{topic}.not-working", "skipped", subject, name=name)
    # A package that needs nvvm has a finding of its own. This one only completes the set.
    nvrtc = trials.working.get("nvrtc") if artifact is NVVM else None
    fixes = context.install([artifact], (nvrtc and nvrtc.cuda) or resolved.release)
    return report(f"{topic}.not-installed", "skipped", subject, name=name).with_fixes(fixes)
