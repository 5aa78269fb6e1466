"""Real compiles and links on clean, mixed and broken machines."""

import json
import os
import re

import pytest
from support import cases, real
from support.host import PROJECT

pytestmark = pytest.mark.real
CASES = [
    pytest.param(case, id=name, marks=[pytest.mark.system] * case.system)
    for name, case in cases.CASES.items()
]


@pytest.mark.parametrize("case", CASES)
def test_the_set_works_whichever_library_is_asked_for_first(host, case):
    expected = case(host)
    names = ["nvrtc", "nvJitLink", "nvvm", *case.also]
    for first in range(len(names)):
        done = host.run(
            PROJECT / "tests/support/work.py", "ours", case.arch, *names[first:], *names[:first]
        )
        used = {name: os.path.realpath(path) for name, path in json.loads(done.stdout).items()}
        assert used.keys() == expected.keys()
        assert {
            name: path for name, path in used.items() if not re.search(expected[name], path)
        } == {}


@pytest.mark.parametrize("names", [("nvrtc", "nvJitLink"), ("nvJitLink", "nvrtc")])
def test_a_linker_that_is_too_old_warns_once_and_strict_raises_before_the_load(host, names):
    cases.use_venv(host, real.CU135["nvrtc"], real.CU130["nvJitLink"])
    done = host.run(
        "-Walways", "-c", f"import cuda_pathfinder as cp; [cp.load(name) for name in {names} * 2]"
    )
    assert done.stderr.count("CompatibilityWarning") == 1
    assert "Install the package nvidia-nvjitlink for CUDA 13.5" in done.stderr

    host.set(CUDA_PATHFINDER_POLICY="strict")
    assert host.code(f"""
        cp.load({names[0]!r})
        try:
            cp.load({names[1]!r})
        except cp.IncompatibleError:
            print("lib{names[1]}.so" in open("/proc/self/maps").read())
    """) == "False"  # fmt: skip


def test_results_carry_the_versions_of_the_wheels(host):
    cases.both_with_bindings_12(host)
    assert host.code("""
        for found in cp.find("nvvm"), cp.find("nvrtc", cuda=13), cp.find("cudart", "headers"):
            print(found.version, found.cuda_version, found.found_via)
    """).splitlines() == [
        "12.9.86 (12, 9) site-packages", "13.5.79 (13, 5) site-packages",
        "12.9.79 (12, 9) site-packages"
    ]  # fmt: skip
    assert host.cli("show").stdout.startswith("CUDA 12: cuda-bindings 12.9.11 is installed\n")
