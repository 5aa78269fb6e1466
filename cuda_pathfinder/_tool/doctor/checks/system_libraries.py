"""Explains a failure for lack of a library or a symbol version that is not CUDA's."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import BinaryIO

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.doctor.variables import apply_to, drop_from_loader_path
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.observe.messages import UNMET_VERSION
from cuda_pathfinder._tool.packages.binary_details import DefinedVersions
from cuda_pathfinder._versions import parse_version
from cuda_pathfinder.integrations.programs.contents import has_torch_among

from ..context import DoctorContext
from ..evidence import Evidence
from ..finding import Finding, Note, report
from ..package import InstalledPackage
from ..system_packages import PACKAGE_OF_LIBRARY, install_from_system

PROGRAM = Note("asker.unknown")
# The library that defines each family of symbol versions, and its package on conda-forge.
PROVIDERS = {
    "GLIBC": ("libc.so.6", ""),
    "GLIBCXX": ("libstdc++.so.6", "libstdcxx"),
    "CXXABI": ("libstdc++.so.6", "libstdcxx"),
}


def judge_system_libraries(
    context: DoctorContext, evidence: Evidence, package: InstalledPackage | None
) -> Iterator[Finding]:
    """Yield a finding for each library or symbol version that the loader has missed."""
    # A command that has used no CUDA is none of our business.
    if not (
        package or evidence.observation.loaded or any(p.program.binaries for p in context.asked)
    ):
        return
    name = package.name if package else ""
    for error in evidence.exact_errors:
        library = error.subject
        # torch's own libraries have a check of their own.
        if error.is_foreign and ".so" in library and not has_torch_among([library]):
            finding = report(
                "links.absent",
                "problem",
                name,
                package=name,
                asker=name or PROGRAM,
                library=library,
            )
            known = [PACKAGE_OF_LIBRARY[library]] if library in PACKAGE_OF_LIBRARY else []
            yield finding.with_fixes(install_from_system(context.target, known))
        elif error.message is UNMET_VERSION:
            yield _report_version(context, evidence, name, error.subject.upper())


def _report_version(context: DoctorContext, evidence: Evidence, name: str, version: str) -> Finding:
    """Return the finding for a symbol version, such as GLIBCXX_3.4.30, that a library lacks."""
    target, family = context.target, version.partition("_")[0]
    soname, conda_name = PROVIDERS[family]
    opened = [path for path in evidence.observation.files if os.path.basename(path) == soname]
    link = target.loader.find(soname, None)
    path = opened[-1] if opened else link.path if link else soname
    finding = report(
        "links.too-old", "problem", name, package=name, asker=name or PROGRAM, library=soname
    )
    kin = [known for known in _read_versions(target, path) if known.startswith(f"{family}_")]
    newest = max(kin, key=lambda known: parse_version(known.partition("_")[2]), default="")
    kind = "version-too-new" if newest and version[-1].isdigit() else "version-absent"
    finding = finding.with_note(kind, needed=version, file=path, newest=newest)
    fix = _drop_old_copy(context, evidence, path, version) or _upgrade(target, path, conda_name)
    advice = Note("needs-newer-library" if conda_name else "needs-newer-system", {"name": soname})
    return finding.with_fixes([fix], otherwise=advice)


def _read_versions(target: Target, path: str) -> list[str]:
    """Return the symbol versions that a library defines."""

    def read(file: BinaryIO, size: int) -> list[str]:
        return list(DefinedVersions(file, size).defined_versions())

    versions = target.fs.parse(path, read)
    return [] if isinstance(versions, Exception) else versions


def _drop_old_copy(
    context: DoctorContext, evidence: Evidence, path: str, version: str
) -> Fix | None:
    """Return the fix that takes a copy's directory off the loader's path, if that only helps."""
    directory, soname = os.path.split(path)
    if not (drop := drop_from_loader_path(context.target, directory)):
        return None
    find = apply_to(context.target, drop).loader.find
    # The directory may be all that supplies another library.
    others = [file for file in evidence.observation.files if os.path.dirname(file) == directory]
    if not all(find(os.path.basename(file), None) for file in others):
        return None
    link = find(soname, None)
    return drop if link and version in _read_versions(context.target, link.path) else None


def _upgrade(target: Target, path: str, name: str) -> Fix | None:
    """Return the fix that upgrades a package of conda's, if a program would get its copy."""
    prefix = target.distributions.conda_prefix
    directories = [
        os.path.dirname(path),
        *(place.directory for place in target.loader.listed(None)),
    ]
    if not (prefix and name) or target.fs.identity(f"{prefix}/lib") not in map(
        target.fs.identity, directories
    ):
        return None
    versions = target.distributions.conda_versions(prefix)
    if name not in versions and f"{name}-ng" in versions:  # its name in older environments
        name += "-ng"
    return Fix(
        "install", (Wanted(name, f">{versions[name]}" if name in versions else ""),), "conda"
    )
