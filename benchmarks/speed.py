"""What finding and loading cost, beside NVIDIA's package."""

import os
from functools import partial
from pathlib import Path

from support import real
from timing import Sampler, above, installed, median, medians, printed, take_turns, whole_process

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
OUR_LOAD = "from cuda_pathfinder import load_nvidia_dynamic_library as load; load('nvvm')"
CACHE_HIT = "import functools; load = functools.cache(len)"
OUR_HEADERS = "import cuda_pathfinder as p; assert p.find('cudart', 'headers')"
THEIR_HEADERS = "import cuda.pathfinder as p; assert p.find_nvidia_header_directory('cudart')"
FEW_ROUNDS = 11  # for what hardly varies


def row(measure: str, ours: float, other: float, unit: str = "ms") -> None:
    ratio = f"1/{other / ours:.1f}" if 0 < ours < other / 2 else f"{ours / other:.2f}"
    print(f"| {measure} | {ours:.1f} {unit} | {other:.1f} {unit} | {ratio} |", flush=True)


def compare(measure: str, ours: Sampler, other: Sampler, rounds: int, unit: str = "ms") -> None:
    both = medians({"ours": ours, "other": other}, rounds)
    row(measure, both["ours"], both["other"], unit)


def overhead(python: Path, rounds: int) -> None:
    """Above the least that Python can do, which is to open files whose paths it knows."""
    lib = real.site_of(python.parents[1]) / "nvidia/cu13/lib"
    files = [str(lib / name) for name in ("libnvrtc.so.13", "libnvJitLink.so.13", "libnvvm.so.4")]
    bare = f"import _ctypes\nfor path in {files}: _ctypes.dlopen(path, {os.RTLD_NOW})"
    loads = {"ours": OURS, "stand-in": STAND_IN, "theirs": THEIRS, "bare": bare}

    timers = {name: partial(printed, python, body) for name, body in loads.items()}
    ms = take_turns(timers, rounds)
    print(f"The bare `_ctypes.dlopen` calls take {median(ms, 'bare'):.1f} ms.\n")
    print("| Measure | Ours | NVIDIA's | Ratio |\n|---|---|---|---|")
    theirs = above(ms, "theirs", "bare")
    row("Import and three loads, above the bare calls", above(ms, "ours", "bare"), theirs)
    row("The same through the stand-in", above(ms, "stand-in", "bare"), theirs)

    gauges = {name: partial(printed, python, body, form=RESIDENT) for name, body in loads.items()}
    mb = take_turns(gauges, min(rounds, FEW_ROUNDS))
    row("Memory above the bare calls", above(mb, "ours", "bare"), above(mb, "theirs", "bare"), "MB")


def report(scratch: Path, rounds: int) -> None:
    python = installed(scratch / "wheels", *real.CU135.values())
    overhead(python, rounds)
    compare(
        "Import alone",
        partial(printed, python, "import cuda_pathfinder"),
        partial(printed, python, "import cuda.pathfinder"),
        rounds,
    )
    compare(
        "A repeated load, against a `functools.cache` hit",
        partial(printed, python, REPEAT, OUR_LOAD),
        partial(printed, python, REPEAT, CACHE_HIT),
        min(rounds, FEW_ROUNDS),
        "ns",
    )
    no_wheels = installed(scratch / "empty")
    lib64 = str(real.toolkit(scratch / "cuda-13.0", *real.CU130.values()) / "lib64")
    compare(
        "System toolkit headers, import included",
        partial(printed, no_wheels, OUR_HEADERS, LD_LIBRARY_PATH=lib64),
        partial(printed, no_wheels, THEIR_HEADERS, LD_LIBRARY_PATH=lib64),
        rounds,
    )
    compare(
        "`show --all`, against a process that only imports",
        partial(whole_process, python, "-m", "cuda_pathfinder", "show", "--all"),
        partial(whole_process, python, "-c", "import cuda.pathfinder"),
        rounds,
    )
