"""`--stand-in` and `--import`: do first what the program that is asked about would have done."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

import cuda_pathfinder

from .._errors import PathfinderError


def prepare(options: Namespace) -> None:
    if options.stand_in:
        cuda_pathfinder.activate()
    for module in options.imports:
        import_first(module)


def import_first(module: str) -> None:
    """What the module prints, from Python or from C, is no part of the report."""
    if sys.stdout is sys.__stdout__:
        # C flushes when it likes, so the report moves to a descriptor of its own.
        encoding = getattr(sys.stdout, "encoding", None)
        sys.stdout = open(os.dup(1), "w", encoding=encoding, errors="backslashreplace")  # noqa: SIM115
        os.dup2(2, 1)
    report, sys.stdout = sys.stdout, sys.stderr
    try:
        __import__(module)
    except (Exception, SystemExit) as error:
        raise PathfinderError(f"cannot import {module}: {type(error).__name__}: {error}") from None
    finally:
        sys.stdout = report
