"""Reads which files belong to the installed packages, from wheels' RECORDs and conda's records."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def find_records(directories: Iterable[str]) -> Iterator[Path]:
    """Yield the record of each package in some site-packages or conda-meta directories."""
    for directory in map(Path, directories):
        yield from directory.glob("*.json" if directory.name == "conda-meta" else "*-info/RECORD")


def list_recorded_files(records: Iterable[Path]) -> set[str]:
    """Return the files that some records list, with the links in their directories resolved."""

    @cache
    def resolve(directory: str) -> str:
        """Do what `os.path.realpath` does, but look at each directory only once."""
        parent, name = os.path.split(directory)
        path = os.path.join(resolve(parent), name) if name else directory
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        return path if is_plain else os.path.realpath(path)

    @cache
    def locate(record: Path, directory: str) -> str:
        return os.path.join(resolve(os.path.join(record.parents[1], directory)), "")

    entries = ((record, entry.rpartition("/")) for record in records for entry in _read(record))
    return {locate(record, directory) + name for record, (directory, _, name) in entries}


def _read(record: Path) -> list[str]:
    """Return the relative paths in a record, or none if an installer has left it unreadable."""
    with suppress(OSError, ValueError, KeyError, csv.Error):
        text = record.read_text("utf-8")
        if record.suffix == ".json":
            return list(json.loads(text)["files"])
        # pip has written backslashes on Windows, and a power cut can leave zeros.
        lines = text.replace(os.sep, "/").replace("\0", "").splitlines()
        return [row[0] for row in csv.reader(lines) if row]
    return []
