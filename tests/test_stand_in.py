"""The stand-in for cuda.pathfinder and the three ways in, where NVIDIA's package is not installed."""

import signal
import sys

import pytest
from support import files, real
from support.host import PROJECT

ACTIVE = "cp.activate()\nfrom cuda import pathfinder as pf\n"
WHO = "import cuda.pathfinder as p; print(p.load_nvidia_dynamic_lib.__module__)"
OURS = "cuda_pathfinder.integrations.stand_in"


@pytest.fixture
def host(host):
    """With an environment of its own, which tests may change."""
    real.call(sys.executable, "-m", "venv", "--without-pip", host.root / "env")
    host.python = host.root / "env/bin/python"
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
print("numba" in sys.modules, sum(hasattr(hook, "cuda_pathfinder_stand_in") for hook in sys.meta_path))
""").split() == ["True", "site-packages", "True", "True", "libdevice.10.bc", "None", "None", "False", "1"]  # fmt: skip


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
        ("load_nvidia_dynamic_lib('nvjpeg')", "LoadError: nvjpeg is installed but broken"),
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
print(optional("gone.too"), optional("os", probe_function=lambda _: pf.load_nvidia_dynamic_lib("nvvm")))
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
    program = "import cuda_pathfinder as cp; cp.activate(); import numba.cuda.cuda_paths as m; print(m._get_libdevice_path())"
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
        "__main__ ['--json', '-h', 'a b', '--'] False", OURS, f"{PROJECT}/tests/support/isolation/sitecustomize.py"
    ]  # fmt: skip


def test_run_passes_a_signal_on_and_refuses_flags_that_would_defeat_it(host):
    host.cli("run", "-c", "import os; os.kill(os.getpid(), 15)", status=-signal.SIGTERM)
    assert (
        "run cannot work with -uI"
        in host.cli("run", "-W", "ignore", "-uI", "app.py", status=2).stderr
    )


def test_enable_and_disable(host):
    site = real.site_of(host.root / "env")
    before = sorted(site.iterdir())
    assert "is now enabled" in host.cli("enable").stdout
    assert "was already enabled" in host.cli("enable").stdout
    assert host.run("-c", WHO).stdout.strip() == OURS
    assert "(stand-in)" in host.cli("show").stdout
    modules = "import sys; print(sorted(name for name in sys.modules if not name.startswith('encodings')))"
    enabled = host.run("-c", modules, isolated=False).stdout

    uninstalled = host.run("-c", "import cuda", env={}, status=1).stderr
    assert uninstalled.count("Error") == 1
    assert "No module named 'cuda'" in uninstalled
    assert host.run("-c", "pass", env={}).stderr == ""

    assert "is now disabled" in host.cli("disable").stdout
    assert "was not enabled" in host.cli("disable").stdout
    assert sorted(site.iterdir()) == before
    assert host.run("-c", modules, isolated=False).stdout == enabled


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
