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

from .undo.records import read_rows


def keep_shared_files(leaving: Sequence[Path]) -> None:
    """Remove from the RECORD in each directory the files that another package lists too."""
    for record in filter(Path.exists, (directory / "RECORD" for directory in leaving)):
        records = record.parents[1].glob("*.dist-info/RECORD")
        others = [path for path in records if path.parent not in leaving]
        shared = {row[0] for path in others for row in read_rows(path)}
        draft = record.with_name("RECORD.new")
        with draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            csv.writer(file).writerows(row for row in read_rows(record) if row[0] not in shared)
        draft.replace(record)  # the old file may be a hard link to an installer's cache


if __name__ == "__main__":
    keep_shared_files([Path(argument) for argument in sys.argv[1:]])
