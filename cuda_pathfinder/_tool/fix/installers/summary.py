"""Says in a few words what some fixes change, and how much they download."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cuda_pathfinder._target import Target

from ..availability import stem_of
from ..fixes import Fix, Wanted

# The largest recent wheel for Linux on x86-64, in MB. A framework's counts NVIDIA's wheels too.
SIZES = {
    "torch": 3200,
    "jax-plugin": 3600,
    "tensorflow": 4200,
    "onnxruntime": 1500,
    "cupy": 170,
    "nvidia-cublas": 580,
    "nvidia-cuda-nvrtc": 90,
    "nvidia-cudnn": 720,
    "nvidia-cufft": 220,
    "nvidia-curand": 80,
    "nvidia-cusolver": 340,
    "nvidia-cusparse": 370,
    "nvidia-cusparselt": 170,
    "nvidia-nccl": 340,
    "nvidia-nvshmem": 680,
}
LARGE_DOWNLOAD = 200


def summarise(target: Target, fixes: Sequence[Fix]) -> Iterator[str]:
    """Yield a short sentence for each kind of change that some fixes make."""
    names: dict[str, dict[str, None]] = {}
    for verb in "Install", "Replace", "Reinstall", "Remove":
        names[verb] = {}
    for fix in fixes:
        for package in fix.packages:
            verb, name = _describe_change(target, fix, package)
            names[verb][name] = None
    yield from (f"{verb} {', '.join(names[verb])}" for verb in names if names[verb])
    if (size := _estimate_download(fixes)) >= LARGE_DOWNLOAD:
        yield f"That downloads up to about {size / 1000:.1f} GB"
    for fix in fixes:
        if fix.variable:
            yield f"{fix.action.capitalize()} {fix.variable}, in this shell only"
    yield from dict.fromkeys(fix.purpose for fix in fixes if fix.purpose)


def _describe_change(target: Target, fix: Fix, package: Wanted) -> tuple[str, str]:
    old = target.distributions.by_name.get(package.name)
    if fix.action == "install" and old and package.specifier not in ("", f"=={old.version}"):
        return "Replace", f"{old.name} {old.version} by {package.specifier.removeprefix('==')}"
    return fix.action.capitalize(), package.name


def _estimate_download(fixes: Sequence[Fix]) -> int:
    """Return the megabytes of the wheels whose size is known."""
    fetched = [fix for fix in fixes if fix.action != "remove" and fix.source == "pip"]
    stems = {stem_of(package.name) for fix in fetched for package in fix.packages}
    return sum(SIZES.get(stem, 0) for stem in stems)
