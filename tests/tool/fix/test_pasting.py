"""In each real shell, a command that fails stops its step, and neither the next nor the shell."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from support import real
from support.host import write
from support.index import TORCH, Environment

from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.doctor.driver_fixes import REBOOT
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.installers import Installer

SWAP = Fix("remove", (Wanted("cupy-cuda12x"),)), Fix("install", (Wanted("cupy-cuda13x"),))
# It logs its verb, and fails for the one in $FAILS.
PYTHON = '#!/bin/sh\necho "$3" >> "$LOG"\ntest "$3" != "$FAILS"\n'
# As at a prompt, where zsh knows no comments.
PROMPTS = {
    "bash": ["--norc", "-i"],
    "zsh": ["-f", "-i"],
    "fish": ["--no-config"],
    "pwsh": ["-NoProfile", "-Command", "[Console]::In.ReadToEnd() | Invoke-Expression"],
}


@pytest.mark.parametrize("is_annotated", [False, True])
@pytest.mark.parametrize(
    "shell",
    ["bash", *(pytest.param(name, marks=pytest.mark.system) for name in ("zsh", "fish", "pwsh"))],
)
def test_a_command_that_fails_stops_those_that_depend_on_it(host, shell, is_annotated):
    host.set(SHELL=shell)
    noted = replace(SWAP[1], note="It's a note; python -m pip comment > x `y` $(z) (\npython 1 2 3")
    on_the_host = replace(REBOOT, command=("python", "-m", "pip", "host"), on_the_host=True)
    lines = Installer(host.target()).script(
        [SWAP[0], noted, on_the_host], is_annotated=is_annotated
    )
    pasted = "".join(f"  {line}\n" for line in [*lines, "python -m pip alive"])
    program = (
        real.conda("powershell=7.6.6") / "bin/pwsh" if shell == "pwsh" else shutil.which(shell)
    )
    path = f"{host.write('bin/python', PYTHON).parent}:/usr/bin:/bin"
    for fails, expected in {
        "install": "install alive",
        "uninstall": "install uninstall alive",
        "nothing": "install uninstall alive",
    }.items():
        log = host.write("log")
        environ = {"PATH": path, "HOME": str(host.root), "LOG": str(log), "FAILS": fails}
        environ |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        options = {"env": environ, "cwd": host.root, "start_new_session": True}
        command = [program, *PROMPTS[shell]]
        subprocess.run(command, input=pasted.encode(), capture_output=True, **options)
        assert log.read_text().split() == expected.split()


def test_each_step_says_what_it_changes_and_how_much_it_downloads(host):
    env = Environment(host, (12, 4), (8, 6)).install(f"torch=={TORCH[13]}")
    host.set(CUDA_HOME=host.root / "gone")
    lines = Installer(host.target()).script(env.doctor().plan, is_annotated=True)
    assert [line for line in lines if line.startswith("#")] == [
        "# Unset CUDA_HOME, in this shell only",
        "# Replace torch 2.11.0 by 2.11.0+cu128",
        "# Remove nvidia-nccl-cu13",
        "# That downloads up to about 3.2 GB",
    ]
    assert [line.endswith(" &&") for line in lines[-3:]] == [True, True, False]


def test_a_small_download_is_not_announced(host):
    fix = Fix("install", (Wanted("nvidia-nvjitlink"),))
    assert Installer(host.target()).script([fix], is_annotated=True)[:-1] == [
        "# Install nvidia-nvjitlink"
    ]


@pytest.fixture
def read_only(host, monkeypatch):
    host.write("venv/pyvenv.cfg", "home = /usr/bin\n")
    write(host.site / "pip/__init__.py")

    def allows(self, path, mode):
        return not (mode & os.W_OK and path.startswith(str(host.prefix)))

    monkeypatch.setattr(FileSystem, "allows", allows)
    return Environment(host)


def test_a_read_only_environment_gets_a_variable_in_place_of_enable(read_only):
    env = read_only.install("nvidia-cublas", "nvidia-cuda-runtime", "engine==13.0")
    assert "site-packages is read-only" in describe(env.doctor().findings["needs:engine"])
    assert env.assert_fixed() == [f"export LD_LIBRARY_PATH={env.host.site}/nvidia/cu13/lib"]


def test_a_read_only_environment_is_not_installed_into(read_only):
    assert Installer(read_only.host.target()).script(SWAP[1:]) == [
        "# This environment is read-only. Where it is built, run:",
        '#   python -m pip install "cupy-cuda13x"',
    ]


@pytest.mark.parametrize(
    ("cached", "is_deleted"), [("pkgs/libcublas-12.9.1-h0_0", True), ("pkgs", False)]
)
def test_only_a_packages_own_directory_is_deleted_from_condas_cache(host, cached, is_deleted):
    directory = host.write(f"{cached}/info/index.json").parents[1]
    record = json.dumps({"extracted_package_dir": str(directory)})
    host.write("venv/conda-meta/libcublas-12.9.1-h0_0.json", record)
    fix = Fix("reinstall", (Wanted("libcublas", "=12.9.1"),), "conda")
    (line,) = Installer(host.target()).script([fix])
    assert line.startswith(
        f"rm -rf {directory} && conda install" if is_deleted else "conda install"
    )
