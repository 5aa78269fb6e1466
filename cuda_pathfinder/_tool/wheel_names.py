"""What the name of one of NVIDIA's wheels tells, and where that wheel puts its files."""

from __future__ import annotations

from cuda_pathfinder._catalog.packages import (
    FIRST_WITHOUT_SUFFIX,
    MAJORS,
    PACKAGES,
    Package,
    major_of_wheel,
)


def wheel_directory(package: Package, major: int) -> str:
    """Return the directory in site-packages that a package's wheel for a major writes to."""
    if not package.wheel or (package.toolkit and major >= FIRST_WITHOUT_SUFFIX):
        return f"nvidia/cu{major}"
    return package.wheel.replace("*", str(major))


def major_by_name(name: str) -> int | None:
    """Return the CUDA major of a wheel whose version is not known."""
    return major_of_wheel(name, str(FIRST_WITHOUT_SUFFIX))


def is_standalone_wheel(name: str) -> bool:
    """Return whether a wheel of NVIDIA's works beside any CUDA major."""
    standalone = [package for package in PACKAGES if package.standalone]
    return any(package.pip_name(major) == name for package in standalone for major in MAJORS)
