"""The catalogue against real wheels."""

import shutil

import pytest
from support import files, real
from support.host import PROJECT, write

pytestmark = pytest.mark.real
TOOL = PROJECT / "tools/check_catalog.py"


@pytest.mark.parametrize("major", [12, 13])
def test_the_rows_agree_with_the_wheels(host, major):
    wheels = (real.CU12 if major == 12 else real.CU135).values()
    lines = host.run(TOOL, real.target(*wheels, *real.EXTRAS[major])).stdout.splitlines()
    assert len(lines) > 20
    assert {line.split()[0] for line in lines} == {"agrees"}


def test_a_disagreement_is_reported(host):
    shutil.copytree(real.target(real.CU135["cudart"]), host.site, copy_function=real.link_or_copy)
    write(
        host.site / "nvidia/cu13/lib/libcudart.so.13",
        files.elf("libcudart.so.14", ["libnvrtc.so.13"]),
    )
    report = host.run(TOOL, host.site, status=1).stdout
    assert "its soname is libcudart.so.14, not libcudart.so.13: it links to nvrtc" in report
