"""A package whose binaries lack a library or a symbol version that is not CUDA's."""

import json
import os
import shlex
import sys

import pytest
from support import files, real
from support.doctor import checks, pick
from support.host import write
from support.index import Environment
from support.programs import extension, package

from cuda_pathfinder._tool.doctor.render.sentences import describe

SYSTEM = "usr/lib/x86_64-linux-gnu"
CUDART, IN_THE_WHEEL = "libcudart.so.13", "$ORIGIN/../nvidia/cu13/lib"


@pytest.fixture
def env(host):
    host.write(f"{SYSTEM}/libc.so.6", files.elf("libc.so.6", needed=()))
    return Environment(host).install("nvidia-cuda-runtime")


def linked_to(*names):
    return extension(CUDART, *names, runpath=IN_THE_WHEEL)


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
    env.add("experts", "1.0", {"experts/_C.so": built.read_bytes()})
    return new


@pytest.mark.parametrize(
    ("manager", "command"),
    [("apt-get", "apt-get install -y libgomp1"), ("dnf", "dnf install -y libgomp")],
)
def test_a_library_that_a_slim_image_leaves_out(env, manager, command):
    env.host.write(f"usr/bin/{manager}")
    env.add("serve", "1.0", {"serve/_C.so": linked_to("libgomp.so.1", "libtopology.so.1")})
    env.add("other", "1.0", {"other/libgomp.so.1": files.elf("libgomp.so.1")})
    report = env.doctor()
    assert report.verdicts == {"serve": "problem"}
    assert report.findings["links:serve"].facts["libraries"] == ["libgomp.so.1", "libtopology.so.1"]
    assert command in "\n".join(report.commands)


def test_a_container_without_sudo_is_not_told_to_use_it(env):
    env.host.write("usr/bin/apt-get")
    env.add("serve", "1.0", {"serve/_C.so": linked_to("libgomp.so.1")})
    assert "sudo apt-get" in "".join(env.doctor().commands)
    env.host.write(".dockerenv")
    assert "sudo" not in "".join(env.doctor().commands)


def test_what_a_bundled_library_links_to_counts(env):
    paths = {
        "serve/_C.so": extension(CUDART, "libown.so", runpath=f"$ORIGIN:{IN_THE_WHEEL}"),
        "serve/libown.so": files.elf("libown.so", ["libnuma.so.1"]),
    }
    env.add("serve", "1.0", paths)
    assert env.doctor().findings["links:serve"].mentions("libnuma.so.1")


def test_a_library_of_another_wheel_is_taken_to_be_loaded_first(env):
    env.add("memory", "1.0", {"memory/_C.so": linked_to("libpool.so")})
    env.add("libpool", "1.0", {"libpool/lib64/libpool.so": files.elf("libpool.so")})
    assert env.doctor().findings == {}


@pytest.mark.parametrize(
    ("source", "found"), [(b"", []), (b"from . import _sox\n", ["links:audio"])]
)
def test_one_part_of_several_counts_only_if_it_is_imported(env, source, found):
    paths = {"audio/_C.so": linked_to(), "audio/_sox.so": linked_to("libsox.so")}
    env.add("audio", "1.0", {**paths, "audio/__init__.py": source})
    assert list(env.doctor().findings) == found


def test_a_module_for_another_python_does_not_count(env):
    other = {
        "many/_C.cpython-27mu.so": b"",
        "many/_C.cpython-36m-x86_64.so": linked_to("libold.so"),
    }
    ours = f"many/_C.cpython-3{sys.version_info[1]}-x86_64.so"
    env.add("many", "1.0", {**other, ours: linked_to(), "many/__init__.py": b"from . import _C"})
    assert "links:many" not in env.doctor().findings


def test_a_glibc_that_is_too_old(env):
    add_built_against(env, "libc.so.6", "GLIBC_2.17", "GLIBC_2.38")
    versioned(env.host.root / SYSTEM / "libc.so.6", "GLIBC_2.4", "GLIBC_2.17")
    report = env.doctor()
    message = describe(report.findings["links:experts"])
    assert "needs GLIBC_2.38" in message
    assert "ends at GLIBC_2.17. Use a newer system" in message
    assert report.commands == []


def test_an_old_libstdcxx_on_the_loader_path(env):
    new = add_built_against(env, "libstdc++.so.6", "GLIBCXX_3.4.29", "GLIBCXX_3.4.30")
    env.host.write(f"{SYSTEM}/libstdc++.so.6", new.read_bytes())
    old = versioned(env.host.root / "matlab/libstdc++.so.6", "GLIBCXX_3.4.29")
    env.host.set(LD_LIBRARY_PATH=old.parent)
    report = env.doctor()
    assert report.commands == ["unset LD_LIBRARY_PATH"]
    # The real loader does not search this host's system directory unless it is told to.
    env.host.set(LD_LIBRARY_PATH=new.parent)
    env.assert_packages_load()


def test_a_directory_stays_on_the_loader_path_if_only_it_has_another_library(env):
    vendor = compile_library(env.host.root / "matlab/libvendor.so.1", "")
    new = add_built_against(env, "libstdc++.so.6", "GLIBCXX_3.4.30", also=[vendor])
    env.host.write(f"{SYSTEM}/libstdc++.so.6", new.read_bytes())
    versioned(vendor.with_name("libstdc++.so.6"), "GLIBCXX_3.4.29")
    env.host.set(LD_LIBRARY_PATH=vendor.parent)
    report = env.doctor()
    assert (report.verdicts["experts"], report.commands) == ("problem", [])


def test_nobody_is_told_to_replace_glibc(env):
    add_built_against(env, "libc.so.6", "GLIBC_2.17", "GLIBC_ABI_DT_RELR")
    versioned(env.host.root / SYSTEM / "libc.so.6", "GLIBC_2.17")
    assert env.doctor().findings["links:experts"].notes[-1].kind == "needs-newer-system"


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
    pick(checks(host, "--no-import"), "links:vendor", "problem")
    assert "links:vendor" not in [each.id for each in checks(host)]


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
    (found,) = [each for each in report["checks"] if each["id"] == "links:experts"]
    real.call(*shlex.split(found["fix"]), "-q", "-r", real.CACHE / "mamba")
    assert run("-c", "import experts").returncode == 0
