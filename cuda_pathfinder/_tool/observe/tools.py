"""Asks small programs of the machine: a demangler for a symbol, and nvcc for its release."""

from __future__ import annotations

import re
import subprocess
from contextlib import suppress
from functools import partial

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.path_lookup import find_program
from cuda_pathfinder._versions import Version, parse_version

from .scratch import Scratch

DEMANGLERS = ("c++filt", "llvm-cxxfilt")
LONG_STRING = re.compile(
    r"std::(__cxx11::)?basic_string<char, std::char_traits<char>, std::allocator<char> ?> ?"
)
TIMEOUT = 10


def demangle(target: Target, symbol: str) -> str:
    """Return a C++ symbol as its source spells it, or unchanged if no tool for that is there."""
    tool = next(filter(None, map(partial(find_program, target), DEMANGLERS)), None)
    if not (tool and symbol.startswith("_Z")):
        return symbol
    return LONG_STRING.sub("std::string", _ask(target, tool, symbol).strip()) or symbol


def ask_nvcc_release(target: Target, nvcc: str) -> Version:
    """Return the CUDA release that an nvcc says it is of, or ()."""
    return parse_version(_ask(target, nvcc, "--version").partition("release ")[2].split(",")[0])


def _ask(target: Target, *command: str) -> str:
    """Return what a program prints, or "" if it fails."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with suppress(OSError, subprocess.TimeoutExpired), Scratch() as scratch:
        process = scratch.start(list(command), target.environ, **streams)
        output = process.communicate(timeout=TIMEOUT)[0]
        return "" if process.returncode else output.decode(errors="replace")
    return ""
