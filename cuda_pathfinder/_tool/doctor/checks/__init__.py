"""The checks. Each is a function from the context to findings, and none sees another's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ..causes import link_failures
from ..context import DoctorContext
from ..finding import OF_THE_DRIVER, Finding
from . import (
    bitsandbytes,
    build_tools,
    cpu_builds,
    driver,
    imports,
    kernels,
    layout,
    loaded,
    lock,
    majors,
    missing,
    needs,
    nodes,
    nvcc,
    observed,
    opened,
    parts,
    requirements,
    torch_extensions,
    trials,
    unfinished_fix,
    wheels,
)

Check = Callable[[DoctorContext], Iterable[Finding]]

# The order does not change the report. Those that wait for the imports come last to save time.
CHECKS: tuple[Check, ...] = (
    unfinished_fix.check_unfinished_fix,
    layout.check_release,
    layout.check_broken_files,
    layout.check_conflicts,
    layout.check_families,
    layout.check_variables,
    layout.check_loader_cache,
    driver.check_driver_files,
    build_tools.check_build_nvcc,
    kernels.check_kernels,
    majors.check_majors,
    cpu_builds.check_cpu_builds,
    needs.check_optional_needs,
    needs.check_needs,
    needs.check_other_finder,
    missing.check_named,
    parts.check_parts,
    requirements.check_requirements,
    imports.check_hidden,
    observed.check_command,
)
# These run code or read the contents of files, so they are left out for an overlay.
FIRST_HAND_CHECKS: tuple[Check, ...] = (
    trials.check_trials,
    nvcc.check_nvcc,
    build_tools.check_triton_tools,
    bitsandbytes.check_bitsandbytes,
    opened.check_opened,
    wheels.check_wheels,
    wheels.check_unreadable_binaries,
    torch_extensions.check_torch_extensions,
    imports.check_imports,
    imports.check_computations,
    imports.check_first_imports,
    loaded.check_restart,
)
# These are added for the machines of `--gpu` and `--driver`.
NODE_CHECKS: tuple[Check, ...] = (
    nodes.check_cuda_release,
    nodes.check_nodes,
    nodes.check_image_driver,
    nodes.check_for_packages,
    nodes.check_host_toolkit,
)
# Those that names and versions are enough for.
LOCK_CHECKS: tuple[Check, ...] = (
    layout.check_conflicts,
    kernels.check_kernels,
    majors.check_majors,
    cpu_builds.check_cpu_builds,
    nodes.check_cuda_release,
    nodes.check_nodes,
    nodes.check_for_packages,
    lock.check_lock,
    lock.check_locked_packages,
)
# Findings are sorted by the first of these globs that matches their kind, so that a cause comes
# before its effects. Those of equal urgency also enter the plan in this order.
REPORT_ORDER = """
    unfinished-fix.* processor.* no-packages.* hidden.*
    requirements.other-major* requirements.other-compiler requirements.overlapping-builds release.*
    kernels.* cpu-build.* requirements.absent* needs.* loader-path.* torch-build.* opens.* binary.*
    settings.* file.* *.conflict split-family.* build-nvcc.* triton-tools.* *-variable.*
    stale-cache.* driver.missing *-driver.* requirements.* load.* feature.* compile.* link.* driver*
    gpu.* launch.* host-* wheel* links.* mapped.* build.* import.* *
"""
# The findings whose kinds start so are shown even where only some packages are asked about.
ABOUT_EVERY_PACKAGE = ("settings", "processor", "lock", "unfinished-fix", "restart", "host-toolkit")


def run_checks(context: DoctorContext) -> list[Finding]:
    """Return the findings that the request asks for, each once, in the order of the report.

    If the package that decides the CUDA major is to be swapped for another build, everything else
    is judged for the major of that build.
    """
    context = context.for_major(majors.find_next_major(context))
    results = [(check, finding) for check in _select_checks(context) for finding in check(context)]
    unique: dict[object, Finding] = {}
    for _, finding in sorted(results, key=lambda result: _rank(*result)):
        first = unique.setdefault(key := (finding.status, finding.identity), finding)
        unique[key] = replace(first, explains=first.explains or finding.explains)
    explained = link_failures(context, list(unique.values()))
    return [finding for finding in explained if _is_asked_for(context, finding)]


def _select_checks(context: DoctorContext) -> Sequence[Check]:
    if context.request.lock:
        return LOCK_CHECKS
    if context.evidence and not context.evidence.may_be_cudas:  # there is nothing to explain
        return [observed.check_command]
    first_hand = () if context.is_overlay else FIRST_HAND_CHECKS
    return *CHECKS, *first_hand, *(NODE_CHECKS if context.target.hardware.given else ())


def _rank(check: Check, finding: Finding) -> tuple[object, ...]:
    """Return a finding's place in the report. Equal ones keep the order that their check gave."""
    matches = [fnmatchcase(finding.kind, pattern) for pattern in REPORT_ORDER.split()]
    return matches.index(True), finding.package, check.__name__


def _is_asked_for(context: DoctorContext, finding: Finding) -> bool:
    patterns = " ".join(context.request.ignore).replace(",", " ").split()
    if any(fnmatchcase(finding.id, pattern) for pattern in patterns):
        return False
    if context.evidence and context.is_overlay:  # a command's plan is not to complete the toolkit
        return bool(finding.explains or context.package_of(finding.package))
    if not context.named or finding.is_observed or finding.id in OF_THE_DRIVER:
        return True
    if finding.kind.startswith(ABOUT_EVERY_PACKAGE) and not finding.package:
        return True
    return any(context.is_about(finding, package) for package in context.asked)
