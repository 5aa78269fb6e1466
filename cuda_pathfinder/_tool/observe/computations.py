"""Asks a framework for its GPU, or has it compute there. This runs in a child, which may be 3.8.

Each computation works with small whole numbers, which every floating-point type holds exactly, and
raises an exception where the result is wrong or the work would fall back to the CPU.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from .loading import load_left_out

MATRIX, PRODUCT = [[1.0, 2.0], [3.0, 4.0]], [[7.0, 10.0], [15.0, 22.0]]
VECTOR, SQUARES = [1.0, 2.0, 3.0, 4.0], [1.0, 4.0, 9.0, 16.0]
# Left alone, JAX and TensorFlow take most of the GPU's memory.
FRUGAL = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
CACHES = "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR"
# Triton reads a kernel's source from its file.
TRITON_KERNEL = """\
import triton
import triton.language as tl

@triton.jit
def square(pointer):
    at = pointer + tl.arange(0, 4)
    tl.store(at, tl.load(at) * tl.load(at))
"""
# y = MatMul(x, x) for a 2 by 2 float matrix, in ONNX's IR version 7 with operator set 13.
ONNX_MODEL = (
    b"\x08\x07:@\n\x11\n\x01x\n\x01x\x12\x01y\x22\x06MatMul\x12\x01g"
    b"Z\x13\n\x01x\x12\x0e\n\x0c\x08\x01\x12\x08\n\x02\x08\x02\n\x02\x08\x02"
    b"b\x13\n\x01y\x12\x0e\n\x0c\x08\x01\x12\x08\n\x02\x08\x02\n\x02\x08\x02B\x02\x10\x0d"
)
ONNX_PROVIDER = "CUDAExecutionProvider"


def compute(module: str, scratch: str) -> None:
    """Run a framework's computation, with its caches in a directory."""
    os.environ.update(FRUGAL)
    os.environ.update(dict.fromkeys(CACHES, scratch))
    COMPUTATIONS[module](scratch)


def ask_for_gpu(module: str) -> dict[str, str]:
    """Ask an imported framework whether it sees a GPU. If not, raise or return an `error`."""
    os.environ.update(FRUGAL)
    name, question = QUESTIONS[module]
    return {} if question(import_module(name)) else {"error": "it lists no device"}


def _ask_torch(torch: Any) -> bool:
    torch.cuda.init()  # which tells why it fails, unlike is_available
    torch.backends.cudnn.version()  # which refuses an old cuDNN
    return True


def _expect(result: object, expected: object) -> None:
    if result != expected:
        raise ValueError(f"the GPU gave {result}, not {expected}")


def _compute_with_torch(scratch: str) -> None:
    torch = import_module("torch")
    matrix = torch.tensor(MATRIX, device="cuda")
    _expect((matrix @ matrix).tolist(), PRODUCT)
    torch.backends.cudnn.version()  # which refuses an old cuDNN, as a recurrent layer would
    image, weights = torch.ones(1, 8, 8, 8, device="cuda"), torch.ones(8, 8, 3, 3, device="cuda")
    _expect(round(torch.nn.functional.conv2d(image, weights).mean().item()), 8 * 3 * 3)


def _compute_with_jax(scratch: str) -> None:
    jax = import_module("jax")
    jax.devices("cuda")  # its error tells why the plugin did not start
    matrix = jax.numpy.array(MATRIX)
    if jax.default_backend() not in ("gpu", "cuda"):
        raise RuntimeError("JAX computes on the CPU")
    _expect((matrix @ matrix).tolist(), PRODUCT)


def _compute_with_tensorflow(scratch: str) -> None:
    tensorflow = import_module("tensorflow")
    if not tensorflow.config.list_physical_devices("GPU"):
        raise RuntimeError("TensorFlow sees no GPU, and computes on the CPU")
    tensorflow.config.set_soft_device_placement(False)
    with tensorflow.device("/GPU:0"):
        matrix = tensorflow.constant(MATRIX)
        _expect(tensorflow.matmul(matrix, matrix).numpy().tolist(), PRODUCT)


def _compute_with_cupy(scratch: str) -> None:
    vector = import_module("cupy").array(VECTOR)
    _expect((vector * vector).tolist(), SQUARES)  # a kernel that nvrtc compiles


def _compute_with_numba(scratch: str) -> None:
    cuda = import_module("numba.cuda")
    if import_module("numba").config.ENABLE_CUDASIM:
        raise RuntimeError("NUMBA_ENABLE_CUDASIM has it compute on the CPU")

    def square(vector: Any) -> None:
        for index in range(4):
            vector[index] *= vector[index]

    vector = cuda.to_device(import_module("numpy").array(VECTOR))
    cuda.jit(square)[1, 1](vector)
    _expect(vector.copy_to_host().tolist(), SQUARES)


def _compute_with_onnxruntime(scratch: str) -> None:
    session = _open_session({})
    if ONNX_PROVIDER not in session.get_providers():
        raise RuntimeError("onnxruntime has no CUDA provider that starts, and computes on the CPU")
    session.disable_fallback()
    matrix = import_module("numpy").array(MATRIX, "float32")
    _expect(session.run(None, {"x": matrix})[0].tolist(), PRODUCT)


def _open_session(options: dict[str, str]) -> Any:
    runtime = import_module("onnxruntime")
    return runtime.InferenceSession(ONNX_MODEL, providers=[(ONNX_PROVIDER, options)])


def open_onnx_provider(path: str) -> dict[str, Any]:
    """Have onnxruntime load its CUDA provider, and return the result as `load_left_out` does.

    The provider refuses the unknown option before it touches the GPU.
    """
    with suppress(Exception):
        _open_session({"only_load": "1"})
    return load_left_out([(path, "")])


def _compute_with_triton(scratch: str) -> None:
    vector = import_module("torch").tensor(VECTOR, device="cuda")
    with open(os.path.join(scratch, "trial_kernel.py"), "w") as file:
        file.write(TRITON_KERNEL)
    # An import would look in the user's directory, for which the scratch directory stands in.
    names: dict[str, Any] = {"__name__": __name__}
    exec(compile(TRITON_KERNEL, file.name, "exec", dont_inherit=True), names)
    names["square"][(1,)](vector)
    _expect(vector.tolist(), SQUARES)


# By the module of each framework's row.
COMPUTATIONS: dict[str, Callable[[str], None]] = {
    "torch": _compute_with_torch,
    "jax": _compute_with_jax,
    "tensorflow": _compute_with_tensorflow,
    "cupy": _compute_with_cupy,
    "numba_cuda": _compute_with_numba,
    "onnxruntime": _compute_with_onnxruntime,
    "triton": _compute_with_triton,
}
# By the name of each framework: the module to ask, and the call that is true where it sees a GPU.
QUESTIONS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "torch": ("torch", _ask_torch),
    "jax": ("jax", lambda jax: jax.devices("cuda")),
    "tensorflow": ("tensorflow", lambda tensorflow: tensorflow.config.list_physical_devices("GPU")),
    "cupy": ("cupy", lambda cupy: cupy.cuda.runtime.getDeviceCount()),
    "numba_cuda": ("numba.cuda", lambda cuda: len(cuda.gpus)),
    "ctranslate2": ("ctranslate2", lambda ctranslate2: ctranslate2.get_cuda_device_count()),
    "drjit": ("drjit", lambda drjit: drjit.has_backend(drjit.JitBackend.CUDA)),
    "nvmath": ("cuda.bindings.runtime", lambda runtime: runtime.cudaGetDeviceCount()[1]),
    "tinygrad": ("tinygrad", lambda tinygrad: tinygrad.Device["CUDA"]),
}
