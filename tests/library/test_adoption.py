"""The library by itself, and the recipes of the page for maintainers, with real packages."""

import re
import shutil
import subprocess

import pytest
from support import files, real
from support.host import PROJECT, write

pytestmark = pytest.mark.real
GUIDE = (PROJECT / "docs/guides/shipping.md").read_text()
WHEELS = real.CU135["nvrtc"], real.CU135["cudart"]


def recipe(heading, language):
    """The first block of code under a heading of the guide."""
    return re.search(rf"```{language}\n(.*?)```", GUIDE.partition(heading)[2], re.DOTALL)[1]


def run(host, program, *directories):
    """What a program prints that sees only the standard library, the wheels and `directories`."""
    path = ":".join(map(str, [*directories, real.target(*WHEELS)]))
    environ = {"PYTHONPATH": path, "CUDA_PATHFINDER_ORDER": "site-packages"}
    return host.run("-S", "-W", "error", "-c", program, env=environ).stdout.strip()


def test_finding_loading_and_the_hooks_need_neither_the_tool_nor_other_packages(host):
    ignored = shutil.ignore_patterns("_tool", "__pycache__")
    shutil.copytree(PROJECT / "cuda_pathfinder", host.site / "cuda_pathfinder", ignore=ignored)
    program = """
import ctypes, cuda_pathfinder as cp
assert cp.load("nvrtc").version == "13.5.79" and cp.find("cudart", "headers")
assert cp.load_optional("cudnn") is None and cp.explain("nvrtc").found
assert cp.get_cuda_paths()["nvrtc"].info and not hasattr(cp, "Report")
assert not cp.capability("nvml", layer="bindings")
try:
    cp.load("cublas")
except cp.NotFoundError as error:
    print(str(error).splitlines()[-2])
cp.activate()
import cuda.pathfinder
print(cuda.pathfinder.load_nvidia_dynamic_lib("cudart").found_via)
"""
    assert run(host, program, host.site).splitlines() == [
        "To get it, install the package nvidia-cublas.",
        "site-packages",
    ]


@pytest.mark.parametrize("has_ours", [True, False])
def test_the_recipe_that_falls_back_on_nvidias_finder(host, has_ours):
    host.python = real.venv(real.NVIDIA, *WHEELS) / "bin/python"
    program = (
        recipe("## When you publish on PyPI", "python")
        + """
import sys
assert load_library("nvrtc") > 0
try:
    load_library("cudnn")
except RuntimeError:
    print(find_headers("cudart"))
print("cuda_pathfinder" in sys.modules, "cuda.pathfinder" in sys.modules)
"""
    )
    environ = {"PYTHONPATH": str(PROJECT)} if has_ours else {}
    headers, used_ours, used_nvidias = host.run("-c", program, env=environ).stdout.split()
    assert headers.endswith("nvidia/cu13/include")
    assert (used_ours, used_nvidias) == (str(has_ours), str(not has_ours))


def test_the_recipe_for_vendoring(host):
    (host.root / "clone").symlink_to(PROJECT)
    write(host.root / "mypackage/__init__.py")
    subprocess.run(["sh", "-ec", recipe("## Vendoring", "sh")], cwd=host.root, check=True)
    extension = write(host.root / "extension.so", files.elf("", ["libcudart.so.13"]))
    old_linker = host.wheels("13.0.88", ["nvJitLink"])
    program = f"""
import pickle, sys, warnings
from mypackage._vendor import cuda_pathfinder as cp
nvrtc = cp.load("nvrtc", version=">=13")
assert pickle.loads(pickle.dumps(nvrtc)) is nvrtc
assert [library.name for library in cp.load_dependencies("{extension}")][-1] == "cudart"
try:
    cp.load("cublas")
except cp.NotFoundError as error:
    assert "nvidia-cublas" in str(pickle.loads(pickle.dumps(error)))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    cp.load("nvJitLink")
print(caught[0].filename, [name for name in sys.modules if name.startswith("cuda_pathfinder")])
"""
    packaging = real.target("packaging==25.0")
    assert run(host, program, host.root, old_linker, packaging) == "<string> []"
    assert not (host.root / "mypackage/_vendor/cuda_pathfinder/_tool").exists()


@pytest.mark.system
def test_the_readmes_install_line_works_with_the_pip_of_python_3_11(host):
    (line,) = re.findall(r"`pip install (.*?)`", (PROJECT / "README.md").read_text())[:1]
    requirement = line.strip('"').replace("git+URL", real.commit_project(host.root / "clone"))
    python = real.venv("pip==23.2.1") / "bin/python"
    real.call(python, "-m", "pip", "install", "--no-deps", "--target", host.site, requirement)
    assert (host.site / "cuda_pathfinder/py.typed").exists()
