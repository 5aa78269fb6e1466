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
from .loader_log import remember
from .observation import Gap, MissingLibrary, Observation, PythonProcess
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

        sampler = Sampler(recorder)
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            signals.forward(process)
            output.copy_window_size()
            recorder.read_logs()
            sampler.sample(process.pid)

        # A Python that is restarting in the background would log to its stdout if the directory
        # were gone. So no further restart may begin, and those under way get a moment.
        recorder.module.unlink(missing_ok=True)
        time.sleep(POLL_SECONDS)
        sampler.finish()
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


class Sampler:
    """Looks now and then at what the processes that write no loader log have loaded."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._next_time = 0.0
        self._pythons: dict[int, PythonProcess] = {}

    def sample(self, root: int) -> None:
        """Look at a process and those under it, unless that would take too much of the time."""
        # A Python that was seen as it started may have begun a log since.
        for pid in self._pythons.keys() & self._recorder.recorded:
            del self._pythons[pid]
        if time.monotonic() < self._next_time:
            return
        start = time.thread_time()
        for pid in list_process_tree(root):
            with suppress(OSError):  # it has ended, or has become another user's
                self._sample_process(pid)
        self._next_time = time.monotonic() + (time.thread_time() - start) / SAMPLING_SHARE

    def finish(self) -> None:
        """Add the Pythons that never wrote a log to what the recorder has seen."""
        self._recorder.read_logs()
        for pid in [pid for pid in self._pythons if pid not in self._recorder.recorded]:
            self._recorder.seen.add_python(self._pythons[pid])
            self._recorder.seen.gaps.add(Gap.NO_LOADER_LOG)

    def _sample_process(self, pid: int) -> None:
        seen, directory = self._recorder.seen, str(self._recorder.directory)
        environ = read_initial_variables(pid)
        if environ.get("LD_DEBUG_OUTPUT", "").startswith(directory):
            return
        python, binaries = read_process(pid, select_variables(environ, directory))
        if python and pid not in self._recorder.logs:
            remember(self._pythons, pid, python)
        if any(identify_library(binary.path) for binary in binaries):
            seen.gaps.add(Gap.NO_LOADER_LOG)
            for binary in binaries:
                seen.add_file(binary)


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
