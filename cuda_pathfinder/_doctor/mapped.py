"""The libraries that the modules of --import have really loaded."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from .._catalog.packages import CUDNN
from .._choice.clashes import clashes
from .._model import Candidate
from .._report.results import named
from .._report.sentences import of_fault
from .case import Case, Check


def check(case: Case) -> Iterator[Check]:
    loaded = case.situation.process.loaded
    copies = [copy for copy in loaded if copy.artifact.is_public]
    if not copies:
        yield Check("mapped", "ok", "the import loaded no CUDA library")
    for index, copy in enumerate(copies):
        name = f"mapped:{copy.artifact.name}"
        if copy.fault:
            message = f"{copy.path} is loaded, and {of_fault(copy.fault)}"
            yield Check(name, "problem", message, [case.drop_from_loader_path(copy.directory)])
        else:
            yield Check(name, "ok", f"{named(copy)} is loaded")
            yield from _twice(case, copy, copies[:index])
    yield from _clashes(case, copies)

    cudnn = {os.path.dirname(copy.real) for copy in loaded if copy.artifact.package is CUDNN}
    if len(cudnn) > 1:
        fixes = [fix for fix in map(case.drop_from_loader_path, sorted(cudnn)) if fix]
        message = f"the loaded parts of cuDNN lie in {' and '.join(sorted(cudnn))}"
        yield Check("split-family", "problem", message, fixes[:1])


def _twice(case: Case, copy: Candidate, earlier: Sequence[Candidate]) -> Iterator[Check]:
    wsl = copy.artifact.of_driver and case.inventory.wsl_directory(copy.artifact)
    for other in earlier:
        if wsl and copy.real.startswith(wsl) and other.real.startswith(wsl):
            continue  # the one in lib opens the one in drivers
        if other.artifact is copy.artifact and not copy.of_another_major(other):
            drop = case.drop_from_loader_path
            message = f"{named(copy)} and {named(other)} are both loaded"
            fix = drop(copy.directory) or drop(other.directory)
            yield Check("mapped-twice", "warning", message, [fix])


def _clashes(case: Case, copies: Sequence[Candidate]) -> Iterator[Check]:
    """Two majors may well live side by side, so they get one warning in all."""
    found = [each for at, copy in enumerate(copies) for each in clashes(copy, copies[at + 1 :])]
    mixes = [clash for clash in found if clash.kind == "mixed-majors"]
    for clash in found:
        if clash not in mixes[1:]:
            message, fix = case.advice.for_clash(clash)
            yield Check(clash.kind, "warning" if clash in mixes else "problem", message, [fix])
