"""The table of the errors that programs print, and of doctor's findings, for `explain`.

A row says what a message usually means and which findings would confirm it. It gives no advice,
since only doctor's plan knows what is safe on a machine.
"""

from __future__ import annotations

from typing import NamedTuple


class Message(NamedTuple):
    """A Message is one kind of error, in all the wordings that programs have for it."""

    meaning: str
    # Globs for the ids of the findings that confirm it. `ID=WORD` also asks for a word in the
    # finding, and `{}` stands for what the pattern has captured. A failed import that has printed
    # the message confirms it too.
    findings: str
    # Regular expressions with " | " between them, for text in lower case and without quotes.
    patterns: str
    code: int = 0  # its number in cuda.h and driver_types.h
    names: str = ""  # its names there
    is_vague: bool = False  # it counts only where the text has no other


FILE = r"\b(lib[\w+-]{1,60}\.so(?:\.\d{1,4}){0,3}|[\w-]{1,60}\.dll)"
NAME = r"\b(?:lib)?(nvvm|nvrtc|nvjitlink|cudnn|cublas|cufft|cusolver|cusparse|nccl)\b(?![.-]\w)"
DRIVER_FILE = r"(?:libcuda\.so|libnvidia-ml\.so|nvcuda\.dll|nvml\.dll)(?:\.1)?"
PATH = r"(?:[^ =]{0,300}[/\\])?"
NO_DRIVER = "driver gpu stub-driver wrong-driver file:cuda load:cuda"
NO_GPU = f"{NO_DRIVER} driver-too-old cpu-build:* needs:* loader-path:* links:* import:*"
OLD_DRIVER = "driver-too-old kernels:*=driver"
PROGRAMS_OWN = "That is a fault of the program, and not of how CUDA is installed."


def _spell_missing(file: str) -> str:
    """Return the patterns for the ways to say that a library could not be loaded."""
    return (
        rf"{file}(?:\.\*\S{{0,20}})?:? "  # torch writes libcublas.so.*[0-9]
        r"(?:cannot open shared object|(?:=> |is |was |lib |library )?not found"
        r"|not located|is missing|cannot be (?:found|loaded)|is in your library path)"
        r" | (?:not|nt|unable to|failed to|failure|error) (?:load|find|locate|open|dlopen)"
        rf"(?:ing)?:? (?:\w{{1,12}}:? ){{0,3}}{PATH}{file}"
        rf" | unable to load any of \{{(?:\S{{1,60}}\.\d\.[\d.]{{1,8}}, ){{0,2}}{file}"
    )


# fmt: off
MESSAGES = (
    # The system's loader
    Message(
        "NVIDIA's driver is not installed, or lies where the loader does not look, or the "
        "container was started without GPUs. No wheel has the driver.",
        "driver file:cuda file:nvml load:cuda needs:*=libcuda.so needs:*=libnvidia-ml",
        _spell_missing(f"({DRIVER_FILE})") + r" | nvml shared library not found"),
    Message(
        "NVIDIA's driver is not installed or not running, or the program got a stub in its place.",
        f"{NO_DRIVER} needs:*=libcuda.so", r"found no nvidia driver"
        r" | cuda driver library cannot be"
        r" | could not find cuda drivers | couldnt communicate with the nvidia driver"
        r" | driver not loaded | cannot find -lcuda\b | nvidia-smi:? (?:command )?not found"),
    Message(
        "Docker cannot give a container GPUs, since the host lacks NVIDIA's Container Toolkit. "
        "That is not examined here.",
        "", r"could not select device driver .{0,12}with capabilities: \[\[.{0,30}gpu"
        r" | unknown or invalid runtime name: nvidia"),
    Message(
        "The system's loader finds no file of that name, or of one that it links to. The library "
        "is not installed, is of another CUDA major, or lies where the program does not look.",
        "*={}", _spell_missing(rf"(?!{DRIVER_FILE})(?:{FILE}|{NAME})")),
    Message(
        "The loader finds no file of CUDA's runtime.", "*=cudart",
        r"cuda runtime library (?:was )?not found"),
    Message(
        "A DLL that the module links to is not where Python looks, which is not on PATH, or is "
        "of another version.",
        "needs:* file:*", r"dll load failed | winerror (?:126|127|193)\b"
        r" | loadlibrary failed with error 126"),
    Message(
        "A library's file is damaged, as by an interrupted install, or is for another machine.",
        "*={} wheel:*",
        rf"{FILE}: (?:file too short|invalid elf header|wrong elf class|cannot read file data)"),
    Message(
        "A library needs a newer nvJitLink than the one that the loader took, which is mostly a "
        "toolkit's on LD_LIBRARY_PATH.",
        "*=nvJitLink", r"symbol:? __nvjitlink\w{1,40} | version libnvjitlink\.so"),
    Message(
        "The NCCL that was loaded is older than the one that the package was built with, or "
        "another wheel has overwritten it.",
        "*=nccl", r"undefined symbol: nccl\w{1,60}"),
    Message(
        "An extension was built for another version of torch than the one that is installed.",
        "torch-build:* requirements:*=torch",
        r"undefined symbol: _z\w{0,5}(?:3c10|2at|5torch|6caffe2)\w{0,40}"
        r" | operator torch\w{1,10}::\w{1,40} does not exist | xformers cant load c\+\+/cuda"
        r" | pytorch and torch\w{1,10} were compiled with different cuda"),
    Message(
        "The package was built for a newer C or C++ library than the one that is loaded. An old "
        "libstdc++ often comes from conda.",
        "*={}", r"version (glibc(?:xx)?_[\d.]{1,10}|cxxabi_[\d.]{1,10}) not found"),
    Message(
        "A library that was loaded is older than the one that its user was built with. Two CUDA "
        "installs are usually mixed.",
        "needs:* split-family wheel:* mixed-majors",
        r"undefined symbol:? _{0,2}(?:cu|nv)(?!jitlink)\w{1,80}"
        r" | version(?! libnvjitlink) lib(?:cu|nv)\w{1,20}\.so\.\d{1,3}\b"),

    # CUDA's own errors
    Message(
        "A call was given an argument that is out of range. That is mostly a fault of the program.",
        "", r"cuda error: invalid argument", 1, "CUDA_ERROR_INVALID_VALUE cudaErrorInvalidValue"),
    Message(
        "The GPU's memory is full, of this program's data or of another's. CUDA itself works.",
        "", r"cuda (?:error:? )?out of memory | cublas_status_alloc_failed",
        2, "CUDA_ERROR_OUT_OF_MEMORY cudaErrorMemoryAllocation"),
    Message(
        "The driver has not been started, or could not be. That also happens in a process that "
        "was forked after CUDA was used.",
        "gpu", r"cuda (?:error:|driver) initialization (?:error|failed)"
        r" | re-initialize cuda in fork",
        3, "CUDA_ERROR_NOT_INITIALIZED cudaErrorInitializationError"),
    Message(
        "The program got a stub, a file that is only for linking, in place of the driver. A "
        "toolkit's `stubs` directory is on the loader's path.",
        "stub-driver file:cuda", r"driver is a stub library | libnvidia-ml\.so in gdk package",
        34, "CUDA_ERROR_STUB_LIBRARY cudaErrorStubLibrary"),
    Message(
        "The driver is older than the CUDA major that the program was built for, or there is no "
        "driver at all.",
        f"{OLD_DRIVER} {NO_DRIVER}",
        r"driver version is insufficient | nvidia driver on your system is too old"
        r" | unsatisfied condition: cuda>=", 35, "cudaErrorInsufficientDriver"),
    Message(
        "The program uses a call that came with a newer driver.",
        f"{OLD_DRIVER} driver-older-than-compiler", r"call is not supported in the installed cuda",
        36, "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER cudaErrorCallRequiresNewerDriver"),
    Message(
        "Another process holds a GPU that is in exclusive mode, or the GPU is in a bad state.",
        "gpu launch", r"devices?(?:\(s\))? (?:are|is/are) busy or unavailable",
        46, "CUDA_ERROR_DEVICE_UNAVAILABLE cudaErrorDevicesUnavailable"),
    Message(
        "The driver sees no GPU. CUDA_VISIBLE_DEVICES hides them, the container or the job was "
        "given none, or the kernel module is not loaded.",
        NO_DRIVER, r"no cuda-capable device | no cuda gpus are available | no devices were found",
        100, "CUDA_ERROR_NO_DEVICE cudaErrorNoDevice"),
    Message(
        "The program or CUDA_VISIBLE_DEVICES names a GPU that the process does not have.",
        "gpu", r"invalid device ordinal", 101, "CUDA_ERROR_INVALID_DEVICE cudaErrorInvalidDevice"),
    Message(
        "The driver cannot read the GPU code. It mostly comes from a newer CUDA than the driver's.",
        "kernels:* launch driver-too-old driver-older-than-compiler", r"kernel image is invalid",
        200, "CUDA_ERROR_INVALID_IMAGE cudaErrorInvalidKernelImage"),
    Message(
        "The package has no code for this GPU. It takes another build of the package.",
        "kernels:* launch", r"no kernel image is available | invalid device function"
        r" | is not compatible with the current pytorch | pytorch no longer supports this gpu",
        209, "CUDA_ERROR_NO_BINARY_FOR_GPU cudaErrorNoKernelImageForDevice"),
    Message(
        "The driver could not compile the program's PTX, which is for a newer GPU or CUDA.",
        "kernels:* launch driver-older-than-compiler", r"ptx jit compilation failed",
        218, "CUDA_ERROR_INVALID_PTX cudaErrorInvalidPtx"),
    Message(
        "The driver's own PTX compiler is missing, as in a container that has only libcuda.",
        "*=ptxjitcompiler launch", r"ptx jit compiler library not found",
        221, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND cudaErrorJitCompilerNotFound"),
    Message(
        "PTX from a newer CUDA release was given to an older driver, linker or ptxas.",
        "driver-older-than-compiler kernels:* linker-too-old compile:nvcc link:*",
        r"ptx was compiled with an unsupported toolchain | unsupported \.version \d",
        222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION cudaErrorUnsupportedPtxVersion"),
    Message(
        "The system refused the driver a call, as a sandbox or a container's profile may.",
        "gpu", r"os call failed or operation not supported",
        304, "CUDA_ERROR_OPERATING_SYSTEM cudaErrorOperatingSystem"),
    Message(
        "A function or kernel was not found by its name. As CUDA starts, that points to a driver "
        "whose files do not belong together.",
        "gpu wrong-driver kernels:*", r"named symbol not found",
        500, "CUDA_ERROR_NOT_FOUND cudaErrorSymbolNotFound"),
    Message(
        f"A kernel used memory that is not its own. {PROGRAMS_OWN}", "",
        r"illegal memory access", 700, "CUDA_ERROR_ILLEGAL_ADDRESS cudaErrorIllegalAddress"),
    Message(
        f"An assertion in a kernel failed, often for an index out of range. {PROGRAMS_OWN}", "",
        r"device-side assert triggered", 710, "CUDA_ERROR_ASSERT cudaErrorAssert"),
    Message(
        "A kernel failed as it ran. That is mostly a fault of the program.", "launch",
        r"unspecified launch failure", 719, "CUDA_ERROR_LAUNCH_FAILED cudaErrorLaunchFailure"),
    Message(
        "The driver or the GPU does not support the call, as a virtual GPU often does not.",
        "gpu launch", r"cuda error: operation not supported",
        801, "CUDA_ERROR_NOT_SUPPORTED cudaErrorNotSupported"),
    Message(
        "A machine with NVSwitch is not ready, mostly because the fabric manager is not running.",
        "gpu=802", r"system not yet initialized",
        802, "CUDA_ERROR_SYSTEM_NOT_READY cudaErrorSystemNotReady"),
    Message(
        "The driver's library and its kernel module are of different versions: the driver was "
        "upgraded without a reboot, or an old `compat` copy comes first.",
        "gpu=803 gpu=804 wrong-driver",
        r"unsupported display driver / cuda driver | driver/library version mismatch"
        r" | does not match dso version",
        803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH cudaErrorSystemDriverMismatch"),
    Message(
        "The driver's library is newer than its kernel module, which only data-centre GPUs allow: "
        "a `compat` copy comes first, or the driver was upgraded without a reboot.",
        "gpu=803 gpu=804 wrong-driver", r"forward compatibility was attempted",
        804, "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE cudaErrorCompatNotSupportedOnDevice"),
    Message(
        "The driver failed and did not say why. As CUDA starts, that is mostly a missing or stuck "
        "nvidia-uvm module, as after a suspend.",
        "gpu", r"(?:cuda|gpu)(?: error)?:? unknown error",
        999, "CUDA_ERROR_UNKNOWN cudaErrorUnknown"),

    # NVIDIA's libraries and compilers
    Message(
        "The cuDNN that was loaded is not the one that the package was built for, or its parts "
        "come from two builds.",
        "*=cudnn", r"cudnn version incompatib | loaded runtime cudnn library"
        r" | cudnn_status_(?:sublibrary_\w{1,20}|version_mismatch|not_initialized)"
        r" | dnn library initialization failed | cannot load symbol cudnn\w{1,40}"),
    Message(
        "NVML does not start, as after an upgrade of the driver without a reboot, or in a "
        "container that has lost its GPUs.",
        f"{NO_DRIVER} *=nvml", r"failed to initialize nvml(?!: driver/) | cant initialize nvml"
        r" | nvmlinit_v2_\(\) internal assert"),
    Message(
        "cuBLAS could not start. The GPU's memory is full, or its files come from two installs.",
        "*=cublas", r"cublas_status_not_initialized"),
    Message(
        "nvJitLink is older than the compiler whose output it was given.",
        "linker-too-old link:* mixed-majors",
        r"nvjitlink_error_\w{1,30} | error_nvvm_compile | may need newer version of nvjitlink"),
    Message(
        "nvrtc cannot find the library of its built-in headers, which lies beside it.",
        "*=nvrtc", r"nvrtc_error_builtin_operation_failure"),
    Message(
        "The compiler does not know this GPU: its CUDA release is too old, or has dropped it.",
        "launch kernels:* *=nvcc", r"unsupported gpu architecture | invalid value for --gpu-arch"
        r" | is not defined for option gpu-name | too old to be supported by the triton"),
    Message(
        "nvcc refuses this version of the host's C++ compiler.", "host-compiler",
        r"unsupported (?:gnu|clang|microsoft visual studio) version"),
    Message(
        "The nvcc that builds the extension is of another CUDA major than torch.",
        "*=nvcc shadowed-variable", r"mismatches the version that was used to compile pytorch"
        r" | does not match the version torch was compiled with [\d.]{1,6}, unable"),
    Message(
        "A build or a compiler finds no CUDA toolkit, or not its headers. NVIDIA's wheels are not "
        "laid out as one, which is what `env` is for.",
        "*=nvcc stale-variable compile:* release",
        r"cuda_home environment variable is not set | nvcc:? (?:command |was )?not found"
        r" | no such file or directory: \S{0,200}nvcc | could not find (?:nvcc|cudatoolkit)"
        r" | no cmake_cuda_compiler | cuda\w{0,20}\.h: no such file"
        r" | open source file cuda\w{0,20}\.h | cannot find -lcu(?:dart|blas|dadevrt)\w{0,10}"),
    Message(
        "The compiler finds no libdevice, the bitcode of CUDA's mathematical functions.",
        "*=libdevice *=nvvm", r"libdevice not found | (?:cant|cannot) find libdevice"),

    # Frameworks
    Message(
        "The package is a build for the CPU, or lacks its CUDA plugin.", "cpu-build:*",
        r"not compiled with (?:cuda|gpu) | compiled without (?:cuda|gpu)"
        r" | cuda-enabled jaxlib is not installed | cudaexecutionprovider is not in available"),
    Message(
        "onnxruntime lacks a CUDA library or cannot see it, and falls back to the CPU.",
        f"*=onnxruntime {NO_DRIVER}", r"failed to create cudaexecutionprovider"
        r" | doesnt come with acceleration providers"),
    Message(
        "TensorFlow lacks a CUDA library or cannot see it, and falls back to the CPU.",
        "*=tensorflow", r"cannot dlopen some gpu libraries"),
    Message(
        "JAX lacks a CUDA library, or has got an older one than it was built with.",
        f"*=jax {NO_DRIVER}", r"unable to initialize backend cuda | outdated cuda installation"
        r" | but jax was built against version | jax plugin configuration error"
        r" | unable to use cuda because of the following"
        r" | unable to load cu\w{1,10}\. is it installed"),
    Message(
        "bitsandbytes has no binary for torch's CUDA release, or cannot load it.",
        "*=bitsandbytes", r"cuda setup failed | bitsandbytes library load error"
        r" | configured cuda binary not found"),
    Message(
        "Triton compiles a small C module as it starts, and lacks a C compiler or Python.h.",
        "*=triton", r"failed to find c compiler | python\.h: no such file"),
    Message(
        "cuda-bindings is older than the release that the package was built with.",
        "feature:*", r"does not export expected c function"),
    Message(
        "The framework has no GPU to use. The driver does not start, the package is a build for "
        "the CPU, or it lacks a library.",
        NO_GPU, r"cuda\.is_available\(\):? (?:is |returns |== )?false | cuda (?:is )?not available"
        r" | failed call to cuinit | unexpected error from cudagetdevicecount | \b0 active driver"
        r" | no (?:gpus?|gpu/tpu|cuda devices?) (?:found|detected) | torch is not able to use gpu"
        r" | cuda\.is_available\(\)\W{1,99}assertionerror",
        is_vague=True),
    Message(
        "A binary was built against another build of a library than the one that was loaded.",
        "needs:*", r"undefined symbol: \w{1,80}", is_vague=True),
    Message(
        "A package's own binary could not be loaded, mostly for lack of a library that it needs.",
        "needs:*", r"(?:failed|unable) to load (?:the )?(?:shared|native) librar(?:y|ies)",
        is_vague=True),
    Message(
        "nvcc failed, and the lines above this one say why.", "*=nvcc host-compiler",
        r"nvcc(?:\.exe)? failed with exit", is_vague=True),
    Message(
        "A call to CUDA or one of its libraries failed. Most such errors are the program's own.",
        f"{NO_GPU} kernels:* split-family",
        r"cuda_error_\w{1,40} | cudaerror[a-z]{1,40} | cuda (?:runtime )?error\b | nccl error"
        r" | cu(?:blas|dnn|sparse|solver)_status_\w{1,40}", is_vague=True),
    Message(
        "TensorFlow prints this as it starts, with or without a GPU. It is harmless.",
        "", r"unable to register cu(?:dnn|fft|blas) factory", is_vague=True),
)

# What each of doctor's findings is about, by the part of its id before the colon.
FINDINGS = {
    "release": "Which CUDA is used, or that there is none.",
    "settings": "A variable of this package is wrong.",
    "file": "A copy of a component is broken.",
    "wheel": "A wheel's files are damaged, or another wheel has overwritten them.",
    "wheels": "The files of NVIDIA's wheels match their RECORD.",
    "mixed-majors": "A component is of another CUDA major than the compiler.",
    "headers-major": "The headers are of another CUDA major than the compiler.",
    "linker-too-old": "nvJitLink is older than something that feeds it.",
    "split-family": "Libraries of one package come from two builds.",
    "stale-variable": "CUDA_HOME, or a variable like it, holds no CUDA.",
    "shadowed-variable": "CUDA_HOME, or a variable like it, holds another CUDA than Python gets.",
    "driver": "The driver's release, or that there is no driver.",
    "driver-too-old": "The driver cannot run the CUDA major in use.",
    "driver-older-than-compiler": "The driver cannot compile the PTX that the compiler writes.",
    "stub-driver": "Programs get a stub, which is only for linking, in place of the driver.",
    "wrong-driver": "Programs get a copy of the driver that does not suit the kernel module.",
    "gpu": "Whether the driver starts and sees a GPU.",
    "kernels": "Whether a package has code that each GPU and the driver can run.",
    "load": "Whether a library loads.",
    "compile": "Whether a compiler compiles a small kernel.",
    "link": "Whether nvJitLink links a compiler's output.",
    "launch": "Whether a small kernel runs on the GPU.",
    "host-toolkit": "An answer for another machine rests on this host's toolkit.",
    "host-compiler": "nvcc refuses the version of the host's C++ compiler.",
    "needs": "A library that a package needs is missing, out of its sight, or the wrong copy.",
    "loader-path": "C code asks for a library that is installed, and out of the loader's sight.",
    "requirements": "A package is built for another CUDA major, or its requirements are not met.",
    "cpu-build": "The machine has a GPU, and the package is a build for the CPU.",
    "torch-build": "A package's binaries are built for another torch than the installed one.",
    "links": "A package's binaries lack a library or a symbol version that is not CUDA's.",
    "opens": "A binary holds the name of a CUDA library that is not installed, and may open it.",
    "binary": "bitsandbytes has no binary for torch's CUDA, or is told to open a wrong one.",
    "build-nvcc": "torch would build extensions with an nvcc that does not suit it or the GPU.",
    "triton-tools": "Triton lacks a C compiler, stdlib.h or Python.h, and cannot launch a kernel.",
    "stale-cache": "ld.so.cache lists a library that is gone, or lacks one that is there.",
    "import": "Whether a package can be imported.",
    "kernels-off": "A package says, as it is imported, that it goes on without its kernels.",
    "noise": "A package prints on stdout as it is imported.",
    "compute": "Whether a framework computes the right result on the GPU.",
    "feature": "A library or binding lacks a feature that its version promises.",
    "restart": "The process that has called doctor() has loaded a wrong copy, and must restart.",
    "mapped": "Which copy of a library an import has loaded.",
    "mapped-twice": "An import has loaded two copies of one library.",
}
# fmt: on
