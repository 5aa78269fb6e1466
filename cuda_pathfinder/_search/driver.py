"""What is special about the driver: where it lies, which copy suits the kernel, and which CUDA it runs."""

from __future__ import annotations

import os

from .. import _catalog
from .._versions import older, parse
from .candidate import Place
from .strategies import system_root, with_swap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from . import Query, Search
    from .candidate import Candidate
    from .inventory import Inventory
    from .strategies import Places

# The oldest driver branch that runs each CUDA major, from NVIDIA's CUDA Compatibility guide.
MINIMUM_DRIVER = {11: 450, 12: 525, 13: 580}

WSL_DRIVER = "/usr/lib/wsl/lib"
DRIVER_DIRECTORIES = {
    "library": (
        WSL_DRIVER,
        "/usr/local/nvidia/lib64",
        "/usr/lib64-nvidia",
        "/run/opengl-driver/lib",
        "/.singularity.d/libs",
        "/usr/lib/{gnu}/nvidia",
        "/usr/lib/{gnu}/nvidia/current",
        "/usr/lib/{gnu}/tegra",
    ),
    "binary": (WSL_DRIVER, "/usr/local/nvidia/bin", "/opt/bin", "/usr/bin"),
}
WINDOWS_DRIVER_DIRECTORY = (
    "NVIDIA Corporation/NVSMI"  # under Program Files, where older drivers put NVML
)


def places(inventory: Inventory, artifact: Artifact) -> Places:
    machine = inventory.machine
    if machine.windows:
        directories = inventory.disk.glob(WINDOWS_DRIVER_DIRECTORY, system_root(inventory))
    else:
        directories = list(
            map(machine.at, inventory.installs.expand(DRIVER_DIRECTORIES[artifact.kind]))
        )
    for directory in directories:
        yield from with_swap(
            inventory, Place("well-known", directory, "driver directory"), machine.at("/")
        )


def kernel_module(inventory: Inventory) -> str:
    """The version of the driver's kernel module, or ""."""
    machine, disk = inventory.machine, inventory.disk
    text = disk.text(machine.at("/sys/module/nvidia/version"), 64)
    text = text or disk.text(machine.at("/proc/driver/nvidia/version"), 256)
    return next((word for word in text.split() if len(parse(word)) > 1), "")


def newest_major(search: Search, wanted: int) -> int | None:
    """The newest CUDA major, up to `wanted`, that the driver runs. It is asked only if its version does not tell."""
    driver = search.would_choose(_catalog.lookup("cuda"))
    if driver is None:
        return None
    branch = driver.numbers[0] if driver.numbers else 0
    if branch and (wanted in MINIMUM_DRIVER or branch <= max(MINIMUM_DRIVER.values())):
        return min(
            wanted,
            max(
                (major for major, oldest in MINIMUM_DRIVER.items() if branch >= oldest), default=10
            ),
        )
    reported = search.ask_driver(driver)
    return min(wanted, reported[0]) if reported else None


def too_old_for(driver: Candidate, major: int) -> str | None:
    oldest = MINIMUM_DRIVER.get(major, 0)
    return (
        f"CUDA {major} needs driver {oldest} or newer" if older(driver.numbers, (oldest,)) else None
    )


def suits_the_kernel(candidate: Candidate, query: Query) -> str | None:
    """The driver's one preference, in place of all others."""
    inventory = query.search.inventory
    if query.search.in_use(candidate):
        return None
    wsl = inventory.machine.at(WSL_DRIVER)
    if inventory.files_in(wsl, candidate.artifact):
        # Its files may be links into /usr/lib/wsl/drivers.
        inside = candidate.real.startswith(os.path.dirname(inventory.disk.real(wsl)) + os.sep)
        return None if inside else "not WSL's own driver"
    module = kernel_module(inventory)
    if older(candidate.numbers, parse(module)):
        return f"older than the kernel module {module}, so cuInit would fail with 803"
    return None
