"""What `explain` and `which` advise after a failed search is something that would work."""

import pytest
from support import files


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
    assert host.remedy(*arguments, **request_) == (
        expected and f"To install it: python -m pip install {expected}"
    )


def test_the_major_of_a_requested_version(host):
    assert host.remedy("nvrtc", version="==12.*").endswith('"nvidia-cuda-nvrtc-cu12==12.*"')


def test_a_broken_dependency_is_reinstalled_and_not_its_dependent(host):
    host.wheels("12.9.86", ["cusparse", "nvJitLink"])
    host.write(host.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12")
    assert host.remedy("cusparse").endswith(
        '--force-reinstall --no-deps "nvidia-nvjitlink-cu12==12.9.86"'
    )


@pytest.mark.parametrize(
    ("needed", "expected"),
    [("libcuda.so.1", "No driver was found"), ("libz.so.1", "package for libz.so.1")],
)
def test_what_pip_cannot_supply(host, needed, expected):
    host.write(host.site / "nvidia/cudnn/lib/libcudnn.so.9", files.elf("libcudnn.so.9", [needed]))
    host.distribution("nvidia_cudnn_cu13", "9.19.0.56")
    assert expected in host.remedy("cudnn")


def test_an_old_driver(host):
    host.driver("570.86.10")
    assert host.remedy("cuda", cuda=13) == "Upgrade the NVIDIA driver."


def test_tileiras_is_not_advised_for_cuda_12(host):
    host.wheels("12.9.86")
    assert host.remedy("tileiras", "binary") is None


@pytest.mark.parametrize(
    ("name", "version", "packages"),
    [
        ("nvcc", "13.2.86", "cuda-nvcc nvvm cuda-crt"),
        ("ptxas", "13.2.86", "cuda-nvcc nvvm cuda-crt"),
        ("tileiras", "13.2.86", "cuda-tileiras cuda-nvcc nvvm cuda-crt"),
        ("ptxas", "12.9.86", "cuda-nvcc-cu12"),
    ],
)
def test_a_compiler_is_advised_with_all_that_must_match_it(host, name, version, packages):
    host.wheels(version, ["nvrtc"])
    wanted = " ".join(f'"nvidia-{name}=={version[:4]}.*"' for name in packages.split())
    assert host.remedy(name, "binary").endswith(f"pip install {wanted}")


@pytest.mark.parametrize(
    ("soname", "ending"),
    [
        ("libnvinfer.so.10", '"tensorrt-cu12-libs==10.*"'),
        ("libnvinfer.so.11", '"tensorrt-cu12-libs"'),
        ("libnvcomp.so.5", '"nvidia-libnvcomp-cu12==5.*"'),
        ("libnvToolsExt.so.1", '"nvidia-nvtx-cu12<12.9"'),
        ("libcudnn.so.8", '"nvidia-cudnn-cu12==8.*"'),
    ],
)
def test_the_advice_for_a_soname_names_a_version_that_has_it(host, soname, ending):
    host.wheels("12.9.86")
    assert host.remedy(soname).endswith(ending)
