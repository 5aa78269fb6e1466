"""`doctor --lock` against `doctor` on what the lock installs, and its time for a large lock.

Real tools write the locks. Each lock is installed, and the two verdicts are compared for each node.
The large lock is made up, with 20 wheels for each package.
"""

import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from support import real
from support.frameworks import JAX, LIBRARIES_12, TORCH_12, TORCH_13
from support.host import Host
from timing import installed, medians, whole_process
from uv import find_uv_bin

NODES = "V100, 535", "T4, 470", "A100, 535", "H100, 580", "B200, 580", "RTX 5090, 595"
NUMBA = "numba-cuda==0.30.4", real.NUMPY
ONNXRUNTIME = "onnxruntime-gpu==1.32.0"
# What each lock is about, the command that writes it, and its requirements.
LOCKS: tuple[tuple[str, str, Sequence[str]], ...] = (
    ("torch 2.5.1", "uv lock", TORCH_12),
    ("torch 2.16.0", "uv pip compile", TORCH_13),
    ("torch 2.16.0, onnxruntime-gpu", "uv export", (*TORCH_13, ONNXRUNTIME)),
    ("torch 2.5.1, CuPy for 12", "pip freeze", ("torch==2.5.1", "cupy-cuda12x==14.2.0")),
    ("torch 2.16.0, CuPy for 12", "uv lock", (*TORCH_13, "cupy-cuda12x==14.2.0")),
    ("torch 2.5.1, onnxruntime-gpu for 13", "uv pip compile", (*TORCH_12, ONNXRUNTIME)),
    ("JAX for 12", "uv export", (*JAX, *LIBRARIES_12)),
    ("JAX for the CPU", "uv lock", JAX[:1]),
    ("CuPy for 13", "uv pip compile", ("cupy-cuda13x==14.2.0", *real.CU130.values())),
    ("CuPy for 12 and 13", "pip freeze", ("cupy-cuda12x==14.2.0", "cupy-cuda13x==14.2.0")),
    ("numba-cuda for 12", "poetry lock", (*NUMBA, real.BINDINGS[12], *real.CU12.values())),
    ("An old linker", "pip-compile", (real.CU135["nvrtc"], real.CU130["nvJitLink"])),
    ("Both onnxruntimes", "uv export", ("onnxruntime==1.22.0", "onnxruntime-gpu==1.22.0")),
)
# The findings that a lock's report says it cannot make.
NEED_THE_FILES = "kernels.none", "kernels.old-driver", "needs.", "requirements.absent"
PROJECT = """\
[project]
name = "app"
version = "1"
requires-python = "==3.{minor}.*"
dependencies = {requirements}
[tool.poetry]
package-mode = false
"""
LARGE_LOCK_PACKAGES, WHEELS_PER_PACKAGE = 3000, 20


def lock_and_install(writer: str, requirements: Sequence[str], project: Path) -> Path:
    """Have a real tool write a lock, install that into the project's .venv, and return the lock."""
    project.mkdir(parents=True)
    manifest = PROJECT.format(minor=sys.version_info[1], requirements=json.dumps(requirements))
    (project / "pyproject.toml").write_text(manifest)
    (project / "requirements.in").write_text("\n".join(requirements))
    python, uv = real.new_venv(project / ".venv") / "bin/python", find_uv_bin()
    run = partial(real.call, cwd=project)
    if writer == "uv lock":
        run(uv, "sync", "--inexact")
        return project / "uv.lock"
    if writer == "poetry lock":
        run(
            real.venv("poetry==2.5.1") / "bin/poetry",
            "install",
            env=os.environ | {"VIRTUAL_ENV": str(project / ".venv")},
        )
        return project / "poetry.lock"
    lock = project / ("pylock.toml" if writer == "uv pip compile" else "requirements.txt")
    if writer == "uv pip compile":
        # From the URLs of a pylock.toml, uv would download what its cache has under their names.
        pins = re.findall(
            r'name = "(.+)"\nversion = "(.+)"',
            run(uv, "pip", "compile", "requirements.in", "-o", lock),
        )
        real.uv_pip("--python", python, "--no-deps", *map("==".join, pins))
        return lock
    if writer == "uv export":
        run(uv, "export", "--no-emit-project", "-o", lock)
    elif writer == "pip-compile":
        run(
            real.venv("pip-tools") / "bin/pip-compile",
            "--no-emit-index-url",
            "requirements.in",
            "-o",
            lock,
        )
    else:
        real.uv_pip("--python", python, *requirements)
        lock.write_text(run(real.venv("pip") / "bin/pip", "--python", python, "freeze"))
    real.uv_pip("--python", python, "--no-deps", "-r", lock)
    return lock


def compare(locked: dict[str, Any], truth: dict[str, Any]) -> str:
    """Return how the lock's report for a node relates to that of the installed files."""
    said, found = (
        [check for check in report["checks"] if check["status"] == "problem"]
        for report in (locked, truth)
    )
    failing, cleared = (
        {
            package["name"]
            for package in report["packages"]
            if (package["status"] == "problem") == fails
        }
        for report, fails in ((locked, True), (truth, False))
    )
    if bool(said) == bool(found) and not failing & cleared:
        return "agree"
    kinds = [check["kind"] for check in found]
    print(f"the lock gave {locked['nodes']}, and the files gave {kinds}", file=sys.stderr)
    is_unknown = not said and all(kind.startswith(NEED_THE_FILES) for kind in kinds)
    return "unknown" if is_unknown else "contradict"


def report(scratch: Path, rounds: int) -> None:
    """Print the table, and exit with 1 if a lock's verdict contradicts the installed files."""
    print("| Lock | Written by | Nodes that fail | Agree | Only the files tell | Contradict |")
    print("|---|---|---|---|---|---|")
    contradictions = 0
    for title, writer, requirements in LOCKS:
        host = Host(scratch / "host")  # which keeps this machine's own CUDA out
        lock = lock_and_install(writer, requirements, host.root)
        host.python = host.root / ".venv/bin/python"
        counts: Counter[str] = Counter()
        for node in NODES:
            truth = host.json("doctor", "--gpu", node, status=None)
            locked = host.json("doctor", "--gpu", node, "--lock", lock, status=None)
            counts.update([compare(locked, truth), truth["nodes"][0]["status"]])
        shutil.rmtree(host.root)
        figures = [str(counts[key]) for key in ("problem", "agree", "unknown", "contradict")]
        print(f"| {title} | `{writer}` | {' | '.join(figures)} |", flush=True)
        contradictions += counts["contradict"]
    if contradictions:
        sys.exit(1)


def write_large_locks(directory: Path) -> list[Path]:
    """Write a made-up lock of 3,000 packages in each format, laid out as its tool does."""
    names = ["torch", *(f"package-{number}" for number in range(1, LARGE_LOCK_PACKAGES))]
    digest, marker = "0123456789abcdef" * 4, "sys_platform == 'linux'"
    wheel = f"https://files.example/{digest}/a-2.5.1-cp311-cp311-manylinux_2_28_x86_64.whl"
    headings = {
        "uv.lock": 'version = 1\n[[package]]\nname = "app"\nsource = { virtual = "." }\n'
        'dependencies = [{ name = "torch" }]\n',
        "pylock.toml": 'lock-version = "1.0"\n',
        "poetry.lock": '[metadata]\nlock-version = "2.1"\npython-versions = "*"\n',
        "requirements.txt": "",
    }
    texts = {name: [heading] for name, heading in headings.items()}
    for number, name in enumerate(names):
        start = f'name = "{name}"\nversion = "2.5.1"\n'
        needs = [
            f'    {{ name = "{other}", marker = "{marker}" }},\n'
            for other in names[number + 1 : number + 4]
        ]
        texts["uv.lock"] += [
            f'[[package]]\n{start}source = {{ registry = "https://files.example" }}\n',
            f"dependencies = [\n{''.join(needs)}]\nwheels = [\n",
            f'    {{ url = "{wheel}", hash = "sha256:{digest}", size = 1 }},\n'
            * WHEELS_PER_PACKAGE,
            "]\n",
        ]
        texts["pylock.toml"] += [
            f'[[packages]]\n{start}marker = "{marker}"\nwheels = [\n',
            f'    {{ url = "{wheel}", hashes = {{ sha256 = "{digest}" }} }},\n'
            * WHEELS_PER_PACKAGE,
            "]\n",
        ]
        texts["poetry.lock"] += [
            f'[[package]]\n{start}groups = ["main"]\nmarkers = "{marker}"\nfiles = [\n',
            f'    {{file = "a.whl", hash = "sha256:{digest}"}},\n' * WHEELS_PER_PACKAGE,
            "]\n",
        ]
        hashes = f" \\\n    --hash=sha256:{digest}" * WHEELS_PER_PACKAGE
        texts["requirements.txt"].append(f"{name}==2.5.1 ; {marker}{hashes}\n    # via app\n")
    for name, parts in texts.items():
        (directory / name).write_text("".join(parts))
    return [directory / name for name in texts]


def measure_cpu_time(python: Path, *arguments: str) -> float:
    """Return the seconds of CPU time that a process takes."""
    before = os.times()
    whole_process(python, *arguments)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def report_speed(scratch: Path, rounds: int) -> None:
    """Print the CPU time of the whole command for a large lock and two nodes."""
    python, locks = installed(scratch / "env"), write_large_locks(scratch)
    command = "-m", "cuda_pathfinder", "doctor", "--gpu=A100, 535", "--gpu=H100, 580", "--lock"
    samplers = {lock.name: partial(measure_cpu_time, python, *command, str(lock)) for lock in locks}
    seconds = medians(samplers, min(rounds, 5))
    print("| 3,000 packages in | Size | CPU time |\n|---|---|---|")
    for lock in locks:
        size = lock.stat().st_size / 1e6
        print(f"| `{lock.name}` | {size:.0f} MB | {seconds[lock.name]:.2f} s |")
