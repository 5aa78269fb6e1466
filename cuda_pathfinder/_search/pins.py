"""The places that a pin or the root setting names."""

from __future__ import annotations

import os

from .. import _catalog
from .._errors import ConfigError
from .candidate import Place, candidates
from .strategies import in_install
from .variables import paths_in, roots_meant_by

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .inventory import Inventory
    from .strategies import Places


def pinned(inventory: Inventory, artifact: Artifact) -> Places:
    """A file, a directory that holds it, or an install."""
    value, setting = inventory.settings.pins[artifact]
    paths = paths_in(inventory, value)
    if not paths:
        yield "pin", value, "absent", "no such file or directory"
    for path in paths:
        if os.path.isdir(path) and not _catalog.library_of(
            os.path.basename(path), inventory.machine.windows
        ):
            yield Place("pin", path, setting)
            if not inventory.files_in(path, artifact):
                yield from _in_install(inventory, artifact, path, setting)
        else:
            yield Place("pin", os.path.dirname(path), setting, names=[os.path.basename(path)])


def in_root(inventory: Inventory, artifact: Artifact, value: str, setting: str) -> Places:
    for path in paths_in(inventory, value):
        yield from _in_install(inventory, artifact, path, setting)


def check_root(inventory: Inventory, value: str, setting: str) -> None:
    rows = (row for row in _catalog.ARTIFACTS if not row.of_driver)
    if not any(copy for row in rows for copy in candidates(inventory.offers("root", row))):
        raise ConfigError(
            f'{setting} is {value!r}, which holds no CUDA; use an install such as "/usr/local/cuda"'
        )


def _in_install(inventory: Inventory, artifact: Artifact, path: str, setting: str) -> Places:
    """One install, which may be a toolkit, a conda environment or a tree of wheels."""
    site = os.path.dirname(path) if os.path.basename(path) == "nvidia" else path
    for directory in inventory.installs.wheel_directories(site, artifact):
        yield Place("pin", directory, setting)
    for root in roots_meant_by(inventory, path):
        yield from in_install(inventory, artifact, root, "pin", setting)
