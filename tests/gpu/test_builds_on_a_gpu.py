"""Builds under `env` against the real driver, and the driver's other libraries."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from support.host import PROJECT

pytestmark = [pytest.mark.gpu, pytest.mark.requires_cuda("cuda", "nvml")]
COMMAND = f"{shlex.quote(sys.executable)} -m cuda_pathfinder"
PROGRAM = r"""
#include <stdio.h>
int cuInit(unsigned), nvmlInit_v2(void);
int main(void) { printf("%d %d\n", cuInit(0), nvmlInit_v2()); }
"""


def shell(script, directory):
    path = os.pathsep.join(filter(None, [str(PROJECT), os.environ.get("PYTHONPATH")]))
    environ = {**os.environ, "PYTHONPATH": path}
    command = ["bash", "-ec", script]
    return subprocess.run(command, cwd=directory, env=environ, capture_output=True, text=True)


def test_a_program_that_links_to_the_driver_runs(tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    script = f'eval "$({COMMAND} env --dir trees)"; cc main.c -lcuda -lnvidia-ml; ./a.out'
    done = shell(script, tmp_path)
    assert done.stdout == "0 0\n", done.stderr


def test_doctor_finds_no_fault_with_nvcc_or_the_drivers_other_libraries(tmp_path):
    names = ("compile:nvcc", "host-compiler", "load:nvcuvid", "load:nvidia-encode", "load:nvoptix")
    checks = json.loads(shell(f"{COMMAND} doctor --json", tmp_path).stdout)["checks"]
    ours = [check for check in checks if check["id"] in names]
    assert [check for check in ours if check["status"] not in ("ok", "skipped")] == []
