"""Every copy of an artifact that the machine offers, in search order, each checked and identified."""

from __future__ import annotations

import os

from .. import _catalog
from .._errors import ConfigError
from .._formats import FormatError
from .._records import Step
from . import evidence, strategies
from .candidate import Candidate, Place, examine
from .dependencies import link
from .disk import Disk
from .installs import Installs
from .packages import Packages
from .system_loader import SystemLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from typing import Protocol

    from .._catalog import Artifact
    from .._machine import Machine
    from .._settings import Settings
    from .._versions import Version

    class LoaderFacts(Protocol):
        predictable: bool

        def directories(self) -> list[str]: ...
        def mapped(self) -> list[tuple[str, bool]]: ...

    Entry = Candidate | Step

DRIVER_ORDER = ("system-loader", "well-known")


class Inventory:
    """Lives for one answer, so that the next one sees what has changed."""

    def __init__(
        self,
        machine: Machine,
        settings: Settings,
        loader: LoaderFacts,
        opened: Mapping[str, Candidate],
        refused: Mapping[str, str],
    ) -> None:
        self.machine = machine
        self.settings = settings
        self.disk = Disk(machine.windows)
        self.installs = Installs(machine, self.disk)
        self.packages = Packages(machine, self.disk)
        self.system_loader = SystemLoader(self, loader.directories(), loader.predictable)
        self.contents: dict[str, tuple[bool, dict[str, str], Version]] = {}
        self.well_known_roots: dict[str, str] | None = None
        self.mapped = dict(loader.mapped())
        self._refused = refused
        self._offers: dict[tuple[object, Artifact], list[Entry]] = {}
        self._judging: set[str] = set()
        self._loaded: list[Candidate] | None = None
        self._opened = opened
        if settings.root:
            self._check_root(*settings.root)

    def _check_root(self, value: str, setting: str) -> None:
        rows = (row for row in _catalog.ARTIFACTS if not row.of_driver)
        if not any(isinstance(entry, Candidate) for row in rows for entry in self.offers("root", row)):
            raise ConfigError(f'{setting} is {value!r}, which holds no CUDA; use an install such as "/usr/local/cuda"')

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
        if system not in ("linux", "win32") or (artifact.linux_only and system != "linux"):
            yield Step("system-loader", None, "skipped", f"NVIDIA does not make {artifact.name} for {system}")
            return
        if artifact not in self.settings.pins:
            yield from (copy for copy in self.loaded() if copy.artifact is artifact)
        for strategy in self.order(artifact):
            yield from self.offers(strategy, artifact)

    def offers(self, source: str | Candidate, artifact: Artifact) -> list[Entry]:
        """What one strategy offers, or the install of one chosen component."""
        if (source, artifact) not in self._offers:
            self._offers[source, artifact] = self.judge(self._places(source, artifact), artifact)
        return self._offers[source, artifact]

    def _places(self, source: str | Candidate, artifact: Artifact) -> Iterator[Place | Step]:
        if isinstance(source, Candidate):
            yield from strategies.beside(self, artifact, source)
        elif source == "pin":
            yield from strategies.pinned(self, artifact, *self.settings.pins[artifact])
        elif source == "root" and self.settings.root:
            value, setting = self.settings.root
            for path in self.paths_in(value):
                yield from strategies.in_root(self, artifact, path, setting)
        else:
            yield from strategies.STRATEGIES[source](self, artifact)

    def loaded(self) -> list[Candidate]:
        """The catalogue's libraries that are in the process, whoever loaded them."""
        if self._loaded is None:
            self._loaded = list(self._opened.values())
            for path in self.mapped:
                directory, name = os.path.split(path)
                artifact = _catalog.library_of(name, self.machine.windows)
                if artifact and path not in self._opened and self.disk.real(path) not in self._opened:
                    place = Place("already-loaded", directory, "loaded by other code")
                    self._loaded.append(self.candidate(artifact, place, name))
        return self._loaded

    def judge(self, places: Iterable[Place | Step], artifact: Artifact) -> list[Entry]:
        """A candidate for each file in these places, and a step for each place that has none."""
        entries: list[Entry] = []
        seen = set()
        for place in places:
            if isinstance(place, Step):
                entries.append(place)
                continue
            names = self.files_in(place.directory, artifact) if place.names is None else place.names
            if not names:
                entries.append(self._miss(place))
            for name in names:
                real = self.disk.real(os.path.join(place.directory, name))
                if real not in seen and real not in self._judging:  # libraries may need each other
                    seen.add(real)
                    self._judging.add(real)
                    entries.append(self.candidate(artifact, place, name))
                    self._judging.remove(real)
        return entries

    def _miss(self, place: Place) -> Step:
        if reason := self.disk.unreadable(place.directory):
            return Step(place.found_via, place.directory, "skipped", f"unreadable: {reason}")
        what = "not there" if self.disk.exists(place.directory) else "no such directory"
        return Step(place.found_via, place.directory, "absent", f"{what} ({place.detail})" if place.detail else what)

    def candidate(self, artifact: Artifact, place: Place, name: str) -> Candidate:
        candidate = Candidate(artifact, place, name, self.disk.real(os.path.join(place.directory, name)))
        image = None
        if place.found_via == "already-loaded" and not self.mapped.get(candidate.file, True):
            # An upgrade has replaced its file, so only its name is evidence.
            major = evidence.major_in_name(artifact, name)
            candidate.soname = next((each for each in artifact.sonames if f"{name}.".startswith(f"{each}.")), name)
            candidate.cuda, candidate.install = (major,) if major else (), place.directory
            return candidate
        try:
            image = examine(candidate.file, artifact, self.machine)
            if os.path.basename(os.path.dirname(candidate.real)) == "stubs":
                raise FormatError("a link stub, which is for building only")
        except FormatError as error:
            candidate.problem = f"the file is {error}"
        if artifact.kind == "library":
            candidate.soname = (image and image.soname) or name
        evidence.identify(candidate, image, self)
        if image and not candidate.problem:
            candidate.problem = self._refused.get(candidate.real) or link(candidate, image, self)
        return candidate

    def files_in(self, directory: str, artifact: Artifact) -> list[str]:
        """The names under which a directory holds an artifact, the best first."""
        if not self.disk.exists(directory):
            return []
        if artifact.kind == "library" and directory not in self.installs.system_directories:
            names = self.disk.libraries(directory).get(artifact, [])
            if len(names) > 1:
                names = sorted(names, key=_soname_first, reverse=True)
            if names or not self.disk.unreadable(directory):
                return names
        names = [name for name in self._file_names(artifact) if self.disk.holds(directory, name)]
        if names and not os.access(directory, os.X_OK):  # all that it says is "permission denied"
            self.disk.names(directory)
            return []
        return names

    def _file_names(self, artifact: Artifact) -> list[str]:
        file, windows = artifact.file, self.machine.windows
        if artifact.kind == "library":
            return artifact.dll_names if windows else artifact.sonames
        if artifact.kind == "static":
            return [f"{file}.lib" if windows else f"lib{file}.a"]
        return [f"{file}.exe", f"{file}.bat"] if artifact.kind == "binary" and windows else [os.path.normpath(file)]

    def paths_in(self, value: str) -> list[str]:
        """The paths in a variable, by the most literal reading of it that names something."""
        for reading in self.machine.readings(value) if value else ():
            if paths := [path for path in reading if path != os.devnull and self.disk.holds(*os.path.split(path))]:
                return paths
        return []

    def roots_in(self, value: str) -> list[str]:
        return [root for path in self.paths_in(value) for root in self.installs.roots_meant_by(path)]


def _soname_first(name: str) -> tuple[bool, Version, str]:
    """The newest first, and WSL's libcuda.so.1 before its libcuda.so.1.1."""
    return evidence.is_soname(name), (*evidence.abi_of(name), 1 << 32), name
