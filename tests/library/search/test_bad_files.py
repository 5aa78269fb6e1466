"""No file that could have been checked kills the interpreter, or hides a good copy.

The loader here is the real one.
"""

import os

import pytest
from support import files
from support.host import write

from cuda_pathfinder import LoadError

SONAME = "libnvvm.so.4"
WHOLE = files.elf(SONAME, text=bytes(20000))


def needs_a_truncated_library(path):
    write(path, files.elf(SONAME, ["libhelper.so.1"], runpath="$ORIGIN"))
    write(path.with_name("libhelper.so.1"), files.elf("libhelper.so.1", text=bytes(20000))[:4096])


FAULTS = {
    "truncated": lambda path: write(path, WHOLE[:4096]),
    "empty": write,
    "a text file": lambda path: write(path, "version https://git-lfs.github.com/spec/v1\n"),
    "another architecture": lambda path: write(path, files.elf(SONAME, arch="aarch64")),
    "32-bit": lambda path: write(path, WHOLE[:4] + b"\x01" + WHOLE[5:]),
    "a dangling link": lambda path: path.symlink_to("gone"),
    "a looping link": lambda path: path.symlink_to(path.name),
    "a directory": lambda path: path.mkdir(),
    "a FIFO": os.mkfifo,
    "unreadable": lambda path: write(path, WHOLE).chmod(0),
    "needs libgone.so.1": lambda path: write(path, files.elf(SONAME, ["libgone.so.1"])),
    "libhelper.so.1 is truncated": needs_a_truncated_library,
    "a link stub": lambda path: write(
        path, files.elf(SONAME, text=b"You are running using the stub version of nvvm")
    ),
    "undefined symbol: nowhere": lambda path: write(path, files.elf(SONAME, imports=["nowhere"])),
}


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "CUDA_HOME"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_copy_is_named_when_alone_and_passed_over_when_not(host, fault, variable):
    (host.root / "bad/lib64").mkdir(parents=True)
    FAULTS[fault](host.root / "bad/lib64" / SONAME)
    host.set(**{variable: host.root / "bad/lib64"})
    good = host.library("good/nvvm/lib64", SONAME, "4.0.0")
    lines = host.code(
        f"""
        import os
        try:
            cp.load("nvvm")
        except cp.LoadError as error:
            print(str(error).splitlines()[0])
        os.environ["CUDA_PATH"] = {str(host.root / "good")!r}
        print(cp.load("nvvm").path)
        print([step.reason for step in cp.explain("nvvm").steps if step.verdict == "rejected"])
        """,
        unprivileged=True,
    ).splitlines()
    assert lines[0].startswith(f"nvvm is installed but broken: {host.root}/bad/lib64/{SONAME}")
    assert fault in lines[0]
    assert lines[1] == str(good)
    assert fault in lines[2]


@pytest.mark.parametrize("directory", ["usr/local/cuda/lib64/stubs", "anywhere"])
def test_the_drivers_stub_is_passed_over_wherever_it_lies(host, directory):
    host.set(LD_LIBRARY_PATH=host.write(f"{directory}/libcuda.so.1", files.stub_driver()).parent)
    with pytest.raises(LoadError, match="a link stub"):
        host.load("cuda")
    real = host.driver()
    assert host.load("cuda").path == str(real)
    assert host.loader.opened == [str(real)]


def test_nvmls_stub_is_known_by_its_text(host):
    host.library(
        "usr/lib",
        "libnvidia-ml.so.1",
        "580.95.05",
        text=b"libnvidia-ml.so in GDK package is a stub library",
    )
    with pytest.raises(LoadError, match="a link stub"):
        host.load("nvml")


@pytest.mark.parametrize(
    ("name", "kind", "file", "data", "reason"),
    [
        ("cudadevrt", "static", "lib64/libcudadevrt.a", files.ARCHIVE[:-2], "truncated"),
        ("device", "bitcode", "nvvm/libdevice/libdevice.10.bc", files.BITCODE[:-2], "truncated"),
        ("device", "bitcode", "nvvm/libdevice/libdevice.10.bc", b"<html>", "a text file"),
        ("cudart", "headers", "include/cuda_runtime.h", b"", "empty"),
        ("nvcc", "binary", "bin/nvcc", files.elf("", arch="aarch64"), "another architecture"),
    ],
)
def test_the_other_kinds_are_checked_too(host, name, kind, file, data, reason):
    host.set(CUDA_HOME=host.toolkit("home", "13.0.88"))
    host.write(f"home/{file}", data)
    with pytest.raises(LoadError, match=reason):
        host.find(name, kind)
    good = host.toolkit("usr/local/cuda", "13.0.88")
    assert host.find(name, kind).path.startswith(str(good))


def test_a_program_that_is_not_executable_needs_no_reinstall(host):
    ptxas = host.wheels("13.0.88", ["nvcc"]) / "nvidia/cu13/bin/ptxas"
    ptxas.chmod(0o644)
    with pytest.raises(LoadError, match="permission to be executed"):
        host.find("ptxas", "binary")
    assert host.remedy("ptxas", "binary") == f"To repair it: chmod +x {ptxas}"


@pytest.mark.parametrize(
    "data", [b"", b"garbage", files.ld_cache([("libnvrtc.so.13", "/x/libnvrtc.so.13")])[:60]]
)
def test_a_damaged_loader_cache_is_a_step(host, data):
    cache = host.write("etc/ld.so.cache", data)
    host.wheels("13.0.88")
    assert host.verdicts("nvrtc")[str(cache)].startswith("skipped: the cache is ")
    assert host.find("nvrtc").found_via == "site-packages"


@pytest.mark.parametrize(
    "data",
    [b"", b'{"cuda": {"version": 13}', b"\xff" * 99, b'{"cuda": {"version": "' + b"9" * 9999],
)
def test_a_damaged_version_file_is_no_evidence(host, data):
    host.set(CUDA_HOME=host.toolkit("home", "12.9.86"))
    host.write("home/version.json", data)
    assert host.find("nvvm").cuda_version == (12, 9)


def test_an_unreadable_directory_is_a_step(host):
    host.set(CUDA_HOME=host.toolkit("home", "13.0.88"))
    host.toolkit("usr/local/cuda", "13.0.88")
    (host.root / "home/lib64").chmod(0)
    report = host.cli("explain", "nvrtc", unprivileged=True).stdout
    assert "usr/local/cuda/lib64/libnvrtc.so.13" in report.splitlines()[0]
    assert "unreadable: Permission denied" in report


def test_the_last_resort_finds_what_we_could_not_predict_and_opens_nothing_that_was_rejected(host):
    hidden = host.library("hidden", "libnvjpeg.so.13", "13.0.1")
    host.loader.open_by_name = lambda name: (
        name == hidden.name and bool(host.loader.open(str(hidden)))
    )
    bad = host.write("usr/lib/libnvjpeg.so.13")
    with pytest.raises(LoadError):
        host.load("nvjpeg")
    assert host.loader.opened == []
    bad.unlink()
    library = host.load("nvjpeg")
    assert (library.found_via, library.detail, library.version) == (
        "system-loader",
        "loaded by name",
        "13.0.1",
    )
