"""The shape of an install: from a root to its directories, and from a directory back to its root."""

from __future__ import annotations

from .._catalog import layouts
from .._versions import parse
from .disk import SEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .._catalog import Artifact
    from .._machine import Machine
    from .disk import Disk


class Installs:
    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._machine = machine
        self._disk = disk
        self._arches = layouts.ARCHES.get(machine.arch, layouts.ARCHES["x86_64"])
        self._expanded: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._roots: dict[str, str] = {}
        self.system_directories = list(map(machine.at, self.expand(layouts.SYSTEM_LIBRARY_DIRECTORIES)))

    def expand(self, templates: tuple[str, ...]) -> tuple[str, ...]:
        """Layout paths with this processor's names filled in."""
        if templates not in self._expanded:
            paths = {path.format_map(arch): None for path in templates for arch in self._arches}
            self._expanded[templates] = tuple(paths)
        return self._expanded[templates]

    def subdirectories(self, artifact: Artifact) -> tuple[str, ...]:
        windows = self._machine.windows
        own = layouts.PARTS.get((artifact.inside, artifact.kind), ((), ()))[windows]
        return self.expand(own + (layouts.WINDOWS if windows else layouts.LINUX)[artifact.kind])

    def directories(self, root: str, artifact: Artifact, lib: str = "lib64") -> Iterator[str]:
        """Where an install would keep an artifact. The first is named even if it is not there."""
        subdirectories, trees = self.subdirectories(artifact), [root.rstrip(SEP)]
        if root == self._machine.at("/usr"):
            subdirectories += self.expand(layouts.DISTRIBUTION[artifact.kind])
        parent, _, version = root.rpartition(SEP)
        if parent.endswith(f"{SEP}cuda") and parse(version):
            others = [parent.removesuffix("cuda") + tree.format(version) for tree in layouts.HPC_SDK_TREES]
            trees += filter(self._disk.identity, others)
        for tree in trees:
            for index, subdirectory in enumerate(subdirectories):
                top = subdirectory.partition("/")[0]
                if top == "lib64":
                    yield tree + SEP + lib
                elif index == 0 or self._disk.identity(tree + SEP + top):
                    yield from self._disk.glob(subdirectory, tree)

    def wheel_directories(self, site: str, artifact: Artifact) -> Iterator[str]:
        """Where the wheels in one site-packages directory keep an artifact."""
        disk, names = self._disk, self._disk.names(site)
        torch = ["torch"] * (self._machine.windows and artifact.kind == "library")
        for pattern in "nvidia/cu1*", *artifact.package.wheel.split(), *torch:
            for tree in disk.glob(pattern, site) if pattern.partition("/")[0] in names else ():
                for subdirectory in ("lib",) if pattern == "torch" else self.subdirectories(artifact):
                    path = tree + SEP + ("lib" if subdirectory == "lib64" else subdirectory.replace("/", SEP))
                    if disk.identity(tree) and disk.identity(path):
                        yield path

    def root_of(self, directory: str) -> str:
        """The install that a directory belongs to. A directory of no known layout is its own root."""
        if directory not in self._roots:
            root = cut(cut(directory, self.expand(layouts.LEAVES)), self.expand(layouts.BRANCHES))
            parent, _, version = root.rpartition(SEP)
            if parent.endswith(("/math_libs", "/comm_libs")) and parse(version):  # the HPC SDK
                root = f"{parent.rpartition('/')[0]}/cuda/{version}"
            self._roots[directory] = root if root != self._machine.at("") else self._machine.at("/usr")
        return self._roots[directory]

    def wheel_of(self, root: str, artifact: Artifact) -> tuple[str | None, int | None]:
        """If `root` is a wheel's tree, however it was reached: its site-packages, and the major in its name."""
        parent, _, name = root.rpartition(SEP)
        major = int(name[2:]) if name[:2] == "cu" and name[2:].isdecimal() else None
        trees = artifact.package.wheel.replace("cu*", name).split()
        site = cut(root, [f"nvidia/{name}", *trees] if major else trees)
        if self._machine.windows and name == "torch":
            site = parent
        return (None, None) if site == root else (site, major)


def cut(path: str, endings: Iterable[str]) -> str:
    """The path without the first of these endings that it has."""
    text = path.replace(SEP, "/")
    for ending in endings:
        if text.endswith("/" + ending):
            return path[: -len(ending) - 1]
    return path
