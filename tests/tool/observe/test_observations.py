"""What is seen of a watched command, a running process and a trial import, with the real loader."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
from support import files
from support.host import PROJECT, write
from support.outside import bare_venv
from support.programs import package

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._tool.observe import loader_log
from cuda_pathfinder._tool.observe.observation import Gap, MissingLibrary
from cuda_pathfinder._tool.observe.running import observe_process
from cuda_pathfinder._tool.observe.watch import watch_command

# No machine has these versions, so the host's own CUDA stays out.
RUNTIME, BLAS = "libcudart.so.77", "libcublas.so.77"
LOAD = f"import ctypes; ctypes.CDLL({RUNTIME!r})"
WATCHER = """
import sys
from cuda_pathfinder._tool.observe.watch import watch_command
print("status", watch_command(sys.argv[1:]).status)
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """An empty environment, and a directory with a runtime on its LD_LIBRARY_PATH."""
    monkeypatch.chdir(tmp_path)
    python = bare_venv(tmp_path / "env") / "bin/python"
    runtime = write(tmp_path / "lib" / RUNTIME, files.elf(RUNTIME))
    environ = {"PATH": f"{python.parent}:{os.defpath}", "LD_LIBRARY_PATH": str(runtime.parent)}

    def watch(code, script="python program.py", **variables):
        write(tmp_path / "program.py", code)
        return watch_command(["bash", "-c", script], environ | variables)

    def start_watcher(code, **options):
        write(tmp_path / "program.py", code)
        command = [sys.executable, "-c", WATCHER, "python", "program.py"]
        return subprocess.Popen(command, env=environ | {"PYTHONPATH": str(PROJECT)}, **options)

    return SimpleNamespace(root=tmp_path, **locals())


def reasons(observation):
    return {library.name: library.why for library in observation.loaded}


def test_who_asked_for_each_library_and_why_that_copy_won(lab):
    blas = write(lab.root / "own" / BLAS, files.elf(BLAS, [RUNTIME]))
    module = write(lab.root / "app/_C.so", files.elf("", [BLAS], runpath="$ORIGIN/../own"))
    seen = lab.watch("import ctypes; ctypes.CDLL('app/_C.so'); ctypes.CDLL('libcufft.so.77')")
    assert [(found.path, found.needed_by, found.why) for found in seen.loaded] == [
        (str(blas), str(module), "RUNPATH"),
        (str(lab.runtime), str(blas), "LD_LIBRARY_PATH"),
    ]
    assert [miss.name for miss in seen.not_found] == ["libcufft.so.77"]
    assert [error.subject for error in seen.errors] == ["libcufft.so.77"]
    assert (seen.status, seen.gaps) == (1, set())
    (python,) = seen.pythons
    assert (python.executable, python.variables) == (str(lab.python), lab.environ)


def test_a_miss_counts_only_if_its_process_loads_no_other_file_of_that_library(lab):
    code = f"""
        import ctypes
        for name in "libcudart.so.78", {RUNTIME!r}, "libcufft.so.77", "libother.so":
            try: ctypes.CDLL(name)
            except OSError: pass
    """
    assert [miss.name for miss in lab.watch(code).not_found] == ["libcufft.so.77"]
    seen = lab.watch(LOAD, "env -u LD_LIBRARY_PATH python program.py; python program.py")
    assert [miss.name for miss in seen.not_found] == [RUNTIME]


def test_a_missing_symbol_is_seen_though_the_program_hides_it(lab):
    write(lab.root / "lib" / BLAS, files.elf(BLAS, [RUNTIME], imports=["cudaNewCall"]))
    code = f"""
        import ctypes
        hasattr(ctypes.CDLL(None), "ncclHarmless")
        try: ctypes.CDLL({BLAS!r})
        except OSError: pass
    """
    seen = lab.watch(code)
    assert seen.errors[0].text == "undefined symbol: cudaNewCall"
    assert "Harmless" not in repr(seen.errors)
    assert set(reasons(seen)) == {BLAS, RUNTIME}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_is_seen(lab, method):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            multiprocessing.get_context({method!r}).Process(target=exec, args=({LOAD!r},)).start()
    """
    seen = lab.watch(code, "true; python program.py; true")
    assert (reasons(seen), seen.gaps) == ({RUNTIME: "LD_LIBRARY_PATH"}, set())


def test_the_commands_files_descriptors_and_variables_are_its_own(lab, capfd):
    code = f"""#!{lab.python}
import os, subprocess, sys
print(sys.stdin.read().strip(), open("/proc/self/comm").read().strip(), os.open(".", 0))
print([name for name in os.environ if "LD_DEBUG" in name], sys.modules["sitecustomize"].OWN)
subprocess.run("exec 3>inner; echo DATA >&3; /bin/true", shell=True, close_fds=False)
os.write(3, b"MORE\\n")
os.closerange(3, 2000)
with open("own", "w") as file:
    {LOAD}; file.write("DATA\\n")
"""
    write(lab.root / "mine/sitecustomize.py", "OWN = print('once', flush=True) or 'kept'")
    script = "exec 3>outer; echo DATA >&3; echo input | ./program.py"
    assert lab.watch(code, script, PYTHONPATH="mine").status == 0
    assert capfd.readouterr().out == "once\ninput program.py 4\n[] kept\n"
    texts = [(lab.root / name).read_text() for name in ("outer", "inner", "own")]
    assert texts == ["DATA\nMORE\n", "DATA\n", "DATA\n"]


@pytest.mark.parametrize("closing", ["os.closerange(3, 2000)", "Daemon().close_all()"])
def test_a_daemon_that_opens_many_files_gets_no_log_in_them(lab, closing):
    code = f"""
        import contextlib, os
        class Daemon:
            close = os.close
            def close_all(self):
                for descriptor in range(3, 2000):
                    with contextlib.suppress(OSError):
                        self.close(descriptor)
        os.dup2(0, 1001)
        {closing}
        assert not os.path.exists("/proc/self/fd/1001")
        os.mkdir("data")
        files = [open(f"data/{{number}}", "w") for number in range(1100)]
        {LOAD}
    """
    seen = lab.watch(code, "ulimit -Sn 2000; python program.py")
    assert (seen.status, list(reasons(seen))) == (0, [RUNTIME])
    assert [path for path in (lab.root / "data").iterdir() if path.read_text()] == []


DESCRIBES_ITSELF = """
import os, resource, signal, sys
own = ("PYTHONPATH", "_CUDA_PATHFINDER_SCRATCH", "_")
print(sorted(item for item in os.environ.items() if item[0] not in own))
print(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.executable, sys.stdout.encoding)
print([line for line in open("/proc/self/status") if line.startswith(("Name", "Umask", "SigIgn"))])
print(signal.pthread_sigmask(0, []), resource.getrlimit(resource.RLIMIT_NOFILE), os.getcwd())
print(sys.stdin.read(), os.read(7, 5), [os.open(".", 0) for _ in range(6)])
"""


@pytest.mark.parametrize("start", ["python program.py '' 'a b'", "python -uO -m program"])
def test_a_program_finds_the_same_under_doctor_as_alone(lab, start):
    write(lab.root / "program.py", DESCRIBES_ITSELF)
    environ = lab.environ | {"PYTHONPATH": str(PROJECT), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(watcher):
        script = f"umask 027; trap '' HUP; echo input | {watcher} {start} 7<program.py"
        return subprocess.run(["bash", "-c", script], env=environ, capture_output=True).stdout

    alone = run("")
    assert alone.endswith(b"[3, 4, 5, 6, 8, 9]\n")
    assert run(f"{sys.executable} -m cuda_pathfinder doctor --").startswith(alone)


@pytest.mark.parametrize(
    "start", ["ulimit -n 64; python", "python <&-", "LD_DEBUG=unused-x python"]
)
def test_a_python_in_tight_circumstances_still_runs(lab, start):
    seen = lab.watch(LOAD, f"{start} program.py")
    assert (seen.status, list(reasons(seen))) == (0, [RUNTIME])


def test_beside_run(lab):
    code = f"{LOAD}; import os; assert os.open('.', 0) == 3"
    script = f"{sys.executable} -m cuda_pathfinder run python program.py"
    seen = lab.watch(code, script, PYTHONPATH=str(PROJECT), HOME=str(lab.root))
    assert (seen.status, reasons(seen)[RUNTIME]) == (0, "LD_LIBRARY_PATH")


def test_a_process_with_no_log_is_sampled_and_that_is_said(lab):
    seen = lab.watch(f"{LOAD}; import time; time.sleep(2)", "python -I program.py")
    assert (reasons(seen), seen.gaps) == ({RUNTIME: "LD_LIBRARY_PATH"}, {Gap.NO_LOADER_LOG})
    assert [python.executable for python in seen.pythons] == [str(lab.python)]
    seen = lab.watch("", f"echo './a.out: {BLAS}: cannot open shared object file' >&2")
    assert (seen.not_found, seen.gaps) == ((MissingLibrary(BLAS),), {Gap.NO_LOADER_LOG})


def test_no_secret_is_recorded(lab):
    seen = lab.watch("", TOKEN="hunter2", CUDA_MIRROR="https://me:hunter2@example.org")
    assert "hunter2" not in repr(seen)


def test_logs_stay_small_and_go_with_their_processes(lab, monkeypatch):
    monkeypatch.setattr(loader_log, "LARGEST_LOG", 1 << 16)
    code = """
        import ctypes, glob, os, subprocess, sys, time
        subprocess.run([sys.executable, "-c", "pass"])
        for _ in range(500):
            try: ctypes.CDLL("libcufft.so.77")
            except OSError: pass
        logs = os.environ["PYTHONPATH"] + "/log.*"
        for _ in range(600):
            time.sleep(0.1)
            if len(found := glob.glob(logs)) == 1 and os.path.getsize(found[0]) <= 1 << 16:
                sys.exit(0)
        sys.exit(1)
    """
    assert lab.watch(code).status == 0


def test_a_command_that_cannot_be_started():
    with pytest.raises(UnknownNameError, match="cannot run /no/such/program"):
        watch_command(["/no/such/program"])


def test_a_background_process_lives_on_and_can_still_print(lab, wait_until):
    lab.watch("", "(until test -e go; do sleep 0.1; done; echo late >&2 && touch done) &")
    (lab.root / "go").touch()
    wait_until((lab.root / "done").exists)


COUNTS_SIGNALS = """
    import signal, time
    received = []
    signal.signal(signal.SIGINT, lambda *_: received.append(1))
    print("ready", flush=True)
    while not received:
        time.sleep(0.05)
    time.sleep(1)
    raise SystemExit(len(received))
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_exactly_once(lab, send):
    options = {"stdout": subprocess.PIPE, "start_new_session": True}
    with lab.start_watcher(COUNTS_SIGNALS, **options) as watcher:
        watcher.stdout.readline()
        send(watcher.pid, signal.SIGINT)
        assert watcher.stdout.read() == b"status 1\n"


def test_the_command_ends_with_a_killed_watcher(lab, wait_until, is_running):
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(120)"
    with lab.start_watcher(code, stdout=subprocess.PIPE) as watcher:
        pid = int(watcher.stdout.readline())
        watcher.kill()
    wait_until(lambda: not is_running(pid))


def test_a_terminal_stays_a_terminal(lab):
    screen, terminal = os.openpty()
    code = "import os; os.write(2, b'%d\\n' % sum(map(os.isatty, range(3))))"
    lab.start_watcher(code, stdin=terminal, stdout=terminal, stderr=terminal).wait()
    os.close(terminal)
    with open(screen, "rb") as output:
        assert output.readline() == b"3\r\n"


def test_two_streams_to_one_file_stay_in_order(lab):
    code = "import os\nfor number in range(500): os.write(1 + number % 2, b'%d ' % number)"
    with lab.start_watcher(code, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as watcher:
        assert watcher.stdout.read().split()[:500] == [b"%d" % number for number in range(500)]


def test_a_running_process_and_a_file_that_was_replaced(lab):
    whole = lab.runtime.rename(lab.runtime.with_name("libcudart.so.13.0.88"))
    whole.with_name("libcudart.so.13").symlink_to(whole.name)
    code = "import ctypes; ctypes.CDLL('libcudart.so.13'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["python", "-c", code], env=lab.environ, **pipes) as job:
        job.stdout.readline()
        before = observe_process(job.pid)
        write(whole, files.elf(RUNTIME))
        after = observe_process(job.pid)
        job.communicate(b"\n")
    assert job.returncode == 0
    assert reasons(before) == {"libcudart.so.13": "LD_LIBRARY_PATH"}
    assert [library.is_replaced for library in before.loaded + after.loaded] == [False, True]
    assert [(python.executable, python.variables) for python in before.pythons] == [
        (str(lab.python), lab.environ)
    ]
    assert (before.status, before.root, before.gaps) == (None, "", {Gap.STARTED_EARLIER})
    with pytest.raises(UnknownNameError, match="not running"):
        observe_process(job.pid)


@pytest.mark.system
def test_a_process_in_another_mount_namespace(lab):
    (lab.root / "inside").mkdir()
    code = f"{LOAD}; print(flush=True); input()"
    script = f'mount --bind lib inside && LD_LIBRARY_PATH=$PWD/inside exec python -c "{code}"'
    command = [shutil.which("unshare"), "-rm", "sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=lab.environ, **pipes) as job:
        job.stdout.readline()
        seen = observe_process(job.pid)
        (library,) = seen.loaded
        assert library.why == "LD_LIBRARY_PATH"
        assert os.path.exists(seen.root + library.path)
        assert not os.path.exists(library.path)
        job.communicate(b"\n")


def test_each_trial_import_has_its_own_observation(host):
    host.torch("12.9")
    host.write("lib/libcudart.so.77", files.elf(RUNTIME))
    host.set(LD_LIBRARY_PATH=host.root / "lib")
    write(host.site / "torch/__init__.py", LOAD)
    for name in "cufft", "curand":
        package(host, name, "libcudart.so.12")
        source = f"import ctypes, torch\ntry: ctypes.CDLL('lib{name}.so.77')\nexcept OSError: pass"
        write(host.site / name / "__init__.py", source)
    script = """
        import json, cuda_pathfinder._tool.cli as cli
        from cuda_pathfinder._tool.observe.runner import Runner
        def wait_for(self, program, original=Runner.wait_for):
            trial = original(self, program)
            if trial:
                libraries = trial.observation.loaded + trial.observation.not_found
                names = [library.name for library in libraries]
                seen[program.name] = [name for name in names if name.endswith(".77")]
            return trial
        seen, Runner.wait_for = {}, wait_for
        cli.main(["doctor"])
        print(json.dumps(seen))
    """
    assert json.loads(host.code(textwrap.dedent(script)).splitlines()[-1]) == {
        "torch": [RUNTIME],
        "cufft": [RUNTIME, "libcufft.so.77"],
        "curand": [RUNTIME, "libcurand.so.77"],
    }
