"""Finds the files for the driver's link names, which -lcuda and -lnvidia-ml look for on Linux.

Wheels and containers have no file named libcuda.so, so a build fails unless it is given one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cuda_pathfinder._catalog import DRIVER, Artifact, row
from cuda_pathfinder._model import Candidate, Fault, Gap
from cuda_pathfinder._tool.resolved_set import ResolvedSet

LINK_NAMES = {DRIVER: "libcuda.so", row("nvml"): "libnvidia-ml.so"}
RUNTIME = row("cudart")
BESIDE_STUBS = (RUNTIME, row("cudadevrt", "static"))


def find_link_names(resolved: ResolvedSet, members: list[Candidate]) -> dict[str, str]:
    """Return the best file for each link name that has one."""
    files = {LINK_NAMES[library]: _list_files(resolved, members, library) for library in LINK_NAMES}
    return {name: best for name in files if (best := next(files[name], None))}


def _list_files(
    resolved: ResolvedSet, members: list[Candidate], library: Artifact
) -> Iterator[str]:
    """Yield the toolkit's own stubs of a library, then the real library, and then other stubs."""
    inventory, loader = resolved.inventory, resolved.target.loader

    def list_stubs(directories: Iterable[str]) -> list[str]:
        paths = [f"{directory}/stubs/{LINK_NAMES[library]}" for directory in directories]
        return [path for path in paths if not isinstance(loader.read_binary(path), Fault)]

    yield from list_stubs(copy.real_directory for copy in members if copy.artifact in BESIDE_STUBS)
    if real := resolved.chosen.get(library):
        yield real.file  # This is named for its soname, which outlasts an upgrade of the driver.
    faults = {copy.real_path: copy.fault for copy in inventory.copies(library)}
    yield from (path for path, fault in faults.items() if fault and fault.code == "stub")
    entries = inventory.entries(RUNTIME)
    yield from list_stubs(entry.directory for entry in entries if not isinstance(entry, Gap))
