"""Tells a misspelt pin from one whose library the program has yet to register."""

from __future__ import annotations

import os
import re

from .._catalog.artifacts import LIBRARY, library_of
from .._catalog.spelling import closest, names_of
from .strategies import Look
from .typed_paths import TypedPaths

SHARED_LIBRARY = re.compile(r".+\.(so[\d.]*|dll)", re.IGNORECASE)


def awaits_registration(look: Look, name: str, value: str) -> bool:
    """Whether a pin of an unknown name leads to a library that is unknown too.

    A misspelt pin leads to the library that was meant, or nowhere.
    """
    files = _libraries_at(look, value)
    rows = {file: library_of(file, look.machine.windows) for file in files}
    unknown = [file.lower().replace("-", "_") for file, row in rows.items() if row is None]
    namesake = re.compile(rf"lib{re.escape(name)}\.so[\d.]*|{re.escape(name)}[\d_.]*\.dll")
    if any(map(namesake.fullmatch, unknown)):
        return True
    has_a_built_in = any(row and not row.registration for row in rows.values())
    return bool(unknown) and not has_a_built_in and not closest(name, names_of(LIBRARY))


def _libraries_at(look: Look, value: str) -> list[str]:
    """The file that a pin names, or those in the directory or install that it names."""
    names = []
    for path in TypedPaths(look.machine, look.disk, look.layouts).paths_in(value):
        if not os.path.isdir(path):
            names.append(os.path.basename(path))
        for below in "", "lib64", "lib", "bin":
            names += look.disk.names(os.path.join(path, below))
    return list(filter(SHARED_LIBRARY.fullmatch, names))
