"""Symbols, driver_info(), capability() and the pytest plugin, with stand-in libraries."""

import re

import pytest
from support import files, gpus

import cuda_pathfinder
from cuda_pathfinder._features.capabilities import capability

STATUS = "c = cp.capability({!r}); print(c.status, *c.missing)"


def nvml(host, init=0):
    functions = {
        "nvmlInit_v2": files.returns(init),
        "nvmlSystemGetDriverVersion": files.stores(b"580.178.04"),
        "nvmlSystemGetCudaDriverVersion_v2": files.stores(13000),
    }
    host.write("usr/lib/libnvidia-ml.so.1", files.elf("libnvidia-ml.so.1", functions=functions))


def test_a_missing_symbols_error_names_the_release_that_has_it(host):
    path = host.driver()
    assert host.code("""
        import ctypes
        driver = cp.load("cuda")
        init = ctypes.CFUNCTYPE(ctypes.c_int)(driver.symbol("cuInit"))
        print(init(), driver.optional_symbol("cuDevSmResourceSplit"))
        try:
            driver.symbol("cuDevSmResourceSplit")
        except cp.MissingSymbolError as error:
            print(error)
    """) == (
        f"100 None\ncuda 580.95.05 ({path}) has no cuDevSmResourceSplit; it came with CUDA 13.1"
    )  # fmt: skip


def test_only_the_driver_has_entry_points_by_release(host):
    host.wheels("13.5.79")
    with pytest.raises(cuda_pathfinder.ConfigError, match="only the driver"):
        host.load("nvrtc").symbol("nvrtcVersion", cuda=13)


def test_load_optional_hides_a_miss_and_nothing_else(host):
    host.write("usr/lib/libnvjpeg.so.13")
    assert host.code("print(cp.load_optional('nvml'))") == "None"
    for name, error in ("nvjpeg", "LoadError"), ("nvlm", "UnknownNameError"):
        assert (
            error
            in host.run(
                "-c", f"import cuda_pathfinder as cp; cp.load_optional({name!r})", status=1
            ).stderr
        )


def test_driver_info_falls_back_from_nvml_to_the_driver_to_none(host):
    ask = "info = cp.driver_info(); print(info and (info.version, info.cuda_version, info.source))"
    assert host.code(ask) == "None"
    host.driver("570.86.10", release=12080, cuInit=files.CRASH)
    from_driver = "('570.86.10', (12, 8), 'driver')"
    assert host.code(ask) == from_driver
    host.write("usr/lib/libnvidia-ml.so.1", b"damaged")
    assert host.code(ask) == from_driver
    nvml(host, init=18)
    assert host.code(ask) == from_driver
    nvml(host)
    assert host.code(ask) == "('580.178.04', (13, 0), 'nvml')"


@pytest.mark.parametrize(
    ("release", "without", "expected"),
    [
        (12080, "", "available"),
        (12060, "cuCheckpointProcessRestore", "unsupported"),
        (13000, "cuCheckpointProcessRestore", "broken cuCheckpointProcessRestore"),
    ],
)
def test_too_old_is_not_broken(host, release, without, expected):
    host.driver(release=release, without=without)
    assert host.code(STATUS.format("checkpoint")) == expected


def test_what_the_strict_policy_forbids_is_unsupported(host):
    host.wheels("12.9.86", ["nvrtc"])
    host.wheels("13.5.79", ["nvJitLink"])
    host.set(CUDA_PATHFINDER_CUDA=13, CUDA_PATHFINDER_POLICY="strict")
    assert host.code(STATUS.format("nvrtc-pch")) == "unsupported"


def test_absent_is_unsupported_and_a_damaged_library_is_broken(host):
    assert host.code(STATUS.format("nvrtc-pch")) == "unsupported"
    host.write("usr/lib/libnvrtc.so.12", b"damaged")
    assert host.code(STATUS.format("nvrtc-pch")) == "broken"


@pytest.mark.parametrize(
    ("symbols", "expected"), [(["nvJitLinkVersion"], "available"), ([], "unsupported")]
)
def test_a_library_whose_minor_is_unknown_promises_nothing(host, symbols, expected):
    library = files.elf("libnvJitLink.so.12", functions=dict.fromkeys(symbols, files.returns(0)))
    host.write("usr/lib/libnvJitLink.so.12", library)
    assert host.code(STATUS.format("nvjitlink-version")) == expected


def test_a_feature_of_another_platform_is_unsupported(host):
    host.system = "win32"
    assert capability(host.results, "checkpoint", "bindings").reason == "only Linux has it"


def test_truth_and_require():
    def made(status):
        return cuda_pathfinder.Capability("checkpoint", "library", status, (), "why")

    assert (bool(made("available")), made("available").require(), bool(made("unsupported"))) == (
        True,
        None,
        False,
    )
    with pytest.raises(cuda_pathfinder.IncompatibleError, match="checkpoint is unsupported: why"):
        made("unsupported").require()
    for use in bool, cuda_pathfinder.Capability.require:
        with pytest.raises(cuda_pathfinder.MissingSymbolError, match="checkpoint is broken: why"):
            use(made("broken"))


def test_unknown_names():
    with pytest.raises(cuda_pathfinder.UnknownNameError, match="Did you mean 'green-contexts'"):
        cuda_pathfinder.capability("green-context")
    with pytest.raises(cuda_pathfinder.UnknownNameError, match="library, bindings"):
        cuda_pathfinder.capability("nvml", layer="core")


@pytest.mark.parametrize(
    ("arguments", "outcome", "strictly", "reason"),
    [
        ("'cuda'", "1 passed", "1 passed", ""),
        ("", "1 passed", "1 passed", ""),
        ("'workqueue-resources'", "1 skipped", "1 failed", "it came with CUDA 13.1"),
        (
            "'checkpoint', layer='bindings'",
            "1 skipped",
            "1 failed",
            "cuda-bindings is not installed",
        ),
        ("'cuda', 'cublas'", "1 skipped", "1 failed", "cublas is not installed"),
        ("'cublas', 'checkpoint'", "1 failed", "1 failed", "cuCheckpointProcessLock"),
        ("'nvjpeg'", "1 failed", "1 failed", "the file is empty"),
        ("'cublas', 'chekpoint'", "1 error", "1 error", "Did you mean 'checkpoint'"),
        ("'cuda', layers='bindings'", "1 error", "1 error", "takes names and a layer"),
    ],
)
def test_the_pytest_plugin(host, arguments, outcome, strictly, reason):
    host.driver(without="cuCheckpointProcessLock")
    host.write("usr/lib/libnvjpeg.so.13")
    host.write(
        "test_it.py", f"import pytest\n@pytest.mark.requires_cuda({arguments})\ndef test_it(): pass"
    )
    host.write("cuda.py")  # hides a cuda-bindings that the test environment may have
    for option, expected in ("-q", outcome), ("--requires-cuda-strict", strictly):
        output = host.run(
            "-m", "pytest", "-rs", "--strict-markers", "-pno:hypothesispytest", option, status=None
        ).stdout
        assert expected in output
        assert reason in output


def test_the_mark_requires_a_gpu_an_architecture_and_a_release(host):
    def outcomes():
        output = host.run("-m", "pytest", "-v", "-pno:hypothesispytest", status=None).stdout
        return " ".join(re.findall(r"::test_\d+ ([A-Z]+)", output))

    marks = [
        "gpu=True", "min_architecture='A100'", "min_architecture=(9, 0)", "min_cuda=12",
        "min_cuda='12.9'", "min_cuda=(13, 0)", "min_cuda='new'", "min_architecture='x'",
    ]  # fmt: skip
    tests = [
        f"@mark.requires_cuda({arguments})\ndef test_{n}(): pass"
        for n, arguments in enumerate(marks)
    ]
    host.write("test_it.py", "\n".join(["from pytest import mark", *tests]))
    assert outcomes() == "SKIPPED SKIPPED SKIPPED SKIPPED SKIPPED SKIPPED ERROR ERROR"
    host.wheels("12.9.86")
    host.driver("570.86.10", release=12080)
    gpus.nvml(host, ("NVIDIA A10", 86))
    assert outcomes() == "PASSED PASSED SKIPPED PASSED SKIPPED SKIPPED ERROR ERROR"
    for hiding in "", "1,0", "NoDevFiles":
        host.set(CUDA_VISIBLE_DEVICES=hiding)
        assert outcomes().startswith("SKIPPED SKIPPED SKIPPED PASSED")


def test_a_fixture_that_skips_cannot_hide_what_is_broken(host):
    host.write("usr/lib/libcuda.so.1", files.stub_driver())
    host.write("test_it.py", """
        import pytest
        pytestmark = pytest.mark.requires_cuda("cuda")
        @pytest.fixture(scope="module")
        def device(): pytest.skip("no device")
        def test_it(device): pass
        @pytest.mark.skip
        def test_never(): pass
    """)  # fmt: skip
    assert "1 failed, 1 skipped" in host.run("-m", "pytest", status=1).stdout


def test_pytest_runs_under_the_stand_in_without_a_warning(host):
    host.write("test_it.py", "def test_it(): pass")
    assert "1 passed in" in host.cli("run", "-m", "pytest", "-Werror").stdout


def test_the_plugin_searches_for_nothing_in_a_run_that_does_not_use_it(host):
    host.write(
        "test_it.py",
        "import sys\ndef test_it(): assert 'cuda_pathfinder._finder' not in sys.modules",
    )
    output = host.run("-m", "pytest", isolated=False).stdout
    assert "cuda-pathfinder-kit" in output
    assert "1 passed" in output
