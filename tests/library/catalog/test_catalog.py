"""The catalogue against real wheels."""

import shutil

import pytest
from support import files, real
from support.host import PROJECT, write

pytestmark = pytest.mark.real
TOOL = PROJECT / "tools/check_catalog.py"
STANDALONE = {
    12: ("nvidia-nvtx-cu12==12.4.127", "nvidia-nvml-dev-cu12==12.9.79"),
    13: (
        "nvidia-nvtx==13.5.76",
        "nvidia-nvml-dev==13.5.79",
        "nvidia-libnvcomp-cu13==6.0.0.12",
        "nvidia-nvimgcodec-cu13==0.9.0.20",
    ),
}


@pytest.mark.parametrize("major", [12, 13])
def test_the_rows_agree_with_the_wheels(host, major):
    wheels = (real.CU12 if major == 12 else real.CU135).values()
    lines = host.run(TOOL, real.target(*wheels, *real.EXTRAS[major])).stdout.splitlines()
    assert len(lines) > 20
    assert {line.split()[0] for line in lines} == {"agrees"}


@pytest.mark.parametrize("major", STANDALONE)
def test_the_standalone_rows_agree_with_the_wheels(host, major):
    lines = host.run(TOOL, real.target(*STANDALONE[major])).stdout.splitlines()
    assert len(lines) == {12: 3, 13: 6}[major]  # nvtx and nvcomp have a library and headers
    assert {line.split()[0] for line in lines} == {"agrees"}


@pytest.mark.parametrize(
    ("name", "wheel", "file"),
    [
        ("nvcomp", STANDALONE[13][2], "nvidia/libnvcomp/bin/nvcomp64_6.dll"),
        ("nvimgcodec", STANDALONE[13][3], "nvidia/nvimgcodec/nvimgcodec_0.dll"),
    ],
)
def test_the_wheels_for_windows(host, name, wheel, file):
    site = real.target(wheel, platform=("--python-platform", "windows"))
    host.system, host.path = "win32", [str(site)]
    found = host.find(name)
    assert (found.path, found.version) == (str(site / file), wheel.partition("==")[2])


def test_a_disagreement_is_reported(host):
    shutil.copytree(real.target(real.CU135["cudart"]), host.site, copy_function=real.link_or_copy)
    write(
        host.site / "nvidia/cu13/lib/libcudart.so.13",
        files.elf("libcudart.so.14", ["libnvrtc.so.13"]),
    )
    report = host.run(TOOL, host.site, status=1).stdout
    assert "its soname is libcudart.so.14, not libcudart.so.13: it links to nvrtc" in report


@pytest.mark.parametrize(
    ("wheel", "rows"),
    [
        (
            "nvidia-mathdx==25.6.0",
            "headers:cufftdx headers:cublasdx headers:cusolverdx headers:curanddx",
        ),
        ("nvidia-cudss-cu13==1.0.0.35", "headers:cudss"),
        ("nvidia-cublasmp-cu13==0.12.0.5952", "headers:cublasmp"),
        ("nvidia-libnvcomp-cu13==6.0.0.12", "headers:nvcomp"),
        ("nvidia-nvptxcompiler==13.0.88", "static:nvptxcompiler"),
        ("nvidia-cuda-culibos==13.5.76", "static:culibos"),
    ],
)
def test_headers_and_static_libraries_for_builds(host, wheel, rows):
    site = real.target(wheel)
    host.path = [str(site)]
    for kind, name in (row.split(":") for row in rows.split()):
        found = host.find(name, kind)
        assert found.path.startswith(str(site))
        assert found.version == wheel.partition("==")[2]
