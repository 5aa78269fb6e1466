"""The table of the errors that programs print.

A row says what an error usually means, what usually fixes it, and which of doctor's findings would
confirm it. A row has no commands, since only doctor's plan knows what is safe on a machine.
"""

from __future__ import annotations

from dataclasses import dataclass

from .child.calls import CANNOT_OPEN


@dataclass(frozen=True, eq=False)
class Message:
    """One kind of error, in all the wordings that programs have for it."""

    meaning: str
    # Globs for the ids of the findings that confirm it. `ID=WORD` also asks for a word in the
    # finding, and `{}` stands for what the pattern has captured. A failed import that has printed
    # the message confirms it too.
    findings: str
    # Regular expressions with " | " between them, for text in lower case and without quotes. Each
    # starts and ends with a whole word, and is fast if it starts with plain letters.
    patterns: str
    code: int = 0  # its number in cuda.h and driver_types.h
    names: str = ""  # its names there
    is_vague: bool = False  # it counts only where the text has no more specific error
    fix: str = ""  # empty where the installation is not at fault
    gives_up: bool = False  # a program that prints it and goes on does so without the GPU


# The lookbehind does what \b would do, and leaves the pattern its fast start.
SHARED_OBJECT = r"(lib(?<!\wlib)[\w+-]{1,60}\.so(?:\.\d{1,4}){0,3})"
DLL = r"\b([\w-]{1,60}\.dll)"
DRIVER_FILES = (
    r"(libcuda\.so(?:\.1)?)", r"(libnvidia-ml\.so(?:\.1)?)", r"(nvcuda\.dll)", r"(nvml\.dll)",
)  # fmt: skip
BARE_NAMES = [
    rf"({name})\b(?![.-]\w)"
    for name in (
        "nvvm", "nvrtc", "nvjitlink", "cudnn", "cublas", "cufft", "cusolver", "cusparse", "nccl",
    )
]  # fmt: skip
DIRECTORY = r"(?:[^ =]{0,300}[/\\])?"
# The ways to say that a library is missing, after its name and before it.
AFTER_THE_NAME = (
    CANNOT_OPEN, "(?:=> |is |was |lib |library |)not found", "not located", "is missing",
    "cannot be found", "cannot be loaded", "is in your library path",
)  # fmt: skip
BEFORE_THE_NAME = (
    "not", "cannot", "cant", "couldnt", "didnt", "unable to", "failed to", "failure", "error",
)  # fmt: skip
DAMAGE = ("file too short", "invalid elf header", "wrong elf class", "cannot read file data")

NO_DRIVER = "driver gpu stub-driver wrong-driver mapped:cuda file:cuda load:cuda"
NO_GPU = f"{NO_DRIVER} driver-too-old cpu-build:* needs:* loader-path:* links:* import:*"
OLD_DRIVER = "driver-too-old kernels:*=driver"
PROGRAMS_OWN = "That is a fault of the program, and not of how CUDA is installed."

GET_DRIVER = "Install NVIDIA's driver and reboot, or start the container with `--gpus all`."
GET_LIBRARY = (
    "Install the library. If it is installed, start the program with `cuda-pathfinder run`."
)
GET_TOOLKIT = "Install the missing part, and set the variables that `cuda-pathfinder env` prints."
DROP_OLD_COPY = "Take the other copy's directory off LD_LIBRARY_PATH, or upgrade the library."
UPGRADE_DRIVER = "Upgrade the driver, or install the package's build for an older CUDA."
REBOOT = "Reboot, and take any `compat` directory off LD_LIBRARY_PATH."
CHECK_DRIVER = "Check that `nvidia-smi` works, and that the package is a build for CUDA."


def _spell_missing(*names: str) -> str:
    """Return the patterns that say that a library with one of some names cannot be loaded."""
    suffix = r"(?:\.\*\S{0,20})?:?"  # torch writes libcublas.so.*[0-9]
    verb = r"(?:load|find|locate|open(?! shared object)|dlopen)(?:ing)?:? (?:\w{1,12}:? ){0,3}"
    any_name = rf"\b(?:lib)??(?:{'|'.join(names)})"
    patterns = [f"{name}{suffix} {words}" for name in names for words in AFTER_THE_NAME]
    patterns += [f"{words} {verb}{DIRECTORY}{any_name}" for words in BEFORE_THE_NAME]
    newer_names = r"(?:\S{1,60}\.\d\.[\d.]{1,8}, ){0,2}"
    return " | ".join([*patterns, rf"unable to load any of \{{{newer_names}{any_name}"])


# fmt: off
MISSING_DRIVER = Message(
    "NVIDIA's driver is not installed, or is in a place where the loader does not look, or the "
    "container was started without GPUs. No wheel has the driver.",
    "driver file:cuda file:nvml load:cuda needs:*=libcuda.so needs:*=libnvidia-ml",
    _spell_missing(*DRIVER_FILES) + r" | nvml shared library not found", fix=GET_DRIVER)
MISSING_LIBRARY = Message(
    "The system's loader finds no file for that library, or for one that it links to. The library "
    "is not installed, is for another CUDA major, or is in a place where the program does not "
    "look.",
    "*={}", _spell_missing(SHARED_OBJECT, DLL, *BARE_NAMES),
    fix=GET_LIBRARY)
# The reader gives this for a name of the catalogue in a line that tells of a failure.
NAMED_COMPONENT = Message(
    "The error names a part of CUDA. It may be missing, or in a place where the program does not "
    "look.",
    "*={}", "", fix=GET_TOOLKIT)
GPU_GIVEN_UP = Message(
    "The framework has no GPU to use. The driver does not start, the package is a build for "
    "the CPU, or it lacks a library.",
    NO_GPU, r"cuda\.is_available\(\):? (?:is |returns |== )?false | cuda (?:is )?not available"
    r" | failed call to cuinit | unexpected error from cudagetdevicecount | cuda initialization:"
    r" | 0(?<!\d0) active drivers? | falling back to (?:the )?cpu"
    r" | no (?:gpus?|gpu/tpu|cuda devices?) (?:found|detected) | torch is not able to use gpu"
    r" | cuda\.is_available\(\)\W{1,99}assertionerror",
    is_vague=True, fix=CHECK_DRIVER, gives_up=True)
UNMET_VERSION = Message(
    "The package was built for a newer C or C++ library than the one that is loaded. An old "
    "libstdc++ often comes from conda.",
    "*={}", r"version (glibc(?:xx)?_[\w.]{1,20}|cxxabi_[\d.]{1,10}) not found",
    fix="Upgrade libstdc++ (conda's `libstdcxx`). For GLIBC, use a newer system.")
DAMAGED_FILE = Message(
    "A library's file is damaged, often by an interrupted install, or is for another processor.",
    "*={} wheel:*", " | ".join(f"{SHARED_OBJECT}: {damage}" for damage in DAMAGE),
    fix="Reinstall the package that the file belongs to.")
OLD_BINDINGS = Message(
    "cuda-bindings is older than the release that the package was built with.",
    "feature:*", r"does not export expected c function (\w{1,80})"
    r" | does not export expected c function", fix="Upgrade cuda-bindings within its major.")

MESSAGES = (
    # The system's loader
    MISSING_DRIVER,
    Message(
        "NVIDIA's driver is not installed or not running, or the program got a stub in its place.",
        f"{NO_DRIVER} needs:*=libcuda.so", r"found no nvidia driver"
        r" | cuda driver library cannot be"
        r" | could not find cuda drivers | couldnt communicate with the nvidia driver"
        r" | driver not loaded | nvidia-smi:? (?:command )?not found", fix=GET_DRIVER),
    Message(
        "The linker finds no libcuda.so. A container mostly has the driver only as libcuda.so.1.",
        "build:* driver", r"cannot find (-lcuda)\b", fix=GET_TOOLKIT),
    Message(
        "Docker cannot give a container GPUs, since the host lacks NVIDIA's Container Toolkit. "
        "doctor cannot check that.",
        "", r"could not select device driver .{0,12}with capabilities: \[\[.{0,30}gpu"
        r" | unknown or invalid runtime name: nvidia",
        fix="Install NVIDIA's Container Toolkit on the host, and restart Docker."),
    MISSING_LIBRARY,
    Message(
        "The loader finds no file for CUDA's runtime library, cudart.", "*=cudart",
        r"cuda runtime library (?:was )?not found", fix=GET_LIBRARY),
    Message(
        "A DLL that the module links to is missing or has the wrong version. Python does not look "
        "for it on PATH.",
        "needs:* file:*", r"dll load failed | winerror (?:126|127|193)\b"
        r" | loadlibrary failed with error 126", fix=GET_LIBRARY),
    DAMAGED_FILE,
    Message(
        "The library asks for an executable stack, which glibc refuses from 2.41 on.",
        "*={}", rf"{SHARED_OBJECT}: cannot enable executable stack"
        r" | cannot enable executable stack",
        fix="Upgrade the package, or run `patchelf --clear-execstack` on the file."),
    Message(
        "A library needs a newer nvJitLink than the one that the loader took. The old copy usually "
        "comes from a toolkit on LD_LIBRARY_PATH.",
        "*=nvJitLink", r"symbol:? __nvjitlink\w{1,40} | version libnvjitlink\.so",
        fix=DROP_OLD_COPY),
    Message(
        "The NCCL that was loaded is older than the one that the package was built with, or "
        "another wheel has overwritten it.",
        "*=nccl", r"undefined symbol: nccl\w{1,60}",
        fix="Remove the NCCL wheel of the other CUDA major, and reinstall the package's own."),
    Message(
        "An extension was built for another version of torch than the one that is installed.",
        "torch-build:* requirements:*=torch",
        r"undefined symbol: _z\w{0,5}(?:3c10|2at|5torch|6caffe2)\w{0,40}"
        r" | operator torch\w{1,10}::\w{1,40} does not exist | xformers cant load c\+\+/cuda"
        r" | pytorch and torch\w{1,10} were compiled with different cuda",
        fix="Install the extension's release for this torch, or build it again."),
    UNMET_VERSION,
    Message(
        "A library that was loaded is older than the one that the program was built with. Usually, "
        "two CUDA installs are mixed.",
        "needs:* split-family wheel:* mixed-majors",
        r"undefined symbol:? _{0,2}(?:cu|nv)(?!jitlink|ml)\w{1,80}"
        r" | version(?! libnvjitlink) lib(?:cu|nv)\w{1,20}\.so\.\d{1,3}\b", fix=DROP_OLD_COPY),

    # CUDA's own errors
    Message(
        "A call was given an argument that is out of range. That is usually a fault of the "
        "program.",
        "", r"cuda error: invalid argument", 1, "CUDA_ERROR_INVALID_VALUE cudaErrorInvalidValue"),
    Message(
        "The GPU's memory is full, with data from this program or another one. CUDA itself works.",
        "", r"cuda (?:error:? )?out of memory | cublas_status_alloc_failed",
        2, "CUDA_ERROR_OUT_OF_MEMORY cudaErrorMemoryAllocation",
        fix="Use smaller batches, or end other processes that `nvidia-smi` lists."),
    Message(
        "The driver has not been started, or could not be. That also happens in a process that "
        "was forked after CUDA was used.",
        "gpu", r"cuda (?:error:|driver) initialization (?:error|failed)"
        r" | re-initialize cuda in fork\w*",
        3, "CUDA_ERROR_NOT_INITIALIZED cudaErrorInitializationError",
        fix="Start worker processes with `spawn`, and not with `fork`."),
    Message(
        "The program got a stub, a file that is only for linking, in place of the driver. A "
        "toolkit's `stubs` directory is on the loader's path.",
        "stub-driver mapped:cuda file:cuda",
        r"driver is a stub library | libnvidia-ml\.so in gdk package",
        34, "CUDA_ERROR_STUB_LIBRARY cudaErrorStubLibrary",
        fix="Take the `stubs` directory off LD_LIBRARY_PATH."),
    Message(
        "The driver is older than the CUDA major that the program was built for, or there is no "
        "driver at all.",
        f"{OLD_DRIVER} {NO_DRIVER}",
        r"driver version is insufficient | nvidia driver on your system is too old"
        r" | unsatisfied condition: cuda>=", 35, "cudaErrorInsufficientDriver", fix=UPGRADE_DRIVER),
    Message(
        "The program uses a call that came with a newer driver.",
        f"{OLD_DRIVER} driver-older-than-compiler",
        r"call is not supported in the installed cuda | undefined symbol: nvml\w{1,80}",
        36, "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER cudaErrorCallRequiresNewerDriver",
        fix=UPGRADE_DRIVER),
    Message(
        "Another process holds a GPU that is in exclusive mode, or the GPU is in a bad state.",
        "gpu launch", r"devices?(?:\(s\))? (?:are|is/are) busy or unavailable",
        46, "CUDA_ERROR_DEVICE_UNAVAILABLE cudaErrorDevicesUnavailable",
        fix="End the process that `nvidia-smi` lists, or use another GPU."),
    Message(
        "The driver sees no GPU. CUDA_VISIBLE_DEVICES hides them, the container or the job was "
        "given none, or the kernel module is not loaded.",
        NO_DRIVER, r"no cuda-capable device | no cuda gpus are available | no devices were found",
        100, "CUDA_ERROR_NO_DEVICE cudaErrorNoDevice",
        fix="Check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` lists a GPU."),
    Message(
        "The program or CUDA_VISIBLE_DEVICES names a GPU that the process does not have.",
        "gpu", r"invalid device ordinal", 101, "CUDA_ERROR_INVALID_DEVICE cudaErrorInvalidDevice",
        fix="Use a GPU's number among the visible ones, which are counted from 0."),
    Message(
        "The driver cannot read the GPU code. The code usually comes from a newer CUDA than the "
        "driver supports.",
        "kernels:* launch driver-too-old driver-older-than-compiler", r"kernel image is invalid",
        200, "CUDA_ERROR_INVALID_IMAGE cudaErrorInvalidKernelImage", fix=UPGRADE_DRIVER),
    Message(
        "The package has no code for this GPU. You need another build of the package.",
        "kernels:* launch", r"no kernel image is available | invalid device function"
        r" | is not compatible with the current pytorch | pytorch no longer supports this gpu",
        209, "CUDA_ERROR_NO_BINARY_FOR_GPU cudaErrorNoKernelImageForDevice",
        fix="Install the package's build for a CUDA release that supports this GPU."),
    Message(
        "The driver could not compile the program's PTX, which is for a newer GPU or CUDA.",
        "kernels:* launch driver-older-than-compiler", r"ptx jit compilation failed",
        218, "CUDA_ERROR_INVALID_PTX cudaErrorInvalidPtx", fix=UPGRADE_DRIVER),
    Message(
        "The driver's own PTX compiler is missing, as in a container that has only libcuda.",
        "*=ptxjitcompiler launch", r"ptx jit compiler library not found",
        221, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND cudaErrorJitCompilerNotFound",
        fix="Give the container all of the driver's libraries, as `--gpus all` does."),
    Message(
        "PTX from a newer CUDA release was given to an older driver, linker or ptxas.",
        "driver-older-than-compiler kernels:* linker-too-old compile:nvcc link:*",
        r"ptx was compiled with an unsupported toolchain | unsupported \.version \d",
        222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION cudaErrorUnsupportedPtxVersion",
        fix="Upgrade that driver, linker or ptxas, or use the compiler of an older CUDA release."),
    Message(
        "A system call of the driver was refused, usually by a sandbox or a container.",
        "gpu", r"os call failed or operation not supported",
        304, "CUDA_ERROR_OPERATING_SYSTEM cudaErrorOperatingSystem",
        fix="Allow the sandbox or the container to use /dev/nvidia*."),
    Message(
        "A function or kernel was not found by its name. If this happens while CUDA starts, the "
        "driver's files probably come from different versions.",
        "gpu wrong-driver kernels:*", r"named symbol not found",
        500, "CUDA_ERROR_NOT_FOUND cudaErrorSymbolNotFound",
        fix="Reinstall the driver, and reboot."),
    Message(
        f"A kernel used memory that is not its own. {PROGRAMS_OWN}", "",
        r"illegal memory access", 700, "CUDA_ERROR_ILLEGAL_ADDRESS cudaErrorIllegalAddress"),
    Message(
        f"An assertion in a kernel failed, often for an index out of range. {PROGRAMS_OWN}", "",
        r"device-side assert triggered", 710, "CUDA_ERROR_ASSERT cudaErrorAssert"),
    Message(
        "A kernel failed as it ran. That is usually a fault of the program.", "launch",
        r"unspecified launch failure", 719, "CUDA_ERROR_LAUNCH_FAILED cudaErrorLaunchFailure"),
    Message(
        "The driver or the GPU does not support the call. This is common on virtual GPUs.",
        "gpu launch", r"cuda error: operation not supported",
        801, "CUDA_ERROR_NOT_SUPPORTED cudaErrorNotSupported"),
    Message(
        "A machine with NVSwitch is not ready, usually because the fabric manager is not running.",
        "gpu=802", r"system not yet initialized",
        802, "CUDA_ERROR_SYSTEM_NOT_READY cudaErrorSystemNotReady",
        fix="Start the fabric manager of the driver's version."),
    Message(
        "The driver's library and its kernel module are of different versions: the driver was "
        "upgraded without a reboot, or an old `compat` copy comes first.",
        "gpu=803 gpu=804 wrong-driver",
        r"unsupported display driver / cuda driver | driver/library version mismatch"
        r" | does not match dso version",
        803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH cudaErrorSystemDriverMismatch", fix=REBOOT),
    Message(
        "The driver's library is newer than its kernel module, which only data-centre GPUs allow: "
        "a `compat` copy comes first, or the driver was upgraded without a reboot.",
        "gpu=803 gpu=804 wrong-driver", r"forward compatibility was attempted",
        804, "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE cudaErrorCompatNotSupportedOnDevice",
        fix=REBOOT),
    Message(
        "The driver failed and did not say why. If this happens while CUDA starts, the nvidia-uvm "
        "module is usually missing, or stuck after a suspend.",
        "gpu", r"cuda(?: error)?:? unknown error | gpu(?: error)?:? unknown error",
        999, "CUDA_ERROR_UNKNOWN cudaErrorUnknown",
        fix="Load the nvidia-uvm module again, or reboot."),

    # NVIDIA's libraries and compilers
    Message(
        "The cuDNN that was loaded is not the one that the package was built for, or its parts "
        "come from two builds.",
        "*=cudnn", r"cudnn version incompatib\w+ | loaded runtime cudnn library"
        r" | cudnn_status_(?:sublibrary_\w{1,20}|version_mismatch|not_initialized)"
        r" | dnn library initialization failed | cannot load symbol cudnn\w{1,40}",
        fix=DROP_OLD_COPY),
    Message(
        "NVML does not start. That happens when the driver was upgraded without a reboot, or when "
        "a container has lost its GPUs.",
        f"{NO_DRIVER} *=nvml", r"failed to initialize nvml(?!: driver/) | cant initialize nvml"
        r" | nvmlinit_v2_\(\) internal assert", fix="Restart the container, or reboot."),
    Message(
        "cuBLAS could not start. The GPU's memory is full, or its files come from two installs.",
        "*=cublas", r"cublas_status_not_initialized",
        fix="Free some of the GPU's memory, or take other toolkits off LD_LIBRARY_PATH."),
    Message(
        "nvJitLink is older than the compiler whose output it was given.",
        "linker-too-old link:* mixed-majors",
        r"nvjitlink_error_\w{1,30} | error_nvvm_compile | may need newer version of nvjitlink",
        fix="Upgrade nvJitLink to the compiler's release."),
    Message(
        "nvrtc cannot find the library of its built-in headers, which should be in the same "
        "directory.",
        "*=nvrtc", r"nvrtc_error_builtin_operation_failure", fix=GET_LIBRARY),
    Message(
        "The compiler does not know this GPU: its CUDA release is too old, or has dropped it.",
        "launch kernels:* *=nvcc", r"unsupported gpu architecture | invalid value for --gpu-arch\w*"
        r" | is not defined for option gpu-name | too old to be supported by the triton",
        fix="Use the compiler of a CUDA release that supports this GPU."),
    Message(
        "nvcc refuses this version of the host's C++ compiler.", "host-compiler",
        r"unsupported (?:gnu|clang|microsoft visual studio) version",
        fix="Install an older C++ compiler, and name it in NVCC_CCBIN."),
    Message(
        "The nvcc that builds the extension is for another CUDA major than torch.",
        "*=nvcc shadowed-variable", r"mismatches the version that was used to compile pytorch"
        r" | does not match the version torch was compiled with [\d.]{1,6}, unable",
        fix="Point CUDA_HOME at a toolkit of torch's CUDA major."),
    Message(
        "A build or a compiler finds no CUDA toolkit, or cannot find its headers. NVIDIA's wheels "
        "are not laid out as a toolkit, but `env` can make one from them.",
        "*=nvcc build:* stale-variable compile:* release",
        r"cuda_home environment variable is not set | nvcc:? (?:command |was )?not found"
        r" | no such file or directory: \S{0,200}nvcc | could not find (?:nvcc|cudatoolkit)"
        r" | no cmake_cuda_compiler | cuda\w{0,20}\.h: no such file"
        r" | open source file cuda\w{0,20}\.h"
        r" | cannot find -l(?!cuda\b|curl|cups)cu\w{1,20}", fix=GET_TOOLKIT),
    Message(
        "The compiler finds no libdevice, the bitcode of CUDA's mathematical functions.",
        "*=libdevice *=nvvm", r"libdevice not found | can(?:no)?t find libdevice", fix=GET_TOOLKIT),

    # Frameworks
    Message(
        f"An operation was given tensors on different devices. {PROGRAMS_OWN}", "",
        r"expected all tensors to be on the same device"),
    Message(
        "The package is a build for the CPU, or lacks its CUDA plugin.", "cpu-build:* hidden:*",
        r"not compiled with (?:cuda|gpu) | compiled without (?:cuda|gpu)"
        r" | built without (?:cuda|gpu)"
        r" | cuda-enabled jaxlib is not installed | cudaexecutionprovider is not in available",
        fix="Install the package's build for CUDA, or its CUDA plugin.", gives_up=True),
    Message(
        "onnxruntime lacks a CUDA library or cannot see it, and falls back to the CPU.",
        f"*=onnxruntime {NO_DRIVER}", r"failed to create cudaexecutionprovider"
        r" | doesnt come with acceleration providers", fix=GET_LIBRARY, gives_up=True),
    Message(
        "TensorFlow lacks a CUDA library or cannot see it, and falls back to the CPU.",
        "*=tensorflow", r"cannot dlopen some gpu libraries", fix=GET_LIBRARY, gives_up=True),
    Message(
        "JAX lacks a CUDA library, or has loaded an older one than it was built with.",
        f"*=jax {NO_DRIVER}", r"unable to initialize backend cuda | outdated cuda installation"
        r" | but jax was built against version | jax plugin configuration error"
        r" | unable to use cuda because of the following"
        r" | unable to load cu\w{1,10}\. is it installed",
        fix="Install JAX's CUDA extra, and take other toolkits off LD_LIBRARY_PATH.",
        gives_up=True),
    Message(
        "bitsandbytes has no binary for torch's CUDA release, or cannot load it.",
        "*=bitsandbytes", r"cuda setup failed | bitsandbytes library load error"
        r" | configured cuda binary not found",
        fix="Upgrade bitsandbytes, and unset BNB_CUDA_VERSION.", gives_up=True),
    Message(
        "Triton compiles a small C module as it starts, and lacks a C compiler or Python.h.",
        "*=triton", r"failed to find c compiler | python\.h: no such file",
        fix="Install a C compiler and Python's headers."),
    OLD_BINDINGS,
    GPU_GIVEN_UP,
    Message(
        "A binary was built against another build of a library than the one that was loaded.",
        "needs:*", r"undefined symbol: \w{1,80}", is_vague=True,
        fix="Reinstall or rebuild the package against the installed library."),
    Message(
        "A package's own binary could not be loaded, usually because a library that it needs is "
        "missing.",
        "needs:*", r"failed to load (?:the )?(?:shared|native) librar(?:y|ies)"
        r" | unable to load (?:the )?(?:shared|native) librar(?:y|ies)",
        is_vague=True, fix=GET_LIBRARY),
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
# fmt: on
