"""What every check is given: the Target, what was read from it, and what was observed."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy as shallow_copy
from functools import cached_property, wraps
from typing import NamedTuple

from cuda_pathfinder._catalog import LINKER, NVRTC, RUNTIME_HEADERS, Artifact, row
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import (
    Binary,
    Candidate,
    Conflict,
    Fault,
    Hardware,
    Probe,
    Requirement,
    replace,
)
from cuda_pathfinder._resolve import ResolutionContext
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.doctor.variables import stop_using
from cuda_pathfinder._tool.env.selection import has_a_compiler
from cuda_pathfinder._tool.env.tree import is_in_a_tree
from cuda_pathfinder._tool.fix.advice import Advice
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.safety.installed import Installed
from cuda_pathfinder._tool.hardware.nodes import Node, find_common_hardware
from cuda_pathfinder._tool.lock.environment import assume_programs
from cuda_pathfinder._tool.lock.formats import Lock
from cuda_pathfinder._tool.observe.errors import Error
from cuda_pathfinder._tool.observe.importer import Trial
from cuda_pathfinder._tool.observe.observation import Observation
from cuda_pathfinder._tool.observe.runner import Runner
from cuda_pathfinder._tool.resolved_set import ResolvedSet
from cuda_pathfinder._versions import Version, is_binary_name, is_different
from cuda_pathfinder.integrations.metadata import BINARY_SUFFIXES, metadata_of
from cuda_pathfinder.integrations.programs import Outcome, Program
from cuda_pathfinder.integrations.programs.loader_path import LinkPlan
from cuda_pathfinder.integrations.programs.reader import ProgramReader
from cuda_pathfinder.integrations.variants import with_probe

from .discovery import find_unlinked
from .evidence import Evidence
from .finding import Fact, Finding, Fixes, Note
from .package import InstalledPackage

# What a JIT compiler needs.
JIT = (*map(row, ("nvrtc", "nvJitLink", "nvvm", "cudart")), row("cccl", "headers"))
# A mix among these breaks every compile. The others matter only to the programs that use them.
CORE = (NVRTC, LINKER, RUNTIME_HEADERS)
OWN_CHOICES = ("path", "RPATH", "RUNPATH", "unknown")  # of the reasons why a copy was loaded
CODE_SUFFIXES = (".py,", *BINARY_SUFFIXES)  # as they stand in the lines of a RECORD
EVALUATE_ENV = Fix(
    "evaluate",
    command=("env",),
    ours=True,
    purpose="Point build tools at the CUDA that Python gets",
)
# The planner takes this one even if the toolkit has no nvcc, since whoever offers it has checked.
USE_TOOLKIT = dataclasses.replace(
    EVALUATE_ENV, purpose="Give programs a toolkit of the chosen CUDA"
)
ENABLE = Fix(
    "run", command=("enable",), ours=True, purpose="Have this Python preload the right libraries"
)


class Request(NamedTuple):
    """The options that the user has given to `doctor`."""

    packages: Sequence[str] = ()  # only these, by import name or by distribution
    modules: Sequence[str] = ()  # to import first
    verify: bool = False  # hash every file of the wheels
    timeout: float = 60
    nodes: Sequence[Node] = ()  # judge for these, and leave the driver that is here alone
    errors: Sequence[Error] = ()  # those that `explain` is asked about
    caller: Observation | None = None  # of the process that has called `doctor()`
    ignore: Sequence[str] = ()  # globs for the ids of findings to leave out
    no_import: bool = False  # run no code of the environment's packages
    deep: bool = False  # run a computation on the GPU with each framework
    select: Callable[[Sequence[Finding]], list[Finding]] | None = None  # those to report and fix
    command: Sequence[str] | None = None  # to run once and watch
    pid: int | None = None  # of a running process to report on
    observation: Observation | None = None  # of that command or process
    own_variables: Collection[str] = ()  # those that the command sets itself
    lock: Lock | None = None  # judge its packages, and not the installed ones

    @property
    def elsewhere(self) -> Hardware | None:
        """Return the hardware that stands for all the other machines, if any are given."""
        return find_common_hardware(self.nodes) if self.nodes else None

    @property
    def is_watching(self) -> bool:
        """Return whether the request is about a command or a running process."""
        return self.command is not None or self.pid is not None

    @property
    def may_import(self) -> bool:
        """Return whether the packages are imported, and their libraries loaded."""
        return not (self.no_import or self.observation or self.nodes or self.lock)


class DoctorContext:
    """What a check may ask: the Target, its packages, the trials and the user's request.

    Without a `runner`, the checks that try things yield nothing. A wrong setting raises
    ConfigError. An `overlay` takes the place of the finder's own Target, which `before` has.
    """

    def __init__(
        self,
        finder: Finder,
        request: Request,
        runner: Runner | None = None,
        overlay: Target | None = None,
        before: DoctorContext | None = None,
    ) -> None:
        self._finder = finder
        self.request = request
        self.runner = runner
        self.show_progress = runner.show_progress if runner else lambda doing: None
        self.is_overlay = overlay is not None
        self.inventory = finder.inventory(overlay)
        self.target = self.inventory.target
        self.resolver = finder.resolver(self.inventory)
        self.resolved = ResolvedSet(self.resolver)
        self.current = self  # as the environment is, where `for_major` has made a copy
        self.installed = Installed(self.target)
        self.programs = ProgramReader(self.inventory)
        programs = self.programs.read_installed()
        if request.lock:
            programs = list(assume_programs(self.target, programs))
        self._has_linked_packages = bool(programs)
        programs += list(find_unlinked(self.target, self.programs, programs))
        self._before = before
        self.had_hooks: bool = (before or self).target.interpreter.has_hooks  # before any plan
        self.packages = list(map(self.make_package, programs))
        self.named = {name: self._find_package(name.strip()) for name in request.packages}
        # The packages that get a verdict.
        self.asked = list(filter(None, self.named.values())) if self.named else self.packages
        self.evidence: Evidence | None = None  # of a watched command or process
        if seen := request.observation:
            self.evidence = Evidence(seen, has_gpu=bool(self.resolver.hardware.gpus))
            self.asked = self.asked if before else self.used

    @cached_property
    def used(self) -> list[InstalledPackage]:
        """Return the packages that a watched command may have used, or else those asked about."""
        if not (seen := self.request.observation):
            return self.asked
        files = set(map(self.target.fs.real, seen.files))
        askers = [entry.needed_by for entry in seen.loaded] + [m.needed_by for m in seen.not_found]
        active = set(map(self.find_owner, [*seen.files, *askers]))
        compiled = {names[0] for path, names in self._claimants.items() if is_binary_name(path)}

        def is_used(package: InstalledPackage) -> bool:
            paths = {self.target.fs.real(binary.path) for binary in package.program.binaries}
            if paths & files or any(map(package.owns, active)):
                return True
            # Nothing shows whether a package that is all Python was imported.
            return not (paths or any(map(package.owns, compiled)))

        return [] if seen.root else list(filter(is_used, self.packages))

    @property
    def outcomes(self) -> list[Outcome]:
        """Return what comes of each need of every package."""
        return [outcome for package in self.packages for outcome in package.outcomes]

    def make_package(self, program: Program) -> InstalledPackage:
        """Return a program as a package, which is judged by what it was seen to load."""
        return InstalledPackage(program, self.resolver, self._find_observation)

    def _find_observation(self, program: Program) -> Observation | None:
        if self._before is None:
            trial = self.find_trial(program)
            return trial.observation if trial else self.request.observation
        if not (seen := self._before._find_observation(program)):
            return None
        # After a plan the loader may find other copies, but a package's own choices stay.
        chosen = [library for library in seen.loaded if library.why in OWN_CHOICES]
        return dataclasses.replace(seen, loaded=tuple(chosen))

    @property
    def advice(self) -> Advice:
        """Return what chooses the packages that supply or repair a component."""
        return self.resolved.advice

    def for_overlay(self, target: Target) -> DoctorContext:
        """Return a context that asks about every package of an overlay, and runs nothing."""
        overlay = with_probe(target, Probe(None, target.probe.given, target.probe.answers))
        request = self.request._replace(packages=())
        return DoctorContext(self._finder, request, None, overlay, self)

    def for_major(self, major: int) -> DoctorContext:
        """Return a context that resolves for a CUDA major, if one is given and no setting is."""
        if not major or (major,) == self.resolved.release[:1] or self.inventory.settings.cuda:
            return self
        context = shallow_copy(self)
        context.resolver = self.resolver.for_release(replace(self.resolver.release, cuda=(major,)))
        context.resolved = ResolvedSet(context.resolver)
        return context

    @cached_property
    def link_plan(self) -> LinkPlan:
        """Return what `run` would put on the loader path of a Python of this environment."""
        plan = LinkPlan()
        plan.add_installed(self.inventory, has_hooks=True)
        return plan

    def find_trial(self, program: Program) -> Trial | None:
        """Return what has come of a package's import, once it has ended, if there is one."""
        return self.runner.wait_for(program) if self.runner else None

    def has_loaded(self, program: Program, path: str) -> bool:
        """Return whether a package was seen to load a binary, whatever reading says of it."""
        trial, seen = self.find_trial(program), self.request.observation
        mapped = trial.mapped if trial else seen.files if seen and not seen.status else ()
        return self.target.fs.real(path) in mapped

    @cached_property
    def _claimants(self) -> dict[str, list[str]]:
        claimants: dict[str, list[str]] = {}
        for wheel in self.installed.by_name.values():
            for entry in metadata_of(self.target).record(wheel, *CODE_SUFFIXES) or ():
                claimants.setdefault(os.path.join(wheel.site, entry.file), []).append(wheel.name)
        return claimants

    def list_claimants(self, path: str) -> list[str]:
        """Return the distributions whose RECORD lists a file."""
        return self._claimants.get(path) or self._claimants.get(self.target.fs.real(path), [])

    def find_owner(self, path: str | None) -> str:
        """Return the name of the package that a file belongs to, or "" if it belongs to none."""
        name = next(iter(self.list_claimants(path)), "") if path else ""
        return package.name if (package := self.package_of(name)) and name else name

    def is_in_a_wheel(self, filename: str) -> bool:
        """Return whether any distribution has a file of some name."""
        return any(path.endswith(f"/{filename}") for path in self._claimants)

    def describe_asker(self, path: str | None) -> Fact:
        """Return the package that has asked for a library, or else the name of its file."""
        if not path or "/_ctypes." in path or path.startswith("<"):
            return Note("asker.unknown")
        return self.find_owner(path) or os.path.basename(path)

    def read_binary(self, path: str | None) -> Binary | None:
        """Return the library at a path, or None if there is none that can be read."""
        if not (path and is_binary_name(path)):
            return None
        image = self.target.loader.read_binary(path)
        return None if isinstance(image, Fault) else Binary(path, image)

    def package_of(self, distribution: str) -> InstalledPackage | None:
        """Return the package that uses CUDA of which a distribution is a part."""
        return next((package for package in self.packages if package.owns(distribution)), None)

    def _find_package(self, name: str) -> InstalledPackage | None:
        for package in self.packages:
            if package.owns(normalise(name)) or normalise(name) == normalise(package.program.name):
                return package
        if not (program := self.programs.read_package(name)):
            return None
        package = self.make_package(program)
        return self.package_of(package.name) or package

    def is_about(self, finding: Finding, package: InstalledPackage) -> bool:
        """Return whether a finding is about a package, or about a wheel that it uses."""
        if package.owns(finding.package) or finding.package in package.suppliers:
            return True
        if not finding.package or self.package_of(finding.package):
            return False
        return any(
            package.owns(demand.needed_by.name)
            for demand in self.installed.demands(finding.package)
        )

    def copies(self, artifact: Artifact) -> list[Candidate]:
        """Return the copies that a plain request for an artifact would choose from."""
        return list(ResolutionContext(self.resolver, Requirement(artifact)).copies())

    def has_copy(self, artifact: Artifact, major: Version) -> bool:
        """Return whether a component is installed for a CUDA major, even if it is broken."""
        if artifact in self.resolved.find_broken():
            return any(not is_different(copy.cuda, major) for copy in self.copies(artifact))
        chosen = self.resolved.chosen.get(artifact)
        return bool((chosen and not chosen.cuda) or self.resolver.preview(artifact, major))

    def is_wanted(self, artifact: Artifact) -> bool:
        """Return whether a package, or the user's own code, may ask a finder for a component."""
        if artifact in self.inventory.settings.pins or not self._has_linked_packages:
            return True
        askers = [package for package in self.packages if package.program.has_finder]
        needed = {artifact.package.pip for package in askers for artifact in package.needs}
        return artifact.package.pip in needed or (bool(askers) and artifact in CORE)

    def feeds_the_linker(self, compiler: Candidate) -> bool:
        """Return whether a compiler's output is ever linked. That of JAX's nvvm is not."""
        return compiler.artifact is NVRTC or self.is_wanted(compiler.artifact)

    # The fixes that checks of several subjects share.

    def install(self, artifacts: Iterable[Artifact], release: Version) -> Fixes:
        """Return the fixes that install some of NVIDIA's components in a CUDA release."""
        return [self.advice.install(artifact, release) for artifact in artifacts]

    def install_package(self, name: str, specifier: str, extras: Iterable[str] = ()) -> Fix:
        """Return the fix that installs a Python package, from conda if that is its source."""
        there = self.installed.by_name.get(name)
        is_condas = (
            metadata_of(self.target).is_from_conda(there) if there else self.advice.uses_conda
        )
        if is_condas and not name.startswith("nvidia-"):
            return Fix("install", (Wanted(name, specifier),), "conda")
        return Fix("install", (Wanted(name, specifier, tuple(sorted(extras))),))

    def resolve(self, conflict: Conflict) -> Fix | None:
        """Return the fix for two components that cannot work together."""
        return self.advice.explain_conflict(conflict)[1]

    def downgrade(self, compiler: Candidate, linker: Candidate) -> Fixes:
        """Return the fixes that take a compiler back to the release of an older linker."""
        artifact, nvcc = compiler.artifact, self.resolved.get("nvcc", "binary")
        if not (compiler.in_wheel and artifact.package.numbered_like_cuda and len(linker.cuda) > 1):
            return []
        if nvcc and nvcc.in_wheel and nvcc.cuda == compiler.cuda and artifact is not NVRTC:
            return self.install([artifact, nvcc.artifact], linker.cuda)
        return self.install([artifact], linker.cuda)

    def replace(self, copy: Candidate) -> Fix | None:
        """Return the fix for a copy that does not work: repair it, avoid it, or install another."""
        if is_in_a_tree(copy.path) and not self.target.fs.exists(copy.path):
            return EVALUATE_ENV if has_a_compiler(self.resolved) else stop_using(self.target, copy)
        if copy.origin.strategy == "pin":
            return stop_using(self.target, copy)
        fix = self.advice.repair(copy) or stop_using(self.target, copy)
        if fix or copy.artifact.is_part_of_driver:
            return fix
        return self.advice.install(copy.artifact, copy.cuda[:1] or self.resolved.release)


def for_each_package(
    check: Callable[[DoctorContext, InstalledPackage], Iterable[Finding]],
) -> Callable[[DoctorContext], Iterable[Finding]]:
    """Turn a check of one package into a check of all the packages that are asked about."""

    @wraps(check)
    def check_all(context: DoctorContext) -> Iterable[Finding]:
        return (finding for package in context.asked for finding in check(context, package))

    return check_all
