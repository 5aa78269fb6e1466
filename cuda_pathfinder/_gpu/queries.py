"""Queries to the driver and to NVML. None calls cuInit, so the process may still fork.

`Loader.ask` runs each of them. They return plain values, because `doctor` runs them in a child
process and gets the result as JSON.
"""

from __future__ import annotations

from .._load import call_status, make_buffer, to_number
from .._versions import Version, decode_release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import TypeVar

    Symbols = Callable[[str], int | None]  # it gives the address of each function of a library
    GpuFields = tuple[str, tuple[int, int]]
    PartitionFields = tuple[str, bool, list[str]]
    Call = Callable[..., bool]  # it calls a function by name, and tells whether that succeeded
    T = TypeVar("T")

LONGEST_NAME = 96
MOST_GPUS = 1024
MOST_INSTANCES = 8  # MIG instances on one GPU


def read_gpus(symbol: Symbols) -> tuple[GpuFields, ...]:
    """Return the name and the architecture of each GPU that NVML lists."""
    return _read_each_gpu(symbol, _read_model)


def read_partitions(symbol: Symbols) -> tuple[PartitionFields, ...]:
    """Return each GPU's UUID, whether it is in MIG mode, and the UUIDs of its MIG instances."""
    return _read_each_gpu(symbol, _read_partition)


def _read_each_gpu(symbol: Symbols, read: Callable[[Call, int], T | None]) -> tuple[T, ...]:
    """Call `read` for each GPU, and return the results that are not None."""

    def succeeds(name: str, *arguments: object) -> bool:
        address = symbol(name)
        return bool(address and not call_status(address, *arguments))

    if not succeeds("nvmlInit_v2"):
        return ()
    try:
        return tuple(filter(None, (read(succeeds, device) for device in _list_handles(succeeds))))
    finally:
        succeeds("nvmlShutdown")  # NVML counts its users, so this ends only our use


def _list_handles(succeeds: Call) -> Iterator[int]:
    """Yield a handle for each GPU, except those that are lost or that this user may not open."""
    count, handle = make_buffer(4), make_buffer(8)
    if not succeeds("nvmlDeviceGetCount_v2", count):
        return
    for index in range(min(to_number(count.raw), MOST_GPUS)):
        if succeeds("nvmlDeviceGetHandleByIndex_v2", index, handle):
            yield to_number(handle.raw)


def _read_model(succeeds: Call, device: int) -> GpuFields | None:
    name, major, minor = make_buffer(LONGEST_NAME), make_buffer(4), make_buffer(4)
    if not succeeds("nvmlDeviceGetCudaComputeCapability", device, major, minor):
        return None
    succeeds("nvmlDeviceGetName", device, name, LONGEST_NAME)
    return name.value.decode("latin-1"), (to_number(major.raw), to_number(minor.raw))


def _read_partition(succeeds: Call, device: int) -> PartitionFields:
    mode, pending, handle = make_buffer(4), make_buffer(4), make_buffer(8)
    succeeds("nvmlDeviceGetMigMode", device, mode, pending)
    if to_number(mode.raw) != 1:
        return _read_uuid(succeeds, device), False, []
    instances = []
    for index in range(MOST_INSTANCES):
        if succeeds("nvmlDeviceGetMigDeviceHandleByIndex", device, index, handle):
            instances.append(_read_uuid(succeeds, to_number(handle.raw)))
    return _read_uuid(succeeds, device), True, instances


def _read_uuid(succeeds: Call, device: int) -> str:
    uuid = make_buffer(LONGEST_NAME)
    succeeds("nvmlDeviceGetUUID", device, uuid, LONGEST_NAME)
    return str(uuid.value, "latin-1")


def read_driver_release(symbol: Symbols) -> Version:
    """Return the newest CUDA release that the driver supports, or ()."""
    return _read_release(symbol("cuDriverGetVersion"))


def read_nvml_versions(symbol: Symbols) -> tuple[str, Version] | None:
    """Return the driver's version and its newest CUDA release according to NVML, or None."""
    start, get_version = symbol("nvmlInit_v2"), symbol("nvmlSystemGetDriverVersion")
    if not (start and get_version) or call_status(start):
        return None
    text = make_buffer(LONGEST_NAME)
    failed = call_status(get_version, text, len(text))
    # The _v2 function opens the driver by name. Loading NVML has already preloaded a good one.
    get_release = symbol("nvmlSystemGetCudaDriverVersion_v2")
    release = _read_release(get_release or symbol("nvmlSystemGetCudaDriverVersion"))
    if stop := symbol("nvmlShutdown"):
        call_status(stop)
    return None if failed or not release else (text.value.decode("latin-1"), release)


def _read_release(address: int | None) -> Version:
    """Call a function like cuDriverGetVersion, and return () if it is missing or fails."""
    code = make_buffer(4)
    if not address or call_status(address, code) or not to_number(code.raw):
        return ()
    return decode_release(to_number(code.raw))


# The queries that a `Probe` can run, by name.
QUESTIONS: dict[str, Callable[[Symbols], Sequence[object]]] = {
    "driver_release": read_driver_release,
    "gpus": read_gpus,
    "partitions": read_partitions,
}
