"""Every copy of an artifact that the machine offers, in search order, each checked and identified."""

from __future__ import annotations

from .._catalog import library_of
from .._formats import FormatError
from .._versions import abi_of, is_soname
from .candidate import Candidate, Place, examine, link
from .evidence import identify, major_in_name
from .installs import SEP, Disk, Installs, Packages
from .strategies import (
    DEFAULT_ORDER,
    DRIVER_ORDER,
    STAND_IN_ORDER,
    STRATEGIES,
    SystemLoader,
    beside,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from .._catalog import Artifact
    from .._machine import Machine
    from .._versions import Version
    from .candidate import Remark
    from .strategies import Places

    Entry = Candidate | Place | Remark  # a Place is one that has no copy


class Settings:
    """The defaults. `_settings` changes them where the user has."""

    policy = "compatible"
    cuda: Version = ()
    root: tuple[str, str] | None = None  # each path comes with the name of the setting that gave it
    debug = False

    def __init__(self, machine: Machine) -> None:
        self.order: Sequence[str] = STAND_IN_ORDER if machine.stand_in else DEFAULT_ORDER
        self.pins: dict[Artifact, tuple[str, str]] = {}


class Inventory:
    """One look at the machine."""

    def __init__(
        self,
        machine: Machine,
        settings: Settings,
        loader_path: list[str],
        predictable: bool,
        refused: Mapping[str, str],
    ) -> None:
        self.machine = machine
        self.settings = settings
        self.disk = Disk(machine.windows)
        self.installs = Installs(machine, self.disk)
        self.packages = Packages(machine, self.disk)
        self.system_loader = SystemLoader(self, loader_path, predictable)
        self.contents: dict[str, tuple[bool, dict[str, str], Version]] = {}
        self.well_known_roots: list[tuple[str, str]] | None = None
        self.mapped: Mapping[str, bool] = {}
        self.loaded: list[
            Candidate
        ] = []  # the catalogue's libraries in the process, whoever loaded them
        self._refused = refused
        self._offers: dict[tuple[object, Artifact], list[Entry]] = {}
        self._files: dict[tuple[str, Artifact], list[str]] = {}
        self._facts: dict[tuple[str, Artifact], Candidate] = {}
        self._judging: set[str] = set()

    def see_process(self, mapped: Mapping[str, bool], opened: Mapping[str, Candidate]) -> None:
        self.mapped, self.loaded = mapped, list(opened.values())
        for path, on_disk in mapped.items():
            directory, _, name = path.rpartition(SEP)
            artifact = None if path in opened else library_of(name, self.machine.windows)
            if artifact and self.disk.real(path) not in opened:
                place = Place("already-loaded", directory, "loaded by other code")
                self.loaded.append(
                    (self.candidate if on_disk else _replaced)(artifact, place, name)
                )

    def order(self, artifact: Artifact) -> Sequence[str]:
        """The strategies that apply."""
        if artifact in self.settings.pins:
            return ("pin",)
        if artifact.of_driver:
            return DRIVER_ORDER
        if self.settings.root:
            return ("root",) if artifact.package.toolkit else ("root", *self.settings.order)
        return self.settings.order

    def entries(self, artifact: Artifact) -> Iterator[Entry]:
        """Lazily, so that a search which is satisfied early does not pay for the later strategies."""
        system = self.machine.system
        if system != "linux" and (system != "win32" or artifact.linux_only):
            yield (
                "system-loader",
                None,
                "skipped",
                f"NVIDIA does not make {artifact.name} for {system}",
            )
            return
        for copy in () if artifact in self.settings.pins else self.loaded:
            if copy.artifact is artifact:
                yield copy
        for strategy in self.order(artifact):
            yield from self.offers(strategy, artifact)

    def offers(self, source: str | Candidate, artifact: Artifact) -> list[Entry]:
        """What one strategy offers, or the install of one chosen component."""
        if (source, artifact) not in self._offers:
            self._offers[source, artifact] = self.judge(self._places(source, artifact), artifact)
        return self._offers[source, artifact]

    def _places(self, source: str | Candidate, artifact: Artifact) -> Places:
        if isinstance(source, Candidate):
            return beside(self, artifact, source)
        if source in STRATEGIES:
            return STRATEGIES[source](self, artifact)
        from . import pins

        root = self.settings.root
        return (
            pins.in_root(self, artifact, *root)
            if root and source == "root"
            else pins.pinned(self, artifact)
        )

    def judge(self, places: Iterable[Place | Remark], artifact: Artifact) -> list[Entry]:
        """Each place that has copies gives way to a candidate for each."""
        entries: list[Entry] = []
        seen: set[object] = set()
        for place in places:
            if not isinstance(place, Place) or not (names := self.files_at(place, artifact)):
                entries.append(place)
                continue
            for name in names:
                if (entry := (self.disk.identity(place.directory), name)) in seen:
                    continue  # toolkits reach one directory by many links
                seen.add(entry)
                real = self.disk.real(place.directory + SEP + name)
                if real not in seen and real not in self._judging:  # libraries may need each other
                    seen.add(real)
                    entries.append(self.candidate(artifact, place, name))
        return entries

    def candidate(self, artifact: Artifact, place: Place, name: str) -> Candidate:
        candidate = Candidate(artifact, place, name, self.disk.real(place.directory + SEP + name))
        key = candidate.file, artifact
        if (
            key in self._facts and place.found_via != "already-loaded"
        ):  # the same file, by another strategy
            vars(candidate).update(vars(self._facts[key]), place=place)
            return candidate
        image = None
        try:
            image = examine(candidate.file, artifact, self.machine)
            if candidate.real.rpartition(SEP)[0].endswith(f"{SEP}stubs"):
                raise FormatError("a link stub, which is for building only")
        except FormatError as error:
            candidate.problem = f"the file is {error}"
        if artifact.kind == "library":
            candidate.soname = (image and image.soname) or name
        identify(candidate, image, self)
        if image and not candidate.problem:
            self._judging.add(candidate.real)
            try:
                candidate.problem = self._refused.get(candidate.real) or link(
                    candidate, image, self
                )
            finally:
                self._judging.discard(candidate.real)
        if place.found_via != "already-loaded":
            self._facts[key] = candidate
        return candidate

    def files_at(self, place: Place, artifact: Artifact) -> list[str]:
        return self.files_in(place.directory, artifact) if place.names is None else place.names

    def files_in(self, directory: str, artifact: Artifact) -> list[str]:
        """The names under which a directory holds an artifact, the best first."""
        disk = self.disk
        if not (identity := disk.identity(directory)):
            return []
        if artifact.kind == "library" and directory not in self.installs.system_directories:
            names = disk.libraries(directory).get(artifact, [])
            if identity not in disk.unreadable:
                return sorted(names, key=_soname_first, reverse=True) if len(names) > 1 else names
        if (directory, artifact) not in self._files:
            names = artifact.file_names(self.machine.windows)
            self._files[directory, artifact] = [
                name for name in names if disk.holds(directory + SEP + name)
            ]
        return self._files[directory, artifact]


def _replaced(artifact: Artifact, place: Place, name: str) -> Candidate:
    """A loaded library whose file an upgrade has replaced, so that only its name is evidence."""
    candidate = Candidate(artifact, place, name, place.directory + SEP + name)
    major = major_in_name(artifact, name)
    sonames = [
        each
        for each in artifact.sonames
        if f"{name}.".startswith(f"{each}.") or each.startswith(f"{name}.")
    ]
    candidate.soname = sonames[0] if len(sonames) == 1 else name
    candidate.cuda, candidate.install = (major,) if major else (), place.directory
    return candidate


def _soname_first(name: str) -> tuple[bool, Version, str]:
    """The newest first, and WSL's libcuda.so.1 before its libcuda.so.1.1."""
    return is_soname(name), (*abi_of(name), 1 << 32), name
