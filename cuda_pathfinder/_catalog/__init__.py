"""The catalogue of everything that can be asked for.

The libraries are here. The other kinds are in `build_files`, which a load does not import.
tools/check_catalog.py compares both tables with NVIDIA's wheels.

A new library also needs a call in tools/real_calls.py, and its name in docs/catalogue.md and
tests/test_public_surface.py. The name must start with one of the `PREFIXES` in
integrations/programs/quick_check.py.
"""

from __future__ import annotations

from .._versions import abi_of
from . import packages as p
from .packages import MAJORS, Package

KINDS = LIBRARY, HEADERS, BINARY, STATIC, BITCODE = (
    "library", "headers", "binary", "static", "bitcode"
)  # fmt: skip
ALIASES = {"driver": "cuda", "libdevice": "device", "tensorrt": "nvinfer"}
_VERSION_CHARACTERS = tuple("0123456789_.")


class Artifact:
    """One thing that can be asked for: a library, a set of headers, a program and so on.

    A row of the table names only the fields that differ from the defaults below. It writes a list
    as words with spaces between them.
    """

    former_file = ""  # its file's name in earlier releases
    dll_ending = ""  # for a DLL with an unusual name; {} stands for the ABI number
    parts = ""  # the row of its own helper files, which it opens by name
    follows = ""  # the library whose install it should come from
    inside = ""  # the subdirectory of a toolkit that holds it; see _search/layouts.py
    works_without_gpu = False  # it does its work where there is no driver
    deep_bound = False  # it shares symbol names with another library, and must use its own
    rarely_opened = False  # a part that ordinary work does not touch
    linux_only = False
    registration: dict[str, object] | None = None  # the arguments of `register()`, if that added it

    def __init__(
        self,
        kind: str,
        name: str,
        package: Package,
        file: str = "",
        abi: str = "",
        needs: str = "",
        opens: str = "",
        **fields: str | bool,
    ) -> None:
        self.kind = kind
        self.name = name
        self.package = package
        # The file's name has no prefix and no extension, except for headers and bitcode.
        self.file: str = file or name
        self.dll: str = self.file  # its name on Windows
        self.abi: list[str] = abi.split()  # what follows ".so.", by CUDA major if it differs
        self.needs: list[str] = needs.split()  # the libraries that it links to, in some release
        self.opens: list[str] = opens.split()  # those that it opens by name, and can start without
        self.is_part_of_driver: bool = package is p.DRIVER
        self.feeds_linker: bool = "nvJitLink" in needs  # nvJitLink must be able to read its output
        for field in fields:
            setattr(self, field, fields[field])

    @property
    def files(self) -> tuple[str, ...]:
        """Return every name that the file has had, with the current one first."""
        return (self.file, self.former_file) if self.former_file else (self.file,)

    @property
    def is_public(self) -> bool:
        """Return whether a caller can ask for it. The private parts of a library are not public."""
        return self.name not in PARTS

    @property
    def conda_name(self) -> str:
        """Return the package on conda-forge that holds the artifact, or "" if there is none."""
        name = next(iter(self.package.conda), "")
        if self.kind == HEADERS and name.startswith(("lib", "cuda-nvrtc")):
            return f"{name.rstrip('0123456789')}-dev"  # libnvshmem3's are in libnvshmem-dev
        return name

    @property
    def sonames(self) -> list[str]:
        """Return the names that Linux programs link to, newest first."""
        abis = [abi for abi in reversed(self.abi) if abi != "-"]
        names = [f"lib{file}.so.{abi}" for file in self.files for abi in abis]
        return list(dict.fromkeys(names)) or [f"lib{self.file}.so"]

    def file_names(self, windows: bool) -> list[str]:
        """Return the file names to look for in a directory."""
        if self.kind == LIBRARY:
            return self._dll_names() if windows else self.sonames
        if self.kind == STATIC:
            return [f"{self.file}.lib" if windows else f"lib{self.file}.a"]
        if self.kind == BINARY and windows:
            return [f"{self.file}.exe", f"{self.file}.bat"]
        return [self.file]

    def _dll_names(self) -> list[str]:
        """Return the possible names of the DLL. NVIDIA has three ways to put a version in one."""
        numbers = [abi.partition(".")[0] for abi in reversed(self.abi) if abi != "-"]
        forms = (self.dll_ending,) if self.dll_ending else ("64_{}", "64_{}0_0", "_{}0_0")
        endings = [form.format(number) for number in numbers for form in forms]
        return [f"{self.dll}{ending}.dll" for ending in dict.fromkeys([*endings, ""])]

    def exists_in(self, major: int) -> bool:
        """Return False if the artifact is known to be no part of a CUDA major."""
        return dict(zip(MAJORS, self.abi, strict=False)).get(major) != "-"

    def list_majors_with(self, filename: str) -> list[tuple[int]]:
        """Return the CUDA majors that have a file name, oldest first, or [] if it does not tell."""
        abi = abi_of(filename) if len(self.abi) == len(MAJORS) else ()
        if not abi:
            return []
        if self.abi[-1].startswith(str(MAJORS[-1])):  # it is numbered like CUDA itself
            return [(abi[0],)] if 3 <= abi[0] < 100 else []
        return [(major,) for major, own in zip(MAJORS, self.abi, strict=True) if own == str(abi[0])]

    def read_major_from(self, filename: str) -> int | None:
        """Return the CUDA major that a file name shows, or None.

        For example, libcusparse.so.12 shows none, because it exists in both CUDA 12 and 13.
        """
        majors = self.list_majors_with(filename)
        return majors[0][0] if len(majors) == 1 else None


_NPP = (
    "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps"
)  # fmt: skip

# fmt: off
LIBRARIES = [
    Artifact(LIBRARY, "cuda", p.DRIVER, abi="1", dll="nvcuda"),
    Artifact(LIBRARY, "nvml", p.DRIVER, "nvidia-ml", abi="1", dll="nvml"),
    Artifact(LIBRARY, "ptxjitcompiler", p.DRIVER, "nvidia-ptxjitcompiler", abi="1",
             dll="nvptxJitCompiler"),
    Artifact(LIBRARY, "nvcudla", p.DRIVER, linux_only=True),
    Artifact(LIBRARY, "nvcuvid", p.DRIVER, abi="1"),
    Artifact(LIBRARY, "nvidia-encode", p.DRIVER, abi="1", dll="nvEncodeAPI", dll_ending="64",
             needs="nvcuvid"),
    Artifact(LIBRARY, "nvoptix", p.DRIVER, abi="1"),
    Artifact(LIBRARY, "cudart", p.RUNTIME, abi="11.0 12 13"),
    Artifact(LIBRARY, "nvrtc", p.NVRTC, abi="11.2 12 13", parts="nvrtc-builtins",
             feeds_linker=True, works_without_gpu=True),
    Artifact(LIBRARY, "nvrtc-builtins", p.NVRTC, abi="11.8 12.9 13.5", follows="nvrtc",
             works_without_gpu=True),
    Artifact(LIBRARY, "nvvm", p.NVVM, abi="4", inside="nvvm", feeds_linker=True,
             works_without_gpu=True),
    Artifact(LIBRARY, "nvJitLink", p.NVJITLINK, abi="- 12 13", works_without_gpu=True),
    Artifact(LIBRARY, "nvfatbin", p.NVFATBIN, abi="- 12 13", works_without_gpu=True),
    Artifact(LIBRARY, "cupti", p.CUPTI, abi="11.8 12 13", parts="nvperf_host", inside="cupti"),
    Artifact(LIBRARY, "nvtx", p.NVTX, "nvtx3interop", abi="1", former_file="nvToolsExt",
             works_without_gpu=True, linux_only=True),
    Artifact(LIBRARY, "cudla", p.CUDLA, abi="1"),
    Artifact(LIBRARY, "cublas", p.CUBLAS, abi="11 12 13", needs="cublasLt"),
    Artifact(LIBRARY, "cublasLt", p.CUBLAS, abi="11 12 13", follows="cublas"),
    Artifact(LIBRARY, "nvblas", p.CUBLAS, abi="11 12 13", needs="cublas"),
    Artifact(LIBRARY, "cufft", p.CUFFT, abi="10 11 12", opens="nvJitLink nvrtc"),
    Artifact(LIBRARY, "cufftw", p.CUFFT, abi="10 11 12", needs="cufft"),
    Artifact(LIBRARY, "cufile", p.CUFILE, abi="0", opens="nvml", linux_only=True),
    Artifact(LIBRARY, "curand", p.CURAND, abi="10"),
    Artifact(LIBRARY, "cusparse", p.CUSPARSE, abi="11 12 12", needs="nvJitLink"),
    Artifact(LIBRARY, "cusolver", p.CUSOLVER, abi="11 11 12",
             needs="nvJitLink cusparse cublasLt cublas"),
    Artifact(LIBRARY, "cusolverMg", p.CUSOLVER, abi="11 11 12",
             needs="nvJitLink cusparse cublasLt cublas"),
    Artifact(LIBRARY, "nppc", p.NPP, abi="11 12 13"),
    *(Artifact(LIBRARY, part, p.NPP, abi="11 12 13", needs="nppc") for part in _NPP),
    Artifact(LIBRARY, "nvjpeg", p.NVJPEG, abi="11 12 13"),
    Artifact(LIBRARY, "cudnn", p.CUDNN, abi="9", opens="cublasLt nvrtc", parts="cudnn_*",
             inside="cudnn"),
    Artifact(LIBRARY, "nccl", p.NCCL, abi="2", opens="nvml", inside="build", linux_only=True),
    Artifact(LIBRARY, "nvshmem_host", p.NVSHMEM, abi="3", opens="nvml nccl", linux_only=True),
    Artifact(LIBRARY, "cublasmp", p.CUBLASMP, abi="0",
             needs="cuda cublasLt cublas nccl", linux_only=True),
    Artifact(LIBRARY, "cufftMp", p.CUFFTMP, abi="- 11 12", needs="nvshmem_host",
             deep_bound=True, linux_only=True),
    Artifact(LIBRARY, "cusolverMp", p.CUSOLVERMP, abi="0", linux_only=True,
             needs="cuda cudart cublasLt cublas cusolver nccl cublasmp"),
    Artifact(LIBRARY, "cusparseLt", p.CUSPARSELT, abi="0", opens="nvrtc"),
    Artifact(LIBRARY, "cudss", p.CUDSS, abi="0 1", needs="cublas nvrtc"),
    Artifact(LIBRARY, "mathdx", p.MATHDX, abi="0", needs="nvrtc"),
    Artifact(LIBRARY, "cutensor", p.CUTENSOR, abi="2", needs="cublasLt", opens="nvrtc"),
    Artifact(LIBRARY, "cutensorMg", p.CUTENSOR, abi="2", needs="cutensor"),
    Artifact(LIBRARY, "cutensorMp", p.CUTENSOR, abi="2", needs="cudart cutensor nccl",
             linux_only=True),
    Artifact(LIBRARY, "cudensitymat", p.CUDENSITYMAT, abi="0", linux_only=True,
             needs="nvJitLink cublasLt cublas curand cusparse cusolver cutensor cutensornet"),
    Artifact(LIBRARY, "cupauliprop", p.CUPAULIPROP, abi="0", linux_only=True),
    Artifact(LIBRARY, "custabilizer", p.CUSTABILIZER, abi="0", linux_only=True),
    Artifact(LIBRARY, "custatevec", p.CUSTATEVEC, abi="1", needs="cublasLt cublas",
             linux_only=True),
    Artifact(LIBRARY, "cutensornet", p.CUTENSORNET, abi="2",
             needs="cublas cusolver cutensor", linux_only=True),
    Artifact(LIBRARY, "nvpl_fftw", p.NVPL, abi="0", works_without_gpu=True, linux_only=True),
    Artifact(LIBRARY, "nvcomp", p.NVCOMP, abi="5 6"),
    Artifact(LIBRARY, "nvimgcodec", p.NVIMGCODEC, abi="0", dll_ending="_{}"),
    Artifact(LIBRARY, "nvinfer", p.TENSORRT, abi="10 11", dll_ending="_{}"),
    Artifact(LIBRARY, "nvinfer_plugin", p.TENSORRT, abi="10 11", dll_ending="_{}", needs="nvinfer"),
    Artifact(LIBRARY, "nvonnxparser", p.TENSORRT, abi="10 11", dll_ending="_{}", needs="nvinfer"),
    Artifact(LIBRARY, "nvinfer_lean", p.TENSORRT_LEAN, abi="10 11", dll_ending="_{}"),
    Artifact(LIBRARY, "nvinfer_dispatch", p.TENSORRT_DISPATCH, abi="10 11", dll_ending="_{}"),
]
# fmt: on

# The private parts of libraries. A name with a star covers every part that starts that way, because
# the set of parts changes from one version to the next.
PARTS = {
    "cudnn_*": Artifact(LIBRARY, "cudnn_*", p.CUDNN, "cudnn_", follows="cudnn", inside="cudnn"),
    "nvperf_host": Artifact(
        LIBRARY, "nvperf_host", p.CUPTI, follows="cupti", inside="cupti", rarely_opened=True
    ),
}

_BY_NAME: dict[tuple[str, str], Artifact] = {}
_BY_SO: dict[str, Artifact] = {}
_BY_DLL: dict[str, Artifact] = {}


def index(rows: list[Artifact]) -> None:
    """Add rows to the look-up tables."""
    for row in rows:
        if row.kind == LIBRARY:
            _BY_DLL[row.dll.lower()] = row
            for file in row.files:
                _BY_SO[f"lib{file}"] = row
        # Other threads look a name up without a lock, so it is added last.
        _BY_NAME[row.kind, row.name.lower().replace("-", "_")] = row


def find_row(name: object, kind: str = LIBRARY) -> Artifact | None:
    """Return the row for a name in any letter case, or for an alias, or None."""
    if kind != LIBRARY:
        from . import build_files  # noqa: F401 (importing it indexes its rows)
    key = str(name).lower().replace("-", "_")
    return _BY_NAME.get((str(kind), ALIASES.get(key, key)))


def row(name: str, kind: str = LIBRARY) -> Artifact:
    """Return the row for a name that is written in our own code, and so is known to exist."""
    return find_row(name, kind) or PARTS[name]


def find_library_row(filename: str, windows: bool) -> Artifact | None:
    """Return the library that a file name belongs to, in any past or future release, or None."""
    if windows:
        stem, _, extension = filename.lower().rpartition(".")
        if extension != "dll":
            return None
        name = stem  # a library's own name may end in digits, as its version does
        while name not in _BY_DLL and name.endswith(_VERSION_CHARACTERS):
            name = name[:-1]
        return _BY_DLL.get(name) or _part_of(stem)
    stem, so, version = filename.partition(".so")
    if not (so and stem.startswith("lib")) or version.strip("0123456789."):
        return None
    return _BY_SO.get(stem) or _part_of(stem.removeprefix("lib"))


def _part_of(stem: str) -> Artifact | None:
    """Return the row for a private part, such as cudnn_ops, or None."""
    family = PARTS.get(stem.partition("_")[0] + "_*") if "_" in stem else None
    return family or PARTS.get(stem)


index(LIBRARIES)
DRIVER = row("cuda")
NVRTC = row("nvrtc")
NVVM = row("nvvm")
LINKER = row("nvJitLink")
RUNTIME_HEADERS = Artifact(HEADERS, "cudart", p.RUNTIME_DEV, "cuda_runtime.h", follows="nvrtc")
# The libraries that show that a directory holds an install of CUDA.
LANDMARKS = (NVRTC, LINKER, NVVM, row("cudart"), row("cublas"))
