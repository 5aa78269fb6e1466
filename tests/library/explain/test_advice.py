"""The last line of an error is something that would work."""

import pytest
from support import files

from cuda_pathfinder import PathfinderError


def advice(host, *arguments, **request):
    with pytest.raises(PathfinderError) as error:
        host.find(*arguments, **request)
    last = str(error.value).splitlines()[-1]
    return None if last.startswith(" ") else last


@pytest.mark.parametrize(
    ("arguments", "request_", "expected"),
    [
        (["nvvm"], {}, '"nvidia-cuda-nvcc-cu12==12.4.*"'),
        (["nvvm"], {"version": ">=13"}, '"nvidia-nvvm>=13"'),
        (["nvvm"], {"cuda": 13}, '"nvidia-nvvm==13.*"'),
        (["nvJitLink"], {"cuda": 11}, None),
        (["cudadevrt", "static"], {}, None),
        (["cublas"], {"cuda": "12.4"}, None),
    ],
)
def test_a_package_that_exists_and_suits_the_rest(host, arguments, request_, expected):
    host.wheels("12.4.127", ["nvrtc", "nvJitLink", "cublas"])
    assert advice(host, *arguments, **request_) == (
        expected and f"To install it: python -m pip install {expected}"
    )


def test_the_major_of_a_requested_version(host):
    assert advice(host, "nvrtc", version="==12.*").endswith('"nvidia-cuda-nvrtc-cu12==12.*"')


def test_a_broken_dependency_is_reinstalled_and_not_its_dependent(host):
    host.wheels("12.9.86", ["cusparse", "nvJitLink"])
    host.write(host.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12")
    assert advice(host, "cusparse").endswith(
        '--force-reinstall --no-deps "nvidia-nvjitlink-cu12==12.9.86"'
    )


@pytest.mark.parametrize(
    ("needed", "expected"),
    [("libcuda.so.1", "NVIDIA driver"), ("libz.so.1", "package for libz.so.1")],
)
def test_what_pip_cannot_supply(host, needed, expected):
    host.write(host.site / "nvidia/cudnn/lib/libcudnn.so.9", files.elf("libcudnn.so.9", [needed]))
    host.distribution("nvidia_cudnn_cu13", "9.19.0.56")
    assert expected in advice(host, "cudnn")


def test_an_old_driver(host):
    host.driver("570.86.10")
    assert advice(host, "cuda", cuda=13) == "Upgrade the NVIDIA driver."
