"""The feature table against NVIDIA's headers, libraries and bindings."""

import json
import re

import pytest
from support import cases, real

from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._versions import decode_release

pytestmark = pytest.mark.real


def with_bindings(host, version):
    host.python = real.venv(f"cuda-bindings=={version}", real.NVIDIA, real.NUMPY) / "bin/python"


def statuses(host, layer):
    features = host.json("show", "--features")["features"]
    return {
        feature["feature"]: [feature["status"], *feature["missing"]]
        for feature in features
        if feature["layer"] == layer
    }


def test_each_driver_symbol_has_the_release_of_its_typedef():
    header = (real.target(real.CU135["cudart"]) / "nvidia/cu13/include/cudaTypedefs.h").read_text()
    ours = {
        symbol: release
        for feature in FEATURES.values() if feature.library == "cuda"
        for release, symbols in feature.symbols.items() for symbol in symbols
    }  # fmt: skip

    def release(symbol):
        name, _, revision = symbol.partition("_v")
        return decode_release(
            sorted(set(map(int, re.findall(rf"\*PFN_{name}_v(\d+)\)", header))))[
                int(revision or 1) - 1
            ]
        )

    assert len(ours) > 20
    assert ours == {symbol: release(symbol) for symbol in ours}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (cases.clean_12, {"nvrtc-lto", "nvrtc-pch", "nvjitlink-version"}),
        (cases.clean_13, {name for name in FEATURES if name.startswith(("nvrtc", "nvjitlink"))}),
    ],
)
def test_real_libraries(host, case, expected):
    case(host)
    assert statuses(host, "library") == {
        name: ["available" if name in expected else "unsupported"] for name in FEATURES
    }


NEWER_THAN_13_0 = (
    "sm-resource-split stream-device-resources workqueue-resources "
    "nvrtc-tile-ir nvrtc-bundled-headers"
)


@pytest.mark.parametrize(
    ("version", "unsupported", "broken"),
    [
        ("12.9.11", f"{NEWER_THAN_13_0} green-context-id explicit-context", {}),
        ("13.0.3", f"{NEWER_THAN_13_0} nvml nvjitlink-linked-ltoir", {}),
        ("13.3.0", "nvjitlink-linked-ltoir", {"checkpoint": ["broken", "CUcheckpointRestoreArgs"]}),
        ("13.5.1", "", {}),
    ],
)
def test_real_bindings(host, version, unsupported, broken):
    with_bindings(host, version)
    expected = {
        name: ["unsupported" if name in unsupported.split() else "available"] for name in FEATURES
    }
    assert statuses(host, "bindings") == expected | broken


@pytest.mark.parametrize(("version", "has_split"), [("13.0.3", False), ("13.5.1", True)])
def test_binding_function(host, version, has_split):
    with_bindings(host, version)
    assert json.loads(host.code("""
        import json
        from cuda.bindings import cydriver
        address = cp.binding_function("cuda.bindings.cydriver", "cuDevSmResourceSplitByCount")
        maps = open("/proc/self/maps")
        spans = [line.split()[0].split("-") for line in maps if cydriver.__file__ in line]
        print(json.dumps([
            any(int(start, 16) <= address < int(end, 16) for start, end in spans),
            bool(cp.binding_function(cydriver, "cuDevSmResourceSplit")),
            cp.binding_function("cuda.absent.module", "f"), cp.binding_function(json, "f"),
        ]))
    """)) == [True, has_split, None, None]  # fmt: skip


def test_bindings_without_numpy_are_not_broken(host):
    cases.use_venv(host, real.BINDINGS[13])
    assert statuses(host, "bindings")["nvml"] == ["unsupported"]


def test_a_blocked_nvml_module_is_reported_and_not_raised(host):
    with_bindings(host, "13.5.1")
    program = """if True:
        import sys
        sys.modules["cuda.bindings.nvml"] = None
        import cuda_pathfinder as cp
        answer = cp.capability("nvml", layer="bindings")
        print(answer.status, answer.reason, cp.driver_info())
    """
    output = host.run("-c", program).stdout
    assert output.startswith(
        "broken cuda-bindings 13.5.1 cannot import cuda.bindings.nvml: ModuleNotFoundError"
    )


@pytest.mark.system
def test_a_real_driver_library_and_a_real_stub(host):
    prefix = real.conda("cuda-compat-impl=595.45.04")
    stub = next(real.conda("cuda-driver-dev_linux-64=12.9.79").rglob("stubs/libcuda.so"))
    host.write("first/libcuda.so.1", stub.read_bytes())
    host.set(LD_LIBRARY_PATH=f"{host.root}/first:{prefix}/cuda-compat")
    assert host.code("""
        driver = cp.load("cuda")
        print(cp.driver_info(), "stub" in str(cp.explain("cuda")))
        for name in "cuCtxGetDevice", "cuCtxSynchronize":
            old, new = driver.symbol(name, cuda=12), driver.symbol(name, cuda=13)
            print(old == driver.symbol(name), new == driver.symbol(name + "_v2"))
        address = driver.optional_symbol("cuGreenCtxGetId", cuda="12.8")
        print(address, bool(cp.capability("sm-resource-split")))
    """).splitlines() == [
        "DriverInfo(version='595.45.04', cuda_version=(13, 2), source='driver') True",
        "True True", "True True", "None True",
    ]  # fmt: skip
    assert {
        status[0]
        for name, status in statuses(host, "library").items()
        if FEATURES[name].library == "cuda"
    } == {"available"}
