"""What a library opens by name later is part of its load: its own parts, and the driver."""

import os

import pytest
from support import files

from cuda_pathfinder import LoadError

# Each of cuDNN's parts, and the others that it links to.
PARTS = {"adv": ["ops", "graph"], "engines_precompiled": ["graph"], "graph": [], "ops": ["graph"]}
FRONT = "libcudnn.so.9"
LOAD_ORDER = ["libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_adv.so.9"]
LOAD_ORDER += ["libcudnn_engines_precompiled.so.9", FRONT]


def cudnn(host, directory, minor):
    """Every file answers with the minor of its build."""
    directory, answer = host.root / directory, {"build": files.returns(minor)}
    for part, links in PARTS.items():
        name, needed = f"libcudnn_{part}.so.9", [f"libcudnn_{link}.so.9" for link in links]
        host.write(directory / name, files.elf(name, needed, answer, runpath="$ORIGIN"))
    host.library(directory, FRONT, f"9.{minor}.0", functions=answer, runpath="$ORIGIN")
    return directory


@pytest.fixture
def wheel(host):
    host.distribution("nvidia_cudnn_cu13", "9.19.0.1")
    return cudnn(host, host.site / "nvidia/cudnn/lib", 19)


def within(directory, names):
    return [str(directory / name) for name in names]


def test_parts_that_the_loader_would_get_right_are_left_to_it(host, wheel):
    host.load("cudnn")
    assert host.loader.opened == within(wheel, [FRONT])


def test_parts_that_it_would_get_wrong_are_loaded_by_path_each_after_its_links(host, wheel):
    host.set(LD_LIBRARY_PATH=cudnn(host, "system", 14))
    host.load("cudnn")
    assert host.loader.opened == within(wheel, LOAD_ORDER)


@pytest.mark.parametrize("front_is_loaded", [False, True])
def test_the_real_loader_then_gives_the_front_its_own(host, wheel, front_is_loaded):
    host.set(LD_LIBRARY_PATH=cudnn(host, "system", 14))
    assert host.code(f"""
        import ctypes
        if {front_is_loaded}:
            ctypes.CDLL({str(wheel / FRONT)!r})
        cp.load("cudnn")
        print({{ctypes.CDLL(name).build() for name in {LOAD_ORDER}}})
    """) == "{19}"  # fmt: skip


def test_a_front_that_is_a_link_gets_the_parts_beside_its_target(host):
    system = cudnn(host, "system", 20)
    (host.root / "links").mkdir()
    (host.root / "links" / FRONT).symlink_to(system / FRONT)
    host.set(LD_LIBRARY_PATH=f"{host.root}/links:{cudnn(host, 'other', 14)}")
    host.load("cudnn")
    assert host.loader.opened == [*within(system, LOAD_ORDER[:-1]), f"{host.root}/links/{FRONT}"]


def test_a_cudnn_of_one_file_gets_no_part_of_another(host, wheel):
    old = host.library("old", "libcudnn.so.7", "7.6.5")
    host.set(CUDA_PATHFINDER_PIN_CUDNN=old)
    host.load("cudnn")
    assert host.loader.opened == [str(old)]


def test_a_truncated_part_is_not_made_up_for_by_another_builds(host, wheel):
    part = wheel / "libcudnn_ops.so.9"
    host.write(part, part.read_bytes()[:300])
    with pytest.raises(
        LoadError, match=r"(?s)ops\.so\.9 .* truncated.*reinstall the package nvidia-cudnn-cu13"
    ):
        host.load("cudnn")
    system = cudnn(host, "system", 14)
    host.set(LD_LIBRARY_PATH=system)
    assert host.load("cudnn").version == "9.14.0"
    assert {os.path.dirname(path) for path in host.loader.opened} == {str(system)}


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "CUDNN_PATH"])
def test_a_part_that_is_loaded_already_decides_the_build(host, wheel, variable):
    system = cudnn(host, "system/lib", 14)
    host.set(**{variable: system})
    host.loader.opened.append(str(system / "libcudnn_graph.so.9"))
    assert host.load("cudnn").version == "9.14.0"
    assert {os.path.dirname(path) for path in host.loader.opened} == {str(system)}


def test_on_windows_the_parts_are_always_loaded_by_path(host):
    host.system = "win32"
    directory, other = host.site / "nvidia/cudnn/bin", host.root / "other"
    names = ["cudnn_graph64_9.dll", "cudnn_adv64_9.dll", "cudnn64_9.dll"]
    for name in names:
        host.write(directory / name, files.pe(names[:1] if "adv" in name else []))
    host.write(other / names[0], files.pe())
    host.set(PATH=other)
    host.load("cudnn")
    assert host.loader.opened == within(directory, names)


def test_cupti_gets_its_own_part_or_none(host):
    directory = host.site / "nvidia/cu13/lib"
    for name in "libnvperf_host.so", "libcupti.so.13":
        host.write(directory / name, files.elf(name))
    other = host.write("other/libnvperf_host.so", files.elf("libnvperf_host.so"))
    host.set(LD_LIBRARY_PATH=other.parent)
    program = """
        cp.load("cupti")
        print({line.split()[-1] for line in open("/proc/self/maps") if "nvperf" in line})
    """
    assert host.code(program) == str({f"{directory}/libnvperf_host.so"})
    (directory / "libnvperf_host.so").unlink()
    assert host.code(program) == "set()"


def test_an_empty_entry_of_a_runpath_does_not_make_the_current_directory_an_install(
    host, monkeypatch
):
    host.library("usr/lib", "libcusparseLt.so.0", "0.8.1", runpath="$ORIGIN:")
    monkeypatch.chdir(host.library("downloads", "libnvrtc.so.13", "13.0.88").parent)
    path = host.load("cusparseLt").path
    assert host.loader.opened == [path]


# The driver

GOOD, STUB, MISMATCH = 100, 34, 803  # what cuInit gives; the good driver sees no GPU


def stub(name):
    return lambda host: host.write(f"first/{name}", files.stub_driver())


def compat(host):
    host.write("sys/module/nvidia/version", "580.178.04\n")
    host.driver("580.95.05", "first", init=MISMATCH)


def nvml(host, directory):
    names = "nvmlInit_v2", "nvmlShutdown"
    functions = {name: files.returns(0) for name in names}
    functions["nvmlSystemGetDriverVersion"] = files.stores(b"580.178.04")
    functions["nvmlSystemGetCudaDriverVersion_v2"] = files.stores(13000)
    return host.library(directory, "libnvidia-ml.so.1", "580.178.04", functions=functions)


@pytest.mark.parametrize("call", ["load('cublas')", "load('nvrtc')", "driver_info()"])
@pytest.mark.parametrize(
    ("wrong", "name", "code"),
    [
        (stub("libcuda.so.1"), "libcuda.so.1", STUB),
        (stub("libcuda.so"), "libcuda.so", STUB),
        (compat, "libcuda.so.1", MISMATCH),
    ],
    ids=["stub", "bare stub", "compat"],
)
def test_the_good_driver_is_in_before_anything_opens_one_by_name(host, wrong, name, code, call):
    host.wheels("13.5.79", ["cublas", "nvrtc"])
    host.driver("580.178.04", "second")
    nvml(host, "second")
    wrong(host)
    host.set(LD_LIBRARY_PATH=f"{host.root}/first:{host.root}/second")
    # Whoever links to the soname gets the first that was loaded under it.
    opens = f"import ctypes; ctypes.CDLL({name!r}); print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    assert host.code(opens) == str(code)
    assert host.code(f"cp.{call}; {opens}") == str(GOOD)


@pytest.fixture
def cudart(host):
    host.wheels("13.5.79", ["cudart"])
    return f"{host.site}/nvidia/cu13/lib/libcudart.so.13"


def test_a_driver_that_the_loader_would_find_is_left_to_it(host, cudart):
    host.driver()
    host.load("cudart")
    assert host.loader.opened == [cudart]


def test_a_driver_off_the_loader_path_is_loaded_first(host, cudart):
    driver = host.driver(directory="usr/local/nvidia/lib64")
    host.find("cudart")
    assert host.loader.opened == []
    host.load("cudart")
    assert host.loader.opened == [str(driver), cudart]


def test_a_pinned_driver_is_loaded_first(host, cudart):
    host.driver()
    host.set(CUDA_PATHFINDER_PIN_CUDA=(pinned := host.driver("590.44.01", "compat")))
    host.load("cudart")
    assert host.loader.opened == [str(pinned), cudart]


def test_no_driver_but_a_stub_or_a_stray_or_a_refused_one_does_not_stop_a_load(host, cudart):
    host.set(LD_LIBRARY_PATH=stub("libcuda.so.1")(host).parent)
    host.driver(directory=os.path.dirname(cudart))
    host.loader.refuses.add(str(host.driver(directory="usr/local/nvidia/lib64")))
    host.load("cudart")
    assert host.loader.opened == [cudart]


@pytest.mark.parametrize("call", ["driver_info()", "load('nccl')"])
def test_nvmls_own_stub_is_kept_out(host, call):
    host.driver("580.178.04", "second")
    nvml(host, "second")
    host.library("second", "libnccl.so.2", "2.28.1")
    name, fails = "libnvidia-ml.so.1", {"nvmlInit_v2": files.returns(9)}
    host.write(f"first/{name}", files.elf(name, functions=fails, text=b"is a stub library"))
    host.set(LD_LIBRARY_PATH=f"{host.root}/first:{host.root}/second")
    assert host.code(f"cp.{call}; import ctypes; print(ctypes.CDLL({name!r}).nvmlInit_v2())") == "0"
