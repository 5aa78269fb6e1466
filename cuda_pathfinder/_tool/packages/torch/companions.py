"""The builds of torchvision, torchaudio and other extensions, held against the installed torch."""

from __future__ import annotations

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.specifiers import is_met_by
from cuda_pathfinder._tool.fix.torch_builds import COMPANIONS, INDEXES, TORCH_BUILDS, installed_cuda
from cuda_pathfinder._versions import Version, format_version, is_different, parse_version
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.contents import has_torch_among

# An earlier release refuses a torch of another CUDA minor, and a later one only of another major.
TAKES_ANY_MINOR_SINCE = {"torchvision": (0, 16), "torchaudio": (2, 11, 1)}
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
    return parse_version(target.distributions.by_name[name].version) < TAKES_ANY_MINOR_SINCE[name]


def is_cpu_extension(program: Program) -> bool:
    """Return whether a package is the CPU's build of an extension that has one for CUDA too."""
    links = program.links
    if program.groups or any("_hip" in name for name in links):
        return False
    is_named_cpu = "cpu" in program.version.partition("+")[2]
    if program.distribution in COMPANIONS:
        return is_named_cpu or has_torch_among(links)
    return is_named_cpu and has_torch_among(links)


def replace_companion(target: Target, name: str) -> Fix | None:
    """Return the fix that installs a companion for the installed torch, from the same source."""
    installed = target.distributions.by_name
    if name not in COMPANIONS or "torch" not in installed:
        return None
    torch = installed["torch"]
    release, _, local = torch.version.partition("+")
    specifier = COMPANIONS[name].specifier_for(parse_version(release))
    is_right_release = is_met_by(specifier, installed[name].version)
    if target.metadata.is_from_conda(torch):
        # conda is content with any build of the right release.
        wanted = CONDA_BUILD_FOR_CUDA if is_right_release and installed_cuda(target) else specifier
        return Fix("install", (Wanted(name, wanted),), "conda")
    # A nightly or a vendor's torch has companions of its own, on no index that we know.
    if not (specifier and release.replace(".", "").isdecimal()):
        return None
    if local:
        return _install_from_index(target, name, local)
    # PyPI's companion has the build of PyPI's torch.
    if not is_right_release:
        return Fix("install", (Wanted(name, specifier),))
    if specifier.startswith(">") and _is_strict(target, name):
        return Fix("install", (Wanted(name, f">={format_version(TAKES_ANY_MINOR_SINCE[name])}"),))
    cuda = installed_cuda(target)
    return _install_from_index(target, name, f"cu{cuda[0]}{cuda[1]}") if cuda[1:] else None


def _install_from_index(target: Target, name: str, build: str) -> Fix | None:
    """Return the fix that installs a companion from PyTorch's index for a build, such as cu129."""
    lacks_it = any(
        candidate.name == build and name in candidate.lacks for candidate in TORCH_BUILDS
    )
    if lacks_it or not (build == "cpu" or build.removeprefix("cu").isdecimal()):
        return None
    torch = parse_version(target.distributions.by_name["torch"].version)
    release = format_version(COMPANIONS[name].release_for(torch))
    return Fix("install", (Wanted(name, f"=={release}+{build}"),), index=f"{INDEXES}/{build}")
