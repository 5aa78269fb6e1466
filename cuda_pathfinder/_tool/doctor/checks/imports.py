"""Checks of what came of running the packages: their imports, and --deep."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cuda_pathfinder._tool.observe.computations import COMPUTATIONS
from cuda_pathfinder._tool.observe.importer import Trial
from cuda_pathfinder._tool.observe.loading import LONGEST_LINE
from cuda_pathfinder._versions import parse_version

from ..context import DoctorContext
from ..finding import (
    Finding,
    Quote,
    report,
)
from ..guesses.failed_imports import guess_fix, is_about_disabled_kernels, rate_unloadable
from ..package import InstalledPackage
from .cpu_builds import is_cpu_build_intended


def check_imports(context: DoctorContext) -> Iterator[Finding]:
    """Yield how each package's import went, and what it printed."""
    for package in context.asked:
        if not (trial := context.find_trial(package.program)):
            continue
        if trial.error:
            yield _report_import_error(context, package, trial)
            continue
        yield _judge_binaries(context, package, trial)
        yield from _check_output(package, trial)
        for feature, reason in trial.broken.items():
            version = package.program.version
            newer = f">{version},<{parse_version(version)[0] + 1}"
            kind, name = "feature.broken-binding", package.name
            fixes = [context.install_package(name, newer)]
            yield report(kind, "problem", feature, package=name, error=Quote(reason)).with_fixes(
                fixes
            )


def _report_import_error(
    context: DoctorContext, package: InstalledPackage, trial: Trial
) -> Finding:
    text = trial.error
    if trial.type in ("Crashed", "Died", "Hung", "SystemExit"):
        text += "".join(f", after printing: {line}" for line in _list_lines(trial.stderr)[-1:])
    finding = package.report("import.fails", "problem", error=Quote(text, trial.type))
    return guess_fix(context.current, finding, package, trial.type)


def _judge_binaries(context: DoctorContext, package: InstalledPackage, trial: Trial) -> Finding:
    """Return the finding for a package that imports, by the binaries that were loaded then."""
    owners = [group.owner for group in package.program.groups if not group.is_backend]
    has_loaded_any = any(context.has_loaded(package.program, path) for path in owners if path)
    for path, error in trial.unloadable.items():
        if status := rate_unloadable(context, path, error, has_loaded_any):
            library = os.path.basename(path)
            return package.report(
                "import.binary-fails", status, library=library, error=Quote(error)
            )
    return package.report("import.works", "ok")


def _check_output(package: InstalledPackage, trial: Trial) -> Iterator[Finding]:
    """Yield a warning if an import has said that its kernels are off, or has printed on stdout."""
    printed = _list_lines(trial.stdout)
    for line in (*_list_lines(trial.stderr), *printed):
        words = re.sub(r"^\S+:\d+: \w*Warning: ", "", line)
        if is_about_disabled_kernels(words):
            yield package.report("kernels-off.said", "warning", output=Quote(words))
            return
    # A line with its own version is a greeting, which its authors have meant.
    version = package.program.version.partition("+")[0]
    if printed and not (version and any(version in line for line in printed)):
        yield package.report("noise.printed", "warning", output=Quote(printed[0]))


def _list_lines(output: str) -> list[str]:
    return [line.strip()[:LONGEST_LINE] for line in output.splitlines() if line.strip()]


def check_computations(context: DoctorContext) -> Iterator[Finding]:
    """Yield, for --deep, whether each framework computes the right result on the GPU."""
    if not (context.runner and context.request.deep):
        return
    torch = context.package_of("torch")
    for package in context.asked:
        program, trial = package.program, context.find_trial(package.program)
        if not (program.consumer and program.name in COMPUTATIONS and trial) or trial.error:
            continue
        is_for_the_cpu = program.builds and program.builds.cpu_by_name and not program.groups
        if program.name == "triton" and not (torch and torch.program.cuda):
            yield package.report("compute.needs-torch", "skipped")
        elif is_for_the_cpu and is_cpu_build_intended(context):
            yield package.report("compute.cpu-build", "skipped")
        elif error := context.runner.importer.compute(program):
            quote = Quote(error, error.partition(": ")[0] if "Error: " in error else "")
            yield package.report("compute.fails", "problem", error=quote)
        else:
            yield package.report("compute.works", "ok")
