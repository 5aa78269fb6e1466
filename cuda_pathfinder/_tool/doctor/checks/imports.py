"""Checks of what came of running the packages: their imports, --import and --deep."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._catalog import DRIVER
from cuda_pathfinder._catalog.consumers import BINDINGS
from cuda_pathfinder._catalog.features import BINDING_MODULES, release_of
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.doctor.variables import drop_from_python_path
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.torch_builds import installed_cuda
from cuda_pathfinder._tool.observe.child.calls import FROM_THE_LOADER, LONGEST_LINE
from cuda_pathfinder._tool.observe.child.facts import find_user_base
from cuda_pathfinder._tool.observe.child.working_directory import OverwriteRefused
from cuda_pathfinder._tool.observe.computations import COMPUTATIONS
from cuda_pathfinder._tool.observe.errors import read_errors
from cuda_pathfinder._tool.observe.importer import Trial
from cuda_pathfinder._tool.observe.messages import OLD_BINDINGS
from cuda_pathfinder._tool.redaction import shorten
from cuda_pathfinder._versions import format_version, parse_version

from ..context import DoctorContext
from ..evidence import Evidence, name_exception
from ..finding import Finding, Quote, Status, report
from ..package import InstalledPackage, read_loaded
from .cpu_builds import is_cpu_build_intended
from .loaded import judge_copy, judge_loaded
from .observed import judge_failure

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


@for_each_package
def check_imports(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield how a package's import went, what it printed, and whether it sees a GPU."""
    if not (trial := context.find_trial(package.program)):
        return
    yield from _judge_copies(context, package, trial)
    if trial.error:
        finding = _supply_module(context, _report_import_error(package, trial), package, trial)
        yield from _explain(context, finding, trial, package)
        return
    yield from _judge_binaries(context, package, trial)
    yield from _check_output(package, trial)
    if trial.no_gpu and context.resolver.hardware.gpus and package.program.groups:
        finding = package.report("compute.no-gpu", "problem", error=Quote(trial.no_gpu))
        yield from _explain(context, finding, trial, package)
    for feature, reason in trial.broken.items():
        version, name = package.program.version, package.name
        fix = context.install_package(name, f">{version},<{parse_version(version)[0] + 1}")
        finding = report(
            "feature.broken-binding", "problem", feature, package=name, error=Quote(reason)
        )
        yield finding.with_fixes([fix])


def check_first_imports(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each module of --import that failed, and for what the others loaded."""
    trials = context.runner.first_imports if context.runner else {}
    tried = {package.program.name: context.find_trial(package.program) for package in context.asked}
    for module, trial in trials.items():
        is_told = (own := tried.get(module)) and own.error  # by `check_imports`
        if trial.error and not is_told:
            error = Quote(trial.error, trial.type)
            finding = report("import.module-fails", "problem", module, error=error)
            finding = _upgrade_bindings(context, finding, trial)
            yield from (
                replace(found, is_observed=True)
                for found in _explain(context, finding, trial, None)
            )
    # One process imports them all, so the last has seen the most.
    for trial in [trial for trial in trials.values() if not trial.error][-1:]:
        yield from judge_loaded(context, trial.observation)


def _explain(
    context: DoctorContext, failure: Finding, trial: Trial, package: InstalledPackage | None
) -> Iterator[Finding]:
    """Yield a failure with its evidence, and what the trial was seen to lack."""
    if trial.type == OverwriteRefused.__name__:
        yield replace(failure, status="warning", kind="import.stopped")
        return
    evidence = _read_evidence(failure, trial)
    yield replace(failure, evidence=evidence)
    if failure.status == "problem":
        yield from judge_failure(context, evidence, package)


def _read_evidence(failure: Finding, trial: Trial) -> Evidence:
    """Return what a trial has shown, as if it had ended with the error that a finding quotes."""
    ending = f"GPU: {failure.quoted}" if failure.topic == "compute" else failure.quoted
    status = trial.observation.status or 1
    return Evidence(replace(trial.observation, status=status, ending=(ending,)), has_gpu=True)


def _judge_copies(
    context: DoctorContext, package: InstalledPackage, trial: Trial
) -> Iterator[Finding]:
    """Yield the wrong copies that a trial has loaded. If it has worked, only a driver counts."""
    predicted = {
        outcome.default.real_path
        for outcome in package.outcomes
        if outcome.breaks_program and outcome.default
    }
    for library, copy in read_loaded(context.inventory, trial.observation).items():
        if (trial.error or copy.artifact is DRIVER) and copy.real_path not in predicted:
            finding = judge_copy(context, trial.observation, library, copy)
            if (finding.status, finding.kind) == ("problem", "mapped.broken"):
                yield replace(finding, package=package.name)


def _report_import_error(package: InstalledPackage, trial: Trial) -> Finding:
    text = trial.error
    if trial.type in ("Crashed", "Died", "Hung", "SystemExit"):
        text += "".join(f", after printing: {line}" for line in _list_lines(trial.stderr)[-1:])
    return package.report("import.fails", "problem", error=Quote(text, trial.type))


def _supply_module(
    context: DoctorContext, failure: Finding, package: InstalledPackage, trial: Trial
) -> Finding:
    """Return a failed import with the fix that installs the module that it lacks, if one does."""
    name, installed = normalise(trial.module), context.installed
    if name in ("cuda", "cuda-bindings") and not context.target.distributions.build_of(BINDINGS):
        major = (context.resolved.release or MAJORS[-1:])[0]
        return failure.with_fixes([context.install_package("cuda-bindings", f"=={major}.*")])
    if name == "setuptools":  # old releases count on every venv to have it
        # torch requires Triton, and imports it only to compile.
        if not context.named and "torch" in installed.askers(package.name):
            failure = replace(failure, status="skipped")
        return failure.with_fixes([context.install_package(name, "")])
    for demand in installed.demands(name):
        if package.owns(demand.needed_by.name) and name not in installed.by_name:
            fix = context.install_package(name, demand.specifier)
            return failure.with_note("requires-absent", name=name).with_fixes([fix])
    return _upgrade_bindings(context.current, failure, trial)


def _upgrade_bindings(context: DoctorContext, failure: Finding, trial: Trial) -> Finding:
    """Return a failed import with a newer cuda-bindings as its fix, if it lacks a function."""
    functions = [
        error.subject for error in trial.observation.errors if error.message is OLD_BINDINGS
    ]
    if not (functions and (bindings := context.target.distributions.build_of(BINDINGS))):
        return failure
    specifier = f">{bindings.version},<{bindings.cuda[0] + 1}"
    for library in BINDING_MODULES:
        if since := release_of(library, functions[0], "bindings"):
            specifier = f">={format_version(since)},<{since[0] + 1}"
    failure = failure.with_note("newer-bindings", installed=bindings.version)
    return failure.with_fixes([context.install_package("cuda-bindings", specifier)])


def _judge_binaries(
    context: DoctorContext, package: InstalledPackage, trial: Trial
) -> Iterator[Finding]:
    """Yield the findings for a package that imports, by the binaries that were loaded then."""
    owners = [group.owner for group in package.program.groups if not group.is_backend]
    has_loaded_any = any(context.has_loaded(package.program, path) for path in owners if path)
    for path, error in trial.unloadable.items():
        if status := _rate_unloadable(context, path, error, has_loaded_any):
            library, quote = os.path.basename(path), Quote(error)
            finding = package.report("import.binary-fails", status, library=library, error=quote)
            yield from _explain(context, finding, trial, package)
            return
    yield package.report("import.works", "ok")


def _rate_unloadable(
    context: DoctorContext, path: str, error: str, has_loaded_any: bool
) -> Status | None:
    """Return the status for a binary that did not load, or None where that proves nothing.

    The package's own code may prepare for a library, by loading others first or defining symbols.
    """
    for lacking in read_errors(error):
        if lacking.is_missing_file or (
            lacking.is_foreign and context.is_in_a_wheel(lacking.subject)
        ):
            return None  # `check_needs` judges CUDA's libraries
    is_a_module = not os.path.basename(path).startswith("lib") and not path.endswith(".dll")
    if is_a_module and not has_loaded_any:
        return "problem"
    is_sure = FROM_THE_LOADER.search(error) and (is_a_module or "undefined symbol" not in error)
    return "warning" if is_sure or error.startswith("it crashed with") else None


def _check_output(package: InstalledPackage, trial: Trial) -> Iterator[Finding]:
    """Yield a warning if an import has said that its kernels are off, or has printed on stdout."""
    printed = _list_lines(trial.stdout)
    for line in (*_list_lines(trial.stderr), *printed):
        words = re.sub(r"^\S+:\d+: \w*Warning: ", "", line)
        if KERNELS.search(words) and TURNED_OFF.search(words) and not HARMLESS.search(words):
            finding = package.report("kernels-off.said", "warning", output=Quote(words))
            yield replace(finding, evidence=_read_evidence(finding, trial))
            return
    # A line with its own version is a greeting, which its authors have meant.
    version = package.program.version.partition("+")[0]
    if printed and not (version and any(version in line for line in printed)):
        yield package.report("noise.printed", "warning", output=Quote(printed[0]))


def _list_lines(output: str) -> list[str]:
    return [shorten(line.strip(), LONGEST_LINE) for line in output.splitlines() if line.strip()]


@for_each_package
def check_computations(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield, for --deep, whether a framework computes the right result on the GPU."""
    program, runner = package.program, context.runner
    trial = context.request.deep and program.consumer and context.find_trial(program)
    if not (runner and trial and program.name in COMPUTATIONS) or trial.error:
        return
    is_for_the_cpu = program.builds and program.builds.cpu_by_name and not program.groups
    if program.name == "triton" and not installed_cuda(context.target):
        yield package.report("compute.needs-torch", "skipped")
    elif is_for_the_cpu and is_cpu_build_intended(context):
        yield package.report("compute.cpu-build", "skipped")
    elif (trial := runner.compute(program)).error:
        quote = Quote(trial.error, name_exception([trial.error]))
        yield from _explain(
            context, package.report("compute.fails", "problem", error=quote), trial, package
        )
    else:
        yield package.report("compute.works", "ok")


def check_hidden(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each package that hides the environment's own copy from outside."""
    target, is_inside = context.target, context.advice.is_in_the_environment
    is_virtual = any(
        target.fs.exists(f"{prefix}/pyvenv.cfg") for prefix in target.interpreter.prefixes
    )
    if not (is_virtual or target.distributions.conda_prefix):
        return  # the user site is meant to hide the packages of the system's Python
    sites = filter(is_inside, target.distributions.sites)
    listed = [wheel for site in sites for wheel in target.distributions.in_site(site, ("",))]
    for own in {wheel.name: wheel for wheel in reversed(listed)}.values():
        first = context.installed.by_name[own.name]
        if first.site == own.site or is_inside(first.site):
            continue
        if not (context.package_of(own.name) or context.programs.read_distribution(own).groups):
            continue
        if fix := drop_from_python_path(target, first.site):
            kind = "hidden.python-path"
        elif first.site.startswith(target.interpreter.call(find_user_base)):
            kind, fix = "hidden.user-site", Fix("set", variable="PYTHONNOUSERSITE", value="1")
        else:
            continue
        package = context.package_of(own.name)
        name, version = package.name if package else own.name, first.version
        finding = report(kind, "warning", name, package=name, version=version, own=own.version)
        yield replace(finding, path=first.site).with_fixes([fix])
