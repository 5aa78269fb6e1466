"""Checks that each extension of torch is built for the torch that is installed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.fix.torch_builds import COMPANIONS, installed_cuda, is_cpu_build
from cuda_pathfinder._tool.observe.tools import demangle
from cuda_pathfinder._tool.packages.torch.companions import (
    companion_cuda,
    is_refusing_torchs_cuda,
    replace_extension,
)
from cuda_pathfinder._tool.packages.torch.symbols import TorchSymbols
from cuda_pathfinder._versions import Version, is_different, parse_version
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.contents import has_torch_among

from ..context import DoctorContext
from ..finding import Finding, Note, Quote, problem_if
from ..moves import give_torch_a_gpu
from ..package import InstalledPackage
from .majors import is_built_for_wrong_major


@for_each_package
def check_torch_extensions(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield a finding if a package's binaries are built for another torch."""
    program, torch = package.program, context.installed.by_name.get("torch")
    is_an_extension = (
        program.distribution and has_torch_among(program.links) and not program.consumer
    )
    if not (torch and is_an_extension) or is_built_for_wrong_major(context, package):
        return
    symbols, pin = context.target.once(TorchSymbols), _find_other_pin(context, package.name, torch)
    mismatch = _find_mismatch(context, program, symbols)
    # The C++ interface changes with each release, also where no symbol shows it.
    if not mismatch and (not pin or _has_loaded(context, program)):
        return
    is_sure = bool(mismatch or (package.observation and package.observation.status))
    kind = "torch-build.pinned" if pin else "torch-build.other"
    finding = package.report(kind, problem_if(is_sure), pin=pin, torch=torch.version)
    finding = replace(finding, notes=(mismatch,) if mismatch else ())
    is_a_companion = package.name in COMPANIONS
    if is_a_companion and context.resolver.hardware.gpus and is_cpu_build(context.target):
        finding = give_torch_a_gpu(context, finding)  # which takes its companions along
    if not finding.fixes:
        finding = finding.with_fixes([replace_extension(context.target, package.name)])
    if not (finding.fixes and is_a_companion):
        cuda = installed_cuda(context.target)
        options = [Note("option.cuda" if cuda else "option.no-cuda", {"cuda": cuda})]
        if symbols.is_readable:
            options.append(Note("option.abi", {"value": symbols.has_cxx11_abi}))
        finding = finding.with_note("build-against-torch", torch=torch.version, options=options)
    yield finding


def _has_loaded(context: DoctorContext, program: Program) -> bool:
    """Return whether a package's import has worked, and has loaded a binary that links to torch."""
    extensions = [binary for binary in program.binaries if has_torch_among(binary.image.needed)]
    is_loaded = any(context.has_loaded(program, binary.path) for binary in extensions)
    trial = context.find_trial(program)
    return is_loaded and not (trial and trial.error)


def _find_other_pin(context: DoctorContext, name: str, torch: Distribution) -> Version:
    """Return the release of torch that a package is pinned to, if it is not the installed one."""
    release = parse_version(torch.version)[:2]
    for demand in context.installed.demands("torch"):
        if demand.needed_by.name == name and demand.specifier.startswith("=="):
            pinned = parse_version(demand.specifier.lstrip("="))
            return pinned if is_different(pinned[:2], release) else ()
    return ()


def _find_mismatch(context: DoctorContext, program: Program, symbols: TorchSymbols) -> Note | None:
    """Return the note for a symbol that torch lacks, or for a CUDA that a companion refuses."""
    target = context.target
    lack = symbols.find_lack(program.binaries) if symbols.is_readable else None
    if lack and not context.has_loaded(program, lack[0].path):
        binary, symbol = os.path.basename(lack[0].path), Quote(demangle(target, lack[1]))
        return Note("lacks-torch-symbol", {"binary": binary, "symbol": symbol})
    if is_refusing_torchs_cuda(target, program.distribution):
        own, torchs = companion_cuda(target, program.distribution), installed_cuda(target)
        return Note("other-cuda-than-torch", {"own": own, "torchs": torchs})
    return None
