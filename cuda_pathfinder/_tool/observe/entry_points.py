"""What a program would import and load in order to use an installed package's CUDA."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution, normalise
from cuda_pathfinder._tool.fix.availability import stem_of
from cuda_pathfinder._versions import is_binary_name
from cuda_pathfinder.integrations.metadata import metadata_of
from cuda_pathfinder.integrations.programs import Program

SHARED_NAMESPACES = ("nvidia", "cuda")  # some wheels give them an empty __init__.py


class EntryPoints(NamedTuple):
    """EntryPoints name the modules of a package to import, and its CUDA binaries to load then."""

    modules: Sequence[str]
    binaries: Sequence[tuple[str, str]] = ()  # a path, and the name that an import would give it


def find_entry_points(target: Target, program: Program) -> EntryPoints:
    """Return the entry points of a package. One with no Python code has only binaries."""
    if consumer := program.consumer:
        return EntryPoints([consumer.proof or consumer.module] if program.version else [])
    distribution = target.distributions.by_name.get(program.distribution)
    if distribution is None:
        return EntryPoints([program.name])
    owners = [group.owner for group in program.groups if group.owner and not group.is_backend]
    files = {path: _strip_site(target, path) for path in owners}
    modules = _choose_modules(target, distribution, files.values())
    # A wheel of plugins, such as openmm-cuda-12, is loaded by the package that it is named after.
    host = target.distributions.by_name.get(_strip_build(distribution.name))
    if host and not modules:
        modules = _choose_modules(target, host, ())
    if program.has_finder:  # it asks for its libraries before each binary, in code of its own
        return EntryPoints(modules)
    binaries = [(path, _name_module(file)) for path, file in files.items() if is_binary_name(path)]
    return EntryPoints(modules, binaries)


def _strip_site(target: Target, path: str) -> str:
    """Return a path from the nearest entry of sys.path, which a .pth file may have added."""
    sites = (os.path.join(site, "") for site in target.distributions.sites)
    nearest = max(filter(path.startswith, sites), key=len, default="")
    return path.removeprefix(nearest).replace(os.sep, "/")


def _strip_build(name: str) -> str:
    return stem_of(re.sub(r"-cuda(-\d+)?$", "", name))


def _name_module(file: str) -> str:
    """Return the dotted name of a file in site-packages, or "" if no import can reach it."""
    *packages, name = file.split("/")
    parts = [*packages, name.partition(".")[0]]
    return ".".join(parts) if all(map(str.isidentifier, parts)) else ""


def _choose_modules(
    target: Target, distribution: Distribution, files: Collection[str]
) -> list[str]:
    """Return the top modules that hold some files or bear the distribution's name.

    Wheels also ship top modules such as `tests` and `setup`, which are not for import.
    """
    tops = _list_top_modules(target, distribution)
    name = _strip_build(distribution.name)
    names = {name, name.removeprefix("py"), name.removesuffix("-python"), name.removesuffix("-py")}
    named = [top for top in tops if normalise(top) in names]
    holders = [
        top
        for top in tops
        if any(file.startswith((f"{top.replace('.', '/')}/", f"{top}.py")) for file in files)
    ]
    return list(dict.fromkeys([*named, *holders])) or (tops if len(tops) == 1 else [])


def _list_top_modules(target: Target, distribution: Distribution) -> list[str]:
    """Return the modules and the outermost regular packages that a distribution has installed."""
    metadata = metadata_of(target)
    record = metadata.record(distribution, ".py,")
    if record is None or metadata.is_editable(distribution):
        return metadata.modules(distribution)
    tops: list[str] = []
    files = [_strip_site(target, os.path.join(distribution.site, entry.file)) for entry in record]
    for file in sorted(files, key=lambda file: file.count("/")):
        if "/" in file and not file.endswith("/__init__.py"):
            continue
        module = _name_module(file).removesuffix(".__init__")
        is_inside = any(module.startswith(f"{top}.") for top in tops)
        if module and not (is_inside or module in SHARED_NAMESPACES):
            tops.append(module)
    return tops
