"""doctor's text tells each cause once, with the packages that it affects and where it is set."""

import pytest
from support import files
from support.doctor import finding, gpu, use_own_python, wheels
from support.programs import package

NAMES = "one", "two", "three"


@pytest.fixture
def machine(host):
    use_own_python(host)
    wheels(host, "13.0.88")
    gpu(host)
    return host


@pytest.fixture
def stubbed(machine):
    for name in "libcuda.so.1", "libcuda.so":
        machine.write(f"cuda/stubs/{name}", files.stub_driver())
    machine.set(LD_LIBRARY_PATH=f"/other:{machine.root}/cuda/stubs")
    return machine


def text(host, *arguments):
    return host.cli("doctor", *arguments, status=1).stdout


def test_one_stub_driver_is_one_problem(stubbed):
    for name in NAMES:
        package(stubbed, name, "libcuda.so.1")
    report = text(stubbed)
    assert report.count("stubs/libcuda.so") == 1
    assert report.count("see 1") == 3
    assert "affects: one, three, two" in report
    assert report.splitlines()[-1].startswith("1 problem, in 3 of 3 packages. ")
    ids = {check["id"] for check in stubbed.json("doctor", status=1)["checks"]}
    assert {"stub-driver", "needs:one", "needs:two", "needs:three"} <= ids


def test_one_missing_library_is_one_problem_and_another_is_a_second(machine):
    for name in NAMES:
        package(machine, name, "libcufft.so.12" if name == "two" else "libcublas.so.13")
    report = text(machine)
    assert report.count("needs libcublas.so.13") == 1
    assert "affects: one, three" in report
    assert report.splitlines()[-1].startswith("2 problems, in 3 of 3 packages. ")


def test_a_driver_that_does_not_start_fails_every_package(host):
    use_own_python(host)
    host.set(LD_LIBRARY_PATH=host.driver(init=999).parent)
    package(host, "one", "libcuda.so.1")
    (verdict,) = host.json("doctor", status=1)["packages"]
    assert (verdict["status"], verdict["findings"]) == ("problem", ["gpu"])


def test_lines_keep_to_100_columns_apart_from_paths(stubbed):
    package(stubbed, "one", "libcuda.so.1", imports=["_ZN" + "3abc" * 60])
    wide = [line for line in text(stubbed, "-v").splitlines() if len(line) > 100]
    assert [line for line in wide if "/" not in line] == []


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("home/.bashrc", "export LD_LIBRARY_PATH={stubs}:$LD_LIBRARY_PATH"),
        (
            "home/.bashrc",
            'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{stubs}/"\r',
        ),
        ("home/.zshrc", "LD_LIBRARY_PATH=$TOOLKIT/stubs  # for the build"),
        ("home/.profile", "export LD_LIBRARY_PATH=$ONLY_IN_THE_FILE/cuda/stubs"),
        ("home/.config/fish/config.fish", "set -gx LD_LIBRARY_PATH {stubs} $LD_LIBRARY_PATH"),
        ("home/sourced.sh", "export LD_LIBRARY_PATH={stubs}"),
        ("etc/profile.d/cuda.sh", "export LD_LIBRARY_PATH={stubs}"),
        ("conda/etc/conda/activate.d/vars.sh", "export LD_LIBRARY_PATH='{stubs}'"),
        ("conda/conda-meta/state", '{{"env_vars": {{"LD_LIBRARY_PATH": "/other:{stubs}"}}}}'),
        ("modules/cuda", "prepend-path LD_LIBRARY_PATH $root/stubs"),
        ("modules/cuda", 'prepend_path("LD_LIBRARY_PATH", pathJoin(root, "stubs"))'),
    ],
)
def test_the_line_that_sets_a_variable_is_named(stubbed, file, line):
    root, stubs = stubbed.root, stubbed.root / "cuda/stubs"
    stubbed.set(TOOLKIT=stubs.parent, CONDA_PREFIX=root / "conda", _LMFILES_=root / "modules/cuda")
    stubbed.write("home/.bash_profile", ". ~/sourced.sh\n")
    others = f"# export LD_LIBRARY_PATH={stubs}\nexport LD_LIBRARY_PATH=/other\n"
    stubbed.write(file, others + line.format(stubs=stubs))
    shown = file.replace("home/", "~/")
    finding(stubbed, "stub-driver", "problem", f"{shown}, line 3", kind="stub-driver.found")


def test_a_line_that_sets_another_value_is_not_blamed(machine):
    machine.set(CUDA_HOME="/gone")
    machine.write("home/.bashrc", "export CUDA_HOME=/elsewhere\nexport MY_CUDA_HOME=/gone\n")
    assert "is set in" not in finding(machine, "stale-variable", "warning").message
