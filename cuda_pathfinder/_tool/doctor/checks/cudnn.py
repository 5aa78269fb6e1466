"""Checks that no process gets a part of cuDNN that its own build does not have."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._catalog import row
from cuda_pathfinder._model import Binary, Candidate, Fault, Requirement
from cuda_pathfinder._tool.packages.binary_details import holds_text
from cuda_pathfinder._versions import abi_of, format_version, is_different

from ..context import DoctorContext
from ..finding import Finding, report

CUDNN = row("cudnn")
PARTS = row(CUDNN.parts)
OPENERS = ("libcudnn.so", "libcudnn_graph.so")  # These two files open the other parts by name.


def check_foreign_parts(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding where cuDNN asks for a part that it does not ship, and gets another build's.

    The wheel of 9.20 does so with libcudnn_engines_tensor_ir. It works without that part if the
    loader finds no copy.
    """
    used = [outcome.copy for package in context.asked for outcome in package.outcomes]
    copies = {copy.real_path: copy for copy in used if copy and copy.artifact is CUDNN}
    for cudnn in copies.values() or [context.resolved.get("cudnn")]:
        if cudnn and (stray := next(_find_foreign_parts(context, cudnn), None)):
            yield _report(context, cudnn, stray)


def _find_foreign_parts(context: DoctorContext, cudnn: Candidate) -> Iterator[Candidate]:
    """Yield the parts that a cuDNN names but lacks, and that the loader finds in another build."""
    target, abi = context.target, abi_of(cudnn.soname)
    offered = {name for name, _ in target.loader.in_cache(f"lib{PARTS.file}")}
    for place in target.loader.listed(None):
        offered.update(target.fs.libraries(place.directory).get(PARTS, ()))
    foreign = offered.difference(target.fs.libraries(cudnn.real_directory).get(PARTS, ()))
    for path in (f"{cudnn.real_directory}/{opener}.{format_version(abi)}" for opener in OPENERS):
        if isinstance(image := target.loader.read_binary(path), Fault):
            continue
        for name in sorted(name for name in foreign if abi_of(name) == abi):
            need = Requirement(PARTS, soname=name, needed_by=Binary(path, image))
            # cuDNN holds a part's name without the version, which it adds as it opens the part.
            is_named = holds_text(target, path, name.partition(".so")[0] + ".so")
            stray = context.inventory.find_loaders_choice(need) if is_named else None
            if stray and (len(stray.numbers) < 2 or is_different(stray.numbers, cudnn.numbers)):
                yield stray


def _report(context: DoctorContext, cudnn: Candidate, stray: Candidate) -> Finding:
    kind = "split-family.foreign-part"
    finding = report(kind, "problem", package=cudnn.package, copy=stray, whole=cudnn)
    fix = context.drop_from_loader_path(stray.directory)
    if fix or not (cudnn.major and cudnn.numbers):
        return finding.with_fixes([fix])
    # A later release has the part. A wheel's version has a fourth number, so only the next minor
    # is surely another release.
    abi, minor, *_ = *cudnn.numbers, 0
    oldest = format_version(max(stray.numbers[:2], (abi, minor + 1)))
    upgrade = context.advice.install(CUDNN, (cudnn.major,), f">={oldest},<{abi + 1}")
    return finding.with_note("get-whole-cudnn").with_fixes([upgrade])
