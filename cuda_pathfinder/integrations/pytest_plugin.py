"""`@pytest.mark.requires_cuda`: skip a test whose feature is unsupported, fail it if broken."""

from __future__ import annotations

import os

import pytest

import cuda_pathfinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._types import Layer

# This module is loaded into every project's test runs. It uses only old parts of pytest, and claims
# no common name.
OPTION = "--requires-cuda-strict"
CONDITIONS = {"gpu", "min_architecture", "min_cuda"}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        OPTION,
        action="store_true",
        help="fail, rather than skip, a test whose requires_cuda is not met",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "requires_cuda(*names, layer='library', gpu=False, min_architecture=None, min_cuda=None): "
        "needs these CUDA features or libraries, a GPU, or a CUDA release; "
        "skips if one is unsupported, and fails if one is broken",
    )


class Unmet(Exception):
    """This error ends a test before its fixtures run, since one of those might skip it."""

    def __init__(self, outcome: str, reasons: list[str]) -> None:
        super().__init__("; ".join(reasons))
        self.outcome = outcome


def pytest_runtest_setup(item: pytest.Item) -> None:
    # A bare mark is a project's own.
    marks = [m for m in item.iter_markers("requires_cuda") if m.args or CONDITIONS & {*m.kwargs}]
    verdicts = []
    for mark in marks:
        conditions = dict(mark.kwargs)
        layer = conditions.pop("layer", "library")
        if conditions.keys() - CONDITIONS:
            usage = "takes names and a layer, and gpu, min_architecture and min_cuda"
            pytest.fail(f"requires_cuda {usage}", pytrace=False)
        verdicts += [_judge(name, layer) for name in mark.args]
        if conditions.get("gpu") or conditions.get("min_architecture"):
            verdicts += [_judge("cuda", "library"), _judge_gpus(conditions.get("min_architecture"))]
        if conditions.get("min_cuda"):
            verdicts.append(_judge_release(conditions["min_cuda"]))
    if broken := [reason for status, reason in verdicts if status == "broken"]:
        raise Unmet("failed", broken)
    if unsupported := [reason for status, reason in verdicts if status == "unsupported"]:
        raise Unmet("failed" if item.config.getoption(OPTION) else "skipped", unsupported)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> pytest.TestReport | None:
    """Report an unmet mark as a skip or a failure, where pytest would call it an error."""
    unmet = call.excinfo.value if call.excinfo else None
    if not isinstance(unmet, Unmet):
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


def _judge(name: str, layer: Layer) -> tuple[str, str]:
    """Return the status of a feature or a library, and the reason for it."""
    try:
        capability = cuda_pathfinder.capability(name, layer=layer)
    except cuda_pathfinder.UnknownNameError as error:
        not_a_feature = str(error)
    else:
        return capability.status, f"{name} is {capability.status}: {capability.reason}"
    try:
        if layer == "library":
            if cuda_pathfinder.load_optional(name):
                return "available", ""
            return "unsupported", f"{name} is not installed"
    except cuda_pathfinder.IncompatibleError as error:
        return "unsupported", str(error)
    except cuda_pathfinder.LoadError as error:
        return "broken", str(error)
    except cuda_pathfinder.UnknownNameError as error:
        not_a_feature += f" Nor is it a library: {error}"
    pytest.fail(f"requires_cuda: {not_a_feature}", pytrace=False)


def _spell(version: object) -> str:
    """Return a version or an architecture as text, so that (8, 0) becomes "8.0"."""
    return ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)


def _judge_gpus(oldest: object) -> tuple[str, str]:
    """Return whether there is a GPU of some architecture or a newer one, and if not, why."""
    from .gpu_names import parse_gpus
    from .sentences import describe_gpus, format_sm

    text = _spell(oldest)
    try:
        wanted = min(gpu.architecture for gpu in parse_gpus(text)) if oldest else (0, 0)
    except cuda_pathfinder.UnknownNameError as error:
        pytest.fail(f"requires_cuda: {error}", pytrace=False)
    gpus = cuda_pathfinder.gpus()
    if not _is_any_visible(len(gpus)):
        return "unsupported", "no GPU is visible"
    if all(gpu.architecture < wanted for gpu in gpus):
        there = ", ".join(describe_gpus(gpus))
        return "unsupported", f"it needs {format_sm(wanted)} or newer, and there is {there}"
    return "available", ""


def _is_any_visible(count: int) -> bool:
    """Return whether CUDA_VISIBLE_DEVICES leaves one of the GPUs. CUDA stops at a wrong entry."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if first.startswith(("GPU-", "MIG-")):
        return count > 0
    return first.isdecimal() and int(first) < count


def _judge_release(oldest: object) -> tuple[str, str]:
    """Return whether the toolkit and the driver are of some CUDA release or a newer one."""
    from .._versions import format_version, is_older, parse_version

    text = _spell(oldest)
    if not (wanted := parse_version(text)):
        pytest.fail(f'requires_cuda: min_cuda is such as "12.4", and not {text!r}', pytrace=False)
    toolkit = cuda_pathfinder.explain("cudart").found or cuda_pathfinder.explain("nvrtc").found
    parts = {"the toolkit": toolkit, "the driver": cuda_pathfinder.driver_info()}
    known = {name: part.cuda_version for name, part in parts.items() if part and part.cuda_version}
    for name, release in known.items():
        if is_older(release, wanted):
            reason = f"it needs CUDA {text}, and {name} is for {format_version(release)}"
            return "unsupported", reason
    return ("available", "") if known else ("unsupported", "no CUDA of a known release was found")
