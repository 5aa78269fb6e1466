"""Our prediction of the system loader, against what the real one picks."""

import os
import platform
import shutil

import pytest
from support import files, real
from support.host import write

from cuda_pathfinder._target import Target
from cuda_pathfinder._versions import parse_version
from cuda_pathfinder.integrations.variants import with_environ

SONAME = "libnvjpeg.so.13"
COMPARE = f"""
import ctypes, os, cuda_pathfinder as cp
cp.configure(order="system-loader")
os.environ["LD_LIBRARY_PATH"] = os.environ.get("LATER", os.environ.get("LD_LIBRARY_PATH", ""))
found = cp.explain("nvjpeg").found
print(found and os.path.realpath(found.path))
try:
    ctypes.CDLL("{SONAME}")
except OSError:
    pass
lines = [line for line in open("/proc/self/maps") if "libnvjpeg" in line]
print(lines[0].split(None, 5)[5].strip() if lines else None)
"""


@pytest.fixture
def host(host):
    for directory in ("a", "b", "cwd", "with space", "hw", "hw/glibc-hwcaps/x86-64-v2"):
        host.library(directory, SONAME, "13.0.1")
    host.write(f"arm/{SONAME}", files.elf(SONAME, arch="aarch64"))
    host.write(f"32/{SONAME}", b"\x7fELF\x01" + files.elf(SONAME)[5:])
    (host.root / "link").symlink_to("b")
    return host


def picked(host, output):
    ours, theirs = output.splitlines()
    assert ours == theirs
    return os.path.dirname(ours).removeprefix(f"{host.root}/")


@pytest.mark.parametrize(
    ("value", "directory"),
    [
        ("@a:@b", "a"), ("@b:@a", "b"), ("@a;@b", "a"), ("@gone:@b//", "b"),
        ("@with space:@a", "with space"),
        (":@a", "cwd"), ("@gone:", "cwd"), ("@gone::@a", "cwd"), (".", "cwd"),
        ("../b:@a", "b"), ("@link:@a", "b"),
        ("@arm:@b", "b"), ("@32:@b", "b"), ("@hw:@a", "hw/glibc-hwcaps/x86-64-v2"),
        ("@gone", ""), ("", ""),
    ],
)  # fmt: skip
def test_ld_library_path(host, value, directory):
    host.set(LD_LIBRARY_PATH=value.replace("@", f"{host.root}/"))
    assert picked(host, host.run("-c", COMPARE, cwd=host.root / "cwd").stdout) == directory


LEGACY = ("tls/x86_64", "tls", "haswell", "avx512_1", "x86_64/x86_64", "x86_64")


@pytest.mark.parametrize("first", range(len(LEGACY)), ids=LEGACY)
def test_glibcs_legacy_subdirectories(host, first):
    for name in LEGACY[first:]:
        host.library(f"a/{name}", SONAME, "13.0.1")
    host.set(LD_LIBRARY_PATH=host.root / "a")
    directory = picked(host, host.run("-c", COMPARE, isolated=False).stdout)
    assert (directory != "a") == (parse_version(platform.libc_ver()[1]) < (2, 37))


@pytest.mark.parametrize("token", ["$ORIGIN", "${ORIGIN}"])
def test_origin_in_the_variable_is_the_executables_directory(host, token):
    origin = os.path.dirname(os.path.realpath(host.python))
    value = f"{token}/{os.path.relpath(host.root / 'b', origin)}:{host.root}/a"
    planned = with_environ(Target.current(), {"LD_LIBRARY_PATH": value})
    assert os.path.dirname(planned.loader.find(SONAME, None).path) == str(host.root / "b")
    host.set(LD_LIBRARY_PATH=value)
    assert picked(host, host.run("-c", COMPARE).stdout) == "b"


def test_a_change_of_the_variable_after_start_up_does_nothing(host):
    host.set(LD_LIBRARY_PATH=host.root / "a", LATER=host.root / "b")
    assert picked(host, host.run("-c", COMPARE).stdout) == "a"


def test_a_preloaded_copy_wins(host):
    host.set(LD_LIBRARY_PATH=host.root / "a", LD_PRELOAD=host.root / "b" / SONAME)
    assert picked(host, host.run("-c", COMPARE).stdout) == "b"


@pytest.mark.system
@pytest.mark.parametrize("form", ["old", "compat", "new"])
@pytest.mark.parametrize(("variable", "directory"), [("", "b"), ("a", "a")])
def test_the_real_cache(host, form, variable, directory):
    cache = host.root / "cache"
    real.call(
        "/sbin/ldconfig",
        "-X",
        "-i",
        "-c",
        form,
        "-C",
        cache,
        "-f",
        write(host.root / "conf", f"{host.root}/b\n{host.root}/cwd"),
    )
    host.set(LD_LIBRARY_PATH=variable, PATH="/usr/bin:/bin")
    script = 'mount --bind "$0" /etc/ld.so.cache && exec "$@"'
    command = shutil.which("unshare"), "-rm", "sh", "-c", script, cache, host.python, "-c", COMPARE
    assert (
        picked(host, real.call(*command, env=host.child_environ(isolated=False), cwd=host.root))
        == directory
    )


@pytest.mark.system
@pytest.mark.parametrize("is_first_gone", [False, True])
def test_only_the_first_entry_of_the_cache_is_tried(host, is_first_gone):
    cache, conf = host.root / "cache", write(host.root / "conf", f"{host.root}/a\n{host.root}/b")
    real.call("/sbin/ldconfig", "-X", "-i", "-C", cache, "-f", conf)
    if is_first_gone:
        shutil.rmtree(host.root / "a")
    program = f"""
import ctypes, cuda_pathfinder as cp
from cuda_pathfinder._target import Target
print(cp.explain("nvjpeg").found.path, Target.current().loader.find("{SONAME}", None) is not None)
try:
    print(bool(ctypes.CDLL("{SONAME}")))
except OSError:
    print(False)
"""
    host.set(PATH="/usr/bin:/bin")
    script = 'mount --bind "$0" /etc/ld.so.cache && exec "$@"'
    command = shutil.which("unshare"), "-rm", "sh", "-c", script, cache, host.python, "-c", program
    found, predicted, observed = real.call(*command, env=host.child_environ(False)).split()
    assert predicted == observed == str(not is_first_gone)
    # Our own search loads by path, so it can still use the second entry.
    assert found == str(host.root / ("b" if is_first_gone else "a") / SONAME)


@pytest.mark.system
def test_condas_rpath_beats_the_variable(host):
    prefix = real.new_conda(host.root / "conda", "python=3.11")
    host.library(prefix / "lib", SONAME, "13.0.1")
    host.python = prefix / "bin/python"
    host.set(LD_LIBRARY_PATH=host.root / "a")
    assert (
        host.code("print(cp.find('nvjpeg').found_via)") == "system-loader"
    )  # an equal copy, chosen on purpose
    shutil.rmtree(prefix / "conda-meta")  # so that it is a plain Python with an RPATH
    assert picked(host, host.run("-c", COMPARE).stdout) == "conda/lib"
