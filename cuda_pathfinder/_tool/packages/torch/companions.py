"""The builds of torchvision, torchaudio and other extensions, held against the installed torch."""

from __future__ import annotations

from cuda_pathfinder._catalog.releases import COMPANION_ROWS, COMPANIONS_NOT_BUILT
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.safety.installed import Installed
from cuda_pathfinder._tool.fix.specifiers import is_met_by
from cuda_pathfinder._tool.fix.torch_builds import (
    COMPANIONS,
    INDEXES,
    TORCH_BUILDS,
    hold_torch,
    installed_cuda,
    installed_release,
    pin_companion,
    specify_companion,
)
from cuda_pathfinder._versions import Version, format_version, is_different, parse_version
from cuda_pathfinder.integrations.metadata import metadata_of
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.contents import has_torch_among

CONDA_BUILD_FOR_CUDA = "=*=*cu*"  # conda-forge writes cuda126, and PyTorch's channel cu124


def companion_cuda(target: Target, name: str) -> Version:
    """Return the CUDA release that a companion is built for, or (). PyPI's version omits it."""
    version = target.distributions.read_value(f"{name}/version.py", "__version__")
    digits = version.partition("+cu")[2]
    return parse_version(f"{digits[:2]}.{digits[2:]}")


def is_refusing_torchs_cuda(target: Target, name: str) -> bool:
    """Return whether a package is a companion that raises on import, since torch's CUDA differs."""
    if name not in COMPANIONS:
        return False
    digits = 2 if _is_strict(target, name) else 1
    return is_different(companion_cuda(target, name)[:digits], installed_cuda(target)[:digits])


def _is_strict(target: Target, name: str) -> bool:
    """Return whether the installed companion refuses a torch of another CUDA minor."""
    return parse_version(target.distributions.by_name[name].version) < COMPANION_ROWS[name][-1]


def is_cpu_extension(program: Program) -> bool:
    """Return whether a package is the CPU's build of an extension that has one for CUDA too."""
    links = program.links
    if program.groups or any("_hip" in name for name in links):
        return False
    is_named_cpu = "cpu" in program.version.partition("+")[2]
    if program.distribution in COMPANIONS:
        return is_named_cpu or has_torch_among(links)
    return is_named_cpu and has_torch_among(links)


def replace_extension(target: Target, name: str) -> Fix | None:
    """Return the fix that installs an extension's release for the installed torch, if known."""
    installed, release = target.distributions.by_name, installed_release(target)
    if name not in installed or len(release) < 3:  # a nightly has its own, on no index we know
        return None
    if name in COMPANIONS:
        return _replace_companion(target, name, release)
    # If this release names the torch that it needs, the others do too, and the installer can
    # choose among them. No index has a build that the user has made or fetched from elsewhere.
    package, known = installed[name], target.once(Installed)
    demands = [demand for demand in known.demands("torch") if demand.needed_by == package]
    is_from_an_index = not (
        "+" in package.version or metadata_of(target).read(package, "direct_url.json")
    )
    if not is_from_an_index or all(known.has("torch", demand.specifier) for demand in demands):
        return None
    return Fix("install", (Wanted(name, f"!={package.version}"),), keeps=hold_torch(target))


def _replace_companion(target: Target, name: str, release: Version) -> Fix | None:
    """Return the fix that installs a companion from the source that torch has come from."""
    installed, cuda = target.distributions.by_name, installed_cuda(target)
    if not (specifier := specify_companion(name, release)):
        return None
    is_right_release = is_met_by(specifier, installed[name].version)
    if metadata_of(target).is_from_conda(installed["torch"]):
        # conda is content with any build of the right release.
        wanted = CONDA_BUILD_FOR_CUDA if is_right_release and cuda else specifier
        return Fix("install", (Wanted(name, wanted),), "conda", keeps=hold_torch(target))
    if is_right_release and specifier.startswith(">") and _is_strict(target, name):
        from_pypi = f">={format_version(COMPANION_ROWS[name][-1])}"
    else:
        from_pypi = "" if is_right_release else specifier
    build = installed["torch"].version.partition("+")[2]
    if from_pypi and not build:  # PyPI's companion has the build of PyPI's torch
        return Fix("install", (Wanted(name, from_pypi),), keeps=hold_torch(target))
    build = build or "cu" + "".join(map(str, cuda))
    # A companion that pins torch is in each of torch's indexes. Of the others, the table must tell.
    is_listed = any(known.name == build and known.has(release) for known in TORCH_BUILDS)
    is_pinned = specifier.startswith("=") and build.removeprefix("cu").isdecimal()
    if (name, build) in COMPANIONS_NOT_BUILT or not (build == "cpu" or is_listed or is_pinned):
        return None
    packages = (pin_companion(target, name, release, build),)
    return Fix("install", packages, index=f"{INDEXES}/{build}", keeps=hold_torch(target))
