"""Report where the tables in `_catalog/releases.py` differ from the newest real packages.

    python tools/check_releases.py

It asks pip for versions and uv for requirements, and downloads no wheel. Two facts are only inside
wheels: torch's builds, and the GPUs that nvrtc knows. To compare those too, first install the
newest `torch` and `nvidia-cuda-nvrtc` beside this package. The names of GPU models and the download
sizes are not compared. Once the tables agree, set their LAST_CHECKED.
"""

from __future__ import annotations

import ast
import ctypes
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import cuda_pathfinder
from cuda_pathfinder._catalog import releases
from cuda_pathfinder._catalog.packages import MAJORS, NVRTC
from cuda_pathfinder._gpu.fit import can_target
from cuda_pathfinder._tool.fix.torch_builds import COMPANIONS, TORCH_BUILDS, specify_companion
from cuda_pathfinder._versions import Version, format_version, parse_version

PLATFORMS = "linux", "manylinux1", "manylinux2014", *(f"manylinux_2_{n}" for n in range(17, 40))


def list_versions(name: str, python: int = 12) -> list[Version]:
    """Return the final releases of a package that Python 3.x can install on x86-64 Linux."""
    command = [sys.executable, "-m", "pip", "index", "versions", "--json", name]
    command += ["--python-version", f"3.{python}"]
    command += [f"--platform={platform}_x86_64" for platform in PLATFORMS]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and "No matching distribution" not in done.stderr:
        raise SystemExit(done.stderr)
    return sorted(map(parse_version, json.loads(done.stdout or "{}").get("versions", ())))


def compare_cuda() -> Iterator[str]:
    """Yield the releases of CUDA and the driver branch that the tables lack."""
    names = [NVRTC.pip_name(major) for major in MAJORS]
    published = {version[:2] for name in names for version in list_versions(name)}
    if not published:
        raise SystemExit("pip finds no nvrtc, so its index cannot be reached")
    for release in sorted(published.difference(releases.RELEASES)):
        if release > releases.RELEASES[0]:
            yield f"RELEASES lacks CUDA {format_version(release)}"
    # NVML's bindings are numbered by the CUDA major and the driver's branch.
    branch = max(version[1] for version in list_versions("nvidia-ml-py"))
    if branch > max(releases.DRIVER_BRANCHES.values()):
        yield f"DRIVER_BRANCHES lacks driver {branch}"


def compare_products() -> Iterator[str]:
    """Yield each product that has a version past the end of its row."""
    for package, by_major in releases.VERSIONS.items():
        for major, (_, too_new) in by_major.items():
            newest = max(list_versions(package.pip_name(major)), default=())
            if newest >= too_new:
                yield f"VERSIONS lacks {package.pip_name(major)} {format_version(newest)}"


def compare_torch() -> Iterator[str]:
    """Yield each release of torch whose row is missing or wrong, and each missing companion."""
    pythons: dict[Version, list[int]] = {}
    for python in range(8, max(newest for *_, newest in releases.TORCH_RELEASES.values()) + 2):
        for version in list_versions("torch", python):
            pythons.setdefault(version, []).append(python)
    last_patches = {version[:2]: version for version in sorted(pythons) if version >= (2,)}
    for release, version in last_patches.items():
        actual = version[2], min(pythons[version]), max(pythons[version])
        if releases.TORCH_RELEASES.get(release) != actual:
            yield f"TORCH_RELEASES should have {release}: {actual}"
    for name in COMPANIONS:
        published = list_versions(name, python=11)
        for version in last_patches.values():
            wanted = specify_companion(name, version).lstrip(">=")
            if parse_version(wanted) not in published:
                yield f"{name} {wanted}, for torch {format_version(version)}, is not published"


def compare_pypi_torch(versions: Iterable[Version]) -> Iterator[str]:
    """Yield each version of torch whose wheel on PyPI requires another CUDA than the table says."""
    for version in versions:
        command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-annotate"]
        command += ["--python-version", f"3.{releases.TORCH_RELEASES[version[:2]][1]}"]
        command += ["--python-platform", "x86_64-manylinux_2_39"]
        wanted = f"torch=={format_version(version)}"
        done = subprocess.run(command, input=wanted, capture_output=True, text=True)
        if not (runtime := re.search(r"(?m)^nvidia-cuda-runtime(?:-cu\d+)?==(.+)", done.stdout)):
            raise SystemExit(f"uv finds no CUDA runtime for {wanted}\n{done.stderr}")
        actual = parse_version(runtime[1])[:2]
        listed = [cuda for last, cuda in releases.CUDA_OF_PYPI_TORCH.items() if version[:2] <= last]
        if listed[:1] != [actual]:
            yield f"CUDA_OF_PYPI_TORCH should give {actual} for {wanted}"


def compare_torch_builds(source: str) -> Iterator[str]:
    """Yield each build that the source of torch.cuda lists, and that we lack or have otherwise."""
    if not (table := re.search(r"(?ms)^PYTORCH_RELEASES_CODE_CC\b[^=]*= (\{.*?^\})", source)):
        yield "torch.cuda no longer has PYTORCH_RELEASES_CODE_CC"
        return
    ours = {format_version(build.cuda): build for build in TORCH_BUILDS}
    for cuda, by_processor in ast.literal_eval(table[1]).items():
        for processor, cubins in by_processor.items():
            listed = " ".join(map(str, sorted(cubins)))
            if getattr(ours.get(cuda), processor, None) != listed:
                yield f'TORCH_BUILD_ROWS should have "{listed}" for CUDA {cuda} on {processor}'


def compare_gpus(nvrtc: ctypes.CDLL, release: Version) -> Iterator[str]:
    """Yield each GPU that an nvrtc compiles for, and that the row of its release lacks."""
    count = ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    nvrtc.nvrtcGetSupportedArchs(numbers := (ctypes.c_int * count.value)())
    known = frozenset().union(*releases.TARGETS.values())
    for number in numbers:
        if divmod(number, 10) not in known or not can_target(release, divmod(number, 10)):
            yield f"TARGETS lacks sm_{number} for CUDA {format_version(release)}"


def main() -> int:
    print(f"The tables were last checked on {releases.LAST_CHECKED}")
    differences = [*compare_cuda(), *compare_products(), *compare_torch()]
    last_patches = [(*release, row[0]) for release, row in releases.TORCH_RELEASES.items()]
    differences += compare_pypi_torch(last_patches)
    if (torch := find_spec("torch")) and torch.origin:
        source = (Path(torch.origin).parent / "cuda/__init__.py").read_text("utf-8")
        differences += compare_torch_builds(source)
    else:
        print("torch is not installed, so its builds were not compared")
    if nvrtc := cuda_pathfinder.load_optional("nvrtc"):
        differences += compare_gpus(nvrtc.cdll, tuple(nvrtc.cuda_version or ()))
    else:
        print("nvrtc is not installed, so its GPUs were not compared")
    print(*differences or ["They agree with the newest packages"], sep="\n")
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
