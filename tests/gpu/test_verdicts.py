"""On a real GPU: each of doctor's verdicts agrees with what a real program does.

These tests need the seven packages of PROGRAMS, a toolkit with its stubs and an old compat driver,
and a cuDNN 9 on the system that is older than torch's. Every report is kept in pytest's temporary
directory.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support.host import write
from test_whole_loads import SYSTEM_CUDNN, directory_of

pytestmark = [pytest.mark.gpu, pytest.mark.requires_cuda("cuda")]
# A small computation on the GPU, by the name that doctor gives to its package.
PROGRAMS = {
    "torch": """
        import torch
        output, _ = torch.nn.LSTM(4, 4).cuda()(torch.ones(1, 1, 4, device="cuda"))
        assert output.isfinite().all()
    """,
    "jax": """
        import jax
        image, weights = jax.numpy.ones((1, 2, 8, 8)), jax.numpy.ones((1, 2, 3, 3))
        output = jax.lax.conv(image, weights, (1, 1), "VALID")
        assert output.device.platform == "gpu" and round(float(output.mean())) == 18
    """,
    "cupy-cuda13x": """
        import cupy
        assert (cupy.arange(4) * 2).sum() == 12
    """,
    "numba-cuda": """
        import numpy
        from numba import cuda

        @cuda.jit
        def double(vector):
            vector[cuda.grid(1)] *= 2

        vector = cuda.to_device(numpy.arange(4))
        double[1, 4](vector)
        assert vector.copy_to_host().sum() == 12
    """,
    "drjit": """
        import drjit
        from drjit.cuda import Float
        assert drjit.sum(drjit.arange(Float, 4) * 2)[0] == 12
    """,
    "tinygrad": """
        from tinygrad import Tensor
        assert (Tensor([0, 1, 2, 3], device="CUDA") * 2).sum().item() == 12
    """,
    "nvmath-python": """
        import numpy, nvmath
        matrix = numpy.ones((4, 4), "float32")
        assert nvmath.linalg.advanced.matmul(matrix, matrix).sum() == 64
    """,
}
# Each fault, and a package that it is sure to break.
FAULTS = {"none": None, "stub": "torch", "stubs": "drjit", "compat": "torch", "cudnn": "torch"}


class Machine(NamedTuple):
    """The machine with one fault, and the report of plain doctor on it."""

    fault: str
    directory: Path  # which is first on LD_LIBRARY_PATH
    environ: dict
    report: dict


def make_fault(fault, scratch):
    """Return a directory that causes the fault when it is first on LD_LIBRARY_PATH."""
    stubs = Path(directory_of("libcuda.so", ["/usr/local/cuda*/lib64/stubs"]))
    if fault == "stubs":
        return stubs
    if fault == "compat":
        patterns = ["/usr/local/cuda*/compat", "/usr/local/cuda*/compat/*"]
        return Path(directory_of("libcuda.so.1", patterns))
    if fault == "stub":
        write(scratch / "libcuda.so.1", (stubs / "libcuda.so").read_bytes())
    if fault == "cudnn":
        for part in Path(directory_of("libcudnn_graph.so.9", SYSTEM_CUDNN)).glob("libcudnn*.so.9"):
            (scratch / part.name).symlink_to(part)
    return scratch


def run_doctor(environ, saved_as, *arguments):
    command = [sys.executable, "-m", "cuda_pathfinder", "doctor", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environ)
    assert done.stdout, done.stderr
    saved_as.write_text(done.stdout)
    return json.loads(done.stdout)


def run_program(program, environ, plan=()):
    """Run a program in a shell, after pasting a plan there."""
    # The faults are in a variable, and the environment that runs the tests must not be changed.
    assert all(line.startswith(("export ", "unset ", "eval ", "#")) for line in plan), plan
    command = ["bash", "-c", "\n".join([*plan, 'exec "$0" "$1"']), sys.executable, program]
    return subprocess.run(command, capture_output=True, text=True, env=environ)


def list_problems(report):
    return [check for check in report["checks"] if check["status"] == "problem"]


@pytest.fixture(scope="module", params=FAULTS)
def machine(request, tmp_path_factory):
    fault = request.param
    directory = make_fault(fault, tmp_path_factory.mktemp("libraries"))
    entries = filter(None, [str(directory), os.environ.get("LD_LIBRARY_PATH")])
    environ = {**os.environ, "LD_LIBRARY_PATH": ":".join(entries)}
    # JAX would take most of the GPU's memory, and tinygrad would bypass the driver's library.
    environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "DEV": "CUDA"}
    report = run_doctor(environ, tmp_path_factory.mktemp(f"plain-{fault}") / "report.json")
    return Machine(fault, directory, environ, report)


@pytest.mark.parametrize("package", PROGRAMS)
def test_both_verdicts_agree_with_the_program(machine, package, tmp_path):
    program = write(tmp_path / "program.py", PROGRAMS[package])
    alone = run_program(program, machine.environ)
    (tmp_path / f"alone-{machine.fault}-{package}-{alone.returncode}.txt").write_text(alone.stderr)
    watched = run_doctor(machine.environ, tmp_path / "report.json", "--", sys.executable, program)
    verdict = next(found for found in machine.report["packages"] if found["name"] == package)

    if alone.returncode == 0:
        assert FAULTS[machine.fault] != package, "this machine does not have the fault"
        assert verdict["status"] != "problem", verdict
        assert (watched["observed"]["status"], list_problems(watched)) == (0, [])
        assert watched["plan"] == []
        return

    assert machine.fault != "none", alone.stderr
    assert verdict["status"] == "problem", alone.stderr
    own = [check for check in list_problems(machine.report) if check["id"] in verdict["findings"]]
    for problems, plan in (own, machine.report["plan"]), (list_problems(watched), watched["plan"]):
        assert any(str(machine.directory) in problem["message"] for problem in problems), problems
        fixed = run_program(program, machine.environ, plan)
        assert fixed.returncode == 0, f"{plan}\n{fixed.stderr}"
