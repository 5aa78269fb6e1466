"""Each package's GPU code against each GPU, here or on another machine."""

import pytest
from support import fatbins, files
from support.doctor import gpu, record, wheels
from support.gpus import BLACKWELL, H100, PASCAL, nvml

NEEDED = ("libcuda.so.1", "libc.so.6")


def package(host, binaries, name="fast", version="1.0"):
    """A distribution that no table knows. A binary is given by its GPU code, or by its bytes."""
    host.distribution(name, version)
    paths = [host.write(host.site / name / "__init__.py")]
    for filename, code in binaries.items():
        data = code if isinstance(code, bytes) else fatbins.library(code, needed=NEEDED)
        paths.append(host.write(host.site / name / filename, data))
    record(host.site, name, *paths)


def machine(host, *gpus, version="580.95.05", release=13000):
    gpu(host, version, release, *gpus[0])
    nvml(host, *gpus, version=version)


def explained(host, name="fast"):
    report = host.json("explain", name, status=None)
    return report["ok"], [each["status"] for each in report["kernels"]]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("sm_80 sm_90a", (True, ["cubin"])),
        ("sm_80 compute_80/9.0", (True, ["ptx"])),
        ("sm_80 compute_80/9.2", (False, ["old-driver"])),
        ("sm_80 compute_100", (False, ["none"])),
        (fatbins.elf_with(b"a newer layout, maybe", needed=NEEDED), (True, ["unknown"])),
        (files.elf("_C.so", NEEDED), (True, [])),
    ],
    ids=["cubin", "ptx", "newer ptx", "none", "unknown", "no code"],
)
def test_explain_holds_a_package_against_the_gpu(host, code, expected):
    machine(host, H100, H100)
    package(host, {"_C.so": code})
    assert explained(host) == expected


def test_explain_names_the_build_or_the_driver_that_it_takes(host):
    machine(host, BLACKWELL)
    package(host, {"_C.so": "sm_80 sm_90"})
    text = host.cli("explain", "fast", status=1).stdout
    assert "no code for GeForce RTX 5090 (sm_120)" in text
    assert "a build for sm_120, which CUDA 12.8 to 13.5 can make" in text
    package(host, {"_C.so": "compute_90/9.1"})
    assert "driver 590 or newer" in host.cli("explain", "fast", status=1).stdout


def test_a_file_for_each_family_of_gpus(host):
    machine(host, H100)
    package(host, {"hopper.so": "sm_90a", "blackwell.so": "sm_100a sm_120a"})
    assert "sm_90a, though not in blackwell.so" in host.cli("explain", "fast").stdout


def test_a_bundled_library_of_nvidias_does_not_speak_for_the_package(host):
    machine(host, BLACKWELL)
    package(host, {"_C.so": "sm_90", "libcusparseLt-294d6944.so.0": "compute_80"})
    assert explained(host) == (False, ["none"])


def test_a_file_that_is_cut_short_may_have_held_the_code(host):
    machine(host, H100)
    package(host, {"_C.so": "sm_80", "libmore.so": fatbins.library("sm_90")[:300]})
    assert explained(host) == (True, ["unknown"])


def test_a_binary_whose_kernels_are_in_a_library_beside_it(host):
    machine(host, PASCAL)
    host.write("app/libkernels.so", fatbins.library("sm_75", soname="libkernels.so"))
    binary = host.write("app/app.so", files.elf("app.so", ["libkernels.so"], runpath="$ORIGIN"))
    assert explained(host, binary) == (False, ["none"])
