"""Chooses the fix for a missing, damaged or conflicting component. `installers` spells it."""

from __future__ import annotations

import os
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter

from cuda_pathfinder._catalog import LINKER, NVRTC, NVVM, Artifact, find_library_row, packages, row
from cuda_pathfinder._catalog.packages import MAJORS, Package
from cuda_pathfinder._catalog.releases import DROPPED_EARLY
from cuda_pathfinder._explain.sentences import describe_conflict
from cuda_pathfinder._explain.suggestions import blame_stray_copy, choose_major_to_install
from cuda_pathfinder._gpu.fit import can_target_all
from cuda_pathfinder._model import Candidate, Conflict, Fault
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._tool.gpu_fit import newest_for_driver
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder._versions import Version, format_version, parse_version

from . import availability
from .fixes import Fix, Wanted, names_in
from .installers import Installer
from .safety import Unsafe, narrow
from .safety.installed import Installed
from .torch_builds import next_release_of_cuda

# A driver cannot compile the PTX of a newer minor, so the packages below keep to its own.
COMPILERS = (NVRTC.package, NVVM.package, packages.LIBDEVICE, LINKER.package)
BUILD_FILES = (packages.NVCC, packages.CRT, packages.CCCL, packages.RUNTIME, packages.RUNTIME_DEV)
FOLLOW_THE_DRIVER = (*COMPILERS, *BUILD_FILES)


class Advice:
    """Chooses fixes that suit one environment, its driver and its GPUs."""

    def __init__(self, resolver: Resolver) -> None:
        self._target = resolver.target
        self._resolver = resolver

    @cached_property
    def installer(self) -> Installer:
        return self._target.once(Installer)

    def recommend(self, verb: str, *offered: Fix | None) -> str | None:
        """Return a sentence with the command for some fixes, or with the harm that it would do."""
        if not (fixes := list(filter(None, offered))):
            return None
        installed = self._target.once(Installed)
        unrequired = filterfalse(installed.demands, names_in(fixes, "reinstall"))
        try:
            fixes = [narrow(installed, fix, (), installed.find_leaving(fixes)) for fix in fixes]
            # Only `doctor` knows who loads a wheel, so here no wheel may take another's files.
            for name in [*names_in(fixes, "install"), *unrequired]:
                for rival in installed.by_name.keys() & availability.rivals_of(name):
                    user = min(installed.askers(rival), default="a package here")
                    raise Unsafe("unsafe.overwrites", wheel=name, rival=rival, name=user)
        except Unsafe as harm:
            return f"No fix is safe: {harm}"
        return f"To {verb} it: {self.installer.line(fixes)}"

    def append_fix(self, message: str, *fixes: Fix | None) -> str:
        """Return a message with the sentence that recommends some fixes, if there are any."""
        return ". ".join(filter(None, (message, self.recommend("fix", *fixes))))

    @property
    def uses_conda(self) -> bool:
        """Return whether the CUDA here comes from conda, so that wheels would hide it."""
        return self._target.distributions.has_cuda_from_conda()

    def ceiling(self, package: Package, major: int) -> str:
        """Return the specifier that keeps a library to versions with code for every GPU, or ""."""
        since, oldest = DROPPED_EARLY.get((package, major), ((), (0, 0)))
        is_dropped = any(gpu.architecture < oldest for gpu in self._resolver.hardware.gpus)
        return f"<{format_version(since)}" if is_dropped else ""

    def install(self, artifact: Artifact, release: Version, specifier: str = "") -> Fix | None:
        """Return the fix that installs an artifact for a CUDA release, if pip or conda has it."""
        package = artifact.package
        if not release:  # libcudnn.so.8, for one, is not made for the newest major
            majors = [
                (major,)
                for major in MAJORS
                if availability.has_a_version(artifact, major, specifier)
            ]
            release = choose_major_to_install(self._resolver, max(majors, default=()))
        has_minors = package.numbered_like_cuda or package in FOLLOW_THE_DRIVER
        if has_minors and len(release) == 1 and not specifier:
            release = self._choose_minor(artifact, release)
        is_made = availability.is_made(artifact, release, self._target.interpreter.arch)
        if not (is_made and availability.has_a_version(artifact, release[0], specifier)):
            return None
        specifier = ",".join(filter(None, (specifier, self.ceiling(package, release[0]))))
        release = availability.find_published_release(release)
        if package.conda and (self.uses_conda or not package.pip_name(release[0])):
            names = availability.conda_packages_of(artifact, release[0])
            is_whole_toolkit = availability.CONDA_TOOLKIT_11 in names  # whose version is CUDA's
            wanted = tuple(Wanted(name, "" if is_whole_toolkit else specifier) for name in names)
            return Fix("install", wanted, "conda", release) if wanted else None
        if not (name := package.wheel_for(release)):
            return None
        if package.numbered_like_cuda and not specifier:
            specifier = f"=={format_version(release)}.*"
        names = [*dict.fromkeys([name, *(c.pip_name(release[0]) for c in package.companions)])]
        return Fix("install", tuple(Wanted(wheel, specifier) for wheel in names))

    def _choose_minor(self, artifact: Artifact, major: Version) -> Version:
        """Return the release of a major that works with the compilers and the linker here."""
        hardware, releases = self._resolver.hardware, []
        # Without a compiler here, the linker must suit the one that is to come.
        has_a_compiler = any(self._resolver.preview(other, major) for other in (NVRTC, NVVM))
        feeders = [row("cudadevrt", "static")] if artifact is LINKER and has_a_compiler else []
        for other in NVRTC, LINKER, NVVM, *feeders:
            if other is not artifact and other not in self._resolver.settings.pins:
                # A package's damaged copy will be used again once it is reinstalled.
                damaged = filter(attrgetter("fault"), self._resolver.copies(other))
                repairable = (copy for copy in damaged if copy.package and copy.cuda[:1] == major)
                copy = self._resolver.preview(other, major) or next(repairable, None)
                releases += [copy.cuda] if copy and len(copy.cuda) > 1 else []
        if artifact.package in FOLLOW_THE_DRIVER:
            fitting = newest_for_driver(major[0], hardware)
            if can_target_all(fitting, hardware):  # then another fix replaces a minor that does not
                releases = [minor for minor in releases if can_target_all(minor, hardware)]
            if not releases:
                return next_release_of_cuda(self._target, hardware, major) or fitting
            if artifact in (NVRTC, NVVM) and len(fitting) > 1:
                releases.append(fitting)
        return max(releases, default=major) if artifact is LINKER else min(releases, default=major)

    def reinstall(self, copy: Candidate) -> Fix | None:
        """Return the fix that installs a copy's package again, if it came from one."""
        if not copy.package:
            return None
        if copy.in_wheel:
            return self.reinstall_wheel(copy.install, copy.package, copy.version)
        return Fix("reinstall", (Wanted(copy.package, f"={copy.version}"),), "conda")

    def is_in_the_environment(self, site: str) -> bool:
        """Return whether a directory of packages lies under the interpreter's prefixes."""
        real, prefixes = self._target.fs.real, self._target.interpreter.prefixes
        return any(real(site).startswith(os.path.join(real(prefix), "")) for prefix in prefixes)

    def reinstall_wheel(self, site: str, name: str, version: str) -> Fix:
        """Return the fix that installs a wheel again, in the directory where it is."""
        if self.is_in_the_environment(site):
            info = f"{name.replace('-', '_')}-{version}.dist-info"
            record = os.path.join(site, info, "RECORD")
            unrecorded = not self._target.fs.identity(record)
            return Fix("reinstall", (Wanted(name, f"=={version}"),), unrecorded=unrecorded)
        # In a --target directory pip replaces whole top directories, so all that share one go.
        installed = self._target.distributions.in_site(site)
        by_age = sorted(installed, key=lambda other: (other.name, parse_version(other.version)))
        versions = {
            other.name: other.version
            for other in by_age
            if other.name.startswith("nvidia-") or major_by_name(other.name)
        }
        versions[name] = version
        wanted = tuple(Wanted(wheel, f"=={number}") for wheel, number in versions.items())
        return Fix("reinstall", wanted, target=site)

    def repair(self, copy: Candidate, fault: Fault | None = None) -> Fix | None:
        """Return the fix for a copy that cannot be used: supply what it lacks, or reinstall it."""
        fault = fault or self._resolver.fault(copy)
        if fault and fault.code == "not-executable":  # as CUDA 12's compute-sanitizer wheel is
            return Fix("run", command=("chmod", "+x", copy.real_path), purpose="Let it be run")
        if not (fault and fault.soname):
            return self.reinstall(copy)
        lacking = find_library_row(fault.soname, self._target.windows)
        if lacking is None or lacking.is_part_of_driver:  # neither pip nor conda has it
            return None
        if lacking.package is copy.artifact.package:
            return self.reinstall(copy)
        if fault.copy:
            return self.repair(fault.copy)
        specifier = availability.specifier_for(lacking, fault.soname)
        return self.install(lacking, copy.cuda[:1], specifier)

    def explain_conflict(self, conflict: Conflict) -> tuple[str, Fix | None]:
        """Return a sentence about a conflict, and the fix for it."""
        conflict, release = blame_stray_copy(self._resolver, conflict)
        message, copy, other = describe_conflict(conflict, release), conflict.copy, conflict.other
        if other is None:
            return message, self.install(copy.artifact, release)
        if conflict.kind == "mixed-majors" and copy.artifact in (LINKER, NVRTC, NVVM):
            return message, self.install(copy.artifact, other.cuda[:1])  # a minor to suit them all
        if conflict.kind == "mixed-majors" or self.uses_conda:
            return message, self.install(copy.artifact, other.cuda)
        specifier = f">={format_version(other.cuda)},<{other.cuda[0] + 1}"
        return message, self.install(copy.artifact, other.cuda, specifier)
