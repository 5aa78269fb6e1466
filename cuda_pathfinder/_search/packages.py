"""What pip and conda have installed, read from file names alone. `importlib.metadata` takes 45 ms to import."""

from __future__ import annotations

import os

from .._machine import absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._machine import Machine
    from .disk import Disk

OF_INTEREST = ("nv", "cu", "torch-", "numba_cuda-")


class Packages:
    def __init__(self, machine: Machine, disk: Disk) -> None:
        self._disk = disk
        self._wheels: dict[str, dict[str, list[str]]] = {}
        self._conda: dict[str, dict[str, str]] = {}
        entries = [entry for entry in machine.python_path if isinstance(entry, str)]
        self.sites = list(dict.fromkeys([absolute(entry) for entry in entries]))
        # The interpreter's own conda environment, activated or not.
        self.conda_prefix = next((prefix for prefix in machine.prefixes if self.is_conda(prefix)), None)

    def wheels(self, site: str) -> dict[str, list[str]]:
        """The versions of each distribution in a directory. `pip install --target` can leave more than one."""
        if site not in self._wheels:
            found = self._wheels[site] = {}
            for entry in self._disk.names(site):
                if entry.startswith(OF_INTEREST) and entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").rpartition("-")
                    found.setdefault(name.replace("_", "-").lower(), []).append(version)
        return self._wheels[site]

    def dist_info(self, site: str, name: str, version: str) -> str:
        return os.path.join(site, f"{name.replace('-', '_')}-{version}.dist-info")

    def is_conda(self, prefix: str) -> bool:
        return bool(self._disk.identity(os.path.join(prefix, "conda-meta")))

    def conda(self, prefix: str) -> dict[str, str]:
        """The version of each package in a conda environment."""
        if prefix not in self._conda:
            records = [name.rsplit("-", 2) for name in self._disk.names(os.path.join(prefix, "conda-meta"))]
            self._conda[prefix] = {record[0]: record[1] for record in records if len(record) == 3}
        return self._conda[prefix]
