"""What a request must not wait for: another thread, a dead mount, or the size of the process."""

import os
import threading

import pytest
from support import files

from cuda_pathfinder._target.filesystem import FileSystem

# Another thread takes both locks, as in a search or an import, and never gives them back.
STUCK = """
import signal, threading, time
def get_stuck():
    cp._process.search_lock.acquire(), cp._process.import_lock.acquire()
    stuck.set()
    time.sleep(600)
stuck = threading.Event()
threading.Thread(target=get_stuck, daemon=True).start()
stuck.wait()
signal.alarm(10)
"""


def test_a_loaded_answer_is_served_while_another_thread_holds_the_locks(host):
    host.wheels("13.5.79")
    before = "cp.activate(); import cuda.pathfinder as pf; cp.load('nvrtc'), cp.load('nvvm')"
    after = """
print(cp.load("NVRTC").name, cp.find("nvrtc").name, cp.load_optional("nvrtc").name)
print([library.name for library in cp.load_all("nvvm", "nvrtc")])
print(cp.load_nvidia_dynamic_library("nvrtc") == pf.load_nvidia_dynamic_lib("nvrtc")._handle_uint)
"""
    assert host.code(before + STUCK + after) == "nvrtc nvrtc nvrtc\n['nvvm', 'nvrtc']\nTrue"


def test_so_is_one_that_a_finaliser_asks_for_at_exit(host):
    host.wheels("13.5.79")
    host.write(host.site / "stuck.py", "import cuda_pathfinder as cp" + STUCK)
    assert host.code("""
        import os
        cp.load("nvrtc")
        class Owner:
            def __del__(self, load=cp.load, find=cp.find, write=os.write):
                write(1, f"{load('nvrtc').version} {find('nvrtc').version}".encode())
        owner = Owner()
        import stuck
    """) == "13.5.79 13.5.79"  # fmt: skip


def test_a_loaded_answer_with_a_request_does_not_wait_for_a_search(host):
    host.wheels("13.5.79")
    library, answers = host.load("nvrtc", ">=13", 13), []
    thread = threading.Thread(target=lambda: answers.append(host.load("nvrtc", ">=13", 13)))
    with host.finder.lock:
        thread.start()
        thread.join(20)
        assert answers == [library]


def test_a_repeated_find_walks_the_loaders_list_only_after_a_load(host):
    host.wheels("13.5.79")
    other = host.library("other", "libcudart.so.13", "13.5.80")
    assert host.code(f"""
        import ctypes
        loader, walks = cp._process.finder().state.loader, []
        cp.find("cudart"), cp.find("cudart")
        loader.mapped = lambda walk=loader.mapped: walks.append(1) or walk()
        print({{cp.find("cudart").version for _ in range(50)}}, walks)
        ctypes.CDLL({str(other)!r})
        print(cp.find("cudart").version)
    """) == "{'13.5.79'} []\n13.5.80"  # fmt: skip


@pytest.fixture
def touched(host, monkeypatch):
    """Puts a directory on PATH, and gives what is asked of the disk below it."""
    mount, paths = f"{host.root}/mount", []
    host.set(PATH=f"{mount}/bin")

    def watched(method):
        def call(disk, path, *more):
            paths.extend([path] if path.startswith(mount) else [])
            return method(disk, path, *more)

        return call

    for name in "status", "has_entry", "real", "read":
        monkeypatch.setattr(FileSystem, name, watched(getattr(FileSystem, name)))
    return paths


def nvrtc_alone(host):
    host.wheels("13.5.79", ["nvrtc"])
    host.load("nvrtc")


def both_majors(host):
    host.wheels("12.9.86")
    host.wheels("13.5.79")
    for name in "nvJitLink", "nvrtc", "nvvm", "cudart":
        host.load(name)


def a_set(host):
    host.wheels("12.9.86", ["cudart"])
    host.wheels("13.5.79")
    host.load_all(["nvrtc", "nvvm", "cudart"])


def headers_without_their_compiler(host):
    host.wheels("13.5.79", ["cudart", "cccl"])
    host.find("cudart", "headers"), host.find("cccl", "headers"), host.find("cudadevrt", "static")


def optional_dependencies_that_are_missing(host):
    for soname in "libcufft.so.12", "libcudnn.so.9":
        host.write(host.site / "nvidia/cu13/lib" / soname, files.elf(soname))
    host.distribution("nvidia_cudnn_cu13", "9.19.0.1")
    host.load("cufft"), host.load("cudnn")


def the_cuda_setting(host):
    host.wheels("13.5.79", ["cudart"])
    host.set(CUDA_PATHFINDER_CUDA="13")
    host.load("cudart")


@pytest.mark.parametrize("stand_in", [False, True])
@pytest.mark.parametrize(
    "work",
    [
        nvrtc_alone,
        both_majors,
        a_set,
        headers_without_their_compiler,
        optional_dependencies_that_are_missing,
        the_cuda_setting,
    ],
)
def test_what_the_wheels_can_serve_does_not_touch_path(host, touched, work, stand_in):
    host.stand_in = stand_in
    work(host)
    assert touched == []


@pytest.mark.parametrize("driver", [False, True])
@pytest.mark.parametrize("majors", [[13], [12, 13]])
def test_nor_on_windows_under_the_stand_in(host, touched, majors, driver):
    host.system, host.stand_in = "win32", True
    for major in majors:
        for name, tree in {"nvrtc64_{}0_0": "cuda_nvrtc", "cudart64_{}": "cuda_runtime"}.items():
            directory = host.site / "nvidia" / ("cu13" if major == 13 else tree) / "bin"
            host.write(directory / f"{name.format(major)}.dll", files.pe())
        host.distribution("nvidia_cuda_nvrtc" + "_cu12" * (major == 12), f"{major}.4.1")
    if driver:
        host.write("Windows/System32/nvcuda.dll", files.pe())
    assert [host.load(name).found_via for name in ("nvrtc", "cudart")] == ["site-packages"] * 2
    assert touched == []


def test_path_is_searched_for_what_the_wheels_lack(host, touched):
    host.wheels("13.5.79", ["nvrtc"])
    host.toolkit("mount", "13.5.79")
    assert host.load("nvvm").detail == "nvcc on PATH"
    assert touched


@pytest.mark.parametrize("names", [("nvrtc", "nvJitLink"), ("nvJitLink", "nvrtc")])
def test_and_for_a_linker_where_the_wheels_is_too_old(host, touched, names):
    host.wheels("13.5.79", ["nvrtc"])
    host.wheels("13.0.88", ["nvJitLink"])
    root = host.toolkit("mount", "13.5.79", ["nvJitLink", "nvcc"])
    paths = {name: host.load(name).path for name in names}
    assert os.path.dirname(paths["nvJitLink"]) == f"{root}/lib64"
