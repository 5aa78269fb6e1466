"""On a real GPU, with the packages of the environment that runs the tests.

Nothing is isolated from the host.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import files
from support.host import PROJECT, write

pytestmark = [pytest.mark.gpu, pytest.mark.requires_cuda("cuda", "nvrtc", "nvJitLink")]
ORDERS = ["", "system-loader,site-packages,CUDA_HOME,conda,well-known"]
PROGRAMS = {
    "numba_cuda": """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def sine(x):
            x[cuda.grid(1)] = cuda.libdevice.sin(x[cuda.grid(1)])

        x = cuda.to_device(np.arange(64.0))
        sine[2, 32](x)
        print(np.allclose(x.copy_to_host(), np.sin(np.arange(64.0))))
    """,
    "cuda.core": """
        import ctypes
        from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource
        from cuda.core import Program, ProgramOptions, launch

        device = Device()
        device.set_current()
        source = 'extern "C" __global__ void count(int *x) { x[threadIdx.x] = 3 * threadIdx.x; }'
        program = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
        kernel = program.compile("cubin").get_kernel("count")
        stream = device.create_stream()
        memory = LegacyPinnedMemoryResource().allocate(16, stream=stream)
        launch(stream, LaunchConfig(grid=1, block=4), kernel, memory)
        stream.sync()
        print((ctypes.c_int * 4).from_address(int(memory.handle))[:] == [0, 3, 6, 9])
    """,
    "cupy": """
        import cupy, numpy as np

        a = np.arange(36.0).reshape(6, 6)
        cube = cupy.ElementwiseKernel("float64 x", "float64 y", "y = x * x * x", "cube")
        x = cupy.array(a)
        print(np.allclose(cube(x).get(), a**3) and np.allclose((x @ x).get(), a @ a))
    """,
    "torch": """
        import cuda_pathfinder
        cuda_pathfinder.load("cudnn")
        import torch

        x, w = torch.ones(1, 2, 8, 8, device="cuda"), torch.ones(1, 2, 3, 3, device="cuda")
        y = torch.cudnn_convolution(x, w, (0, 0), (1, 1), (1, 1), 1, False, False, False)
        print(bool(torch.backends.cudnn.version() and (y == 18).all()))
    """,
}


def python(*arguments, status=0, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, **variables},
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def doctor(status, **variables):
    report = python("-m", "cuda_pathfinder", "doctor", "--json", status=status, **variables).stdout
    return {check["id"]: check for check in json.loads(report)["checks"]}


def test_the_compile_link_launch_example():
    assert python(PROJECT / "examples/compile_link_launch.py").stdout.endswith(
        ": [1.0, 4.0, 9.0, 16.0]\n"
    )


@pytest.mark.requires_cuda("green-contexts", "green-context-id")
def test_the_green_context_example():
    assert re.search(
        r"green context \d+ has 16 of \d+ SMs", python(PROJECT / "examples/green_context.py").stdout
    )


@pytest.mark.parametrize("order", ORDERS, ids=["stand-in order", "default order"])
@pytest.mark.parametrize("package", PROGRAMS)
def test_a_consumer_through_the_stand_in(tmp_path, package, order):
    if not find_spec(package.partition(".")[0]) or not find_spec(package):
        pytest.skip(f"{package} is not installed")
    script = write(tmp_path / "program.py", PROGRAMS[package])
    done = python(
        "-m",
        "cuda_pathfinder",
        "run",
        script,
        CUDA_PATHFINDER_ORDER=order,
        CUPY_CACHE_DIR=str(tmp_path),
    )
    assert done.stdout == "True\n"
    assert "CompatibilityWarning" not in done.stderr


@pytest.mark.requires_cuda("nvml")
def test_driver_info_agrees_with_nvidia_smi():
    version = subprocess.check_output(
        [shutil.which("nvidia-smi"), "--query-gpu=driver_version", "--format=csv,noheader"]
    )
    program = (
        "import cuda_pathfinder as cp; info = cp.driver_info(); print(info.version, info.source)"
    )
    assert python("-c", program).stdout.split() == [version.decode().split()[0], "nvml"]


def test_doctor_launches_a_kernel():
    assert doctor(0)["launch"]["status"] == "ok"


def test_doctor_finds_a_stub_first_on_the_loader_path_and_still_launches(tmp_path):
    write(tmp_path / "libcuda.so.1", files.stub_driver())
    checks = doctor(
        1, LD_LIBRARY_PATH=f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    )
    assert (checks["stub-driver"]["status"], checks["launch"]["status"]) == ("problem", "ok")
