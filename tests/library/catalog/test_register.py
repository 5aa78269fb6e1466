"""register(): a caller's library gets all that a built-in one does."""

import pickle

import pytest
from support import files
from support.host import write

import cuda_pathfinder as cp
from cuda_pathfinder import _catalog as artifacts
from cuda_pathfinder import _finder
from cuda_pathfinder._catalog.build_files import ARTIFACTS

SONAME = "libwidgets.so.3"


@pytest.fixture(autouse=True)
def _the_catalogue_is_put_back(monkeypatch):
    count, library_count = len(ARTIFACTS), len(artifacts.LIBRARIES)
    for index in "_BY_NAME", "_BY_SO", "_BY_DLL":
        monkeypatch.setattr(artifacts, index, dict(getattr(artifacts, index)))
    yield
    del ARTIFACTS[count:], artifacts.LIBRARIES[library_count:]


def widgets(directory, *needed, soname=SONAME):
    functions = {"answer": files.returns(42)}
    return write(directory / soname, files.elf(soname, (*needed, "libc.so.6"), functions))


@pytest.mark.parametrize(
    ("given", "directory"),
    [
        (["widgets/lib"], "widgets/lib"),
        (["widgets/lib"], "widgets/lib64"),
        ("widgets/lib64/", "widgets/lib"),
        ([r".\widgets\libs"], "widgets/libs"),
        (["widgets/cu*/lib"], "widgets/cu13/lib"),
        (["*_libs"], "widgets_libs"),
        (["w*g*_libs/lib"], "widgets_libs/lib"),
        (["."], ""),
    ],
)
def test_it_is_found_in_its_wheel(host, given, directory):
    path = widgets(host.site / directory)
    host.distribution("Acme_Widgets", "3.1.4")
    cp.register("widgets", directories=given, pip="acme.widgets")
    found = host.find("Widgets", version=">=3.1")
    assert (found.path, found.found_via, found.version) == (str(path), "site-packages", "3.1.4")


def test_the_order(host):
    cp.register("widgets", directories=["widgets/lib"], variable="WIDGETS_HOME")
    places = {
        "system-loader": "path",
        "site-packages": host.site / "widgets/lib",
        "CUDA_HOME": "home/lib",
        "conda": "conda/lib",
        "well-known": "usr/local/lib",
    }
    paths = {strategy: widgets(host.root / place) for strategy, place in places.items()}
    host.set(
        LD_LIBRARY_PATH=host.root / "path",
        WIDGETS_HOME=host.root / "home",
        CONDA_PREFIX=host.root / "conda",
    )
    for strategy, path in paths.items():
        found = host.explain("widgets").found
        assert (found.found_via, found.path) == (strategy, str(path))
        path.unlink()


def test_it_is_found_in_a_system_directory_with_no_cache(host):
    path = widgets(host.root / "usr/lib/x86_64-linux-gnu")
    cp.register("widgets")
    assert host.find("widgets").path == str(path)


@pytest.mark.parametrize("dll", ["wdg2.dll", "wdg2_3.dll", "WDG264_3.dll"])
def test_a_dll_whose_name_ends_in_a_digit(host, dll):
    host.system = "win32"
    path = write(host.site / "widgets/bin" / dll, files.pe())
    write(host.site / "widgets/bin/wdg1.dll", files.pe())
    cp.register("older", file="wdg1", directories=["widgets/bin"])
    cp.register("widgets", file="wdg2", directories=["widgets/bin"])
    assert host.find("widgets").path == str(path)


def test_what_it_links_to_and_what_it_opens_load_first(host):
    host.wheels("12.9.86")
    host.wheels("13.5.79")
    base = widgets(host.site / "base", soname="libbase.so.1")
    path = widgets(host.site / "widgets", "libcudart.so.12", base.name)
    cp.register("base", directories=["base"])
    cp.register("widgets", directories=["widgets"], needs=["nvjitlink", "cublas"])
    assert host.load("widgets").cuda_version == (12,)
    assert host.loader.opened == [
        str(host.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12"),
        str(host.site / "nvidia/cuda_runtime/lib/libcudart.so.12"),
        str(base),
        str(path),
    ]


def test_the_advice(host):
    host.wheels("12.9.86")
    cp.register("widgets", directories=["widgets"], pip="widgets-cu{major}", conda="libwidgets")
    cp.register("gadgets", pip="gadgets")
    with pytest.raises(cp.NotFoundError, match="the package widgets-cu12"):
        host.load("widgets")
    with pytest.raises(cp.NotFoundError, match="the package gadgets"):
        host.load("gadgets")
    with pytest.raises(cp.UnknownNameError, match="Did you mean 'widgets'"):
        host.load("widgts")
    host.distribution("widgets_cu12", "3.1")
    write(host.site / "widgets" / SONAME, files.elf(SONAME)[:300])
    with pytest.raises(cp.LoadError, match=r"(?s)truncated.*reinstall the package widgets-cu12"):
        host.load("widgets")


def test_the_advice_under_conda(host):
    host.conda(host.prefix, "12.9.86")
    cp.register("widgets", pip="widgets", conda="libwidgets")
    with pytest.raises(cp.NotFoundError, match="the conda package libwidgets"):
        host.load("widgets")


def test_an_earlier_look_does_not_hide_it(host, monkeypatch):
    monkeypatch.setattr(_finder, "INVENTORY_LIFETIME", 600)
    toolkit = host.toolkit("cuda", "13.5.79")
    host.set(LD_LIBRARY_PATH=toolkit / "lib64")
    first = widgets(toolkit / "lib64")
    widgets(host.site / "widgets")
    host.load("nvrtc")
    cp.register("widgets", directories=["widgets"])
    assert host.load("widgets").path == str(first)


def test_the_same_thing_twice(host):
    cp.register("widgets", directories=["widgets/lib"], needs=["nvjitlink"])
    cp.register("widgets", file="widgets", directories=("widgets/lib/",), needs="nvJitLink")
    assert [row.name for row in ARTIFACTS].count("widgets") == 1


@pytest.mark.parametrize(
    "more",
    [
        {"directories": ["nvidia/libnvcomp/lib"]},
        {"pip": "nvidia_libnvcomp_cu{major}", "conda": "libnvcomp"},
        {"directories": ["nvidia/libnvcomp/lib64"], "pip": "nvidia-libnvcomp-cu12"},
    ],
)
def test_a_library_that_the_catalogue_has_gained_since_is_no_conflict(host, more):
    path = widgets(host.site / "nvidia/libnvcomp/lib64", soname="libnvcomp.so.5")
    before = list(ARTIFACTS)
    cp.register("nvcomp", **more)
    assert before == ARTIFACTS
    assert host.find("nvcomp").path == str(path)


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("widgets", {"directories": ["elsewhere"]}, "registered otherwise"),
        ("NVRTC", {}, "the catalogue has that name"),
        ("cublas", {"directories": ["widgets/lib"]}, "the catalogue has that name"),
        ("cublas", {"file": "myblas", "pip": "nvidia-cublas"}, "the catalogue has that name"),
        ("nvcomp", {"directories": ["nvidia/x"], "pip": "mine"}, "the catalogue has that name"),
        ("nvcomp", {"directories": ["nvidia/x"], "variable": "X"}, "the catalogue has that name"),
        ("driver", {}, "the catalogue has that name"),
        ("nvcc", {}, "of the kind 'binary'"),
        ("blas", {"file": "cublas"}, "belongs to cublas"),
        ("mine", {"file": "nvcuda"}, "belongs to cuda"),
        ("cudnn_ops", {}, "belongs to cudnn"),
        ("mine", {"file": "widgets"}, "belongs to widgets"),
        ("", {}, r"register\(name=\)"),
        (None, {}, r"register\(name=\)"),
        ("my lib", {}, r"register\(name=\)"),
        ("libmine", {}, "without prefix"),
        ("mine", {"file": "libmine"}, "without prefix"),
        ("mine", {"file": "mine.so.3"}, "without prefix and extension"),
        ("mine", {"file": "a/b"}, r"register\(file=\)"),
        ("mine", {"directories": ["/opt/lib"]}, "below site-packages"),
        ("mine", {"directories": [r"C:\lib"]}, "below site-packages"),
        ("mine", {"directories": ["../lib"]}, "below site-packages"),
        ("mine", {"directories": [3]}, "below site-packages"),
        ("mine", {"directories": 3}, "a list"),
        ("mine", {"needs": ["cublass"]}, "Did you mean 'cublas'"),
        ("mine", {"variable": "$HOME"}, r"register\(variable=\)"),
        ("mine", {"pip": "mine>=2"}, "no version"),
        ("mine", {"conda": "a; b"}, r"register\(conda=\)"),
    ],
)
def test_a_conflict_or_a_malformed_value_adds_nothing(name, more, message):
    cp.register("widgets")
    before = list(ARTIFACTS)
    with pytest.raises(cp.ConfigError, match=message):
        cp.register(name, **more)
    assert before == ARTIFACTS


@pytest.mark.parametrize("form", ["pinned", "pinned/lib", "pinned/lib/lib{}.so.3"])
@pytest.mark.parametrize(("name", "file"), [("widgets", "wdg"), ("nvjpeg2k", "nvjpeg2k")])
def test_a_pin_waits_for_its_library(host, form, name, file):
    host.wheels("13.5.79")
    path = widgets(host.root / "pinned/lib", soname=f"lib{file}.so.3")
    widgets(host.site / "own", soname=path.name)
    host.environ[f"CUDA_PATHFINDER_PIN_{name.upper()}"] = str(host.root / form.format(file))
    host.load("nvrtc")
    cp.register(name, file=file, directories=["own"])
    library = host.load(name)
    assert (library.path, library.found_via) == (str(path), "pin")


@pytest.mark.parametrize(
    ("name", "place"),
    [("NVRCT", "cuda"), ("NVRCT", "own"), ("JIT", "cuda"), ("GADGETS", "no"), ("WIDGTS", "own")],
)
def test_a_misspelt_pin_is_an_error(host, name, place):
    widgets(host.toolkit("cuda", "13.5.79") / "lib64", soname="libOpenCL.so.1")
    widgets(host.root / "own")
    widgets(host.root / "own", soname="libother.so")
    cp.register("widgets")
    host.environ[f"CUDA_PATHFINDER_PIN_{name}"] = str(host.root / place)
    with pytest.raises(cp.ConfigError, match=f"PIN_{name} pins no library"):
        host.load("nvrtc")


def test_threads_register_and_load_at_once(host):
    host.wheels("13.5.79")
    for number in range(4):
        widgets(host.site / "widgets", "libcudart.so.13", soname=f"libw{number}.so.1")
    program = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        def use(number):
            cp.load("nvrtc")
            cp.register(f"w{number % 4}", directories=["widgets"])
            return cp.load(f"w{number % 4}").cdll.answer()
        print(set(ThreadPoolExecutor(16).map(use, range(16))))
    """
    assert host.code(program) == "{42}"


def test_a_pickle_works_where_nothing_was_registered(host):
    base = widgets(host.site / "base", soname="libbase.so.1")
    path = widgets(host.site / "widgets", base.name)
    cp.register("base", directories=["base"])
    cp.register("widgets", directories=["widgets"])
    host.results.unpickle = cp._process.unpickle
    data = pickle.dumps(host.load("widgets"))
    program = f"import pickle; w = pickle.loads({data!r}); print(w.path, w.cdll.answer())"
    assert host.code(program) == f"{path} 42"


def test_the_commands_know_it_after_an_import(host):
    path = widgets(host.site / "widgets")
    write(
        host.site / "widgets/__init__.py",
        "import cuda_pathfinder as cp; cp.register('widgets', directories=['widgets'])",
    )
    assert host.json("explain", "widgets", "--import", "widgets")["found"]["path"] == str(path)


def test_the_stand_ins_lists_stay_nvidias(host):
    program = "cp.activate(); import cuda.pathfinder as p; print(p.SUPPORTED_NVIDIA_LIBNAMES)"
    assert host.code(f"cp.register('widgets'); {program}") == host.code(program)
