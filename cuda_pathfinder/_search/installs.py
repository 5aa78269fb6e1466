"""The installs on the disk: their layouts, their files and their package records."""

from __future__ import annotations

import os

from .._catalog import library_of
from .._machine import absolute
from .._versions import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .._catalog import Artifact
    from .._machine import Machine

SEP = (
    os.sep
)  # joining with it takes a tenth of the time of os.path.join, and every path here is absolute
OF_INTEREST = ("nv", "cu", "torch-", "numba_cuda-")

# What fills the {fields} below: the processor as Debian, the toolkit and Windows wheels name it.
ARCHES = {
    "x86_64": [
        {"gnu": "x86_64-linux-gnu", "target": "x86_64-linux", "win": "x64", "wheel": "x86_64"}
    ],
    "aarch64": [
        {"gnu": "aarch64-linux-gnu", "target": target, "win": "arm64", "wheel": "arm64"}
        for target in ("sbsa-linux", "aarch64-linux")  # servers, Jetson
    ],
    "ppc64le": [
        {"gnu": "powerpc64le-linux-gnu", "target": "ppc64le-linux", "win": "", "wheel": ""}
    ],
}

# The directories of an install that hold each kind.
LINUX = {
    "library": ("lib64", "targets/{target}/lib"),
    "headers": ("include", "targets/{target}/include"),
    "binary": ("bin",),
    "static": ("lib64", "targets/{target}/lib"),
    "bitcode": ("lib64",),
}
WINDOWS = {
    "library": ("bin/{win}", "bin/{wheel}", "bin"),
    "headers": ("include", "include/targets/{win}"),
    "binary": ("bin", "bin/{win}"),
    "static": ("lib/{win}", "lib"),
    "bitcode": ("lib",),
}

# Parts of an install with directories of their own, which come first: (part, kind): (Linux, Windows).
PARTS = {
    ("nvvm", "library"): (("nvvm/lib64",), ("nvvm/bin/{win}", "nvvm/bin")),
    ("nvvm", "headers"): (("nvvm/include",), ("nvvm/include",)),
    ("nvvm", "binary"): (("nvvm/bin",), ("nvvm/bin",)),
    ("nvvm", "bitcode"): (("nvvm/libdevice",), ("nvvm/libdevice", "bin")),
    ("cupti", "library"): (
        ("extras/CUPTI/lib64",),
        ("extras/CUPTI/lib/{win}", "extras/CUPTI/lib64"),
    ),
    ("cccl", "headers"): (
        ("include/cccl", "targets/{target}/include/cccl"),
        ("include/cccl", "include/targets/{win}/cccl"),
    ),
    ("build", "library"): (("build/lib",), ()),
    ("build", "headers"): (("build/include",), ()),
    ("sanitizer", "binary"): ((), ("compute-sanitizer",)),
}

# What Debian and Fedora add, where the install is /usr.
DISTRIBUTION = {
    "library": ("lib/{gnu}",),
    "headers": ("include/{gnu}", "include/cuda", "include/nvshmem_*"),
    "binary": ("lib/nvidia-cuda-toolkit/bin",),
    "static": ("lib/{gnu}",),
    "bitcode": ("lib/nvidia-cuda-toolkit/libdevice", "lib/cuda/nvvm/libdevice", "share/libdevice"),
}

# Cutting these from a directory, in two rounds, leaves its install's root.
LEAVES = (
    "lib/nvidia-cuda-toolkit/libdevice", "lib/nvidia-cuda-toolkit/bin", "lib/cuda/nvvm/libdevice",
    "share/libdevice", "lib/{gnu}", "include/{gnu}", "include/cuda", "include/cccl",
    "include/targets/{win}/cccl", "include/targets/{win}", "lib64/stubs", "lib/stubs",
    "bin/{win}", "bin/{wheel}", "lib/{win}", "lib64", "lib", "bin", "include", "libdevice", "compute-sanitizer",
)  # fmt: skip
BRANCHES = ("nvvm", "extras/CUPTI", "targets/{target}")

# The HPC SDK spreads one install over <release>/cuda/X.Y and these.
HPC_SDK_TREES = ("math_libs/{}", "comm_libs/{}/nccl", "comm_libs/{}/nvshmem")

# The loader's default directories. They hold thousands of files, so they are asked by name and never listed.
SYSTEM_LIBRARY_DIRECTORIES = (
    "/lib/{gnu}",
    "/usr/lib/{gnu}",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
)


class Disk:
    """The files, as one look sees them. Nothing is asked twice, since on a cluster each call crosses a network."""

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
                self._identities[path] = (
                    status.st_ino << 64 | status.st_dev if status.st_ino else path
                )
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
                if (self._windows or ".so" in name) and (
                    artifact := library_of(name, self._windows)
                ):
                    index.setdefault(artifact, []).append(name)
        return self._libraries[key]

    def glob(self, pattern: str, under: str) -> list[str]:
        """The paths that `pattern` names under a directory, newest version first. `under` is no pattern."""
        head, star, rest = pattern.strip("/").partition("*")
        path = under.rstrip("/" + SEP) + SEP + head.replace("/", SEP)
        if not star:
            return [path]
        directory, _, start = path.rpartition(SEP)
        names = [
            (parse(name[len(start) :]), name)
            for name in self.names(directory)
            if name.startswith(start)
        ]
        paths = [directory + SEP + name for _, name in sorted(names, reverse=True)]
        return [match for path in paths for match in self.glob(rest, path)] if rest else paths

    def read(self, path: str, limit: int = 0) -> bytes:
        """A file, or its start, or nothing if it cannot be read."""
        try:
            # Without O_NONBLOCK, opening a FIFO waits for a writer.
            descriptor = os.open(
                path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
            )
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
        self.conda_prefix = next(
            (prefix for prefix in machine.prefixes if self.is_conda(prefix)), None
        )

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
            records = [
                name.rsplit("-", 2) for name in self._disk.names(os.path.join(prefix, "conda-meta"))
            ]
            self._conda[prefix] = {record[0]: record[1] for record in records if len(record) == 3}
        return self._conda[prefix]


class Installs:
    """From a root to its directories, and from a directory back to its root."""

    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._machine = machine
        self._disk = disk
        self._arches = ARCHES.get(machine.arch, ARCHES["x86_64"])
        self._expanded: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._shared_trees: dict[str, list[str]] = {}  # nvidia/cu13 and its like, by site-packages
        self._roots: dict[str, str] = {}
        self.system_directories = list(map(machine.at, self.expand(SYSTEM_LIBRARY_DIRECTORIES)))

    def expand(self, templates: tuple[str, ...]) -> tuple[str, ...]:
        """Layout paths with this processor's names filled in."""
        if templates not in self._expanded:
            paths = {path.format_map(arch): None for path in templates for arch in self._arches}
            self._expanded[templates] = tuple(paths)
        return self._expanded[templates]

    def subdirectories(self, artifact: Artifact) -> tuple[str, ...]:
        windows = self._machine.windows
        own = PARTS.get((artifact.inside, artifact.kind), ((), ()))[windows]
        return self.expand(own + (WINDOWS if windows else LINUX)[artifact.kind])

    def directories(self, root: str, artifact: Artifact, lib: str = "lib64") -> Iterator[str]:
        """Where an install would keep an artifact. The first is named even if it is not there."""
        subdirectories, trees = self.subdirectories(artifact), [root.rstrip(SEP)]
        if root == self._machine.at("/usr"):
            subdirectories += self.expand(DISTRIBUTION[artifact.kind])
        parent, _, version = root.rpartition(SEP)
        if parent.endswith(f"{SEP}cuda") and parse(version):
            others = [parent.removesuffix("cuda") + tree.format(version) for tree in HPC_SDK_TREES]
            trees += filter(self._disk.identity, others)
        for tree in trees:
            for index, subdirectory in enumerate(subdirectories):
                top = subdirectory.partition("/")[0]
                if top == "lib64":
                    yield tree + SEP + lib
                elif index == 0 or self._disk.identity(tree + SEP + top):
                    yield from self._disk.glob(subdirectory, tree)

    def wheel_directories(self, site: str, artifact: Artifact) -> list[str]:
        """Where the wheels in one site-packages directory keep an artifact."""
        disk = self._disk
        trees: list[str] = []
        if site not in self._shared_trees:
            self._shared_trees[site] = (
                disk.glob("nvidia/cu1*", site) if "nvidia" in disk.names(site) else []
            )
        for pattern in artifact.package.wheel.split():
            if pattern.partition("/")[0] in disk.names(site):
                trees += filter(disk.identity, disk.glob(pattern, site))
        if not (trees or self._shared_trees[site] or self._machine.windows):
            return []
        names = [
            "lib" if name == "lib64" else name.replace("/", SEP)
            for name in self.subdirectories(artifact)
        ]
        paths = [tree + SEP + name for tree in self._shared_trees[site] + trees for name in names]
        if self._machine.windows and artifact.kind == "library":
            paths.append(f"{site}{SEP}torch{SEP}lib")
        return list(filter(disk.identity, paths))

    def root_of(self, directory: str) -> str:
        """The install that a directory belongs to. A directory of no known layout is its own root."""
        if directory not in self._roots:
            root = cut(cut(directory, self.expand(LEAVES)), self.expand(BRANCHES))
            parent, _, version = root.rpartition(SEP)
            if parent.endswith(("/math_libs", "/comm_libs")) and parse(version):  # the HPC SDK
                root = f"{parent.rpartition('/')[0]}/cuda/{version}"
            self._roots[directory] = (
                root if root != self._machine.at("") else self._machine.at("/usr")
            )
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
