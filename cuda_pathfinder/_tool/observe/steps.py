"""The steps that the checks try in a child. A finder here chooses what the child loads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from threading import RLock
from typing import Any

from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._explain.sentences import describe_fault
from cuda_pathfinder._features.capabilities import capability
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._gpu.queries import QUESTIONS
from cuda_pathfinder._library import Results
from cuda_pathfinder._model import Probe
from cuda_pathfinder._target import Target
from cuda_pathfinder.integrations.variants import in_child, with_probe

from . import toolchain
from .sandbox import Child, ChildError, Sandbox, SandboxLoader

# A step that has failed has `error`, a `type` such as "Crashed", and the `code` of a CUDA call.
Answer = dict[str, Any]


class Steps:
    """One sandbox in the examined Python, with a method for each step."""

    def __init__(self, finder: Finder, timeout: float, answers: dict[str, Sequence[Any]]) -> None:
        self.sandbox = Sandbox.like(finder.target(), timeout)
        self._read_target = finder.target
        self._configured_finder = finder
        self._driver_answers = answers  # so that this child need not ask
        self._results: dict[Child, Results] = {}

    def run(self, step: str, *arguments: object) -> Answer:
        """Return the answer of the method of this name, or of its failure."""
        return self.attempt(getattr(self, step), *arguments)

    def attempt(self, step: Callable[..., Answer | None], *arguments: object) -> Answer:
        """Return what a function that uses the sandbox gives, or the answer of its failure."""
        try:
            self.sandbox.start()
        except ChildError as error:
            return _describe_failure(error)
        try:
            return step(*arguments) or {}
        except (PathfinderError, OSError) as error:
            return _describe_failure(error)

    def rest(self) -> None:
        """End the child, to give its memory back."""
        self.sandbox.rest()

    @cached_property
    def _target(self) -> Target:
        return self._read_target()  # at the first load, which comes after `--import`

    def _get_results(self) -> Results:
        """Return what loads into the running child. A new child has loaded nothing."""
        child = self.sandbox.start()
        if child not in self._results:
            loader = SandboxLoader(self.sandbox, self._target.loader.paths)
            there = in_child(self._target, self.sandbox.call, loader.mapped)
            finder = Finder(partial(with_probe, there), loader, RLock(), RLock())
            finder.probe = Probe(answers=self._driver_answers)
            finder.copy_settings(self._configured_finder)
            finder.is_quiet = True  # a conflict has a finding of its own
            self._results = {child: Results(finder)}
        return self._results[child]

    def _open(self, name: str) -> int:
        return self._get_results().load(name).handle

    def load(self, name: str) -> Answer:
        """Load a library, and return its `path` and why the loader has `refused` any file."""
        results = self._get_results()
        path, refusals = results.load(name).path, results.finder.state.refused
        return {
            "path": path,
            "refused": {file: describe_fault(fault) for file, fault in refusals.items()},
        }

    def ask_driver(self, question: str, paths: list[str]) -> Answer:
        """Load some files, and return the last one's `answer` to a question."""
        loader = self._get_results().finder.state.loader
        handles = [loader.open(path) for path in paths]
        return {"answer": loader.ask(QUESTIONS[question], handles[-1])}

    def find_broken(self, layer: str, libraries: list[str]) -> Answer:
        """Return the reason for each feature of some libraries that is `broken` in a layer."""
        results = self._get_results()
        names = [name for name, feature in FEATURES.items() if feature.library in libraries]
        found = [capability(results, name, layer) for name in names]
        broken = [result for result in found if result.status == "broken"]
        return {"broken": {result.feature: result.reason for result in broken}}

    def run_nvrtc(self, form: str, includes: list[str]) -> None:
        """Compile a kernel with nvrtc."""
        self.sandbox.call(toolchain.try_nvrtc, self._open("nvrtc"), form, includes)

    def run_nvvm(self, libdevice: str) -> None:
        """Compile a kernel with nvvm."""
        self.sandbox.call(toolchain.try_nvvm, self._open("nvvm"), libdevice)

    def link(self, compiler: str) -> None:
        """Link what a compiler has made last."""
        self.sandbox.call(toolchain.try_linker, self._open("nvJitLink"), compiler)

    def start_driver(self) -> Answer:
        """Start the driver, and return the `name` and the `arch` of the first GPU."""
        name, arch = self.sandbox.call(toolchain.try_driver, self._open("cuda"))
        return {"name": name, "arch": arch}

    def launch(self, with_linker: bool) -> None:
        """Compile a kernel for the first GPU, and run it."""
        names = ["cuda", "nvrtc", "nvJitLink"] if with_linker else ["cuda", "nvrtc"]
        self.sandbox.call(toolchain.try_launch, *map(self._open, names))


def _describe_failure(error: Exception) -> Answer:
    line = str(error).partition("\n")[0]
    if isinstance(error, ChildError):
        return {"error": line, "type": error.kind, "code": error.code}
    return {"error": line, "type": type(error).__name__, "code": None}
