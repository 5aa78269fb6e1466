"""Checks that nvcc compiles an empty kernel, and finds the cause of a failure by experiment."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from functools import partial

from cuda_pathfinder._model import Candidate
from cuda_pathfinder._tool.env.selection import NVCC, PARTS, describe_mismatch, install_matching_set
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.observe.tools import run_nvcc
from cuda_pathfinder._tool.path_lookup import is_on_path
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..context import DoctorContext
from ..finding import Finding, Quote, Status, problem_if, report

KERNEL = "__global__ void kernel() {}\n"
CCCL = "#if __has_include(<cuda/std/version>)\n#include <cuda/std/version>\n#endif\n"
# These variables name a host compiler to nvcc, in these forms. Older releases know only the second.
HOST_VARIABLES = {"NVCC_CCBIN": "{}", "NVCC_PREPEND_FLAGS": "-ccbin={}"}


def check_nvcc(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether the chosen nvcc compiles, unless only some packages are asked about."""
    nvcc, timeout = context.resolved.chosen.get(NVCC), context.request.timeout
    if nvcc and context.runner and context.request.may_import and not context.named:
        context.show_progress("compiling with nvcc")
        try:
            yield _experiment(context, nvcc)
        except subprocess.TimeoutExpired:
            yield report("compile.nvcc-hangs", "warning", "nvcc", copy=nvcc, seconds=timeout)
        except OSError as error:
            reason = Quote(str(error))
            yield report("compile.nvcc-untried", "skipped", "nvcc", copy=nvcc, error=reason)


def _experiment(context: DoctorContext, nvcc: Candidate) -> Finding:
    """Return the finding for an nvcc. After a failure, simpler commands narrow down the cause."""
    target, find_error = context.target, partial(_find_error, context, nvcc)
    parts = [part for part in context.resolved.chosen.values() if part.install == nvcc.install]
    mismatch = describe_mismatch(parts)
    quoted = Quote(mismatch)
    conclude = partial(report, subject="nvcc", copy=nvcc, mismatch=quoted)

    is_host_named = any(map(target.environ.get, HOST_VARIABLES))
    is_host_on_path = all(
        map(partial(is_on_path, target), ["cl"] if target.windows else ["gcc", "g++"])
    )
    if not (is_host_named or is_host_on_path):  # Many have nvcc's wheel only for its ptxas.
        finding = conclude("compile.no-host-compiler", "skipped")
        return finding.with_note("compiler-mismatch", mismatch=quoted) if mismatch else finding

    # Compiling the host side is slower, and is needed only to test parts of several releases.
    error = find_error(KERNEL, "-c" if mismatch else "-cubin")
    if error and not nvcc.package and not nvcc.cuda and find_error("", "--version"):
        # This is a wrapper on PATH that has outlived its toolkit.
        return conclude("compile.nvcc-does-not-start", "skipped", error=error)
    if error and find_error("", "-E") and not find_error("", "-E", "-allow-unsupported-compiler"):
        finding = report("host-compiler.refused", "warning", copy=nvcc, error=error)
        return finding.with_fixes([_find_host_compiler(context, nvcc)])

    lacks_parts = nvcc.in_wheel and not {part.artifact for part in parts}.issuperset(PARTS)
    fixes = install_matching_set(context.advice, parts) if mismatch or lacks_parts else []
    if error:
        kind = "compile.nvcc-mixed" if mismatch else "compile.nvcc-fails"
        return conclude(kind, problem_if(bool(mismatch)), error=error).with_fixes(fixes)
    if mismatch and (error := find_error(CCCL, "-E")):
        # A framework such as JAX requires nvcc's wheel for ptxas, and compiles no C++.
        askers = context.installed.askers(nvcc.package)
        status: Status = "skipped" if askers and all(map(find_consumer, askers)) else "warning"
        return conclude("compile.no-cccl", status, error=error).with_fixes(fixes)
    return conclude("compile.nvcc-works", "ok")


def _find_error(
    context: DoctorContext, nvcc: Candidate, source: str, *options: str, **variables: str
) -> Quote | None:
    """Run nvcc on a source with some more variables, and return its error or None."""
    environ = {**context.target.environ, **variables}
    error = run_nvcc(nvcc.file, source, options, environ, context.request.timeout)
    return Quote(error) if error else None


def _find_host_compiler(context: DoctorContext, nvcc: Candidate) -> Fix | None:
    """Return the fix that names the newest g++-N on PATH that nvcc does compile with."""
    target = context.target
    programs = {name for entry in target.path_entries() for name in target.fs.names(entry)}
    compilers = filter(None, (re.fullmatch(r"g\+\+-?(\d+)", name) for name in sorted(programs)))
    for compiler in sorted(compilers, key=lambda match: int(match[1]), reverse=True):
        for variable, form in HOST_VARIABLES.items():
            setting = {variable: form.format(compiler[0])}
            holds_other_flags = form != "{}" and target.environ.get(variable)
            if not (holds_other_flags or _find_error(context, nvcc, KERNEL, "-cubin", **setting)):
                return Fix("set", variable=variable, value=setting[variable])
    return None
