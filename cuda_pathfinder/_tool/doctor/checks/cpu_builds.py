"""Checks that a machine with a GPU has each package's build for CUDA."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cuda_pathfinder._catalog.consumers import GPU_BACKENDS_OF_GGML, LLAMA_CPP, TORCH, Builds
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.packages.torch import installed_cuda, is_cpu_build
from cuda_pathfinder._tool.packages.torch.companions import is_cpu_extension, replace_companion
from cuda_pathfinder._versions import format_version

from ..context import DoctorContext, Finding, InstalledPackage
from ..moves import ANY_CUDA_BUILD, give_torch_a_gpu, swap_build
from .majors import find_main_major


def check_cpu_builds(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each package that is built for the CPU, on a machine with a GPU."""
    if not context.resolver.hardware.gpus:
        return
    for package in context.asked:
        program = package.program
        if program.groups or program.cuda or program.has_finder:
            continue
        message = f"{package.label} is a build for the CPU, and this machine has a GPU"
        finding = Finding(f"cpu-build:{package.name}", "warning", message, package=package.name)
        if program.consumer is TORCH and is_cpu_build(context.target):
            (fixes, major), (fallback, _) = give_torch_a_gpu(context, find_main_major(context))
            yield finding._replace(status="problem", fixes=fixes, fallback=fallback, moves_to=major)
        elif program.builds and program.distribution:
            yield from _check_framework(context, package, program.builds, finding)
        elif package.name == LLAMA_CPP:
            yield from _check_llama(context, package, finding)
        elif is_cpu_extension(program):
            yield from _check_extension(context, package, finding)


def _check_framework(
    context: DoctorContext, package: InstalledPackage, builds: Builds, finding: Finding
) -> Iterator[Finding]:
    """Yield the finding for a package whose row names its builds for CUDA."""
    if not builds.cpu_by_name:
        message = f"{package.label} has no CUDA plugin, and this machine has a GPU"
        finding = finding._replace(message=message)
    elif not context.named and any(each.program.groups for each in context.packages):
        return  # beside a package that uses the GPU, it mostly runs some small model
    hardware = context.resolver.hardware
    majors = (*context.resolved.release[:1], *sorted(builds.versions, reverse=True))
    swaps = (swap_build(context, package, n) for n in majors if fits((n,), hardware))
    yield finding._replace(fixes=next(filter(None, swaps), []))


def _check_extension(
    context: DoctorContext, package: InstalledPackage, finding: Finding
) -> Iterator[Finding]:
    """Yield the finding for an extension of torch that has none of its kernels for CUDA."""
    if not (cuda := installed_cuda(context.target)):  # torch's own finding comes first
        return
    message = (
        f"{package.label} is a build for the CPU, and torch is for CUDA {format_version(cuda)}"
    )
    if not (fix := replace_companion(context.target, package.name)):
        message += ". Install its build for that"
    yield finding._replace(message=message, fixes=[fix])


def _check_llama(
    context: DoctorContext, package: InstalledPackage, finding: Finding
) -> Iterator[Finding]:
    """Yield the finding for a llama.cpp that has no backend for a GPU of any maker."""
    target, program = context.target, package.program
    if prefix := target.distributions.conda_prefix:
        records = target.fs.glob("conda-meta/llama.cpp-*-cpu*", prefix)
        if records and target.metadata.is_from_conda(context.installed.by_name[package.name]):
            fix = Fix("install", (Wanted("llama.cpp", ANY_CUDA_BUILD),), "conda")
            yield finding._replace(fixes=[fix])
            return
    names = {os.path.basename(binary.path) for binary in program.binaries} | program.links
    if not names or any(word in name.lower() for name in names for word in GPU_BACKENDS_OF_GGML):
        return
    arguments = f"{target.environ.get('CMAKE_ARGS', '')} -DGGML_CUDA=on".strip()
    fixes = [Fix("set", variable="CMAKE_ARGS", value=arguments)]
    if context.advice.installer.name != "uv":  # pip would take the wheel that it has built before
        fixes.append(Fix("set", variable="PIP_NO_CACHE_DIR", value="1"))
    fixes.append(Fix("reinstall", (Wanted(package.name, f"=={package.program.version}"),)))
    # The build takes a whole toolkit and a long time, so it is the user's to start.
    message = f"{finding.message}. Build it again, with a CUDA toolkit and its nvcc on PATH"
    yield finding._replace(message=message, fixes=fixes, is_optional=True)
