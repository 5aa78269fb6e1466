"""What a load costs, in things that can be counted. Times are the benchmark's business."""

import json
import os
import subprocess
import sys

import pytest
from support import files
from support.host import PROJECT, Host, crowd

from cuda_pathfinder import _finder
from cuda_pathfinder._catalog.consumers import DECIDERS
from cuda_pathfinder._target.distributions import DECIDER_NAMES

LOADS = "for name in 'nvrtc', 'nvJitLink', 'nvvm': cp.load_nvidia_dynamic_library(name)"
SURVEY = "ResolvedSet(_process.finder().resolver())"
COUNT = """
import json, posix, sys
calls = []
for name in "stat", "lstat", "readlink", "access", "listdir", "scandir", "open":
    counted = lambda *a, f=getattr(posix, name), n=name, **k: (
        sys._getframe(1).f_code.co_filename.startswith("<") or calls.append((n, a[0])), f(*a, **k)
    )[1]
    setattr(posix, name, counted)
from cuda_pathfinder import _finder, _process
from cuda_pathfinder._tool.resolved_set import ResolvedSet
_finder.INVENTORY_LIFETIME = 600
{}
print(json.dumps(calls[:]))
"""
FROM_PYTHON = {"__future__", "_ctypes", "gc"}
# What a plain load has no use for.
COLD = """_tool _errors _explain _features _gpu _library _records
    _settings integrations _catalog.registration _catalog.build_files _catalog.consumers
    _formats.linkable _formats.pe
    _load.windows _resolve.tiebreak _search.typed_paths _target.dll_search _target.hardware"""


def imported_by(host, program):
    start = (
        f"import os, sys, time; sys.path[:0] = {[str(PROJECT), str(host.site)]}; "
        "before = set(sys.modules)"
    )
    command = [
        sys.executable,
        "-S",
        "-c",
        f"{start}\nimport cuda_pathfinder as cp\n{program}\nprint(*set(sys.modules) - before)",
    ]
    return set(subprocess.check_output(command, env={}, cwd=host.root, text=True).split())


def calls_of(host, program):
    return json.loads(host.code(COUNT.format(program)))


def test_the_modules_that_are_imported(host):
    host.wheels("13.5.79")
    assert imported_by(host, "") == {"cuda_pathfinder", "cuda_pathfinder._process", "__future__"}
    loaded = imported_by(host, LOADS)
    ours = {name for name in loaded if name.startswith("cuda_pathfinder")}
    assert ours & {f"cuda_pathfinder.{name}" for name in COLD.split()} == set()
    assert len(ours) <= 25
    assert loaded - ours <= FROM_PYTHON
    program = (
        "cp.activate(); import cuda.pathfinder as p; "
        "p.load_nvidia_dynamic_lib('nvrtc'); cp.find('cudart', 'headers')"
    )
    others = {name for name in imported_by(host, program) if not name.startswith("cuda")}
    assert others <= FROM_PYTHON


def test_the_names_that_bring_in_the_table_of_consumers_cover_every_decider():
    for consumer in DECIDERS:
        assert consumer.module in DECIDER_NAMES
        assert all(name.startswith(DECIDER_NAMES) for name in consumer.distributions)


@pytest.mark.parametrize("threshold", [0, 900])
def test_a_load_leaves_the_garbage_collector_as_it_was(host, threshold):
    host.wheels("13.5.79")
    program = f"import gc; gc.set_threshold({threshold})\n{LOADS}\nprint(gc.get_threshold()[0])"
    assert host.code(program, isolated=False) == str(threshold)


def test_a_miss_that_nobody_reads_is_not_worded(host):
    host.wheels("13.5.79")
    program = """
assert cp.load_optional("cudnn") is None
try:
    cp.find("cudnn", "headers")
except cp.NotFoundError:
    pass
cp.activate()
from cuda import pathfinder
try:
    pathfinder.load_nvidia_dynamic_lib("cudnn")
except pathfinder.DynamicLibNotFoundError:
    pass
"""
    loaded = imported_by(host, program)
    assert {name for name in loaded if not name.startswith("cuda")} <= FROM_PYTHON
    assert not {"cuda_pathfinder._explain.sentences", "cuda_pathfinder._gpu"} & loaded


def test_three_cold_loads_beside_a_system_toolkit_make_few_file_system_calls(host):
    host.wheels("13.5.79")
    toolkit = host.toolkit("usr/local/cuda-13.0", "13.0.88")
    host.ldconfig(toolkit / "lib64")
    assert len(calls_of(host, LOADS)) <= 150


def test_file_system_calls_are_few_and_grow_no_faster_than_the_machine(tmp_path):
    counts = {}
    for size in 1, 10:
        host = Host(tmp_path / str(size))
        crowd(host, size)
        counts[size] = (
            len(calls_of(host, LOADS)),
            len(calls_of(host, SURVEY)),
        )
    assert counts[1][0] < 400
    assert counts[10][0] < 10 * counts[1][0]
    assert counts[10][1] < 10 * counts[1][1]


@pytest.mark.parametrize("program", [LOADS, f"{SURVEY}.list_installs()"])
def test_no_directory_is_listed_twice_under_any_of_its_names(host, program):
    crowd(host, 1)
    (host.root / "usr/local/cuda").symlink_to("cuda-12.1")
    (host.root / "usr/local/cuda/lib").symlink_to("lib64")
    host.set(CUDA_HOME=host.root / "usr/local/cuda")
    listed = [
        (host.root / path).resolve() for call, path in calls_of(host, program) if call == "listdir"
    ]
    assert host.site in listed
    assert len(listed) == len(set(listed))


def test_a_repeated_load_touches_nothing(host):
    host.wheels("13.5.79")
    assert calls_of(host, f"{LOADS}\ncalls.clear()\n{LOADS}\ncp.load('nvvm')") == []


@pytest.fixture
def looked(host, monkeypatch):
    """A process whose look at the disk is still good."""
    monkeypatch.setattr(_finder, "INVENTORY_LIFETIME", 600)
    host.wheels("13.0.88")
    host.toolkit("usr/local/cuda", "13.0.88")
    host.load("nvrtc")  # which looks ahead to nvJitLink
    return host


def test_an_earlier_look_does_not_hide_damage(looked):
    looked.write(looked.site / "nvidia/cu13/lib/libnvJitLink.so.13", b"cut short")
    assert looked.load("nvJitLink").found_via == "well-known"


def test_an_earlier_look_does_not_cause_a_miss(looked):
    looked.wheels("13.0.88", ["cublas"])
    assert looked.load("cublas").found_via == "site-packages"


def test_an_earlier_look_does_not_hide_a_changed_variable(looked):
    looked.set(CUDA_PATHFINDER_ORDER="well-known")
    assert looked.load("nvJitLink").found_via == "well-known"


def test_an_earlier_look_does_not_hide_what_other_code_has_loaded(looked):
    looked.loader.opened.append(f"{looked.root}/usr/local/cuda/lib64/libnvJitLink.so.13")
    assert looked.load("nvJitLink").found_via == "already-loaded"


def test_an_earlier_look_does_not_hide_an_install(looked):
    looked.library("usr/local/cuda/lib64", "libnvjpeg.so.13", "13.0.1")
    looked.library(looked.site / "nvidia/cu13/lib", "libnvjpeg.so.13", "13.0.1")
    os.utime(looked.site, (0, 0))  # as a new .dist-info would, on a file system with a fine clock
    assert looked.load("nvjpeg").found_via == "site-packages"


def test_a_look_expires(looked, monkeypatch):
    looked.library("usr/local/cuda/lib64", "libnvjpeg.so.13", "13.0.1")
    looked.library(looked.site / "nvidia/cu13/lib", "libnvjpeg.so.13", "13.0.1")
    monkeypatch.setattr(_finder, "monotonic", lambda: float("inf"))
    assert looked.load("nvjpeg").found_via == "site-packages"


@pytest.mark.parametrize(("rival", "preloaded"), [(False, False), (True, True)])
def test_builtins_are_left_to_nvrtc_only_where_it_is_sure_to_find_its_own(host, rival, preloaded):
    lib = host.wheels("13.5.79") / "nvidia/cu13/lib"
    host.write(lib / "libnvrtc.so.13", files.elf("libnvrtc.so.13", runpath="$ORIGIN"))
    if rival:
        host.set(LD_LIBRARY_PATH=host.write("other/libnvrtc-builtins.so.13.5", b"cut short").parent)
    host.load("nvrtc")
    assert (str(lib / "libnvrtc-builtins.so.13.5") in host.loader.opened) == preloaded


def test_a_large_site_packages_is_not_listed_again_until_it_changes(host):
    host.wheels("13.5.79", ["nvrtc"])
    for number in range(600):
        (host.site / f"package{number}-1.0.dist-info").mkdir()
    os.utime(host.site, (0, 0))
    program = """
import importlib.util, os
importlib.util.find_spec("absent")
assert cp.explain("nvrtc").found.version == "13.5.79"
"""
    listing = ["listdir", str(host.site)]
    assert listing not in calls_of(host, program)
    old, new = (f"{host.site}/nvidia_cuda_nvrtc-13.5.{patch}.dist-info" for patch in (79, 80))
    program += f"""
os.rename({old!r}, {new!r})
assert cp.explain("nvrtc").found.version == "13.5.80"
"""
    assert listing in calls_of(host, program)
