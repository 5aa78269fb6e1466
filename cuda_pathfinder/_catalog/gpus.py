"""Which GPUs each CUDA release can compile for, and which driver came with it."""

from __future__ import annotations

from .._versions import Version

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
