"""`doctor --fix` with the real uv and a local index: what it asks, refuses and puts back."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from support import real
from support.host import write
from support.mirror import Terminal, build_wheel
from support.outside import snapshot
from uv import find_uv_bin

from cuda_pathfinder._tool.cli.fix import _list_harmed

pytestmark = pytest.mark.real
# The stand-ins cannot be loaded, and for another machine nothing is.
ELSEWHERE = "--gpu", "H100"
LINKER = "nvidia_nvjitlink"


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


def list_way_back(output):
    lines = output.rpartition("To go back by hand, run:\n")[2].partition("\n\n")[0]
    return lines.splitlines()


def test_with_no_terminal_it_needs_yes(terminal):
    before = snapshot(terminal.prefix)
    assert "Add --yes" in terminal.doctor("--fix", *ELSEWHERE, status=1)
    assert snapshot(terminal.prefix) == before


@pytest.mark.parametrize(("answer", "version"), [("\n", "13.0.88"), (" Y\n", "13.5.79")])
def test_on_a_terminal_it_asks(terminal, answer, version):
    keyboard, device = pty.openpty()
    os.write(keyboard, answer.encode())
    output = terminal.doctor("--fix", *ELSEWHERE, stdin=device, status=int(answer == "\n"))
    for descriptor in keyboard, device:
        os.close(descriptor)
    assert output.index("uv pip install") < output.index("Run them? [y/N]")
    assert terminal.list_versions()[LINKER] == version


def test_it_tries_tells_the_way_back_installs_and_examines_again(terminal):
    before = terminal.list_versions()
    output = terminal.carry_out("fix", *ELSEWHERE)
    stages = "To fix,", "--dry-run", "To go back by hand", "Installed ", "Examining", "No problems"
    assert sorted(stages, key=output.index) == list(stages)
    assert terminal.list_versions() != before
    assert [line.split(maxsplit=3)[2] for line in list_way_back(output)] == ["install"]
    terminal.paste(list_way_back(output))
    assert terminal.list_versions() == before


def test_a_healthy_environment_needs_no_yes(terminal):
    install(terminal, "nvidia-nvjitlink==13.5.79", "nvidia-cuda-runtime", "nvidia-cuda-cccl")
    assert "--fix will run" not in terminal.doctor("--fix", *ELSEWHERE, status=0)


@pytest.mark.parametrize("flags", [["--yes"], ["--fix", "--json"]])
def test_flags_that_do_not_go_together(host, flags):
    assert flags[-1] in host.cli("doctor", *flags, status=2).stderr


def test_it_stops_if_the_dry_run_fails(terminal, mirror):
    mirror.missing = "/"
    terminal.environ["UV_NO_CACHE"] = "1"
    assert "dry run failed. Nothing was changed" in terminal.carry_out("fix", *ELSEWHERE, status=1)


def publish_a_linker_that_moves_requests(terminal, mirror):
    build_wheel(mirror.root / "simple", "requests", "2.0")
    build_wheel(mirror.root / "simple", "client", "1.0", requires=["requests<2.1"])
    build_wheel(mirror.root / "simple", "nvidia-nvjitlink", "13.5.80", requires=["requests>2.1"])
    terminal.environ["UV_NO_CACHE"] = "1"
    install(terminal, "client")


def test_it_stops_if_the_dry_run_would_break_a_requirement(terminal, mirror):
    publish_a_linker_that_moves_requests(terminal, mirror)
    before, output = terminal.list_versions(), terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert "would install requests 2.32.0, but client 1.0 requires requests<2.1" in output
    assert terminal.list_versions() == before


def test_it_goes_back_for_a_requirement_that_no_dry_run_has_shown(terminal, mirror):
    publish_a_linker_that_moves_requests(terminal, mirror)
    before, quiet = terminal.list_versions(), f'#!/bin/sh\nexec {find_uv_bin()} -q "$@"\n'
    terminal.host.write("bin/uv", quiet)
    output = terminal.carry_out("fix", *ELSEWHERE, status=1)
    assert "client 1.0 requires requests<2.1, which the fix has broken, so" in output
    assert terminal.list_versions() == before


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
    assert bool(_list_harmed({"cupy-cuda12x": before}, {"cupy-cuda13x": after})) == is_harmed


def add_fussy(terminal, mirror):
    """It has no binary, and works only with the old linker."""
    source = b"import importlib.metadata as m\nassert m.version('nvidia-nvjitlink') == '13.0.88'"
    paths = {"fussy/__init__.py": source}
    build_wheel(mirror.root / "simple", "fussy", "1.0", paths, ["nvidia-nvjitlink"])
    install(terminal, "fussy")


def test_it_goes_back_for_a_package_that_only_requires_what_has_changed(terminal, mirror):
    add_fussy(terminal, mirror)
    before, output = terminal.list_versions(), terminal.carry_out("fix", status=1)
    assert "fussy worked before the fix, and not after it, so the environment was put" in output
    assert terminal.list_versions() == before


def test_it_goes_back_for_a_package_that_the_installer_has_removed(terminal, mirror):
    add_fussy(terminal, mirror)
    remove = f"{find_uv_bin()} pip uninstall --python '{terminal.python}' fussy"
    wrap_uv(terminal, f'case "$*" in *13.0.88*) ;; *) {remove} ;; esac')
    before, output = terminal.list_versions(), terminal.carry_out("fix", status=1)
    assert "the installer has removed fussy, so the environment was put back" in output
    assert terminal.list_versions() == before


def test_if_going_back_fails_the_printed_commands_finish_it(terminal, mirror):
    add_fussy(terminal, mirror)
    before = terminal.list_versions()
    wrap_uv(terminal, 'case "$*" in *13.0.88*) exit 1 ;; esac')
    output = terminal.carry_out("fix", status=1)
    assert "going back has failed" in output
    wrap_uv(terminal, "true")
    terminal.paste(list_way_back(output))
    assert terminal.list_versions() == before


def test_after_an_interrupt_the_way_back_is_the_last_word(terminal):
    before = terminal.list_versions()
    wrap_uv(terminal, f'{find_uv_bin()} "$@"; kill -INT $PPID; exit 1')

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    output = terminal.doctor("--fix", "--yes", *ELSEWHERE, status=130, preexec_fn=heed_interrupts)
    assert output.count("To go back by hand") == 2
    wrap_uv(terminal, "true")
    terminal.paste(list_way_back(output))
    assert terminal.list_versions() == before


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
    before = snapshot(real.site_of(terminal.prefix))
    left = terminal.carry_out("fix", *ELSEWHERE, status=1).partition(
        "externally managed Python, so"
    )
    assert "cuda_pathfinder enable" in left[2]
    assert snapshot(real.site_of(terminal.prefix)) == before
