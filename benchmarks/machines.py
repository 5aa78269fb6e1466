"""Runs a program on one of the tests' machines, where NVIDIA's package sees that machine too."""

import re
import signal
import subprocess
from typing import Any

# NVIDIA's package has no other root than the real one. So the machine's loader cache takes the
# place of the real one, and this host's own toolkits are hidden.
ENTER = (
    'mount --bind "$0" /etc/ld.so.cache; '
    'for place in /usr/local/cuda*/; do mount -t tmpfs none "$place"; done; "$@"'
)


def run_on(host: Any, *arguments: object) -> subprocess.CompletedProcess[str]:
    """The host's Python, with these arguments."""
    cache = host.root / "etc/ld.so.cache"
    command = ["unshare", "-rm", "sh", "-c", ENTER, cache, host.python, *arguments]
    environ = {**host.child_environ(isolated=False), "PATH": "/usr/bin:/bin"}
    return subprocess.run(
        list(map(str, command)), env=environ, cwd=host.root, capture_output=True, text=True
    )


def failure(done: subprocess.CompletedProcess[str]) -> str:
    """How a program has failed, in a few words."""
    if done.returncode > 128:
        return f"crashes with {signal.Signals(done.returncode - 128).name}"
    pattern = r"^[\w.]*?(\w+(?:Error|Failed))\b(?:: (\w+ returned \d+))?"
    error, call = re.findall(pattern, done.stderr, re.MULTILINE)[-1]
    return f"fails: {call or error}"
