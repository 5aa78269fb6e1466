"""With only wheels installed, `env` lets build tools work."""

import os
import re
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
    script = 'cc main.c -I"$CUDA_HOME/include" -lcudart -lnvrtc; ./a.out'
    assert build(host, script) == "12.9 12090 12090 0"


DRIVER_PROGRAM = r"""
#include <stdio.h>
int cuInit(unsigned), nvmlInit_v2(void);
int main(void) { printf("%d %d\n", cuInit(0), nvmlInit_v2()); }
"""


def compile_library(path, soname, function, answer):
    """The linker reads section headers, which the libraries of `support.files` lack."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = f"-Wl,-soname,{soname},--no-as-needed"
    source = f"int {function}() {{ return {answer}; }}"
    real.call("cc", "-shared", "-fPIC", flags, "-xc", "-", "-o", path, input=source)


@pytest.mark.parametrize("install", ["wheels", "toolkit"])
@pytest.mark.parametrize("has_stubs", [False, True])
def test_linking_to_the_driver(host, install, has_stubs):
    wheels = NVCC_SETS["13.0 13000 13000 0"]
    cases.use_venv(host, *(wheels if install == "wheels" else ()))
    if install == "toolkit":
        root = real.toolkit(host.root / "usr/local/cuda", *wheels)
        (root / "lib64/libcudart.so").symlink_to("libcudart.so.13")
    directory = "usr/local/nvidia/lib64"
    for name, function, answer in ("cuda", "cuInit", 7), ("nvidia-ml", "nvmlInit_v2", 8):
        soname = f"lib{name}.so.1"
        compile_library(host.root / directory / soname, soname, function, answer)
        if has_stubs:
            stub = host.root / f"usr/local/cuda/lib64/stubs/lib{name}.so"
            compile_library(stub, soname, function, 34)
    host.write("driver.c", DRIVER_PROGRAM)
    host.write("CMakeLists.txt", """
        cmake_minimum_required(VERSION 3.18)
        project(demo C CXX)
        find_package(CUDAToolkit REQUIRED)
        add_executable(driver driver.c)
        target_link_libraries(driver CUDA::cuda_driver CUDA::nvml)
    """)  # fmt: skip
    script = """
        cc driver.c -lcuda -lnvidia-ml -o plain
        cmake -B out; cmake --build out
        echo "$(./plain), $(out/driver)"
    """
    assert build(host, script) == "7 8, 7 8"


EXTENSION = r"""
#include <cuda.h>
#include <cuda_fp16.h>
#include <c10/macros/Macros.h>
C10_LAUNCH_BOUNDS_1(32) __global__ void kernel(__half *x) { *x = __hneg(*x); }
extern "C" void launch(__half *x) { kernel<<<1, 1>>>(x); }
extern "C" int start() { return cuInit(0); }
"""
BUILD_EXTENSION = """
import ctypes
from torch.utils import cpp_extension
path = cpp_extension.load("demo", ["demo.cu"], extra_ldflags=["-lcuda"], is_python_module=False)
print(ctypes.CDLL(path).start())
"""


@pytest.mark.frameworks
def test_a_torch_extension_after_following_the_advice(host):
    requirements = ("torch==2.16.0", "numpy", "ninja", "setuptools")
    host.python = real.new_venv(host.prefix, *requirements) / "bin/python"
    advice = re.search("To install it: (.*)", host.cli("env").stderr)[1]
    real.uv_pip("--python", host.python, *re.findall(r'"(nvidia-.*?)"', advice))
    assert host.cli("env").stderr == ""
    compile_library(host.root / "usr/local/nvidia/lib64/libcuda.so.1", "libcuda.so.1", "cuInit", 7)
    host.write("demo.cu", EXTENSION)
    host.write("build.py", BUILD_EXTENSION)
    host.set(TORCH_CUDA_ARCH_LIST="8.0", PATH=f"{host.root}/bin:{host.python.parent}")
    assert build(host, "python build.py") == "7"
