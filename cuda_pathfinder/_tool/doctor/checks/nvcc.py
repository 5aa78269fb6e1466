"""Checks that nvcc compiles an empty kernel, and finds the cause of a failure by experiment."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Iterator

from cuda_pathfinder._explain.copies import describe_copy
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

from ..context import DoctorContext, Finding, Status

ID = "compile:nvcc"
KERNEL = "__global__ void kernel() {}\n"
CCCL = "#if __has_include(<cuda/std/version>)\n#include <cuda/std/version>\n#endif\n"
# The ways to name a host compiler to nvcc, and their values. Older releases know only the second.
HOST_VARIABLES = {"NVCC_CCBIN": "{}", "NVCC_PREPEND_FLAGS": "-ccbin={}"}

Nvcc = Callable[..., str | None]  # the `nvcc` of `try_nvcc`


def try_nvcc(context: DoctorContext) -> Iterator[Finding]:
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
        yield Finding(ID, "warning", f"{describe_copy(copy)} hung for {timeout:g} seconds")
    except OSError as error:
        yield Finding(ID, "skipped", f"{describe_copy(copy)} could not be tried: {error}")


def _experiment(context: DoctorContext, copy: Candidate, nvcc: Nvcc) -> Finding:
    own = [each for each in context.resolved.chosen.values() if each.install == copy.install]
    mixed = describe_mismatch(own)
    if not _has_a_host_compiler(context):  # many have the wheel only for its ptxas
        reason = f"there is no C++ compiler for {describe_copy(copy)} to work with"
        return Finding(ID, "skipped", f"{reason}, and {mixed}" if mixed else reason)

    # Only the parts of several releases need the slower host side to prove that they fit.
    error = nvcc(KERNEL, "-c" if mixed else "-cubin")
    if error and not copy.package and not copy.cuda and nvcc("", "--version"):
        # A wrapper on PATH that has outlived its toolkit is nobody's compiler.
        return Finding(ID, "skipped", f"{describe_copy(copy)} does not start: {error}")
    if error and nvcc("", "-E") and not nvcc("", "-E", "-allow-unsupported-compiler"):
        message = f"{describe_copy(copy)} refuses the host's C++ compiler: {error}"
        return Finding("host-compiler", "warning", message, [_find_host_compiler(context, nvcc)])

    lacking = {*PARTS} - {each.artifact for each in own} if copy.in_wheel else ()
    fixes = install_matching_set(context.advice, own, release_of(own)) if mixed or lacking else []
    if error and mixed:
        return Finding(ID, "problem", f"nvcc cannot compile, since {mixed}: {error}", fixes)
    if error:
        return Finding(ID, "warning", f"{describe_copy(copy)} cannot compile: {error}", fixes)
    if mixed and (error := nvcc(CCCL, "-E")):
        status: Status = "skipped" if _is_here_for_ptxas(context, copy) else "warning"
        return Finding(ID, status, f"nvcc cannot use CCCL, since {mixed}: {error}", fixes)
    return Finding(ID, "ok", f"{describe_copy(copy)} compiles a kernel")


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
