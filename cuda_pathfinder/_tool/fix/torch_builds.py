"""What is particular to PyTorch: its builds, its companions, and how it finds its libraries.

Its row among the other frameworks is `TORCH` in `_catalog/consumers.py`.
"""

from __future__ import annotations

import os
from collections.abc import Collection

from cuda_pathfinder._catalog import row
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.gpus import Architecture, parse_architectures
from cuda_pathfinder._catalog.packages import CUDNN, MAJORS, NCCL
from cuda_pathfinder._gpu.fit import driver_runs, fits, targets_all
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.gpu_fit import runs_cubin
from cuda_pathfinder._versions import Version, format_version, is_older, parse_version

from .fixes import Fix, Wanted

INDEXES = "https://download.pytorch.org/whl"

PRELOADING_FUNCTION = "_preload_cuda_deps"
PINNED_LIBRARIES = (
    "cudart", "nvrtc", "nvJitLink", "cupti", "cublas", "cufft", "curand", "cusolver", "cusparse",
    "cudnn", "nccl",
)  # fmt: skip


class Companion:
    """A Companion is released in step with torch, links to it, and comes from the same index."""

    def __init__(
        self, firsts: dict[int, Version], *, stable_since: Version, stable_release: Version
    ) -> None:
        self._firsts = firsts  # its numbers for the first release of each major of torch
        self._stable_since = stable_since  # from this torch on, one build runs in every release
        self._stable_release = stable_release  # the first such build

    def specifier_for(self, torch: Version) -> str:
        """Return the specifier of the releases that run in a torch, or "" if it is not known."""
        if len(torch) < 2 or torch[0] not in self._firsts:
            return ""
        if torch >= self._stable_since:
            return f">={format_version(self._stable_release)}"
        major, minor = self._firsts[torch[0]]
        if len(torch) == 2:
            return f"=={major}.{minor + torch[1]}.*"
        patch = torch[2] + 1 if torch[:2] == (2, 0) else torch[2]
        return f"=={major}.{minor + torch[1]}.{patch}"

    def release_for(self, torch: Version) -> Version:
        """Return the release that is made for a torch, and so is in each of its indexes."""
        return (*parse_version(self.specifier_for(torch).lstrip(">=")), 0, 0)[:3]


# From the torch that their wheels on PyPI require.
COMPANIONS = {
    "torchvision": Companion(
        {1: (0, 1), 2: (0, 15)}, stable_since=(2, 14), stable_release=(0, 29, 1)
    ),
    "torchaudio": Companion({1: (0, 0), 2: (2, 0)}, stable_since=(2, 11), stable_release=(2, 11)),
}


class TorchBuild:
    """One of PyTorch's indexes: its CUDA, its releases, and their GPUs."""

    def __init__(
        self,
        cuda: Version,
        first: Version,
        last: Version,
        x86_64: str,
        aarch64: str = "",
        lacks: tuple[str, ...] = (),
    ) -> None:
        self.lacks = lacks  # the companions that its index does not have
        self.cuda = cuda
        self.first = first
        self.last = last  # () while it is still made
        self.cubins = {
            "x86_64": parse_architectures(x86_64),
            "aarch64": parse_architectures(aarch64),
        }
        self.name = f"cu{cuda[0]}{cuda[1]}"
        self.index = f"{INDEXES}/{self.name}"

    def has(self, torch: Version) -> bool:
        """Return whether a release of torch comes in this build."""
        return self.first <= torch[:2] <= (self.last or torch[:2])

    def nearest(self, torch: Version) -> Version:
        """Return a release if this build has it, or else the closest. () is its newest."""
        if self.has(torch):
            return torch[:2]
        return self.first if torch and torch < self.first else self.last


# From PyTorch's RELEASE.md, its release proposals, and the table in torch/cuda/__init__.py.
TORCH_BUILDS = (
    TorchBuild((11, 8), (2, 0), (2, 7), "37 50 60 70 75 80 86 90"),
    TorchBuild((12, 1), (2, 1), (2, 5), "50 60 70 75 80 86 90"),
    TorchBuild((12, 4), (2, 4), (2, 6), "50 60 70 75 80 86 90"),
    TorchBuild((12, 6), (2, 6), (2, 14), "50 60 70 75 80 86 90", "80 90"),
    TorchBuild((12, 8), (2, 7), (2, 11), "75 80 86 90 100 120", "90 100 120"),
    TorchBuild((13, 0), (2, 9), (2, 15), "75 80 86 90 100 120", "80 90 100 110 120"),
    TorchBuild((13, 2), (2, 12), (), "75 80 86 90 100 120", "80 90 100 110 120", ("torchaudio",)),
)
# Of the releases with which a build starts or ends, from PyPI.
LAST_PATCHES: dict[Version, int] = {
    (2, 0): 1, (2, 1): 2, (2, 4): 1, (2, 5): 1, (2, 7): 1, (2, 9): 1, (2, 12): 1, (2, 14): 1,
}  # fmt: skip


def select_build(
    hardware: Hardware, torch: Version, processor: str, companions: Collection[str] = ()
) -> TorchBuild | None:
    """Return the build for a driver and all its GPUs. `torch` is the installed release, or ().

    CUDA 11 is the last resort, and the last but one is an nvrtc that does not know the GPUs.
    Otherwise one that has that release is best, then the least step back from it, then one that
    has the companions, then one whose PTX the driver can compile, and then the newest.
    """

    def has_code(build: TorchBuild, gpu: Architecture) -> bool:
        cubins = build.cubins.get(processor, ())
        # Only a build of the release that promises it, or a later one, counts on that.
        release = min(build.cuda, hardware.driver or build.cuda)
        return any(runs_cubin(gpu, cubin, release) for cubin in cubins)

    def rank(build: TorchBuild) -> tuple[object, ...]:
        reach = min(build.last or wanted, wanted)  # how far short of it the build ends
        compiles = not is_older(hardware.driver, build.cuda)
        is_current, knows_the_gpus = build.cuda[0] > MAJORS[0], targets_all(build.cuda, hardware)
        is_whole = not any(name in companions for name in build.lacks)
        return is_current, knows_the_gpus, build.has(wanted), reach, is_whole, compiles, build.cuda

    wanted = torch[:2] or max(build.last or build.first for build in TORCH_BUILDS)
    builds = [
        build
        for build in TORCH_BUILDS
        if build.cubins.get(processor)
        and driver_runs(build.cuda, hardware)
        and all(has_code(build, gpu.architecture) for gpu in hardware.gpus)
    ]
    return max(builds, key=rank, default=None)


def installed_cuda(target: Target) -> Version:
    """Return the CUDA release that the installed torch is built for, or ()."""
    return parse_version(target.distributions.read_value(TORCH.built_for, "cuda"))[:2]


def find_build_nvcc(target: Target) -> str | None:
    """Return the nvcc that torch.utils.cpp_extension would call, if there is one."""
    home = target.environ.get("CUDA_HOME") or target.environ.get("CUDA_PATH")
    if not home and (on_path := target.find_program("nvcc")):
        home = os.path.dirname(os.path.dirname(on_path))
    return target.find_program(f"{home or target.fs.at('/usr/local/cuda')}/bin/nvcc")


def is_cpu_build(target: Target) -> bool:
    """Return whether the installed torch is built for no GPU of any maker."""
    read_value = target.distributions.read_value
    cuda, *others = (read_value(TORCH.built_for, name) for name in ("cuda", "hip", "xpu"))
    return cuda == "None" and set(others) <= {"None", ""}


def loads_its_wheels(target: Target) -> bool:
    """Return whether torch looks for NVIDIA's wheels along sys.path where the loader finds none."""
    files = (os.path.join(site, "torch", "__init__.py") for site in target.distributions.sites)
    return any(PRELOADING_FUNCTION in target.fs.text(file, 0) for file in files)


def _installed_release(target: Target) -> Version:
    torch = target.distributions.by_name.get("torch")
    return parse_version(torch.version) if torch else ()


def fitting_build(target: Target, hardware: Hardware) -> TorchBuild | None:
    """Return the build that should take the installed torch's place on some hardware."""
    installed = target.distributions.by_name
    return select_build(hardware, _installed_release(target), target.interpreter.arch, installed)


def next_release_of_cuda(target: Target, hardware: Hardware, major: Version) -> Version:
    """Return the CUDA of a major that the torch to come will pin, if the installed one must go."""
    installed = target.distributions.build_of(TORCH)
    must_go = (
        not fits(installed.cuda, hardware) if installed else hardware.gpus and is_cpu_build(target)
    )
    if not must_go:
        return ()
    build = fitting_build(target, hardware)
    return build.cuda if build and build.cuda[:1] == major else ()


def find_other_release(target: Target, build: TorchBuild) -> Version:
    """Return the nearest release of torch that a build has, or () if it has the installed one."""
    installed = _installed_release(target)
    return () if build.has(installed) else build.nearest(installed)


def install_build(target: Target, build: TorchBuild) -> Fix:
    """Return the fix that installs a build, of torch and of the companions that are there."""
    installed, release = target.distributions.by_name, _installed_release(target)
    if "torch" in installed and target.metadata.is_from_conda(installed["torch"]):
        return Fix("install", (Wanted("pytorch-gpu"),), "conda", build.cuda[:1])
    if not build.has(release):
        nearest = build.nearest(release) or build.first
        release = (*nearest, LAST_PATCHES.get(nearest, 0))
    companions = [name for name in COMPANIONS if name in installed]
    packages = [_in_build("torch", release, build)]
    for name in companions:
        if name not in build.lacks:
            packages.append(_in_build(name, COMPANIONS[name].release_for(release), build))
    left = " and ".join(name for name in companions if name in build.lacks)
    note = left and f"There is no {build.name} build of {left}, which stays as it is and may fail."
    brings = tuple(
        product.pip_name(build.cuda[0]) for product in (CUDNN, NCCL) if not target.windows
    )
    return Fix("install", tuple(packages), brings=brings, index=build.index, note=note)


def with_its_wheels(fix: Fix) -> Fix:
    """Return a fix that installs a build of torch with the toolkit's wheels which that pins.

    Any other fix comes back as it is.
    """
    build = next((candidate for candidate in TORCH_BUILDS if candidate.index == fix.index), None)
    if not (build and any(requested.name == "torch" for requested in fix.packages)):
        return fix
    packages = []
    for package in (row(name).package for name in PINNED_LIBRARIES):
        specifier = f"=={format_version(build.cuda)}.*" if package.numbered_like_cuda else ""
        packages.append(Wanted(package.pip_name(build.cuda[0]), specifier))
    return Fix("install", (*fix.packages, *packages))


def _in_build(name: str, release: Version, build: TorchBuild) -> Wanted:
    # Without the local version, an installer is content with the build that is there, or PyPI's.
    return Wanted(name, f"=={format_version(release)}+{build.name}")
