"""An extension that is built for another torch or for the CPU, and bitsandbytes' binaries."""

import pytest
from support import files, frameworks, real
from support.doctor import checks, pip
from support.host import write
from support.index import TORCH, Environment, extension
from support.programs import package

from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.packages.torch.companions import replace_extension

ERROR = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
NEW_ERROR = (
    "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
)
LONG = "_ZN2at" + "4long" * 80 + "Ev"
LINKS = "libc10.so", "libtorch_cuda.so", "libc.so.6"


def with_torch(host, major=12):
    env = Environment(host, driver=(13, 0), gpu=(8, 6)).install(f"torch=={TORCH[major]}")
    for name, symbols in ("c10", [ERROR]), ("torch_cpu", [LONG]), ("torch_cuda", []):
        data = files.elf(f"lib{name}.so", functions=dict.fromkeys(symbols, files.returns(0)))
        host.write(host.site / f"torch/lib/lib{name}.so", data)
    return env


@pytest.fixture
def env(host):
    return with_torch(host)


def built(*symbols, links=LINKS):
    return files.elf("", links, imports=symbols)


def test_an_extension_whose_symbols_torch_has_is_healthy(env):
    env.add("attention", "1.0", {"attention/_C.so": built(ERROR, LONG, "PyModule_Create")})
    report = env.doctor()
    assert (report.findings, report.verdicts["attention"]) == ({}, "ok")


@pytest.mark.parametrize(
    ("path", "symbol"),
    [("/usr/bin", "c10::Error::Error(c10::SourceLocation, std::string)"), ("", NEW_ERROR)],
)
def test_an_extension_is_told_what_to_be_built_against(env, path, symbol):
    env.host.set(PATH=path)
    env.add("attention", "1.0", {"attention/_C.so": built(NEW_ERROR)})
    found = env.doctor().findings["torch-build:attention"]
    assert (found.status, list(found.fixes)) == ("problem", [])
    assert f"_C.so needs {symbol}, which" in describe(found)
    assert "torch 2.5.1 with CUDA 12.4 and _GLIBCXX_USE_CXX11_ABI=0" in describe(found)


def test_a_library_that_this_torch_no_longer_has(env):
    env.add("old", "1.0", {"old/_C.so": built(links=[*LINKS, "libtorch_cuda_cu.so"])})
    assert env.doctor().findings["torch-build:old"].mentions("libtorch_cuda_cu.so")


def test_one_of_several_builds_is_enough(env):
    env.add("both", "1.0", {"both/2.5/_C.so": built(ERROR), "both/2.9/_C.so": built(NEW_ERROR)})
    assert env.doctor().findings == {}


def test_a_build_for_another_makers_gpus_counts_only_where_it_is_the_only_one(env):
    rocm = {"both/_rocm.so": built(links=["libc10.so", "libtorch_hip.so", "libcudart.so.12"])}
    env.add("both", "1.0", rocm)
    assert env.doctor().findings["torch-build:both"].mentions("libtorch_hip.so")
    env.add("both", "1.0", {**rocm, "both/_cuda.so": built(ERROR)})
    assert "torch-build:both" not in env.doctor().findings


@pytest.mark.parametrize(
    ("library", "runpath"), [("libtorchtrt.so", None), ("libops.so", "$ORIGIN/../base")]
)
def test_an_extension_may_link_to_another_packages_extension(env, library, runpath):
    base = files.elf(library, functions={NEW_ERROR: files.returns(0)})
    env.add("base", "1.0", {f"base/{library}": base})
    top = files.elf("", [*LINKS, library], imports=[NEW_ERROR], runpath=runpath)
    env.add("top", "1.0", {"top/_C.so": top})
    assert env.doctor().findings == {}


@pytest.mark.parametrize(
    ("build", "wanted"),
    [("cu129", ["torchvision==0.23.0+cu129"]), ("cpu", ["torchvision==0.23.0+cpu"]), ("nv25", [])],
)
def test_a_companion_comes_from_the_index_of_its_torch(env, build, wanted):
    env.add("torch", f"2.8.0+{build}")
    env.add("torchvision", "0.21.0")
    fix = replace_extension(env.host.target(), "torchvision")
    assert [str(spec) for spec in (fix.packages if fix else ())] == wanted
    assert not fix or fix.index.endswith(f"/whl/{build}")


def test_conda_is_asked_for_another_build_of_the_right_release(env):
    env.host.write(env.installed["torch"].info / "INSTALLER", "conda\n")
    env.host.write(env.host.prefix / "conda-meta/torchvision-0.20.1-cpu_py311_0.json")
    env.add("torchvision", "0.20.1", {"torchvision/_C.so": built(ERROR, links=["libc10.so"])})
    assert "torchvision=*=*cu*" in "".join(env.doctor().commands)


def test_a_damaged_torch_is_not_blamed_on_its_extensions(env):
    env.add("attention", "1.0", {"attention/_C.so": built(LONG)})
    env.host.write(env.host.site / "torch/lib/libtorch_cpu.so", b"\x7fELF")
    assert "torch-build:attention" not in env.doctor().findings


@pytest.mark.parametrize(
    ("gpu", "wanted"),
    [
        ((8, 6), ["torch==2.5.1+cu124", "torchvision==0.20.1+cu124"]),
        ((), ["torchvision==0.20.1+cpu"]),
    ],
)
def test_a_companion_follows_torch_to_the_cpu_only_without_a_gpu(host, gpu, wanted):
    env = Environment(host, driver=(13, 0) if gpu else (), gpu=gpu)
    paths = {f"torch/lib/{name}": files.elf(name) for name in ("libc10.so", "libtorch_cpu.so")}
    env.add("torch", "2.5.1+cpu", {**paths, "torch/version.py": b"cuda = None\n"})
    env.add("torchvision", "0.20.1", {"torchvision/_C.so": built()})
    for report in env.doctor(), env.doctor(packages=["torchvision"]):
        assert [str(spec) for fix in report.plan for spec in fix.packages] == wanted


def test_an_extension_may_define_a_symbol_in_torchs_namespace(env):
    own = files.elf("libown.so", functions={NEW_ERROR: files.returns(0)})
    paths = {"own/_C.so": built(NEW_ERROR, links=[*LINKS, "libown.so"]), "own/libown.so": own}
    env.add("own", "1.0", paths)
    assert env.doctor().findings == {}


@pytest.mark.parametrize(("symbol", "status"), [(NEW_ERROR, "problem"), (ERROR, "warning")])
def test_a_companion_gets_the_release_that_fits(env, symbol, status):
    env.add("torchvision", "0.21.0", {"torchvision/_C.so": built(symbol)}, ["torch==2.6.0"])
    report = env.doctor()
    assert report.findings["torch-build:torchvision"].status == status
    assert [str(spec) for fix in report.plan for spec in fix.packages] == ["torchvision==0.20.1"]


@pytest.mark.parametrize(
    ("version", "build", "wanted"),
    [("2.11.0", "cu132", ["torchaudio>=2.11.1"]), ("2.11.0", "cu130", []), ("2.11.1", "cu132", [])],
)
def test_a_companion_that_refuses_torchs_cuda(host, version, build, wanted):
    env = with_torch(host, 13)
    paths = {
        "torchaudio/lib/_torchaudio.so": built(ERROR),
        "torchaudio/version.py": f"__version__ = '{version}+{build}'\n".encode(),
    }
    env.add("torchaudio", version, paths)
    assert [str(spec) for fix in env.doctor().plan for spec in fix.packages] == wanted


@pytest.mark.parametrize(
    ("name", "version", "wanted"),
    [("torchvision", "0.20.1+cpu", ["torchvision==0.20.1+cu124"]), ("scatter", "2.1+pt25cpu", [])],
)
def test_an_extension_for_the_cpu_beside_a_torch_for_cuda(env, name, version, wanted):
    env.add(name, version, {f"{name}/_C.so": built(ERROR, links=["libc10.so"])})
    report = env.doctor()
    assert report.findings[f"cpu-build:{name}"].status == "warning"
    assert [str(spec) for fix in report.plan for spec in fix.packages] == wanted


def add_bitsandbytes(env, version, *builds):
    paths = {
        f"bitsandbytes/libbitsandbytes_cuda{build}.so": extension(f"libcudart.so.{build[:2]}")
        for build in builds
    }
    env.add("bitsandbytes", version, paths, ["torch"])


@pytest.mark.parametrize(
    ("version", "builds", "override", "commands"),
    [
        ("0.49.2", ["124"], None, []),
        ("0.49.2", ["124"], "", []),
        ("0.49.2", ["121", "126"], "121", []),
        ("0.50.2", ["121"], None, []),
        ("0.49.2", ["121"], None, [pip("install", "bitsandbytes>=0.50", "torch==2.5.1")]),
        ("0.49.2", ["124"], "12.4", ["unset BNB_CUDA_VERSION"]),
        ("0.49.2", ["124", "130"], "130", ["unset BNB_CUDA_VERSION"]),
        ("0.50.2", ["124"], "", ["unset BNB_CUDA_VERSION"]),
        ("0.49.2", ["121", "123", "126"], "124", ["export BNB_CUDA_VERSION=123"]),
    ],
)
def test_the_binary_that_bitsandbytes_opens(env, version, builds, override, commands):
    add_bitsandbytes(env, version, *builds)
    env.host.set(**{} if override is None else {"BNB_CUDA_VERSION": override})
    report = env.doctor()
    assert report.commands == commands
    assert list(report.findings) == ["binary:bitsandbytes"] * len(commands)


def test_no_upgrade_is_advised_where_bitsandbytes_has_dropped_torchs_cuda(env):
    add_bitsandbytes(env, "0.50.2", "130")
    found = env.doctor().findings["binary:bitsandbytes"]
    assert (found.status, list(found.fixes)) == ("problem", [])
    assert found.notes[-1].kind == "older-bitsandbytes"


def test_a_wrong_override_does_not_hide_that_no_binary_would_do(env):
    add_bitsandbytes(env, "0.41.0", "118")
    env.host.set(BNB_CUDA_VERSION="124")
    assert env.doctor().commands == [
        "unset BNB_CUDA_VERSION",
        pip("install", "bitsandbytes>=0.50", "torch==2.5.1"),
    ]


def test_a_bitsandbytes_whose_files_are_out_of_sight_is_not_blamed(env):
    env.add("bitsandbytes", "0.49.2", requires=["torch"])
    assert "binary:bitsandbytes" not in env.doctor().findings


def test_a_pinned_bitsandbytes_gets_the_override(env):
    add_bitsandbytes(env, "0.49.2", "121")
    env.add("trainer", "1.0", requires=["bitsandbytes==0.49.2"])
    assert env.assert_fixed(after="torch") == ["export BNB_CUDA_VERSION=121"]


def read_real(host, torch, *wheels):
    """The findings for some real wheels beside a real torch, by id."""
    frameworks.machine(host, torch)
    host.path.append(str(real.target(*wheels)))
    report = host.json("doctor", "--gpu", "sm_86", status=None)
    return {check["id"]: check for check in report["checks"] if check["status"] != "ok"}


@pytest.mark.real
@pytest.mark.frameworks
def test_real_companions_that_fit(host):
    wheels = "torchvision==0.20.1", "torchaudio==2.5.1", "xformers==0.0.28.post3"
    found = read_real(host, frameworks.TORCH_12, *wheels, "bitsandbytes==0.49.2")
    assert [name for name in found if ":" in name] == []


@pytest.mark.real
@pytest.mark.frameworks
def test_real_companions_for_other_torches(host):
    wheels = "torchvision==0.21.0", "torchaudio==2.11.0", "xformers==0.0.29.post3"
    found = read_real(host, frameworks.TORCH_12, *wheels)
    assert "torchvision==0.20.1" in found["torch-build:torchvision"]["fix"]
    assert "torchaudio==2.5.1" in found["requirements:torchaudio"]["fix"]
    assert "_GLIBCXX_USE_CXX11_ABI=0" in found["torch-build:xformers"]["message"]


@pytest.mark.real
@pytest.mark.frameworks
def test_a_real_bitsandbytes_has_no_binary_for_cuda_13_2(host):
    found = read_real(host, frameworks.ONNXRUNTIME, "bitsandbytes==0.49.2")
    assert "libbitsandbytes_cuda132" in found["binary:bitsandbytes"]["message"]


@pytest.mark.parametrize(
    ("source", "statuses"),
    [
        ("from . import _C", []),
        ("raise RuntimeError('operator vision::nms does not exist')", ["problem"]),
    ],
)
def test_the_import_decides_where_only_a_pin_tells(host, source, statuses):
    host.torch("13.0")
    library = write(host.site / "torch/lib/libtorch_cuda.so", files.elf("libtorch_cuda.so"))
    write(host.site / "torch/__init__.py")
    package(host, "vision", library.name, requires=["torch==2.8.0"], runpath=str(library.parent))
    write(host.site / "vision/__init__.py", source)
    assert [check.status for check in checks(host) if check.id == "torch-build:vision"] == statuses


@pytest.mark.parametrize(
    ("version", "requirement", "has_a_command"),
    [
        ("0.0.29", "torch==2.6.0", True),
        ("0.0.35", "torch>=2.10", True),
        ("0.0.29", "torch", False),  # so the installer cannot tell which release fits
        ("0.0.29+mine", "torch==2.6.0", False),
    ],
)
def test_the_installer_finds_an_extensions_release(env, version, requirement, has_a_command):
    env.add("xformers", version, {"xformers/_C.so": built(NEW_ERROR)}, [requirement])
    command = pip("install", f"xformers!={version}", "torch==2.5.1")
    assert env.doctor().commands == [command] * has_a_command


def test_conda_holds_torch_for_one_command_only(env):
    add_bitsandbytes(env, "0.49.2", "118")
    for name in "torch", "bitsandbytes":
        env.host.write(env.installed[name].info / "INSTALLER", "conda\n")
    env.host.write(env.host.prefix / "conda-meta/pytorch-2.5.1-cuda124_py311_0.json")
    (command,) = env.doctor().commands
    pins = "CONDA_PINNED_PACKAGES=pytorch=2.5.1 MAMBA_PINNED_PACKAGES=pytorch=2.5.1"
    assert command.startswith(f"env {pins} conda install")
    assert command.endswith('conda-forge "bitsandbytes>=0.50"')
