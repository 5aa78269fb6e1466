"""What each package does on the tests' real machines. They were chosen for being hard."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from support import cases
from support.host import PROJECT, Host

# NVIDIA's package has no other root than the real one, so both run where the case's loader
# cache is the real one.
ENTER = (
    'mount --bind "$0" /etc/ld.so.cache; '
    'for each in /usr/local/cuda*/; do mount -t tmpfs none "$each"; done; "$@"'
)


def outcome(host: Host, case: Any, expected: dict[str, str], finder: str) -> str:
    work = (
        PROJECT / "tests/support/work.py",
        finder,
        str(case.arch),
        *case.also,
        "nvrtc",
        "nvJitLink",
        "nvvm",
    )
    command = [
        shutil.which("unshare"),
        "-rm",
        "sh",
        "-c",
        ENTER,
        host.root / "etc/ld.so.cache",
        host.python,
        *work,
    ]
    environ = {**host.child_environ(isolated=False), "PATH": "/usr/bin:/bin"}
    done = subprocess.run(
        list(map(str, command)), env=environ, cwd=host.root, capture_output=True, text=True
    )
    if done.returncode > 128:
        return f"crashes with {signal.Signals(done.returncode - 128).name}"
    if done.returncode:
        error = re.findall(
            r"^[\w.]*?(\w+(?:Error|Failed)): (\w+ returned \d+)?", done.stderr, re.MULTILINE
        )[-1]
        return f"fails: {error[1] or error[0]}"
    used = json.loads(done.stdout)
    as_expected = all(
        re.search(expected[name], os.path.realpath(path)) for name, path in used.items()
    )
    return str(case.harm) if case.harm and not as_expected else "works"


def report(scratch: Path, rounds: int) -> None:
    print(f"{__doc__}\n\n| Machine | Ours | NVIDIA's |\n|---|---|---|")
    for name, case in cases.CASES.items():
        host = Host(scratch / name)
        host.ldconfig()
        expected = case(host)
        print(
            f"| {case.title} |",
            *(f"{outcome(host, case, expected, each)} |" for each in ("ours", "nvidia")),
            flush=True,
        )
