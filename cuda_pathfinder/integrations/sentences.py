"""Sentences about a program's libraries and about GPUs, for the integrations and the tool."""

from __future__ import annotations

import os

from .._explain.copies import describe_origin, make_printable
from .._explain.sentences import describe_rejection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._catalog.releases import Architecture
    from .._records import Gpu
    from .programs import Outcome


def wanted_name(outcome: Outcome) -> str:
    """Return the file name that a binary asks for, or else the library's name."""
    return outcome.need.soname or outcome.need.artifact.name


def owner_name(outcome: Outcome) -> str:
    """Return the file name of the binary that has the need, or ""."""
    return os.path.basename(outcome.need.needed_by.path) if outcome.need.needed_by else ""


def describe_default(outcome: Outcome) -> str:
    """Return what the loader would give, and what is wrong with that."""
    default = outcome.default
    if default is None:
        return "the loader finds none"
    way = describe_origin(default.origin)
    where = f"{default.path} ({way})" if way else default.path
    if outcome.rejection is None:
        return where
    reason = describe_rejection(outcome.rejection, default, outcome.need)
    return f"the loader takes {where}: {reason}"


def describe_rescue(outcome: Outcome) -> str:
    """Return the debug log's line about a library that we supply."""
    needed_by = f" for {owner_name(outcome)}" if owner_name(outcome) else ""
    path = outcome.copy.path if outcome.copy else "none"
    reason = "the load has failed" if outcome.is_fine else describe_default(outcome)
    return make_printable(f"{wanted_name(outcome)}{needed_by}: serving {path}, since {reason}")


def format_sm(architecture: Architecture) -> str:
    """Return an architecture as nvcc names it, such as sm_90."""
    return f"sm_{architecture[0]}{architecture[1]}"


def describe_gpu(gpu: Gpu) -> str:
    """Return a GPU's name, if it has one, and its architecture."""
    architecture = format_sm(gpu.architecture)
    return f"{gpu.name} ({architecture})" if gpu.name else architecture


def describe_gpus(gpus: Sequence[Gpu]) -> list[str]:
    """Return one entry for each model, such as "8 x NVIDIA H100 (sm_90)"."""
    counts = {gpu: gpus.count(gpu) for gpu in gpus}
    return [
        describe_gpu(gpu) if count == 1 else f"{count} x {describe_gpu(gpu)}"
        for gpu, count in counts.items()
    ]
