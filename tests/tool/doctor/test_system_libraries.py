"""A package whose binaries lack a library or a symbol version that is not CUDA's."""

import json
import os
import shlex

import pytest
from support import files, real
from support.doctor import checks, pick
from support.host import write
from support.index import Environment
from support.programs import extension, package

SYSTEM = "usr/lib/x86_64-linux-gnu"
CUDART, IN_THE_WHEEL = "libcudart.so.13", "$ORIGIN/../nvidia/cu13/lib"


@pytest.fixture
def env(host):
    host.write(f"{SYSTEM}/libc.so.6", files.elf("libc.so.6", needed=()))
    return Environment(host).install("nvidia-cuda-runtime")


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = "gcc", "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-xnone", "-Wl,--no-as-needed"
    real.call(*command, f"-Wl,-soname,{path.name}", "-o", path, *flags, input=source)
    return path


def versioned(path, *versions):
    """A library with one function for each version. The last is called `newest`."""
    names = [*(f"older{index}" for index in range(len(versions) - 1)), "newest"]
    script = "".join(f"{v} {{ global: {name}; }};" for v, name in zip(versions, names, strict=True))
    source = "".join(f"int {name}() {{ return 0; }}" for name in names)
    flag = f"-Wl,--version-script={write(path.with_name('script'), script)}"
    return compile_library(path, source, flag)


def add_built_against(env, soname, *versions, also=()):
    new = versioned(env.host.root / "new" / soname, *versions)
    cudart = compile_library(new.with_name(CUDART), "")
    source = "int newest(); int PyInit__C() { return newest(); }"
    built = compile_library(
        new.with_name("_C.so"), source, new, cudart, *also, f"-Wl,-rpath,{IN_THE_WHEEL}"
    )
    paths = {"experts/_C.so": built.read_bytes(), "experts/__init__.py": b"from . import _C"}
    env.add("experts", "1.0", paths)
    return new


@pytest.mark.parametrize(
    ("manager", "command"),
    [("apt-get", "apt-get install -y libnuma1"), ("dnf", "dnf install -y numactl-libs")],
)
def test_a_library_that_a_slim_image_leaves_out(env, manager, command):
    host = env.host
    host.write(f"usr/bin/{manager}")
    package(host, "serve", CUDART, runpath=IN_THE_WHEEL)
    error = "libnuma.so.1: cannot open shared object file: No such file or directory"
    write(host.site / "serve/__init__.py", f"raise ImportError({error!r})")
    assert f"sudo {command}" in pick(checks(host), "links:serve", "problem", "libnuma.so.1").fix
    host.write(".dockerenv")
    assert "sudo" not in pick(checks(host), "links:serve", "problem").fix


@pytest.mark.parametrize("version", ["GLIBC_2.99", "GLIBC_ABI_FUTURE"])
def test_nobody_is_told_to_replace_glibc(env, version):
    add_built_against(env, "libc.so.6", "GLIBC_2.17", version)
    assert not pick(checks(env.host), "links:experts", "problem", version, "newer system").fix


@pytest.mark.parametrize("is_needed", [False, True])
def test_an_old_libstdcxx_leaves_the_loader_path_unless_its_directory_is_needed(env, is_needed):
    vendor = compile_library(env.host.root / "matlab/libvendor.so.1", "")
    new = add_built_against(env, "libstdc++.so.6", "GLIBCXX_3.4.30", also=[vendor] * is_needed)
    env.host.write(f"{SYSTEM}/libstdc++.so.6", new.read_bytes())
    old = versioned(vendor.with_name("libstdc++.so.6"), "GLIBCXX_3.4.29")
    env.host.set(LD_LIBRARY_PATH=old.parent)
    found = pick(checks(env.host), "links:experts", "problem", f"{old} ends at GLIBCXX_3.4.29")
    assert found.fix == (None if is_needed else "unset LD_LIBRARY_PATH")


def test_a_failed_import_names_what_a_module_without_cuda_lacks(env):
    host = env.host
    package(host, "viewer", CUDART, runpath=IN_THE_WHEEL)
    write(host.site / "viewer/_window.abi3.so", extension("libwindow.so.1", name="_window"))
    write(host.site / "viewer/__init__.py", "from . import _C, _window\n")
    report = checks(host)
    pick(report, "links:viewer", "problem", "libwindow.so.1")
    assert "not known" not in pick(report, "import:viewer", "problem").message


def test_an_import_that_loads_the_library_itself_has_the_last_word(env):
    host = env.host
    library = host.write("opt/libvendor.so.1", files.elf("libvendor.so.1"))
    package(host, "vendor", CUDART, "libvendor.so.1", runpath=IN_THE_WHEEL)
    source = f"import ctypes\nctypes.CDLL({str(library)!r})\nfrom . import _C\n"
    write(host.site / "vendor/__init__.py", source)
    assert "links:vendor" not in [check.id for check in checks(host)]


@pytest.mark.real
@pytest.mark.system
def test_condas_old_libstdcxx_is_upgraded_by_the_fix(host):
    specs = "python=3.11.0", "libstdcxx-ng=11.2.0", "libsqlite=3.40.0"
    prefix = real.new_conda(host.root / "conda", *specs)
    site, host.python = real.site_of(prefix), prefix / "bin/python"
    wait = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
    source = f"int {wait}(); int run() {{ return {wait}(); }}"
    cudart = compile_library(site / "experts" / CUDART, "")
    flags = cudart, "-lstdc++", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
    compile_library(site / "experts/libkernels.so", source, *flags)
    write(
        site / "experts/__init__.py", "import ctypes; ctypes.CDLL(__path__[0] + '/libkernels.so')"
    )
    write(site / "experts-1.0.dist-info/METADATA", "Name: experts\nVersion: 1.0\n")
    host.set(PATH=os.environ["PATH"])

    def run(*arguments):
        return host.run(*arguments, status=None, isolated=False)

    assert "GLIBCXX_3.4.30' not found" in run("-c", "import experts").stderr
    report = json.loads(run("-m", "cuda_pathfinder", "doctor", "--json", "experts").stdout)
    (found,) = [check for check in report["checks"] if check["id"] == "links:experts"]
    real.call(*shlex.split(found["fix"]), "-q", "-r", real.CACHE / "mamba")
    assert run("-c", "import experts").returncode == 0
