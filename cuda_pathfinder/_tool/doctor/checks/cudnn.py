"""Checks that no process gets a part of cuDNN that its own build does not have."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from cuda_pathfinder._catalog import row
from cuda_pathfinder._model import Binary, Candidate, Fault, Requirement
from cuda_pathfinder._tool.packages.binary_details import has_constant
from cuda_pathfinder._versions import abi_of, format_version, is_different

from ..context import DoctorContext
from ..finding import (
    Finding,
    report,
)

CUDNN = row("cudnn")
PARTS = row(CUDNN.parts)
OPENERS = ("libcudnn.so", "libcudnn_graph.so")  # the front, and the part that opens the engines


def check_foreign_parts(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding where cuDNN asks for a part that it does not ship, and gets another build's.

    The wheel of 9.20 does so with libcudnn_engines_tensor_ir. Where no copy of that is in sight,
    it works without.
    """
    if context.target.windows:
        return
    outcomes = [outcome for package in context.asked for outcome in package.outcomes]
    fronts = [
        outcome.copy for outcome in outcomes if outcome.copy and outcome.need.artifact is CUDNN
    ]
    if not fronts and CUDNN in context.resolved.chosen:
        fronts = [context.resolved.chosen[CUDNN]]
    for front in {copy.real: copy for copy in fronts}.values():
        if stray := next(_find_foreign_parts(context, front), None):
            yield _report(context, front, stray)


def _find_foreign_parts(context: DoctorContext, front: Candidate) -> Iterator[Candidate]:
    """Yield the parts that a cuDNN lacks and names, as the loader would give them."""
    fs, abi = context.target.fs, abi_of(front.soname)
    directory = os.path.dirname(front.real)
    own = set(fs.libraries(directory).get(PARTS, ()))
    for name in sorted(name for name in _list_offered(context) - own if abi_of(name) == abi):
        # It adds the version to the name as it opens a part.
        bare = name.partition(".so")[0] + ".so"
        for path in (f"{directory}/{opener}.{format_version(abi)}" for opener in OPENERS):
            image = context.target.loader.read_binary(path)
            if isinstance(image, Fault) or fs.parse(path, partial(has_constant, bare)) is not True:
                continue
            need = Requirement(PARTS, soname=name, needed_by=Binary(path, image))
            stray = context.inventory.loader_gives(need)
            if stray and (len(stray.numbers) < 2 or is_different(stray.numbers, front.numbers)):
                yield stray


def _list_offered(context: DoctorContext) -> set[str]:
    """Return the names of the parts on the loader's path and in its cache."""
    fs, loader = context.target.fs, context.target.loader
    names = {name for name, _ in loader.in_cache(f"lib{PARTS.file}")}
    for place in loader.listed(None):
        names.update(fs.libraries(place.directory).get(PARTS, ()))
    return names


def _report(context: DoctorContext, front: Candidate, stray: Candidate) -> Finding:
    kind = "split-family.foreign-part"
    finding = report(kind, "problem", package=front.package, copy=stray, whole=front)
    fix = context.drop_from_loader_path(stray.directory)
    if fix is None and front.major and front.numbers:
        # A later release has the part, beside its others.
        # A wheel's version has a fourth number, so only the next minor is surely another release.
        abi, minor, *_ = *front.numbers, 0
        oldest = max(stray.numbers[:2], (abi, minor + 1))
        specifier = f">={format_version(oldest)},<{abi + 1}"
        fix = context.advice.install(CUDNN, (front.major,), specifier)
        finding = finding.with_note("get-whole-cudnn")
    return finding.with_fixes([fix])
