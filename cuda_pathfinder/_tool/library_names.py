"""Tells which of the catalogue's libraries a file is, by its name."""

from __future__ import annotations

import os
import re

from cuda_pathfinder._catalog import Artifact, find_library_row

# auditwheel writes libcudnn-74a4c495.so.9, and torchvision libcudart.41118559.so.12.
ADDED_TO_A_NAME = re.compile(r"[.-](alt|[0-9a-f]{8,32})(?=\.(so|dll))")


def identify_library(path: str) -> Artifact | None:
    """Return the row for a library of Linux or Windows, even if a wheel has renamed it."""
    name = ADDED_TO_A_NAME.sub("", os.path.basename(path))
    return find_library_row(name, windows=name.lower().endswith(".dll"))
