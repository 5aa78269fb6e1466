"""The exceptions in the tables of GPUs, drivers and libraries."""

import pytest

from cuda_pathfinder._catalog import row
from cuda_pathfinder._gpu.fit import can_target, release_of_branch
from cuda_pathfinder._model import Hardware, Probe
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.fix.advice import Advice
from cuda_pathfinder._tool.fix.torch_builds import select_build
from cuda_pathfinder._tool.packages.device_code import best_match
from cuda_pathfinder._tool.packages.fatbin import Code

ORIN = 8, 7


def test_driver_565_is_for_a_release_that_has_no_toolkit():
    assert [release_of_branch(branch) for branch in (560, 565, 570)] == [(12, 6), (12, 7), (12, 8)]


@pytest.mark.parametrize(("driver", "outcome"), [((12, 6), "unknown"), ((13, 2), "cubin")])
def test_orin_runs_sm_80_from_cuda_13_2(driver, outcome):
    assert best_match([Code("cubin", (8, 0))], ORIN, driver).outcome == outcome


def test_orin_gets_a_torch_from_cuda_13_2():
    gpus = (Gpu("Orin", ORIN),)
    assert select_build(Hardware((13, 2), gpus), (2, 13), "aarch64", (3, 12))[0].name == "cu132"
    assert select_build(Hardware((12, 6), gpus), (2, 13), "aarch64", (3, 12)) is None


@pytest.mark.parametrize(("thor", "other"), [((10, 1), (11, 0)), ((11, 0), (10, 1))])
def test_thor_is_one_gpu_under_both_its_names(thor, other):
    releases = (12, 6), (12, 8), (12,), (13, 0)
    assert [can_target(release, thor) for release in releases] == [False, True, True, True]
    assert best_match([Code("cubin", other)], thor, (13, 0)).outcome == "unknown"


@pytest.mark.parametrize(
    ("library", "gpu", "ceiling"),
    [("nccl", (5, 2), "<2.32"), ("nccl", (6, 1), ""), ("nvinfer", (7, 0), "<10.5"),
     ("nvinfer", (7, 5), "")],
)  # fmt: skip
def test_advice_keeps_below_the_version_that_dropped_a_gpu(host, library, gpu, ceiling):
    host.finder.probe = Probe(given=Hardware((12, 9), (Gpu("", gpu),)))
    assert Advice(host.finder.resolver()).ceiling(row(library).package, 12) == ceiling
