"""Packs the installed copy of this package into a wheel again.

    python -m cuda_pathfinder._tool.fix.own_wheel WHEEL

A plan installs that wheel where this copy came from a URL with a secret, which it must not print.
"""

from __future__ import annotations

import csv
import io
import sys
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

# An installer has added these to what the wheel had. The first one holds the URL.
ADDED_FILES = ("direct_url.json", "INSTALLER", "REQUESTED", "uv_cache.json", "uv_build.json")


def write_own_wheel(wheel: Path) -> None:
    """Write the files of the installed cuda-pathfinder-kit into a wheel."""
    wheel.parent.mkdir(parents=True, exist_ok=True)
    record = io.StringIO()
    with ZipFile(wheel, "w") as archive:
        for file in metadata.files("cuda-pathfinder-kit") or ():
            if file.hash and file.name not in ADDED_FILES and ".." not in file.parts:
                archive.writestr(str(file), file.read_binary())
                csv.writer(record).writerow(
                    [file, f"{file.hash.mode}={file.hash.value}", file.size]
                )
        name = f"{wheel.name.removesuffix('-py3-none-any.whl')}.dist-info/RECORD"
        archive.writestr(name, f"{record.getvalue()}{name},,\n")


if __name__ == "__main__":
    write_own_wheel(Path(sys.argv[1]))
