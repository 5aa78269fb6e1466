"""What a failed search says, and when `load_optional` swallows it."""

import copy
import pickle

import pytest
from support import files

import cuda_pathfinder as cp


def failure(host, *arguments, **request):
    with pytest.raises(cp.PathfinderError) as caught:
        host.find(*arguments, **request)
    return caught.value


def test_a_miss_names_the_package_and_leaves_the_places_to_the_trace(host):
    host.wheels("12.9.86", ["nvrtc"])
    host.set(CUDA_HOME=host.root / "gone")
    error = failure(host, "nvvm")
    assert str(error).splitlines() == [
        "nvvm was not found",
        "Searched: system-loader, site-packages, CUDA_HOME, conda, well-known",
        f"  skipped {host.root}/gone: CUDA_HOME names no directory that exists",
        "To get it, install the package nvidia-cuda-nvcc-cu12.",
        "Run `cuda-pathfinder doctor` for a diagnosis, or `cuda-pathfinder explain nvvm` "
        "for the whole search.",
    ]
    assert error.trace == host.explain("nvvm")


def test_many_rejected_copies_still_fit_in_eight_lines(host):
    for minor in range(9):
        host.toolkit(f"usr/local/cuda-12.{minor}", f"12.{minor}.1", ["nvrtc"])
    error = failure(host, "nvrtc", version=">=13")
    lines = str(error).splitlines()
    assert len(lines) == 8
    assert lines[0] == "no usable copy of nvrtc meets version >=13"
    assert lines[2].endswith("libnvrtc.so.12: version 12.8.1, but >=13 was asked for")
    assert lines[5:7] == ["  ... and 6 more", "To get it, install the package nvidia-cuda-nvrtc."]
    assert sum(step.verdict == "rejected" for step in error.trace.steps) == 9


@pytest.mark.parametrize(
    ("arguments", "package"), [(["cublas"], "libcublas"), (["cublas", "headers"], "libcublas-dev")]
)
def test_an_environment_with_condas_cuda_is_told_a_conda_package(host, arguments, package):
    host.prefix = host.conda("env", "12.9.86", ["nvrtc"])
    assert f"install the conda package {package}." in str(failure(host, *arguments))


@pytest.mark.parametrize(
    ("arguments", "cuda"), [(["nvJitLink"], 11), (["tileiras", "binary"], 12), (["nccl"], 10)]
)
def test_no_package_is_named_where_none_exists(host, arguments, cuda):
    assert "install" not in str(failure(host, *arguments, cuda=cuda))


def test_a_broken_dependency_is_to_be_reinstalled_and_not_its_dependent(host):
    host.wheels("12.9.86", ["cusparse", "nvJitLink"])
    host.write(host.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12")
    assert "reinstall the package nvidia-nvjitlink-cu12." in str(failure(host, "cusparse"))


@pytest.mark.parametrize(
    "read",
    [
        str,
        repr,
        lambda error: error.args[0],
        lambda error: error.trace and error.args[0],
        lambda error: pickle.loads(pickle.dumps(error)).args[0],
        lambda error: copy.copy(error).args[0],
    ],
)
@pytest.mark.parametrize("policy", ["compatible", "first-found"])
def test_a_miss_that_is_read_later_describes_the_time_of_the_miss(host, read, policy):
    host.set(CUDA_PATHFINDER_POLICY=policy, CUDA_HOME=host.toolkit("old", "12.9.86"))
    error, trace = failure(host, "cublas"), host.explain("cublas")
    host.wheels("13.5.79", ["cublas"])
    host.set(CUDA_HOME=host.toolkit("new", "13.5.79", ["cublas"]))
    assert "install the package nvidia-cublas-cu12." in read(error)
    assert (error.trace, error.args) == (trace, (str(error),))
    assert pickle.loads(pickle.dumps(error)).trace == trace


def test_a_caller_may_replace_the_message_of_a_miss(host):
    error = failure(host, "cublas")
    error.args = ("my own words",)
    assert error.trace.steps
    assert str(error) == "my own words"


def test_a_sound_copy_that_is_too_old_is_absent_to_load_optional(host):
    host.library("usr/local/cuda/lib64", "libcudnn.so.8", "8.9.7")
    assert host.results.load_optional("cudnn", ">=9") is None
    host.library("opt/cuda/lib64", "libcudnn.so.8", "8.2.0", data=b"cut short")
    assert host.results.load_optional("cudnn", ">=9") is None
    assert host.loader.opened == []
    assert host.results.load_optional("cudnn", ">=8").version == "8.9.7"


def test_an_old_copy_does_not_hide_that_the_right_one_is_broken(host):
    host.library("usr/local/cuda/lib64", "libcudnn.so.8", "8.9.7")
    host.write(host.site / "nvidia/cudnn/lib/libcudnn.so.9", files.elf("libcudnn.so.9")[:300])
    with pytest.raises(cp.LoadError, match="truncated"):
        host.results.load_optional("cudnn", ">=9")


def test_a_soname_tells_a_products_version_where_nothing_else_does(host):
    path = host.write("usr/local/cuda/lib64/libcudnn.so.9", files.elf("libcudnn.so.9"))
    assert host.results.load_optional("cudnn", ">=9.5") is None
    assert host.results.load_optional("cudnn", ">=9").path == str(path)


def test_load_optional_does_not_hide_what_the_strict_policy_forbids(host):
    host.wheels("13.5.79", ["nvrtc"])
    host.wheels("13.0.88", ["nvJitLink"])
    host.set(CUDA_PATHFINDER_POLICY="strict")
    host.load("nvrtc")
    with pytest.raises(cp.IncompatibleError, match="cannot link its output"):
        host.results.load_optional("nvJitLink")
