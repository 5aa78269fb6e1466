"""A verdict for each package, and one plan whose steps harm no package and no other step."""

import os
import random

import pytest
from support import files
from support.doctor import checks, findings, gpu, loads, pick, pip, toolkit, use_own_python, wheels
from support.gpus import on_the_bus
from support.host import write
from support.index import INDEX, TORCH, Environment, extension, wheel_name

from cuda_pathfinder._model import Probe
from cuda_pathfinder._tool.doctor.checks.cpu_builds import check_cpu_builds
from cuda_pathfinder._tool.doctor.context import DoctorContext, Request
from cuda_pathfinder._tool.doctor.plan import make_plan
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.doctor.supply import upgrade_links
from cuda_pathfinder._tool.doctor.variables import drop_from_python_path

TORCH12, TORCH13 = (f"torch=={TORCH[major]}" for major in (12, 13))
ENABLE = "python -m cuda_pathfinder enable"
REINSTALL = "install --force-reinstall --no-deps"
PROVIDER = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
H100 = {"driver": (13, 0), "gpu": (9, 0)}


@pytest.fixture
def env(host):
    return Environment(host)


def from_pytorch(build, *requirements):
    names = [requirement.partition("==")[0] for requirement in requirements]
    links = [f"--find-links https://download.pytorch.org/whl/{build}/{name}/" for name in names]
    return pip(
        " ".join(["install", *links]), *(f"{requirement}+{build}" for requirement in requirements)
    )


def kept_whole(kept, *removed):
    """The build that stays gets its files back, and the others go without taking them."""
    keep_shared = " ".join(["keep_shared", *removed])
    return [pip(REINSTALL, kept), keep_shared, pip("uninstall -y", *removed)]


def cpu_torch(env, **values):
    lines = [f"{name} = {value!r}\n" for name, value in ({"cuda": None} | values).items()]
    env.add("torch", "2.13.0+cpu", {"torch/version.py": "".join(["\n", *lines]).encode()})


# Verdicts


@pytest.mark.parametrize("torch", [TORCH12, TORCH13])
def test_healthy_torch_has_no_finding_and_no_plan(env, torch):
    report = env.install(torch).doctor()
    assert (report.findings, report.commands, report.verdicts) == ({}, [], {"torch": "ok"})


def test_a_library_that_is_out_of_sight_gets_enable(env):
    report = env.install(TORCH13, "engine==13.0").doctor()
    assert report.findings["needs:engine"].kind == "needs.unseen"
    assert report.verdicts == {"torch": "ok", "engine": "problem"}
    assert env.assert_fixed() == [ENABLE]


def test_a_package_of_another_major_that_has_no_other_build_gets_a_second_cuda(env):
    env.install(TORCH13, "engine==12.0")
    assert env.assert_fixed() == [pip("install", "nvidia-cublas-cu12"), ENABLE]


def test_a_package_that_looks_in_the_wheels_needs_no_enable(env):
    env.install(TORCH12).remove("nvidia-cublas-cu12")
    assert env.assert_fixed() == [pip("install", "nvidia-cublas-cu12==12.4.127")]


@pytest.mark.parametrize("source", [b"", b"# TODO: ctypes.CDLL(path, ctypes.RTLD_GLOBAL)"])
@pytest.mark.parametrize(("requires", "plan"), [(["nvidia-cublas"], []), ([], [ENABLE])])
def test_only_a_run_tells_whether_a_package_loads_the_wheel_it_requires(
    env, source, requires, plan
):
    paths = {"search/_C.abi3.so": extension("libcublas.so.13"), "search/loader.py": source}
    paths["search_gpu.libs/libblas.so.3"] = files.elf("libblas.so.3")
    env.install("nvidia-cublas").add("search-gpu", "1.0", paths, requires)
    assert env.doctor().commands == plan


def test_a_copy_that_lacks_a_symbol_gets_enable(env):
    old = env.host.toolkit("old", "12.1.105", ["nvJitLink"]) / "lib64"
    data = files.elf(
        "",
        ["libnvJitLink.so.12"],
        imports=["__nvJitLinkCreate_12_4"],
        runpath="$ORIGIN/../nvidia/nvjitlink/lib",
    )
    env.install("nvidia-nvjitlink-cu12==12.4.127").add("tool", "1.0", {"tool/_C.abi3.so": data})
    env.host.set(LD_LIBRARY_PATH=old)
    assert env.doctor().findings["needs:tool"].mentions("__nvJitLinkCreate_12_4")
    assert env.assert_fixed() == [ENABLE]


def test_no_library_is_advised_that_the_driver_cannot_run(host):
    report = Environment(host, driver=(12, 4)).install("engine==13.0").doctor()
    assert report.findings["needs:engine"].notes[-1].kind == "unfit-build"
    assert report.commands == []


def test_a_backend_that_cannot_load_is_no_problem(env):
    paths = {
        "tool/_C.abi3.so": extension("libcudart.so.13", runpath="$ORIGIN/../nvidia/cu13/lib"),
        "tool/libtool_dnn.so": extension("libcudnn.so.9"),
    }
    env.install(TORCH13).add("tool", "1.0", paths)
    assert env.doctor().findings == {}


def test_an_extension_of_torch_for_another_major_gets_no_second_cuda(env):
    env.install(TORCH12)
    env.add("kernels", "1.0", {"kernels/_C.abi3.so": extension("libcudart.so.13")}, ["torch"])
    report = env.doctor()
    assert report.findings["requirements:kernels"].kind == "requirements.other-major-than-torch"
    assert report.commands == []


def test_a_companion_of_another_major_comes_from_torchs_index(env):
    env.install(TORCH13)
    paths = {"torchvision/_C.so": extension("libcudart.so.12")}
    env.add("torchvision", "0.26.0+cu128", paths, ["torch"])
    assert env.doctor().commands == [from_pytorch("cu130", "torchvision==0.26.0") + f' "{TORCH13}"']


def test_what_an_extra_says_counts_for_a_library_that_is_there(env):
    requires = [
        'nvidia-nvjitlink>=13.5; extra == "cuda"',
        'nvidia-npp; extra == "cuda"',
        'nvidia-cuda-nvrtc>=99; extra == "test"',
    ]
    env.install("nvidia-nvjitlink==13.0.88", "nvidia-cuda-nvrtc==13.0.88")
    env.add("arrays", "1.0", requires=requires)
    assert env.assert_fixed() == [pip("install", "nvidia-nvjitlink>=13.5")]


def test_an_extra_that_a_package_does_without_yields_to_torchs_pin(env):
    paths = {"maths/_C.abi3.so": extension("libcudart.so.13", runpath="$ORIGIN/../nvidia/cu13/lib")}
    env.install(TORCH13).add("maths", "1.0", paths, ['nvidia-nccl-cu13>=2.28; extra == "cluster"'])
    assert env.doctor().findings == {}


def test_cupy_before_14_does_not_look_in_the_wheels(env):
    env.install(TORCH12).add("cupy-cuda12x", "13.6.0", *INDEX["cupy-cuda12x"]["14.2.0"])
    message = describe(env.doctor().findings["needs:cupy-cuda12x"])
    assert "cannot see libcublas.so.12, libnvrtc.so.12" in message
    assert env.assert_fixed() == [ENABLE]


def test_cupy_without_cublas_runs_kernels_and_so_has_only_a_warning(env):
    env.install("cupy-cuda12x", "nvidia-cuda-nvrtc-cu12", "nvidia-cuda-runtime-cu12")
    assert {found.status for found in env.doctor().findings.values()} == {"warning"}
    assert "nvidia-cublas-cu12" in env.assert_fixed()[0]


def test_cupy_needs_cublas_though_it_no_longer_links_to_it(env):
    env.install("nvidia-cuda-nvrtc-cu12").add("cupy-cuda12x", "14.3.0", {"cupy/core.py": b""})
    assert env.assert_fixed() == [pip("install", "nvidia-cublas-cu12")]


def test_a_requirement_that_a_toolkit_meets_is_no_problem(env):
    env.install(TORCH13).remove(*(name for name in env.installed if name != "torch"))
    root = env.host.toolkit("usr/local/cuda", "13.0.88", ["cudart", "cublas"])
    env.host.library(root / "lib64", "libnccl.so.2", "2.28.3")
    env.host.set(LD_LIBRARY_PATH=root / "lib64")
    assert env.doctor().findings == {}


def test_a_library_that_nothing_needs_gets_no_advice(env):
    env.install(TORCH13, "nvidia-cuda-nvcc-cu12")
    env.host.wheels("12.9.86", ["cusparse"])  # which lacks nvJitLink 12
    report = env.doctor()
    assert (report.findings, report.commands) == ({}, [])


def test_a_library_that_lacks_only_the_driver_is_no_problem(env):
    paths = {
        "nvidia/cublasmp/cu13/lib/libcublasmp.so.0": files.elf("libcublasmp.so.0", ["libcuda.so.1"])
    }
    env.install("nvidia-cuda-runtime").add("nvidia-cublasmp-cu13", "0.5.0", paths)
    assert env.doctor().findings == {}


def test_the_cpu_build_of_torch_moves_with_its_companions(host):
    env = Environment(host, **H100)
    cpu_torch(env)
    env.add("torchvision", "0.28.0+cpu", requires=["torch==2.13.0"])
    report = env.doctor()
    assert list(report.findings) == ["cpu-build:torch"]
    assert report.commands == [from_pytorch("cu130", "torch==2.13.0", "torchvision==0.28.0")]


@pytest.mark.parametrize(("machine", "values"), [({}, {}), (H100, {"hip": "6.4"})])
def test_torch_with_no_gpu_or_for_another_makers_is_left_alone(host, machine, values):
    env = Environment(host, **machine)
    cpu_torch(env, **values)
    assert env.doctor().findings == {}


@pytest.mark.parametrize(
    ("driver", "wanted"), [((13, 0), "jax[cuda13]>=0.7.2"), ((12, 8), "jax[cuda12]>=0.4.28")]
)
def test_jax_without_its_plugin_gets_the_one_that_the_driver_runs(host, driver, wanted):
    env = Environment(host, driver, (9, 0))
    env.add("jax", "0.10.2", {"jax/version.py": b""})
    assert env.doctor().commands == [pip("install", wanted)]


def test_onnxruntime_for_the_cpu_is_a_finding_only_where_nothing_else_uses_the_gpu(host):
    env = Environment(host, **H100)
    env.add("onnxruntime", "1.30.0", {"onnxruntime/capi/state.so": extension()})
    assert list(env.doctor().findings) == ["cpu-build:onnxruntime"]
    assert env.install(TORCH13).doctor().findings == {}


# The plan


def test_the_odd_package_is_swapped(env):
    assert env.install(TORCH13, "cupy-cuda12x").assert_fixed() == [
        pip("install", "cupy-cuda13x", TORCH13),
        "keep_shared cupy-cuda12x",
        pip("uninstall -y", "cupy-cuda12x"),
    ]


def test_a_new_compiler_does_not_meet_the_linker_of_another_major(env):
    env.install("cupy-cuda13x", "nvidia-cublas", "nvidia-cuda-runtime", "nvidia-nccl-cu13")
    env.install("plots==13.0", "nvidia-nvjitlink-cu12")
    wanted = "nvidia-cuda-nvrtc==13.*", "nvidia-nvjitlink==13.*"
    assert env.assert_fixed() == [pip("install", *wanted)]


def test_an_odd_package_that_another_requires_gets_a_second_cuda(env):
    (command,) = env.install(TORCH13, "plots==12.0").assert_fixed()
    assert "nvidia-cublas-cu12" in command
    assert "cupy" not in command


def test_an_install_is_narrowed_to_what_others_allow(env):
    env.install("nvidia-nvjitlink==13.0.88", "nvidia-cuda-nvrtc==13.5.79")
    env.add("careful", "1.0", requires=["nvidia-nvjitlink<13.6"])
    assert env.assert_fixed() == [pip("install", "nvidia-nvjitlink>=13.5,<13.6")]


def test_requirements_that_contradict_each_other_get_the_choice_and_no_command(env):
    env.install("frames==13.0", TORCH13)
    report = env.doctor()
    message = describe(report.findings["requirements:frames"])
    assert "No fix is safe: torch 2.11.0 requires nvidia-nvjitlink==13.0.88" in message
    assert report.commands == []


def test_a_pin_behind_another_packages_extra_is_kept_too(env):
    env.install("nvidia-nvjitlink==13.0.88", "nvidia-cuda-nvrtc==13.5.79")
    env.add("cuda-toolkit", "13.0.2", requires=['nvidia-nvjitlink==13.0.88; extra == "link"'])
    env.add("model", "1.0", requires=["cuda-toolkit[link]"])
    assert env.assert_fixed() == [pip("install", "nvidia-cuda-nvrtc==13.0.*")]


def test_an_nvvm_that_nothing_asks_for_may_be_newer_than_torchs_linker(env):
    assert env.install(TORCH13, "nvidia-nvvm==13.5.79").doctor().findings == {}


def test_of_two_builds_of_cupy_one_stays_and_is_made_whole(env):
    assert env.install(TORCH13, "cupy-cuda13x", "cupy-cuda12x").assert_fixed() == [
        pip(REINSTALL, "cupy-cuda13x==14.2.0"),
        pip("install", "cupy-cuda13x", TORCH13),
        "keep_shared cupy-cuda12x",
        pip("uninstall -y", "cupy-cuda12x"),
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "status"),
    [
        ("search-gpu-cu13", "search-cpu", "problem"),
        ("trees", "trees-cpu", "problem"),
        ("paddle-gpu", "paddle", "problem"),
        ("nvidia-libnvcomp-cu13", "nvidia-libnvcomp-cu12", "warning"),
        ("tensorrt-cu13-libs", "tensorrt-cu12-libs", "warning"),
    ],
)
def test_of_two_builds_of_any_package_the_right_one_gets_the_files(env, right, wrong, status):
    env.install(TORCH13)
    for name in right, wrong:
        env.add(name, "1.0", {"shared/libcore.so": files.elf("libcore.so", text=name.encode())})
    report = env.doctor()
    (finding,) = report.findings.values()
    assert finding.status == status
    assert finding.facts["winner"] == f"{wrong} 1.0"
    assert report.commands == kept_whole(f"{right}==1.0", wrong)


@pytest.mark.parametrize("name", ["nvidia-nvtx", "nvidia-libnvcomp-cu13", "tensorrt-cu13-libs"])
def test_a_wheel_that_suits_any_major_is_checked_for_damage_too(env, name):
    env.install(TORCH13).add(name, "13.0.1", {"some/header.h": b"whole"})
    write(env.host.site / "some/header.h", b"cut")
    assert env.doctor().commands == [pip(REINSTALL, f"{name}==13.0.1")]


def test_two_builds_that_share_no_binary_are_no_finding(env):
    for name in "search-gpu", "search-cpu":
        env.add(name, "1.0", {f"{name}/libcore.so": files.elf("libcore.so"), "doc": name.encode()})
    assert env.install(TORCH13).doctor().findings == {}


def test_a_wheel_that_has_overwritten_torchs_goes_and_torchs_comes_back(env):
    report = env.install(TORCH13, "nvidia-nccl-cu12").doctor()
    assert report.verdicts == {"torch": "problem"}
    assert env.assert_fixed() == kept_whole("nvidia-nccl-cu13==2.27.7", "nvidia-nccl-cu12")


@pytest.mark.parametrize("last", ["nvidia-nccl-cu12==2.28.3", "nvidia-nccl-cu13==2.27.7"])
def test_of_two_nccls_that_are_both_required_the_newer_one_serves(env, last):
    env.install(TORCH13, "nvidia-nccl-cu12==2.28.3").install(last, force=True)
    env.add("trees", "1.0", requires=["nvidia-nccl-cu12"])
    env.follow(env.doctor().plan)
    report = env.doctor()
    (finding,) = report.findings.values()
    assert (finding.status, report.commands) == ("warning", [])
    assert finding.facts["winner"] == "nvidia-nccl-cu12 2.28.3"


@pytest.mark.parametrize(
    ("torch", "version", "major", "versions"),
    [(TORCH13, "1.22.0", 12, ">=1.27"), (TORCH12, "1.32.0", 13, ">=1.21,<1.27")],
)
def test_onnxruntime_is_swapped_for_its_release_of_torchs_major(
    env, torch, version, major, versions
):
    provider = extension(f"libcublas.so.{major}")
    env.install(torch).add("onnxruntime-gpu", version, {PROVIDER: provider})
    wanted = f"onnxruntime-gpu[cuda,cudnn]{versions}"
    assert env.doctor().commands == [pip("install", wanted, torch), ENABLE]


def test_a_package_whose_wheel_has_overwritten_torchs_is_swapped(env):
    runpath = "$ORIGIN/../../nvidia/cublas/lib:$ORIGIN/../../nvidia/nccl/lib"
    provider = extension("libcublas.so.12", "libnccl.so.2", runpath=runpath)
    env.install(TORCH13, "nvidia-cublas-cu12", "nvidia-nccl-cu12")
    env.add("onnxruntime-gpu", "1.22.0", {PROVIDER: provider})
    assert env.doctor().commands[:4] == [
        pip(REINSTALL, "nvidia-nccl-cu13==2.27.7"),
        pip("install", "onnxruntime-gpu[cuda,cudnn]>=1.27", TORCH13),
        "keep_shared nvidia-nccl-cu12",
        pip("uninstall -y", "nvidia-nccl-cu12"),
    ]


def test_no_extra_is_asked_for_that_would_overwrite_torchs_wheel(host):
    env = Environment(host, **H100).install(TORCH13)
    env.add("jax", "0.6.2", {"jax/version.py": b""})  # which has no plugin for CUDA 13
    report = env.doctor()
    assert "would overwrite nvidia-nccl-cu13" in describe(report.findings["cpu-build:jax"])
    assert report.commands == []


def test_condas_build_for_the_cpu_is_swapped_by_its_build_string(host):
    host.conda(host.prefix, "12.9.86")
    env = Environment(host, **H100)
    env.add("jax", "0.9.0", {"jax/version.py": b""})
    write(env.installed["jax"].info / "INSTALLER", "conda")
    assert env.doctor().commands[0].endswith('"jaxlib=*=*cuda*" "cuda-version=12"')


def test_a_projects_own_requirement_is_one_that_the_plan_may_change(env):
    host = env.host
    host.write("pyproject.toml", '[project]\nname = "My_App"\ndependencies = ["cupy-cuda12x"]')
    host.write("uv.lock")
    write(host.prefix / "pyvenv.cfg", "uv = 0.9")
    host.set(UV_PROJECT_ENVIRONMENT=host.prefix)
    env.install(TORCH13, "cupy-cuda12x").add("my-app", "0.1", requires=["cupy-cuda12x"])
    hold = f"--upgrade-package {TORCH13}"  # which the manifest does not get
    assert env.assert_fixed()[0] == f'uv add --project {host.root} {hold} "cupy-cuda13x"'


def test_the_nearer_of_two_projects_that_claim_the_environment_is_changed(env):
    host, library = env.host, env.host.root / "library"
    host.write("pyproject.toml", '[project]\nname = "app"\ndependencies = ["cupy-cuda12x"]')
    host.write("pdm.lock")
    host.write(".pdm-python", str(host.prefix / "bin/python"))
    write(host.prefix / "pyvenv.cfg", "uv = 0.9")
    # With this variable, as in many containers, every uv project on sys.path makes the claim.
    host.set(UV_PROJECT_ENVIRONMENT=host.prefix)
    write(library / "pyproject.toml", '[project]\nname = "library"')
    write(library / "uv.lock")
    host.path.append(str(library))
    env.install(TORCH13, "cupy-cuda12x")
    assert f"pdm add --project {host.root} " in env.doctor().commands[0]


def test_no_wheel_is_installed_over_one_that_torch_needs(env):
    env.install(TORCH13).add("cluster", "1.0", requires=["nvidia-nccl-cu12"])
    report = env.doctor()
    assert "would overwrite nvidia-nccl-cu13" in describe(report.findings["requirements:cluster"])
    assert report.commands == []


@pytest.mark.parametrize(("requires", "length"), [([], 3), (["onnxruntime"], 1)])
def test_onnxruntime_for_the_cpu_has_overwritten_the_one_for_the_gpu(env, requires, length):
    for name in "onnxruntime-gpu", "onnxruntime":
        env.add(name, "1.32.0", {"onnxruntime/capi/state.so": files.elf("", text=name.encode())})
    env.add("speech", "1.0", requires=requires)
    assert env.doctor().commands == kept_whole("onnxruntime-gpu==1.32.0", "onnxruntime")[:length]


def test_two_edits_of_the_loader_path_add_up(env):
    bad = [env.host.write(f"{name}/lib{name}.so.13").parent for name in ("nvrtc", "cudart")]
    env.install(TORCH13).host.set(LD_LIBRARY_PATH=f"{bad[0]}:/kept:{bad[1]}")
    assert env.assert_fixed()[0] == "export LD_LIBRARY_PATH=/kept"


def test_a_file_is_hashed_if_it_is_newer_than_its_record_or_all_are_asked_for(env):
    header = env.install("nvidia-cuda-runtime").host.site / "nvidia/cu13/include/cuda_runtime.h"
    write(header, b"??\n")
    for age, verify, is_found in (-99, False, True), (99, False, False), (99, True, True):
        then = env.installed["nvidia-cuda-runtime"].info.stat().st_mtime - age
        os.utime(header, (then, then))
        assert bool(env.doctor(verify).findings) == is_found


def test_wheels_with_no_record_are_not_broken(env):
    for record in env.install(TORCH13).host.site.glob("*/RECORD"):
        record.unlink()
    assert env.doctor().findings == {}


@pytest.mark.parametrize("how", ["gone", "not listed"])
def test_a_stale_loader_cache_wants_ldconfig(env, how):
    host = env.install("nvidia-cuda-runtime").host
    library = host.library("opt/dnn", "libcudnn.so.9", "9.14.0")
    host.write("etc/ld.so.conf", "include ld.so.conf.d/*.conf\n")
    host.write("etc/ld.so.conf.d/dnn.conf", "/opt/dnn  # by hand\n")
    host.ldconfig(*[library.parent] if how == "gone" else [])
    if how == "gone":
        library.unlink()
    report = env.doctor()
    assert [fix.command for fix in report.findings["stale-cache"].fixes] == [("ldconfig",)]
    assert report.commands == ([] if how == "gone" else ["# This needs root:", "sudo ldconfig"])


def test_variables_that_name_the_same_release_are_no_finding(env):
    env.install(TORCH13, "nvidia-nvjitlink==13.0.88")
    root = env.host.toolkit("cuda", "13.0.48", ["nvrtc", "cudart", "nvvm"])
    env.host.set(CUDA_HOME=root, LD_LIBRARY_PATH=root / "lib64")
    assert env.doctor().findings == {}


# A driver and a GPU: for either major, for CUDA 12 alone by one or the other, and for 12.8 on.
MACHINES = [
    ((13, 5), (9, 0)), ((13, 0), (9, 0)), ((12, 9), (9, 0)), ((12, 4), (8, 6)), ((13, 0), (6, 1)),
    ((12, 9), (12, 0)),
]  # fmt: skip


def generated(host, seed, machine=None):
    choose = random.Random(seed)
    driver = choose.choice([(), (13, 5)])
    env = Environment(host, *machine or [driver])
    parts = "nvrtc", "nvJitLink", "nvvm", "cudart", "cublas"

    def anything(name):
        return f"{name}=={choose.choice(sorted(INDEX[name]))}"

    libraries = [wheel_name(part, major) for part in parts for major in (12, 13)]
    libraries += ["nvidia-nccl-cu12", "nvidia-nccl-cu13"]
    cupy = f"cupy-cuda{choose.choice([12, 13])}x"
    packages = ["torch", "torch", cupy, "cuda-bindings", "engine", "cluster", "frames", "plots"]
    names = choose.sample(packages, choose.randint(0, 3)) + choose.sample(
        libraries, choose.randint(0, 4)
    )
    choose.shuffle(names)
    env.install(*map(anything, names))
    if machine:
        extra = random.Random(-seed)
        if "torch" not in env.installed and extra.random() < 0.4:
            cpu_torch(env)
        if extra.random() < 0.3:
            env.install("jax", f"jax-cuda{extra.choice([12, 13])}-plugin[with-cuda]")
    for name in [name for name in env.installed if name.startswith("nvidia-")]:
        if (chance := choose.random()) < 0.08:
            env.remove(name)
        elif chance < 0.16:
            write(host.site / env.installed[name].paths[0], b"damaged")
    if choose.random() < 0.15:
        host.set(CUDA_HOME=host.root / "gone")
    if choose.random() < 0.15:
        host.set(LD_LIBRARY_PATH=host.write(f"bad/libcudart.so.{choose.choice([12, 13])}").parent)
    return env


ONCE_TOOK_TWO_PLANS = (
    180, 196, 228, 268, 271, 288, 328, 334, 543, 618, 872, 1256, 1288, 2102, 2116, 2365, 2482,
    5888, 50309, 50335, 50594, 62399, 62808,
)  # fmt: skip


def assert_that_any_command_may_fail(env):
    """Whichever command the plan ends at, what worked still works. After all, nothing is left."""
    state = {name: there.version for name, there in env.installed.items()}
    worked, before = env.list_working(), env.doctor()
    story = [state, *before.commands]

    def assert_no_harm(when):
        lost = worked - env.list_working()
        kept = {name for name, there in env.installed.items() if there.version == state.get(name)}
        harmed = [
            (name, what) for name, what in lost if name in (state if what == "works" else kept)
        ]
        harmed = [(name, what) for name, what in harmed if name in env.installed]
        assert not harmed, "\n".join(map(str, [*story, when]))

    for command in env.follow_by_command(before.plan):
        assert_no_harm(command)
    assert_no_harm("at the end")
    after = env.doctor()
    left = [describe(found).replace(str(env.host.site), "") for found in after.findings.values()]
    assert not after.commands, "\n".join(map(str, [*story, "left:", *left, *after.commands]))


@pytest.mark.parametrize("seed", [*range(100), *ONCE_TOOK_TWO_PLANS])
def test_a_plan_leaves_nothing_to_fix_and_harms_no_package(host, seed):
    assert_that_any_command_may_fail(generated(host, seed))


@pytest.mark.parametrize("machine", MACHINES, ids=str)
@pytest.mark.parametrize("seed", [18, 47, 66, 91, 141, 185])
def test_nor_does_a_plan_for_a_gpu_and_a_driver(host, seed, machine):
    assert_that_any_command_may_fail(generated(host, seed, machine))


# Plans that fit the hardware, and the place where a package lies


def numba(env, *requirements):
    env.install(*requirements).add("numba-cuda", "0.30.4", {"numba_cuda/__init__.py": b""})
    return env


def test_a_move_to_an_older_major_keeps_nvidias_finder_off_the_newer_one(host):
    env = Environment(host, driver=(12, 9))
    env.install("cupy-cuda13x", "nvidia-cuda-nvrtc", "nvidia-cublas")
    assert env.assert_fixed()[-1] == ENABLE
    host.stand_in = False
    assert env.doctor().findings["needs:cupy-cuda12x"].kind == "needs.other-finder"
    assert env.assert_fixed() == [ENABLE]


def test_bindings_that_move_to_an_older_major_get_its_libraries_in_the_same_plan(host):
    env = Environment(host, driver=(12, 9), gpu=(9, 0)).install("cuda-bindings==13.*")
    (command,) = env.assert_fixed()
    assert '"cuda-bindings==12.*" "nvidia-cuda-nvrtc-cu12==12.*"' in command


def test_an_nvvm_that_does_not_know_the_gpu(host):
    env = Environment(host, driver=(12, 9), gpu=(12, 0))
    numba(env, "nvidia-cuda-nvrtc-cu12==12.9.86", "nvidia-cuda-nvcc-cu12==12.4.127")
    assert env.doctor().findings["kernels:numba-cuda"].kind == "kernels.old-nvvm"
    assert env.assert_fixed() == [pip("install", "nvidia-cuda-nvcc-cu12==12.9.*")]


def test_a_missing_compiler_comes_in_the_drivers_minor(host):
    env = numba(Environment(host, driver=(12, 4)), "nvidia-cuda-nvrtc-cu12==12.9.86")
    wanted = "nvidia-cuda-nvcc-cu12==12.4.*", "nvidia-cuda-nvrtc-cu12==12.4.*"
    assert env.assert_fixed() == [pip("install", *wanted)]


def test_a_build_is_not_removed_for_one_that_cannot_be_installed(host):
    env = Environment(host, **H100).install(TORCH12)
    requires = ['nvidia-cublas-cu12>=12.5; extra == "and-cuda"']
    env.add("tensorflow-cpu", "2.22.0", {"tensorflow/__init__.py": b""}, requires)
    context = DoctorContext(host.finder, Request(["tensorflow-cpu"]))
    (finding,), plan = make_plan(context, list(check_cpu_builds(context)))
    assert plan == []
    assert "needs nvidia-cublas-cu12>=12.5, and torch 2.5.1" in describe(finding)


def test_the_current_directory_stays_on_pythonpath(host):
    host.set(PYTHONPATH=f"{host.root}/other::{host.root}/mine")
    fix = drop_from_python_path(host.target(), f"{host.root}/other")
    assert fix.value == f":{host.root}/mine"


def test_bindings_for_the_wrong_major_are_swapped_without_touching_the_rest(host):
    env = Environment(host, driver=(12, 4), gpu=(8, 6))
    env.install("cuda-bindings==13.0.88", "nvidia-cuda-runtime-cu12==12.9.86")
    env.install("nvidia-nvjitlink-cu12==12.9.86")
    assert env.assert_fixed() == ['python -m pip install "cuda-bindings==12.*"']


def test_a_package_on_pythonpath_is_not_uninstalled(env):
    host, inside = env.host, env.install(TORCH13).host.site
    host.site = host.root / "base"
    host.path.insert(0, str(host.site))
    host.set(PYTHONPATH=host.site)
    env.install("cupy-cuda12x")
    host.site = inside
    assert "uninstall" not in "".join(env.assert_fixed())


def test_an_editable_package_gets_a_verdict(host):
    use_own_python(host)
    host.write("src/kernels/_C.abi3.so", extension("libcublas.so.13"))
    host.path.append(str(host.root / "src"))
    host.distribution("kernels", "0.1")
    write(host.site / "kernels-0.1.dist-info/direct_url.json", '{"dir_info": {"editable": true}}')
    pick(checks(host), "needs:kernels", "problem", "libcublas.so.13")


def test_torch_finds_its_wheels_in_any_directory_of_sys_path(env):
    env.install(TORCH13)
    (env.host.site / "nvidia").rename(env.host.write("runfiles/empty").with_name("nvidia"))
    for info in env.host.site.glob("nvidia_*"):
        info.rename(env.host.root / "runfiles" / info.name)
    env.host.path.append(str(env.host.root / "runfiles"))
    assert env.doctor().findings == {}


def ctranslate2(env):
    data = files.elf("libctranslate2.so.4", text=b"\0libcublas.so.12\0")
    env.add("ctranslate2", "4.9.4", {"ctranslate2.libs/libctranslate2.so.4": data})
    return env


def test_what_only_a_gpu_would_need_is_no_finding_where_there_is_no_sign_of_one(host):
    env = ctranslate2(Environment(host))
    host.finder.probe = Probe()
    assert env.doctor().findings == {}
    on_the_bus(host)
    assert "needs:ctranslate2" in env.doctor().findings


def test_a_library_that_only_the_loaders_cache_lacks_is_not_installed_again(env):
    root = env.host.toolkit("site/cuda", "12.4.127", ["cublas"])
    env.host.ldconfig()
    env.host.write("etc/ld.so.conf", "/site/cuda/lib64")
    report = env.install("engine==12.0").doctor()
    assert report.findings["needs:engine"].kind == "needs.uncached"
    assert report.commands == ["# This needs root:", "sudo ldconfig"]
    env.host.ldconfig(root / "lib64")
    assert env.doctor().findings == {}


# The command


@pytest.fixture
def two_packages(host):
    use_own_python(host)
    return Environment(host).install(TORCH13, "engine==12.0").host


def test_the_report_leads_with_the_packages_and_ends_with_the_verdict(two_packages):
    lines = two_packages.cli("doctor", "engine", status=1).stdout.splitlines()
    lines = lines[lines.index("A pip environment") :]
    assert lines[2].split() == ["fails", "engine", "12.0", "see", "1"]
    assert lines[4].startswith("1. engine 12.0 needs libcublas.so.12,")
    assert lines[-1].startswith("1 problem, 1 warning, in 1 of 1 package. ")
    assert lines[-8] == "To fix, paste this or run `doctor --fix`:"
    assert lines[-3] == f"  {two_packages.python} -m cuda_pathfinder enable"
    assert lines[-1].endswith("(-v lists them)")


def test_one_package_is_looked_at_alone(two_packages):
    report = two_packages.json("doctor", "Torch")
    assert report["plan"] == []
    assert "libcublas.so.13" in report["packages"][0].pop("libraries")
    assert report["packages"] == [
        {
            "name": "torch",
            "version": "2.11.0",
            "cuda_version": [13],
            "status": "ok",
            "findings": [],
            "tried": "imported",
        }
    ]
    assert "load:cublas" in two_packages.cli("doctor", "torch", "-v").stdout
    assert "These use CUDA: torch, engine" in two_packages.cli("doctor", "toch", status=2).stderr


def test_a_compiler_that_a_package_requires_may_be_newer_than_the_driver(host):
    use_own_python(host)
    wheels(host, "13.5.79", ["nvrtc", "nvJitLink"])
    host.distribution("model", "1.0", requires=["nvidia-cuda-nvrtc==13.5.79"])
    gpu(host, release=13000)
    assert findings(host) == []


def test_a_compiler_that_no_package_uses_may_be_newer_than_the_driver(host):
    use_own_python(host)
    wheels(host, "13.5.79", ["nvrtc", "nvJitLink"])
    Environment(host).add("tool", "1.0", {"tool/_C.abi3.so": extension("libcuda.so.1")})
    gpu(host, release=13000)
    assert findings(host) == []


def test_a_library_that_lacks_a_symbol_of_its_link_is_not_reinstalled(host):
    use_own_python(host)
    wheels(host, "12.1.105", ["nvJitLink"])
    data = files.elf(
        "libcusparse.so.12",
        ["libnvJitLink.so.12"],
        imports=["__nvJitLinkCreate_12_4"],
        runpath="$ORIGIN/../../nvjitlink/lib",
    )
    paths = {"nvidia/cusparse/lib/libcusparse.so.12": data}
    Environment(host).add("nvidia-cusparse-cu12", "12.3.1.170", paths)
    context = DoctorContext(host.finder, Request())
    (fix,) = upgrade_links(context, context.resolved.get("cusparse"))
    assert str(*fix.packages) == "nvidia-nvjitlink-cu12>12.1.105"


def test_a_wrapper_for_an_nvcc_that_is_gone_is_no_finding(host):
    use_own_python(host)
    wheels(host, "13.0.88")
    host.write("bin/nvcc", "#!/bin/sh\nexec /gone/bin/nvcc\n")
    host.set(NVCC_CCBIN="g++")
    pick(checks(host), "compile:nvcc", "skipped", "does not start")


def test_wsls_two_drivers_are_one(host):
    use_own_python(host)
    toolkit(host, "usr/local/cuda", "13.0.88")
    pair = [host.driver(directory=f"usr/lib/wsl/{place}") for place in ("lib", "drivers/nv")]
    report = checks(host, *loads(host, *pair))
    pick(report, "mapped:cuda", "ok", "wsl/drivers")
    assert "mapped-twice" not in [check.id for check in report]
