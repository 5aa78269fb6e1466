"""`doctor` against the imports that it tries, and a watched command against the same alone."""

import os
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from timing import installed

PACKAGES = (
    "torch==2.16.0", "numpy", "onnxruntime-gpu==1.32.0", "cupy-cuda13x==14.2.0",
    "ctranslate2==4.9.4",
)  # fmt: skip
# Triton and the bindings come with torch, and have verdicts too.
MODULES = "torch, onnxruntime, cupy, ctranslate2, triton, cuda.bindings.driver"
WATCH = "-m", "cuda_pathfinder", "doctor", "--", "./python"
WORK = "import torch\nx = torch.ones(64, 64)\nfor _ in range(500_000): x @ x"
FAILURE = "import torch; torch.ones(1).cuda()"
NOISE = "import sys\nfor step in range(10**4): sys.stderr.write('loss 0.1234\\n' * 2000)"
COMMANDS = {
    "`import torch`": ("-c", "import torch"),
    "All the imports, in one Python": ("-c", f"import {MODULES}"),
    "`doctor`": ("-m", "cuda_pathfinder", "doctor"),
    "`doctor --no-import`": ("-m", "cuda_pathfinder", "doctor", "--no-import"),
    "`doctor torch`": ("-m", "cuda_pathfinder", "doctor", "torch"),
    "`doctor --verify`": ("-m", "cuda_pathfinder", "doctor", "--verify"),
    "A job that computes": ("-c", WORK),
    "The same, watched": (*WATCH, "-c", WORK),
    "A job that fails": ("-c", FAILURE),
    "The failure, watched": (*WATCH, "-c", FAILURE),
    "A job that prints 240 MB": ("-c", NOISE),
    "The printing, watched": (*WATCH, "-c", NOISE),
}
MOST_ROUNDS = 7


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its children
    megabytes: float  # the most that it and its children had resident together


def resident(pid: int) -> int:
    """In bytes, of a process and all below it."""
    try:
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        lists = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # it has just ended
        return 0
    return total + sum(resident(int(child)) for child in " ".join(lists).split())


def cost(python: Path, arguments: tuple[str, ...]) -> Cost:
    before, start, peak = os.times(), time.perf_counter(), 0
    command = [str(python), *arguments]
    silence = subprocess.DEVNULL
    process = subprocess.Popen(command, env={}, cwd=python.parent, stdout=silence, stderr=silence)
    with process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.01)
    seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system
    return Cost(seconds, cpu - before.children_user - before.children_system, peak / 1e6)


def report(scratch: Path, rounds: int) -> None:
    python = installed(scratch / "frameworks", *PACKAGES)
    samples: dict[str, list[Cost]] = {name: [] for name in COMMANDS}
    for _ in range(min(rounds, MOST_ROUNDS) + 1):
        for name in random.sample(list(COMMANDS), len(COMMANDS)):
            samples[name].append(cost(python, COMMANDS[name]))
    print("| Command | Time | CPU time | Memory |\n|---|---|---|---|")
    for name, costs in samples.items():
        median = Cost(*map(statistics.median, zip(*costs[1:], strict=True)))  # the first warms up
        times = f"{median.seconds:.2f} s | {median.cpu_seconds:.2f} s"
        print(f"| {name} | {times} | {median.megabytes:.0f} MB |")
