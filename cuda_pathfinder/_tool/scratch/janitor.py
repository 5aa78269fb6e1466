"""Ends the processes of a scratch directory and removes it, once its owner has gone.

This runs as a script, in a session of its own, so it works even after its owner was killed with
SIGKILL. It needs nothing from the processes that it ends, so they may be stuck in C code.
"""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from contextlib import suppress

# Every process under a child inherits this variable, even one that leaves the child's session.
MARKER = "_CUDA_PATHFINDER_SCRATCH"
LARGEST_ENVIRONMENT = 6 << 20  # in bytes, as Linux limits it
MOST_ROUNDS = 10  # a process may start another while we look for it
SECONDS_TO_END = 5  # a process that is stuck in the kernel never ends


def kill_processes(directory: str, group: int) -> None:
    """Kill a process group unless it is 0, and each process that belongs to a scratch directory.

    This returns once those of the directory can run no more code, so their work can be undone.
    """
    if sys.platform == "win32":
        return
    with suppress(OSError):
        if group:
            os.killpg(group, signal.SIGKILL)
    listed, deadline = {os.getpid()}, time.monotonic() + SECONDS_TO_END
    for _ in range(MOST_ROUNDS):
        if not (pids := set(list_processes()) - listed):
            return
        listed |= pids
        while pids := {pid for pid in pids if _kill_if_ours(pid, directory)}:
            if time.monotonic() > deadline:
                break
            time.sleep(0.001)


def list_processes() -> list[int]:
    """Return the ids of all the processes that /proc shows."""
    names = os.listdir("/proc") if os.path.isdir("/proc/self") else []
    return [int(name) for name in names if name.isdigit()]


def read_stat(pid: int) -> dict[int, bytes]:
    """Return the fields of a process's `stat` file after its name, numbered as in proc(5)."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return dict(enumerate(file.read().rpartition(b")")[2].split(), start=3))


def _kill_if_ours(pid: int, directory: str) -> bool:
    """Kill a process if it has a scratch directory's marker, or works in that directory.

    Return whether to look at the process again, because it has yet to end or cannot be judged yet.
    """
    try:
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            variables = file.read(LARGEST_ENVIRONMENT)  # an exec between two reads would cut it
        has_the_marker = os.fsencode(f"{MARKER}={directory}\0") in variables
        if has_the_marker or os.readlink(f"/proc/{pid}/cwd").startswith(f"{directory}/"):
            os.kill(pid, signal.SIGKILL)
            return True
        return not variables and may_have_variables(pid)
    except OSError:  # it has ended, or is another user's
        return False


def may_have_variables(pid: int) -> bool:
    """Return whether a process may have variables, even though /proc has just shown none.

    Linux shows none during an exec, from when it replaces the memory until it has laid them out.
    It records the address of the program's code only after that.
    """
    stat = read_stat(pid)
    state, memory_size, code_address = stat.get(3), stat.get(23), stat.get(26)
    is_in_exec = state in (b"R", b"D") and memory_size != b"0" and code_address == b"0"
    return is_in_exec or stat.get(50) != stat.get(51)  # where the variables start and end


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
