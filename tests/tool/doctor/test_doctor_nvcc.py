"""doctor's trial of nvcc, with real compilers."""

import os
import re
import shutil

import pytest
from support import cases, real
from support.doctor import checks, pick

pytestmark = [pytest.mark.real, pytest.mark.system]
NVCC_130 = real.CU130 | {"nvcc": "nvidia-cuda-nvcc==13.0.88"}
NVCC_135 = real.CU135 | {"nvcc": "nvidia-cuda-nvcc==13.5.37"}


def with_compilers(host, wheels):
    cases.use_venv(host, *wheels.values())
    for tool in "as", "gcc", "g++":
        host.write(f"bin/{tool}", f'#!/bin/sh\nexec {shutil.which(tool)} "$@"\n')


def packages(check):
    return re.findall(r'"(nvidia-.*?)"', check.fix)


def test_a_matching_set_compiles_and_is_skipped_with_no_host_compiler(host):
    with_compilers(host, NVCC_130)
    host.set(TMPDIR=host.write("it's $a (dir)/file").parent)
    pick(checks(host), "compile:nvcc", "ok")
    assert os.listdir(host.environ["TMPDIR"]) == ["file"]
    (host.root / "bin/g++").unlink()
    pick(checks(host), "compile:nvcc", "skipped", "no C++ compiler")


def test_a_newer_nvvm(host):
    with_compilers(host, NVCC_130 | {name: real.CU135[name] for name in ("nvvm", "nvJitLink")})
    found = pick(
        checks(host), "compile:nvcc", "problem", "nvidia-nvvm 13.5", "Unsupported .version"
    )
    assert "nvidia-nvvm==13.0.*" in packages(found)


def test_a_compiler_that_is_newer_than_the_runtime(host):
    with_compilers(host, NVCC_135 | {"cudart": real.CU130["cudart"]})
    found = pick(checks(host), "compile:nvcc", "warning", "cannot use CCCL")
    assert "nvidia-cuda-nvcc==13.0.*" in packages(found)
    apps = host.root / "apps"
    host.distribution("jax_cuda13_plugin", "0.10.2", apps, requires=["nvidia-cuda-nvcc"])
    host.path.append(str(apps))
    pick(checks(host), "compile:nvcc", "skipped", "cannot use CCCL")


def test_a_host_compiler_that_nvcc_refuses(host):
    with_compilers(host, NVCC_130)
    too_new = f'#!/bin/sh\nexec {shutil.which("gcc")} -U__GNUC__ -D__GNUC__=99 "$@"\n'
    host.write("bin/gcc", too_new)
    host.write("bin/g++-99", too_new)
    shutil.copy(host.root / "bin/g++", host.root / "bin/g++-12")
    found = pick(checks(host), "host-compiler", "warning", "unsupported GNU version")
    assert found.fix == "export NVCC_CCBIN=g++-12"
    host.set(NVCC_CCBIN="g++-12")
    pick(checks(host), "compile:nvcc", "ok")
