"""What the commands run leaves the user's files alone, and ends when the command does."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support import files
from support.doctor import use_own_python, wheels
from support.host import write
from support.programs import package

from cuda_pathfinder._tool.scratch import Scratch, janitor

# It starts a daemon and a fork, and then hangs in C code that holds the GIL.
HANGS = """
import ctypes, os, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(120)"]
daemon = subprocess.Popen(sleep, start_new_session=True, cwd="/")
if not (fork := os.fork()):
    time.sleep(120)
open({pids!r} + "~", "w").write(f"{{os.getpid()}} {{daemon.pid}} {{fork}}")
os.rename({pids!r} + "~", {pids!r})
while True:
    ctypes.PyDLL(None).sleep(120)
"""


@pytest.fixture
def machine(host):
    use_own_python(host)
    wheels(host, "12.9.86")
    host.use_own_tmp()
    return host


def add_app(host, source):
    package(host, "app", "libcudart.so.12", runpath="$ORIGIN/../nvidia/cuda_runtime/lib")
    write(host.site / "app/__init__.py", source)


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("doctor", signal.SIGKILL),
        ("doctor", signal.SIGHUP),
        ("doctor", signal.SIGINT),
        ("doctor --timeout 4", None),
        ("show --import app", signal.SIGKILL),
        ("show --import app --python PYTHON", signal.SIGTERM),
    ],
)
def test_nothing_outlives_the_command(machine, command, ending, wait_until, is_running):
    pids = machine.root / "pids"
    add_app(machine, HANGS.format(pids=str(pids)))
    words = command.replace("PYTHON", str(machine.python)).split()
    options = {"env": machine.child_environ(), "cwd": machine.root, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([machine.python, "-m", "cuda_pathfinder", *words], **options) as tool:
        wait_until(pids.exists)
        if ending:
            tool.send_signal(ending)
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))
    wait_until(lambda: not os.listdir(machine.root / "tmp"))


def has_memory(pid):
    """Return whether a process can still run code. One that is ending gives up its memory first."""
    with suppress(OSError):
        return "VmSize" in Path(os.sep, "proc", str(pid), "status").read_text()
    return False


@pytest.mark.parametrize("parent", ["wait", "exit"])
def test_a_process_is_ended_even_while_it_replaces_its_program(parent):
    # Each `env` is an exec, during which /proc shows no variables. Many make that longer.
    command = ["sh", "-c", f"{'env ' * 50} sleep 20 & echo $!; {parent}"]
    variables = {"PATH": os.defpath} | {f"FILLER_{number}": "x" for number in range(2000)}
    with Scratch() as scratch:
        for _ in range(100):
            with scratch.start(command, variables, stdout=subprocess.PIPE) as process:
                child = int(process.stdout.readline())
                scratch.kill()
                assert not has_memory(child)


def test_a_stranger_with_no_variables_is_neither_ended_nor_waited_for(wait_until):
    with subprocess.Popen(["sleep", "20"], env={}) as stranger, Scratch() as scratch:
        try:
            wait_until(lambda: not janitor.may_have_variables(stranger.pid))
            janitor.kill_processes(str(scratch.path), 0)
            assert has_memory(stranger.pid)
        finally:
            stranger.kill()


@pytest.mark.parametrize("command", ["doctor", "doctor --import app", "show --import app"])
def test_an_import_reads_the_users_directory_and_changes_nothing_in_it(machine, command):
    source = """
        import ctypes, os, subprocess, sys
        import from_the_python_path
        sys.path.insert(0, "plugins")
        import plugin
        assert open("settings.ini").read() == "mine"
        ctypes.CDLL("libmine.so")
        ctypes.CDLL("./libmine.so")
        open(os.environ["PWD"] + "/settings.ini", "w").close()
        subprocess.run(["helper"], check=True)
        for name in "settings.ini", "logs/train.log", "new.log":
            open(name, "w").close()
        open(PROOF, "w").close()
    """
    add_app(machine, source.replace("PROOF", repr(str(machine.root / "proof"))))
    project = machine.root / "project"
    contents = {
        "src/from_the_python_path.py": "",
        "plugins/plugin.py": "",
        "bin/helper": "#!/bin/sh",
    }
    contents |= {"settings.ini": "mine", "logs/train.log": "mine"}
    for name, text in contents.items():
        write(project / name, text)
    write(project / "libmine.so", files.elf("libmine.so"))
    machine.path.append("src")
    machine.set(PATH="bin", LD_LIBRARY_PATH="/gone:", PYTHONDONTWRITEBYTECODE=1, PWD=project)
    machine.cli(*command.split(), cwd=project, status=None)
    assert (machine.root / "proof").exists()
    assert {name: (project / name).read_text() for name in contents} == contents
    assert not (project / "new.log").exists()


def test_an_import_that_would_empty_a_file_by_its_absolute_path_is_stopped(machine):
    log = write(machine.root / "project/train.log", "mine")
    write(log.with_suffix(".py"), "open(__file__[:-3] + '.log', 'w')")
    report = machine.cli("doctor", "--import", "train", cwd=log.parent).stdout
    assert f"would overwrite {log}" in " ".join(report.split())
    assert log.read_text() == "mine"
