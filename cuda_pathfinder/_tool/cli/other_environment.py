"""The environment of another Python, which a child process tells us about."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from threading import RLock
from types import SimpleNamespace

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import LoaderPaths, Probe
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._tool.observe.child import OUR_DIRECTORY, facts
from cuda_pathfinder._tool.observe.other_python import ask_for_facts, find_interpreter, start_python
from cuda_pathfinder._tool.observe.sandbox import Sandbox, SandboxLoader
from cuda_pathfinder._tool.scratch import undo_changes
from cuda_pathfinder._tool.sentences import describe_too_old

from .default_python import find_default, read_users_environ
from .environment import Environment

START_SECONDS, IMPORT_SECONDS = 15, 600


class OtherEnvironment(Environment):
    """The Target and the finder of another Python, by way of a sandbox.

    `path` names the interpreter or the environment's directory, and None the default one. If that
    cannot be examined, this raises UnknownNameError with one line that names the cause.
    """

    def __init__(
        self, path: str | None, timeout: float | None, environ: Mapping[str, str] | None = None
    ) -> None:
        self.is_default = path is None
        self._environ = read_users_environ() if environ is None else environ
        self._launcher = find_interpreter(find_default() if path is None else path, self._environ)
        self._sandbox = Sandbox(self.launcher, self._environ, timeout or START_SECONDS)
        try:
            self._facts = start_python(self._launcher, self._sandbox)
        except BaseException:
            self.close()
            raise
        self._sandbox.timeout = timeout or IMPORT_SECONDS
        self.loader = SandboxLoader(self._sandbox, LoaderPaths(**self._facts["loader_paths"]))
        self._finder = Finder(self.target, self.loader, RLock(), RLock())

    def target(self, probe: Probe | None = None) -> Target:
        reported, own = self._facts, Interpreter.current()
        interpreter = Interpreter(
            reported["executable"] or self._launcher,
            tuple(reported["version"]),
            tuple(reported["prefixes"]),
            reported["path"],
            own.system,
            own.arch,
            reported["has_hooks"],
            {name: SimpleNamespace(**values) for name, values in reported["modules"].items()},
            reported["markers"],
            call_in_child=self._sandbox.call,
            examined_from=own,
        )
        environ = dict(reported["environ"])
        undo_changes(environ, self._sandbox.changes, self._environ)
        return Target(interpreter, environ, self.loader.paths, self.loader.mapped, probe=probe)

    def finder(self) -> Finder:
        return self._finder

    def launcher(self) -> str:
        return self._launcher

    def activate(self) -> None:
        if obstacle := describe_too_old(self.target().interpreter):
            raise PathfinderError(obstacle)
        self._change(facts.activate, os.path.dirname(OUR_DIRECTORY))

    def import_first(self, module: str) -> None:
        try:
            self._change(facts.run_import, module)
        except PathfinderError as error:
            raise PathfinderError(f"cannot import {module}: {error}") from None

    def close(self) -> None:
        self._sandbox.close()

    def _change(self, function: Callable[[str], None], argument: str) -> None:
        """Call a function in this child and any later one, so that Targets show its effect."""
        self._sandbox.call(function, argument)
        self._sandbox.preamble.append((function, argument))
        self._facts = ask_for_facts(self._sandbox)
