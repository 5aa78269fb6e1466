"""The GPUs are listed, and count in a tie between majors and in advice."""

import re

import pytest
from support import files
from support.gpus import BLACKWELL, H100, PASCAL, nvml
from support.host import PROJECT

from cuda_pathfinder import Gpu
from cuda_pathfinder._catalog.packages import OLDEST_DRIVER
from cuda_pathfinder._catalog.releases import DRIVER_BRANCHES, TARGETS, parse_architectures
from cuda_pathfinder._gpu.fit import can_target
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._tool.fix.torch_builds import TORCH_BUILDS, select_build
from cuda_pathfinder._tool.gpu_fit import release_for
from cuda_pathfinder._versions import format_version

LISTED = "print([(gpu.name, gpu.architecture) for gpu in cp.gpus()])"
MAJOR = "print(cp.load('nvrtc').cuda_version[0])"
MAPPED = "print(*sorted({line.split()[-1] for line in open('/proc/self/maps') if %r in line}))"


def hardware(driver, *numbers):
    return Hardware(driver, tuple(Gpu("", divmod(number, 10)) for number in numbers))


def last_line(host, name):
    """The advice of the command line. A load must name the same package."""
    advice = host.cli("which", name, status=1).stderr.splitlines()[-1]
    error = host.run("-c", f"import cuda_pathfinder as cp; cp.load({name!r})", status=1).stderr
    package = re.search(r'"(nvidia[a-z0-9-]+)', advice)[1]
    assert f"install the package {package}." in error
    return advice


@pytest.fixture
def both(host):
    host.wheels("12.9.86")
    host.wheels("13.0.88")
    host.driver()
    return host


def test_gpus_are_listed_without_cuinit(host):
    host.driver(cuInit=files.CRASH)
    nvml(host, H100, PASCAL)
    assert host.code(LISTED) == "[('NVIDIA H100', (9, 0)), ('GeForce GTX 1080', (6, 1))]"


def test_no_driver_has_no_gpus(host):
    assert host.code(LISTED) == "[]"


def test_show_gives_identical_gpus_one_line(host):
    host.driver()
    nvml(host, H100, PASCAL, H100)
    lines = [line for line in host.cli("show").stdout.splitlines() if line.startswith("GPU")]
    assert lines == ["GPU: 2 x NVIDIA H100 (sm_90)", "GPU: GeForce GTX 1080 (sm_61)"]
    assert host.json("show")["gpus"][1] == {"name": "GeForce GTX 1080", "architecture": [6, 1]}


@pytest.mark.parametrize(
    ("gpus", "major"),
    [([PASCAL], "12"), ([H100], "13"), ([H100, PASCAL], "12"), ([("Tesla K80", 37)], "13")],
)
def test_among_several_majors_one_for_every_gpu_wins(both, gpus, major):
    nvml(both, *gpus)
    assert both.code(MAJOR) == major


def test_the_reason_names_the_gpu(both):
    nvml(both, PASCAL)
    assert both.json("show")["decided_by"].endswith("no other compiles for every GPU")


@pytest.mark.parametrize(("version", "major"), [("12.4.127", "13"), ("12.9.86", "12")])
def test_it_is_the_installed_minor_that_must_know_the_gpu(host, version, major):
    host.wheels(version)
    host.wheels("13.0.88", ["nvrtc"])
    host.driver()
    nvml(host, BLACKWELL)
    assert host.code(MAJOR) == major


@pytest.mark.parametrize(
    "fault",
    [
        {"nvmlInit_v2": files.returns(18)},
        {"nvmlInit_v2": None},
        {"nvmlDeviceGetCount_v2": files.returns(999)},
        {"nvmlDeviceGetHandleByIndex_v2": files.returns(15)},
        {"nvmlDeviceGetCudaComputeCapability": None},
    ],
)
def test_an_nvml_that_fails_breaks_no_load(both, fault):
    nvml(both, PASCAL, **fault)
    assert both.code(f"{MAJOR}; {LISTED}").split() == ["13", "[]"]


@pytest.mark.parametrize("data", [b"", files.elf("libnvidia-ml.so.1", imports=["missing"])])
def test_an_nvml_that_does_not_load_breaks_no_load(both, data):
    both.write("usr/lib/libnvidia-ml.so.1", data)
    assert both.code(f"{MAJOR}; {LISTED}").split() == ["13", "[]"]


def test_nvml_does_not_let_a_stub_driver_in(both):
    nvml(both, PASCAL)
    both.set(LD_LIBRARY_PATH=both.write("stubs/libcuda.so.1", files.stub_driver()).parent)
    by_name = "import ctypes; ctypes.CDLL('libcuda.so.1')"
    major, driver = both.code(f"{MAJOR}; {by_name}; {MAPPED % 'libcuda.so'}").split()
    assert (major, driver) == ("12", f"{both.root}/usr/lib/x86_64-linux-gnu/libcuda.so.580.95.05")


def test_one_major_asks_nothing_of_the_gpu(host):
    host.wheels("13.0.88")
    host.driver()
    nvml(host, PASCAL, on_load=files.CRASH)
    assert host.code(f"{MAJOR}; print(cp.load_optional('cudnn'))").split() == ["13", "None"]


def test_serving_a_program_that_works_asks_nothing_of_the_gpu(both):
    nvml(both, PASCAL, on_load=files.CRASH)
    # The soname of cuRAND does not tell the major.
    both.write(both.site / "nvidia/cu13/lib/libcurand.so.10", files.elf("libcurand.so.10"))
    linked = files.elf("_C.so", ["libcurand.so.10"], runpath="$ORIGIN/../nvidia/cu13/lib")
    path = both.write(both.site / "fast/_C.so", linked)
    assert both.code(f"cp.activate(); import ctypes; ctypes.CDLL('{path}'); print(1)") == "1"


def test_a_library_that_a_program_can_do_without_asks_nothing_of_the_gpu(both):
    nvml(both, PASCAL, on_load=files.CRASH)
    program = """
        import contextlib, ctypes
        cp.activate()
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcudnn.so.9")
        print("libcuda.so" in open("/proc/self/maps").read())
    """
    assert both.code(program) == "False"


def test_a_rescue_does_ask(both):
    nvml(both, PASCAL)
    for directory in "cu13", "curand":
        path = both.site / "nvidia" / directory / "lib/libcurand.so.10"
        both.write(path, files.elf(path.name))
    both.distribution("nvidia_curand_cu12", "10.3.10.19")
    program = "cp.activate(); import ctypes; ctypes.CDLL('libcurand.so.10')"
    assert both.code(f"{program}; {MAPPED % 'libcurand'}") == str(path)


def test_doctor_survives_an_nvml_that_crashes_in_a_tie(both):
    nvml(both, PASCAL, on_load=files.CRASH)
    checks = both.json("doctor", status=1)["checks"]
    assert "SIGILL" in next(check["message"] for check in checks if check["id"] == "load:nvml")


@pytest.mark.parametrize(
    ("driver", "gpu", "wheel"),
    [
        ("550.54.15", H100, "nvidia-cuda-nvrtc-cu12==12.4.*"),
        ("565.57.01", H100, "nvidia-cuda-nvrtc-cu12==12.6.*"),
        ("610.43.02", H100, "nvidia-cuda-nvrtc==13.3.*"),
        ("580.95.05", PASCAL, "nvidia-cuda-nvrtc-cu12==12.*"),
        ("580.95.05", BLACKWELL, "nvidia-cuda-nvrtc==13.0.*"),
    ],
)
def test_an_error_advises_what_fits(host, driver, gpu, wheel):
    host.driver(driver)
    nvml(host, gpu, version=driver)
    assert wheel in last_line(host, "nvrtc")


def test_an_error_advises_a_cudnn_that_still_has_the_gpu(host):
    host.driver()
    nvml(host, PASCAL)
    assert last_line(host, "cudnn").endswith('"nvidia-cudnn-cu12<9.11"')


def test_an_error_does_not_follow_a_toolkit_that_has_dropped_the_gpu(host):
    host.toolkit("usr/local/cuda", "13.0.88")
    host.driver()
    nvml(host, PASCAL)
    assert "nvidia-cublas-cu12" in last_line(host, "cublas")


@pytest.mark.parametrize(
    ("machine", "release"),
    [
        (hardware(()), (13,)),
        (hardware((13, 5), 90), (13, 5)),
        (hardware((13, 0), 107), (13,)),
        (hardware((13, 0), 130), ()),
        (hardware((12, 8), 120), (12, 8)),
        (hardware((12, 9), 70, 120), (12,)),
        (hardware((11, 4), 37), (11,)),
        (hardware((11, 4), 120), ()),
        (hardware((10,)), ()),
    ],
)
def test_the_release_that_fits(machine, release):
    assert release_for(machine) == release


def test_a_release_after_the_catalogue_is_taken_to_know_new_gpus_and_no_old_ones():
    assert [can_target((14, 0), gpu) for gpu in ((6, 1), (13, 0))] == [False, True]


@pytest.mark.parametrize(
    ("machine", "installed", "expected"),
    [
        (hardware((12, 8), 120), (2, 5, 1), "cu128 2.7"),
        (hardware((13, 0), 120), (2, 9, 0), "cu130 2.9"),
        (hardware((13, 0), 61), (2, 16, 0), "cu126 2.14"),
        (hardware((13, 0), 61), (2, 9, 0), "cu126 2.9"),
        (hardware((13, 0), 89), (2, 16, 0), "cu132 2.16"),
        (hardware((12, 4), 89), (2, 16, 0), "cu126 2.14"),
        (hardware((12, 8), 89), (2, 16, 0), "cu126 2.14"),
        (hardware((11, 4), 37), (2, 16, 0), "cu118 2.7"),
        (hardware((13, 0), 61, 120), (2, 9, 0), None),
    ],
)
def test_the_torch_build_that_fits(machine, installed, expected):
    choice = select_build(machine, installed, "x86_64", (3, 11))
    assert (choice and f"{choice[0].name} {format_version(choice[1][:2])}") == expected


def test_the_tables_agree():
    assert {major: DRIVER_BRANCHES[major, 0] for major in OLDEST_DRIVER} == OLDEST_DRIVER
    for build in TORCH_BUILDS:
        cubins = parse_architectures(f"{build.x86_64} {build.aarch64}")
        assert all(can_target(build.cuda, gpu) for gpu in cubins)


def test_the_manuals_table_of_targets():
    page, before = (PROJECT / "docs/guides/gpu.md").read_text(), frozenset()
    for release, targets in TARGETS.items():
        changes = [sorted(targets - before), sorted(before - targets)]
        gains, losses = (" ".join(f"{a}{b}" for a, b in change) or "none" for change in changes)
        assert f"| {format_version(release)} | {gains} | {losses} |" in page
        before = targets
