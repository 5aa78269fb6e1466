"""Checks of the tools that run later: the nvcc of torch's extensions, and Triton's C compiler."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from cuda_pathfinder._gpu.fit import can_target_all, list_unsupported_gpus
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.env.selection import NVCC, install_matching_set
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.torch_builds import installed_cuda
from cuda_pathfinder._tool.observe.child import facts
from cuda_pathfinder._tool.observe.tools import ask_nvcc_release
from cuda_pathfinder._tool.path_lookup import find_program, is_on_path
from cuda_pathfinder._versions import Version, format_version, is_different

from ..context import EVALUATE_ENV, DoctorContext
from ..finding import Finding, Fixes, Note, problem_if, report
from ..system_packages import SystemPackage, install_from_system

COMPILERS = "gcc", "clang"  # those that Triton looks for, unless CC is set
INCLUDE_VARIABLES = "CPATH", "C_INCLUDE_PATH"
GCC, C_HEADERS = SystemPackage("gcc", "gcc"), SystemPackage("libc6-dev", "glibc-devel")
FIRST_NVCC_WHEEL = 13  # that of CUDA 12 has only ptxas


def check_build_nvcc(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning if torch's extensions would be built with an nvcc that does not suit."""
    target, hardware = context.target, context.resolver.hardware
    cuda = installed_cuda(target)
    variable = next(filter(target.environ.get, ("CUDA_HOME", "CUDA_PATH")), "")
    nvcc = _find_build_nvcc(target, variable) if cuda else None
    if not (nvcc and (release := _find_release(context, nvcc))):
        return
    gpus = (
        []
        if target.environ.get("TORCH_CUDA_ARCH_LIST")
        else list(list_unsupported_gpus(release, hardware))
    )
    if is_different(release[:1], cuda):
        kind = "build-nvcc.other-major"
    elif gpus and can_target_all(cuda[:1], hardware):  # or else torch itself has to go
        kind = "build-nvcc.unknown-gpu"
    else:
        return
    finding = report(
        kind, "warning", package="torch", path=nvcc, release=release, cuda=cuda, gpus=gpus
    )
    if home := _find_fitting_toolkit(context, cuda):
        yield finding.with_fixes([Fix("set", variable="CUDA_HOME", value=home)])
        return
    has_a_package = cuda[0] >= FIRST_NVCC_WHEEL or context.advice.uses_conda
    fixes = install_matching_set(context.advice, (), cuda) if has_a_package else []
    advice = Note("get-toolkit", {"cuda": cuda})
    # Most users of torch build nothing, so the plan has a compiler only for one who has chosen one.
    yield finding.with_fixes(
        fixes and [*fixes, EVALUATE_ENV], otherwise=advice, is_optional=not variable
    )


def _find_build_nvcc(target: Target, variable: str) -> str | None:
    """Return the nvcc that torch.utils.cpp_extension would call, if there is one."""
    home = target.environ.get(variable)
    if not home and (on_path := find_program(target, "nvcc")):
        home = os.path.dirname(os.path.dirname(on_path))
    return find_program(target, f"{home or target.fs.at('/usr/local/cuda')}/bin/nvcc")


def _find_release(context: DoctorContext, nvcc: str) -> Version:
    real = context.target.fs.real(nvcc)
    known = [copy.cuda for copy in context.copies(NVCC) if copy.real_path == real and copy.cuda[1:]]
    return known[0] if known else ask_nvcc_release(context.target, nvcc)


def _find_fitting_toolkit(context: DoctorContext, cuda: Version) -> str | None:
    """Return a toolkit of torch's major that knows the GPUs, of its minor if there is one."""
    fs, hardware = context.target.fs, context.resolver.hardware
    copies = [copy for copy in context.copies(NVCC) if not (copy.fault or copy.in_wheel)]
    for copy in sorted(copies, key=lambda copy: copy.cuda != cuda):
        home = os.path.dirname(os.path.dirname(copy.real_path))
        has_headers = fs.exists(os.path.join(home, "include", "cuda_runtime.h"))
        if has_headers and copy.cuda[:1] == cuda[:1] and can_target_all(copy.cuda, hardware):
            return home
    return None


def check_triton_tools(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding if Triton cannot compile the launcher that each of its kernels needs."""
    package, target = context.package_of("triton"), context.target
    if not (package and context.resolver.hardware.gpus) or target.windows:
        return
    checks = _check_compiler, _check_c_headers, _check_python_headers
    if not (lacks := [lack for check in checks if (lack := check(target))]):
        return
    # Where only torch has brought it, nothing but torch.compile suffers.
    is_torchs = context.installed.askers(package.name) == {"torch"}
    kind = "triton-tools.missing-for-torch" if is_torchs else "triton-tools.missing"
    name, version, notes = package.name, package.program.version, [note for note, _ in lacks]
    finding = report(kind, problem_if(not is_torchs), package=name, version=version, lacks=notes)
    if any(note.kind == "lack.python-headers" and not fixes for note, fixes in lacks):
        finding = finding.with_note("get-python-with-headers")
    yield finding.with_fixes(fix for _, fixes in lacks for fix in fixes)


def _check_compiler(target: Target) -> tuple[Note, Fixes] | None:
    """Return the note and the fixes for a C compiler that is missing."""
    chosen = target.environ.get("CC")
    has_default = any(map(partial(is_on_path, target), COMPILERS))
    if has_default if chosen is None else find_program(target, chosen):
        return None
    fixes: Fixes = [] if has_default else list(install_from_system(target, [GCC, C_HEADERS]))
    if not (has_default or fixes) and target.distributions.conda_prefix:
        fixes.append(Fix("install", (Wanted("gcc"),), "conda"))
    if chosen is None:
        return Note("lack.compiler"), fixes
    return Note("lack.named-compiler", {"value": chosen}), [Fix("unset", variable="CC"), *fixes]


def _check_c_headers(target: Target) -> tuple[Note, Fixes] | None:
    """Return the note and the fixes for the system's compiler without the C library's headers.

    Debian's gcc only recommends them, and images are built with --no-install-recommends.
    """
    names = [target.environ["CC"]] if "CC" in target.environ else COMPILERS
    compiler = next(filter(None, map(partial(find_program, target), names)), "")
    is_the_systems = os.path.dirname(compiler) == target.fs.at("/usr/bin")
    if not is_the_systems or _has_header(target, target.fs.at("/usr/include"), "stdlib.h"):
        return None
    lack = Note("lack.c-headers", {"compiler": compiler, "header": "stdlib.h"})
    return lack, list(install_from_system(target, [C_HEADERS]))


def _check_python_headers(target: Target) -> tuple[Note, Fixes] | None:
    """Return the note and the fixes for a Python that has no headers."""
    own = target.interpreter.call(facts.find_include_directory)
    if _has_header(target, own, "Python.h"):
        return None
    lack = Note("lack.python-headers", {"header": "Python.h", "directory": own})
    if not own.startswith(target.fs.at("/usr/include/")):
        return lack, []
    version = format_version(target.interpreter.version[:2])
    package = SystemPackage(f"python{version}-dev", f"python{version}-devel")
    return lack, list(install_from_system(target, [package]))


def _has_header(target: Target, directory: str, header: str) -> bool:
    """Return whether a header is in a directory, or in one that a variable gives the compiler."""
    named = [
        place for name in INCLUDE_VARIABLES for place in target.environ.get(name, "").split(":")
    ]
    return any(target.fs.is_file(f"{place}/{header}") for place in (directory, *named) if place)
