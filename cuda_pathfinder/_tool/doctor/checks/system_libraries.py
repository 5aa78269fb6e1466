"""Checks that a package's binaries get the libraries and symbol versions that are not CUDA's."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from cuda_pathfinder._model import Binary, Fault
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.packages.binary_details import is_for_this_python
from cuda_pathfinder._tool.packages.unmet_links import (
    LinkTracer,
    UnmetLink,
    parse_loader_error,
    rank_version,
    read_versions,
)
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.contents import (
    has_torch_among,
    list_recorded_binaries,
)

from ..context import DoctorContext
from ..finding import (
    Finding,
    Fixes,
    Status,
    problem_if,
)
from ..guesses.source_text import is_vital
from ..package import InstalledPackage
from ..system_packages import PACKAGE_OF_LIBRARY, install_from_system

# conda-forge's packages of GCC's libraries. Older environments have them with the ending "-ng".
CONDA_PACKAGES = {"libstdc++": "libstdcxx", "libgcc_s": "libgcc", "libgomp": "libgomp"}


def check_system_libraries(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each package whose binaries lack a library or a symbol version."""
    # Only glibc's search is known, and a planned package has no links to read.
    if context.is_overlay or not context.target.loader.find("libc.so.6", None):
        return
    suppliers = Suppliers(context)
    for package in context.asked:
        status, unmet = _find_unmet(context, package.program, suppliers)
        if unmet:
            finding = _report_unmet(context, package, status, unmet)
            yield finding.with_note("optional-part") if status == "skipped" else finding


def _report_unmet(
    context: DoctorContext, package: InstalledPackage, status: Status, unmet: Sequence[UnmetLink]
) -> Finding:
    """Return the finding for the missing libraries, with a note for each one that is too old."""
    absent = sorted({link.soname for link in unmet if not link.version})
    names = absent or sorted({link.soname for link in unmet})
    kind = "links.absent" if absent else "links.too-old"
    finding = package.report(kind, status, library=names[0], libraries=names)
    known = [PACKAGE_OF_LIBRARY[name] for name in absent if name in PACKAGE_OF_LIBRARY]
    fixes: Fixes = list(install_from_system(context.target, known))
    versioned = sorted(unmet, key=lambda link: rank_version(link.version))
    newest = {os.path.normpath(link.provider): link for link in versioned if link.version}
    for file, link in newest.items():
        family, numbers = rank_version(link.version)
        defined = read_versions(context.target, link.provider).defined
        kin = [
            name for name in defined if rank_version(name)[0] == family and rank_version(name)[1]
        ]
        kind = "version-too-new" if kin and numbers else "version-absent"
        last = max(kin, key=rank_version, default="")
        finding = finding.with_note(kind, needed=link.version, file=file, newest=last)
        fixes.append(_find_newer_copy(context, link))
        if not fixes[-1]:
            advice = "needs-newer-system" if family == "GLIBC" else "needs-newer-library"
            finding = finding.with_note(advice, name=link.soname)
    return finding.with_fixes(fixes)


def _find_unmet(
    context: DoctorContext, program: Program, suppliers: Suppliers
) -> tuple[Status, list[UnmetLink]]:
    """Return how much it matters what a package lacks, and what that is."""
    tracer = LinkTracer(context.target)
    if program.after:
        for binary in _list_roots(context, program.after, is_backend=False):
            tracer.trace(binary)
    essential = _list_roots(context, program, is_backend=False)
    roots = essential or _list_roots(context, program, is_backend=True)
    unmet = {root: suppliers.drop_supplied(program, tracer.trace(root)) for root in roots}
    failing = [root for root in roots if unmet[root] and not context.has_loaded(program, root.path)]

    are_all_failing = len(failing) == len(roots)
    vital = [root for root in failing if are_all_failing or is_vital(context, program, root)]
    if vital:
        return problem_if(bool(essential)), [link for root in vital for link in unmet[root]]
    # Any other binary may be what the import has failed at.
    trial = context.find_trial(program)
    if trial and (named := suppliers.drop_supplied(program, parse_loader_error(trial.error))):
        return "problem", named
    return "skipped", [link for root in failing for link in unmet[root]]


def _list_roots(context: DoctorContext, program: Program, is_backend: bool) -> list[Binary]:
    """Return the binaries by which a program uses CUDA: its backends, or else all the others."""
    paths = set()
    for group in (group for group in program.groups if group.is_backend == is_backend):
        paths |= (
            {group.owner}
            if group.owner
            else {need.needed_by.path for need in group.needs if need.needed_by}
        )
    used = [binary for binary in program.binaries if binary.path in paths]
    # A library that another of them links to gets that one's RPATH too.
    linked = program.links
    roots = [binary for binary in used if os.path.basename(binary.path) not in linked] or used
    return [binary for binary in roots if is_for_this_python(context.target, binary.path)]


class Suppliers:
    """Suppliers knows the libraries that Python code may well load before a binary needs them."""

    def __init__(self, context: DoctorContext) -> None:
        self._context = context

    def drop_supplied(self, program: Program, unmet: Sequence[UnmetLink]) -> list[UnmetLink]:
        """Return the unmet links of a program, without those for such libraries."""
        return [
            link for link in unmet if link.version or not self._is_supplied(program, link.soname)
        ]

    def _is_supplied(self, program: Program, name: str) -> bool:
        if has_torch_among([name]) and self._context.package_of("torch"):  # it has its own check
            return True
        paths = [binary.path for binary in program.binaries]
        paths += [binary.path for binary in program.after.binaries] if program.after else []
        paths += [path for path in self._context.target.loader.mapped if "libpython" in path]
        if name in map(os.path.basename, paths):
            return True
        # Nothing would load an unrelated wheel's copy of a library that belongs to the system.
        return name not in PACKAGE_OF_LIBRARY and name in self._in_any_package

    @cached_property
    def _in_any_package(self) -> set[str]:
        target, installed = self._context.target, self._context.installed.by_name.values()
        recorded = (
            list_recorded_binaries(target, distribution) or () for distribution in installed
        )
        return {os.path.basename(path) for paths in recorded for path in paths}


def _find_newer_copy(context: DoctorContext, unmet: UnmetLink) -> Fix | None:
    """Return the fix that takes an old copy off the loader's path, or has conda bring a newer."""
    target = context.target
    image = target.loader.read_binary(unmet.needed_by)
    needed_by = None if isinstance(image, Fault) else Binary(unmet.needed_by, image)
    return _drop_old_copy(context, unmet, needed_by) or _upgrade_with_conda(
        target, unmet, needed_by
    )


def _drop_old_copy(
    context: DoctorContext, unmet: UnmetLink, needed_by: Binary | None
) -> Fix | None:
    """Return the fix that takes a copy's directory off the loader's path, if that only helps."""
    target = context.target
    if not (drop := context.drop_from_loader_path(os.path.dirname(unmet.provider))):
        return None
    after = target.with_environ({drop.variable: drop.value or None})
    link = after.loader.find(unmet.soname, needed_by)
    if not (link and unmet.version in read_versions(target, link.path).defined):
        return None
    # The directory may be all that supplies another library.
    if needed_by and not set(LinkTracer(after).trace(needed_by)) <= set(
        LinkTracer(target).trace(needed_by)
    ):
        return None
    return drop


def _upgrade_with_conda(target: Target, unmet: UnmetLink, needed_by: Binary | None) -> Fix | None:
    """Return the fix that upgrades one of GCC's libraries, if a binary would get conda's copy."""
    prefix = target.distributions.conda_prefix
    name = CONDA_PACKAGES.get(unmet.soname.partition(".")[0])
    if not (prefix and name):
        return None
    directories = [place.directory for place in target.loader.listed(needed_by)]
    directories.append(os.path.dirname(unmet.provider))
    if target.fs.identity(f"{prefix}/lib") not in map(target.fs.identity, directories):
        return None
    versions = target.distributions.conda_versions(prefix)
    if name not in versions and f"{name}-ng" in versions:
        name += "-ng"
    newer = f">{versions[name]}" if name in versions else ""
    return Fix("install", (Wanted(name, newer),), "conda")
