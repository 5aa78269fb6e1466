"""What each Python under a watched command does as it starts.

glibc logs what it loads if a process starts with LD_DEBUG. That is not safe to set for a whole
command: the log takes the lowest free descriptor, which a shell's `exec 3>file` or a Python's
`os.closerange` hands to one of the user's files, and the log's lines then end up in that file. So
only a Python gets the variable, by starting itself again with all its low descriptors taken. The
log then gets a high one, which `LogKeeper` keeps open.
"""

from __future__ import annotations

import atexit
import os
import sys

from ...._restart import can_restart, read_entries, read_initial_variables

if sys.platform == "linux":
    import fcntl

LOG_DESCRIPTOR = 1000
SPARE_DESCRIPTORS = 24  # what Python needs to start, below the process's limit
NAME_VARIABLE = "_CUDA_PATHFINDER_PROCESS_NAME"
# How the names of the variables that bear on CUDA start, and how they end.
STARTS = ("CUDA", "NVIDIA_", "LD_", "EBROOT", "VIRTUAL_ENV", "PYTHONNOUSERSITE", "BNB_CUDA")
ENDS = ("PATH", "HOME", "_ROOT", "_PREFIX")
# The code that opens a library on another's behalf.
GO_BETWEENS = ("/ctypes/", "/cuda_pathfinder/", "/cuda/pathfinder/")


class LogKeeper:
    """Replaces `os.close` and `os.closerange` with functions that leave the log's descriptor open.

    A daemon closes all its descriptors. The loader would go on writing to the log's number, which
    one of the program's own files may get later. These are methods because, like the built-in
    functions, a method gets no extra argument when a program stores it in a class.
    """

    def __init__(self, log: int) -> None:
        self._log, self._close, self._closerange = log, os.close, os.closerange
        vars(os).update(close=self.close, closerange=self.closerange)

    def close(self, fd: int) -> None:
        """Close a descriptor. For the log's, fail as for any that is not open."""
        self._close(-1 if fd == self._log else fd)

    def closerange(self, low: int, high: int) -> None:
        """Close the descriptors in a range, except the log's."""
        for start, end in (low, min(high, self._log)), (max(low, self._log + 1), high):
            if start < end:
                self._closerange(start, end)


def start(directory: str) -> None:
    """Describe this Python in a log in a directory, and have the loader write there too."""
    log = os.path.join(directory, f"log.{os.getpid()}")
    variables = select_variables(dict(os.environ), directory)
    _record(log, "python", (sys.executable, os.getcwd(), variables))
    if placeholders := _find_descriptors(directory):
        _finish_restart(log, placeholders)
        atexit.register(_record_own_variables, log, os.getcwd(), variables)
        _record_callers_of_ctypes(log)
        return
    atexit.register(_record_mapped_files, log)  # for where no restart takes place
    has_its_streams = None not in (sys.stdin, sys.stdout, sys.stderr)
    # A loader that cannot open its log writes to stdout.
    if has_its_streams and os.access(log, os.W_OK) and can_restart():
        _restart(directory, log)


def select_variables(environ: dict[str, str], directory: str = "") -> dict[str, str]:
    """Return the variables that bear on CUDA, without ours and without URLs, which hold secrets."""
    if directory and "PYTHONPATH" in environ:
        entries = environ["PYTHONPATH"].split(os.pathsep)
        environ = {**environ, "PYTHONPATH": os.pathsep.join(filter(directory.__ne__, entries))}
    return {
        name: value
        for name, value in environ.items()
        if (name.startswith(STARTS) or name.endswith(ENDS))
        and not (name.startswith("LD_DEBUG") or "://" in value)
        and (value or name != "PYTHONPATH")
    }


def _record(log: str, kind: str, value: object) -> None:
    try:
        with open(log, "a", encoding="ascii") as file:
            file.write(f"{os.getpid()}:\t{kind}={value!a}\n")
    except OSError:  # the watcher may have gone, and the program must not hear of it
        pass


def _record_own_variables(log: str, directory: str, initial: dict[str, str]) -> None:
    """Record the CUDA variables that the program has set. The loader ignores such late changes."""
    own = {name: value for name, value in os.environ.items() if name.startswith("CUDA_")}
    _record(log, "python", (sys.executable, directory, {**initial, **select_variables(own)}))


def _record_callers_of_ctypes(log: str) -> None:
    """Record which Python file first asks ctypes for each name. The loader sees only `_ctypes`.

    An audit hook could tell the same, but it would slow every `id` and `exec` of the program.
    """
    import _ctypes

    original, recorded = vars(_ctypes)["dlopen"], set()

    def dlopen(name: object, *mode: int) -> object:
        if isinstance(name, str) and name not in recorded:
            recorded.add(name)
            frame = sys._getframe()
            while frame.f_back and any(part in frame.f_code.co_filename for part in GO_BETWEENS):
                frame = frame.f_back
            _record(log, "caller", (name, frame.f_code.co_filename))
        try:
            return original(name, *mode)
        except OSError as error:
            error.__traceback__ = None  # which keeps this function out of the program's traceback
            raise

    vars(_ctypes)["dlopen"] = dlopen


def _record_mapped_files(log: str) -> None:
    try:
        from ...._load import this_loader

        _record(log, "mapped", this_loader().mapped())
    except Exception:  # the program must not hear of our faults
        pass


def _restart(directory: str, log: str) -> None:
    """Start this Python again, with placeholders in every descriptor below the log's."""
    os.confstr("CS_GNU_LIBC_VERSION")  # this raises on musl, which has no log
    environ, output = read_initial_variables(), os.path.splitext(log)[0]
    if "LD_DEBUG" in environ and environ.get("LD_DEBUG_OUTPUT") != output:  # the user's own
        return
    with open("/proc/self/comm", "rb") as file:
        environ[NAME_VARIABLE] = os.fsdecode(file.read()[:-1])
    environ.update(LD_DEBUG="libs,files", LD_DEBUG_OUTPUT=output)
    arguments = read_entries("/proc/self/cmdline")
    for descriptor in _find_descriptors(log):  # `run` has restarted us with the log in a low one
        os.set_inheritable(descriptor, False)
    highest = min(LOG_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") - SPARE_DESCRIPTORS) - 1
    placeholders = [os.open(directory, os.O_RDONLY)]
    try:
        # A descriptor that closes with the restart would be free for the log, so it is replaced.
        for descriptor in range(3, highest + 1):
            if not _is_inherited(descriptor):
                placeholders.append(os.dup2(placeholders[0], descriptor))
        os.set_inheritable(placeholders[0], True)
        os.execve(sys.executable, arguments, environ)
    finally:
        for descriptor in set(placeholders):
            os.close(descriptor)


def _finish_restart(log: str, placeholders: list[int]) -> None:
    """Remove every trace of the restart that a program or its children could meet."""
    for descriptor in placeholders:
        os.close(descriptor)
    for name in "LD_DEBUG", "LD_DEBUG_OUTPUT":
        os.environ.pop(name, None)
    process_name = os.fsencode(os.environ.pop(NAME_VARIABLE, ""))
    for descriptor in _find_descriptors(log):
        os.set_inheritable(descriptor, False)
        LogKeeper(descriptor)
        if sys.platform == "linux":  # forks share the lock, so it tells when the last has ended
            fcntl.flock(descriptor, fcntl.LOCK_SH)
    with open("/proc/self/comm", "wb") as file:
        file.write(process_name)


def _is_inherited(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _find_descriptors(path: str) -> list[int]:
    """Return the descriptors of this process that are open on a file or a directory."""
    found = []
    wanted = os.stat(path)
    for name in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        try:
            if os.path.samestat(os.fstat(int(name)), wanted):
                found.append(int(name))
        except OSError:  # that of the listing itself
            pass
    return found
