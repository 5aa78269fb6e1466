"""Plans for real frameworks resolve on the real index, and leave the working packages alone.

Each plan gets only a dry run. PyTorch's own index is not asked: PyPI stands in for it, with the
same releases in its own build.
"""

import re
import runpy
import shlex
import sys

import pytest
from support import frameworks, real
from support.host import PROJECT
from support.index import split_chains
from support.mirror import Terminal
from uv import find_uv_bin

from cuda_pathfinder._catalog.releases import CUDA_OF_PYPI_TORCH

pytestmark = [pytest.mark.real, pytest.mark.frameworks]
TORCH_12, TORCH_13 = frameworks.TORCH_12, frameworks.TORCH_13


def make_environment(host, working, others):
    terminal = Terminal(host, find_uv_bin())
    terminal.run("uv", "venv", "--python", sys.executable, terminal.prefix)
    terminal.run("uv", "pip", "install", "--python", terminal.python, *working)
    terminal.run("uv", "pip", "install", "--python", terminal.python, "--no-deps", *others)
    return terminal


def dry_run(terminal, gpu, driver):
    """Return the versions that the plan's one install would add, by name."""
    commands = split_chains(terminal.plan("--gpu", gpu, "--driver", driver))
    (install,) = [text for text in commands if text.startswith("uv pip install --python")][-1:]
    words = shlex.split(install)
    if "--find-links" in words:  # PyPI's build has other requirements, so only these are compared
        words = [*words[:5], *(word.partition("+")[0] for word in words if "+cu" in word)]
    output = terminal.run("bash", "-c", f"{shlex.join(words)} --dry-run 2>&1")
    return dict(re.findall(r"(?m)^ \+ ([\w.-]+)==(\S+)", output))


@pytest.mark.parametrize(
    ("torch", "others", "drivers", "expected"),
    [
        (TORCH_12, ["bitsandbytes==0.42.0"], ["550", "580"], "bitsandbytes"),
        (TORCH_12, ["jax==0.7.1", "jaxlib==0.7.1"], ["535", "580"], "jax-cuda12-plugin"),
        (TORCH_12, ["xformers==0.0.29.post3"], ["550"], "xformers"),
        (TORCH_12, ["torchvision==0.21.0"], ["550"], "torchvision"),
        (TORCH_12, ["onnxruntime-gpu==1.32.0"], ["550", "580"], "onnxruntime-gpu"),
        (TORCH_13, ["jax==0.10.2"], ["580", "620"], "jax-cuda13-plugin"),
        (TORCH_13, ["cupy-cuda12x==14.2.0"], ["580"], "cupy-cuda13x"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_plan_resolves_and_keeps_torch(host, torch, others, drivers, expected):
    terminal = make_environment(host, torch, others)
    before = {name.replace("_", "-") for name in terminal.list_versions()}
    working = {name for name in before if name.startswith(("torch", "nvidia-", "triton"))}
    for driver in drivers:
        added = dry_run(terminal, "A100", driver)
        assert expected in added
        assert added.keys() & working <= {expected}


def test_the_torch_for_an_old_driver_or_gpu_exists_with_its_companions(host):
    terminal = make_environment(host, TORCH_13, ["torchvision==0.29.2", "torchaudio==2.11.0"])
    for gpu, driver, torch in [
        ("A100", "550", "2.14.1"),
        ("V100", "580", "2.14.1"),
        ("RTX 5090", "570", "2.11.0"),
        ("T4", "470", "2.7.1"),
    ]:
        assert dry_run(terminal, gpu, driver)["torch"] == torch


def test_the_table_has_the_cuda_of_torch_on_pypi(monkeypatch):
    compare = runpy.run_path(str(PROJECT / "tools/check_releases.py"))["compare_pypi_torch"]
    assert list(compare([(2, 5, 1), (2, 16, 0)])) == []
    monkeypatch.setitem(CUDA_OF_PYPI_TORCH, (2, 6), (12, 1))
    assert list(compare([(2, 5, 1)])) == ["CUDA_OF_PYPI_TORCH should give (12, 4) for torch==2.5.1"]


def test_the_table_has_the_builds_that_torchs_source_lists():
    compare = runpy.run_path(str(PROJECT / "tools/check_releases.py"))["compare_torch_builds"]
    site = real.site_of(real.venv(*frameworks.ONNXRUNTIME, real.NVIDIA))
    source = (site / "torch/cuda/__init__.py").read_text()
    assert list(compare(source)) == []
    assert len(list(compare(source.replace('"13.5": {', '"13.9": {')))) == 2
