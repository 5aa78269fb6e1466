"""The child processes of one examination, and what came of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder.integrations.programs import Program

from . import computations
from .child import facts
from .entry_points import EntryPoints, find_entry_points
from .importer import Trial, make_trial, try_import
from .sandbox import Sandbox
from .steps import Steps

MOST_AT_ONCE = 4


class Runner:
    """Owns the sandboxes, and keeps the results that several checks share.

    Each package is imported in a sandbox of its own, a few at a time.
    """

    def __init__(self, finder: Finder, timeout: float, progress: Callable[[str], None]) -> None:
        self.show_progress = progress
        self.driver_answers: dict[str, Sequence[object]] = {}
        self.first_imports: dict[str, Trial] = {}  # by each module of --import
        self.computed: set[str] = set()  # the names of the packages that `compute` was given
        self._finder, self._timeout = finder, timeout
        self._sandboxes: list[Sandbox] = []
        self._imports: dict[str, Future[Trial]] = {}  # by the package's name
        self._pool = ThreadPoolExecutor(min(MOST_AT_ONCE, (os.cpu_count() or 1) + 1))
        self.scout = self._make_sandbox()  # for --import, and for the questions to the driver
        self.trials = self._make_steps()  # for the trials of CUDA's own libraries

    def close(self) -> None:
        """Kill the children, and remove their scratch directories."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.close()
        self._pool.shutdown()

    def import_first(self, module: str) -> bool:
        """Import a module in a child, and return whether that worked. Then the trials do so too."""
        self.show_progress(f"importing {module}")
        self.scout.record()
        answer = self.scout.attempt(facts.run_import, module)
        if "error" not in answer:
            answer["mapped"] = self.scout.call(facts.call_loader, "mapped", {})
            self.trials.sandbox.preamble.append((facts.run_import, module))
        self.first_imports[module] = make_trial(answer, self.scout)
        return "error" not in answer

    def ask_driver(self, question: str, libraries: Sequence[Candidate]) -> Sequence[object]:
        """Load some libraries in a child, and return the last one's answer to a question."""
        paths = [copy.file for copy in libraries]
        return list(self.scout.attempt(facts.ask_driver, question, paths).get("answer", ()))

    def start_torch(self) -> None:
        """Start to import torch, which is slow and need not wait until the packages are read."""
        name, steps = TORCH.module, self._make_steps()
        self._imports[name] = self._pool.submit(try_import, steps, EntryPoints([name]), name)

    def start_imports(self, target: Target, programs: Sequence[Program]) -> None:
        """Start to import some packages."""
        for program in programs:
            entry = find_entry_points(target, program)
            if any(entry) and program.package_name not in self._imports:
                arguments = self._make_steps(), entry, program.name, program
                self._imports[program.package_name] = self._pool.submit(try_import, *arguments)

    def wait_for(self, program: Program) -> Trial | None:
        """Return the trial of a package's import, or None if it has none."""
        if not (future := self._imports.get(program.package_name)):
            return None
        if not future.done():
            self.show_progress(f"importing {program.package_name}")
        return future.result()

    def compute(self, program: Program) -> Trial:
        """Run a framework's computation on the GPU."""
        self.computed.add(program.package_name)
        self.show_progress(f"computing with {program.package_name}")
        with closing(self._make_sandbox()) as sandbox:
            sandbox.record()
            answer = sandbox.attempt(computations.compute, program.name, str(sandbox.scratch.work))
            return make_trial(answer, sandbox)

    def _make_sandbox(self) -> Sandbox:
        self._sandboxes.append(Sandbox.like(self._finder.target(), self._timeout))
        return self._sandboxes[-1]

    def _make_steps(self) -> Steps:
        return Steps(self._make_sandbox(), self._finder, self.driver_answers)
