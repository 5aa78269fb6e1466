"""Checks that each extension of torch is built for the torch that is installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.observe.tools import demangle
from cuda_pathfinder._tool.packages.torch import (
    COMPANIONS,
    installed_cuda,
    is_cpu_build,
)
from cuda_pathfinder._tool.packages.torch.companions import (
    companion_cuda,
    is_refusing_torchs_cuda,
    replace_companion,
)
from cuda_pathfinder._tool.packages.torch.symbols import TorchSymbols
from cuda_pathfinder._versions import format_version, is_different, parse_version
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.contents import has_torch_among

from ..context import DoctorContext, Finding, problem_if
from ..moves import give_torch_a_gpu
from .majors import find_main_major

OF_A_MISMATCH = re.compile(r"operator \S+ does not exist|undefined symbol|DLL load|WinError 127")


def check_torch_extensions(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each package whose binaries are built for another torch."""
    torch = context.installed.by_name.get("torch")
    if torch is None or context.is_overlay:  # a planned package has no symbols to read
        return
    symbols = TorchSymbols(context.target)
    told = {finding.id for finding in context.findings}
    for program in (package.program for package in context.asked):
        if program.consumer or not program.distribution:
            continue
        is_told = f"requirements:{program.distribution}" in told  # it is for another CUDA major
        if has_torch_among(program.links) and not is_told:
            yield from _check_extension(context, program, torch, symbols)


def _check_extension(
    context: DoctorContext, program: Program, torch: Distribution, symbols: TorchSymbols
) -> Iterator[Finding]:
    name = program.distribution
    pin = _find_other_pin(context, name, torch)
    lack = _describe_lack(context, program, symbols) or _describe_other_cuda(context, name)
    # The C++ interface changes with each release, also where no symbol shows it.
    if not lack and (not pin or _has_loaded(context, program)):
        return
    message = f"{name} {program.version} is built for {pin or 'another torch'}"
    message += f", and this is torch {torch.version}" + (f": {lack}" if lack else "")
    fixes, fallback = _list_fixes(context, name)
    if not fixes:
        message += f". {_describe_needed_build(context, torch, symbols)}"
    trial = context.find_trial(program) if not lack else None
    is_sure = bool(lack or (trial and OF_A_MISMATCH.search(trial.error)))
    yield Finding(f"torch-build:{name}", problem_if(is_sure), message, fixes, name, fallback)


def _list_fixes(context: DoctorContext, name: str) -> tuple[Sequence[Fix], Sequence[Fix]]:
    """Return the fixes that give a companion and torch the same build, and the next best."""
    if name in COMPANIONS and context.resolver.hardware.gpus and is_cpu_build(context.target):
        best, second = give_torch_a_gpu(context, find_main_major(context))
        if best.fixes:  # they take its companions along
            return best.fixes, second.fixes
    fix = replace_companion(context.target, name)
    return [fix] if fix else [], []


def _has_loaded(context: DoctorContext, program: Program) -> bool:
    """Return whether a package's import has worked, and has loaded a binary that links to torch."""
    extensions = [each for each in program.binaries if has_torch_among(each.image.needed)]
    is_loaded = any(context.has_loaded(program, binary.path) for binary in extensions)
    trial = context.find_trial(program)
    return is_loaded and not (trial and trial.error)


def _find_other_pin(context: DoctorContext, name: str, torch: Distribution) -> str:
    """Return the release of torch that a package is pinned to, if it is not the installed one."""
    release = parse_version(torch.version)[:2]
    for demand in context.installed.demands("torch"):
        if demand.needed_by.name == name and demand.specifier.startswith("=="):
            pinned = parse_version(demand.specifier.lstrip("="))
            return f"torch {format_version(pinned)}" if is_different(pinned[:2], release) else ""
    return ""


def _describe_lack(context: DoctorContext, program: Program, symbols: TorchSymbols) -> str:
    """Return a clause that names what one of a package's binaries does not get from torch."""
    if not (symbols.is_readable and (lack := symbols.find_lack(program.binaries))):
        return ""
    binary, name = lack
    if context.has_loaded(program, binary.path):
        return ""
    wanted = demangle(context.target, name)
    return f"{os.path.basename(binary.path)} needs {wanted}, which this torch lacks"


def _describe_other_cuda(context: DoctorContext, name: str) -> str:
    """Return a clause for a companion that refuses torch's CUDA as it is imported."""
    if not is_refusing_torchs_cuda(context.target, name):
        return ""
    own, torchs = companion_cuda(context.target, name), installed_cuda(context.target)
    return f"it is for CUDA {format_version(own)}, and torch for CUDA {format_version(torchs)}"


def _describe_needed_build(
    context: DoctorContext, torch: Distribution, symbols: TorchSymbols
) -> str:
    cuda = installed_cuda(context.target)
    parts = [f"CUDA {format_version(cuda)}" if cuda else "no CUDA"]
    if symbols.is_readable:
        parts.append(f"_GLIBCXX_USE_CXX11_ABI={symbols.has_cxx11_abi:d}")
    return (
        f"It must be built against torch {torch.version} with {' and '.join(parts)}: install such "
        "a wheel, or build it here with --no-build-isolation and no cache"
    )
