"""Checks that a machine with a GPU has each package's build for CUDA."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._catalog.consumers import GPU_BACKENDS_OF_GGML, LLAMA_CPP, TORCH, Builds
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._tool.doctor.context import for_each_package
from cuda_pathfinder._tool.doctor.finding import Note
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.torch_builds import installed_cuda, is_cpu_build
from cuda_pathfinder._tool.packages.torch.companions import is_cpu_extension, replace_extension
from cuda_pathfinder.integrations.metadata import metadata_of

from ..context import DoctorContext
from ..finding import Finding
from ..moves import ANY_CUDA_BUILD, give_torch_a_gpu, swap_build
from ..package import InstalledPackage
from .kernels import note_fitting_build


@for_each_package
def check_cpu_builds(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield a finding if a package is built for the CPU, on a machine with a GPU."""
    target, program, hardware = context.target, package.program, context.resolver.hardware
    if program.groups or program.cuda or program.has_finder or not hardware.gpus:
        return
    if program.consumer is TORCH and is_cpu_build(target):
        finding = give_torch_a_gpu(context, package.report("cpu-build.cpu", "problem"))
        note = note_fitting_build(program, hardware, target)
        yield finding if finding.fixes else replace(finding, notes=(note,))
    elif program.builds and program.distribution:
        yield from _check_framework(context, package, program.builds)
    elif package.name == LLAMA_CPP:
        yield from _check_llama(context, package)
    elif is_cpu_extension(program) and (cuda := installed_cuda(target)):
        finding = package.report("cpu-build.extension", "warning", cuda=cuda)
        fix = replace_extension(target, package.name)
        yield finding.with_fixes([fix], otherwise=Note("get-cuda-build"))


def is_cpu_build_intended(context: DoctorContext) -> bool:
    """Return whether a framework's CPU build is likely to be there on purpose.

    Beside a package that uses the GPU, such a build mostly runs some small model.
    """
    has_a_gpu_package = any(package.program.groups for package in context.packages)
    return not context.resolver.hardware.gpus or (has_a_gpu_package and not context.named)


def _check_framework(
    context: DoctorContext, package: InstalledPackage, builds: Builds
) -> Iterator[Finding]:
    """Yield the finding for a package whose row names its builds for CUDA."""
    if builds.cpu_by_name and is_cpu_build_intended(context):
        return
    kind = "cpu-build.cpu" if builds.cpu_by_name else "cpu-build.no-plugin"
    hardware = context.resolver.hardware
    majors = (*context.resolved.release[:1], *sorted(builds.versions, reverse=True))
    swaps = (swap_build(context, package, major) for major in majors if fits((major,), hardware))
    yield package.report(kind, "warning").with_fixes(next(filter(None, swaps), []))


def _check_llama(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield the finding for a llama.cpp that has no backend for a GPU of any maker."""
    target, program = context.target, package.program
    finding = package.report("cpu-build.cpu", "warning")
    if prefix := target.distributions.conda_prefix:
        records = target.fs.glob("conda-meta/llama.cpp-*-cpu*", prefix)
        if records and metadata_of(target).is_from_conda(context.installed.by_name[package.name]):
            fix = Fix("install", (Wanted("llama.cpp", ANY_CUDA_BUILD),), "conda")
            yield finding.with_fixes([fix])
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
    yield finding.with_fixes(fixes, is_optional=True).with_note("rebuild-with-cuda")
