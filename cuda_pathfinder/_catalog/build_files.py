"""The table of what is needed for building: headers, programs, static libraries and bitcode."""

from . import BINARY, BITCODE, HEADERS, LIBRARIES, RUNTIME_HEADERS, STATIC, Artifact, index
from . import packages as p

_DEVICE_EXTENSIONS = ("cufftdx", "cublasdx", "cusolverdx", "curanddx")
_CUQUANTUM = (p.CUDENSITYMAT, p.CUPAULIPROP, p.CUSTABILIZER, p.CUSTATEVEC, p.CUTENSORNET)

# fmt: off
BUILD_FILES = [
    Artifact(HEADERS, "cuda", p.RUNTIME_DEV, "cuda.h", follows="nvrtc"),
    RUNTIME_HEADERS,
    Artifact(HEADERS, "cccl", p.CCCL, "cuda/std/version", follows="nvrtc", inside="cccl"),
    Artifact(HEADERS, "nvrtc", p.NVRTC, "nvrtc.h", follows="nvrtc"),
    Artifact(HEADERS, "nvvm", p.NVVM, "nvvm.h", follows="nvvm", inside="nvvm"),
    Artifact(HEADERS, "nvjitlink", p.NVJITLINK, "nvJitLink.h", follows="nvJitLink"),
    Artifact(HEADERS, "nvfatbin", p.NVFATBIN, "nvFatbin.h", follows="nvfatbin"),
    Artifact(HEADERS, "nvcc", p.PTXAS, "fatbinary_section.h"),
    Artifact(HEADERS, "crt", p.CRT, "crt/host_config.h", follows="nvvm"),
    Artifact(HEADERS, "cupti", p.CUPTI_DEV, "cupti.h", follows="cupti", inside="cupti"),
    Artifact(HEADERS, "nvtx", p.NVTX_DEV, "nvtx3/nvToolsExt.h"),
    Artifact(HEADERS, "nvml", p.NVML_DEV, "nvml.h"),
    Artifact(HEADERS, "profiler", p.PROFILER, "cuda_profiler_api.h"),
    Artifact(HEADERS, "cudla", p.CUDLA, "cudla.h", follows="cudla", linux_only=True),
    Artifact(HEADERS, "cublas", p.CUBLAS, "cublas.h", follows="cublas"),
    Artifact(HEADERS, "cufft", p.CUFFT, "cufft.h", follows="cufft"),
    Artifact(HEADERS, "cufile", p.CUFILE, "cufile.h", follows="cufile", linux_only=True),
    Artifact(HEADERS, "curand", p.CURAND, "curand.h", follows="curand"),
    Artifact(HEADERS, "cusparse", p.CUSPARSE, "cusparse.h", follows="cusparse"),
    Artifact(HEADERS, "cusolver", p.CUSOLVER, "cusolverDn.h", follows="cusolver"),
    Artifact(HEADERS, "npp", p.NPP, "npp.h", follows="nppc"),
    Artifact(HEADERS, "nvjpeg", p.NVJPEG, "nvjpeg.h", follows="nvjpeg"),
    Artifact(HEADERS, "cudnn", p.CUDNN, "cudnn.h", follows="cudnn", inside="cudnn"),
    Artifact(HEADERS, "nccl", p.NCCL, "nccl.h", follows="nccl", inside="build", linux_only=True),
    Artifact(HEADERS, "nvshmem", p.NVSHMEM, "nvshmem.h", follows="nvshmem_host", linux_only=True),
    Artifact(HEADERS, "cusolverMp", p.CUSOLVERMP, "cusolverMp.h", follows="cusolverMp",
             linux_only=True),
    Artifact(HEADERS, "cusparseLt", p.CUSPARSELT, "cusparseLt.h", follows="cusparseLt"),
    Artifact(HEADERS, "mathdx", p.MATHDX, "libmathdx.h", follows="mathdx"),
    *(Artifact(HEADERS, name, p.MATHDX_HEADERS, f"{name}.hpp") for name in _DEVICE_EXTENSIONS),
    Artifact(HEADERS, "cudss", p.CUDSS, "cudss.h", follows="cudss"),
    Artifact(HEADERS, "cublasmp", p.CUBLASMP, "cublasmp.h", follows="cublasmp", linux_only=True),
    Artifact(HEADERS, "nvcomp", p.NVCOMP, "nvcomp.h", follows="nvcomp"),
    Artifact(HEADERS, "cutensor", p.CUTENSOR, "cutensor.h", follows="cutensor"),
    *(Artifact(HEADERS, package.pip, package, f"{package.pip}.h", follows=package.pip,
               linux_only=True)
      for package in _CUQUANTUM),
    Artifact(HEADERS, "cutlass", p.CUTLASS, "cutlass/cutlass.h"),
    Artifact(HEADERS, "cute", p.CUTLASS, "cute/tensor.hpp"),

    Artifact(BINARY, "nvidia-smi", p.DRIVER),
    *(Artifact(BINARY, name, p.NVCC) for name in ("nvcc", "fatbinary", "bin2c", "nvlink")),
    Artifact(BINARY, "ptxas", p.PTXAS),
    Artifact(BINARY, "cicc", p.CICC, inside="nvvm"),
    Artifact(BINARY, "tileiras", p.TILEIRAS, abi="- - 13"),
    Artifact(BINARY, "nvdisasm", p.NVDISASM),
    Artifact(BINARY, "cuobjdump", p.CUOBJDUMP),
    Artifact(BINARY, "nvprune", p.NVPRUNE),
    Artifact(BINARY, "cuda-gdb", p.GDB, linux_only=True),
    Artifact(BINARY, "cuda-gdbserver", p.GDB, linux_only=True),
    Artifact(BINARY, "compute-sanitizer", p.SANITIZER, inside="sanitizer"),
    Artifact(BINARY, "nvprof", p.NVPROF),
    *(Artifact(BINARY, name, p.NSIGHT_SYSTEMS) for name in ("nsys", "nsight-sys")),
    *(Artifact(BINARY, name, p.NSIGHT_COMPUTE) for name in ("ncu", "nsight-compute")),

    Artifact(STATIC, "cudadevrt", p.RUNTIME_STATIC, follows="nvvm", feeds_linker=True),
    Artifact(STATIC, "cudart_static", p.RUNTIME_STATIC, follows="cudart"),
    Artifact(STATIC, "cufft_static", p.CUFFT_STATIC, follows="cufft", linux_only=True),
    Artifact(STATIC, "nvptxcompiler", p.NVPTXCOMPILER, "nvptxcompiler_static"),
    Artifact(STATIC, "culibos", p.CULIBOS, follows="cudart", linux_only=True),

    Artifact(BITCODE, "device", p.LIBDEVICE, "libdevice.10.bc", follows="nvvm", inside="nvvm"),
    Artifact(BITCODE, "nccl_device", p.NCCL, "libnccl_device.bc", follows="nccl", linux_only=True),
    Artifact(BITCODE, "nvshmem_device", p.NVSHMEM, "libnvshmem_device.bc",
             follows="nvshmem_host", linux_only=True),
]
# fmt: on

index(BUILD_FILES)
ARTIFACTS = [*LIBRARIES, *BUILD_FILES]
