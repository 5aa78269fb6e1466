"""The hooks and `run` supply only the libraries that the machine can use."""

import pytest
from support import files
from support.programs import new_driver, package

ACTIVATE = "import cuda_pathfinder; cuda_pathfinder.activate()\n"
OPEN = "import ctypes; ctypes.CDLL({!r})"


@pytest.fixture
def host(host):
    """A machine with no driver, and with wheels that the loader does not see."""
    host.use_own_tmp()
    host.wheels("14.0.1", ["cublas", "nvrtc", "nvJitLink"])
    return host


def works(host, program):
    """Whether a program succeeds, which is the same under `run` as after `activate()`."""
    status = host.cli("run", "-c", program, status=None).returncode
    host.run("-c", ACTIVATE + program, status=status)
    return status == 0


@pytest.mark.parametrize(
    ("name", "is_supplied"),
    [("libcublas.so.14", False), ("libnvrtc.so.14", True), ("libnvJitLink.so.14", True)],
)
def test_with_no_driver_only_compilers_and_linkers_are_supplied(host, name, is_supplied):
    package(host, "homemade", name)
    assert works(host, OPEN.format(name)) == works(host, "import homemade") == is_supplied


def test_the_compat_driver_of_an_image_does_not_make_a_gpu(host):
    host.set(LD_LIBRARY_PATH=host.driver("700.10", "usr/local/cuda/compat", release=15000).parent)
    assert not works(host, OPEN.format("libcublas.so.14"))
    host.write("sys/module/nvidia/version", "580.95.05")
    assert works(host, OPEN.format("libcublas.so.14"))


@pytest.mark.parametrize(
    ("requirement", "is_supplied"),
    [
        ("nvidia_cublas>=14", True),
        ("cuda-toolkit[nvrtc, cublas]==14.0", True),
        ("cuda-toolkit[nvrtc]==14.0", False),
        ("nvidia-cublas; extra == 'gpu'", False),
        ("nvidia-cublas; sys_platform == 'win32'", False),
        ("nvidia-cublas; platform_system == 'Windows' or platform_system == 'Linux'", True),
    ],
)
def test_with_no_driver_a_package_gets_the_wheels_that_it_requires(host, requirement, is_supplied):
    host.distribution("cuda_toolkit", "14.0", requires=["nvidia-cublas; extra == 'cublas'"])
    package(host, "homemade", "libcublas.so.14", requires=[requirement])
    host.write("random.py", "raise SystemExit('the hooks have imported too much')")
    assert works(host, "import homemade") == is_supplied


def test_so_does_its_python_code_and_no_other(host):
    host.distribution("mine", "1.0", requires=["nvidia-cublas"])
    host.write(host.site / "mine-1.0.dist-info/RECORD", "shared/mine.py,,\n")
    for name in "mine", "other":
        host.write(host.site / f"shared/{name}.py", OPEN.format("libcublas.so.14"))
    assert works(host, "import shared.mine")
    assert not works(host, "import shared.other")


def test_with_no_driver_a_damaged_copy_is_still_replaced(host):
    host.set(LD_LIBRARY_PATH=host.write("bad/libcublas.so.14", b"\x7fELF").parent)
    assert works(host, OPEN.format("libcublas.so.14"))


def test_load_dependencies_is_a_request_and_needs_no_driver(host):
    package(host, "homemade", "libcublas.so.14")
    host.code("cp.load_dependencies('homemade'); import homemade")


@pytest.mark.parametrize("opener", ["ctypes.CDLL", "_ctypes.dlopen"])
@pytest.mark.parametrize(("is_new", "expected"), [(False, "12"), (True, "14")])
def test_a_name_is_supplied_only_if_the_driver_runs_its_major(host, opener, is_new, expected):
    new_driver(host) if is_new else host.driver("550.144.03", release=12040)
    host.wheels("12.4.127", ["nvrtc"])
    package(host, "opener", imports=["dlopen"], text=b"\0libnvrtc.so.14\0libnvrtc.so.12\0")
    program = f"""import ctypes, _ctypes
for major in 14, 12:
    try:
        {opener}(f"libnvrtc.so.{{major}}")
    except OSError:
        continue
    print(major)
    break"""
    assert host.cli("run", "-c", program).stdout.strip() == expected


def test_a_linked_library_is_supplied_on_an_older_driver_too(host):
    host.write("usr/lib/libcuda.so.1", files.driver(12040))
    package(host, "homemade", "libcublas.so.14")
    assert works(host, "import homemade")
    assert not works(host, OPEN.format("libcublas.so.14"))


@pytest.mark.parametrize(("requires", "is_supplied"), [([], False), (["nvidia-cublas"], True)])
def test_a_plugin_for_a_newer_cuda_than_the_drivers_still_fails(host, requires, is_supplied):
    host.driver("550.144.03", "usr/lib", release=12040)
    package(host, "homemade", requires=requires)
    plugin = host.write(host.site / "homemade/libgpu.so", files.elf("", ["libcublas.so.14"]))
    assert works(host, OPEN.format(str(plugin))) == is_supplied
