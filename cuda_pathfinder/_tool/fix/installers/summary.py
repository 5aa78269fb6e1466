"""Says in a few words what some fixes change, and how much they download."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._catalog.releases import DOWNLOAD_SIZES
from cuda_pathfinder._target import Target

from ..availability import stem_of
from ..fixes import Fix, Wanted
from ..specifiers import is_met_by

LARGE_DOWNLOAD = 200


def summarise(target: Target, fixes: Sequence[Fix]) -> Iterator[str]:
    """Yield a short sentence for each kind of change that some fixes make."""
    changes = [_describe_change(target, fix, package) for fix in fixes for package in fix.packages]
    changes += [("Keep", str(held).replace("==", " ")) for fix in fixes for held in fix.keeps]
    for verb in "Install", "Replace", "Reinstall", "Remove", "Keep":
        if names := dict.fromkeys(name for action, name in changes if action == verb):
            yield f"{verb} {', '.join(names)}"
    if (size := _estimate_download(fixes)) >= LARGE_DOWNLOAD:
        yield f"That downloads up to about {size / 1000:.1f} GB"
    for fix in fixes:
        if fix.variable:
            yield f"{fix.action.capitalize()} {fix.variable}, in this shell only"
    yield from dict.fromkeys(fix.purpose for fix in fixes if fix.purpose)


def _describe_change(target: Target, fix: Fix, package: Wanted) -> tuple[str, str]:
    old = target.distributions.by_name.get(package.name)
    if fix.action == "install" and old and not is_met_by(package.specifier, old.version):
        new = "another release" if package.specifier.startswith("!") else package.specifier
        return "Replace", f"{old.name} {old.version} by {new.removeprefix('==')}"
    if package.extras and not package.specifier.startswith("=="):
        return "Install", f"{replace(package, specifier='')} in a release that suits the rest"
    return fix.action.capitalize(), package.name


def _estimate_download(fixes: Sequence[Fix]) -> int:
    """Return the megabytes of the wheels whose size is known."""
    fetched = [fix for fix in fixes if fix.action != "remove" and fix.source == "pip"]
    stems = {stem_of(package.name) for fix in fetched for package in fix.packages}
    return sum(DOWNLOAD_SIZES.get(stem, 0) for stem in stems)
