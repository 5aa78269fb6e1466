"""The real uvx and pipx run this package, and the user's environment is examined and repaired."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import programs, real
from support.outside import snapshot
from uv import find_uv_bin

pytestmark = pytest.mark.system
UV = Path(find_uv_bin())


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A built wheel and a git URL of the working tree."""
    root = tmp_path_factory.mktemp("sources")
    copy = root / "repository"
    url = real.commit_project(copy)
    real.call(UV, "build", "--wheel", "--out-dir", root / "dist", copy)
    return {"wheel": next(root.glob("dist/*.whl")), "git": url}


def create(kind, prefix):
    """Make an environment of a kind, and return the variable that activates it."""
    if kind == "conda":
        options = "-q", "-y", "-r", real.CACHE / "mamba", "-p", prefix, "-c", "conda-forge"
        real.call("micromamba", "create", *options, "python=3.12", "pip")
        return "CONDA_PREFIX"
    python = real.conda("python=3.8") / "bin/python" if kind == "3.8" else sys.executable
    real.call(UV, "venv", "--python", python, prefix)
    return "VIRTUAL_ENV"


@pytest.mark.parametrize(
    ("runner", "source", "kind"),
    [
        ("uvx", "wheel", "uv"),
        ("uvx", "git", "conda"),
        ("uvx", "git", "3.8"),
        ("pipx", "git", "uv"),
        ("pipx", "wheel", "conda"),
        ("pipx", "wheel", "3.8"),
    ],
)
def test_the_active_environment_is_examined_served_and_repaired(
    host, sources, runner, source, kind
):
    variable, python = create(kind, host.prefix), host.prefix / "bin/python"
    real.uv_pip("--python", python, *(real.CU12[name] for name in ("nvrtc", "nvJitLink", "nvvm")))
    host.site = real.site_of(host.prefix)
    programs.package(host, "app", "libnvrtc.so.12")
    host.distribution(
        "frames", "1.0", requires=['nvidia-nvjitlink-cu12>=99; python_version < "3.9"']
    )
    environ = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    environ |= {
        "PATH": f"{python.parent}:{UV.parent}:/usr/bin:/bin",
        "VIRTUAL_ENV": "",
        "LD_LIBRARY_PATH": "",
        "SHELL": "/bin/bash",
        "CUDA_PATHFINDER_ORDER": "site-packages",
        "PIPX_HOME": str(sources["wheel"].parent / "pipx"),
        variable: str(host.prefix),
    }
    if runner == "uvx":
        start = UV.with_name("uvx"), "-q", "--python", sys.executable, "--from"
    else:
        start = real.venv("pipx") / "bin/pipx", "run", "-q", "--spec"

    def call(*command):
        return subprocess.run(command, env=environ, cwd=host.root, capture_output=True, text=True)

    def kit(*arguments):
        return call(*start, sources[source], "cuda-pathfinder-kit", *arguments)

    before = snapshot(host.prefix)
    done = kit("doctor", "--json")
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert snapshot(host.prefix) == before
    assert report["environment"]["prefix"] == str(host.prefix)
    statuses = {check["id"]: check["status"] for check in report["checks"]}
    assert (statuses["needs:app"], statuses["link:nvrtc"]) == ("problem", "ok")
    assert ("requirements:frames" in statuses) == (kind == "3.8")

    assert "libnvrtc.so.12" in call(python, "-c", "import app").stderr
    assert kit("enable").returncode == 1
    served = kit("run", "python", "-c", "import app")
    assert served.returncode == 0, served.stderr
    assert ("need Python 3.10" in served.stderr) == (kind == "3.8")

    environ[variable] = ""
    assert kit("run", "--python", host.prefix, "printenv", variable).stdout == f"{host.prefix}\n"
    environ[variable] = str(host.prefix)

    shutil.rmtree(host.site / "frames-1.0.dist-info")
    plan = json.loads(kit("doctor", "--json").stdout)["plan"]
    origin = "git+file://" if source == "git" else ".whl"
    assert (origin in "".join(plan)) == (kind != "3.8")
    pasted = call("/bin/bash", "-ec", "\n".join([*plan, "python -c 'import app'"]))
    assert pasted.returncode == 0, f"{plan}\n{pasted.stderr}"


def test_enable_refuses_an_environment_that_lasts_for_one_command(host, sources):
    options = "-q", "--no-project", "--python", sys.executable, "--with", sources["wheel"]
    command = UV, "run", *options, "cuda-pathfinder", "enable"
    done = subprocess.run(command, cwd=host.root, capture_output=True, text=True)
    assert done.returncode == 1
    assert "which uv removes after this command" in done.stderr
