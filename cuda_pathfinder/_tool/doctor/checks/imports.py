"""Checks of what came of running the packages: their imports, --deep, and --import."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._catalog.consumers import BINDINGS
from cuda_pathfinder._catalog.features import BINDING_MODULES, release_of
from cuda_pathfinder._catalog.packages import CUDNN, MAJORS
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._explain.sentences import describe_build, describe_fault
from cuda_pathfinder._model import Candidate, replace
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.observe.computations import COMPUTATIONS
from cuda_pathfinder._tool.observe.importer import Trial
from cuda_pathfinder._tool.observe.loading import FROM_THE_LOADER, LONGEST_LINE
from cuda_pathfinder._versions import format_version, parse_version

from ..context import (
    OF_THE_DRIVER,
    DoctorContext,
    Finding,
    Fixes,
    InstalledPackage,
    Status,
    problem_if,
)

# Cython's own words, which are all that it tells.
LACKS_FUNCTION = re.compile(r"cuda\.bindings\.cy(\w+) does not export expected C function (\w+)")
LACKS_BINDINGS = re.compile(r"'cuda\.bindings'|'bindings' from 'cuda'")
LACKS_MODULE = re.compile(r"No module named '(\w+)'")
LACKS_LIBRARY = re.compile(r"([^\s/:]+): cannot open shared object")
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


def check_imports(context: DoctorContext) -> Iterator[Finding]:
    """Yield how each package's import went, and what it printed."""
    if not context.runner:
        return
    for package in context.asked:
        if not (trial := context.runner.importer.wait_for(package.program)):
            continue
        if trial.error:
            yield _report_import_error(context, package, trial)
            continue
        yield _judge_binaries(context, package, trial)
        yield from _check_output(context, package, trial)
        for feature, reason in trial.broken.items():
            version = package.program.version
            newer = f">{version},<{parse_version(version)[0] + 1}"
            fixes = [context.install_package(package.name, newer)]
            yield Finding(f"feature:{feature}", "problem", reason, fixes, package.name)


def _report_import_error(
    context: DoctorContext, package: InstalledPackage, trial: Trial
) -> Finding:
    error = trial.error
    if trial.type in ("Crashed", "Died", "Hung", "SystemExit"):
        last_words = _list_lines(trial.stderr)[-1:]
        error += "".join(f", after printing: {line}" for line in last_words)
    remark, fixes = _explain_import_error(context.current, error, package)
    message = f"{package.label} cannot be imported: {error}{remark}"
    finding = Finding(f"import:{package.name}", "problem", message, fixes, package.name)
    if "No module named 'setuptools'" in error:  # old releases count on every venv to have it
        finding = finding._replace(fixes=[context.install_package("setuptools", "")])
        # torch requires Triton, and imports it only to compile.
        is_unused = not context.named and "torch" in context.installed.askers(package.name)
        return finding._replace(status="skipped") if is_unused else finding
    if fixes:
        return finding
    # A missing module is one of its own files or of its requirements. Other errors are anything.
    consumer = package.program.consumer
    if consumer and consumer.proof and trial.type in ("ModuleNotFoundError", "Crashed"):
        fix = context.install_package(package.name, f"=={package.program.version}")
        return finding._replace(fixes=[fix, replace(fix, action="reinstall")])
    return _add_cause(context, package, finding, error)


def _judge_binaries(context: DoctorContext, package: InstalledPackage, trial: Trial) -> Finding:
    """Return the finding for a package that imports, by the binaries that were loaded then."""
    name, real = f"import:{package.name}", context.target.fs.real
    owners = [group.owner for group in package.program.groups if not group.is_backend]
    has_loaded_any = any(real(owner) in trial.mapped for owner in filter(None, owners))
    for path, error in trial.unloadable.items():
        if status := _rate_unloadable(context, path, error, has_loaded_any):
            message = f"{package.label} cannot load {os.path.basename(path)}: {error}"
            finding = Finding(name, status, message, package=package.name)
            return _add_cause(context, package, finding, error)
    return Finding(name, "ok", f"{package.label} imports", package=package.name)


def _rate_unloadable(
    context: DoctorContext, path: str, error: str, has_loaded_any: bool
) -> Status | None:
    """Return the status for a binary that did not load, or None where that proves nothing.

    The package's own code may prepare for a library, by loading others first or defining symbols.
    """
    is_a_module = not os.path.basename(path).startswith("lib") and not path.endswith(".dll")
    lacking = LACKS_LIBRARY.search(error)
    if lacking and library_of(lacking[1], windows=False):  # which reading has judged
        return None
    if lacking and _is_in_a_wheel(context, lacking[1]):
        return None
    if is_a_module and not has_loaded_any:
        return "problem"
    if error.startswith("it crashed with"):  # as its own package was loading it
        return "warning"
    is_sure = FROM_THE_LOADER.search(error) and (is_a_module or "undefined symbol" not in error)
    return "warning" if is_sure else None


def _is_in_a_wheel(context: DoctorContext, filename: str) -> bool:
    distributions = context.installed.by_name.values()
    return any(context.target.metadata.record(each, f"/{filename},") for each in distributions)


def _check_output(
    context: DoctorContext, package: InstalledPackage, trial: Trial
) -> Iterator[Finding]:
    """Yield a warning if an import has said that its kernels are off, or has printed on stdout."""
    printed = _list_lines(trial.stdout)
    for line in (*_list_lines(trial.stderr), *printed):
        words = re.sub(r"^\S+:\d+: \w*Warning: ", "", line)
        if KERNELS.search(words) and TURNED_OFF.search(words) and not HARMLESS.search(words):
            message = f"{package.label} goes on without some of its kernels, and says: {words}"
            finding = Finding(f"kernels-off:{package.name}", "warning", message, (), package.name)
            yield _add_cause(context, package, finding, words)
            return
    # A line with its own version is a greeting, which its authors have meant.
    version = package.program.version.partition("+")[0]
    if printed and not (version and any(version in line for line in printed)):
        message = f"{package.label} prints on stdout as it is imported: {printed[0]}"
        yield Finding(f"noise:{package.name}", "warning", message, package=package.name)


def _list_lines(output: str) -> list[str]:
    return [line.strip()[:LONGEST_LINE] for line in output.splitlines() if line.strip()]


def check_computations(context: DoctorContext) -> Iterator[Finding]:
    """Yield, for --deep, whether each framework computes the right result on the GPU."""
    if not (context.runner and context.request.deep):
        return
    for package in context.asked:
        program, name = package.program, f"compute:{package.name}"
        trial = context.runner.importer.wait_for(program)
        if not (program.consumer and program.name in COMPUTATIONS and trial) or trial.error:
            continue
        if reason := _find_reason_to_skip(context, package):
            yield Finding(name, "skipped", f"{package.label} {reason}", package=package.name)
        elif error := context.runner.importer.compute(program):
            message = f"{package.label} does not compute on the GPU: {error}"
            finding = Finding(name, "problem", message, package=package.name)
            yield _add_cause(context, package, finding, f"GPU {error}")
        else:
            message = f"{package.label} computes the right result on the GPU"
            yield Finding(name, "ok", message, package=package.name)


def _find_reason_to_skip(context: DoctorContext, package: InstalledPackage) -> str:
    program, torch = package.program, context.package_of("torch")
    if program.name == "triton" and not (torch and torch.program.cuda):
        return "needs torch for CUDA to launch a kernel"
    is_for_the_cpu = program.builds and program.builds.cpu_by_name and not program.groups
    has_a_finding = any(each.id == f"cpu-build:{package.name}" for each in context.findings)
    return "is the build for the CPU" if is_for_the_cpu and not has_a_finding else ""


def _add_cause(
    context: DoctorContext, package: InstalledPackage, failure: Finding, error: str
) -> Finding:
    """Return a failure with the earlier finding that explains it, or with word that none does."""
    faults = [finding for finding in context.findings if finding.is_fault]
    suspects = [finding for finding in faults if finding.id in OF_THE_DRIVER]
    suspects += [finding for finding in faults if context.is_about(finding, package)]
    if package.program.after and (torch := context.package_of("torch")):
        suspects += [finding for finding in faults if context.is_about(finding, torch)]
    of_libraries = [finding for finding in faults if not context.package_of(finding.package)]
    suspects += [finding for finding in of_libraries if _shares_a_library(finding, error)]
    wrong_drivers = {finding.cause for finding in faults if finding.id in OF_THE_DRIVER} - {""}
    for finding in sorted(suspects, key=lambda finding: finding.status != "problem"):
        is_of_the_driver = finding.id in OF_THE_DRIVER or finding.cause in wrong_drivers
        if _can_driver_explain(error) if is_of_the_driver else _can_explain(finding, error):
            return failure._replace(cause=finding.cause or finding.id)
    if failure.id.startswith("kernels-off:") or LACKS_LIBRARY.search(error):  # it tells its cause
        return failure
    return failure._replace(message=f"{failure.message.rstrip('.')}. The cause is not known")


def _can_driver_explain(error: str) -> bool:
    if lacking := LACKS_LIBRARY.search(error):
        artifact = library_of(lacking[1], windows=False)
        return bool(artifact and artifact.is_part_of_driver)
    is_unrelated = FROM_THE_LOADER.search(error) or LACKS_MODULE.search(error)
    return bool(ABOUT_THE_GPU.search(error)) and not is_unrelated


def _can_explain(finding: Finding, error: str) -> bool:
    """Return whether a finding about a package may be the cause of an error of that package."""
    kind = finding.id.partition(":")[0]
    if kind in ("kernels", "cpu-build"):
        return bool(ABOUT_THE_GPU.search(error)) and not LACKS_LIBRARY.search(error)
    if LACKS_MODULE.search(error):
        return kind in ("requirements", "wheel", "import")
    if kind in ("needs", "loader-path") and (lacking := LACKS_LIBRARY.search(error)):
        return lacking[1] in finding.message
    is_central = finding.status == "problem" or kind not in ABOUT_OPTIONAL_PARTS
    return is_central or _shares_a_library(finding, error)


def _shares_a_library(finding: Finding, error: str) -> bool:
    return any(name in error for name in LIBRARY_NAME.findall(finding.message))


def check_first_imports(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each module of --import that failed, and for what the others loaded."""
    if not context.runner:
        return
    found = []
    for module, answer in context.runner.failed_imports.items():
        remark, fixes = _explain_import_error(context, answer["error"], None)
        message = f"{module} cannot be imported: {answer['error']}{remark}"
        found.append(Finding(f"import:{module}", "problem", message, fixes))
    if context.runner.imported:
        found += _check_mapped(context)
    yield from (finding._replace(is_always_shown=True) for finding in found)


def _explain_import_error(
    context: DoctorContext, error: str, package: InstalledPackage | None
) -> tuple[str, Fixes]:
    """Return a remark and the fixes for an error that names its own cause, or "" and none."""
    lacking = LACKS_FUNCTION.search(error)
    if lacking and (bindings := context.target.distributions.build_of(BINDINGS)):
        libraries = {module: library for library, module in BINDING_MODULES.items()}
        if since := release_of(libraries.get(lacking[1], ""), lacking[2], "bindings"):
            specifier = f">={format_version(since)},<{since[0] + 1}"
        else:
            specifier = f">{bindings.version},<{bindings.cuda[0] + 1}"
        remark = f". It was built against a newer release than {describe_build(bindings)}"
        return remark, [context.install_package("cuda-bindings", specifier)]
    if package and LACKS_BINDINGS.search(error):
        major = (context.resolved.release or MAJORS[-1:])[0]
        return "", [context.install_package("cuda-bindings", f"=={major}.*")]
    if package and (module := LACKS_MODULE.search(error)):
        name, installed = normalise(module[1]), context.installed
        for demand in installed.demands(name):
            if package.owns(demand.needed_by.name) and name not in installed.by_name:
                remark = f". It requires {name}, which is not installed"
                return remark, [context.install_package(name, demand.specifier)]
    return "", []


def _check_mapped(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each CUDA library that this process has loaded, and for each conflict."""
    loaded = context.resolver.process.loaded
    copies = [copy for copy in loaded if copy.artifact.is_public]
    if not copies:
        yield Finding("mapped", "ok", "the import loaded no CUDA library")
    conflicts = []
    for index, copy in enumerate(copies):
        name = f"mapped:{copy.artifact.name}"
        conflicts += find_conflicts(copy, copies[index + 1 :])
        if copy.fault:
            message = f"{copy.path} is loaded, and {describe_fault(copy.fault)}"
            yield Finding(name, "problem", message, [context.drop_from_loader_path(copy.directory)])
        else:
            yield Finding(name, "ok", f"{describe_copy(copy)} is loaded")
            yield from _check_duplicates(context, copy, copies[:index])

    # Two majors may well live side by side, so they get one warning in all.
    mixes = [conflict for conflict in conflicts if conflict.kind == "mixed-majors"]
    for conflict in conflicts:
        if conflict not in mixes[1:]:
            message, fix = context.advice.explain_conflict(conflict)
            yield Finding(conflict.kind, problem_if(conflict not in mixes), message, [fix])

    cudnn = {os.path.dirname(copy.real) for copy in loaded if copy.artifact.package is CUDNN}
    if len(cudnn) > 1:
        fixes = [fix for fix in map(context.drop_from_loader_path, sorted(cudnn)) if fix]
        message = f"the loaded parts of cuDNN lie in {' and '.join(sorted(cudnn))}"
        yield Finding("split-family", "problem", message, fixes[:1])


def _check_duplicates(
    context: DoctorContext, copy: Candidate, earlier: Sequence[Candidate]
) -> Iterator[Finding]:
    wsl = copy.artifact.is_part_of_driver and context.target.hardware.wsl_directory(copy.artifact)
    for other in earlier:
        if wsl and copy.real.startswith(wsl) and other.real.startswith(wsl):
            continue  # the one in lib opens the one in drivers
        if other.artifact is copy.artifact and not copy.is_of_another_major(other):
            drop = context.drop_from_loader_path
            message = f"{describe_copy(copy)} and {describe_copy(other)} are both loaded"
            fix = drop(copy.directory) or drop(other.directory)
            yield Finding("mapped-twice", "warning", message, [fix])
