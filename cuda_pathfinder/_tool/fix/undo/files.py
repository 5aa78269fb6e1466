"""The operations on single files from which saving and restoring are built."""

from __future__ import annotations

import os
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    """What is remembered about a file, a directory or a symbolic link."""

    mode: int
    user: int
    group: int
    inode: int
    size: int
    modified: int
    link: str


def read_entries(paths: Iterable[str], *, is_recursive: bool = False) -> dict[str, Entry]:
    """Return an entry for each path that exists. Links are not followed, and sockets left out."""
    entries, pending = {}, list(paths)
    for path in pending:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(path)
            mode = status.st_mode
            link = os.readlink(path) if stat.S_ISLNK(mode) else ""
            if link or stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                owner = status.st_uid, status.st_gid
                identity = status.st_ino, status.st_size, status.st_mtime_ns
                entries[path] = Entry(mode, *owner, *identity, link)
            if is_recursive and stat.S_ISDIR(mode):
                pending += [path + os.sep + name for name in os.listdir(path)]
    return entries


def create(path: str, entry: Entry, contents: str) -> None:
    """Make a path what an entry describes. For a regular file, `contents` is its saved copy."""
    if entry.link:
        os.symlink(entry.link, path)
    elif stat.S_ISREG(entry.mode):
        link_or_copy(contents, path)
    else:
        os.makedirs(path, exist_ok=True)
    status = os.lstat(path)
    if (status.st_uid, status.st_gid) != (entry.user, entry.group) and sys.platform != "win32":
        with suppress(OSError):  # only root can give a file to another user
            os.lchown(path, entry.user, entry.group)
    if status.st_mode != entry.mode and not entry.link:
        os.chmod(path, stat.S_IMODE(entry.mode))


def link_or_copy(source: str, destination: str) -> None:
    """Give a file a second name, or copy it where a hard link cannot be made."""
    try:
        os.link(source, destination)
    except OSError:
        copy(source, destination)


def copy(source: str, destination: str) -> None:
    """Copy a file with its mode and times, so that the copy survives a power cut."""
    shutil.copyfile(source, destination)
    flush_to_disk(destination)
    shutil.copystat(source, destination)


def flush_to_disk(path: str | Path) -> None:
    """Wait until a file's contents are on the disk."""
    with open(path, "ab") as file:
        os.fsync(file.fileno())


def is_on_overlay(directory: Path) -> bool:
    """Return whether a directory is on overlayfs, as it is while a container image is built."""
    mounts = Path("/proc/self/mountinfo")
    if sys.platform != "linux" or not mounts.exists():
        return False
    device = directory.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    rows = [line.split() for line in mounts.read_bytes().splitlines()]
    return any(row[2] == number and b"overlay" in row[row.index(b"-") + 1] for row in rows)
