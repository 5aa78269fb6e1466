"""The rows whose files are named or placed unlike the toolkit's."""

import pytest
from support import files
from support.host import write

import cuda_pathfinder as cp
from cuda_pathfinder._tool.fix.availability import rivals_of


@pytest.mark.parametrize(
    ("system", "file"), [("linux", "lib{}.so.10"), ("linux", "lib{}.so.11"), ("win32", "{}_11.dll")]
)
def test_tensorrt(host, system, file):
    host.system = system
    with pytest.raises(cp.NotFoundError, match="the package tensorrt-cu13-libs"):
        host.load("tensorrt")
    core, plugin = (
        host.site / "tensorrt_libs" / file.format(name) for name in ("nvinfer", "nvinfer_plugin")
    )
    for path, needed in (core, []), (plugin, [core.name]):
        write(path, files.elf(path.name, needed) if system == "linux" else files.pe(needed))
    host.distribution("tensorrt_cu12_libs", "11.4.0.106")
    library = host.load("nvinfer_plugin")
    assert (library.version, library.cuda_version) == ("11.4.0.106", (12,))
    assert host.loader.opened == [str(core), str(plugin)]
    assert host.find("TensorRT").path == str(core)


@pytest.mark.parametrize(
    ("name", "dll"),
    [("nvcuvid", "nvcuvid"), ("nvidia-encode", "nvEncodeAPI64"), ("nvoptix", "nvoptix")],
)
def test_the_drivers_other_libraries(host, name, dll):
    with pytest.raises(cp.NotFoundError, match="part of the NVIDIA driver"):
        host.find(name)
    host.library("usr/lib/wsl/lib", f"lib{name}.so.1", "580.95.05")
    assert host.explain(name).found.version == "580.95.05"
    host.system = "win32"
    path = host.write(f"Windows/System32/{dll}.dll", files.pe())
    assert host.find(name).path == str(path)


@pytest.mark.parametrize("soname", ["libnvToolsExt.so.1", "libnvtx3interop.so.1"])
def test_nvtx_under_either_name(host, soname):
    path = host.library("somewhere", soname, "1.0.0")
    host.ldconfig(path.parent)
    assert host.load("nvtx").path == str(path)


def test_cuptis_headers_in_a_toolkit(host):
    root = host.toolkit("usr/local/cuda", "12.4.1")
    header = write(root / "extras/CUPTI/include/cupti.h", "//")
    assert host.find("cupti", "headers").path == str(header.parent)


def test_a_standalone_library_of_another_major_changes_nothing(host):
    host.set(CUDA_HOME=host.toolkit("new", "13.5.79"))
    host.toolkit("usr/local/cuda", "12.9.86")
    write(host.site / "nvidia/libnvcomp/lib64/libnvcomp.so.6", files.elf("libnvcomp.so.6"))
    host.distribution("nvidia_libnvcomp_cu12", "6.0.0.12")
    assert host.load("nvcomp").cuda_version == (12,)
    assert host.load("nvrtc").cuda_version == (13, 5)


@pytest.mark.parametrize(
    "form", ["nvidia-libnvcomp-cu{}", "nvidia-nvimgcodec-cu{}", "tensorrt-cu{}-libs"]
)
def test_the_majors_of_a_standalone_wheel_write_the_same_files(form):
    assert form.format(13) in rivals_of(form.format(12))


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("libnvrtc.so.12.4.127", "cuda-12.4/lib64/libnvrtc.so.12"),
        ("libnvrtc.so.12.1.105", "cuda-12.1/lib64/libnvrtc.so.12"),
        ("libnvrtc.so.13.0.88", "nvidia/cu13/lib/libnvrtc.so.13"),  # a wheel has only the soname
        ("libnvvm.so.4.0.0", "cuda-12.4/nvvm/lib64/libnvvm.so.4"),
        ("libcuda.so.580.95.05", "libcuda.so.1"),
    ],
)
def test_a_full_file_name_finds_that_file(host, name, ending):
    host.wheels("13.0.88")
    host.driver("580.95.05")
    for version in "12.1.105", "12.4.127":
        host.toolkit(f"usr/local/cuda-{version[:4]}", version)
    assert host.load(name).path.endswith(ending)


def test_a_full_file_name_gets_no_other_version(host):
    host.wheels("13.5.79")
    host.driver("580.95.05")
    with pytest.raises(cp.NotFoundError, match=r"version 13\.5\.79, but libnvrtc\.so\.13\.0\.88"):
        host.find("libnvrtc.so.13.0.88")
    assert host.remedy("libnvrtc.so.13.0.88").endswith('"nvidia-cuda-nvrtc==13.0.88.*"')
    with pytest.raises(cp.NotFoundError):
        host.find("libcuda.so.550.54.15")


def test_a_package_that_is_installed_is_wanted_in_another_version(host):
    host.wheels("13.0.88")
    with pytest.raises(RuntimeError, match="another version of the package nvidia-cuda-nvrtc"):
        host.find("libnvrtc.so.13.5.79")


def test_a_full_name_finds_an_older_file_in_a_system_directory(host):
    newer = host.library("usr/lib/x86_64-linux-gnu", "libnvjpeg.so.13", "13.0.2")
    older = host.write(newer.with_name("libnvjpeg.so.13.0.1"), newer.read_bytes())
    assert host.find(older.name).path == str(older)
