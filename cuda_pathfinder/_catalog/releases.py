"""The tables that age: releases of CUDA, drivers, GPUs, NVIDIA's products and torch.

`python tools/check_releases.py` compares them with the newest real packages. Anything past the end
of a table is unknown. It is never called too old, and no fix names a version of it.

A new CUDA major also needs `MAJORS` and `OLDEST_DRIVER` in `packages`, and a value in each
library's `abi` that has one for every major.
"""

from __future__ import annotations

from .._versions import Version
from . import packages as p

LAST_CHECKED = "2027-01-01"

Architecture = tuple[int, int]  # a compute capability: (9, 0) is sm_90
Architectures = frozenset[Architecture]


def parse_architectures(numbers: str) -> Architectures:
    """Return the architectures that a text such as "75 80 120" lists."""
    return frozenset(divmod(int(number), 10) for number in numbers.split())


_MAXWELL_TO_VOLTA = parse_architectures("50 52 53 60 61 62 70 72")
_TURING_TO_HOPPER = parse_architectures("75 80 86 87 89 90")

# What nvrtcGetSupportedArchs lists, for each row's release and until the next row.
TARGETS: dict[Version, Architectures] = {
    (11, 7): parse_architectures("35 37") | _MAXWELL_TO_VOLTA | parse_architectures("75 80 86 87"),
    (11, 8): parse_architectures("35 37") | _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER,
    (12, 0): _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER,
    (12, 8): _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER | parse_architectures("100 101 120"),
    (12, 9): _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER | parse_architectures("100 101 103 120 121"),
    (13, 0): _TURING_TO_HOPPER | parse_architectures("88 100 103 110 120 121"),
    (13, 4): _TURING_TO_HOPPER | parse_architectures("88 100 103 107 110 120 121"),
}
# The releases that have wheels. There was no 12.7, though driver 565 reports it.
RELEASES: tuple[Version, ...] = (
    (11, 7), (11, 8), (12, 0), (12, 1), (12, 2), (12, 3), (12, 4), (12, 5), (12, 6), (12, 8),
    (12, 9), (13, 0), (13, 1), (13, 2), (13, 3), (13, 4), (13, 5),
)  # fmt: skip


# Thor is sm_101 to CUDA 12, and sm_110 to CUDA 13.
OTHER_NAMES: dict[Architecture, Architecture] = {(10, 1): (11, 0), (11, 0): (10, 1)}

# The driver branch that each release came with. It compiles PTX of that release and older ones.
DRIVER_BRANCHES: dict[Version, int] = {
    (11, 0): 450, (11, 1): 455, (11, 2): 460, (11, 3): 465, (11, 4): 470, (11, 5): 495,
    (11, 6): 510, (11, 7): 515, (11, 8): 520, (12, 0): 525, (12, 1): 530, (12, 2): 535,
    (12, 3): 545, (12, 4): 550, (12, 5): 555, (12, 6): 560, (12, 7): 565, (12, 8): 570,
    (12, 9): 575, (13, 0): 580, (13, 1): 590, (13, 2): 595, (13, 3): 610, (13, 4): 615,
    (13, 5): 620,
}  # fmt: skip

# A pattern for the models of each architecture, in lower case. The first match wins.
MODELS: dict[Architecture, str] = {
    (12, 1): r"gb10|dgx spark",
    (12, 0): r"(?:rtx ?)?50[5-9]0d?|rtx pro \d{3,4}d?",
    (11, 0): r"thor",
    (10, 3): r"g?b300",
    (10, 0): r"g?b200|b100",
    (9, 0): r"g?h200|h100|h800|h20(?: 3e)?",
    (8, 9): r"l40[sg]?|l20|l4|l2|(?:rtx ?)?40[5-9]0d?|rtx ?\d{3,4}(?: sff)? ?ada",
    (8, 7): r"orin",
    (8, 6): r"a10[gm]?|a40|a16|a2|(?:rtx ?)?30[5-9]0|rtx ?2050|(?:rtx ?)?a\d[05]00|rtx ?a[45]00",
    (8, 0): r"a100[dx]?|a800|a30x?",
    (7, 5): r"t4g?|t[456]00|t[12][02]00|rtx ?20[6-8]0|gtx ?16[356]0|quadro rtx \d000|titan rtx",
    (7, 2): r"xavier",
    (7, 0): r"g?v100s?|titan v",
    (6, 1): r"p40|p4|p[12456]000|gtx ?10[5-8]0|gt ?1030|titan xp",
    (6, 0): r"g?p100",
    (5, 2): r"m[46]0|gtx ?9[5-8]0|gtx titan x",
    (3, 7): r"k80",
    (3, 5): r"k[24]0[cmx]?",
}

# The GPUs that come only with an ARM processor, besides Jetson's.
MODELS_WITH_ARM = r"(?i)\b(GH200|GB[23]00|GB10|DGX SPARK|T4G)\b"
# A driver library that is newer than the kernel module works on a data-centre GPU, and fails on a
# GeForce. Of the cards for workstations, some accept it.
GEFORCE_MODELS = r"GeForce|GTX|TITAN|\b(RTX ?)?[2-5]0[5-9]0"
DATA_CENTRE_ARCHITECTURES = parse_architectures("60 70 80 90 100 103")
DATA_CENTRE_MODELS = (
    r"(?i)\b(Tesla|Server|K[248]0|M[46]0|P40?|T4G?|A(2|10[GM]?|16|40)|L[24]|L20|L40[SG]?)\b"
)

# A library that dropped old GPUs before CUDA did: in which major, from which of its own versions,
# and the oldest GPU that is left. libcudnn_ops has sm_50 in 9.10.2, and starts at sm_75 in 9.11.0.
DROPPED_EARLY: dict[tuple[p.Package, int], tuple[Version, Architecture]] = {
    (p.CUDNN, 12): ((9, 11), (7, 5)),
    (p.NCCL, 12): ((2, 32), (6, 0)),
    **{
        (package, major): ((10, 5), (7, 5))
        for package in (p.TENSORRT, p.TENSORRT_LEAN, p.TENSORRT_DISPATCH)
        for major in (11, 12)
    },
}
# The GPUs that are part of a Tegra chip. NVIDIA does not promise that they run other GPUs' cubins.
TEGRA = parse_architectures("53 62 72 87 88 101 110")
# Those that do after all, from a release on: Orin runs sm_80.
LIKE_OTHER_GPUS_SINCE: dict[Architecture, Version] = {(8, 7): (13, 2)}
# The last branch for the GPUs below an architecture: Kepler, and then Maxwell to Volta.
LAST_BRANCHES: dict[Architecture, int] = {(5, 0): 470, (7, 5): 580}
# PTX 7.x came with CUDA 11.x, 8.x with 12.x and 9.x with 13.x, but for these.
IRREGULAR_PTX: dict[Version, Version] = {(8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9)}

# Parts of the toolkit that came late or have gone: the first release with it, the first without.
FIRST_RELEASES: dict[p.Package, Version] = {p.NVFATBIN: (12, 4), p.TILEIRAS: (13, 1)}
REMOVED_IN: dict[p.Package, Version] = {p.NVPROF: (13,)}
# For each CUDA major, the product's own versions: the first, and the first that is too new.
VERSIONS: dict[p.Package, dict[int, tuple[Version, Version]]] = {
    p.CUDNN: {11: ((8, 5), (9, 11)), 12: ((8, 8), (10,)), 13: ((9, 12), (10,))},
    p.NCCL: {11: ((2, 14), (2, 22)), 12: ((2, 16), (3,)), 13: ((2, 27), (3,))},
    p.CUTENSOR: {11: ((1, 6), (2, 3)), 12: ((1, 6), (3,)), 13: ((2, 3), (3,))},
    **{
        package: {11: ((10,), (11,)), 12: ((10,), (12,)), 13: ((10,), (12,))}
        for package in (p.TENSORRT, p.TENSORRT_LEAN, p.TENSORRT_DISPATCH)
    },
}

# The largest recent wheel for Linux on x86-64, in MB. A framework's counts NVIDIA's wheels too.
DOWNLOAD_SIZES = {
    "torch": 3200,
    "jax": 3600,
    "tensorflow": 4200,
    "onnxruntime": 1500,
    "cupy": 170,
    "nvidia-cublas": 580,
    "nvidia-cuda-nvrtc": 90,
    "nvidia-cudnn": 720,
    "nvidia-cufft": 220,
    "nvidia-curand": 80,
    "nvidia-cusolver": 340,
    "nvidia-cusparse": 370,
    "nvidia-cusparselt": 170,
    "nvidia-nccl": 340,
    "nvidia-nvshmem": 680,
}

# Each release of torch: its last patch, and the oldest and the newest Python 3 that have wheels.
TORCH_RELEASES: dict[Version, tuple[int, int, int]] = {
    (2, 0): (1, 8, 11), (2, 1): (2, 8, 11), (2, 2): (2, 8, 12), (2, 3): (1, 8, 12),
    (2, 4): (1, 8, 12), (2, 5): (1, 9, 13), (2, 6): (0, 9, 13), (2, 7): (1, 9, 13),
    (2, 8): (0, 9, 13), (2, 9): (1, 10, 14), (2, 10): (0, 10, 14), (2, 11): (0, 10, 14),
    (2, 12): (1, 10, 14), (2, 13): (0, 10, 14), (2, 14): (1, 10, 14), (2, 15): (0, 11, 15),
    (2, 16): (0, 11, 15),
}  # fmt: skip
# The CUDA of torch's wheel on PyPI, by the last release of torch that has it.
CUDA_OF_PYPI_TORCH: dict[Version, Version] = {
    (1, 12): (10, 2), (2, 0): (11, 7), (2, 4): (12, 1), (2, 6): (12, 4), (2, 7): (12, 6),
    (2, 10): (12, 8), (2, 14): (13, 0), (2, 16): (13, 2),
}  # fmt: skip
# Each build of torch: its CUDA, its first and its last release, and its cubins for x86-64 and for
# aarch64. The last release is () while the build is still made. These come from PyTorch's
# RELEASE.md, its release proposals, and the table in torch/cuda/__init__.py.
TORCH_BUILD_ROWS: tuple[tuple[Version, Version, Version, str, str], ...] = (
    ((11, 8), (2, 0), (2, 7), "37 50 60 70 75 80 86 90", ""),
    ((12, 1), (2, 1), (2, 5), "50 60 70 75 80 86 90", ""),
    ((12, 4), (2, 4), (2, 6), "50 60 70 75 80 86 90", ""),
    ((12, 6), (2, 6), (2, 14), "50 60 70 75 80 86 90", "80 90"),
    ((12, 8), (2, 7), (2, 11), "75 80 86 90 100 120", "90 100 120"),
    ((13, 0), (2, 9), (2, 15), "75 80 86 90 100 120", "80 90 100 110 120"),
    ((13, 2), (2, 12), (), "75 80 86 90 100 120", "80 90 100 110 120"),
    # The source of torch 2.16 lists these two, but no release is known to come in them.
    ((13, 4), (), (), "75 80 86 90 100 120", "80 90 100 110 120"),
    ((13, 5), (), (), "75 80 86 90 100 120", "80 90 100 110 120"),
)
# The products outside the toolkit that torch requires on Linux, and from which release on.
TORCH_PRODUCTS = {p.CUDNN: (2, 0), p.NCCL: (2, 0), p.CUSPARSELT: (2, 6), p.NVSHMEM: (2, 9)}
# Each companion of torch: the release that went with torch 2.0, the torch from which on one release
# runs in every later torch, that release, and the first one that accepts any minor of torch's CUDA.
COMPANION_ROWS: dict[str, tuple[Version, Version, Version, Version]] = {
    "torchvision": ((0, 15), (2, 14), (0, 29, 1), (0, 16)),
    "torchaudio": ((2, 0), (2, 11), (2, 11, 0), (2, 11, 1)),
}
COMPANIONS_NOT_BUILT = {("torchaudio", "cu132")}
