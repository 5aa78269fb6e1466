"""Lists every copy of an artifact in an environment, in search order, without loading any."""

from __future__ import annotations

import os

from .._catalog import LIBRARIES
from .._model import Binary, Candidate, Gap, Origin, Place, replace
from .._target.filesystem import SEP, absolute, read_current_stamp
from .identity import check_file, identify
from .links import LinkWalker
from .strategies import DRIVER_ORDER, beside, list_names_at, list_sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from .._catalog import Artifact
    from .._model import Requirement, Settings
    from .._target import Target
    from .layouts import Places

    Entry = Candidate | Place | Gap  # a Place is one that has no copy

LOADED = Origin("already-loaded", "other-code")


class Inventory:
    """The candidates of one Target. Each file is read only when the search reaches it."""

    def __init__(self, target: Target, settings: Settings) -> None:
        self.target = target
        self.settings = settings
        self.links: LinkWalker = LinkWalker(target)
        self._catalogue_size = len(LIBRARIES)
        self._files: dict[tuple[object, Artifact], list[tuple[Place | Gap, Sequence[str]]]] = {}
        self._candidates: dict[tuple[str, Artifact, Binary | None], Candidate] = {}

    def is_current(self) -> bool:
        """Return whether no library has been registered and no package installed meanwhile."""
        if self._catalogue_size != len(LIBRARIES):
            return False
        fs, distributions = self.target.fs, self.target.distributions
        prefixes = tuple(self.target.interpreter.prefixes)
        for site in distributions.sites:
            breaks_program = site.startswith(prefixes) or distributions.in_site(site)
            if breaks_program and read_current_stamp(site) != fs.stamp(site):
                return False
        return True

    def order(self, artifact: Artifact) -> Sequence[str]:
        """Return the strategies that apply to an artifact."""
        if artifact in self.settings.pins:
            return ("pin",)
        if artifact.is_part_of_driver:
            return DRIVER_ORDER
        if self.settings.root:
            return ("root",) if artifact.package.toolkit else ("root", *self.settings.order)
        return self.settings.order

    def copies(
        self,
        artifact: Artifact,
        *,
        strategy: str | None = None,
        major: int | None = None,
        on_path: bool = True,
    ) -> Iterator[Candidate]:
        """Yield the copies of an artifact, lazily and in search order.

        With `major`, a file whose name shows another major is skipped. Without `on_path`, the
        entries of PATH are not searched.
        """
        entries = self.entries(artifact, strategy, major, on_path)
        return (entry for entry in entries if isinstance(entry, Candidate))

    def entries(
        self,
        artifact: Artifact,
        strategy: str | None = None,
        major: int | None = None,
        on_path: bool = True,
    ) -> Iterator[Entry]:
        """Yield the copies, and between them the places that have none."""
        target, order = self.target, self.settings.order
        if target.interpreter.system != "linux" and (not target.windows or artifact.linux_only):
            yield Gap("system-loader", "not-made", subject=artifact.name)
            return
        for name in [strategy] if strategy else self.order(artifact):
            seen: set[object] = set()
            if name in ("pin", "root"):
                places = self._list_in_setting(name, artifact)
                yield from self._read(name, places, artifact, major, seen)
                continue
            for source in list_sources(name, artifact, order, target.windows, on_path):
                yield from self._read(source, source(target, artifact), artifact, major, seen)

    def _list_in_setting(self, name: str, artifact: Artifact) -> Places:
        """Yield the places under a pin or under the root setting."""
        from .typed_paths import list_places_of_pin, list_places_of_root

        if name == "pin":
            yield from list_places_of_pin(self.target, self.settings.pins[artifact], artifact)
        elif self.settings.root:
            yield from list_places_of_root(self.target, self.settings.root, artifact)

    def beside(self, anchor: Candidate, artifact: Artifact) -> Iterator[Candidate]:
        """Yield the copies in another component's install, and on that component's RPATH."""
        return self.at(beside(self.target, artifact, anchor), artifact, key=("beside", anchor.file))

    def at(self, places: Places, artifact: Artifact, key: object = None) -> Iterator[Candidate]:
        """Yield the copies in some places. The listing is remembered under `key`."""
        entries = self._read(key or places, places, artifact, None, set())
        return (entry for entry in entries if isinstance(entry, Candidate))

    def _read(
        self, key: object, places: Places, artifact: Artifact, major: int | None, seen: set[object]
    ) -> Iterator[Entry]:
        """Yield a candidate for each file that is not in `seen`, and each empty place."""
        if (key, artifact) not in self._files:
            self._files[key, artifact] = [
                (place, list_names_at(self.target, place, artifact)) for place in places
            ]
        fs = self.target.fs
        for place, names in self._files[key, artifact]:
            if not names or isinstance(place, Gap):
                yield place
                continue
            for name in names:
                if major and artifact.read_major_from(name) not in (major, None):
                    continue
                # Toolkits reach one directory by many links, and one file by many names.
                entry = fs.identity(place.directory), name
                if entry in seen:
                    continue
                file = place.directory.rstrip(SEP) + SEP + name.replace("/", SEP)
                is_new = fs.real(file) not in seen
                seen.update((entry, fs.real(file)))
                if is_new:
                    yield self.read_copy(artifact, file, place.origin)

    def read_copy(
        self, artifact: Artifact, file: str, origin: Origin, parent: Binary | None = None
    ) -> Candidate:
        """Return the candidate for one file. `parent` is the binary that links to it, if any."""
        key = file, artifact, parent
        if known := self._candidates.get(key):
            return known if known.origin is origin else replace(known, origin=origin)
        fs, is_library = self.target.fs, artifact.kind == "library"
        image, fault = check_file(self.target, file, artifact)
        soname = (image and image.soname) or file.rpartition(SEP)[2] if is_library else ""
        copy = Candidate(artifact, origin, file, fs.real(file), fs.stamp(file), fault, soname)
        copy = identify(self.target, copy, image)
        if image and is_library and not fault:
            copy = self.links.add_needs(copy, Binary(file, image, parent), self.settings.pins)
        return self._candidates.setdefault(key, copy)

    def read_loaded(self, artifact: Artifact, path: str, head: bytes, origin: Origin) -> Candidate:
        """Return the candidate for a loaded library. `head` is its first bytes in memory."""
        fs, name = self.target.fs, os.path.basename(path)
        real = fs.real(absolute(path))
        if fs.identity(real) and (not head or fs.read(real, len(head)) == head):
            return self.read_copy(artifact, real, origin).as_loaded()
        # An upgrade has replaced the file, so only its name tells anything.
        sonames = [soname for soname in artifact.sonames if _is_spelling_of(name, soname)]
        major = artifact.read_major_from(name)
        return Candidate(
            artifact, origin, path, f"{path} (replaced)",
            soname=sonames[0] if len(sonames) == 1 else name,
            cuda=(major,) if major else (),
            install=os.path.dirname(path),
        )  # fmt: skip

    def find_loaders_choice(self, need: Requirement) -> Candidate | None:
        """Return the copy that the system's loader would take without our help, or None."""
        link = self.target.loader.find(need.soname, need.needed_by)
        if link is None:
            return None
        linked_by = need.needed_by if need.is_linked else None
        return self.read_copy(need.artifact, link.path, link.origin, linked_by)

    def can_load_without_preloading(self, copy: Candidate) -> bool:
        """Return whether the loader would find every dependency of a copy without our help."""
        if copy.binary is None:
            return False
        return self.links.walk(copy.binary, preload_only_if_missing=True)[1] is None


def _is_spelling_of(name: str, soname: str) -> bool:
    """Return whether a name, such as libnvvm.so or libnvvm.so.4.0.0, stands for a soname."""
    return f"{name}.".startswith(f"{soname}.") or soname.startswith(f"{name}.")
