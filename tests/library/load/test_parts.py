"""The real wheels whose libraries open parts of their own by name, and a real call into each."""

import shutil

import pytest
from support import files, real
from support.host import PROJECT, write
from test_other_platforms import windows

pytestmark = pytest.mark.real
TOOL = PROJECT / "tools/check_catalog.py"
CUDNN, OLD_CUDNN = "nvidia-cudnn-cu13==9.20.0.48", "nvidia-cudnn-cu13==9.14.0.64"
WINDOWS_CUDNN = "nvidia-cudnn-cu13==9.29.0.40"
CALL = f"""
import ctypes, sys
sys.path.append({str(PROJECT / "tools")!r})
import real_calls
"""
DIRECTORIES = """
lines = [line for line in open("/proc/self/maps") if {!r} in line]
print(*{{line.split()[-1].rpartition("/")[0] for line in lines}})
"""


def test_cudnn_gets_its_own_parts_with_another_build_on_the_loader_path(host):
    host.path.append(str(site := real.target(CUDNN)))
    directory = site / "nvidia/cudnn/lib"
    host.set(LD_LIBRARY_PATH=real.target(OLD_CUDNN) / "nvidia/cudnn/lib")
    # The test's root has no zlib, which the parts link to.
    program = CALL + "ctypes.CDLL('libz.so.1'); print(real_calls.answer('cudnn', {}))"
    assert host.code(program.format(f"ctypes.CDLL('{directory}/libcudnn.so.9')")) == "9.14.0"
    ours = program.format("cp.load('cudnn').cdll") + DIRECTORIES.format("libcudnn")
    assert host.code(ours) == f"9.20.0\n{directory}"


@pytest.mark.parametrize("way", ["load", "hooks"])
def test_cudnn_gets_its_own_parts_where_another_build_has_their_full_names(host, way):
    host.path.append(str(site := real.target(CUDNN)))
    directory, old = site / "nvidia/cudnn/lib", real.target(OLD_CUDNN) / "nvidia/cudnn/lib"
    (system := host.root / "system").mkdir()
    for part in old.glob(
        "libcudnn_*"
    ):  # They stand for CUDA 12's build, and tell themselves apart.
        real.link_or_copy(part, system / f"{part.name}.20.0")
    host.set(LD_LIBRARY_PATH=system)
    program = CALL + "ctypes.CDLL('libz.so.1'); print(real_calls.answer('cudnn', {}))"
    by_path = program.format(f"ctypes.CDLL('{directory}/libcudnn.so.9')")
    assert host.code(by_path) == "9.14.0"
    ours = program.format("cp.load('cudnn').cdll") if way == "load" else f"cp.activate(){by_path}"
    assert host.code(ours + DIRECTORIES.format("/system/libcudnn")) == "9.20.0"


@pytest.mark.system
def test_a_wheels_cudnn_answers_on_windows(host):
    options = "--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.12"
    site = real.target(WINDOWS_CUDNN, platform=options)
    program = "import cuda_pathfinder as cp, real_calls as calls; "
    program += "print(calls.answer('cudnn', cp.load('cudnn').cdll))"
    assert windows(host, "-c", program, path=[site, PROJECT / "tools"]).strip() == "9.29.0"


@pytest.mark.parametrize("major", [12, 13])
def test_cupti_gets_its_own_part(host, major):
    wheels = (real.CU12 if major == 12 else real.CU135).values()
    host.path.append(str(real.target(*wheels, *real.EXTRAS[major])))
    stray = host.write("stray/libnvperf_host.so", files.elf("libnvperf_host.so"))
    host.set(LD_LIBRARY_PATH=stray.parent)
    program = CALL + "print(cp.load('cupti').path); ctypes.CDLL('libnvperf_host.so')"
    path, directories = host.code(program + DIRECTORIES.format("nvperf")).splitlines()
    assert directories == path.rpartition("/")[0]


def test_the_catalogue_tool_calls_each_library(host):
    shutil.copytree(real.target(real.CU135["cudart"]), host.site, copy_function=real.link_or_copy)
    assert "library cudart  answers 13050\n" in host.run(TOOL, host.site).stdout
    fails = {"cudaRuntimeGetVersion": files.returns(35)}
    path = host.site / "nvidia/cu13/lib/libcudart.so.13"
    write(path, files.elf(path.name, functions=fails))
    assert "cudaRuntimeGetVersion gave status 35" in host.run(TOOL, host.site, status=1).stdout
