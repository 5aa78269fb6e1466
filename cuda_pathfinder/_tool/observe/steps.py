"""The steps that the checks try with CUDA's libraries, which a finder here loads into a child."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from threading import RLock
from typing import Any

from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._explain.sentences import describe_fault
from cuda_pathfinder._features.capabilities import capability
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._library import Results
from cuda_pathfinder._model import Probe
from cuda_pathfinder.integrations.variants import in_child, with_probe

from .sandbox import Answer, ChildError, Sandbox, SandboxLoader, describe_failure


class Steps:
    """A finder that loads into a sandbox, with a method for each kind of step."""

    def __init__(self, sandbox: Sandbox, finder: Finder, answers: dict[str, Sequence[Any]]) -> None:
        self.sandbox = sandbox
        self._configured_finder = finder
        self._driver_answers = answers  # so that this child need not ask
        self._results: dict[object, Results] = {}  # by the child's process

    def run(self, step: str, *arguments: object) -> Answer:
        """Return the answer of the method of this name, or of its failure."""
        try:
            results = self._get_results()
        except ChildError as error:
            return describe_failure(error)
        try:
            return getattr(self, step)(results, *arguments) or {}
        except (PathfinderError, OSError) as error:
            return describe_failure(error)

    def load(self, results: Results, name: str) -> Answer:
        """Load a library, and return its `path` and why the loader has `refused` any file."""
        path, refusals = results.load(name).path, results.finder.state.refused
        return {
            "path": path,
            "refused": {file: describe_fault(fault) for file, fault in refusals.items()},
        }

    def find_broken(self, results: Results, layer: str, libraries: list[str]) -> Answer:
        """Return the reason for each feature of some libraries that is `broken` in a layer."""
        names = [name for name, feature in FEATURES.items() if feature.library in libraries]
        found = [capability(results, name, layer) for name in names]
        broken = [result for result in found if result.status == "broken"]
        return {"broken": {result.feature: result.reason for result in broken}}

    def call(
        self, results: Results, function: Callable[..., object], names: list[str], *more: object
    ) -> Any:
        """Call a function of `toolchain` with the handles of some libraries, and more arguments."""
        return self.sandbox.call(function, *(results.load(name).handle for name in names), *more)

    def _get_results(self) -> Results:
        """Return what loads into the running child. A new child has loaded nothing."""
        child = self.sandbox.start()
        if child not in self._results:
            target = self._configured_finder.target()
            loader = SandboxLoader(self.sandbox, target.loader.paths)
            there = in_child(target, self.sandbox.call, loader.mapped)
            finder = Finder(partial(with_probe, there), loader, RLock(), RLock())
            finder.probe = Probe(answers=self._driver_answers)
            finder.copy_settings(self._configured_finder)
            finder.is_quiet = True  # a conflict has a finding of its own
            self._results = {child: Results(finder)}
        return self._results[child]
