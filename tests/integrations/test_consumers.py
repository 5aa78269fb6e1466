"""Unmodified consumers through the stand-in, and the stand-in against NVIDIA's package."""

import json
import re

import pytest
from support import cases, files, real
from support.host import PROJECT

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("case", "major"),
    [
        (cases.clean_12, 12),
        (cases.clean_13, 13),
        (cases.stray_nvrtc, 12),
        (cases.stray_nvvm, 12),
        (cases.stray_runtime, 12),
        (cases.both_with_bindings_12, 12),
        (cases.both_with_bindings_13, 13),
        (cases.target_directory, 13),
        pytest.param(cases.conda_without_activation, 12, marks=pytest.mark.system),
    ],
)
def test_cuda_core_numba_cuda_and_cupy(host, case, major):
    expected = case(host, *real.consumers(major))
    done = host.cli("run", PROJECT / "tests/support/consumers.py")
    assert "CompatibilityWarning" not in done.stderr
    assert "does not know this release" not in done.stderr
    result = json.loads(done.stdout)
    assert len(result["used"]) == 6
    assert {
        name: path for name, path in result["used"].items() if not re.search(expected[name], path)
    } == {}
    assert re.search(rf"NVRTC Version +: \({major}, ", result["cupy"])
    assert result["driver"] is False


def test_cuda_bindings_12_9_1_works_only_with_the_stand_in(host):
    cases.clean_12(host, "cuda-bindings==12.9.1")
    host.set(
        LD_LIBRARY_PATH=host.driver(release=12090).parent
    )  # this release opens libcuda.so.1 for itself
    program = "from cuda.bindings import nvrtc, nvvm, nvjitlink\n"
    program += "print(nvrtc.nvrtcVersion()[1:], nvjitlink.version(), nvvm.version())"
    assert "Error" in host.run("-c", program, status=1).stderr
    assert host.cli("run", "-c", program).stdout == "(12, 9) (12, 9) (2, 0)\n"


def test_numba_cuda_gets_our_driver(host):
    cases.clean_13(host, *real.consumers(13))
    driver = host.driver(directory="usr/lib/wsl/lib")
    program = "from numba.cuda.cudadrv.driver import driver; print(driver.lib._name)"
    assert host.cli("run", "-c", program).stdout == f"{driver}\n"


def test_cupy_and_cuda_core_do_without_a_library_for_another_processor(host):
    cases.use_venv(host, *real.consumers(13))
    for soname in "libnvJitLink.so.13", "libnvrtc.so.13", "libcublas.so.13":
        host.write(f"usr/lib/{soname}", files.elf(soname, arch="aarch64"))
    program = """if True:
        import cupy
        from cuda.bindings._internal import nvjitlink
        from cuda.pathfinder._optional_cuda_import import _optional_cuda_import as optional
        print(optional("cuda.bindings.nvjitlink", probe_function=lambda module: module.version()))
    """
    assert host.cli("run", "-c", program).stdout == "None\n"


def test_late_activation_says_who_keeps_nvidias_functions(host):
    cases.clean_13(host, *real.consumers(13))
    done = host.run("-c", """if True:
        from cuda.bindings import nvrtc
        from cuda.pathfinder import DynamicLibNotFoundError
        import cuda_pathfinder
        cuda_pathfinder.activate()
        from cuda import pathfinder
        try:
            pathfinder.load_nvidia_dynamic_lib("cublas")
        except DynamicLibNotFoundError as error:
            print(str(error).splitlines()[0])
    """)  # fmt: skip
    assert done.stdout == "cublas was not found\n"
    assert re.match(
        r"<string>:5: RuntimeWarning: .*cuda\.bindings\._.*nvrtc.* will keep its own search",
        done.stderr,
    )


DESCRIBE = """
import inspect, json, cuda.pathfinder as p
def describe(value):
    if isinstance(value, type) and issubclass(value, Exception):
        return [base.__name__ for base in value.__mro__]
    if callable(value):
        parameters = inspect.signature(value).parameters.values()
        kinds = [(parameter.name, parameter.kind.name) for parameter in parameters]
        return [hasattr(value, "cache_clear"), kinds]
    return [type(value).__name__, sorted(value.items() if isinstance(value, dict) else value)]
public = {name: describe(value) for name, value in vars(p).items() if name[0] != "_"}
print(json.dumps([p.__version__, public]))
"""
ANSWERS = """
import json, os, sys, cuda.pathfinder as p
ask = {
    "library": p.load_nvidia_dynamic_lib, "headers": p.locate_nvidia_header_directory,
    "static": p.locate_static_lib, "bitcode": p.locate_bitcode_lib,
    "binary": p.find_nvidia_binary_utility,
}
answers = {}
for kind, name in json.loads(sys.argv[1]):
    try:
        found = ask[kind](name)
    except Exception as error:
        answers[f"{kind} {name}"] = type(error).__name__
    else:
        fields = {"abs_path": found} if isinstance(found, str) else vars(found) if found else {}
        answers[f"{kind} {name}"] = {**fields, "_handle_uint": None}
print(json.dumps(answers))
"""
THEIR_NAMES = """
import json, cuda.pathfinder as p
from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS
names = {
    "library": LIB_DESCRIPTORS, "headers": HEADER_DESCRIPTORS,
    "binary": p.SUPPORTED_BINARY_UTILITIES,
    "static": p.SUPPORTED_STATIC_LIBS, "bitcode": p.SUPPORTED_BITCODE_LIBS,
}
print(json.dumps([(kind, name) for kind in names for name in names[kind]]))
"""


def test_the_stand_in_has_every_public_name_and_signature(host):
    cases.use_venv(host)
    assert json.loads(host.cli("run", "-c", DESCRIBE).stdout) == json.loads(
        host.run("-c", DESCRIBE).stdout
    )


@pytest.mark.parametrize("major", [12, 13])
def test_the_stand_in_gives_nvidias_files_and_labels(host, major):
    (cases.clean_12 if major == 12 else cases.clean_13)(host, *real.EXTRAS[major])
    names = host.run("-c", THEIR_NAMES).stdout
    assert len(json.loads(names)) == 50 + 31 + 16 + 3 + 3
    theirs, ours = (
        json.loads(run("-c", ANSWERS, names).stdout)
        for run in (host.run, lambda *a: host.cli("run", *a))
    )
    assert [
        name
        for name, answer in ours.items()
        if isinstance(answer, str) and "NotFound" not in answer
    ] == []
    # NVIDIA's package cannot be kept from the host's own toolkit, so only the environment counts.
    prefix = str(host.python.parents[1])
    found = {
        name: their_value
        for name, their_value in theirs.items()
        if isinstance(their_value, dict) and prefix in their_value.get("abs_path", "")
    }
    assert len(found) >= 18
    assert {name: ours[name] for name in found} == found


# Each class comes from the module that defines it in NVIDIA's package, as its users import it.
ERRORS = """
import pickle, sys, warnings, cuda_pathfinder
warnings.simplefilter("ignore")
if sys.argv[1] == "early":
    cuda_pathfinder.activate()
from cuda.pathfinder._binaries.find_nvidia_binary_utility import UnsupportedBinaryError
from cuda.pathfinder._dynamic_libs.load_dl_common import (
    DynamicLibNotFoundError, DynamicLibUnknownError
)
from cuda.pathfinder._static_libs.find_bitcode_lib import BitcodeLibNotFoundError
from cuda.pathfinder._static_libs.find_static_lib import StaticLibNotFoundError
from cuda.pathfinder._utils.windows_arch import UnsupportedArchError
if sys.argv[1] == "late":
    cuda_pathfinder.activate()
from cuda import pathfinder as pf
assert pf.UnsupportedArchError is UnsupportedArchError
for function, name, expected in [
    (pf.find_nvidia_binary_utility, "nothing", UnsupportedBinaryError),
    (pf.load_nvidia_dynamic_lib, "nothing", DynamicLibUnknownError),
    (pf.load_nvidia_dynamic_lib, "cutensor", DynamicLibNotFoundError),
    (pf.find_nvidia_header_directory, "nothing", RuntimeError),
    (pf.find_static_lib, "nothing", ValueError),
    (pf.find_bitcode_lib, "nothing", ValueError),
    (pf.find_bitcode_lib, "nvshmem_device", BitcodeLibNotFoundError),
]:
    try:
        function(name)
    except expected as error:
        print(isinstance(pickle.loads(pickle.dumps(error)), expected))
"""


@pytest.mark.parametrize("activation", ["never", "early", "late"])
def test_nvidias_classes_catch_the_stand_ins_errors(host, activation):
    cases.clean_13(host)
    assert host.run("-c", ERRORS, activation).stdout.split() == ["True"] * 7
