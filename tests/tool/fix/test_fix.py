"""`doctor --fix` with the real uv and a local index: what it asks, refuses and undoes."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest
from support import real
from support.host import PROJECT, write
from support.mirror import START, Terminal, build_wheel, read_files
from uv import find_uv_bin

from cuda_pathfinder._tool.fix.harm import list_newly_broken
from cuda_pathfinder._tool.scratch import janitor

pytestmark = pytest.mark.real
# The stand-ins cannot be loaded, and for another machine nothing is.
ELSEWHERE = "--gpu", "H100"
LINKER = "nvidia_nvjitlink"
AS_IT_WAS = "the environment was put back as it was"


@pytest.fixture
def terminal(host, mirror):
    """Its linker is too old for its nvrtc, and the plan is to install a newer one."""
    terminal = Terminal(host, find_uv_bin(), mirror=mirror)
    terminal.run("uv", "venv", "--python", sys.executable, terminal.prefix)
    install(terminal, "nvidia-cuda-nvrtc==13.5.79", "nvidia-nvjitlink==13.0.88")
    return terminal


def install(terminal, *requirements):
    terminal.run("uv", "pip", "install", "--python", terminal.python, *requirements)


def wrap_uv(terminal, script):
    """Run some lines of sh before each call of uv that is no dry run."""
    lines = f'case "$*" in *--dry-run*) ;; *) {script} ;; esac\nexec {find_uv_bin()} "$@"\n'
    terminal.host.write("bin/uv", f"#!/bin/sh\n{lines}")


def test_with_no_terminal_it_needs_yes(terminal):
    before = read_files(terminal.prefix)
    assert "Add --yes" in terminal.doctor("--fix", *ELSEWHERE, status=1)
    assert read_files(terminal.prefix) == before


@pytest.mark.parametrize(("answer", "version"), [("\n", "13.0.88"), (" Y\n", "13.5.79")])
def test_on_a_terminal_it_asks(terminal, answer, version):
    keyboard, device = pty.openpty()
    os.write(keyboard, answer.encode())
    output = terminal.doctor("--fix", *ELSEWHERE, stdin=device, status=int(answer == "\n"))
    for descriptor in keyboard, device:
        os.close(descriptor)
    assert output.index("uv pip install") < output.index("Run them? [y/N]")
    assert terminal.list_versions()[LINKER] == version


def test_it_saves_tries_installs_examines_again_and_leaves_nothing_behind(terminal):
    output = terminal.carry_out("fix", *ELSEWHERE)
    stages = "To fix,", "files are saved", "--dry-run", "Installed ", "Examining", "No problems"
    assert sorted(stages, key=output.index) == list(stages)
    assert terminal.list_versions()[LINKER] == "13.5.79"
    assert not list(terminal.host.root.rglob(".cuda-pathfinder-fix*"))


def test_a_healthy_environment_needs_no_yes(terminal):
    install(terminal, "nvidia-nvjitlink==13.5.79", "nvidia-cuda-runtime", "nvidia-cuda-cccl")
    assert "--fix will run" not in terminal.doctor("--fix", *ELSEWHERE, status=0)


@pytest.mark.parametrize("flags", [["--yes"], ["--fix", "--json"]])
def test_flags_that_do_not_go_together(host, flags):
    assert flags[-1] in host.cli("doctor", *flags, status=2).stderr


def test_it_stops_if_the_dry_run_fails(terminal, mirror):
    mirror.missing = "/"
    terminal.environ["UV_NO_CACHE"] = "1"
    output = terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert output.count("\n$ ") == 1
    assert AS_IT_WAS in output


def publish_a_linker_that_moves_requests(terminal, mirror):
    build_wheel(mirror.root / "simple", "requests", "2.0")
    build_wheel(mirror.root / "simple", "client", "1.0", requires=["requests<2.1"])
    build_wheel(mirror.root / "simple", "nvidia-nvjitlink", "13.5.80", requires=["requests>2.1"])
    terminal.environ["UV_NO_CACHE"] = "1"
    install(terminal, "client")


def test_it_goes_back_for_a_broken_requirement(terminal, mirror):
    publish_a_linker_that_moves_requests(terminal, mirror)
    before, output = read_files(terminal.prefix), terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert "client 1.0 requires requests<2.1, which the fix has broken" in output
    assert read_files(terminal.prefix) == before


@pytest.mark.parametrize(
    ("before", "after", "is_harmed"),
    [
        ({"kernels:cupy-cuda12x"}, {"import:cupy-cuda13x"}, True),
        ({"import:cupy-cuda12x"}, {"import:cupy-cuda13x"}, False),
        (set(), {"needs:cupy-cuda13x"}, True),
        (set(), {"gpu"}, False),
    ],
)
def test_a_package_is_compared_with_its_earlier_build(before, after, is_harmed):
    broken = list_newly_broken({"cupy-cuda12x": before}, {"cupy-cuda13x": after}, ["gpu"])
    assert bool(broken) == is_harmed


def add_fussy(terminal, mirror):
    """It has no binary, and works only with the old linker."""
    source = b"import importlib.metadata as m\nassert m.version('nvidia-nvjitlink') == '13.0.88'"
    paths = {"fussy/__init__.py": source}
    build_wheel(mirror.root / "simple", "fussy", "1.0", paths, ["nvidia-nvjitlink"])
    install(terminal, "fussy")


def test_it_goes_back_for_a_package_that_only_requires_what_has_changed(terminal, mirror):
    add_fussy(terminal, mirror)
    before, output = read_files(terminal.prefix), terminal.carry_out("fix", status=1)
    assert "fussy worked before the fix, and not after it" in output
    assert read_files(terminal.prefix) == before


def test_it_goes_back_for_harm_that_a_later_round_does(terminal, mirror):
    has = "import importlib.metadata as m\nhas = lambda name: any(m.distributions(name=name))\n"
    paths = {"shy/__init__.py": f"{has}assert not has('nvidia-cublas')".encode()}
    build_wheel(mirror.root / "simple", "shy", "1.0", paths, ["nvidia-cublas"])
    install(terminal, "--no-deps", "shy")
    needs = "('nvidia-cuda-runtime', 'cudart'), ('nvidia-cublas', 'cublas')"
    lack = "exit(f'OSError: lib{name}.so.13: cannot open shared object file')"
    code = f"{has}for wheel, name in {needs}: has(wheel) or {lack}"
    before = read_files(terminal.prefix)
    output = terminal.carry_out("fix", "--", terminal.python, "-B", "-c", code, status=1)
    assert output.count("Running the command again") == 2
    assert "shy worked before the fix, and not after it" in output
    assert read_files(terminal.prefix) == before


def test_it_goes_back_for_a_package_that_the_installer_has_removed(terminal, mirror):
    add_fussy(terminal, mirror)
    remove = f"{find_uv_bin()} pip uninstall --python '{terminal.python}' fussy"
    wrap_uv(terminal, remove)
    before, output = read_files(terminal.prefix), terminal.carry_out("fix", status=1)
    assert "the installer has removed fussy" in output
    assert read_files(terminal.prefix) == before


def heed_signals():
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_stops_the_installer_and_undoes_the_fix(terminal, name, is_running):
    before = read_files(terminal.prefix)
    # The installer's child lingers, and holds the pipe open until it is killed.
    wrap_uv(terminal, f'{find_uv_bin()} "$@"; sleep 600 & echo $! >pid; kill -{name} $PPID; wait')
    status = 128 + getattr(signal, f"SIG{name}")
    output = terminal.doctor("--fix", "--yes", *ELSEWHERE, status=status, preexec_fn=heed_signals)
    assert output.endswith(f"{AS_IT_WAS}\n")
    assert read_files(terminal.prefix) == before
    assert not is_running(read_pid(terminal))


def read_pid(terminal):
    return int((terminal.cwd / "pid").read_text())


def test_the_installer_ends_with_a_fix_that_is_killed(terminal, wait_until, is_running):
    wrap_uv(terminal, "echo $$ >pid; kill -KILL $PPID; exec sleep 600")
    terminal.carry_out("fix", *ELSEWHERE, status=-signal.SIGKILL)
    wait_until(lambda: not is_running(read_pid(terminal)))


def test_after_kill_9_doctor_says_so_and_the_next_fix_restores_first(
    terminal, wait_until, is_running
):
    before = read_files(terminal.prefix)
    # Without this variable the installer lives on, as it does if the janitor is killed too.
    linger = f"exec env -u {janitor.MARKER} sh -c 'kill -KILL $PPID; exec sleep 600'"
    wrap_uv(terminal, f'{find_uv_bin()} "$@"; echo $$ >pid; {linger}')
    terminal.carry_out("fix", *ELSEWHERE, status=-signal.SIGKILL)
    try:  # Nothing is restored under it.
        assert "`doctor --fix` is running" in terminal.carry_out("fix", *ELSEWHERE, status=1)
    finally:
        os.kill(read_pid(terminal), signal.SIGKILL)
    wait_until(lambda: not is_running(read_pid(terminal)))
    assert "[unfinished-fix]" in terminal.doctor(*ELSEWHERE, status=1)
    assert "Add --yes" in terminal.doctor("--fix", *ELSEWHERE, status=1)
    assert terminal.list_versions()[LINKER] == "13.5.79"

    wrap_uv(terminal, "exit 1")
    assert terminal.carry_out("fix", *ELSEWHERE, status=1).count(AS_IT_WAS) == 2
    assert read_files(terminal.prefix) == before


def test_any_python_can_undo_a_fix_that_has_destroyed_the_environments_own(terminal):
    before = read_files(terminal.prefix)
    wrap_uv(terminal, f"rm -r '{terminal.prefix}/bin'; kill -KILL $PPID; exit")
    output = terminal.carry_out("fix", *ELSEWHERE, status=-signal.SIGKILL)
    _, store = shlex.split(output.partition("undo it with:")[2].splitlines()[0])
    assert AS_IT_WAS in real.call(sys.executable, "-S", store, env={})
    assert read_files(terminal.prefix) == before


def test_a_second_fix_is_refused_while_the_first_one_runs(terminal):
    second = shlex.join(map(str, terminal.spell_doctor("--fix", "--yes", *ELSEWHERE)))
    write(terminal.cwd / "second", second)
    wrap_uv(terminal, "sh second >second.log 2>&1")
    terminal.carry_out("fix", *ELSEWHERE)
    assert "another `doctor --fix` is running" in (terminal.cwd / "second.log").read_text()


def test_it_stops_rather_than_replace_a_local_install(terminal, mirror):
    build_wheel(terminal.cwd, "requests", "2.0")
    install(terminal, *terminal.cwd.glob("requests/*.whl"))
    build_wheel(mirror.root / "simple", "nvidia-nvjitlink", "13.5.80", requires=["requests>2.1"])
    terminal.environ["UV_NO_CACHE"] = "1"
    before, output = read_files(terminal.prefix), terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert "would replace your editable, local or URL install of requests" in output
    assert read_files(terminal.prefix) == before


def test_it_goes_back_if_an_install_by_setup_py_develop_is_gone(terminal):
    link = write(real.site_of(terminal.prefix) / "My_Lib.egg-link", "/checkout\n.")
    wrap_uv(terminal, f"rm '{link}'")
    before, output = read_files(terminal.prefix), terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert "the installer has removed my-lib" in output
    assert read_files(terminal.prefix) == before


def test_a_secret_in_the_installers_output_is_hidden(terminal):
    wrap_uv(terminal, "echo GET https://me:s3cret@index.test/a.whl?token=s3cret; exit 1")
    output = terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert "GET https://****@index.test/a.whl?****" in output
    assert "s3cret" not in output


def test_a_plan_that_changes_nothing_is_not_run_for_ever(terminal):
    wrap_uv(terminal, "exit 0")
    assert terminal.carry_out("fix", *ELSEWHERE, status=1).count("Examining again") == 1


def test_root_and_the_shell_are_left_to_the_user(terminal):
    host = terminal.host
    host.write("bin/sudo", f"#!/bin/sh\ntouch {host.root}/ran\n")
    host.library("opt/dnn", "libcudnn.so.9", "9.14.0")
    host.write("etc/ld.so.conf", "/opt/dnn\n")
    host.ldconfig()
    terminal.environ |= {"CUDA_HOME": str(host.root / "gone"), "HOME": str(host.root / "home")}
    left = terminal.carry_out("fix", *ELSEWHERE).partition("left to you:\n")[2].splitlines()
    assert left == ["  unset CUDA_HOME", "  # This needs root:", "  sudo ldconfig"]
    assert terminal.list_versions()[LINKER] == "13.5.79"
    assert not (host.root / "ran").exists()
    assert not (host.root / "home").exists()


def test_text_from_outside_reaches_no_shell(host, mirror):
    terminal = Terminal(host, find_uv_bin(), mirror=mirror)
    terminal.prefix = host.root / "a $(touch x) `touch y` env"
    terminal.run("uv", "venv", "--python", sys.executable, terminal.prefix)
    install(terminal, "nvidia-cuda-nvrtc==13.5.79", "nvidia-nvjitlink==13.0.88")
    terminal.carry_out("fix", *ELSEWHERE)
    assert terminal.list_versions()[LINKER] == "13.5.79"
    assert not list(host.root.glob("[xy]"))


@pytest.mark.system
def test_an_externally_managed_python_is_not_touched(host, mirror):
    terminal = Terminal(host, mirror=mirror)
    real.new_conda(terminal.prefix, "python=3.11")
    terminal.run(terminal.python, "-m", "pip", "install", "engine==13.0", "nvidia-cublas")
    subprocess.run(["rm", "-r", terminal.prefix / "conda-meta"], check=True)
    write(terminal.prefix / "lib/python3.11/EXTERNALLY-MANAGED")
    terminal.environ["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
    before = read_files(real.site_of(terminal.prefix))
    left = terminal.carry_out("fix", *ELSEWHERE, status=1).partition(
        "externally managed Python, so"
    )
    assert "cuda_pathfinder enable" in left[2]
    assert read_files(real.site_of(terminal.prefix)) == before


def test_a_copy_that_came_from_a_signed_url_is_installed_without_naming_it(host, mirror):
    terminal = Terminal(host, find_uv_bin(), mirror=mirror)
    for name in "packaging", "platformdirs", "tomli":
        build_wheel(mirror.root / "simple", name, "99")
    ours = real.new_venv(host.root / "tool", PROJECT)
    (record,) = real.site_of(ours).glob("cuda_pathfinder_kit-*/direct_url.json")
    record.unlink()
    write(record, json.dumps({"url": f"{mirror.url}/kit.whl?token=s3cret", "archive_info": {}}))
    terminal.run("uv", "venv", "--python", sys.executable, terminal.prefix)
    install(terminal, "engine==13.0", "nvidia-cublas")
    terminal.environ |= {"PYTHONPATH": "", "XDG_CACHE_HOME": str(host.root / "cache")}
    doctor = [ours / "bin/python", "-c", START, "doctor", "--python", terminal.python, *ELSEWHERE]
    options = {"env": terminal.environ, "cwd": host.root, "capture_output": True, "text": True}
    report = subprocess.run([*doctor, "--json"], **options).stdout
    assert "s3cret" not in report
    terminal.paste(json.loads(report)["plan"])
    assert "already enabled" in terminal.run(terminal.python, "-m", "cuda_pathfinder", "enable")
    site = real.site_of(terminal.prefix)
    assert not [path for path in site.glob("*-info/*.json") if "s3cret" in path.read_text()]
