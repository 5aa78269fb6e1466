"""show, explain and which."""

import os
import pty
import shlex
import subprocess
import sys

import pytest
from support import programs
from support.host import PROJECT

from cuda_pathfinder._tool.cli.parser import build_parser, parse_arguments


def test_every_report_works_with_no_cuda(host):
    assert host.cli().stdout.startswith("No CUDA toolkit was found\nNo working driver was found\n")
    assert host.json("show")["found"] == []
    assert 'pip install "nvidia-cuda-nvrtc==13.*"' in host.cli("explain", "nvrtc", status=1).stdout
    which = host.cli("which", "nvrtc", status=1)
    assert (which.stdout, which.stderr.splitlines()[0]) == (
        "",
        "cuda-pathfinder: nvrtc was not found",
    )
    assert host.json("show", "cublas", status=1)["missing"][0]["name"] == "cublas"
    assert host.json("which", "nvrtc", status=1)["found"] is None


@pytest.mark.parametrize(
    "arguments", ["shwo", "which", "which nvrct", "show cublsa", "which nvrtc --kind dll", "run"]
)
def test_a_wrong_call_exits_with_2(host, arguments):
    done = host.cli(*arguments.split(), status=2)
    assert done.stderr
    assert "Traceback" not in done.stderr


def test_a_wrong_setting_is_a_plain_message(host):
    host.set(CUDA_PATHFINDER_POLICY="loose")
    assert host.cli(status=1).stderr.startswith(
        "cuda-pathfinder: CUDA_PATHFINDER_POLICY is 'loose'; use one of"
    )
    assert "CUDA_PATHFINDER_POLICY" in host.json("show", status=1)["error"]


def test_explain_gives_the_answer_and_then_each_decision(host):
    host.wheels("12.8.93")
    host.distribution("cuda_bindings", "12.9.11")
    host.ldconfig(host.toolkit("cuda", "13.0.88") / "lib64")
    host.set(CONDA_PREFIX=host.conda("conda", "12.8.93"))
    wheel = "venv/lib/python3/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    noise = (
        "absent",
        "loader path",
        "system-loader  skipped",
        "part of the conda",
    )  # from the Python that runs this
    lines = host.cli("explain", "nvrtc").stdout.replace(f"{host.root}/", "").splitlines()
    assert lines.pop(1).startswith(f"Environment: {sys.prefix} (Python 3.")
    assert [line for line in lines if not any(words in line for words in noise)][:7] == [
        f"nvrtc 12.8.93  {wheel}",
        "",
        "  system-loader  rejected  cuda/lib64/libnvrtc.so.13",
        "                           CUDA 13, but the process uses 12: "
        "cuda-bindings 12.9.11 is installed",
        f"  site-packages  chosen    {wheel}",
        "                           nvidia-cuda-nvrtc-cu12 12.8.93",
        "  CUDA_HOME      skipped   not set: CUDA_HOME, CUDA_PATH, CUDA_ROOT",
    ]
    assert "  conda          shadowed  conda/lib/libnvrtc.so.12" in lines
    assert lines[-1].endswith("places (-v lists them)")
    assert "usr/local/cuda" in host.cli("explain", "nvrtc", "-v").stdout


def test_show_says_which_variable_won(host):
    home, path = host.toolkit("a", "12.9.86"), host.toolkit("b", "13.0.88")
    host.set(CUDA_HOME=home, CUDA_PATH=path)
    assert f"CUDA_HOME ({home}) wins over CUDA_PATH ({path})" in host.cli().stdout
    report = host.cli("--stand-in").stdout
    assert report.startswith("CUDA 13: CUDA_PATH points to it")
    assert (
        "Order: site-packages, conda, system-loader, CUDA_PATH, CUDA_HOME, well-known (stand-in)"
        in report
    )


def test_import_answers_as_that_program_would_be_answered(host):
    host.wheels("13.5.79")
    path = host.toolkit("old", "12.9.86") / "lib64/libcudart.so.12"
    host.write(
        host.site / "app.py",
        f"import ctypes, os; ctypes.CDLL({str(path)!r}); print(1); os.write(1, b'2')",
    )
    assert host.json("show")["cuda_version"] == [13]
    assert host.json("show", "--import", "app")["cuda_version"] == [12]
    assert (
        "cannot import nothing: ModuleNotFoundError"
        in host.cli("--import", "nothing", status=1).stderr
    )


def test_a_file_name_cannot_drive_the_terminal_and_which_gives_its_very_bytes(host):
    root = host.toolkit("evil\x1b[2J\n\udcff", "12.9.86")
    host.set(CUDA_HOME=root)
    for command in "show", "explain nvrtc", "doctor", "doctor --markdown", "env":
        done = host.cli(*command.split(), status=None)
        assert ("evil" in done.stdout + done.stderr) != ("--markdown" in command)
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    assert host.cli("which", "ptxas").stdout == f"{root}/bin/ptxas\n"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_is_for_terminals(host, no_color):
    host.wheels("13.5.79")
    host.set(NO_COLOR=no_color)
    ours, theirs = pty.openpty()
    subprocess.run(
        [host.python, "-m", "cuda_pathfinder", "explain", "nvvm"],
        stdout=theirs,
        env=host.child_environ(),
        check=True,
    )
    assert (b"\x1b[32mchosen" in os.read(ours, 9999)) == (not no_color)
    os.close(ours), os.close(theirs)


def test_show_paths_prints_the_report_and_numbas_entries(host):
    host.wheels("13.5.79")
    output = host.run(PROJECT / "tools/show_paths.py").stdout
    assert output.startswith(host.cli("show").stdout)
    assert ["cudalib_dir", "site-packages", f"{host.site}/nvidia/cu13/lib"] in map(
        str.split, output.splitlines()
    )


def test_nvcc_means_the_program(host):
    root = host.toolkit("usr/local/cuda", "12.9.86")
    host.write(root / "include/fatbinary_section.h", "//")
    assert host.cli("which", "nvcc").stdout == f"{root}/bin/nvcc\n"
    assert host.cli("which", "nvcc", "--kind", "headers").stdout == f"{root}/include\n"


def test_show_notes_what_goes_against_the_setting(host):
    host.wheels("12.9.86", ["nvrtc"])
    host.wheels("13.5.79", ["nvvm"])
    host.set(CUDA_PATHFINDER_CUDA=12)
    assert "but the cuda setting asks for 12" in host.json("show", "nvvm")["notes"][0]


@pytest.mark.parametrize("command", ["show", "doctor"])
def test_an_imported_module_cannot_hold_up_or_garble_a_report(host, command):
    program = (
        "import ctypes, threading; ctypes.CDLL(None).printf(b'hi'); "
        "threading.Timer(999, id).start()"
    )
    host.write(host.site / "app.py", program)
    assert host.json(command, "--import", "app", status=None, timeout=60)["schema"] == 1


def test_the_bare_command_is_short_and_points_to_doctor(host):
    host.wheels("13.5.79")
    host.driver()
    host.write(host.site / "nvidia/cu13/lib/libnvvm.so.4")
    lines = host.cli().stdout.splitlines()
    assert lines[0].startswith("CUDA 13")
    assert "Broken: nvvm" in lines
    assert "doctor" in lines[-2]
    assert len(lines) <= 12 < len(host.cli("show").stdout.splitlines())
    assert host.cli("--json").stdout == host.cli("show", "--json").stdout


def test_each_help_has_examples_that_parse_and_the_exit_codes():
    parser = build_parser()
    for command in parser, *parser._subparsers._group_actions[0].choices.values():
        epilog = command.format_help().partition("examples:\n")[2]
        examples, codes = epilog.split("\n\nexit codes:\n")
        assert [line[2] for line in codes.splitlines()] == ["0", "1", "2"]
        for line in examples.splitlines():
            words = shlex.split(line.partition(" < ")[0], comments=True)[1:]
            assert parse_arguments(words).command == words[0]


def test_explain_recommends_the_hooks_only_where_they_would_supply_the_library(host):
    host.wheels("14.0.1", ["cublas"])
    programs.package(host, "fast", "libcublasLt.so.14")
    assert "only if a driver here could run them" in host.cli("explain", "fast", status=1).stdout
    assert programs.needs(host, "fast", "--stand-in", status=1)["libcublasLt.so.14"] == "unseen"
    host.cli("run", "-c", "import fast", status=1)

    programs.new_driver(host)
    assert "or `enable`, gives it" in host.cli("explain", "fast", status=1).stdout
    assert programs.needs(host, "fast", "--stand-in")["libcublasLt.so.14"] == "served"
    host.cli("run", "-c", "import fast")
