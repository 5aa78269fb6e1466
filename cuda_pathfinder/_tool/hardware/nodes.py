"""A kind of node: the GPUs, the driver and the processor of a machine that the user describes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cuda_pathfinder._catalog.releases import (
    DATA_CENTRE_ARCHITECTURES,
    DATA_CENTRE_MODELS,
    GEFORCE_MODELS,
    MODELS_WITH_ARM,
    TEGRA,
)
from cuda_pathfinder._gpu.fit import release_of_branch
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._versions import Version, is_older, parse_version
from cuda_pathfinder.integrations.sentences import format_sm


@dataclass(frozen=True)
class Node:
    """One kind of node. An empty field is unknown, and rules nothing out."""

    gpus: tuple[Gpu, ...] = ()
    driver: str = ""  # its version as it was given, such as "535" or "535.104.05"
    cuda: Version = ()  # the newest release that programs can use, if not that of `driver`
    reported_processor: str = ""

    @property
    def gpu_names(self) -> str:
        """Return the names of its GPUs, or the architectures of those that have none."""
        return " + ".join(gpu.name or format_sm(gpu.architecture) for gpu in self.gpus)

    @property
    def label(self) -> str:
        """Return its name in a report, such as "A100, 535"."""
        return ", ".join(filter(None, (self.gpu_names, self.driver)))

    @property
    def branch(self) -> int:
        """Return the branch of its driver, such as 535, or 0."""
        return int(self.driver.partition(".")[0] or 0)

    @property
    def hardware(self) -> Hardware:
        """Return what code must suit to run on it."""
        return Hardware(
            self.cuda or (release_of_branch(self.branch) if self.branch else ()), self.gpus
        )

    @property
    def processor(self) -> str:
        """Return its processor as Linux names it, if a saved report or its GPU tells."""
        is_arm = any(
            gpu.architecture in TEGRA or re.search(MODELS_WITH_ARM, gpu.name) for gpu in self.gpus
        )
        return "aarch64" if is_arm else self.reported_processor

    @property
    def is_for_a_data_centre(self) -> bool:
        """Return whether all its GPUs are known to be of NVIDIA's line for data centres."""
        return bool(self.gpus) and all(
            (gpu.architecture in DATA_CENTRE_ARCHITECTURES and "TITAN" not in gpu.name)
            or re.search(DATA_CENTRE_MODELS, gpu.name)
            for gpu in self.gpus
        )

    def accepts_driver(self, version: Version) -> bool | None:
        """Return whether an image's own libcuda works here, or None if that is not known."""
        own = parse_version(self.driver)
        if not (own and version[1:]):  # libcuda.so.1 tells nothing
            return None
        if not is_older(own, version):
            return not is_older(version, own)
        if self.is_for_a_data_centre:
            return True
        return False if any(re.search(GEFORCE_MODELS, gpu.name) for gpu in self.gpus) else None


def find_common_hardware(nodes: Sequence[Node]) -> Hardware:
    """Return what one set of packages must suit on all nodes: every GPU and the oldest driver."""
    drivers = filter(None, (node.hardware.driver for node in nodes))
    gpus = dict.fromkeys(gpu for node in nodes for gpu in node.gpus)
    return Hardware(min(drivers, default=()), tuple(gpus))
