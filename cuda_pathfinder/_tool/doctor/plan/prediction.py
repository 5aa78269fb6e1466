"""What the ordinary checks would find once a plan has been carried out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.doctor.variables import apply_to
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted, names_in
from cuda_pathfinder._tool.fix.overlay import apply_packages
from cuda_pathfinder._tool.fix.torch_builds import with_its_wheels
from cuda_pathfinder._versions import is_different
from cuda_pathfinder.integrations.variants import with_files, with_hooks

from ..checks import run_checks
from ..context import DoctorContext
from ..finding import Finding
from ..package import InstalledPackage


def is_predictable(context: DoctorContext, fixes: Sequence[Fix]) -> bool:
    """Return whether an overlay would show some of a plan's work, and would not mislead."""
    release = context.target.distributions.conda_release()
    # For another CUDA, conda's solver replaces every package that is built for this one.
    if any(is_different(fix.release, release) for fix in fixes):
        return False
    # The examined Python has loaded what is on LD_PRELOAD, and an overlay cannot unload that.
    if "LD_PRELOAD" in context.target.environ and any(f.variable == "LD_PRELOAD" for f in fixes):
        return False
    return any(fix.packages or fix.variable or fix.is_enable for fix in fixes)


def predict_findings(context: DoctorContext, fixes: Sequence[Fix]) -> list[Finding]:
    """Return the problems and warnings of every package after some fixes. Nothing is run."""
    try:
        after = context.for_overlay(_apply(context.target, fixes))
    except ConfigError:  # a setting names what the plan takes away
        return []
    planned = names_in(fixes, "install")
    unread = {package.name for package in after.packages if _is_unread(package, planned)}
    return [
        finding
        for finding in run_checks(after)
        if finding.is_fault and finding.package not in unread
    ]


def _apply(target: Target, fixes: Sequence[Fix]) -> Target:
    whole = [replace(fix, packages=(*fix.packages, *map(Wanted, fix.brings))) for fix in fixes]
    target = with_files(target, apply_packages(target, map(with_its_wheels, whole)))
    target = apply_to(target, *fixes)
    return with_hooks(target) if any(fix.is_enable for fix in fixes) else target


def _is_unread(package: InstalledPackage, planned: Sequence[str]) -> bool:
    """Return whether what a package gets depends on binaries that are not installed yet."""
    program = package.program
    if program.after and program.after.distribution in planned:
        return True
    return any(map(package.owns, planned)) and not program.has_finder
