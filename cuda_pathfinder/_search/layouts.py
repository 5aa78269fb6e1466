"""The shapes of installs: from a root to its directories, and from a directory back to its root."""

from __future__ import annotations

from .._model import Frozen, Origin, changed
from .._versions import abi_of, is_soname, parse
from .disk import SEP, Disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Literal

    from .._catalog.artifacts import Artifact
    from .._machine import Machine
    from .._versions import Version

    Places = Iterator["Place | Gap"]
    GapCode = Literal[
        "no-directory", "no-file", "no-toolkit", "no-wheel", "no-conda", "no-cache-entry",
        "bad-cache", "left-to-conda", "unset", "stale", "not-made",
    ]  # fmt: skip

# What fills the {fields} below: the processor as Debian, the toolkit and Windows wheels name it.
ARCHES = {
    "x86_64": [
        {"gnu": "x86_64-linux-gnu", "target": "x86_64-linux", "win": "x64", "wheel": "x86_64"},
    ],
    "aarch64": [  # servers, Jetson
        {"gnu": "aarch64-linux-gnu", "target": "sbsa-linux", "win": "arm64", "wheel": "arm64"},
        {"gnu": "aarch64-linux-gnu", "target": "aarch64-linux", "win": "arm64", "wheel": "arm64"},
    ],
    "ppc64le": [
        {"gnu": "powerpc64le-linux-gnu", "target": "ppc64le-linux", "win": "", "wheel": ""},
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

# Branches of an install with directories of their own, which come first: by `inside` and kind.
LINUX_BRANCHES = {
    ("nvvm", "library"): ("nvvm/lib64",),
    ("nvvm", "headers"): ("nvvm/include",),
    ("nvvm", "binary"): ("nvvm/bin",),
    ("nvvm", "bitcode"): ("nvvm/libdevice",),
    ("cupti", "library"): ("extras/CUPTI/lib64",),
    ("cupti", "headers"): ("extras/CUPTI/include",),
    ("cccl", "headers"): ("include/cccl", "targets/{target}/include/cccl"),
    ("build", "library"): ("build/lib",),
    ("build", "headers"): ("build/include",),
}
WINDOWS_BRANCHES = {
    ("nvvm", "library"): ("nvvm/bin/{win}", "nvvm/bin"),
    ("nvvm", "headers"): ("nvvm/include",),
    ("nvvm", "binary"): ("nvvm/bin",),
    ("nvvm", "bitcode"): ("nvvm/libdevice", "bin"),
    ("cupti", "library"): ("extras/CUPTI/lib/{win}", "extras/CUPTI/lib64"),
    ("cupti", "headers"): ("extras/CUPTI/include",),
    ("cccl", "headers"): ("include/cccl", "include/targets/{win}/cccl"),
    ("sanitizer", "binary"): ("compute-sanitizer",),
    ("cudnn", "library"): ("bin/1*/{win}", "bin/1*"),  # its installer has one for each CUDA major
    ("cudnn", "headers"): ("include/1*",),
}

# What Debian and Fedora add, where the install is /usr.
DISTRIBUTION = {
    "library": ("lib/{gnu}",),
    "headers": ("include/{gnu}", "include/cuda", "include/nvshmem_*"),
    "binary": ("lib/nvidia-cuda-toolkit/bin",),
    "static": ("lib/{gnu}",),
    "bitcode": ("lib/nvidia-cuda-toolkit/libdevice", "lib/cuda/nvvm/libdevice", "share/libdevice"),
}

# Cutting one of the leaves from a directory, and then one of the forks, gives its install's root.
LEAVES = (
    "lib/nvidia-cuda-toolkit/libdevice", "lib/nvidia-cuda-toolkit/bin", "lib/cuda/nvvm/libdevice",
    "share/libdevice", "lib/{gnu}", "include/{gnu}", "include/cuda", "include/cccl",
    "include/targets/{win}/cccl", "include/targets/{win}", "lib64/stubs", "lib/stubs",
    "bin/{win}", "bin/{wheel}", "lib/{win}", "lib64", "lib", "bin", "include", "libdevice",
    "compute-sanitizer",
)  # fmt: skip
FORKS = ("nvvm", "extras/CUPTI", "targets/{target}")

# The HPC SDK spreads one install over <release>/cuda/X.Y and these.
HPC_SDK_TREES = ("math_libs/{}", "comm_libs/{}/nccl", "comm_libs/{}/nvshmem")

# These hold thousands of files, so they are asked for names and not listed.
SYSTEM_DIRECTORIES = ("/lib/{gnu}", "/usr/lib/{gnu}", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


class Place(Frozen):
    """A directory that a strategy offers."""

    directory: str
    origin: Origin
    names: Sequence[str] | None = None  # the files to try, where the strategy knows them


class Gap(Frozen):
    """Why a strategy has no directory to offer."""

    strategy: str
    code: GapCode
    path: str | None = None
    subject: str = ""


class Layouts:
    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._machine = machine
        self._disk = disk
        self._arches = ARCHES.get(machine.arch, ARCHES["x86_64"])
        self._expanded: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._wheel_trees: dict[str, list[str]] = {}
        self._roots: dict[str, str] = {}
        self._files: dict[tuple[str, Artifact], list[str]] = {}
        self.system_directories = [machine.at(each) for each in self.expand(SYSTEM_DIRECTORIES)]

    def expand(self, templates: tuple[str, ...]) -> tuple[str, ...]:
        """Layout paths with this processor's names filled in."""
        if templates not in self._expanded:
            paths = {path.format_map(arch): None for path in templates for arch in self._arches}
            self._expanded[templates] = tuple(paths)
        return self._expanded[templates]

    def files_in(self, directory: str, artifact: Artifact) -> list[str]:
        """The names under which a directory holds an artifact, the best first."""
        key = directory, artifact
        if key not in self._files:
            there = self._disk.identity(directory)
            self._files[key] = self._look_for(artifact, directory) if there else []
        return self._files[key]

    def _look_for(self, artifact: Artifact, directory: str) -> list[str]:
        disk = self._disk
        is_listed = directory not in self.system_directories or artifact.registration
        if artifact.kind == "library" and is_listed:  # a registered one has no known soname
            names = disk.libraries(directory).get(artifact, [])
            if disk.identity(directory) not in disk.unreadable:
                return sorted(names, key=_soname_first, reverse=True)
        names = artifact.file_names(self._machine.windows)
        return [name for name in names if disk.holds(directory + SEP + name)]

    def _subdirectories(self, artifact: Artifact) -> tuple[str, ...]:
        windows = self._machine.windows
        branches = WINDOWS_BRANCHES if windows else LINUX_BRANCHES
        trunk = WINDOWS if windows else LINUX
        return self.expand(
            branches.get((artifact.inside, artifact.kind), ()) + trunk[artifact.kind]
        )

    def in_install(
        self, root: str, artifact: Artifact, origin: Origin, lib: str = "lib64"
    ) -> Places:
        """Where an install would keep an artifact. The first is named even if it is not there."""
        disk = self._disk
        if not disk.identity(root):
            yield Gap(origin.strategy, "no-directory", root)
            return
        subdirectories = self._subdirectories(artifact)
        if root == self._machine.at("/usr"):
            subdirectories += self.expand(DISTRIBUTION[artifact.kind])
        for tree in self._trees(root):
            for index, subdirectory in enumerate(subdirectories):
                top = subdirectory.partition("/")[0]
                if top == "lib64":
                    yield from self.with_swap(Place(tree + SEP + lib, origin), root)
                elif index == 0 or disk.identity(tree + SEP + top):
                    for directory in disk.glob(subdirectory, tree):
                        yield from self.with_swap(Place(directory, origin), root)

    def _trees(self, root: str) -> list[str]:
        trees = [root.rstrip(SEP)]
        parent, _, version = root.rpartition(SEP)
        if parent.endswith(f"{SEP}cuda") and parse(version):
            others = [parent.removesuffix("cuda") + tree.format(version) for tree in HPC_SDK_TREES]
            trees += filter(self._disk.identity, others)
        return trees

    def with_swap(self, place: Place, root: str) -> Places:
        """A directory, and then the same with its last lib or lib64 below `root` swapped."""
        yield place
        parts, above = place.directory.split(SEP), root.split(SEP)
        for index in range(len(parts) - 1, 0, -1):
            if parts[index] in ("lib", "lib64") and parts[: index + 1] != above[: index + 1]:
                parts[index] = "lib" if parts[index] == "lib64" else "lib64"
                twin = SEP.join(parts)
                if (self._disk.identity(twin) or twin) != self._disk.identity(place.directory):
                    yield Place(twin, changed(place.origin, swapped=True))
                return

    def in_wheels(self, site: str, artifact: Artifact) -> list[str]:
        """Where the wheels in one site-packages directory keep an artifact."""
        disk, windows = self._disk, self._machine.windows
        if site not in self._wheel_trees:
            has_any = "nvidia" in disk.names(site)
            self._wheel_trees[site] = disk.glob("nvidia/cu1*", site) if has_any else []
        trees = self._wheel_trees[site]
        own_tree = artifact.package.wheel
        if own_tree.partition("/")[0] in disk.names(site):
            trees = [*trees, *filter(disk.identity, disk.glob(own_tree, site))]
        paths = self.own_directories(site, artifact)
        for tree in trees:
            for name in self._subdirectories(artifact):
                paths += disk.glob("lib" if name == "lib64" else name, tree)
        if windows and artifact.kind == "library":
            paths.append(f"{site}{SEP}torch{SEP}lib")
        return list(filter(disk.identity, paths))

    def own_directories(self, site: str, artifact: Artifact) -> list[str]:
        """Those of a wheel that is not laid out like a toolkit."""
        paths = []
        for pattern in artifact.package.directories:
            paths += [site] if pattern == "." else self._disk.glob(pattern, site)
        return paths

    def root_of(self, directory: str) -> str:
        """The install that a directory belongs to. One of no known layout is its own root."""
        if directory not in self._roots:
            trunk, _ = self.split_major(directory)
            root = cut(cut(trunk, self.expand(LEAVES)), self.expand(FORKS))
            parent, _, version = root.rpartition(SEP)
            if parent.endswith(("/math_libs", "/comm_libs")) and parse(version):  # the HPC SDK
                root = f"{parent.rpartition('/')[0]}/cuda/{version}"
            if root == self._machine.at(""):
                root = self._machine.at("/usr")
            self._roots[directory] = root
        return self._roots[directory]

    def split_major(self, directory: str) -> tuple[str, int | None]:
        """`bin` and 12, for the `bin/12.9` or `bin/12.9/x64` of an install for several majors."""
        parent, _, name = cut(directory, self.expand(("{win}",))).rpartition(SEP)
        release = parse(name)
        if release and 9 <= release[0] < 100 and cut(parent, ("bin", "include", "lib")) != parent:
            return parent, release[0]
        return directory, None

    def wheel_of(self, root: str, artifact: Artifact) -> tuple[str | None, int | None]:
        """For a wheel's tree, however it was reached: its site-packages, and its name's major."""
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


def _soname_first(name: str) -> tuple[bool, Version, str]:
    """The newest first, and WSL's libcuda.so.1 before its libcuda.so.1.1."""
    return is_soname(name), (*abi_of(name), 1 << 32), name
