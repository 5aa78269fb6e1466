"""The promises of a load, in a real process with the real loader."""

import pickle

import pytest
from support import files

import cuda_pathfinder


@pytest.fixture
def host(host):
    host.wheels("13.5.79")
    return host


def test_many_threads_cause_one_search_and_one_load(host):
    assert host.code("""
        import sys, threading
        finder, calls = cp._process.finder(), []
        for holder, name in (finder, "resolver"), (finder.state.loader, "open"):
            counted = lambda *a, f=getattr(holder, name), n=name, **k: (
                calls.append(n) or f(*a, **k)
            )
            setattr(holder, name, counted)
        sys.setswitchinterval(1e-6)
        barrier, handles = threading.Barrier(32), []
        def ask(name):
            barrier.wait()
            handles.append(cp.load_nvidia_dynamic_library(name))
        threads = [threading.Thread(target=ask, args=[name]) for name in ["nvvm", "NVVM"] * 16]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(calls, len(handles), len(set(handles)), type(handles[0]))
    """) == "['resolver', 'open'] 32 1 <class 'int'>"  # fmt: skip


def test_a_child_that_is_forked_during_a_load_can_load(host):
    assert host.code("""
        import os, signal, threading, time
        finder, inside = cp._process.finder(), threading.Event()
        search = finder.resolver
        def slow(*arguments):
            finder.resolver = search
            inside.set(), time.sleep(0.5)
            return search(*arguments)
        finder.resolver = slow
        threading.Thread(target=cp.load, args=["nvvm"]).start()
        inside.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(7 if cp.load("nvvm").handle else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """) == "7"  # fmt: skip


def test_a_miss_is_not_remembered(host):
    host.toolkit("home", "13.5.79", ["cublas"])
    host.wheels("13.5.79", ["cusparse"], "later")
    assert host.code("""
        import os, sys
        print(cp.load_optional("cublas"), cp.load_optional("cusparse"))
        os.environ["CUDA_HOME"] = "home"
        sys.path.append("later")
        print(cp.load("cublas").found_via, cp.load("cusparse").found_via)
    """).split() == ["None", "None", "CUDA_HOME", "site-packages"]  # fmt: skip


def test_the_handle_outlives_dlclose_and_the_file(host):
    host.library("usr/lib", "libnvjpeg.so.13", "13.0.1", functions={"seven": files.returns(7)})
    assert host.code("""
        import _ctypes, os
        library = cp.load("nvjpeg")
        _ctypes.dlclose(library.handle)
        os.remove(os.path.realpath(library.path))
        seven = cp.load("nvjpeg").cdll.seven()
        print(seven, cp.load_nvidia_dynamic_library("nvjpeg") == library.handle)
    """) == "7 True"  # fmt: skip


def test_a_copy_that_other_code_loaded_is_used_even_after_an_upgrade_replaced_it(host):
    path = host.library(
        "old", "libcudart.so.13", "13.0.96", functions={"seven": files.returns(7)}
    ).resolve()
    assert host.code(f"""
        import ctypes, os
        ctypes.CDLL({str(path)!r}), os.remove({str(path)!r})
        print(cp.load("cudart").found_via, cp.load("cudart").cdll.seven())
    """) == "already-loaded 7"  # fmt: skip


def test_a_load_starts_no_process_writes_nothing_and_leaves_the_driver_asleep(host):
    host.wheels("12.9.86")
    host.write(
        "usr/lib/libcuda.so.1", files.driver(12080, cuInit=files.CRASH)
    )  # only it can tell its version
    assert host.code("""
        import os, sys
        events = []
        def watch(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            reads = event in ("os.listdir", "os.scandir")
            if writes or (event.startswith(("os.", "subprocess.", "socket.")) and not reads):
                events.append((event, arguments))
        sys.dont_write_bytecode = True
        sys.addaudithook(watch)
        releases = [cp.load(name).cuda_version for name in ("nvrtc", "nvJitLink", "cuda")]
        print(releases, cp.driver_info(), events)
    """) == (
        "[(12, 9), (12, 9), None] "
        "DriverInfo(version=None, cuda_version=(12, 8), source='driver') []"
    )  # fmt: skip


def test_finding_and_reporting_load_no_toolkit_library(host):
    assert host.code("""
        from cuda_pathfinder._tool.cli import main
        cp.find_nvidia_dynamic_library("nvrtc"), cp.get_cuda_paths()
        for arguments in ["show", "--all"], ["explain", "nvvm"], ["which", "nvJitLink"]:
            main(arguments)
        print("nvidia/cu13" in open("/proc/self/maps").read())
    """).endswith("\nFalse")  # fmt: skip


def test_a_load_needs_neither_a_current_directory_nor_sys_executable(host):
    assert host.code("""
        import os, sys
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        sys.executable = None
        print(cp.load("nvrtc").version)
    """) == "13.5.79"  # fmt: skip


def test_get_cuda_paths_has_numbas_shape(host):
    tree = host.site / "nvidia/cu13"
    (tree / "lib/libcudadevrt.a").unlink()
    assert eval(
        host.code(
            "print({key: (entry.by, entry.info) for key, entry in cp.get_cuda_paths().items()})"
        )
    ) == {
        "nvvm": ("site-packages", f"{tree}/lib/libnvvm.so.4"),
        "nvrtc": ("site-packages", f"{tree}/lib/libnvrtc.so.13"),
        "libdevice": ("site-packages", f"{tree}/nvvm/libdevice/libdevice.10.bc"),
        "cudalib_dir": ("site-packages", f"{tree}/lib"),
        "static_cudalib_dir": ("<unknown>", None),
        "include_dir": ("site-packages", f"{tree}/include"),
    }


def test_steps_go_to_the_logger_and_on_request_to_stderr(host):
    line = (
        f"nvvm: site-packages: chosen: {host.site}/nvidia/cu13/lib/libnvvm.so.4: "
        "nvidia-nvvm 13.5.79"
    )
    program = "import cuda_pathfinder; cuda_pathfinder.load('nvvm')"
    assert host.run("-c", program).stderr == ""
    logged = host.run("-c", f"import logging; logging.basicConfig(level='DEBUG'); {program}").stderr
    assert f"DEBUG:cuda_pathfinder:{line}\n" in logged
    host.set(CUDA_PATHFINDER_DEBUG=1)
    assert f"cuda_pathfinder: {line}\n" in host.run("-c", program).stderr


def test_errors_and_results_pickle(host):
    with pytest.raises(cuda_pathfinder.NotFoundError) as caught:
        host.load("cublas")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.trace) == (
        caught.type,
        str(caught.value),
        caught.value.trace,
    )
    assert pickle.loads(pickle.dumps(host.explain("nvrtc"))) == host.explain("nvrtc")


def test_forks_do_not_deadlock_with_logging_or_inherit_half_an_import(host):
    done = host.run("-Wignore", "-c", """if True:
        import cuda_pathfinder as cp, logging, os, packaging.specifiers, signal, threading
        hash(packaging.specifiers.SpecifierSet(">=1"))  # which ends its import, from 3.15 on
        signal.alarm(60)
        logging.basicConfig(level="DEBUG", filename=os.devnull)
        def ask():
            while True:
                cp.find("nvrtc", version=">=12"), cp.load_optional("cudla")
                cp.explain("nvvm"), cp.driver_info()
        threading.Thread(target=ask, daemon=True).start()
        for _ in range(40):
            if not os.fork():
                signal.alarm(20)
                os._exit(cp.find("nvrtc", version=">=12").version != "13.5.79")
            assert os.wait()[1] == 0
        os._exit(0)
    """)  # fmt: skip
    assert done.stderr == ""


def test_a_fork_during_the_import_of_packaging_does_not_hang_the_parent(host):
    assert host.code("""
        import logging, os, signal, threading
        signal.alarm(60)
        thread = threading.Thread(target=cp.find, args=["nvrtc"], kwargs={"version": ">=12"})
        thread.start()
        while thread.is_alive():
            os.fork() or os._exit(0)
            os.wait()
        print("done")
    """) == "done"  # fmt: skip


def test_a_replaced_file_with_a_bare_name_is_still_the_one_that_is_used(host):
    path = host.write(
        "old/libnvvm.so", files.elf("libnvvm.so.4", functions={"seven": files.returns(7)})
    )
    host.set(LD_LIBRARY_PATH=host.write("other/libnvvm.so", files.elf("libnvvm.so.4")).parent)
    program = (
        f"import ctypes, os; ctypes.CDLL({str(path)!r}); os.remove({str(path)!r}); "
        "print(cp.load('nvvm').cdll.seven())"
    )
    assert host.code(program) == "7"
