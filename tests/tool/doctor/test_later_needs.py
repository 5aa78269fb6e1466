"""What fails only after the import: libraries that C opens, build tools, and builds for the CPU."""

import os

import pytest
from support import files, real
from support.host import ALL
from support.index import TORCH, Environment, extension

from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.observe.child import facts

SYSTEM = "usr/lib/x86_64-linux-gnu"


@pytest.fixture
def env(host):
    return Environment(host, driver=(13, 0), gpu=(8, 6))


def opener(*names):
    text = b"\0".join(name.encode() for name in ("", *names, ""))
    return files.elf("", ["libcuda.so.1"], imports=["dlopen"], text=text)


# Libraries that C code opens


def test_a_library_that_is_opened_and_is_nowhere(env):
    env.add("codec-cu12", "1.0", {"codec/_C.so": opener("libnvjpeg.so.12")})
    report = env.doctor()
    assert report.findings["opens:codec-cu12"].status == "warning"
    (fix,) = report.findings["opens:codec-cu12"].fixes
    assert (fix.packages[0].name, report.commands) == ("nvidia-nvjpeg-cu12", [])


def test_the_name_may_be_the_only_sign_that_a_package_uses_cuda(env):
    data = files.elf("", imports=["dlopen"], text=b"\0libcufft.so.11\0")
    env.add("signals", "1.0", {"signals/_C.so": data})
    report = env.doctor()
    assert report.verdicts == {"signals": "warning"}


@pytest.mark.parametrize(
    ("names", "others"),
    [
        (["libnccl.so.2", "libcupti.so.12", "libcufile.so.0", "libnvidia-ml.so.1"], []),
        (["libnvjpeg.so.12"], ["codec.libs/libnvjpeg-0123abcd.so.12.4.0"]),
        (["libnvjpeg.so.13", "libnvjpeg.so.12"], [f"/{SYSTEM}/libnvjpeg.so.12"]),
    ],
    ids=["only for extras", "bundled", "one of two majors"],
)
def test_a_name_that_is_no_sign_of_a_lack(env, names, others):
    paths = {"codec/_C.so": opener(*names)}
    for path in others:
        if path.startswith("/"):
            env.host.write(path[1:], files.elf("libnvjpeg.so.12"))
        else:
            paths[path] = files.elf("libnvjpeg.so.12")
    env.add("codec", "1.0", paths)
    assert env.doctor().findings == {}


@pytest.mark.real
def test_the_real_nvimgcodec_wants_nvjpeg(env):
    env.host.path.append(str(real.target("nvidia-nvimgcodec-cu12==0.9.0.20")))
    (finding,) = env.doctor().findings.values()
    assert finding.fixes[0].packages[0].name == "nvidia-nvjpeg-cu12"


# cuDNN's parts

IR = "libcudnn_engines_tensor_ir.so.9"


def add_cudnn(env, names_the_part=True, has_the_part=False):
    text = b"\0libcudnn_engines_tensor_ir.so\0" * names_the_part
    names = "libcudnn.so.9", "libcudnn_graph.so.9", *[IR] * has_the_part
    paths = {
        f"nvidia/cudnn/lib/{name}": files.elf(
            name, runpath="$ORIGIN", text=text * ("graph" in name)
        )
        for name in names
    }
    env.add("nvidia-cudnn-cu13", "9.20.0.48", paths)


@pytest.mark.parametrize("has_variable", [True, False])
def test_a_part_that_the_wheel_lacks_comes_from_another_build(env, has_variable):
    add_cudnn(env)
    stray = env.host.library("opt/cudnn", IR, "9.23.0")
    env.host.set(LD_LIBRARY_PATH=stray.parent) if has_variable else env.host.ldconfig(stray.parent)
    report = env.doctor()
    assert report.findings["split-family"].path == str(stray)
    upgrade = "nvidia-cudnn-cu13>=9.23,<10"
    assert ("unset LD_LIBRARY_PATH" if has_variable else upgrade) in "".join(report.commands)


def test_a_part_from_another_build_is_shown_for_the_package_that_uses_cudnn(env):
    add_cudnn(env)
    binary = files.elf("", ["libcudnn.so.9"], runpath="$ORIGIN/../nvidia/cudnn/lib")
    env.add("fast", "1.0", {"fast/_C.so": binary}, ["nvidia-cudnn-cu13"])
    env.host.set(LD_LIBRARY_PATH=env.host.library("opt/cudnn", IR, "9.23.0").parent)
    assert env.doctor(packages=["fast"]).findings["split-family"].status == "problem"


def test_an_older_part_does_not_ask_for_the_cudnn_that_is_installed(env):
    add_cudnn(env)
    env.host.ldconfig(env.host.library("opt/cudnn", IR, "9.19.0").parent)
    assert "nvidia-cudnn-cu13>=9.21,<10" in "".join(env.doctor().commands)


@pytest.mark.parametrize(
    ("wheel", "version"),
    [({"names_the_part": False}, "9.23.0"), ({"has_the_part": True}, "9.23.0"), ({}, "9.20.0")],
    ids=["never asked for", "its own comes first", "of the same build"],
)
def test_a_part_in_the_system_that_does_no_harm(env, wheel, version):
    add_cudnn(env, **wheel)
    env.host.ldconfig(env.host.library("opt/cudnn", IR, version).parent)
    assert "split-family" not in env.doctor().findings


@pytest.mark.real
@pytest.mark.frameworks
def test_the_real_cudnn_9_20_asks_for_a_part_that_it_lacks(env):
    env.host.path.append(str(real.target("nvidia-cudnn-cu13==9.20.0.48")))
    env.host.write(f"{SYSTEM}/libz.so.1", files.elf("libz.so.1"))
    env.host.ldconfig(env.host.library("opt/cudnn", IR, "9.23.0").parent)
    assert env.doctor().findings["split-family"].library == IR


# The nvcc of an extension build


def add_toolkit(env, version, is_on_path=False):
    root = env.host.toolkit(f"usr/local/cuda-{version[:4]}", version, ALL)
    env.host.set(**{"PATH": root / "bin"} if is_on_path else {})
    return root


def test_an_nvcc_of_another_major_than_torch(env):
    env.install(f"torch=={TORCH[12]}")
    add_toolkit(env, "13.0.88", is_on_path=True)
    report = env.doctor()
    assert report.findings["build-nvcc"].kind == "build-nvcc.other-major"
    assert report.commands == []
    right = add_toolkit(env, "12.4.131")
    assert env.assert_fixed() == [f"export CUDA_HOME={right}"]


def test_an_nvcc_of_another_minor_is_fine(env):
    env.install(f"torch=={TORCH[12]}")
    add_toolkit(env, "12.9.86", is_on_path=True)
    assert "build-nvcc" not in env.doctor().findings


def test_an_nvcc_that_does_not_know_the_gpu(host):
    env = Environment(host, gpu=(12, 0)).install(f"torch=={TORCH[12]}")
    nvcc = host.write("usr/bin/nvcc", "#!/bin/sh\necho Cuda compilation tools, release 12.0, V12\n")
    host.set(PATH=nvcc.parent)
    assert env.doctor().findings["build-nvcc"].kind == "build-nvcc.unknown-gpu"
    host.set(TORCH_CUDA_ARCH_LIST="9.0+PTX")
    assert "build-nvcc" not in env.doctor().findings


# Triton


@pytest.fixture
def triton(env, monkeypatch):
    env.add("triton", "3.1.0", {"triton/_C/libtriton.so": extension()})
    include = env.host.write("usr/include/python3/Python.h").parent
    monkeypatch.setattr(facts, "find_include_directory", lambda: str(include))
    env.host.write("usr/include/stdlib.h")
    env.host.write("usr/bin/apt-get")
    env.host.set(PATH=env.host.write("usr/bin/gcc").parent)
    return env


def test_triton_with_its_tools_is_healthy(triton):
    assert triton.doctor().findings == {}
    (triton.host.root / "usr/bin/gcc").unlink()
    (triton.host.root / "usr/include/stdlib.h").unlink()  # another compiler has its own
    triton.host.set(CC=triton.host.write("opt/cc"))
    assert triton.doctor().findings == {}


@pytest.mark.parametrize(
    ("gone", "words", "command"),
    [
        ("bin/gcc", "no C compiler", "-y gcc"),
        ("include/python3/Python.h", "Python.h", "-dev"),
        ("include/stdlib.h", "gcc has no stdlib.h", "-y libc6-dev"),
    ],
)
def test_triton_lacks_a_tool(triton, gone, words, command):
    (triton.host.root / "usr" / gone).unlink()
    report = triton.doctor()
    assert report.verdicts["triton"] == "problem"
    assert words in describe(report.findings["triton-tools"])
    assert command in "\n".join(report.commands)
    triton.add("torch", "2.5.1", requires=["triton"])
    assert triton.doctor().findings["triton-tools"].status == "warning"


def test_a_cc_that_names_nothing(triton):
    triton.host.set(CC="gcc-99")
    assert triton.assert_fixed() == ["unset CC"]


def test_the_headers_are_looked_for_where_this_python_has_them():
    assert "Python.h" in os.listdir(facts.find_include_directory())


# llama.cpp


@pytest.mark.parametrize(("backend", "is_found"), [("cpu", True), ("vulkan", False)])
def test_llama_cpp_without_a_backend_for_a_gpu(env, backend, is_found):
    paths = {f"llama_cpp/lib/lib{name}.so": extension() for name in ("llama", f"ggml-{backend}")}
    env.add("llama-cpp-python", "0.3.16", paths)
    report = env.doctor()
    found = report.findings.get("cpu-build:llama-cpp-python")
    assert (bool(found), report.commands) == (is_found, [])
    if found:
        assert "-DGGML_CUDA=on" in [fix.value for fix in found.fixes]


def test_llama_cpp_is_built_again_with_the_users_own_options(env):
    env.add("llama-cpp-python", "0.3.16", {"llama_cpp/lib/libllama.so": extension()})
    env.host.set(CMAKE_ARGS="-DGGML_NATIVE=off")
    fixes = env.doctor().findings["cpu-build:llama-cpp-python"].fixes
    assert "-DGGML_NATIVE=off -DGGML_CUDA=on" in [fix.value for fix in fixes]


def test_llama_cpp_for_the_cpu_is_right_without_a_gpu(host):
    env = Environment(host)
    env.add("llama-cpp-python", "0.3.16", {"llama_cpp/lib/libllama.so": extension()})
    assert "cpu-build:llama-cpp-python" not in env.doctor().findings


@pytest.mark.parametrize(("build", "is_found"), [("cpu_mkl_h26_1", True), ("cuda129_h26_1", False)])
def test_condas_llama_cpp_is_known_by_its_build(env, build, is_found):
    env.add("llama-cpp-python", "0.3.16")
    env.host.write(env.installed["llama-cpp-python"].info / "INSTALLER", "conda\n")
    env.host.write(env.host.prefix / f"conda-meta/llama.cpp-6191-{build}.json")
    assert ("llama.cpp=*=*cuda*" in "".join(env.doctor().commands)) == is_found


def test_a_cuda_home_of_another_major_than_torch_gets_a_compiler(env):
    env.install(f"torch=={TORCH[13]}")
    env.host.set(CUDA_HOME=add_toolkit(env, "12.9.86"))
    install, evaluate = env.doctor().commands
    assert '"nvidia-cuda-nvcc==13.0.*"' in install
    assert evaluate.startswith("eval ")
