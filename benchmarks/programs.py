"""Whole programs on a healthy machine, from start to exit, with and without `enable`."""

import os
import subprocess
from functools import partial
from pathlib import Path

from support import frameworks, real
from timing import above, installed, median, take_turns, whole_process

BINDINGS = "from cuda.bindings import nvrtc; assert nvrtc.nvrtcVersion()[1] == 13"
CORE = """
from cuda.core import Program, ProgramOptions
Program("__global__ void kernel() {}", "c++", ProgramOptions(arch="sm_80")).compile("cubin")
"""
NUMBA = """
from numba import cuda, float32
cuda.compile(lambda x: x, (float32,), device=True, cc=(8, 0))
"""
# Without `enable`, these get their libraries from NVIDIA's package.
WITH_A_FINDER = {
    "cuda-bindings asks for nvrtc's version": BINDINGS,
    "cuda-core compiles a kernel": CORE,
    "numba-cuda compiles a function": NUMBA,
    "`cupy.show_config()`": "import cupy; cupy.show_config()",
}
WITHOUT_A_FINDER = {"`import torch`": "import torch"}
WITHOUT_CUDA = "import pandas, scipy.stats"
MANY_DISTRIBUTIONS = 3000
MOST_ROUNDS = 31


def pythons(scratch: Path, *requirements: str) -> dict[str, Path]:
    """Those of two environments that differ only in that one is enabled."""
    pair = {name: installed(scratch / name, *requirements) for name in ("plain", "enabled")}
    whole_process(pair["enabled"], "-m", "cuda_pathfinder", "enable")
    return pair


def rows(pair: dict[str, Path], programs: dict[str, str], rounds: int) -> None:
    for title, source in programs.items():
        timers = {name: partial(whole_process, pair[name], "-c", source) for name in pair}
        ms = take_turns(timers, min(rounds, MOST_ROUNDS))
        plain, change = median(ms, "plain"), above(ms, "enabled", "plain")
        print(
            f"| {title} | {plain:.0f} ms | {change:+.0f} ms | {change / plain:+.1%} |", flush=True
        )


def measure_cpu_time(python: Path) -> float:
    """Return the milliseconds of CPU time that the program without CUDA takes."""
    # Idle BLAS threads would spin, and add their time.
    variables = {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen([python, "-c", WITHOUT_CUDA], env=variables, cwd=python.parent)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return (usage.ru_utime + usage.ru_stime) * 1000


def add_distributions(python: Path, count: int) -> None:
    site = real.site_of(python.parents[1])
    for number in range(count):
        (site / f"package{number}").mkdir()
        (site / f"package{number}-1.0.dist-info").mkdir()


def report_without_cuda(scratch: Path, rounds: int) -> None:
    """Print what `enable` costs a program that loads many binaries, none of which uses CUDA."""
    print(f"| `{WITHOUT_CUDA}` | Without us | Change under `enable` | In percent |")
    print("|---|---|---|---|")
    pair = pythons(scratch, "pandas", "scipy")
    for count in 0, MANY_DISTRIBUTIONS:
        for python in pair.values():
            add_distributions(python, count)
        timers = {name: partial(measure_cpu_time, python) for name, python in pair.items()}
        ms = take_turns(timers, min(rounds, MOST_ROUNDS))
        plain, change = median(ms, "plain"), above(ms, "enabled", "plain")
        title = f"With {count:,} more distributions" if count else "In a small environment"
        print(
            f"| {title} | {plain:.0f} ms | {change:+.0f} ms | {change / plain:+.1%} |", flush=True
        )


def site_time(python: Path) -> float:
    """The time of `site`, where a .pth file runs. A whole process is too noisy to show it."""
    command = [str(python), "-X", "importtime", "-c", "pass"]
    lines = subprocess.run(command, env={}, capture_output=True, text=True).stderr.splitlines()
    return next(int(line.split("|")[1]) / 1000 for line in lines if line.endswith("| site"))


def report(scratch: Path, rounds: int) -> None:
    print("| Program | Without us | Change under `enable` | In percent |\n|---|---|---|---|")
    consumers = pythons(scratch / "consumers", *real.CU135.values(), *real.consumers(13))
    rows(consumers, WITH_A_FINDER, rounds)
    others = pythons(scratch / "others", *frameworks.TORCH_13)
    rows(others, WITHOUT_A_FINDER, rounds)

    starts = take_turns({name: partial(site_time, others[name]) for name in others}, rounds)
    print(f"\n`enable` adds {above(starts, 'enabled', 'plain'):.1f} ms to the start of Python.")
    python = others["plain"]
    timers = {
        "alone": partial(whole_process, python, "-c", "pass"),
        "run": partial(whole_process, python, "-m", "cuda_pathfinder", "run", "-c", "pass"),
    }
    first = whole_process(python, "-m", "cuda_pathfinder", "run", "-c", "pass")
    ms = take_turns(timers, rounds)
    ratio = median(ms, "run") / median(ms, "alone")
    print(f"`run` adds {above(ms, 'run', 'alone'):.0f} ms, and takes {ratio:.1f} bare Pythons.")
    print(f"The first `run` in that environment takes {first:.0f} ms.")
