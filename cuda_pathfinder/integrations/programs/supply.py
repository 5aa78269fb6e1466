"""Decides whether this machine can use a library that a program has not asked us for.

Programs learn what a machine can do from the loads that fail. One falls back to the CPU when it
cannot open cudart, and another tries CUDA 13's nvrtc before CUDA 12's. Making such a load succeed
would break a program that works.
"""

from __future__ import annotations

import os

from ..._catalog import DRIVER
from ..._catalog.packages import MAJORS
from .contents import find_owning_distribution

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..._catalog import Artifact
    from ..._model import Candidate, Requirement
    from ..._resolve import Resolver
    from ..._target import Target
    from ..._target.distributions import Distribution
    from . import Group


def can_supply(
    resolver: Resolver, copy: Candidate, group: Group, root: Requirement | None, is_missing: bool
) -> bool:
    """Return whether a copy may be supplied to a group without being asked for.

    `root` is the group's own need that has led to the copy, or None for a library that is opened
    by its path. `is_missing` says that the loader finds no copy at all, as against a bad one.
    """
    driver = _find_driver(resolver)
    if driver is None:
        if not is_missing:
            return True
        wanted = [copy.artifact, root.artifact] if root else [copy.artifact]
        return not copy.artifact.is_part_of_driver and any(
            artifact.works_without_gpu or _is_required(resolver.target, group.owner, artifact)
            for artifact in wanted
        )
    if root is None or root.is_linked or copy.artifact.is_part_of_driver or not copy.major:
        return True
    return resolver.newest_major_of(driver, copy.major) in (None, copy.major)


def _find_driver(resolver: Resolver) -> Candidate | None:
    """Return the driver library, or None if the machine has no driver."""
    driver = resolver.preview(DRIVER, on_path=False)
    # NVIDIA's container images hold a `compat` driver library, also on a machine with no GPU.
    is_compat = driver and os.path.basename(driver.real_directory) == "compat"
    return None if is_compat and not resolver.target.hardware.kernel_module else driver


def _is_required(target: Target, file: str, artifact: Artifact) -> bool:
    """Return whether the package that holds a file requires the wheel of a library."""
    distribution = find_owning_distribution(target, file)
    wheels = {artifact.package.pip_name(major) for major in MAJORS}
    return bool(distribution and wheels & _list_all_requirements(target, distribution))


def _list_all_requirements(target: Target, distribution: Distribution) -> set[str]:
    """Return the names that a distribution requires, directly or through other distributions.

    An extra counts only where a requirement selects it, as in `cuda-toolkit[cublas]`. The hooks
    cannot import `packaging`, so other markers are taken to hold.
    """
    selected = [(distribution.name, "")]  # Each name with one extra, or with "" for none.
    for name, extra in selected:
        installed = target.distributions.by_name.get(name)
        for required, line in target.metadata.requirements(installed) if installed else ():
            requirement, _, marker = line.replace("'", '"').partition(";")
            if "extra" in marker and f'"{extra}"' not in marker:
                continue
            extras = requirement.partition("[")[2].partition("]")[0].split(",")
            pairs = {(required, wanted.strip()) for wanted in extras}
            selected += pairs.difference(selected)
    return {name for name, _ in selected}
