"""Fresh processes that take turns, and the medians of what they measure."""

import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from support import real
from support.host import PROJECT

Sampler = Callable[[], float]
Samples = list[dict[str, float]]

TIMED = """
import time
{setup}
start = time.perf_counter()
{body}
print((time.perf_counter() - start) * 1000)
"""


def installed(path: Path, *requirements: str) -> Path:
    """Make an environment with both finders, compiled to bytecode, and return its Python."""
    options = "--compile-bytecode", "--reinstall-package=cuda-pathfinder-kit"
    real.new_venv(path, *options, PROJECT, real.NVIDIA, *requirements)
    return path / "bin/python"


def printed(python: Path, body: str, setup: str = "", form: str = TIMED, **variables: str) -> float:
    """Return the number that a program prints: by default, the milliseconds that its body took."""
    command = [str(python), "-c", form.format(setup=setup, body=body)]
    return float(subprocess.check_output(command, env=variables, cwd=python.parent))


def whole_process(python: Path, *arguments: str) -> float:
    """Return the milliseconds from the start of a process to its exit."""
    start = time.perf_counter()
    subprocess.run([python, *arguments], env={}, cwd=python.parent, capture_output=True, check=True)
    return (time.perf_counter() - start) * 1000


def take_turns(samplers: Mapping[str, Sampler], rounds: int) -> Samples:
    """Run each sampler once a round, in random order, since what ran before affects its speed."""
    samples = []
    for _ in range(rounds + 1):
        order = random.sample(list(samplers), len(samplers))
        samples.append({name: samplers[name]() for name in order})
    return samples[1:]  # the first round warms up


def median(samples: Samples, name: str) -> float:
    return statistics.median(sample[name] for sample in samples)


def medians(samplers: Mapping[str, Sampler], rounds: int) -> dict[str, float]:
    samples = take_turns(samplers, rounds)
    return {name: median(samples, name) for name in samplers}


def above(samples: Samples, name: str, base: str) -> float:
    """Return the median difference within a round. The machine's speed drifts between rounds."""
    return statistics.median(sample[name] - sample[base] for sample in samples)
