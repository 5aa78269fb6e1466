"""Reads which libraries a package of the consumer table opens by name, and under which sonames."""

from __future__ import annotations

import os

from ..._catalog import Artifact, find_library_row, row
from ..._catalog.packages import MAJORS
from ..._model import Binary, Requirement, replace
from ..._versions import Version, is_binary_name, is_older, is_soname, parse_version
from ..metadata import metadata_of
from . import Group
from .contents import find_files, read_binaries
from .groups import find_major, read_library_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._catalog.consumers import Consumer
    from ..._search import Inventory
    from ..._target.distributions import Distribution


class ConsumerNeeds:
    """Reads the libraries that one package of the consumer table opens by name."""

    def __init__(
        self, inventory: Inventory, consumer: Consumer, distributions: Sequence[Distribution]
    ) -> None:
        self._inventory = inventory
        self._target = inventory.target
        self._windows = inventory.target.windows
        self._consumer = consumer
        self._distributions = distributions
        self._names = (*consumer.opens, *consumer.wants, *consumer.rarely_used)
        version = parse_version(distributions[0].version) if distributions else ()
        self.has_finder: bool = consumer.has_finder and not is_older(version, consumer.finder_since)

    def read_group(self, cuda: Version) -> Group | None:
        """Return the libraries that the package opens, or None if it is built for the CPU."""
        consumer = self._consumer
        if self.has_finder:  # A finder is asked for a library, and not for a soname.
            return self._make_group(None, cuda, dict.fromkeys(self._names, ""))
        if consumer.has_finder:  # Only later versions of the package use a finder.
            return self._make_group(None, cuda, self._spell_sonames(cuda, {}))
        openers = filter(is_binary_name, find_files(self._target, consumer.opener.split()))
        binaries, _ = read_binaries(self._target, openers)
        if not binaries:
            return None
        binary = binaries[0]
        directory = os.path.basename(os.path.dirname(binary.path))
        cuda = parse_version(directory.partition("_cuda")[2]) or cuda  # jax_cuda12_plugin

        abis = self._read_required_abis()
        if "/" in consumer.sonames:
            configured = self._read_configured_abis()
            if "cudart" not in configured:
                return None
            cuda, abis = parse_version(configured["cudart"])[:1], abis | configured
        if consumer.sonames == "strings":
            sonames = self._read_held_sonames(binary)
        else:
            sonames = self._spell_sonames(cuda, abis)
        known = {name: soname for name, soname in sonames.items() if soname}
        return self._make_group(binary, cuda, known) if set(consumer.opens) <= set(known) else None

    def require_oldest_version(self, group: Group) -> Group:
        """Return a group with a lower bound on the library whose version the package checks."""
        needs = list(group.needs)
        for index, need in enumerate(needs):
            if need.artifact.name == self._consumer.refuses_older:
                needs[index] = replace(
                    need, oldest=self._find_oldest_version(need.artifact.name)[:2]
                )
        return replace(group, needs=needs)

    def _make_group(self, binary: Binary | None, cuda: Version, sonames: dict[str, str]) -> Group:
        needs = list(self._inventory.links.require_driver(binary, even_if_unseen=True))
        for name, soname in sonames.items():
            if self._windows and row(name).linux_only:
                continue
            need = Requirement(
                row(name),
                soname=soname,
                needed_by=binary,
                optional=name not in self._consumer.opens,
                rarely_used=name in self._consumer.rarely_used,
            )
            needs.append(need)
        return Group(needs, cuda or find_major(needs), needs_driver=True)

    def _find_oldest_version(self, name: str) -> Version:
        wheel = row(name).package.pip
        metadata = metadata_of(self._target)
        bounds = (metadata.oldest_allowed(package, wheel) for package in self._distributions)
        return next(filter(None, bounds), ())

    def _read_required_abis(self) -> dict[str, str]:
        """Return cuDNN's ABI number, as given by the package's requirement on cuDNN."""
        oldest = self._find_oldest_version("cudnn") if "cudnn" in self._names else ()
        return {"cudnn": str(oldest[0])} if oldest else {}

    def _read_configured_abis(self) -> dict[str, str]:
        """Return the ABI numbers, from lines such as `#define TF_CUBLAS_VERSION "12"`."""
        files = find_files(self._target, [self._consumer.sonames])
        text = "".join(map(self._target.fs.text, files))
        lines = [line.split() for line in text.splitlines()]
        versions = {words[1]: words[2].strip('"') for words in lines if len(words) == 3}
        keys = {name: f"TF_{name.upper().removesuffix('LT')}_VERSION" for name in self._names}
        return {
            name: versions[key]
            for name, key in keys.items()
            if parse_version(versions.get(key, ""))
        }

    def _spell_sonames(self, cuda: Version, abis: dict[str, str]) -> dict[str, str]:
        """Return each library's file name for its given ABI number, or else for a CUDA major."""
        return {name: self._spell_soname(row(name), cuda, abis.get(name)) for name in self._names}

    def _spell_soname(self, artifact: Artifact, cuda: Version, abi: str | None) -> str:
        if not (abi := abi or _find_abi(artifact, cuda)):
            return ""
        if not self._windows:
            return f"lib{artifact.file}.so.{abi}"
        if artifact.is_part_of_driver:
            return f"{artifact.dll}.dll"
        ending = f"{abi.partition('.')[0]}0_0" if artifact.name == "nvrtc" else abi
        return f"{artifact.dll}64_{ending}.dll"

    def _read_held_sonames(self, binary: Binary) -> dict[str, str]:
        """Return, for each library, the first of its sonames that a binary holds as text."""
        sonames = filter(is_soname, reversed(read_library_names(self._target.fs, binary)))
        held = {find_library_row(soname, self._windows): soname for soname in sonames}
        return {name: held.get(row(name), "") for name in self._names}


def _find_abi(artifact: Artifact, cuda: Version) -> str:
    """Return a library's ABI number in a CUDA major, or "" if it is unknown."""
    if len(artifact.abi) != len(MAJORS):
        return artifact.abi[-1]
    by_major = dict(zip(MAJORS, artifact.abi, strict=True))
    return by_major.get(cuda[0], "") if cuda else ""
