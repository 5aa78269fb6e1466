"""The packages that pip and conda have installed, as far as their directory names tell."""

from __future__ import annotations

from .._catalog.packages import major_of_wheel
from .._catalog.packages import normalise as normalise
from .._model import Build, Frozen, cached, cached_property
from .._versions import parse_version
from .filesystem import SEP, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog.consumers import Consumer
    from .._versions import Version
    from . import Interpreter
    from .filesystem import FileSystem

# The prefixes of NVIDIA's wheels, and of the packages that decide the CUDA major.
CUDA_PREFIXES = ("nv", "cu", "torch-", "numba_cuda-")
# The modules and distributions of those packages. Without them, their table is not imported.
DECIDER_NAMES = ("cupy", "cuda.bindings", "cuda-bindings", "cuda-python", "torch")
CONDA_RELEASE_PACKAGES = ("cuda-version", "cudatoolkit", "cuda-cudart", "cuda-nvrtc")


class Distribution(Frozen):
    """One installed Python package."""

    name: str  # normalised
    version: str
    site: str
    dist_info: str


class Distributions:
    """The part of a Target that lists the installed packages."""

    def __init__(self, fs: FileSystem, interpreter: Interpreter) -> None:
        self._fs = fs
        self._modules = interpreter.modules
        # The standard library holds hundreds of files, and never a wheel.
        stdlib = f"{interpreter.prefixes[-1:] and interpreter.prefixes[-1]}/lib/python3."
        stdlib += str(interpreter.version[1])
        entries = [entry for entry in interpreter.path if isinstance(entry, str)]
        entries = [entry for entry in entries if entry not in (stdlib, f"{stdlib}/lib-dynload")]
        self.sites = list(dict.fromkeys(map(absolute, entries)))
        # The interpreter's own conda environment, activated or not.
        self.conda_prefix = next(filter(self.is_conda, interpreter.prefixes), None)

    @cached
    def in_site(self, site: str, starts: tuple[str, ...] = CUDA_PREFIXES) -> list[Distribution]:
        """Return the distributions in one directory whose names have one of the prefixes `starts`.

        A name can occur twice, because `pip install --target` leaves older versions behind.
        """
        names = list(self._fs.names(site))
        if all(starts):
            # Among thousands of names, it is far quicker to go through a list than a set, and to
            # test one letter before the prefixes.
            initials = "".join(start[0] for start in starts)
            names = [name for name in names if name[0] in initials and name.startswith(starts)]
        found, entries = [], sorted(names)
        for entry in entries:
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").rpartition("-")
                found.append(Distribution(normalise(name), version, site, site + SEP + entry))
        # The system's packages often have NAME-VERSION.egg-info, perhaps with -py3.9.
        for entry in entries:
            if entry.endswith(".egg-info"):
                name, version, *_ = *entry.removesuffix(".egg-info").split("-"), ""
                if parse_version(version) and all(other.name != normalise(name) for other in found):
                    found.append(Distribution(normalise(name), version, site, site + SEP + entry))
        return found

    @cached_property
    def by_name(self) -> dict[str, Distribution]:
        """Return every distribution by name. The first of a name on sys.path wins."""
        found: dict[str, Distribution] = {}
        for site in self.sites:
            for distribution in reversed(self.in_site(site, ("",))):
                found.setdefault(distribution.name, distribution)
        return found

    @cached_property
    def _cuda_related(self) -> list[Distribution]:
        return [found for site in self.sites for found in self.in_site(site, CUDA_PREFIXES)]

    def wheel_majors(self) -> list[int]:
        """Return the CUDA major of each of NVIDIA's wheels."""
        majors = [major_of_wheel(wheel.name, wheel.version) for wheel in self._cuda_related]
        return [major for major in majors if major]

    def is_conda(self, prefix: str) -> bool:
        """Return whether a directory is a conda environment."""
        return bool(self._fs.identity(f"{prefix}{SEP}conda-meta"))

    @cached
    def conda_versions(self, prefix: str) -> dict[str, str]:
        """Return the version of each package in a conda environment."""
        records = [name.rsplit("-", 2) for name in self._fs.names(f"{prefix}{SEP}conda-meta")]
        return {record[0]: record[1] for record in records if len(record) == 3}

    def conda_release(self, prefix: str | None = None) -> Version:
        """Return the CUDA release of a conda environment, by default the interpreter's, or ()."""
        prefix = prefix or self.conda_prefix
        versions = self.conda_versions(prefix) if prefix else {}
        known = [versions[name] for name in CONDA_RELEASE_PACKAGES if name in versions]
        return parse_version(known[0])[:2] if known else ()

    def has_cuda_from_conda(self) -> bool:
        """Return whether the environment's CUDA comes from conda, and not from wheels."""
        return bool(self.conda_release()) and not self.wheel_majors()

    def list_deciders(self) -> tuple[Consumer, ...]:
        """Return the packages that decide the CUDA major, or () if none of them is present."""
        is_installed = any(found.name.startswith(DECIDER_NAMES) for found in self._cuda_related)
        if not is_installed and self._modules.keys().isdisjoint(DECIDER_NAMES):
            return ()
        from .._catalog.consumers import DECIDERS

        return DECIDERS

    def is_imported(self, consumer: Consumer) -> bool:
        """Return whether the interpreter has imported a package."""
        return consumer.module in self._modules

    def build_of(self, consumer: Consumer) -> Build | None:
        """Return the CUDA major that a package is built for, or None if it has no CUDA build.

        An imported module is asked first, since sys.path may have changed after its import.
        """
        module, _, attribute = consumer.attribute.rpartition(".")
        declared = getattr(self._modules.get(module), "__dict__", {}).get(attribute)
        if isinstance(declared, str) and parse_version(declared):
            return Build(consumer, parse_version(declared)[:1], version=declared)
        for distribution in self._cuda_related:
            if distribution.name.rstrip("0123456789x") in consumer.distributions:
                cuda = self._read_release(consumer, distribution)
                return (
                    Build(consumer, cuda[:1], distribution.name, distribution.version)
                    if cuda
                    else None
                )
        return None

    def _read_release(self, consumer: Consumer, distribution: Distribution) -> Version:
        if consumer.built_for == "name":
            return parse_version(distribution.name.rpartition("cuda")[2][:2])
        if consumer.built_for == "version":
            twins = [
                other
                for other in self.in_site(distribution.site, CUDA_PREFIXES)
                if other.name == distribution.name
            ]
            return max(parse_version(twin.version) for twin in twins)
        value = self.read_value(consumer.built_for, "cuda")
        return parse_version(value or distribution.version.partition("+cu")[2][:2])

    def read_value(self, file: str, name: str) -> str:
        """Return what a module such as torch/version.py assigns to a name, as text, or ""."""
        text = next(filter(None, (self._fs.text(site + SEP + file) for site in self.sites)), "")
        for line in text.splitlines():
            variable, _, value = line.partition("=")
            if variable.partition(":")[0].rstrip() == name:
                return value.strip(" '\"")
        return ""
