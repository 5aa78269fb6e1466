"""Which release a copy is taken for, where its name says little or misleads."""

import shlex

import pytest
from support import files

from cuda_pathfinder import IncompatibleError, NotFoundError


def relic_on_linux(host):
    return host.library("usr/lib/x86_64-linux-gnu", "libcudart.so.10.1", "10.1.243")


def relic_on_windows(host):
    host.system = "win32"
    host.set(PATH=host.root / "PhysX/Common")
    return host.write("PhysX/Common/cudart64_65.dll", files.pe())


@pytest.mark.parametrize(("relic", "major"), [(relic_on_linux, 10), (relic_on_windows, 6)])
def test_a_relic_can_be_loaded_but_sets_no_major_and_is_in_no_advice(host, relic, major):
    path = relic(host)
    host.ldconfig(path.parent)
    for _ in "before it is loaded", "and after":
        assert host.release()[0] == ()
        with pytest.raises(NotFoundError, match=r"the package nvidia-cuda-nvrtc\."):
            host.load("nvrtc")
        library = host.load("cudart")
        assert (library.path, library.cuda_version[0]) == (str(path), major)


def test_a_relic_on_path_does_not_beat_a_toolkit(host):
    relic_on_windows(host)
    path = host.write("toolkit/bin/cudart64_12.dll", files.pe())
    host.set(CUDA_PATH=host.root / "toolkit")
    assert host.load("cudart").path == str(path)


def test_an_old_conda_toolkit_and_an_old_torch_are_in_no_advice(host):
    host.prefix = host.conda("conda", "10.2.89", ["cudart"])
    host.torch("10.2")
    with pytest.raises(NotFoundError) as caught:
        host.load("nvJitLink")
    assert "the conda package libnvjitlink" in str(caught.value)
    assert host.remedy("nvJitLink").endswith('"libnvjitlink" "cuda-version=13"')


@pytest.mark.parametrize("leaf", ["", "/x64"])
@pytest.mark.parametrize(("major", "directory"), [(12, "12.9"), (13, "13.1")])
@pytest.mark.parametrize("variable", ["", "PATH", "CUDNN_PATH"])
def test_the_directories_of_cudnns_windows_installer_give_the_major(
    host, variable, major, directory, leaf
):
    host.system = "win32"
    root = host.root / "Program Files/NVIDIA/CUDNN/v9.19"
    for release in "12.9", "13.1":
        host.write(root / f"bin/{release}{leaf}/cudnn64_9.dll", files.pe())
        host.write(root / f"bin/{release}{leaf}/cudnn_graph64_9.dll", files.pe())
        host.write(root / f"include/{release}/cudnn.h", "//\n")
    values = {"PATH": f"{root}/bin/12.9{leaf}:{root}/bin/13.1{leaf}", "CUDNN_PATH": root}
    host.set(**{name: value for name, value in values.items() if name == variable})
    host.torch(f"{major}.0")
    assert host.load("cudnn").cuda_version == (major,)
    names = "cudnn_graph64_9.dll", "cudnn64_9.dll"
    assert host.loader.opened == [f"{root}/bin/{directory}{leaf}/{name}" for name in names]
    assert host.find("cudnn", "headers").path == f"{root}/include/{directory}"


def test_a_driver_whose_name_has_no_version_is_asked_for_its_release(host):
    host.write("usr/lib/wsl/lib/libcuda.so.1", files.driver(12080, cuInit=files.CRASH))
    assert host.code("""
        try:
            cp.load("cuda", cuda=13)
        except cp.IncompatibleError as error:
            print(str(error).splitlines()[-2])
        print(cp.load("cuda", cuda=12) is cp.load("cuda"))
    """) == "Upgrade the NVIDIA driver.\nTrue"  # fmt: skip


def test_one_whose_name_tells_is_not_opened_to_be_refused(host):
    host.driver("570.86.10")
    with pytest.raises(IncompatibleError, match="CUDA 13 needs driver 580"):
        host.load("cuda", None, 13)
    assert host.loader.opened == []


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("cudnn", "libcudnn.so.8", "libcudnn.so.9"),
        ("cutensor", "libcutensor.so.1", "libcutensor.so.2"),
    ],
)
@pytest.mark.parametrize("stand_in", [False, True])
def test_the_stand_in_prefers_the_sonames_that_nvidias_package_loads(
    host, stand_in, name, old, new
):
    first = host.write(f"first/{old}", files.elf(old))
    host.stand_in = stand_in
    host.set(LD_LIBRARY_PATH=f"{host.root}/first:{host.root}/second")
    assert host.explain(name).found.path == str(first)
    second = host.write(f"second/{new}", files.elf(new))
    assert host.load(name).path == str(second if stand_in else first)


@pytest.mark.parametrize("version", ["13.5$(touch RAN)", "13.5`touch RAN`", '13.5";touch RAN;"'])
def test_a_version_from_a_directorys_name_stays_text_in_a_fix(host, version):
    host.write(host.site / "nvidia/cu13/lib/libcudart.so.13")
    host.distribution("nvidia_cuda_runtime", version)
    command = host.remedy("cudart").rpartition("To repair it: ")[2]
    assert shlex.split(command)[-1] == f"nvidia-cuda-runtime=={version}"
    host.python = "/bin/sh"
    host.write(f"bin/{command.split()[0]}", '#!/bin/sh\nprintf "%s\\n" "$@"\n')
    printed = host.run("-c", command).stdout
    assert printed.splitlines()[-1] == f"nvidia-cuda-runtime=={version}"


@pytest.mark.parametrize("size", ["9" * 5000, "-1", "1e9", "\N{SUPERSCRIPT TWO}"], ids=len)
def test_an_absurd_size_in_a_record_is_no_traceback(host, size):
    host.wheels("13.5.79", ["cudart"])
    record = host.site / "nvidia_cuda_runtime-13.5.79.dist-info/RECORD"
    host.write(record, f"nvidia/cu13/lib/libcudart.so.13,sha256=x,{size}\n")
    host.distribution("nvidia_cuda_runtime", "13.0.96")  # so that a load reads the records too
    assert host.load("cudart").cuda_version == (13,)
    done = host.cli("doctor", status=None)
    assert (done.stderr, done.returncode in (0, 1)) == ("", True)
    assert max(map(len, done.stdout.splitlines())) < 1000
