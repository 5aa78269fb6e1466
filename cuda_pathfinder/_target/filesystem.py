"""The files of a Target. Results are remembered, since on a cluster every call is a remote one."""

from __future__ import annotations

import os
import stat
import sys
from _io import FileIO

from .._formats import FormatError
from .._model import cached
from .._system import attempt, calls, is_responsive
from .._versions import parse_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import BinaryIO

    from .._catalog import Artifact
    from .._formats import Image
    from .._types import T

SEP = os.sep  # every path here is absolute, and os.path.join takes ten times as long as `+`
WSL_DRIVER = "/usr/lib/wsl/lib"
LARGE_DIRECTORY = 500  # entries
LARGEST_READ = 1 << 22
# Without O_NONBLOCK, opening a FIFO waits for a writer.
TO_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class FileSystem:
    """Reads files and directories, and remembers what it saw. A missing file never raises."""

    def __init__(self, root: str = "/", windows: bool = False) -> None:
        self.root = root
        self.windows = windows
        self.is_impatient = False  # whether to skip a directory that hangs, such as a dead mount
        self.unreadable: dict[object, str] = {}  # why a directory could not be listed, by identity
        self._statuses: dict[str, os.stat_result | OSError] = {}
        self._real: dict[str, str] = {"": "", "/": "/"}
        self._names: dict[object, Collection[str]] = {None: []}

    def at(self, path: str) -> str:
        """Return a fixed location such as /usr/local/cuda, under the root."""
        return self.root.rstrip("/") + path

    def status(self, path: str) -> os.stat_result | OSError:
        """Return what `os.stat` gives, or the error that it raises."""
        if path not in self._statuses:
            self._statuses[path] = attempt(calls.stat, path)
        return self._statuses[path]

    def identity(self, path: str) -> object:
        """Return a value that all paths to one file share, or None if there is no such file.

        A path that this user may not look at counts as existing.
        """
        status = self.status(path)
        if isinstance(status, OSError):
            return path if isinstance(status, PermissionError) else None
        return (status.st_ino, status.st_dev) if status.st_ino else path

    def stamp(self, path: str) -> object:
        """Return a value that changes when a file is rewritten, or a directory's entries change."""
        status = self.status(path)
        if isinstance(status, OSError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def size(self, path: str) -> int | None:
        """Return the size of a file in bytes, or None if there is no such file."""
        status = self.status(path)
        return None if isinstance(status, OSError) else status.st_size

    def exists(self, path: str) -> bool:
        """Return whether a path leads to anything."""
        return not isinstance(self.status(path), OSError)

    @cached
    def has_entry(self, path: str) -> bool:
        """Return whether a path exists, counting a dangling symbolic link too."""
        return not isinstance(attempt(calls.lstat, path), OSError)

    def is_file(self, path: str) -> bool:
        """Return whether a path leads to a regular file."""
        status = self.status(path)
        return not isinstance(status, OSError) and stat.S_ISREG(status.st_mode)

    def is_directory(self, path: str) -> bool:
        """Return whether a path leads to a directory."""
        status = self.status(path)
        return not isinstance(status, OSError) and stat.S_ISDIR(status.st_mode)

    def is_reachable(self, path: str) -> bool:
        """Return False for a path on a dead network mount, if this process is not to wait."""
        return not self.is_impatient or path in self._statuses or is_responsive(path)

    def allows(self, path: str, mode: int) -> bool:
        """Return whether this user may read, write or run a file, as `os.access` does."""
        return attempt(calls.access, path, mode) is True

    def link_target(self, path: str) -> str:
        """Return what a symbolic link holds, or "" for anything else."""
        target = attempt(calls.readlink, path)
        return "" if isinstance(target, OSError) else target

    def real(self, path: str) -> str:
        """Return an absolute path with every link resolved."""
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
        self._real[path] = f"{parent}/{name}"  # set first, so that a loop of links ends
        if target := self.link_target(self._real[path]):
            self._real[path] = self.real(target if target[0] == "/" else f"{parent}/{target}")
        return self._real[path]

    def names(self, directory: str) -> Collection[str]:
        """Return the entries of a directory, in no order."""
        key = self.identity(directory)
        if key not in self._names:
            names = self._reuse_import_listing(directory) or attempt(calls.listdir, directory)
            if isinstance(names, OSError) and not isinstance(names, NotADirectoryError):
                self.unreadable[key] = names.strerror or str(names)
            self._names[key] = [] if isinstance(names, OSError) else names
        return self._names[key]

    def _reuse_import_listing(self, directory: str) -> Collection[str]:
        """Return the entries of a large directory if Python's importer has listed it, or else [].

        Listing a site-packages with 3,000 distributions again would take as long as a whole search.
        The importer's listing is trusted as long as the importer itself trusts it: until the
        directory changes, or `importlib.invalidate_caches()` is called.
        """
        finder, status = sys.path_importer_cache.get(directory), self.status(directory)
        names = getattr(finder, "_path_cache", ())
        # On Windows the importer changes the letter case of the names.
        if len(names) < LARGE_DIRECTORY or os.name == "nt" or isinstance(status, OSError):
            return []
        return names if getattr(finder, "_path_mtime", None) == status.st_mtime else []

    def subdirectories(self, directory: str) -> list[str]:
        """Return the names of the directories in a directory, without those that are links."""
        entries = attempt(lambda: list(calls.scandir(directory)))
        if isinstance(entries, OSError):
            return []
        return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]

    @cached
    def libraries(self, directory: str) -> dict[Artifact, list[str]]:
        """Return the file names of each of the catalogue's libraries in a directory."""
        # The hooks use a FileSystem in programs that never need the catalogue.
        from .._catalog import find_library_row

        index: dict[Artifact, list[str]] = {}
        for name in self.names(directory):
            if (self.windows or ".so" in name) and (
                artifact := find_library_row(name, self.windows)
            ):
                index.setdefault(artifact, []).append(name)
        return index

    def glob(self, pattern: str, under: str) -> list[str]:
        """Return the paths under a directory that match a pattern, the newest version first.

        The part of the pattern after its last star need not exist.
        """
        if "*" not in pattern:
            return [under.rstrip("/" + SEP) + SEP + pattern.strip("/").replace("/", SEP)]
        return list(self._match(pattern, under))

    @cached
    def _match(self, pattern: str, under: str) -> list[str]:
        head, _, rest = pattern.strip("/").partition("*")
        path = under.rstrip("/" + SEP) + SEP + head.replace("/", SEP)
        directory, _, start = path.rpartition(SEP)
        end, _, rest = rest.partition("/")
        names = [name for name in self.names(directory) if name.startswith(start)]
        names = [name for name in names if _has_pieces_in_order(name[len(start) :], end.split("*"))]
        names.sort(key=lambda name: (parse_version(name[len(start) :]), name), reverse=True)
        paths = [directory + SEP + name for name in names]
        return [match for path in paths for match in self.glob(rest, path)] if rest else paths

    def read(self, path: str, limit: int = 0) -> bytes:
        """Return a file's bytes, or the first `limit` of them, or b"" if it cannot be read."""
        data = self.parse(path, lambda file, size: file.read(limit or min(size, LARGEST_READ)))
        return data if isinstance(data, bytes) else b""

    def text(self, path: str, limit: int = 1 << 15) -> str:
        """Return the start of a text file, or "" if it cannot be read."""
        return self.read(path, limit).decode("utf-8", "surrogateescape")

    def parse(self, path: str, reader: Callable[[BinaryIO, int], T]) -> T | FormatError | OSError:
        """Return `reader(file, size)` for a path, or the error that stopped it."""

        def read() -> T:
            descriptor = calls.open(path, TO_READ)
            try:
                return reader(FileIO(descriptor, closefd=False), calls.fstat(descriptor).st_size)
            finally:
                calls.close(descriptor)

        try:
            return attempt(read)
        except FormatError as error:
            return error.with_traceback(None)

    def assumed_image(self, path: str) -> Image | None:
        """Return the image of a file that is not installed yet, or None.

        `doctor` overrides this to predict what an install would change.
        """
        return None


def read_current_stamp(path: str) -> object:
    """Return a file's stamp as it is now, to compare with one that was remembered."""
    return FileSystem().stamp(path)


def absolute(path: str) -> str:
    """Return a path as an absolute one, or the null device if the current directory is gone."""
    if os.name == "nt":
        return os.path.abspath(path)
    if not path.startswith("/"):
        current = attempt(calls.getcwd)
        if isinstance(current, OSError):
            return os.devnull
        path = f"{current.rstrip('/')}/{path}"
    # Folding "link/.." as text would name another directory than the system opens.
    return FileSystem().real(path) if ".." in path else os.path.normpath(path)


def _has_pieces_in_order(text: str, pieces: list[str]) -> bool:
    """Return whether a text holds these pieces in order, and ends with the last."""
    for piece in filter(None, pieces[:-1]):
        _, found, text = text.partition(piece)
        if not found:
            return False
    return text.endswith(pieces[-1])
