"""The readers give the right facts, and meet any damage with FormatError and a bounded read."""

import io
import shutil
import struct
import subprocess

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support import files

from cuda_pathfinder._formats import FormatError, elf, linkable, pe
from cuda_pathfinder._formats.ld_cache import LoaderCache

ELF = files.elf("libx.so.1", ["liba.so.2", "libc.so.6"], runpath="$ORIGIN:/opt")
PE = files.pe(["KERNEL32.dll", "cublasLt64_13.dll"], "NVIDIA CUDA 13.5.79 NVVM Library")
CACHE = files.ld_cache(
    [("libnvrtc.so.12", "/a/libnvrtc.so.12"), ("libnvrtc.so.13", "/b/libnvrtc.so.13")]
)
READERS = {
    "elf": (elf.read, ELF),
    "pe": (pe.read, PE),
    "archive": (linkable.check_archive, files.ARCHIVE),
    "bitcode": (linkable.check_bitcode, files.BITCODE),
    "cache": (lambda file, size: LoaderCache(file.getvalue()).lookup("libnvrtc", "x86_64"), CACHE),
}


class Endless(io.BytesIO):
    """The start of a terabyte, which goes on in zeros."""

    total = 0

    def read(self, count):
        self.total += count
        assert self.total < 1 << 21
        return super().read(count).ljust(count, b"\0")


def test_elf_facts():
    image = elf.read(io.BytesIO(ELF), len(ELF))
    assert (image.arch, image.shared, image.soname) == ("x86_64", True, "libx.so.1")
    assert (image.needed, image.runpath) == (["liba.so.2", "libc.so.6"], ["$ORIGIN", "/opt"])


def test_pe_facts():
    image = pe.read(io.BytesIO(PE), len(PE))
    assert (image.arch, image.shared, image.needed) == (
        "x86_64",
        True,
        ["KERNEL32.dll", "cublasLt64_13.dll"],
    )
    assert image.product == "NVIDIA CUDA 13.5.79 NVVM Library"


@pytest.mark.parametrize("name", ["elf", "pe", "cache"])
def test_every_truncation_is_caught(name):
    read, data = READERS[name]
    for size in range(len(data)):
        with pytest.raises(FormatError):
            read(io.BytesIO(data[:size]), size)


def test_absurd_counts_are_refused_before_they_are_read():
    for read, data, offset in (elf.read, ELF, 56), (pe.read, PE, 70):
        file = Endless(data[:offset] + struct.pack("<H", 0xFFFF) + data[offset + 2 :])
        with pytest.raises(FormatError, match="claims 65535"):
            read(file, 1 << 40)
        assert file.total < 128


@pytest.mark.parametrize("name", READERS)
@seed(20261225)
@settings(max_examples=600, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 800),
            st.sampled_from([b"\xff" * 8, b"\xff\x7f", bytes(4)]) | st.binary(max_size=4),
        )
    )
)
def test_any_damage_ends_in_facts_or_a_format_error(name, edits):
    read, data = READERS[name]
    damaged = bytearray(data)
    for offset, junk in edits:
        damaged[offset % len(data) : offset % len(data) + len(junk)] = junk
    for file, size in (io.BytesIO(damaged), len(damaged)), (Endless(damaged), 1 << 40):
        try:
            read(file, size)
        except FormatError as error:
            assert str(error)


@pytest.mark.parametrize("form", ["old", "compat", "new"])
def test_the_cache_reader_agrees_with_ldconfig(host, form):
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    directories = [
        host.toolkit(version, version, ["nvrtc"]) / "lib64"
        for version in ("12.9.86", "13.0.88", "13.5.79")
    ]
    cache = host.root / "cache"
    subprocess.run(
        [ldconfig, "-X", "-i", "-c", form, "-C", cache, "-f", "/dev/null", *directories],
        check=True,
        capture_output=True,
    )
    listed = subprocess.run(
        [ldconfig, "-p", "-C", cache], check=True, capture_output=True, text=True
    ).stdout
    expected = [
        (line.split()[0], line.split()[-1]) for line in listed.splitlines() if "libnvrtc.so" in line
    ]
    assert len(expected) >= 3
    assert LoaderCache(cache.read_bytes()).lookup("libnvrtc.so", "x86_64") == expected
    assert LoaderCache(cache.read_bytes()).lookup("libnvrtc.so", "aarch64") == []
