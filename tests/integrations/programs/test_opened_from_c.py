"""Packages with no row, whose C code opens CUDA. `_ctypes.dlopen` stands for that code."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import files, real
from support.programs import alone, needs, new_driver, package, served

from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._search.strategies import HOME_VARIABLES, MODULE_VARIABLES
from cuda_pathfinder.integrations.link_cache import VARIABLE_PREFIXES, VARIABLE_SUFFIXES

WHEELS = "venv/lib/python3/site-packages/nvidia/cu14/lib"
CUBLAS = {f"{WHEELS}/libcublas.so.14", f"{WHEELS}/libcublasLt.so.14"}
DRIVER = "usr/lib/x86_64-linux-gnu/libcuda.so.580.95.05"
CALL = """
import _ctypes
def call(library, function):
    return _ctypes.call_function(_ctypes.dlsym(_ctypes.dlopen(library), function), (0,))
"""
STARTED_WITH = """
entries = open("/proc/self/environ").read().split("\\0")
print([entry for entry in entries if entry.startswith("LD_LIBRARY_PATH=")])
"""
ACTIVATE = "import cuda_pathfinder; cuda_pathfinder.activate()\n"
OPEN_CUBLAS = "import opener, _ctypes; _ctypes.dlopen('libcublas.so.14')\n"


@pytest.fixture
def host(host):
    host.use_own_tmp()
    return host


def opener(host, *names, name="opener", **more):
    """A package whose extension module holds some sonames, and can open a library."""
    text = "".join(f"\0{name}\0" for name in names).encode()
    return package(host, name, imports=["dlopen"], text=text, **more)


def bad_driver(host, fault, names):
    """A stub or an old compat driver first on the loader path, and a good driver after it."""
    host.write("sys/module/nvidia/version", "580.95.05")
    good = host.driver()
    if fault == "stub":
        bad = host.write("first/stub", files.stub_driver())
    else:
        bad = host.write("first/libcuda.so.535.54.03", files.driver(12020, init=803))
    for name in names:
        bad.with_name(name).symlink_to(bad.name)
    host.set(LD_LIBRARY_PATH=f"{bad.parent}:{good.parent}")


@pytest.mark.parametrize("fault", ["stub", "compat"])
@pytest.mark.parametrize(
    ("names", "asked"),
    [
        (["libcuda.so"], "libcuda.so"),
        (["libcuda.so", "libcuda.so.1"], "libcuda.so"),
        (["libcuda.so.1"], "libcuda.so.1"),
    ],
)
def test_c_code_gets_the_good_driver_by_either_name(host, fault, names, asked):
    bad_driver(host, fault, names)
    opener(host)
    program = f"{CALL}import opener; assert call({asked!r}, 'cuInit') == 100\n"
    host.run("-c", program, status=1)
    for mapped in served(host, program), alone(host, ACTIVATE + program):
        assert [path for path in mapped if "opener" not in path] == [DRIVER]


@pytest.mark.parametrize("start", ["import ctypes; ctypes.CDLL('libvideo.so.1')", "import wrapper"])
def test_so_does_a_library_of_the_system_that_a_package_uses(host, start):
    bad_driver(host, "stub", ["libcuda.so"])
    host.write("first/libvideo.so.1", files.elf("libvideo.so.1", imports=["dlopen"]))
    package(host, "wrapper", "libvideo.so.1")
    host.run("-c", f"{ACTIVATE}{CALL}{start}; assert call('libcuda.so', 'cuInit') == 100")


@pytest.mark.parametrize("asked", ["libnvidia-ml.so", "libnvidia-ml.so.1"])
def test_c_code_gets_the_good_nvml(host, asked):
    def nvml(code, **more):
        return files.elf("libnvidia-ml.so.1", functions={"nvmlInit": files.returns(code)}, **more)

    good = host.library(host.driver().parent, "libnvidia-ml.so.1", "580.95.05", data=nvml(0))
    stub = host.write(f"stubs/{asked}", nvml(9, text=b"is a stub library"))
    host.set(LD_LIBRARY_PATH=f"{stub.parent}:{good.parent}")
    opener(host)
    program = f"{CALL}import opener; print(call({asked!r}, 'nvmlInit'))"
    assert (host.code(program), host.code(ACTIVATE + program)) == ("9", "0")


def test_a_package_keeps_the_driver_that_it_bundles(host):
    host.driver()
    host.write(host.site / "opener/libs/libcuda.so", files.stub_driver())
    opener(host, runpath="$ORIGIN/libs")
    assert served(host, "import opener") == alone(host, "import opener")


@pytest.mark.parametrize(
    "refusal",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
        "import cuda_pathfinder._load.alias as alias; alias.MFD_CLOEXEC = 1 << 20",  # EINVAL
    ],
)
def test_without_an_alias_the_program_gets_its_own_error(host, refusal):
    bad_driver(host, "stub", ["libcuda.so"])
    opener(host)
    program = f"{refusal}\n{ACTIVATE}{CALL}import opener; print(call('libcuda.so', 'cuInit'))"
    done = host.run("-B", "-c", program)
    assert (done.stdout, done.stderr) == ("34\n", "")


def test_an_alias_does_not_answer_for_the_programs_own_file_in_memory(host):
    bad_driver(host, "stub", ["libcuda.so"])
    opener(host)
    host.write("own.so", files.elf("", functions={"own": files.returns(7)}))
    program = f"""{ACTIVATE}{CALL}import opener, os
os.closerange(3, 100)
descriptor = os.open("own.so", os.O_RDONLY)
print([call(f"/proc/{{who}}/fd/{{descriptor}}", "own") for who in (os.getpid(), "self")])"""
    assert host.code(program) == "[7, 7]"


def test_a_healthy_machine_gets_no_loader_path_and_no_other_file(host):
    host.wheels("14.0.1", ["cublas"])
    host.set(LD_LIBRARY_PATH=host.driver().parent)
    opener(host, "libcublasLt.so.14", "libcuda.so.1", runpath="$ORIGIN/../nvidia/cu14/lib")
    program = f"import opener\n{STARTED_WITH}"
    assert served(host, program) == alone(host, program)
    assert host.cli("run", "-c", program).stdout == host.run("-c", program).stdout


@pytest.mark.parametrize("home", ["wheel", "toolkit"])
def test_run_gives_c_code_a_soname_that_is_out_of_sight(host, home):
    new_driver(host)
    if home == "wheel":
        host.wheels("14.0.1", ["cublas"])
    else:
        host.toolkit("usr/local/cuda-14.0", "14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    assert "cannot open shared object" in host.run("-c", OPEN_CUBLAS, status=1).stderr
    assert len([path for path in served(host, OPEN_CUBLAS) if "libcublas" in path]) == 2
    assert served(host, "import opener") == alone(host, "import opener")


def with_plugin(host, **more):
    """A package whose C code opens a plugin by its path, and a program that makes it do so."""
    new_driver(host)
    plugin = host.site / "opener/plugins/libgpu.so"
    host.write(plugin, files.elf("libgpu.so", ["libcublas.so.14"], **more))
    opener(host)
    return f"import opener, _ctypes; _ctypes.dlopen({str(plugin)!r})\n"


def test_run_gives_a_plugin_what_it_links_to(host):
    host.wheels("14.0.1", ["cublas"])
    program = with_plugin(host)
    host.run("-c", ACTIVATE + program, status=1)
    assert set(served(host, program)) > CUBLAS


def test_the_program_starts_once_and_sees_its_own_variables_and_input(host):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    report = "import os, sys; os.environ.pop('PYTHONPATH')\n"
    report += "print(sorted(os.environ.items()), sys.argv, sys.flags, input())"
    environ = host.child_environ()
    del environ["LC_ALL"]
    own = host.run("-O", "-c", report, "a b", input="typed", env=environ).stdout
    command = "run", "-O", "-c", OPEN_CUBLAS + report, "a b"
    assert host.cli(*command, input="typed", env=environ).stdout == own


def test_a_child_of_the_same_environment_is_helped_too(host):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    child = f"[sys.executable, '-c', {OPEN_CUBLAS!r}]"
    host.cli("run", "-c", f"import subprocess, sys; subprocess.check_call({child})")


def test_a_bundled_copy_is_not_displaced_for_another_packages_sake(host):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    host.write(host.site / "bundler/libs/libcublas.so.14", files.elf("libcublas.so.14"))
    package(host, "bundler", "libcublas.so.14", runpath="$ORIGIN/libs")
    assert served(host, "import bundler") == alone(host, "import bundler")


def test_the_answer_is_kept_until_a_package_or_a_library_comes(host):
    new_driver(host)
    kit = host.toolkit("usr/local/cuda-14.0", "14.0.1", ["nvrtc"])
    opener(host, "libcublas.so.14")
    host.cli("run", "-c", OPEN_CUBLAS, status=1)
    host.cli("run", "-c", OPEN_CUBLAS, status=1)  # The first start may have written bytecode.
    (answer,) = (host.root / "tmp").rglob("*.links")
    first = answer.stat().st_ino
    host.cli("run", "-c", OPEN_CUBLAS, status=1)
    assert answer.stat().st_ino == first

    host.library(kit / "lib64", "libcublas.so.14", "14.0.1")
    host.cli("run", "-c", OPEN_CUBLAS)
    opener(host, "libnvrtc.so.14", name="later")
    host.cli("run", "-c", "import _ctypes; _ctypes.dlopen('libnvrtc.so.14')")
    for directory in filter(os.path.isdir, list(answer.parent.iterdir())):
        shutil.rmtree(directory)
    host.cli("run", "-c", OPEN_CUBLAS)


@pytest.mark.parametrize("where", ["site-packages", "a source tree"])
def test_a_binary_that_is_rebuilt_in_place_gets_a_new_answer(host, where):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    binary = opener(host, "libnought.so.14")
    if where == "a source tree":
        host.write(host.site / "opener-1.0.dist-info/direct_url.json", '{"editable": true}')
        host.path.append(str((host.root / "src").resolve()))
        binary = Path(shutil.move(binary.parent, host.root / "src/opener"), binary.name)
    for _ in range(2):
        host.cli("run", "-c", OPEN_CUBLAS, status=1)
    old = binary.stat()
    binary.write_bytes(binary.read_bytes().replace(b"libnought", b"libcublas"))
    os.utime(binary, ns=(old.st_atime_ns, old.st_mtime_ns))
    host.cli("run", "-c", OPEN_CUBLAS)


def test_a_relative_variable_gets_a_new_answer_in_another_directory(host):
    new_driver(host)
    host.toolkit("second/kit", "14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    host.set(CUDA_HOME="kit")
    host.cli("run", "-c", OPEN_CUBLAS, status=1)
    host.cli("run", "-c", OPEN_CUBLAS, cwd=host.root / "second")


@pytest.mark.parametrize("remains", [b"", b"\xa9\x02", bytes(100)])
def test_a_damaged_answer_is_made_again(host, remains):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    host.cli("run", "-c", OPEN_CUBLAS)
    (answer,) = (host.root / "tmp").rglob("*.links")
    answer.write_bytes(remains)
    host.cli("run", "-c", OPEN_CUBLAS)


def test_the_stored_answer_depends_on_every_variable_that_a_search_reads():
    names = {"PATH", "LD_LIBRARY_PATH", "CONDA_PREFIX", "HOME", "CUDA_PATHFINDER_ROOT"}
    names |= {*HOME_VARIABLES, *MODULE_VARIABLES, *(row.package.variable for row in ARTIFACTS)}
    names = {name for name in names if name and not name.startswith(VARIABLE_PREFIXES)}
    assert [name for name in names if not name.endswith(VARIABLE_SUFFIXES)] == []


def test_no_binary_is_scanned_where_there_is_nothing_to_rescue_with(host, monkeypatch):
    from cuda_pathfinder.integrations.programs import loader_path

    opener(host, "libcublas.so.14")
    monkeypatch.setattr(loader_path, "ProgramReader", None)
    plan = loader_path.LinkPlan()
    plan.add_installed(host.finder.inventory(), has_hooks=True)
    assert plan.list_links() == {}


def test_where_nothing_can_be_written_the_program_gets_its_own_error(host):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    host.set(TMPDIR=host.root / "nowhere")
    own = host.run("-c", OPEN_CUBLAS, status=1).stderr
    assert host.cli("run", "-c", OPEN_CUBLAS, status=1).stderr == own


@pytest.mark.parametrize("assignment", ["other/site:$PYTHONPATH", "other/site"])
def test_a_python_of_another_environment_gets_its_own_libraries(host, assignment):
    host.wheels("14.0.1", ["cublas"])
    real.call(sys.executable, "-m", "venv", "--without-pip", host.root / "other")
    host.site = host.root / "other/site"
    host.wheels("14.0.2", ["cublas"])
    package(host, "theirs", "libcublasLt.so.14", runpath="$ORIGIN/../nvidia/cu14/lib")
    host.write("job.py", "import theirs; print(open('/proc/self/maps').read())")
    script = f"#!/bin/sh\ntrue libcublas.so.14\nPYTHONPATH={assignment} other/bin/python job.py"
    host.write("job.sh", script)
    maps = host.cli("run", "./job.sh").stdout
    assert "other/site/nvidia/cu14/lib/libcublasLt" in maps
    assert WHEELS not in maps


def test_explain_tells_which_of_run_and_enable_helps(host):
    host.wheels("14.0.1", ["cublas"])
    with_plugin(host)
    package(host, "homemade", "libcublas.so.14")
    assert needs(host, "opener", "--stand-in", status=1)["libcublas.so.14"] == "unseen"
    assert needs(host, "homemade", "--stand-in")["libcublas.so.14"] == "served"
    assert "which `enable` cannot set" in host.cli("explain", "opener", status=1).stdout
    assert "`, or `enable`, gives" in host.cli("explain", "homemade", status=1).stdout


def test_a_binary_with_very_many_symbols_may_open_the_driver_too(host):
    bad_driver(host, "stub", ["libcuda.so"])
    symbols = {"x" * 300_000: files.returns(0), "last": files.returns(0)}
    host.write(host.site / "big/libbig.so", files.elf("libbig.so", functions=symbols))
    start = f"import ctypes; ctypes.CDLL({str(host.site / 'big/libbig.so')!r})"
    host.run("-c", f"{ACTIVATE}{CALL}{start}; assert call('libcuda.so', 'cuInit') == 100")


def test_a_package_with_no_metadata_is_helped(host):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host, "libcublas.so.14")
    shutil.rmtree(host.site / "opener-1.0.dist-info")
    host.cli("run", "-c", OPEN_CUBLAS)


def test_a_plugin_that_another_plugin_counts_on_is_helped(host):
    host.wheels("14.0.1", ["cublas"])
    program = with_plugin(host)
    host.write(host.site / "opener/plugins/libmore.so", files.elf("libmore.so", ["libgpu.so"]))
    host.cli("run", "-c", program)


def test_a_plugin_gets_what_the_plugin_before_it_has_loaded(host):
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    opener(host)
    first = files.elf("libgpu.so", ["libcublasLt.so.14"], runpath="$ORIGIN/../nvidia/cu14/lib")
    host.write(host.site / "opener/libgpu.so", first)
    second = files.elf("libextra.so", ["libgpu.so", "libcublasLt.so.14"])
    host.write(host.site / "opener/libextra.so", second)
    assert host.cli("run", "-c", STARTED_WITH).stdout == "[]\n"
