"""Evaluates `@pytest.mark.requires_cuda`: unsupported skips a test, and broken fails it.

`pytest_plugin` registers this module as a plugin once it has seen a test with the mark.
"""

from __future__ import annotations

import os

import pytest

import cuda_pathfinder

from .._gpu.visible import select_visible
from .._types import Layer
from .._versions import format_version, is_older, parse_version
from .gpu_names import parse_gpus
from .sentences import describe_gpus, format_sm

CONDITIONS = {"gpu", "min_architecture", "min_cuda"}
Verdict = tuple[str, str]  # "available", "unsupported" or "broken", and the reason.


class UnmetMarkError(Exception):
    """This error ends a test before its fixtures run, because a fixture might skip the test."""

    def __init__(self, outcome: str, reasons: list[str]) -> None:
        super().__init__("; ".join(reasons))
        self.outcome = outcome


def pytest_runtest_setup(item: pytest.Item) -> None:
    verdicts = []
    for mark in item.iter_markers("requires_cuda"):
        try:
            verdicts += _evaluate_mark(mark)
        except cuda_pathfinder.UnknownNameError as error:
            if not _has_own_mark(item.config):
                raise pytest.fail.Exception(f"requires_cuda: {error}", pytrace=False) from None
    if broken := [reason for status, reason in verdicts if status == "broken"]:
        raise UnmetMarkError("failed", broken)
    if unsupported := [reason for status, reason in verdicts if status == "unsupported"]:
        raise UnmetMarkError(
            "failed" if item.config.option.requires_cuda_strict else "skipped", unsupported
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> pytest.TestReport | None:
    """Report an unmet mark as a skip or a failure, where pytest would call it an error."""
    unmet = call.excinfo.value if call.excinfo else None
    if not isinstance(unmet, UnmetMarkError):
        return None
    report = pytest.TestReport.from_item_and_call(item, call)
    if unmet.outcome == "skipped":
        file, line, _ = item.location
        report.outcome = "skipped"
        report.longrepr = (file, (line or 0) + 1, str(unmet))
    else:
        report.when = "call"
        report.longrepr = str(unmet)
    return report


def _has_own_mark(config: pytest.Config) -> bool:
    """Return whether the project declares a mark of the same name, with arguments of its own."""
    names = [line.partition(":")[0].partition("(")[0].strip() for line in config.getini("markers")]
    return names.count("requires_cuda") > 1


def _evaluate_mark(mark: pytest.Mark) -> list[Verdict]:
    """Return a verdict for each argument of a mark, or raise UnknownNameError for a wrong one."""
    conditions = dict(mark.kwargs)
    if not (mark.args or CONDITIONS & conditions.keys()):  # Such a mark is the project's own.
        return []
    layer = conditions.pop("layer", "library")
    if conditions.keys() - CONDITIONS:
        usage = "it takes names and a layer, and gpu, min_architecture and min_cuda"
        raise cuda_pathfinder.UnknownNameError(usage)
    verdicts = [_check_name(str(name), layer) for name in mark.args]
    architecture = conditions.get("min_architecture")
    if conditions.get("gpu") or architecture:
        verdicts += [_check_name("cuda", "library"), _check_gpus(architecture)]
    if conditions.get("min_cuda"):
        verdicts.append(_check_release(conditions["min_cuda"]))
    return verdicts


def _check_name(name: str, layer: Layer) -> Verdict:
    """Return the verdict on a feature or a library."""
    try:
        capability = cuda_pathfinder.capability(name, layer=layer)
        return capability.status, f"{name} is {capability.status}: {capability.reason}"
    except cuda_pathfinder.UnknownNameError as error:
        if layer != "library":
            raise
        not_a_feature = str(error)
    try:
        library = cuda_pathfinder.load_optional(name)
    except cuda_pathfinder.IncompatibleError as error:
        return "unsupported", str(error)
    except cuda_pathfinder.LoadError as error:
        return "broken", str(error)
    except cuda_pathfinder.UnknownNameError as error:
        raise type(error)(f"{not_a_feature} Nor is it a library: {error}") from None
    return ("available", "") if library else ("unsupported", f"{name} is not installed")


def _as_text(version: object) -> str:
    """Return a version or an architecture as text, so that (8, 0) becomes "8.0"."""
    return ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)


def _check_gpus(oldest: object) -> Verdict:
    """Return the verdict on whether a GPU of some architecture, or a newer one, is visible."""
    wanted = min(gpu.architecture for gpu in parse_gpus(_as_text(oldest))) if oldest else (0, 0)
    if not (gpus := select_visible(cuda_pathfinder.gpus(), os.environ)):
        return "unsupported", "no GPU is visible"
    if all(gpu.architecture < wanted for gpu in gpus):
        present = ", ".join(describe_gpus(gpus))
        return "unsupported", f"it needs {format_sm(wanted)} or newer, and present is {present}"
    return "available", ""


def _check_release(oldest: object) -> Verdict:
    """Return the verdict on whether the toolkit and the driver are of some release or newer."""
    text = _as_text(oldest)
    if not (wanted := parse_version(text)):
        raise cuda_pathfinder.UnknownNameError(
            f'min_cuda is a release such as "12.4", not {text!r}'
        )
    toolkit = cuda_pathfinder.explain("cudart").found or cuda_pathfinder.explain("nvrtc").found
    parts = {"the toolkit": toolkit, "the driver": cuda_pathfinder.driver_info()}
    known = {name: part.cuda_version for name, part in parts.items() if part and part.cuda_version}
    for name, release in known.items():
        if is_older(release, wanted):
            reason = f"it needs CUDA {text}, and {name} is for {format_version(release)}"
            return "unsupported", reason
    return ("available", "") if known else ("unsupported", "no CUDA of a known release was found")
