"""Report where the catalogue disagrees with the installed NVIDIA wheels, and try each library.

    python tools/check_catalog.py [SITE_PACKAGES]

It reads the wheels' own RECORD files, so it does not depend on the search that it checks.
"""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata

from packaging.utils import canonicalize_name

import cuda_pathfinder
from cuda_pathfinder._catalog.artifacts import ARTIFACTS, Artifact, library_of
from cuda_pathfinder._catalog.packages import MAJORS, major_of_wheel
from cuda_pathfinder._formats import elf
from cuda_pathfinder._versions import is_soname

LOAD = (
    "import sys, cuda_pathfinder as cp; sys.path[:0] = sys.argv[1:2]; "
    "cp.configure(order='site-packages'); "
    "print(cp.load(sys.argv[2], cuda=sys.argv[3]).path)"
)


def file_of(row: Artifact, files: list[str]) -> str | None:
    if row.kind == "library":
        names = [file for file in files if library_of(os.path.basename(file), False) is row]
        return max(names, key=lambda file: is_soname(os.path.basename(file)), default=None)
    (name,) = row.file_names(windows=False)
    return next((file for file in files if file.endswith(f"/{name}")), None)


def disagreements(row: Artifact, file: str, major: int, site: str) -> Iterator[str]:
    if row.kind != "library":
        found = cuda_pathfinder.explain(row.name, row.kind, cuda=major).found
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
    needed = [other for name in image.needed if (other := library_of(name, False))]
    yield from (
        f"it links to {other.name}, which the row does not list"
        for other in needed
        if other.name not in row.needs
    )
    if not any(other.of_driver for other in needed) or cuda_pathfinder.explain("cuda").found:
        done = subprocess.run(
            [sys.executable, "-c", LOAD, site, row.name, str(major)], capture_output=True, text=True
        )
        if done.returncode or not os.path.samefile(done.stdout.strip(), file):
            yield f"it does not load: {done.stdout}{done.stderr}"


def major_of(name: str, version: str) -> int | None:
    """A standalone wheel speaks for no major, but it is named for one."""
    packages = [row.package for row in ARTIFACTS if row.package.standalone]
    majors = [major for major in MAJORS for each in packages if each.pip_name(major) == name]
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
            file = file_of(row, files)
            faults = (
                list(disagreements(row, file, major, site))
                if file
                else ["the wheel has no such file"]
            )
            print(
                f"{'differs' if faults else 'agrees'}  {name} {wheel.version}  "
                f"{row.kind} {row.name}",
                *faults,
                sep=": ",
            )
            count += len(faults)
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main(os.path.abspath(sys.argv[1]) if sys.argv[1:] else sysconfig.get_path("purelib")))
