"""Real work with the handles of one finder: python work.py ours|nvidia ARCH NAME...

The libraries are asked for in the order given. It prints what it used, as JSON.
"""

import ctypes
import json
import sys
import warnings

import cuda_pathfinder
from cuda_pathfinder._tool.observe import toolchain


def ours(name, kind="library"):
    if kind != "library":
        return cuda_pathfinder.find(name, kind).path
    handle = cuda_pathfinder.load_nvidia_dynamic_library(name)
    return ctypes.CDLL(cuda_pathfinder.find_nvidia_dynamic_library(name), handle=handle)


def nvidia(name, kind="library"):
    from cuda import pathfinder

    if kind == "library":
        loaded = pathfinder.load_nvidia_dynamic_lib(name)
        return ctypes.CDLL(loaded.abs_path, handle=loaded._handle_uint)
    finders = {
        "headers": "find_nvidia_header_directory",
        "bitcode": "find_bitcode_lib",
        "static": "find_static_lib",
    }
    return getattr(pathfinder, finders[kind])(name)


def work(get, arch, names):
    libraries = {name: get(name) for name in names}
    used = {name: library._name for name, library in libraries.items()}
    used |= {"headers": get("cudart", "headers"), "cccl": get("cccl", "headers")}
    used |= {"libdevice": get("device", "bitcode"), "cudadevrt": get("cudadevrt", "static")}
    includes = [used["headers"], used["cccl"]]
    ltoir = toolchain.compile_cuda(
        libraries["nvrtc"], toolchain.KERNEL_WITH_HEADERS, "LTOIR", arch, includes
    )
    ptx = toolchain.compile_ir(
        libraries["nvvm"], toolchain.IR_WITH_LIBDEVICE, used["libdevice"], arch
    )
    for code, form, kernel in ((ltoir, "LTOIR", b"answer"), (ptx, "PTX", b"sine")):
        cubin = toolchain.link(libraries["nvJitLink"], code, form, arch)
        assert cubin.startswith(b"\x7fELF")
        assert b".text." + kernel in cubin
    return used


if __name__ == "__main__":
    warnings.simplefilter("error", cuda_pathfinder.CompatibilityWarning)
    print(
        json.dumps(
            work({"ours": ours, "nvidia": nvidia}[sys.argv[1]], int(sys.argv[2]), sys.argv[3:])
        )
    )
