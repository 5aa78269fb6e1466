"""A copy of this package in an environment of its own, as pipx makes one, to examine others."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from .host import PROJECT, write

SITE = f"lib/python3.{sys.version_info[1]}/site-packages"
ISOLATION = (Path(__file__).parent / "isolation/other_environments.py").read_text()


def bare_venv(prefix):
    """A virtual environment with nothing but the standard library."""
    base = os.path.realpath(sys.executable)
    settings = f"home = {os.path.dirname(base)}\ninclude-system-site-packages = false\n"
    write(prefix / "pyvenv.cfg", settings)
    (prefix / SITE).mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/python").symlink_to(base)
    return prefix


def install_us(prefix, version="0.2.0"):
    """Link this package and its dependencies into an environment, and return its .dist-info."""
    site, dependencies = prefix / SITE, Path(sysconfig.get_path("purelib"))
    (site / "cuda_pathfinder").symlink_to(PROJECT / "cuda_pathfinder")
    for name in "packaging", "platformdirs", "tomli":
        if (dependencies / name).exists():
            (site / name).symlink_to(dependencies / name)
    return write(site / f"cuda_pathfinder_kit-{version}.dist-info/METADATA").parent


def snapshot(root):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*")}


class Tool:
    """The command, outside the host's environment, which becomes a real and empty one."""

    def __init__(self, host):
        self.host = host
        host.python = bare_venv(host.prefix) / "bin/python"
        host.site = host.prefix / SITE
        host.path[:] = [sysconfig.get_path("purelib")]  # only for the commands of `host.cli`
        self.prefix = bare_venv(host.root / "tool")
        self.info = install_us(self.prefix)
        self.receipt = write(self.prefix / "pipx_metadata.json", "{}")
        write(self.prefix / SITE / "isolation.py", ISOLATION)

    def environ(self):
        return {**self.host.child_environ(), "PYTHONPATH": ""}

    def run(self, *arguments, status=0, unprivileged=False, **more):
        start = "import isolation, cuda_pathfinder._tool.cli as cli; raise SystemExit(cli.main())"
        command = [self.prefix / "bin/python", "-c", start, *map(str, arguments)]
        if unprivileged and os.geteuid() == 0:  # so that file permissions apply
            command[:0] = shutil.which("setpriv"), "--bounding-set=-dac_override,-dac_read_search"
        more = {"cwd": self.host.root, "env": self.environ(), "timeout": 600, **more}
        done = subprocess.run(command, capture_output=True, text=True, **more)
        assert status is None or done.returncode == status, f"{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **more):
        done = self.run(*arguments, "--json", status=None, **more)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def error(self, *arguments, status=2, **more):
        """The one line that a command fails with."""
        done = self.run(*arguments, status=status, **more)
        (line,) = done.stderr.splitlines()
        assert done.stdout == ""
        return line
