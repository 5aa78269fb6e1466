"""The shape of an install: from a root to its directories, and from a directory back to its root."""

from __future__ import annotations

import os

from .. import _versions
from .._catalog import layouts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .._catalog import Artifact
    from .._machine import Machine
    from .disk import Disk

_expanded: dict[tuple[tuple[str, ...], str], tuple[str, ...]] = {}


class Installs:
    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._machine = machine
        self._disk = disk
        self._roots: dict[str, str] = {}
        self.system_directories = [machine.at(path) for path in self.expand(layouts.SYSTEM_LIBRARY_DIRECTORIES)]

    def expand(self, templates: tuple[str, ...]) -> tuple[str, ...]:
        """Layout paths with this processor's names filled in."""
        key = templates, self._machine.arch
        if key not in _expanded:
            arches = layouts.ARCHES.get(self._machine.arch, layouts.ARCHES["x86_64"])
            _expanded[key] = tuple({path.format_map(arch): None for path in templates for arch in arches})
        return _expanded[key]

    def subdirectories(self, artifact: Artifact) -> tuple[str, ...]:
        windows = self._machine.windows
        own = layouts.PARTS.get((artifact.inside, artifact.kind), ((), ()))[windows]
        return self.expand(own + (layouts.WINDOWS if windows else layouts.LINUX)[artifact.kind])

    def directories(self, root: str, artifact: Artifact, lib: str = "lib64") -> Iterator[str]:
        """Where an install would keep an artifact. The first is named even if it is not there."""
        subdirectories = self.subdirectories(artifact)
        if root == self._machine.at("/usr"):
            subdirectories += self.expand(layouts.DISTRIBUTION[artifact.kind])
        for tree in self._trees(root):
            for index, subdirectory in enumerate(subdirectories):
                top = subdirectory.partition("/")[0]
                if top == "lib64":
                    yield os.path.join(tree, lib)
                elif index == 0 or self._disk.exists(os.path.join(tree, top)):
                    yield from self._disk.glob(subdirectory, tree)

    def _trees(self, root: str) -> list[str]:
        parent, version = os.path.split(root)
        release, part = os.path.split(parent)
        if part != "cuda" or not _versions.parse(version):
            return [root]
        others = [os.path.join(release, "math_libs", version)]
        others += [os.path.join(release, "comm_libs", version, name) for name in ("nccl", "nvshmem")]
        return [root, *filter(self._disk.exists, others)]

    def wheel_directories(self, site: str, artifact: Artifact) -> Iterator[str]:
        """Where the wheels in one site-packages directory keep an artifact."""
        patterns = ["nvidia/cu1*", *artifact.package.wheel]
        if self._machine.windows and artifact.kind == "library":
            patterns.append("torch")
        for pattern in patterns:
            if pattern.partition("/")[0] not in self._disk.names(site):
                continue
            for tree in filter(self._disk.exists, self._disk.glob(pattern, site)):
                subdirectories = ("lib",) if pattern == "torch" else self.subdirectories(artifact)
                for subdirectory in subdirectories:
                    path = os.path.join(tree, *("lib" if subdirectory == "lib64" else subdirectory).split("/"))
                    if self._disk.exists(path):
                        yield path

    def root_of(self, directory: str) -> str:
        """The install that a directory belongs to. A directory of no known layout is its own root."""
        if directory not in self._roots:
            root = _cut(_cut(directory, self.expand(layouts.LEAVES)), self.expand(layouts.BRANCHES))
            parent, version = os.path.split(root)
            if os.path.basename(parent) in layouts.HPC_SDK_PARTS and _versions.parse(version):
                root = os.path.join(os.path.dirname(parent), "cuda", version)
            self._roots[directory] = root if root != self._machine.at("") else self._machine.at("/usr")
        return self._roots[directory]

    def wheel_of(self, root: str, artifact: Artifact) -> tuple[str | None, int | None]:
        """If `root` is a wheel's tree, however it was reached: its site-packages, and the major in its name."""
        parent, name = os.path.split(root)
        major = int(name[2:]) if name[:2] == "cu" and name[2:].isdecimal() else None
        trees = [pattern.replace("cu*", name) for pattern in artifact.package.wheel]
        site = _cut(root, [f"nvidia/{name}", *trees] if major else trees)
        if self._machine.windows and name == "torch":
            site = parent
        return (None, None) if site == root else (site, major)

    def roots_meant_by(self, path: str) -> list[str]:
        """The installs that someone means by a path to a root, to its bin or lib64, or to a file in it."""
        if os.path.isfile(path):
            return [self.root_of(os.path.dirname(self._disk.real(path)))]
        if not self._disk.exists(path):
            return []
        for release in (path, os.path.dirname(path)):
            if os.path.isdir(os.path.join(release, "math_libs")):  # the HPC SDK
                return [root for root in self._disk.glob("cuda/1*", release) if self._disk.exists(root)]
        if self._machine.windows and self._disk.exists(os.path.join(path, "conda-meta")):
            return [os.path.join(path, "Library")]
        # A root may itself be called "lib" or "bin"; what it holds tells.
        inside = _cut(path, self.expand(layouts.BRANCHES)) != path
        is_root = not inside and any(self._disk.exists(os.path.join(path, top)) for top in ("lib64", "lib", "bin"))
        return [path if is_root else self.root_of(path)]


def _cut(path: str, endings: Iterable[str]) -> str:
    text = path.replace(os.sep, "/")
    for ending in endings:
        if text.endswith(ending) and text[-len(ending) - 1 : -len(ending)] == "/":
            return path[: -len(ending) - 1]
    return path


def swapped(directory: str, root: str) -> str | None:
    """The directory with its last lib or lib64 below `root` changed to the other."""
    parts, above = directory.split(os.sep), root.split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index] in ("lib", "lib64") and parts[: index + 1] != above[: index + 1]:
            parts[index] = "lib" if parts[index] == "lib64" else "lib64"
            return os.sep.join(parts)
    return None
