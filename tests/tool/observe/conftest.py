import os
import time
from pathlib import Path

import pytest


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
