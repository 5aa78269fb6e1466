"""Imports each package in a process of its own, a few at a time, and keeps what came of it."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from cuda_pathfinder._catalog.consumers import BINDINGS, ONNXRUNTIME, TORCH
from cuda_pathfinder._catalog.features import BINDING_MODULES
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.doctor.entry_points import EntryPoints, find_entry_points
from cuda_pathfinder.integrations.programs import Outcome, Program

from . import computations, loading
from .steps import Answer, Steps

MOST_AT_ONCE = 4
LONGEST_OUTPUT = 1 << 16
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Trial(NamedTuple):
    """A Trial tells what came of importing one package and loading its CUDA binaries."""

    error: str = ""
    type: str = ""  # as in an Answer
    stdout: str = ""
    stderr: str = ""
    mapped: Collection[str] = ()  # the real paths of the binaries in its process
    unloadable: Mapping[str, str] = {}  # the error of each binary that was loaded afterwards
    broken: Mapping[str, str] = {}  # the reason for each feature of the bindings


class Importer:
    """An Importer runs the trials of an examination.

    Importing torch takes seconds. So a package that does that early on is tried in a fork of the
    process that has tried torch. If it fails there, a fresh process has the last word.
    """

    def __init__(self, make_steps: Callable[[], Steps], progress: Callable[[str], None]) -> None:
        self.computed: set[str] = set()  # the names of the packages that `compute` was given
        self._make_steps = make_steps
        self._progress = progress
        cores = os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(min(MOST_AT_ONCE, cores + 1))  # one may wait for torch
        self._trials: dict[str, Future[Trial]] = {}  # by the package's name
        self._disproved: set[tuple[str, str, str]] = set()
        self._running: set[Steps] = set()
        self._is_closed = False
        self._torch = make_steps()
        self._torch_lock = Lock()  # its child takes one call at a time
        self._torch_trial: Trial | None = None

    def close(self) -> None:
        """Kill the children, and start no others."""
        self._is_closed = True
        for steps in self._torch, *self._running:
            steps.sandbox.close()
        self._pool.shutdown(cancel_futures=True)

    def start_torch(self) -> None:
        """Start to import torch, which need not wait until the packages are read."""
        if TORCH.module not in self._trials:
            self._trials[TORCH.module] = self._pool.submit(self._import_torch)

    def start(self, target: Target, programs: Sequence[Program]) -> None:
        """Start the trials of some packages."""
        if any(program.consumer is TORCH and program.version for program in programs):
            self.start_torch()
        for program in sorted(programs, key=lambda program: bool(program.after)):
            entry = find_entry_points(target, program)
            if any(entry) and program.consumer is not TORCH:
                self._trials[program.package_name] = self._pool.submit(self._try, program, entry)

    def wait_for(self, program: Program) -> Trial | None:
        """Return a package's trial, or None if it has none."""
        if not (future := self._trials.get(program.package_name)):
            return None
        if not future.done():
            self._progress(f"importing {program.package_name}")
        return future.result()

    def disproves(self, target: Target, program: Program, outcome: Outcome) -> bool:
        """Return whether a package's import has loaded what reading says it would not get."""
        trial, need, real = self.wait_for(program), outcome.need, target.fs.real
        if trial is None or trial.error:
            return False
        is_bound = (
            need.needed_by is not None
            and need.is_linked
            and real(need.needed_by.path) in trial.mapped
        )
        if outcome.default is None:
            names = map(os.path.basename, trial.mapped)
            is_disproved = is_bound or any(name.startswith(need.soname) for name in names)
        elif outcome.default.real not in trial.mapped:
            is_disproved = bool(outcome.rescue and outcome.rescue.real in trial.mapped)
        else:  # Python has the loader bind every symbol at once
            is_disproved = is_bound and bool(outcome.rejection and outcome.rejection.symbol)
        if is_disproved:
            self._disproved.add((program.package_name, program.version, need.soname))
        return is_disproved

    def has_disproved(self, target: Target, program: Program, outcome: Outcome) -> bool:
        """Return whether `disproves` has held for a need, and so would hold after a plan too."""
        return (program.package_name, program.version, outcome.need.soname) in self._disproved

    def compute(self, program: Program) -> str:
        """Run a framework's computation on the GPU, and return its error or ""."""
        self.computed.add(program.package_name)
        self._progress(f"computing with {program.package_name}")
        with self._start_child() as (steps, scratch):
            answer = steps.attempt(steps.sandbox.call, computations.compute, program.name, scratch)
        return str(answer.get("error", ""))

    @contextmanager
    def _start_child(self) -> Iterator[tuple[Steps, str]]:
        """Give a child that ends with the block, and a directory for it to write in."""
        steps = self._make_steps()
        self._running.add(steps)
        if self._is_closed:
            steps.sandbox.close()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            try:
                yield steps, scratch
            finally:
                steps.sandbox.close()
                self._running.discard(steps)

    def _import_torch(self) -> Trial:
        with self._torch_lock, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:
            if self._torch_trial is None:
                call, entry = self._torch.sandbox.call, EntryPoints([TORCH.module])
                answer = self._torch.attempt(call, loading.try_package, *entry, "", logs)
                self._torch_trial = _make_trial(answer, logs)
            return self._torch_trial

    def _try(self, program: Program, entry: EntryPoints) -> Trial:
        after = program.after.name if program.after else ""
        may_share = hasattr(os, "fork") and program.consumer not in (BINDINGS, ONNXRUNTIME)
        if may_share and (after or TORCH.module in self._trials):
            trial = self._try_beside_torch(entry, after)
            if trial:
                return trial
        with self._start_child() as (steps, logs):
            call = steps.sandbox.call
            answer = steps.attempt(call, loading.try_package, *entry, after, logs)
            if "error" not in answer and program.consumer is BINDINGS:
                answer |= _pick("broken", steps.run("find_broken", "bindings", [*BINDING_MODULES]))
            if "error" not in answer and program.consumer is ONNXRUNTIME and program.groups:
                provider = program.binaries[0].path
                opened = steps.attempt(call, computations.open_onnx_provider, provider)
                # The package has imported, whatever becomes of its provider.
                answer |= (
                    {"unloadable": {provider: opened["error"]}} if "error" in opened else opened
                )
            return _make_trial(answer, logs)

    def _try_beside_torch(self, entry: EntryPoints, after: str) -> Trial | None:
        """Return the trial of a package, or None if that takes a fresh process."""
        with self._start_child() as (steps, logs):
            arguments = *entry, after, logs
            call = steps.sandbox.call
            if answer := steps.attempt(call, loading.try_until, TORCH.module, *arguments):
                return _make_trial(answer, logs)
            steps.rest()
            torch = self._import_torch()
            if torch.error:  # a package may catch an exception, but no crash and no hang
                return torch if torch.type in ("Crashed", "Hung") else None
            with self._torch_lock:
                sandbox = self._torch.sandbox
                seconds = 0.9 * sandbox.timeout  # so that torch's process outlives it
                answer = self._torch.attempt(sandbox.call, loading.try_in_fork, seconds, *arguments)
            return _make_trial(answer, logs) if answer and "error" not in answer else None


def _pick(field: str, answer: Answer) -> Answer:
    return {field: answer[field]} if field in answer else {}


def _make_trial(answer: Answer, logs: str) -> Trial:
    fields = {name: value for name, value in answer.items() if name in Trial._fields}
    for path in Path(logs).iterdir():
        fields[path.name] = path.read_bytes()[-LONGEST_OUTPUT:].decode(errors="replace")
    for name in fields.keys() & {"error", "stdout", "stderr"}:
        fields[name] = COLOUR.sub("", fields[name])
    return Trial(**fields)._replace(mapped=frozenset(answer.get("mapped", ())))
