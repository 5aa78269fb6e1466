"""Real machines on which a finder can go wrong. The tests and the benchmark share them.

Each case sets up a host and says where each component must come from: a pattern for its real path.
"""

from . import real
from .host import write
from .real import BINDINGS, CU12, CU130, CU135

COMPONENTS = ("nvrtc", "nvJitLink", "nvvm", "headers", "cccl", "libdevice", "cudadevrt")
WHEELS_12, WHEELS_13 = r"/nvidia/(cuda_\w+|nvjitlink)/", "/nvidia/cu13/"
CASES = {}


def case(title, arch=75, also=(), system=False, harm=None):
    """`harm` says what is wrong with another choice than the expected one, although it compiles."""

    def register(build):
        vars(build).update(title=title, arch=arch, also=also, system=system, harm=harm)
        CASES[build.__name__] = build
        return build

    return register


def everything(pattern, **exceptions):
    return dict.fromkeys(COMPONENTS, pattern) | exceptions


def use_venv(host, *requirements):
    host.python = real.venv(*requirements, real.NVIDIA) / "bin/python"


def system_toolkit(host, *requirements, release="13.0"):
    root = real.toolkit(host.root / f"usr/local/cuda-{release}", *requirements)
    host.ldconfig(root / "lib64")
    return root


@case("CUDA 12 wheels")
def clean_12(host, *more):
    use_venv(host, *CU12.values(), *more)
    return everything(WHEELS_12)


@case("CUDA 13 wheels")
def clean_13(host, *more):
    use_venv(host, *CU135.values(), *more)
    return everything(WHEELS_13)


@case("13.0 wheels with a newer nvJitLink")
def newer_linker(host):
    use_venv(host, *(CU130 | {"nvJitLink": CU135["nvJitLink"]}).values())
    return everything(WHEELS_13)


@case("13.0.88 wheels through CUDA_HOME")
def wheels_as_cuda_home(host):
    use_venv(host)
    host.set(CUDA_HOME=real.target(*CU130.values()) / "nvidia/cu13")
    return everything(WHEELS_13)


@case("CUDA 12, cuda-bindings 12, a stray nvrtc 13")
def stray_nvrtc(host, *more):
    return clean_12(host, *{BINDINGS[12], CU135["nvrtc"], *more})


@case("CUDA 12, cuda-bindings 12, a stray nvvm 13")
def stray_nvvm(host, *more):
    return clean_12(host, *{BINDINGS[12], CU135["nvvm"], *more})


@case("CUDA 12, cuda-bindings 12, a stray runtime 13")
def stray_runtime(host, *more):
    return clean_12(host, *{BINDINGS[12], CU135["cudart"], *more})


@case("both sets, cuda-bindings 12, compute_70", arch=70)
def both_with_bindings_12(host, *more):
    return clean_12(host, *{BINDINGS[12], *CU135.values(), *more})


@case("both sets, cuda-bindings 13")
def both_with_bindings_13(host, *more):
    return clean_13(host, *{BINDINGS[13], *CU12.values(), *more})


@case("CUDA 12, a stray nvrtc 13, no consumer")
def only_one_complete_major(host):
    return clean_12(host, CU135["nvrtc"])


@case("both sets, driver 570", harm="takes CUDA 13, which that driver cannot run")
def driver_too_old_for_13(host):
    host.ldconfig(host.driver("570.86.10", "opt/driver", release=12080).parent)
    return clean_12(host, *CU135.values())


@case("nvrtc 13.5, nvJitLink 13.0, and 13.5 in CUDA_HOME")
def newer_linker_in_cuda_home(host):
    use_venv(host, *(CU135 | {"nvJitLink": CU130["nvJitLink"]}).values())
    host.set(CUDA_HOME=real.toolkit(host.root / "home-cuda", CU135["nvJitLink"]))
    return everything(WHEELS_13, nvJitLink="/home-cuda/")


@case("cuSPARSE 12.5, nvJitLink 12.4 on LD_LIBRARY_PATH", also=["cusparse"])
def cusparse_needs_its_linker(host):
    use_venv(host, *CU12.values(), "nvidia-cusparse-cu12==12.5.10.65", CU135["nvJitLink"])
    host.set(
        LD_LIBRARY_PATH=real.toolkit(host.root / "old", "nvidia-nvjitlink-cu12==12.4.127") / "lib64"
    )
    return everything(WHEELS_12, cusparse="/nvidia/cusparse/")


@case("conda's 12.9, not activated, on a CUDA 13 host", system=True)
def conda_without_activation(host, *more):
    prefix = real.conda("python=3.11", *real.CONDA_12, pip=(real.NVIDIA, *more))
    host.python = prefix / "bin/python"
    system_toolkit(host, *CU130.values())
    return everything(f"/{prefix.name}/")


@case("cuda-bindings 12, CUDA_HOME at 12.9, a CUDA 13 host", harm="mixes CUDA 12 and 13")
def cuda_home_beats_the_loader(host):
    use_venv(host, BINDINGS[12])
    system_toolkit(host, *CU130.values())
    host.set(CUDA_HOME=real.toolkit(host.root / "home-cuda", *CU12.values()))
    return everything("/home-cuda/")


@case("13.5 in a --target directory, on a 13.0 host")
def target_directory(host, *more):
    use_venv(host, *more)
    host.path.append(str(real.target(*CU135.values())))
    system_toolkit(host, *CU130.values())
    return everything(WHEELS_13)


@case("only a system toolkit, no variable")
def only_a_system_toolkit(host):
    use_venv(host)
    system_toolkit(host, *CU130.values())
    return everything("/usr/local/cuda-13.0/")


@case("13.5 wheels, 13.0 on LD_LIBRARY_PATH")
def older_on_the_loader_path(host):
    host.set(LD_LIBRARY_PATH=real.toolkit(host.root / "old", *CU130.values()) / "lib64")
    return clean_13(host)


@case("13.5 wheels, an equal nvrtc on LD_LIBRARY_PATH")
def equal_on_the_loader_path(host):
    host.set(LD_LIBRARY_PATH=real.toolkit(host.root / "mine", CU135["nvrtc"]) / "lib64")
    return clean_13(host) | {"nvrtc": "/mine/"}


@case("13.0 wheels, 13.5 on LD_LIBRARY_PATH")
def newer_on_the_loader_path(host):
    use_venv(host, *CU130.values())
    host.set(LD_LIBRARY_PATH=real.toolkit(host.root / "mine", *CU135.values()) / "lib64")
    return everything("/mine/")


@case("13.0 wheels, 13.5 only in ld.so.cache")
def newer_in_the_cache(host):
    use_venv(host, *CU130.values())
    system_toolkit(host, *CU135.values(), release="13.5")
    return everything(WHEELS_13)


def _damaged_wheel_beside_a_toolkit(host, damage):
    prefix = real.new_venv(host.root / "env", *CU130.values(), real.NVIDIA)
    host.python, site = prefix / "bin/python", real.site_of(prefix)
    host.set(CUDA_HOME=real.toolkit(host.root / "home-cuda", *CU130.values()))
    linker = site / "nvidia/cu13/lib/libnvJitLink.so.13"
    with linker.open("rb") as file:
        write(linker, damage(file))
    return everything(WHEELS_13, nvJitLink="/home-cuda/")


@case("a truncated nvJitLink wheel, a good CUDA_HOME")
def truncated_wheel(host):
    return _damaged_wheel_beside_a_toolkit(host, lambda file: file.read(1 << 22))


@case("an empty nvJitLink file, a good CUDA_HOME")
def empty_file(host):
    return _damaged_wheel_beside_a_toolkit(host, lambda file: b"")
