"""Random graphs of libraries, built with gcc: our prediction and our load against glibc's."""

import json
import random
import shutil
import sysconfig

import pytest
from support import files, real

pytestmark = pytest.mark.system

# A library links only to later ones. Those of the catalogue are ours to search for.
CUDA = ("libnccl.so.2", "libcurand.so.10", "libcufile.so.0")
SONAMES = (CUDA[0], "liba.so.1", CUDA[1], "libb.so.1", CUDA[2], "libq.so.1")
LIB = f"lib/{sysconfig.get_config_var('MULTIARCH')}"  # what $LIB stands for on Debian
DIRECTORIES = ("one", "two", "three", f"four/{LIB}")

# Each runs in a child of its own, since a load changes what the next one gets, or dies.
PROGRAM = """
import ctypes, json, os, sys, cuda_pathfinder as cp
from cuda_pathfinder._model import Binary
root, path = sys.argv[1:]

def mapped():
    return sorted({line.split()[-1] for line in open("/proc/self/maps") if root in line})

def glibc():
    ctypes.CDLL(path)
    return mapped()

def predicted():
    prediction = cp._process.finder().target().loader
    queue, seen = [Binary(path, prediction.read_binary(path))], set()
    for binary in queue:
        for name in binary.image.needed:
            if name not in seen:
                queue.append(prediction.find(name, binary).binary)
                seen.update((name, queue[-1].image.soname))
    return sorted({os.path.realpath(binary.path) for binary in queue})

def ours():
    cp.configure(pins={"nccl": path})
    try:
        cp.load("nccl")
    except (cp.LoadError, cp.ConfigError):
        return "refused"
    return mapped()

outcomes = []
for attempt in glibc, predicted, ours:
    reader, writer = os.pipe()
    if not os.fork():
        try:
            os.write(writer, json.dumps(attempt()).encode())
        finally:
            os._exit(0)
    os.close(writer), os.wait()
    outcomes.append(json.loads(os.read(reader, 1 << 16) or b"null"))
print(json.dumps(outcomes))
"""


def build(path, soname, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    gcc = "gcc", "-shared", "-nostdlib", "-Wl,--no-as-needed", f"-Wl,-soname,{soname}"
    real.call(*gcc, "-o", path, *options)
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """An object file with some pages of data, so that a library can be cut in the middle."""
    path = tmp_path_factory.mktemp("gcc") / "data.o"
    real.call("gcc", "-fPIC", "-c", "-xc", "-", "-o", path, input="int data[8192] = {1};")
    return path


def search_path(chance, root, from_directory=None):
    entries = []
    for directory in chance.sample(DIRECTORIES, chance.randint(1, 3)):
        spelt = directory.replace(LIB, chance.choice([LIB, "$LIB", "${LIB}"]))
        if from_directory and chance.random() < 0.5:
            origin = chance.choice(["$ORIGIN", "${ORIGIN}"])
            entries.append(origin + "/.." * len(from_directory.split("/")) + f"/{spelt}")
        else:
            entries.append(f"{root}/{spelt}" + chance.choice(["", "/", "//"]))
    return entries


def make_graph(host, chance, data):
    """It gives the path of the library at the top."""
    root, blanks = host.root / "graph", host.root / "blanks"
    for index, soname in enumerate(SONAMES):
        later = SONAMES[index + 1 :]
        for directory in chance.sample(DIRECTORIES, chance.randint(2, 4) if index else 1):
            path, options = root / directory / soname, [data]
            for name in chance.sample(later, min(len(later), chance.randint(not index, 2))):
                if name not in CUDA and chance.random() < 0.1:  # a link by path
                    name = f"{root}/{chance.choice(DIRECTORIES)}/{name}"
                blank = blanks / name.replace("/", "_")
                options.append(blank if blank.exists() else build(blank, name, data))
            tags = chance.choice(
                ["", "--disable-new-dtags", "--disable-new-dtags", "--enable-new-dtags"]
            )
            if tags:
                options.append(
                    f"-Wl,{tags},-rpath,{':'.join(search_path(chance, root, directory))}"
                )
            build(path, soname, *options)
            fate = chance.random() if index else 1
            if fate < 0.08:
                host.write(path, path.read_bytes()[:6000])
            elif fate < 0.16:
                host.write(path, files.elf(soname, arch="aarch64"))
    if chance.random() < 0.7:
        host.set(LD_LIBRARY_PATH=chance.choice(":;").join(search_path(chance, root)))
    return next(root.rglob(SONAMES[0]))


@pytest.mark.parametrize("seed", range(60))
def test_a_graph(host, data, seed):
    top = make_graph(host, random.Random(seed), data)
    glibc, predicted, ours = json.loads(host.run("-c", PROGRAM, host.root / "graph", top).stdout)
    assert predicted == glibc
    assert ours is not None, "the load died"
    if glibc:
        assert ours != "refused"
    # Among the catalogue's libraries the rules choose, and may do better than the loader.
    if glibc and not any(name in path for name in CUDA[1:] for path in glibc):
        assert ours == glibc


@pytest.mark.parametrize("value", ["/usr/lib64", "/usr/lib", "/lib64:/usr/lib64", f"/usr/{LIB}"])
def test_a_system_directory_in_the_variable_is_not_taken_for_the_defaults(host, value):
    program = (
        "paths = cp._process.finder().state.loader.paths; print(paths.defaults, paths.variable)"
    )
    defaults = host.code(program, isolated=False).removesuffix(" []")
    host.set(LD_LIBRARY_PATH=value)
    assert host.code(program, isolated=False) == f"{defaults} {value.split(':')}"
    host.library(host.site / "nvidia/nccl/lib", "libnccl.so.2", "2.28.1", needed=["libz.so.1"])
    (host.root / "etc").mkdir()
    shutil.copy("/etc/ld.so.cache", host.root / "etc")
    assert host.code("print(cp.load('nccl').version)") == "2.28.1"
