"""Moves a Python into a scratch directory, from which it can still read what the user's has."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

LARGEST_COPY = 64 << 20


class OverwriteRefused(PermissionError):
    """An import has tried to empty one of the user's files by its absolute path."""


def enter_scratch(scratch: str, home: str) -> None:
    """Change to a scratch directory, which stands in for the user's directory `home`.

    Modules are still imported from `home`, and a file of `home` that Python opens by a relative
    path is copied first. So a package finds its settings, and changes only a copy of them.
    """

    def find_original(path: str) -> str | None:
        if path == scratch or path.startswith(scratch + os.sep):
            return home + path[len(scratch) :]
        return None if os.path.isabs(path) else os.path.join(home, path)

    def find_importer(entry: str) -> Any:
        if (original := find_original(entry)) is None:
            raise ImportError
        return sys.path_hooks[-1](original)  # Python's own hook for directories

    def copy_before_opening(event: str, details: tuple[Any, ...]) -> None:
        if event not in ("open", "ctypes.dlopen") or isinstance(details[0], (int, type(None))):
            return
        path = os.fsdecode(details[0])
        with suppress(OSError):
            path = os.path.abspath(path)
            if original := find_original(path):
                _copy(original, path, draft=f"{scratch}.{os.getpid()}")
        if event == "open" and details[2] & os.O_TRUNC and is_the_users(path):
            raise OverwriteRefused(f"it would overwrite {path}")

    def is_the_users(path: str) -> bool:
        """Return whether a file with content is in `home`, and in no cache or environment there."""
        start, others = os.path.join(home, ""), (sys.prefix, os.path.dirname(scratch))
        if not path.startswith(start) or any(path.startswith(top + os.sep) for top in others):
            return False
        is_hidden = any(part.startswith(".") for part in path[len(start) :].split(os.sep))
        return not is_hidden and os.path.isfile(path) and os.path.getsize(path) > 0

    sys.path[:] = [find_original(entry) or entry for entry in sys.path if isinstance(entry, str)]
    sys.path_hooks.insert(0, find_importer)
    sys.addaudithook(copy_before_opening)
    os.chdir(scratch)
    os.environ["PWD"] = scratch


def _copy(original: str, path: str, draft: str) -> None:
    """Copy a file by way of a draft outside the scratch directory, which the hook leaves alone."""
    if os.path.isdir(os.path.dirname(original)):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    is_small = os.path.isfile(original) and os.path.getsize(original) <= LARGEST_COPY
    if is_small and not os.path.exists(path):
        with open(original, "rb") as source, open(draft, "wb") as copy:
            copy.write(source.read())
        os.replace(draft, path)
