"""The part of `explain PACKAGE` that holds its GPU code against each GPU."""

from __future__ import annotations

from .._choice.hardware import hardware_of
from .._choice.kernels import Match
from .._features.forecast import Forecast
from .._model import Hardware, changed
from .._report.gpus import of_code
from .._report.kernels import GpuVerdict, build_that_fits, names_of, too_new, verdicts
from .._search.kernels import kernels_of
from .terminal import fields_of, say


class KernelReport:
    def __init__(self, forecast: Forecast) -> None:
        program, inventory = forecast.program, forecast.inventory
        kernels = kernels_of(program)
        is_a_lone_binary = [binary.path for binary in program.binaries] == [program.name]
        if is_a_lone_binary and not kernels.may_exist:
            # It may have its kernels in a library that it links to.
            _, _, linked = inventory.needs.walk(program.binaries[0])
            kernels = kernels_of(changed(program, binaries=linked))
        uses_a_gpu = program.cuda or kernels.may_exist
        hardware = hardware_of(forecast.chooser) if uses_a_gpu else Hardware()
        self._names = names_of(kernels.codes)
        if words := too_new(program, hardware):
            models = dict.fromkeys(hardware.gpus)
            self._verdicts = [GpuVerdict(gpu, Match("old-driver"), words) for gpu in models]
            self._findings, failures = [words], [True]
        else:
            self._verdicts = verdicts(kernels, hardware)
            self._findings = [verdict.words for verdict in self._verdicts]
            failures = [verdict.match.fails for verdict in self._verdicts]
        self.fails = any(failures) and all(failures)
        self._remedy = None
        if any(failures):
            self._remedy = build_that_fits(program, hardware, inventory.look.machine.arch)

    def fields(self) -> dict[str, object]:
        gpus = [
            {
                "gpu": fields_of(verdict.gpu),
                "status": verdict.match.outcome,
                "code": verdict.match.code and of_code(verdict.match.code),
                "reason": f"it {verdict.words}",
            }
            for verdict in self._verdicts
        ]
        return {"gpu_code": self._names, "kernels": gpus}

    def print_text(self) -> None:
        lines = [f"It {words}." for words in self._findings]
        if self._names and not lines:
            lines = [f"It has GPU code for {', '.join(self._names)}."]
        if self._remedy:
            lines.append(f"{self._remedy}.")
        for line in ("", *lines) if lines else ():
            say(line)
