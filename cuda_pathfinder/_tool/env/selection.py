"""Selects the components of a toolkit, and checks that its compiler's parts work together."""

from __future__ import annotations

import os
from collections.abc import Collection

from cuda_pathfinder._catalog import RUNTIME_HEADERS, row
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._search.layouts import system_directories
from cuda_pathfinder._tool.fix.advice import Advice
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.resolved_set import ESSENTIALS, ResolvedSet
from cuda_pathfinder._versions import Version, format_version, is_different

NVCC = row("nvcc", "binary")
CRT = row("crt", "headers")
# nvcc's wheel requires the others at any version. Measured from CUDA 13.0 to 13.5: ptxas refuses
# the PTX of a newer cicc, cicc's launch stubs may not fit the crt of another minor, and CCCL
# refuses a runtime of any minor but nvcc's.
PARTS = (NVCC, row("cicc", "binary"), CRT, RUNTIME_HEADERS)
HEADERS = (RUNTIME_HEADERS, row("cccl", "headers"))
# These pass their output along, so they work only with those of their own release.
COMPILER = ("nvcc", "cicc", "ptxas", "fatbinary", "nvlink", "tileiras")
# Its codecs are found by paths that start from its own, which a link would lead astray.
IMMOVABLE = row("nvimgcodec")


def select_members(resolved: ResolvedSet) -> list[Candidate]:
    """Return the copies for one toolkit: no driver, no other major, no other release's compiler."""
    copies = [copy for copy in resolved.chosen.values() if not copy.artifact.is_part_of_driver]
    copies = [copy for copy in copies if not is_different(copy.cuda[:1], resolved.release)]
    copies = [copy for copy in copies if copy.artifact is not IMMOVABLE]
    copies = [copy for copy in copies if not _is_a_second_crt(copy, resolved)]
    release = release_of(copies)
    installs = {copy.install for copy in copies if copy.artifact.kind != "binary"}

    def is_member(program: Candidate) -> bool:
        is_a_strangers_compiler = program.artifact.name in COMPILER and not program.origin.own
        if is_a_strangers_compiler and is_different(program.cuda, release):
            return False
        return bool(program.cuda) or program.install in installs

    return [copy for copy in copies if copy.artifact.kind != "binary" or is_member(copy)]


def has_a_compiler(resolved: ResolvedSet) -> bool:
    """Return whether the toolkit that `env` makes has an nvcc, and the parts that go with it."""
    members = select_members(resolved)
    is_whole = {NVCC, RUNTIME_HEADERS} <= {copy.artifact for copy in members}
    return is_whole and not describe_mismatch(members)


def _is_a_second_crt(copy: Candidate, resolved: ResolvedSet) -> bool:
    """Return whether a copy is a crt, although the runtime's headers have their own."""
    runtime = resolved.chosen.get(RUNTIME_HEADERS)
    if copy.artifact is not CRT or runtime is None or runtime.path == copy.path:
        return False
    return resolved.target.fs.exists(os.path.join(runtime.path, CRT.file))


def release_of(copies: list[Candidate]) -> Version:
    """Return the release that a build sees, which is that of the runtime's headers."""
    ranked = sorted(
        copies, key=lambda copy: (copy.artifact is not RUNTIME_HEADERS, -len(copy.cuda))
    )
    return ranked[0].cuda if ranked else ()


def find_whole_toolkit(resolved: ResolvedSet, copies: list[Candidate]) -> str | None:
    """Return the install that the set comes from, if it is one and has a toolkit's shape."""
    core = [copy for copy in copies if copy.artifact in ESSENTIALS or copy.origin.own]
    core = [copy for copy in core if not copy.artifact.package.standalone]
    roots = {copy.install for copy in core}
    can_compile = {NVCC, RUNTIME_HEADERS} <= {copy.artifact for copy in core}
    if len(roots) != 1 or not can_compile or any(copy.in_wheel for copy in core):
        return None
    root = roots.pop()
    header = os.path.join(root, "include", RUNTIME_HEADERS.file)
    return root if resolved.target.fs.exists(header) else None


def list_library_directories(
    resolved: ResolvedSet, copies: list[Candidate], root: str
) -> list[str]:
    """Return the directories of a whole toolkit that the loader should be told about."""
    defaults = set(map(resolved.target.fs.real, system_directories(resolved.target)))
    libraries = [
        copy for copy in copies if copy.artifact.kind == "library" and copy.install == root
    ]
    return [
        directory for copy in libraries if (directory := os.path.dirname(copy.real)) not in defaults
    ]


def describe_mismatch(copies: Collection[Candidate]) -> str | None:
    """Return a sentence that names the compiler's parts, if they are of several releases."""
    parts = [copy for part in PARTS for copy in copies if copy.artifact is part]
    is_one_installers = len({copy.install for copy in parts}) == 1 and not parts[0].in_wheel
    if is_one_installers or not any(is_different(a.cuda, b.cuda) for a in parts for b in parts):
        return None
    known = [copy for copy in parts if copy.cuda]
    names = [f"{copy.package or copy.artifact.name} {format_version(copy.cuda)}" for copy in known]
    return f"the compiler's parts are of different releases ({', '.join(dict.fromkeys(names))})"


def install_matching_set(
    advice: Advice, copies: Collection[Candidate], release: Version
) -> list[Fix]:
    """Return fixes for nvcc of a release, and for headers that would else come at their newest."""
    nvcc = advice.install(NVCC, release)
    if nvcc is None:
        return []
    present = {copy.artifact for copy in copies}
    lacking = [headers for headers in HEADERS if headers not in present and nvcc.source == "pip"]
    return [nvcc, *filter(None, (advice.install(headers, release) for headers in lacking))]
