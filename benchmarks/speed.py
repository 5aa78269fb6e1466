"""Time and memory, as medians over fresh processes that take turns."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from support import real
from support.host import PROJECT

TIMED = """
import time
{setup}
start = time.perf_counter()
{body}
print((time.perf_counter() - start) * 1000)
"""
RESIDENT = """
{setup}
{body}
print(int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6)
"""
NAMES = 'for name in "nvrtc", "nvJitLink", "nvvm": '
OURS = f"import cuda_pathfinder\n{NAMES}cuda_pathfinder.load_nvidia_dynamic_library(name)"
THEIRS = f"import cuda.pathfinder\n{NAMES}cuda.pathfinder.load_nvidia_dynamic_lib(name)"
STAND_IN = f"import cuda_pathfinder\ncuda_pathfinder.activate()\n{THEIRS}"
REPEAT = "for _ in range(1_000_000): load('nvvm')"


def take_turns(samplers: Mapping[str, Callable[[], float]], rounds: int) -> list[dict[str, float]]:
    """In a new order each round, since a process is slower or faster for what ran before it."""
    orders = [random.sample(list(samplers), len(samplers)) for _ in range(rounds + 1)]
    return [{name: samplers[name]() for name in order} for order in orders][
        1:
    ]  # the first warms up


def medians(samplers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    samples = take_turns(samplers, rounds)
    return {name: statistics.median(each[name] for each in samples) for name in samplers}


def above(samples: list[dict[str, float]], name: str, base: str) -> float:
    """Differences within a round, since the machine's speed drifts between rounds."""
    return statistics.median(each[name] - each[base] for each in samples)


def installed(path: Path, *requirements: str) -> Path:
    """An environment with both packages installed, and compiled to bytecode as pip would."""
    real.new_venv(
        path,
        "--compile-bytecode",
        "--reinstall-package=cuda-pathfinder-kit",
        PROJECT,
        real.NVIDIA,
        *requirements,
    )
    return path / "bin/python"


def printed(python: Path, body: str, setup: str = "", form: str = TIMED, **variables: str) -> float:
    return float(
        subprocess.check_output(
            [python, "-c", form.format(setup=setup, body=body)], env=variables, cwd=python.parent
        )
    )


def whole_process(python: Path, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [python, *arguments], env={}, cwd=python.parent, stdout=subprocess.DEVNULL, check=True
    )
    return (time.perf_counter() - start) * 1000


def site_time(python: Path) -> float:
    """The time of `site`, where a .pth file runs. A whole process is too noisy to show it."""
    report = subprocess.run(
        [python, "-X", "importtime", "-c", "pass"], env={}, capture_output=True, text=True
    ).stderr
    return next(
        int(line.split("|")[1]) / 1000 for line in report.splitlines() if line.endswith("| site")
    )


def row(measure: str, ours: float, other: float, unit: str = "ms") -> None:
    ratio = f"1/{other / ours:.1f}" if 0 < ours < other / 2 else f"{ours / other:.2f}"
    print(f"| {measure} | {ours:.2f} {unit} | {other:.2f} {unit} | {ratio} |", flush=True)


def report(scratch: Path, rounds: int) -> None:
    python, empty = (
        installed(scratch / "wheels", *real.CU135.values()),
        installed(scratch / "empty"),
    )
    lib = real.site_of(scratch / "wheels") / "nvidia/cu13/lib"
    files = [str(lib / name) for name in ("libnvrtc.so.13", "libnvJitLink.so.13", "libnvvm.so.4")]
    loads = {
        "ours": OURS,
        "stand-in": STAND_IN,
        "theirs": THEIRS,
        # How a program does it with no finder.
        "ctypes": f"import ctypes\nfor path in {files}: ctypes.CDLL(path)",
        # The very least.
        "_ctypes": f"import _ctypes\nfor path in {files}: _ctypes.dlopen(path, {os.RTLD_NOW})",
    }

    ms = take_turns({name: partial(printed, python, body) for name, body in loads.items()}, rounds)
    for bare in "ctypes", "_ctypes":
        print(
            f"The bare calls through `{bare}` take "
            f"{statistics.median(each[bare] for each in ms):.1f} ms."
        )
    print("\n| Measure | Ours | NVIDIA's | Ratio |\n|---|---|---|---|")
    for bare in "ctypes", "_ctypes":
        theirs = above(ms, "theirs", bare)
        row(
            f"Import and three loads, above the bare `{bare}` calls",
            above(ms, "ours", bare),
            theirs,
        )
        row("The same through the stand-in", above(ms, "stand-in", bare), theirs)

    def compare(
        measure: str, ours: Callable[[], float], other: Callable[[], float], unit: str = "ms"
    ) -> None:
        both = medians({"ours": ours, "other": other}, rounds if unit == "ms" else min(rounds, 11))
        row(measure, both["ours"], both["other"], unit)

    compare(
        "Import alone",
        partial(printed, python, "import cuda_pathfinder"),
        partial(printed, python, "import cuda.pathfinder"),
    )
    compare(
        "A repeated load, against a `functools.cache` hit",
        partial(
            printed,
            python,
            REPEAT,
            "from cuda_pathfinder import load_nvidia_dynamic_library as load; load('nvvm')",
        ),
        partial(printed, python, REPEAT, "import functools; load = functools.cache(len)"),
        "ns",
    )
    toolkit = real.toolkit(scratch / "cuda-13.0", *real.CU130.values())
    on_path = {"LD_LIBRARY_PATH": str(toolkit / "lib64")}
    compare(
        "System toolkit headers, import included",
        partial(
            printed,
            empty,
            "import cuda_pathfinder as p; assert p.find('cudart', 'headers')",
            **on_path,
        ),
        partial(
            printed,
            empty,
            "import cuda.pathfinder as p; assert p.find_nvidia_header_directory('cudart')",
            **on_path,
        ),
    )
    mb = medians(
        {name: partial(printed, python, body, form=RESIDENT) for name, body in loads.items()},
        min(rounds, 11),
    )
    row(
        "Memory above the bare `_ctypes` calls",
        mb["ours"] - mb["_ctypes"],
        mb["theirs"] - mb["_ctypes"],
        "MB",
    )
    compare(
        "`show --all`, against a process that only imports",
        partial(whole_process, python, "-m", "cuda_pathfinder", "show", "--all"),
        partial(whole_process, python, "-c", "import cuda.pathfinder"),
    )

    enabled = installed(scratch / "enabled")
    whole_process(enabled, "-m", "cuda_pathfinder", "enable")
    pythons = {"enabled": enabled, "plain": empty}
    starts = take_turns({name: partial(site_time, each) for name, each in pythons.items()}, rounds)
    print(
        f"\n`enable` adds {above(starts, 'enabled', 'plain'):.2f} ms to a Python "
        "that never touches CUDA."
    )
    doctor = medians(
        {"": partial(whole_process, python, "-m", "cuda_pathfinder", "doctor")}, min(rounds, 5)
    )
    print(f"`doctor` takes {doctor[''] / 1000:.1f} s on these wheels.")
