"""Imports a package and loads its binaries. This runs in a child, which may be Python 3.8."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from ..._load import this_loader
from .child.calls import describe_error

MOST_BINARIES = 12  # of those that a package's import has left unloaded
BINARY_SECONDS = 30
FOR_DEVELOPERS = DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning


def try_package(
    modules: Sequence[str], binaries: Sequence[Sequence[str]], after: str, logs: str
) -> dict[str, Any]:
    """Import some modules, and return what `load_left_out` gives for some binaries.

    The binaries run in a process that has the module `after`. What the import prints goes to the
    files `stdout` and `stderr` in `logs`.
    """
    _record_output(logs)
    try:
        for module in modules:
            import_module(module)
    finally:
        _record_output("")
    if after and _select_left_out(binaries):
        import_module(after)
    return load_left_out(binaries)


def load_left_out(binaries: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Load those of some binaries that are not loaded yet.

    The result has the files that are `mapped`, and the error of each binary that is `unloadable`.
    """
    mapped, unloadable = _list_mapped(), {}
    for path, name in _select_left_out(binaries):
        result = _load_in_fork(path, name) if hasattr(os, "fork") else _load_binary(path, name)
        mapped.update(result.get("mapped", ()))
        if "mapped" not in result:
            unloadable[path] = result.get("error", "it crashed or hung")
    return {"mapped": sorted(mapped), "unloadable": unloadable}


def _load_in_fork(path: str, name: str) -> dict[str, Any]:
    """Return what `_load_binary` gives in a copy of this process, or {} if that dies or hangs.

    Two builds of one module may not go together in one process.
    """
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the idle threads that numpy starts
        pid = os.fork()
    if not pid:
        try:
            signal.setitimer(signal.ITIMER_REAL, BINARY_SECONDS)
            with open(writer, "w") as pipe:
                print(json.dumps(_load_binary(path, name)), file=pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        line = pipe.readline()
    os.waitpid(pid, 0)
    return json.loads(line) if line else {}


def _record_output(logs: str) -> None:
    """Send all that Python and C print from now on to a directory's files, or with "" nowhere."""
    for stream in sys.stdout, sys.stderr:
        with suppress(Exception):  # a package may have put anything there
            stream.flush()
    if sys.platform != "win32":
        ctypes.CDLL(None).fflush(None)
    for descriptor, name in (1, "stdout"), (2, "stderr"):
        with open(os.path.join(logs, name) if logs else os.devnull, "w") as file:
            os.dup2(file.fileno(), descriptor)
    if logs:
        warnings.resetwarnings()
        for category in FOR_DEVELOPERS:
            warnings.simplefilter("ignore", category)


def _list_mapped() -> set[str]:
    return set(map(os.path.realpath, this_loader().mapped()))


def _select_left_out(binaries: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return the binaries that are not loaded yet, without the modules for another Python."""
    mapped, left = _list_mapped(), []
    for binary in binaries:
        suffix = "".join(os.path.basename(binary[0]).partition(".")[1:])
        is_foreign = suffix.startswith((".cpython-", ".cp3")) and suffix not in EXTENSION_SUFFIXES
        if not is_foreign and os.path.realpath(binary[0]) not in mapped:
            left.append(binary)
    return left[:MOST_BINARIES]


def _load_binary(path: str, name: str) -> dict[str, Any]:
    """Import an extension module, or open a library after the package that it lies in."""
    with suppress(Exception, SystemExit):
        import_module(name.rpartition(".")[0])
    try:
        if name and not os.path.basename(path).startswith("lib"):
            import_module(name)
        else:
            ctypes.CDLL(path)
    except (Exception, SystemExit) as error:
        if "does not define module export function" not in str(error):  # as with torch's operators
            return {"error": describe_error(error)}
    return {"mapped": sorted(_list_mapped())}
