"""`cuda_pathfinder.doctor()`: the `doctor` command, for a program or a notebook."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from threading import RLock
from typing import Any

from cuda_pathfinder import _process
from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Probe, Settings
from cuda_pathfinder._search import Inventory
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.render.report import Report
from cuda_pathfinder._tool.hardware.given import parse_nodes
from cuda_pathfinder._tool.lock.formats import read_lock
from cuda_pathfinder._tool.observe.observation import LoadedLibrary, Observation
from cuda_pathfinder._tool.observe.sandbox import Sandbox, SandboxLoader
from cuda_pathfinder.integrations.variants import paths_with, with_environ, with_probe

from .doctor import has_failed, run_examination, to_check_result, to_package_result
from .doctor_text import list_paragraphs
from .environment import Environment
from .other_environment import OtherEnvironment
from .terminal import lay_out
from .watched import observe

Words = str | int | Sequence[str | int]


class RestartedEnvironment(Environment):
    """A RestartedEnvironment is that of this process, as it would be with nothing loaded."""

    def __init__(self, timeout: float) -> None:
        target = self._make_target(Probe())
        self._sandbox = Sandbox.like(target, timeout)
        loader = SandboxLoader(self._sandbox, target.loader.paths)
        self._finder = Finder(self._make_target, loader, RLock(), RLock())
        self._finder.copy_settings(_process.finder())

    def _make_target(self, probe: Probe) -> Target:
        target = with_environ(with_probe(_process.finder().target(), probe), {})
        if target.windows:
            return target
        # The loader has read LD_LIBRARY_PATH once, and what a notebook sets later does nothing.
        at_start = target.loader.paths.variable
        now = paths_with(target.loader, target.environ.get("LD_LIBRARY_PATH", "")).variable
        if _list_identities(target, now) == _list_identities(target, at_start):
            return target
        return with_environ(target, {"LD_LIBRARY_PATH": ":".join(at_start) or None})

    def finder(self) -> Finder:
        return self._finder

    def close(self) -> None:
        self._sandbox.close()


def make_report(
    packages: Sequence[str],
    python: str | os.PathLike[str] | None,
    gpu: Words,
    driver: Words,
    strict: bool,
    ignore: Words,
    lock: str | os.PathLike[str] | None,
    **options: Any,
) -> Report:
    """Examine this process's environment or another's, and return what the command would say."""
    if not all(isinstance(name, str) for name in packages):
        raise UnknownNameError('doctor takes the names of packages, as in doctor("torch", "jax")')
    if isinstance(options["command"], (str, bytes)):
        raise UnknownNameError('a command is a list, as in doctor(command=["python", "train.py"])')
    request = Request(
        packages,
        lock=None if lock is None else read_lock(os.fspath(lock)),
        nodes=parse_nodes(_list_words(gpu), _list_words(driver)),
        ignore=_list_words(ignore),
        caller=_observe_caller() if python is None else None,
        **options,
    )
    environment: Environment
    if request.is_watching:
        chosen = None if python is None else os.fspath(python)
        environment, request = observe(request._replace(caller=None), chosen, os.environ)
    elif python is None:
        environment = RestartedEnvironment(request.timeout)
    else:
        environment = OtherEnvironment(os.fspath(python), request.timeout)
    with closing(environment):
        diagnosis = run_examination(environment, request)
        text = lay_out(list_paragraphs(diagnosis, environment, verbose=False))
    return Report(
        not has_failed(diagnosis, strict),
        tuple(to_check_result(diagnosis, finding) for finding in diagnosis.checks),
        tuple(map(to_package_result, diagnosis.verdicts)),
        tuple(diagnosis.installer.script(diagnosis.plan)),
        text,
    )


def _list_identities(target: Target, directories: Sequence[str]) -> list[object]:
    return list(dict.fromkeys(filter(None, map(target.fs.identity, directories))))


def _list_words(value: Words) -> list[str]:
    return (
        [str(value)] if isinstance(value, (str, int, float, os.PathLike)) else list(map(str, value))
    )


def _observe_caller() -> Observation:
    """Return what this process has loaded."""
    finder = _process.finder()
    with finder.lock:
        copies = finder.state.list_loaded(Inventory(finder.target(), Settings(())))
    loaded = [
        LoadedLibrary(copy.soname, copy.path, is_replaced=not os.path.exists(copy.real_path))
        for copy in copies
    ]
    return Observation(loaded=tuple(loaded), files=tuple(copy.path for copy in copies))
