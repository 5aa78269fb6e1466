"""The catalogue's GPUs against what each nvrtc says of itself."""

import pytest
from support import real

from cuda_pathfinder._catalog.gpus import TARGETS
from cuda_pathfinder._choice.hardware import can_target
from cuda_pathfinder._versions import parse

pytestmark = pytest.mark.real
# The first and the last release of each row.
WHEELS = [
    *(f"nvidia-cuda-nvrtc-cu11=={each}" for each in ("11.7.99", "11.8.89")),
    *(f"nvidia-cuda-nvrtc-cu12=={each}" for each in ("12.0.140", "12.6.85", "12.8.93", "12.9.86")),
    *(f"nvidia-cuda-nvrtc=={each}" for each in ("13.0.88", "13.3.33", "13.4.92", "13.5.79")),
]
SUPPORTED = """
    import ctypes
    nvrtc, count = cp.load("nvrtc").cdll, ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(numbers)
    print(*numbers)
"""


@pytest.mark.parametrize("wheel", WHEELS)
def test_what_a_release_can_target(host, wheel):
    host.path[:] = [str(real.target(wheel))]
    supported = {divmod(int(number), 10) for number in host.code(SUPPORTED).split()}
    release = parse(wheel.partition("==")[2])[:2]
    known = supported.union(*TARGETS.values())
    assert {gpu for gpu in known if can_target(release, gpu)} == supported
