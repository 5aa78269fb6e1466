"""Small packages and programs that ask the system's loader for CUDA."""

import json
import struct

from . import files
from .host import write

# It prints the files under the machine's root that the process has mapped.
MAPPED = """
import json, os
root = os.environ["TEST_MACHINE_ROOT"]
lines = [line for line in open("/proc/self/maps") if root in line]
print(json.dumps(sorted({line[line.index(root) + len(root) + 1 :].strip() for line in lines})))
"""


def extension(*needed, imports=(), name="_C", **more):
    """An empty extension module, in machine code: it returns PyModuleDef_Init(&definition)."""
    definition = struct.pack("<Q", 1).ljust(104, b"\0")
    # lea rdi, [the definition]; jmp [the first import, whose slot comes right after]
    code = b"\x48\x8d\x3d\x09\0\0\0\xff\x25\x6b\0\0\0".ljust(16, b"\0") + definition
    return files.elf(
        "",
        [*needed, "libc.so.6"],
        {f"PyInit_{name}": code},
        imports=["PyModuleDef_Init", *imports],
        **more,
    )


def package(host, name, *needed, module="_C", requires=(), version="1.0", **more):
    """An installed package that imports its one extension module."""
    write(host.site / name / "__init__.py", f"from . import {module}\n")
    host.distribution(name, version, requires=requires)
    (host.site / f"{name}-{version}.dist-info/RECORD").unlink()
    data = extension(*needed, name=module, **more)
    return write(host.site / name / f"{module}.abi3.so", data)


def alone(host, code, **more):
    """The files that a program maps by itself."""
    return json.loads(host.run("-c", code + MAPPED, **more).stdout.splitlines()[-1])


def served(host, code, **more):
    """The files that it maps under `run`."""
    return json.loads(host.cli("run", "-c", code + MAPPED, **more).stdout.splitlines()[-1])


def needs(host, target, *arguments, status=0):
    """The status of each need, as `explain` gives it."""
    report = host.json("explain", target, *arguments, status=status)
    return {need["soname"] or need["name"]: need["status"] for need in report["needs"]}


def new_driver(host):
    """A driver that runs the made-up CUDA 14 and 15. Without one, the hooks supply little."""
    return host.driver("700.10", "usr/lib", release=15000)
