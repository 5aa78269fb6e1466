"""Selects the components of a toolkit, and checks that its compiler's parts work together."""

from __future__ import annotations

import os
from collections.abc import Collection

from cuda_pathfinder._catalog import RUNTIME_HEADERS, row
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._tool.fix.advice import Advice
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.resolved_set import ResolvedSet
from cuda_pathfinder._versions import Version, format_version, is_different

NVCC = row("nvcc", "binary")
CRT = row("crt", "headers")
# nvcc's wheel accepts any version of the other parts. But from CUDA 13.0 to 13.5, ptxas refuses the
# PTX of a newer cicc, cicc's launch stubs may not fit the crt of another minor, and CCCL refuses a
# runtime of any minor but nvcc's.
PARTS = (NVCC, row("cicc", "binary"), CRT, RUNTIME_HEADERS)
# These programs read each other's output, so they work only with those of their own release.
COMPILER = ("nvcc", "cicc", "ptxas", "fatbinary", "nvlink", "tileiras")


def select_members(resolved: ResolvedSet) -> list[Candidate]:
    """Return the chosen copies that belong in one toolkit."""
    copies = [copy for copy in resolved.chosen.values() if not _is_left_out(copy, resolved)]
    release = find_release(copies)
    installs = {copy.install for copy in copies if copy.artifact.kind != "binary"}

    def is_stray(program: Candidate) -> bool:
        if not program.cuda:  # It may be any script of that name on PATH.
            return program.install not in installs
        is_outside_compiler = program.artifact.name in COMPILER and not program.origin.own
        return is_outside_compiler and is_different(program.cuda, release)

    return [copy for copy in copies if not (copy.artifact.kind == "binary" and is_stray(copy))]


def _is_left_out(copy: Candidate, resolved: ResolvedSet) -> bool:
    """Return whether a copy would do harm in a toolkit, whatever else that holds."""
    artifact, runtime = copy.artifact, resolved.chosen.get(RUNTIME_HEADERS)
    has_own_crt = runtime and resolved.target.fs.exists(os.path.join(runtime.path, CRT.file))
    if artifact is CRT and runtime and has_own_crt and runtime.path != copy.path:
        return True  # The runtime's headers must keep the crt that came with them.
    # nvimgcodec finds its codecs by paths that start from its own, which a link would lead astray.
    is_immovable = artifact is row("nvimgcodec")
    is_of_another_major = is_different(copy.cuda[:1], resolved.release)
    return artifact.is_part_of_driver or is_immovable or is_of_another_major


def has_a_compiler(resolved: ResolvedSet) -> bool:
    """Return whether the toolkit that `env` makes has an nvcc, and the parts that go with it."""
    members = select_members(resolved)
    return can_compile(members) and not describe_mismatch(members)


def can_compile(copies: Collection[Candidate]) -> bool:
    """Return whether nvcc and the runtime's headers are among some copies."""
    return {NVCC, RUNTIME_HEADERS} <= {copy.artifact for copy in copies}


def find_release(copies: Collection[Candidate]) -> Version:
    """Return the release that a build sees: that of the runtime's headers, or the most exact."""
    runtime = [copy for copy in copies if copy.artifact is RUNTIME_HEADERS]
    return max((copy.cuda for copy in runtime or copies), key=len, default=())


def describe_mismatch(copies: Collection[Candidate]) -> str:
    """Return a clause that names the compiler's parts if they are of several releases, or ""."""
    parts = [copy for part in PARTS for copy in copies if copy.artifact is part]
    came_together = len({copy.install for copy in parts}) == 1 and not parts[0].in_wheel
    if came_together or not any(is_different(a.cuda, b.cuda) for a in parts for b in parts):
        return ""
    known = [copy for copy in parts if copy.cuda]
    names = [f"{copy.package or copy.artifact.name} {format_version(copy.cuda)}" for copy in known]
    return f"the compiler's parts are of different releases ({', '.join(dict.fromkeys(names))})"


def install_matching_set(
    advice: Advice, copies: Collection[Candidate], release: Version = ()
) -> list[Fix]:
    """Return the fixes that install an nvcc for some copies, in their release or in another."""
    release = release or find_release(copies)
    nvcc = advice.install(NVCC, release)
    # pip would pick the newest version of the headers that are missing, so they are named too.
    headers = (RUNTIME_HEADERS, row("cccl", "headers")) if nvcc and nvcc.source == "pip" else ()
    present = {copy.artifact for copy in copies}
    others = [advice.install(lacking, release) for lacking in headers if lacking not in present]
    return list(filter(None, [nvcc, *others]))
