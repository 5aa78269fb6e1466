"""What finding and loading cost, beside NVIDIA's package.

Each call is the first in a fresh process, with the import included and every check on. The
environment has the CUDA 13.5 wheels. CI does not check these times, but
tests/library/load/test_cost.py limits the imports and the calls to the file system.
"""

import os
from functools import partial
from pathlib import Path

from support import real
from timing import Sampler, above, installed, median, medians, printed, take_turns, whole_process

WHEELS = (*real.CU135.values(), "nvidia-cuda-nvcc==13.5.37")
CROWD = 3000  # distributions in the large environment
FEW_ROUNDS = 11  # for what hardly varies

THREE = 'for name in "nvrtc", "nvJitLink", "nvvm": '
OURS = f"import cuda_pathfinder as p\n{THREE}p.load_nvidia_dynamic_library(name)"
THEIRS = f"import cuda.pathfinder as p\n{THREE}p.load_nvidia_dynamic_lib(name)"
STAND_IN = f"import cuda_pathfinder\ncuda_pathfinder.activate()\n{THEIRS}"

THEIR_MISS = "try: p.load_nvidia_dynamic_lib('cudnn')\nexcept p.DynamicLibNotFoundError: pass"
# Each measure, with our call and NVIDIA's. The module is imported as `p`.
CALLS = {
    "A miss, by `load_optional`": ("assert p.load_optional('cudnn') is None", THEIR_MISS),
    "A miss, caught": ("try: p.load('cudnn')\nexcept p.NotFoundError: pass", THEIR_MISS),
    "A miss, through the stand-in": (
        f"p.activate()\nimport cuda.pathfinder as p\n{THEIR_MISS}",
        THEIR_MISS,
    ),
    "Headers": ("p.find('cudart', 'headers')", "assert p.find_nvidia_header_directory('cudart')"),
    "A program": ("p.find('nvcc', 'binary')", "assert p.find_nvidia_binary_utility('nvcc')"),
    "A static library": ("p.find('cudadevrt', 'static')", "p.find_static_lib('cudadevrt')"),
    "Bitcode": ("p.find('device', 'bitcode')", "p.find_bitcode_lib('device')"),
}

RESIDENT = """
{setup}
{body}
print(int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6)
"""
REPEAT = "for _ in range(1_000_000): load('nvvm')"
OUR_LOAD = "from cuda_pathfinder import load_nvidia_dynamic_library as load; load('nvvm')"
CACHE_HIT = "import functools; load = functools.cache(len)"


def print_heading(title: str) -> None:
    print(f"\n| {title} | Ours | NVIDIA's | Ratio |\n|---|---|---|---|")


def print_row(measure: str, ours: float, other: float, unit: str = "ms") -> None:
    ratio = f"1/{other / ours:.1f}" if 0 < ours < other / 2 else f"{ours / other:.2f}"
    print(f"| {measure} | {ours:.1f} {unit} | {other:.1f} {unit} | {ratio} |", flush=True)


def compare(measure: str, ours: Sampler, other: Sampler, rounds: int, unit: str = "ms") -> None:
    both = medians({"ours": ours, "other": other}, rounds)
    print_row(measure, both["ours"], both["other"], unit)


def list_loads(python: Path) -> dict[str, str]:
    """Return the programs that load three libraries. `bare` is the least that Python can do."""
    lib = real.site_of(python.parents[1]) / "nvidia/cu13/lib"
    files = [str(lib / name) for name in ("libnvrtc.so.13", "libnvJitLink.so.13", "libnvvm.so.4")]
    bare = f"import _ctypes\nfor path in {files}: _ctypes.dlopen(path, {os.RTLD_NOW})"
    return {"ours": OURS, "stand-in": STAND_IN, "theirs": THEIRS, "bare": bare}


def time_first_calls(python: Path, rounds: int) -> None:
    """Print the cost of each call when it is the first in a process, with the import included."""
    for measure, (our_call, their_call) in CALLS.items():
        ours = partial(printed, python, f"import cuda_pathfinder as p\n{our_call}")
        theirs = partial(printed, python, f"import cuda.pathfinder as p\n{their_call}")
        compare(measure, ours, theirs, rounds)
    timers = {name: partial(printed, python, body) for name, body in list_loads(python).items()}
    times = take_turns(timers, rounds)
    their_time = above(times, "theirs", "bare")
    measure = f"Three loads, above the {median(times, 'bare'):.0f} ms of bare `dlopen`"
    print_row(measure, above(times, "ours", "bare"), their_time)
    print_row("The same through the stand-in", above(times, "stand-in", "bare"), their_time)


def measure_the_rest(python: Path, scratch: Path, rounds: int) -> None:
    loads, few_rounds = list_loads(python), min(rounds, FEW_ROUNDS)
    gauges = {name: partial(printed, python, body, form=RESIDENT) for name, body in loads.items()}
    sizes = take_turns(gauges, few_rounds)
    ours, theirs = above(sizes, "ours", "bare"), above(sizes, "theirs", "bare")
    print_row("Memory of three loads, above bare `dlopen`", ours, theirs, "MB")
    compare(
        "Import alone",
        partial(printed, python, "import cuda_pathfinder"),
        partial(printed, python, "import cuda.pathfinder"),
        few_rounds,
    )
    compare(
        "A repeated load, against a `functools.cache` hit",
        partial(printed, python, REPEAT, OUR_LOAD),
        partial(printed, python, REPEAT, CACHE_HIT),
        few_rounds,
        "ns",
    )
    no_wheels = installed(scratch / "empty")
    lib64 = str(real.toolkit(scratch / "cuda-13.0", *real.CU130.values()) / "lib64")
    our_call, their_call = CALLS["Headers"]
    compare(
        "Headers of a system toolkit",
        partial(
            printed, no_wheels, f"import cuda_pathfinder as p\n{our_call}", LD_LIBRARY_PATH=lib64
        ),
        partial(
            printed, no_wheels, f"import cuda.pathfinder as p\n{their_call}", LD_LIBRARY_PATH=lib64
        ),
        few_rounds,
    )
    compare(
        "`show --all`, against a process that only imports",
        partial(whole_process, python, "-m", "cuda_pathfinder", "show", "--all"),
        partial(whole_process, python, "-c", "import cuda.pathfinder"),
        few_rounds,
    )


def add_distributions(python: Path, count: int) -> None:
    site = real.site_of(python.parents[1])
    for number in range(count):
        (site / f"package{number}").mkdir()
        info = site / f"package{number}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: package{number}\nVersion: 1.0\n")


def report(scratch: Path, rounds: int) -> None:
    python = installed(scratch / "wheels", *WHEELS)
    print_heading("A small environment")
    time_first_calls(python, rounds)
    measure_the_rest(python, scratch, rounds)
    add_distributions(python, CROWD)
    print_heading(f"With {CROWD:,} more distributions")
    time_first_calls(python, rounds)
