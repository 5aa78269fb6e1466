"""Real compiles and links on Windows Python under Wine, and on aarch64 Python under qemu."""

import json
import os
import shutil
import subprocess

import pytest
from support import files, real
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
        steps = cp.explain("nvvm").steps
        print([step.reason[:21] for step in steps if step.verdict == "rejected"])
        nvvm, major = cp.load("nvvm"), ctypes.c_int()
        _ctypes.FreeLibrary(nvvm.handle)
        nvvm.cdll.nvvmVersion(ctypes.byref(major), ctypes.byref(ctypes.c_int()))
        absent = nvvm.optional_symbol("absent")
        print(nvvm.detail, nvvm.version, nvvm.handle > 0, major.value, absent)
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
    program = "import cuda.pathfinder as p; print(p.load_nvidia_dynamic_lib('nvrtc').found_via)"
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


def test_windows_errors_and_reports(host):
    program = """if 1:
        import cuda_pathfinder, cuda_pathfinder._tool.cli as cli
        print(cuda_pathfinder.doctor().ok)
        print(cli.main(["explain", "Could not locate cudnn_ops64_9.dll"]))
        cli.main(["doctor", "--markdown"])
    """
    path = [wheels("x86_64-pc-windows-msvc", 13)]
    lines = windows(host, "-c", program, path=path, CUDA_PATH=r"C:\Acme Labs\v13.0").splitlines()
    assert lines[0] == "True"
    report = "\n".join(lines[lines.index("1") :])
    assert "nvidia-cudnn-cu13" in "".join(lines[: lines.index("1")])
    assert "\\v13.0" in report
    assert "Acme" not in report
    assert "Labs" not in report


def test_windows_examines_a_python_from_outside(host):
    path = [wheels("x86_64-pc-windows-msvc", 13)]
    prefix = windows(host, "-c", "import sys; print(sys.prefix)").strip()
    command = "-m", "cuda_pathfinder", "doctor", "--json", "--python", prefix
    report = json.loads(windows(host, *command, path=path))
    assert report["environment"]["wheel_tag"].endswith("-win_amd64")
    links = [check["status"] for check in report["checks"] if check["id"].startswith("link")]
    assert links == ["ok", "ok"]


def test_windows_output_into_a_pipe_that_has_lost_its_reader(host):
    program = """if True:
        import subprocess, sys
        command = [sys.executable, "-m", "cuda_pathfinder", "show", "--all"]
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        child.stdout.close()
        print(child.stderr.read(), child.wait())
    """
    path = [wheels("x86_64-pc-windows-msvc", 13)]
    assert windows(host, "-c", program, path=path).strip() == "b'' 1"


def test_windows_env_for_git_bash(host):
    program = """if True:
        import subprocess, sys
        env = [sys.executable, "-m", "cuda_pathfinder", "env", "--shell", "bash"]
        print(subprocess.check_output([*env, "--dir", "caf\\u00e9 \\u4e2d"]).hex())
    """
    path = [wheels("x86_64-pc-windows-msvc", 13)]
    script = bytes.fromhex(windows(host, "-c", program, path=path))
    script += b'printf "%s\\n" "$PATH" "$CUDA_HOME"'
    printed = subprocess.check_output(["/bin/bash", "-c", script], env={"PATH": "/usr/bin"})
    (tree,) = (host.root / "caf\u00e9 \u4e2d").iterdir()
    assert printed.decode().split("\n") == [
        f"/z{tree}/bin:/usr/bin",
        f"Z:{tree}".replace("/", "\\"),
        "",
    ]


def test_aarch64_wheels(host):
    host.python = interpreter("aarch64-python") / "python/bin/armpy"
    site = wheels("aarch64-manylinux_2_28", 13)
    host.path += [str(real.target(*real.CU135.values())), str(site)]  # the x86-64 wheels come first
    used = json.loads(host.run(*WORK).stdout)
    assert all(site.name in path for path in used.values())


def test_windows_serves_a_program_that_imports_a_wheels_dll(host):
    path = [wheels("x86_64-pc-windows-msvc", 13)]
    host.write("kernels.dll", files.loadable_pe("nvJitLink_130_0.dll", "nvJitLinkVersion"))
    program = """if True:
        import ctypes, os
        for name in os.path.abspath("kernels.dll"), "nvrtc64_130_0.dll":
            try:
                print(bool(ctypes.CDLL(name)))
            except OSError:
                print("missing")
    """
    assert windows(host, "-c", program, path=path).split() == ["missing", "missing"]
    run = "-m", "cuda_pathfinder", "run"
    assert windows(host, *run, "-c", program, path=path).split() == ["True", "True"]

    host.write("native.exe", files.loadable_pe("nvJitLink_130_0.dll", "nvJitLinkVersion", 7))
    status = "import subprocess, sys; print(subprocess.run(sys.argv[1:]).returncode)"
    assert windows(host, "-c", status, "native.exe", path=path).strip() != "7"
    assert windows(host, "-c", status, "python", *run, "native.exe", path=path).strip() == "7"


WATCHES = r"""
import os, subprocess, sys, time
from cuda_pathfinder._tool.scratch import Scratch
from cuda_pathfinder._tool.observe.watch import watch_command

program = "import sys; sys.exit('Could not locate cublas64_12.dll')"
seen = watch_command([sys.executable, "-c", program])
print(seen.status, seen.not_found[0].name, len(seen.pythons), bool(seen.files), *seen.gaps)

sleeper = [sys.executable, "-c", "import time; print(flush=True); time.sleep(300)"]
with Scratch() as scratch:
    parent = [sys.executable, "-c", f"import subprocess; subprocess.run({sleeper})"]
    output = scratch.start(parent, os.environ, stdout=subprocess.PIPE).stdout
    output.readline()
start = time.monotonic()
print(output.read(), time.monotonic() - start < 200)
"""


def test_windows_doctor_watches_a_command(host):
    dependencies = real.target("packaging", "platformdirs")
    error = "Could not locate cublas64_12.dll"
    program = f"import sys; print(input(), sys.argv[1:], flush=True); sys.exit({error!r})"
    script = f"""
        import subprocess, sys
        command = [sys.executable, "-c", {program!r}, "a b"]
        doctor = [sys.executable, "-m", "cuda_pathfinder", "doctor", "--json", "--", *command]
        done = subprocess.run(doctor, input="typed", text=True, stderr=subprocess.PIPE)
        print(done.returncode, done.stderr.splitlines()[0])
    """
    output = windows(host, host.write("watch.py", script), path=[dependencies])
    report, end = json.JSONDecoder().raw_decode(output)
    assert output[end:].strip() == "1 typed ['a b']"
    assert [miss["name"] for miss in report["observed"]["not_found"]] == ["cublas64_12.dll"]


def test_windows_has_no_loader_log_and_ends_grandchildren(host):
    output = windows(host, host.write("watch.py", WATCHES))
    assert output.splitlines() == ["1 cublas64_12.dll 1 True Gap.NO_LOADER_LOG", "b'' True"]
