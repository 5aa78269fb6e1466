"""A place to look, a file found there, and whether that file can be used."""

from __future__ import annotations

import os
import stat

from .. import _catalog
from .._formats import FormatError, read_elf
from .._machine import stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import BinaryIO

    from .._catalog import Artifact
    from .._formats import Image
    from .._machine import Machine
    from .._records import Found
    from .._versions import Version
    from .inventory import Inventory

    Remark = tuple[
        str, str | None, str, str
    ]  # a Step that concerns no file: strategy, path, verdict, reason

BUILTINS = _catalog.lookup("nvrtc-builtins")
LARGEST_STUB = 1 << 19  # the largest in CUDA 13.0 has 230 KB
# Every Linux that runs Python has these.
C_RUNTIME = (
    "ld-",
    "ld64.",
    "libc.",
    "libdl.",
    "libm.",
    "libpthread.",
    "librt.",
    "libutil.",
    "libgcc_s.",
    "libstdc++.",
)


class Place:
    """A directory that a strategy offers."""

    def __init__(
        self,
        found_via: str,
        directory: str,
        detail: str,
        default: bool = False,
        names: list[str] | None = None,
    ) -> None:
        self.found_via = found_via
        self.directory = directory
        self.detail = detail
        self.default = (
            default  # offered by the machine's defaults, and not by anything that the user did
        )
        self.names = names  # the files to try, where the strategy knows them


class Candidate:
    """One copy of an artifact, as reached through one place."""

    problem: str | None = None  # why it cannot be used
    soname = ""
    version = ""
    numbers: Version = ()  # of `version`
    cuda: Version = ()  # the release that it belongs to
    install = ""  # a root, or a wheel's site-packages
    in_wheel = False
    handle = 0  # once it is loaded
    orphan = False  # loaded for a library that the loader then refused, so it speaks for no major
    package = ""  # the pip or conda package that it came in
    needs: tuple[
        tuple[Artifact, str | None], ...
    ] = ()  # to load first; without a soname, only if it is there

    def __init__(self, artifact: Artifact, place: Place, name: str, real: str) -> None:
        self.artifact = artifact
        self.place = place
        self.name = name
        self.file = place.directory.rstrip(os.sep) + os.sep + name.replace("/", os.sep)
        self.path = place.directory if artifact.kind == "headers" else self.file
        self.real = real
        self.stamp = stamp(self.file)

    @property
    def major(self) -> int | None:
        return self.cuda[0] if self.cuda else None

    def unchanged(self) -> bool:
        """Whether its file is as it was when it was judged."""
        return stamp(self.file) == self.stamp

    def found(self) -> Found:
        from .._records import Found

        package = f"{self.package} {self.version}".strip() if self.package else ""
        detail = ", ".join(filter(None, (self.place.detail, package))) or self.install
        row = self.artifact
        return Found(
            row.name,
            row.kind,
            self.path,
            self.place.found_via,
            detail,
            self.version or None,
            self.cuda or None,
        )


def candidates(entries: Iterable[object]) -> Iterator[Candidate]:
    return (entry for entry in entries if isinstance(entry, Candidate))


def sound(entries: Iterable[object]) -> Iterator[Candidate]:
    return (copy for copy in candidates(entries) if not copy.problem)


def majors_differ(a: Candidate, b: Candidate) -> bool:
    return bool(a.cuda and b.cuda) and a.cuda[0] != b.cuda[0]


def examine(path: str, artifact: Artifact | None, machine: Machine) -> Image | None:
    """Raise FormatError unless the file is a whole, usable `artifact`; for None, any library will do."""
    kind = artifact.kind if artifact else "library"
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise FormatError(
                "a directory" if stat.S_ISDIR(status.st_mode) else "a FIFO or other special file"
            )
        if not status.st_size:
            raise FormatError("empty")
        with open(path, "rb", buffering=0) as file:
            if kind in ("static", "bitcode"):
                from .._formats import linkable

                (linkable.check_archive if kind == "static" else linkable.check_bitcode)(
                    file, status.st_size
                )
            elif kind == "binary":
                _check_program(file, path, status.st_size, machine)
            elif kind == "library":
                return _library_image(file, status.st_size, artifact, machine)
    except OSError as error:
        if (
            os.path.islink(path)
            and not os.path.exists(path)
            and not isinstance(error, PermissionError)
        ):
            fault = (
                "dangling"
                if isinstance(error, (FileNotFoundError, NotADirectoryError))
                else "looping"
            )
            raise FormatError(f"a {fault} link to {os.readlink(path)}") from None
        if isinstance(error, FileNotFoundError):
            raise FormatError("gone") from None
        raise FormatError(f"unreadable: {error.strerror}") from None
    return None


def _image(file: BinaryIO, size: int, machine: Machine) -> Image:
    if machine.windows:
        from .._formats import pe

        image = pe.read(file, size)
    else:
        image = read_elf(file, size)
    if image.arch != machine.arch:
        raise FormatError(
            f"for another architecture: {image.arch}, while this Python is {machine.arch}"
        )
    return image


def _check_program(file: BinaryIO, path: str, size: int, machine: Machine) -> None:
    if not machine.windows and not os.access(path, os.X_OK):
        raise FormatError("not executable")
    if file.read(2) != b"#!" and not path.endswith(".bat"):
        file.seek(0)
        _image(file, size, machine)


def _library_image(file: BinaryIO, size: int, artifact: Artifact | None, machine: Machine) -> Image:
    image = _image(file, size, machine)
    if not image.shared:
        raise FormatError("not a shared library")
    if artifact is None or machine.windows:
        return image
    other = _catalog.library_of(image.soname, False) not in (artifact, None)
    if other or (image.soname and not image.soname.startswith(f"lib{artifact.file}")):
        raise FormatError(f"another library: {image.soname}")
    if size <= LARGEST_STUB and _is_stub(file, image, artifact):
        raise FormatError("a link stub, which is for building only")
    return image


def _is_stub(file: BinaryIO, image: Image, artifact: Artifact) -> bool:
    """Stubs have the real soname. Size alone will not do: cuDNN's front library has 135 KB."""
    if artifact.name == "cuda":
        # Its stub holds no text of its own, but a real driver needs at least the C library.
        return not image.needed
    file.seek(0)
    return (
        b"is a stub library" if artifact.name == "nvml" else b"the stub version of"
    ) in file.read(LARGEST_STUB)


def link(candidate: Candidate, image: Image, inventory: Inventory) -> str | None:
    """Fill in what must be loaded before the candidate. Say why not, if something required cannot be had."""
    windows = inventory.machine.windows
    needs: dict[Artifact, str | None] = {
        _catalog.lookup(name): None for name in candidate.artifact.needs
    }
    for name in image.needed:
        if artifact := _catalog.library_of(name, windows):
            needs[artifact] = name
    if candidate.artifact.name == "nvrtc":
        builtins = _builtins_name(candidate, image, inventory)
        if not (builtins and _finds_for_itself(candidate, image, builtins, inventory)):
            needs[BUILTINS] = builtins
    needs.pop(candidate.artifact, None)
    candidate.needs = tuple(needs.items())
    if candidate.place.found_via == "already-loaded":
        return None
    for artifact, soname in candidate.needs:
        if soname and (reason := _lacks(artifact, soname, candidate, inventory)):
            return f"it needs {soname}, {reason}"
    if windows or not foreign_needs(image):
        return None
    from .foreign import lacks

    return lacks(candidate.file, image, inventory, {candidate.soname})


def _builtins_name(nvrtc: Candidate, image: Image, inventory: Inventory) -> str | None:
    """nvrtc opens the builtins of its own release by bare name, at its first compile."""
    if len(nvrtc.cuda) < 2 or not (
        image.opens_libraries or inventory.files_in(nvrtc.place.directory, BUILTINS)
    ):
        return None
    major, minor = nvrtc.cuda
    return (
        f"nvrtc-builtins64_{major}{minor}.dll"
        if inventory.machine.windows
        else f"libnvrtc-builtins.so.{major}.{minor}"
    )


def _finds_for_itself(nvrtc: Candidate, image: Image, builtins: str, inventory: Inventory) -> bool:
    """Whether nvrtc is sure to open sound builtins from its own directory, so that a load can leave them to it."""
    own = f"{nvrtc.place.directory}/{builtins}"
    if image.rpath != ["$ORIGIN"] or BUILTINS in inventory.settings.pins:
        return False
    if (
        len(
            set(
                map(inventory.disk.identity, [own, *inventory.system_loader.paths_of(builtins, [])])
            )
        )
        > 1
    ):
        return False
    try:
        return bool(examine(own, BUILTINS, inventory.machine))
    except FormatError:
        return False


def has_soname(candidate: Candidate, soname: str) -> bool:
    return soname.lower() in (candidate.soname.lower(), candidate.name.lower())


def _lacks(artifact: Artifact, soname: str, parent: Candidate, inventory: Inventory) -> str | None:
    pin = inventory.settings.pins.get(artifact)
    broken = None
    for entries in (
        [] if pin or artifact.of_driver else inventory.offers(parent, artifact),
        inventory.entries(artifact),
    ):
        for copy in candidates(entries):
            if has_soname(copy, soname):
                if not copy.problem:
                    return None
                broken = broken or f"and {copy.path} cannot be used: {copy.problem}"
    if pin and not any(sound(inventory.entries(artifact))):
        from .._errors import ConfigError

        raise ConfigError(
            f"{pin[1]} is {pin[0]!r}, which gives no usable {artifact.name} for {parent.artifact.name}"
        )
    return broken or (f"but {pin[1]} names another release" if pin else "which is missing")


def foreign_needs(image: Image) -> list[str]:
    return [
        name
        for name in image.needed
        if not name.startswith(C_RUNTIME) and not _catalog.library_of(name, False)
    ]
