"""Stand-ins that go through doctor's trials, and ways to read its report."""

import base64
import hashlib
import json
import os
import struct
import sys
import sysconfig
import time
from types import SimpleNamespace

from . import files
from .host import JIT, write

# What the trials call, and what the features of any release promise.
FUNCTIONS = {
    "nvrtc": """nvrtcCreateProgram nvrtcCompileProgram nvrtcGetProgramLog nvrtcGetProgramLogSize
        nvrtcGetPTX nvrtcGetPTXSize nvrtcGetCUBIN nvrtcGetCUBINSize nvrtcGetLTOIR nvrtcGetLTOIRSize
        nvrtcGetPCHHeapSize nvrtcSetPCHHeapSize nvrtcGetPCHCreateStatus nvrtcGetTileIR
        nvrtcGetTileIRSize nvrtcInstallBundledHeaders nvrtcRemoveBundledHeaders
        nvrtcGetBundledHeadersInfo""",
    "nvvm": """nvvmCreateProgram nvvmAddModuleToProgram nvvmLazyAddModuleToProgram
        nvvmCompileProgram nvvmGetProgramLog nvvmGetProgramLogSize nvvmGetCompiledResult
        nvvmGetCompiledResultSize""",
    "nvJitLink": """nvJitLinkCreate nvJitLinkAddData nvJitLinkComplete nvJitLinkGetErrorLog
        nvJitLinkGetErrorLogSize nvJitLinkGetLinkedCubin nvJitLinkGetLinkedCubinSize
        nvJitLinkVersion nvJitLinkGetLinkedLTOIR nvJitLinkGetLinkedLTOIRSize""",
}
ALONE = "include-system-site-packages = false\n"
LAUNCH = """cuDevicePrimaryCtxRetain cuCtxSetCurrent cuModuleLoadData cuModuleGetFunction
    cuMemAlloc_v2 cuLaunchKernel"""
# The program's handle is the first byte of its source, and a "#" does not compile.
REJECTS_INCLUDES = {
    # movzx eax, byte [rsi]; mov [rdi], rax
    "nvrtcCreateProgram": b"\x0f\xb6\x06\x48\x89\x07" + files.returns(0),
    # cmp edi, "#"; jne over the first return
    "nvrtcCompileProgram": b"\x83\xff#\x75\x06" + files.returns(6) + files.returns(0),
}


def stand_in(name, version, on_load=None, **functions):
    """An nvrtc, nvvm or nvJitLink whose calls all succeed. A function given as None is left out."""
    major, minor = version.split(".")[:2]
    names = FUNCTIONS[name].split()
    if name == "nvJitLink":
        names.append(f"__nvJitLinkCreate_{major}_{minor}")
    table = dict.fromkeys(names, files.returns(0)) | functions
    table = {symbol: code for symbol, code in table.items() if code}
    soname = f"lib{name}.so.{4 if name == 'nvvm' else major}"
    return files.elf(soname, functions=table, on_load=on_load)


def library_in(root, name):
    """The file of the one copy of a library under a directory."""
    (path,) = {path.resolve() for path in root.rglob(f"lib{name}.so*")}
    return path


def wheels(host, version, parts=JIT, **behaviour):
    """Wheels that pass every trial, unless `behaviour` gives one of their functions other code."""
    before = set(host.site.rglob("*.so*"))
    host.wheels(version, parts)
    _bring_to_life(set(host.site.rglob("*.so*")) - before, version, behaviour)
    return host.site


def toolkit(host, where, version, parts=JIT, **behaviour):
    root = host.toolkit(where, version, parts)
    _bring_to_life(root.rglob("*.so*"), version, behaviour)
    return root


def conda_environment(host, version):
    """Make the host's own environment one of conda's."""
    host.conda(host.prefix, version)
    _bring_to_life(host.prefix.rglob("*.so*"), version, {})
    return host.prefix


def _bring_to_life(paths, version, behaviour):
    for path in {path.resolve() for path in paths}:
        name = path.name.removeprefix("lib").partition(".so")[0]
        if name in FUNCTIONS:
            own = {symbol: code for symbol, code in behaviour.items() if symbol.startswith(name)}
            write(path, stand_in(name, version, **own))


def gpu(host, version="580.95.05", release=13000, name="NVIDIA H100", arch=90, **functions):
    """A driver that starts, sees one GPU and runs the trial's kernel."""
    major, minor = (struct.pack("<I", number) for number in divmod(arch, 10))
    # cmp esi, COMPUTE_CAPABILITY_MAJOR; mov eax, minor; mov edx, major; cmove; mov [rdi], eax
    attribute = b"\x83\xfe\x4b\xb8" + minor + b"\xba" + major + b"\x0f\x44\xc2\x89\x07"
    working = dict.fromkeys(LAUNCH.split(), files.returns(0)) | {
        "cuDeviceGetName": files.stores(name.encode()),
        "cuDeviceGetAttribute": attribute + files.returns(0),
        "cuMemcpyDtoH_v2": files.stores(42),
    }
    return host.driver(version, release=release, init=0, **(working | functions))


def use_own_python(host):
    """Run the commands in a virtual environment at the host's prefix, which a fix can aim at."""
    real = os.path.realpath(sys.executable)
    write(host.prefix / "pyvenv.cfg", f"home = {os.path.dirname(real)}\n{ALONE}")
    host.python = host.prefix / "bin/python"
    host.python.parent.mkdir()
    host.python.symlink_to(real)
    host.site = host.prefix / f"lib/python3.{sys.version_info[1]}/site-packages"
    host.path[:] = [str(host.site)]
    (host.site / "pip").mkdir(parents=True)
    write(host.site / "dependencies.pth", sysconfig.get_path("purelib"))


def healthy_machine(host):
    """Give a host its own Python, the wheels of CUDA 12.9 and a GPU that works."""
    use_own_python(host)
    wheels(host, "12.9.86")
    host.set(LD_LIBRARY_PATH=gpu(host).parent)
    return host


def package(host, name, version, module, source="", requires=()):
    """An installed distribution of one module."""
    host.distribution(name.replace("-", "_"), version, requires=requires)
    path = host.site / module.replace(".", "/") / "__init__.py"
    write(path, f"__version__ = {version!r}\n{source}\n")


def bindings(host, version, lacking=()):
    """A cuda-bindings whose modules have every name but those that are `lacking`."""
    package(host, "cuda-bindings", version, "cuda.bindings")
    source = f"""
        class Anything:
            def __getattr__(self, name):
                if name in {lacking!r} or name.startswith("__"):
                    raise AttributeError(name)
                return self

        __getattr__ = Anything().__getattr__
    """
    for module in "driver", "nvml", "nvrtc", "nvjitlink":
        write(host.site / f"cuda/bindings/{module}.py", source)


def record(site, wheel, *paths):
    """List files in a wheel's RECORD as they are now, as if it was installed an hour ago."""
    (info,) = site.glob(f"{wheel.replace('-', '_')}-*.dist-info")
    rows = [f"{info.name}/RECORD,,\n"]
    for path in paths:
        data = path.read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows.append(f"{path.relative_to(site)},sha256={digest},{len(data)}\n")
    installed = time.time() - 3600
    for path in write(info / "RECORD", "".join(rows)), *paths:
        os.utime(path, (installed, installed))


def loads(host, *paths):
    """The arguments that make doctor import a module which loads these files."""
    lines = [f"ctypes.CDLL({str(path)!r})" for path in paths]
    write(host.site / "app.py", "\n".join(["import ctypes", *lines]))
    return "--import", "app"


def checks(host, *arguments):
    """All of doctor's report. Its exit status must say whether there is a problem."""
    done = host.cli("doctor", "--json", *arguments, status=None)
    assert done.stdout, done.stderr
    report = [SimpleNamespace(**check) for check in json.loads(done.stdout)["checks"]]
    for check in report:
        check.fix = check.fix and anywhere(host, check.fix)
    assert done.returncode == any(check.status == "problem" for check in report)
    return report


def findings(host, *arguments):
    """The warnings and the problems."""
    return [check for check in checks(host, *arguments) if check.status in ("warning", "problem")]


def pick(report, name, status, *words, kind=None):
    """The one check of this id, status and kind whose message has all the names and paths."""
    matches = [
        check
        for check in report
        if (check.id, check.status, kind or check.kind) == (name, status, check.kind)
        and all(str(word) in check.message for word in words)
    ]
    told = [f"{check.status} {check.kind}: {check.message} [{check.fix}]" for check in report]
    assert len(matches) == 1, "\n".join(told)
    return matches[0]


def finding(host, name, status, *words, kind=None, arguments=()):
    return pick(checks(host, *arguments), name, status, *words, kind=kind)


def anywhere(host, text):
    """Commands as they would read on any host, with PREFIX for its environment."""
    return text.replace(f"{host.python} ", "python ").replace(f" {host.prefix} ", " PREFIX ")


def pip(command, *requirements):
    """How a fix spells a pip command."""
    return " ".join(
        ["python -m pip", command, *(f'"{requirement}"' for requirement in requirements)]
    )


def conda(*packages, force=False):
    """How a fix spells a conda command."""
    options = ["--force-reinstall"] if force else []
    start = "conda install -y -p PREFIX -c conda-forge"
    return " ".join([start, *options, *(f'"{p}"' for p in packages)])
