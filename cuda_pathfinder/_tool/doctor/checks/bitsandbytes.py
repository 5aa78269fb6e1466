"""Checks that bitsandbytes has the binary that it will open. It imports even where it has not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._model import Binary
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.packages.torch import installed_cuda
from cuda_pathfinder._versions import Version, format_version, parse_version

from ..context import DoctorContext, Finding, InstalledPackage

NAME = "bitsandbytes"
ID = f"binary:{NAME}"
OVERRIDE = "BNB_CUDA_VERSION"
BINARY = re.compile(r"libbitsandbytes_cuda(\d+)\.(?:so|dll)")
# From this release on it takes the nearest minor by itself, and refuses an empty override.
TAKES_ANY_MINOR = 0, 50
OLDEST_TORCH = 2, 4  # that such a release runs in


def check_bitsandbytes(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding if it has no binary for torch's CUDA, or the override names a wrong one."""
    package, cuda = context.package_of(NAME), installed_cuda(context.target)
    # Without a GPU it opens its binary for the CPU.
    if not (package and cuda and context.resolver.hardware.gpus) or context.is_overlay:
        return
    if not package.program.binaries:  # they are where we cannot read them
        return
    binaries = {
        match[1]: binary
        for binary in package.program.binaries
        if (match := BINARY.fullmatch(os.path.basename(binary.path)))
    }
    is_lenient = parse_version(package.program.version) >= TAKES_ANY_MINOR
    # conda-forge's has one binary, which it opens whatever the minor.
    distribution = context.installed.by_name.get(NAME)
    is_condas = bool(distribution and context.target.metadata.is_from_conda(distribution))
    nearest = _find_nearest(binaries, cuda)
    works_unaided = nearest == _spell(cuda) or bool(nearest and (is_lenient or is_condas))

    override = context.target.environ.get(OVERRIDE)
    if override is None or (override == "" and not is_lenient):
        if not works_unaided:
            yield _report_no_binary(context, package, binaries, cuda)
    elif fault := _describe_wrong_override(context, override, binaries, cuda):
        message = f"{package.label} has no kernels, since {OVERRIDE}={override!r} {fault}"
        fix = Fix("unset", variable=OVERRIDE)
        if nearest and not works_unaided:
            fix = Fix("set", variable=OVERRIDE, value=nearest)
        yield Finding(ID, "problem", message, [fix], NAME)
        if not nearest:  # so no value would help
            yield _report_no_binary(context, package, binaries, cuda)


def _spell(cuda: Version) -> str:
    """Return a CUDA release as a binary's name has it: "124" for 12.4."""
    return "".join(map(str, cuda[:2]))


def _find_nearest(binaries: dict[str, Binary], cuda: Version) -> str:
    """Return the binary of a major that is closest to a release, an older one if it can be."""
    kin = sorted((name for name in binaries if name.startswith(str(cuda[0]))), key=int)
    older = [name for name in kin if int(name) <= int(_spell(cuda))]
    return older[-1] if older else next(iter(kin), "")


def _describe_wrong_override(
    context: DoctorContext, override: str, binaries: dict[str, Binary], cuda: Version
) -> str:
    if override not in binaries:
        choices = ", ".join(sorted(binaries, key=int)) or "it has none for CUDA"
        return f"names none of its binaries ({choices})"
    binary, loader = binaries[override], context.target.loader
    # torch has loaded the libraries of its own major.
    if override.startswith(str(cuda[0])):
        return ""
    links = [name for name in binary.image.needed if library_of(name, context.target.windows)]
    lacking = [name for name in links if not loader.find(name, binary)]
    if not lacking:
        return ""
    return f"names a binary that needs {lacking[0]}, and torch is for CUDA {format_version(cuda)}"


def _report_no_binary(
    context: DoctorContext, package: InstalledPackage, binaries: dict[str, Binary], cuda: Version
) -> Finding:
    file = f"libbitsandbytes_cuda{_spell(cuda)}"
    message = f"{package.label} has no binary for torch's CUDA {format_version(cuda)} ({file})"
    nearest = _find_nearest(binaries, cuda)
    if binaries and not nearest and int(_spell(cuda)) < min(map(int, binaries)):
        message += ". It takes an older bitsandbytes, or a torch for a newer CUDA"
        return Finding(ID, "problem", message, package=NAME)
    override = [Fix("set", variable=OVERRIDE, value=nearest)] if nearest else []
    torch = context.installed.by_name.get("torch")
    if not torch or parse_version(torch.version) < OLDEST_TORCH:
        return Finding(ID, "problem", message, override, NAME)
    version = package.program.version
    is_old = parse_version(version) < TAKES_ANY_MINOR
    newer = f">={format_version(TAKES_ANY_MINOR)}" if is_old else f">{version}"
    return Finding(ID, "problem", message, [context.install_package(NAME, newer)], NAME, override)
