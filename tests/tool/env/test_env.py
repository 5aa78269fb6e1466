"""env: the variables, the tree, and quoting."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import files
from support.env import evaluated, snapshot, tree_of
from support.host import ALL

from cuda_pathfinder._tool.fix.installers import shells

NASTY = "a b'\"$(touch hacked)`touch hacked`\\\\ (x) {y,z} *!#~\n\x1b\u2019é\udcff\\"


@pytest.mark.parametrize(
    "shell",
    [
        "bash",
        *(pytest.param(name, marks=pytest.mark.system) for name in ("zsh", "fish", "powershell")),
    ],
)
@pytest.mark.parametrize("before", [None, "", "/mine"])
def test_a_whole_toolkit_is_pointed_at_and_any_path_stays_text(host, shell, before):
    root = host.toolkit(
        NASTY.replace("\udcff", "") if shell == "powershell" else NASTY, "12.9.86"
    )  # it has no bytes
    host.set(CUDA_ROOT=root, **({} if before is None else {"LD_LIBRARY_PATH": before}))
    after = evaluated(host, shell=shell)
    assert [after[name] for name in ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")] == [
        str(root)
    ] * 3
    assert after["PATH"].startswith(f"{root}/bin:")
    assert after["PATH"].endswith(":/usr/bin:/bin")
    assert after["LD_LIBRARY_PATH"] == f"{root}/lib64:{root}/nvvm/lib64" + (
        f":{before}" if before else ""
    )
    assert not list(host.root.rglob("hacked"))
    assert not (host.root / "home/.cache/cuda-pathfinder-kit").exists()


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "utf-16", "utf-8-sig"])
def test_the_encoding_of_stdout_does_not_change_a_path(host, encoding):
    root = host.toolkit("caf\u00e9 \u4e2d", "12.9.86")
    host.set(CUDA_ROOT=root, PYTHONIOENCODING=encoding)
    assert evaluated(host)["CUDA_HOME"] == str(root)


def test_powershell_is_not_given_a_path_that_it_would_change(host):
    host.set(CUDA_ROOT=host.toolkit("\udcff", "12.9.86"))
    done = host.cli("env", "--shell", "powershell", status=1)
    assert done.stdout == ""
    assert "is not UTF-8" in done.stderr


def test_git_bash_gets_a_path_without_drive_colons():
    directories = [r"C:\Program Files\bin", r"\\server\share", r"\\?\D:\long", ""]
    assert (
        shells.spell_search_path("bash", "set", "PATH", directories, windows=True)
        == "export PATH='/c/Program Files/bin://server/share:/d/long'"
    )


def test_powershell_quoting():
    assert shells.assign("powershell", "A", "C:\\it's $x") == "$env:A = 'C:\\it''s $x'"
    assert shells.quote("powershell", "\u2019;\n") == "('' + [char]0x2019 + ';' + [char]0xa)"


@pytest.mark.parametrize(
    ("variable", "start"), [("/usr/bin/fish", "set -gx "), ("/opt/pwsh", "$env:"), ("", "export ")]
)
def test_the_default_shell(host, variable, start):
    host.toolkit("usr/local/cuda", "12.9.86")
    host.set(SHELL=variable)
    assert host.cli("env").stdout.startswith(start)


def test_the_tree_holds_the_chosen_set_and_nothing_else(host):
    host.wheels("13.5.79", set(ALL) - {"nvJitLink", "nvcc"})
    host.wheels("13.0.88", ["nvJitLink"])
    host.wheels("12.9.86", ["cublas"])
    home = host.toolkit("home-cuda", "13.5.79", ["nvJitLink"])
    host.toolkit("usr/local/cuda", "13.0.88", ["nvcc"])
    host.write(host.site / "nvidia/cu13/lib/stubs/libcuda.so", files.stub_driver())
    host.set(CUDA_HOME=home)
    host.driver()
    before = snapshot(host.site)
    tree = tree_of(host)
    assert tree.parent == host.root / "home/.cache/cuda-pathfinder-kit"
    assert (tree / "lib64/libnvJitLink.so").resolve().parent == home / "lib64"
    assert not [*tree.glob("lib/libcublas*"), *tree.glob("lib/libcuda.*"), *tree.glob("bin/*")]
    assert (tree / "lib/stubs/libcuda.so").is_file()
    assert (
        f"the set has no nvcc. To install it: {host.python} -m pip install "
        '"nvidia-cuda-nvcc==13.5.*"' in host.cli("env").stderr
    )
    assert snapshot(host.site) == before


def test_condas_other_software_stays_off_the_loader_path(host):
    host.set(CONDA_PREFIX=host.conda("conda", "12.9.86", ALL))
    host.library("conda/lib", "libstdc++.so.6", "6.0.33")
    names = [path.name for path in (tree_of(host) / "lib").iterdir()]
    assert "libcudart.so" in names
    assert "libstdc++.so.6" not in names


def test_the_tree_is_kept_until_the_set_changes_and_never_deleted(host):
    host.wheels("13.0.88", ALL)
    first = tree_of(host)
    before = snapshot(first)
    host.environ.update(evaluated(host))
    assert tree_of(host) == first
    host.wheels("13.0.88", ["cublas"])
    assert (tree_of(host) / "lib/libcublas.so").is_file()
    assert snapshot(first) == before


def test_a_tree_that_someone_changed_is_left_alone(host):
    host.wheels("13.0.88", ALL)
    first = tree_of(host)
    theirs = host.write(first / "bin/nvcc", "my own wrapper")
    second = tree_of(host)
    assert (second / "bin/nvcc").resolve() == host.site / "nvidia/cu13/bin/nvcc"
    assert theirs.read_text() == "my own wrapper"
    assert tree_of(host) == second


def test_many_processes_at_once_build_one_whole_tree(host):
    host.wheels("13.0.88", ALL)
    for number in range(500):
        host.write(host.site / f"nvidia/cu13/include/{number}.h")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: host.cli("env", "--dir", "trees").stdout, range(8)))) == 1
    (tree,) = (host.root / "trees").iterdir()
    assert len(list(tree.glob("include/[0-9]*.h"))) == 500


def test_a_failure_prints_nothing_to_evaluate(host):
    def error(*arguments):
        done = host.cli("env", *arguments, status=1, unprivileged=True)
        assert done.stdout == ""
        return done.stderr

    assert "no toolkit component was found" in error()
    host.wheels("13.0.88")
    (host.root / "locked").mkdir(0o555)
    assert "Permission denied. Choose another directory with --dir" in error("--dir", "locked")
    assert "cannot build the toolkit tree" in error("--dir", host.write("file"))
    assert "cannot go on a search path" in error("--dir", "a:b")


def test_an_earlier_tree_does_not_leak_into_another_environments(host):
    host.wheels("13.5.79", ALL)
    host.environ.update(evaluated(host))
    earlier = host.environ["CUDA_HOME"]
    del host.environ["PYTHONPATH"]
    host.path[:] = [str(host.wheels("13.0.88", ALL, "other"))]
    after = evaluated(host)
    assert Path(after["CUDA_HOME"], "lib/libnvrtc.so").resolve().is_relative_to(host.path[0])
    assert earlier not in after["LD_LIBRARY_PATH"] + after["PATH"]


def tree_in(host, directory):
    host.wheels("13.5.79")
    exports = host.cli("env", "--dir", directory).stdout
    return host.root / exports.partition("CUDA_HOME=")[2].split()[0]


@pytest.mark.parametrize("place", [".", "bin", "include"])
@pytest.mark.parametrize("flaw", ["another's", "open to all", "open to the group"])
def test_env_does_not_adopt_a_tree_that_another_could_have_changed(host, place, flaw):
    first = tree_in(host, "shared")
    if flaw == "open to all":
        (first / place).chmod(0o777)
    elif flaw != "another's":
        (first / place).chmod(0o775)
    elif os.geteuid() == 0:
        os.chown(first / place, 65534, -1)
    else:
        pytest.skip("only root can give a file away")
    second = tree_in(host, "shared")
    assert second != first
    assert tree_in(host, "shared") == second


def test_a_tree_is_closed_to_others_under_a_loose_umask(host):
    umask = os.umask(0o002)
    try:
        first = tree_in(host, "shared")
    finally:
        os.umask(umask)
    directories = [first, first / "bin", first / "lib"]
    assert [path.stat().st_mode & 0o022 for path in directories] == [0, 0, 0]


def test_env_tells_of_a_directory_in_which_others_could_swap_the_tree(host):
    host.wheels("13.5.79")
    (host.root / "shared").mkdir()
    (host.root / "shared").chmod(0o777)
    assert "other users can replace" in host.cli("env", "--dir", "shared").stderr
    (host.root / "shared").chmod(0o1777)
    assert "other users" not in host.cli("env", "--dir", "shared").stderr


def test_cuda_home_is_the_toolkit_of_env(host):
    failed = host.run("-c", "import cuda_pathfinder; cuda_pathfinder.cuda_home()", status=1)
    assert "NotFoundError" in failed.stderr
    host.wheels("13.5.79")
    assert host.code("print(cp.cuda_home())") == str(tree_of(host))
