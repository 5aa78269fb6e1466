"""Each of doctor's findings, in each way that it arises, on machines of stand-ins."""

import pytest
from support import files, programs
from support.doctor import (
    REJECTS_INCLUDES,
    bindings,
    checks,
    conda,
    conda_environment,
    finding,
    findings,
    gpu,
    library_in,
    loads,
    package,
    pick,
    pip,
    record,
    stand_in,
    toolkit,
    use_own_python,
    wheels,
)
from support.gpus import kernel_module
from support.host import ALL, JIT, write
from support.index import shorten_keep_shared

REINSTALL = "install --force-reinstall --no-deps"
ENV = 'eval "$(python -m cuda_pathfinder env)"'
JIT_12 = (
    "nvidia-cuda-nvrtc-cu12==12.*",
    "nvidia-nvjitlink-cu12==12.*",
    "nvidia-cuda-nvcc-cu12==12.*",
    "nvidia-cuda-runtime-cu12==12.*",
    "nvidia-cuda-cccl-cu12",
)
JIT_128 = [requirement.replace("12.*", "12.8.*") for requirement in JIT_12]  # for driver 570


@pytest.fixture
def host(host):
    use_own_python(host)
    return host


# A healthy machine, and one with no CUDA


def test_a_healthy_machine_passes_every_trial(host):
    wheels(host, "13.0.88")
    bindings(host, "13.0.3")
    driver = gpu(host)
    report = checks(host)
    assert [check for check in report if check.status != "ok" or check.fix] == []
    pick(report, "release", "ok", "CUDA 13")
    pick(report, "driver", "ok", "580.95.05", driver, "CUDA 13.0")
    pick(report, "gpu", "ok", "NVIDIA H100", "sm_90")
    pick(report, "wheels", "ok", "5 CUDA wheels")
    pick(report, "import:cuda-bindings", "ok", "13.0.3")
    assert {check.id for check in report} >= {
        *("load:cuda", "load:cudart", "load:nvrtc", "load:nvvm", "load:nvJitLink"),
        *("compile:nvrtc", "compile:headers", "compile:nvvm", "link:nvrtc", "link:nvvm", "launch"),
    }


def test_no_cuda_gets_the_major_that_the_driver_runs(host):
    gpu(host, "570.86.10", release=12080)
    assert finding(host, "release", "problem", kind="release.none").fix == pip("install", *JIT_128)


def test_bindings_that_came_with_a_package_for_the_driver_need_no_toolkit(host):
    host.set(LD_LIBRARY_PATH=gpu(host).parent)
    programs.package(host, "fast", "libcuda.so.1", requires=["cuda-bindings"])
    bindings(host, "13.0.3")
    host.distribution("cuda_bindings", "13.0.3", requires=["cuda-pathfinder"])
    assert pick(checks(host, "--no-import"), "release", "skipped").kind == "release.none"


def test_parts_that_are_not_installed_are_skipped(host):
    wheels(host, "13.0.88", ["nvrtc"])
    report = checks(host)
    pick(report, "link:nvrtc", "skipped", "nvJitLink is not installed")
    pick(report, "compile:headers", "skipped", kind="compile.not-installed")
    pick(report, "compile:nvvm", "skipped", "nvvm is not installed")


def test_the_nvvm_that_completes_a_set_is_of_its_release_whatever_the_drivers_minor(host):
    wheels(host, "13.2.78", ["nvrtc", "nvJitLink"])
    host.distribution("app", "1.0", requires=["nvidia-cuda-nvrtc==13.2.78"])
    gpu(host)
    assert finding(host, "compile:nvvm", "skipped").fix == pip("install", "nvidia-nvvm==13.2.*")


# Settings and variables


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("CUDA_PATHFINDER_POLICY", "nonsense", "use one of compatible, strict"),
        ("CUDA_PATHFINDER_PIN_NVVM", "/nowhere", "gives no usable nvvm"),
        ("CUDA_PATHFINDER_CUDA", "12", "of which nothing is installed"),
        ("CUDA_PATHFINDER_ROOT", "/nowhere", "holds no CUDA"),
    ],
)
def test_a_wrong_setting(host, variable, value, words):
    wheels(host, "13.0.88")
    host.set(**{variable: value})
    assert finding(host, "settings", "problem", variable, words).fix == f"unset {variable}"


def test_variables_that_name_no_cuda(host):
    wheels(host, "13.0.88")
    host.set(CUDA_HOME=host.root / "gone", CUDA_PATH=host.write("notes/todo.txt").parent)
    report = findings(host)
    assert (
        pick(report, "stale-variable", "warning", kind="stale-variable.gone").fix
        == "unset CUDA_HOME"
    )
    assert (
        pick(report, "stale-variable", "warning", kind="stale-variable.empty").fix
        == "unset CUDA_PATH"
    )


@pytest.mark.parametrize(
    ("variable", "fix"), [("CUDA_HOME", ENV), ("CUDA_ROOT", "unset CUDA_ROOT")]
)
def test_a_variable_that_names_another_cuda_than_python_gets(host, variable, fix):
    wheels(host, "13.0.88", ALL)
    host.set(**{variable: toolkit(host, "old", "12.9.86")})
    assert finding(host, "shadowed-variable", "warning", variable, "nvidia/cu13").fix == fix


# Broken files


def test_the_only_copy_is_truncated(host):
    path = library_in(wheels(host, "13.0.88"), "nvrtc")
    write(path, path.read_bytes()[:-100])
    report = checks(host)
    found = pick(report, "file:nvrtc", "problem", path, "truncated")
    assert found.fix == pip(REINSTALL, "nvidia-cuda-nvrtc==13.0.88")
    pick(report, "compile:nvrtc", "skipped", "no working nvrtc")


def test_the_environments_own_copy_is_broken_and_another_serves(host):
    path = write(library_in(wheels(host, "13.0.88"), "nvJitLink"))
    host.set(CUDA_HOME=toolkit(host, "cuda", "13.0.88"))
    found = finding(host, "file:nvJitLink", "problem", path, "empty", "cuda/lib64", "used instead")
    assert found.fix == pip(REINSTALL, "nvidia-nvjitlink==13.0.88")


def test_a_broken_copy_on_the_loader_path_that_is_stepped_around(host):
    wheels(host, "13.0.88")
    path = host.write("bad/libnvJitLink.so.13")
    host.set(LD_LIBRARY_PATH=f"{path.parent}:/keep me")
    found = finding(host, "file:nvJitLink", "warning", path, "used instead")
    assert found.fix == "export LD_LIBRARY_PATH='/keep me'"


def test_a_broken_copy_in_a_conda_environment(host):
    write(library_in(conda_environment(host, "12.9.86"), "nvJitLink"))
    found = finding(host, "file:nvJitLink", "problem", "empty")
    assert found.fix == conda("libnvjitlink=12.9.86", force=True)


def test_a_library_whose_dependency_is_missing(host):
    wheels(host, "12.9.86", ["nvrtc", "cusparse"])
    found = finding(host, "file:cusparse", "problem", "libnvJitLink.so.12", "missing")
    assert found.fix == pip("install", "nvidia-nvjitlink-cu12==12.9.*")


def test_a_program_that_is_not_executable(host):
    nvcc = wheels(host, "13.0.88", ["nvrtc", "nvcc"]) / "nvidia/cu13/bin/nvcc"
    nvcc.chmod(0o644)
    assert finding(host, "file:nvcc", "problem", "not executable").fix == f"chmod +x {nvcc}"


@pytest.mark.parametrize(("parts", "fix"), [(ALL, ENV), (JIT, "unset LD_LIBRARY_PATH")])
def test_a_tree_of_env_whose_target_is_gone(host, parts, fix):
    wheels(host, "13.0.88", parts)
    link = host.root / "cache/cuda-13.0-0123456789ab/lib64/libnvJitLink.so.13"
    link.parent.mkdir(parents=True)
    link.symlink_to(host.root / "uninstalled/libnvJitLink.so.13")
    host.set(LD_LIBRARY_PATH=link.parent)
    assert finding(host, "file:nvJitLink", "warning", link, "dangling").fix == fix


# Wheels against their RECORD


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: write(path, b"1234"), "has 4 bytes instead of 8"),
        (lambda path: write(path, b"87654321"), "has other contents"),
    ],
    ids=["missing", "size", "contents"],
)
def test_a_damaged_wheel(host, damage, words):
    site = wheels(host, "13.0.88", ["cudart"])
    header = write(site / "nvidia/cu13/include/cuda_fp8.h", b"12345678")
    record(site, "nvidia-cuda-runtime", header)
    damage(header)
    found = finding(host, "wheel:nvidia-cuda-runtime", "problem", header, words)
    assert found.fix == pip(REINSTALL, "nvidia-cuda-runtime==13.0.88")


def test_a_damaged_wheel_in_a_target_directory_is_reinstalled_with_its_neighbours(host):
    site = host.wheels("13.0.88", ["cudart", "cccl"], "target")
    host.path.append(str(site))
    headers = [write(site / f"nvidia/cu13/include/{name}.h", b"//") for name in ("one", "two")]
    record(site, "nvidia-cuda-runtime", *headers)
    for header in headers:
        header.unlink()
    assert finding(host, "wheel:nvidia-cuda-runtime", "problem", kind="wheel.damaged").fix == pip(
        f"install --upgrade --no-deps --target {site}",
        "nvidia-cuda-cccl==13.0.88",
        "nvidia-cuda-runtime==13.0.88",
    )


def test_a_wheel_that_another_has_overwritten(host):
    site = wheels(host, "13.0.88")
    path = site / "nvidia/nccl/lib/libnccl.so.2"
    for wheel in "nvidia_nccl_cu12", "nvidia_nccl_cu13":
        host.distribution(wheel, "2.28.3")
        record(site, wheel, write(path, files.elf(path.name, text=wheel.encode())))
    found = finding(host, "wheel:nvidia-nccl-cu12", "warning", "cu13 2.28.3 has overwritten", path)
    assert shorten_keep_shared(found.fix.split(" && ")) == [
        pip(REINSTALL, "nvidia-nccl-cu13==2.28.3"),
        "keep_shared nvidia-nccl-cu12",
        pip("uninstall -y", "nvidia-nccl-cu12"),
    ]


# Components that do not work together


def test_a_linker_of_another_major(host):
    wheels(host, "12.9.86", ["nvrtc", "nvvm", "cudart"])
    wheels(host, "13.0.88", ["nvJitLink"])
    bindings(host, "12.9.4")
    report = checks(host)
    found = pick(report, "mixed-majors", "problem", "libnvJitLink.so.13", "libnvrtc.so.12")
    assert found.fix == pip("install", "nvidia-nvjitlink-cu12==12.9.*")
    pick(report, "link:nvrtc", "skipped", kind="link.other-majors")


def test_another_major_that_no_compile_depends_on_is_a_warning(host):
    wheels(host, "12.9.86", ["nvrtc", "nvJitLink", "cudart"])
    toolkit(host, "usr/local/cuda", "13.0.88", ["nvvm"])
    finding(host, "mixed-majors", "warning", "nvvm 13.0.88", "nvrtc 12.9.86")


def test_a_pin_of_another_major_than_the_cuda_setting(host):
    wheels(host, "12.9.86")
    host.set(CUDA_PATHFINDER_CUDA=12)
    host.set(CUDA_PATHFINDER_PIN_NVJITLINK=toolkit(host, "new", "13.0.88", ["nvJitLink"]))
    found = finding(host, "mixed-majors", "problem", "CUDA_PATHFINDER_PIN_NVJITLINK asks for it")
    assert found.fix == "unset CUDA_PATHFINDER_PIN_NVJITLINK"


def test_headers_of_another_major(host):
    wheels(host, "12.9.86", ["nvrtc", "nvJitLink", "nvvm"], **REJECTS_INCLUDES)
    wheels(host, "13.0.88", ["cudart"])
    report = findings(host)
    fix = pip("install", "nvidia-cuda-runtime-cu12==12.9.*")
    assert pick(report, "headers-major", "problem", "cu13/include", "nvrtc 12.9.86").fix == fix
    assert pick(report, "compile:headers", "problem", "rejects", "cu13/include").fix == fix


def test_a_linker_that_is_too_old(host):
    wheels(host, "13.5.79", ["nvrtc"])
    wheels(host, "13.0.88", ["nvJitLink"], nvJitLinkAddData=files.returns(4))
    report = findings(host)
    fix = pip("install", "nvidia-nvjitlink>=13.5,<14")
    assert pick(report, "linker-too-old", "problem", "13.0.88", "nvrtc 13.5.79").fix == fix
    assert pick(report, "link:nvrtc", "problem", "nvJitLinkAddData returned 4").fix == fix


def test_what_the_strict_policy_forbids_is_not_loaded(host):
    wheels(host, "13.5.79", ["nvrtc"])
    wheels(host, "13.0.88", ["nvJitLink"])
    host.set(CUDA_PATHFINDER_POLICY="strict")
    report = checks(host)
    pick(report, "linker-too-old", "problem")
    pick(report, "load:nvJitLink", "skipped", "strict")


def test_a_family_of_two_builds(host):
    host.set(CUDA_HOME=toolkit(host, "home", "12.9.1", ["cublas"]))
    stray = host.library("stray", "libcublas.so.12", "12.4.5", needed=["libcublasLt.so.12"])
    host.set(LD_LIBRARY_PATH=stray.parent)
    found = finding(host, "split-family", "problem", stray, "home/lib64/libcublasLt.so.12")
    assert found.fix == "unset LD_LIBRARY_PATH"


def test_a_family_that_a_pin_splits_is_a_warning_while_a_version_is_unknown(host):
    host.set(CUDA_HOME=toolkit(host, "home", "12.9.1", ["cublas"]))
    pinned = host.write("pinned/libcublasLt.so.12", files.elf("libcublasLt.so.12"))
    host.set(CUDA_PATHFINDER_PIN_CUBLASLT=pinned)
    found = finding(host, "split-family", "warning", pinned, "home/lib64/libcublas.so.12")
    assert found.fix == "unset CUDA_PATHFINDER_PIN_CUBLASLT"


def test_cudnn_whose_parts_would_come_from_elsewhere(host):
    wheels(host, "12.9.86")
    host.library("dnn/lib", "libcudnn.so.9", "9.1.0")
    host.library("dnn/lib", "libcudnn_graph.so.9", "9.1.0")
    stray = host.library("stray", "libcudnn_graph.so.9", "9.8.0")
    host.set(CUDNN_PATH=host.root / "dnn", LD_LIBRARY_PATH=stray.parent)
    assert finding(host, "split-family", "problem", stray).fix == "unset LD_LIBRARY_PATH"


# The driver


def test_no_driver_is_only_a_warning(host):
    wheels(host, "13.0.88")
    report = checks(host)
    assert pick(report, "driver", "warning", kind="driver.missing").fix is None
    assert {check.id for check in report if check.status != "ok"} == {"driver", "launch"}


def test_a_driver_too_old_for_the_major(host):
    wheels(host, "13.0.88")
    gpu(host, "570.86.10", release=12080)
    report = checks(host)
    found = pick(report, "driver-too-old", "problem", "CUDA 12.8", "580 or newer")
    assert found.fix == pip("install", *JIT_128)
    pick(report, "launch", "skipped")


def test_a_driver_too_old_moves_the_consumers_and_the_setting_too(host):
    wheels(host, "13.0.88")
    bindings(host, "13.0.3")
    package(host, "cupy-cuda13x", "14.0.0", "cupy")
    gpu(host, "570.86.10", release=12080)
    host.set(CUDA_PATHFINDER_CUDA=13)
    install = pip("install", *JIT_128, "cupy-cuda12x", "cuda-bindings==12.*")
    unset, swap = finding(host, "driver-too-old", "problem").fix.split("; ")
    assert unset == "unset CUDA_PATHFINDER_CUDA"
    assert shorten_keep_shared(swap.split(" && ")) == [
        install,
        "keep_shared cupy-cuda13x",
        pip("uninstall -y", "cupy-cuda13x"),
    ]


def test_a_driver_too_old_for_a_conda_environment(host):
    conda_environment(host, "13.0.88")
    gpu(host, "570.86.10", release=12080)
    assert finding(host, "driver-too-old", "problem").fix == conda(
        "cuda-nvrtc", "cuda-version=12.8", "libnvjitlink", "cuda-nvvm-impl", "cuda-nvvm-tools",
        "cuda-cudart", "cuda-cccl",
    )  # fmt: skip


def test_a_driver_too_old_for_torch_gets_no_wheels_that_would_mix_majors(host):
    wheels(host, "13.0.88")
    host.torch("13.0")
    gpu(host, "570.86.10", release=12080)
    assert "nvidia-" not in (finding(host, "driver-too-old", "problem", "torch").fix or "")


def test_a_driver_older_than_the_compilers_minor(host):
    wheels(host, "13.5.79")
    gpu(host, release=13000)
    found = finding(host, "driver-older-than-compiler", "warning", "PTX from nvrtc 13.5.79")
    assert found.fix == pip("install", "nvidia-cuda-nvrtc==13.0.*", "nvidia-nvvm==13.0.*")


@pytest.mark.parametrize(
    ("name", "status"), [("libcuda.so.1", "problem"), ("libcuda.so", "warning")]
)
def test_a_stub_on_the_loader_path_is_a_problem_if_programs_would_get_it(host, name, status):
    gpu(host)
    stub = host.write(f"cuda/lib64/stubs/{name}", files.stub_driver())
    host.set(LD_LIBRARY_PATH=stub.parent)
    assert (
        finding(host, "stub-driver", status, stub, kind="stub-driver.found").fix
        == "unset LD_LIBRARY_PATH"
    )


def test_an_old_compat_driver_that_other_programs_would_get(host):
    host.write("sys/module/nvidia/version", "580.95.05\n")
    gpu(host, "580.95.05")
    compat = host.driver("570.86.10", "cuda/compat", release=12080)
    host.set(LD_LIBRARY_PATH=compat.parent)
    found = finding(host, "wrong-driver", "problem", compat, "kernel module 580.95.05", "803")
    assert found.fix == "unset LD_LIBRARY_PATH"


def test_an_empty_driver_that_other_programs_would_get(host):
    gpu(host)
    empty = host.write("mounted/libcuda.so.1")
    host.set(LD_LIBRARY_PATH=empty.parent)
    assert finding(host, "wrong-driver", "problem", empty, "empty").fix == "unset LD_LIBRARY_PATH"


def test_a_linux_driver_ahead_of_wsls_own(host):
    host.driver(directory="usr/lib/wsl/lib")
    linux = host.driver()
    finding(host, "wrong-driver", "problem", linux, "WSL")


def test_a_driver_that_sees_no_gpu(host):
    driver = host.driver(init=100)
    assert finding(host, "gpu", "warning", driver, "No NVIDIA GPU was found").fix is None


def test_a_gpu_that_a_variable_hides(host):
    host.driver(init=100)
    kernel_module(host)
    host.set(CUDA_VISIBLE_DEVICES="")
    finding(host, "gpu", "warning", "CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("code", "words", "variable"),
    [
        (34, "link stub", "LD_LIBRARY_PATH"),
        (803, "kernel module", "CUDA_PATHFINDER_PIN_CUDA"),
        (804, "compat driver", "LD_LIBRARY_PATH"),
    ],
)
def test_a_driver_that_a_variable_brings_does_not_start(host, code, words, variable):
    gpu(host)
    compat = host.driver("590.44.01", "cuda/compat", init=code)
    host.set(**{variable: compat.parent})
    found = finding(host, "gpu", "problem", compat, f"cuInit returned {code}", words)
    assert found.fix == f"unset {variable}"


def test_a_driver_that_was_upgraded_under_its_kernel_module(host):
    host.write("sys/module/nvidia/version", "580.65.06\n")
    host.driver("580.95.05", init=803)
    assert finding(host, "gpu", "problem", "803", "580.65.06").fix == "sudo reboot"


def test_a_driver_that_fails_with_another_error(host):
    driver = host.driver(init=999)
    finding(host, "gpu", "problem", driver, "cuInit returned 999")


# The trials


@pytest.mark.parametrize(
    ("code", "words"),
    [(files.CRASH, "crashed with SIGILL"), (files.HANG, "hung for 3 seconds")],
    ids=["crash", "hang"],
)
def test_a_crash_or_a_hang_names_the_file_and_the_rest_is_still_checked(host, code, words):
    wheels(host, "13.0.88", ["nvrtc", "nvJitLink", "cusparse"])
    data = stand_in("nvJitLink", "13.0.88", on_load=code)
    bad = host.library("bad", "libnvJitLink.so.13", "13.0.88", data=data)
    host.set(LD_LIBRARY_PATH=bad.parent)
    report = checks(host, "--timeout", 3)
    assert pick(report, "load:nvJitLink", "problem", bad, words).fix == "unset LD_LIBRARY_PATH"
    pick(report, "load:cusparse", "skipped", "it needs nvJitLink")
    pick(report, "compile:nvrtc", "ok")


def test_the_loader_refuses_the_only_copy(host):
    path = library_in(wheels(host, "13.0.88"), "cudart")
    write(path, files.elf(path.name, imports=["from_a_newer_glibc"]))
    found = finding(host, "load:cudart", "problem", path, "from_a_newer_glibc")
    assert found.fix == pip(REINSTALL, "nvidia-cuda-runtime==13.0.88")


def test_the_loader_refuses_a_copy_and_another_serves(host):
    wheels(host, "13.0.88")
    bad = host.library("bad", "libcudart.so.13", "13.0.88", imports=["from_a_newer_glibc"])
    host.set(LD_LIBRARY_PATH=bad.parent)
    found = finding(host, "load:cudart", "warning", bad, "from_a_newer_glibc", kind="load.refused")
    assert found.fix == "unset LD_LIBRARY_PATH"


def test_a_driver_that_crashes_while_the_major_is_decided(host):
    wheels(host, "12.9.86")
    wheels(host, "13.0.88")
    driver = host.write("usr/lib/libcuda.so.1", files.elf("libcuda.so.1", on_load=files.CRASH))
    report = findings(host)
    assert report == [pick(report, "load:cuda", "problem", driver, "SIGILL")]
    assert report[0].fix is None


@pytest.mark.parametrize(
    ("check", "function", "wheel"),
    [
        ("compile:nvrtc", "nvrtcCompileProgram", "nvidia-cuda-nvrtc"),
        ("compile:nvvm", "nvvmCompileProgram", "nvidia-nvvm"),
        ("link:nvrtc", "nvJitLinkComplete", "nvidia-nvjitlink"),
        ("link:nvvm", "nvJitLinkAddData", "nvidia-nvjitlink"),
    ],
)
def test_a_compiler_or_a_linker_that_fails(host, check, function, wheel):
    wheels(host, "13.0.88", **{function: files.returns(6)})
    found = finding(host, check, "problem", f"{function} returned 6")
    assert found.fix == pip(REINSTALL, f"{wheel}==13.0.88")


def test_a_toolkit_of_the_machine_that_fails_is_replaced_by_a_wheel(host):
    toolkit(host, "usr/local/cuda", "13.0.88", nvrtcCompileProgram=files.CRASH)
    found = finding(host, "compile:nvrtc", "problem", "usr/local/cuda", "SIGILL")
    assert found.fix == pip("install", "nvidia-cuda-nvrtc==13.0.*")


def test_headers_of_the_right_major_that_do_not_compile(host):
    wheels(host, "13.0.88", **REJECTS_INCLUDES)
    found = finding(host, "compile:headers", "problem", "cu13/include", "returned 6")
    assert found.fix == pip(REINSTALL, "nvidia-cuda-runtime==13.0.88")


def test_nvvm_without_libdevice(host):
    (wheels(host, "13.0.88") / "nvidia/cu13/nvvm/libdevice/libdevice.10.bc").unlink()
    found = finding(host, "compile:nvvm", "problem", kind="compile.no-libdevice")
    assert found.fix == pip(REINSTALL, "nvidia-nvvm==13.0.88")


@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        ("cuLaunchKernel", files.returns(719), "cuLaunchKernel returned 719"),
        ("cuMemcpyDtoH_v2", files.stores(7), "wrote 7, not 42"),
    ],
    ids=["error", "wrong result"],
)
def test_a_kernel_that_does_not_run(host, function, code, words):
    wheels(host, "13.0.88")
    gpu(host, **{function: code})
    assert finding(host, "launch", "problem", "nvrtc 13.0.88", words).fix is None


def test_a_gpu_that_cuda_13_has_dropped(host):
    wheels(host, "13.0.88", ["nvrtc"], nvrtcGetCUBIN=files.returns(5))
    gpu(host, name="Tesla V100", arch=70)
    assert finding(host, "launch", "problem", "V100", "sm_70").fix == pip("install", *JIT_12)


def test_a_library_that_lacks_a_function_of_its_release(host):
    wheels(host, "13.0.88", nvrtcGetPCHHeapSize=None)
    found = finding(host, "feature:nvrtc-pch", "problem", "nvrtcGetPCHHeapSize", "libnvrtc.so.13")
    assert found.fix == pip(REINSTALL, "nvidia-cuda-nvrtc==13.0.88")


def test_a_driver_that_lacks_a_function_of_its_release(host):
    driver = gpu(host, without="cuGreenCtxCreate")
    found = finding(host, "feature:green-contexts", "problem", "cuGreenCtxCreate", driver)
    assert found.fix is None


# Consumers


def test_a_requirement_that_is_not_installed(host):
    wheels(host, "13.0.88")
    requires = ["nvidia-cublas==13.*", "scipy", 'nvidia-npp; extra == "images"']
    package(host, "nvmath-python", "1.0", "nvmath", requires=requires)
    found = finding(
        host, "requirements:nvmath-python", "problem", "cublas", kind="requirements.not-installed"
    )
    assert found.fix == pip("install", "nvidia-cublas==13.*")


def test_a_requirement_behind_an_extra_that_another_version_does_not_meet(host):
    wheels(host, "13.0.88")
    requires = ['nvidia-cuda-runtime==13.0.96; extra == "cudart"']
    host.distribution("cuda_toolkit", "13.0.2", requires=requires)
    package(host, "nvmath-python", "1.0", "nvmath", requires=["cuda-toolkit[cudart]==13.0.2"])
    found = finding(host, "requirements:nvmath-python", "warning", "13.0.88 is installed")
    assert found.fix == pip("install", "nvidia-cuda-runtime==13.0.96")


def test_a_consumer_without_a_library_that_it_cannot_do_without(host):
    wheels(host, "13.0.88", ["nvrtc", "nvJitLink"])
    package(host, "numba-cuda", "0.20.0", "numba.cuda")
    found = finding(host, "requirements:numba-cuda", "problem", "needs nvvm of CUDA 13")
    assert found.fix == pip("install", "nvidia-nvvm==13.0.*")


def test_a_consumer_of_a_major_that_is_not_installed(host):
    wheels(host, "13.0.88")
    bindings(host, "12.9.4")
    finding(host, "requirements:cuda-bindings", "problem", "built for CUDA 12", "nvrtc 13.0.88")


@pytest.mark.parametrize(
    ("function", "wanted"), [("cuDevSmResourceSplit", ">=13.1,<14"), ("cuFuture", ">13.0.3,<14")]
)
def test_a_consumer_that_needs_a_function_which_the_bindings_lack(host, function, wanted):
    bindings(host, "13.0.3")
    error = f"cuda.bindings.cydriver does not export expected C function {function}"
    package(host, "cuda-core", "1.0.0", "cuda.core", f"raise ImportError({error!r})")
    found = finding(host, "import:cuda-core", "problem", function, "cuda-bindings 13.0.3")
    assert found.fix.startswith(pip("install", f"cuda-bindings{wanted}"))


def test_a_consumer_without_cuda_bindings(host):
    wheels(host, "12.9.86")
    source = "import cuda.bindings"
    package(host, "cuda-core", "1.0.0", "cuda.core", source)
    found = finding(host, "import:cuda-core", "problem", "cuda.bindings")
    assert found.fix.startswith(pip("install", "cuda-bindings==12.*"))


def test_a_consumer_that_raises_an_error_of_its_own_gets_no_fix(host):
    package(host, "cuda-core", "1.0.0", "cuda.core", "raise ValueError('bad config')")
    assert finding(host, "import:cuda-core", "problem", "ValueError: bad config").fix is None


def test_bindings_that_lack_a_name_of_their_release(host):
    bindings(host, "13.3.0", lacking=["CUcheckpointRestoreArgs"])
    found = finding(host, "feature:checkpoint", "problem", "CUcheckpointRestoreArgs")
    assert found.fix == pip("install", "cuda-bindings>13.3.0,<14")


# What --import really loads


def test_a_module_that_does_not_import(host):
    write(host.site / "app.py", "import sys; sys.exit('no licence')")
    found = finding(host, "import:app", "problem", "no licence", arguments=["--import", "app"])
    assert found.fix is None


def test_a_module_that_loads_nothing(host):
    finding(host, "mapped", "ok", kind="mapped.none", arguments=loads(host))


def test_a_module_that_loads_a_stub(host):
    gpu(host)
    stub = host.write("cuda/lib64/stubs/libcuda.so", files.stub_driver())
    host.set(LD_LIBRARY_PATH=stub.parent)
    found = finding(host, "mapped:cuda", "problem", stub, "link stub", arguments=loads(host, stub))
    assert found.fix == "unset LD_LIBRARY_PATH"


def test_a_module_that_loads_two_copies(host):
    own = library_in(wheels(host, "13.0.88"), "cudart")
    other = host.library("other", "libcudart.so.13", "13.5.79").resolve()
    host.set(LD_LIBRARY_PATH=other.parent)
    report = checks(host, *loads(host, own, other))
    pick(report, "mapped:cudart", "ok", "cudart 13.0.88", own)
    assert pick(report, "mapped-twice", "warning", own, other).fix == "unset LD_LIBRARY_PATH"


def test_a_module_that_loads_a_linker_which_is_too_old(host):
    nvrtc = library_in(wheels(host, "13.5.79"), "nvrtc")
    linker = library_in(toolkit(host, "old", "13.0.88", ["nvJitLink"]), "nvJitLink")
    finding(host, "linker-too-old", "problem", linker, nvrtc, arguments=loads(host, linker, nvrtc))


def test_a_module_that_loads_two_majors(host):
    nvrtc = library_in(wheels(host, "13.0.88"), "nvrtc")
    cublas = host.library("old", "libcublasLt.so.12", "12.9.1").resolve()
    finding(host, "mixed-majors", "warning", nvrtc, cublas, arguments=loads(host, nvrtc, cublas))


def test_a_module_that_loads_cudnn_from_two_directories(host):
    front = host.library("one", "libcudnn.so.9", "9.14.0")
    part = host.library("two", "libcudnn_ops.so.9", "9.19.0")
    host.set(LD_LIBRARY_PATH=part.parent)
    report = findings(host, *loads(host, front, part))
    found = pick(report, "split-family", "problem", f"{front.parent} and {part.parent}")
    assert found.fix == "unset LD_LIBRARY_PATH"


def test_a_name_for_the_gpu_earns_a_verdict_unless_it_is_that_of_nvidias_library(host):
    for name, file in ("nvidia_nvtx_cu12", "nvidia/nvtx/libnvToolsExt.so.1"), ("a_cu12", "a/b.so"):
        host.distribution(name, "12.4.127")
        record(host.site, name, host.write(host.site / file, files.elf(file.rpartition("/")[2])))
    report = host.json("doctor", "--no-import", status=None)
    assert [package["name"] for package in report["packages"]] == ["a-cu12"]
