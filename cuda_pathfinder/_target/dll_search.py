"""Predicts which file LoadLibrary would take for a name."""

from __future__ import annotations

from .._formats import pe
from .._model import Origin, Place
from .filesystem import SEP
from .loader import LoaderSearch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

    from .._formats import Image
    from .._model import Binary

# Installers add to PATH, so an entry there is no sign of what the user wants.
STANDARD = Origin("system-loader", "dll-order", default=True)
ON_PATH = Origin("system-loader", "variable", "PATH", default=True)


class DllSearch(LoaderSearch):
    """The search order of Windows, which has no cache."""

    def listed(self, needed_by: Binary | None) -> Iterator[Place]:
        """Yield the system's directories, and then those on PATH."""
        yield from (Place(directory, STANDARD) for directory in dict.fromkeys(self.paths.python))
        for directory in dict.fromkeys(self._target.path_entries()):
            if directory not in self.paths.python and self._fs.is_reachable(directory):
                yield Place(directory, ON_PATH)

    def places(self, name: str, needed_by: Binary | None) -> Iterator[Place]:
        """Yield the places for a name. Python never searches PATH for an extension's imports."""
        if needed_by is None or name not in needed_by.image.needed:
            yield from self.listed(needed_by)
            return
        directory, _, importer = needed_by.path.rpartition(SEP)
        yield Place(directory, Origin("system-loader", "rpath", neighbour=importer))
        while needed_by.parent:
            needed_by = needed_by.parent
        is_extension = needed_by.path.lower().endswith(".pyd")
        for place in self.listed(needed_by):
            if not (is_extension and place.origin is ON_PATH):
                yield place

    def read_image(self, file: BinaryIO, size: int) -> Image:
        """Read a DLL or a program."""
        return pe.read(file, size)
