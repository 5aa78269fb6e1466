"""What pip and conda have installed, from file names. `importlib.metadata` is slow to import."""

from __future__ import annotations

import os

from .._catalog.packages import major_of_wheel
from .._machine import Machine, absolute
from .._model import Build
from .._versions import Version, parse
from .disk import SEP, Disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog.consumers import Consumer

OF_INTEREST = ("nv", "cu", "torch-", "numba_cuda-")
CONDA_RELEASE_PACKAGES = ("cuda-version", "cudatoolkit", "cuda-cudart", "cuda-nvrtc")


class Packages:
    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._disk = disk
        self._modules = machine.modules
        self._wheels: dict[object, dict[str, list[str]]] = {}
        self._conda: dict[str, dict[str, str]] = {}
        self.sites = list(dict.fromkeys(map(absolute, machine.sites())))
        # The interpreter's own conda environment, activated or not.
        self.conda_prefix = next(filter(self.is_conda, machine.prefixes), None)

    def wheels(self, site: str, starts: tuple[str, ...] = OF_INTEREST) -> dict[str, list[str]]:
        """The versions of each distribution. `pip install --target` can leave more than one."""
        if (site, starts) not in self._wheels:
            found = self._wheels[site, starts] = {}
            for entry in self._disk.names(site):
                if entry.startswith(starts) and entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").rpartition("-")
                    found.setdefault(name.replace("_", "-").lower(), []).append(version)
        return self._wheels[site, starts]

    def wheel_majors(self) -> list[int]:
        """The CUDA major of each of NVIDIA's wheels."""
        majors = []
        for site in self.sites:
            for name, versions in self.wheels(site).items():
                majors += [major_of_wheel(name, version) for version in versions]
        return [major for major in majors if major]

    def dist_info(self, site: str, name: str, version: str) -> str:
        return os.path.join(site, f"{name.replace('-', '_')}-{version}.dist-info")

    def is_conda(self, prefix: str) -> bool:
        return bool(self._disk.identity(f"{prefix}{SEP}conda-meta"))

    def conda(self, prefix: str) -> dict[str, str]:
        """The version of each package in a conda environment."""
        if prefix not in self._conda:
            names = self._disk.names(f"{prefix}{SEP}conda-meta")
            records = [name.rsplit("-", 2) for name in names]
            self._conda[prefix] = {record[0]: record[1] for record in records if len(record) == 3}
        return self._conda[prefix]

    def conda_release(self, prefix: str | None) -> Version:
        versions = self.conda(prefix) if prefix else {}
        known = [versions[name] for name in CONDA_RELEASE_PACKAGES if name in versions]
        return parse(known[0])[:2] if known else ()

    def build_of(self, consumer: Consumer) -> Build | None:
        """An imported module knows best, since sys.path may have changed."""
        module, _, attribute = consumer.attribute.rpartition(".")
        told = getattr(self._modules.get(module), "__dict__", {}).get(attribute)
        if isinstance(told, str) and parse(told):
            return Build(consumer, parse(told)[:1], version=told)
        for site in self.sites:
            for name, versions in sorted(self.wheels(site).items()):
                if name.rstrip("0123456789x") in consumer.distributions:
                    cuda = self._built_for(consumer, site, name, versions)
                    return Build(consumer, cuda[:1], name, versions[0]) if cuda else None
        return None

    def _built_for(self, consumer: Consumer, site: str, name: str, versions: list[str]) -> Version:
        if consumer.built_for == "name":
            return parse(name.rpartition("cuda")[2][:2])
        if consumer.built_for == "version":
            return max(map(parse, versions))
        text = self._disk.text(os.path.join(site, consumer.built_for))
        line = text.partition("\ncuda")[2].partition("\n")[0]
        value = line.partition("=")[2].strip(" '\"")
        return parse(value or versions[0].partition("+cu")[2][:2])
