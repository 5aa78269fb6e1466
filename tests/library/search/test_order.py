"""The strategies, their order, and the settings that change it."""

import os
import sys

import pytest
from support import files, real
from support.host import ALL

from cuda_pathfinder import ConfigError, IncompatibleError, NotFoundError, UnknownNameError

KINDS = [
    ("nvrtc", "library"),
    ("cudart", "headers"),
    ("nvcc", "binary"),
    ("cudadevrt", "static"),
    ("device", "bitcode"),
]


@pytest.fixture
def crowded(host):
    """The same release in every place."""
    host.set(LD_LIBRARY_PATH=host.toolkit("loader", "13.0.88") / "lib64")
    host.wheels("13.0.88", ALL)
    host.set(
        CUDA_HOME=host.toolkit("home", "13.0.88"), CONDA_PREFIX=host.conda("conda", "13.0.88", ALL)
    )
    host.toolkit("usr/local/cuda", "13.0.88")
    return host


@pytest.mark.parametrize(("name", "kind"), KINDS)
def test_every_kind_goes_through_the_same_order(crowded, name, kind):
    order = ["system-loader", "site-packages", "CUDA_HOME", "conda", "well-known"]
    steps = [
        step for step in crowded.explain(name, kind).steps if step.verdict in ("chosen", "shadowed")
    ]
    assert list(dict.fromkeys(step.strategy for step in steps)) == order
    for first, strategy in enumerate(order):
        crowded.finder.configure({"order": order[first:]})
        assert crowded.find(name, kind).found_via == strategy


def test_the_stand_in_has_the_order_that_its_users_rely_on(crowded):
    crowded.stand_in = True
    crowded.set(CUDA_PATH=crowded.toolkit("path", "13.0.88"))
    paths = [
        path.removeprefix(str(crowded.root)).split("/")[1]
        for path in reversed(crowded.verdicts("nvrtc"))
        if path
    ]
    assert list(dict.fromkeys(paths)) == ["venv", "conda", "loader", "path", "home", "usr"]
    crowded.set(CUDA_PATHFINDER_ORDER="cuda_home, conda")
    assert crowded.find("nvrtc").detail == "CUDA_HOME"


def test_a_loaded_copy_comes_before_every_strategy_and_a_pin_before_that(crowded):
    crowded.loader.opened.append(str(crowded.root / "home/lib64/libnvrtc.so.13"))
    assert crowded.explain("nvrtc").found.found_via == "already-loaded"
    crowded.set(CUDA_PATHFINDER_PIN_NVRTC=crowded.root / "usr/local/cuda/lib64")
    assert crowded.explain("nvrtc").found.found_via == "pin"


@pytest.mark.parametrize(("variable", "lib"), [("CUDA_HOME", "lib"), ("CONDA_PREFIX", "lib64")])
def test_lib_and_lib64_are_swapped_in_a_step_of_their_own(host, variable, lib):
    root = host.toolkit("lib/cuda", "12.9.86", ["nvrtc"], lib=lib)
    host.set(**{variable: root})
    steps = [
        step
        for step in host.explain("nvrtc").steps
        if step.path and step.path.startswith(str(root))
    ]
    assert [step.verdict for step in steps[:2]] == ["absent", "chosen"]
    assert steps[1].path == str(root / lib / "libnvrtc.so.12")
    assert "lib/lib64 swap" in steps[1].reason


def test_the_interpreters_conda_counts_as_conda_although_its_rpath_offers_it(host):
    host.prefix = host.conda("env", "12.9.86")
    host.set(LD_LIBRARY_PATH=host.prefix / "lib", CONDA_PREFIX=host.conda("other", "12.9.86"))
    found = host.find("nvrtc")
    assert (found.path, found.found_via) == (str(host.prefix / "lib/libnvrtc.so.12"), "conda")
    assert (found.version, found.cuda_version) == ("12.9.86", (12, 9))


def test_wheels_are_taken_in_the_order_of_sys_path(host):
    sites = [
        host.wheels("13.0.88", ["nvvm"], "user"),
        host.wheels("13.0.88", ["nvvm", "nvrtc"], "system"),
    ]
    host.path = ["", None, str(host.write("python311.zip")), *map(str, sites)]
    assert host.find("nvvm").path.startswith(str(sites[0]))
    assert host.find("nvrtc").path.startswith(str(sites[1]))


@pytest.mark.parametrize("form", ["lib64/libnvrtc.so.12", "lib64", ""])
def test_a_pin_is_a_file_a_directory_or_an_install(host, form):
    host.wheels("12.9.86")
    root = host.toolkit("mine", "12.4.127")
    host.set(CUDA_PATHFINDER_PIN_NVRTC=root / form)
    assert host.find("nvrtc").path == str(root / "lib64/libnvrtc.so.12")


def test_root_takes_every_toolkit_component_from_one_install(crowded):
    root = crowded.toolkit("only", "12.9.86", ["nvrtc", "nvvm", "cudart"])
    crowded.driver()
    crowded.set(CUDA_PATHFINDER_ROOT=root)
    assert crowded.find("device", "bitcode").path.startswith(str(root))
    assert crowded.find("cuda").found_via == "system-loader"
    with pytest.raises(NotFoundError, match="Only the install that CUDA_PATHFINDER_ROOT names"):
        crowded.find("nvJitLink")


@pytest.mark.parametrize(
    ("variable", "value", "valid"),
    [
        ("POLICY", "lenient", "compatible, strict, first-found"),
        ("ORDER", "conda,pip", "system-loader,site-packages"),
        ("ORDER", ",", "system-loader,site-packages"),
        ("CUDA", "twelve", '12 or "12.9"'),
        ("CUDA", "12.9.1", '12 or "12.9"'),
        ("CUDA", "11", "nothing is installed"),
        ("ROOT", "/no/such/place", "/usr/local/cuda"),
        ("PIN_NVRTC", "/no/such/place", "use the path of nvrtc's file"),
        ("PIN_NVRCT", "/tmp", "Did you mean 'nvrtc'"),
    ],
)
def test_a_wrong_setting_is_an_error_that_names_it(crowded, variable, value, valid):
    crowded.environ[f"CUDA_PATHFINDER_{variable}"] = value
    with pytest.raises(ConfigError, match=f"CUDA_PATHFINDER_{variable}") as error:
        crowded.load("nvrtc")
    assert valid in str(error.value)


def test_a_pin_to_another_library_is_an_error(crowded):
    crowded.set(CUDA_PATHFINDER_PIN_NVRTC=crowded.root / "home/lib64/libcudart.so.13")
    with pytest.raises(ConfigError, match=r"another library: libcudart\.so\.13"):
        crowded.find("nvrtc")


@pytest.mark.parametrize(
    "setting", [{"policy": 1}, {"order": []}, {"cuda": 12.1}, {"root": 3}, {"pins": "nvrtc"}]
)
def test_configure_refuses_a_wrong_value_and_changes_nothing(crowded, setting):
    with pytest.raises(ConfigError, match=rf"configure\({next(iter(setting))}=\)"):
        crowded.finder.configure({"order": "conda", **setting})
    assert crowded.find("nvrtc").found_via == "system-loader"


def test_a_variable_wins_over_configure_and_what_is_loaded_stays(crowded):
    crowded.finder.configure({"order": "conda"})
    assert crowded.load("nvvm").found_via == "conda"
    crowded.set(CUDA_PATHFINDER_ORDER="CUDA_HOME")
    crowded.finder.configure({"order": "well-known"})
    assert crowded.load("nvvm").found_via == "conda"
    assert crowded.load("nvrtc").found_via == "CUDA_HOME"


def test_version_is_the_components_own_and_cuda_is_the_release(host):
    host.wheels("13.5.79")
    host.wheels("12.9.86")
    host.library("home/lib64", "libcusparse.so.12", "12.6.3.3")
    host.set(CUDA_HOME=host.toolkit("home", "13.0.88"))
    assert host.find("nvrtc", version="<13").version == "12.9.86"
    assert host.find("nvrtc", cuda="13.0").version == "13.0.88"
    assert host.find("cusparse", version="==12.*", cuda=13).cuda_version == (13, 0)
    with pytest.raises(IncompatibleError, match="meets CUDA 12"):
        host.find("cusparse", cuda=12)


@pytest.mark.parametrize("policy", ["compatible", "strict", "first-found"])
def test_a_request_is_never_given_up(host, policy):
    host.set(CUDA_PATHFINDER_POLICY=policy, CUDA_HOME=host.toolkit("home", "13.5.79"))
    host.wheels("13.0.88")
    with pytest.raises(IncompatibleError, match=r"version 13\.0\.88, but >=14 was asked for"):
        host.load("nvvm", ">=14")
    host.load("nvvm")
    with pytest.raises(IncompatibleError, match="is already loaded"):
        host.load("nvvm", ">=13.5")


def test_an_unknown_version_meets_no_request(host):
    host.library("home/nvvm/lib64", "libnvvm.so.4", "4.0.0")
    host.set(CUDA_HOME=host.root / "home")
    assert host.find("nvvm").version is None
    with pytest.raises(IncompatibleError, match="version unknown"):
        host.find("nvvm", version=">=1")


@pytest.mark.parametrize(
    ("request_", "valid"), [({"version": "12.4"}, '">=12.4"'), ({"cuda": "cu12"}, '"12.9"')]
)
def test_a_malformed_request_shows_a_valid_form(host, request_, valid):
    with pytest.raises(ConfigError, match=f"{next(iter(request_))}= is .*{valid}"):
        host.find("nvrtc", **request_)


def test_names_take_any_case_and_a_typo_is_not_a_miss(host):
    host.wheels("13.0.88")
    host.driver()
    assert host.find("NVJITLINK").name == "nvJitLink"
    assert (host.find("driver").name, host.find("libdevice", "bitcode").name) == ("cuda", "device")
    with pytest.raises(UnknownNameError, match="Did you mean 'nvJitLink'") as error:
        host.load("libnvjitlnk.so")
    assert isinstance(error.value, ValueError)
    assert not isinstance(error.value, NotFoundError)
    with pytest.raises(UnknownNameError, match="the kind 'binary'"):
        host.find("nvdisasm")


def test_the_current_directory_is_not_searched(host, monkeypatch):
    host.wheels("13.0.88", site=host.toolkit("here", "13.0.88") / "lib64")
    monkeypatch.chdir(host.root / "here/lib64")
    host.set(CUDA_HOME="", CUDA_PATH=" ", CONDA_PREFIX="", PATH=os.pathsep)
    assert host.explain("nvrtc").found is None
    host.path.append("")
    assert host.find("nvrtc").found_via == "site-packages"


def test_a_pin_that_is_set_after_a_find_counts_for_the_load(crowded):
    crowded.find("nvrtc")
    crowded.set(CUDA_PATHFINDER_PIN_NVRTC=crowded.root / "home")
    assert crowded.load("nvrtc").found_via == "pin"


def test_root_loads_no_second_copy_of_a_soname(host):
    host.loader.opened.append(str(host.toolkit("old", "13.0.88") / "lib64/libnvJitLink.so.13"))
    host.set(CUDA_PATHFINDER_ROOT=host.toolkit("new", "13.5.79"))
    with pytest.raises(IncompatibleError, match="Ask for it before the import"):
        host.load("nvJitLink", ">=13.5")


def test_root_finds_builtins_of_any_minor_in_a_system_directory(host):
    host.set(
        CUDA_PATHFINDER_ROOT=host.toolkit(
            "usr", "12.0.140", ["nvrtc", "cudart"], lib="lib/x86_64-linux-gnu"
        )
    )
    host.write(
        "usr/lib/x86_64-linux-gnu/libnvrtc.so.12.0.140",
        files.elf("libnvrtc.so.12", imports=["dlopen"]),
    )
    host.load("nvrtc")
    assert os.path.basename(host.loader.opened[0]) == "libnvrtc-builtins.so.12.0"


def test_a_venv_that_sees_its_conda_base_and_the_user_site(host):
    real.call(
        sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", host.root / "env"
    )
    host.python = host.root / "env/bin/python"
    host.wheels(
        "12.9.86", ["nvrtc"], f"home/.local/lib/python3.{sys.version_info[1]}/site-packages"
    )
    base = host.conda("base", "12.9.86")
    program = (
        f"import sys; sys.base_prefix = {str(base)!r}; "
        "print(cp.load('nvrtc').path, cp.load('nvvm').found_via)"
    )
    path, found_via = host.code(program).split()
    assert "/home/.local/" in path
    assert found_via == "conda"
