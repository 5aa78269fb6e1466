"""Variants of a Target: the environment as another process would see it, or after a fix."""

from __future__ import annotations

from .._model import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from .._model import LoaderPaths, Probe
    from .._target import Target
    from .._target.filesystem import FileSystem
    from .._target.loader import LoaderSearch


def with_environ(target: Target, changes: Mapping[str, str | None]) -> Target:
    """Return the environment of a process that starts with other variables. None unsets one."""
    merged = {**target.environ, **changes}
    environ = {name: value for name, value in merged.items() if value is not None}
    paths = target.loader_paths
    if "LD_LIBRARY_PATH" in changes and not target.windows:
        paths = paths_with(target.loader, environ.get("LD_LIBRARY_PATH", ""))
    return target.replace(environ=environ, loader_paths=paths, list_mapped=list)


def with_files(target: Target, fs: FileSystem) -> Target:
    """Return the environment of a new process that sees other files."""
    interpreter = replace(target.interpreter, modules={})
    return target.replace(interpreter=interpreter, fs=fs, list_mapped=list)


def with_hooks(target: Target) -> Target:
    """Return the environment as it is after `enable`."""
    return target.replace(interpreter=replace(target.interpreter, has_hooks=True))


def with_probe(target: Target, probe: Probe) -> Target:
    """Return the environment with another way to ask the driver."""
    return target.replace(probe=probe)


def in_child(
    target: Target, call: Callable[..., Any], list_mapped: Callable[[], list[str]]
) -> Target:
    """Return the environment as a child process has it, given the means to ask that."""
    interpreter = replace(target.interpreter, call_in_child=call)
    return target.replace(interpreter=interpreter, list_mapped=list_mapped)


def for_native_program(target: Target) -> Target:
    """Return the environment as a program other than Python meets it."""
    paths = replace(target.loader_paths, program_rpath=())
    return target.replace(loader_paths=paths, list_mapped=list)


def paths_with(loader: LoaderSearch, library_path: str) -> LoaderPaths:
    """Return the directories of a Python that starts with another LD_LIBRARY_PATH."""
    paths = loader.paths
    entries = [loader.expand(entry, "") for entry in loader_path_entries(library_path) if entry]
    own = [directory for directory in paths.python if directory not in paths.variable]
    before = [directory for directory in paths.python if directory in paths.program_rpath]
    return replace(paths, python=[*before, *entries, *own], variable=entries)


def loader_path_entries(value: str) -> list[str]:
    """Split LD_LIBRARY_PATH as glibc does, at a semicolon too."""
    return value.replace(";", ":").split(":")
