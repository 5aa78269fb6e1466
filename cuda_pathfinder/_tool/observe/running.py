"""Observes processes that are running, by what /proc shows. That never stops or changes them."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._restart import read_entries, read_initial_variables
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.scratch.janitor import list_processes, read_stat
from cuda_pathfinder._versions import is_binary_name

from .child.watched import select_variables
from .loader_log import Sightings
from .observation import Gap, LoadedLibrary, Observation, PythonProcess, Why

DELETED = " (deleted)"  # what /proc adds to a file that has been replaced, too
PARENT_FIELD = 4  # of /proc/PID/stat


def observe_process(pid: int) -> Observation:
    """Return what a running process and those under it have loaded, and which Pythons they are.

    This raises UnknownNameError for a process that is gone or is another user's.
    """
    if sys.platform != "linux":
        raise UnknownNameError("a running process can be examined only on Linux")
    seen = Sightings()
    try:
        if os.stat(f"/proc/{pid}").st_uid != os.geteuid():  # root must not run another's Python
            raise PermissionError
        _add_process(seen, pid)
    except PermissionError:
        reason = "it is another user's, or is protected. Run this as that user"
        raise UnknownNameError(f"cannot examine process {pid}: {reason}") from None
    except OSError:
        raise UnknownNameError(f"cannot examine process {pid}: it is not running") from None
    for descendant in list_process_tree(pid)[1:]:
        with suppress(OSError):
            _add_process(seen, descendant)
    # A service has a mount namespace of its own too, and yet the same files as we have.
    paths = [python.executable for python in seen.pythons]
    paths += [library.path for library in seen.loaded.values() if not library.is_replaced]
    has_our_files = all(_is_our_file(pid, path) for path in paths)
    return Observation(
        loaded=tuple(seen.loaded.values()),
        files=tuple(seen.files),
        pythons=seen.list_pythons(),
        gaps=frozenset({Gap.STARTED_EARLIER}),
        root="" if has_our_files else f"/proc/{pid}/root",
    )


def _add_process(seen: Sightings, pid: int) -> None:
    python, binaries = read_process(pid, read_initial_variables(pid))
    if python:
        seen.add_python(python, len(binaries))
    seen.add_files(binaries)


def list_process_tree(pid: int) -> list[int]:
    """Return the id of a process, and then those of the processes under it."""
    children = defaultdict(list)
    for process in list_processes():
        with suppress(OSError, KeyError):
            children[int(read_stat(process)[PARENT_FIELD])].append(process)
    tree = [pid]
    for parent in tree:
        tree += children.pop(parent, [])
    return tree


def read_process(
    pid: int, environ: dict[str, str]
) -> tuple[PythonProcess | None, list[LoadedLibrary]]:
    """Return which Python a process is, if it is one, and the binaries that it has loaded."""
    directory = os.readlink(f"/proc/{pid}/cwd")
    regions = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
    binaries = []
    for entry in dict.fromkeys(re.findall(r"(?m)^[^/\n]*(/.*)$", regions)):
        path = entry.removesuffix(DELETED)
        if is_binary_name(path):
            name = _guess_name(path)
            why = _guess_source(pid, name, path, environ) if identify_library(path) else "unknown"
            binaries.append(LoadedLibrary(name, path, None, why, is_replaced=path != entry))
    executable = _find_python(pid, environ, [binary.path for binary in binaries])
    python = PythonProcess(executable, directory, select_variables(environ)) if executable else None
    return python, binaries


def _guess_name(path: str) -> str:
    """Return the name that a file was probably asked for by. /proc shows where its links lead."""
    name, library = os.path.basename(path), identify_library(path)
    sonames = library.sonames if library else []
    return next((soname for soname in sonames if name.startswith(f"{soname}.")), name)


def _guess_source(pid: int, name: str, path: str, environ: Mapping[str, str]) -> Why:
    """Return the variable that leads to a loaded file, if one does."""
    preloads = re.split("[ :]", environ.get("LD_PRELOAD", ""))
    if any(_is_same_file(pid, entry, path) for entry in preloads):
        return "LD_PRELOAD"
    value = environ.get("LD_LIBRARY_PATH")
    entries = re.split("[:;]", value) if value else []
    if any(_is_same_file(pid, os.path.join(entry, name), path) for entry in entries):
        return "LD_LIBRARY_PATH"
    return "unknown"


def _is_same_file(pid: int, first: str, second: str) -> bool:
    """Return whether two paths lead to one file for a process."""
    with suppress(OSError):
        return first == second or os.path.samefile(_reach(pid, first), _reach(pid, second))
    return False


def _is_our_file(pid: int, path: str) -> bool:
    """Return whether a path leads to the same file for a process as it does for us."""
    with suppress(OSError):
        return os.path.samestat(os.lstat(path), os.lstat(_reach(pid, path)))
    return not os.path.lexists(path) and not os.path.lexists(_reach(pid, path))


def _reach(pid: int, path: str) -> str:
    """Return the path by which we reach a file that a process names, in its mount namespace."""
    return f"/proc/{pid}/root{path}" if os.path.isabs(path) else f"/proc/{pid}/cwd/{path}"


def _find_python(pid: int, environ: Mapping[str, str], binaries: Sequence[str]) -> str | None:
    """Return the interpreter of a process's environment, or None if the process is no Python.

    /proc shows only the base of a virtual environment, so the command that started it and the
    packages that it has loaded are asked first.
    """
    program = os.readlink(f"/proc/{pid}/exe").removesuffix(DELETED)
    if not os.path.basename(program).startswith(("python", "pypy")):
        return None
    command = "".join(read_entries(f"/proc/{pid}/cmdline")[:1])
    places = [""] if "/" in command else environ.get("PATH", "").split(":")
    candidates = [os.path.join(place, command) for place in places if "python" in command]
    # A program may have changed its title, or its directory since a relative command.
    prefixes = re.findall(r"(?m)^(.*)/lib(?:64)?/python[^/]*/site-packages/", "\n".join(binaries))
    candidates += [f"{prefix}/bin/python" for prefix in prefixes]
    found = next((path for path in candidates if os.path.lexists(_reach(pid, path))), program)
    return os.path.normpath(os.path.join(os.readlink(f"/proc/{pid}/cwd"), found))
