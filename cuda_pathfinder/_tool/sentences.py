"""Words that several commands share."""

from __future__ import annotations

from collections.abc import Iterable

from cuda_pathfinder._target import Interpreter

OR_SEPARATE = ", or keep the two in separate environments"
# Why a fix is refused. `doctor` has these among its notes, and the other commands print them too.
REFUSALS = {
    "unsafe.required": "{needed_by} requires {requirement}. Change {name}" + OR_SEPARATE,
    "unsafe.implied-pin": (
        "{wanted} needs {pin}, and {needed_by} requires {requirement}. Change {name}" + OR_SEPARATE
    ),
    "unsafe.other-fix": "another fix installs {wanted}. Drop that" + OR_SEPARATE,
    "unsafe.same-files": "{wheel} and {rival} write the same files",
    "unsafe.overwrites": (
        "{wheel} would overwrite {rival}, and {name} needs that. Change {name}" + OR_SEPARATE
    ),
    "unsafe.needed": "{name} needs {rival}. Change {name}" + OR_SEPARATE,
    "unsafe.out-of-reach": (
        "{rival} lies in {directory} on PYTHONPATH, out of the installer's reach. Change it there, "
        "or take that directory off the variable"
    ),
    "unsafe.second-conda-cuda": "a conda environment holds one CUDA. Make one for each package",
    "unsafe.no-nvcc": "`env` would leave build tools with no nvcc that works",
}


def join_names(names: Iterable[str]) -> str:
    """Return some names as a list in a sentence, each once."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def describe_too_old(python: Interpreter) -> str:
    """Return that a Python is too old for our hooks, or "" if it is not."""
    if python.version >= (3, 10):
        return ""
    return f"cuda-pathfinder's hooks need Python 3.10, and this is 3.{python.version[1]}"
