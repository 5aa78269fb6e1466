"""Decides whether this machine can use a library that a program has not asked us for.

Programs learn what a machine can do from the loads that fail. One falls back to the CPU when it
cannot open cudart, and another tries CUDA 13's nvrtc before CUDA 12's. Making such a load succeed
would break a program that works.
"""

from __future__ import annotations

import os

from ..._catalog import DRIVER, Artifact
from ..._catalog.packages import MAJORS
from ..._model import Candidate, Requirement, cached
from ..._resolve import Resolver
from ..._target import Target
from ..metadata import metadata_of
from .contents import find_owning_distribution


def may_supply(
    resolver: Resolver, copy: Candidate, owner: str, root: Requirement | None, is_missing: bool
) -> bool:
    """Return whether a copy may be supplied, unasked, to the package that holds the file `owner`.

    `root` is the package's own need that has led to the copy, or None for a library that is opened
    by its path. `is_missing` says that the loader finds no copy, not even a bad one.
    """
    if driver := _find_driver(resolver):
        if root is None or copy.artifact.is_part_of_driver or not copy.major:
            return True
        # A program may try its own plugins in turn, as it tries the names of CUDA's libraries.
        if root.is_linked and not os.path.basename(owner).startswith("lib"):
            return True
        can_run = resolver.find_newest_major(driver, copy.major) in (None, copy.major)
        if can_run or not root.is_linked:
            return can_run
    if not is_missing:
        return True
    wanted = [copy.artifact, root.artifact] if root else [copy.artifact]
    return not copy.artifact.is_part_of_driver and any(
        artifact.works_without_gpu or _is_required(resolver.target, artifact, owner)
        for artifact in wanted
    )


def _find_driver(resolver: Resolver) -> Candidate | None:
    """Return the driver library, or None if the machine has no driver."""
    driver = resolver.preview(DRIVER, on_path=False)
    # NVIDIA's container images hold a `compat` driver library, even on a machine with no GPU.
    is_compat = driver and os.path.basename(driver.real_directory) == "compat"
    return None if is_compat and not resolver.target.hardware.kernel_module else driver


def _is_required(target: Target, artifact: Artifact, owner: str) -> bool:
    """Return whether the package that holds the file `owner` requires a library's wheel."""
    required = _list_all_requirements(target, owner)
    return any(artifact.package.pip_name(major) in required for major in MAJORS)


@cached
def _list_all_requirements(target: Target, file: str) -> set[str]:
    """Return the names that a file's distribution requires, directly or through others.

    An extra counts only where a requirement selects it, as in `cuda-toolkit[cublas]`. The hooks
    cannot import `packaging`, so a marker is taken to hold unless it names another system.
    """
    distribution = find_owning_distribution(target, file)
    # Each entry is a name with one extra, or with "" for none.
    selected = [(distribution.name, "")] if distribution else []
    for name, extra in selected:
        installed = target.distributions.by_name.get(name)
        for required, line in metadata_of(target).requirements(installed) if installed else ():
            requirement, _, marker = line.replace("'", '"').partition(";")
            is_other_extra = "extra" in marker and f'"{extra}"' not in marker
            if is_other_extra or _is_for_another_system(marker, target.windows):
                continue
            extras = requirement.partition("[")[2].partition("]")[0].split(",")
            pairs = {(required, wanted.strip()) for wanted in extras}
            selected += pairs.difference(selected)
    return {name for name, _ in selected}


def _is_for_another_system(marker: str, windows: bool) -> bool:
    """Return whether a marker such as `sys_platform == "win32"` names only other systems."""
    text = marker.lower().replace(" ", "")
    names_a_system = "sys_platform==" in text or "platform_system==" in text
    return names_a_system and ('=="win' if windows else '=="linux') not in text
