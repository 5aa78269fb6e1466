"""For another machine: what the trials would find, as far as the catalogue can tell."""

from __future__ import annotations

from collections.abc import Iterator

from . import driver, kernels
from .case import Case, Check


def forecast(case: Case) -> Iterator[Check]:
    """Nothing is loaded, since most of NVIDIA's libraries open the driver that is here."""
    hardware, nvrtc = case.advice.hardware, case.survey.get("nvrtc")
    if hardware.driver:
        yield driver.age(case, "that machine's driver", hardware.driver)
    failure = nvrtc and kernels.compiler(case, nvrtc, hardware)
    yield failure or Check("launch", "skipped", "nothing is loaded or run for another machine")
