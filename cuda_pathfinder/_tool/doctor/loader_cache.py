"""Finds the libraries that ld.so.cache lacks because nobody has run ldconfig."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cuda_pathfinder._catalog import Artifact
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._versions import is_soname

from .context import DoctorContext

LDCONFIG = Fix("run", command=("ldconfig",), needs_root=True, purpose="Renew ld.so.cache")


DEEPEST_INCLUDE = 4  # in ld.so.conf


def has_own_copy(context: DoctorContext, artifact: Artifact) -> bool:
    """Return whether the chosen copy of a component belongs to the environment itself."""
    chosen = context.resolved.chosen.get(artifact)
    return bool(chosen and chosen.origin.own)


def find_uncached(context: DoctorContext) -> Iterator[str]:
    """Yield the paths of the libraries that ldconfig would add to ld.so.cache."""
    target = context.target
    if target.interpreter.system != "linux" or not target.loader.has_cache:
        return
    for directory in _read_ld_so_conf(target.fs, "/etc/ld.so.conf", DEEPEST_INCLUDE):
        for artifact, names in target.fs.libraries(directory).items():
            if has_own_copy(context, artifact):
                continue
            for name in sorted(filter(is_soname, set(names).intersection(artifact.sonames))):
                path = os.path.join(directory, name)
                if target.fs.exists(path) and not target.loader.find(name, None):
                    yield path


def _read_ld_so_conf(fs: FileSystem, pattern: str, depth: int) -> Iterator[str]:
    """Yield the directories that some files of ldconfig's name, with those that they include."""
    for file in sorted(fs.glob(pattern, fs.root)):
        for line in fs.text(file).splitlines():
            keyword, _, rest = line.partition("#")[0].strip().partition(" ")
            if keyword == "include" and depth > 1:
                yield from _read_ld_so_conf(fs, os.path.join("/etc", rest.strip()), depth - 1)
            elif keyword.startswith("/"):
                yield fs.at(f"{keyword} {rest}".strip())
