"""Real frameworks on faulty machines, with a stand-in driver. The benchmark tabulates them too.

Each case sets up a host, and gives a program that succeeds if the framework has got its libraries
and the right driver. With a stand-in, CUDA's runtime then says 36, and with a stub it says 34.
"""

from pathlib import Path

from . import files, real

TORCH_12 = ("torch==2.5.1", "numpy<2")
TORCH_13 = ("torch==2.16.0", "numpy")
ONNXRUNTIME = (*TORCH_13, "onnxruntime-gpu==1.32.0", "ctranslate2==4.9.4", real.EXTRAS[13][3])
TENSORFLOW = ("tensorflow==2.22.0",)
JAX = ("jax==0.10.2", "jax-cuda12-plugin==0.10.2")
CUBLAS_12 = "nvidia-cublas-cu12==12.4.5.8"
# Those of torch 2.5.1, so that nothing more is downloaded, and a cuDNN that is new enough.
LIBRARIES_12 = (
    CUBLAS_12,
    "nvidia-cuda-runtime-cu12==12.4.127",
    "nvidia-cuda-cupti-cu12==12.4.127",
    "nvidia-cufft-cu12==11.2.1.3",
    "nvidia-cusolver-cu12==11.6.1.9",
    "nvidia-cusparse-cu12==12.3.1.170",
    "nvidia-nvjitlink-cu12==12.4.127",
    "nvidia-cudnn-cu12==9.10.2.21",
)

TORCH_WORKS = """
import ctypes, torch
assert torch.backends.cudnn.version()
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
"""
ONNXRUNTIME_WORKS = """
import onnxruntime as ort
model = ort.__path__[0] + "/datasets/sigmoid.onnx"
ort.InferenceSession(model, providers=["CUDAExecutionProvider"])
assert "providers_cuda" in open("/proc/self/maps").read()
"""
# It opens this name at its first product, which takes a real GPU.
CTRANSLATE2_WORKS = """
import ctranslate2, _ctypes
_ctypes.dlopen("libcublas.so.12")
"""
JAX_WORKS = """
from jax._src.lib import cuda_versions as v
assert v.cudnn_get_version() and v.cufft_get_version() and v.cublas_get_version()
assert v.cusparse_get_version() and v.cusolver_get_version() and v.cuda_device_count() == 1
"""
TENSORFLOW_WORKS = """
import tensorflow as tf
assert tf.config.list_physical_devices("GPU")
"""
CASES = {}


def case(title):
    def register(build):
        build.title = title
        CASES[build.__name__] = build
        return build

    return register


def machine(host, requirements, *first):
    """An environment, and a driver on the loader path after the directories in `first`."""
    host.python = real.venv(*requirements, real.NVIDIA) / "bin/python"
    directory, source = host.root / "driver", Path(__file__).with_name("driver.c")
    directory.mkdir(exist_ok=True)
    for name in "libcuda.so.1", "libnvidia-ml.so.1":
        real.call("gcc", "-shared", "-fPIC", f"-Wl,-soname,{name}", source, "-o", directory / name)
    # The tests' root has none of the system's own libraries, which the wheels link to.
    system = host.root / "usr/lib/x86_64-linux-gnu"
    system.mkdir(parents=True, exist_ok=True)
    if not (system / "libz.so.1").is_symlink():
        (system / "libz.so.1").symlink_to(next(Path("/usr").glob("lib*/**/libz.so.1")))
    host.set(LD_LIBRARY_PATH=":".join(map(str, [*first, directory])))


def stub(host):
    return host.write("stubs/libcuda.so.1", files.stub_driver()).parent


@case("torch 2.5.1, with CUDA 12.1's nvJitLink on the loader path")
def torch_with_an_old_linker(host):
    old = real.toolkit(host.root / "old", "nvidia-nvjitlink-cu12==12.1.105")
    machine(host, TORCH_12, old / "lib64")
    return TORCH_WORKS


@case("torch 2.16, with a stub driver on the loader path")
def torch_with_a_stub(host):
    machine(host, ONNXRUNTIME, stub(host))
    return TORCH_WORKS


@case("onnxruntime-gpu 1.32, beside the wheels that it needs")
def onnxruntime_beside_its_wheels(host):
    machine(host, ONNXRUNTIME)
    return ONNXRUNTIME_WORKS


@case("CTranslate2 4.9, with cuBLAS 12 beside torch for CUDA 13")
def ctranslate2_beside_torch_13(host):
    machine(host, ONNXRUNTIME)
    host.path.append(str(real.target(CUBLAS_12)))
    return CTRANSLATE2_WORKS + "import torch\n"


@case("JAX 0.10, with its wheels in another directory of sys.path")
def jax_apart_from_its_wheels(host):
    machine(host, JAX)
    host.path.append(str(real.target(*LIBRARIES_12)))
    return JAX_WORKS


@case("TensorFlow 2.22, with its wheels in another directory, and a stub driver")
def tensorflow_apart_from_its_wheels(host):
    machine(host, TENSORFLOW, stub(host))
    host.path.append(str(real.target(*LIBRARIES_12)))
    return TENSORFLOW_WORKS
