"""Our reader of requirements, against the standard library's."""

from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuda_pathfinder.integrations.metadata import metadata_of

FILES = {
    "folded": (
        "METADATA",
        "Name: app\nRequires-Dist: A_b.c>=1;\n extra == 'gpu'\nrequires-dist: d\n",
    ),
    "windows": ("METADATA", "Name: app\r\nRequires-Dist: a (>=1)\r\n\r\nRequires-Dist: prose\r\n"),
    "licence": (
        "METADATA",
        "License: "
        + "text\n        \n        Requires-Dist: no\n " * 3000
        + "end\nRequires-Dist: a\n",
    ),
    "egg": (
        "requires.txt",
        "a>=1\n\n[gpu]\nb[c]\n[:os_name == 'nt']\nd\n[gpu:os_name == 'nt' or os_name == 'x']\ne\n",
    ),
}


def parse(line):
    requirement = Requirement(line)
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)


@pytest.mark.parametrize(("file", "text"), FILES.values(), ids=FILES)
def test_requirements_are_read_as_importlib_reads_them(host, file, text):
    directory = host.site / ("app-1.0.dist-info" if file == "METADATA" else "app-1.0.egg-info")
    host.write(directory / file, text.encode())
    if file == "requires.txt":
        host.write(directory / "PKG-INFO", "Name: app\n")
    target = host.target()
    ours = metadata_of(target).requirements(target.distributions.by_name["app"])
    theirs = [" ".join(line.split()) for line in metadata.Distribution.at(directory).requires]
    assert [parse(line) for _, line in ours] == list(map(parse, theirs)) != []
