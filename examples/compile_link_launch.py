"""Compile a kernel with nvrtc, link it with nvJitLink, and launch it with the driver.

It needs a GPU.
"""

from ctypes import (
    CDLL,
    addressof,
    byref,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_uint64,
    c_void_p,
    create_string_buffer,
)

import cuda_pathfinder

SOURCE = b'extern "C" __global__ void square(float *x) { x[threadIdx.x] *= x[threadIdx.x]; }'
COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76
INPUT_LTOIR = 3


def call(library: CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        raise RuntimeError(f"{function} returned {status}")


def fetch(library: CDLL, getter: str, handle: c_void_p) -> bytes:
    size = c_size_t()
    call(library, f"{getter}Size", handle, byref(size))
    data = create_string_buffer(size.value)
    call(library, getter, handle, data)
    return data.raw


libraries = [cuda_pathfinder.load(name) for name in ("nvrtc", "nvJitLink", "cuda")]
for library in libraries:
    print(f"{library.name} {library.version} from {library.found_via}")
nvrtc, linker, driver = (library.cdll for library in libraries)

major, minor, context = c_int(), c_int(), c_void_p()
call(driver, "cuInit", 0)
call(driver, "cuDeviceGetAttribute", byref(major), COMPUTE_CAPABILITY_MAJOR, 0)
call(driver, "cuDeviceGetAttribute", byref(minor), COMPUTE_CAPABILITY_MINOR, 0)
call(driver, "cuDevicePrimaryCtxRetain", byref(context), 0)
call(driver, "cuCtxSetCurrent", context)
arch = f"-arch=sm_{major.value}{minor.value}".encode()

program, link = c_void_p(), c_void_p()
call(nvrtc, "nvrtcCreateProgram", byref(program), SOURCE, b"square.cu", 0, None, None)
call(nvrtc, "nvrtcCompileProgram", program, 2, (c_char_p * 2)(arch, b"-dlto"))
ltoir = fetch(nvrtc, "nvrtcGetLTOIR", program)

call(linker, "nvJitLinkCreate", byref(link), 2, (c_char_p * 2)(arch, b"-lto"))
call(linker, "nvJitLinkAddData", link, INPUT_LTOIR, ltoir, c_size_t(len(ltoir)), b"square")
call(linker, "nvJitLinkComplete", link)

module, kernel, on_device, numbers = c_void_p(), c_void_p(), c_uint64(), (c_float * 4)(1, 2, 3, 4)
call(driver, "cuModuleLoadData", byref(module), fetch(linker, "nvJitLinkGetLinkedCubin", link))
call(driver, "cuModuleGetFunction", byref(kernel), module, b"square")
call(driver, "cuMemAlloc_v2", byref(on_device), c_size_t(16))
call(driver, "cuMemcpyHtoD_v2", on_device, numbers, c_size_t(16))
call(
    driver,
    "cuLaunchKernel",
    kernel,
    1,
    1,
    1,
    4,
    1,
    1,
    0,
    None,
    (c_void_p * 1)(addressof(on_device)),
    None,
)
call(driver, "cuMemcpyDtoH_v2", numbers, on_device, c_size_t(16))

print(f"squares on sm_{major.value}{minor.value}: {numbers[:]}")
if numbers[:] != [1, 4, 9, 16]:
    raise SystemExit("wrong result")
