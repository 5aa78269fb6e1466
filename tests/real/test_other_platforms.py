"""Real compiles and links on Windows Python under Wine, and on aarch64 Python under qemu."""

import json
import os
import shutil

import pytest
from support import real
from support.host import PROJECT, write

pytestmark = [pytest.mark.real, pytest.mark.system]
WORK = PROJECT / "tests/support/work.py", "ours", 75, "nvJitLink", "nvvm", "nvrtc"
SETS = {12: real.CU12, 13: real.CU135}


def interpreter(name):
    script = PROJECT / "tools" / name
    return real.cached(name, script.read_text(), lambda path: real.call(script, path))


def wheels(platform, major):
    options = "--python-platform", platform, "--python-version", "3.12"
    return real.target(*SETS[major].values(), "packaging", "platformdirs", platform=options)


def windows(host, *arguments, path=(), **variables):
    host.python = interpreter("windows-python") / "winpy"
    python_path = ";".join(f"Z:{entry}" for entry in (PROJECT, *path))
    environ = {
        "PATH": "/usr/bin:/bin",
        "HOME": os.environ["HOME"],
        "PYTHONPATH": python_path,
        **variables,
    }
    return host.run(*arguments, env=environ, input="").stdout


@pytest.mark.parametrize("major", SETS)
def test_windows_wheels(host, major):
    site = wheels("x86_64-pc-windows-msvc", major)
    used = json.loads(windows(host, *WORK, path=[site]))
    assert used["nvrtc"].endswith(f"\\nvrtc64_{major}0_0.dll")
    assert all(site.name in path for path in used.values())


def test_windows_passes_over_a_truncated_dll_on_path_and_keeps_its_handle(host):
    tree = wheels("x86_64-pc-windows-msvc", 13) / "nvidia/cu13"
    for name in "cuda", "bad":
        shutil.copytree(
            tree / "bin/x86_64", host.root / name / "bin/x64", copy_function=real.link_or_copy
        )
    bad = host.root / "bad/bin/x64/nvvm64_40_0.dll"
    write(bad, bad.read_bytes()[: 1 << 20])
    program = """if True:
        import _ctypes, ctypes, cuda_pathfinder as cp
        print([step.reason[:21] for step in cp.explain("nvvm").steps if step.verdict == "rejected"])
        nvvm, major = cp.load("nvvm"), ctypes.c_int()
        _ctypes.FreeLibrary(nvvm.handle)
        nvvm.cdll.nvvmVersion(ctypes.byref(major), ctypes.byref(ctypes.c_int()))
        print(nvvm.detail, nvvm.version, nvvm.handle > 0, major.value, nvvm.optional_symbol("absent"))
        print(cp.load("nvrtc").found_via)
    """
    output = windows(
        host, "-c", program, CUDA_PATH=f'"Z:{host.root}/cuda\\"', WINEPATH=f"Z:{bad.parent}"
    )
    assert output.splitlines() == [
        "['the file is truncated']",
        "CUDA_PATH 13.5.79 True 2 None",
        "system-loader",
    ]


def test_windows_commands(host):
    path = [wheels("x86_64-pc-windows-msvc", 13)]
    checks = json.loads(windows(host, "-m", "cuda_pathfinder", "doctor", "--json", path=path))[
        "checks"
    ]
    assert [check["status"] for check in checks if check["id"].startswith(("link", "wheels"))] == [
        "ok"
    ] * 3
    program = "from cuda.pathfinder import load_nvidia_dynamic_lib as load; print(load('nvrtc').found_via)"
    assert (
        windows(host, "-m", "cuda_pathfinder", "run", "-c", program, path=path).strip()
        == "site-packages"
    )
    assert windows(host, "-m", "cuda_pathfinder", "env", "--dir", "trees", path=path).startswith(
        "$env:CUDA_HOME = 'Z:"
    )
    (tree,) = (host.root / "trees").iterdir()
    for file in "bin/nvrtc64_130_0.dll", "include/cuda_runtime.h", "lib/x64/cudart.lib":
        assert (tree / file).is_file()


def test_aarch64_wheels(host):
    host.python = interpreter("aarch64-python") / "python/bin/armpy"
    site = wheels("aarch64-manylinux_2_28", 13)
    host.path += [str(real.target(*real.CU135.values())), str(site)]  # the x86-64 wheels come first
    used = json.loads(host.run(*WORK).stdout)
    assert all(site.name in path for path in used.values())
