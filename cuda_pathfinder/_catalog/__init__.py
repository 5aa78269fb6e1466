"""Every component, and the packages that ship it. tools/check_catalog.py compares the rows with real wheels."""

from __future__ import annotations

KINDS = ("library", "headers", "binary", "static", "bitcode")
ALIASES = {"driver": "cuda", "libdevice": "device"}
MAJORS = (11, 12, 13)


class Package:
    """One product, as pip, conda and NVIDIA's installer ship it."""

    def __init__(
        self,
        pip: str,
        conda: str,
        wheel: str = "",
        *,
        toolkit: bool = True,
        numbered_like_cuda: bool = False,
        variable: str = "",
        pip_before_13: str | None = None,
        pip_since: tuple[int, ...] = (),
    ) -> None:
        self.pip = pip  # without the -cuNN suffix
        self.pip_before_13 = pip if pip_before_13 is None else pip_before_13  # "" for no such wheel
        self.conda = conda  # the first is the one to install; version.json uses these names too
        self.wheel = wheel  # its directories in site-packages, besides the shared nvidia/cuNN
        self.toolkit = toolkit
        self.numbered_like_cuda = numbered_like_cuda  # version 13.5.79 belongs to CUDA 13.5
        self.variable = variable
        self.pip_since = pip_since  # the first release whose wheel has these files

    def pip_name(self, major: int) -> str:
        """The name to install, or "". Toolkit wheels lost their suffix in CUDA 13."""
        name = self.pip if major >= 13 else self.pip_before_13
        unsuffixed = (self.toolkit and major >= 13) or self in (CUTLASS, NVPL)
        return f"{name}-cu{major}" if name and not unsuffixed else name


def _core(pip: str, conda: str, wheel: str = "", pip_before_13: str | None = None) -> Package:
    return Package(pip, conda, wheel, numbered_like_cuda=True, pip_before_13=pip_before_13)


def _product(pip: str, conda: str, wheel: str = "", variable: str = "") -> Package:
    return Package(pip, conda, wheel, toolkit=False, variable=variable)


DRIVER = _product("", "")
RUNTIME = _core("nvidia-cuda-runtime", "cuda-cudart", "nvidia/cuda_runtime")
RUNTIME_DEV = _core("nvidia-cuda-runtime", "cuda-cudart-dev cuda-cudart", "nvidia/cuda_runtime")
RUNTIME_STATIC = Package(
    "nvidia-cuda-runtime",
    "cuda-cudart-static cuda-cudart",
    "nvidia/cuda_runtime",
    numbered_like_cuda=True,
    pip_since=(12, 9),
)
NVRTC = _core("nvidia-cuda-nvrtc", "cuda-nvrtc", "nvidia/cuda_nvrtc")
NVJITLINK = _core("nvidia-nvjitlink", "libnvjitlink", "nvidia/nvjitlink")
NVFATBIN = _core("nvidia-nvfatbin", "libnvfatbin", "nvidia/nvfatbin")
NVVM = _core(
    "nvidia-nvvm",
    "cuda-nvvm cuda-nvvm-impl libnvvm cuda-nvcc",
    "nvidia/cuda_nvcc",
    "nvidia-cuda-nvcc",
)
CICC = _core("nvidia-nvvm", "cuda-nvvm cuda-nvvm-tools libnvvm cuda-nvcc", "", "")
PTXAS = _core("nvidia-cuda-nvcc", "cuda-nvcc cuda-nvcc-tools", "nvidia/cuda_nvcc")
NVCC = _core("nvidia-cuda-nvcc", "cuda-nvcc cuda-nvcc-tools", "nvidia/cuda_nvcc", "")
NVDISASM = _core("nvidia-cuda-nvdisasm", "cuda-nvdisasm", "nvidia/cuda_nvcc", "")
CUOBJDUMP = _core("nvidia-cuda-cuobjdump", "cuda-cuobjdump", "nvidia/cuda_nvcc", "")
NVPRUNE = _core("", "cuda-nvprune", "nvidia/cuda_nvcc")
GDB = _core("", "cuda-gdb", "nvidia/cuda_nvcc")
NVPROF = _core("", "cuda-nvprof", "nvidia/cuda_nvcc")
SANITIZER = _core("nvidia-cuda-sanitizer-api", "cuda-sanitizer-api", "nvidia/cuda_sanitizer_api")
CUPTI = _core("nvidia-cuda-cupti", "cuda-cupti", "nvidia/cuda_cupti")
PROFILER = _core("nvidia-cuda-profiler-api", "cuda-profiler-api", "nvidia/cuda_profiler_api")
CUDLA = Package("nvidia-cudla", "libcudla", pip_before_13="")
CCCL = Package("nvidia-cuda-cccl", "cuda-cccl", "nvidia/cuda_cccl")
CUBLAS = Package("nvidia-cublas", "libcublas", "nvidia/cublas")
CUFFT = Package("nvidia-cufft", "libcufft", "nvidia/cufft")
CUFFT_STATIC = Package("", "libcufft-static libcufft")
CUFILE = Package("nvidia-cufile", "libcufile", "nvidia/cufile")
CURAND = Package("nvidia-curand", "libcurand", "nvidia/curand")
CUSOLVER = Package("nvidia-cusolver", "libcusolver", "nvidia/cusolver")
CUSPARSE = Package("nvidia-cusparse", "libcusparse", "nvidia/cusparse")
NPP = Package("nvidia-npp", "libnpp", "nvidia/npp")
NVJPEG = Package("nvidia-nvjpeg", "libnvjpeg", "nvidia/nvjpeg")
CUDNN = _product("nvidia-cudnn", "cudnn libcudnn", "nvidia/cudnn", "CUDNN_PATH")
NCCL = _product("nvidia-nccl", "nccl", "nvidia/nccl", "NCCL_HOME")
NVSHMEM = _product("nvidia-nvshmem", "libnvshmem3", "nvidia/nvshmem")
CUBLASMP = _product("nvidia-cublasmp", "libcublasmp", "nvidia/cublasmp/cu*")
CUFFTMP = _product("nvidia-cufftmp", "libcufftmp", "nvidia/cufftmp/cu*")
CUSOLVERMP = _product("nvidia-cusolvermp", "libcusolvermp0")
CUSPARSELT = _product("nvidia-cusparselt", "cusparselt", "nvidia/cusparselt")
CUDSS = _product("nvidia-cudss", "libcudss")
MATHDX = _product("nvidia-libmathdx", "libmathdx")
CUTENSOR = _product("cutensor", "cutensor", "cutensor")
CUDENSITYMAT = _product("cudensitymat", "cudensitymat", "cuquantum")
CUPAULIPROP = _product("cupauliprop", "cupauliprop", "cuquantum")
CUSTABILIZER = _product("custabilizer", "custabilizer", "cuquantum")
CUSTATEVEC = _product("custatevec", "custatevec", "cuquantum")
CUTENSORNET = _product("cutensornet", "cutensornet", "cuquantum")
CUTLASS = _product("nvidia-cutlass", "cutlass", "cutlass_library/source")
NVPL = _product("nvpl-fft", "libnvpl-fft0", "nvpl")
NSIGHT_COMPUTE = _product("", "nsight-compute", "nvidia/nsight_compute")
NSIGHT_SYSTEMS = _product("", "", "nvidia/nsight_systems")


class Artifact:
    """One thing that can be asked for."""

    def __init__(
        self,
        kind: str,
        name: str,
        package: Package,
        file: str = "",
        *,
        abi: str = "",
        dll: str = "",
        needs: str = "",
        follows: str = "",
        inside: str = "",
        feeds_linker: bool = False,
        linux_only: bool = False,
    ) -> None:
        self.kind = kind
        self.name = name
        self.package = package
        self.file = file or name  # whole for headers and bitcode, else without prefix and extension
        self.abi = tuple(
            abi.split()
        )  # what follows ".so." in the soname: for each of MAJORS, or one for all
        self.dll = dll or self.file
        self.needs = tuple(needs.split())  # libraries that it links to or opens
        self.follows = follows  # the library whose install it should come from
        self.inside = inside  # the part of a toolkit that holds it: a key of PARTS
        self.feeds_linker = feeds_linker or "nvJitLink" in needs
        self.linux_only = linux_only
        self.of_driver = package is DRIVER

    @property
    def sonames(self) -> list[str]:
        """The names that Linux programs link to, newest first."""
        names = [f"lib{self.file}.so.{abi}" for abi in reversed(self.abi) if abi != "-"]
        return list(dict.fromkeys(names)) or [f"lib{self.file}.so"]

    def file_names(self, windows: bool) -> list[str]:
        """The names to ask a directory for."""
        if self.kind == "static":
            return [f"{self.file}.lib" if windows else f"lib{self.file}.a"]
        if self.kind == "library" and windows:  # where NVIDIA has three ways to add a version
            numbers = [abi.partition(".")[0] for abi in reversed(self.abi) if abi != "-"]
            endings = [ending for n in numbers for ending in (f"64_{n}", f"64_{n}0_0", f"_{n}0_0")]
            return [f"{self.dll}{ending}.dll" for ending in dict.fromkeys([*endings, ""])]
        if self.kind == "binary" and windows:
            return [f"{self.file}.exe", f"{self.file}.bat"]
        return self.sonames if self.kind == "library" else [self.file]


LIBRARY, HEADERS, BINARY, STATIC, BITCODE = KINDS
_NPP_PARTS = (
    "nppial",
    "nppicc",
    "nppidei",
    "nppif",
    "nppig",
    "nppim",
    "nppist",
    "nppisu",
    "nppitc",
    "npps",
)

# fmt: off
ARTIFACTS = (
    Artifact(LIBRARY, "cuda", DRIVER, abi="1", dll="nvcuda"),
    Artifact(LIBRARY, "nvml", DRIVER, "nvidia-ml", abi="1", dll="nvml"),
    Artifact(LIBRARY, "ptxjitcompiler", DRIVER, "nvidia-ptxjitcompiler", abi="1", dll="nvptxJitCompiler"),
    Artifact(LIBRARY, "nvcudla", DRIVER, linux_only=True),
    Artifact(LIBRARY, "cudart", RUNTIME, abi="11.0 12 13"),
    Artifact(LIBRARY, "nvrtc", NVRTC, abi="11.2 12 13", feeds_linker=True),
    Artifact(LIBRARY, "nvrtc-builtins", NVRTC, abi="11.8 12.9 13.5", follows="nvrtc"),
    Artifact(LIBRARY, "nvvm", NVVM, abi="4", inside="nvvm", feeds_linker=True),
    Artifact(LIBRARY, "nvJitLink", NVJITLINK, abi="- 12 13"),
    Artifact(LIBRARY, "nvfatbin", NVFATBIN, abi="- 12 13"),
    Artifact(LIBRARY, "cupti", CUPTI, abi="11.8 12 13", inside="cupti"),
    Artifact(LIBRARY, "cudla", CUDLA, abi="1"),
    Artifact(LIBRARY, "cublas", CUBLAS, abi="11 12 13", needs="cublasLt"),
    Artifact(LIBRARY, "cublasLt", CUBLAS, abi="11 12 13", follows="cublas"),
    Artifact(LIBRARY, "nvblas", CUBLAS, abi="11 12 13", needs="cublas"),
    Artifact(LIBRARY, "cufft", CUFFT, abi="10 11 12"),
    Artifact(LIBRARY, "cufftw", CUFFT, abi="10 11 12", needs="cufft"),
    Artifact(LIBRARY, "cufile", CUFILE, abi="0", linux_only=True),
    Artifact(LIBRARY, "curand", CURAND, abi="10"),
    Artifact(LIBRARY, "cusparse", CUSPARSE, abi="11 12 12", needs="nvJitLink"),
    Artifact(LIBRARY, "cusolver", CUSOLVER, abi="11 11 12", needs="nvJitLink cusparse cublasLt cublas"),
    Artifact(LIBRARY, "cusolverMg", CUSOLVER, abi="11 11 12", needs="nvJitLink cusparse cublasLt cublas"),
    Artifact(LIBRARY, "nppc", NPP, abi="11 12 13"),
    *(Artifact(LIBRARY, part, NPP, abi="11 12 13", needs="nppc") for part in _NPP_PARTS),
    Artifact(LIBRARY, "nvjpeg", NVJPEG, abi="11 12 13"),
    Artifact(LIBRARY, "cudnn", CUDNN, abi="9", needs="cublasLt nvrtc"),
    Artifact(LIBRARY, "nccl", NCCL, abi="2", inside="build", linux_only=True),
    Artifact(LIBRARY, "nvshmem_host", NVSHMEM, abi="3", linux_only=True),
    Artifact(LIBRARY, "cublasmp", CUBLASMP, abi="0", needs="cuda cublasLt cublas nccl", linux_only=True),
    Artifact(LIBRARY, "cufftMp", CUFFTMP, abi="- 11 12", needs="nvshmem_host", linux_only=True),
    Artifact(LIBRARY, "cusolverMp", CUSOLVERMP, abi="0", linux_only=True,
             needs="cuda cudart cublasLt cublas cusolver nccl cublasmp"),
    Artifact(LIBRARY, "cusparseLt", CUSPARSELT, abi="0"),
    Artifact(LIBRARY, "cudss", CUDSS, abi="0 1", needs="cublas nvrtc"),
    Artifact(LIBRARY, "mathdx", MATHDX, abi="0", needs="nvrtc"),
    Artifact(LIBRARY, "cutensor", CUTENSOR, abi="2", needs="cublasLt"),
    Artifact(LIBRARY, "cutensorMg", CUTENSOR, abi="2", needs="cutensor"),
    Artifact(LIBRARY, "cutensorMp", CUTENSOR, abi="2", needs="cudart cutensor nccl", linux_only=True),
    Artifact(LIBRARY, "cudensitymat", CUDENSITYMAT, abi="0", linux_only=True,
             needs="nvJitLink cublasLt cublas curand cusparse cusolver cutensor cutensornet"),
    Artifact(LIBRARY, "cupauliprop", CUPAULIPROP, abi="0", linux_only=True),
    Artifact(LIBRARY, "custabilizer", CUSTABILIZER, abi="0", linux_only=True),
    Artifact(LIBRARY, "custatevec", CUSTATEVEC, abi="1", needs="cublasLt cublas", linux_only=True),
    Artifact(LIBRARY, "cutensornet", CUTENSORNET, abi="2", needs="cublas cusolver cutensor", linux_only=True),
    Artifact(LIBRARY, "nvpl_fftw", NVPL, abi="0", linux_only=True),

    Artifact(HEADERS, "cuda", RUNTIME_DEV, "cuda.h", follows="nvrtc"),
    Artifact(HEADERS, "cudart", RUNTIME_DEV, "cuda_runtime.h", follows="nvrtc"),
    Artifact(HEADERS, "cccl", CCCL, "cuda/std/version", follows="nvrtc", inside="cccl"),
    Artifact(HEADERS, "nvrtc", NVRTC, "nvrtc.h", follows="nvrtc"),
    Artifact(HEADERS, "nvvm", NVVM, "nvvm.h", follows="nvvm", inside="nvvm"),
    Artifact(HEADERS, "nvjitlink", NVJITLINK, "nvJitLink.h", follows="nvJitLink"),
    Artifact(HEADERS, "nvfatbin", NVFATBIN, "nvFatbin.h", follows="nvfatbin"),
    Artifact(HEADERS, "nvcc", PTXAS, "fatbinary_section.h"),
    Artifact(HEADERS, "profiler", PROFILER, "cuda_profiler_api.h"),
    Artifact(HEADERS, "cudla", CUDLA, "cudla.h", follows="cudla", linux_only=True),
    Artifact(HEADERS, "cublas", CUBLAS, "cublas.h", follows="cublas"),
    Artifact(HEADERS, "cufft", CUFFT, "cufft.h", follows="cufft"),
    Artifact(HEADERS, "cufile", CUFILE, "cufile.h", follows="cufile", linux_only=True),
    Artifact(HEADERS, "curand", CURAND, "curand.h", follows="curand"),
    Artifact(HEADERS, "cusparse", CUSPARSE, "cusparse.h", follows="cusparse"),
    Artifact(HEADERS, "cusolver", CUSOLVER, "cusolverDn.h", follows="cusolver"),
    Artifact(HEADERS, "npp", NPP, "npp.h", follows="nppc"),
    Artifact(HEADERS, "nvjpeg", NVJPEG, "nvjpeg.h", follows="nvjpeg"),
    Artifact(HEADERS, "cudnn", CUDNN, "cudnn.h", follows="cudnn"),
    Artifact(HEADERS, "nccl", NCCL, "nccl.h", follows="nccl", inside="build", linux_only=True),
    Artifact(HEADERS, "nvshmem", NVSHMEM, "nvshmem.h", follows="nvshmem_host", linux_only=True),
    Artifact(HEADERS, "cusolverMp", CUSOLVERMP, "cusolverMp.h", follows="cusolverMp", linux_only=True),
    Artifact(HEADERS, "cusparseLt", CUSPARSELT, "cusparseLt.h", follows="cusparseLt"),
    Artifact(HEADERS, "mathdx", MATHDX, "libmathdx.h", follows="mathdx"),
    Artifact(HEADERS, "cutensor", CUTENSOR, "cutensor.h", follows="cutensor"),
    *(Artifact(HEADERS, package.pip, package, f"{package.pip}.h", follows=package.pip, linux_only=True)
      for package in (CUDENSITYMAT, CUPAULIPROP, CUSTABILIZER, CUSTATEVEC, CUTENSORNET)),
    Artifact(HEADERS, "cutlass", CUTLASS, "cutlass/cutlass.h"),
    Artifact(HEADERS, "cute", CUTLASS, "cute/tensor.hpp"),

    Artifact(BINARY, "nvidia-smi", DRIVER),
    *(Artifact(BINARY, name, NVCC) for name in ("nvcc", "fatbinary", "bin2c", "nvlink")),
    Artifact(BINARY, "ptxas", PTXAS),
    Artifact(BINARY, "cicc", CICC, inside="nvvm"),
    Artifact(BINARY, "nvdisasm", NVDISASM),
    Artifact(BINARY, "cuobjdump", CUOBJDUMP),
    Artifact(BINARY, "nvprune", NVPRUNE),
    Artifact(BINARY, "cuda-gdb", GDB, linux_only=True),
    Artifact(BINARY, "cuda-gdbserver", GDB, linux_only=True),
    Artifact(BINARY, "compute-sanitizer", SANITIZER, inside="sanitizer"),
    Artifact(BINARY, "nvprof", NVPROF),
    *(Artifact(BINARY, name, NSIGHT_SYSTEMS) for name in ("nsys", "nsight-sys")),
    *(Artifact(BINARY, name, NSIGHT_COMPUTE) for name in ("ncu", "nsight-compute")),

    Artifact(STATIC, "cudadevrt", RUNTIME_STATIC, follows="nvvm", feeds_linker=True),
    Artifact(STATIC, "cudart_static", RUNTIME_STATIC, follows="cudart"),
    Artifact(STATIC, "cufft_static", CUFFT_STATIC, follows="cufft", linux_only=True),

    Artifact(BITCODE, "device", NVVM, "libdevice.10.bc", follows="nvvm", inside="nvvm"),
    Artifact(BITCODE, "nccl_device", NCCL, "libnccl_device.bc", follows="nccl", linux_only=True),
    Artifact(BITCODE, "nvshmem_device", NVSHMEM, "libnvshmem_device.bc", follows="nvshmem_host", linux_only=True),
)
# fmt: on


def key_of(name: object, kind: str) -> str:
    key = str(name).lower().replace("-", "_")
    return f"{kind} {ALIASES.get(key, key)}"


BY_NAME = {f"{row.kind} {row.name.lower()}".replace("-", "_"): row for row in ARTIFACTS}
_BY_SO = {f"lib{row.file}": row for row in ARTIFACTS if row.kind == "library"}
_BY_DLL = {row.dll.lower(): row for row in _BY_SO.values()}
_BY_WHEEL = {row.package.pip: row.package for row in ARTIFACTS}


def lookup(name: object, kind: str = "library") -> Artifact:
    """The row for a name in any letter case."""
    row = BY_NAME.get(key_of(name, kind))
    if row is None:
        from .spelling import unknown

        raise unknown(name, kind)
    return row


def library_of(filename: str, windows: bool) -> Artifact | None:
    """The library that has this file name in any release, past or future."""
    if windows:
        stem, _, extension = filename.lower().rpartition(".")
        return _BY_DLL.get(stem.rstrip("0123456789_.")) if extension == "dll" else None
    stem, so, version = filename.partition(".so")
    return _BY_SO.get(stem) if so and not version.strip("0123456789.") else None


def major_of_wheel(name: str, version: str) -> int | None:
    """The CUDA major of one of the catalogue's wheels. Others, such as nvidia-ml-py, have none."""
    stem, _, suffix = name.rpartition("-cu")
    if suffix.isdecimal() and stem in _BY_WHEEL:
        return int(suffix)
    package = _BY_WHEEL.get(name)
    if package is None or not package.toolkit or version.startswith("0."):  # 0.0.1 is a placeholder
        return None
    # cuFFT 12 and cuRAND 10 are CUDA 13's, the first toolkit whose wheels have no suffix.
    number = version.partition(".")[0]
    return int(number) if package.numbered_like_cuda and number.isdecimal() else 13
