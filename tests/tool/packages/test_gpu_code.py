"""The reader of GPU code against cuobjdump and torch, on what NVIDIA's compilers really build."""

import re
import time
from collections import Counter

import pytest
from support import fatbins, real

from cuda_pathfinder._tool.packages import fatbin
from cuda_pathfinder._tool.packages.gpu_code import describe_code

pytestmark = pytest.mark.real
CUOBJDUMP = "nvidia-cuda-cuobjdump==13.5.76"
CONDA_NVCC = (
    "cuda-version=12.9", "cuda-nvcc-tools=12.9.86", "cuda-nvcc-dev_linux-64=12.9.86",
    "cuda-nvvm-tools=12.9.86", "cuda-nvvm-impl=12.9.86", "cuda-cudart-dev=12.9.79",
    "cuda-cudart-static=12.9.79",
)  # fmt: skip
EVERY_KIND = "sm_80 compute_80 sm_90a compute_90a sm_100f compute_100f sm_120".split()  # noqa: SIM905
ENTRY = r"Fatbin (elf|ptx) code:\s+=+\s+arch = sm_(\w+)\s+code version = \[(\d+),(\d+)\]"


def read(path):
    with path.open("rb", buffering=0) as file:
        return fatbin.read(file, path.stat().st_size)


def assert_agrees_with_cuobjdump(path):
    dump = real.call(real.target(CUOBJDUMP) / "nvidia/cu13/bin/cuobjdump", "--all-fatbin", path)
    theirs = Counter(
        fatbins.code(f"{'sm' if kind == 'elf' else 'compute'}_{number}/{major}.{minor}")
        for kind, number, major, minor in re.findall(ENTRY, dump)
    )
    assert theirs
    ours = [code._replace(is_empty=False) for codes in read(path).elements() for code in codes]
    assert Counter(ours) == theirs
    return dump


def nvcc(major):
    if major == 12:
        return [real.conda(*CONDA_NVCC) / "bin/nvcc"]
    root = real.target(*real.CU135.values(), "nvidia-cuda-nvcc==13.5.37") / "nvidia/cu13"
    return [root / "bin/nvcc", f"-L{root}/lib"]


@pytest.mark.system
@pytest.mark.parametrize("compression", ["-compress=false", "-compress-all"])
@pytest.mark.parametrize("major", [12, 13])
def test_what_nvcc_builds(host, major, compression):
    source, library = host.write("kernel.cu", fatbins.KERNEL), host.root / "kernel.so"
    options = "-ccbin=g++", "-shared", "-Xcompiler=-fPIC", f"-Xfatbin={compression}"
    real.call(*nvcc(major), *options, *fatbins.gencode(*EVERY_KIND), source, "-o", library)
    dump = assert_agrees_with_cuobjdump(library)
    assert ("compressed" in dump) == (compression == "-compress-all")
    assert set(host.json("explain", library, status=None)["gpu_code"]) == set(EVERY_KIND)


@pytest.mark.system
@pytest.mark.parametrize("major", [12, 13])
def test_host_code_that_nvcc_has_built_brings_no_kernels(host, major):
    source, library = host.write("host.cu", "int f() { return 1; }"), host.root / "host.so"
    real.call(*nvcc(major), "-ccbin=g++", "-shared", "-Xcompiler=-fPIC", source, "-o", library)
    assert read(library)
    assert host.json("explain", library, status=None)["gpu_code"] == []


def test_a_library_of_nvidias_for_linux_and_for_windows():
    wheel = "nvidia-curand==10.4.5.76"
    (library,) = real.target(wheel).rglob("libcurand.so*")
    assert_agrees_with_cuobjdump(library)
    (dll,) = real.target(wheel, platform=("--python-platform", "windows")).rglob("curand*.dll")
    on_windows, on_linux = (set().union(*read(path)) for path in (dll, library))
    assert {fatbins.code("sm_75"), fatbins.code("sm_120")} <= on_windows <= on_linux


@pytest.mark.frameworks
@pytest.mark.parametrize("torch", [("torch==2.5.1", "numpy<2"), ("torch==2.16.0", "numpy")])
def test_torchs_own_list(torch):
    prefix = real.venv(*torch)
    program = "import torch; print(torch._C._cuda_getArchFlags())"  # get_arch_list needs a GPU
    listed = set(real.call(prefix / "bin/python", "-c", program).split())
    started = time.process_time()
    containers = read(real.site_of(prefix) / "torch/lib/libtorch_cuda.so")
    assert time.process_time() - started < 0.5
    assert set(map(describe_code, frozenset.intersection(*containers))) == listed
