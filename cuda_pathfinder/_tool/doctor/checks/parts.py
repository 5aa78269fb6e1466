"""Checks that a library gets its parts, such as libcudnn_ops, from its own build."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from cuda_pathfinder._catalog import row
from cuda_pathfinder._model import Candidate, Requirement
from cuda_pathfinder._tool.doctor.variables import drop_from_loader_path
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.packages.binary_details import holds_text
from cuda_pathfinder._versions import abi_of, format_version, is_different

from ..context import DoctorContext
from ..finding import Finding, report

CUDNN = row("cudnn")
PARTS = row(CUDNN.parts)
OPENERS = ("libcudnn.so", "libcudnn_graph.so")  # These two files open the other parts by name.


def check_parts(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each library that would get a part of another copy."""
    used = [outcome.copy for package in context.asked for outcome in package.outcomes]
    cudnns = {copy.real_path: copy for copy in used if copy and copy.artifact is CUDNN}
    others = [
        copy for copy in context.resolved.chosen.values() if not (cudnns and copy.artifact is CUDNN)
    ]
    for whole in *others, *cudnns.values():
        if stray := next(_find_displacing_parts(context, whole), None):
            # Whether a package gets this part depends on how it loads, so none is blamed here.
            yield _report_stray_part(context, whole, stray, package="")
        elif whole.artifact is CUDNN and (stray := next(_find_foreign_parts(context, whole), None)):
            # A part that the wheel lacks counts against every package that uses the wheel.
            yield _report_stray_part(context, whole, stray, package=whole.package)


def _report_stray_part(
    context: DoctorContext, whole: Candidate, stray: Candidate, package: str
) -> Finding:
    """Return the finding for a part of another copy, with the fix that keeps that part away."""
    kind = "split-family.stray-part"
    finding = report(kind, "problem", package=package, copy=stray, whole=whole)
    if fix := drop_from_loader_path(context.target, stray.directory):
        return finding.with_fixes([fix], variable=fix.variable, cause=stray.directory)
    return finding.with_note("get-whole-cudnn").with_fixes([_upgrade(context, whole, stray)])


def _find_displacing_parts(context: DoctorContext, whole: Candidate) -> Iterator[Candidate]:
    """Yield the files that LD_LIBRARY_PATH puts before a library's own parts."""
    # A toolkit's library gets on with the parts of any copy of its release.
    is_tolerant = whole.artifact.package.numbered_like_cuda and len(whole.cuda) > 1
    for need in whole.needs:
        own = not need.artifact.rarely_opened and context.resolver.find_own_part(need, whole)
        stray = own and context.inventory.find_loaders_choice(need)
        if own and stray and stray.real_path != own.real_path:
            is_harmless = is_tolerant and stray.cuda == whole.cuda
            if not is_harmless and drop_from_loader_path(context.target, stray.directory):
                yield stray


def _find_foreign_parts(context: DoctorContext, cudnn: Candidate) -> Iterator[Candidate]:
    """Yield the parts that a cuDNN names but lacks, and that the loader finds in another build.

    The wheel of 9.20 does so with libcudnn_engines_tensor_ir. It works without that part if the
    loader finds no copy.
    """
    target, abi = context.target, abi_of(cudnn.soname)
    offered = {name for name, _ in target.loader.in_cache(f"lib{PARTS.file}")}
    for place in target.loader.listed(None):
        offered.update(target.fs.libraries(place.directory).get(PARTS, ()))
    foreign = offered.difference(target.fs.libraries(cudnn.real_directory).get(PARTS, ()))
    openers = [f"{cudnn.real_directory}/{opener}.{format_version(abi)}" for opener in OPENERS]
    for name, opener in product(sorted(foreign), openers):
        # cuDNN holds a part's name without the version, which it adds as it opens the part.
        if abi_of(name) == abi and holds_text(target, opener, name.partition(".so")[0] + ".so"):
            need = Requirement(PARTS, soname=name, needed_by=context.read_binary(opener))
            stray = context.inventory.find_loaders_choice(need)
            if stray and (len(stray.numbers) < 2 or is_different(stray.numbers, cudnn.numbers)):
                yield stray


def _upgrade(context: DoctorContext, cudnn: Candidate, stray: Candidate) -> Fix | None:
    """Return the fix that installs a later cuDNN, which has the part."""
    if not (cudnn.major and cudnn.numbers):
        return None
    # A wheel's version has a fourth number, so only the next minor is surely another release.
    abi, minor, *_ = *cudnn.numbers, 0
    oldest = format_version(max(stray.numbers[:2], (abi, minor + 1)))
    return context.advice.install(CUDNN, (cudnn.major,), f">={oldest},<{abi + 1}")
