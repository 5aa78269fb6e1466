"""Real programs on faulty machines: alone, with NVIDIA's package, and under `run`.

The programs and NVIDIA's libraries are real, and the driver is a mock. A program therefore works if
it has got its libraries and the right driver.
"""

from pathlib import Path

from machines import run_on
from support import cases, frameworks, real
from support.host import PROJECT, Host

RUN = "-m", "cuda_pathfinder", "run"
# A framework never calls NVIDIA's package, so this is the most that its user could do with it.
PRELOAD = """
import contextlib, cuda.pathfinder
names = "cuda cudart nvJitLink cublasLt cublas cusparse cusolver cufft curand cupti cudnn"
for name in names.split():
    with contextlib.suppress(RuntimeError):
        cuda.pathfinder.load_nvidia_dynamic_lib(name)
"""
# cuda-core, numba-cuda and CuPy do call it, and cannot do without a finder.
CONSUMER_CASES = {
    cases.stray_nvrtc: 12,
    cases.stray_nvvm: 12,
    cases.both_with_bindings_12: 12,
    cases.target_directory: 13,
}


def outcome(host: Host, *arguments: object) -> str:
    return "fails" if run_on(host, *arguments).returncode else "works"


def report(scratch: Path, rounds: int) -> None:
    print("| Program and machine | Alone | With NVIDIA's | With ours |\n|---|---|---|---|")
    for name, case in frameworks.CASES.items():
        host = Host(scratch / name)
        host.ldconfig()
        program = case(host)
        alone, theirs = outcome(host, "-c", program), outcome(host, "-c", PRELOAD + program)
        ours = outcome(host, *RUN, "-c", program)
        print(f"| {case.title} | {alone} | {theirs} | {ours} |", flush=True)

    script = PROJECT / "tests/support/consumers.py"
    for case, major in CONSUMER_CASES.items():
        host = Host(scratch / case.__name__)
        host.ldconfig()
        case(host, *real.consumers(major))
        theirs, ours = outcome(host, script), outcome(host, *RUN, script)
        print(f"| cuda-core, numba-cuda and CuPy: {case.title} | | {theirs} | {ours} |", flush=True)
