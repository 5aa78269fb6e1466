"""The files of a Target as they would be after an installer has run. Nothing is written.

A planned package has the files that the catalogue lists for it, and their contents are unknown.
So it has no requirements, no RECORD and no symbols, and a framework has no binaries.
"""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import BinaryIO, TypeVar

from cuda_pathfinder._catalog import Artifact, find_library_row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._catalog.releases import RELEASES
from cuda_pathfinder._formats import FormatError, Image
from cuda_pathfinder._model import Fault, cached
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._target.filesystem import SEP, FileSystem
from cuda_pathfinder._tool.wheel_names import wheel_directory
from cuda_pathfinder._versions import Version, abi_of, format_version, is_different, parse_version
from cuda_pathfinder.integrations.metadata import metadata_of

from .availability import conda_packages_of, is_made, specifier_for, versions_of
from .fixes import Fix, Wanted
from .specifiers import LARGE, is_met_by, newest_version

T = TypeVar("T")

DIRECTORIES = {"headers": "include", "binary": "bin"}  # the other kinds lie in lib


class OverlayFileSystem(FileSystem):
    """A view of another file system, in which some files are hidden and others are made up."""

    def __init__(self, base: FileSystem, arch: str) -> None:
        super().__init__(base.root, base.windows)
        self._base = base
        self._arch = arch
        self.unreadable = base.unreadable
        self.is_impatient = base.is_impatient
        # Each key is a path whose directory has its links resolved.
        self._hidden: set[str] = set()
        self._files: dict[str, tuple[int, bytes]] = {}  # the size, and the contents if known
        self._entries: dict[str, set[str]] = {}  # of the directories above those files

    def hide(self, path: str) -> None:
        """Take away a file or a directory. Like `assume`, this must precede any reading."""
        self._hidden.add(self._key(path))

    def assume(self, path: str, size: int = 1, contents: bytes = b"") -> None:
        """Add a file that is whole, and the directories above it."""
        path = self._key(path)
        self._files[path] = size, contents
        while (parent := os.path.dirname(path)) != path:
            self._hidden.discard(path)
            self._entries.setdefault(parent, set()).add(os.path.basename(path))
            path = parent

    def is_hidden(self, path: str) -> bool:
        """Return whether an entry has been taken away."""
        return self._key(path) in self._hidden

    def _key(self, path: str) -> str:
        directory, name = os.path.split(path)
        return os.path.join(self._base.real(directory), name)

    def status(self, path: str) -> os.stat_result | OSError:
        """Return the status of the file below, or one that is made up."""
        real = self.real(path)
        if real in self._hidden:
            return FileNotFoundError()
        if real not in self._files and (real not in self._entries or self._base.exists(path)):
            return self._base.status(path)
        kind, size = (
            (stat.S_IFREG, self._files[real][0]) if real in self._files else (stat.S_IFDIR, 0)
        )
        fields = kind | 0o755, hash(real), -1, 1, 0, 0, size, 0, 0, 0
        return os.stat_result(fields, {"st_mtime_ns": 0})

    def has_entry(self, path: str) -> bool:
        """Return whether there is an entry of this name, if only a dangling link."""
        return self.exists(path) or (not self.is_hidden(path) and self._base.has_entry(path))

    def link_target(self, path: str) -> str:
        """Return what a symbolic link holds, unless it has been hidden or replaced."""
        is_changed = self.is_hidden(path) or self._key(path) in self._files
        return "" if is_changed else self._base.link_target(path)

    @cached
    def names(self, directory: str) -> Collection[str]:
        """Return the entries of a directory, in no order."""
        real = self.real(directory)
        names = {*self._base.names(directory), *self._entries.get(real, ())}
        return [name for name in names if real + SEP + name not in self._hidden]

    def parse(self, path: str, reader: Callable[[BinaryIO, int], T]) -> T | FormatError | OSError:
        """Return what a reader makes of a file. An assumed one without contents cannot be read."""
        if self.real(path) not in self._files and self.exists(path):
            return self._base.parse(path, reader)
        _, contents = self._files.get(self.real(path), (0, b""))
        return reader(io.BytesIO(contents), len(contents)) if contents else FileNotFoundError()

    def assumed_image(self, path: str) -> Image | None:
        """Return a whole image that links to nothing, if the file is only assumed."""
        return Image(self._arch, shared=True) if self.real(path) in self._files else None


def apply_packages(target: Target, fixes: Iterable[Fix]) -> OverlayFileSystem:
    """Return a Target's files after those of some fixes that install, remove or reinstall."""
    fs = OverlayFileSystem(target.fs, target.interpreter.arch)
    for fix in fixes:
        for wanted in fix.packages:
            installed = target.distributions.by_name.get(wanted.name)
            if fix.source == "conda":
                _apply_conda_package(target, fs, wanted, fix)
            elif fix.action == "install":
                _install_wheel(target, fs, wanted)
            elif installed and fix.action == "remove":
                _remove_wheel(target, fs, installed)
            elif installed:
                _reinstall_wheel(target, fs, installed)
    return fs


def _install_wheel(target: Target, fs: OverlayFileSystem, wanted: Wanted) -> None:
    old = target.distributions.by_name.get(wanted.name)
    if old and not fs.is_hidden(old.dist_info):
        if is_met_by(wanted.specifier, old.version):
            return
        _remove_wheel(target, fs, old)
    site = old.site if old else _site_for_new_wheels(target)
    version = _choose_version(*_contents_of_wheel(wanted.name), wanted.specifier)
    assume_wheel(target, fs, site, wanted.name, version)


def assume_wheel(target: Target, fs: OverlayFileSystem, site: str, name: str, version: str) -> None:
    """Add a wheel's metadata, and the files that the catalogue lists for it."""
    fs.assume(os.path.join(site, f"{name.replace('-', '_')}-{version}.dist-info", "METADATA"))
    for path in _files_of_wheel(target, site, name, version):
        fs.assume(path)


def _remove_wheel(target: Target, fs: OverlayFileSystem, wheel: Distribution) -> None:
    fs.hide(wheel.dist_info)
    for entry in metadata_of(target).record(wheel) or ():
        fs.hide(os.path.join(wheel.site, *entry.file.split("/")))


def _reinstall_wheel(target: Target, fs: OverlayFileSystem, wheel: Distribution) -> None:
    """Make its damaged files whole. The others stay, since they tell more than assumed ones."""
    record = metadata_of(target).record(wheel) or ()
    sizes = {os.path.join(wheel.site, *entry.file.split("/")): entry.size for entry in record}
    for path in sizes or _files_of_wheel(target, wheel.site, wheel.name, wheel.version):
        size = sizes.get(path, "")
        if fs.is_hidden(path) or _is_damaged(target, path, size):
            fs.assume(path, int(size) if size.isdecimal() and len(size) < 20 else 1)


def _is_damaged(target: Target, path: str, size: str) -> bool:
    if not target.fs.exists(path) or size not in ("", str(target.fs.size(path))):
        return True
    is_a_library = find_library_row(os.path.basename(path), target.windows) is not None
    return is_a_library and isinstance(target.loader.read_binary(path), Fault)


def _site_for_new_wheels(target: Target) -> str:
    sites, prefixes = target.distributions.sites, tuple(target.interpreter.prefixes[:1])
    return max(
        reversed(sites),
        key=lambda site: (site.endswith("-packages"), site.startswith(prefixes)),
        default=os.devnull,
    )


def _contents_of_wheel(name: str) -> tuple[list[Artifact], int]:
    """Return the catalogue's rows for a wheel and their CUDA major, or none and 0."""
    for major in reversed(MAJORS):
        if artifacts := [row for row in ARTIFACTS if row.package.pip_name(major) == name]:
            return artifacts, major
    return [], 0


def _files_of_wheel(target: Target, site: str, name: str, version: str) -> Iterator[str]:
    artifacts, major = _contents_of_wheel(name)
    for artifact in artifacts:
        package = artifact.package
        release = parse_version(version)[:2] if package.numbered_like_cuda else (major,)
        usual = f"{wheel_directory(package, major)}/{_directory_of(target, artifact)}"
        directory = (package.directories or [usual])[-1 if target.windows else 0]
        file = release and package.wheel_for(release) and _name_file(target, artifact, release)
        if file:
            file = _name_older_file(target, artifact, version) or file
            yield os.path.join(site, *f"{directory}/{file}".split("/"))


def _apply_conda_package(target: Target, fs: OverlayFileSystem, wanted: Wanted, fix: Fix) -> None:
    """Add one of NVIDIA's packages in the release that is there. For all else conda decides."""
    prefix, release = target.distributions.conda_prefix, target.distributions.conda_release()
    if not (prefix and release) or fix.action == "remove" or is_different(fix.release, release):
        return
    artifacts = [row for row in ARTIFACTS if wanted.name in conda_packages_of(row, release[0])]
    if artifacts and wanted.name not in target.distributions.conda_versions(prefix):
        is_numbered = artifacts[0].package.numbered_like_cuda
        specifier = f"=={format_version(release)}.*" if is_numbered else wanted.specifier
        version = _choose_version(artifacts, release[0], specifier)
        fs.assume(os.path.join(prefix, "conda-meta", f"{wanted.name}-{version}-0.json"))
    root = os.path.join(prefix, "Library") if target.windows else prefix
    for artifact in artifacts:
        file = _name_file(target, artifact, release)
        path = os.path.join(root, _directory_of(target, artifact), *file.split("/"))
        if file and _is_damaged(target, path, ""):
            fs.assume(path)


def _choose_version(artifacts: list[Artifact], major: int, specifier: str) -> str:
    """Return the version that an installer would take: the newest that is known to exist."""
    if artifacts and artifacts[0].package.numbered_like_cuda:
        return newest_version(specifier, [known for known in RELEASES if known[0] == major])
    if artifacts and (versions := versions_of(artifacts[0], major)):
        return newest_version(f"{specifier},<{format_version(versions[1])}", [])
    return newest_version(specifier, [(LARGE,)])


def _directory_of(target: Target, artifact: Artifact) -> str:
    is_a_dll = target.windows and artifact.kind == "library"
    return "bin" if is_a_dll else DIRECTORIES.get(artifact.kind, "lib")


def _name_older_file(target: Target, artifact: Artifact, version: str) -> str:
    """Return a library's soname in a version that still has an earlier one, or ""."""
    number = min(parse_version(version)[:1], abi_of(artifact.sonames[0]))
    names = [*artifact.sonames, f"lib{artifact.file}.so.{format_version(number)}"]
    for name in names if artifact.kind == "library" and not target.windows else ():
        if (specifier := specifier_for(artifact, name)) and is_met_by(specifier, version):
            return name
    return ""


def _name_file(target: Target, artifact: Artifact, release: Version) -> str:
    """Return the file name that an artifact has in a CUDA release, or "" if it is not made."""
    is_for_the_system = not (target.windows and artifact.linux_only)
    if not (is_for_the_system and is_made(artifact, release, target.interpreter.arch)):
        return ""
    if artifact.name == "nvrtc-builtins":  # which is named for the very release
        numbers = format_version(release)
        dll = f"{artifact.dll}64_{numbers.replace('.', '')}.dll"
        return dll if target.windows else f"lib{artifact.file}.so.{numbers}"
    names = artifact.file_names(target.windows)
    of_the_major = [name for name in names if release[:1] in artifact.list_majors_with(name)]
    return next(iter(of_the_major or names), "")
