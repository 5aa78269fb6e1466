"""A stand-in for NVML, and the files by which Linux tells of a GPU."""

import struct

from . import files

H100 = "NVIDIA H100", 90
PASCAL = "GeForce GTX 1080", 61
BLACKWELL = "GeForce RTX 5090", 120


def nvml_library(gpus, on_load=None, **functions):
    """A GPU's handle is the address of its record: its major, its minor, and its name."""
    records = b"".join(
        struct.pack("<II24s", *divmod(arch, 10), name.encode()) for name, arch in gpus
    )
    # shl edi, 5; lea rax, [the records]; add rax, rdi; mov [rsi], rax
    handle = b"\xc1\xe7\x05\x48\x8d\x05\x0c\0\0\0\x48\x01\xf8\x48\x89\x06"
    # mov eax, [rdi]; mov [rsi], eax; mov eax, [rdi + 4]; mov [rdx], eax
    capability = b"\x8b\x07\x89\x06\x8b\x47\x04\x89\x02"
    # xchg rdi, rsi; add rsi, 8; mov ecx, 24; rep movsb
    name = b"\x48\x87\xf7\x48\x83\xc6\x08\xb9\x18\0\0\0\xf3\xa4"
    working = {
        "nvmlInit_v2": files.returns(0),
        "nvmlShutdown": files.returns(0),
        "nvmlSystemGetDriverVersion": files.returns(3),
        "nvmlDeviceGetCount_v2": files.stores(len(gpus)),
        "nvmlDeviceGetHandleByIndex_v2": handle + files.returns(0) + records,
        "nvmlDeviceGetCudaComputeCapability": capability + files.returns(0),
        "nvmlDeviceGetName": name + files.returns(0),
    }
    table = {symbol: code for symbol, code in (working | functions).items() if code}
    return files.elf("libnvidia-ml.so.1", functions=table, on_load=on_load)


def nvml(host, *gpus, version="580.95.05", **more):
    data = nvml_library(gpus, **more)
    return host.library("usr/lib/x86_64-linux-gnu", "libnvidia-ml.so.1", version, data=data)


def on_the_bus(host, held_by="nvidia", slot="0000:01:00.0", vendor="0x10de", kind="0x030000"):
    device = host.write(f"sys/bus/pci/devices/{slot}/vendor", f"{vendor}\n").parent
    host.write(device / "class", f"{kind}\n")
    if held_by:
        (host.root / "sys/bus/pci/drivers" / held_by).mkdir(parents=True, exist_ok=True)
        (device / "driver").symlink_to(f"../../drivers/{held_by}")


def models(host, *names):
    """As the kernel module lists them."""
    for bus, name in enumerate(names):
        text = f"Model: \t\t {name}\nIRQ:   \t\t 130\n"
        host.write(f"proc/driver/nvidia/gpus/0000:0{bus}:00.0/information", text)


def kernel_module(host, version="580.95.05", devices=("nvidiactl", "nvidia0", "nvidia-uvm")):
    """A GPU that NVIDIA's module holds."""
    on_the_bus(host)
    host.write("sys/module/nvidia/version", f"{version}\n")
    for name in devices:
        host.write(f"dev/{name}")
