"""Runs the machine's own programs: a demangler, and nvcc."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.path_lookup import find_program
from cuda_pathfinder._tool.scratch import Scratch, anchor_search_paths
from cuda_pathfinder._versions import Version, parse_version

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


def run_nvcc(
    nvcc: str, source: str, options: Sequence[str], environ: Mapping[str, str], timeout: float
) -> str | None:
    """Return the line of nvcc's output that tells why a source fails, or None if it compiles."""
    with Scratch() as scratch:
        # nvcc runs its steps through a shell, so the names that it is given are plain ones.
        (scratch.work / "trial.cu").write_text(source)
        command = [nvcc, *options, "trial.cu", "-o", "trial.out"]
        status, output = _run(scratch, command, environ, timeout, subprocess.STDOUT)
    lines = [" ".join(line.split()) for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\b(error|fatal)\b", line)]
    line = [*errors, *lines, f"it ended with status {status}"][0]
    return re.sub(r"^.*?\b(error|fatal) ?: (#error (-- )?)?", "", line)[:240] if status else None


def _ask(target: Target, *command: str) -> str:
    """Return what a program prints on stdout, or "" if it fails."""
    with suppress(OSError, subprocess.TimeoutExpired), Scratch() as scratch:
        status, output = _run(scratch, list(command), target.environ, TIMEOUT, subprocess.DEVNULL)
        return "" if status else output
    return ""


def _run(
    scratch: Scratch, command: list[str], environ: Mapping[str, str], timeout: float, stderr: int
) -> tuple[int, str]:
    """Run a program in a scratch directory, and return its status and its output."""
    variables = {**environ, **anchor_search_paths(environ), "TMPDIR": "."}
    # A pipe would stay open for as long as any process under the program hangs.
    with (scratch.path / "log").open("wb") as log:
        options = {"cwd": scratch.work, "stdin": subprocess.DEVNULL, "stdout": log}
        process = scratch.start(command, variables, stderr=stderr, **options)
    return process.wait(timeout), scratch.read_end("log")
