"""Every installed distribution, as far as a program's needs go."""

from __future__ import annotations

import os
import re

from .._catalog.consumers import CONSUMERS, Consumer
from .._model import Frozen
from .._versions import Version, parse
from .disk import Disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

LARGEST_RECORD = 1 << 24
LARGEST_HEAD = 1 << 16  # of METADATA, whose requirements come before its description
BINARY_NAME = re.compile(r"\.(so(\.\d+)*|pyd|dll)$", re.IGNORECASE)


class Distribution(Frozen):
    name: str  # normalised
    version: str
    site: str
    dist_info: str


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def consumer_of(distribution: str) -> Consumer | None:
    name = _without_major(distribution)
    return next((each for each in CONSUMERS if name in each.distributions), None)


def of_consumer(consumer: Consumer, distributions: Iterable[Distribution]) -> list[Distribution]:
    """In the order of its row. Of two builds, the one that decides the major comes first."""

    def rank(distribution: Distribution) -> tuple[int, str]:
        return consumer.distributions.index(_without_major(distribution.name)), distribution.name

    return sorted((each for each in distributions if consumer_of(each.name) is consumer), key=rank)


def _without_major(distribution: str) -> str:
    return re.sub(r"(?<=cuda)\d+x?", "", distribution)


def installed(disk: Disk, sites: Iterable[str]) -> dict[str, Distribution]:
    """By name. The first on sys.path is the one that is imported."""
    found: dict[str, Distribution] = {}
    for site in sites:
        for entry in sorted(disk.names(site), reverse=True):
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").rpartition("-")
                name, dist_info = normalised(name), os.path.join(site, entry)
                found.setdefault(name, Distribution(name, version, site, dist_info))
    return found


def recorded_binaries(disk: Disk, distribution: Distribution) -> list[str] | None:
    """The libraries that it has installed, or None if it has no RECORD, as under Bazel."""
    record = disk.text(os.path.join(distribution.dist_info, "RECORD"), LARGEST_RECORD)
    if not record:
        return None
    lines = [
        line for line in record.splitlines() if ".so" in line or ".pyd" in line or ".dll" in line
    ]
    names = [line.rsplit(",", 2)[0].strip('"') for line in lines]
    names = [name for name in names if BINARY_NAME.search(name) and not name.startswith("..")]
    return [os.path.join(distribution.site, *name.split("/")) for name in names]


def is_editable(disk: Disk, distribution: Distribution) -> bool:
    origin = disk.text(os.path.join(distribution.dist_info, "direct_url.json"))
    return bool(re.search(r'"editable"\s*:\s*true', origin))


def modules(disk: Disk, distribution: Distribution) -> list[str]:
    """Its import names, for where no RECORD leads to its files."""
    listed = disk.text(os.path.join(distribution.dist_info, "top_level.txt")).split()
    return [name for name in listed if name.isidentifier()] or [distribution.name.replace("-", "_")]


def requirements(disk: Disk, distribution: Distribution) -> list[tuple[str, str]]:
    """The name in each Requires-Dist line, and the rest of that line."""
    head = disk.text(os.path.join(distribution.dist_info, "METADATA"), LARGEST_HEAD)
    pairs = re.findall(r"^Requires-Dist: *([\w.-]+)(.*)", head, re.MULTILINE)
    return [(normalised(name), rest) for name, rest in pairs]


def requires(disk: Disk, distribution: Distribution, name: str) -> bool:
    """Whether it requires another distribution, and not only under an extra."""
    lines = requirements(disk, distribution)
    return any(each == name and "extra" not in rest for each, rest in lines)


def oldest_allowed(disk: Disk, distribution: Distribution, wheel: str) -> Version:
    """The lower bound that it puts on one of NVIDIA's wheels, of whichever CUDA major."""
    for name, rest in requirements(disk, distribution):
        bound = re.search(r"[>=~]= *([\d.]+)", rest.partition(";")[0])
        if bound and re.sub(r"-cu\d+$", "", name) == wheel:
            return parse(bound[1])
    return ()
