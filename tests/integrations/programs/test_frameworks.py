"""The real wheels of the packages that never call a finder, and their rows of the catalogue."""

import pytest
from support import frameworks, real
from support.programs import needs

from cuda_pathfinder._catalog.consumers import CONSUMERS

pytestmark = [pytest.mark.real, pytest.mark.frameworks]
MAPPED = """
paths = {line.split()[-1] for line in open("/proc/self/maps")}
print(sorted(path for path in paths if "/nvidia/" in path or "/driver/" in path))
"""


@pytest.mark.parametrize("case", frameworks.CASES.values(), ids=frameworks.CASES)
def test_a_framework_fails_alone_and_works_under_run(host, case):
    program = case(host)
    assert host.run("-c", program, status=None).returncode != 0
    assert "CompatibilityWarning" not in host.cli("run", "-c", program).stderr


@pytest.mark.parametrize("requirements", [frameworks.TORCH_12, frameworks.ONNXRUNTIME])
def test_a_healthy_torch_maps_the_same_files(host, requirements):
    frameworks.machine(host, requirements)
    host.set(CUDA_PATHFINDER_DEBUG=1)
    program = "import torch" + MAPPED
    done = host.cli("run", "-c", program)
    assert done.stdout == host.run("-c", program).stdout
    assert "serving" not in done.stderr


def test_a_healthy_jax_maps_the_same_files(host):
    wheels = real.target(*frameworks.LIBRARIES_12)
    frameworks.machine(host, frameworks.JAX, *wheels.glob("nvidia/*/lib"))
    host.path.append(str(wheels))
    program = frameworks.JAX_WORKS + MAPPED
    assert host.cli("run", "-c", program).stdout == host.run("-c", program).stdout


OTHERS = ("bitsandbytes==0.50.2", "nvmath-python==1.1.0", *real.consumers(13))
# What each package needs by name or by link, as its wheel was seen to open or read to link.
ROWS = {
    "torch": (frameworks.TORCH_12, 12, "cudart.so.12 cudnn.so.9 cusolver.so.11 nvJitLink.so.12"),
    "triton": (frameworks.TORCH_12, None, "cuda.so.1"),
    "jax": (frameworks.JAX, 12, "cudart.so.12 cudnn.so.9 cufft.so.11 cupti.so.12 cusolver.so.11"),
    "tensorflow": (frameworks.TENSORFLOW, 12, "cudnn.so.9 cublasLt.so.12 cufft.so.11 nccl.so.2"),
    "onnxruntime": (frameworks.ONNXRUNTIME, 13, "cublasLt.so.13 curand.so.10 cudnn.so.9"),
    "ctranslate2": (frameworks.ONNXRUNTIME, 12, "cublas.so.12 nccl.so.2 cuda.so.1"),
    "bitsandbytes": (None, 13, "cudart.so.13 cublas.so.13"),
    "cupy": (None, 13, "cublas.so.13 nvrtc.so.13"),
    "numba_cuda": (None, None, "cuda.so.1"),
    "cuda.bindings": (None, 13, "cuda.so.1"),
    "cuda.core": (None, None, "cuda.so.1"),
    "nvmath": (None, None, "cuda.so.1"),
}


def test_every_row_is_checked():
    assert sorted(ROWS) == sorted(consumer.module for consumer in CONSUMERS)


@pytest.mark.parametrize("module", ROWS)
def test_a_row_agrees_with_its_wheel(host, module):
    requirements, major, sonames = ROWS[module]
    if requirements:
        frameworks.machine(host, requirements)
    else:
        host.python = real.venv(*real.CU135.values()) / "bin/python"
        host.path.append(str(real.target(*OTHERS)))
    report = host.json("explain", module, status=None)
    assert (report["cuda_version"], report["skipped"]) == (major and [major], [])
    assert report["version"]
    assert {f"lib{name}" for name in sonames.split()} <= set(needs(host, module, status=None))
