"""Lets an old build of a package be uninstalled without the files that it shares with the new one.

    python -m cuda_pathfinder._tool.fix.keep_shared OLD.dist-info...

Builds such as onnxruntime and onnxruntime-gpu write the same files, and an installer deletes every
file in the RECORD of the one that it removes. This takes the files that a staying package lists
too out of that RECORD, so at no moment is neither build importable.
"""

from __future__ import annotations

import csv
import sys
from collections.abc import Sequence
from pathlib import Path


def keep_shared_files(leaving: Sequence[Path]) -> None:
    """Remove from the RECORD in each directory the files that another package lists too."""
    for record in filter(Path.exists, (directory / "RECORD" for directory in leaving)):
        others = record.parents[1].glob("*.dist-info/RECORD")
        shared = {row[0] for path in others if path.parent not in leaving for row in _read(path)}
        draft = record.with_name("RECORD.new")
        with draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            csv.writer(file).writerows(row for row in _read(record) if row[0] not in shared)
        draft.replace(record)  # the old file may be a hard link to an installer's cache


def _read(record: Path) -> list[list[str]]:
    lines = record.read_text("utf-8", "surrogateescape").replace("\0", "").splitlines()
    return list(filter(None, csv.reader(lines)))


if __name__ == "__main__":
    keep_shared_files([Path(argument) for argument in sys.argv[1:]])
