"""Stops an installer, together with every process that it has started.

Each of them inherits a variable by which it can be found, even by the next `--fix` after this one
was killed. Windows needs none of this, since they are in a job there that ends when we do.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MARKER = "_CUDA_PATHFINDER_FIX"  # its value is the path of the fix's store
SECONDS_TO_DIE = 30


def stop_installers(store: Path) -> None:
    """Kill every process that is marked with a store, and wait until they are gone."""
    deadline = time.monotonic() + SECONDS_TO_DIE
    while sys.platform != "win32" and (pids := list(_find_marked(store))):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the installer's process {pids[0]} does not end")
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _find_marked(store: Path) -> Iterator[int]:
    marker = os.fsencode(f"{MARKER}={store}")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if marker in (process / "environ").read_bytes().split(b"\0"):
                yield int(process.name)
