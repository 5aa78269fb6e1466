"""One test for each way in which CUDA lies on a disk, and for each way in which people name it."""

import os

import pytest
from support import files
from support.host import contents

from cuda_pathfinder import LoadError, NotFoundError

WANTED = {
    "libnvrtc.so.12": ("nvrtc", "library"),
    "libnvvm.so.4": ("nvvm", "library"),
    "cuda_runtime.h": ("cudart", "headers"),
    "nvcc": ("nvcc", "binary"),
    "libcudadevrt.a": ("cudadevrt", "static"),
    "libdevice.10.bc": ("device", "bitcode"),
}
GNU, SDK = "usr/lib/x86_64-linux-gnu", "opt/nvidia/hpc_sdk/Linux_x86_64/25.7"


def installer(root, target="x86_64-linux"):
    lib = f"{root}/targets/{target}/lib"
    return (
        lib,
        f"{root}/nvvm/lib64",
        f"{root}/targets/{target}/include",
        f"{root}/bin",
        lib,
        f"{root}/nvvm/libdevice",
    )


def lay_out(host, directories):
    data = {
        os.path.basename(name): data
        for part in ("nvrtc", "nvvm", "cudart", "nvcc")
        for name, data in contents(part, "12.9.86", host.arch).items()
    }
    for name, directory in zip(WANTED, directories, strict=True):
        host.write(f"{directory}/{name}", data[name])


def assert_found(host, directories):
    for (file, (name, kind)), directory in zip(WANTED.items(), directories, strict=True):
        assert host.find(name, kind).path == str(
            host.root / directory / ("" if kind == "headers" else file)
        )


LAYOUTS = {
    "NVIDIA's installer": installer("usr/local/cuda"),
    "the installer without its link": installer("usr/local/cuda-12.9"),
    "Arch": installer("opt/cuda"),
    "the HPC SDK": installer(f"{SDK}/cuda/12.9"),
    "Debian": (GNU, GNU, "usr/include", "usr/bin", GNU, "usr/lib/nvidia-cuda-toolkit/libdevice"),
    "Ubuntu": (
        GNU,
        GNU,
        "usr/include",
        "usr/lib/nvidia-cuda-toolkit/bin",
        GNU,
        "usr/lib/cuda/nvvm/libdevice",
    ),
    "Fedora": (
        "usr/lib64",
        "usr/lib64",
        "usr/include/cuda",
        "usr/bin",
        "usr/lib64",
        "usr/share/libdevice",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_usual_place_needs_no_variable(host, layout):
    (host.root / SDK / "math_libs").mkdir(parents=True)
    lay_out(host, LAYOUTS[layout])
    assert_found(host, LAYOUTS[layout])


@pytest.mark.parametrize("target", ["sbsa-linux", "aarch64-linux"])
def test_arm_servers_and_jetson(host, target):
    host.arch = "aarch64"
    lay_out(host, installer("usr/local/cuda", target))
    host.write(
        "usr/local/cuda/targets/x86_64-linux/lib/libnvrtc.so.12", files.elf("libnvrtc.so.12")
    )
    assert_found(host, installer("usr/local/cuda", target))


@pytest.mark.parametrize(
    "variable", ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "EBROOTCUDA", "NVHPC_CUDA_HOME"]
)
def test_a_cluster_module_sets_only_a_variable(host, variable):
    lay_out(host, installer("sw/CUDA/12.9.1"))
    host.set(**{variable: host.root / "sw/CUDA/12.9.1"})
    assert_found(host, installer("sw/CUDA/12.9.1"))


@pytest.mark.parametrize(
    "how",
    [
        {"NVHPC_ROOT": "sdk/25.7"},
        {"CUDA_HOME": "sdk/25.7/cuda/12.9"},
        {"PATH": "sdk/25.7/compilers/bin"},
    ],
)
def test_the_hpc_sdk_is_one_install(host, how):
    host.toolkit("sdk/25.7/cuda/12.9", "12.9.86")
    host.write("sdk/25.7/compilers/bin/nvcc", files.elf(""))
    cublas = host.library("sdk/25.7/math_libs/12.9/lib64", "libcublas.so.12", "12.9.1.4")
    nccl = host.library("sdk/25.7/comm_libs/12.9/nccl/lib", "libnccl.so.2", "2.26.5")
    host.set(**{name: host.root / path for name, path in how.items()})
    assert (host.find("cublas").path, host.find("cublas").cuda_version) == (str(cublas), (12, 9))
    assert host.find("nccl").path == str(nccl)


def test_old_cudatoolkit_from_conda(host):
    host.prefix = host.root / "env"
    host.write("env/conda-meta/cudatoolkit-11.8.0-h0_0.json")
    host.library("env/lib", "libnvrtc.so.11.2", "11.8.89")
    libdevice = host.write("env/lib/libdevice.10.bc", files.BITCODE)
    assert (host.find("nvrtc").version, host.find("nvrtc").cuda_version) == ("11.8.89", (11, 8))
    assert host.find("device", "bitcode").path == str(libdevice)


@pytest.mark.parametrize("wrapper", [False, True])
def test_nvcc_on_path_leads_to_its_real_toolkit(host, wrapper):
    root = host.toolkit("some where/cuda", "12.9.86")
    nvcc = host.write("usr/local/bin/nvcc", f'#!/bin/sh\nexec "{root}/bin/nvcc" "$@"\n')
    if not wrapper:
        nvcc.unlink()
        nvcc.symlink_to(root / "bin/nvcc")
    host.set(PATH=nvcc.parent)
    assert host.find("nvvm").path == str(root / "nvvm/lib64/libnvvm.so.4")
    assert [install["root"] for install in host.json("show")["installs"]] == [str(root)]


def test_a_runtime_image_with_only_fully_versioned_names(host):
    for name, version in ("cudart", "12.9.79"), ("curand", "10.3.10.19"):
        host.library("usr/local/cuda/lib64", f"lib{name}.so.{version[:2]}", version).unlink()
    found = host.load("curand")
    assert (os.path.basename(found.path), found.cuda_version) == (
        "libcurand.so.10.3.10.19",
        (12, 9),
    )


def test_the_newest_toolkit_comes_first_unless_one_is_the_default(host):
    for version in "12.9.86", "12.10.1", "12.4.127":
        host.toolkit(f"usr/local/cuda-{version.rpartition('.')[0]}", version)
    assert host.explain("nvrtc").found.version == "12.10.1"
    (host.root / "usr/local/cuda").symlink_to("cuda-12.9")
    assert host.explain("nvrtc").found.version == "12.9.86"


def test_cupti_and_a_products_own_variable(host):
    cupti = host.library(
        host.toolkit("usr/local/cuda", "12.9.86") / "extras/CUPTI/lib64",
        "libcupti.so.12",
        "2025.2.1",
    )
    cudnn, nccl = (
        host.library("dnn/lib", "libcudnn.so.9", "9.1.0"),
        host.library("ccl/build/lib", "libnccl.so.2", "2.2.1"),
    )
    host.set(CUDNN_PATH=host.root / "dnn", NCCL_HOME=host.root / "ccl")
    assert [host.find(name).path for name in ("cupti", "cudnn", "nccl")] == list(
        map(str, (cupti, cudnn, nccl))
    )


@pytest.mark.parametrize("place", ["wheels", "toolkit", "ld.so.cache"])
def test_a_future_major_is_found(host, place):
    if place == "wheels":
        host.wheels("14.0.1")
    elif place == "toolkit":
        host.toolkit("usr/local/cuda-14.0", "14.0.1")
    else:
        host.ldconfig(host.toolkit("elsewhere", "14.0.1") / "lib64")
    library = host.load("nvrtc")
    assert (os.path.basename(library.path), library.cuda_version) == ("libnvrtc.so.14", (14, 0))


@pytest.mark.parametrize(
    "directory",
    [
        "usr/lib/wsl/lib", "usr/local/nvidia/lib64", "usr/local/nvidia/lib", "usr/lib64-nvidia",
        ".singularity.d/libs",
        "run/opengl-driver/lib", f"{GNU}/tegra", f"{GNU}/nvidia",
    ],
)  # fmt: skip
def test_driver_directories(host, directory):
    driver = host.driver(directory=directory)
    assert (host.find("cuda").path, host.find("cuda").version) == (str(driver), "580.95.05")


def test_the_driver_never_comes_from_a_toolkit_or_an_environment(host):
    host.set(
        CUDA_HOME=host.driver(directory="home/lib64").parents[1],
        CONDA_PREFIX=host.driver(directory="env/lib").parents[1],
    )
    with pytest.raises(NotFoundError, match="cuda was not found"):
        host.find("cuda")


def test_a_leftover_driver_file_does_not_beat_the_soname(host):
    host.write(f"{GNU}/nvidia/libcuda.so.590.48", files.driver())
    driver = host.driver(directory=f"{GNU}/nvidia")
    assert host.find("cuda").path == str(driver)


def test_wsls_driver_beats_a_stray_native_one(host):
    host.set(LD_LIBRARY_PATH=host.driver().parent)
    wsl = host.library("usr/lib/wsl/lib", "libcuda.so.1", "1.1")
    assert host.find("cuda").path == str(wsl)


@pytest.mark.parametrize(("compat", "wins"), [("580.95.05", False), ("595.45.04", True)])
def test_a_compat_driver_older_than_the_kernel_module_is_passed_over(host, compat, wins):
    host.write(
        "proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release",
    )
    host.set(LD_LIBRARY_PATH=host.driver(compat, "usr/local/cuda/compat").parent)
    assert host.explain("cuda").found.version == compat
    host.driver("580.178.04")
    assert host.find("cuda").version == (compat if wins else "580.178.04")


@pytest.mark.parametrize(
    "variable", ["CUDA_HOME", "CUDA_PATH", "CUDA_PATHFINDER_ROOT", "CUDA_PATHFINDER_PIN_NVVM"]
)
@pytest.mark.parametrize(
    "form",
    [
        '"@"', "'@'", " @ ", "@\r", "@\r\n", '"@"\r', "@/", "@//", "@:", ":@", "@;",
        "/gone:@", "/gone;@", "~/cuda",
        '"~/cuda"', "home/cuda", "./home/../home/cuda", "@/bin", "@/lib64", "@/lib64/", "@/include",
    ],
)  # fmt: skip
def test_a_variable_as_people_set_it(host, monkeypatch, variable, form):
    root = host.toolkit("home/cuda", "12.9.86")
    monkeypatch.chdir(host.root)
    host.set(HOME=host.root / "home", **{variable: form.replace("@", str(root))})
    assert host.find("nvvm").path == str(root / "nvvm/lib64/libnvvm.so.4")


@pytest.mark.parametrize(
    "name",
    ["a b", "a:b", "a;b", "[a]*?", "{a}", "'a'", "a ", "é\n\x1b", "\udcff", "$HOME", "lib", "bin"],
)
@pytest.mark.parametrize("inside", ["", "bin/nvcc"])
def test_any_characters_in_a_directorys_name(host, name, inside):
    root = host.toolkit(name, "12.9.86")
    host.set(CUDA_HOME=root / inside)
    assert host.find("nvrtc").path == str(root / "lib64/libnvrtc.so.12")
    assert host.code("print(cp.load('nvrtc').version)") == "12.9.86"


@pytest.mark.parametrize(
    ("stale", "good"), [("CUDA_PATH", "CUDA_HOME"), ("CUDA_HOME", "CUDA_PATH")]
)
@pytest.mark.parametrize("stand_in", [False, True])
def test_a_stale_variable_hides_no_good_one(host, stale, good, stand_in):
    host.stand_in = stand_in
    host.set(**{stale: host.root / "gone", good: host.toolkit("cuda", "12.9.86")})
    assert host.find("nvrtc").detail == good


def test_a_platform_without_cuda_has_plain_misses(host):
    host.system = "darwin"
    host.wheels("13.0.88")
    with pytest.raises(NotFoundError, match="NVIDIA does not make nvrtc for darwin"):
        host.load("nvrtc")
    program = (
        "import sys; sys.platform = 'darwin'; "
        "from cuda_pathfinder._tool.cli import main; sys.exit(main(['show']))"
    )
    assert "nvrtc      not found" in host.run("-c", program, isolated=False).stdout


TOOLKIT = "Program Files/NVIDIA GPU Computing Toolkit/CUDA"
SITE = "venv/lib/python3/site-packages"


@pytest.mark.parametrize(
    ("arch", "directory", "nvvm", "release", "found_via"),
    [
        ("x86_64", f"{SITE}/nvidia/cu13/bin/x86_64", "", "13.5", "site-packages"),
        ("aarch64", f"{SITE}/nvidia/cu13/bin/arm64", "", "13.5", "site-packages"),
        (
            "x86_64",
            f"{SITE}/nvidia/cuda_nvrtc/bin",
            "../../cuda_nvcc/nvvm/bin",
            "12.9",
            "site-packages",
        ),
        ("x86_64", f"{SITE}/torch/lib", "", "12.8", "site-packages"),
        ("x86_64", f"{TOOLKIT}/v12.9/bin", "../nvvm/bin", "12.9", "well-known"),
        ("x86_64", f"{TOOLKIT}/v13.0/bin/x64", "../../nvvm/bin/x64", "13.0", "well-known"),
        ("aarch64", f"{TOOLKIT}/v13.5/bin/arm64", "../../nvvm/bin/arm64", "13.5", "well-known"),
        ("x86_64", "conda/Library/bin", "../nvvm/bin", "12.9", "conda"),
        ("x86_64", "conda/Library/bin/x64", "../../nvvm/bin/x64", "13.0", "conda"),
        ("x86_64", "cuda/bin/x64", "../../nvvm/bin/x64", "13.0", "CUDA_HOME"),
        ("x86_64", "on-path/bin", "../nvvm/bin", "12.9", "system-loader"),
    ],
)
def test_windows(host, arch, directory, nvvm, release, found_via):
    host.system, host.arch = "win32", arch
    host.set(
        CONDA_PREFIX=host.root / "conda",
        CUDA_PATH=host.root / "cuda",
        PATH=host.root / "on-path/bin",
    )
    dll = files.pe(["KERNEL32.dll"], f"NVIDIA CUDA {release}.88 Library", arch)
    names = (
        f"nvrtc-builtins64_{release.replace('.', '')}.dll",
        f"nvrtc64_{release[:2]}0_0.dll",
        f"{nvvm or '.'}/nvvm64_40_0.dll",
    )
    host.write(f"{directory}/nvrtc64_{release[:2]}0_0.alt.dll", dll)
    paths = [str(host.write(os.path.normpath(f"{directory}/{name}"), dll)) for name in names]
    for library in host.load("nvrtc"), host.load("nvvm"):
        assert (library.found_via, library.version) == (found_via, f"{release}.88")
    assert host.loader.opened == paths


def test_windows_takes_the_driver_from_system32_and_checks_a_dll_first(host):
    host.system = "win32"
    driver = host.write("Windows/System32/nvcuda.dll", files.pe())
    assert host.find("cuda").path == str(driver)
    for data, reason in (
        (files.pe()[:-9], "truncated"),
        (files.pe(arch="aarch64"), "another arch"),
        (files.elf(""), "not a PE"),
    ):
        host.write("Windows/System32/nvml.dll", data)
        with pytest.raises(LoadError, match=reason):
            host.load("nvml")
