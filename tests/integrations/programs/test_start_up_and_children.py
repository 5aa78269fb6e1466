"""Under `run` a Python may start twice, and neither it nor its children can tell."""

import pytest
from support import files
from support.programs import alone, new_driver, package, served

OPEN_CUBLAS = "import opener, _ctypes; _ctypes.dlopen('libcublas.so.14')\n"
SHOW_VARIABLES = "import os; print(sorted(os.environ.items()))"


@pytest.fixture
def host(host):
    """A machine on which each Python under `run` starts again, for the sake of one package."""
    host.use_empty_venv()
    host.use_own_tmp()
    host.set(PATH="/usr/bin:/bin")
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    package(host, "opener", imports=["dlopen"], text=b"\0libcublas.so.14\0")
    return host


def assert_unharmed(host, *arguments, **more):
    """Return what a Python prints, which is the same alone and under `run`."""
    plain = host.run(*arguments, **more)
    under_run = host.cli("run", host.python, *arguments, **more)
    assert (under_run.stdout, under_run.stderr) == (plain.stdout, plain.stderr)
    return plain.stdout


def start_child(*arguments, more=""):
    return f"import os, subprocess, sys; subprocess.run([sys.executable, *{arguments!r}], {more})"


@pytest.mark.parametrize("arguments", [["-"], ["-i", "-q"], ["/dev/stdin"]])
def test_a_program_on_standard_input_is_read_once(host, arguments):
    assert assert_unharmed(host, *arguments, input="print(7)\n") == "7\n"


def test_what_a_pth_file_does_to_the_variables_is_done_once(host):
    (site,) = host.root.glob("env/lib/*/site-packages")
    host.write(site / "count.pth", "import os; os.environ['N'] = os.environ.get('N', '') + '!'")
    program = start_child(
        "-c", "import os; print(os.environ['N'])", more="env=os.environ | {'N': ''}"
    )
    assert "!" in assert_unharmed(host, "-c", program)


def test_a_program_that_runs_site_itself_is_not_started_again(host):
    child = "print('once', flush=True); import site; site.main()"
    assert assert_unharmed(host, "-c", start_child("-S", "-c", child)) == "once\n"


def test_a_subinterpreter_does_not_start_the_program_again(host):
    program = """import os, _testcapi
assert not os.path.exists(mark := f"began-{os.getpid()}")
open(mark, "w").close()
os.environ["CUDA_HOME"] = "new"
print(_testcapi.run_in_subinterp("pass"))"""
    assert assert_unharmed(host, "-c", program) == "0\n"


@pytest.mark.parametrize(
    "setup", ["signal.signal(signal.SIGCHLD, signal.SIG_IGN)", "os.closerange(0, 3)"]
)
def test_a_python_is_helped_whatever_state_it_inherits(host, setup):
    child = OPEN_CUBLAS + "open('done', 'w')"
    program = f"import os, signal, sys; {setup}; os.environ['CUDA_HOME'] = 'new'\n"
    host.cli("run", "-c", f"{program}os.execv(sys.executable, [sys.executable, '-c', {child!r}])")
    assert (host.root / "done").exists()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_workers_of_a_pool_are_helped(host, method, tmp_path_factory):
    host.set(TMPDIR=tmp_path_factory.mktemp("short"))  # a socket's path has at most 107 bytes
    pool = f"multiprocessing.get_context({method!r}).Pool(3)"
    program = f"import multiprocessing, os\nwith {pool} as pool:\n"
    program += f"    print(pool.map(exec, [{OPEN_CUBLAS!r}]), pool.map(os.system, ['true']))"
    assert host.cli("run", "-c", program).stdout == "[None] [0]\n"


def test_an_answer_that_cannot_be_renewed_is_not_used(host):
    host.cli("run", "-c", OPEN_CUBLAS)
    host.write(host.site / "bundler/libs/libcublas.so.14", files.elf("libcublas.so.14"))
    package(host, "bundler", "libcublas.so.14", runpath="$ORIGIN/libs")
    child = "print('LD_LIBRARY_PATH' in open('/proc/self/environ').read())"
    full_disk = f'ulimit -f 0; exec {host.python} -B -c "{child}"'
    assert host.cli("run", "sh", "-c", full_disk).stdout == "False\n"


def test_a_package_beside_the_program_keeps_the_copy_that_it_bundles(host):
    host.site = host.root / "project"
    libraries = host.site / "bundler/libs"
    whole = files.elf("libcublas.so.14", ["libcublasLt.so.14"], runpath="$ORIGIN")
    host.write(libraries / "libcublas.so.14", whole)
    host.write(libraries / "libcublasLt.so.14", files.elf("libcublasLt.so.14"))
    package(host, "bundler", "libcublas.so.14", runpath="$ORIGIN/libs")
    host.site = host.root / "venv/lib/python3/site-packages"
    program = "import sys; sys.path.append('project'); import bundler\n"
    assert served(host, program) == alone(host, program)


@pytest.mark.parametrize("flags", [[], ["-I"], ["-Es"]])
@pytest.mark.parametrize("given", [{}, {"PYTHONPATH": ""}, {"PYTHONPATH": "a:b"}])
def test_a_python_child_sees_the_variables_that_it_was_given(host, given, flags):
    program = start_child(*flags, "-c", SHOW_VARIABLES, more=f"env={given}")
    assert_unharmed(host, "-c", program)


def test_a_child_gets_the_variables_that_putenv_and_unsetenv_have_left(host):
    host.set(TOKEN="made-up")
    host.write("job.sh", '#!/bin/sh\ntrue libcublas.so.14\necho "[$TOKEN] [$ADDED]"')
    program = "import os, subprocess; os.unsetenv('TOKEN'); os.putenv('ADDED', 'yes')\n"
    assert assert_unharmed(host, "-c", f"{program}subprocess.run('./job.sh')") == "[] [yes]\n"


def test_the_functions_that_start_a_program_are_pythons_own(host):
    functions = "os.system, os.execv, os.posix_spawn, subprocess.Popen._execute_child"
    program = f"import os, subprocess; print([hasattr(f, '__wrapped__') for f in ({functions})])"
    assert "True" not in assert_unharmed(host, "-c", program)


def test_planning_runs_no_file_of_the_programs(host):
    package(host, "companion", "libcublas.so.14", requires=["torch>=2"])
    host.write("random.py", "print('it ran')")
    assert host.cli("run", "-c", "pass").stdout == ""
