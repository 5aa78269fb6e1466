"""Identifies a file without loading it: whether it is a stub, its version and its CUDA release."""

from __future__ import annotations

import os

from .._catalog import NVRTC, RUNTIME_HEADERS, Artifact, find_library_row, row
from .._catalog.packages import MAJORS, Package
from .._formats import Image
from .._model import Candidate, Fault, cached, replace
from .._target import Target
from .._target.distributions import CUDA_PREFIXES, Distribution
from .._target.filesystem import SEP, FileSystem
from .._versions import Version, abi_of, decode_release, format_version, is_different, parse_version
from .layouts import find_root, find_site_of_wheel, own_directories, split_major

UNKNOWN = "", "", ()  # no package, no version and no CUDA release
BUILTINS = row("nvrtc-builtins")
# nvvm's file is always .so.4.0.0, and CUPTI's is numbered by year where its packages are not.
MISLEADING_FILE_NAMES = ("nvvm", "cupti")
STUB = "a link stub, which is for building only"
LARGEST_STUB = 1 << 19  # bytes; the largest stub in CUDA 13.0 has 230 KB


def check_file(target: Target, path: str, artifact: Artifact) -> tuple[Image | None, Fault | None]:
    """Return a file's image if it is a binary, and its fault if it is not a usable artifact."""
    result = target.loader.read_file(path, artifact.kind)
    if isinstance(result, Fault):
        return None, result
    if result and not target.windows:
        owner = find_library_row(result.soname, False)
        has_similar_name = not result.soname or result.soname.startswith(f"lib{artifact.file}")
        if owner is not artifact and (owner or not has_similar_name):
            return None, Fault("other-library", path, f"another library: {result.soname}")
        if _is_stub(target.fs, path, result, artifact):
            return None, Fault("stub", path, STUB)
    if target.fs.real(path).rpartition(SEP)[0].endswith(f"{SEP}stubs"):
        return result, Fault("stub", path, STUB)
    return result, None


def _is_stub(fs: FileSystem, path: str, image: Image, artifact: Artifact) -> bool:
    """Return whether a library is a stub: a small file with the real soname, only for linking.

    Size alone does not tell, because cuDNN's real front library has only 135 KB.
    """
    size = fs.size(path)
    if size is None or size > LARGEST_STUB:
        return False
    if artifact.name == "cuda":
        # The driver's stub has no telltale text. But it has no links, and a real driver has some.
        return not image.needed
    mark = b"is a stub library" if artifact.name == "nvml" else b"the stub version of"
    return mark in fs.read(path, size)


def identify(target: Target, copy: Candidate, image: Image | None) -> Candidate:
    """Return a copy with its install, package, version and CUDA release filled in.

    The file itself is trusted most, then its package, then its install.
    """
    artifact = copy.artifact
    directory, filename = os.path.split(copy.real_path)
    for _ in range(artifact.file.count("/")):
        directory = os.path.dirname(directory)
    root = find_root(target, directory)
    site, major = find_site_of_wheel(target, root, artifact)
    site = _find_site(target, directory, artifact) or site
    version = _version_in_file(artifact, filename, image)
    if artifact.is_part_of_driver:
        return replace(copy, install=site or root, version=version, numbers=parse_version(version))

    major = major or _major_in_names(target, artifact, copy.soname, image)
    major = major or split_major(target, directory)[1]
    if site:
        record = _identify_by_wheel(target, artifact.package, copy.real_path, site, major)
    else:
        record = _identify_by_install(target, artifact.package, root)
    package, recorded_version, recorded_release = record
    if major and is_different(recorded_release, (major,)):  # the file has strayed into that install
        package, recorded_version, recorded_release = UNKNOWN
    agrees = not is_different(parse_version(version), parse_version(recorded_version))
    if not version or (recorded_version and agrees):
        version = recorded_version

    in_symbols = _release_in_symbols(image)
    if artifact.package.numbered_like_cuda:
        if is_different(in_symbols, parse_version(version)):  # the file has been replaced
            package = version = ""
        release = parse_version(version)[:2] or in_symbols
        release = release or _release_beside(target, artifact, copy.soname, directory, major)
        release = release or recorded_release
        if not version and len(release) > 1:
            version = format_version(release)
    else:
        release = in_symbols or recorded_release[: 2 if artifact.package.toolkit else 1]
    if major and not release:
        release = (major,)
    return replace(
        copy, install=site or root, in_wheel=site is not None, package=package,
        version=version, numbers=parse_version(version), cuda=release,
    )  # fmt: skip


def _find_site(target: Target, directory: str, artifact: Artifact) -> str | None:
    """Return the entry of sys.path that holds a wheel with a layout of its own, or None."""
    if not artifact.package.directories:
        return None
    for site in target.distributions.sites:
        if directory in map(target.fs.real, own_directories(target, site, artifact)):
            return target.fs.real(site)
    return None


def _major_in_names(
    target: Target, artifact: Artifact, soname: str, image: Image | None
) -> int | None:
    """Return the CUDA major that the sonames of a library's links show, or else its own."""
    majors = []
    if image and (artifact.needs or artifact.opens or artifact.registration):
        for name in image.needed:
            if linked := find_library_row(name, target.windows):
                majors.append(linked.read_major_from(name) or 0)
    return max(majors, default=0) or artifact.read_major_from(soname)


def _release_beside(
    target: Target, artifact: Artifact, soname: str, directory: str, major: int | None
) -> Version:
    """Return the CUDA release that the neighbouring files show, or ()."""
    if artifact is BUILTINS:
        return abi_of(soname)[:2]
    if artifact.kind == "headers" and artifact.package.pip == RUNTIME_HEADERS.package.pip:
        return _release_in_header(target, directory)
    if artifact is NVRTC:
        abis = map(abi_of, target.fs.libraries(directory).get(BUILTINS, []))
        return max((abi[:2] for abi in abis if abi[:1] == (major,)), default=())
    return ()


def _identify_by_wheel(
    target: Target, package: Package, real: str, site: str, major: int | None
) -> tuple[str, str, Version]:
    """Return the name, version and major of the wheel that installed a file, if known."""
    # Only from CUDA 13 on do the toolkit's wheels lie in a directory that names their major.
    possible = MAJORS[:2] if package.toolkit else MAJORS
    majors = {package.pip_name(number): number for number in ([major] if major else possible)}
    starts = ("",) if package.directories else CUDA_PREFIXES
    installed = target.distributions.in_site(site, starts)
    owners = [wheel for wheel in installed if wheel.name in majors]
    if len(owners) > 1:  # they write the same file, and the one installed last has won
        owners = [owner for owner in owners if _is_on_record(target, real, owner)]
    if len(owners) != 1:
        return UNKNOWN
    name, has_major = owners[0].name, package.toolkit or "{major}" in package.pip_form
    return name, owners[0].version, (majors[name],) if has_major else ()


def _is_on_record(target: Target, real: str, wheel: Distribution) -> bool:
    """Return whether a wheel's RECORD lists a file with the size that it has now."""
    file = real.removeprefix(wheel.site + SEP).replace(SEP, "/")
    record = target.fs.text(f"{wheel.dist_info}{SEP}RECORD", limit=0).splitlines()
    sizes = [line.rpartition(",")[2] for line in record if line.startswith(f"{file},")]
    return str(target.fs.size(real)) in sizes


def _identify_by_install(target: Target, package: Package, root: str) -> tuple[str, str, Version]:
    """Return the name, version and release that conda or a toolkit records for a package."""
    distributions, prefix = target.distributions, root.removesuffix(f"{SEP}Library")
    if is_conda := distributions.is_conda(prefix):
        versions = distributions.conda_versions(prefix)
        release = distributions.conda_release(prefix)
    else:
        versions, release = _read_manifest(target, root)
    for name in package.conda:
        if name in versions:
            return name if is_conda else "", versions[name], release
    return "", "", release


@cached
def _read_manifest(target: Target, root: str) -> tuple[dict[str, str], Version]:
    """Return the versions of a toolkit's parts, and its release."""
    versions = _versions_in_json(target.fs.text(f"{root}{SEP}version.json"))
    release = (
        parse_version(versions.get("cuda", ""))
        or _release_in_header(target, f"{root}{SEP}include")
        or _release_in_directory_name(root)
        or _release_in_runtime_name(target, root)
    )
    return versions, release[:2]


def _release_in_header(target: Target, include: str) -> Version:
    header = target.fs.read(f"{include}{SEP}cuda_runtime_api.h", 1 << 14)
    words = header.partition(b"#define CUDART_VERSION")[2][:32].split()
    return decode_release(int(words[0])) if words and words[0].isdigit() else ()


def _release_in_runtime_name(target: Target, root: str) -> Version:
    """Return the release in cudart's file name. A runtime image has no other evidence."""
    if root == target.fs.at("/usr"):
        return ()
    names = target.fs.libraries(f"{root}{SEP}lib64").get(row("cudart"), [])
    releases = {abi[:2] for abi in map(abi_of, names) if len(abi) > 2}
    return releases.pop() if len(releases) == 1 else ()


def _version_in_file(artifact: Artifact, filename: str, image: Image | None) -> str:
    """Return the version in a DLL's product name or in a library's file name, or ""."""
    if image and image.product and artifact.package.numbered_like_cuda:
        return next((word for word in image.product.split() if len(parse_version(word)) > 1), "")
    version = filename.partition(".so.")[2]
    is_complete = version.count(".") >= 2 or (
        artifact.is_part_of_driver and parse_version(version) > (100,)
    )
    return version if is_complete and artifact.name not in MISLEADING_FILE_NAMES else ""


def _release_in_symbols(image: Image | None) -> Version:
    """Return the newest X.Y of __nvJitLinkCreate_X_Y, which nvJitLink exports and others import."""
    rests = image.strings.split(b"__nvJitLinkCreate_")[1:] if image else []
    releases = [parse_version(rest[:8].decode("latin-1").replace("_", ".")) for rest in rests]
    return max(releases, default=())


def _versions_in_json(text: str) -> dict[str, str]:
    """Return the version of each part in a toolkit's version.json.

    The text looks like {"cuda": {"version": "13.0.2"}, "cuda_nvrtc": {...}}. It is parsed by hand
    because `json` takes 9 ms to import.
    """
    words = text.split('"')
    versions, part = {}, ""
    for word, after, value in zip(words[1::2], words[2::2], words[3::2], strict=False):
        if "{" in after:
            part = word.replace("_", "-")
        elif word == "version" and parse_version(value):
            versions[part] = value
    return versions


def _release_in_directory_name(root: str) -> Version:
    """Return the release in a name such as cuda-12.4 or CUDA/v12.4, or ()."""
    parent, name = os.path.split(root.lower())
    if not (name.startswith("cuda-") or os.path.basename(parent) == "cuda"):
        return ()
    release = parse_version(name.removeprefix("cuda-").removeprefix("v"))
    return release if release and 9 <= release[0] < 100 else ()
