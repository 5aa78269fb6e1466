"""A small machine under one directory, with installs shaped like the real ones."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import threading
from pathlib import Path

from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._explain.sentences import describe_release
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._library import Results
from cuda_pathfinder._load import Loader
from cuda_pathfinder._model import LoaderPaths
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.cli.remedy import suggest_remedy

from . import files

PROJECT = Path(__file__).resolve().parents[2]
JIT = ("nvrtc", "nvJitLink", "nvvm", "cudart", "cccl")
ALL = (*JIT, "nvcc")
# The wheel that holds each part, and its directory in CUDA 12.
WHEELS = {
    "nvrtc": ("nvidia_cuda_nvrtc", "cuda_nvrtc"),
    "nvJitLink": ("nvidia_nvjitlink", "nvjitlink"),
    "nvvm": ("nvidia_nvvm", "cuda_nvcc"),
    "nvcc": ("nvidia_cuda_nvcc", "cuda_nvcc"),
    "cudart": ("nvidia_cuda_runtime", "cuda_runtime"),
    "cccl": ("nvidia_cuda_cccl", "cuda_cccl"),
    "cublas": ("nvidia_cublas", "cublas"),
    "cusparse": ("nvidia_cusparse", "cusparse"),
}
CONDA_PACKAGES = {
    "nvrtc": "cuda-nvrtc",
    "nvJitLink": "libnvjitlink",
    "nvvm": "cuda-nvvm-impl",
    "cudart": "cuda-cudart",
}


def contents(part, version, arch="x86_64"):
    """The files of one part, by their paths in an install whose library directory is `lib`."""
    major, minor = map(int, version.split(".")[:2])

    def library(soname, *needed, **more):
        return {f"lib/{soname}": files.elf(soname, (*needed, "libc.so.6"), arch=arch, **more)}

    linker, stamp = f"libnvJitLink.so.{major}", f"__nvJitLinkCreate_{major}_{minor}"
    return {
        "nvrtc": lambda: (
            library(f"libnvrtc.so.{major}") | library(f"libnvrtc-builtins.so.{major}.{minor}")
        ),
        "nvJitLink": lambda: library(linker, functions={stamp: files.returns(0)}),
        "nvvm": lambda: library("libnvvm.so.4") | {"nvvm/libdevice/libdevice.10.bc": files.BITCODE},
        "nvcc": lambda: {"bin/nvcc": files.SCRIPT, "bin/ptxas": files.SCRIPT},
        "cudart": lambda: {
            **library(f"libcudart.so.{major}"),
            "lib/libcudadevrt.a": files.ARCHIVE,
            "include/cuda_runtime.h": b"//\n",
            "include/cuda_runtime_api.h": (
                f"#define CUDART_VERSION {1000 * major + 10 * minor}\n".encode()
            ),
        },
        "cccl": lambda: {f"include/{'cccl/' * (major >= 13)}cuda/std/version": b"//\n"},
        "cublas": lambda: (
            library(f"libcublas.so.{major}", f"libcublasLt.so.{major}")
            | library(f"libcublasLt.so.{major}")
        ),
        "cusparse": lambda: library("libcusparse.so.12", linker, imports=[stamp]),
    }[part]()


def write(path, data=b""):
    """Never through an existing file, which may be a hard link into a cache."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else textwrap.dedent(data).encode())
    path.chmod(0o755)
    return path


class FakeLoader(Loader):
    """Records what is opened, and leaves the test process clean."""

    def __init__(self, host):
        self.host = host
        self.opened = []
        self.refuses = set()

    @property
    def paths(self):
        host = self.host
        if host.system == "win32":
            return LoaderPaths(python=[str(host.root / "Windows/System32")])
        listed = [entry for entry in host.environ.get("LD_LIBRARY_PATH", "").split(":") if entry]
        defaults = [f"{host.root}/usr/lib/{host.arch}-linux-gnu", f"{host.root}/usr/lib"]
        return LoaderPaths(python=listed, variable=listed, defaults=defaults, exact=True)

    def mapped(self):
        return list(dict.fromkeys(self.opened))

    def open(self, path, *, deep=False, only_if_loaded=False):
        if not os.path.isabs(path) or path in self.refuses:
            raise OSError(f"{path}: undefined symbol: x")
        self.opened.append(path)
        return len(self.opened)


class Host:
    def __init__(self, root):
        self.root = root
        self.system, self.arch = "linux", "x86_64"
        self.prefix = root / "venv"
        self.site = self.prefix / "lib/python3/site-packages"
        self.path = [str(self.site)]
        self.environ = {}
        self.modules = {}
        self.stand_in = False
        self.python_version = sys.version_info[:3]
        self.python = sys.executable
        self.loader = FakeLoader(self)
        self.finder = Finder(self.target, self.loader, threading.RLock(), threading.RLock())
        self.results = Results(self.finder, None)
        self.find, self.explain = self.results.find, self.results.explain
        self.load, self.load_all = self.results.load, self.results.load_all

    def use_own_tmp(self):
        """Give programs `tmp` as their temporary directory, so that a test can see what is left."""
        (self.root / "tmp").mkdir(exist_ok=True)
        self.set(TMPDIR=self.root / "tmp")

    def use_empty_venv(self):
        """Start programs in a new environment, `env`, which a test may change."""
        command = [sys.executable, "-m", "venv", "--without-pip", self.root / "env"]
        subprocess.run(command, check=True)
        self.python = self.root / "env/bin/python"

    def target(self, probe=None):
        interpreter = Interpreter(
            "", self.python_version, [str(self.prefix)], list(self.path), self.system, self.arch,
            self.stand_in, self.modules,
        )  # fmt: skip
        fs = FileSystem(str(self.root), windows=self.system == "win32")
        return Target(
            interpreter, self.environ, self.loader.paths, self.loader.mapped, fs=fs, probe=probe
        )

    def set(self, **variables):
        self.environ.update({name: str(value) for name, value in variables.items()})

    def write(self, path, data=b""):
        return write(self.root / path, data)

    def toolkit(self, where, version, parts=ALL, lib="lib64"):
        """As NVIDIA's installer lays it out: fully versioned files, with links for the sonames."""
        root = self.root / where
        for part in parts:
            for name, data in contents(part, version, self.arch).items():
                path = root / re.sub("^lib/", "nvvm/lib64/" if part == "nvvm" else f"{lib}/", name)
                if ".so." not in name:
                    write(path, data)
                    continue
                whole = write(
                    path.with_name(
                        f"{path.name.partition('.so')[0]}.so."
                        f"{'4.0.0' if part == 'nvvm' else version}"
                    ),
                    data,
                )
                path.symlink_to(whole.name)
        parts = {"cuda": {"version": version}, "libnvvm": {"name": "NVVM", "version": version}}
        write(root / "version.json", json.dumps(parts, indent=3))
        return root

    def wheels(self, version, parts=JIT, site=None):
        site, major = self.root / (site or self.site), int(version.partition(".")[0])
        for part in parts:
            wheel, directory = WHEELS[part]
            for name, data in contents(part, version, self.arch).items():
                name = (
                    name.replace("lib/libnvvm.so.4", "nvvm/lib64/libnvvm.so")
                    if major < 13
                    else name
                )
                write(site / "nvidia" / (directory if major < 13 else f"cu{major}") / name, data)
            self.distribution(
                wheel if major >= 13 else f"{wheel.replace('nvvm', 'cuda_nvcc')}_cu{major}",
                version,
                site,
            )
        return site

    def distribution(self, name, version, site=None, requires=()):
        info = (site or self.site) / f"{name}-{version}.dist-info"
        write(
            info / "METADATA",
            "".join(
                [
                    f"Name: {name}\nVersion: {version}\n",
                    *(f"Requires-Dist: {requirement}\n" for requirement in requires),
                ]
            ),
        )
        write(info / "RECORD", f"{info.name}/RECORD,,\n")

    def torch(self, cuda):
        self.distribution("torch", "2.9.0")
        write(
            self.site / "torch/version.py",
            f"__version__ = '2.9.0'\ncuda: Optional[str] = '{cuda}'\n",
        )

    def conda(self, where, version, parts=JIT):
        prefix = self.root / where
        for part in parts:
            for name, data in contents(part, version, self.arch).items():
                name = name.replace("lib/libnvvm", "nvvm/lib64/libnvvm")
                path = write(
                    prefix / ("" if part in ("nvvm", "nvcc") else "targets/x86_64-linux") / name,
                    data,
                )
                if name.startswith("lib/"):
                    (prefix / "lib").mkdir(exist_ok=True)
                    (prefix / name).symlink_to(path)
            write(prefix / f"conda-meta/{CONDA_PACKAGES.get(part, part)}-{version}-h0_0.json")
        write(prefix / f"conda-meta/cuda-version-{version.rpartition('.')[0]}-h0_0.json")
        return prefix

    def library(self, directory, soname, version, **more):
        """One library with a fully versioned file name."""
        path = self.write(
            Path(directory, f"{soname.partition('.so')[0]}.so.{version}"),
            more.pop("data", None) or files.elf(soname, arch=self.arch, **more),
        )
        path.with_name(soname).symlink_to(path.name)
        return path.with_name(soname)

    def driver(self, version="580.95.05", directory=None, **more):
        directory = directory or f"usr/lib/{self.arch}-linux-gnu"
        data = files.driver(**more) if self.arch == "x86_64" else None
        return self.library(directory, "libcuda.so.1", version, data=data)

    def ldconfig(self, *directories):
        paths = [
            path
            for place in directories
            for path in sorted(place.glob("*.so.*"))
            if path.name.count(".") < 4
        ]
        self.write("etc/ld.so.cache", files.ld_cache([(path.name, path) for path in paths]))

    def release(self):
        """The process's CUDA release, and the words for what has decided it."""
        release = self.finder.resolver().release
        return release.cuda, describe_release(release)

    def remedy(self, name, kind="library", version=None, cuda=None):
        """What `explain` and `which` advise about a search that fails."""
        need = self.finder.require(name, kind, version, cuda)
        return suggest_remedy(Explanation(self.finder.resolver(), need))

    def verdicts(self, name, kind="library"):
        """The verdict and reason for each file that the search met."""
        steps = reversed(self.explain(name, kind).steps)
        return {
            step.path: f"{step.verdict}: {step.reason}"
            for step in steps
            if step.verdict != "absent"
        }

    def child_environ(self, isolated=True):
        """Nothing of the test process's own, so that its CUDA_HOME and its nvcc stay out."""
        startup = [PROJECT / "tests/support/isolation"] * isolated
        path = ":".join(map(str, [*startup, PROJECT, *self.path]))
        fixed = {
            "PATH": str(self.root / "bin"),
            "HOME": str(self.root / "home"),
            "TEST_MACHINE_ROOT": str(self.root),
        }
        fixed |= {
            "TEST_PYTHON_VERSION": ".".join(map(str, self.python_version)),
            "TEST_OWN_SITE": sysconfig.get_path("purelib"),
            "TEST_OWN_PREFIXES": f"{sys.prefix}:{sys.base_prefix}",
        }
        return {**fixed, "LC_ALL": "C.UTF-8", "PYTHONPATH": path, **self.environ}

    def run(self, *arguments, status=0, isolated=True, unprivileged=False, **more):
        """A real Python, with the real loader, on this machine."""
        command = [self.python, *map(str, arguments)]
        if unprivileged and os.geteuid() == 0:  # so that file permissions apply
            command[:0] = shutil.which("setpriv"), "--bounding-set=-dac_override,-dac_read_search"
        more = {"cwd": self.root, "env": self.child_environ(isolated), "timeout": 600, **more}
        done = subprocess.run(
            command, capture_output=True, text=True, errors="surrogateescape", **more
        )
        assert status is None or done.returncode == status, f"{done.stdout}\n{done.stderr}"
        return done

    def code(self, source, **more):
        """What a program prints, with the package imported as `cp`."""
        return self.run(
            "-c", f"import cuda_pathfinder as cp\n{textwrap.dedent(source)}", **more
        ).stdout.strip()

    def cli(self, *arguments, **more):
        return self.run("-m", "cuda_pathfinder", *arguments, **more)

    def json(self, *arguments, **more):
        return json.loads(self.cli(*arguments, "--json", **more).stdout)


def crowd(host, size):
    """`size` times 300 distributions, 20 entries of sys.path and 2 toolkits, the wheels last."""
    host.path[:0] = [str(host.root / f"site{number}") for number in range(20 * size - 1)]
    for number in range(300 * size):
        for name in f"package{number}", f"package{number}-1.0.dist-info":
            Path(host.path[number % len(host.path)], name).mkdir(parents=True)
    host.wheels("13.5.79")
    roots = [
        host.toolkit(f"usr/local/cuda-12.{number}", f"12.{number}.1") for number in range(2 * size)
    ]
    host.set(LD_LIBRARY_PATH=":".join(str(root / "lib64") for root in roots))
