"""Binaries with GPU code: headers with empty payloads, and the options that make nvcc's own."""

import re
import struct

from cuda_pathfinder._tool.packages.fatbin import Code

from . import files

KERNEL = """
__global__ void answer(int *out) { *out = 42; }
extern "C" int launch() {
    int *out, result = 0;
    if (int error = cudaMalloc(&out, 4)) return error;
    answer<<<1, 1>>>(out);
    if (int error = cudaGetLastError()) return error;
    if (int error = cudaMemcpy(&result, out, 4, cudaMemcpyDeviceToHost)) return error;
    return result == 42 ? 0 : -1;
}
"""


def gencode(*names):
    """nvcc's options for such as "sm_90a" and "compute_80"."""
    return [f"-gencode=arch=compute_{name.partition('_')[2]},code={name}" for name in names]


def code(name):
    """From "sm_90a", "lto_80", or "compute_80/8.4" with the version of PTX."""
    kind, number, suffix, isa = re.fullmatch(r"([a-z]+)_(\d+)([af]?)/?(.*)", name).groups()
    kind = {"sm": "cubin", "compute": "ptx"}.get(kind, "other")
    isa = tuple(map(int, (isa or "8.0").split("."))) if kind == "ptx" else ()
    return Code(kind, divmod(int(number), 10), suffix, isa)


def container(codes, payload=b""):
    body = b""
    for item in codes:
        kind, (major, minor) = {"ptx": 1, "cubin": 2, "other": 8}[item.kind], item.isa or (1, 8)
        number = 10 * item.architecture[0] + item.architecture[1]
        flags = 0x11 | {"": 0, "a": 0x100000, "f": 0x200000}[item.suffix]
        head = struct.pack("<HHIQ8x", kind, 0x101, 64, len(payload))
        body += head + struct.pack("<HHI8xQ16x", minor, major, number, flags) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def elf_with(section, soname="_C.so", needed=("libc.so.6",)):
    """A library that loads, with these bytes as its .nv_fatbin."""
    data, names = bytearray(files.elf(soname, needed)), b"\0.shstrtab\0.nv_fatbin\0"
    table = bytes(64)
    for name, kind, content in (1, 3, names), (11, 1, section):
        table += struct.pack("<II16xQQ24x", name, kind, len(data), len(content))
        data += content
    struct.pack_into("<Q", data, 40, len(data))
    struct.pack_into("<HH", data, 60, 3, 1)
    return bytes(data + table)


def pe_with(section):
    data = bytearray(files.pe())
    struct.pack_into("<H", data, 70, 2)
    header = b".nv_fatb", len(section), 0x100000, len(section) + 8, len(data)
    struct.pack_into("<8sIIII", data, 368, *header)
    return bytes(data + section + b"trailing")


def library(names, **more):
    return elf_with(container(map(code, names.split())), **more)
