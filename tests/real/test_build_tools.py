"""With only wheels installed, `env` lets build tools work."""

import os
import shlex
import shutil

import pytest
from support import cases, real

pytestmark = [pytest.mark.real, pytest.mark.system]
TOOLS = "as ar bash c++ cc cmake g++ gcc ld make ranlib sh uname"
PROGRAM = r"""
#include <stdio.h>
#include <cuda_runtime.h>
#include <nvrtc.h>
#ifdef __CUDACC__
#include <cuda/std/cmath>
__global__ void kernel(float *x) { *x = cuda::std::sin(*x); }
#endif
int main(void) {
    int major, minor, runtime;
    nvrtcProgram program;
    nvrtcVersion(&major, &minor);
    cudaRuntimeGetVersion(&runtime);
    nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, 0, 0);
    printf("%d.%d %d %d %d\n", major, minor, runtime, CUDART_VERSION,
           nvrtcCompileProgram(program, 0, 0));
}
"""
NVCC_SETS = {
    "13.0 13000 13000 0": (*real.CU130.values(), "nvidia-cuda-nvcc==13.0.88"),
    "13.5 13050 13050 0": (*real.CU135.values(), "nvidia-cuda-nvcc==13.5.37"),
}


def build(host, script):
    """The last line that a script prints. PATH has the build tools, and not the host's nvcc."""
    (host.root / "bin").mkdir()
    for tool in TOOLS.split():
        os.symlink(shutil.which(tool), host.root / "bin" / tool)
    for name in "main.cu", "main.c":
        host.write(name, PROGRAM)
    start = f'eval "$({shlex.quote(str(host.python))} -m cuda_pathfinder env)"'
    return real.call(
        "bash", "-ec", f"{start}\n{script}", env=host.child_environ(), cwd=host.root
    ).splitlines()[-1]


@pytest.mark.parametrize("expected", NVCC_SETS)
def test_nvcc(host, expected):
    cases.use_venv(host, *NVCC_SETS[expected])
    assert (
        build(host, "nvcc main.cu -o static -lnvrtc; nvcc main.cu -cudart shared -lnvrtc; ./a.out")
        == expected
    )


@pytest.mark.parametrize("expected", NVCC_SETS)
def test_cmake(host, expected):
    cases.use_venv(host, *NVCC_SETS[expected])
    host.write("CMakeLists.txt", """
        cmake_minimum_required(VERSION 3.18)
        set(CMAKE_CUDA_ARCHITECTURES 80)
        project(demo C CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(host main.c)
        target_link_libraries(host CUDA::cudart CUDA::nvrtc)
        add_executable(device main.cu)
        target_link_libraries(device CUDA::nvrtc)
    """)  # fmt: skip
    assert (
        build(host, 'cmake -B out; cmake --build out; echo "$(out/host), $(out/device)"')
        == f"{expected}, {expected}"
    )


def test_a_c_program_against_cuda_12_wheels(host):
    cases.clean_12(host)
    script = 'cc main.c -I"$CUDA_HOME/include" -L"$CUDA_HOME/lib64" -lcudart -lnvrtc; ./a.out'
    assert build(host, script) == "12.9 12090 12090 0"
