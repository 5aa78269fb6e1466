"""A small package index of stand-ins, an installer for it, and doctor without its trials."""

import base64
import hashlib
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

from packaging.requirements import Requirement
from packaging.version import Version

from cuda_pathfinder._catalog import row
from cuda_pathfinder._model import Hardware, Probe
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.doctor.checks import run_checks
from cuda_pathfinder._tool.doctor.context import DoctorContext, Request
from cuda_pathfinder._tool.doctor.diagnosis import make_diagnosis
from cuda_pathfinder._tool.doctor.plan import make_plan
from cuda_pathfinder._tool.fix.installers import Installer
from cuda_pathfinder._tool.fix.keep_shared import keep_shared_files
from cuda_pathfinder._tool.wheel_names import wheel_directory

from . import files
from .host import WHEELS, contents, write

RELEASES = {12: ("12.4.127", "12.9.86"), 13: ("13.0.88", "13.5.79")}
INDEX = {}  # by name and version: its files, and its requirements
FOR_PLANS = {}  # more of the same, which only a plan asks for
# The releases that PyTorch's builds pin, and the torch releases that each has.
BUILDS = {
    "12.4.127": ("2.5.1",),
    "12.6.77": ("2.6.0", "2.11.0", "2.13.0", "2.14.1"),
    "12.8.93": ("2.7.1", "2.11.0"),
    "13.0.88": ("2.9.1", "2.11.0", "2.13.0"),
    "13.2.51": ("2.12.1", "2.13.0"),
}
JAX = "0.10.2"
LOAD_BINARIES = """
import ctypes, sys
for path in sys.argv[2:]:
    ctypes.CDLL(path)
lines = [line for line in open("/proc/self/maps") if "/libcu" in line or "/libnv" in line]
mapped = [line.split()[-1] for line in lines]
assert all(path.startswith(sys.argv[1]) for path in mapped), "it got a library of the real machine"
"""


def publish(name, version, paths=None, requires=(), index=INDEX):
    index.setdefault(name, {})[version] = paths or {}, requires


def versions_of(name):
    return FOR_PLANS.get(name, {}) | INDEX.get(name, {})


def wheel_name(part, major):
    name = WHEELS[part][0].replace("_", "-")
    return name if major >= 13 else f"{name.replace('nvvm', 'cuda-nvcc')}-cu{major}"


def directory(part, major):
    return f"nvidia/{WHEELS[part][1]}" if major < 13 else f"nvidia/cu{major}"


def extension(*needed, runpath=None):
    return files.elf("", [*needed, "libc.so.6"], runpath=runpath)


def _publish_toolkit(release, index):
    major = int(release[:2])
    for part in "nvrtc", "nvJitLink", "nvvm", "cudart", "cccl", "cublas":
        paths = contents(part, release)
        if part == "cublas":
            data = files.elf(
                f"libcublas.so.{major}", [f"libcublasLt.so.{major}"], runpath="$ORIGIN"
            )
            paths[f"lib/libcublas.so.{major}"] = data
        paths = {f"{directory(part, major)}/{name}": data for name, data in paths.items()}
        publish(wheel_name(part, major), release, paths, index=index)


def _link_to_wheels(major):
    places = [directory("cudart", major), directory("cublas", major), "nvidia/nccl"]
    runpath = ":".join(f"$ORIGIN/../{place}/lib" for place in places)
    needed = f"libcudart.so.{major}", f"libcublas.so.{major}", "libnccl.so.2"
    return extension(*needed, runpath=runpath)


def _publish_torch(version, release, index):
    major = int(release[:2])
    torch = {
        "torch/version.py": f"__version__ = '2'\ncuda = '{release[:4]}'\n".encode(),
        "torch/_C.abi3.so": _link_to_wheels(major),
    }
    parts = "cudart", "cublas", "nvrtc", "nvJitLink"
    pins = [f"{wheel_name(part, major)}=={release}" for part in parts]
    publish("torch", version, torch, [*pins, f"nvidia-nccl-cu{major}==2.27.7"], index)


def _publish_jax(major):
    wheels = [wheel_name("cudart", major), wheel_name("cublas", major), f"nvidia-nccl-cu{major}"]
    places = [directory("cudart", major), directory("cublas", major)]
    for artifact in map(row, ("cudnn", "cufft", "cupti", "cusparse", "cusolver")):
        own = [
            soname for soname in artifact.sonames if (major,) in artifact.list_majors_with(soname)
        ]
        soname = (own or artifact.sonames)[0]
        wheels.append(artifact.package.pip_name(major))
        places.append(wheel_directory(artifact.package, major))
        releases = [known for known in (*BUILDS, *RELEASES[major]) if known.startswith(str(major))]
        paths = {f"{places[-1]}/lib/{soname}": files.elf(soname, text=str(major).encode())}
        for version in ["9.10.2"] if artifact.name == "cudnn" else releases:
            publish(wheels[-1], version, paths)
    runpath = ":".join(f"$ORIGIN/../{place}/lib" for place in places)
    plugin = {f"jax_cuda{major}_plugin/_versions.so": extension(runpath=runpath)}
    extra = [f'{name}; extra == "with-cuda"' for name in wheels]
    publish(f"jax-cuda{major}-plugin", JAX, plugin, extra)


def _publish_for(major):
    for release in RELEASES[major]:
        _publish_toolkit(release, INDEX)
    for version in "2.27.7", "2.28.3":
        data = files.elf("libnccl.so.2", text=f"{major} {version}".encode())
        publish(f"nvidia-nccl-cu{major}", version, {"nvidia/nccl/lib/libnccl.so.2": data})
    _publish_torch(TORCH[major], RELEASES[major][0], INDEX)
    _publish_jax(major)

    release, cublas = RELEASES[major][0], f"libcublas.so.{major}"
    cupy = {"cupy_backends/cuda/libs/cublas.abi3.so": extension(cublas), "cupy/core.py": b""}
    publish(f"cupy-cuda{major}x", "14.2.0", cupy)
    publish("cuda-bindings", release, {"cuda/bindings/driver.py": b""})
    # Packages that we have never heard of, and that do not look in the wheels.
    publish("engine", f"{major}.0", {"engine/_C.abi3.so": extension(cublas)})
    publish("cluster", f"{major}.0", {"cluster/_C.abi3.so": extension(cublas, "libnccl.so.2")})
    publish("frames", f"{major}.0", requires=[f"{wheel_name('nvJitLink', major)}>={major}.5"])
    publish("plots", f"{major}.0", requires=[f"cupy-cuda{major}x"])


TORCH = {12: "2.5.1", 13: "2.11.0"}
for cuda_release in RELEASES:
    _publish_for(cuda_release)
for cuda, versions in BUILDS.items():
    _publish_toolkit(cuda, FOR_PLANS)
    for version in versions:
        _publish_torch(f"{version}+cu{cuda[:4].replace('.', '')}", cuda, FOR_PLANS)
JAX_EXTRAS = [f'jax-cuda{major}-plugin[with-cuda]; extra == "cuda{major}"' for major in RELEASES]
publish("jax", JAX, {"jax/version.py": b""}, JAX_EXTRAS)


def split_chains(lines):
    return [command for line in lines for command in line.split(" && ")]


def shorten_keep_shared(commands):
    """The commands, with the one that keeps shared files as `keep_shared NAME...`."""
    directory = r"\S*/(\w+)-[^/\s]+\.dist-info"
    commands = [re.sub(r"^\S+ -m \S+\.keep_shared", "keep_shared", text) for text in commands]
    return [re.sub(directory, lambda found: found[1].replace("_", "-"), text) for text in commands]


class InstallError(Exception):
    pass


def list_dependencies(requires, extras=()):
    """The requirements that apply with some extras."""
    wanted = list(map(Requirement, requires))
    return [
        asked
        for asked in wanted
        if not asked.marker or any(asked.marker.evaluate({"extra": extra}) for extra in extras)
    ]


class Environment:
    """It installs as pip does: over any file, and with no regard for other packages."""

    def __init__(self, host, driver=(), gpu=()):
        self.host = host
        self.installed = {}
        host.python_version = (3, 12, 0)  # every release in the index has a wheel for it
        hardware = Hardware(driver, (Gpu("Test GPU", gpu),) if gpu else ())
        host.finder.probe = Probe(given=hardware)

    def add(self, name, version, paths=None, requires=()):
        """A distribution that need not be in the index."""
        self.remove(name)
        site, rows = self.host.site, []
        for path, data in (paths or {}).items():
            write(site / path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append(f"{path},sha256={digest},{len(data)}\n")
        self.host.distribution(name.replace("-", "_"), version, requires=requires)
        info = site / f"{name.replace('-', '_')}-{version}.dist-info"
        write(info / "RECORD", "".join([*rows, f"{info.name}/RECORD,,\n"]))
        self.installed[name] = SimpleNamespace(
            version=version, paths=list(paths or ()), requires=requires, info=info
        )

    def meets(self, text):
        wanted = Requirement(text)
        there = self.installed.get(wanted.name)
        return bool(there) and there.version in wanted.specifier

    def install(self, *requirements, force=False):
        for text in requirements:
            wanted = Requirement(text)
            if force or not self.meets(text):
                version = max(wanted.specifier.filter(INDEX[wanted.name]), key=Version)
                self.add(wanted.name, version, *INDEX[wanted.name][version])
                needs = list_dependencies(INDEX[wanted.name][version][1], wanted.extras)
                self.install(*() if force else map(str, needs))
        return self

    def remove(self, *names):
        for name in set(names) & set(self.installed):
            there = self.installed.pop(name)
            rows = (there.info / "RECORD").read_text().splitlines()
            shutil.rmtree(there.info)
            for line in rows:
                (self.host.site / line.partition(",")[0]).unlink(missing_ok=True)

    def transact(self, requirements, force, is_online):
        """Resolve some requirements together, and then install all or nothing."""
        wanted, chosen = list(map(Requirement, requirements)), {}
        for asked in wanted:  # which grows. Nothing that is required has requirements of its own
            if not force:
                version = self._choose(asked.name, wanted, force)
                there = self.installed.get(asked.name)
                is_there = there and there.version == version
                requires = there.requires if is_there else versions_of(asked.name)[version][1]
                wanted += list_dependencies(requires, asked.extras)
        for asked in wanted:
            version = self._choose(asked.name, wanted, force)
            if force or not self.meets(f"{asked.name}==={version}"):
                chosen[asked.name] = version
        if not is_online:
            raise InstallError("the index is down")
        self.remove(*chosen)
        for name, version in chosen.items():
            self.add(name, version, *versions_of(name)[version])

    def _choose(self, name, wanted, force):
        own = [asked.specifier for asked in wanted if asked.name == name]
        there = [self.installed[name].version] if name in self.installed and not force else []
        offered = sorted(versions_of(name), key=Version, reverse=True)
        for version in *there, *offered:
            if all(version in specifier for specifier in own):
                return version
        raise InstallError(f"no {name} meets {own}")

    def follow(self, plan):
        for _ in self.follow_by_command(plan):
            pass

    def follow_by_command(self, plan):
        """Run a plan, and yield each command as the one that might fail, before it is run.

        From the first removal on, the index is down.
        """
        for fix in plan:
            if fix.action == "set":
                self.host.environ[fix.variable] = fix.value
            elif fix.action == "unset":
                del self.host.environ[fix.variable]
        steps, is_online = Installer(self.host.target()).list_steps(plan), True
        for command in (pasted for step in steps for pasted in step.pasted if pasted.words):
            yield command
            is_online &= "uninstall" not in command.words
            self._run(command, is_online)

    def _run(self, command, is_online):
        if "uninstall" in command.words:
            self.remove(*command.packages)
        elif command.words[2].endswith(".keep_shared"):
            keep_shared_files(list(map(Path, command.words[3:])))
        elif {"install", "add"} & set(command.words):
            self.transact(command.packages, "--no-deps" in command.words, is_online)
        elif command.words[1] != "remove":  # which edits only a manifest
            assert command.words[-1] == "enable"
            self.host.stand_in = True

    def doctor(self, verify=False, packages=()):
        """Its report, with `findings` by id and the plan's `commands`."""
        context = DoctorContext(self.host.finder, Request(packages, verify=verify))
        report = make_diagnosis(context, *make_plan(context, run_checks(context)))
        findings = [check for check in report.checks if check.status in ("problem", "warning")]
        return SimpleNamespace(
            findings={
                found.id: found for found in findings if found.id not in ("driver", "no-packages")
            },
            verdicts={verdict.name: verdict.status for verdict in report.verdicts},
            plan=report.plan,
            commands=shorten_keep_shared(split_chains(report.installer.script(report.plan))),
        )

    def list_working(self):
        """The packages in which doctor finds no fault, and the requirements that are met."""
        context = DoctorContext(self.host.finder, Request())
        verdicts = make_diagnosis(context, run_checks(context), []).verdicts
        requires = [
            (name, str(dependency))
            for name, there in self.installed.items()
            for dependency in list_dependencies(there.requires)
        ]
        met = {(name, requirement) for name, requirement in requires if self.meets(requirement)}
        return met | {(verdict.name, "works") for verdict in verdicts if verdict.status == "ok"}

    def assert_packages_load(self, after=None):
        """Have the real loader open each package's binaries, with no help from doctor's model."""
        launcher = ["-m", "cuda_pathfinder", "run", self.host.python] if self.host.stand_in else []
        # The real loader knows no driver, and the hooks supply little without one.
        driver = self.host.write("for-the-real-loader/libcuda.so.1", files.driver(release=13000))
        environ = self.host.child_environ()
        entries = filter(None, [environ.get("LD_LIBRARY_PATH"), str(driver.parent)])
        environ["LD_LIBRARY_PATH"] = ":".join(entries)
        first = self.installed[after].paths if after else []
        for name, there in self.installed.items():
            paths = [path for path in (*first, *there.paths) if path.endswith(".so")]
            binaries = [self.host.site / path for path in paths]
            if binaries and not name.startswith(("nvidia-", "cupy-")):  # CuPy calls a finder
                self.host.run(
                    *launcher, "-c", LOAD_BINARIES, self.host.root, *binaries, env=environ
                )

    def assert_fixed(self, after=None):
        """The plan's commands, after which the packages load and nothing is left to find.

        `after` names a package that the others import first.
        """
        report = self.doctor()
        self.follow(report.plan)
        self.assert_packages_load(after)
        assert self.doctor().findings == {}, report.commands
        return report.commands
