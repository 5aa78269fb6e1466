"""Decides which file goes where in a tree.

A link name is the file that -lcuda or -lnvidia-ml finds on Linux. Wheels and containers have none.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from cuda_pathfinder._catalog import DRIVER, RUNTIME_HEADERS, Artifact, library_of, row
from cuda_pathfinder._model import Candidate, Fault, Gap
from cuda_pathfinder._search.layouts import system_directories
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.resolved_set import ESSENTIALS, ResolvedSet
from cuda_pathfinder._versions import abi_of, format_version

from .selection import NVCC, release_of
from .tree import Tree

STUBS = "lib/stubs"  # the linker is told of it, and the loader never
RUNTIME = row("cudart")
LINKED = (DRIVER, row("nvml"))
BESIDE_STUBS = (RUNTIME, row("cudadevrt", "static"))
NVVM_DIRECTORIES = {"headers": "nvvm/include", "binary": "nvvm/bin", "bitcode": "nvvm/libdevice"}
# What nvcc reads or runs that is no row of the catalogue, from its own directory.
NVCC_PARTS = ("nvcc.profile", "cudafe++", "cudafe++.exe", "__nvcc_device_query", "crt")


def lay_out(resolved: ResolvedSet, copies: list[Candidate], link_names: dict[str, str]) -> Tree:
    """Return the plan of a tree that holds these copies and link names."""
    target, release = resolved.target, release_of(copies)
    links: dict[str, str] = {} if target.windows else {"lib64": "lib"}
    # A chosen file comes before whatever merely lies beside another, and the runtime's headers
    # before all others.
    ranked = sorted(
        copies,
        key=lambda copy: (copy.artifact is not RUNTIME_HEADERS, copy.artifact not in ESSENTIALS),
    )
    for copy in ranked:
        for place in _list_places(copy, target.windows):
            links.setdefault(place, copy.real)
    for copy in ranked:
        for place, source in _list_neighbours(copy, target):
            links.setdefault(place, source)
    if not target.windows:
        links = _name_unversioned(links) | links | _place_in_stubs(link_names)
    version = format_version((*release, 0, 0, 0)[:3])
    texts = {
        "version.txt": f"CUDA Version {version}\n",  # how CMake knows a toolkit that has no nvcc
        "version.json": f'{{"cuda": {{"name": "CUDA SDK", "version": "{version}"}}}}\n',
    }
    identity = [f"{copy.real} {copy.version}" for copy in copies]
    return Tree(f"cuda-{format_version(release) or 'toolkit'}", links, texts, identity)


def lay_out_link_names(link_names: dict[str, str]) -> Tree:
    """Return the plan of a tree beside a whole toolkit, which has no stubs and is not ours."""
    return Tree("cuda-toolkit", _place_in_stubs(link_names), {}, [])


def _place_in_stubs(link_names: dict[str, str]) -> dict[str, str]:
    return {f"{STUBS}/{name}": target for name, target in link_names.items()}


def _name_unversioned(links: dict[str, str]) -> dict[str, str]:
    """Return the name that -l looks for, for each library, as a link to its newest file."""
    versioned = [place for place in links if re.fullmatch(r"lib/.+\.so\.[\d.]+", place)]
    oldest_first = sorted(versioned, key=abi_of)
    return {place.rpartition(".so.")[0] + ".so": links[place] for place in oldest_first}


def _choose_directory(copy: Candidate, windows: bool) -> str:
    artifact = copy.artifact
    if artifact.kind == "library":
        return "bin" if windows else "lib"
    if artifact.inside == "nvvm":
        return NVVM_DIRECTORIES[artifact.kind]
    if artifact.kind == "headers":
        lies_apart = artifact.name == "cccl" and (copy.major or 0) >= 13
        return "include/cccl" if lies_apart else "include"
    if artifact.kind == "binary":
        return "bin"
    return "lib/x64" if windows else "lib"


def _list_places(copy: Candidate, windows: bool) -> list[str]:
    """Return the places at which tools look for the component itself."""
    artifact, directories = copy.artifact, [_choose_directory(copy, windows)]
    if artifact.kind != "library":
        names = [artifact.file if artifact.kind == "headers" else copy.name]
    else:
        names = [copy.soname, os.path.basename(copy.real)]
        if not windows:
            files = [file for file in artifact.files if copy.soname.startswith(f"lib{file}.so")]
            names.append(f"lib{files[0] if files else artifact.file}.so")
        if artifact.inside == "nvvm":
            directories.append("nvvm/bin" if windows else "nvvm/lib64")
    return [f"{directory}/{name}" for directory in directories for name in names]


def _list_neighbours(copy: Candidate, target: Target) -> Iterator[tuple[str, str]]:
    """Yield the files that come with a copy. A shared directory gives only its namesakes."""
    artifact, source = copy.artifact, copy.real
    if artifact.kind == "bitcode" or (artifact.kind == "binary" and artifact is not NVCC):
        return
    for _ in range(artifact.file.count("/") + 1):
        source = os.path.dirname(source)
    for name in _list_names(target.fs, source):
        if _is_companion(copy, name, target):
            place = f"{_choose_directory(copy, target.windows)}/{name}"
            yield from _walk_files(target.fs, place, os.path.join(source, name))


def _is_companion(copy: Candidate, name: str, target: Target) -> bool:
    artifact = copy.artifact
    if artifact.kind == "binary":
        return name in NVCC_PARTS
    if artifact.kind == "headers":
        is_dedicated = artifact.name in ("cudart", "cccl") and copy.install != target.fs.at("/usr")
        is_dedicated |= copy.path.endswith(os.path.join("CUPTI", "include"))
        return copy.in_wheel or is_dedicated or name.lower().startswith(artifact.name.lower())
    other = library_of(name, target.windows)
    if name == "stubs" or (other and other.is_public):  # those are chosen one by one
        return False
    if artifact is RUNTIME and name.startswith("libculibos."):
        return True
    return copy.in_wheel or name.startswith((f"lib{artifact.file}_", f"{artifact.dll}_"))


def _walk_files(
    fs: FileSystem, place: str, source: str, parents: tuple[str, ...] = ()
) -> Iterator[tuple[str, str]]:
    """Yield each file on its own, since wheels share directories and headers include "../x.h"."""
    if fs.is_file(source):
        yield place, source
    elif (real := fs.real(source)) not in parents:
        for name in _list_names(fs, source):
            yield from _walk_files(
                fs, f"{place}/{name}", os.path.join(source, name), (*parents, real)
            )


def _list_names(fs: FileSystem, directory: str) -> list[str]:
    return sorted(set(fs.names(directory)) - {"__init__.py", "__pycache__"})


def find_link_names(resolved: ResolvedSet, members: list[Candidate]) -> dict[str, str]:
    """Return each link name's file: the set's stub, or else the driver's library, or any stub."""
    if resolved.target.windows:
        return {}
    own = [os.path.dirname(copy.real) for copy in members if copy.artifact in BESIDE_STUBS]
    found = {}
    for artifact in LINKED:
        driver = resolved.chosen.get(artifact)
        found[_link_name(artifact)] = (
            _find_stub_below(resolved, own, artifact)
            or (driver and driver.file)  # by its soname, which outlasts an upgrade of the driver
            or _find_any_stub(resolved, artifact)
        )
    return {name: target for name, target in found.items() if target}


def list_unreachable_names(
    resolved: ResolvedSet, names: dict[str, str], root: str
) -> dict[str, str]:
    """Return the link names that neither a whole toolkit nor the linker's own directories have."""
    stubs = list_stub_directories(names, root)
    directories = [*stubs, *system_directories(resolved.target)]
    return {
        name: target
        for name, target in names.items()
        if not any(resolved.target.fs.exists(os.path.join(place, name)) for place in directories)
    }


def list_stub_directories(names: dict[str, str], root: str) -> list[str]:
    """Return the directories in which a whole toolkit has the link names as stubs."""
    directories = map(os.path.dirname, names.values())
    inside = [path for path in directories if path.startswith(os.path.join(root, ""))]
    return [path for path in inside if os.path.basename(path) == "stubs"]


def list_hidden_driver_directories(resolved: ResolvedSet) -> list[str]:
    """Return the driver's directory, if the loader would not find it for a linked program."""
    copies = filter(None, map(resolved.chosen.get, LINKED))
    return [copy.directory for copy in copies if copy.origin.route == "driver-directory"]


def _link_name(artifact: Artifact) -> str:
    return f"lib{artifact.file}.so"


def _find_stub_below(
    resolved: ResolvedSet, directories: Iterable[str], artifact: Artifact
) -> str | None:
    for directory in directories:
        path = os.path.join(directory, "stubs", _link_name(artifact))
        if not isinstance(resolved.target.loader.read_binary(path), Fault):
            return path
    return None


def _find_any_stub(resolved: ResolvedSet, artifact: Artifact) -> str | None:
    """Return a stub in the driver's place, or one of an install that the search passes."""
    for copy in resolved.resolver.inventory.copies(artifact):
        if copy.fault and copy.fault.code == "stub":
            return copy.real
    entries = resolved.resolver.inventory.entries(RUNTIME)
    directories = (entry.directory for entry in entries if not isinstance(entry, Gap))
    return _find_stub_below(resolved, directories, artifact)
