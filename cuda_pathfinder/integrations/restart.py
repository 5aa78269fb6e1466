"""Restarts a Python under `run` with the loader path that its own packages need.

The loader reads LD_LIBRARY_PATH only when a process starts. So a Python that needs links, or has
inherited another program's, executes itself again before its program begins. It then removes the
links from its environment, so that its children do not inherit them.
"""

import os
import sys

from .._restart import can_restart, read_initial_variables
from .._system import attempt
from .link_cache import find_link_directory
from .link_directory import split_loader_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

LOADER_PATH = "LD_LIBRARY_PATH"
RESTARTED = "_CUDA_PATHFINDER_RESTARTED"  # This variable prevents a second restart.


def restart_if_links_differ() -> None:
    """Restart this Python unless it has exactly the links that it needs, and hide those links."""
    if not (sys.orig_argv and can_restart()):
        return
    has_restarted = os.environ.pop(RESTARTED, None)
    inherited, others = split_loader_path(os.environ.get(LOADER_PATH, ""))
    if inherited:
        _set_loader_path(os.environ, others)
    if has_restarted:
        return
    directory = attempt(find_link_directory)
    wanted = [directory] if directory and isinstance(directory, str) else []
    if wanted != inherited:
        attempt(_restart, wanted)


def _set_loader_path(environ: "MutableMapping[str, str]", entries: list[str]) -> None:
    if entries:
        environ[LOADER_PATH] = ":".join(entries)
    else:
        del environ[LOADER_PATH]


def _restart(links: list[str]) -> None:
    """Execute this Python again, with some directories of links first on its loader path."""
    from .._target import debug

    # A .pth file may have changed os.environ, and it is about to make the same change again.
    if environ := read_initial_variables():
        _, others = split_loader_path(environ.get(LOADER_PATH, ""))
        debug(f"starting again with {LOADER_PATH}={':'.join(links + others)}")
        _set_loader_path(environ, links + others)
        os.execve(sys.executable, sys.orig_argv, environ | {RESTARTED: "1"})
