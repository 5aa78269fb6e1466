"""What every check is given, and the findings that it gives back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from copy import copy as shallow_copy
from functools import cached_property
from typing import Literal, NamedTuple

from cuda_pathfinder._catalog import LINKER, NVRTC, RUNTIME_HEADERS, Artifact, row
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Candidate, Hardware, Probe, Requirement, replace
from cuda_pathfinder._resolve import ResolutionContext, Resolver
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._target.loader import loader_path_entries
from cuda_pathfinder._tool.env.selection import has_a_compiler
from cuda_pathfinder._tool.env.tree import is_in_a_tree
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.safety.installed import Installed
from cuda_pathfinder._tool.hardware.given import join_machines
from cuda_pathfinder._tool.observe.importer import Trial
from cuda_pathfinder._tool.observe.runner import Runner
from cuda_pathfinder._tool.resolved_set import ResolvedSet
from cuda_pathfinder._versions import Version, is_different
from cuda_pathfinder.integrations.programs import Group, Outcome, Program
from cuda_pathfinder.integrations.programs.contents import consumer_of
from cuda_pathfinder.integrations.programs.loader_path import LinkPlan
from cuda_pathfinder.integrations.programs.reader import ProgramReader
from cuda_pathfinder.integrations.programs.simulation import Simulation

from .discovery import find_unlinked

# What a JIT compiler needs.
JIT = (*map(row, ("nvrtc", "nvJitLink", "nvvm", "cudart")), row("cccl", "headers"))
# A mix among these breaks every compile. The others matter only to the programs that use them.
CORE = (NVRTC, LINKER, RUNTIME_HEADERS)
EVALUATE_ENV = Fix(
    "evaluate",
    command=("env",),
    ours=True,
    purpose="Point build tools at the CUDA that Python gets",
)
ENABLE = Fix(
    "run", command=("enable",), ours=True, purpose="Have this Python preload the right libraries"
)
# The ids of the findings that concern every package which uses the GPU.
OF_THE_DRIVER = ("driver", "driver-too-old", "stub-driver", "wrong-driver", "gpu", "load:cuda")

Status = Literal["ok", "warning", "problem", "skipped"]
Fixes = list[Fix | None]  # None stands where no fix is known, and is left out of the plan


class Finding(NamedTuple):
    """A Finding is one result of a check, good or bad, with the fixes for it."""

    id: str
    status: Status
    message: str
    fixes: Iterable[Fix | None] = ()  # the plan takes all of them, or none
    package: str = ""  # the installed distribution whose verdict it counts towards
    fallback: Iterable[Fix | None] = ()  # for where the fixes would harm another package
    moves_to: int = 0  # the CUDA major that the fixes take the environment to, if they do
    is_optional: bool = False  # no program suffers, so the fixes are shown and left out of the plan
    defers: bool = False  # it counts as ok where a package requires things to stay as they are
    is_always_shown: bool = False  # even where only some packages are asked about
    cause: str = ""  # the id of the finding that explains it, or the directory of a wrong copy

    @property
    def is_fault(self) -> bool:
        """Return whether this is a problem or a warning."""
        return self.status in ("problem", "warning")


def problem_if(is_serious: bool) -> Status:
    """Return "problem" for a serious fault, and "warning" for another."""
    return "problem" if is_serious else "warning"


class Request(NamedTuple):
    """A Request holds the options that the user has given to `doctor`."""

    packages: Sequence[str] = ()  # only these, by import name or by distribution
    modules: Sequence[str] = ()  # to import first
    verify: bool = False  # hash every file of the wheels
    timeout: float = 60
    machines: Sequence[Hardware] = ()  # judge for these, and leave the driver that is here alone
    libraries: Sequence[str] = ()  # those that a program has failed to load
    loaded: Sequence[Candidate] = ()  # in the process that has called `doctor()`
    ignore: Sequence[str] = ()  # globs for the ids of findings to leave out
    no_import: bool = False  # run no code of the environment's packages
    deep: bool = False  # run a computation on the GPU with each framework
    select: Callable[[Sequence[Finding]], list[Finding]] | None = None  # those to report and fix

    @property
    def elsewhere(self) -> Hardware | None:
        """Return the hardware that stands for all the other machines, if any are given."""
        return join_machines(self.machines)

    @property
    def may_import(self) -> bool:
        """Return whether the packages are imported, and their libraries loaded."""
        return not (self.no_import or self.machines)


class InstalledPackage:
    """An InstalledPackage uses CUDA, and is judged as if it ran in a process of its own."""

    def __init__(
        self,
        program: Program,
        resolver: Resolver,
        is_disproved: Callable[[Target, Program, Outcome], bool] | None = None,
    ) -> None:
        self.program = program
        self.name = program.package_name
        self.label = f"{self.name} {program.version}".strip()
        self._resolver = resolver
        self._is_disproved = is_disproved

    @cached_property
    def groups(self) -> list[tuple[Group, list[Outcome]]]:
        """Return each group of its needs, with what comes of them."""
        simulation, groups = Simulation(self._resolver, thorough=True), []
        for group, outcomes in simulation.simulate_program(self.program):
            if not group.is_backend:  # most backends lack something, and need not wait for that
                outcomes = list(map(self._correct, outcomes))
            groups.append((group, outcomes))
        return groups

    def needs_loader_path(self, outcome: Outcome) -> bool:
        """Return whether `enable` may not help with a need, since only C code asks for it."""
        groups = [group for group, outcomes in self.groups if outcome in outcomes]
        return all(group.needs_loader_path(outcome) for group in groups)

    @cached_property
    def outcomes(self) -> dict[Outcome, Version]:
        """Return what comes of each library that it needs, with the major that it is needed in."""
        found: dict[Outcome, Version] = {}
        for group, outcomes in self.groups:
            if group.is_backend:  # the package works without one that cannot load
                continue
            for outcome in outcomes:
                if not (
                    outcome.need.artifact.is_part_of_driver and self._resolver.target.hardware.given
                ):
                    found.setdefault(outcome, group.cuda or self.program.cuda)
        return found

    def is_disproved(self, outcome: Outcome) -> bool:
        """Return whether its import has loaded what reading says it would not get."""
        need = outcome.need
        if (
            not (self._is_disproved and outcome.matters and need.soname)
            or need.artifact.is_part_of_driver
        ):
            return False
        return self._is_disproved(self._resolver.target, self.program, outcome)

    def _correct(self, outcome: Outcome) -> Outcome:
        if not self.is_disproved(outcome):
            return outcome
        copy = outcome.rescue or outcome.default
        return Outcome(replace(outcome.need, optional=not copy), copy, parent=outcome.parent)

    @cached_property
    def is_self_contained(self) -> bool:
        """Return whether it asks nothing of the environment but the driver's libraries."""
        needs = [need for group in self.program.groups for need in group.needs]
        is_only_the_driver = bool(needs) and all(need.artifact.is_part_of_driver for need in needs)
        is_for_the_cpu = not (self.program.groups or self.program.consumer)
        return (is_only_the_driver or is_for_the_cpu) and not self.program.has_finder

    @cached_property
    def usual_outcomes(self) -> list[Outcome]:
        """Return the outcomes without those of the libraries that it seldom opens."""
        return [outcome for outcome in self.outcomes if not outcome.need.rarely_used]

    @cached_property
    def needs(self) -> list[Artifact]:
        """Return the libraries that it usually needs, each once."""
        return list(dict.fromkeys(outcome.need.artifact for outcome in self.usual_outcomes))

    @cached_property
    def missing(self) -> list[Outcome]:
        """Return the outcomes for which the machine has no copy, apart from the driver's."""
        missing = []
        for outcome, cuda in self.outcomes.items():
            need, parent = outcome.need, outcome.parent
            # A finder may come up with a library of another major, whose needs are its own.
            is_foreign = parent and self.program.has_finder and is_different(parent.cuda, cuda)
            is_lacking = need.soname and outcome.matters and not outcome.copy
            if is_lacking and not (is_foreign or need.artifact.is_part_of_driver):
                missing.append(outcome)
        return missing

    @cached_property
    def suppliers(self) -> set[str]:
        """Return the names of the pip and conda packages whose files it gets."""
        copies = [copy for each in self.usual_outcomes for copy in (each.default, each.rescue)]
        return {copy.package for copy in copies if copy and copy.package}

    def needs_wheel(self, name: str) -> bool:
        """Return whether a wheel has a library that it needs, in the package's own major."""
        majors = self.program.cuda[:1] or MAJORS
        return name in {each.package.pip_name(major) for each in self.needs for major in majors}

    def owns(self, distribution: str) -> bool:
        """Return whether a distribution is a part of it. JAX, for one, comes as several."""
        consumer = self.program.consumer
        return distribution == self.name or bool(consumer and consumer_of(distribution) is consumer)


class DoctorContext:
    """A DoctorContext gives a check the Target, what was read from it, and the request.

    Without a `runner`, the checks that try things yield nothing. A wrong setting raises
    ConfigError. An `overlay` takes the place of the finder's own Target.
    """

    def __init__(
        self,
        finder: Finder,
        request: Request,
        runner: Runner | None = None,
        overlay: Target | None = None,
        is_disproved: Callable[[Target, Program, Outcome], bool] | None = None,
    ) -> None:
        self._finder = finder
        self.request = request
        self.runner = runner
        self.is_overlay = overlay is not None
        self.inventory = finder.inventory(overlay)
        self.target = self.inventory.target
        self._adopt(finder.resolver(self.inventory))
        self.current = self  # as the environment is, where `for_major` has made a copy
        self.installed = Installed(self.target)
        self.programs = ProgramReader(self.inventory)
        programs = self.programs.read_installed()
        self._has_linked_packages = bool(programs)
        programs += list(find_unlinked(self.target, self.programs, programs))
        self._is_disproved = runner.importer.disproves if runner else is_disproved
        self.packages = list(map(self.make_package, programs))
        self.named = {name: self._find_package(name.strip()) for name in request.packages}
        # The packages that get a verdict.
        self.asked = list(filter(None, self.named.values())) if self.named else self.packages
        self.findings: list[Finding] = []  # those of the checks so far

    def make_package(self, program: Program) -> InstalledPackage:
        """Return a program as a package, whose trial corrects what reading predicts for it."""
        return InstalledPackage(program, self.resolver, self._is_disproved)

    def _adopt(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.resolved = ResolvedSet(resolver)
        self.advice = self.resolved.advice

    def for_overlay(self, target: Target) -> DoctorContext:
        """Return a context that asks about every package of an overlay, and runs nothing."""
        overlay = target.with_probe(Probe(None, target.probe.given, target.probe.answers))
        is_disproved = self.runner.importer.has_disproved if self.runner else self._is_disproved
        request = self.request._replace(packages=())
        return DoctorContext(self._finder, request, None, overlay, is_disproved)

    def for_major(self, major: int) -> DoctorContext:
        """Return a copy with no findings, resolved for a major unless it is 0 or one is set."""
        context = shallow_copy(self)
        context.findings = []
        if major and (major,) != self.resolved.release[:1] and not self.inventory.settings.cuda:
            context._adopt(self.resolver.for_release(replace(self.resolver.release, cuda=(major,))))
        return context

    def for_package(self, package: InstalledPackage) -> DoctorContext:
        """Return a copy in which only one package is asked about."""
        context = shallow_copy(self)
        context.asked = [package]
        return context

    def show_progress(self, doing: str) -> None:
        """Tell the user what takes so long."""
        if self.runner:
            self.runner.show_progress(doing)

    @cached_property
    def link_plan(self) -> LinkPlan:
        """Return what `run` would put on the loader path of a Python of this environment."""
        plan = LinkPlan()
        plan.add_installed(self.inventory, has_hooks=True)
        return plan

    def find_trial(self, program: Program) -> Trial | None:
        """Return what has come of a package's import, once it has ended, if there is one."""
        return self.runner.importer.wait_for(program) if self.runner else None

    def has_loaded(self, program: Program, path: str) -> bool:
        """Return whether a package's import has loaded a binary, whatever reading says of it."""
        trial = self.find_trial(program)
        return trial is not None and self.target.fs.real(path) in trial.mapped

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
            package.owns(each.needed_by.name) for each in self.installed.demands(finding.package)
        )

    def copies(self, artifact: Artifact) -> list[Candidate]:
        """Return the copies that a plain request for an artifact would choose from."""
        return list(ResolutionContext(self.resolver, Requirement(artifact)).copies())

    def has_copy(self, artifact: Artifact, major: Version) -> bool:
        """Return whether our search has a copy for a major. A broken one has its own finding."""
        if artifact in self.resolved.find_broken():
            return any(not is_different(copy.cuda, major) for copy in self.copies(artifact))
        chosen = self.resolved.chosen.get(artifact)
        return bool((chosen and not chosen.cuda) or self.resolver.preview(artifact, major))

    def is_wanted(self, artifact: Artifact) -> bool:
        """Return whether a package, or else the user's own code, may ask our search for it."""
        if artifact in self.inventory.settings.pins or not self._has_linked_packages:
            return True
        askers = [package for package in self.packages if package.program.has_finder]
        needed = {each.package.pip for package in askers for each in package.needs}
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
        is_condas = self.target.metadata.is_from_conda(there) if there else self.advice.uses_conda
        if is_condas and not name.startswith("nvidia-"):
            return Fix("install", (Wanted(name, specifier),), "conda")
        return Fix("install", (Wanted(name, specifier, tuple(sorted(extras))),))

    def downgrade(self, compiler: Candidate, linker: Candidate) -> Fixes:
        """Return the fixes that take a compiler back to the release of an older linker."""
        artifact, nvcc = compiler.artifact, self.resolved.get("nvcc", "binary")
        if not (compiler.in_wheel and artifact.package.numbered_like_cuda and len(linker.cuda) > 1):
            return []
        if nvcc and nvcc.in_wheel and nvcc.cuda == compiler.cuda and artifact is not NVRTC:
            return self.install([artifact, nvcc.artifact], linker.cuda)
        return self.install([artifact], linker.cuda)

    def stop_using(self, copy: Candidate) -> Fix | None:
        """Return the fix that takes a copy out of the search, if a variable brought it in."""
        variable = copy.origin.variable
        if variable == "LD_LIBRARY_PATH":
            directory = copy.install if copy.origin.route == "toolkit" else copy.directory
            return self.drop_from_loader_path(directory)
        if variable != "PATH" and variable in self.target.environ:
            return Fix("unset", variable=variable)
        return None

    def drop_from_loader_path(self, directory: str) -> Fix | None:
        """Return the fix that takes a directory, or else all below it, off LD_LIBRARY_PATH."""
        target = self.target
        entries = loader_path_entries(target.environ.get("LD_LIBRARY_PATH", ""))
        reals = {each: target.fs.real(absolute(target.loader.expand(each, ""))) for each in entries}
        real = target.fs.real(directory)
        gone = [entry for entry in entries if reals[entry] == real]
        gone = gone or [entry for entry in entries if reals[entry].startswith(real + os.sep)]
        if not gone:
            return None
        return Fix.of_loader_path(entry for entry in entries if entry not in gone)

    def replace(self, copy: Candidate) -> Fix | None:
        """Return the fix for a copy that does not work: repair it, avoid it, or install another."""
        if is_in_a_tree(copy.path) and not self.target.fs.exists(copy.path):
            return EVALUATE_ENV if has_a_compiler(self.resolved) else self.stop_using(copy)
        if copy.origin.strategy == "pin":
            return self.stop_using(copy)
        fix = self.advice.repair(copy) or self.stop_using(copy)
        if fix or copy.artifact.is_part_of_driver:
            return fix
        return self.advice.install(copy.artifact, copy.cuda[:1] or self.resolved.release)
