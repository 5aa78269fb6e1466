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

    Symbols = Callable[[str], int | None]  # it gives the address of each function of a library

LONGEST_NAME = 96
MOST_GPUS = 1024
MOST_INSTANCES = 8  # MIG instances on one GPU


def read_gpus(symbol: Symbols) -> list[tuple[str, tuple[int, int]]]:
    """Return the name and the architecture of each GPU that NVML lists."""
    gpus = []
    for device in _list_devices(symbol):
        major, minor = make_buffer(4), make_buffer(4)
        if _call(symbol, "nvmlDeviceGetCudaComputeCapability", device, major, minor):
            name = _read_text(symbol, "nvmlDeviceGetName", device)
            gpus.append((name, (to_number(major.raw), to_number(minor.raw))))
    return gpus


def read_partitions(symbol: Symbols) -> list[tuple[str, bool, list[str]]]:
    """Return each GPU's UUID, whether it is in MIG mode, and the UUIDs of its MIG instances."""
    partitions = []
    for device in _list_devices(symbol):
        mode, pending = make_buffer(4), make_buffer(4)
        _call(symbol, "nvmlDeviceGetMigMode", device, mode, pending)
        is_mig = to_number(mode.raw) == 1
        count = MOST_INSTANCES if is_mig else 0
        instances = _list_handles(symbol, count, "nvmlDeviceGetMigDeviceHandleByIndex", device)
        uuids = [_read_text(symbol, "nvmlDeviceGetUUID", instance) for instance in instances]
        partitions.append((_read_text(symbol, "nvmlDeviceGetUUID", device), is_mig, uuids))
    return partitions


def read_driver_release(symbol: Symbols, function: str = "cuDriverGetVersion") -> Version:
    """Return the newest CUDA release that the driver supports, or ()."""
    code = _read_number(symbol, function)
    return decode_release(code) if code else ()


def read_nvml_versions(symbol: Symbols) -> tuple[str, Version] | None:
    """Return the driver's version and its newest CUDA release according to NVML, or None."""
    if not _call(symbol, "nvmlInit_v2"):
        return None
    version = _read_text(symbol, "nvmlSystemGetDriverVersion")
    # The _v2 function opens the driver by name. Loading NVML has already preloaded a good one.
    older, newer = "nvmlSystemGetCudaDriverVersion", "nvmlSystemGetCudaDriverVersion_v2"
    release = read_driver_release(symbol, newer if symbol(newer) else older)
    _call(symbol, "nvmlShutdown")
    return (version, release) if version and release else None


def _list_devices(symbol: Symbols) -> Iterator[int]:
    """Start NVML, and yield a handle for each GPU that is not lost and that this user may open."""
    if not _call(symbol, "nvmlInit_v2"):
        return
    try:
        count = min(_read_number(symbol, "nvmlDeviceGetCount_v2") or 0, MOST_GPUS)
        yield from _list_handles(symbol, count, "nvmlDeviceGetHandleByIndex_v2")
    finally:
        _call(symbol, "nvmlShutdown")  # NVML counts its users, so this ends only our use


def _list_handles(symbol: Symbols, count: int, function: str, *arguments: object) -> list[int]:
    """Return the handles that a function gives for the indexes below `count`."""
    handles = [_read_number(symbol, function, *arguments, index) for index in range(count)]
    return [handle for handle in handles if handle is not None]


def _read_number(symbol: Symbols, function: str, *arguments: object) -> int | None:
    """Return the number that a function writes to one more argument, or None if it fails."""
    number = make_buffer(8)
    return to_number(number.raw) if _call(symbol, function, *arguments, number) else None


def _read_text(symbol: Symbols, function: str, *arguments: object) -> str:
    """Return the text that a function writes to a buffer, or "" if it fails."""
    text = make_buffer(LONGEST_NAME)
    is_written = _call(symbol, function, *arguments, text, LONGEST_NAME)
    return str(text.value, "latin-1") if is_written else ""


def _call(symbol: Symbols, function: str, *arguments: object) -> bool:
    """Call a function by its name, and return whether it exists and has succeeded."""
    address = symbol(function)
    return bool(address and not call_status(address, *arguments))


# The queries that a `Probe` can run, by name.
QUESTIONS: dict[str, Callable[[Symbols], Sequence[object]]] = {
    "driver_release": read_driver_release,
    "gpus": read_gpus,
    "partitions": read_partitions,
}
