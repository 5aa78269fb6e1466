"""The stand-in for cuda.pathfinder and the three ways in, without NVIDIA's real package."""

import signal
import sys

import pytest
from support import files, real
from support.host import PROJECT
from test_public_surface import ENABLE_FILES

ACTIVE = "cp.activate()\nfrom cuda import pathfinder as pf\n"
WHO = "import cuda.pathfinder as p; print(p.load_nvidia_dynamic_lib.__module__)"
OURS = "cuda_pathfinder.integrations.stand_in"


@pytest.fixture
def host(host):
    """With an environment of its own, which tests may change."""
    host.use_empty_venv()
    return host


def test_results_are_shaped_as_consumers_use_them(host):
    host.wheels("13.5.79")
    assert host.code(ACTIVE + """
import ctypes, pickle, sys
cp.activate()
loaded = pf.load_nvidia_dynamic_lib("nvJitLink")
print(loaded._handle_uint == cp.load_nvidia_dynamic_library("nvJitLink"), loaded.found_via)
print(hasattr(ctypes.CDLL(None), "__nvJitLinkCreate_13_5"))
loaded.found_via = "system-search"
print(pickle.loads(pickle.dumps(loaded)) == pf.load_nvidia_dynamic_lib("nvJitLink"))
print(pf.locate_bitcode_lib("device").filename)
print(pf.find_nvidia_header_directory("cublas"), pf.find_nvidia_binary_utility("nsys"))
print("numba" in sys.modules)
print(sum(hasattr(hook, "cuda_pathfinder_stand_in") for hook in sys.meta_path))
""").split() == [
        "True", "site-packages", "True", "True", "libdevice.10.bc", "None", "None", "False", "1"
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (
            "load_nvidia_dynamic_lib('cublas')",
            "cuda.pathfinder.DynamicLibNotFoundError: cublas was not found",
        ),
        (
            "load_nvidia_dynamic_lib('cuda')",
            "cuda.pathfinder.DynamicLibNotFoundError: cuda is installed but broken",
        ),
        ("load_nvidia_dynamic_lib('x')", "cuda.pathfinder.DynamicLibUnknownError"),
        ("find_static_lib('cudadevrt')", "cuda.pathfinder.StaticLibNotFoundError"),
        ("find_bitcode_lib('device')", "cuda.pathfinder.BitcodeLibNotFoundError"),
        ("find_nvidia_binary_utility('x')", "UnsupportedBinaryError: unknown program 'x'"),
    ],
)
def test_errors(host, call, error):
    host.write("usr/lib/libcuda.so.1", files.stub_driver())
    host.write("usr/lib/libnvjpeg.so.13")
    assert (
        error in host.run("-c", f"import cuda_pathfinder as cp\n{ACTIVE}pf.{call}", status=1).stderr
    )


NVIDIAS_PACKAGE = """
    class DynamicLibNotFoundError(RuntimeError): pass
    class StaticLibNotFoundError(RuntimeError): pass
    class BitcodeLibNotFoundError(RuntimeError): pass
"""


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("call", "theirs"),
    [
        ("load_nvidia_dynamic_lib('cublas')", "DynamicLibNotFoundError"),  # it lacks cuBLASLt
        ("load_nvidia_dynamic_lib('nvjpeg')", "DynamicLibNotFoundError"),  # it is for Arm
        ("find_static_lib('cudadevrt')", "StaticLibNotFoundError"),
        ("find_bitcode_lib('device')", "BitcodeLibNotFoundError"),
    ],
)
def test_a_broken_install_is_nvidias_error_and_ours(host, call, theirs, late):
    host.write("usr/lib/libcublas.so.13", files.elf("libcublas.so.13", ["libcublasLt.so.13"]))
    host.write("usr/lib/libnvjpeg.so.13", files.elf("libnvjpeg.so.13", arch="aarch64"))
    host.write("usr/local/cuda/lib64/libcudadevrt.a")
    host.write("usr/local/cuda/nvvm/libdevice/libdevice.10.bc")
    host.write(host.site / "cuda/pathfinder/__init__.py", NVIDIAS_PACKAGE)
    assert host.code(f"""
        import pickle
        {late} or cp.activate()
        from cuda.pathfinder import {theirs} as Theirs
        cp.activate()
        from cuda import pathfinder
        try:
            pathfinder.{call}
        except Theirs as error:
            saved = pickle.dumps(error)
            open("saved", "wb").write(saved)
            for instance in error, pickle.loads(saved):
                assert isinstance(instance, Theirs) and isinstance(instance, cp.LoadError)
                assert instance.trace.steps and "is installed but broken" in str(instance)
                print(type(instance).__module__, type(instance).__name__)
    """).splitlines() == [f"cuda.pathfinder {theirs}"] * 2  # fmt: skip
    assert host.code(f"""
        import pickle, cuda.pathfinder as nvidias
        error = pickle.load(open("saved", "rb"))
        print(isinstance(error, nvidias.{theirs}), isinstance(error, cp.LoadError))
    """) == "True True"  # fmt: skip


def test_a_copy_that_the_policy_forbids_is_a_miss_to_a_consumer(host):
    host.wheels("13.5.79", ["nvrtc"])
    host.wheels("13.0.88", ["nvJitLink"])
    host.set(CUDA_PATHFINDER_POLICY="strict")
    assert host.code(ACTIVE + """
try:
    pf.load_nvidia_dynamic_lib("nvrtc"), pf.load_nvidia_dynamic_lib("nvJitLink")
except pf.DynamicLibNotFoundError as error:
    print(isinstance(error, cp.IncompatibleError))
""") == "True"  # fmt: skip


def test_cache_clear_makes_the_next_call_look_again(host):
    host.toolkit("first", "13.5.79")
    host.toolkit("second", "13.5.79")
    host.set(CUDA_HOME=host.root / "first")
    assert host.code(ACTIVE + """
import os
loaded = pf.load_nvidia_dynamic_lib("nvrtc")
pf.load_nvidia_dynamic_lib.cache_clear()
assert pf.load_nvidia_dynamic_lib("nvrtc") is not loaded
for function in pf.locate_nvidia_header_directory, pf.find_static_lib, pf.find_bitcode_lib:
    function.cache_clear()
print(pf.find_nvidia_binary_utility("nvcc").split("/")[-3])
os.environ["CUDA_HOME"] = "second"
pf.find_nvidia_binary_utility.cache_clear()
print(pf.find_nvidia_binary_utility("nvcc").split("/")[-3])
""").split() == ["first", "second"]  # fmt: skip


def test_two_different_homes_are_warned_of_once(host):
    host.set(CUDA_PATH="/a", CUDA_HOME="/b")
    assert host.code(ACTIVE + """
import os, warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print(pf.get_cuda_path_or_home(), pf.get_cuda_path_or_home(), len(caught))
del os.environ["CUDA_PATH"]
pf.get_cuda_path_or_home.cache_clear()
print(pf.get_cuda_path_or_home())
""").split() == ["/a", "/a", "1", "/b"]  # fmt: skip


NUMBAS_DRIVER = """
    import ctypes
    class CudaSupportError(Exception): pass
    def locate_driver_and_loader():
        return ctypes.CDLL, ["libcuda.so"]
    class Driver:
        singleton = None
        def __new__(cls):
            cls.singleton = cls.singleton or object.__new__(cls)
            return cls.singleton
        def __init__(self):
            loader, (name,) = locate_driver_and_loader()
            self.lib = loader(name)
    driver = Driver()
"""


@pytest.mark.parametrize(
    ("site", "package"), [("numba_cuda", "numba.cuda"), ("site", "numba_cuda_mlir.numba_cuda")]
)
def test_numba_gets_our_driver_although_it_opens_one_as_it_is_imported(host, site, package):
    host.write(f"{site}/{package.replace('.', '/')}/cudadrv/driver.py", NUMBAS_DRIVER)
    host.path.append(str(host.root / site))
    host.set(LD_LIBRARY_PATH=host.write("stubs/libcuda.so", files.stub_driver()).parent)
    host.driver(directory="usr/local/nvidia/lib64", init=0)
    assert host.code(f"""
        cp.activate()
        import ctypes
        from {package}.cudadrv.driver import driver
        print(driver.lib.cuInit(0), ctypes.CDLL("libcuda.so.1").cuInit(0))
    """) == "0 0"  # fmt: skip


@pytest.mark.parametrize("content", ENABLE_FILES)
def test_numba_cuda_mlir_is_served_under_every_enable_file(host, content):
    host.wheels("13.5.79")
    host.write("site/zz-cuda-pathfinder-kit.pth", content)
    host.write("site/cuda/bindings.py")
    host.write("site/numba_cuda_mlir/__init__.py", "import cuda")
    host.write("site/numba_cuda_mlir/numba_cuda/cuda_paths.py", """
        from cuda import pathfinder
        _get_libdevice_path = _get_cudalib_dir = _get_static_cudalib_dir = None
    """)  # fmt: skip
    assert host.code("""
        import site
        site.addsitedir("site")
        from numba_cuda_mlir.numba_cuda import cuda_paths
        print(cuda_paths._get_libdevice_path().info)
    """).endswith("cu13/nvvm/libdevice/libdevice.10.bc")  # fmt: skip


def test_a_broken_program_is_none_with_a_warning(host):
    host.write("usr/local/cuda/bin/nvcc")
    done = host.run(
        "-c", f"import cuda_pathfinder as cp\n{ACTIVE}print(pf.find_nvidia_binary_utility('nvcc'))"
    )
    assert done.stdout == "None\n"
    assert "RuntimeWarning: nvcc (binary) is installed but broken" in done.stderr


@pytest.mark.parametrize(("activated", "label"), [(True, "conda"), (False, "system-search")])
def test_a_library_is_labelled_conda_only_under_conda_prefix(host, activated, label):
    prefix = host.conda("env", "12.9.86")
    host.set(CONDA_PREFIX=prefix if activated else "")
    assert host.code(ACTIVE + "print(pf.load_nvidia_dynamic_lib('nvrtc').found_via)") == label


def test_optional_import_hides_only_what_is_not_installed(host):
    host.write(host.site / "damaged.py", "import gone")
    assert host.code(ACTIVE + """
from cuda.pathfinder._optional_cuda_import import _optional_cuda_import as optional
print(optional("gone.too"))
print(optional("os", probe_function=lambda _: pf.load_nvidia_dynamic_lib("nvvm")))
print(optional("os").__name__)
try:
    optional("damaged")
except ModuleNotFoundError as error:
    print(error.name)
""").split() == ["None", "None", "os", "gone"]  # fmt: skip


@pytest.mark.parametrize(("package", "warns"), [("numba_cuda", True), ("numba_itself", False)])
def test_an_unknown_numba_cuda_keeps_its_own_search_with_a_warning(host, package, warns):
    host.write(f"{package}/numba/cuda/cuda_paths.py", "def _get_libdevice_path(): return 'its own'")
    host.path.append(str(host.root / package))
    program = "import cuda_pathfinder as cp; cp.activate()\n"
    program += "import numba.cuda.cuda_paths as m; print(m._get_libdevice_path())"
    done = host.run("-c", program)
    assert done.stdout == "its own\n"
    assert ("does not know this release of numba-cuda" in done.stderr) == warns


@pytest.mark.parametrize("how", [["app.py"], ["-m", "app"], ["-u", "app.py"], ["--", "app.py"]])
def test_run_keeps_arguments_status_and_main_and_covers_children(host, how):
    host.write("app.py", f"""
        import subprocess, sys
        print(__name__, sys.argv[1:], any("_startup" in entry for entry in sys.path), flush=True)
        subprocess.run([sys.executable, "-c", {WHO!r}], check=True)
        print(sys.modules["sitecustomize"].__file__)
        sys.exit(7)
    """)  # fmt: skip
    lines = host.cli("run", *how, "--json", "-h", "a b", "--", status=7).stdout.splitlines()
    assert lines == [
        "__main__ ['--json', '-h', 'a b', '--'] False",
        OURS,
        f"{PROJECT}/tests/support/isolation/sitecustomize.py",
    ]  # fmt: skip


def test_run_passes_a_signal_on_and_refuses_flags_that_would_defeat_it(host):
    host.cli("run", "-c", "import os; os.kill(os.getpid(), 15)", status=-signal.SIGTERM)
    assert (
        "run cannot work with -uI"
        in host.cli("run", "-W", "ignore", "-uI", "app.py", status=2).stderr
    )


def test_a_file_name_that_is_nowhere_gives_nvidias_error(host):
    program = ACTIVE + "pf.load_nvidia_dynamic_lib('libcurand.so.9')"
    error = host.run("-c", f"import cuda_pathfinder as cp\n{program}", status=1).stderr
    assert "DynamicLibNotFoundError" in error


def test_enable_and_disable(host):
    site = real.site_of(host.root / "env")
    before = sorted(site.iterdir())
    assert "is now enabled" in host.cli("enable").stdout
    assert "was already enabled" in host.cli("enable").stdout
    assert host.run("-c", WHO).stdout.strip() == OURS
    with_dependencies = host.child_environ()
    with_dependencies["PYTHONPATH"] += f":{with_dependencies['TEST_OWN_SITE']}"
    assert "(stand-in)" in host.cli("show", env=with_dependencies).stdout
    modules = "import sys; print(sorted(name for name in sys.modules if 'encodings' not in name))"
    if sys.version_info >= (3, 15):  # what it takes Python to call the entry point of a .start file
        modules = (
            "import pkgutil; pkgutil.resolve_name('os:getcwd', strict=True); "
            f"import sys; sys.modules.pop('_cuda_pathfinder_kit_start', None); {modules}"
        )
    enabled = host.run("-c", modules, isolated=False).stdout

    uninstalled = host.run("-c", "import cuda", env={}, status=1).stderr
    assert uninstalled.count("Error") == 1
    assert "No module named 'cuda'" in uninstalled
    assert host.run("-c", "pass", env={}).stderr == ""

    assert "is now disabled" in host.cli("disable").stdout
    assert "was not enabled" in host.cli("disable").stdout
    assert sorted(site.iterdir()) == before
    assert host.run("-c", modules, isolated=False).stdout == enabled


@pytest.mark.parametrize("content", ENABLE_FILES[:-1])
def test_enable_renews_an_older_file_where_it_can(host, content):
    site = real.site_of(host.root / "env")
    file = host.write(site / "zz-cuda-pathfinder-kit.pth", content)
    site.chmod(0o555)
    assert "cannot be renewed" in host.cli("enable", unprivileged=True).stderr
    site.chmod(0o755)
    assert "is now renewed" in host.cli("enable").stdout
    assert file.read_text() == ENABLE_FILES[-1]


@pytest.mark.parametrize("content", ENABLE_FILES)
def test_disable_removes_every_version_of_the_files(host, content):
    site = real.site_of(host.root / "env")
    heading, line = content.splitlines()
    host.write(site / "zz-cuda-pathfinder-kit.pth", content)
    host.write(site / "_cuda_pathfinder_kit_start.py", f"{heading}\ndef start():\n    {line}\n")
    host.write(
        site / "zz-cuda-pathfinder-kit.start", f"{heading}\n_cuda_pathfinder_kit_start:start"
    )
    assert "is now disabled" in host.cli("disable").stdout
    assert list(site.iterdir()) == []


def test_the_start_module_for_python_3_15_adds_the_hooks(host):
    host.cli("enable")
    site = real.site_of(host.root / "env")
    start = f"import sys; sys.path.append({str(site)!r}); import _cuda_pathfinder_kit_start as s"
    assert host.run("-S", "-c", f"{start}; s.start(); {WHO}").stdout.strip() == OURS


def test_results_work_as_dataclasses_and_cached_functions_have_cache_info(host):
    host.wheels("13.5.79")
    assert host.code(ACTIVE + """
import dataclasses
located = dataclasses.replace(pf.locate_bitcode_lib("device"), found_via="there")
print(dataclasses.asdict(located)["found_via"], pf.find_bitcode_lib.cache_info().maxsize)
print(*(field.name for field in dataclasses.fields(pf.locate_nvidia_header_directory("cudart"))))
""").split() == ["there", "None", "abs_path", "found_via"]  # fmt: skip


def test_a_read_only_environment_and_a_strangers_file_get_clear_messages(host):
    site = real.site_of(host.root / "env")
    site.chmod(0o555)
    assert (
        "Permission denied. `cuda-pathfinder run`"
        in host.cli("enable", unprivileged=True, status=1).stderr
    )
    site.chmod(0o755)
    theirs = host.write(site / "zz-cuda-pathfinder-kit.pth", "# mine")
    for command in "enable", "disable":
        assert "left as it is" in host.cli(command, status=1).stderr
    assert theirs.read_text() == "# mine"


def test_a_package_that_is_installed_later_joins_our_cuda_namespace(host):
    host.write("later/cuda/late.py", "print('here')")
    assert host.code(ACTIVE + "import sys; sys.path.append('later'); import cuda.late") == "here"
