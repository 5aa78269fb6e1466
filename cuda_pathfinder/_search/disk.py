"""The files, as one look sees them. Nothing is asked twice: on a cluster each call is remote."""

from __future__ import annotations

import os

from .._catalog.artifacts import Artifact, library_of
from .._versions import parse

SEP = os.sep  # every path here is absolute, and os.path.join takes ten times as long as `+`
LARGEST_READ = 1 << 22


def stamp(path: str) -> object:
    """What changes when a file is rewritten, or when a directory gains or loses an entry."""
    return Disk(windows=False).stamp(path)


class Disk:
    def __init__(self, windows: bool) -> None:
        self._windows = windows
        self._statuses: dict[str, os.stat_result | OSError] = {}
        self._real = {"": "", "/": "/"}
        self._names: dict[object, list[str]] = {None: []}  # by identity, like the next two
        self._libraries: dict[object, dict[Artifact, list[str]]] = {None: {}}
        self.unreadable: dict[object, str] = {}  # why it could not be listed

    def status(self, path: str) -> os.stat_result | OSError:
        if path not in self._statuses:
            try:
                self._statuses[path] = os.stat(path)
            except OSError as error:
                self._statuses[path] = error.with_traceback(None)
            except ValueError:  # the path holds a NUL
                self._statuses[path] = FileNotFoundError()
        return self._statuses[path]

    def identity(self, path: str) -> object:
        """What all names of one file share, or None. What we may not look at counts as there."""
        status = self.status(path)
        if isinstance(status, OSError):
            return path if isinstance(status, PermissionError) else None
        return (status.st_ino, status.st_dev) if status.st_ino else path

    def stamp(self, path: str) -> object:
        status = self.status(path)
        if isinstance(status, OSError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def holds(self, path: str) -> bool:
        """Whether there is an entry of this name, if only a dangling link."""
        return os.path.lexists(path)

    def real(self, path: str) -> str:
        """`os.path.realpath`, but it remembers the directories on the way."""
        if path in self._real:
            return self._real[path]
        if os.name == "nt":
            return self._real.setdefault(path, os.path.realpath(path))
        parent, _, name = path.rpartition("/")
        parent = self.real(parent).rstrip("/")
        if name in ("", "."):
            return parent or "/"
        if name == "..":
            return parent.rpartition("/")[0] or "/"
        self._real[path] = real = f"{parent}/{name}"  # set first, so that a loop of links ends
        try:
            target = os.readlink(real)
        except (OSError, ValueError):
            return real
        self._real[path] = self.real(target if target[0] == "/" else f"{parent}/{target}")
        return self._real[path]

    def names(self, directory: str) -> list[str]:
        key = self.identity(directory)
        if key not in self._names:
            try:
                self._names[key] = os.listdir(directory)
            except OSError as error:
                self._names[key] = []
                if not isinstance(error, NotADirectoryError):
                    self.unreadable[key] = error.strerror or str(error)
        return self._names[key]

    def libraries(self, directory: str) -> dict[Artifact, list[str]]:
        """The catalogue's libraries in a directory."""
        key = self.identity(directory)
        if key not in self._libraries:
            index = self._libraries[key] = {}
            for name in self.names(directory):
                may_be_one = self._windows or ".so" in name
                if may_be_one and (artifact := library_of(name, self._windows)):
                    index.setdefault(artifact, []).append(name)
        return self._libraries[key]

    def glob(self, pattern: str, under: str) -> list[str]:
        """The paths that a pattern names under a directory, newest version first."""
        head, star, rest = pattern.strip("/").partition("*")
        path = under.rstrip("/" + SEP) + SEP + head.replace("/", SEP)
        if not star:
            return [path]
        directory, _, start = path.rpartition(SEP)
        end, _, rest = rest.partition("/")
        names = [name for name in self.names(directory) if _matches(name, f"{start}*{end}")]
        names.sort(key=lambda name: (parse(name[len(start) :]), name), reverse=True)
        paths = [directory + SEP + name for name in names]
        return [match for path in paths for match in self.glob(rest, path)] if rest else paths

    def read(self, path: str, limit: int = 0) -> bytes:
        """A file, or its start, or nothing if it cannot be read."""
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
        try:
            descriptor = os.open(path, flags)
            try:
                return os.read(descriptor, limit or min(os.fstat(descriptor).st_size, LARGEST_READ))
            finally:
                os.close(descriptor)
        except (OSError, ValueError):
            return b""

    def text(self, path: str, limit: int = 1 << 15) -> str:
        return self.read(path, limit).decode("utf-8", "surrogateescape")


def _matches(name: str, pattern: str) -> bool:
    """For a pattern with stars. `fnmatch` would import `re`."""
    start, *middle, end = pattern.split("*")
    if not name.startswith(start):
        return False
    rest = name.removeprefix(start)
    for piece in filter(None, middle):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return rest.endswith(end)
