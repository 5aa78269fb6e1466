"""Runs a command once, as the user would have, and observes it."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._restart import read_initial_variables
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.scratch import Scratch

from .child.watched import select_variables
from .observation import Gap, MissingLibrary, Observation
from .recorder import Recorder
from .relay import STDERR, STDOUT, OutputRelay, SignalRelay
from .running import list_process_tree, read_process

POLL_SECONDS = 0.1
SAMPLING_SHARE = 0.01  # of one processor's time


def watch_command(
    command: Sequence[str],
    environ: Mapping[str, str] = os.environ,
    *,
    stdout_to_stderr: bool = False,
) -> Observation:
    """Run a command to its end, and return what it and the processes under it were seen to do.

    It has our stdin, stdout, descriptors, directory and signals. Its stderr passes through us, to
    be read. `stdout_to_stderr` keeps our stdout free for a report. This raises UnknownNameError if
    the command cannot be started.
    """
    if not command:
        raise UnknownNameError("there is no command to run")
    with Scratch() as scratch, closing(SignalRelay(scratch.path)) as signals:
        recorder, output = Recorder(scratch.path / "logs"), OutputRelay()
        variables = {**environ, **recorder.make_variables(environ)}
        # Windows would look beside our own Python first, and not on the command's PATH.
        program = shutil.which(command[0], path=environ.get("PATH")) if os.name == "nt" else None
        try:
            process = scratch.start(
                [program or command[0], *command[1:]],
                variables,
                stdout=_choose_stdout(output, stdout_to_stderr),
                stderr=output.writer,
                close_fds=False,
            )
        except OSError as error:
            raise UnknownNameError(f"cannot run {command[0]}: {error.strerror}") from None
        finally:
            os.close(output.writer)

        next_sample = 0.0
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            signals.forward(process)
            output.copy_window_size()
            recorder.read_logs()
            if time.monotonic() >= next_sample:
                next_sample = _sample_processes(recorder, process.pid)

        # A Python that is restarting in the background would log to its stdout if the directory
        # were gone. So no further restart may begin, and those under way get a moment.
        recorder.module.unlink(missing_ok=True)
        time.sleep(POLL_SECONDS)
        observation = recorder.observe(process.returncode, output.finish())
        scratch.release()  # what the command has left in the background is the user's
    return _add_printed_misses(observation)


def _choose_stdout(output: OutputRelay, stdout_to_stderr: bool) -> int | None:
    """Return the command's stdout, or None for ours.

    Two streams to one file stay in order only if both pass through us. But a terminal is given to
    the command itself, since programs set its modes through their stdout.
    """
    if os.isatty(STDERR):
        return STDERR if stdout_to_stderr else None
    is_one_file = os.name != "nt" and os.path.sameopenfile(STDOUT, STDERR)
    return output.writer if stdout_to_stderr or is_one_file else None


def _sample_processes(recorder: Recorder, root: int) -> float:
    """Look at a process and those under it, and return the time when that can be afforded again."""
    start = time.thread_time()
    for pid in list_process_tree(root):
        with suppress(OSError):  # it has ended, or has become another user's
            _sample_process(recorder, pid)
    return time.monotonic() + (time.thread_time() - start) / SAMPLING_SHARE


def _sample_process(recorder: Recorder, pid: int) -> None:
    """Note what a process is and what it has loaded, unless it writes a loader log."""
    directory, environ = str(recorder.directory), read_initial_variables(pid)
    if environ.get("LD_DEBUG_OUTPUT", "").startswith(directory):
        return
    python, binaries = read_process(pid, select_variables(environ, directory))
    if any(identify_library(binary.path) for binary in binaries):
        recorder.seen.gaps.add(Gap.NO_LOADER_LOG)
        recorder.seen.add_files(binaries)
    if python:
        recorder.add_python(pid, python)


def _add_printed_misses(observation: Observation) -> Observation:
    """Add the libraries that the output says are missing, since a process may have had no log."""
    known = [library.name for library in observation.loaded]
    known += [library.name for library in observation.not_found]
    stems = {name.partition(".so")[0] for name in known}
    printed = [
        MissingLibrary(error.subject)
        for error in observation.errors
        if error.is_missing_file and error.subject.partition(".so")[0] not in stems
    ]
    return replace(observation, not_found=(*observation.not_found, *printed))
