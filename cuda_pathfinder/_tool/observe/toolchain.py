"""The least of nvrtc, nvvm, nvJitLink and the driver that compiles, links and launches a kernel.

This runs in a child, which may be Python 3.8. The `try_` functions take the handles of libraries.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer
from typing import Any

ARCH = 75  # the oldest that CUDA 13 compiles for, and one that the older majors know too
FIRST_NVRTC_WITH_A_CACHE = (12, 9)
ANSWER = 42
KERNEL = f'extern "C" __global__ void answer(int *out) {{ *out = {ANSWER}; }}\n'
# nvrtc rejects this header when it is of a newer major. It accepts cuda_fp16.h.
KERNEL_WITH_HEADERS = f"#include <cuda_fp8.h>\n{KERNEL}"
IR_WITH_LIBDEVICE = """\
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-\
f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
declare float @__nv_sinf(float)
define void @sine(float* %x) {
  %angle = load float, float* %x
  %result = call float @__nv_sinf(float %angle)
  store float %result, float* %x
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (float*)* @sine, !"kernel", i32 1}
"""
LINKER_INPUTS = {"PTX": 2, "LTOIR": 3}
COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76

_compiled: dict[str, tuple[bytes, str]] = {}  # each compiler's last output, and its form


class CallFailed(Exception):
    """A function of NVIDIA's has returned an error code."""

    def __init__(self, function: str, code: int, log: str = "") -> None:
        lines = log.strip().splitlines()
        gist = next((line for line in lines if "error" in line.lower()), lines[0] if lines else "")
        super().__init__(f"{function} returned {code}" + (f": {gist.strip()}" if gist else ""))
        self.code = code


class Caller:
    """Calls a library's functions, and raises CallFailed with the log of its `handle`."""

    def __init__(self, library: CDLL, log_getter: str = "") -> None:
        self._library = library
        self._log_getter = log_getter
        self.handle = c_void_p()  # of the program or the link

    def __call__(self, name: str, *arguments: object, with_log: bool = True) -> None:
        # nvJitLink had only its versioned names before 12.3.
        versioned = f"__{name}_12_0"
        is_old = not hasattr(self._library, name) and hasattr(self._library, versioned)
        if code := getattr(self._library, versioned if is_old else name)(*arguments):
            log = self.fetch(self._log_getter) if with_log and self.handle else b""
            raise CallFailed(name, code, log.rstrip(b"\0").decode(errors="replace"))

    def fetch(self, getter: str) -> bytes:
        """Return the bytes that a getter has for the handle, after asking for their size."""
        size = c_size_t()
        self(f"{getter}Size", self.handle, byref(size), with_log=False)
        data = create_string_buffer(size.value)
        self(getter, self.handle, data, with_log=False)
        return data.raw


def _make_argv(options: Sequence[str]) -> tuple[int, ctypes.Array[c_char_p]]:
    encoded = [option.encode(errors="surrogateescape") for option in options]
    return len(options), (c_char_p * len(options))(*encoded)


def compile_cuda(
    nvrtc: CDLL, source: str, form: str, arch: int, includes: Sequence[str] = ()
) -> bytes:
    """Compile CUDA C++ to "PTX", "LTOIR" or "CUBIN"."""
    call, major, minor = Caller(nvrtc, "nvrtcGetProgramLog"), c_int(), c_int()
    if hasattr(nvrtc, "nvrtcVersion"):
        call("nvrtcVersion", byref(major), byref(minor))
    options = [f"-arch={'sm' if form == 'CUBIN' else 'compute'}_{arch}"]
    options += [f"-I{directory}" for directory in includes]
    if (major.value, minor.value) >= FIRST_NVRTC_WITH_A_CACHE:  # which lies in the user's home
        options.append("--no-cache")
    if form == "LTOIR":
        options.append("-dlto")
    call("nvrtcCreateProgram", byref(call.handle), source.encode(), b"kernel.cu", 0, None, None)
    call("nvrtcCompileProgram", call.handle, *_make_argv(options))
    return call.fetch(f"nvrtcGet{form}")


def compile_ir(nvvm: CDLL, ir: str, libdevice: str, arch: int) -> bytes:
    """Compile NVVM IR to PTX."""
    with open(libdevice, "rb") as file:
        bitcode = file.read()
    call, major, minor, unused = Caller(nvvm, "nvvmGetProgramLog"), c_int(2), c_int(0), c_int()
    if hasattr(nvvm, "nvvmIRVersion"):  # it takes only IR of its own major, which is 1 in CUDA 11
        call("nvvmIRVersion", byref(major), byref(minor), byref(unused), byref(unused))
    ir += f"!nvvmir.version = !{{!1}}\n!1 = !{{i32 {major.value}, i32 {minor.value}}}\n"
    call("nvvmCreateProgram", byref(call.handle))
    call("nvvmAddModuleToProgram", call.handle, ir.encode(), c_size_t(len(ir)), b"kernel.ll")
    call("nvvmLazyAddModuleToProgram", call.handle, bitcode, c_size_t(len(bitcode)), b"libdevice")
    call("nvvmCompileProgram", call.handle, *_make_argv([f"-arch=compute_{arch}"]))
    return call.fetch("nvvmGetCompiledResult")


def link(linker: CDLL, code: bytes, form: str, arch: int) -> bytes:
    """Link PTX or LTO-IR to a cubin."""
    call, options = Caller(linker, "nvJitLinkGetErrorLog"), [f"-arch=sm_{arch}"]
    if form == "LTOIR":
        options.append("-lto")
    call("nvJitLinkCreate", byref(call.handle), *_make_argv(options), with_log=False)
    call("nvJitLinkAddData", call.handle, LINKER_INPUTS[form], code, c_size_t(len(code)), b"kernel")
    call("nvJitLinkComplete", call.handle)
    return call.fetch("nvJitLinkGetLinkedCubin")


def try_driver(driver: int) -> dict[str, Any]:
    """Start the driver, and return the first GPU's `name` and its `arch`, such as 90."""
    call = Caller(_wrap_handle(driver))
    name, major, minor = create_string_buffer(256), c_int(), c_int()
    call("cuInit", 0)
    call("cuDeviceGetName", name, len(name), 0)
    call("cuDeviceGetAttribute", byref(major), COMPUTE_CAPABILITY_MAJOR, 0)
    call("cuDeviceGetAttribute", byref(minor), COMPUTE_CAPABILITY_MINOR, 0)
    return {"name": name.value.decode(errors="replace"), "arch": 10 * major.value + minor.value}


def launch(driver: CDLL, cubin: bytes) -> int:
    """Run KERNEL on the first GPU, and return what it wrote."""
    call, context, module, kernel = Caller(driver), c_void_p(), c_void_p(), c_void_p()
    memory, result = ctypes.c_uint64(), c_int()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", byref(module), cubin)
    call("cuModuleGetFunction", byref(kernel), module, b"answer")
    call("cuMemAlloc_v2", byref(memory), c_size_t(4))
    arguments = (c_void_p * 1)(ctypes.addressof(memory))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", byref(result), memory, c_size_t(4))
    return result.value


def _wrap_handle(handle: int) -> CDLL:
    return CDLL("", handle=handle)


def try_nvrtc(nvrtc: int, form: str, includes: Sequence[str]) -> None:
    """Compile a kernel, which uses CUDA's headers if their directories are given."""
    source = KERNEL_WITH_HEADERS if includes else KERNEL
    # That header came with CUDA 11.8.
    if includes and not os.path.exists(os.path.join(includes[0], "cuda_fp8.h")):
        source = source.replace("cuda_fp8.h", "cuda_fp16.h")
    code = compile_cuda(_wrap_handle(nvrtc), source, form, ARCH, includes)
    _compiled["nvrtc"] = code, form


def try_nvvm(nvvm: int, libdevice: str) -> None:
    """Compile a kernel that calls libdevice."""
    code = compile_ir(_wrap_handle(nvvm), IR_WITH_LIBDEVICE, libdevice, ARCH)
    _compiled["nvvm"] = code, "PTX"


def try_linker(linker: int, compiler: str) -> None:
    """Link what "nvrtc" or "nvvm" has compiled last."""
    link(_wrap_handle(linker), *_compiled[compiler], ARCH)


def try_launch(driver: int, nvrtc: int, linker: int = 0) -> None:
    """Compile a kernel for the first GPU, link it if there is a linker, and run it."""
    arch = try_driver(driver)["arch"]
    code = compile_cuda(_wrap_handle(nvrtc), KERNEL, "LTOIR" if linker else "CUBIN", arch)
    cubin = link(_wrap_handle(linker), code, "LTOIR", arch) if linker else code
    if (result := launch(_wrap_handle(driver), cubin)) != ANSWER:
        raise ValueError(f"the kernel wrote {result}, not {ANSWER}")
