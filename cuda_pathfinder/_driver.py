"""What the driver says about itself. Nothing here calls cuInit."""

from __future__ import annotations

from . import _versions
from ._errors import LoadError, NotFoundError
from ._load import buffer, call_status, number
from ._records import DriverInfo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._finder import Finder
    from ._library import Library


def driver_info(finder: Finder) -> DriverInfo | None:
    for name, ask in (("nvml", _from_nvml), ("cuda", _from_driver)):
        try:
            info = ask(finder.load(name))
        except (NotFoundError, LoadError):
            continue
        if info:
            return info
    return None


def reported_release(address: int | None) -> _versions.Version:
    """Call a function like cuDriverGetVersion. It gives () where the function is missing or fails."""
    code = buffer(4)
    if not address or call_status(address, code) or not number(code.raw):
        return ()
    return _versions.from_code(number(code.raw))


def _from_nvml(nvml: Library) -> DriverInfo | None:
    start, get_version, stop = map(
        nvml.optional_symbol, ("nvmlInit_v2", "nvmlSystemGetDriverVersion", "nvmlShutdown")
    )
    if not (start and get_version) or call_status(start):
        return None
    text = buffer(96)
    failed = call_status(get_version, text, len(text))
    get_release = nvml.optional_symbol("nvmlSystemGetCudaDriverVersion_v2")
    release = reported_release(
        get_release or nvml.optional_symbol("nvmlSystemGetCudaDriverVersion")
    )
    if stop:
        call_status(stop)  # NVML counts its users, so this ends only our use
    return (
        DriverInfo(text.value.decode("latin-1"), release, "nvml")
        if release and not failed
        else None
    )


def _from_driver(driver: Library) -> DriverInfo | None:
    release = reported_release(driver.optional_symbol("cuDriverGetVersion"))
    return DriverInfo(driver.version, release, "driver") if release else None
