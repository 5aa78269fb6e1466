"""`load_all`, and that every view of a request tells of the same choice."""

import itertools
import os

import pytest
from support import files

from cuda_pathfinder import (
    CompatibilityWarning,
    IncompatibleError,
    LoadError,
    NotFoundError,
    UnknownNameError,
)


@pytest.fixture
def stray(host):
    """A whole CUDA 12.9, and one wheel of 13."""
    host.set(CUDA_HOME=host.toolkit("home", "12.9.86"))
    host.wheels("13.5.79", ["cudart"])
    return host


def majors(host, *names):
    return [library.cuda_version[0] for library in host.load_all(names)]


@pytest.mark.parametrize("names", list(itertools.permutations(["cudart", "nvrtc", "nvJitLink"])))
def test_a_set_gets_the_major_that_has_it_all_in_any_order(stray, names):
    libraries = stray.load_all(names)
    assert [(library.name, library.cuda_version) for library in libraries] == [
        (n, (12, 9)) for n in names
    ]
    assert tuple(map(stray.load, names)) == libraries
    assert stray.load("nvvm").cuda_version == (12, 9)


def test_single_requests_cannot_know_what_follows(stray):
    assert majors(stray, "cudart") == [13]
    with pytest.warns(CompatibilityWarning, match="nvrtc 12.9.86"):
        stray.load("nvrtc")


def test_the_set_decides_between_two_majors_of_wheels(host):
    host.wheels("13.5.79")
    host.wheels("12.9.86", ["cudart", "cublas"])
    assert majors(host, "cudart", "cublas") == [12, 12]


def test_the_steps_of_a_set_are_told_for_its_major(stray, capsys):
    stray.set(CUDA_PATHFINDER_DEBUG=1)
    majors(stray, "cudart", "nvrtc")
    told = capsys.readouterr().err
    assert "the process uses 12: CUDA_HOME points to it" in told
    assert "although" not in told


def test_a_part_may_be_asked_for_by_its_file_name(host):
    with pytest.raises(NotFoundError):
        host.load_all(["libcudnn_ops.so.9"])


def test_no_names_and_repeated_names(stray):
    assert (stray.load_all([]), stray.loader.opened) == ((), [])
    first, _, again = stray.load_all(["cudart", "nvrtc", "CUDART"])
    assert first is again
    assert len(stray.loader.opened) == len(set(stray.loader.opened)) == 3


def test_the_driver_may_be_one_of_them_and_is_loaded_first(stray):
    driver = stray.driver()
    cudart, _, cuda = stray.load_all(["cudart", "nvrtc", "driver"])
    assert (cudart.cuda_version, cuda.path) == ((12, 9), str(driver))
    assert stray.loader.opened[0] == str(driver)


@pytest.mark.parametrize(
    ("name", "error"), [("nccl", NotFoundError), ("nvjpeg", LoadError), ("x", UnknownNameError)]
)
def test_if_one_cannot_be_had_none_is_loaded(stray, name, error):
    stray.write("home/lib64/libnvjpeg.so.12", files.elf("libnvjpeg.so.12")[:300])
    with pytest.raises(error, match=name):
        stray.load_all(["cudart", "nvrtc", name])
    assert stray.loader.opened == []
    assert majors(stray, "nvrtc", "cudart") == [12, 12]


def test_a_copy_that_the_loader_refuses_is_replaced(stray):
    spare = stray.toolkit("usr/local/cuda", "12.9.86", ["nvrtc"])
    stray.loader.refuses.add(f"{stray.root}/home/lib64/libnvrtc.so.12")
    cudart, nvrtc = stray.load_all(["cudart", "nvrtc"])
    assert (cudart.cuda_version, nvrtc.path) == ((12, 9), f"{spare}/lib64/libnvrtc.so.12")


@pytest.mark.parametrize("names", list(itertools.permutations(["cudart", "nvrtc"])))
def test_where_no_major_has_them_all_it_warns_once_or_under_strict_loads_none(host, names):
    host.wheels("13.5.79", ["cudart"])
    host.set(CUDA_HOME=host.toolkit("home", "12.9.86", ["nvrtc"]), CUDA_PATHFINDER_POLICY="strict")
    with pytest.raises(IncompatibleError, match=r"nvrtc 12\.9\.86 .* is for CUDA 12"):
        host.load_all(names)
    assert host.loader.opened == []
    host.set(CUDA_PATHFINDER_POLICY="compatible")
    with pytest.warns(CompatibilityWarning) as caught:
        assert sorted(majors(host, *names)) == [12, 13]
    assert len(caught) == 1


@pytest.mark.parametrize(
    "decide",
    [
        lambda host: host.load("cudart"),
        lambda host: host.loader.opened.append(f"{host.site}/nvidia/cu13/lib/libcudart.so.13"),
        lambda host: host.torch("13.0"),
        lambda host: host.set(CUDA_PATHFINDER_CUDA=13),
    ],
    ids=["an earlier load", "other code", "a consumer", "the setting"],
)
def test_what_has_decided_the_major_outweighs_the_set(stray, decide):
    decide(stray)
    with pytest.warns(CompatibilityWarning):
        assert majors(stray, "nvrtc", "cudart") == [12, 13]


def test_the_public_function(stray):
    program = (
        "print([library.cuda_version for library in cp.load_all('cudart', 'nvrtc')], cp.load_all())"
    )
    assert stray.code(program) == "[(12, 9), (12, 9)] ()"


@pytest.mark.parametrize("policy", ["strict", "compatible"])
def test_every_view_agrees_with_the_load_on_a_conflict_among_dependencies(host, policy):
    host.wheels("12.9.86", ["cusparse"])
    host.wheels("12.4.127", ["nvJitLink"])
    path = host.site / "nvidia/cusparse/lib/libcusparse.so.12"
    stamp = {"__nvJitLinkCreate_12_9": files.returns(0)}
    host.write(path, files.elf(path.name, ["libnvJitLink.so.12"], stamp))
    host.set(CUDA_PATHFINDER_POLICY=policy)
    allowed = policy != "strict"

    for function in "load", "find":
        done = host.run(
            "-c", f"import cuda_pathfinder as cp; cp.{function}('cusparse')", status=None
        )
        assert (done.returncode, "IncompatibleError" in done.stderr) == (not allowed, not allowed)
    assert bool(host.explain("cusparse").found) == allowed
    for command in "explain", "which", "show":
        assert bool(host.json(command, "cusparse", status=not allowed)["found"]) == allowed
    checks = host.json("doctor", status=1)["checks"]
    assert any("cannot link its output" in check["message"] for check in checks)


@pytest.mark.parametrize("directory", ["stubbs", "truncated", "is a link stub", "it needs libz"])
def test_a_word_in_a_path_is_no_finding(host, directory):
    def findings(target):
        link = host.root / "lib/libcuda.so.1"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"/home/{target}/libcuda.so.1")
        checks = host.json("doctor", status=None)["checks"]
        return repr(checks).replace(f"/home/{target}/", os.sep)

    host.set(LD_LIBRARY_PATH=host.root / "lib")
    assert findings(directory) == findings("someone")


def test_load_all_takes_the_release(host):
    host.wheels("12.9.86")
    host.wheels("13.5.79")
    with pytest.raises(IncompatibleError, match="CUDA 11"):
        host.load_all(["nvrtc", "cudart"], cuda=11)
    assert host.loader.opened == []
    libraries = host.load_all(["nvJitLink", "nvrtc"], cuda=12)
    assert [library.cuda_version for library in libraries] == [(12, 9), (12, 9)]
