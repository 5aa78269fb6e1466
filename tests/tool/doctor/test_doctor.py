"""doctor finds each fault, and the fix that it prints makes the finding go away."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from support import cases, files, real
from support.doctor import gpu
from support.gpus import kernel_module
from support.host import write
from support.real import BINDINGS, CU12, CU130, CU135

pytestmark = pytest.mark.real
PIP = "pip==26.0"


def own_venv(host, *requirements):
    """One that a fix may change."""
    prefix = real.new_venv(host.root / "env", PIP, *requirements)
    host.python = prefix / "bin/python"
    return real.site_of(prefix)


def findings(host, *arguments):
    done = host.cli("doctor", "--json", *arguments, status=None)
    checks = [
        check
        for check in json.loads(done.stdout)["checks"]
        if check["status"] in ("warning", "problem")
    ]
    assert done.returncode == any(check["status"] == "problem" for check in checks)
    return checks


def paste(host, command):
    """Run a fix in bash, and keep the variables that it leaves."""
    passed_on = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("PIP_", "SSL_", "CONDA_SSL"))
    }
    environ = {
        **passed_on,
        **host.child_environ(),
        "HOME": os.environ["HOME"],
        "XDG_CACHE_HOME": str(host.root),
    }
    environ["PATH"] = f"{host.python.parent}:{host.root}/bin:/usr/bin:/bin"
    output = real.call("bash", "-ec", f"{{ {command}; }} >&2; env -0", env=environ, cwd=host.root)
    after = dict(entry.split("=", 1) for entry in output.split("\0") if entry)
    host.environ = {
        name: value
        for name, value in after.items()
        if name.startswith(("CUDA", "LD_", "CONDA_PREFIX"))
    }


def assert_fixed(host, check, status, *words, arguments=()):
    found = findings(host, *arguments)
    finding = next((entry for entry in found if entry["id"] == check), None)
    assert finding, found
    assert finding["status"] == status
    assert [word for word in map(str, words) if word not in finding["message"]] == [], finding
    paste(host, finding["fix"])
    left = findings(host, *arguments)
    assert [
        entry
        for entry in left
        if entry["status"] == "problem" or (entry["id"], entry["status"]) == (check, status)
    ] == []


@pytest.mark.parametrize(
    "case", [cases.clean_12, cases.clean_13, cases.newer_linker, cases.only_a_system_toolkit]
)
def test_a_healthy_install_is_proved_and_has_only_the_driver_warning(host, case):
    case(host)
    checks = {check["id"]: check["status"] for check in host.json("doctor")["checks"]}
    proofs = [
        "load:nvrtc",
        "compile:nvrtc",
        "compile:headers",
        "compile:nvvm",
        "link:nvrtc",
        "link:nvvm",
    ]
    assert [checks[proof] for proof in proofs] == ["ok"] * 6
    assert {name: status for name, status in checks.items() if status != "ok"} == {
        "driver": "warning",
        "launch": "skipped",
    }


def test_what_the_host_merely_has_is_no_problem(host):
    cases.use_venv(host, CU12["nvrtc"], CU12["nvJitLink"], CU12["cudart"])
    cases.system_toolkit(host, *CU130.values())
    assert {check["status"] for check in findings(host)} == {"warning"}


def test_no_cuda(host):
    own_venv(host)
    assert_fixed(host, "release", "problem", "No CUDA")


def test_mixed_majors(host):
    own_venv(host, BINDINGS[12], *(CU12 | {"nvJitLink": CU135["nvJitLink"]}).values())
    assert_fixed(host, "mixed-majors", "problem", "libnvJitLink.so.13", "libnvrtc.so.12")


def test_a_linker_that_is_too_old(host):
    own_venv(host, *(CU135 | {"nvJitLink": CU130["nvJitLink"]}).values())
    assert "link:nvrtc" in [check["id"] for check in findings(host)]
    assert_fixed(host, "linker-too-old", "problem", "nvJitLink 13.0.88")


def test_headers_of_another_major(host):
    own_venv(host, CU12["nvrtc"], CU12["nvJitLink"], CU12["cccl"], CU135["cudart"])
    assert "compile:headers" in [check["id"] for check in findings(host)]
    assert_fixed(host, "headers-major", "problem", "nvidia/cu13/include")


def test_a_driver_too_old_for_the_major(host):
    own_venv(host, BINDINGS[13], *CU135.values())
    host.driver("570.86.10", release=12090)
    assert_fixed(host, "driver-too-old", "problem", "libcuda.so.1", "580 or newer")


def test_a_driver_older_than_the_compilers_minor(host):
    own_venv(host, CU135["nvrtc"], CU135["nvJitLink"])
    host.driver(release=13000)
    assert_fixed(host, "driver-older-than-compiler", "warning", "PTX from nvrtc 13.5.79")


def test_a_stub_driver_first_on_the_loader_path(host):
    cases.clean_13(host)
    host.driver(release=13050)
    stub = host.write("cuda/lib64/stubs/libcuda.so.1", files.stub_driver())
    host.set(LD_LIBRARY_PATH=f"{stub.parent}:/keep me")
    assert_fixed(host, "stub-driver", "problem", stub, "error 34")
    assert host.environ["LD_LIBRARY_PATH"] == "/keep me"


@pytest.mark.parametrize(
    ("code", "variable"),
    [(34, "LD_LIBRARY_PATH"), (803, "CUDA_PATHFINDER_PIN_CUDA"), (804, "LD_LIBRARY_PATH")],
)
def test_a_driver_that_does_not_start(host, code, variable):
    cases.clean_13(host)
    host.driver(release=13050)
    compat = host.driver(directory="cuda/compat", release=13050, init=code)
    host.set(**{variable: compat.parent})
    assert_fixed(host, "gpu", "problem", compat, f"cuInit returned {code}")


def test_an_old_compat_driver_that_other_programs_would_get(host):
    cases.clean_13(host)
    kernel_module(host, "580.178.04")
    gpu(host, "580.178.04", release=13050)
    host.set(LD_LIBRARY_PATH=host.driver(directory="cuda/compat").parent)
    assert_fixed(host, "wrong-driver", "problem", "cuda/compat", "803")


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("nvidia/cu13/include/cuda_fp8.hpp", lambda path: path.unlink(), "is missing"),
        (
            "nvidia/cu13/lib/libcudart.so.13",
            lambda path: write(path, path.read_bytes()[:9999]),
            "has 9999 bytes",
        ),
        (
            "nvidia/cu13/lib/libcudadevrt.a",
            lambda path: write(path, path.read_bytes()[:-99] + bytes(99)),
            "other contents",
        ),
        (
            "nvidia_cuda_runtime-13.5.76.dist-info/RECORD",
            lambda path: write(path),
            "half installed",
        ),
    ],
)
def test_a_damaged_wheel(host, file, damage, words):
    damage(own_venv(host, CU135["cudart"]) / file)
    assert_fixed(host, "wheel:nvidia-cuda-runtime", "problem", words)


@pytest.mark.parametrize(
    ("code", "words"), [(files.CRASH, "crashed with SIGILL"), (files.HANG, "hung for 5 seconds")]
)
def test_a_crash_or_a_hang_names_the_file_and_the_rest_is_still_checked(host, code, words):
    cases.clean_13(host)
    host.set(
        LD_LIBRARY_PATH=host.library("bad", "libnvJitLink.so.13", "13.5.79", on_load=code).parent
    )
    checks = {
        check["id"]: check for check in host.json("doctor", "--timeout", 5, status=1)["checks"]
    }
    assert checks["compile:nvvm"]["status"] == "ok"
    assert (
        f"bad/libnvJitLink.so.13) does not load: it {words}" in checks["load:nvJitLink"]["message"]
    )
    paste(host, checks["load:nvJitLink"]["fix"])
    assert [check["id"] for check in findings(host)] == ["driver"]


def test_a_driver_that_crashes_while_the_major_is_decided(host):
    cases.clean_13(host, *CU12.values())
    host.write("usr/lib/libcuda.so.1", files.elf("libcuda.so.1", on_load=files.CRASH))
    assert [check["id"] for check in findings(host)] == ["load:cuda"]


def test_a_family_split_over_two_directories(host):
    cases.clean_12(host)
    host.set(CUDA_HOME=host.toolkit("home", "12.9.1", ["cublas"]))
    stray = host.library("stray", "libcublas.so.12", "12.4.5", needed=["libcublasLt.so.12"])
    host.set(LD_LIBRARY_PATH=stray.parent)
    assert_fixed(host, "split-family", "problem", stray, "home/lib64/libcublasLt.so.12")


def test_cudnn_whose_parts_would_come_from_elsewhere(host):
    cases.clean_12(host)
    for directory, name in (
        ("dnn/lib", "cudnn"),
        ("dnn/lib", "cudnn_graph"),
        ("stray", "cudnn_graph"),
    ):
        host.library(directory, f"lib{name}.so.9", "9.1.0")
    host.set(CUDNN_PATH=host.root / "dnn", LD_LIBRARY_PATH=host.root / "stray")
    assert_fixed(host, "split-family", "problem", "stray/libcudnn_graph.so.9")


def test_a_stale_cuda_home(host):
    cases.clean_13(host)
    host.set(CUDA_HOME="/usr/local/cuda-9.9")
    assert_fixed(host, "stale-variable", "warning", "CUDA_HOME", "does not exist")


def test_a_shadowed_cuda_home(host):
    cases.clean_13(host, "nvidia-cuda-nvcc==13.5.37")  # `env` is no fix without one
    host.set(PATH="/usr/bin:/bin")  # for nvcc's host compiler
    host.set(CUDA_HOME=real.toolkit(host.root / "old", *CU130.values()))
    assert_fixed(host, "shadowed-variable", "warning", "CUDA_HOME", "nvidia/cu13")


@pytest.mark.parametrize("variable", ["CUDA_PATHFINDER_POLICY", "CUDA_PATHFINDER_PIN_NVVM"])
def test_a_wrong_setting(host, variable):
    cases.clean_13(host)
    host.set(**{variable: "nonsense"})
    assert_fixed(host, "settings", "problem", variable)


def test_a_consumer_of_a_major_that_is_not_installed(host):
    own_venv(host, BINDINGS[12], *CU135.values())
    assert_fixed(host, "requirements:cuda-bindings", "problem", "built for CUDA 12")


def test_a_consumer_whose_requirement_is_not_met(host):
    site = own_venv(host, CU135["cudart"], "cuda-toolkit==13.0.2")
    write(site / "nvmath/__init__.py")
    host.distribution(
        "nvmath_python",
        "1.0",
        site,
        ["cuda-toolkit[cudart]==13.0.2", "scipy", 'nvidia-npp; extra == "x"'],
    )
    assert_fixed(
        host,
        "requirements:nvmath-python",
        "warning",  # since the package was seen to work
        "nvidia-cuda-runtime==13.0.96",
        "13.5.76 is installed",
    )


def test_a_consumer_that_needs_a_function_which_the_bindings_lack(host):
    own_venv(
        host, "cuda-core==1.0.0", "cuda-bindings==13.0.3", real.NVIDIA, real.NUMPY, CU135["cudart"]
    )
    assert_fixed(
        host, "import:cuda-core", "problem", "cuDevSmResourceSplit", "cuda-bindings 13.0.3"
    )


def test_a_broken_capability(host):
    own_venv(host, "cuda-bindings==13.3.0", real.NVIDIA, CU135["cudart"])
    assert_fixed(host, "feature:checkpoint", "problem", "CUcheckpointRestoreArgs")


@pytest.mark.system
def test_a_conda_environment_gets_a_conda_fix(host):
    prefix = real.new_conda(host.root / "env", "python=3.11", *real.CONDA_12)
    host.python = prefix / "bin/python"
    write(prefix / "targets/x86_64-linux/lib/libnvJitLink.so.12.9.86")
    host.write(
        "bin/conda",
        f'#!/bin/sh\nexec {shutil.which("micromamba")} "$@" -r {real.CACHE}/mamba\n',
    )
    assert_fixed(host, "file:nvJitLink", "problem", "the file is empty")


def test_import_reports_what_the_process_has_really_mapped(host):
    cases.clean_12(host)
    front, part = (
        host.library("one", "libcudnn.so.9", "9.14.0"),
        host.library("two", "libcudnn_ops.so.9", "9.19.0"),
    )
    host.write(
        host.site / "app.py",
        f"import ctypes; ctypes.CDLL({str(front)!r}); ctypes.CDLL({str(part)!r}); print('{{')",
    )
    host.write(host.site / "crash.py", "import os; os.abort()")
    checks = {
        check["id"]: check
        for check in host.json("doctor", "--import", "app", "--import", "crash", status=1)["checks"]
    }
    assert (checks["mapped:cudnn"]["status"], checks["mapped:cudnn"]["path"]) == ("ok", str(front))
    assert f"{front.parent} and {part.parent}" in checks["split-family"]["message"]
    assert "SIGABRT" in checks["import:crash"]["message"]


def test_markdown_shortens_the_home_directory_and_keeps_secrets(host):
    cases.clean_13(host)
    host.set(
        CUDA_HOME=host.root / "home/cuda```13", TOKEN="secret", CUDA_VISIBLE_DEVICES="GPU-secret"
    )
    stub = host.write("stubs/libcuda.so", files.stub_driver())
    host.set(LD_LIBRARY_PATH=f"{stub.parent}:{host.root}/home/my libs")
    report = host.cli("doctor", "--markdown", status=1).stdout
    assert re.search(r"export LD_LIBRARY_PATH='~/name\d+ libs'\n", report)
    assert "\nCUDA_HOME=~/cuda```13\n" in report
    assert report.endswith("\n````\n")
    assert "secret" not in report
    assert str(host.root / "home") not in report


def test_a_long_run_shows_progress_on_a_terminal_only(host):
    cases.use_venv(host, CU135["cudart"])
    host.write(host.site / "slow.py", "import time; time.sleep(0.6)")
    assert host.cli("doctor", "--import", "slow").stderr == ""
    ours, theirs = pty.openpty()
    command = [host.python, "-m", "cuda_pathfinder", "doctor", "--import", "slow"]
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=host.child_environ(), check=True
    )
    assert b"loading cudart" in os.read(ours, 9999)
    os.close(ours), os.close(theirs)


def test_what_is_suggested_for_a_missing_part_keeps_the_set_healthy(host):
    own_venv(host, CU130["nvrtc"], CU130["nvJitLink"])
    paste(
        host,
        next(
            check["fix"] for check in host.json("doctor")["checks"] if check["id"] == "compile:nvvm"
        ),
    )
    assert {check["id"]: check["status"] for check in host.json("doctor")["checks"]}[
        "link:nvvm"
    ] == "ok"


def test_torch_gets_no_command_that_would_mix_majors(host):
    cases.clean_13(host)
    host.torch("13.0")
    host.driver("570.86.10", release=12090)
    (fix,) = [check["fix"] for check in findings(host) if check["id"] == "driver-too-old"]
    assert "torch==2.9.0+cu128" in fix
    assert "nvidia-" not in fix


def test_a_consumer_without_cuda_bindings(host):
    own_venv(host, "cuda-core==1.3.1", CU135["cudart"])
    assert_fixed(host, "import:cuda-core", "problem", "bindings")


def test_a_damaged_wheel_in_a_target_directory(host):
    own_venv(host)
    site = shutil.copytree(
        real.target(CU135["cudart"], CU135["crt"]),
        host.root / "a target",
        copy_function=real.link_or_copy,
    )
    host.path.append(str(site))
    (site / "nvidia/cu13/include/cuda_fp8.h").unlink()
    assert_fixed(host, "wheel:nvidia-cuda-runtime", "problem", "is missing")


def test_the_nvvm_of_cuda_11_gets_ir_of_its_own_version(host):
    cases.use_venv(host, "nvidia-cuda-nvcc-cu11==11.8.89")
    assert "nvvm compiles IR" in host.cli("doctor", "-v").stdout


def test_cuda_11_is_healthy_and_the_current_directory_is_not_imported(host):
    cases.use_venv(host, "nvidia-cuda-nvrtc-cu11==11.7.99", "nvidia-cuda-runtime-cu11==11.7.99")
    host.write("json.py", "raise SystemExit(3)")
    script = host.write(
        "bin/cuda-pathfinder",
        "from cuda_pathfinder._tool.cli import main; exit(main())",
    )
    report = host.run(script, "doctor", "-v").stdout
    assert "nvrtc compiles with the headers" in report
    assert "nvjitlink-cu11" not in report
