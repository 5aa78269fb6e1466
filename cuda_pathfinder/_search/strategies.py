"""Where to look. Each strategy is a generator whose order is its preference."""

from __future__ import annotations

from .._catalog import lookup
from .._machine import tidy
from .candidate import Place
from .disk import SEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .._catalog import Artifact
    from .candidate import Candidate, Remark
    from .inventory import Inventory

    Places = Iterator[Place | Remark]

# The libraries by which an install is known.
LANDMARKS = tuple(map(lookup, ("nvrtc", "nvJitLink", "nvvm", "cudart", "cublas")))
HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")
MODULE_VARIABLES = ("EBROOTCUDA", "NVHPC_CUDA_HOME", "NVHPC_ROOT")

# A `*` matches any text, newest version first.
LINUX_ROOTS = (
    "/usr/local/cuda",
    "/usr/local/cuda-*",
    "/opt/cuda",
    "/usr",
    "/usr/lib/cuda",
    "/usr/local",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/1*",
)
WINDOWS_ROOTS = ("NVIDIA GPU Computing Toolkit/CUDA/v*",)  # under Program Files

# Products with installers of their own: (name, kind): (Linux, under Program Files).
PRODUCTS = {
    ("cudnn", "library"): (
        (),
        ("NVIDIA/CUDNN/v*/bin/*/{win}", "NVIDIA/CUDNN/v*/bin/*", "NVIDIA/CUDNN/v*/bin"),
    ),
    ("cudnn", "headers"): ((), ("NVIDIA/CUDNN/v*/include/*", "NVIDIA/CUDNN/v*/include")),
    ("ncu", "binary"): (("/opt/nvidia/nsight-compute/*",), ("NVIDIA Corporation/Nsight Compute *",)),
    ("nsys", "binary"): (
        ("/opt/nvidia/nsight-systems/*/bin",),
        ("NVIDIA Corporation/Nsight Systems */target-windows-*",),
    ),
}


def system_loader(inventory: Inventory, artifact: Artifact) -> Places:
    """What the loader would pick. For what is never on its path, the toolkit that its libraries lie in."""
    if artifact.kind == "library":
        for place in inventory.system_loader.places(artifact):
            if isinstance(place, Place) and _left_to_conda(inventory, place.directory, artifact):
                yield "system-loader", place.directory, "skipped", "part of the conda environment"
            else:
                yield place
    if artifact.of_driver or (artifact.kind == "library" and artifact.inside not in ("nvvm", "cupti")):
        return
    toolkits = inventory.system_loader.toolkits(LANDMARKS)
    for root, (detail, default) in toolkits.items():
        if not _left_to_conda(inventory, root, artifact):
            yield from in_install(inventory, artifact, root, "system-loader", detail, default)
    if not toolkits and artifact.kind != "library":
        yield "system-loader", None, "absent", "the loader knows no CUDA toolkit"


def _left_to_conda(inventory: Inventory, directory: str, artifact: Artifact) -> bool:
    """conda's Python has its `lib` in its RPATH, but the environment has a place of its own in the order."""
    if inventory.packages.conda_prefix is None or artifact.of_driver:
        return False
    root = inventory.packages.conda_prefix + (SEP + "Library") * inventory.machine.windows
    return inventory.installs.root_of(inventory.disk.real(directory)) == inventory.disk.real(root)


def site_packages(inventory: Inventory, artifact: Artifact) -> Places:
    """NVIDIA's wheels, wherever sys.path leads."""
    disk, sites = inventory.disk, inventory.packages.sites
    directories = [each for site in sites for each in inventory.installs.wheel_directories(site, artifact)]
    for directory in directories:
        yield Place("site-packages", directory, "")
    for path in (each for site in sites for each in (site, f"{site}{SEP}nvidia")) if disk.unreadable else ():
        if disk.identity(path) in disk.unreadable:
            yield Place("site-packages", path, "", names=[])
    if not directories:
        yield "site-packages", None, "absent", f"no such wheel in the {len(sites)} entries of sys.path"


def cuda_home(inventory: Inventory, artifact: Artifact) -> Places:
    variables = [*HOME_VARIABLES, artifact.package.variable]
    if "CUDA_PATH" in inventory.settings.order:
        variables.remove("CUDA_PATH")
    return from_variables(inventory, artifact, variables)


def cuda_path(inventory: Inventory, artifact: Artifact) -> Places:
    """For an order that puts CUDA_PATH somewhere else than just after CUDA_HOME."""
    return from_variables(inventory, artifact, ["CUDA_PATH"])


def from_variables(
    inventory: Inventory, artifact: Artifact, variables: Iterable[str], found_via: str = "CUDA_HOME"
) -> Places:
    environ = inventory.machine.environ
    values = {name: environ[name] for name in variables if name and tidy(environ.get(name, ""))}
    for variable, value in values.items():
        from .variables import paths_in, roots_meant_by

        roots = [root for path in paths_in(inventory, value) for root in roots_meant_by(inventory, path)]
        if not roots:
            yield found_via, value, "absent", f"{variable} names no directory that exists"
        for root in roots:
            yield from in_install(inventory, artifact, root, found_via, variable)
    if not values and found_via == "CUDA_HOME":
        yield found_via, None, "skipped", f"not set: {', '.join(filter(None, variables))}"


def conda(inventory: Inventory, artifact: Artifact) -> Places:
    """The interpreter's own environment, activated or not, and then the activated one."""
    own = inventory.packages.conda_prefix
    prefixes = {own: "this Python's environment"} if own else {}
    if value := inventory.machine.environ.get("CONDA_PREFIX"):
        from .variables import paths_in

        prefixes |= {path: "CONDA_PREFIX" for path in paths_in(inventory, value) if path != own}
    for prefix, detail in prefixes.items():
        root = prefix + (SEP + "Library") * inventory.machine.windows
        yield from in_install(inventory, artifact, root, "conda", detail, lib="lib")
    if not prefixes:
        yield "conda", None, "skipped", "no conda environment"


def well_known(inventory: Inventory, artifact: Artifact) -> Places:
    """The toolkit of nvcc on PATH, and where installers and distributions put things."""
    machine = inventory.machine
    if artifact.of_driver:
        from .driver import places

        yield from places(inventory, artifact)
    else:
        yield from from_variables(inventory, artifact, MODULE_VARIABLES, "well-known")
        if inventory.well_known_roots is None:
            inventory.well_known_roots = _well_known_roots(inventory)
        for root, detail in inventory.well_known_roots:
            yield from in_install(inventory, artifact, root, "well-known", detail, default=True)
    for pattern in PRODUCTS.get((artifact.name, artifact.kind), ((), ()))[machine.windows]:
        for directory in inventory.disk.glob(inventory.installs.expand((pattern,))[0], system_root(inventory)):
            yield Place("well-known", directory, "its installer's directory", default=True)
    if artifact.kind == "binary":
        for directory in machine.path_entries():
            if inventory.files_in(directory, artifact):
                yield Place("well-known", directory, "PATH", default=True)


def system_root(inventory: Inventory) -> str:
    machine = inventory.machine
    return machine.environ.get("PROGRAMFILES", machine.at("/Program Files")) if machine.windows else machine.root


def _well_known_roots(inventory: Inventory) -> list[tuple[str, str]]:
    machine, disk = inventory.machine, inventory.disk
    offered = []
    for directory in machine.path_entries():
        if disk.identity(nvcc := f"{directory}{SEP}nvcc{'.exe' * machine.windows}"):
            from .variables import roots_of_nvcc

            offered += [(root, "nvcc on PATH") for root in roots_of_nvcc(inventory, nvcc)]
    for pattern in WINDOWS_ROOTS if machine.windows else LINUX_ROOTS:
        for root in disk.glob(pattern, system_root(inventory)):
            offered.append((root, "usual location"))
    firsts: dict[object, tuple[str, str]] = {}
    for root, detail in offered:
        firsts.setdefault(disk.identity(root) or root, (root, detail))
    return list(firsts.values())


def beside(inventory: Inventory, artifact: Artifact, anchor: Candidate) -> Places:
    """The install of a component that has been chosen, for its companions."""
    place, detail = anchor.place, f"beside {anchor.artifact.name}"
    found_via = "system-loader" if place.found_via == "already-loaded" else place.found_via
    directories = [place.directory, anchor.real.rpartition(SEP)[0]] if artifact.kind == "library" else []
    if anchor.in_wheel:
        directories += inventory.installs.wheel_directories(anchor.install, artifact)
    for row, soname in anchor.needs:  # a system directory is asked only for names, and this may be a rare one
        if row is artifact and soname and inventory.disk.identity(place.directory + SEP + soname):
            yield Place(found_via, place.directory, detail, place.default, [soname])
    for directory in dict.fromkeys(directories):
        yield Place(found_via, directory, detail, place.default)
    if not anchor.in_wheel:
        yield from in_install(inventory, artifact, anchor.install, found_via, detail, place.default)


def in_install(
    inventory: Inventory,
    artifact: Artifact,
    root: str,
    found_via: str,
    detail: str,
    default: bool = False,
    lib: str = "lib64",
) -> Places:
    if not inventory.disk.identity(root):
        yield found_via, root, "absent", "no such directory"
        return
    for directory in inventory.installs.directories(root, artifact, lib):
        yield from with_swap(inventory, Place(found_via, directory, detail, default), root)


def with_swap(inventory: Inventory, place: Place, root: str) -> Places:
    """A directory, and then the same with its last lib or lib64 below `root` swapped, if that is another one."""
    yield place
    parts, above, identity = place.directory.split(SEP), root.split(SEP), inventory.disk.identity
    for index in range(len(parts) - 1, 0, -1):
        if parts[index] in ("lib", "lib64") and parts[: index + 1] != above[: index + 1]:
            parts[index] = "lib" if parts[index] == "lib64" else "lib64"
            twin = SEP.join(parts)
            if (identity(twin) or twin) != identity(place.directory):
                yield Place(place.found_via, twin, f"{place.detail}, lib/lib64 swap", place.default)
            return


STRATEGIES: dict[str, Callable[[Inventory, Artifact], Places]] = {
    "system-loader": system_loader,
    "site-packages": site_packages,
    "CUDA_PATH": cuda_path,
    "CUDA_HOME": cuda_home,
    "conda": conda,
    "well-known": well_known,
}
DEFAULT_ORDER = ("system-loader", "site-packages", "CUDA_HOME", "conda", "well-known")
STAND_IN_ORDER = ("site-packages", "conda", "system-loader", "CUDA_PATH", "CUDA_HOME", "well-known")
DRIVER_ORDER = ("system-loader", "well-known")
