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
    resolve = cache(lambda top, directory: os.path.join(os.path.realpath(top / directory), ""))
    tops = {record: record.parents[1] for record in records}
    entries = ((tops[record], path.rpartition("/")) for record in tops for path in _read(record))
    return {resolve(top, directory) + name for top, (directory, _, name) in entries}


def read_rows(record: Path) -> list[list[str]]:
    """Return the rows of a wheel's RECORD."""
    text = record.read_text("utf-8", "surrogateescape")
    # pip has written backslashes on Windows, and a power cut can leave zeros.
    return list(filter(None, csv.reader(text.replace(os.sep, "/").replace("\0", "").splitlines())))


def _read(record: Path) -> list[str]:
    """Return the relative paths in a record, or none if an installer has left it unreadable."""
    with suppress(OSError, ValueError, KeyError, csv.Error):
        if record.suffix == ".json":
            return list(json.loads(record.read_bytes())["files"])
        return [row[0] for row in read_rows(record)]
    return []
