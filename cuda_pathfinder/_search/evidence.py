"""What version a file is, and which CUDA release it belongs to, without loading it."""

from __future__ import annotations

import os

from .. import _catalog, _versions
from .._catalog import MAJORS, RUNTIME
from .._versions import abi_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .._formats import Image
    from .._versions import Version
    from .candidate import Candidate
    from .inventory import Inventory

# nvvm's file is always .so.4.0.0, and CUPTI's is numbered by year where its packages are not.
MISLEADING_FILE_NAMES = ("nvvm", "cupti")


def identify(candidate: Candidate, image: Image | None, inventory: Inventory) -> None:
    """Fill in the candidate's install, package, version and release."""
    artifact = candidate.artifact
    directory, filename = os.path.split(candidate.real)
    for _ in range(artifact.file.count("/")):
        directory = os.path.dirname(directory)
    root = inventory.installs.root_of(directory)
    site, major = inventory.installs.wheel_of(root, artifact)
    candidate.install, candidate.in_wheel = site or root, site is not None
    version = _version_in_file(artifact, filename, image)
    if artifact.of_driver:
        candidate.version, candidate.numbers = version, _versions.parse(version)
        return

    major = major or _major_in_names(candidate, image, inventory.machine.windows)
    if site:
        package, packaged, release = _from_wheel(candidate, site, major, inventory)
    else:
        package, packaged, release = _from_install(artifact, root, inventory)
    if major and release and release[0] != major:  # a stray file in an install of another major
        package, packaged, release = "", "", ()
    if not version or (
        packaged and not _versions.differ(_versions.parse(version), _versions.parse(packaged))
    ):
        version = packaged

    stamped = _release_in_symbols(image)
    if artifact.package.numbered_like_cuda:
        if _versions.differ(stamped, _versions.parse(version)):  # the file has been replaced
            package = version = ""
        own = stamped or _release_in_companions(candidate, directory, major, version, inventory)
        release = _versions.parse(version)[:2] or own or release
        version = version or (_versions.dotted(release) if len(release) > 1 else "")
    else:
        release = stamped or (release if artifact.package.toolkit else release[:1])
    candidate.package, candidate.version, candidate.numbers = (
        package,
        version,
        _versions.parse(version),
    )
    candidate.cuda = release or ((major,) if major else ())


def major_in_name(artifact: Artifact, filename: str) -> int | None:
    """The CUDA major that a soname gives away. Many do not: libcusparse.so.12 is in CUDA 12 and 13."""
    number = abi_of(filename)[:1]
    if not number or len(artifact.abi) != len(MAJORS):
        return None
    if (
        _versions.parse(artifact.abi[-1])[:1] == MAJORS[-1:]
    ):  # numbered like CUDA, so future majors are too
        return number[0] if 9 <= number[0] < 100 else None
    majors = [
        major for major, abi in zip(MAJORS, artifact.abi, strict=True) if abi == str(number[0])
    ]
    return majors[0] if len(majors) == 1 else None


def _major_in_names(candidate: Candidate, image: Image | None, windows: bool) -> int | None:
    needed = image.needed if image and candidate.artifact.needs else []
    linked = [
        major_in_name(row, name) for name in needed if (row := _catalog.library_of(name, windows))
    ]
    return max(filter(None, linked), default=None) or major_in_name(
        candidate.artifact, candidate.soname
    )


def _version_in_file(artifact: Artifact, filename: str, image: Image | None) -> str:
    if image and image.product and artifact.package.numbered_like_cuda:
        return next((word for word in image.product.split() if len(_versions.parse(word)) > 1), "")
    version = filename.partition(".so.")[2]
    whole = version.count(".") >= 2 or (artifact.of_driver and _versions.parse(version) > (100,))
    return version if whole and artifact.name not in MISLEADING_FILE_NAMES else ""


def _release_in_symbols(image: Image | None) -> Version:
    """nvJitLink exports __nvJitLinkCreate_X_Y up to its own release; its users import that of theirs."""
    rests = image.symbols.split(b"__nvJitLinkCreate_")[1:] if image else []
    releases = [_versions.parse(rest[:8].decode("latin-1").replace("_", ".")) for rest in rests]
    return max(releases, default=())


def _release_in_companions(
    candidate: Candidate, directory: str, major: int | None, version: str, inventory: Inventory
) -> Version:
    artifact = candidate.artifact
    if version:
        return ()
    if artifact.name == "nvrtc-builtins":
        return abi_of(candidate.soname)[:2]
    if artifact.kind == "headers" and artifact.package.pip == RUNTIME.pip:
        return _cudart_version(directory, inventory)
    if artifact.kind == "library" and artifact.name == "nvrtc":
        names = inventory.disk.libraries(directory).get(_catalog.lookup("nvrtc-builtins"), [])
        return max((abi[:2] for abi in map(abi_of, names) if abi[:1] == (major,)), default=())
    return ()


def _from_wheel(
    candidate: Candidate, site: str, major: int | None, inventory: Inventory
) -> tuple[str, str, Version]:
    package, wheels = candidate.artifact.package, inventory.packages.wheels(site)
    # Only from CUDA 13 on do the toolkit's wheels lie in a directory that names their major.
    majors = [major] if major else MAJORS[:2] if package.toolkit else MAJORS
    names = {package.pip_name(each): each for each in majors}
    owners = [(name, version) for name in names for version in wheels.get(name, ())]
    if (
        len(owners) > 1
    ):  # wheels that write to one path: the one whose RECORD has this size wrote last
        owners = [owner for owner in owners if _recorded(candidate, site, *owner, inventory)]
    if len(owners) != 1:
        return "", "", ()
    name, version = owners[0]
    return name, version, (names[name],) if package.toolkit or name != package.pip else ()


def _recorded(
    candidate: Candidate, site: str, name: str, version: str, inventory: Inventory
) -> bool:
    record = inventory.disk.text(
        os.path.join(inventory.packages.dist_info(site, name, version), "RECORD"), 1 << 20
    )
    entry = os.path.relpath(candidate.real, site).replace(os.sep, "/") + ","
    line = record.partition(entry)[2].partition("\n")[0].strip()
    try:
        return line.endswith(f",{os.path.getsize(candidate.real)}")
    except OSError:
        return False


def _from_install(artifact: Artifact, root: str, inventory: Inventory) -> tuple[str, str, Version]:
    if root not in inventory.contents:
        inventory.contents[root] = _contents(root, inventory)
    conda, versions, release = inventory.contents[root]
    name = next((name for name in artifact.package.conda.split() if name in versions), "")
    return name if conda else "", versions.get(name, ""), release


def _contents(root: str, inventory: Inventory) -> tuple[bool, dict[str, str], Version]:
    """Whether an install is conda's, the versions of its parts, and its release."""
    prefix = os.path.dirname(root) if os.path.basename(root) == "Library" else root
    if inventory.packages.is_conda(prefix):
        versions = inventory.packages.conda(prefix)
        return True, versions, conda_release(versions)

    # version.json is {"cuda": {"name": ..., "version": ...}, "cuda_nvrtc": {...}}; `json` is slow to import.
    words = inventory.disk.text(os.path.join(root, "version.json")).split('"')
    versions, part = {}, ""
    for word, after, value in zip(words[1::2], words[2::2], words[3::2], strict=False):
        if "{" in after:
            part = word.replace("_", "-")
        elif word == "version" and _versions.parse(value):
            versions[part] = value
    release = (
        _versions.parse(versions.get("cuda", ""))
        or _cudart_version(os.path.join(root, "include"), inventory)
        or _release_in_directory_name(root)
        or _release_in_runtime_name(root, inventory)
    )
    return False, versions, release[:2]


def conda_release(versions: dict[str, str]) -> Version:
    names = ("cuda-version", "cudatoolkit", "cuda-cudart", "cuda-nvrtc")
    return next((_versions.parse(versions[name])[:2] for name in names if name in versions), ())


def _cudart_version(include: str, inventory: Inventory) -> Version:
    header = inventory.disk.read(os.path.join(include, "cuda_runtime_api.h"), 1 << 14)
    words = header.partition(b"#define CUDART_VERSION")[2][:32].split()
    return _versions.from_code(int(words[0])) if words and words[0].isdigit() else ()


def _release_in_directory_name(root: str) -> Version:
    parent, name = os.path.split(root.lower())
    if not (name.startswith("cuda-") or os.path.basename(parent) == "cuda"):
        return ()
    release = _versions.parse(name.removeprefix("cuda-").removeprefix("v"))
    return release if release and 9 <= release[0] < 100 else ()


def _release_in_runtime_name(root: str, inventory: Inventory) -> Version:
    """All that a runtime-only image has to say."""
    if root == inventory.machine.at("/usr"):
        return ()
    names = inventory.disk.libraries(os.path.join(root, "lib64")).get(_catalog.lookup("cudart"), [])
    releases = {abi[:2] for abi in map(abi_of, names) if len(abi) > 2}
    return releases.pop() if len(releases) == 1 else ()
