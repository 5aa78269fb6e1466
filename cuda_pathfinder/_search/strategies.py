"""Where to look. Each strategy is a generator whose order is its preference."""

from __future__ import annotations

from .._catalog import lookup
from .._formats import FormatError, LoaderCache
from .._machine import absolute, tidy
from .._versions import is_soname
from .candidate import Place
from .installs import SEP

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
    ("ncu", "binary"): (
        ("/opt/nvidia/nsight-compute/*",),
        ("NVIDIA Corporation/Nsight Compute *",),
    ),
    ("nsys", "binary"): (
        ("/opt/nvidia/nsight-systems/*/bin",),
        ("NVIDIA Corporation/Nsight Systems */target-windows-*",),
    ),
}

# glibc tries these subdirectories of each directory first, on a processor with all the features up to them.
HWCAPS = (
    ("x86-64-v2", "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3"),
    ("x86-64-v3", "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"),
    ("x86-64-v4", "avx512bw avx512cd avx512dq avx512f avx512vl"),
)


def system_loader(inventory: Inventory, artifact: Artifact) -> Places:
    """What the loader would pick. For what is never on its path, the toolkit that its libraries lie in."""
    if artifact.kind == "library":
        for place in inventory.system_loader.places(artifact):
            if isinstance(place, Place) and _left_to_conda(inventory, place.directory, artifact):
                yield "system-loader", place.directory, "skipped", "part of the conda environment"
            else:
                yield place
    if artifact.of_driver or (
        artifact.kind == "library" and artifact.inside not in ("nvvm", "cupti")
    ):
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
    root = _conda_root(inventory, inventory.packages.conda_prefix)
    return inventory.installs.root_of(inventory.disk.real(directory)) == inventory.disk.real(root)


def site_packages(inventory: Inventory, artifact: Artifact) -> Places:
    """NVIDIA's wheels, wherever sys.path leads."""
    disk, sites = inventory.disk, inventory.packages.sites
    directories = [
        each for site in sites for each in inventory.installs.wheel_directories(site, artifact)
    ]
    for directory in directories:
        yield Place("site-packages", directory, "")
    for path in (
        (each for site in sites for each in (site, f"{site}{SEP}nvidia")) if disk.unreadable else ()
    ):
        if disk.identity(path) in disk.unreadable:
            yield Place("site-packages", path, "", names=[])
    if not directories:
        yield (
            "site-packages",
            None,
            "absent",
            f"no such wheel in the {len(sites)} entries of sys.path",
        )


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

        roots = [
            root for path in paths_in(inventory, value) for root in roots_meant_by(inventory, path)
        ]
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
        yield from in_install(
            inventory, artifact, _conda_root(inventory, prefix), "conda", detail, lib="lib"
        )
    if not prefixes:
        yield "conda", None, "skipped", "no conda environment"


def _conda_root(inventory: Inventory, prefix: str) -> str:
    return f"{prefix}{SEP}Library" if inventory.machine.windows else prefix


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
        for directory in inventory.disk.glob(
            inventory.installs.expand((pattern,))[0], system_root(inventory)
        ):
            yield Place("well-known", directory, "its installer's directory", default=True)
    if artifact.kind == "binary":
        for directory in machine.path_entries():
            if inventory.files_in(directory, artifact):
                yield Place("well-known", directory, "PATH", default=True)


def system_root(inventory: Inventory) -> str:
    machine = inventory.machine
    return (
        machine.environ.get("PROGRAMFILES", machine.at("/Program Files"))
        if machine.windows
        else machine.root
    )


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
    directories = (
        [place.directory, anchor.real.rpartition(SEP)[0]] if artifact.kind == "library" else []
    )
    if anchor.in_wheel:
        directories += inventory.installs.wheel_directories(anchor.install, artifact)
    for (
        row,
        soname,
    ) in anchor.needs:  # a system directory is asked only for names, and this may be a rare one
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


class SystemLoader:
    """What the loader would pick by name, worked out from its inputs so that the file can be judged first."""

    def __init__(self, inventory: Inventory, directories: list[str], predictable: bool) -> None:
        self._inventory = inventory
        machine = inventory.machine
        self._cache_path = machine.at("/etc/ld.so.cache")
        self._cache: LoaderCache | None = None
        self._cached: dict[str, list[tuple[str, str]]] = {}
        self._toolkits: dict[str, tuple[str, bool]] | None = None
        self.predictable = predictable
        self._defaults: list[str] = []
        if machine.windows:
            self._listed = dict.fromkeys(directories, "DLL search order")
            for entry in machine.path_entries():
                self._listed.setdefault(entry, "PATH")
            return
        # The loader's list ends with its default directories, and does not mark where they start.
        listed, system = list(directories), inventory.installs.system_directories
        while listed and listed[-1] in system and listed[-1] not in self._defaults:
            self._defaults.insert(0, listed.pop())
        self._defaults = list(
            {inventory.disk.identity(path) or path: path for path in self._defaults}.values()
        )
        variable = machine.environ.get("LD_LIBRARY_PATH")
        entries = set(map(absolute, variable.split(":"))) if variable else ()
        self._listed = {
            each: "LD_LIBRARY_PATH" if directory in entries else "loader path"
            for directory in map(absolute, listed)
            for each in (*self._hwcaps(directory), directory)
        }

    def _hwcaps(self, directory: str) -> list[str]:
        base, disk = f"{directory}/glibc-hwcaps", self._inventory.disk
        found: list[str] = []
        if disk.identity(base):
            flags = set(
                disk.text("/proc/cpuinfo").partition("\nflags")[2].partition("\n")[0].split()
            )
            for level, features in HWCAPS:
                if not flags.issuperset(features.split()):
                    break
                found.insert(0, f"{base}/{level}")
        return found

    def places(self, artifact: Artifact, defaults: bool = True) -> Places:
        inventory, windows = self._inventory, self._inventory.machine.windows
        leftovers = []
        for directory, detail in self._listed.items():
            names = sonames = inventory.files_in(directory, artifact)
            if names and not windows:
                # Programs ask for the soname, so any other name of the file comes after all that they would get.
                sonames = [name for name in names if is_soname(name) or name in artifact.sonames]
                leftovers += [
                    Place("system-loader", directory, detail, names=[name])
                    for name in names
                    if name not in sonames
                ]
            yield Place("system-loader", directory, detail, windows, sonames)
        if windows:
            return
        try:
            entries = self._lookup(f"lib{artifact.file}.so")
        except FormatError as error:
            yield "system-loader", self._cache_path, "skipped", f"the cache is {error}"
        else:
            for _, path in entries:
                directory, _, name = absolute(path).rpartition("/")
                yield Place("system-loader", directory, "ld.so.cache", True, [name])
            if not entries:
                yield "system-loader", self._cache_path, "absent", "no entry"
        for directory in self._defaults if defaults else ():
            yield Place("system-loader", directory, "default directory", True)
        yield from leftovers

    def toolkits(self, landmarks: Iterable[Artifact]) -> dict[str, tuple[str, bool]]:
        """The installs in which these libraries really lie: how each is known, and whether only by default."""
        if self._toolkits is None:
            inventory, found = self._inventory, []
            for row in landmarks:
                for place in self.places(
                    row, defaults=self._cache is None
                ):  # the cache covers them
                    if not isinstance(place, Place):
                        continue
                    for name in inventory.files_at(place, row):
                        directory = inventory.disk.real(place.directory + SEP + name).rpartition(
                            SEP
                        )[0]
                        root = inventory.installs.root_of(directory)
                        if inventory.installs.wheel_of(root, row)[0] is None:
                            found.append(
                                (root, f"toolkit of {name} in {place.detail}", place.default)
                            )
            self._toolkits = {}
            for root, detail, default in sorted(found, key=lambda each: each[2]):
                self._toolkits.setdefault(root, (detail, default))
        return self._toolkits

    def _lookup(self, prefix: str) -> list[tuple[str, str]]:
        if self._cache is None:
            if not self._inventory.disk.identity(self._cache_path):
                return []
            self._cache = LoaderCache(self._inventory.disk.read(self._cache_path))
        if prefix not in self._cached:
            self._cached[prefix] = self._cache.lookup(prefix, self._inventory.machine.arch)
        return self._cached[prefix]

    def paths_of(self, soname: str, rpath: list[str]) -> list[str]:
        """The files that could meet a library's need for `soname`, in the loader's order."""
        try:
            cached = [absolute(path) for name, path in self._lookup(soname) if name == soname]
        except FormatError:
            cached = []  # the loader ignores a damaged cache too
        paths = [f"{directory}/{soname}" for directory in (*rpath, *self._listed)]
        paths += cached + [f"{directory}/{soname}" for directory in self._defaults]
        return list(filter(self._inventory.disk.identity, paths))
