"""A healthy machine with a real GPU has no finding. Nothing is isolated from the host."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.requires_cuda("cuda")]


@pytest.mark.parametrize("module", [None, "torch", "jax"])
def test_no_finding_and_no_plan(module):
    assert module is None or find_spec(module), f"this machine's Python has no {module}"
    imports = ["--import", module] if module else []
    command = [sys.executable, "-m", "cuda_pathfinder", "doctor", "--json", *imports]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    findings = [check for check in report["checks"] if check["status"] in ("problem", "warning")]
    assert not findings, json.dumps(findings, indent=1)
    assert (report["plan"], done.returncode) == ([], 0)
    verdicts = {package["name"]: package["status"] for package in report["packages"]}
    assert verdicts["torch"] == verdicts["jax"] == "ok"
