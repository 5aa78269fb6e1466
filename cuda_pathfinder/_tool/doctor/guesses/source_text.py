"""Guesses from a package's Python source which libraries it loads by itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._model import Binary, Candidate
from cuda_pathfinder._tool.fix.installers import own_package
from cuda_pathfinder._tool.fix.torch_builds import loads_its_wheels
from cuda_pathfinder.integrations.programs import Outcome, Program

from ..context import DoctorContext
from ..package import InstalledPackage

LOADS = re.compile(r"\b(CDLL|WinDLL|LoadLibrary)\(")


CALLS_US = re.compile(r"cuda_pathfinder.*\bload_dependencies\(", re.DOTALL)


FOR_OTHERS = re.compile(r"RTLD_GLOBAL|nvidia")  # and not just to call a function of its own


def is_loaded_by(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> bool:
    """Return whether the package's own code loads the copy that we would preload for it."""
    program, copy = package.program, outcome.rescue
    if program.has_finder and outcome.parent:  # a finder loads what a library needs before it
        return True
    if not copy or _has_code_to_load(context, package, copy):
        return True
    if _calls_us(context, package) or _has_loading_sibling(context, program, outcome):
        return True
    # Where the loader finds none, torch looks for its wheels all along sys.path.
    torch, is_in_torch = context.package_of("torch"), (program.after or program).consumer is TORCH
    if outcome.default or not (torch and is_in_torch and copy.origin.strategy == "site-packages"):
        return False
    is_torchs = any(artifact.package is copy.artifact.package for artifact in torch.needs)
    return is_torchs and context.target.once(loads_its_wheels)


def _calls_us(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package calls our `load_dependencies`, and can import it."""
    if package.program.consumer or own_package.NAME not in context.installed.by_name:
        return False
    return any(CALLS_US.search(source) for source in _read_sources(context, package))


def _has_loading_sibling(context: DoctorContext, program: Program, outcome: Outcome) -> bool:
    """Return whether a binary links to another of its package, which finds the library."""
    need = outcome.need
    if outcome.default or not (need.needed_by and need.is_linked):
        return False
    siblings = [
        binary
        for binary in program.binaries
        if os.path.basename(binary.path) in need.needed_by.image.needed
        and need.soname in binary.image.needed
    ]
    # A sibling that the loader cannot find must have been loaded before.
    find = context.target.loader.find
    earlier = [
        sibling for sibling in siblings if not find(os.path.basename(sibling.path), need.needed_by)
    ]
    return any(find(need.soname, sibling) for sibling in earlier)


def _has_code_to_load(context: DoctorContext, package: InstalledPackage, copy: Candidate) -> bool:
    """Return whether an unknown package requires a copy's wheel, and has code for such a load."""
    if package.program.consumer or package.name not in context.installed.askers(copy.package):
        return False
    sources = _read_sources(context, package)
    return any(LOADS.search(source) and FOR_OTHERS.search(source) for source in sources)


def opens_its_plugins(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package's Python code names all its plugins, and uses ctypes."""
    text = "".join(_read_sources(context, package))
    plugins = [group.owner for group in package.program.groups if group.is_plugin]
    stems = (os.path.basename(path).partition(".")[0] for path in plugins)
    return bool(LOADS.search(text)) and all(stem in text for stem in stems)


def _read_sources(context: DoctorContext, package: InstalledPackage) -> Iterator[str]:
    """Yield the Python files at the top of each directory that holds a package's binaries."""
    if distribution := context.installed.by_name.get(package.name):
        site, fs, binaries = distribution.site, context.target.fs, package.program.binaries
        for top in {os.path.relpath(binary.path, site).split(os.sep)[0] for binary in binaries}:
            yield from map(fs.text, fs.glob("*.py", os.path.join(site, top)))


def is_vital(context: DoctorContext, program: Program, binary: Binary) -> bool:
    """Return whether a package's row calls for a binary, or its __init__.py always imports it."""
    directory, name = os.path.split(binary.path)
    source = context.target.fs.text(os.path.join(directory, "__init__.py"), 0)
    imports_it = re.search(rf"(?m)^(from|import) .*\b{re.escape(name.partition('.')[0])}\b", source)
    return bool(program.consumer or imports_it)
