import os
import signal
import time
from pathlib import Path

import pytest
from support.host import Host
from support.mirror import lay_out, serve


def pytest_configure():
    """Let the tests' children be interrupted. Under `&` or nohup they would ignore that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests of generated input. They are the slowest, and CI runs them on one Python."""
    for item in items:
        if "seed" in item.fixturenames or hasattr(item.obj, "hypothesis"):
            item.add_marker("seeded")


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path.resolve())


@pytest.fixture
def mirror(tmp_path_factory):
    lay_out(root := tmp_path_factory.mktemp("mirror"))
    with serve(root) as server:
        yield server


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def is_running():
    def check(pid):
        try:
            return "State:\tZ" not in Path(os.sep, "proc", str(pid), "status").read_text()
        except OSError:
            return False

    return check
