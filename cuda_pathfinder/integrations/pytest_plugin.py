"""`@pytest.mark.requires_cuda`: skip a test whose feature is unsupported, and fail one whose feature is broken."""

from __future__ import annotations

import pytest

import cuda_pathfinder

FAILURE = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--require-cuda", action="store_true", help="fail, rather than skip, a test whose requires_cuda is not met"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "requires_cuda(*names, layer='library'): needs these CUDA features or libraries; "
        "skips if one is unsupported, and fails if one is broken",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    verdicts = [verdict for mark in item.iter_markers("requires_cuda") for verdict in _verdicts(mark)]
    broken = [reason for status, reason in verdicts if status == "broken"]
    unsupported = [reason for status, reason in verdicts if status == "unsupported"]
    if broken or (unsupported and item.config.getoption("--require-cuda")):
        item.stash[FAILURE] = "; ".join(broken or unsupported)  # raised here, it would count as an error
    elif unsupported:
        item.add_marker(pytest.mark.skip(reason="; ".join(unsupported)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if FAILURE in item.stash:
        pytest.fail(item.stash[FAILURE], pytrace=False)


def _verdicts(mark: pytest.Mark) -> list[tuple[str, str]]:
    if not mark.args or set(mark.kwargs) - {"layer"}:
        pytest.fail('requires_cuda takes names and a layer: requires_cuda("checkpoint", layer="bindings")', False)
    return [_verdict(name, mark.kwargs.get("layer", "library")) for name in mark.args]


def _verdict(name: str, layer: str) -> tuple[str, str]:
    try:
        capability = cuda_pathfinder.capability(name, layer=layer)
    except cuda_pathfinder.UnknownNameError as error:
        not_a_feature = str(error)
    else:
        return capability.status, f"{name} is {capability.status}: {capability.reason}"
    try:
        if layer == "library":
            return ("available" if cuda_pathfinder.load_optional(name) else "unsupported"), f"{name} is not installed"
    except cuda_pathfinder.LoadError as error:
        return "broken", str(error)
    except cuda_pathfinder.UnknownNameError as error:
        not_a_feature += f" Nor is it a library: {error}"
    pytest.fail(f"requires_cuda: {not_a_feature}", pytrace=False)
