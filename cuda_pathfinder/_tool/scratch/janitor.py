"""Ends the processes of a scratch directory and removes it, once its owner has gone.

This runs as a script, in a session of its own, so it works even after its owner was killed with
SIGKILL. It needs nothing from the processes that it ends, so they may be stuck in C code.
"""

from __future__ import annotations

import os
import select
import signal
import sys
from contextlib import suppress

# Every process under a child inherits this variable, even one that leaves the child's session.
MARKER = "_CUDA_PATHFINDER_SCRATCH"
MOST_ROUNDS = 10  # a process may start another while we look for it


def kill_processes(directory: str, group: int) -> None:
    """Kill a process group unless it is 0, and each process that belongs to a scratch directory."""
    if sys.platform == "win32":
        return
    with suppress(OSError):
        if group:
            os.killpg(group, signal.SIGKILL)
    killed = {os.getpid()}
    for _ in range(MOST_ROUNDS):
        found = {pid for pid in list_processes() if _belongs_to(pid, directory)} - killed
        if not found:
            return
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        killed |= found


def list_processes() -> list[int]:
    """Return the ids of all the processes that /proc shows."""
    names = os.listdir("/proc") if os.path.isdir("/proc/self") else []
    return [int(name) for name in names if name.isdigit()]


def _belongs_to(pid: int, directory: str) -> bool:
    """Return whether a process has a scratch directory's marker, or works in that directory."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as variables:
            has_the_marker = os.fsencode(f"{MARKER}={directory}\0") in variables.read()
        return has_the_marker or os.readlink(f"/proc/{pid}/cwd").startswith(f"{directory}/")
    except OSError:  # it has ended, or is another user's
        return False


def main(directory: str, owner: int) -> None:
    """Wait until the owner ends, and clean up. It sends the id of each new process group."""
    group = 0
    # A fork of the owner would keep the pipe open, so its end is not the only sign.
    while True:
        if select.select([0], [], [], 0.5)[0]:
            if not (news := os.read(0, 1 << 16)):
                break
            group = int(news.split()[-1])
        elif os.getppid() != owner:
            break
    kill_processes(directory, group)
    import shutil  # most janitors are dismissed before they get here

    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
