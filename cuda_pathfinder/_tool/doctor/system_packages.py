"""The fixes that install a package of the Linux distribution, with apt or dnf."""

from __future__ import annotations

from typing import NamedTuple

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.hardware.devices import Devices


class SystemPackage(NamedTuple):
    """A SystemPackage has one name on Debian and Ubuntu, and one on Fedora and its kin."""

    apt: str
    dnf: str


# The libraries that wheels leave to the system, and slim images leave out.
PACKAGE_OF_LIBRARY = {
    "libEGL.so.1": SystemPackage("libegl1", "libglvnd-egl"),
    "libGL.so.1": SystemPackage("libgl1", "libglvnd-glx"),
    "libICE.so.6": SystemPackage("libice6", "libICE"),
    "libOpenCL.so.1": SystemPackage("ocl-icd-libopencl1", "ocl-icd"),
    "libOpenGL.so.0": SystemPackage("libopengl0", "libglvnd-opengl"),
    "libSM.so.6": SystemPackage("libsm6", "libSM"),
    "libX11.so.6": SystemPackage("libx11-6", "libX11"),
    "libXext.so.6": SystemPackage("libxext6", "libXext"),
    "libXrender.so.1": SystemPackage("libxrender1", "libXrender"),
    "libatomic.so.1": SystemPackage("libatomic1", "libatomic"),
    "libglib-2.0.so.0": SystemPackage("libglib2.0-0", "glib2"),
    "libgomp.so.1": SystemPackage("libgomp1", "libgomp"),
    "libgthread-2.0.so.0": SystemPackage("libglib2.0-0", "glib2"),
    "libibverbs.so.1": SystemPackage("libibverbs1", "libibverbs"),
    "libnuma.so.1": SystemPackage("libnuma1", "numactl-libs"),
    "libopenblas.so.0": SystemPackage("libopenblas0", "openblas-serial"),
    "librdmacm.so.1": SystemPackage("librdmacm1", "librdmacm"),
    "libstdc++.so.6": SystemPackage("libstdc++6", "libstdc++"),
    "libvulkan.so.1": SystemPackage("libvulkan1", "vulkan-loader"),
    "libxcb.so.1": SystemPackage("libxcb1", "libxcb"),
    "libz.so.1": SystemPackage("zlib1g", "zlib"),
}


def install_from_system(target: Target, packages: list[SystemPackage]) -> list[Fix]:
    """Return the commands that install some packages, or none if there is neither apt nor dnf."""
    devices = Devices(target)
    commands: list[tuple[str, ...]] = []
    if packages and devices.has_program("apt-get"):
        # An image ships without apt's lists.
        commands.append(("apt-get", "update"))
        commands.append(
            ("apt-get", "install", "-y", *sorted({package.apt for package in packages}))
        )
    elif packages and devices.has_program("dnf"):
        commands.append(("dnf", "install", "-y", *sorted({package.dnf for package in packages})))
    purpose = "Install packages of the system"
    return [Fix("run", command=command, needs_root=True, purpose=purpose) for command in commands]
