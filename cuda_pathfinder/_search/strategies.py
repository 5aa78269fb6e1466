"""Where to look. Each strategy is a generator whose order is its preference."""

from __future__ import annotations

import os

from .. import _catalog
from .._catalog import layouts
from .._machine import tidy
from .._records import Step
from .candidate import Candidate, Place
from .installs import swapped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .._catalog import Artifact
    from .inventory import Inventory

    Places = Iterator[Place | Step]

# The libraries by which an install is known.
LANDMARKS = tuple(map(_catalog.lookup, ("nvrtc", "nvJitLink", "nvvm", "cudart", "cublas")))


def system_loader(inventory: Inventory, artifact: Artifact) -> Places:
    """What the loader would pick. For what is never on its path, the toolkit that its libraries lie in."""
    if artifact.kind == "library":
        for place in inventory.system_loader.places(artifact):
            if isinstance(place, Place) and _left_to_conda(inventory, place.directory, artifact):
                yield Step("system-loader", place.directory, "skipped", "part of the conda environment")
            else:
                yield place
    if artifact.of_driver or (artifact.kind == "library" and artifact.inside not in ("nvvm", "cupti")):
        return
    toolkits: dict[str, Candidate] = {}
    for landmark in LANDMARKS:
        for copy in inventory.judge(inventory.system_loader.places(landmark), landmark):
            if isinstance(copy, Candidate) and not copy.problem and not copy.in_wheel:
                known = toolkits.setdefault(copy.install, copy)
                if known.place.default and not copy.place.default:
                    toolkits[copy.install] = copy
    for root, copy in sorted(toolkits.items(), key=lambda item: item[1].place.default):
        if not _left_to_conda(inventory, root, artifact):
            detail = f"toolkit of {copy.name} in {copy.place.detail}"
            yield from in_install(inventory, artifact, root, "system-loader", detail, copy.place.default)
    if not toolkits and artifact.kind != "library":
        yield Step("system-loader", None, "absent", "the loader knows no CUDA toolkit")


def _left_to_conda(inventory: Inventory, directory: str, artifact: Artifact) -> bool:
    """conda's Python has its `lib` in its RPATH, but the environment has a place of its own in the order."""
    if inventory.packages.conda_prefix is None or artifact.of_driver:
        return False
    root = _conda_root(inventory, inventory.packages.conda_prefix)
    return inventory.installs.root_of(inventory.disk.real(directory)) == inventory.disk.real(root)


def site_packages(inventory: Inventory, artifact: Artifact) -> Places:
    """NVIDIA's wheels, wherever sys.path leads."""
    sites = inventory.packages.sites
    directories = [each for site in sites for each in inventory.installs.wheel_directories(site, artifact)]
    for directory in directories:
        yield Place("site-packages", directory, "")
    for path in (each for site in sites for each in (site, os.path.join(site, "nvidia"))):
        if reason := inventory.disk.unreadable(path):
            yield Step("site-packages", path, "skipped", f"unreadable: {reason}")
    if not directories:
        yield Step("site-packages", None, "absent", f"no such wheel in the {len(sites)} entries of sys.path")


def cuda_home(inventory: Inventory, artifact: Artifact) -> Places:
    variables = [*layouts.HOME_VARIABLES, artifact.package.variable]
    if "CUDA_PATH" in inventory.settings.order:
        variables.remove("CUDA_PATH")
    return from_variables(inventory, artifact, variables)


def cuda_path(inventory: Inventory, artifact: Artifact) -> Places:
    """For an order that puts CUDA_PATH somewhere else than just after CUDA_HOME."""
    return from_variables(inventory, artifact, ["CUDA_PATH"])


def from_variables(
    inventory: Inventory, artifact: Artifact, variables: Iterable[str], found_via: str = "CUDA_HOME"
) -> Places:
    values = {name: value for name in variables if name and tidy(value := inventory.machine.environ.get(name, ""))}
    for variable, value in values.items():
        roots = inventory.roots_in(value)
        if not roots:
            yield Step(found_via, value, "absent", f"{variable} names no directory that exists")
        for root in roots:
            yield from in_install(inventory, artifact, root, found_via, variable)
    if not values and found_via == "CUDA_HOME":
        yield Step(found_via, None, "skipped", f"not set: {', '.join(filter(None, variables))}")


def conda(inventory: Inventory, artifact: Artifact) -> Places:
    """The interpreter's own environment, activated or not, and then the activated one."""
    own = inventory.packages.conda_prefix
    roots = {_conda_root(inventory, own): "this Python's environment"} if own else {}
    for prefix in inventory.paths_in(inventory.machine.environ.get("CONDA_PREFIX", "")):
        roots.setdefault(_conda_root(inventory, prefix), "CONDA_PREFIX")
    for root, detail in roots.items():
        yield from in_install(inventory, artifact, root, "conda", detail, lib="lib")
    if not roots:
        yield Step("conda", None, "skipped", "no conda environment")


def _conda_root(inventory: Inventory, prefix: str) -> str:
    return os.path.join(prefix, "Library") if inventory.machine.windows else prefix


def well_known(inventory: Inventory, artifact: Artifact) -> Places:
    """The toolkit of nvcc on PATH, and where installers and distributions put things."""
    machine, disk = inventory.machine, inventory.disk
    if artifact.of_driver:
        yield from _driver_directories(inventory, artifact)
    else:
        yield from from_variables(inventory, artifact, layouts.MODULE_VARIABLES, "well-known")
        for root, detail in _well_known_roots(inventory).items():
            yield from in_install(inventory, artifact, root, "well-known", detail, default=True)
    for pattern in layouts.PRODUCTS.get((artifact.name, artifact.kind), ((), ()))[machine.windows]:
        for directory in disk.glob(inventory.installs.expand((pattern,))[0], _system_root(inventory)):
            yield Place("well-known", directory, "its installer's directory", default=True)
    if artifact.kind == "binary":
        for directory in machine.path_entries():
            if names := inventory.files_in(directory, artifact):
                yield Place("well-known", directory, "PATH", default=True, names=names)


def _system_root(inventory: Inventory) -> str:
    machine = inventory.machine
    return machine.environ.get("PROGRAMFILES", machine.at("/Program Files")) if machine.windows else machine.root


def _well_known_roots(inventory: Inventory) -> dict[str, str]:
    if inventory.well_known_roots is None:
        disk, installs = inventory.disk, inventory.installs
        offered = [
            (root, "nvcc on PATH") for nvcc in _nvcc_on_path(inventory) for root in installs.roots_meant_by(nvcc)
        ]
        for pattern in layouts.WINDOWS_ROOTS if inventory.machine.windows else layouts.LINUX_ROOTS:
            for path in disk.glob(pattern, _system_root(inventory)):
                roots = installs.roots_meant_by(path) if "hpc_sdk" in pattern else [path]
                offered += [(root, "usual location") for root in roots]
        unique = {disk.real(root): (root, detail) for root, detail in reversed(offered)}
        inventory.well_known_roots = dict(entry for entry in offered if entry in unique.values())
    return inventory.well_known_roots


def _nvcc_on_path(inventory: Inventory) -> Iterator[str]:
    nvcc = _catalog.lookup("nvcc", "binary")
    for directory in inventory.machine.path_entries():
        for name in inventory.files_in(directory, nvcc):
            path = os.path.join(directory, name)
            head = inventory.disk.text(path, 4096)
            if head.startswith("#!"):  # a wrapper, which names the real one
                words = [word.strip("\"'") for word in head.split()] + head.split('"') + head.split("'")
                yield from (word for word in words if word.startswith("/") and word.endswith("/nvcc"))
            yield path
            if os.path.basename(os.path.dirname(directory)) == "compilers":  # the HPC SDK's own wrapper
                yield os.path.dirname(directory)


def _driver_directories(inventory: Inventory, artifact: Artifact) -> Places:
    machine = inventory.machine
    if machine.windows:
        directories = inventory.disk.glob(layouts.WINDOWS_DRIVER_DIRECTORY, _system_root(inventory))
    else:
        directories = [
            machine.at(path) for path in inventory.installs.expand(layouts.DRIVER_DIRECTORIES[artifact.kind])
        ]
    for directory in directories:
        yield from _with_swap(inventory, artifact, Place("well-known", directory, "driver directory"), machine.at("/"))


def in_install(
    inventory: Inventory,
    artifact: Artifact,
    root: str,
    found_via: str,
    detail: str,
    default: bool = False,
    lib: str = "lib64",
) -> Places:
    if not inventory.disk.exists(root):
        yield Step(found_via, root, "absent", "no such directory")
        return
    for directory in inventory.installs.directories(root, artifact, lib):
        yield from _with_swap(inventory, artifact, Place(found_via, directory, detail, default=default), root)


def _with_swap(inventory: Inventory, artifact: Artifact, place: Place, root: str) -> Places:
    """A directory, and then its lib/lib64 twin, unless that is the same directory under another name."""
    yield place
    twin = swapped(place.directory, root)
    if twin and inventory.disk.real(twin) != inventory.disk.real(place.directory):
        yield Place(place.found_via, twin, f"{place.detail}, lib/lib64 swap", default=place.default)


STRATEGIES: dict[str, Callable[[Inventory, Artifact], Places]] = {
    "system-loader": system_loader,
    "site-packages": site_packages,
    "CUDA_PATH": cuda_path,
    "CUDA_HOME": cuda_home,
    "conda": conda,
    "well-known": well_known,
}


def pinned(inventory: Inventory, artifact: Artifact, value: str, setting: str) -> Places:
    """A file, a directory that holds it, or an install."""
    paths = inventory.paths_in(value)
    if not paths:
        yield Step("pin", value, "absent", "no such file or directory")
    for path in paths:
        if os.path.isdir(path) and not _catalog.library_of(os.path.basename(path), inventory.machine.windows):
            yield Place("pin", path, setting)
            if not inventory.files_in(path, artifact):
                yield from in_root(inventory, artifact, path, setting)
        else:
            yield Place("pin", os.path.dirname(path), setting, names=[os.path.basename(path)])


def in_root(inventory: Inventory, artifact: Artifact, path: str, setting: str) -> Places:
    """One install, which may be a toolkit, a conda environment or a tree of wheels."""
    site = os.path.dirname(path) if os.path.basename(path) == "nvidia" else path
    for directory in inventory.installs.wheel_directories(site, artifact):
        yield Place("pin", directory, setting)
    for root in inventory.installs.roots_meant_by(path):
        yield from in_install(inventory, artifact, root, "pin", setting)


def beside(inventory: Inventory, artifact: Artifact, anchor: Candidate) -> Places:
    """The install of a component that has been chosen, for its companions."""
    place, detail = anchor.place, f"beside {anchor.artifact.name}"
    found_via = "system-loader" if place.found_via == "already-loaded" else place.found_via
    if artifact.kind == "library":
        for directory in dict.fromkeys((place.directory, os.path.dirname(anchor.real))):
            yield Place(found_via, directory, detail, default=place.default)
    if anchor.in_wheel:
        for directory in inventory.installs.wheel_directories(anchor.install, artifact):
            yield Place(found_via, directory, detail, default=place.default)
    else:
        yield from in_install(inventory, artifact, anchor.install, found_via, detail, place.default)
