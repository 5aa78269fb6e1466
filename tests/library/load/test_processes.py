"""What other code has loaded, and a `Library` in another process. The loader is the real one."""

import shutil

import pytest
from support import files, real
from support.races import RACE

SONAME = "libcudart.so.13"


def cudart(host, directory, version, answer):
    return host.library(directory, SONAME, version, functions={"answer": files.returns(answer)})


@pytest.fixture
def host(host):
    host.wheels("13.5.79")
    return host


def test_of_two_loaded_copies_the_first_is_the_answer(host):
    first, second = cudart(host, "a", "13.0.1", 1), cudart(host, "b", "13.0.2", 2)
    assert host.code(f"""
        import ctypes, mmap
        hole = mmap.mmap(-1, 1 << 24)  # so that addresses do not give the order
        ctypes.CDLL({str(first)!r}), hole.close(), ctypes.CDLL({str(second)!r})
        print(cp.load("cudart").cdll.answer())
    """) == "1"  # fmt: skip


@pytest.mark.system
def test_loaded_copies_are_known_without_proc(host):
    path = cudart(host, "a", "13.0.1", 1)
    program = f"import ctypes, cuda_pathfinder as cp; ctypes.CDLL({str(path)!r}); "
    program += "print(cp.load('cudart').version, cp.load('nvrtc').version)"
    host.set(PATH="/usr/bin:/bin")
    script = 'mount -t tmpfs none /proc && exec "$@"'
    command = shutil.which("unshare"), "-rm", "sh", "-c", script, "sh", host.python, "-c", program
    assert real.call(*command, env=host.child_environ(), cwd=host.root) == "13.0.1 13.5.79\n"


@pytest.mark.parametrize(
    ("name", "variable"), [(f"./{SONAME}", ""), (SONAME, "."), (SONAME, "/gone:")]
)
def test_a_copy_that_was_loaded_by_a_relative_name_in_another_directory(host, name, variable):
    path = cudart(host, "a", "13.0.1", 1)
    cudart(host, "b", "13.0.2", 2)
    host.set(LD_LIBRARY_PATH=variable)
    assert host.code(f"""
        import ctypes, os
        os.chdir("a"), ctypes.CDLL({name!r}), os.chdir("../b")
        library = cp.load("cudart")
        print(library.path, library.version, library.cdll.answer())
    """, cwd=host.root) == f"{path.resolve()} 13.0.1 1"  # fmt: skip


def test_a_replaced_file_does_not_lend_its_version_to_the_loaded_one(host):
    path = host.site / "nvidia/cu13/lib" / SONAME
    upgrade = cudart(host, "new", "13.6.1", 2).resolve()
    assert host.code(f"""
        import ctypes, os
        ctypes.CDLL({str(path)!r}), os.replace({str(upgrade)!r}, {str(path)!r})
        library = cp.load("cudart")
        print(library.version, library.cuda_version, library.optional_symbol("answer"))
    """) == "None (13,) None"  # fmt: skip


def test_a_dependency_that_was_loaded_by_its_development_link_is_not_missing(host):
    link = host.write("private/libq.so", files.elf("libq.so.1"))
    host.library("usr/lib", "libnccl.so.2", "2.28.1", needed=["libq.so.1"])
    program = f"import ctypes; ctypes.CDLL({str(link)!r}); print(cp.load('nccl').version)"
    assert host.code(program) == "2.28.1"


def in_a_spawned_worker(host, before_start):
    script = host.write("program.py", f"""
        import multiprocessing, os, cuda_pathfinder as cp
        def work(library):
            print(library.version, library.cdll.answer(), library is cp.load("cudart"))
        if __name__ == "__main__":
            cp.configure(pins={{"cudart": "a"}})
            library = cp.load("cudart")
            {before_start}
            worker = multiprocessing.get_context("spawn").Process(target=work, args=[library])
            worker.start(), worker.join()
    """)  # fmt: skip
    return host.run(script)


def test_a_spawned_worker_loads_the_very_file(host):
    cudart(host, "a", "13.0.1", 1)
    assert in_a_spawned_worker(host, "").stdout == "13.0.1 1 True\n"


def test_or_if_that_is_gone_one_of_its_soname(host):
    cudart(host, "a", "13.0.1", 1)
    host.set(LD_LIBRARY_PATH=cudart(host, "b", "13.5.80", 2).parent)
    host.wheels("12.9.86")
    host.torch("12.9")
    done = in_a_spawned_worker(host, "os.remove(library.path)")
    assert done.stdout == "13.5.80 2 True\n"


def test_or_else_it_raises(host):
    cudart(host, "a", "13.0.1", 1)
    shutil.rmtree(host.site / "nvidia")
    done = in_a_spawned_worker(host, "os.remove(library.path)")
    assert f"NotFoundError: {SONAME} was not found" in done.stderr


def test_a_copy_in_the_same_process_is_the_same_library(host):
    program = "import copy; library = cp.load('nvvm'); print(copy.deepcopy(library) is library)"
    assert host.code(program) == "True"


def test_a_child_forked_during_the_first_use_of_cdll_can_use_it(host):
    use = "import cuda_pathfinder as cp; cp.load('nvrtc').cdll"
    fork = f"""if True:
        import os, signal
        if not os.fork():
            signal.alarm(20)
            {use}
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """
    host.run("-c", f"{RACE}\nrace({use!r}, '<module>', 'ctypes', {fork!r})")
