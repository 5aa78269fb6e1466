"""env: the names that a linker asks for, the compiler's parts, and what earlier runs left."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import files
from support.doctor import finding, toolkit
from support.env import evaluated, snapshot, tree_of
from support.host import ALL, JIT, write

NVML_STUB = files.elf("libnvidia-ml.so.1", text=b"is a stub library")


def stubs(directory):
    return [
        write(directory / "stubs/libcuda.so", files.stub_driver()),
        write(directory / "stubs/libnvidia-ml.so", NVML_STUB),
    ]


def driver(host, directory="usr/lib/x86_64-linux-gnu"):
    nvml = host.library(directory, "libnvidia-ml.so.1", "580.95.05")
    return [host.driver(directory=directory), nvml]


def linked(environ):
    """What -lcuda and -lnvidia-ml would take from LIBRARY_PATH, which the loader must not see."""
    for directory in environ["LD_LIBRARY_PATH"].split(":"):
        assert not list(Path(directory).glob("libcuda.so"))
    directory = Path(environ["LIBRARY_PATH"].split(":")[-1])
    paths = [directory / "libcuda.so", directory / "libnvidia-ml.so"]
    return [path.readlink() if path.is_symlink() else path for path in paths]


def test_the_sets_own_stub_then_the_driver_then_any_stub(host):
    host.wheels("13.0.88", ALL)
    assert "stubs" not in evaluated(host)["LIBRARY_PATH"]
    elsewhere = stubs(host.toolkit("usr/local/cuda", "12.9.86") / "lib64")
    assert linked(evaluated(host)) == elsewhere
    real = driver(host)
    assert linked(evaluated(host)) == real
    own = stubs(host.site / "nvidia/cu13/lib")
    assert linked(evaluated(host)) == own
    write(own[0], b"")
    assert linked(evaluated(host)) == [real[0], own[1]]


def test_a_whole_toolkit_with_stubs_needs_no_tree(host):
    own = stubs(host.toolkit("usr/local/cuda", "12.9.86") / "lib64")
    driver(host)
    assert linked(evaluated(host)) == own
    assert not (host.root / "home/.cache").exists()


def test_a_whole_toolkit_without_stubs(host):
    root, real = host.toolkit("usr/local/cuda", "12.9.86"), driver(host)
    after = evaluated(host)
    assert (after["CUDA_HOME"], linked(after)) == (str(root), real)
    assert after["CMAKE_LIBRARY_PATH"] == after["LIBRARY_PATH"].split(":")[-1]
    done = host.cli("env", "--dir", host.write("file"))
    assert str(root) in done.stdout
    assert "the linker will not find libcuda.so" in done.stderr

    for path in real:  # as the driver's own installer leaves it
        path.with_suffix("").symlink_to(path.name)
    host.environ.update(after)
    after = evaluated(host)
    assert "CMAKE_LIBRARY_PATH" not in after
    assert "stubs" not in after["LIBRARY_PATH"]


def test_a_driver_that_the_loader_would_miss(host):
    host.wheels("13.0.88", ALL)
    real = driver(host, "usr/local/nvidia/lib64")
    after = evaluated(host)
    assert linked(after) == real
    assert after["LD_LIBRARY_PATH"] == f"{after['CUDA_HOME']}/lib64:{real[0].parent}"


def test_every_library_has_its_unversioned_name(host):
    host.wheels("13.0.88", ALL)
    for name in (
        "cudnn/lib/libcudnn.so.9",
        "cudnn/lib/libcudnn_ops.so.9",
        "cu13/lib/libnvrtc.alt.so.13",
        "cu13/lib/libnvToolsExt.so.1",
        "libnvcomp/lib64/libnvcomp.so.6",
        "libnvcomp/lib64/libnvcomp_cpu.so.6",
        "nvimgcodec/libnvimgcodec.so.0",
    ):
        write(host.site / "nvidia" / name, files.elf(Path(name).name))
    names = {path.name for path in (tree_of(host) / "lib").glob("*.so*")}
    unversioned = {name for name in names if name.endswith(".so")}
    assert unversioned == {name.partition(".so")[0] + ".so" for name in names - unversioned}
    assert {"libcudnn_ops.so", "libnvrtc.alt.so", "libnvcomp_cpu.so", "libnvToolsExt.so"} < names
    assert "libnvimgcodec.so" not in names


def test_a_standalone_wheel_does_not_break_up_a_whole_toolkit(host):
    root = host.toolkit("usr/local/cuda", "13.0.88")
    write(host.site / "tensorrt_libs/libnvinfer.so.11", files.elf("libnvinfer.so.11"))
    assert tree_of(host) == root


def test_the_advice_for_nvcc_leaves_nothing_to_the_installer(host):
    host.wheels("13.2.86", ["nvrtc"])
    command = host.cli("env").stderr.partition("To install it: ")[2]
    assert re.findall(r'"(nvidia-.*?)"', command) == [
        *(f"nvidia-{name}==13.2.*" for name in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime")),
        "nvidia-cuda-cccl",
    ]


def test_a_compiler_of_several_releases_is_noticed(host):
    host.wheels("13.2.86", set(ALL) - {"nvvm"})
    write(host.site / "nvidia/cu13/nvvm/bin/cicc", files.SCRIPT)
    host.wheels("13.5.79", ["nvvm"])
    note = host.cli("env").stderr.splitlines()[-1]
    assert "(nvidia-cuda-nvcc 13.2, nvidia-nvvm 13.5, nvidia-cuda-runtime 13.2)" in note
    assert '"nvidia-nvvm==13.2.*"' in note
    (host.site / "nvidia_nvvm-13.5.79.dist-info").rename(
        host.site / "nvidia_nvvm-13.2.86.dist-info"
    )
    assert host.cli("env").stderr == ""


def test_a_tree_of_release_0_1_stays_as_it_is(host):
    host.wheels("13.0.88", JIT)
    driver(host)
    old = host.root / "home/.cache/cuda-pathfinder-kit/cuda-13.0-0123456789ab"
    write(old / "version.txt", "CUDA Version 13.0.0\n")
    (old / "lib").mkdir()
    (old / "lib64").symlink_to("lib")
    for name in "libcudart.so", "libcudart.so.13":
        (old / "lib" / name).symlink_to(host.site / "nvidia/cu13/lib/libcudart.so.13")
    os.utime(old, (0, 0))
    before = snapshot(old)
    host.set(CUDA_HOME=old, LD_LIBRARY_PATH=old / "lib64")
    assert host.cli("which", "cudart").stdout == f"{old}/lib64/libcudart.so.13\n"
    assert str(old) not in evaluated(host)["LD_LIBRARY_PATH"]
    assert snapshot(old) == before


@pytest.fixture
def builder(host):
    """Starts an env that stops in the middle of its build, until its stdin is closed."""
    program = """
import sys
from cuda_pathfinder._tool import cli
from cuda_pathfinder._tool.env import tree
def link(*arguments, link=tree._link):
    tree._link = link
    link(*arguments)
    print(flush=True)
    sys.stdin.read()
tree._link = link
sys.exit(cli.main(["env", "--dir", "trees"]))
"""
    started = []

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [host.python, "-c", program]
        started.append(subprocess.Popen(command, env=host.child_environ(), cwd=host.root, **pipes))
        assert started[-1].stdout.readline() == b"\n"
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_a_build_is_disturbed_by_no_other_build_alive_or_killed(host, builder):
    host.wheels("13.0.88", ALL)
    live = builder()
    killed = builder()
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    assert len(list(host.root.glob("trees/.building-*"))) == 2
    before = snapshot(host.site)
    tree = tree_of(host, "--dir", "trees")
    assert str(tree).encode() in live.communicate()[0]
    assert list(host.root.glob("trees/cuda-*")) == [tree]
    assert snapshot(host.site) == before


@pytest.mark.parametrize("name", [".building-k2j4_x9a", ".building-0a0b0c0d-k2j4_x9a"])
def test_a_draft_is_cleared_when_it_is_old(host, name):
    host.wheels("13.0.88", ALL)
    draft = host.write(f"trees/{name}/tree/version.txt").parents[1]
    no_draft = host.write("trees/.building-notes/todo.txt").parent
    tree_of(host, "--dir", "trees")
    assert draft.exists()
    for directory in draft, no_draft:
        os.utime(directory, (time.time() - 4000,) * 2)
    tree_of(host, "--dir", "trees")
    assert (draft.exists(), no_draft.exists()) == (False, True)


@pytest.mark.parametrize(
    ("script", "words"),
    [("echo 'nvcc fatal : no luck'; exit 1", "cannot compile: no luck"), ("read x < fifo", "hung")],
)
def test_doctor_reports_an_nvcc_that_fails_or_hangs(host, script, words):
    root = toolkit(host, "usr/local/cuda", "13.0.88", ALL)
    os.mkfifo(host.root / "fifo")
    write(root / "bin/nvcc", "#!/bin/sh\n" + script.replace("fifo", str(host.root / "fifo")))
    host.set(NVCC_CCBIN="c++")
    assert not finding(host, "compile:nvcc", "warning", words, arguments=["--timeout", "3"]).fix
