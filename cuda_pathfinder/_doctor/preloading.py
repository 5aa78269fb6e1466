"""Packages such as torch and faiss, whose Python code loads NVIDIA's wheels for their binaries."""

from __future__ import annotations

import os
import re

from .._catalog.consumers import TORCH
from .._model import Candidate
from .._program import Outcome
from .case import Case
from .users import User

LOADS = re.compile(r"\b(CDLL|WinDLL|LoadLibrary)\(")
FOR_OTHERS = re.compile(r"RTLD_GLOBAL|nvidia")  # and not just to call a function of its own
TORCHS_PRELOAD = "_preload_cuda_deps"
LARGEST_SOURCE = 1 << 18


def loads_it_itself(case: Case, user: User, outcome: Outcome) -> bool:
    """Whether the copy that we would load for it is one that its own code loads."""
    copy = outcome.rescue
    if copy is None:
        return False
    return _names_it(case, user, copy) or (not outcome.default and _torch_loads(case, user, copy))


def _torch_loads(case: Case, user: User, copy: Candidate) -> bool:
    """Where the loader finds none, torch looks for its wheels all along sys.path."""
    torch, runs_in = case.user_of("torch"), user.program.after or user.program
    if not (torch and runs_in.consumer is TORCH and copy.origin.strategy == "site-packages"):
        return False
    if not any(each.package is copy.artifact.package for each in torch.needs()):
        return False
    files = (os.path.join(site, "torch", "__init__.py") for site in case.look.packages.sites)
    return any(TORCHS_PRELOAD in case.look.disk.text(file, LARGEST_SOURCE) for file in files)


def _names_it(case: Case, user: User, copy: Candidate) -> bool:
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
