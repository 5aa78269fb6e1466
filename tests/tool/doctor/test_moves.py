"""What belongs together moves together, and no pin or advice leaves less than there was."""

import pytest
from support.doctor import pip
from support.host import write
from support.index import JAX, TORCH, Environment, extension

from cuda_pathfinder._tool.doctor.render.sentences import describe

TORCH12, TORCH13 = (f"torch=={TORCH[major]}" for major in (12, 13))
OLD_DRIVER = {"driver": (12, 4), "gpu": (8, 6)}
H100 = {"driver": (13, 0), "gpu": (9, 0)}


def cpu_torch(env, version="2.13.0"):
    env.add("torch", f"{version}+cpu", {"torch/version.py": b"\ncuda = None\n"})
    return env


def with_jax(env, major):
    return env.install("jax", f"jax-cuda{major}-plugin[with-cuda]")


@pytest.mark.parametrize(
    ("torch", "companions", "expected"),
    [
        ("2.16.0", ("0.29.2", "2.11.1"), ("2.14.1", "0.29.1", "2.11.0")),
        ("2.9.1", ("0.24.1", "2.9.1"), ("2.9.1", "0.24.1", "2.9.1")),
        ("2.9.1", ("0.29.2", "2.11.0"), ("2.9.1", "0.24.1", "2.9.1")),
    ],
)
def test_torchs_companions_follow_it_in_exact_builds(host, torch, companions, expected):
    env = cpu_torch(Environment(host, driver=(13, 0), gpu=(6, 1)), torch)
    env.add("torchvision", companions[0], requires=["torch>=2"])
    env.add("torchaudio", companions[1])
    (command,) = env.doctor().commands
    for name, version in zip(("torch", "torchvision", "torchaudio"), expected, strict=True):
        assert f'"{name}=={version}+cu126"' in command
        assert f"--find-links https://download.pytorch.org/whl/cu126/{name}/ " in command
    assert "index" not in command


def test_the_plan_says_which_companion_has_no_such_build(host):
    env = cpu_torch(Environment(host, (13, 5), (9, 0)), "2.16.0")
    env.add("torchaudio", "2.11.0+cpu")
    note, command = env.doctor().commands
    assert note.startswith("# There is no cu132 build of torchaudio")
    assert command.endswith(' "torch==2.16.0+cu132"')


def test_a_build_that_has_the_companions_is_preferred(host):
    env = cpu_torch(Environment(host, (13, 5), (9, 0)))
    assert "+cu132" in env.doctor().commands[0]
    env.add("torchaudio", "2.11.0+cpu")
    assert env.doctor().commands[0].endswith('"torch==2.13.0+cu130" "torchaudio==2.11.0+cu130"')


def test_the_plan_says_which_extension_stays_behind(host):
    env = Environment(host, **OLD_DRIVER).install(TORCH13)
    env.add("kernels", "1.0", {"kernels/_C.abi3.so": extension("libcudart.so.13")}, ["torch"])
    assert env.doctor().commands[0].startswith("# No build of kernels is known for the new torch")


def test_torch_and_jax_change_major_together(host):
    env = with_jax(Environment(host, **OLD_DRIVER).install(TORCH13), 13)
    report = env.doctor()
    assert not any("No fix is safe" in describe(found) for found in report.findings.values())
    assert '"torch==2.11.0+cu128"' in report.commands[0]
    assert '"jax[cuda12]>=0.4.28"' in report.commands[0]
    env.follow(report.plan)
    assert env.doctor().verdicts == {"torch": "ok", "jax": "ok"}


def test_a_new_torch_keeps_to_the_major_that_the_other_packages_work_with(host):
    env = with_jax(cpu_torch(Environment(host, **H100)), 12)
    (command,) = env.assert_fixed()
    assert command.endswith(f' "torch==2.13.0+cu126" "jax=={JAX}"')


@pytest.mark.parametrize("driver", [(13, 0), (13, 5), (12, 9)])
@pytest.mark.parametrize("there", [(), ("nvidia-cuda-nvrtc",), ("nvidia-nvvm", "nvidia-nvjitlink")])
def test_a_plan_for_torch_and_cupy_brings_a_linker_that_suits_both(host, driver, there):
    env = cpu_torch(Environment(host, driver, (9, 0))).install("cupy-cuda13x", *there)
    env.assert_fixed()
    suffix = "-cu12" * (driver < (13,))
    nvrtc, linker = (env.installed[f"nvidia-{x}{suffix}"] for x in ("cuda-nvrtc", "nvjitlink"))
    assert nvrtc.version == linker.version
    assert all(map(env.meets, env.installed["torch"].requires))


def test_no_torch_is_installed_whose_linker_is_too_old_for_another_package(host):
    env = cpu_torch(Environment(host, **H100)).install("frames==13.0")
    assert env.assert_fixed()[0].endswith(' "torch==2.13.0+cu126"')
    assert env.installed["nvidia-nvjitlink"].version == "13.5.79"


# Pins


def lacking_nvrtc(host):
    return Environment(host, driver=(12, 9)).install("nvidia-cuda-runtime-cu12==12.9.86")


def test_a_pin_counts_after_a_long_licence_and_not_in_the_description(host):
    env = lacking_nvrtc(host)
    env.add("app", "1.0")
    headers = "Name: app\nLicense: " + "text\n    " * 9000 + "end\n"
    pin = "Requires-Dist: NVIDIA_cuda_nvrtc_cu12==12.4.127\n"
    write(env.installed["app"].info / "METADATA", (headers + pin).encode())
    assert "nvidia-cuda-nvrtc-cu12==12.4.127" in env.doctor().commands[0]
    write(env.installed["app"].info / "METADATA", f"{headers}\n{pin}".encode())
    assert "12.4.127" not in "".join(env.doctor().commands)


@pytest.mark.parametrize(("runtime", "nvrtc"), [("12.4.127", "12.9.86"), ("12.9.86", "12.4.127")])
def test_an_extras_pin_counts_only_if_the_rest_of_the_extra_is_there(host, runtime, nvrtc):
    env = lacking_nvrtc(host).install("cupy-cuda12x", "nvidia-cublas-cu12")
    pins = "nvidia-cuda-nvrtc-cu12==12.4.127", f"nvidia-cuda-runtime-cu12=={runtime}"
    env.add("app", "1.0", requires=[f'{pin}; extra == "legacy"' for pin in pins])
    env.follow(env.doctor().plan)
    assert env.installed["nvidia-cuda-nvrtc-cu12"].version == nvrtc
    assert env.installed["nvidia-cuda-runtime-cu12"].version == "12.9.86"


def test_a_lone_pin_of_an_extra_takes_nothing_back(host):
    env = lacking_nvrtc(host).install("nvidia-cuda-nvrtc-cu12==12.9.86")
    env.add("app", "1.0", requires=['nvidia-cuda-nvrtc-cu12==12.4.127; extra == "legacy"'])
    assert env.doctor().commands == []


# The advice of errors, and of env


def advice(host, *arguments, **request):
    return host.remedy(*arguments, **request)


def test_an_error_gives_no_command_that_breaks_a_pin(host):
    Environment(host).install(TORCH12)
    assert advice(host, "nvrtc", version=">=12.6,<13").startswith(
        "No fix is safe: torch 2.5.1 requires nvidia-cuda-nvrtc-cu12==12.4.127. Change torch"
    )


def test_an_error_gives_no_command_that_overwrites_a_wheel(host):
    Environment(host).install(TORCH12).add("nvidia-cudnn-cu12", "9.1.0.70")
    assert "would overwrite nvidia-cudnn-cu12" in advice(host, "cudnn", cuda=13)


def test_an_error_names_the_version_that_a_package_requires(host):
    Environment(host).install(TORCH12).remove("nvidia-cublas-cu12")
    assert advice(host, "cublas").endswith(pip("install", "nvidia-cublas-cu12==12.4.127"))


def test_env_gives_no_command_that_breaks_a_pin(host):
    env = Environment(host).install(TORCH13)
    env.add("app", "1.0", requires=["nvidia-nvvm==13.5.79"])
    assert "no nvcc. No fix is safe: app 1.0 requires nvidia-nvvm" in host.cli("env").stderr


def test_env_is_not_prescribed_where_it_would_take_nvcc_away(host):
    env = Environment(host).install(TORCH12)
    root = host.toolkit("opt/cuda", "12.9.86")
    host.set(CUDA_HOME=root, PATH=root / "bin")
    report = env.doctor()
    assert "no nvcc that works" in describe(report.findings["shadowed-variable"])
    assert report.commands == []
    env.remove(*env.installed)
    env.install(TORCH13)
    host.wheels("13.0.88", ["nvcc"])
    assert env.doctor().commands[-1:] == ['eval "$(python -m cuda_pathfinder env)"']


def test_a_package_that_needs_another_torch_is_not_held(host):
    env = Environment(host).install(TORCH12, "cupy-cuda13x")
    paths = {"bitsandbytes/libbitsandbytes_cuda124.so": extension()}
    env.add("bitsandbytes", "0.50.0", paths, ["torch>=2.4"])
    assert env.doctor().commands[0].endswith(f'"{TORCH12}" "bitsandbytes==0.50.0"')
    env.add("bitsandbytes", "0.51.0", paths, ["torch>=2.6"])
    assert env.doctor().commands[0].endswith(f'"{TORCH12}"')


def test_an_old_soname_comes_from_the_major_that_has_it(host):
    assert advice(host, "libcudnn.so.8").endswith('"nvidia-cudnn-cu12==8.*"')


def test_no_build_is_planned_whose_cudnn_another_package_forbids(host):
    env = Environment(host, **OLD_DRIVER)
    env.add("app", "1.0", requires=["nvidia-cudnn-cu12==8.9.2.26"])
    env.add("onnxruntime", "1.30.0", {"onnxruntime/capi/state.so": extension()})
    report = env.doctor()
    assert "No fix is safe" in describe(report.findings["cpu-build:onnxruntime"])
    assert "onnxruntime-gpu" not in "".join(report.commands)


def test_a_plugin_that_is_newer_than_its_package_allows(host):
    env = with_jax(Environment(host, **OLD_DRIVER), 12)
    env.add("jax", "0.4.35", requires=['jax-cuda12-plugin<=0.4.35; extra == "cuda12"'])
    assert "jax-cuda12-plugin<=0.4.35" in describe(env.doctor().findings["requirements:jax"])
