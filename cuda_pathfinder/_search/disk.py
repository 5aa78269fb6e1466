"""The file system as one search sees it. Nothing is asked twice, since on a cluster each call crosses a network."""

from __future__ import annotations

import os

from .. import _catalog, _versions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact


class Disk:
    """Every path given to it is absolute."""

    def __init__(self, windows: bool) -> None:
        self._windows = windows
        self._real: dict[str, str] = {"": "/", "/": "/"}
        self._absent: set[str] = set()
        self._names: dict[str, list[str]] = {}
        self._libraries: dict[str, dict[Artifact, list[str]]] = {}
        self._unreadable: dict[str, str] = {}

    def real(self, path: str) -> str:
        """`os.path.realpath`, but it remembers the directories on the way."""
        if path in self._real:
            return self._real[path]
        if os.name == "nt":
            real = self._real[path] = os.path.realpath(path)
            if not os.path.exists(real):
                self._absent.add(real)
            return real
        parent, _, name = path.rpartition("/")
        parent = self.real(parent)
        if name in ("", ".", ".."):
            return os.path.dirname(parent) if name == ".." else parent
        real = f"{parent.rstrip('/')}/{name}"
        if real not in self._real:
            self._real[real] = real  # set first, so that a loop of links ends
            self._real[real] = self._follow(parent, real)
        self._real[path] = self._real[real]
        return self._real[path]

    def _follow(self, parent: str, path: str) -> str:
        if parent not in self._absent:
            try:
                return self.real(os.path.join(parent, os.readlink(path)))
            except (FileNotFoundError, NotADirectoryError, ValueError):
                pass
            except OSError:  # not a link, or not ours to see
                return path
        self._absent.add(path)
        return path

    def exists(self, path: str) -> bool:
        """Whether something may be there. What we may not look at counts, so that the refusal gets reported."""
        return self.real(path) not in self._absent

    def holds(self, directory: str, name: str) -> bool:
        """Like `exists`, but a dangling link counts too."""
        path = os.path.join(directory, name)
        return self.exists(path) or self.real(path) != os.path.join(self.real(directory), name)

    def names(self, directory: str) -> list[str]:
        real = self.real(directory)
        if real not in self._names:
            self._names[real] = []
            try:
                if real not in self._absent:
                    self._names[real] = os.listdir(real)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                self._unreadable[real] = error.strerror or str(error)
        return self._names[real]

    def unreadable(self, directory: str) -> str | None:
        """Why `names` could not list it."""
        return self._unreadable.get(self.real(directory))

    def libraries(self, directory: str) -> dict[Artifact, list[str]]:
        """The catalogue's libraries in a directory."""
        if directory not in self._libraries:
            index = self._libraries[directory] = {}
            for name in self.names(directory):
                if artifact := _catalog.library_of(name, self._windows):
                    index.setdefault(artifact, []).append(name)
        return self._libraries[directory]

    def glob(self, pattern: str, under: str) -> list[str]:
        """The paths that `pattern` names under a directory, newest version first. `under` is no pattern."""
        paths = [under]
        for part in pattern.strip("/").split("/"):
            before, star, _ = part.partition("*")
            if not star:
                paths = [os.path.join(path, part) for path in paths]
                continue
            matches = []
            for path in paths:
                names = [name for name in self.names(path) if name.startswith(before)]
                names.sort(key=lambda name: (_versions.parse(name[len(before) :]), name), reverse=True)
                matches += [os.path.join(path, name) for name in names]
            paths = matches
        return paths

    def read(self, path: str, limit: int) -> bytes:
        """The start of a file, or nothing if it cannot be read."""
        try:
            # Without O_NONBLOCK, opening a FIFO waits for a writer.
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
            try:
                return os.read(descriptor, limit)
            finally:
                os.close(descriptor)
        except (OSError, ValueError):
            return b""

    def text(self, path: str, limit: int = 1 << 15) -> str:
        return os.fsdecode(self.read(path, limit)) if os.name != "nt" else self.read(path, limit).decode("latin-1")
