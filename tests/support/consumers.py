"""What real consumers do with no GPU. It prints each CUDA file that they used, as JSON."""

import contextlib
import io
import json
import os
import re

import cupy
from cuda.core import Linker, LinkerOptions, ObjectCode, Program, ProgramOptions
from numba import cuda, float32, types
from numba.cuda.cuda_paths import get_cuda_paths
from numba.cuda.cudadrv import libs


def link(*parts):
    cubin = Linker(*parts, options=LinkerOptions(arch="sm_80", link_time_optimization=True)).link(
        "cubin"
    )
    assert bytes(cubin.code).startswith(b"\x7fELF")
    return bytes(cubin.code)


def with_nvrtc(source):
    options = ProgramOptions(
        arch="sm_80", link_time_optimization=True, relocatable_device_code=True
    )
    return Program(source, "c++", options).compile("ltoir")


def sine(x):
    return cuda.libdevice.sinf(x)


assert b".text.answer" in link(
    with_nvrtc('extern "C" __global__ void answer(int *out) { *out = 42; }')
)

ltoir, returns = cuda.compile(
    sine, (float32,), device=True, abi="c", abi_info={"abi_name": "sine"}, cc=(8, 0), output="ltoir"
)
assert returns == types.float32
caller = with_nvrtc(
    'extern "C" { __device__ float sine(float); __global__ void use(float *x) { *x = sine(*x); } }'
)
assert b".text.use" in link(caller, ObjectCode.from_ltoir(ltoir))

with contextlib.redirect_stdout(io.StringIO()) as config:
    cupy.show_config()

with open("/proc/self/maps") as maps:
    used = {
        name: path
        for path, name in re.findall(r"(/.*/lib(nvrtc|nvJitLink|nvvm)\.so.*)", maps.read())
    }
paths = get_cuda_paths()
used |= {"libdevice": libs.get_libdevice(), "cudadevrt": libs.get_cudalib("cudadevrt", static=True)}
used |= {"headers": paths["include_dir"].info}
used = {name: os.path.realpath(path) for name, path in used.items()}
print(json.dumps({"used": used, "cupy": config.getvalue(), "driver": cuda.is_available()}))
