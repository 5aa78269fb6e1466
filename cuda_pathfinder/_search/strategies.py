"""Where to look. A strategy is a tuple of sources, and a source yields places, the best first."""

from __future__ import annotations

from .._catalog import LANDMARKS
from .._formats import FormatError
from .._model import Gap, Origin, Place, cached, replace
from .._target import strip_quotes
from .._target.filesystem import SEP, WSL_DRIVER
from .._versions import is_soname
from .layouts import (
    expand,
    find_root,
    find_site_of_wheel,
    list_files_in,
    list_places_in_install,
    list_wheel_directories,
    with_lib_swap,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .._catalog import Artifact
    from .._model import Candidate
    from .._target import Target
    from .layouts import Places

    Source = Callable[[Target, Artifact], Places]

DEFAULT_ORDER = ("system-loader", "site-packages", "CUDA_HOME", "conda", "well-known")
STAND_IN_ORDER = ("site-packages", "conda", "system-loader", "CUDA_PATH", "CUDA_HOME", "well-known")
DRIVER_ORDER = ("system-loader", "well-known")

HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")
MODULE_VARIABLES = ("EBROOTCUDA", "NVHPC_CUDA_HOME", "NVHPC_ROOT")

# A `*` matches any text, newest version first. Those for Windows lie under Program Files.
LINUX_ROOTS = (
    "/usr/local/cuda",
    "/usr/local/cuda-*",
    "/opt/cuda",
    "/usr",
    "/usr/lib/cuda",
    "/usr/local",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/1*",
)
WINDOWS_ROOTS = ("NVIDIA GPU Computing Toolkit/CUDA/v*",)

# Products with installers of their own, by name and kind.
LINUX_PRODUCTS = {
    ("ncu", "binary"): ("/opt/nvidia/nsight-compute/*",),
    ("nsys", "binary"): ("/opt/nvidia/nsight-systems/*/bin",),
}
WINDOWS_PRODUCTS = {
    ("cudnn", "library"): (
        "NVIDIA/CUDNN/v*/bin/*/{win}",
        "NVIDIA/CUDNN/v*/bin/*",
        "NVIDIA/CUDNN/v*/bin",
    ),
    ("cudnn", "headers"): ("NVIDIA/CUDNN/v*/include/*", "NVIDIA/CUDNN/v*/include"),
    ("ncu", "binary"): ("NVIDIA Corporation/Nsight Compute *",),
    ("nsys", "binary"): ("NVIDIA Corporation/Nsight Systems */target-windows-*",),
}

LINUX_DRIVER_DIRECTORIES = {
    "library": (
        WSL_DRIVER,
        "/usr/local/nvidia/lib64",
        "/usr/lib64-nvidia",
        "/run/opengl-driver/lib",
        "/.singularity.d/libs",
        "/usr/lib/{gnu}/nvidia",
        "/usr/lib/{gnu}/nvidia/current",
        "/usr/lib/{gnu}/tegra",
    ),
    "binary": (WSL_DRIVER, "/usr/local/nvidia/bin", "/opt/bin", "/usr/bin"),
}
WINDOWS_DRIVER_DIRECTORIES = ("NVIDIA Corporation/NVSMI",)  # where older drivers put NVML


def loader_finds(target: Target, artifact: Artifact) -> Places:
    """Yield what dlopen or LoadLibrary would pick by name."""
    if artifact.kind != "library":
        return
    for place in list_loader_places(target, artifact):
        if isinstance(place, Place) and _is_left_to_conda(target, place.directory, artifact):
            yield Gap("system-loader", "left-to-conda", place.directory)
        else:
            yield place


def list_loader_places(target: Target, artifact: Artifact) -> Places:
    """Yield every copy of a library in the loader's directories and cache, of any release.

    The copies that a program would get by their soname come first, in the loader's order.
    """
    loader, unreachable = target.loader, []
    if target.windows:
        yield from loader.listed(None)
        return
    for place in loader.listed(None):
        names = list_files_in(target, place.directory, artifact)
        sonames = [name for name in names if is_soname(name) or name in artifact.sonames]
        unreachable += [replace(place, names=[name]) for name in names if name not in sonames]
        yield Place(place.directory, place.origin, sonames)
    cached: dict[str, Place] = {}
    for file in artifact.files:
        for name, place in loader.in_cache(f"lib{file}.so"):
            if cached.setdefault(name, place) is not place:  # glibc tries only the first entry
                unreachable.append(place)
    yield from cached.values()
    if isinstance(loader.cache, FormatError):
        yield Gap("system-loader", "bad-cache", loader.cache_path, str(loader.cache))
    elif not cached:
        yield Gap("system-loader", "no-cache-entry", loader.cache_path)
    yield from loader.defaults
    yield from unreachable


def windows_directories(target: Target, artifact: Artifact) -> Places:
    """Yield where LoadLibrary looks before it comes to PATH."""
    if artifact.kind != "library":
        return
    for place in target.loader.listed(None):
        if place.origin.route == "dll-order":
            yield place


def loader_toolkits(target: Target, artifact: Artifact) -> Places:
    """Yield places in the toolkits that the loader's CUDA libraries belong to.

    This finds what is never on the loader's path itself, such as headers, programs and nvvm.
    """
    if artifact.kind == "library" and artifact.inside not in ("nvvm", "cupti"):
        return
    toolkits = _find_loader_toolkits(target)
    for root, origin in toolkits.items():
        if not _is_left_to_conda(target, root, artifact):
            yield from list_places_in_install(target, root, artifact, origin)
    if not toolkits and artifact.kind != "library":
        yield Gap("system-loader", "no-toolkit")


@cached
def _find_loader_toolkits(target: Target) -> dict[str, Origin]:
    """Return the root of each such toolkit, with those that the user chose first."""
    places = [
        (landmark, place)
        for landmark in LANDMARKS
        for place in list_loader_places(target, landmark)
        if isinstance(place, Place)
    ]
    toolkits: dict[str, Origin] = {}
    for landmark, place in sorted(places, key=lambda pair: pair[1].origin.default):
        way = place.origin
        if way.route == "default-directory" and target.loader.has_cache:
            continue  # the cache covers them
        for name in list_names_at(target, place, landmark):
            directory = target.fs.real(place.directory + SEP + name).rpartition(SEP)[0]
            root = find_root(target, directory)
            if root not in toolkits and find_site_of_wheel(target, root, landmark)[0] is None:
                toolkits[root] = replace(way, route="toolkit", neighbour=name, through=way)
    return toolkits


def _is_left_to_conda(target: Target, directory: str, artifact: Artifact) -> bool:
    """Return whether a directory belongs to the interpreter's conda environment.

    conda's Python offers its `lib` to the loader by RPATH, but conda has its own place in the
    order.
    """
    prefix = target.distributions.conda_prefix
    if prefix is None or artifact.is_part_of_driver:
        return False
    root = target.fs.real(_conda_root(target, prefix))
    return find_root(target, target.fs.real(directory)) == root


def wheels(target: Target, artifact: Artifact) -> Places:
    """Yield the directories of NVIDIA's wheels, wherever sys.path leads."""
    fs, sites = target.fs, target.distributions.sites
    origin = Origin("site-packages", "wheel", own=True)
    package = artifact.package
    may_be_elsewhere = (
        package.directories or target.windows or not package.wheel.startswith("nvidia/")
    )
    likely = sites if may_be_elsewhere else _list_sites_of_nvidia(target)
    directories = [
        path for site in likely for path in list_wheel_directories(target, site, artifact)
    ]
    for directory in directories:
        yield Place(directory, origin)
    if fs.unreadable:
        # The trace should mention a directory that could not be listed.
        for directory in [path for site in sites for path in (site, f"{site}{SEP}nvidia")]:
            if fs.identity(directory) in fs.unreadable:
                yield Place(directory, origin, names=[])
    if not directories:
        yield Gap("site-packages", "no-wheel", subject=str(len(sites)))


@cached
def _list_sites_of_nvidia(target: Target) -> list[str]:
    return [site for site in target.distributions.sites if "nvidia" in target.fs.names(site)]


def cuda_home(target: Target, artifact: Artifact) -> Places:
    """Yield places in the installs that CUDA_HOME and similar variables name."""
    return from_variables(target, artifact, [*HOME_VARIABLES, artifact.package.variable])


def cuda_path(target: Target, artifact: Artifact) -> Places:
    """Yield places in the install of CUDA_PATH, where the order lists that variable by itself."""
    return from_variables(target, artifact, ["CUDA_PATH"])


def cuda_home_without_cuda_path(target: Target, artifact: Artifact) -> Places:
    """Yield the same as `cuda_home`, for an order that lists CUDA_PATH by itself."""
    others = [name for name in HOME_VARIABLES if name != "CUDA_PATH"]
    return from_variables(target, artifact, [*others, artifact.package.variable])


def from_variables(
    target: Target, artifact: Artifact, variables: Sequence[str], strategy: str = "CUDA_HOME"
) -> Places:
    """Yield the places in the installs that some variables name."""
    names = list(filter(None, variables))
    values = {
        name: target.environ[name] for name in names if strip_quotes(target.environ.get(name, ""))
    }
    if not values and strategy == "CUDA_HOME":
        yield Gap(strategy, "unset", subject=", ".join(names))
    for variable, value in values.items():
        from .typed_paths import find_roots_in

        roots = find_roots_in(target, value)
        if not roots:
            yield Gap(strategy, "stale", value, variable)
        for root in roots:
            yield from list_places_in_install(
                target, root, artifact, Origin(strategy, "variable", variable)
            )


def conda_environments(target: Target, artifact: Artifact) -> Places:
    """Yield the interpreter's own environment, activated or not, and then the activated one."""
    origins = {}
    if own := target.distributions.conda_prefix:
        origins[own] = Origin("conda", "own-conda", own=True)
    if value := target.environ.get("CONDA_PREFIX"):
        from .typed_paths import find_paths_in

        for prefix in find_paths_in(target, value):
            origins.setdefault(prefix, Origin("conda", "variable", "CONDA_PREFIX"))
    for prefix, origin in origins.items():
        yield from list_places_in_install(
            target, _conda_root(target, prefix), artifact, origin, lib="lib"
        )
    if not origins:
        yield Gap("conda", "no-conda")


def _conda_root(target: Target, prefix: str) -> str:
    return f"{prefix}{SEP}Library" if target.windows else prefix


def driver_directories(target: Target, artifact: Artifact) -> Places:
    """Yield where containers, WSL and distributions put the driver without telling the loader."""
    windows, origin = target.windows, Origin("well-known", "driver-directory")
    patterns = WINDOWS_DRIVER_DIRECTORIES if windows else LINUX_DRIVER_DIRECTORIES[artifact.kind]
    for directory in _find_matches(target, patterns):
        yield from with_lib_swap(target, Place(directory, origin), target.fs.at("/"))


def cluster_modules(target: Target, artifact: Artifact) -> Places:
    """Yield places in the installs that a cluster's `module load` names in variables."""
    return from_variables(target, artifact, MODULE_VARIABLES, "well-known")


def toolkit_of_nvcc(target: Target, artifact: Artifact) -> Places:
    """Yield the install of each nvcc on PATH."""
    name = "nvcc.exe" if target.windows else "nvcc"
    origin = Origin("well-known", "nvcc", default=True)
    for directory in filter(target.fs.is_reachable, target.path_entries()):
        if target.fs.identity(directory + SEP + name):
            from .typed_paths import find_roots_of_nvcc

            for root in find_roots_of_nvcc(target, directory + SEP + name):
                yield from list_places_in_install(target, root, artifact, origin)


def usual_locations(target: Target, artifact: Artifact) -> Places:
    """Yield where installers and distributions put the toolkit."""
    origin = Origin("well-known", "usual-location", default=True)
    for root in _find_usual_roots(target):
        yield from list_places_in_install(target, root, artifact, origin)


@cached
def _find_usual_roots(target: Target) -> list[str]:
    roots: dict[object, str] = {}
    for root in _find_matches(target, WINDOWS_ROOTS if target.windows else LINUX_ROOTS):
        roots.setdefault(target.fs.identity(root) or root, root)
    return list(roots.values())


def product_installers(target: Target, artifact: Artifact) -> Places:
    """Yield the directories of a product that has an installer of its own."""
    products = WINDOWS_PRODUCTS if target.windows else LINUX_PRODUCTS
    for directory in _find_matches(target, products.get((artifact.name, artifact.kind), ())):
        yield Place(directory, Origin("well-known", "installer", default=True))


def programs_on_path(target: Target, artifact: Artifact) -> Places:
    """Yield the entries of PATH that hold a program."""
    if artifact.kind != "binary":
        return
    for directory in filter(target.fs.is_reachable, target.path_entries()):
        if list_files_in(target, directory, artifact):
            yield Place(directory, Origin("well-known", "variable", "PATH", default=True))


STRATEGIES: dict[str, tuple[Source, ...]] = {
    "system-loader": (loader_finds, loader_toolkits),
    "site-packages": (wheels,),
    "CUDA_PATH": (cuda_path,),
    "CUDA_HOME": (cuda_home,),
    "conda": (conda_environments,),
    "well-known": (
        cluster_modules,
        toolkit_of_nvcc,
        usual_locations,
        product_installers,
        programs_on_path,
    ),
}
# The driver's files belong to no toolkit.
DRIVER_STRATEGIES: dict[str, tuple[Source, ...]] = STRATEGIES | {
    "system-loader": (loader_finds,),
    "well-known": (driver_directories, programs_on_path),
}


def list_sources(
    strategy: str, artifact: Artifact, order: Sequence[str], windows: bool, on_path: bool
) -> Sequence[Source]:
    """Return the sources of a strategy.

    Without `on_path`, it leaves out those that search PATH, where a dead network mount may lie.
    """
    sources = (DRIVER_STRATEGIES if artifact.is_part_of_driver else STRATEGIES)[strategy]
    if strategy == "CUDA_HOME" and "CUDA_PATH" in order:
        return [cuda_home_without_cuda_path]
    # Every load searches the strategies ahead of the wheels anyway, so skipping them saves nothing.
    ahead_of_wheels = order[: order.index("site-packages")] if "site-packages" in order else ()
    if on_path or strategy in ahead_of_wheels:
        return sources
    if windows and strategy == "system-loader":
        return [windows_directories]
    return [source for source in sources if source not in (toolkit_of_nvcc, programs_on_path)]


def beside(target: Target, artifact: Artifact, anchor: Candidate) -> Places:
    """Yield places in the install of a copy that has been chosen, and on that copy's RPATH."""
    strategy = anchor.origin.strategy
    origin = Origin(
        "system-loader" if strategy == "already-loaded" else strategy,
        "beside",
        own=anchor.origin.own,
        default=anchor.origin.default,
        neighbour=anchor.artifact.name,
    )
    needs = [need for need in anchor.needs if need.artifact is artifact]
    directories = []
    if artifact.kind == "library":
        # A system directory is searched only for the usual sonames, and this may be another.
        for need in needs:
            if need.soname and target.fs.identity(anchor.directory + SEP + need.soname):
                yield Place(anchor.directory, origin, [need.soname])
        directories += [anchor.directory, anchor.real_directory]
    if anchor.in_wheel:
        directories += list_wheel_directories(target, anchor.install, artifact)
    for directory in dict.fromkeys(directories):
        yield Place(directory, origin)
    if not anchor.in_wheel:
        yield from list_places_in_install(target, anchor.install, artifact, origin)
    for binary in dict.fromkeys(need.needed_by for need in needs):
        yield from (
            place for place in target.loader.listed(binary) if place.origin.route == "rpath"
        )


def list_names_at(target: Target, place: Place | Gap, artifact: Artifact) -> Sequence[str]:
    """Return the names of the files to try in a place."""
    if isinstance(place, Gap):
        return ()
    return list_files_in(target, place.directory, artifact) if place.names is None else place.names


def _find_matches(target: Target, patterns: tuple[str, ...]) -> list[str]:
    """Return the paths that some patterns match: under the root, or under Program Files."""
    fs, top = target.fs, target.fs.root
    if target.windows:
        top = target.environ.get("PROGRAMFILES", fs.at("/Program Files"))
    return [path for pattern in expand(target, patterns) for path in fs.glob(pattern, top)]
