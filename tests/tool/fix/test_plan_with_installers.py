"""With each real installer, one paste of the plan or `--fix` makes the program work.

Nothing is activated. If the index is down or the fix does harm, all stays as it was.
"""

import hashlib
import io
import json
import shutil
import socket
import sys
import tarfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import real
from support.host import write
from support.index import INDEX, TORCH, extension, split_chains
from support.mirror import Terminal, build_wheel, publish_onnxruntime
from support.real import CU130, CU135
from uv import find_uv_bin

from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.installers import Installer

pytestmark = pytest.mark.real
OURS = "packaging", "platformdirs"
MARKED_PIN = f"{CU130['nvJitLink']}; sys_platform == 'linux'"
OLD_LINKER = *OURS, CU135["nvrtc"], MARKED_PIN
CONDA = "python=3.11", "cuda-version=12.9", "cuda-nvrtc=12.9.86", "libnvjitlink=12.9.86"
# A package that links to a library which is not installed, and that does not look in wheels.
PROGRAM = """
import ctypes, os, engine
from cuda_pathfinder._tool.observe import toolchain
ctypes.CDLL(os.path.join(engine.__path__[0], "_C.abi3.so"))
code = toolchain.compile_cuda(cp.load("nvrtc").cdll, toolchain.KERNEL, "LTOIR", 80)
print(toolchain.link(cp.load("nvJitLink").cdll, code, "LTOIR", 80)[1:4].decode())
"""
# One that stops working as soon as that library is there.
FUSSY = """
import pathlib, sys
assert not list(pathlib.Path(sys.prefix).glob("lib/**/libnvfatbin.so*"))
"""


# Each of these makes an environment, and gives a terminal whose `sync` is the project's command.


def with_pip(host, requirements, mirror=None):
    terminal = Terminal(host, mirror=mirror)
    real.new_venv(terminal.prefix, "pip==26.0")
    terminal.run(find_uv_bin(), "pip", "install", "--python", terminal.python, *requirements)
    return terminal


def with_uv(host, requirements, mirror=None):
    terminal = Terminal(host, find_uv_bin(), mirror=mirror)
    terminal.run("uv", "venv", "--python", sys.executable, terminal.prefix)
    terminal.run("uv", "pip", "install", "--python", terminal.python, *requirements)
    return terminal


def make_project(terminal, requirements, more=""):
    manifest = f"""
        [project]
        name = "app"
        version = "0"
        requires-python = "==3.{sys.version_info[1]}.*"
        dependencies = {json.dumps(requirements)}
        {more}
    """
    terminal.cwd = terminal.host.write("my project/pyproject.toml", manifest).parent
    terminal.prefix = terminal.cwd / ".venv"
    return terminal


def with_a_uv_project(host, requirements, mirror=None):
    *main, last = requirements
    more = f"[dependency-groups]\ndev = {json.dumps([last])}"
    terminal = make_project(Terminal(host, find_uv_bin(), mirror=mirror), main, more)
    terminal.sync = "uv", "sync", "--python", sys.executable
    terminal.run(*terminal.sync)
    return terminal


def with_a_uv_workspace(host, requirements):
    *main, last = requirements
    terminal = make_project(Terminal(host, find_uv_bin()), main)
    terminal.run("uv", "init", "--bare", "--python", sys.executable, "libs/core")
    terminal.run("uv", "add", "--python", sys.executable, "--package", "core", last)
    terminal.sync = "uv", "sync", "--all-packages"
    terminal.run(*terminal.sync)
    return terminal


def with_poetry(host, requirements, mirror=None):
    terminal = Terminal(host, real.venv("poetry==2.5.1") / "bin/poetry", mirror=mirror)
    make_project(terminal, requirements, "[tool.poetry]\npackage-mode = false")
    if mirror:
        terminal.run("poetry", "source", "add", "mirror", f"{mirror.url}/simple")
    terminal.run("poetry", "env", "use", sys.executable)
    terminal.run("poetry", "install")
    terminal.prefix = Path(terminal.run("poetry", "env", "info", "--path").strip())
    terminal.sync = "poetry", "sync"
    return terminal


def with_pdm(host, requirements, mirror=None):
    pdm = real.venv("pdm==2.29.4", "hishel==1.4.0") / "bin/pdm"
    terminal = Terminal(host, pdm, find_uv_bin(), mirror=mirror)
    make_project(terminal, requirements, "[tool.pdm]\ndistribution = false")
    terminal.run("uv", "venv", "--python", sys.executable)
    terminal.run("pdm", "install")
    terminal.sync = "pdm", "sync", "--clean"
    return terminal


def with_micromamba(host, requirements, mirror=None):
    terminal = Terminal(host, shutil.which("micromamba"), mirror=mirror)
    terminal.prefix = real.new_conda(host.root / "env", *CONDA[: 1 if mirror else None])
    if mirror:
        terminal.run(terminal.python, "-m", "pip", "install", *requirements)
    return terminal


def with_conda(host, requirements, program="conda"):
    terminal = Terminal(host, real.conda("conda", "mamba") / "bin" / program)
    settings = """
        channels: [conda-forge]
        default_channels: [conda-forge]
        register_envs: false
        notify_outdated_conda: false
        number_channel_notices: 0
    """
    terminal.environ["CONDARC"] = str(host.write("condarc", textwrap.dedent(settings)))
    if certificates := terminal.environ.get("SSL_CERT_FILE"):  # mamba would use only its own
        terminal.environ["MAMBA_SSL_VERIFY"] = certificates
    terminal.environ["CONDA_PKGS_DIRS"] = str(real.CACHE / "conda-pkgs")
    terminal.prefix = real.new_conda(host.root / "env", *CONDA)
    return terminal


def with_mamba(host, requirements):
    return with_conda(host, requirements, "mamba")


def with_pixi(host, requirements, mirror=None):
    terminal = Terminal(host, real.conda("pixi=0.69") / "bin/pixi", mirror=mirror)
    manifest = """
        [workspace]
        channels = ["conda-forge"]
        platforms = ["linux-64"]
        conda-pypi-map = {}
    """
    manifest += f'[pypi-options]\nindex-url = "{mirror.url}/simple"' if mirror else ""
    terminal.cwd = host.write("project/pixi.toml", manifest).parent
    terminal.prefix, terminal.sync = terminal.cwd / ".pixi/envs/default", ("pixi", "install")
    terminal.run("pixi", "add", *CONDA[: 1 if mirror else None], *OURS)
    if mirror:
        terminal.run("pixi", "add", "--pypi", *requirements)
    return terminal


def choose(*makers):
    by_python = with_pip, with_uv, with_a_uv_project, with_a_uv_workspace
    cases = [
        pytest.param(maker, marks=[pytest.mark.system] * (maker not in by_python))
        for maker in makers
    ]
    return pytest.mark.parametrize("make", cases)


# NVIDIA's own packages, from the real indexes


def add_application(host, name, paths):
    for path, data in paths.items():
        write(host.root / "apps" / name / path, data)
    host.distribution(name, "1.0", host.root / "apps")
    rows = "".join(f"{name}/{path},,\n" for path in paths)
    write(host.root / f"apps/{name}-1.0.dist-info/RECORD", rows)


@contextmanager
def without_a_network(terminal):
    """The caches are empty, and the proxy is a port of ours on which nothing listens."""
    before = terminal.environ
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        caches = "UV_CACHE_DIR", "PIXI_CACHE_DIR", "POETRY_CACHE_DIR", "MAMBA_ROOT_PREFIX"
        terminal.environ = before | {name: str(terminal.host.root / name) for name in caches}
        terminal.environ |= {"https_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        terminal.environ |= {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "MAMBA_OFFLINE": "true"}
        terminal.environ |= {"CONDA_PKGS_DIRS": str(terminal.host.root / "pkgs")}
        terminal.environ |= {"PDM_CACHE_DIR": str(terminal.host.root / "pdm")}
        terminal.environ |= {"CONDA_REMOTE_MAX_RETRIES": "0"}
        yield
    terminal.environ = before


COMMANDS = {
    with_pip: "-m pip install",
    with_uv: "uv pip install",
    with_a_uv_project: "--group dev",
    with_a_uv_workspace: "--package core",
    with_poetry: "poetry -C",
    with_pdm: "pdm add",
    with_conda: "conda install",
    with_mamba: "mamba install",
    with_micromamba: "micromamba install",
    with_pixi: "pixi add",
}


@choose(*COMMANDS)
def test_a_missing_library_and_an_old_linker(host, make):
    """The plan is pasted with no network, undone by `--fix` for its harm, and pasted again."""
    terminal, major = (
        make(host, OLD_LINKER),
        12 if make in (with_conda, with_mamba, with_micromamba, with_pixi) else 13,
    )
    host.python, host.path = terminal.python, [str(host.root / "apps")]
    add_application(host, "engine", {"_C.abi3.so": extension(f"libnvfatbin.so.{major}")})
    host.code(PROGRAM, status=1)
    before = terminal.read_state()

    plan = terminal.plan()
    assert COMMANDS[make] in "".join(plan)
    with without_a_network(terminal):
        terminal.paste(plan)
    assert terminal.read_state() == before

    add_application(host, "fussy", {"__init__.py": FUSSY, "libx.so": extension("libcuda.so.1")})
    files, output = terminal.read_files(), terminal.carry_out("fix", status=1)
    assert "fussy worked before the fix, and not after it" in output, output
    assert output.endswith("put back as it was\n"), output
    assert terminal.read_files() == files

    write(host.root / "apps/fussy/__init__.py")
    terminal.paste(plan)
    if hasattr(terminal, "sync"):
        terminal.run(*terminal.sync)
    assert host.code(PROGRAM) == "ELF"
    assert terminal.plan() == []
    manifests = [text for path, text in terminal.read_state()[-1].items() if path.suffix == ".toml"]
    assert "".join(manifests).count("sys_platform") == (major == 13 and hasattr(terminal, "sync"))


@choose(with_micromamba, with_pixi)
def test_a_file_that_is_damaged_in_the_package_cache_too(host, make):
    terminal = make(host, ())
    # No other test has this release, so none gets the damage from the cache.
    packages = "libnvfatbin=12.9.19", "cuda-version=12.9"
    if make is with_pixi:
        terminal.run("pixi", "add", *packages)
    else:
        terminal.run(
            "micromamba", "install", "-y", "-p", terminal.prefix, "-c", "conda-forge", *packages
        )
    library = (terminal.prefix / "lib/libnvfatbin.so.12").resolve()
    assert library.stat().st_nlink > 1
    with open(library, "r+b") as file:  # in place, and with its size the same
        file.write(bytes(64))
    plan = terminal.plan()
    with without_a_network(terminal):
        terminal.paste(plan)
    assert library.exists()
    terminal.paste(plan)
    assert library.read_bytes().startswith(b"\x7fELF")


# Swaps of builds, from a local index that is laid out like PyTorch's

OLD_DRIVER = "--driver", "550", "--gpu", "A100"
CUPY = "cupy-cuda13x", "nvidia-cublas==13.0.88", "nvidia-cuda-nvrtc==13.0.88"
FRAMEWORKS = f"torch=={TORCH[13]}", "torchvision", "cupy-cuda13x", "requests"


def assert_harmless_without(mirror, path, terminal, way):
    before, mirror.missing = terminal.read_state(), path
    terminal.carry_out(way, *OLD_DRIVER, status=1)
    mirror.missing = ""
    assert terminal.read_state() == before


@choose(with_pip, with_uv, with_a_uv_project, with_poetry, with_micromamba)
def test_torch_and_all_that_goes_with_it_move_to_cuda_12(host, mirror, make):
    terminal = make(host, FRAMEWORKS, mirror)
    # The whole index is down, or it lists a wheel that it then fails to deliver.
    assert_harmless_without(mirror, "/whl/", terminal, "fix")
    assert_harmless_without(mirror, "/torch-2.11.0%2B", terminal, "paste")

    terminal.carry_out("fix", *OLD_DRIVER)
    if hasattr(terminal, "sync"):
        terminal.run(*terminal.sync)
    versions = terminal.list_versions()
    moved = [versions[name] for name in ("torch", "torchvision", "requests", "cupy_cuda12x")]
    assert moved == ["2.11.0+cu128", "0.26.0+cu128", "2.32.0", "14.2.0"]
    assert not {"nvidia_nccl_cu13", "cupy_cuda13x"} & versions.keys()
    assert (
        b"12 2.27.7"
        in (real.site_of(terminal.prefix) / "nvidia/nccl/lib/libnccl.so.2").read_bytes()
    )
    assert terminal.plan(*OLD_DRIVER) == []


@choose(with_pdm, with_pixi)
def test_cupy_is_swapped_and_torch_is_left_to_the_user(host, mirror, make):
    terminal = make(host, CUPY, mirror)
    assert_harmless_without(mirror, "cupy-cuda12x", terminal, "paste")
    terminal.carry_out("fix", *OLD_DRIVER)
    terminal.run(*terminal.sync)
    assert "cupy_cuda13x" not in terminal.list_versions()
    assert (real.site_of(terminal.prefix) / "cupy/core.py").exists()

    terminal.run(terminal.sync[0], "add", *["--pypi"] * (make is with_pixi), FRAMEWORKS[0])
    before = terminal.list_versions()
    assert f"#   from {mirror.url}/whl/cu128 require" in terminal.carry_out("paste", *OLD_DRIVER)
    assert terminal.list_versions() == before


def import_onnxruntime(terminal):
    return terminal.run(terminal.python, "-B", "-c", "import onnxruntime as o; print(o.NAME)")[:-1]


@choose(with_pip, with_uv, with_a_uv_project, with_poetry, with_pdm, with_pixi)
def test_after_each_command_of_a_swap_one_build_can_be_imported(host, mirror, make):
    publish_onnxruntime(mirror)
    terminal = make(host, ["requests", "onnxruntime"], mirror)
    for command in split_chains(terminal.plan("--gpu", "H100")):
        terminal.paste([command])
        assert import_onnxruntime(terminal) in ("onnxruntime", "onnxruntime-gpu")
        if "onnxruntime" not in terminal.list_versions():
            mirror.missing = "/"  # nothing needs the index once the old build is gone
    assert import_onnxruntime(terminal) == "onnxruntime-gpu"
    assert "onnxruntime" not in terminal.list_versions()


@choose(with_pip, with_a_uv_project, with_poetry)
def test_a_swap_is_undone_even_where_the_new_build_was_written_into_the_old(host, mirror, make):
    publish_onnxruntime(mirror)
    terminal = make(host, ["requests", "onnxruntime"], mirror)
    terminal.environ["UV_LINK_MODE"] = "copy"
    # Any Python that starts once the swap is complete fails, so the fix is undone.
    site = real.site_of(terminal.prefix)
    old = str(site / "onnxruntime-1.32.0.dist-info")
    write(site / "fussy.pth", f"import os; os.path.exists({old!r}) or os._exit(1)")
    before = terminal.read_files()
    output = terminal.carry_out("fix", "--gpu", "H100", status=1)
    assert "keep_shared" in output.partition("\n$ ")[2]
    assert output.endswith("put back as it was\n"), output
    assert terminal.read_files() == before


@pytest.mark.parametrize(
    ("make", "way"),
    [
        (with_a_uv_project, "paste"),
        *(pytest.param(make, "fix", marks=pytest.mark.system) for make in (with_poetry, with_pdm)),
    ],
)
def test_a_local_install_survives_a_projects_fix(host, mirror, make, way):
    publish_onnxruntime(mirror)
    build_wheel(mirror.root / "simple", "mylib", "1.0", {"mylib/__init__.py": b"WHO = 'index'"})
    build_wheel(host.root, "mylib", "1.1", {"mylib.pth": f"{host.root}/checkout".encode()})
    host.write("checkout/mylib/__init__.py", "WHO = 'checkout'")
    terminal = make(host, ["mylib", "onnxruntime"], mirror)
    (wheel,) = host.root.glob("mylib/*.whl")
    terminal.run(find_uv_bin(), "pip", "install", "--python", terminal.python, wheel)
    terminal.carry_out(way, "--gpu", "H100")
    assert import_onnxruntime(terminal) == "onnxruntime-gpu"
    assert terminal.run(terminal.python, "-c", "import mylib; print(mylib.WHO)") == "checkout\n"
    assert terminal.list_versions()["mylib"] == "1.1"


@pytest.mark.parametrize("way", ["paste", "fix"])
def test_variables_that_keep_uv_from_installing_do_not_stop_a_plan(host, mirror, way):
    publish_onnxruntime(mirror)
    terminal = with_a_uv_project(host, ["requests", "onnxruntime"], mirror)
    terminal.environ |= {"UV_NO_SYNC": "1", "UV_FROZEN": "1"}
    terminal.carry_out(way, "--gpu", "H100")
    assert import_onnxruntime(terminal) == "onnxruntime-gpu"
    assert "onnxruntime-gpu" in (terminal.cwd / "uv.lock").read_text()


@choose(with_pip, with_uv, with_a_uv_project, with_poetry, with_pdm)
def test_a_working_torch_is_held_and_not_pinned(host, mirror, make):
    """The newest bitsandbytes requires a newer torch, as the real one does."""
    for version, build, torch in ("0.49", 118, "2"), ("0.50", 124, "2"), ("0.51", 124, "2.6"):
        paths = {f"bitsandbytes/libbitsandbytes_cuda{build}.so": extension("libcudart.so.12")}
        build_wheel(mirror.root / "simple", "bitsandbytes", version, paths, [f"torch>={torch}"])
    terminal = make(host, ["torch<2.6", "bitsandbytes==0.49"], mirror)
    manifest = terminal.cwd / "pyproject.toml"
    if manifest.exists():
        write(manifest, manifest.read_text().replace("torch<2.6", "torch"))
    else:  # a build that no index has
        build_wheel(host.root, "torch", "2.5.1+mine", *INDEX["torch"]["2.5.1"])
        (wheel,) = host.root.glob("torch/*.whl")
        terminal.run(find_uv_bin(), "pip", "install", "--python", terminal.python, wheel)
    before = terminal.list_versions()
    assert "torch==2.5.1" in terminal.carry_out("paste", "--gpu", "A100", "--driver", "550")
    is_left_to_the_user = make in (with_poetry, with_pdm)
    expected = "0.49" if is_left_to_the_user else "0.50"
    assert terminal.list_versions() == before | {"bitsandbytes": expected}
    assert not manifest.exists() or '"torch"' in manifest.read_text()


def publish_for_conda(channel, packages):
    """Write a channel of one-file packages, from the requirements of each name and version."""
    index = {}
    for (name, version), depends in packages.items():
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"depends": depends, "subdir": "noarch"}
        path = write(channel / f"noarch/{name}-{version}-0.tar.bz2")
        with tarfile.open(path, "w:bz2") as archive:
            entry = {"_path": name, "path_type": "hardlink", "size_in_bytes": 2}
            entry["sha256"] = hashlib.sha256(b"{}").hexdigest()
            paths = {"paths": [entry], "paths_version": 1}
            files = {"info/index.json": record, "info/paths.json": paths, name: {}}
            for file, contents in files.items():
                member, data = tarfile.TarInfo(file), json.dumps(contents).encode()
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        index[path.name] = record | {"size": path.stat().st_size}
        index[path.name]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    write(channel / "noarch/repodata.json", json.dumps({"packages": index}))
    write(channel / "linux-64/repodata.json", json.dumps({"packages": {}}))


@pytest.mark.system
@pytest.mark.parametrize("program", ["conda", "mamba", "micromamba"])
def test_condas_solver_leaves_the_held_packages_as_they_are(host, program):
    """Each later release of the extension requires a later release of one framework."""
    packages = {(name, version): [] for name in ("pytorch", "jax") for version in "12"}
    for version, depends in enumerate([[], [], ["jax >=2"], ["pytorch >=2"]], 1):
        packages["extension", str(version)] = depends
    publish_for_conda(host.root / "channels/conda-forge", packages)
    path = shutil.which(program) if program == "micromamba" else None
    terminal = Terminal(host, path or real.conda("conda", "mamba") / "bin" / program)
    settings = {"channel_alias": (host.root / "channels").as_uri(), "register_envs": False}
    settings |= {"channels": ["conda-forge"], "pkgs_dirs": [str(host.root / "pkgs")]}
    terminal.environ["HOME"] = str(host.write("home/.condarc", json.dumps(settings)).parent)
    host.prefix = host.root / "env"
    terminal.run(program, "create", "-y", "-p", host.prefix, "pytorch=1", "jax=1", "extension=1")
    write(host.prefix / "conda-meta/history")  # or conda would keep to the versions asked for

    host.set(PATH=host.root / "bin")
    held = Wanted("torch", "==1"), Wanted("jax", "==1")
    for specifier in ">=2", ">=3":  # the second cannot be had
        fix = Fix("install", (Wanted("extension", specifier),), "conda", keeps=held)
        terminal.paste(Installer(host.target()).script([fix]))
        records = sorted(path.stem for path in host.prefix.glob("conda-meta/*.json"))
        assert records == ["extension-2-0", "jax-1-0", "pytorch-1-0"]
