"""The install that someone means by the value of a variable, or by the nvcc on their PATH."""

from __future__ import annotations

import os

from .._machine import absolute, tidy
from .installs import BRANCHES, cut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._machine import Machine
    from .inventory import Inventory


def paths_in(inventory: Inventory, value: str) -> list[str]:
    """By the most literal reading that names something: as it stands, tidied, or as a list of paths."""
    machine, disk = inventory.machine, inventory.disk
    entries = tidy(value).replace(";", os.pathsep).replace("\n", os.pathsep).split(os.pathsep)
    for reading in [value], [tidy(value)], list(map(tidy, entries)):
        paths = [absolute(_expand(machine, path)) for path in reading if path]
        if paths := [
            path
            for path in paths
            if path != os.devnull and (disk.identity(path) or disk.holds(path))
        ]:
            return paths
    return []


def _expand(machine: Machine, path: str) -> str:
    home = machine.environ.get("USERPROFILE" if machine.windows else "HOME")
    if home and path[:2] in ("~", "~/", "~" + os.sep):
        return home + path[1:]
    return os.path.expanduser(path)


def roots_meant_by(inventory: Inventory, path: str) -> list[str]:
    """For a path to a root, to its bin or lib64, or to a file in it."""
    disk, installs = inventory.disk, inventory.installs
    if os.path.isfile(path):
        return [installs.root_of(os.path.dirname(disk.real(path)))]
    if not disk.identity(path):
        return []
    for release in (path, os.path.dirname(path)):
        if os.path.isdir(os.path.join(release, "math_libs")):  # the HPC SDK
            return disk.glob("cuda/1*", release)
    if inventory.machine.windows and disk.identity(os.path.join(path, "conda-meta")):
        return [os.path.join(path, "Library")]
    # A root may itself be called "lib" or "bin"; what it holds tells.
    inside = cut(path, installs.expand(BRANCHES)) != path
    is_root = not inside and any(
        disk.identity(os.path.join(path, top)) for top in ("lib64", "lib", "bin")
    )
    return [path if is_root else installs.root_of(path)]


def roots_of_nvcc(inventory: Inventory, nvcc: str) -> Iterator[str]:
    head, parent = inventory.disk.text(nvcc, 4096), os.path.dirname(os.path.dirname(nvcc))
    paths = (
        [nvcc, parent] if os.path.basename(parent) == "compilers" else [nvcc]
    )  # the HPC SDK's own wrapper
    if head.startswith("#!"):  # a wrapper script, which names the real one
        words = [word.strip("\"'") for word in head.split()] + head.split('"') + head.split("'")
        paths[:0] = [word for word in words if word.startswith("/") and word.endswith("/nvcc")]
    return (root for path in paths for root in roots_meant_by(inventory, path))
