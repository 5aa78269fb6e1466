"""The commands with a stream that is closed or full, and with no home directory."""

import shlex
import subprocess

import pytest

COMMANDS = ["show", "show --json", "show --import os", "which nvrtc", "env", "--help"]


def in_a_shell(host, line):
    """Run a line of bash in which `cli` is the command."""
    cli = f'cli() {{ {shlex.quote(str(host.python))} -m cuda_pathfinder "$@"; }}'
    return subprocess.run(
        ["/bin/bash", "-c", f"{cli}; {line}"],
        env=host.child_environ(),
        cwd=host.root,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_stdout_that_takes_nothing_gives_one_line(host, command, redirection):
    host.toolkit("usr/local/cuda", "13.5.79")
    done = in_a_shell(host, f"cli {command} {redirection}")
    assert done.returncode == 1
    assert done.stderr.startswith("cuda-pathfinder: cannot write to stdout: ")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("command", ["env", "env --wrong", "which cublas", "show --import this"])
@pytest.mark.parametrize("redirection", ["2>&-", "2>&- <&-"])
def test_a_closed_stderr_changes_neither_stdout_nor_the_status(host, command, redirection):
    host.wheels("13.5.79")  # with no nvcc, for which env has a note
    usual = in_a_shell(host, f"cli {command}")
    assert usual.stderr
    done = in_a_shell(host, f"cli {command} {redirection}")
    assert (done.returncode, done.stdout) == (usual.returncode, usual.stdout)


def test_a_full_stderr_does_not_stop_env(host):
    host.wheels("13.5.79")
    done = in_a_shell(host, "cli env 2>/dev/full")
    assert done.returncode == 0
    assert done.stdout.startswith("export CUDA_HOME=")


def test_doctor_needs_no_stderr(host):
    assert in_a_shell(host, "cli doctor --json 2>&-").stdout.startswith("{")


def test_run_passes_closed_streams_on(host):
    program = "import sys; sys.exit(7 if sys.stdout is sys.stderr is None else 1)"
    assert in_a_shell(host, f"cli run -c '{program}' >&- 2>&-").returncode == 7


@pytest.mark.parametrize("arguments", [[], ["--dir", "~/trees"]])
def test_with_no_home_env_asks_for_a_directory(host, arguments):
    host.wheels("13.5.79", ["nvrtc", "nvcc"])
    program = """if True:
        import os, pwd, sys
        del os.environ["HOME"]
        pwd.getpwuid = {}.__getitem__
        from cuda_pathfinder._tool.cli import main
        sys.exit(main())
    """
    done = host.run("-c", program, "env", *arguments, status=1)
    assert done.stderr.startswith("cuda-pathfinder: there is no home directory")
    assert done.stderr.count("\n") == 1
    assert not (host.root / "~").exists()
