"""Decides which file goes where in a tree."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from cuda_pathfinder._catalog import RUNTIME_HEADERS, find_library_row
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.resolved_set import ESSENTIALS
from cuda_pathfinder._versions import abi_of, format_version

from .selection import NVCC, find_release
from .tree import Tree

STUBS = "lib/stubs"  # The linker is told of this directory, and the loader never is.
# Each kind of component has these directories in a toolkit, first on Linux and then on Windows.
DIRECTORIES = {
    "library": ("lib", "bin"),
    "headers": ("include", "include"),
    "binary": ("bin", "bin"),
    "static": ("lib", "lib/x64"),
    "bitcode": ("lib", "lib/x64"),
}
NVVM_DIRECTORIES = {"headers": "nvvm/include", "binary": "nvvm/bin", "bitcode": "nvvm/libdevice"}
# nvcc reads or runs these from its own directory, and the catalogue does not list them.
NVCC_PARTS = ("nvcc.profile", "cudafe++", "cudafe++.exe", "__nvcc_device_query", "crt")


def lay_out(target: Target, copies: list[Candidate], stubs: Tree) -> Tree:
    """Return the plan of a tree that holds some copies, and the links of a plan of stubs."""
    # If two files want one place, a chosen copy beats a file that merely lies beside one. Among
    # equals the runtime's headers come first, and then the other essential components.
    ranked = sorted(copies, key=lambda copy: copy.artifact not in ESSENTIALS)
    ranked.sort(key=lambda copy: copy.artifact is not RUNTIME_HEADERS)
    chosen = [
        (place, copy.real_path) for copy in ranked for place in _list_places(copy, target.windows)
    ]
    beside = [link for copy in ranked for link in _list_neighbours(copy, target)]
    links = dict(reversed([*chosen, *beside]))
    if not target.windows:
        links = {"lib64": "lib"} | _name_unversioned(links) | links | stubs.links

    release = find_release(copies)
    version = format_version((*release, 0, 0, 0)[:3])
    texts = {
        "version.txt": f"CUDA Version {version}\n",  # CMake knows a toolkit without nvcc by this.
        "version.json": json.dumps({"cuda": {"name": "CUDA SDK", "version": version}}) + "\n",
    }
    identity = [f"{copy.real_path} {copy.version}" for copy in copies]
    return Tree(f"cuda-{format_version(release) or 'toolkit'}", links, texts, identity)


def lay_out_stubs(link_names: dict[str, str]) -> Tree:
    """Return the plan of a tree that holds nothing but the driver's link names."""
    links = {f"{STUBS}/{name}": file for name, file in link_names.items()}
    return Tree("cuda-toolkit", links, {}, [])


def _name_unversioned(links: dict[str, str]) -> dict[str, str]:
    """Return the name that -l looks for, for each library, as a link to its newest file."""
    versioned = [place for place in links if re.fullmatch(r"(lib|nvvm)/.+\.so\.[\d.]+", place)]
    oldest_first = sorted(versioned, key=abi_of)
    return {place.rpartition(".so.")[0] + ".so": links[place] for place in oldest_first}


def _choose_directory(copy: Candidate, windows: bool) -> str:
    artifact = copy.artifact
    if artifact.inside == "nvvm" and artifact.kind in NVVM_DIRECTORIES:
        return NVVM_DIRECTORIES[artifact.kind]
    is_set_apart = artifact.name == "cccl" and copy.cuda >= (13,)
    return "include/cccl" if is_set_apart else DIRECTORIES[artifact.kind][windows]


def _list_places(copy: Candidate, windows: bool) -> list[str]:
    """Return the places at which tools look for the component itself."""
    artifact, directories = copy.artifact, [_choose_directory(copy, windows)]
    if artifact.kind != "library":
        return [f"{directories[0]}/{artifact.file if artifact.kind == 'headers' else copy.name}"]
    if artifact.inside == "nvvm":
        directories.append("nvvm/bin" if windows else "nvvm/lib64")
    names = copy.soname, os.path.basename(copy.real_path)
    return [f"{directory}/{name}" for directory in directories for name in names]


def _list_neighbours(copy: Candidate, target: Target) -> Iterator[tuple[str, str]]:
    """Yield the place and the path of each file that comes with a copy."""
    source = str(Path(copy.real_path).parents[copy.artifact.file.count("/")])
    for name in sorted(target.fs.names(source)):
        if _is_companion(copy, name, target):
            place = f"{_choose_directory(copy, target.windows)}/{name}"
            yield from _walk_files(target.fs, place, os.path.join(source, name))


def _is_companion(copy: Candidate, name: str, target: Target) -> bool:
    """Return whether a file beside a copy belongs to it. In a shared directory, its name tells."""
    artifact = copy.artifact
    if artifact.kind in ("binary", "bitcode"):
        return artifact is NVCC and name in NVCC_PARTS
    if artifact.kind == "headers":
        is_dedicated = artifact.name in ("cudart", "cccl") and copy.install != target.fs.at("/usr")
        is_dedicated |= copy.path.endswith(os.path.join("CUPTI", "include"))
        return copy.in_wheel or is_dedicated or name.lower().startswith(artifact.name.lower())
    other = find_library_row(name, target.windows)
    if name == "stubs" or (other and other.is_public):  # Those are chosen one by one.
        return False
    is_of_the_runtime = artifact.name == "cudart" and name.startswith("libculibos.")
    is_namesake = name.startswith((f"lib{artifact.file}_", f"{artifact.dll}_"))
    return copy.in_wheel or is_of_the_runtime or is_namesake


def _walk_files(
    fs: FileSystem, place: str, path: str, parents: tuple[str, ...] = ()
) -> Iterator[tuple[str, str]]:
    """Yield the place and the path of a file, or of every file below a directory.

    No directory is linked whole, since wheels share directories and headers include "../x.h".
    """
    if os.path.basename(path) in ("__init__.py", "__pycache__") or fs.real(path) in parents:
        return
    if fs.is_file(path):
        yield place, path
    for name in sorted(fs.names(path)) if fs.is_directory(path) else ():
        below = os.path.join(path, name)
        yield from _walk_files(fs, f"{place}/{name}", below, (*parents, fs.real(path)))
