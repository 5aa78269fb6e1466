"""Checks that bitsandbytes has the binary that it will open. It imports even where it has not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._model import Binary
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.torch_builds import hold_torch, installed_cuda, installed_release
from cuda_pathfinder._versions import Version, format_version, parse_version

from ..context import DoctorContext
from ..finding import (
    Finding,
)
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
    works_without_override = nearest == _spell(cuda) or bool(nearest and (is_lenient or is_condas))

    override = context.target.environ.get(OVERRIDE)
    if override is None or (override == "" and not is_lenient):
        if not works_without_override:
            yield _report_no_binary(context, package, binaries, cuda)
    elif finding := _check_override(context, package, binaries, cuda):
        fix = Fix("unset", variable=OVERRIDE)
        if nearest and not works_without_override:
            fix = Fix("set", variable=OVERRIDE, value=nearest)
        yield finding.with_fixes([fix])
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


def _check_override(
    context: DoctorContext, package: InstalledPackage, binaries: dict[str, Binary], cuda: Version
) -> Finding | None:
    """Return the finding for an override that names a missing binary, or one that cannot load."""
    value = context.target.environ[OVERRIDE]
    if value not in binaries:
        choices = sorted(binaries, key=int)
        kind = "binary.unknown-override"
        return package.report(kind, "problem", variable=OVERRIDE, value=value, choices=choices)
    if value.startswith(str(cuda[0])):  # torch has loaded the libraries of its own major
        return None
    binary, loader = binaries[value], context.target.loader
    links = [name for name in binary.image.needed if library_of(name, context.target.windows)]
    if not (lacking := [name for name in links if not loader.find(name, binary)]):
        return None
    kind = "binary.unloadable-override"
    return package.report(
        kind, "problem", variable=OVERRIDE, value=value, library=lacking[0], cuda=cuda
    )


def _report_no_binary(
    context: DoctorContext, package: InstalledPackage, binaries: dict[str, Binary], cuda: Version
) -> Finding:
    library = f"libbitsandbytes_cuda{_spell(cuda)}"
    finding = package.report("binary.none", "problem", library=library, cuda=cuda)
    nearest = _find_nearest(binaries, cuda)
    if binaries and not nearest and int(_spell(cuda)) < min(map(int, binaries)):
        return finding.with_note("older-bitsandbytes")
    override = [Fix("set", variable=OVERRIDE, value=nearest)] if nearest else []
    if installed_release(context.target) < OLDEST_TORCH:
        return finding.with_fixes(override)
    version = package.program.version
    is_old = parse_version(version) < TAKES_ANY_MINOR
    newer = f">={format_version(TAKES_ANY_MINOR)}" if is_old else f">{version}"
    upgrade = replace(context.install_package(NAME, newer), keeps=hold_torch(context.target))
    # Past the release that we know, there may be none that helps.
    return finding.with_fixes([upgrade], override).as_optional(not is_old)
