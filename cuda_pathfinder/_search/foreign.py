"""What a library needs that is not CUDA's. The loader finds that by itself, and dies on a truncated one too."""

from __future__ import annotations

import os

from .._formats import FormatError
from .._machine import absolute
from .candidate import examine, foreign_needs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._formats import Image
    from .inventory import Inventory


def lacks(path: str, image: Image, inventory: Inventory, seen: set[str]) -> str | None:
    origin = os.path.dirname(path)
    rpath = [
        absolute(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
        for entry in image.rpath
    ]
    certain = inventory.system_loader.predictable and not any("$" in entry for entry in rpath)
    for soname in foreign_needs(image):
        if soname in seen or any(
            os.path.basename(loaded).startswith(soname) for loaded in inventory.mapped
        ):
            continue
        seen.add(soname)
        reason = "which is missing" if certain else None
        for file in inventory.system_loader.paths_of(soname, rpath):
            try:
                needed = examine(file, None, inventory.machine)
            except FormatError as error:
                reason = f"and {file} is {error}"
                if str(error).startswith(("32-bit", "for another architecture")):
                    continue  # the only faults that the loader passes over
            else:
                deeper = needed and lacks(file, needed, inventory, seen)
                reason = f"and {deeper}" if deeper else None
            break
        if reason:
            return f"it needs {soname}, {reason}"
    return None
