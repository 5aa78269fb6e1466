"""Report where the catalogue disagrees with the installed NVIDIA wheels, and try each library.

    python tools/check_catalog.py [SITE_PACKAGES]

It reads the wheels' own RECORD files, so it does not depend on the search that it checks.
Each library is loaded in a child process, which then makes its call in real_calls.py.

Rows that have no wheel, such as the driver's, come from NVIDIA's package or from a real toolkit. So
do most Windows names. Two reports are faults of the wheels themselves: CUDA 12's compute-sanitizer
is not executable, and CUDA 11's runtime wheel has no static libraries.
"""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from typing import TYPE_CHECKING, cast

from packaging.utils import canonicalize_name

import cuda_pathfinder
from cuda_pathfinder._catalog import Artifact, find_library_row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.packages import MAJORS, major_of_wheel
from cuda_pathfinder._formats import elf
from cuda_pathfinder._versions import is_soname

if TYPE_CHECKING:
    from cuda_pathfinder._types import Kind

TRY = """
import sys, cuda_pathfinder
tools, site, name, major = sys.argv[1:]
sys.path[:0] = tools, site
import real_calls
cuda_pathfinder.configure(order="site-packages")
library = cuda_pathfinder.load(name, cuda=major)
print(library.path, flush=True)
print(real_calls.answer(name, library.cdll) or "")
"""


def file_of(row: Artifact, files: list[str]) -> str | None:
    if row.kind == "library":
        names = [file for file in files if find_library_row(os.path.basename(file), False) is row]
        return max(names, key=lambda file: is_soname(os.path.basename(file)), default=None)
    (name,) = row.file_names(windows=False)
    return next((file for file in files if file.endswith(f"/{name}")), None)


def disagreements(row: Artifact, file: str, major: int, site: str) -> Iterator[str]:
    if row.kind != "library":
        found = cuda_pathfinder.explain(row.name, cast("Kind", row.kind), cuda=major).found
        if not found or not file.startswith(found.path):
            yield f"the search gives {found and found.path}, not {file}"
        return
    with open(file, "rb") as stream:
        image = elf.read(stream, os.path.getsize(file))
    expected = (
        [f"lib{row.file}.so.{row.abi[MAJORS.index(major)]}"]
        if len(row.abi) == len(MAJORS)
        else row.sonames
    )
    if image.soname not in expected and row.name != "nvrtc-builtins":  # whose soname has the minor
        yield f"its soname is {image.soname}, not {' or '.join(expected)}"
    needed = [other for name in image.needed if (other := find_library_row(name, False))]
    yield from (
        f"it links to {other.name}, which the row does not list"
        for other in needed
        if other.name not in row.needs
    )


def links_to_the_driver(file: str) -> bool:
    with open(file, "rb") as stream:
        image = elf.read(stream, os.path.getsize(file))
    return any(
        other.is_part_of_driver for name in image.needed if (other := find_library_row(name, False))
    )


def trial(row: Artifact, file: str, major: int, site: str) -> tuple[list[str], str]:
    """Load a library and call it in a child process. Return the faults and the library's answer."""
    if links_to_the_driver(file) and not cuda_pathfinder.explain("cuda").found:
        return [], ""
    command = [sys.executable, "-c", TRY, os.path.dirname(__file__), site, row.name, str(major)]
    done = subprocess.run(command, capture_output=True, text=True)
    path, _, answer = done.stdout.partition("\n")
    if not (os.path.exists(path) and os.path.samefile(path, file)):
        return [f"it does not load: {done.stdout}{done.stderr}"], ""
    if done.returncode:
        return [f"a call fails with exit status {done.returncode}: {answer}{done.stderr}"], ""
    return [], answer.strip()


def check(row: Artifact, files: list[str], major: int, site: str) -> tuple[list[str], str]:
    """Return the faults of a row, and what its library answers."""
    file = file_of(row, files)
    if file is None:
        return ["the wheel has no such file"], ""
    faults, answer = trial(row, file, major, site) if row.kind == "library" else ([], "")
    return [*disagreements(row, file, major, site), *faults], answer


def major_of(name: str, version: str) -> int | None:
    """Return a wheel's CUDA major. A standalone wheel works with any, but is named for one."""
    packages = [row.package for row in ARTIFACTS if row.package.standalone]
    majors = [major for major in MAJORS for package in packages if package.pip_name(major) == name]
    return max(majors, default=None) or major_of_wheel(name, version)


def main(site: str) -> int:
    sys.path.insert(0, site)
    cuda_pathfinder.configure(order="site-packages")
    count = 0
    for wheel in sorted(metadata.distributions(path=[site]), key=lambda wheel: wheel.name):
        name = canonicalize_name(wheel.name)
        if not (major := major_of(name, wheel.version)):
            continue
        files = [str(wheel.locate_file(file)) for file in wheel.files or ()]
        for row in (row for row in ARTIFACTS if row.package.pip_name(major) == name):
            faults, answer = check(row, files, major, site)
            verdict = "differs" if faults else "agrees"
            label = f"{verdict}  {name} {wheel.version}  {row.kind} {row.name}"
            print(f"{label}  answers {answer}" if answer else label, *faults, sep=": ")
            count += len(faults)
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main(os.path.abspath(sys.argv[1]) if sys.argv[1:] else sysconfig.get_path("purelib")))
