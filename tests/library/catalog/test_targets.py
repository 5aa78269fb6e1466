"""The catalogue's GPUs against what each nvrtc says of itself."""

import pytest
from support import real

from cuda_pathfinder._catalog.releases import OTHER_NAMES, TARGETS
from cuda_pathfinder._gpu.fit import can_target
from cuda_pathfinder._tool.gpu_fit import release_of_ptx
from cuda_pathfinder._versions import parse_version

pytestmark = pytest.mark.real
# The first and the last release of each row.
WHEELS = [
    *(f"nvidia-cuda-nvrtc-cu11=={version}" for version in ("11.7.99", "11.8.89")),
    *(
        f"nvidia-cuda-nvrtc-cu12=={version}"
        for version in ("12.0.140", "12.6.85", "12.8.93", "12.9.86")
    ),
    *(f"nvidia-cuda-nvrtc=={version}" for version in ("13.0.88", "13.3.33", "13.4.92", "13.5.79")),
]
SUPPORTED = """
    import ctypes
    nvrtc, count = cp.load("nvrtc").cdll, ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(numbers)
    print(*numbers)

    from cuda_pathfinder._tool.observe.toolchain import KERNEL
    from cuda_pathfinder._tool.observe.toolchain import compile_cuda
    print(compile_cuda(nvrtc, KERNEL, "PTX", 80).split(b".version")[1].split()[0].decode())
"""


@pytest.mark.parametrize("wheel", WHEELS)
def test_what_a_release_can_target_and_the_ptx_that_it_writes(host, wheel):
    host.path[:] = [str(real.target(wheel))]
    *numbers, ptx = host.code(SUPPORTED).split()
    supported = {divmod(int(number), 10) for number in numbers}
    release = parse_version(wheel.partition("==")[2])[:2]
    supported |= {OTHER_NAMES[gpu] for gpu in supported if gpu in OTHER_NAMES}
    known = supported.union(*TARGETS.values())
    assert {gpu for gpu in known if can_target(release, gpu)} == supported
    assert release_of_ptx(parse_version(ptx)) == ((12, 5) if release == (12, 6) else release)
