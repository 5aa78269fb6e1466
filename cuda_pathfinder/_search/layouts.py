"""The layouts of installs: from a root to its directories, and from a directory to its root."""

from __future__ import annotations

from .._model import Gap, Place, cached, replace
from .._target.filesystem import SEP
from .._versions import abi_of, is_soname, parse_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .._catalog import Artifact
    from .._model import Origin
    from .._target import Target
    from .._versions import Version

    Places = Iterator[Place | Gap]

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

# Some products have their own subdirectory in an install, which is searched first. The key is an
# artifact's `inside` and its kind.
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

# To get from a directory to its install's root, remove one of the LEAVES and then one of the FORKS.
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

# On Windows this package holds NVIDIA's DLLs in its own `lib`, and requires no wheels.
WINDOWS_BUNDLE = "torch"

# These hold thousands of files, so we look up known names in them and never list them.
SYSTEM_DIRECTORIES = ("/lib/{gnu}", "/usr/lib/{gnu}", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


@cached
def expand(target: Target, templates: tuple[str, ...]) -> tuple[str, ...]:
    """Return paths from the tables above, with the processor's names filled in."""
    arches = ARCHES.get(target.interpreter.arch, ARCHES["x86_64"])
    return tuple({path.format_map(arch): None for path in templates for arch in arches})


def system_directories(target: Target) -> list[str]:
    """Return the directories that hold the libraries of the operating system."""
    return [target.fs.at(directory) for directory in expand(target, SYSTEM_DIRECTORIES)]


def list_files_in(target: Target, directory: str, artifact: Artifact) -> list[str]:
    """Return the names under which a directory holds an artifact, the best first."""
    fs = target.fs
    if not (identity := fs.identity(directory)):
        return []
    is_system_directory = directory.removeprefix(fs.at("")) in expand(target, SYSTEM_DIRECTORIES)
    # A registered library has no known soname to ask for.
    if artifact.kind == "library" and (artifact.registration or not is_system_directory):
        names = fs.libraries(directory).get(artifact, [])
        if identity not in fs.unreadable:
            return sorted(names, key=_soname_first, reverse=True) if len(names) > 1 else names
    names = artifact.file_names(target.windows)
    return [name for name in names if fs.has_entry(directory + SEP + name)]


def _soname_first(name: str) -> tuple[bool, Version, str]:
    """Return a sort key that favours sonames over other names, and then the newest version."""
    return is_soname(name), (*abi_of(name), 1 << 32), name


def _list_subdirectories(target: Target, artifact: Artifact) -> tuple[str, ...]:
    """Return the directories of an install that may hold an artifact, relative to its root."""
    branches, trunk = (WINDOWS_BRANCHES, WINDOWS) if target.windows else (LINUX_BRANCHES, LINUX)
    return expand(target, branches.get((artifact.inside, artifact.kind), ()) + trunk[artifact.kind])


def list_places_in_install(
    target: Target, root: str, artifact: Artifact, origin: Origin, lib: str = "lib64"
) -> Places:
    """Yield the places where an install would keep an artifact.

    The first place is yielded even if it does not exist, so that the trace mentions the install.
    """
    fs = target.fs
    if not fs.identity(root):
        yield Gap(origin.strategy, "no-directory", root)
        return
    subdirectories = _list_subdirectories(target, artifact)
    if root == fs.at("/usr"):
        subdirectories += expand(target, DISTRIBUTION[artifact.kind])
    for tree in _list_trees(target, root):
        for index, subdirectory in enumerate(subdirectories):
            top = subdirectory.partition("/")[0]
            if top == "lib64":
                yield from with_lib_swap(target, Place(tree + SEP + lib, origin), root)
            elif index == 0 or fs.identity(tree + SEP + top):
                for directory in fs.glob(subdirectory, tree):
                    yield from with_lib_swap(target, Place(directory, origin), root)


def _list_trees(target: Target, root: str) -> list[str]:
    """Return the root of an install, and for the HPC SDK the other trees that belong to it."""
    trees = [root.rstrip(SEP)]
    parent, _, version = root.rpartition(SEP)
    if parent.endswith(f"{SEP}cuda") and parse_version(version):
        others = [parent.removesuffix("cuda") + tree.format(version) for tree in HPC_SDK_TREES]
        trees += filter(target.fs.identity, others)
    return trees


def with_lib_swap(target: Target, place: Place, root: str) -> Places:
    """Yield a place, and then the same with its last lib or lib64 below `root` swapped."""
    yield place
    parts, above = place.directory.split(SEP), root.split(SEP)
    for index in range(len(parts) - 1, 0, -1):
        if parts[index] in ("lib", "lib64") and parts[: index + 1] != above[: index + 1]:
            parts[index] = "lib" if parts[index] == "lib64" else "lib64"
            twin = SEP.join(parts)
            if (target.fs.identity(twin) or twin) != target.fs.identity(place.directory):
                yield Place(twin, replace(place.origin, swapped=True))
            return


def list_wheel_directories(target: Target, site: str, artifact: Artifact) -> list[str]:
    """Return the directories in which the wheels of one site-packages keep an artifact."""
    fs, own_tree = target.fs, artifact.package.wheel
    names = fs.names(site)
    trees = fs.glob("nvidia/cu1*", site) if "nvidia" in names else []
    if own_tree.partition("/")[0] in names:
        trees += filter(fs.identity, fs.glob(own_tree, site))
    paths = own_directories(target, site, artifact)
    for tree in trees:
        for name in _list_subdirectories(target, artifact):
            paths += fs.glob("lib" if name == "lib64" else name, tree)
    if target.windows and artifact.kind == "library":
        paths.append(site + SEP + WINDOWS_BUNDLE + SEP + "lib")
    return list(filter(fs.identity, paths))


def own_directories(target: Target, site: str, artifact: Artifact) -> list[str]:
    """Return the directories of a wheel that is not laid out like a toolkit."""
    paths = []
    for pattern in artifact.package.directories:
        paths += [site] if pattern == "." else target.fs.glob(pattern, site)
    return paths


@cached
def find_root(target: Target, directory: str) -> str:
    """Return the root of a directory's install, or in an unknown layout the directory itself."""
    trunk, _ = split_major(target, directory)
    root = remove_ending(remove_ending(trunk, expand(target, LEAVES)), expand(target, FORKS))
    parent, _, version = root.rpartition(SEP)
    if parent.endswith(("/math_libs", "/comm_libs")) and parse_version(version):  # the HPC SDK
        root = f"{parent.rpartition('/')[0]}/cuda/{version}"
    return target.fs.at("/usr") if root == target.fs.at("") else root


@cached
def split_major(target: Target, directory: str) -> tuple[str, int | None]:
    """Split the CUDA major off a directory, in an install that has one for each major.

    For `bin/12.9` and `bin/12.9/x64`, the result is `bin` and 12.
    """
    parent, _, name = remove_ending(directory, expand(target, ("{win}",))).rpartition(SEP)
    release = parse_version(name)
    is_release = release and 9 <= release[0] < 100
    if is_release and remove_ending(parent, ("bin", "include", "lib")) != parent:
        return parent, release[0]
    return directory, None


def find_site_of_wheel(
    target: Target, root: str, artifact: Artifact
) -> tuple[str | None, int | None]:
    """Return the site-packages above a wheel's tree, and the CUDA major in the tree's name.

    Both are None for a root that is no wheel's.
    """
    parent, _, name = root.rpartition(SEP)
    major = int(name[2:]) if name[:2] == "cu" and name[2:].isdecimal() else None
    trees = artifact.package.wheel.replace("cu*", name).split()
    site = remove_ending(root, [f"nvidia/{name}", *trees] if major else trees)
    if target.windows and name == WINDOWS_BUNDLE:
        site = parent
    return (None, None) if site == root else (site, major)


def remove_ending(path: str, endings: Iterable[str]) -> str:
    """Return a path without the first of these endings that it has."""
    text = path.replace(SEP, "/")
    for ending in endings:
        if text.endswith("/" + ending):
            return path[: -len(ending) - 1]
    return path
