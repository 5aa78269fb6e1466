"""Imports each package in a process of its own, a few at a time, and keeps what came of it."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from cuda_pathfinder._catalog.consumers import BINDINGS, ONNXRUNTIME, TORCH
from cuda_pathfinder._catalog.features import BINDING_MODULES
from cuda_pathfinder._target import Target
from cuda_pathfinder.integrations.programs import Program

from . import computations, loading
from .entry_points import EntryPoints, find_entry_points
from .errors import ErrorReader
from .observation import LoadedLibrary, Observation
from .recorder import Recorder
from .steps import Answer, Steps

MOST_AT_ONCE = 4
LONGEST_OUTPUT = 1 << 16
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Trial:
    """What came of importing one package, and then loading the CUDA binaries that it left out."""

    error: str = ""
    type: str = ""  # as in an Answer
    module: str = ""  # the one that an ImportError names
    no_gpu: str = ""  # what a framework has answered, if it sees no GPU
    stdout: str = ""
    stderr: str = ""
    mapped: Collection[str] = ()  # the real paths of the binaries in its process
    unloadable: Mapping[str, str] = field(default_factory=dict)  # the error of each left-out binary
    broken: Mapping[str, str] = field(default_factory=dict)  # the reason for each broken feature
    observation: Observation = field(default_factory=Observation)


class Importer:
    """Runs the trials of an examination.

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

    def compute(self, program: Program) -> Trial:
        """Run a framework's computation on the GPU."""
        self.computed.add(program.package_name)
        self._progress(f"computing with {program.package_name}")
        with self._start_child() as steps:
            scratch = str(steps.sandbox.scratch.work)
            answer = steps.attempt(steps.sandbox.call, computations.compute, program.name, scratch)
            return make_trial(answer, steps)

    @contextmanager
    def _start_child(self) -> Iterator[Steps]:
        """Give a child that is recorded, and that ends with the block."""
        steps = self._make_steps()
        self._running.add(steps)
        try:
            if self._is_closed:
                raise CancelledError
            steps.sandbox.record()
            yield steps
        finally:
            steps.sandbox.close()
            self._running.discard(steps)

    def _import_torch(self) -> Trial:
        with self._torch_lock:
            if self._torch_trial is None:
                self._torch.sandbox.record()
                answer = _call(self._torch, loading.try_package, [TORCH.module], [], "")
                answer |= _ask_for_gpu(self._torch, TORCH.module, answer)
                self._torch_trial = make_trial(answer, self._torch)
            return self._torch_trial

    def _try(self, program: Program, entry: EntryPoints) -> Trial:
        after = program.after.name if program.after else ""
        may_share = hasattr(os, "fork") and program.consumer not in (BINDINGS, ONNXRUNTIME)
        may_share &= program.name not in computations.QUESTIONS
        if may_share and (after or TORCH.module in self._trials):
            trial = self._try_beside_torch(entry, after)
            if trial:
                return trial
        with self._start_child() as steps:
            answer = _call(steps, loading.try_package, *entry, after)
            answer |= _ask_for_gpu(steps, program.name, answer)
            if "error" not in answer and program.consumer is BINDINGS:
                features = steps.run("find_broken", "bindings", [*BINDING_MODULES])
                answer["broken"] = features.get("broken", {})
            if "error" not in answer and program.consumer is ONNXRUNTIME and program.groups:
                provider = program.binaries[0].path
                opened = steps.attempt(
                    steps.sandbox.call, computations.open_onnx_provider, provider
                )
                # The package has imported, whatever becomes of its provider.
                answer |= (
                    {"unloadable": {provider: opened["error"]}} if "error" in opened else opened
                )
            return make_trial(answer, steps)

    def _try_beside_torch(self, entry: EntryPoints, after: str) -> Trial | None:
        """Return the trial of a package, or None if that takes a fresh process."""
        with self._start_child() as steps:
            if answer := _call(steps, loading.try_until, TORCH.module, *entry, after):
                return make_trial(answer, steps)
        torch = self._import_torch()
        if torch.error:  # a package may catch an exception, but no crash and no hang
            return torch if torch.type in ("Crashed", "Hung") else None
        with self._torch_lock:
            sandbox = self._torch.sandbox
            sandbox.record().discard_logs()  # those of the previous fork
            seconds = 0.9 * sandbox.timeout  # so that torch's process outlives it
            answer = _call(self._torch, loading.try_in_fork, seconds, *entry, after)
            if not answer or "error" in answer:
                return None
            return make_trial(answer, self._torch, copy.deepcopy(sandbox.record()))


def _call(steps: Steps, function: Callable[..., object], *arguments: object) -> Answer:
    """Call a function of `loading`, with the directory for the import's output as last argument."""
    return steps.attempt(steps.sandbox.call, function, *arguments, str(steps.sandbox.scratch.path))


def _ask_for_gpu(steps: Steps, name: str, imported: Answer) -> Answer:
    """Return `no_gpu` for a known framework that has been imported and sees no GPU."""
    if name not in computations.QUESTIONS or "error" in imported:
        return {}
    seconds = 0.9 * steps.sandbox.timeout
    answer = steps.attempt(steps.sandbox.call, computations.ask_for_gpu, name, seconds)
    return {"no_gpu": answer.get("error", "")}


def make_trial(answer: Answer, steps: Steps, recorder: Recorder | None = None) -> Trial:
    """Return the trial for the answer of a recorded child, with what the child was seen to do."""
    recorder = recorder or steps.sandbox.record()
    directory, child = steps.sandbox.scratch.path, steps.sandbox.child
    stdout, stderr = _read_end(directory / "stdout"), _read_end(directory / "stderr")
    error, unloadable = COLOUR.sub("", answer.get("error", "")), answer.get("unloadable", {})
    mapped = answer.get("mapped", ())
    recorder.read_logs()
    for path in mapped:  # where there is no loader log, this is all that is known
        recorder.seen.add_file(LoadedLibrary(os.path.basename(path), path))
    status = child.status if child and not child.is_alive else int(bool(error))
    no_gpu, output = answer.get("no_gpu", ""), ErrorReader()
    output.feed(
        "\n".join([stdout, stderr, *unloadable.values(), no_gpu, error]).encode(errors="replace")
    )
    return Trial(
        error,
        answer.get("type", ""),
        answer.get("module", ""),
        no_gpu,
        stdout,
        stderr,
        frozenset(mapped),
        unloadable,
        answer.get("broken", {}),
        recorder.observe(status, output),
    )


def _read_end(path: Path) -> str:
    """Return the end of what an import has printed, without colours."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - LONGEST_OUTPUT, 0))
        return COLOUR.sub("", file.read(LONGEST_OUTPUT).decode(errors="replace"))
    return ""
