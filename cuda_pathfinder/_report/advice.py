"""Which fix would mend what. `installers` turns it into a command."""

from __future__ import annotations

import os
from functools import cached_property

from .._catalog import availability
from .._catalog.artifacts import LINKER, NVRTC, NVVM, Artifact, library_of, row
from .._catalog.consumers import TORCH
from .._catalog.gpus import DROPPED_EARLY
from .._catalog.packages import (
    CCCL,
    LIBDEVICE,
    MAJORS,
    RUNTIME,
    RUNTIME_DEV,
    Package,
    major_by_name,
)
from .._choice import major
from .._choice.chooser import Chooser
from .._choice.hardware import (
    fits,
    hardware_of,
    newest_for_driver,
    release_for,
    targets_all,
    torch_build_for,
)
from .._model import Candidate, Clash, Fault, Hardware, changed
from .._search.inventory import Inventory
from .._search.manager import manager_of
from .._search.strategies import Look
from .._versions import Version, dotted, parse
from . import sentences, shells
from .fixes import Fix, Wanted
from .installers import Installer

# A driver cannot compile the PTX of a newer minor, so the compilers and their kin keep to its own.
FOLLOW_THE_DRIVER = (
    CCCL,
    RUNTIME,
    RUNTIME_DEV,
    NVRTC.package,
    NVVM.package,
    LIBDEVICE,
    LINKER.package,
)


def installer_for(look: Look) -> Installer:
    return Installer(manager_of(look), shells.default_shell(look.machine))


class Advice:
    def __init__(self, inventory: Inventory, chooser: Chooser) -> None:
        self._look = inventory.look
        self._chooser = chooser

    @cached_property
    def installer(self) -> Installer:
        return installer_for(self._look)

    def render(self, *each: Fix | None) -> str | None:
        return self.installer.line(each)

    @property
    def uses_conda(self) -> bool:
        """Whether the CUDA here is conda's. Wheels on top would shadow what conda installs."""
        packages = self._look.packages
        return bool(packages.conda_release(packages.conda_prefix)) and not packages.wheel_majors()

    @cached_property
    def hardware(self) -> Hardware:
        return hardware_of(self._chooser)

    def fitting_major(self, wanted: Version = ()) -> Version:
        """The wanted one, unless another suits the driver and the GPUs and it does not."""
        return (release_for(self.hardware, wanted) or wanted or MAJORS[-1:])[:1]

    def ceiling(self, package: Package, major: int) -> str:
        """The specifier that keeps a library to the versions with code for every GPU, or ""."""
        if (package, major) not in DROPPED_EARLY:
            return ""
        since, oldest = DROPPED_EARLY[package, major]
        is_dropped = any(gpu.architecture < oldest for gpu in self.hardware.gpus)
        return f"<{dotted(since)}" if is_dropped else ""

    def install(self, artifact: Artifact, release: Version, specifier: str = "") -> Fix | None:
        """An artifact for a CUDA release, if pip or conda has it."""
        package, release = artifact.package, release or self.fitting_major()
        has_minors = package.numbered_like_cuda or package in FOLLOW_THE_DRIVER
        if has_minors and len(release) == 1 and not specifier:
            release = self._minor_in_use(artifact, release)
        if not availability.is_made(artifact, release, self._look.machine.arch):
            return None
        if specifier and not _has_a_version(artifact, release[0], specifier):
            return None
        specifier = ",".join(filter(None, (specifier, self.ceiling(package, release[0]))))
        release = availability.released(release)
        if package.conda and (self.uses_conda or not package.pip_name(release[0])):
            names = availability.conda_packages_of(artifact, release[0])
            is_whole_toolkit = availability.CONDA_TOOLKIT_11 in names  # whose version is CUDA's
            wanted = tuple(Wanted(name, "" if is_whole_toolkit else specifier) for name in names)
            return Fix("install", wanted, "conda", release) if wanted else None
        if not (name := availability.wheel_of(package, release)):
            return None
        if package.numbered_like_cuda and not specifier:
            specifier = f"=={dotted(release)}.*"
        names = [*dict.fromkeys([name, *(c.pip_name(release[0]) for c in package.companions)])]
        return Fix("install", tuple(Wanted(each, specifier) for each in names))

    def _minor_in_use(self, artifact: Artifact, major: Version) -> Version:
        """The newest release would outrun the linker that is there, or the compiler."""
        releases = []
        feeders = (row("cudadevrt", "static"),) if artifact is LINKER else ()
        for other in NVRTC, LINKER, NVVM, *feeders:
            if other is not artifact and other not in self._look.settings.pins:
                copy = self._chooser.would_choose(other, major) or self._damaged(other, major)
                releases += [copy.cuda] if copy and len(copy.cuda) > 1 else []
        if artifact.package in FOLLOW_THE_DRIVER:
            fitting = newest_for_driver(major[0], self.hardware)
            if targets_all(fitting, self.hardware):  # so a minor that does not is on its way out
                releases = [each for each in releases if targets_all(each, self.hardware)]
            if not releases:
                return self._minor_of_next_torch(major) or fitting
            if artifact in (NVRTC, NVVM) and len(fitting) > 1:
                releases.append(fitting)
        if artifact is LINKER:
            return max(releases, default=major)
        return min(releases, default=major)

    def _minor_of_next_torch(self, major: Version) -> Version:
        """A torch that does not fit the machine is to be replaced, by one that pins its wheels."""
        torch = self._look.packages.build_of(TORCH)
        if torch is None or fits(torch.cuda, self.hardware):
            return ()
        build = torch_build_for(self.hardware, parse(torch.version), self._look.machine.arch)
        return build.cuda if build and build.cuda[:1] == major else ()

    def _damaged(self, artifact: Artifact, major: Version) -> Candidate | None:
        """A package's copy that is passed over now, and will be back once it is reinstalled."""
        copies = self._chooser.situation.copies(artifact)
        damaged = (copy for copy in copies if copy.fault and copy.package)
        return next((copy for copy in damaged if copy.cuda[:1] == major), None)

    def reinstall(self, copy: Candidate) -> Fix | None:
        if not copy.package:
            return None
        if copy.in_wheel:
            return self.reinstall_wheel(copy.install, copy.package, copy.version)
        return Fix("reinstall", (Wanted(copy.package, f"={copy.version}"),), "conda")

    def is_in_the_environment(self, site: str) -> bool:
        real = self._look.disk.real
        prefixes = tuple(os.path.join(real(prefix), "") for prefix in self._look.machine.prefixes)
        return real(site).startswith(prefixes)

    def reinstall_wheel(self, site: str, name: str, version: str) -> Fix:
        if self.is_in_the_environment(site):
            record = os.path.join(self._look.packages.dist_info(site, name, version), "RECORD")
            unrecorded = not self._look.disk.identity(record)
            return Fix("reinstall", (Wanted(name, f"=={version}"),), unrecorded=unrecorded)
        # In a --target directory pip replaces whole top directories, so all that share one go.
        versions = {}
        for other, installed in sorted(self._look.packages.wheels(site).items()):
            if other.startswith("nvidia-") or major_by_name(other):
                versions[other] = max(installed, key=parse)
        versions[name] = version
        packages = tuple(Wanted(each, f"=={number}") for each, number in versions.items())
        return Fix("reinstall", packages, target=site)

    def for_broken(self, copy: Candidate, fault: Fault | None = None) -> Fix | None:
        """Mend or install what it lacks, or else install it anew."""
        fault = fault or self._chooser.situation.fault(copy)
        if fault and fault.code == "not-executable":  # as CUDA 12's compute-sanitizer wheel is
            return Fix("run", command=("chmod", "+x", copy.real))
        if not (fault and fault.soname):
            return self.reinstall(copy)
        lacking = library_of(fault.soname, self._look.machine.windows)
        if lacking is None or lacking.of_driver:  # neither pip nor conda has it
            return None
        if lacking.package is copy.artifact.package:
            return self.reinstall(copy)
        if fault.copy:
            return self.for_broken(fault.copy)
        specifier = availability.specifier_for(lacking, fault.soname)
        return self.install(lacking, copy.cuda[:1], specifier)

    def for_clash(self, clash: Clash) -> tuple[str, Fix | None]:
        """What is wrong, and the fix."""
        clash, release = self._blamed(clash), self._intended()
        message, copy, other = sentences.of_clash(clash, release), clash.copy, clash.other
        if other is None:
            return message, self.install(copy.artifact, release)
        if clash.kind == "mixed-majors" and copy.artifact in (LINKER, NVRTC, NVVM):
            return message, self.install(copy.artifact, other.cuda[:1])  # a minor to suit them all
        if clash.kind == "mixed-majors" or self.uses_conda:
            return message, self.install(copy.artifact, other.cuda)
        specifier = f">={dotted(other.cuda)},<{other.cuda[0] + 1}"
        return message, self.install(copy.artifact, other.cuda, specifier)

    def _blamed(self, clash: Clash) -> Clash:
        """Of two majors, the stray one is that which the process is not meant to use."""
        if clash.kind != "mixed-majors" or clash.other is None:
            return clash
        if clash.copy.cuda[:1] == self._intended()[:1] or clash.other.cuda < MAJORS[:1]:
            return changed(clash, copy=clash.other, other=clash.copy)
        return clash

    def _intended(self) -> Version:
        """What a fix aims for: a library that happens to be loaded does not outweigh a consumer."""
        situation = self._chooser.situation
        if not (situation.settings.cuda or major.imported_consumer(situation)):
            for release in major.installed_consumer(situation):
                return release.cuda
        return self._chooser.release.cuda


def _has_a_version(artifact: Artifact, major: int, specifier: str) -> bool:
    """Whether a specifier admits any of the artifact's versions for a CUDA major."""
    if not (versions := availability.versions_of(artifact, major)):
        return True
    try:
        from .._specifiers import can_be_met
    except ImportError:  # under `run`, a child in another environment may lack `packaging`
        return True
    return can_be_met(f"{specifier},>={dotted(versions[0])},<{dotted(versions[1])}")
