"""The file system as one look sees it. Nothing is asked twice, since on a cluster each call crosses a network."""

from __future__ import annotations

import os

from .._catalog import library_of
from .._machine import absolute
from .._versions import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .._machine import Machine

SEP = os.sep  # joining with it takes a tenth of the time of os.path.join, and every path here is absolute
OF_INTEREST = ("nv", "cu", "torch-", "numba_cuda-")


class Disk:
    def __init__(self, windows: bool) -> None:
        self._windows = windows
        self._identities: dict[str, object] = {}
        self._real = {"": "", "/": "/"}
        self._names: dict[object, list[str]] = {None: []}
        self._libraries: dict[object, dict[Artifact, list[str]]] = {None: {}}
        self.unreadable: dict[object, str] = {}  # by identity: why it could not be listed

    def identity(self, path: str) -> object:
        """What all names of one file share, or None. What we may not look at counts, so that it gets reported."""
        if path not in self._identities:
            try:
                status = os.stat(path)
                self._identities[path] = status.st_ino << 64 | status.st_dev if status.st_ino else path
            except (OSError, ValueError) as error:
                self._identities[path] = path if isinstance(error, PermissionError) else None
        return self._identities[path]

    def holds(self, path: str) -> bool:
        """Whether there is an entry of this name, if only a dangling link."""
        try:
            return bool(os.lstat(path))
        except (OSError, ValueError):
            return False

    def real(self, path: str) -> str:
        """`os.path.realpath`, but it remembers the directories on the way."""
        if path not in self._real:
            if os.name == "nt":
                self._real[path] = os.path.realpath(path)
                return self._real[path]
            parent, _, name = path.rpartition("/")
            parent = self.real(parent).rstrip("/")
            if name in ("", ".", ".."):
                return (parent.rpartition("/")[0] if name == ".." else parent) or "/"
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
                if (self._windows or ".so" in name) and (artifact := library_of(name, self._windows)):
                    index.setdefault(artifact, []).append(name)
        return self._libraries[key]

    def glob(self, pattern: str, under: str) -> list[str]:
        """The paths that `pattern` names under a directory, newest version first. `under` is no pattern."""
        head, star, rest = pattern.strip("/").partition("*")
        path = under.rstrip("/" + SEP) + SEP + head.replace("/", SEP)
        if not star:
            return [path]
        directory, _, start = path.rpartition(SEP)
        names = [(parse(name[len(start) :]), name) for name in self.names(directory) if name.startswith(start)]
        paths = [directory + SEP + name for _, name in sorted(names, reverse=True)]
        return [match for path in paths for match in self.glob(rest, path)] if rest else paths

    def read(self, path: str, limit: int = 0) -> bytes:
        """A file, or its start, or nothing if it cannot be read."""
        try:
            # Without O_NONBLOCK, opening a FIFO waits for a writer.
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
            try:
                return os.read(descriptor, limit or min(os.fstat(descriptor).st_size, 1 << 22))
            finally:
                os.close(descriptor)
        except (OSError, ValueError):
            return b""

    def text(self, path: str, limit: int = 1 << 15) -> str:
        return self.read(path, limit).decode("utf-8", "surrogateescape")


class Packages:
    """What pip and conda have installed, from file names alone. `importlib.metadata` takes 45 ms to import."""

    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._disk = disk
        self._wheels: dict[str, dict[str, list[str]]] = {}
        self._conda: dict[str, dict[str, str]] = {}
        self.sites = list(dict.fromkeys(map(absolute, machine.sites())))
        # The interpreter's own conda environment, activated or not.
        self.conda_prefix = next((prefix for prefix in machine.prefixes if self.is_conda(prefix)), None)

    def wheels(self, site: str) -> dict[str, list[str]]:
        """The versions of each distribution in a directory. `pip install --target` can leave more than one."""
        if site not in self._wheels:
            found = self._wheels[site] = {}
            for entry in self._disk.names(site):
                if entry.startswith(OF_INTEREST) and entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").rpartition("-")
                    found.setdefault(name.replace("_", "-").lower(), []).append(version)
        return self._wheels[site]

    def dist_info(self, site: str, name: str, version: str) -> str:
        return os.path.join(site, f"{name.replace('-', '_')}-{version}.dist-info")

    def is_conda(self, prefix: str) -> bool:
        return bool(self._disk.identity(os.path.join(prefix, "conda-meta")))

    def conda(self, prefix: str) -> dict[str, str]:
        """The version of each package in a conda environment."""
        if prefix not in self._conda:
            records = [name.rsplit("-", 2) for name in self._disk.names(os.path.join(prefix, "conda-meta"))]
            self._conda[prefix] = {record[0]: record[1] for record in records if len(record) == 3}
        return self._conda[prefix]
