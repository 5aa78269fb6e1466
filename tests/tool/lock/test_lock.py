"""`doctor --lock`. The files in locks/ are what uv, Poetry, pip-compile and pip wrote for a project
with nvrtc 13.5 and nvJitLink 13.0 on Linux, a CUDA 12 runtime on Windows, and the extras `cu12`
and `colour`.
"""

import json
from pathlib import Path
from threading import RLock
from types import SimpleNamespace

import pytest
from support import files
from support.doctor import checks, gpu, pick
from support.gpus import nvml

import cuda_pathfinder
from cuda_pathfinder import UnknownNameError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._load import Loader
from cuda_pathfinder._model import replace
from cuda_pathfinder._target import Interpreter
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.fleet import examine_lock
from cuda_pathfinder._tool.hardware.given import parse_nodes
from cuda_pathfinder._tool.lock.environment import list_variables, select_versions
from cuda_pathfinder._tool.lock.formats import read_lock

LOCKS = sorted(Path(__file__).with_name("locks").iterdir())
PINNED = {"nvidia-cuda-nvrtc": "13.5.79", "nvidia-nvjitlink": "13.0.88"}
NODES = "--gpu=V100, 535", "--gpu=A100, 535", "--gpu=B200, 580"
INDEX = "https://download.pytorch.org/whl"
PYLOCK = "lock-version = '1.0'\n[[packages]]\n"
JAX_FAULTS = "kernels:jax", "lock:jax"  # the second is for the libraries that are not locked


def select(path, option=""):
    """Return the versions of NVIDIA's packages and torch that a lock installs on x86-64."""
    lock, python = read_lock(str(path)), replace(Interpreter.current(), arch="x86_64")
    versions = select_versions(lock, list_variables(lock, python, option))
    return {name: versions[name] for name in versions if name.startswith(("nvidia", "torch"))}


def judge(host, requirements, *flags):
    lock = host.write("requirements.txt", "\n".join(requirements.split()))
    return host.json("doctor", "--lock", lock, *flags, status=None)


@pytest.mark.parametrize("lock", LOCKS, ids=lambda lock: lock.name)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_each_format_gives_the_packages_for_linux(tmp_path, lock, encoding, newline):
    (tmp_path / "saved").write_text(lock.read_text(), encoding, newline=newline)
    assert select(tmp_path / "saved") == PINNED
    if lock.suffix == ".lock":
        assert select(tmp_path / "saved", "cu12") == PINNED | {"nvidia-cuda-nvrtc-cu12": "12.9.86"}


def test_the_report_names_the_choice_the_fault_and_what_is_left_open(host):
    report = checks(host, "--lock", LOCKS[0].with_name("uv.lock"))
    pick(report, "linker-too-old", "problem", "13.0.88", "13.5.79")
    pick(report, "lock", "skipped", "Linux on x86_64", "No extra")
    pick(report, "lock", "skipped", "Only the installed files")
    assert "colour" not in pick(report, "lock:options", "warning", "cu12").message
    assert not any(check.fix or "site-packages" in check.message for check in report)


@pytest.mark.parametrize(
    ("requirements", "faults"),
    [
        ("torch==2.5.1", [[], [], ["kernels:torch"]]),
        ("torch==2.7.1+cu128", [["kernels:torch"], [], []]),
        ("torch==2.6.0a0+ecf3bae.nv25.1", [["lock:torch"]] * 3),
        (f"-i{INDEX}/cpu --extra-index-url={INDEX}/cu126 torch==2.7.1", [["lock:torch"]] * 3),
        ("onnxruntime-gpu==1.18.0", [["lock:onnxruntime-gpu"]] * 3),
        ("jax[cuda]==0.6.2", [["lock:jax"]] * 3),
        ("legacy===dev torch==2.5.1", [[], [], ["kernels:torch"]]),
        ("torch==2.16.0", [["kernels:torch", "driver-too-old"]] * 2 + [[]]),
        ("torch==2.9.0+cpu", [["cpu-build:torch"]] * 3),
        ("-ihttps://download.pytorch.org/whl/cpu torch==2.9.0", [["cpu-build:torch"]] * 3),
        (
            "torch@https://x.example/torch-2.7.1%2Bcu126-cp311-cp311-linux_x86_64.whl",
            [[], [], ["kernels:torch"]],
        ),
        ("jax==0.10.2", [["cpu-build:jax"]] * 3),
        ("jax==0.10.2 jax-cuda13-plugin==0.10.2", [[*JAX_FAULTS], [*JAX_FAULTS], ["lock:jax"]]),
        ("jax[cuda13]==0.10.2", [[*JAX_FAULTS], [*JAX_FAULTS], ["lock:jax"]]),
        ("onnxruntime-gpu==1.22.0", [["lock:onnxruntime-gpu"]] * 3),  # its PTX may serve a B200
        ("cudf-cu13==26.2.0", [["kernels:cudf-cu13"]] * 2 + [[]]),
        ("requests==2.32.0", [["no-packages"]] * 3),
        ("torch>=2 triton==3.1.0", [["lock:unpinned"]] * 3),
    ],
)
def test_each_node_gets_what_names_and_versions_tell(host, requirements, faults):
    assert [node["findings"] for node in judge(host, requirements, *NODES)["nodes"]] == faults


@pytest.mark.parametrize(
    ("requirements", "problems"),
    [
        ("onnxruntime==1.22.0 onnxruntime-gpu==1.22.0", ["wheel.overlap"]),
        ("faiss-cpu==1.9.0 faiss-gpu-cu12==1.9.0", ["wheel.overlap"]),
        ("nvidia-cudnn-cu12==9.10.2.21 nvidia-cudnn-cu13==9.19.0.56", ["wheel.overlap"]),
        ("cupy-cuda12x==14.2.0 cupy-cuda13x==14.2.0", ["requirements.overlapping-builds"]),
        ("torch==2.5.1 onnxruntime-gpu==1.32.0", ["requirements.other-major"]),
        ("cupy==14.2.0 cupy-cuda13x==14.2.0", ["wheel.overlap"]),
        ("torch==2.5.1+cu118 torchvision==0.20.1+cu121", ["requirements.other-major-than-torch"]),
        ("torch==2.11.0 flash-attn==2.7.4+cu12torch2.6", ["requirements.other-major-than-torch"]),
        ("torch==2.5.1 torch-scatter==2.1.2+pt25cu121", []),
        ("tensorrt==10.9.0 tensorrt-cu12==10.9.0", []),
        ("nvidia-nvtx==13.0.85 nvidia-nvtx-cu12==12.4.127", []),
    ],
)
def test_packages_that_do_not_go_together(host, requirements, problems):
    report = judge(host, requirements)
    assert [check["kind"] for check in report["checks"] if check["status"] == "problem"] == problems


def test_a_package_that_does_not_look_in_the_wheels(host):
    wheels = "nvidia-cuda-runtime==13.0.96 nvidia-cublas==13.1.0.3 nvidia-cudnn-cu13==9.19.0.56"
    report = judge(host, f"onnxruntime-gpu==1.32.0 {wheels}")
    faults = [check["kind"] for check in report["checks"] if check["status"] == "warning"]
    assert faults == ["lock.needs-preloading"]


def test_a_lock_is_judged_for_the_nodes_processor(host):
    nodes = judge(host, "torch==2.5.1", "--gpu=H100,GH200")["nodes"]
    assert [node["findings"] for node in nodes] == [[], ["cpu-build:torch"]]


def test_without_nodes_only_the_hardware_of_this_machine_counts(host):
    gpu(host, "570.124.06", 12080, "NVIDIA B200", 100)
    nvml(host, ("NVIDIA B200", 100), version="570.124.06")
    host.wheels("12.9.86")
    report = judge(host, "torch==2.5.1 numba-cuda==0.30.4")
    kinds = [check["kind"] for check in report["checks"]]
    assert {"kernels.other-release", "lock.needs-toolkit"} <= set(kinds)


def test_includes_are_followed_and_no_secret_is_shown(host):
    host.write("deps/base.txt", "-r ../all.txt\ntorch==2.5.1 \\\n  --hash=sha256:00  # why\n")
    lines = (
        "--extra-index-url https://me:s3cret@pypi.example/s3cret/simple",
        "-r deps/base.txt",
        "-e git+https://s3cret@git.example/app.git#egg=app",
        "private @ https://files.example/s3cret/private.zip?token=s3cret",
        "./local",
    )
    host.write("all.txt", "\n".join(lines))
    done = host.cli("doctor", "--lock=all.txt", "--gpu=B200", "-v", status=1)
    assert "torch 2.5.1" in done.stdout
    assert "line 3, line 5, private" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "torch\nnumpy>=2\nscipy==1.*", "uv pip compile"),
        ("r.txt", "", "uv pip compile"),
        ("pyproject.toml", '[project]\nname = "app"', "uv pip compile"),
        ("r.txt", "a==1\nb=2 https://s3cret@x.example", "line 2: Expected"),
        ("r.txt", "-r https://s3cret@x.example/r.txt", "no network"),
        ("r.txt", "-r gone.txt", "No such file"),
        ("uv.lock", "version = 1\n<<<<<<< HEAD", "line 2"),
        ("uv.lock", "version = 2", "version 1"),
        ("uv.lock", "version = 1\n[[package]]\nversion = '1'", "missing"),
        ("pylock.toml", f"{PYLOCK}name = 'a'\nversion = '1'\nmarker = '?'", "Expected"),
    ],
)
def test_a_file_that_cannot_be_judged_is_refused_with_the_cause(host, name, text, words):
    with pytest.raises(UnknownNameError, match=words) as refusal:
        select(host.write(name, text))
    assert "s3cret" not in str(refusal.value)


def test_uv_follows_markers_extras_and_conflicts(host):
    lock = """
        version = 1
        [[package]]
        name = "app"
        source = { editable = "." }
        dependencies = [
            { name = "cuda-toolkit", extra = ["nvrtc"] },
            { name = "torch", version = "2.5.1", marker = "extra != 'extra-3-app-new'" },
            { name = "torch", version = "2.16.0", marker = "extra == 'extra-3-app-new'" },
        ]
        optional-dependencies = { new = [] }
        [[package]]
        name = "cuda-toolkit"
        version = "13.0.2"
        source = {}
        optional-dependencies = { nvrtc = [{ name = "nvidia-cuda-nvrtc" }], a = [{ name = "b" }] }
    """
    for name, version in ("torch", "2.5.1"), ("torch", "2.16.0"), ("nvidia-cuda-nvrtc", "13.0.88"):
        lock += f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{}}\n'
    path = host.write("uv.lock", lock)
    assert select(path) == {"torch": "2.5.1", "nvidia-cuda-nvrtc": "13.0.88"}
    assert select(path, "new") == {"torch": "2.16.0", "nvidia-cuda-nvrtc": "13.0.88"}


@pytest.mark.parametrize(
    ("name", "text", "torch"),
    [
        ("r.txt", "-r index.txt\ntorch==2.5.1", "2.5.1+cu121"),
        (
            "r.txt",
            "# ends with \\\ntorch==2.5.1 \\\n  ; os_name == 'posix' \\\n --hash=a:0",
            "2.5.1",
        ),
        ("r.txt", "torch==2.5.1\n./torch-2.6.0-py3-none-any.whl ; os_name == 'nt'", "2.5.1"),
        (
            "pylock.toml",
            "lock-version = '1.0'\ndefault-groups = ['gpu']\n[[packages]]\nname = 'torch'\n"
            f"version = '2.5.1'\nindex = '{INDEX}/cu124'\nmarker = '\"gpu\" in dependency_groups'",
            "2.5.1+cu124",
        ),
        (
            "script.py.lock",
            "version = 1\nmanifest = { requirements = [{ name = 'torch' }] }\n"
            "[[package]]\nname = 'torch'\nversion = '2.5.1'\nsource = {}",
            "2.5.1",
        ),
    ],
)
def test_the_build_of_torch_follows_indexes_markers_and_groups(host, name, text, torch):
    host.write("index.txt", f"--index-url \\\n  {INDEX}/cu121")
    assert select(host.write(name, text)) == {"torch": torch}


def test_a_build_of_torch_has_fewer_gpus_than_its_cuda(host):
    nodes = judge(host, "torch==2.8.0", "--gpu=P100,V100,T4")["nodes"]
    assert [node["status"] for node in nodes] == ["problem", "warning", "ok"]


def test_neither_our_settings_nor_a_loaded_library_change_the_verdict(host):
    lock = "nvidia-cuda-nvrtc==13.5.79 nvidia-nvjitlink==13.0.88"
    clean = judge(host, lock, *NODES)["checks"]
    host.wheels("12.9.86")
    host.set(CUDA_PATHFINDER_CUDA="none such", CUDA_VISIBLE_DEVICES="")
    old = host.write("opt/libnvJitLink.so.12", files.elf("libnvJitLink.so.12"))
    assert judge(host, lock, *NODES)["checks"] == clean
    request = Request(
        nodes=parse_nodes(["H100"], []), lock=read_lock(str(host.root / "requirements.txt"))
    )
    loader = SimpleNamespace(mapped=lambda: [str(old)], head=lambda path: b"")
    finder = Finder(lambda probe: host.target(), loader, RLock(), RLock())
    faults = [found.kind for found in examine_lock(finder, request).checks if found.is_fault]
    assert faults == ["linker-too-old.conflict"]


def test_a_mac_judges_a_lock_for_x86_64(host):
    host.system, host.arch = "darwin", "arm64"
    lock = read_lock(str(host.write("requirements.txt", "torch==2.5.1")))
    finder = Finder(lambda probe: host.target(), Loader(), RLock(), RLock())
    checks = examine_lock(finder, Request(nodes=parse_nodes(["H100"], []), lock=lock)).checks
    assert [check.facts["processor"] for check in checks if check.kind == "lock.choice"] == [
        "x86_64"
    ]


def test_a_lock_for_another_system_or_with_two_versions_says_so(host):
    packages = [{"name": "torch", "version": version} for version in ("2.5.1", "2.16.0")]
    tables = ", ".join(json.dumps(package).replace(":", "=") for package in packages)
    lock = f'lock-version = "1.0"\nrequires-python = ">=4"\npackages = [{tables}]'
    lock += "\nenvironments = [\"sys_platform == 'win32'\"]"
    report = checks(host, "--lock", host.write("pylock.toml", lock))
    pick(report, "lock:platform", "warning", "Linux")
    pick(report, "lock:python", "warning", ">=4")
    pick(report, "lock:unpinned", "warning", "torch")


def test_a_public_report_names_no_private_package_of_a_lock(host):
    lock = host.write("requirements.txt", "acme-kernels-cu13==1.0\nacme-tools\ntorch==2.5.1")
    text = host.cli("doctor", "--markdown", "--lock", lock, *NODES, status=1).stdout
    assert "torch 2.5.1" in text
    assert "acme" not in text


def test_from_python_and_from_stdin(host):
    lock = host.write("requirements.txt", "torch==2.5.1")
    assert cuda_pathfinder.doctor(lock=lock, gpu="A100, 535")
    assert not cuda_pathfinder.doctor(lock=lock, gpu=["A100, 535", "B200, 580"])
    host.cli("doctor", "--lock", "-", "--gpu=B200", input="torch==2.5.1", status=1)


@pytest.mark.parametrize("flag", ["--fix", "--deep", "--pid=1"])
def test_a_flag_that_needs_an_environment_is_refused(host, flag):
    lock = host.write("requirements.txt", "torch==2.5.1")
    assert "--lock" in host.cli("doctor", "--lock", lock, flag, status=2).stderr
