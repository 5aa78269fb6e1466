"""One verdict for each kind of node, and what an image itself brings to them."""

import pytest
from support import fatbins, files
from support.doctor import checks, finding, pick, record, wheels

FLEET = "--gpu=A100, 535", "--gpu=B200, 580"


def add_package(host, code="sm_80 sm_90"):
    host.distribution("fast", "1.0")
    binary = host.write(host.site / "fast/_C.so", fatbins.library(code, needed=["libcuda.so.1"]))
    record(host.site, "fast", binary)


def judge(host, *flags):
    return [node["findings"] for node in host.json("doctor", *flags, status=None)["nodes"]]


def test_a_node_that_works_does_not_hide_one_that_fails(host):
    add_package(host)
    assert host.json("doctor", *FLEET, status=1)["nodes"] == [
        {"gpu": "A100", "driver": "535", "status": "ok", "findings": []},
        {"gpu": "B200", "driver": "580", "status": "problem", "findings": ["kernels:fast"]},
    ]
    text = " ".join(host.cli("doctor", *FLEET, status=1).stdout.split())
    assert "A100, 535 B200, 580 fast 1.0 ok fails: see 1" in text
    assert "on: B200, 580" in text


def test_a_gpu_is_not_judged_with_the_driver_of_another_node(host):
    add_package(host, "sm_80 compute_90/8.7")  # PTX of CUDA 12.8, which driver 535 cannot compile
    assert judge(host, *FLEET) == [[], []]


def test_the_plan_suits_every_node(host):
    wheels(host, "13.0.88")
    # Alone, the A100 would get CUDA 12.2, which does not know a B200.
    assert "12.2.*" in host.json("doctor", FLEET[0], status=1)["plan"][0]
    (command,) = host.json("doctor", *FLEET, status=1)["plan"]
    assert '"nvidia-cuda-nvrtc-cu12==12.*"' in command


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda.so"])
def test_a_stub_on_the_loader_path_is_a_problem(host, name):
    add_package(host)
    host.set(LD_LIBRARY_PATH=host.write(f"opt/lib/{name}", files.stub_driver()).parent)
    found = finding(host, "stub-driver", "problem", name, arguments=["--gpu=A100,H100"])
    assert found.fix == "unset LD_LIBRARY_PATH"


def test_a_compat_driver_counts_only_where_it_is_valid(host):
    wheels(host, "13.0.88")
    host.set(LD_LIBRARY_PATH=host.driver("580.95.05", "opt/cuda/compat").parent)
    nodes = "A100, 535", "L4, 570", "RTX 4090, 570", "H100, 590", "sm_89, 570", "H100"
    flags = [f"--gpu={node}" for node in nodes]
    assert judge(host, *flags) == [
        [], [], ["wrong-driver", "driver-too-old"], ["wrong-driver"], ["driver-too-old"], [],
    ]  # fmt: skip
    report = checks(host, *flags)
    assert pick(report, "wrong-driver", "problem", "803").fix is None  # the A100 relies on it
    pick(report, "wrong-driver", "problem", "804")
    pick(report, "image-driver", "skipped", "not known")


def test_a_compat_driver_is_suggested_only_where_it_would_work(host):
    wheels(host, "13.0.88")
    for node, is_suggested in ("A100, 535", True), ("RTX 3090, 535", False):
        found = finding(host, "driver-too-old", "problem", arguments=["--gpu", node])
        assert ("compat" in found.message) == is_suggested


def test_the_driver_of_the_login_node_is_not_the_images(host):
    add_package(host)
    host.set(LD_LIBRARY_PATH=host.driver("470.256.02", "opt/driver").parent)
    assert judge(host, FLEET[0]) == [["wrong-driver"]]
    host.write("sys/module/nvidia/version", "470.256.02\n")
    assert judge(host, FLEET[0]) == [[]]


def test_an_x86_image_for_a_grace_or_jetson_node(host):
    add_package(host, "sm_87 sm_90")
    assert judge(host, "--gpu=H200,GH200,Orin") == [[], ["processor"], ["processor"]]


def test_a_gate_that_finds_no_package_points_to_a_venv(host):
    wheels(host, "12.9.86")
    assert "No package" in host.cli("doctor", "--strict", "--gpu=H100").stdout
    venv = host.write("app/.venv/pyvenv.cfg").parent
    finding(host, "no-packages", "warning", venv, arguments=["--gpu=H100"])


def test_explain_holds_a_colleagues_error_against_their_node(host):
    add_package(host)
    error = "CUDA error: no kernel image is available for execution on the device"
    assert not host.json("explain", error, FLEET[0])["found_here"]
    report = host.json("explain", error, *FLEET, status=1)
    assert report["errors"][0]["findings"] == ["kernels:fast"]
    assert host.json("explain", "fast", "--gpu=B200", status=1)["kernels"][0]["status"] == "none"


def test_the_images_own_driver_limits_a_node_whose_driver_is_not_given(host):
    wheels(host, "13.0.88")
    host.set(LD_LIBRARY_PATH=host.driver("535.104.05", "opt/driver").parent)
    assert judge(host, "--gpu=H100") == [["driver-too-old"]]


def test_diff_compares_the_nodes(host):
    for name, driver in ("a", "580"), ("b", "595"):
        report = host.cli("doctor", "--json", f"--gpu=A100, {driver}", "--gpu=T4, 570", status=None)
        host.write(name, report.stdout)
    assert "the driver for A100" in host.cli("diff", "a", "b", status=1).stdout
