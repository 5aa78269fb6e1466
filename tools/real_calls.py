"""One real call into each library of the catalogue that can answer without a GPU.

Loading a library does not show that it works, since some open more files at their first call.
Call `answer` in a child process: cuDNN ends the process when it cannot open one of its parts.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p

Call = Callable[[ctypes.CDLL], str]

# The values of libraryPropertyType that mean major, minor and patch level.
PROPERTIES = (0, 1, 2)
CUPTI_ERROR_UNKNOWN = 999
CUDNN_8_PARTS = ("OpsInfer", "OpsTrain", "CnnInfer", "CnnTrain", "AdvInfer", "AdvTrain")
CUDNN_9_PARTS = ("Graph", "Ops", "Cnn", "Adv")


def succeed(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    """Call a function whose result is a status, and raise unless that is zero."""
    status = library[function](*arguments)
    if status != 0:
        raise RuntimeError(f"{function} gave status {status}")


def written(function: str, *leading: object, count: int = 1) -> Call:
    """For a function that writes a version through its last `count` arguments."""

    def call(library: ctypes.CDLL) -> str:
        numbers = [c_int() for _ in range(count)]
        succeed(library, function, *leading, *map(byref, numbers))
        return ".".join(str(number.value) for number in numbers)

    return call


def by_property(function: str) -> Call:
    """For a function that writes one field of the version at each call."""

    def call(library: ctypes.CDLL) -> str:
        return ".".join(written(function, field)(library) for field in PROPERTIES)

    return call


def returned(function: str, result: type[c_int | c_size_t] = c_size_t) -> Call:
    """For a function whose result is the version."""

    def call(library: ctypes.CDLL) -> str:
        getter = library[function]
        getter.restype = result
        version = getter()
        if not version:
            raise RuntimeError(f"{function} gave 0")
        return str(version)

    return call


def nvrtc(library: ctypes.CDLL) -> str:
    """Compile a kernel, which makes nvrtc open its builtins."""
    program = c_void_p()
    source = b"__global__ void kernel() {}"
    succeed(library, "nvrtcCreateProgram", byref(program), source, b"kernel.cu", 0, None, None)
    try:
        succeed(library, "nvrtcCompileProgram", program, 0, None)
    finally:
        library.nvrtcDestroyProgram(byref(program))
    return written("nvrtcVersion", count=2)(library)


def cudnn(library: ctypes.CDLL) -> str:
    """Call each part's version check, which opens it. cuDNN 9's engines have no such call."""
    version = by_property("cudnnGetProperty")(library)
    parts = CUDNN_8_PARTS if version.startswith("8.") else CUDNN_9_PARTS
    for part in parts:
        succeed(library, f"cudnn{part}VersionCheck")
    return version


def cupti(library: ctypes.CDLL) -> str | None:
    """Ask for the API's version. Without a real driver, CUPTI 13.5 gives an unknown error."""
    version = c_int()
    status = library.cuptiGetVersion(byref(version))
    if status == CUPTI_ERROR_UNKNOWN:
        return None
    if status != 0:
        raise RuntimeError(f"cuptiGetVersion gave status {status}")
    return str(version.value)


def npp(library: ctypes.CDLL) -> str:
    """Read the major, minor and build number that nppGetLibVersion points to."""
    getter = library["nppGetLibVersion"]
    getter.restype = ctypes.POINTER(c_int * 3)
    return ".".join(map(str, getter().contents))


def nvshmem(library: ctypes.CDLL) -> str:
    """Ask for NVSHMEM's own version. The function gives no status."""
    numbers = [c_int() for _ in range(3)]
    library.nvshmemx_vendor_get_version_info(*map(byref, numbers))
    return ".".join(str(number.value) for number in numbers)


CALLS: dict[str, Callable[[ctypes.CDLL], str | None]] = {
    "cuda": written("cuDriverGetVersion"),
    # On Windows, cudart 13 needs a driver even for this.
    "cudart": written("cudaRuntimeGetVersion"),
    "nvrtc": nvrtc,
    "nvvm": written("nvvmIRVersion", count=4),
    "nvJitLink": written("nvJitLinkVersion", count=2),
    "nvfatbin": written("nvFatbinVersion", count=2),
    "cupti": cupti,
    "cublas": by_property("cublasGetProperty"),
    "cublasLt": by_property("cublasLtGetProperty"),
    "cufft": by_property("cufftGetProperty"),
    "cufile": written("cuFileGetVersion"),
    "curand": by_property("curandGetProperty"),
    "cusparse": by_property("cusparseGetProperty"),
    "cusolver": by_property("cusolverGetProperty"),
    "nppc": npp,
    "nvjpeg": by_property("nvjpegGetProperty"),
    "cudnn": cudnn,
    "nccl": written("ncclGetVersion"),
    "nvshmem_host": nvshmem,
    "cublasmp": written("cublasMpGetVersion"),
    "cufftMp": by_property("cufftGetProperty"),
    "cusparseLt": by_property("cusparseLtGetProperty"),
    "cudss": by_property("cudssGetProperty"),
    "mathdx": written("mathdxGetVersionEx", count=3),
    "cutensor": returned("cutensorGetVersion"),
    "cudensitymat": returned("cudensitymatGetVersion"),
    "cupauliprop": returned("cupaulipropGetVersion"),
    "custabilizer": returned("custabilizerGetVersion", c_int),
    "custatevec": returned("custatevecGetVersion"),
    "cutensornet": returned("cutensornetGetVersion"),
}


def answer(name: str, library: ctypes.CDLL) -> str | None:
    """What the library of this catalogue name answers, or None if it cannot without a GPU.

    Raises RuntimeError if the call fails, and AttributeError if the library lacks the function.
    """
    call = CALLS.get(name)
    return call(library) if call else None
