"""Interprets the paths that users give: in a variable, in a pin, or as the nvcc on their PATH."""

from __future__ import annotations

import os

from .._catalog import LIBRARY, find_library_row
from .._catalog.spelling import find_closest, list_names_of_kind
from .._model import Gap, Origin, Place
from .._target import strip_quotes
from .._target.filesystem import absolute
from .._versions import is_binary_name
from .layouts import (
    FORKS,
    expand,
    find_root,
    list_files_in,
    list_places_in_install,
    list_wheel_directories,
    remove_ending,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .._model import Setting
    from .._target import Target
    from .._target.filesystem import FileSystem
    from .layouts import Places


def find_paths_in(target: Target, value: str) -> list[str]:
    """Return the existing paths that a value names.

    The value is read as it is, then without quotes and spaces around it, and then as a list. The
    first reading that names anything is used.
    """
    entries = (
        strip_quotes(value).replace(";", os.pathsep).replace("\n", os.pathsep).split(os.pathsep)
    )
    for reading in [value], [strip_quotes(value)], list(map(strip_quotes, entries)):
        paths = [absolute(_expand_home(target, path)) for path in reading if path]
        if paths := [path for path in paths if _exists(target.fs, path)]:
            return paths
    return []


def _exists(fs: FileSystem, path: str) -> bool:
    if path == os.devnull or not fs.is_reachable(path):
        return False
    return bool(fs.identity(path) or fs.has_entry(path))


def _expand_home(target: Target, path: str) -> str:
    home = target.environ.get("USERPROFILE" if target.windows else "HOME")
    if home and path[:2] in ("~", "~/", "~" + os.sep):
        return home + path[1:]
    return os.path.expanduser(path)


def find_roots_in(target: Target, value: str) -> list[str]:
    """Return the installs that the value of a variable such as CUDA_HOME names."""
    return [root for path in find_paths_in(target, value) for root in _roots_meant_by(target, path)]


def _roots_meant_by(target: Target, path: str) -> list[str]:
    """Return the installs for a path to a root, to its bin or lib64, or to a file in it."""
    fs = target.fs
    if fs.is_file(path):
        return [find_root(target, os.path.dirname(fs.real(path)))]
    if not fs.identity(path):
        return []
    for release in (path, os.path.dirname(path)):
        if fs.identity(os.path.join(release, "math_libs")):  # the HPC SDK
            return fs.glob("cuda/1*", release)
    if target.windows and target.distributions.is_conda(path):
        return [os.path.join(path, "Library")]
    # A root may itself be called "lib" or "bin", so its contents decide whether it is one.
    is_branch = remove_ending(path, expand(target, FORKS)) != path
    tops = (os.path.join(path, top) for top in ("lib64", "lib", "bin"))
    if not is_branch and any(map(fs.identity, tops)):
        return [path]
    return [find_root(target, path)]


def find_roots_of_nvcc(target: Target, nvcc: str) -> list[str]:
    """Return the installs that an nvcc belongs to, or that it starts if it is a wrapper script."""
    paths = [nvcc]
    parent = os.path.dirname(os.path.dirname(nvcc))
    if os.path.basename(parent) == "compilers":  # the HPC SDK's own wrapper
        paths.append(parent)
    head = target.fs.text(nvcc, 4096)
    if head.startswith("#!"):
        words = [word.strip("\"'") for word in head.split()] + head.split('"') + head.split("'")
        paths[:0] = [word for word in words if word.startswith("/") and word.endswith("/nvcc")]
    return list(dict.fromkeys(root for path in paths for root in _roots_meant_by(target, path)))


def list_places_of_pin(target: Target, pin: Setting, artifact: Artifact) -> Places:
    """Yield the places for a pin, which names a file, a directory that holds it, or an install."""
    origin = Origin("pin", "variable", pin.name)
    paths = find_paths_in(target, pin.value)
    if not paths:
        yield Gap("pin", "no-file", pin.value)
    for path in paths:
        directory, name = os.path.split(path)
        if not target.fs.is_directory(path) or find_library_row(name, target.windows):
            yield Place(directory, origin, [name])
            continue
        yield Place(path, origin)
        if not list_files_in(target, path, artifact):
            yield from _in_any_install(target, path, artifact, origin)


def list_places_of_root(target: Target, root: Setting, artifact: Artifact) -> Places:
    """Yield the places in the install that the root setting names."""
    for path in find_paths_in(target, root.value):
        yield from _in_any_install(target, path, artifact, Origin("pin", "variable", root.name))


def _in_any_install(target: Target, path: str, artifact: Artifact, origin: Origin) -> Places:
    """Yield the places in a toolkit, a conda environment or a tree of wheels."""
    site = os.path.dirname(path) if os.path.basename(path) == "nvidia" else path
    for directory in list_wheel_directories(target, site, artifact):
        yield Place(directory, origin)
    for root in _roots_meant_by(target, path):
        yield from list_places_in_install(target, root, artifact, origin)


def may_await_registration(target: Target, name: str, value: str) -> bool:
    """Return whether a pin with an unknown name may be for a library that is not registered yet.

    Such a pin leads to a library that is unknown too. A misspelt pin leads to a known library, or
    to nothing.
    """
    files = []
    for path in find_paths_in(target, value):
        if not target.fs.is_directory(path):
            files.append(os.path.basename(path))
        for below in "", "lib64", "lib", "bin":
            files += target.fs.names(os.path.join(path, below))
    rows = {file: find_library_row(file, target.windows) for file in filter(is_binary_name, files)}
    unknown = [file.lower().replace("-", "_") for file, row in rows.items() if row is None]
    if any(_is_named_for(file, name) for file in unknown):
        return True
    has_known_library = any(row and not row.registration for row in rows.values())
    return (
        bool(unknown)
        and not has_known_library
        and not find_closest(name, list_names_of_kind(LIBRARY))
    )


def _is_named_for(file: str, name: str) -> bool:
    if file.endswith(".dll"):
        return file.startswith(name) and not file[len(name) : -4].strip("0123456789_.")
    return file.rstrip("0123456789.") == f"lib{name}.so"
