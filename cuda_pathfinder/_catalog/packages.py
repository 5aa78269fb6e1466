"""The table of NVIDIA's products, and their names in pip, conda and NVIDIA's installer."""

from __future__ import annotations

from .._versions import is_older

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The CUDA majors that the catalogue describes. Newer ones are found too. Older ones can be found,
# but they never decide a process's major, and we never recommend them.
MAJORS = (11, 12, 13)
# The oldest driver branch that runs each, from NVIDIA's CUDA Compatibility guide.
OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
FIRST_WITHOUT_SUFFIX = 13  # the toolkit's wheels ended in -cu11 and -cu12 before


class Package:
    """One of NVIDIA's products, and where each installer puts it."""

    toolkit = True  # it is a part of the CUDA toolkit
    numbered_like_cuda = False  # version 13.5.79 belongs to CUDA 13.5
    standalone = False  # it links to no CUDA library, so it works beside any major
    variable = ""  # a variable that names its install, as CUDA_HOME names a toolkit
    pip_form = "{name}-cu{major}"
    pip_before_13: str | None = None  # its earlier name, or "" if it had no wheel then
    pip_since: tuple[int, ...] = ()  # the first release whose wheel has these files
    directories: tuple[str, ...] = ()  # where its wheel keeps files, if not as a toolkit does
    companions: tuple[Package, ...] = ()  # they must match its release, but it does not pin them

    def __init__(self, pip: str, conda: str, wheel: str = "", **fields: object) -> None:
        self.pip = pip  # without the -cuNN suffix
        # The first of these is the one to install. A toolkit's version.json uses them too.
        self.conda: list[str] = conda.split()
        self.wheel = wheel  # its directory in site-packages, besides the shared nvidia/cuNN
        vars(self).update(fields)

    def pip_name(self, major: int) -> str:
        """Return the name that the wheel has in a CUDA major, or "" if there is no wheel."""
        name = self.pip
        if major < FIRST_WITHOUT_SUFFIX and self.pip_before_13 is not None:
            name = self.pip_before_13
        if not name or (self.toolkit and major >= FIRST_WITHOUT_SUFFIX):
            return name
        return self.pip_form.format(name=name, major=major)

    def wheel_for(self, release: tuple[int, ...]) -> str:
        """Return the name of the wheel for a CUDA release, or "" if that release has no wheel."""
        return "" if is_older(release, self.pip_since) else self.pip_name(release[0])


def _core(
    pip: str, conda: str, wheel: str = "", pip_before_13: str | None = None, **more: Any
) -> Package:
    """Return a part of the toolkit whose version is that of CUDA itself."""
    return Package(pip, conda, wheel, numbered_like_cuda=True, pip_before_13=pip_before_13, **more)


def _product(pip: str, conda: str, wheel: str = "", variable: str = "", **more: Any) -> Package:
    """Return a product that is released apart from the toolkit."""
    return Package(pip, conda, wheel, toolkit=False, variable=variable, **more)


def _standalone(pip: str, conda: str, directories: str, **more: Any) -> Package:
    """Return a product that links to no CUDA library, and has a layout of its own."""
    return _product(pip, conda, directories=tuple(directories.split()), standalone=True, **more)


DRIVER = _product("", "")
RUNTIME = _core("nvidia-cuda-runtime", "cuda-cudart", "nvidia/cuda_runtime")
RUNTIME_DEV = _core("nvidia-cuda-runtime", "cuda-cudart-dev cuda-cudart", "nvidia/cuda_runtime")
RUNTIME_STATIC = _core(
    "nvidia-cuda-runtime",
    "cuda-cudart-static cuda-cudart",
    "nvidia/cuda_runtime",
    pip_since=(12, 9),
)
NVRTC = _core("nvidia-cuda-nvrtc", "cuda-nvrtc", "nvidia/cuda_nvrtc")
NVJITLINK = _core("nvidia-nvjitlink", "libnvjitlink", "nvidia/nvjitlink", pip_since=(12,))
NVFATBIN = _core("nvidia-nvfatbin", "libnvfatbin", "nvidia/nvfatbin", pip_since=(12, 4))
NVVM = _core(
    "nvidia-nvvm",
    "cuda-nvvm-impl cuda-nvvm libnvvm cuda-nvcc",
    "nvidia/cuda_nvcc",
    "nvidia-cuda-nvcc",
)
LIBDEVICE = _core(
    "nvidia-nvvm",
    "cuda-nvvm-tools cuda-nvvm-impl cuda-nvvm libnvvm cuda-nvcc",
    "nvidia/cuda_nvcc",
    "nvidia-cuda-nvcc",
)
CICC = _core("nvidia-nvvm", "cuda-nvvm-tools cuda-nvvm libnvvm cuda-nvcc", "", "")
CRT = _core("nvidia-cuda-crt", "cuda-crt cuda-nvcc", "nvidia/cuda_nvcc", "nvidia-cuda-nvcc")
PTXAS = _core(
    "nvidia-cuda-nvcc", "cuda-nvcc cuda-nvcc-tools", "nvidia/cuda_nvcc", companions=(NVVM, CRT)
)
NVCC = _core(
    "nvidia-cuda-nvcc", "cuda-nvcc cuda-nvcc-tools", "nvidia/cuda_nvcc", "", companions=(NVVM, CRT)
)
TILEIRAS = _core(
    "nvidia-cuda-tileiras", "cuda-tileiras", "", "", pip_since=(13, 1), companions=(NVCC, NVVM, CRT)
)
NVPTXCOMPILER = _core("nvidia-nvptxcompiler", "libnvptxcompiler-dev cuda-nvcc", "", "")
CULIBOS = _core(
    "nvidia-cuda-culibos",
    "",
    "nvidia/cuda_runtime",
    "nvidia-cuda-runtime",
    pip_since=(12, 9),
)
NVDISASM = _core("nvidia-cuda-nvdisasm", "cuda-nvdisasm", "nvidia/cuda_nvcc", "")
CUOBJDUMP = _core("nvidia-cuda-cuobjdump", "cuda-cuobjdump", "nvidia/cuda_nvcc", "")
NVPRUNE = _core("", "cuda-nvprune", "nvidia/cuda_nvcc")
GDB = _core("", "cuda-gdb", "nvidia/cuda_nvcc")
NVPROF = _core("", "cuda-nvprof", "nvidia/cuda_nvcc")
SANITIZER = _core("nvidia-cuda-sanitizer-api", "cuda-sanitizer-api", "nvidia/cuda_sanitizer_api")
CUPTI = _core("nvidia-cuda-cupti", "cuda-cupti", "nvidia/cuda_cupti")
CUPTI_DEV = _core("nvidia-cuda-cupti", "cuda-cupti-dev cuda-cupti", "nvidia/cuda_cupti")
NVTX = _core("nvidia-nvtx", "cuda-nvtx", "nvidia/nvtx", standalone=True)
NVTX_DEV = _core("nvidia-nvtx", "cuda-nvtx-dev cuda-nvtx", "nvidia/nvtx", standalone=True)
NVML_DEV = _core("nvidia-nvml-dev", "cuda-nvml-dev", "nvidia/nvml_dev", standalone=True)
PROFILER = _core("nvidia-cuda-profiler-api", "cuda-profiler-api", "nvidia/cuda_profiler_api")
CUDLA = Package("nvidia-cudla", "libcudla", pip_before_13="")
CCCL = Package("nvidia-cuda-cccl", "cuda-cccl", "nvidia/cuda_cccl")
CUBLAS = Package("nvidia-cublas", "libcublas", "nvidia/cublas")
CUFFT = Package("nvidia-cufft", "libcufft", "nvidia/cufft")
CUFFT_STATIC = Package("", "libcufft-static libcufft")
CUFILE = Package("nvidia-cufile", "libcufile", "nvidia/cufile", pip_since=(12,))
CURAND = Package("nvidia-curand", "libcurand", "nvidia/curand")
CUSOLVER = Package("nvidia-cusolver", "libcusolver", "nvidia/cusolver")
CUSPARSE = Package("nvidia-cusparse", "libcusparse", "nvidia/cusparse")
NPP = Package("nvidia-npp", "libnpp", "nvidia/npp")
NVJPEG = Package("nvidia-nvjpeg", "libnvjpeg", "nvidia/nvjpeg")
CUDNN = _product("nvidia-cudnn", "cudnn libcudnn", "nvidia/cudnn", "CUDNN_PATH")
NCCL = _product("nvidia-nccl", "nccl", "nvidia/nccl", "NCCL_HOME")
NVSHMEM = _product("nvidia-nvshmem", "libnvshmem3", "nvidia/nvshmem")
CUBLASMP = _product("nvidia-cublasmp", "libcublasmp", "nvidia/cublasmp/cu*", pip_since=(12,))
CUFFTMP = _product("nvidia-cufftmp", "libcufftmp", "nvidia/cufftmp/cu*", pip_since=(12,))
CUSOLVERMP = _product("nvidia-cusolvermp", "libcusolvermp0", pip_since=(12,))
CUSPARSELT = _product("nvidia-cusparselt", "cusparselt", "nvidia/cusparselt", pip_since=(12,))
CUDSS = _product("nvidia-cudss", "libcudss", pip_since=(12,))
MATHDX = _product("nvidia-libmathdx", "libmathdx", pip_since=(12,))
MATHDX_HEADERS = _product("nvidia-mathdx", "", "nvidia/mathdx", pip_form="{name}")
CUTENSOR = _product("cutensor", "cutensor", "cutensor")
CUDENSITYMAT = _product("cudensitymat", "cudensitymat", "cuquantum")
CUPAULIPROP = _product("cupauliprop", "cupauliprop", "cuquantum", pip_since=(12,))
CUSTABILIZER = _product("custabilizer", "custabilizer", "cuquantum", pip_since=(12,))
CUSTATEVEC = _product("custatevec", "custatevec", "cuquantum")
CUTENSORNET = _product("cutensornet", "cutensornet", "cuquantum")
CUTLASS = _product("nvidia-cutlass", "cutlass", "cutlass_library/source", pip_form="{name}")
NVPL = _product("nvpl-fft", "libnvpl-fft0", "nvpl", pip_form="{name}")
NVCOMP = _standalone(
    "nvidia-libnvcomp",
    "libnvcomp",
    "nvidia/libnvcomp/lib64 nvidia/libnvcomp/bin nvidia/libnvcomp/include",
    pip_since=(12,),
)
NVIMGCODEC = _standalone("nvidia-nvimgcodec", "", "nvidia/nvimgcodec")
TENSORRT, TENSORRT_LEAN, TENSORRT_DISPATCH = (
    _standalone(name, "", f"{name.replace('-', '_')}_libs", pip_form="{name}-cu{major}-libs")
    for name in ("tensorrt", "tensorrt-lean", "tensorrt-dispatch")
)
NSIGHT_COMPUTE = _product("", "nsight-compute", "nvidia/nsight_compute")
NSIGHT_SYSTEMS = _product("", "", "nvidia/nsight_systems")

PACKAGES = [row for row in list(globals().values()) if isinstance(row, Package)]
_BY_PIP_NAME = {row.pip: row for row in PACKAGES if not row.standalone}


def major_of_wheel(name: str, version: str) -> int | None:
    """Return the CUDA major of one of NVIDIA's wheels, or None if it works with any."""
    stem, _, suffix = name.rpartition("-cu")
    if suffix.isdecimal() and stem in _BY_PIP_NAME:
        return int(suffix)
    package = _BY_PIP_NAME.get(name)
    is_placeholder = version.startswith("0.")
    if package is None or not package.toolkit or is_placeholder:
        return None
    number = version.partition(".")[0]
    if package.numbered_like_cuda and number.isdecimal():
        return int(number)
    return FIRST_WITHOUT_SUFFIX  # cuFFT 12 and cuRAND 10, for example, belong to CUDA 13


def normalise(name: str) -> str:
    """Return a distribution's name as installers compare it."""
    words = name.lower().replace("_", "-").replace(".", "-").split("-")
    return "-".join(filter(None, words))
