"""The entry point of the pytest plugin, which provides `@pytest.mark.requires_cuda`.

pytest loads this module into the test runs of every project that has this package installed. So it
only declares the mark and its option, and adds no hook to any test unless the mark is used.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--requires-cuda-strict",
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


def pytest_collection_finish(session: pytest.Session) -> None:
    marks = (mark for item in session.items for mark in item.iter_markers("requires_cuda"))
    if any(mark.args or mark.kwargs for mark in marks):
        session.config.pluginmanager.import_plugin(f"{__package__}.pytest_mark")
