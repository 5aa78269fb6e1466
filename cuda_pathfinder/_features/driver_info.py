"""What the driver says about itself. Nothing here calls cuInit."""

from __future__ import annotations

from .._errors import LoadError, NotFoundError
from .._gpu.queries import read_driver_release, read_gpus, read_nvml_versions
from .._library import Results
from .._records import DriverInfo, Gpu


def driver_info(results: Results) -> DriverInfo | None:
    """Return the driver's version and its newest CUDA release, or None if no driver works."""
    ask = results.finder.state.loader.ask
    try:
        if versions := ask(read_nvml_versions, results.load("nvml").handle):
            return DriverInfo(versions[0], tuple(versions[1]), "nvml")
    except (NotFoundError, LoadError):
        pass  # containers often have the driver without NVML
    try:
        driver = results.load("cuda")
    except (NotFoundError, LoadError):
        return None
    release = ask(read_driver_release, driver.handle)
    return DriverInfo(driver.version, tuple(release), "driver") if release else None


def gpus(results: Results) -> tuple[Gpu, ...]:
    """Return the GPUs that NVML lists."""
    try:
        nvml = results.load("nvml")
    except (NotFoundError, LoadError):
        return ()
    listed = results.finder.state.loader.ask(read_gpus, nvml.handle)
    return tuple(Gpu(name, (major, minor)) for name, (major, minor) in listed)
