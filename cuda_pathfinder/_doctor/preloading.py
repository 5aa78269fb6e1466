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
    if user.program.consumer or user.name not in case.installed.askers(copy.package):
        return False
    site, disk = case.installed.by_name[user.name].site, case.look.disk
    tops = {os.path.relpath(each.path, site).split(os.sep)[0] for each in user.program.binaries}
    for directory in (os.path.join(site, top) for top in tops):
        for name in disk.names(directory):
            source = disk.text(os.path.join(directory, name)) if name.endswith(".py") else ""
            if LOADS.search(source) and FOR_OTHERS.search(source):
                return True
    return False
