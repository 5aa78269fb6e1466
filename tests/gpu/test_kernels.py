"""What we tell beforehand against what a real GPU and its driver then do."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from support import fatbins
from support.host import write

pytestmark = [pytest.mark.gpu, pytest.mark.requires_cuda("cuda", "nvml")]
NO_KERNEL_IMAGE = 209
CUINIT = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
# Each is built, and its launch is the oracle, so they mean something on any GPU.
KINDS = [
    "sm_75", "sm_80", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_100f", "sm_120a",
    "compute_80", "compute_90a", "compute_100", "compute_100f", "sm_80 compute_80",
    "sm_80 sm_90 sm_120",
]  # fmt: skip


def shell(script, **variables):
    """What the last command prints, in bash, where $PYTHON is this Python."""
    environ = {**os.environ, "PYTHON": sys.executable, **variables}
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=environ)
    assert done.stdout, done.stderr
    return done.stdout.strip()


def python(code, before="", **variables):
    return shell(f'{before}\n"$PYTHON" -c "$CODE"', CODE=code, **variables)


def doctor(arguments="", **variables):
    return json.loads(shell(f'"$PYTHON" -m cuda_pathfinder doctor --json {arguments}', **variables))


def with_id(report, *ids):
    return [check for check in report["checks"] if check["id"] in ids]


@cache
def toolkit():
    usual = Path("/usr/local/cuda")  # the nvcc on PATH may be a wrapper
    return usual if usual.exists() else Path(shutil.which("nvcc")).resolve().parents[1]


def ahead_on_the_loader_path(directory):
    return f"{directory}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")


def test_gpus_agrees_with_nvidia_smi_and_leaves_the_driver_unstarted():
    listed = shell("nvidia-smi --query-gpu=name,compute_cap --format=csv,noheader")
    program = """if True:
        import ctypes, cuda_pathfinder
        for gpu in cuda_pathfinder.gpus():
            print("%s, %d.%d" % (gpu.name, *gpu.architecture))
        print(cuda_pathfinder.load("cuda").cdll.cuDeviceGetCount(ctypes.byref(ctypes.c_int())))
    """
    *ours, not_initialized = python(program).splitlines()
    assert (ours, not_initialized) == (listed.splitlines(), "3")


@pytest.mark.parametrize("compression", ["-compress=false", "-compress-all"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_verdict_is_what_a_launch_does(tmp_path, kind, compression):
    source, library = write(tmp_path / "kernel.cu", fatbins.KERNEL), tmp_path / "kernel.so"
    options = "-shared", "-Xcompiler=-fPIC", f"-Xfatbin={compression}"
    command = toolkit() / "bin/nvcc", *options, *fatbins.gencode(*kind.split())
    subprocess.run([*command, source, "-o", library], check=True)

    launch = f"import ctypes; print(ctypes.CDLL({str(library)!r}).launch())"
    result = int(python(launch, CUDA_DEVICE_ORDER="PCI_BUS_ID"))
    report = shell('"$PYTHON" -m cuda_pathfinder explain --json "$FILE"', FILE=str(library))
    status = json.loads(report)["kernels"][0]["status"]
    assert {"cubin": 0, "ptx": 0, "none": NO_KERNEL_IMAGE}.get(status) == result, report


def test_the_installed_packages_have_code_for_this_gpu_and_none_for_a_kepler():
    def statuses(report):
        return {check["status"] for check in report["checks"] if check["id"].startswith("kernels:")}

    assert statuses(doctor()) - {"skipped"} == {"ok"}
    assert "problem" in statuses(doctor("--gpu sm_37"))


@pytest.mark.parametrize("value", ["", "-1", "99", "GPU-00000000"])
def test_a_variable_that_hides_every_gpu(value):
    assert python(CUINIT, CUDA_VISIBLE_DEVICES=value) != "0"
    (found,) = with_id(doctor(CUDA_VISIBLE_DEVICES=value), "gpu")
    assert "hides every GPU" in found["message"]
    assert python(CUINIT, found["fix"], CUDA_VISIBLE_DEVICES=value) == "0"


@pytest.mark.parametrize("is_loaded", [False, True], ids=["on the path", "loaded"])
@pytest.mark.parametrize("kind", ["compat", "stub"])
def test_a_wrong_driver_gets_a_fix_that_works_and_no_reboot(tmp_path, kind, is_loaded):
    directory = toolkit() / "compat"
    if kind == "stub":
        directory = tmp_path / "stubs"
        stub = next(toolkit().resolve().rglob("stubs/libcuda.so"))
        write(directory / "libcuda.so.1", stub.read_bytes())
    assert (directory / "libcuda.so.1").exists()
    write(tmp_path / "program.py", "import ctypes; ctypes.CDLL('libcuda.so.1')")
    variables = {
        "LD_LIBRARY_PATH": ahead_on_the_loader_path(directory),
        "PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}".rstrip(":"),
    }
    starts = python(CUINIT, **variables) == "0"  # as a compat driver does that is new enough

    report = doctor("--import program" * is_loaded, **variables)
    found = with_id(report, "gpu", "wrong-driver", "stub-driver")
    problems = [check for check in found if check["status"] == "problem"]
    assert bool(problems) != starts, found
    assert "reboot" not in "".join(report["plan"])
    fixes = "\n".join(check["fix"] or "" for check in problems)
    assert python(CUINIT, fixes, **variables) == "0", problems
