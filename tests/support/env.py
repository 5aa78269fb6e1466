"""Runs what `env` prints in a real shell."""

import os
import shutil
import subprocess
from pathlib import Path

from . import real

SCRIPTS = {
    "bash": 'eval "$(cat)"; exec /usr/bin/env -0',
    "zsh": 'eval "$(cat)"; exec /usr/bin/env -0',
    "fish": "cat | source; exec /usr/bin/env -0",
    "powershell": "[Console]::In.ReadToEnd() | Invoke-Expression; /usr/bin/env -0",
}


def evaluated(host, *arguments, shell="bash", **more):
    """The environment of a real shell after it has run what env printed."""
    printed = host.cli("env", "--shell", shell, *arguments, **more).stdout
    assert printed.replace("\n", "").isprintable()
    environ = {
        **host.child_environ(),
        "PATH": host.environ.get("PATH", "/usr/bin:/bin"),
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
    }
    environ["POWERSHELL_UPDATECHECK"] = "Off"
    program = (
        real.conda("powershell=7.6.6") / "bin/pwsh"
        if shell == "powershell"
        else shutil.which(shell)
    )
    command = [program, "-c", SCRIPTS[shell]]
    done = subprocess.run(
        command, input=printed.encode(), env=environ, cwd=host.root, capture_output=True, check=True
    )
    return dict(
        entry.split("=", 1) for entry in os.fsdecode(done.stdout).split("\0") if "=" in entry
    )


def tree_of(host, *arguments):
    return Path(evaluated(host, *arguments)["CUDA_HOME"])


def snapshot(directory):
    return {path: path.lstat().st_mtime_ns for path in directory.rglob("*")}
