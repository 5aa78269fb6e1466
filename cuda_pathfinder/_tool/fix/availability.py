"""Knows which packages and versions exist, so that a fix never names one that does not."""

from __future__ import annotations

import re
from itertools import product

from cuda_pathfinder._catalog import Artifact
from cuda_pathfinder._catalog import packages as p
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.releases import FIRST_RELEASES, RELEASES, REMOVED_IN, VERSIONS
from cuda_pathfinder._tool.fix.specifiers import can_be_met
from cuda_pathfinder._tool.wheel_names import major_by_name, wheel_directory
from cuda_pathfinder._versions import Version, abi_of, format_version, is_older

ONLY_FOR_AARCH64 = (p.CUDLA, p.NVPL)
# conda-forge has CUDA 11 as one package, with libraries and libdevice but no headers or programs.
CONDA_TOOLKIT_11 = "cudatoolkit"
CONDA_PRODUCTS_11 = (p.CUDNN, p.NCCL, p.CUTENSOR, p.CUSTATEVEC, p.CUTENSORNET)


def find_published_release(release: Version) -> Version:
    """Return a release, or the one before it if it has no packages, as 12.7 has none."""
    if len(release) < 2 or release[:2] > RELEASES[-1]:
        return release
    earlier = [known for known in RELEASES if release[:1] <= known <= release[:2]]
    return max(earlier, default=release[:1])


def is_made(artifact: Artifact, release: Version, processor: str) -> bool:
    """Return whether NVIDIA has an artifact for a CUDA release, in any form."""
    package = artifact.package
    is_too_early = release < p.MAJORS[:1] or is_older(release, FIRST_RELEASES.get(package, ()))
    is_gone = package in REMOVED_IN and release >= REMOVED_IN[package]
    is_for_the_processor = processor == "aarch64" or package not in ONLY_FOR_AARCH64
    return not (is_too_early or is_gone) and artifact.exists_in(release[0]) and is_for_the_processor


def conda_packages_of(artifact: Artifact, major: int) -> list[str]:
    """Return the packages on conda-forge that bring an artifact, if there are any."""
    package = artifact.package
    if package.conda and major == 11 and package.toolkit:
        is_in_it = artifact.kind in ("library", "bitcode") and not package.pip_since
        return [CONDA_TOOLKIT_11] if is_in_it else []
    if not package.conda or (major == 11 and package not in CONDA_PRODUCTS_11):
        return []
    if package is p.NVVM:  # conda-forge splits it from libdevice, without which it is of no use
        return [artifact.conda_name, p.LIBDEVICE.conda[0]]
    return [artifact.conda_name]


def versions_of(artifact: Artifact, major: int) -> tuple[Version, Version] | None:
    """Return the first version for a CUDA major and the first that is too new, if known."""
    if artifact.package.numbered_like_cuda:
        return (major, 0), (major + 1,)
    if artifact.package in VERSIONS:
        return VERSIONS[artifact.package].get(major)
    if artifact.package.toolkit and len(artifact.abi) == len(p.MAJORS) and major in p.MAJORS:
        abi = artifact.abi[p.MAJORS.index(major)]  # the toolkit's sonames follow their versions
        return ((int(abi), 0), (int(abi) + 1,)) if abi.isdecimal() else None
    return None


def has_a_version(artifact: Artifact, major: int, specifier: str) -> bool:
    """Return whether a specifier admits any of an artifact's versions for a CUDA major."""
    first, too_new = map(format_version, versions_of(artifact, major) or ((), ()))
    return not (specifier and first) or can_be_met(f"{specifier},>={first},<{too_new}")


def rivals_of(wheel: str) -> list[str]:
    """Return the wheels of other CUDA majors that write the same libraries to the same place."""
    for artifact, major in product(ARTIFACTS, p.MAJORS):
        package = artifact.package
        if artifact.kind == "library" and package.pip_name(major) == wheel:
            place = _locate_library(artifact, major)
            same = [other for other in p.MAJORS if _locate_library(artifact, other) == place]
            return sorted({*map(package.pip_name, same)} - {wheel, ""})
    return []


def _locate_library(artifact: Artifact, major: int) -> object:
    """Return a key that is equal for two majors whose wheels write a library to the same file."""
    package = artifact.package
    if artifact.registration:  # for all that is known of it, each major has a place of its own
        return major
    soname = dict(zip(p.MAJORS, artifact.abi, strict=False)).get(major, artifact.abi[-1:])
    has_a_soname_for_each = package.toolkit and len(artifact.abi) > 1
    return package.directories or wheel_directory(package, major), has_a_soname_for_each and soname


def stem_of(name: str) -> str:
    """Return what the names of a package's builds share: nvidia-nccl, cupy, faiss."""
    return re.sub(r"-(cu\d+|cuda\d+x?|gpu|cpu)\b", "", name)


def may_share_files(name: str, other: str) -> bool:
    """Return whether two wheels are different builds of one package, which write the same files."""
    if major_by_name(name):
        return other in rivals_of(name)
    return name != other and stem_of(name) == stem_of(other)


def specifier_for(artifact: Artifact, soname: str) -> str:
    """Return a specifier for the versions that have a soname, where the newest may not."""
    if artifact.package is p.NVTX and soname.startswith("libnvToolsExt."):
        return "<12.9"
    abi = abi_of(soname)[:1]
    follows_its_version = not artifact.package.toolkit and 0 < len(artifact.abi) < len(p.MAJORS)
    if follows_its_version and abi and str(abi[0]) != artifact.abi[-1]:  # libcudnn.so.8
        return f"=={abi[0]}.*"
    return ""
