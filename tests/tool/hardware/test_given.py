"""The values of `--gpu` and `--driver`, as people and nvidia-smi write them."""

from pathlib import Path

import pytest
from support.doctor import checks, finding, toolkit, wheels
from support.programs import package

from cuda_pathfinder import UnknownNameError
from cuda_pathfinder._tool.hardware.given import parse_nodes
from cuda_pathfinder._tool.hardware.nodes import find_common_hardware

NAMES = {
    37: "Tesla K80",
    52: "Tesla M60, GeForce GTX 980 Ti",
    60: "Tesla P100-PCIE-16GB",
    61: "NVIDIA GeForce GTX 1080 Ti, gtx1080ti, Tesla P40, TITAN Xp",
    70: "V100, Tesla V100-SXM2-32GB, Tesla V100S-PCIE-32GB, NVIDIA TITAN V",
    75: "t4, Tesla T4, NVIDIA GeForce RTX 2080 SUPER, Quadro RTX 6000, GeForce GTX 1650, SM-75",
    80: "A100, NVIDIA A100-SXM4-40GB, NVIDIA A100 80GB PCIe MIG 1g.10gb, GRID A100-40C, A100D-4C",
    86: "NVIDIA A10G, A40, NVIDIA RTX A6000, A5000, NVIDIA GeForce RTX 3060 Laptop GPU, RTX A400",
    87: "Orin (nvgpu)",
    89: "RTX 4090, rtx4090, RTX_4090, 4090, RTX 6000Ada, L4, NVIDIA L40S, "
    "NVIDIA RTX 2000 Ada Generation, 8.9+PTX",
    90: "H100, NVIDIA H100 80GB HBM3, NVIDIA H200 NVL, NVIDIA GH200 144G HBM3e, NVIDIA H20, sm_90a",
    100: "B200, NVIDIA GB200",
    103: "NVIDIA B300 SXM6 AC",
    120: "NVIDIA GeForce RTX 5090 D, NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
    121: "NVIDIA GB10",
}


def read(gpus=(), drivers=()):
    hardware = find_common_hardware(parse_nodes(gpus, drivers))
    numbers = [10 * gpu.architecture[0] + gpu.architecture[1] for gpu in hardware.gpus]
    return sorted(numbers), hardware.driver


@pytest.mark.parametrize("number", NAMES)
def test_the_names_that_people_know(number):
    for name in NAMES[number].split(", "):
        assert read([name]) == ([number], ()), name


@pytest.mark.parametrize(
    "values",
    [
        ["T4,H100"],
        ["T4", "H100"],
        ["'t4 h100'\r"],
        ["7.5;9.0+PTX"],
        ["T4 sm_90"],
        ["T4 16 GB, H100 80 GB"],
        ["name\nT4, H100"],
        ["0, Tesla T4, 7.5\n1, NVIDIA Z900, 9.0"],
        ["Tesla T4, 9.0"],
        [
            "GPU 0: Tesla T4 (UUID: GPU-1a2b)\nGPU 1: NVIDIA H100 PCIe (UUID: GPU-3c4d)\n"
            "  MIG 1g.10gb     Device  0: (UUID: MIG-5e6f)\n"
        ],
        ["Name\tCompute Cap\nOld\t7.5\nNew\t9.0"],
        ["name\nTesla T4\nTesla T4\nNVIDIA H100 PCIe\n"],
        ["\ufeffcompute_cap\r\n7.5\r\ncompute_cap\r\n9.0\r\n"],
        ["Tesla T4, 7.5, 15360 MiB\nNVIDIA H100 PCIe, 9.0, 81559 MiB"],
        ["index, name, memory.total [MiB], compute_cap\n0, T4, 1 MiB, [N/A]\n1, New, 2 MiB, 9.0"],
    ],
)
def test_every_form_of_a_list(values):
    assert read(values) == ([75, 90], ())


@pytest.mark.parametrize(
    "value", ["RTX 6000", "T4 Z900", "T4,Z900", "NVIDIA", "NVIDIA Z900, T4", "name\n", "H1000"]
)
def test_no_value_is_dropped_or_guessed(value):
    with pytest.raises(UnknownNameError, match="no known GPU"):
        read([value])


@pytest.mark.parametrize(
    "values",
    [["470", "580"], ["580", "470"], ["580,r470 570"], ["driver_version\n580.95.05\n470.256.02\n"]],
)
def test_the_oldest_driver_decides_what_runs(values):
    assert read(drivers=values) == ([], (11, 4))


def test_each_driver_must_know_its_gpus(host):
    def faults(*flags):
        return [check.message for check in checks(host, *flags) if check.id == "gpu"]

    wheels(host, "12.9.86")
    assert faults("--gpu=V100", "--driver=590", "--driver=570") == [
        "The last driver for V100 (sm_70) is 580"
    ]
    assert faults("--gpu=name, driver_version\nTesla V100, 535.54.03\nNVIDIA B200, 590.44.01") == []
    assert faults("--gpu=NVIDIA B200, 550.54.15") == ["B200 (sm_100) needs driver 570 or newer"]


def test_answers_that_rest_on_this_hosts_toolkit_are_named(host):
    root = toolkit(host, "usr/local/cuda", "12.9.86")
    host.set(LD_LIBRARY_PATH=root / "lib64")
    package(host, "fast", "libnvrtc.so.12")
    finding(host, "host-toolkit", "skipped", "fast", "nvrtc", root, arguments=["--gpu=H100"])
    assert f"this host's {root}" in " ".join(host.cli("doctor", "--gpu=H100").stdout.split())
    assert "host-toolkit" not in [check.id for check in checks(host)]
    del host.environ["LD_LIBRARY_PATH"]
    wheels(host, "12.9.86")
    assert "host-toolkit" not in [check.id for check in checks(host, "--gpu=H100")]


def labels(*gpus, drivers=()):
    return [node.label for node in parse_nodes(list(map(str, gpus)), drivers)]


@pytest.mark.parametrize(
    "value",
    ["2xA100", "A100:2", "8 x A100", "A100 x4", "A100x8", "gpu:a100:2(S:0,1)", "2*NVIDIA A100"],
)
def test_a_count_is_no_gpu(value):
    assert labels(value) == ["A100"]


def test_drivers_go_with_their_gpus():
    assert labels("A100, 535", "B200,r580.95.05") == ["A100, 535", "B200, 580.95.05"]
    assert labels("A100, 535", "T4,L4", drivers=["580"]) == ["A100, 535", "T4, 580", "L4, 580"]
    assert labels("A100, 535", drivers=["580"]) == ["A100, 535", "A100, 580"]
    assert labels("T4 H100 V100") == ["T4", "H100", "V100"]
    assert labels("T4,H100, 570") == ["T4, 570", "H100, 570"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("H100 80", "80 in 'H100 80' is ambiguous"),
        ("NVIDIA A100-SXM4-40GB, 70", "70 in .* is ambiguous"),
        ("A100:535", "no known GPU"),
        ("NVIDIA A100, 12.1", "12.1 in .* is ambiguous"),
        ("A100 535", "a driver as in"),
        ("A100, 535, B200, 580", "which driver goes with which GPU"),
        ("T4 Blackwell", "no known GPU"),
        ("node.json", "No such file"),
        ("NVIDIA-SMI has failed because it couldn't communicate", "lists no GPU"),
    ],
)
def test_ambiguous_text_is_refused_with_the_cause(value, cause):
    with pytest.raises(UnknownNameError, match=cause):
        labels(value)


TABLE = """Fri Jan  1 11:00:00 2027
| NVIDIA-SMI 550.54.15              Driver Version: 550.54.15      CUDA Version: 12.4     |
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
|   0  {0:30} Off |   00000000:00:04.0 Off |                    0 |
| N/A   34C    P8              9W /   70W |       0MiB /  15360MiB |      0%      Default |
|   1  {0:30}  On |   00000000:00:05.0 Off |                    0 |
| Processes:                                                                              |
|    0   N/A  N/A      4090      C   python                                       N/A     |
"""


def test_the_table_of_plain_nvidia_smi(host):
    assert labels(TABLE.format("Tesla T4")) == ["T4, 550.54.15"]
    two_machines = TABLE.format("NVIDIA A100-SXM...") + TABLE.format("NVIDIA GeForce RTX 3060 ...")
    saved = host.write("smi", two_machines.replace("\n", "\r\n").encode("utf-16"))
    assert labels(saved) == ["A100, 550.54.15", "RTX 3060, 550.54.15"]
    with pytest.raises(UnknownNameError, match=r"cut too short.*query-gpu"):
        labels(TABLE.format("NVIDIA A10..."))  # an A10 or an A100


def test_a_saved_report_stands_for_its_machine(host):
    (node,) = parse_nodes([str(Path(__file__).parents[1] / "cli/report-0.3.0.json")], [])
    assert (node.label, node.processor) == ("NVIDIA B200, 570.124.06", "x86_64")
    assert (node.hardware.driver, node.gpus[0].architecture) == ((12, 8), (10, 0))
    for flags in [], ["--gpu=T4"]:
        saved = host.write("node.json", host.cli("doctor", "--json", *flags, status=None).stdout)
        with pytest.raises(UnknownNameError, match="on the node itself"):
            labels(saved)
