"""Guesses from the text of a package's error or output what has caused it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._catalog.consumers import BINDINGS
from cuda_pathfinder._catalog.features import BINDING_MODULES, release_of
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.observe.errors import find_missing_library, is_loader_error
from cuda_pathfinder._versions import format_version

from ..context import DoctorContext
from ..finding import (
    OF_THE_DRIVER,
    Finding,
    Status,
)
from ..package import InstalledPackage

# Cython's own words, which are all that it tells.
LACKS_FUNCTION = re.compile(r"cuda\.bindings\.cy(\w+) does not export expected C function (\w+)")


LACKS_BINDINGS = re.compile(r"'cuda\.bindings'|'bindings' from 'cuda'")


LACKS_MODULE = re.compile(r"No module named '(\w+)'")


LIBRARY_NAME = re.compile(r"lib[\w+-]+\.so")


ABOUT_THE_GPU = re.compile(r"cuda|gpu|nvidia|nvml|driver|device|kernel", re.IGNORECASE)


# A line that has one word of each of these says that a package goes on without its kernels.
KERNELS = re.compile(
    r"\b(cuda|gpus?|kernels?|extensions?|ops|native|_C)\b|\.so\b|cpu[- ]only|to (the )?cpu",
    re.IGNORECASE,
)


TURNED_OFF = re.compile(
    r"(can't|cannot|could not|couldn't|failed to|unable to|skipping) (be )?(load|import)"
    r"|\bdisabl(ed|ing)\b|turned off|fall(s|ing)?[ -]?back|unavailable|without (gpu|cuda)"
    r"|(not|n't) (be )?(available|installed|compiled|built|used|loaded)",
    re.IGNORECASE,
)


HARMLESS = re.compile(r"\bload CPU\b|warn\(")  # the latter is the source line under a warning


# A warning of one of these kinds explains only an error that names the same library.
ABOUT_OPTIONAL_PARTS = ("opens", "loader-path", "needs", "file", "noise", "kernels-off")
# The kinds of the findings that only quote a failure, and whose cause is another finding.
FAILURES = ("import.fails", "import.binary-fails", "kernels-off.said", "compute.fails")
OF_A_TORCH_MISMATCH = re.compile(
    r"operator \S+ does not exist|undefined symbol|DLL load|WinError 127"
)


def guess_fix(
    context: DoctorContext, failure: Finding, package: InstalledPackage | None, exception: str
) -> Finding:
    """Return the finding for a failed import with the fixes that its error suggests, if any."""
    error = failure.quoted
    lacking = LACKS_FUNCTION.search(error)
    if lacking and (bindings := context.target.distributions.build_of(BINDINGS)):
        libraries = {module: library for library, module in BINDING_MODULES.items()}
        if since := release_of(libraries.get(lacking[1], ""), lacking[2], "bindings"):
            specifier = f">={format_version(since)},<{since[0] + 1}"
        else:
            specifier = f">{bindings.version},<{bindings.cuda[0] + 1}"
        failure = failure.with_note("newer-bindings", installed=bindings.version)
        return failure.with_fixes([context.install_package("cuda-bindings", specifier)])
    if package is None:
        return failure
    if LACKS_BINDINGS.search(error):
        major = (context.resolved.release or MAJORS[-1:])[0]
        return failure.with_fixes([context.install_package("cuda-bindings", f"=={major}.*")])
    name = normalise(module[1]) if (module := LACKS_MODULE.search(error)) else ""
    if name == "setuptools":  # old releases count on every venv to have it
        # torch requires Triton, and imports it only to compile.
        if not context.named and "torch" in context.installed.askers(package.name):
            failure = replace(failure, status="skipped")
        return failure.with_fixes([context.install_package(name, "")])
    for demand in context.installed.demands(name):
        if package.owns(demand.needed_by.name) and name not in context.installed.by_name:
            fix = context.install_package(name, demand.specifier)
            return failure.with_note("requires-absent", name=name).with_fixes([fix])
    # A missing module is one of its own files or of its requirements. Other errors are anything.
    consumer = package.program.consumer
    if consumer and consumer.proof and exception in ("ModuleNotFoundError", "Crashed"):
        fix = context.install_package(package.name, f"=={package.program.version}")
        return failure.with_fixes([fix, replace(fix, action="reinstall")])
    return failure


def is_about_disabled_kernels(line: str) -> bool:
    """Return whether a line of output says that a package goes on without its kernels."""
    return bool(KERNELS.search(line) and TURNED_OFF.search(line) and not HARMLESS.search(line))


def rate_unloadable(
    context: DoctorContext, path: str, error: str, has_loaded_any: bool
) -> Status | None:
    """Return the status for a binary that did not load, or None where that proves nothing.

    The package's own code may prepare for a library, by loading others first or defining symbols.
    """
    is_a_module = not os.path.basename(path).startswith("lib") and not path.endswith(".dll")
    lacking = find_missing_library(error)
    if lacking and library_of(lacking, windows=False):  # which reading has judged
        return None
    if lacking and _is_in_a_wheel(context, lacking):
        return None
    if is_a_module and not has_loaded_any:
        return "problem"
    if error.startswith("it crashed with"):  # as its own package was loading it
        return "warning"
    is_sure = is_loader_error(error) and (is_a_module or "undefined symbol" not in error)
    return "warning" if is_sure else None


def _is_in_a_wheel(context: DoctorContext, filename: str) -> bool:
    distributions = context.installed.by_name.values()
    return any(
        context.target.metadata.record(distribution, f"/{filename},")
        for distribution in distributions
    )


def add_causes(context: DoctorContext, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, in which each quoted failure names the earlier one that explains it."""
    results: list[Finding] = []
    packages = {package.name: package for package in context.asked}
    for finding in findings:
        if finding.kind in FAILURES and finding.is_fault and not finding.fixes:
            faults = [earlier for earlier in results if earlier.is_fault]
            finding = _add_cause(context, packages[finding.package], finding, faults)
        results.append(finding)
    return results


def _add_cause(
    context: DoctorContext, package: InstalledPackage, failure: Finding, faults: Sequence[Finding]
) -> Finding:
    error = f"GPU {failure.quoted}" if failure.topic == "compute" else failure.quoted
    suspects = [finding for finding in faults if finding.id in OF_THE_DRIVER]
    wrong_drivers = {finding.cause for finding in suspects} - {""}
    suspects += [finding for finding in faults if context.is_about(finding, package)]
    if package.program.after and (torch := context.package_of("torch")):
        suspects += [finding for finding in faults if context.is_about(finding, torch)]
    of_libraries = [finding for finding in faults if not context.package_of(finding.package)]
    suspects += [finding for finding in of_libraries if _shares_a_library(finding, error)]
    for finding in sorted(suspects, key=lambda finding: finding.status != "problem"):
        is_of_the_driver = finding.id in OF_THE_DRIVER or finding.cause in wrong_drivers
        if _can_driver_explain(error) if is_of_the_driver else _can_explain(finding, error):
            return replace(failure, cause=finding.cause or finding.id)
    if failure.topic == "kernels-off" or find_missing_library(error):  # it tells its cause
        return failure
    return failure.with_note("cause-unknown")


def _can_driver_explain(error: str) -> bool:
    if lacking := find_missing_library(error):
        artifact = library_of(lacking, windows=False)
        return bool(artifact and artifact.is_part_of_driver)
    is_unrelated = is_loader_error(error) or LACKS_MODULE.search(error)
    return bool(ABOUT_THE_GPU.search(error)) and not is_unrelated


def _can_explain(finding: Finding, error: str) -> bool:
    """Return whether a finding about a package may be the cause of an error of that package."""
    kind = finding.topic
    if kind in ("kernels", "cpu-build"):
        return bool(ABOUT_THE_GPU.search(error)) and not find_missing_library(error)
    if LACKS_MODULE.search(error):
        return kind in ("requirements", "wheel", "import")
    if kind in ("needs", "loader-path") and (lacking := find_missing_library(error)):
        return finding.mentions(lacking)
    is_central = finding.status == "problem" or kind not in ABOUT_OPTIONAL_PARTS
    return is_central or _shares_a_library(finding, error)


def _shares_a_library(finding: Finding, error: str) -> bool:
    return any(map(finding.mentions, LIBRARY_NAME.findall(error)))
