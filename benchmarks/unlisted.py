"""Real packages that have no row, on faulty machines: how many are rescued, and how many harmed.

A package works if it ends as it does on the healthy machine, has the same CUDA libraries, and has
opened no bad driver. glibc's own log tells what it has loaded, since it may crash on the mock.

Each package runs alone, under `run` and after `enable`, on a healthy machine and on three faulty
ones. The first has NVIDIA's stubs on the loader path, the second has a driver that is older than
the kernel module, and the third has the libraries in a toolkit that the loader does not know.
"""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from support import real
from support.host import PROJECT

from cuda_pathfinder._catalog import find_library_row

CUDA_11 = "nvidia-cuda-runtime-cu11==11.8.89 nvidia-cublas-cu11==11.11.3.6"
NVJPEG = "nvidia-nvjpeg-cu12==12.4.0.76 nvidia-cuda-runtime-cu12==12.9.79"
# What to install, and a program that reaches for the GPU. After a `+` come the wheels that stand
# for a system's toolkit, and so are on the healthy machine's loader path.
PACKAGES = {
    "astra-toolbox==2.5.0": "import astra; print(astra.use_cuda())",
    "catboost==1.2.10": "import catboost.utils as u; print(u.get_gpu_device_count())",
    "cvcuda-cu12==0.19.0 numpy": "import cvcuda; cvcuda.Stream()",
    "drjit==1.5.0": "import drjit as d; print(d.has_backend(d.JitBackend.CUDA))",
    "faiss-gpu-cu12==1.14.1.post1": "import faiss; print(faiss.get_num_gpus())",
    f"gpt4all==2.8.2 + {CUDA_11}": "import gpt4all; gpt4all.GPT4All.list_gpus()",
    "halide==21.0.0": """import halide as h
f, x = h.Func(), h.Var(); f[x] = x
f.gpu_tile(x, h.Var(), 8).realize([8], h.get_host_target().with_feature(h.TargetFeature.CUDA))""",
    "kvikio-cu12==26.10.0": "import kvikio.cufile_driver as d; print(d.libcufile_version())",
    "mitsuba==3.9.1": "import mitsuba; mitsuba.set_variant('cuda_ad_rgb')",
    "mlx[cuda12]==0.32.5": "import mlx.core as x; print(x.cuda.is_available())",
    "nvidia-dali-cuda120==2.4.0": """import nvidia.dali.backend as b
print(b.GetNvjpegVersion(), b.GetCudaVersion())""",
    "nvidia-ml-py==13.620.70": "import pynvml; pynvml.nvmlInit()",
    "nvidia-nvcomp-cu12==6.0.0.12": "from nvidia import nvcomp; nvcomp.Codec(algorithm='LZ4')",
    f"nvidia-nvimgcodec-cu12==0.9.0.20 + {NVJPEG}": """from nvidia import nvimgcodec
nvimgcodec.Decoder()""",
    "openmm==8.6.1 openmm-cuda-12==8.6.1": """import openmm
openmm.Platform.getPlatformByName('CUDA')""",
    "pennylane-lightning-gpu==0.45.0": "import pennylane as q; q.device('lightning.gpu', wires=1)",
    "pycolmap-cuda12==4.2.1": "import pycolmap; print(pycolmap.get_num_cuda_devices())",
    "rmm-cu12==26.10.0": "import rmm; rmm.DeviceBuffer(size=8)",
    "slangpy==0.43.1": "import slangpy as s; s.Device(s.DeviceType.cuda)",
    "spconv-cu124==2.3.8": "from cumm import tensorview as t; t.zeros([1], device=0)",
    "taichi==1.7.4": "import taichi; print(taichi._lib.core.with_cuda())",
    "tinygrad==0.14.0": "from tinygrad.runtime.autogen import cuda; print(cuda.cuInit(0))",
    "warp-lang==1.20.1": "import warp; warp.init()",
    "xgboost==3.2.0": """import numpy, xgboost as x
x.train({'device': 'cuda'}, x.DMatrix(numpy.eye(2), label=[0, 1]), 1)""",
}
# Each with the directory that comes first on the loader path.
FAULTS = {"A stub": "bad/stubs", "An old driver": "bad/old", "Libraries out of sight": ""}
WAYS = ("alone", "run", "enable")
# The machine has only the mock driver and its kernel module, and none of this host's toolkits.
ENTER = """for place in /usr/local/cuda*/ /sys/module; do mount -t tmpfs none "$place"; done
mkdir /sys/module/nvidia; echo 580.95.05 > /sys/module/nvidia/version; exec env "$@" """
PROGRAM = "try:\n    exec({!r})\nexcept Exception as error:\n    print(type(error).__name__)"


class Ending(NamedTuple):
    outcome: str  # its status, and the last word that it has printed
    files: frozenset[str]
    loader_path: str

    def list_libraries(self) -> set[str]:
        rows = (find_library_row(os.path.basename(file), windows=False) for file in self.files)
        return {row.name for row in rows if row}

    def describe_change(self, alone: "Ending") -> str:
        """Return how it differs from the same program without us, on a healthy machine."""
        added = {os.path.basename(file).partition(".")[0] for file in self.files - alone.files}
        if (self.outcome, self.loader_path) != (alone.outcome, alone.loader_path):
            return "HARMED"
        if added - {"_ctypes", "libffi"}:
            return "HARMED"
        return "maps `_ctypes`" if added else "same"

    def works_like(self, healthy: "Ending") -> bool:
        has_a_bad_driver = any("/bad/" in file for file in self.files)
        is_whole = self.list_libraries() >= healthy.list_libraries()
        return self.outcome == healthy.outcome and is_whole and not has_a_bad_driver


def make_drivers(scratch: Path) -> None:
    """Make `good`, `bad/old` and `bad/stubs`. The mocks have every symbol of NVIDIA's stub."""
    prefix = real.conda("--no-deps", "cuda-driver-dev_linux-64=12.9.79", "cuda-nvml-dev=12.9.79")
    stubs = shutil.copytree(prefix / "targets/x86_64-linux/lib/stubs", scratch / "bad/stubs")
    for stem in "libcuda.so", "libnvidia-ml.so":
        shutil.copy(stubs / stem, stubs / f"{stem}.1")  # as many people add it
        names = real.call("nm", "-Dj", "--defined-only", stubs / stem).split()
        rest = [f"__attribute__((weak)) int {name}() {{ return 801; }}" for name in names]
        (scratch / "rest.c").write_text("\n".join(rest))
        for directory, version in ("good", "580.95.05"), ("bad/old", "535.54.03"):
            file = scratch / directory / f"{stem}.{version}"
            file.parent.mkdir(exist_ok=True)
            sources = PROJECT / "tests/support/driver.c", scratch / "rest.c"
            real.call("gcc", "-shared", "-fPIC", f"-Wl,-soname,{stem}.1", *sources, "-o", file)
            for link in stem, f"{stem}.1":
                file.with_name(link).symlink_to(file.name)


def start(prefix: Path, program: str, way: str, path: list[Path], **variables: object) -> Ending:
    """Run a program alone, under `run` or after `enable`, with a loader path."""
    python, log = prefix / "bin/python", prefix / "log"
    real.call(python, "-m", "cuda_pathfinder", "enable" if way == "enable" else "disable", cwd="/")
    variables |= {"LD_LIBRARY_PATH": ":".join(map(str, path)), "TMPDIR": prefix, "HOME": prefix}
    variables |= {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": log}
    command = [str(python), *["-m", "cuda_pathfinder", "run"] * (way == "run")]
    command += ["-uc", PROGRAM.format(program)]
    settings = [f"{name}={value}" for name, value in variables.items()]
    process = subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", ENTER, "sh", *settings, *command],
        env={"PATH": os.defpath}, cwd=prefix, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
    )  # fmt: skip
    words = process.communicate(timeout=600)[0].decode().split()
    lines = Path(f"{log}.{process.pid}").read_text().splitlines()
    own = "\n".join(line for line in lines if line.split()[:1] == [f"{process.pid}:"])
    *earlier, text = own.split("transferring control")  # the last exec is the program's
    files = frozenset(map(os.path.realpath, re.findall(r"calling init: (/\S+)", text)))
    loader_path = re.findall(r"search path=(\S+)\s+\(LD_LIBRARY_PATH", earlier[-1])
    return Ending(f"{process.returncode} {words[-1:]}", files, "".join(loader_path[-1:]))


def hide_libraries(prefix: Path) -> Path:
    """Move the toolkit's libraries out of their wheels, to where only a module's variable leads."""
    directory = prefix / "toolkit/lib64"
    directory.mkdir(parents=True)
    for file in list(real.site_of(prefix).glob("nvidia/*/lib/lib*.so*")):
        row = find_library_row(file.name, windows=False)
        if row and row.package.toolkit:
            file.rename(directory / file.name)
    return directory.parent


def survey(scratch: Path, requirements: str, program: str, counts: Counter[str]) -> list[str]:
    """Return one package's cells of the table, and add to the counts."""
    prefix = real.new_venv(scratch / "venv", PROJECT, *requirements.replace("+", "").split())
    good = [scratch / "good"]
    seen = good + (list(real.site_of(prefix).glob("nvidia/*/lib")) if "+" in requirements else [])
    start(prefix, program, "alone", seen)  # some fill a cache at their first start
    healthy = start(prefix, program, "alone", seen)
    # The log of a program such as drjit lacks a line now and then, even when it runs alone.
    repeats = [start(prefix, program, "alone", seen).files for _ in range(2)]
    usual = healthy._replace(files=healthy.files.union(*repeats))
    changes = {start(prefix, program, way, seen).describe_change(usual) for way in WAYS[1:]}
    cells = [min(changes)]  # the worst sorts first
    for first in FAULTS.values():
        path = [scratch / first, *seen] if first else good
        variables = {} if first else {"EBROOTCUDA": hide_libraries(prefix)}
        ways = [
            way
            for way in WAYS
            if start(prefix, program, way, path, **variables).works_like(healthy)
        ]
        if "alone" in ways:
            cells.append("no effect" if len(ways) == len(WAYS) else "HARMED")
        else:
            counts.update(["faulty", *ways])
            cells.append(", ".join(ways) or "MISSED")
    shutil.rmtree(prefix)
    counts["harmed"] += cells.count("HARMED")
    return cells


def report(scratch: Path, rounds: int) -> None:
    make_drivers(scratch)
    print(f"| Package | Healthy | {' | '.join(FAULTS)} |\n|---|---|---|---|---|")
    counts = Counter[str]()
    for requirements, program in PACKAGES.items():
        cells = survey(scratch, requirements, program, counts)
        print(f"| {requirements.split()[0].replace('==', ' ')} | {' | '.join(cells)} |", flush=True)
    print(
        f"\nOf {counts['faulty']} set-ups that fail alone, `run` rescues {counts['run']} and "
        f"`enable` {counts['enable']}. Of the others, {counts['harmed']} are harmed."
    )
