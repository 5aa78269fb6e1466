"""Programs that never call us, with the real loader. CUDA 14 and 15 are ones that no host has."""

import os
import re
import shutil
import sys

import pytest
from support import files, real
from support.programs import alone, extension, needs, new_driver, package, served

from cuda_pathfinder._catalog import PARTS
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.consumers import CONSUMERS
from cuda_pathfinder.integrations.hook import PACKAGES_THAT_OPEN_FROM_C
from cuda_pathfinder.integrations.programs.quick_check import may_be_cuda

WHEELS = "venv/lib/python3/site-packages/nvidia/cu14/lib"
CUBLAS = [f"{WHEELS}/libcublas.so.14", f"{WHEELS}/libcublasLt.so.14"]
CUINIT = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 100\n"


def libraries(paths):
    """Without the driver, which is loaded to ask whether it runs a CUDA that no table knows."""
    return [path for path in paths if re.search(r"/lib(?!cuda\.so)[^/]*$", path)]


def error_of(done):
    return done.stderr.splitlines()[-1]


@pytest.fixture
def host(host):
    host.wheels("14.0.1", ["cublas", "nvrtc", "nvJitLink", "cusparse"])
    new_driver(host)
    return host


def test_an_extension_gets_a_library_that_is_out_of_its_sight(host):
    package(host, "homemade", "libcublas.so.14")
    assert "libcublas.so.14" in error_of(host.run("-c", "import homemade", status=1))
    assert libraries(served(host, "import homemade")) == CUBLAS
    activated = "import cuda_pathfinder; cuda_pathfinder.activate(); import homemade"
    assert libraries(alone(host, activated)) == CUBLAS


def test_another_toolkits_profiler_on_the_path_is_no_reason_to_step_in(host):
    for name in "libcupti.so.14", "libnvperf_host.so":
        host.write(f"{WHEELS}/{name}", files.elf(name))
    other = host.write("toolkit/libnvperf_host.so", files.elf("libnvperf_host.so"))
    host.set(LD_LIBRARY_PATH=other.parent)
    package(host, "homemade", "libcupti.so.14", runpath="$ORIGIN/../nvidia/cu14/lib")
    assert served(host, "import homemade") == alone(host, "import homemade")


def test_enable_helps_every_python_of_the_environment(host):
    host.use_empty_venv()
    package(host, "homemade", "libcublas.so.14")
    host.cli("enable")
    assert libraries(alone(host, "import homemade")) == CUBLAS
    assert libraries(alone(host, "import ctypes; ctypes.CDLL('libcublas.so.14')")) == CUBLAS


def test_enable_renews_the_file_of_an_earlier_release_and_disable_removes_it(host):
    host.use_empty_venv()
    site = real.site_of(host.root / "env")
    old = (
        "# Written by `cuda-pathfinder enable`. `cuda-pathfinder disable` removes it.\nimport sys\n"
    )
    host.write(site / "zz-cuda-pathfinder-kit.pth", old)
    assert "is now disabled" in host.cli("disable").stdout
    assert list(site.iterdir()) == []
    host.write(site / "zz-cuda-pathfinder-kit.pth", old)
    assert "renewed" in host.cli("enable").stdout
    package(host, "homemade", "libcublas.so.14")
    assert libraries(alone(host, "import homemade")) == CUBLAS


@pytest.mark.parametrize("where", ["bundled", "on the loader path"])
def test_a_need_is_found_through_other_libraries(host, where):
    directory = host.site / "homemade/libs" if where == "bundled" else host.root / "system"
    host.write(directory / "libkernels.so.1", files.elf("libkernels.so.1", ["libcublas.so.14"]))
    package(host, "homemade", "libkernels.so.1", runpath="$ORIGIN/libs")
    host.set(LD_LIBRARY_PATH=host.root / "system")
    assert set(CUBLAS) < set(served(host, "import homemade"))


@pytest.mark.parametrize(
    "call",
    [
        "ctypes.CDLL('libcublas.so.14')",
        # The ctypes of Python 3.15 takes no bytes.
        f"ctypes.cdll.LoadLibrary({'b' * (sys.version_info < (3, 15))}'libcublas.so.14')",
        "ctypes.PyDLL(name='libcublas.so.14', mode=ctypes.RTLD_GLOBAL)",
        "ctypes.CDLL(pathlib.Path('system/libkernels.so.1'))",
        "ctypes.CDLL('libkernels.so.1')",
    ],
)
def test_ctypes_is_helped_by_name_and_by_path(host, call):
    host.write("system/libkernels.so.1", files.elf("libkernels.so.1", ["libcublas.so.14"]))
    host.set(LD_LIBRARY_PATH=host.root / "system")
    assert set(CUBLAS) <= set(served(host, f"import ctypes, pathlib; {call}"))


@pytest.mark.real
@pytest.mark.parametrize("start", ["cp.activate(); import cffi", "import cffi; cp.activate()"])
def test_cffi_is_helped(host, start):
    host.path.append(str(real.target("cffi==2.1.1", "pycparser==3.12")))
    program = f"import cuda_pathfinder as cp; {start}; cffi.FFI().dlopen('libcublas.so.14')"
    assert libraries(alone(host, program)) == CUBLAS


def test_asking_whether_a_library_is_loaded_does_not_load_it(host):
    program = "import ctypes, os; ctypes.CDLL('libcublas.so.14', os.RTLD_NOLOAD)"
    assert "cannot open shared object" in error_of(host.cli("run", "-c", program, status=1))


def test_asking_whether_the_bindings_are_installed_gets_the_truth(host):
    program = "import importlib.util; print(importlib.util.find_spec('cuda'))\n"
    program += "from cuda import pathfinder"
    assert host.cli("run", "-c", program).stdout == "None\n"


def test_a_copy_that_lacks_a_symbol_gives_way_and_one_that_has_it_stays(host):
    host.wheels("14.4.1", ["nvJitLink", "cusparse"])
    package(host, "sparse", "libcusparse.so.12", runpath="$ORIGIN/../nvidia/cu14/lib")
    host.set(LD_LIBRARY_PATH=host.toolkit("old", "14.1.1", ["nvJitLink"]) / "lib64")
    assert "__nvJitLinkCreate_14_4" in error_of(host.run("-c", "import sparse", status=1))
    assert f"{WHEELS}/libnvJitLink.so.14" in served(host, "import sparse")
    assert needs(host, "sparse", status=1)["libnvJitLink.so.14"] == "wrong"

    host.wheels("14.1.1", ["cusparse"])
    assert "old/lib64/libnvJitLink.so.14.1.1" in alone(host, "import sparse")
    assert served(host, "import sparse") == alone(host, "import sparse")


def test_a_truncated_copy_on_the_loader_path_does_not_kill_the_program(host):
    cut = files.elf("libcublas.so.14", text=bytes(50000))[:5000]
    host.set(LD_LIBRARY_PATH=host.write("bad/libcublas.so.14", cut).parent)
    package(host, "homemade", "libcublas.so.14")
    assert libraries(served(host, "import homemade")) == CUBLAS


@pytest.mark.parametrize("fault", ["stub", "compat"])
@pytest.mark.parametrize("start", ["import homemade\n", ""])
def test_the_good_driver_comes_first(host, fault, start):
    package(host, "homemade", "libcublas.so.14")
    host.write("sys/module/nvidia/version", "580.178.04")
    host.driver("580.178.04")
    if fault == "stub":
        bad = host.write("first/libcuda.so.1", files.stub_driver())
    else:
        bad = host.driver("575.57.08", "first", init=803)
    host.set(LD_LIBRARY_PATH=bad.parent)
    assert not [path for path in served(host, start + CUINIT) if path.startswith("first")]


def test_a_stub_under_the_drivers_bare_name_is_not_opened(host):
    host.driver()
    host.set(LD_LIBRARY_PATH=host.write("stubs/libcuda.so", files.stub_driver()).parent)
    program = "import ctypes; assert ctypes.CDLL('libcuda.so').cuInit(0) == 100"
    assert served(host, program) == ["usr/lib/x86_64-linux-gnu/libcuda.so.580.95.05"]


def test_the_drivers_bare_name_opens_where_no_alias_can_be_written(host):
    host.driver()
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"  # It binds a file in memory too.
    program = f"import ctypes, resource; {limit}; print(ctypes.CDLL('libcuda.so').cuInit(0))"
    assert host.cli("run", "-B", "-c", program).stdout == "100\n"


AT_ONCE = """
import ctypes, threading, cuda_pathfinder
from concurrent.futures import ThreadPoolExecutor
cuda_pathfinder.activate()
barrier = threading.Barrier(8)
def start_driver(_):
    barrier.wait()
    return ctypes.CDLL("libcuda.so").cuInit(0)
print(set(ThreadPoolExecutor(8).map(start_driver, range(8))))
"""


def test_threads_that_open_the_drivers_bare_name_at_once_all_avoid_a_stub(host):
    host.driver()
    host.set(LD_LIBRARY_PATH=host.write("stubs/libcuda.so", files.stub_driver()).parent)
    assert {host.run("-c", AT_ONCE).stdout for _ in range(15)} == {"{100}\n"}


def test_ctypes_is_helped_by_a_file_name_that_is_not_the_soname(host):
    host.write(f"{WHEELS}/libcurand.so.10.4", files.elf("libcurand.so.10"))
    program = "import ctypes; ctypes.CDLL('libcurand.so.10.4')"
    assert libraries(served(host, program)) == [f"{WHEELS}/libcurand.so.10.4"]


def test_another_makers_driver_is_left_alone(host):
    host.driver()
    host.set(LD_LIBRARY_PATH=host.write("shim/libcuda.so.1", files.elf("libshim.so")).parent)
    assert served(host, "import ctypes; ctypes.CDLL('libcuda.so.1')") == ["shim/libcuda.so.1"]


def cudnn(host, directory, version):
    host.library(directory, "libcudnn.so.9", version, runpath="$ORIGIN")
    host.library(directory, "libcudnn_graph.so.9", version, runpath="$ORIGIN")
    needed = ["libcudnn_graph.so.9"]
    host.library(directory, "libcudnn_adv.so.9", version, needed=needed, runpath="$ORIGIN")
    return host.root / directory


@pytest.mark.parametrize(
    ("stray", "winner"), [("9.14.0", "own"), ("9.19.0", "stray"), ("9.20.0", "stray")]
)
def test_only_older_parts_of_cudnn_are_displaced(host, stray, winner):
    front = cudnn(host, "own", "9.19.0") / "libcudnn.so.9"
    host.set(LD_LIBRARY_PATH=cudnn(host, "stray", stray))
    program = f"import ctypes; ctypes.CDLL({str(front)!r}); ctypes.CDLL('libcudnn_adv.so.9')"
    parts = [path for path in served(host, program) if "cudnn_" in path]
    assert [os.path.dirname(path) for path in parts] == [winner] * 2


def test_a_renamed_front_gets_the_parts_that_it_was_bundled_without(host):
    host.driver()
    cudnn(host, host.site / "nvidia/cudnn/lib", "9.1.0")
    front = "libcudnn-74a4c495.so.9.1.0"
    host.write(host.site / "speech.libs" / front, files.elf(front))
    package(host, "speech", front, runpath="$ORIGIN/../speech.libs")
    assert len([path for path in served(host, "import speech") if "cudnn_" in path]) == 2


def test_two_majors_share_a_process_with_no_warning(host):
    host.wheels("15.0.1", ["cublas", "nvrtc", "nvJitLink"])
    package(host, "older", "libcublas.so.14")
    package(host, "newer", "libcublas.so.15")
    program = "import older, newer, cuda_pathfinder as cp; print(cp.load('nvrtc').cuda_version)"
    done = host.cli("run", "-Werror", "-c", program)
    assert (done.stdout, done.stderr) == ("(15, 0)\n", "")


def test_a_program_that_works_maps_the_same_files(host):
    host.wheels("14.5.1", ["cublas"])
    host.set(LD_LIBRARY_PATH=host.toolkit("old", "14.0.0", ["cublas"]) / "lib64")
    host.set(CUDA_PATHFINDER_PIN_CUBLAS=host.root / WHEELS)
    package(host, "homemade", "libcublas.so.14")
    assert "old/lib64/libcublas.so.14.0.0" in alone(host, "import homemade")
    assert served(host, "import homemade") == alone(host, "import homemade")


@pytest.mark.parametrize(
    "data",
    [files.elf("libcublas.so.14"), files.elf("libcublas.so.14", text=b"the stub version of")],
)
def test_a_bundled_copy_is_left_alone(host, data):
    host.write(host.site / "bundler/libs/libcublas.so.14", data)
    package(host, "bundler", "libcublas.so.14", runpath="$ORIGIN/libs")
    assert served(host, "import bundler") == alone(host, "import bundler")


@pytest.mark.parametrize("attempt", ["ctypes.CDLL('libcublas.so.14')", "from . import _C"])
def test_a_package_that_falls_back_on_a_copy_of_its_own_gets_that_one(host, attempt):
    own = host.write(host.site / "carrier/libs/libcublas.so.14", files.elf("libcublas.so.14"))
    package(host, "carrier", "libcublas.so.14")
    host.write(host.site / "carrier/__init__.py", f"""
        import ctypes
        try:
            {attempt}
        except (ImportError, OSError):
            ctypes.CDLL({str(own)!r})
            {attempt}
    """)  # fmt: skip
    assert served(host, "import carrier") == alone(host, "import carrier")
    assert needs(host, "carrier")["libcublas.so.14"] == "optional"
    assert host.code("print(cp.load_dependencies('carrier')[-1].path)") == str(own)


def test_the_current_directory_is_no_package_that_bundles_all_below_it(host):
    stub = files.elf("libcublas.so.14", text=b"the stub version of")
    stubs = host.write("opt/cuda/stubs/libcublas.so.14", stub).parent
    package(host, "homemade", "libcublas.so.14", runpath=str(stubs))
    assert libraries(served(host, "import homemade")) == CUBLAS


@pytest.mark.parametrize("setting", [{}, {"CUDA_PATHFINDER_POLICY": "nonsense"}])
def test_where_we_cannot_help_the_program_gets_its_own_error(host, setting):
    package(host, "homemade", "libcublas.so.14", "libcufft.so.99")
    host.set(**setting)
    for program in "import homemade", "import ctypes; ctypes.CDLL('libcufft.so.99')":
        own = host.run("-c", program, status=1).stderr.splitlines()
        lines = host.cli("run", "-c", program, status=1).stderr.splitlines()
        if sys.version_info < (3, 11):  # which keeps the frame that passes an error on
            at = next(index for index, line in enumerate(lines) if "hook.py" in line)
            del lines[at : at + 2]
        assert lines == own
    assert libraries(served(host, "try: import homemade\nexcept ImportError: pass")) == []


def test_a_program_that_has_replaced_open_still_loads_its_modules(host):
    package(host, "plain")
    program = """if True:
        import ctypes, unittest.mock as mock
        ctypes.CDLL("libm.so.6")
        with mock.patch("builtins.open", side_effect=AssertionError):
            import plain
    """
    assert host.cli("run", "-c", program).stderr == ""


def test_debug_shows_each_time_that_we_step_in(host):
    package(host, "homemade", "libcublasLt.so.14")
    assert host.cli("run", "-c", "import homemade").stderr == ""
    host.set(CUDA_PATHFINDER_DEBUG=1)
    assert host.cli("run", "-c", "import homemade").stderr == (
        f"cuda_pathfinder: libcublasLt.so.14 for _C.abi3.so: serving {host.root}/{CUBLAS[1]}, "
        "since the loader finds none\n"
    )


def test_a_module_without_cuda_starts_no_search(host):
    package(host, "plain", "libm.so.6")
    program = "import plain, sys, ctypes; ctypes.CDLL('libm.so.6')\n"
    program += "print('cuda_pathfinder._finder' in sys.modules)"
    assert host.cli("run", "-c", program, isolated=False).stdout == "False\n"


def test_the_quick_check_knows_every_library():
    rows = [row for row in (*ARTIFACTS, *PARTS.values()) if row.kind == "library"]
    names = [name for row in rows for windows in (0, 1) for name in row.file_names(windows)]
    assert [name for name in names if not may_be_cuda(name)] == []


def test_the_hooks_know_every_package_that_opens_libraries_from_c():
    assert set(PACKAGES_THAT_OPEN_FROM_C) == {row.module for row in CONSUMERS if row.opener}


@pytest.fixture
def translator(host):
    """A package of the consumer table, which opens cuBLAS and NCCL by names that it holds."""
    library = "libctranslate2-0123abcd.so.4"
    data = files.elf(library, text=b"\0libcublas.so.14\0libnccl.so.2\0")
    host.write(host.site / "ctranslate2.libs" / library, data)
    host.library(host.site / "nvidia/nccl/lib", "libnccl.so.2", "2.27.7")
    package(host, "ctranslate2", library, module="_ext", runpath="$ORIGIN/../ctranslate2.libs")
    return host


def test_what_a_package_opens_from_c_is_preloaded_as_it_is_imported(translator):
    assert set(CUBLAS) < set(served(translator, "import ctranslate2"))
    late = "import ctranslate2, cuda_pathfinder; cuda_pathfinder.activate()"
    assert set(CUBLAS) < set(alone(translator, late))
    shutil.rmtree(translator.root / "usr/lib")  # There is no driver now.
    assert not set(CUBLAS) & set(served(translator, "import ctranslate2"))


def test_what_it_seldom_opens_is_not_loaded_for_a_healthy_program(translator):
    driver = translator.driver()
    translator.set(LD_LIBRARY_PATH=f"{driver.parent}:{translator.root / WHEELS}")
    assert served(translator, "import ctranslate2") == alone(translator, "import ctranslate2")


def test_a_cudnn_that_the_package_would_refuse_gives_way(host):
    host.driver()
    host.wheels("13.0.1", ["cudart"])
    cudnn(host, host.site / "nvidia/cudnn/lib", "9.19.0")
    requires = ["nvidia-cudnn-cu13==9.19.0.56"]
    package(
        host, "torch", "libcudnn.so.9", requires=requires, runpath="$ORIGIN/../nvidia/cudnn/lib"
    )
    host.set(LD_LIBRARY_PATH=cudnn(host, "old", "9.14.0"))
    assert not [path for path in served(host, "import torch") if path.startswith("old/")]
    assert "needs 9.19 or newer" in host.cli("explain", "torch", status=1).stdout


def test_explain_gives_each_need_its_file_and_its_verdict(host):
    binary = package(host, "homemade", "libcublasLt.so.14", "libnvjpeg.so.14")
    host.write(host.site / "homemade/broken.so", b"\x7fELF")
    report = host.json("explain", "homemade", status=1)
    assert (report["ok"], report["version"], report["cuda_version"]) == (False, "1.0", [14])
    unseen, missing = report["needs"][:2]
    assert (unseen["needed_by"], unseen["status"], unseen["loader"]) == (
        str(binary),
        "unseen",
        None,
    )
    assert unseen["instead"]["path"] == f"{host.root}/{CUBLAS[1]}"
    assert (missing["soname"], missing["status"]) == ("libnvjpeg.so.14", "missing")
    assert "truncated" in report["skipped"][0]["reason"]
    text = host.cli("explain", binary, status=1).stdout
    assert "`python -m cuda_pathfinder run`" in text
    assert "nvidia-nvjpeg" in text
    assert needs(host, binary, "--stand-in", status=1)["libcublasLt.so.14"] == "served"


def test_a_module_is_not_taken_for_a_part_of_cudnn_by_its_name(host):
    package(host, "homemade", "libcublas.so.14", module="my_cudnn_ops")
    assert needs(host, "homemade", status=1)["libcublas.so.14"] == "unseen"


def test_explain_reads_what_an_import_would_get(host):
    package(host, "homemade", "libcublas.so.14")
    host.write("homemade/notes.txt")  # in the current directory, and no package
    host.write(host.site / "spread/one/_C.abi3.so", extension())
    host.write("second/spread/two/_C.abi3.so", extension("libcublas.so.14"))
    host.write("second/from_source/_C.abi3.so", extension("libcublas.so.14"))
    host.distribution("an_editable", "1.0")
    host.write(host.site / "an_editable-1.0.dist-info/top_level.txt", "from_source\n")
    host.write(host.site / "wrapper.py")
    host.write(host.site / "_wrapped.abi3.so", extension("libcublas.so.14"))
    host.write(host.site / "wrapper-1.0.dist-info/RECORD", "wrapper.py,,\n_wrapped.abi3.so,,\n")
    host.write("tool", files.elf("", ["libcublas.so.14"]))
    host.write("tool.c")
    host.path.append(str(host.root / "second"))
    for target in "homemade", "spread", "spread.two._C", "an-editable", "wrapper", "tool":
        assert needs(host, target, status=1)["libcublas.so.14"] == "unseen"


def test_a_name_that_an_unknown_package_holds_is_loaded_only_on_request(host):
    host.wheels("15.0.1", ["cublas"])
    text = b"\0libcublas.so.14\0libcublas.so.15\0libcufft.so.99\0/own/libnvrtc.so.14\0"
    package(host, "opener", imports=["dlopen"], text=text)
    assert served(host, "import opener") == alone(host, "import opener")
    statuses = needs(host, "opener")
    assert (statuses["libcublas.so.14"], "libnvrtc.so.14" in statuses) == ("optional", False)
    program = "import cuda_pathfinder; cuda_pathfinder.load_dependencies('opener')"
    assert libraries(alone(host, program)) == CUBLAS


def test_a_backend_and_a_build_for_another_major_are_optional(host):
    package(host, "homemade", "libcublasLt.so.14", runpath="$ORIGIN/../nvidia/cu14/lib")
    host.write(host.site / "homemade/_for_15.abi3.so", extension("libcublasLt.so.15"))
    host.write(host.site / "homemade/libplugin.so", files.elf("libplugin.so", ["libnccl.so.77"]))
    statuses = needs(host, "homemade")
    assert (statuses["libcublasLt.so.15"], statuses["libnccl.so.77"]) == ("optional", "optional")


def test_a_package_that_imports_torch_has_torchs_libraries(host):
    package(host, "torch", "libcublas.so.14", runpath="$ORIGIN/../nvidia/cu14/lib")
    package(host, "vision", "libcublas.so.14", requires=["torch>=2"])
    assert needs(host, "vision", status=None)["libcublas.so.14"] == "ok"


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("nothing", 2, "no such package is installed"),
        ("nvrct", 2, "Did you mean 'nvrtc'"),
        ("./nothing", 2, "no such file"),
        ("./notes.txt", 2, "is not a binary"),
    ],
)
def test_a_wrong_target_gets_a_clear_error(host, target, status, words):
    host.write("notes.txt", "hello")
    assert words in host.cli("explain", target, status=status).stderr


def test_a_catalogue_name_keeps_its_meaning_and_a_pure_package_needs_nothing(host):
    host.write(host.site / "nvrtc/__init__.py")
    host.write(host.site / "pure.py")
    assert "steps" in host.json("explain", "nvrtc")
    assert host.cli("explain", "pure").stdout.startswith("pure needs no CUDA library\n")


def test_load_dependencies_imports_nothing_of_the_package(host):
    binary = package(host, "homemade", "libcublas.so.14")
    for target in "'homemade'", repr(str(binary)), f"__import__('pathlib').Path({str(binary)!r})":
        assert host.code(f"""
            import sys
            print([lib.name for lib in cp.load_dependencies({target})], "homemade" in sys.modules)
            import homemade
        """) == "['cuda', 'cublasLt', 'cublas'] False"  # fmt: skip


def test_load_dependencies_leaves_a_bundled_copy_to_its_package(host):
    host.write(host.site / "bundler/libs/libcublas.so.14", files.elf("libcublas.so.14"))
    package(host, "bundler", "libcublas.so.14", runpath="$ORIGIN/libs")
    assert host.code("print(*(found.name for found in cp.load_dependencies('bundler')))") == "cuda"


def test_load_dependencies_raises_and_loads_nothing_if_one_is_missing(host):
    package(host, "homemade", "libcublas.so.14", "libnvjpeg.so.14")
    program = """if True:
        import cuda_pathfinder as cp
        for target, kind in ("homemade", cp.NotFoundError), ("nothing", cp.UnknownNameError):
            try:
                cp.load_dependencies(target)
            except kind as error:
                print(str(error).splitlines()[0])
    """
    assert libraries(alone(host, program)) == []
    assert host.run("-c", program).stdout.startswith("homemade needs libnvjpeg.so.14 through _C")


def test_a_file_name_asks_for_that_very_soname_whatever_the_major(host):
    host.wheels("12.9.86", ["cublas", "nvrtc"])
    assert host.load("nvrtc").cuda_version == (14, 0)
    assert host.load("libcublas.so.12").path.endswith("nvidia/cublas/lib/libcublas.so.12")
    assert host.load("cublas").cuda_version == host.load("libcublas.so").cuda_version == (14,)
    assert host.cli("which", "libnvrtc.so.12").stdout.endswith("cuda_nvrtc/lib/libnvrtc.so.12\n")


@pytest.mark.parametrize(
    ("name", "package_"),
    [
        ("libcublas.so.12", "nvidia-cublas-cu12"),
        ("libcufft.so.11", "nvidia-cufft-cu12"),
        ("libcusolver.so.11", "nvidia-cusolver-cu12"),
        ("libcudart.so.11.0", "nvidia-cuda-runtime-cu11"),
    ],
)
def test_a_missing_soname_names_the_package_that_has_it(host, name, package_):
    report = host.cli("explain", name, status=1).stdout
    assert report.startswith(f"{name} was not found")
    assert package_ in report


def test_a_missing_soname_is_not_answered_with_a_newer_abi(host):
    host.wheels("12.9.86")
    host.distribution("cuda_bindings", "12.9.11")
    assert "nvidia-cudnn-cu12==8.*" in host.cli("explain", "libcudnn.so.8", status=1).stdout
