"""Packages such as faiss, whose Python code loads NVIDIA's wheels before their binaries do."""

from __future__ import annotations

import os
import re

from .._model import Candidate
from .case import Case
from .users import User

LOADS = re.compile(r"\b(CDLL|WinDLL|LoadLibrary)\(")
FOR_OTHERS = re.compile(r"RTLD_GLOBAL|nvidia")  # and not just to call a function of its own


def loads_it_itself(case: Case, user: User, copy: Candidate) -> bool:
    """Only an import would prove it. It names the copy's wheel, and has code for such a load."""
    distribution = case.installed.by_name.get(user.name)
    if user.program.consumer or not (
        distribution and case.installed.requires(user.name, copy.package)
    ):
        return False
    disk, directory = case.look.disk, os.path.join(distribution.site, user.program.name)
    names = [name for name in disk.names(directory) if name.endswith(".py")]
    sources = (disk.text(os.path.join(directory, name)) for name in names)
    return any(LOADS.search(source) and FOR_OTHERS.search(source) for source in sources)
