"""Checks that nvcc compiles an empty kernel, and finds the cause of a failure by experiment."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Iterator

from cuda_pathfinder._model import Candidate
from cuda_pathfinder._tool.env.selection import (
    NVCC,
    PARTS,
    describe_mismatch,
    install_matching_set,
    release_of,
)
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.observe.runner import run_nvcc
from cuda_pathfinder.integrations.programs.contents import consumer_of

from ..context import DoctorContext
from ..finding import (
    Finding,
    Quote,
    Status,
    problem_if,
    report,
)

KERNEL = "__global__ void kernel() {}\n"
CCCL = "#if __has_include(<cuda/std/version>)\n#include <cuda/std/version>\n#endif\n"
# The ways to name a host compiler to nvcc, and their values. Older releases know only the second.
HOST_VARIABLES = {"NVCC_CCBIN": "{}", "NVCC_PREPEND_FLAGS": "-ccbin={}"}

Nvcc = Callable[..., str | None]  # the `nvcc` of `check_nvcc`


def check_nvcc(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether the chosen nvcc compiles, unless only some packages are asked about."""
    copy, timeout = context.resolved.chosen.get(NVCC), context.request.timeout
    if not (copy and context.runner) or not context.request.may_import or context.named:
        return

    def nvcc(source: str, *options: str, **variables: str) -> str | None:
        environ = {**context.target.environ, **variables}
        return run_nvcc(copy.file, source, options, environ, timeout)

    context.show_progress("compiling with nvcc")
    try:
        yield _experiment(context, copy, nvcc)
    except subprocess.TimeoutExpired:
        yield report("compile.nvcc-hangs", "warning", "nvcc", copy=copy, seconds=timeout)
    except OSError as error:
        yield report("compile.nvcc-untried", "skipped", "nvcc", copy=copy, error=Quote(str(error)))


def _experiment(context: DoctorContext, copy: Candidate, nvcc: Nvcc) -> Finding:
    own = [part for part in context.resolved.chosen.values() if part.install == copy.install]
    mixed = describe_mismatch(own)
    mismatch = Quote(mixed or "")

    def conclude(kind: str, status: Status, error: str = "") -> Finding:
        return report(kind, status, "nvcc", copy=copy, mismatch=mismatch, error=Quote(error))

    if not _has_a_host_compiler(context):  # many have the wheel only for its ptxas
        finding = conclude("compile.no-host-compiler", "skipped")
        return finding.with_note("compiler-mismatch", mismatch=mismatch) if mixed else finding

    # Only the parts of several releases need the slower host side to prove that they fit.
    error = nvcc(KERNEL, "-c" if mixed else "-cubin")
    if error and not copy.package and not copy.cuda and nvcc("", "--version"):
        # A wrapper on PATH that has outlived its toolkit is nobody's compiler.
        return conclude("compile.nvcc-does-not-start", "skipped", error)
    if error and nvcc("", "-E") and not nvcc("", "-E", "-allow-unsupported-compiler"):
        finding = report("host-compiler.refused", "warning", copy=copy, error=Quote(error))
        return finding.with_fixes([_find_host_compiler(context, nvcc)])

    lacking = {*PARTS} - {part.artifact for part in own} if copy.in_wheel else ()
    fixes = install_matching_set(context.advice, own, release_of(own)) if mixed or lacking else []
    if error:
        kind = "compile.nvcc-mixed" if mixed else "compile.nvcc-fails"
        return conclude(kind, problem_if(bool(mixed)), error).with_fixes(fixes)
    if mixed and (error := nvcc(CCCL, "-E")):
        status: Status = "skipped" if _is_here_for_ptxas(context, copy) else "warning"
        return conclude("compile.no-cccl", status, error).with_fixes(fixes)
    return conclude("compile.nvcc-works", "ok")


def _is_here_for_ptxas(context: DoctorContext, nvcc: Candidate) -> bool:
    """Return whether only frameworks require nvcc's wheel, as JAX does, which compiles no C++."""
    askers = context.installed.askers(nvcc.package)
    return bool(askers) and all(map(consumer_of, askers))


def _has_a_host_compiler(context: DoctorContext) -> bool:
    target = context.target
    names = ("cl",) if target.windows else ("gcc", "g++")
    return any(map(target.environ.get, HOST_VARIABLES)) or all(map(target.is_on_path, names))


def _find_host_compiler(context: DoctorContext, nvcc: Nvcc) -> Fix | None:
    """Return the fix that names the newest g++-N on PATH that nvcc does compile with."""
    versions: dict[int, str] = {}
    for directory in context.target.path_entries():
        for name in context.target.fs.names(directory):
            if match := re.fullmatch(r"g\+\+-?(\d+)", name):
                versions.setdefault(int(match[1]), name)
    for _, name in sorted(versions.items(), reverse=True):
        for variable, form in HOST_VARIABLES.items():
            value = form.format(name)
            holds_other_flags = form != "{}" and context.target.environ.get(variable)
            if not holds_other_flags and not nvcc(KERNEL, "-cubin", **{variable: value}):
                return Fix("set", variable=variable, value=value)
    return None
