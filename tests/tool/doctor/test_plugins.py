"""What C code opens is beyond the hooks, so its plan has a wheel or a variable and no `enable`."""

import pytest
from support import files
from support.doctor import finding, package, pip
from support.index import TORCH, Environment, extension

PLUGIN = {"sim/plugins/libgpu.so": extension("libcublas.so.13")}
OPENER = {"sim/_C.abi3.so": files.elf("", imports=["dlopen"], text=b"\0libcublas.so.13\0")}
BACKEND = PLUGIN | {"sim/_C.abi3.so": extension("libcuda.so.1")}


@pytest.fixture
def env(host):
    host.driver()
    return Environment(host)


def export(*directories):
    return f"export LD_LIBRARY_PATH={':'.join(map(str, directories))}"


def unquoted(commands):
    return [command.replace("'", "").replace('"', "") for command in commands]


@pytest.mark.parametrize("is_enabled", [False, True])
@pytest.mark.parametrize(
    ("paths", "status"), [(PLUGIN, "problem"), (OPENER, "warning"), (BACKEND, "warning")]
)
def test_a_copy_that_is_out_of_sight_gets_a_variable(env, paths, status, is_enabled):
    env.host.stand_in = is_enabled
    env.install("nvidia-cublas").add("sim", "1.0", paths)
    found = env.doctor().findings["loader-path:sim"]
    assert found.status == status
    assert found.notes[-1].kind == "run-helps"
    assert unquoted(env.assert_fixed()) == [export(env.host.site / "nvidia/cu13/lib")]


def test_a_library_that_is_missing_gets_its_wheel_and_a_variable(env):
    env.add("sim", "1.0", PLUGIN)
    expected = [export(env.host.site / "nvidia/cu13/lib"), pip("install", "nvidia-cublas")]
    assert [word.partition("==")[0] for word in unquoted(env.assert_fixed())] == unquoted(expected)


def test_a_package_that_looks_in_the_wheels_gets_the_wheel(env):
    env.host.toolkit("usr/local/cuda", "13.0.88", ["cublas"])
    plugin = extension("libcublas.so.13", runpath="$ORIGIN/../nvidia/cu13/lib")
    env.add("sim", "1.0", {"sim/libgpu.so": plugin})
    (command,) = env.assert_fixed()
    assert command.startswith(pip("install"))


def test_no_variable_displaces_another_packages_own_copy(env):
    kit = env.host.toolkit("usr/local/cuda", "13.0.88", ["cudart", "cublas"]) / "lib64"
    env.host.library(kit, "libnvjpeg.so.13", "13.0.1")
    env.install(f"torch=={TORCH[13]}").add(
        "sim", "1.0", {"sim/libgpu.so": extension("libnvjpeg.so.13")}
    )
    commands = " ".join(env.doctor().commands)
    assert "nvidia-nvjpeg" in commands
    assert str(kit) not in commands


def test_a_name_that_no_copy_answers_to_is_no_finding(env):
    env.install("nvidia-cuda-runtime").add("sim", "1.0", OPENER)
    assert env.doctor().findings == {}


def test_a_build_for_another_major_is_no_finding(env):
    env.host.toolkit("usr/local/cuda-12.9", "12.9.86", ["cublas"])
    own = extension("libcublas.so.13", runpath="$ORIGIN/../nvidia/cu13/lib")
    paths = {"sim/_C.abi3.so": own, "sim/libcuda12.so": extension("libcublas.so.12")}
    env.install("nvidia-cublas").add("sim", "1.0", paths)
    assert "loader-path:sim" not in env.doctor().findings


def test_a_provider_that_crashes_is_no_failed_import(host):
    crash = "import os\ndef InferenceSession(*_, **__): os.kill(os.getpid(), 11)"
    package(host, "onnxruntime-gpu", "1.22.0", "onnxruntime", crash)
    host.wheels("13.0.88", ["cudart"])
    provider = extension("libcudart.so.13", runpath="$ORIGIN/../../nvidia/cu13/lib")
    host.write(host.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so", provider)
    finding(host, "import:onnxruntime-gpu", "warning", "SIGSEGV", kind="import.binary-fails")
