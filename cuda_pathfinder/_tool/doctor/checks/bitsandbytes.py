"""Checks that bitsandbytes has the binary that it will open. It imports even where it has not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cuda_pathfinder._catalog import find_library_row
from cuda_pathfinder._model import Binary
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.torch_builds import hold_torch, installed_cuda, installed_release
from cuda_pathfinder._versions import Version, format_version, parse_version

from ..context import DoctorContext
from ..finding import Finding
from ..package import InstalledPackage

NAME = "bitsandbytes"
OVERRIDE = "BNB_CUDA_VERSION"
BINARY = re.compile(r"libbitsandbytes_cuda(\d+)\.(?:so|dll)")
# From this release on it takes the nearest minor by itself, and refuses an empty override.
TAKES_ANY_MINOR = 0, 50
OLDEST_TORCH = 2, 4  # that such a release runs in


def check_bitsandbytes(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding if it has no binary for torch's CUDA, or the override names a wrong one."""
    package, cuda = context.package_of(NAME), installed_cuda(context.target)
    # Without a GPU it opens its binary for the CPU. Its binaries may be where we cannot read them.
    if not (package and package.program.binaries and cuda and context.resolver.hardware.gpus):
        return
    binaries = {
        int(match[1]): binary
        for binary in package.program.binaries
        if (match := BINARY.fullmatch(os.path.basename(binary.path)))
    }
    exact = int("".join(map(str, cuda)))  # 124 for CUDA 12.4
    of_the_major = [number for number in binaries if str(number).startswith(str(cuda[0]))]
    nearest = min(of_the_major, key=lambda number: (number > exact, abs(number - exact)), default=0)
    is_lenient = parse_version(package.program.version) >= TAKES_ANY_MINOR
    # conda-forge's has one binary, which it opens whatever the minor.
    is_condas = context.install_package(NAME, "").source == "conda"
    works_alone = nearest == exact or (nearest and (is_lenient or is_condas))
    override = Fix("set", variable=OVERRIDE, value=str(nearest)) if nearest else None

    value = context.target.environ.get(OVERRIDE)
    if value or (value == "" and is_lenient):
        if not (wrong := _check_override(context, package, binaries, cuda)):
            return
        is_needed = override and not works_alone
        yield wrong.with_fixes([override if is_needed else Fix("unset", variable=OVERRIDE)])
        if nearest:  # that fix is enough
            return
    if not works_alone:
        library = f"libbitsandbytes_cuda{exact}"
        finding = package.report("binary.none", "problem", library=library, cuda=cuda)
        if not nearest and exact < min(binaries, default=0):
            yield finding.with_note("older-bitsandbytes")
        else:
            yield _add_upgrade(context, finding, override)


def _check_override(
    context: DoctorContext, package: InstalledPackage, binaries: dict[int, Binary], cuda: Version
) -> Finding | None:
    """Return the finding for an override that names a missing binary, or one that cannot load."""
    value, choices = context.target.environ[OVERRIDE], list(map(str, sorted(binaries)))
    report = partial(package.report, status="problem", variable=OVERRIDE, value=value)
    if value not in choices:
        return report("binary.unknown-override", choices=choices)
    binary, target = binaries[int(value)], context.target
    links = [name for name in binary.image.needed if find_library_row(name, target.windows)]
    lacking = [name for name in links if not target.loader.find(name, binary)]
    if not lacking or value.startswith(str(cuda[0])):  # torch loads those of its own major
        return None
    return report("binary.unloadable-override", library=lacking[0], cuda=cuda)


def _add_upgrade(context: DoctorContext, finding: Finding, override: Fix | None) -> Finding:
    """Return a finding with the upgrade that keeps torch, and the override to fall back on."""
    if installed_release(context.target) < OLDEST_TORCH:
        return finding.with_fixes([override])
    is_old = parse_version(finding.version) < TAKES_ANY_MINOR
    newer = f">={format_version(TAKES_ANY_MINOR)}" if is_old else f">{finding.version}"
    upgrade = replace(context.install_package(NAME, newer), keeps=hold_torch(context.target))
    # Past the release that we know, there may be none that helps.
    return finding.with_fixes([upgrade], [override], is_optional=not is_old)
