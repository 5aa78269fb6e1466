"""Which GPUs CUDA_VISIBLE_DEVICES leaves to a program."""

import pytest

from cuda_pathfinder import Gpu
from cuda_pathfinder._gpu.visible import select_visible
from cuda_pathfinder._target.hardware import Partition

GPUS = Gpu("display", (6, 1)), Gpu("first", (9, 0)), Gpu("second", (9, 0))
PARTITIONS = Partition("GPU-aa11"), Partition("GPU-ab22"), Partition("GPU-c3", True, ["MIG-d4"])


@pytest.mark.parametrize(
    ("value", "order", "names"),
    [
        ("0", "", "first"),
        ("2, 1", "FASTEST_FIRST", "display second"),
        ("0", "PCI_BUS_ID", "display"),
        ("1,7,0", "PCI_BUS_ID", "first"),
        ("1,-1,0", "PCI_BUS_ID", "first"),
        ("GPU-aa11", "", "display"),
        ("GPU-AB,GPU-c", "", "first second"),
        ("GPU-a", "", ""),
        ("MIG-d4", "", "second"),
        ("MIG-GPU-c3/1/0", "", "second"),
        ("", "", ""),
        ("all", "", ""),
        ("9" * 5000, "", ""),
    ],
    ids=lambda value: value[:20],
)
def test_the_gpus_that_a_program_sees(value, order, names):
    environ = {"CUDA_VISIBLE_DEVICES": value, "CUDA_DEVICE_ORDER": order}
    assert [seen.name for seen in select_visible(GPUS, environ, PARTITIONS)] == names.split()


def test_a_uuid_that_cannot_be_checked_hides_no_gpu():
    assert select_visible(GPUS, {"CUDA_VISIBLE_DEVICES": "GPU-aa11"}) == GPUS
