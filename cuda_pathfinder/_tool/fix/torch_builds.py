"""Chooses the build and the release of torch that suit a machine, and installs them.

The tables are in `_catalog/releases.py`, and torch's row among the other frameworks is `TORCH` in
`_catalog/consumers.py`.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from cuda_pathfinder._catalog import row
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._catalog.releases import (
    COMPANION_ROWS,
    COMPANIONS_NOT_BUILT,
    TORCH_BUILD_ROWS,
    TORCH_PRODUCTS,
    TORCH_RELEASES,
    parse_architectures,
)
from cuda_pathfinder._gpu.fit import can_target_all, driver_runs, fits
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.gpu_fit import runs_cubin
from cuda_pathfinder._versions import Version, format_version, is_older, parse_version
from cuda_pathfinder.integrations.metadata import metadata_of

from .fixes import Fix, Wanted
from .specifiers import is_met_by

INDEXES = "https://download.pytorch.org/whl"
NEWEST_TORCH = max(TORCH_RELEASES)
COMPANIONS = tuple(COMPANION_ROWS)  # they are released with torch, and come from its index
PINNED_LIBRARIES = (
    "cudart", "nvrtc", "nvJitLink", "cupti", "cublas", "cufft", "curand", "cusolver", "cusparse",
    "cudnn", "nccl",
)  # fmt: skip


class TorchBuild(NamedTuple):
    """One of PyTorch's indexes. The fields are those of a row of `TORCH_BUILD_ROWS`."""

    cuda: Version
    first: Version
    last: Version
    x86_64: str
    aarch64: str

    @property
    def name(self) -> str:
        """Return the name that its index and its versions have, such as cu126."""
        return f"cu{self.cuda[0]}{self.cuda[1]}"

    def has(self, torch: Version) -> bool:
        """Return whether a release of torch is known to come in this build."""
        return bool(self.first) and self.first <= torch[:2] <= (self.last or NEWEST_TORCH)

    def find_nearest(self, torch: Version, python: Version) -> Version:
        """Return the release nearest to `torch` that it has for a Python, or () if it has none."""
        releases = [
            torch if torch[:2] == release and torch[2:] else (*release, patch)
            for release, (patch, oldest, newest) in TORCH_RELEASES.items()
            if self.has(release) and oldest <= python[1] <= newest
        ]
        no_newer = [release for release in releases if release[:2] <= torch[:2]]
        return max(no_newer, default=min(releases, default=()))

    def runs_on(self, hardware: Hardware, processor: str) -> bool:
        """Return whether the driver runs it, and it has cubins for every GPU."""
        listed = {"x86_64": self.x86_64, "aarch64": self.aarch64}.get(processor, "")
        cubins = parse_architectures(listed)
        # What a release promises of a cubin holds only if the build and the driver both have it.
        release = min(self.cuda, hardware.driver or self.cuda)
        has_code = all(
            any(runs_cubin(gpu.architecture, cubin, release) for cubin in cubins)
            for gpu in hardware.gpus
        )
        return bool(cubins) and has_code and driver_runs(self.cuda, hardware)


TORCH_BUILDS = tuple(TorchBuild(*fields) for fields in TORCH_BUILD_ROWS)


def select_build(
    hardware: Hardware,
    torch: Version,
    processor: str,
    python: Version,
    others: Collection[str] = (),
) -> tuple[TorchBuild, Version] | None:
    """Return the build and the release for a machine. `others` are the installed packages.

    CUDA 11 is the last resort, and the last but one is an nvrtc that does not know the GPUs.
    Otherwise a build that has the release `torch` is best, then the least step back from it, then
    one that has the companions, then one whose PTX the driver can compile, and then the newest.
    """

    def rank(choice: tuple[TorchBuild, Version]) -> tuple[object, ...]:
        build, release = choice
        return (
            build.cuda[0] > MAJORS[0],
            can_target_all(build.cuda, hardware),
            release[:2] == torch[:2],
            min(release[:2], torch[:2]),
            COMPANIONS_NOT_BUILT.isdisjoint((name, build.name) for name in others),
            not is_older(hardware.driver, build.cuda),
            build.cuda,
        )

    builds = [build for build in TORCH_BUILDS if build.runs_on(hardware, processor)]
    choices = [(build, build.find_nearest(torch, python)) for build in builds]
    return max((choice for choice in choices if choice[1]), key=rank, default=None)


def installed_release(target: Target) -> Version:
    """Return the release of the installed torch. A nightly's or a vendor's has no patch number."""
    torch = target.distributions.by_name.get("torch")
    public = torch.version.partition("+")[0].partition(".post")[0] if torch else ""
    return parse_version(public)[: 3 if public.replace(".", "").isdecimal() else 2]


def installed_cuda(target: Target) -> Version:
    """Return the CUDA release that the installed torch is built for, or ()."""
    return parse_version(target.distributions.read_value(TORCH.built_for, "cuda"))[:2]


def is_cpu_build(target: Target) -> bool:
    """Return whether the installed torch is built for no GPU of any maker."""
    read_value = target.distributions.read_value
    cuda, *others = (read_value(TORCH.built_for, name) for name in ("cuda", "hip", "xpu"))
    return cuda == "None" and set(others) <= {"None", ""}


def find_fitting_torch(target: Target, hardware: Hardware) -> tuple[TorchBuild, Version] | None:
    """Return the known build and release that should take the installed torch's place.

    There is none for a torch past the table, if a build that is still made would fit: that torch
    may come in such a build too, so a step back could be needless.
    """
    torch, python = installed_release(target), target.interpreter
    choice = select_build(
        hardware, torch, python.arch, python.version, target.distributions.by_name
    )
    return None if choice and torch[:2] > NEWEST_TORCH and not choice[0].last else choice


def next_release_of_cuda(target: Target, hardware: Hardware, major: Version) -> Version:
    """Return the CUDA of a major that the torch to come will pin, if the installed one must go."""
    installed = target.distributions.build_of(TORCH)
    must_go = (
        not fits(installed.cuda, hardware) if installed else hardware.gpus and is_cpu_build(target)
    )
    choice = find_fitting_torch(target, hardware) if must_go else None
    return choice[0].cuda if choice and choice[0].cuda[:1] == major else ()


def install_build(target: Target, build: TorchBuild, release: Version) -> Fix:
    """Return the fix that installs a build, of torch and of the companions that are there."""
    installed = target.distributions.by_name
    if metadata_of(target).is_from_conda(installed["torch"]):
        return Fix("install", (Wanted("pytorch-gpu"),), "conda", build.cuda[:1])
    companions = [name for name in COMPANIONS if name in installed]
    left = [name for name in companions if (name, build.name) in COMPANIONS_NOT_BUILT]
    # Without the local version, an installer is content with the build that is there, or PyPI's.
    packages = [Wanted("torch", f"=={format_version(release)}+{build.name}")]
    packages += [
        pin_companion(target, name, release, build.name) for name in companions if name not in left
    ]
    notes = [f"There is no {build.name} build of {name}, which may fail." for name in left]
    products = [product for product, since in TORCH_PRODUCTS.items() if release >= since]
    wheels = filter(None, (product.wheel_for(build.cuda) for product in products))
    brings = () if target.windows else tuple(wheels)
    index = f"{INDEXES}/{build.name}"
    return Fix("install", tuple(packages), brings=brings, index=index, note=" ".join(notes))


def specify_companion(name: str, torch: Version) -> str:
    """Return the specifier of a companion's releases that run in a torch, or "" if not known."""
    (major, minor), stable_since, stable_release, _ = COMPANION_ROWS[name]
    if torch[:1] != (2,) or len(torch) < 3:
        return ""
    if torch >= stable_since:
        return f">={format_version(stable_release)}"
    return f"=={major}.{minor + torch[1]}.{torch[2] + 1 if torch[1] == 0 else torch[2]}"


def pin_companion(target: Target, name: str, torch: Version, build: str) -> Wanted:
    """Return a companion in a build. It keeps its release if torch does, and the two fit."""
    specifier = specify_companion(name, torch)
    version = target.distributions.by_name[name].version.partition("+")[0]
    stays = torch == installed_release(target) and is_met_by(specifier, version)
    return Wanted(name, f"=={version if stays else specifier.lstrip('>=')}+{build}")


def hold_torch(target: Target) -> tuple[Wanted]:
    """Return the `keeps` of a fix that installs a package which runs in the installed torch."""
    return (Wanted("torch", f"=={target.distributions.by_name['torch'].version}"),)


def with_its_wheels(fix: Fix) -> Fix:
    """Return a fix that installs a build of torch with the toolkit's wheels which that pins.

    Any other fix comes back as it is.
    """
    build = next((known for known in TORCH_BUILDS if fix.index.endswith(known.name)), None)
    if not (build and any(requested.name == "torch" for requested in fix.packages)):
        return fix
    packages = []
    for package in (row(name).package for name in PINNED_LIBRARIES):
        specifier = f"=={format_version(build.cuda)}.*" if package.numbered_like_cuda else ""
        packages.append(Wanted(package.pip_name(build.cuda[0]), specifier))
    return Fix("install", (*fix.packages, *packages))
