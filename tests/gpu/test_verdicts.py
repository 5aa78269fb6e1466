"""On a real GPU: each of doctor's verdicts agrees with what a real program does.

These tests need the seven packages of PROGRAMS, a toolkit with its stubs and an old compat driver,
and a cuDNN 9 on the system that is older than torch's. Every report is kept in pytest's temporary
directory.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

import pytest
from filelock import FileLock, Timeout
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
# JAX would take most of the GPU's memory, and tinygrad would bypass the driver's library.
SETTINGS = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "DEV": "CUDA"}


def make_fault(fault, scratch):
    """Return a directory that causes the fault when it is first on LD_LIBRARY_PATH."""
    stubs = Path(directory_of("libcuda.so", ["/usr/local/cuda*/lib64/stubs"]))
    if fault == "stubs":
        return stubs
    if fault == "compat":
        patterns = ["/usr/local/cuda*/compat", "/usr/local/cuda*/compat/*"]
        return Path(directory_of("libcuda.so.1", patterns))
    if any(scratch.iterdir()):  # another test has made it
        return scratch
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


def run_program(program, environ, python=sys.executable, plan=()):
    """Run a program in a shell, after pasting a plan there."""
    command = ["bash", "-c", "\n".join([*plan, 'exec "$0" "$1"']), python, program]
    return subprocess.run(command, capture_output=True, text=True, env=environ)


def run_after_plan(program, environ, plan, prefix):
    """Follow a plan in a new environment that sees this one's packages, and spare this one."""
    assert "install" not in str(plan), "the fault is in a variable, and no package is lacking"
    venv.create(prefix, symlinks=True)
    site = next(prefix.glob("lib/python*/site-packages"))
    write(site / "zz_base.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    python = str(prefix / "bin/python")
    lines = [re.sub(r"\S+(?= -m cuda_pathfinder)", python, line) for line in plan]
    return run_program(program, environ, python, lines)


def list_problems(report):
    return [check for check in report["checks"] if check["status"] == "problem"]


@pytest.fixture
def shared(tmp_path_factory, fault):
    """A directory for one fault, which all of xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / fault
    (directory / "libraries").mkdir(parents=True, exist_ok=True)
    return directory


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("package", PROGRAMS)
def test_both_verdicts_agree_with_the_program(package, fault, shared, tmp_path):
    with FileLock(shared / "libraries.lock"):
        directory = make_fault(fault, shared / "libraries")
    entries = filter(None, [str(directory), os.environ.get("LD_LIBRARY_PATH")])
    environ = {**os.environ, **SETTINGS, "LD_LIBRARY_PATH": ":".join(entries)}

    # Plain doctor is slow, so the first test to come runs it, and the others go on meanwhile.
    saved = shared / "plain.json"
    with suppress(Timeout), FileLock(shared / "plain.lock", timeout=0):
        if not saved.exists():
            run_doctor(environ, saved)
    program = write(tmp_path / "program.py", PROGRAMS[package])
    alone = run_program(program, environ)
    (shared / f"{package}.txt").write_text(f"{alone.stderr}\nexit status {alone.returncode}")
    watched = run_doctor(environ, shared / f"{package}.json", "--", sys.executable, program)
    with FileLock(shared / "plain.lock"):
        plain = json.loads(saved.read_text())
    verdict = next(found for found in plain["packages"] if found["name"] == package)

    if alone.returncode == 0:
        assert FAULTS[fault] != package, "this machine does not have the fault"
        assert verdict["status"] != "problem", verdict
        assert (watched["observed"]["status"], list_problems(watched)) == (0, [])
        assert watched["plan"] == []
        return

    assert fault != "none", alone.stderr
    assert verdict["status"] == "problem", alone.stderr
    own = [check for check in list_problems(plain) if check["id"] in verdict["findings"]]
    for problems in own, list_problems(watched):
        paths = [Path(problem["path"]) for problem in problems if problem["path"]]
        assert directory.resolve() in [path.parent.resolve() for path in paths], problems
    for number, plan in enumerate({tuple(plain["plan"]), tuple(watched["plan"])}):
        fixed = run_after_plan(program, environ, plan, tmp_path / f"env{number}")
        assert fixed.returncode == 0, f"{plan}\n{fixed.stderr}"
