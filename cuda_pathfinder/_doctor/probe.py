"""Asks the driver in a child process, since one that crashes would end the examination."""

from __future__ import annotations

from collections.abc import Sequence

from .._model import Candidate, Hardware
from .._records import Gpu
from .._versions import Version
from .sandbox import Sandbox


class SandboxedProbe:
    def __init__(self, sandbox: Sandbox, assumed: Hardware | None = None) -> None:
        self._sandbox = sandbox
        self.assumed = assumed
        self._releases: dict[str, Version] = {}
        self._gpus: list[tuple[str, tuple[int, int]]] | None = None

    @property
    def told(self) -> list[tuple[str, object]]:
        """The step that gives a later child the same answers, so that it need not ask."""
        return [("assume", (self._releases, self._gpus or []))]

    def driver_release(self, driver: Candidate) -> Version:
        if driver.file not in self._releases and not self.assumed:
            answer = self._sandbox.run("driver_release", driver.file)
            self._releases[driver.file] = tuple(answer.get("release", ()))
        return self._releases.get(driver.file, ())

    def gpus(self, libraries: Sequence[Candidate]) -> tuple[Gpu, ...]:
        if self._gpus is None:
            answer = self._sandbox.run("gpus", [copy.file for copy in libraries])
            self._gpus = answer.get("gpus", [])
        return tuple(Gpu(name, tuple(architecture)) for name, architecture in self._gpus)
