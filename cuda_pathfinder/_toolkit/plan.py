"""What goes where in the tree."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .. import _catalog
from .._search.candidate import Candidate
from .._search.rules import HEADERS
from .._survey import ESSENTIALS, Survey
from .._versions import Version, differ, dotted
from .tree import Plan

NVCC = _catalog.lookup("nvcc", "binary")
# What nvcc reads or runs that is no row of the catalogue, from its own directory.
NVCC_PARTS = ("nvcc.profile", "cudafe++", "cudafe++.exe", "__nvcc_device_query", "tileiras", "crt")
# These pass their output along, so they work only with those of their own release.
COMPILER = ("nvcc", "cicc", "ptxas", "fatbinary", "nvlink")


def members(survey: Survey) -> list[Candidate]:
    """The chosen components that belong in one toolkit: no driver, no other major, no compiler of another release."""
    copies = [copy for copy in survey.chosen.values() if not copy.artifact.of_driver]
    copies = [copy for copy in copies if not differ(copy.cuda[:1], survey.release)]
    release, installs = (
        release_of(copies),
        {copy.install for copy in copies if copy.artifact.kind != "binary"},
    )

    def belongs(program: Candidate) -> bool:
        if (
            program.artifact.name in COMPILER
            and not survey.search.is_own(program)
            and differ(program.cuda, release)
        ):
            return False
        return bool(program.cuda) or program.install in installs

    return [copy for copy in copies if copy.artifact.kind != "binary" or belongs(copy)]


def release_of(copies: list[Candidate]) -> Version:
    """That of the runtime's headers, which is what a build sees."""
    ranked = sorted(copies, key=lambda copy: (copy.artifact is not HEADERS, -len(copy.cuda)))
    return ranked[0].cuda if ranked else ()


def whole_toolkit(survey: Survey, copies: list[Candidate]) -> str | None:
    """The install that the set comes from, if it is one and has the shape already."""
    core = [copy for copy in copies if copy.artifact in ESSENTIALS or survey.search.is_own(copy)]
    roots = {copy.install for copy in core}
    if (
        len(roots) != 1
        or any(copy.in_wheel for copy in core)
        or not {NVCC, HEADERS} <= {c.artifact for c in core}
    ):
        return None
    root = roots.pop()
    return root if os.path.exists(os.path.join(root, "include", HEADERS.file)) else None


def library_directories(survey: Survey, copies: list[Candidate], root: str) -> list[str]:
    """The directories of a whole toolkit that the loader should be told about."""
    defaults = set(map(os.path.realpath, survey.search.inventory.installs.system_directories))
    libraries = [
        copy for copy in copies if copy.artifact.kind == "library" and copy.install == root
    ]
    return [
        directory for copy in libraries if (directory := os.path.dirname(copy.real)) not in defaults
    ]


def lay_out(survey: Survey, copies: list[Candidate]) -> Plan:
    machine, release = survey.search.inventory.machine, release_of(copies)
    links: dict[str, str] = {} if machine.windows else {"lib64": "lib"}
    # A chosen file comes before whatever merely lies beside another, and the runtime's headers before all others.
    ranked = sorted(
        copies, key=lambda copy: (copy.artifact is not HEADERS, copy.artifact not in ESSENTIALS)
    )
    for copy in ranked:
        for place in _places(copy, machine.windows):
            links.setdefault(place, copy.real)
    for copy in ranked:
        for place, target in _neighbours(copy, machine.windows, machine.at("/usr")):
            links.setdefault(place, target)
    version = dotted((*release, 0, 0, 0)[:3])
    texts = {
        "version.txt": f"CUDA Version {version}\n",  # how CMake knows a toolkit that has no nvcc
        "version.json": f'{{"cuda": {{"name": "CUDA SDK", "version": "{version}"}}}}\n',
    }
    identity = [f"{copy.real} {copy.version}" for copy in copies]
    return Plan(f"cuda-{dotted(release) or 'toolkit'}", links, texts, identity)


def _directory(copy: Candidate, windows: bool) -> str:
    row = copy.artifact
    if row.kind == "headers":
        apart = row.name == "cccl" and (copy.major or 0) >= 13
        return "nvvm/include" if row.inside == "nvvm" else "include/cccl" if apart else "include"
    if row.kind == "binary":
        return "nvvm/bin" if row.inside == "nvvm" else "bin"
    if row.kind == "library":
        return "bin" if windows else "lib"
    return "nvvm/libdevice" if row.inside == "nvvm" else "lib/x64" if windows else "lib"


def _places(copy: Candidate, windows: bool) -> list[str]:
    """The names under which tools look for the component itself."""
    row, directory = copy.artifact, _directory(copy, windows)
    if row.kind != "library":
        return [f"{directory}/{row.file if row.kind == 'headers' else copy.name}"]
    names = [copy.soname, os.path.basename(copy.real)] + ([] if windows else [f"lib{row.file}.so"])
    directories = [directory] + ["nvvm/bin" if windows else "nvvm/lib64"] * (row.inside == "nvvm")
    return [f"{each}/{name}" for each in directories for name in names]


def _neighbours(copy: Candidate, windows: bool, system_root: str) -> Iterator[tuple[str, str]]:
    """What comes with it. A directory that is shared with other software gives only its namesakes."""
    row, source = copy.artifact, copy.real
    if row.kind == "bitcode" or (row.kind == "binary" and row is not NVCC):
        return
    for _ in range(row.file.count("/") + 1):
        source = os.path.dirname(source)
    names = _listed(source)
    if row.kind == "binary":
        names = [name for name in names if name in NVCC_PARTS]
    elif row.kind == "headers":
        dedicated = row.name in ("cudart", "cccl") and copy.install != system_root
        if not (copy.in_wheel or dedicated):
            names = [name for name in names if name.lower().startswith(row.name.lower())]
    else:
        family = (f"lib{row.file}_", f"{row.dll}_", *("libculibos.",) * (row.name == "cudart"))
        names = [
            name for name in names if (copy.in_wheel or name.startswith(family)) and name != "stubs"
        ]
        names = [
            name for name in names if not _catalog.library_of(name, windows)
        ]  # those are chosen one by one
        if row.name == "cudart" and os.path.isfile(
            stub := os.path.join(source, "stubs", "libcuda.so")
        ):
            yield "lib/stubs/libcuda.so", stub  # for -lcuda, where the loader never looks
    for name in names:
        yield from _files(f"{_directory(copy, windows)}/{name}", os.path.join(source, name))


def _files(place: str, source: str, parents: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """File by file, since wheels fill the same directories and headers include "../x.h"."""
    if os.path.isfile(source):
        yield place, source
    elif (real := os.path.realpath(source)) not in parents:
        for name in _listed(source):
            yield from _files(f"{place}/{name}", os.path.join(source, name), (*parents, real))


def _listed(directory: str) -> list[str]:
    try:
        return sorted(set(os.listdir(directory)) - {"__init__.py", "__pycache__"})
    except OSError:
        return []
