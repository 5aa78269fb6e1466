"""Past the end of a table, doctor says so, and names no version that may not exist."""

import pytest
from support.doctor import checks, gpu, pick, pip, use_own_python, wheels
from support.index import Environment

from cuda_pathfinder._catalog.releases import LAST_CHECKED
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.fix.torch_builds import select_build

AMPERE, PASCAL, BLACKWELL = (8, 6), (6, 1), (12, 0)


def with_torch(host, version, cuda=None, driver=(13, 0), gpu=AMPERE):
    env = Environment(host, driver, gpu)
    env.add("torch", version, {"torch/version.py": f"\ncuda = {cuda!r}\n".encode()})
    return env


@pytest.mark.parametrize("version", ["2.17.0.dev20261230+cpu", "2.17.1+cpu", "3.0.0+cpu"])
def test_a_newer_torch_gets_the_page_that_lists_its_builds(host, version):
    report = with_torch(host, version).doctor()
    message = describe(report.findings["cpu-build:torch"])
    assert report.commands == []
    assert all(word in message for word in ("unknown", LAST_CHECKED, "pytorch.org/get-started"))


@pytest.mark.parametrize(
    ("version", "gpu", "wanted"),
    [
        ("2.17.1+cpu", PASCAL, "2.14.1+cu126"),  # no later release has code for it
        ("2.15.1.dev20260901+cpu", AMPERE, "2.15.0+cu130"),
    ],
)
def test_an_unknown_torch_is_replaced_only_by_one_that_exists(host, version, gpu, wanted):
    (command,) = with_torch(host, version, gpu=gpu).doctor().commands
    assert command.endswith(f'"torch=={wanted}"')


@pytest.mark.parametrize(
    ("torch", "python", "driver", "gpu", "wanted"),
    [
        ((2, 8, 0), (3, 9), (13, 0), BLACKWELL, ("cu128", (2, 8, 0))),
        ((2, 4, 1), (3, 9), (13, 0), BLACKWELL, ("cu128", (2, 7, 1))),
        ((2, 4, 1), (3, 8), (13, 0), BLACKWELL, None),
        ((2, 16, 0), (3, 14), (12, 4), AMPERE, ("cu126", (2, 14, 1))),
        ((2, 16, 0), (3, 15), (12, 4), AMPERE, None),
        ((2, 10, 0), (3, 14), (11, 8), AMPERE, None),
        ((2, 16, 0), (3, 12), (13, 5), AMPERE, ("cu132", (2, 16, 0))),
    ],
)
def test_no_torch_is_named_that_has_no_wheel_for_the_python(torch, python, driver, gpu, wanted):
    choice = select_build(Hardware(driver, (Gpu("", gpu),)), torch, "x86_64", python)
    assert (choice and (choice[0].name, choice[1])) == wanted


def test_companions_keep_their_releases_where_torch_does(host):
    env = with_torch(host, "2.15.0+cpu")
    env.add("torchvision", "0.29.2+cpu")
    env.add("torchaudio", "2.11.1+cpu")
    (command,) = env.doctor().commands
    assert command.endswith('"torchvision==0.29.2+cu130" "torchaudio==2.11.1+cu130"')


def test_a_newer_gpu_is_not_sent_to_a_known_cuda(host):
    host.wheels("12.9.86", ["nvrtc"])
    found = pick(checks(host, "--gpu", "sm_130"), "launch", "problem", "is unknown", "nvidia-smi")
    assert found.fix is None


def test_a_newer_gpu_gets_no_torch(host):
    report = with_torch(host, "2.13.0+cpu", driver=(14, 0), gpu=(13, 0)).doctor()
    assert report.commands == []
    assert report.findings["cpu-build:torch"].notes[-1].kind == "unknown-gpu"


def test_the_minor_of_a_newer_driver_is_not_taken_to_have_wheels(host):
    use_own_python(host)
    gpu(host, "650.10.01", release=13070)
    wheels(host, "13.8.10", ["nvrtc"])
    found = pick(checks(host), "driver-older-than-compiler", "warning")
    assert found.fix == pip("install", "nvidia-cuda-nvrtc==13.5.*")


def test_a_newer_driver_is_unknown_and_not_too_old(host):
    host.torch("14.0")
    report = checks(host, "--gpu", "H100", "--driver", "700")
    pick(report, "driver", "warning", "700", "unknown", "nvidia-smi")
    assert not [check for check in report if check.id in ("driver-too-old", "kernels:torch")]


@pytest.mark.parametrize("node", ["H100, 700", "sm_130, 610"])
def test_the_text_says_what_is_unknown_of_a_node(host, node):
    host.torch("13.0")
    assert "unknown" in host.cli("doctor", "--gpu", node, status=None).stdout


def test_gpus_that_no_one_build_suits_are_not_called_unknown(host):
    host.python_version = (3, 12, 0)  # which the older releases of torch have wheels for
    host.write("requirements.txt", "torch==2.5.1\n")
    flags = "--lock=requirements.txt", "--gpu=B200,V100", "--driver=580"
    text = " ".join(host.cli("doctor", *flags, status=1).stdout.split())
    assert "Use an environment for each kind of GPU" in text
