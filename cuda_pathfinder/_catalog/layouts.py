"""Where installs lie, and where things lie in an install. A `*` matches any text, newest version first."""

from __future__ import annotations

# What fills the {fields} below: the processor as Debian, the toolkit and Windows wheels name it.
ARCHES = {
    "x86_64": [{"gnu": "x86_64-linux-gnu", "target": "x86_64-linux", "win": "x64", "wheel": "x86_64"}],
    "aarch64": [
        {"gnu": "aarch64-linux-gnu", "target": target, "win": "arm64", "wheel": "arm64"}
        for target in ("sbsa-linux", "aarch64-linux")  # servers, Jetson
    ],
    "ppc64le": [{"gnu": "powerpc64le-linux-gnu", "target": "ppc64le-linux", "win": "", "wheel": ""}],
}

# The directories of an install that hold each kind.
LINUX = {
    "library": ("lib64", "targets/{target}/lib"),
    "headers": ("include", "targets/{target}/include"),
    "binary": ("bin",),
    "static": ("lib64", "targets/{target}/lib"),
    "bitcode": ("lib64",),
}
WINDOWS = {
    "library": ("bin/{win}", "bin/{wheel}", "bin"),
    "headers": ("include", "include/targets/{win}"),
    "binary": ("bin", "bin/{win}"),
    "static": ("lib/{win}", "lib"),
    "bitcode": ("lib",),
}

# Parts of an install with directories of their own, which come first: (part, kind): (Linux, Windows).
PARTS = {
    ("nvvm", "library"): (("nvvm/lib64",), ("nvvm/bin/{win}", "nvvm/bin")),
    ("nvvm", "headers"): (("nvvm/include",), ("nvvm/include",)),
    ("nvvm", "binary"): (("nvvm/bin",), ("nvvm/bin",)),
    ("nvvm", "bitcode"): (("nvvm/libdevice",), ("nvvm/libdevice", "bin")),
    ("cupti", "library"): (("extras/CUPTI/lib64",), ("extras/CUPTI/lib/{win}", "extras/CUPTI/lib64")),
    ("cccl", "headers"): (
        ("include/cccl", "targets/{target}/include/cccl"),
        ("include/cccl", "include/targets/{win}/cccl"),
    ),
    ("build", "library"): (("build/lib",), ()),
    ("build", "headers"): (("build/include",), ()),
    ("sanitizer", "binary"): ((), ("compute-sanitizer",)),
}

# What Debian and Fedora add, where the install is /usr.
DISTRIBUTION = {
    "library": ("lib/{gnu}",),
    "headers": ("include/{gnu}", "include/cuda", "include/nvshmem_*"),
    "binary": ("lib/nvidia-cuda-toolkit/bin",),
    "static": ("lib/{gnu}",),
    "bitcode": ("lib/nvidia-cuda-toolkit/libdevice", "lib/cuda/nvvm/libdevice", "share/libdevice"),
}

# Cutting these from a directory, in two rounds, leaves its install's root.
LEAVES = (
    "lib/nvidia-cuda-toolkit/libdevice", "lib/nvidia-cuda-toolkit/bin", "lib/cuda/nvvm/libdevice",
    "share/libdevice", "lib/{gnu}", "include/{gnu}", "include/cuda", "include/cccl",
    "include/targets/{win}/cccl", "include/targets/{win}", "lib64/stubs", "lib/stubs",
    "bin/{win}", "bin/{wheel}", "lib/{win}", "lib64", "lib", "bin", "include", "libdevice", "compute-sanitizer",
)  # fmt: skip
BRANCHES = ("nvvm", "extras/CUPTI", "targets/{target}")

HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")
MODULE_VARIABLES = ("EBROOTCUDA", "NVHPC_CUDA_HOME", "NVHPC_ROOT")
# The HPC SDK spreads one install over <release>/cuda/X.Y and these.
HPC_SDK_TREES = ("math_libs/{}", "comm_libs/{}/nccl", "comm_libs/{}/nvshmem")

LINUX_ROOTS = (
    "/usr/local/cuda",
    "/usr/local/cuda-*",
    "/opt/cuda",
    "/usr",
    "/usr/lib/cuda",
    "/usr/local",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/1*",
)
WINDOWS_ROOTS = ("NVIDIA GPU Computing Toolkit/CUDA/v*",)  # under Program Files

# Products with installers of their own: (name, kind): (Linux, under Program Files).
PRODUCTS = {
    ("cudnn", "library"): (
        (),
        ("NVIDIA/CUDNN/v*/bin/*/{win}", "NVIDIA/CUDNN/v*/bin/*", "NVIDIA/CUDNN/v*/bin"),
    ),
    ("cudnn", "headers"): ((), ("NVIDIA/CUDNN/v*/include/*", "NVIDIA/CUDNN/v*/include")),
    ("ncu", "binary"): (("/opt/nvidia/nsight-compute/*",), ("NVIDIA Corporation/Nsight Compute *",)),
    ("nsys", "binary"): (
        ("/opt/nvidia/nsight-systems/*/bin",),
        ("NVIDIA Corporation/Nsight Systems */target-windows-*",),
    ),
}

WSL_DRIVER = "/usr/lib/wsl/lib"
DRIVER_DIRECTORIES = {
    "library": (
        WSL_DRIVER,
        "/usr/local/nvidia/lib64",
        "/usr/lib64-nvidia",
        "/run/opengl-driver/lib",
        "/.singularity.d/libs",
        "/usr/lib/{gnu}/nvidia",
        "/usr/lib/{gnu}/nvidia/current",
        "/usr/lib/{gnu}/tegra",
    ),
    "binary": (WSL_DRIVER, "/usr/local/nvidia/bin", "/opt/bin", "/usr/bin"),
}
WINDOWS_DRIVER_DIRECTORY = "NVIDIA Corporation/NVSMI"  # under Program Files, where older drivers put NVML

# The loader's default directories. They hold thousands of files, so they are asked by name and never listed.
SYSTEM_LIBRARY_DIRECTORIES = ("/lib/{gnu}", "/usr/lib/{gnu}", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
