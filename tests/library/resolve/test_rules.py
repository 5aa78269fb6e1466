"""Which candidate wins. A CompatibilityWarning that a test does not expect fails it."""

import os
import shutil
from types import SimpleNamespace

import pytest

from cuda_pathfinder import CompatibilityWarning, IncompatibleError, LoadError


def majors(host, *names):
    return [host.load(name).cuda_version[0] for name in names or ("nvrtc", "nvJitLink", "nvvm")]


@pytest.fixture
def both(host):
    host.wheels("12.9.86")
    host.wheels("13.5.79")
    return host


def test_each_source_of_the_major_overrules_the_next(host):
    decided = host.release
    old, new = host.toolkit("old", "12.9.86"), host.toolkit("usr/local/cuda", "13.0.88")
    assert decided() == ((13,), "it is installed")
    host.set(CUDA_HOME=old)
    assert decided() == ((12,), "CUDA_HOME points to it")
    host.wheels("13.5.79", ["cudart"])
    assert decided() == ((13,), "the environment has its packages")
    host.distribution("cuda_bindings", "12.9.11")
    assert decided() == ((12,), "cuda-bindings 12.9.11 is installed")
    host.loader.opened.append(str(new / "lib64/libcudart.so.13"))
    assert decided() == ((13,), "libcudart.so.13.0.88 is loaded")
    host.modules["cuda.bindings"] = SimpleNamespace(__version__="12.9.11")
    assert decided() == ((12,), "cuda-bindings 12.9.11 is imported")
    host.set(CUDA_PATHFINDER_CUDA="13")
    assert decided() == ((13,), "the cuda setting asks for it")


def test_torchs_cuda_12_wheels_on_a_cuda_13_host(host):
    host.wheels("12.8.93", ["nvrtc", "nvJitLink", "cudart", "cublas", "cusparse"])
    host.torch("12.8")
    host.set(
        LD_LIBRARY_PATH=host.toolkit(
            "usr/local/cuda", "13.0.88", ["nvrtc", "nvJitLink", "cublas", "nvvm"]
        )
        / "lib64"
    )
    assert majors(host, "cublas", "cusparse", "nvrtc", "nvJitLink") == [12] * 4
    rejected = host.verdicts("nvrtc")[f"{host.root}/usr/local/cuda/lib64/libnvrtc.so.13"]
    assert rejected.startswith("rejected: CUDA 13, but the process uses 12")


@pytest.mark.parametrize(
    ("imported", "major"), [((), 12), (("torch",), 13), (("torch", "cuda.bindings", "cupy"), 12)]
)
def test_cupy_for_one_major_beside_torch_and_bindings_for_the_other(both, imported, major):
    both.distribution("cupy_cuda12x", "14.2.0")
    both.distribution("cuda_bindings", "13.5.1")
    both.torch("13.0")
    both.modules.update(dict.fromkeys(imported, SimpleNamespace()))
    assert majors(both) == [major] * 3


def test_wheels_on_top_of_conda_are_the_environments_own_copy(host):
    host.prefix = host.conda("env", "12.9.86")
    host.wheels("12.4.127", ["nvrtc", "nvJitLink"])
    assert [host.load(name).found_via for name in ("nvrtc", "nvvm")] == ["site-packages", "conda"]
    assert (
        host.load("nvJitLink").version == "12.9.86"
    )  # the wheel's could not link what conda's nvvm makes


@pytest.mark.parametrize(("driver", "major"), [("570.86.10", 12), ("580.95.05", 13)])
def test_among_several_majors_the_driver_decides(both, driver, major):
    both.driver(driver)
    assert majors(both) == [major] * 3


def test_a_copy_of_the_known_major_beats_one_of_unknown_major(host):
    host.set(LD_LIBRARY_PATH=host.library("somewhere", "libnvvm.so.4", "4.0.0").parent)
    host.set(CUDA_HOME=host.toolkit("home", "12.9.86"))
    assert host.find("nvvm").found_via == "CUDA_HOME"


def test_a_caller_may_ask_for_another_major_without_moving_the_process(both):
    both.modules["cuda.bindings"] = SimpleNamespace(__version__="13.5.1")
    assert both.load("nvrtc", cuda=12).version == "12.9.86"
    assert both.load("nvrtc").version == "13.5.79"
    assert both.load("nvJitLink").version == "13.5.79"


def test_the_first_answer_holds_the_major(both):
    assert both.find("nvrtc").cuda_version == (13, 5)
    both.distribution("cuda_bindings", "12.9.11")
    assert majors(both) == [13] * 3


@pytest.mark.parametrize(
    ("version", "through", "wins"),
    [
        ("9.14.0", "LD_LIBRARY_PATH", False), ("9.19.0", "LD_LIBRARY_PATH", True),
        ("9.20.0", "LD_LIBRARY_PATH", True),
        ("9.14.0", "ld.so.cache", False), ("9.19.0", "ld.so.cache", True),
        ("9.20.0", "ld.so.cache", False),
    ],
)  # fmt: skip
def test_the_environments_own_copy_is_displaced_only_on_purpose(host, version, through, wins):
    host.library(host.site / "nvidia/cudnn/lib", "libcudnn.so.9", "9.19.0")
    host.distribution("nvidia_cudnn_cu13", "9.19.0.56")
    directory = host.toolkit("usr/local/cuda", "13.0.88", ["cudart"]) / "lib64"
    host.library(directory, "libcudnn.so.9", version)
    host.ldconfig(directory) if through == "ld.so.cache" else host.set(LD_LIBRARY_PATH=directory)
    assert host.find("cudnn").found_via == ("system-loader" if wins else "site-packages")


@pytest.mark.parametrize("feeder", ["nvrtc", "nvvm", "cudart", "cusparse"])
def test_the_linker_looks_ahead_to_what_will_feed_it(host, feeder):
    host.wheels("13.0.88", ["nvJitLink"])
    host.wheels("13.5.79", [feeder])
    host.set(CUDA_HOME=host.toolkit("home", "13.5.79", ["nvJitLink"]))
    assert host.load("nvJitLink").version == "13.5.79"
    assert (
        "whose output it must link"
        in host.verdicts("nvJitLink")[f"{host.site}/nvidia/cu13/lib/libnvJitLink.so.13"]
    )


def test_a_compiler_yields_to_a_linker_that_is_loaded_already(host):
    host.wheels("13.5.79")
    root = host.toolkit("home", "13.0.88")
    host.set(CUDA_HOME=root)
    host.loader.opened.append(str(root / "lib64/libnvJitLink.so.13"))
    assert host.load("nvrtc").version == "13.0.88"


def test_patch_levels_and_a_newer_linker_are_no_conflict(host):
    host.wheels("13.0.88", ["nvrtc"])
    host.wheels("13.0.39", ["nvJitLink"])
    host.wheels("12.4.127", ["nvrtc"])
    host.wheels("12.9.86", ["nvJitLink"])
    versions = [
        host.load(name, cuda=major).version for major in (12, 13) for name in ("nvrtc", "nvJitLink")
    ]
    assert versions == ["12.4.127", "12.9.86", "13.0.88", "13.0.39"]


def test_companions_come_from_the_install_of_their_library(host):
    host.set(CUDA_HOME=host.toolkit("home", "13.0.88", ["cudart"]))
    host.write("home/nvvm/libdevice/libdevice.10.bc", b"BC\xc0\xde")
    whole = host.toolkit("usr/local/cuda", "13.0.88")
    for name, kind in ("device", "bitcode"), ("cudart", "headers"), ("cudadevrt", "static"):
        assert host.find(name, kind).path.startswith(str(whole))


def test_dependencies_load_first_by_absolute_path(host):
    root = host.toolkit("home", "12.9.86", ["cublas", "cusparse", "nvJitLink", "nvrtc"])
    host.set(CUDA_HOME=root)
    for name in ("cublas", "cusparse", "nvrtc"):
        host.load(name)
    names = (
        "cublasLt.so.12 cublas.so.12 nvJitLink.so.12 cusparse.so.12 "
        "nvrtc-builtins.so.12.9 nvrtc.so.12"
    )
    assert host.loader.opened == [f"{root}/lib64/lib{name}" for name in names.split()]


def test_a_missing_dependency_is_named_with_its_package(host):
    host.wheels("12.9.86", ["cusparse"])
    with pytest.raises(
        LoadError,
        match=r"(?s)cusparse is installed but broken.*libnvJitLink.*nvidia-nvjitlink-cu12",
    ):
        host.load("cusparse")


@pytest.fixture
def mixed(host):
    host.distribution("cuda_bindings", "12.9.11")
    host.wheels("12.9.86", ["nvrtc"])
    host.wheels("13.5.79", ["nvJitLink", "nvvm", "nvcc"])
    return host


@pytest.mark.parametrize("names", [("nvrtc", "nvJitLink", "nvvm"), ("nvJitLink", "nvrtc", "nvvm")])
def test_mixed_majors_still_load_with_one_warning_at_the_callers_line(mixed, names):
    with pytest.warns(
        CompatibilityWarning, match="nvJitLink 13.5.79 .* nvidia-nvjitlink-cu12 for CUDA 12.9"
    ) as caught:
        assert sorted(majors(mixed, *names)) == [12, 13, 13]
    assert [warning.filename for warning in caught] == [__file__]


def test_a_binary_and_what_is_merely_installed_cause_no_warning(mixed):
    assert mixed.find("nvcc", "binary").cuda_version == (13, 5)
    assert mixed.load("nvrtc").cuda_version == (12, 9)
    assert mixed.find("ptxas", "binary").cuda_version == (13, 5)


def test_strict_raises_and_loads_nothing_more(mixed):
    mixed.set(CUDA_PATHFINDER_POLICY="strict")
    mixed.load("nvrtc")
    before = list(mixed.loader.opened)
    with pytest.raises(IncompatibleError, match="is for CUDA 13"):
        mixed.load("nvJitLink")
    assert mixed.loader.opened == before


def test_first_found_is_the_bare_order(mixed):
    mixed.set(
        CUDA_PATHFINDER_POLICY="first-found",
        LD_LIBRARY_PATH=mixed.toolkit("old", "13.0.88", ["nvJitLink"]) / "lib64",
    )
    assert [mixed.load(name).version for name in ("nvrtc", "nvJitLink", "nvvm")] == [
        "12.9.86",
        "13.0.88",
        "13.5.79",
    ]


def test_a_pin_wins_over_the_rules_with_the_warning(host):
    host.wheels("13.5.79")
    host.set(CUDA_PATHFINDER_PIN_NVJITLINK=host.toolkit("old", "13.0.88"))
    assert host.load("nvJitLink").version == "13.0.88"
    with pytest.warns(CompatibilityWarning, match="cannot link its output"):
        host.load("nvrtc")


def test_a_dependency_of_another_major_does_not_become_the_plain_answer(host):
    host.wheels("13.5.79")
    host.wheels("12.9.86", ["cusparse", "nvJitLink"])
    host.modules["cuda.bindings"] = SimpleNamespace(__version__="13.5.1")
    assert host.load("cusparse").cuda_version == (12, 9)
    with pytest.warns(CompatibilityWarning, match="cusparse"):
        assert majors(host) == [13] * 3


def test_a_dependency_keeps_to_the_minor_of_the_setting(host):
    host.wheels("12.9.86", ["nvJitLink"])
    host.set(
        CUDA_HOME=host.toolkit("home", "12.4.127", ["cusparse", "nvJitLink"]),
        CUDA_PATHFINDER_CUDA="12.4",
    )
    host.load("cusparse")
    assert host.load("nvJitLink").version == "12.4.127"


def test_what_was_only_found_is_forgotten_when_its_file_changes(host):
    host.set(CUDA_PATHFINDER_POLICY="strict")
    host.wheels("13.5.79", ["nvrtc"])
    host.wheels("13.0.88", ["nvJitLink"])
    assert host.find("nvJitLink").version == "13.0.88"
    assert host.explain("nvrtc").found is None
    assert "rejected: the strict policy forbids it" in str(host.verdicts("nvrtc"))
    with pytest.raises(IncompatibleError):
        host.load("nvrtc")
    shutil.rmtree(host.site / "nvidia_nvjitlink-13.0.88.dist-info")
    host.wheels("13.5.79", ["nvJitLink"])
    os.utime(host.site / "nvidia/cu13/lib/libnvJitLink.so.13", (0, 0))
    assert (host.load("nvrtc").version, host.find("nvJitLink").version) == ("13.5.79", "13.5.79")


@pytest.mark.parametrize("found_first", [False, True])
def test_a_library_that_the_loader_refuses_commits_the_process_to_nothing(host, found_first):
    host.set(CUDA_HOME=host.toolkit("home", "13.5.79"))
    host.toolkit("usr/local/cuda", "12.9.86")
    host.loader.refuses.add(f"{host.root}/home/lib64/libnvrtc.so.13")
    assert not found_first or host.find("nvrtc").version == "13.5.79"
    assert majors(host) == [12] * 3
    host.loader.refuses.clear()
    assert host.load("nvrtc", cuda=13).version == "13.5.79"


def test_a_driver_whose_version_tells_enough_is_not_opened(both):
    both.driver("595.45.04")
    assert both.find("nvrtc").cuda_version == (13, 5)
    assert both.loader.opened == []
