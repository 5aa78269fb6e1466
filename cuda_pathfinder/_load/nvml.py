"""The GPUs, as NVML lists them. That takes a tenth of cuInit's time, and a fork may follow."""

from __future__ import annotations

from .._records import Gpu
from .ffi import buffer, call_status, number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

LONGEST_NAME = 96
MOST_GPUS = 1024


def reported_gpus(symbol: Callable[[str], int | None]) -> tuple[Gpu, ...]:
    """`symbol` gives the address of each of NVML's functions."""

    def succeeds(name: str, *arguments: object) -> bool:
        address = symbol(name)
        return bool(address and not call_status(address, *arguments))

    if not succeeds("nvmlInit_v2"):
        return ()
    try:
        return tuple(_each(succeeds))
    finally:
        succeeds("nvmlShutdown")  # NVML counts its users, so this ends only our use


def _each(succeeds: Callable[..., bool]) -> Iterator[Gpu]:
    """A GPU that has fallen off the bus, or that this user may not open, is left out."""
    count = buffer(4)
    if not succeeds("nvmlDeviceGetCount_v2", count):
        return
    for index in range(min(number(count.raw), MOST_GPUS)):
        handle, name, major, minor = buffer(8), buffer(LONGEST_NAME), buffer(4), buffer(4)
        if not succeeds("nvmlDeviceGetHandleByIndex_v2", index, handle):
            continue
        device = number(handle.raw)
        if succeeds("nvmlDeviceGetCudaComputeCapability", device, major, minor):
            succeeds("nvmlDeviceGetName", device, name, LONGEST_NAME)
            yield Gpu(name.value.decode("latin-1"), (number(major.raw), number(minor.raw)))
