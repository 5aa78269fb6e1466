"""The result of an examination: a verdict for each package, the findings, and the plan."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from cuda_pathfinder._catalog import DRIVER
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.installers import Installer
from cuda_pathfinder._tool.observe.observation import Observation
from cuda_pathfinder._versions import Version
from cuda_pathfinder.integrations.sentences import wanted_name

from .context import DoctorContext, Request
from .discovery import NVML
from .finding import OF_THE_DRIVER, Fact, Finding
from .package import InstalledPackage, read_loaded
from .startup_files import add_places

Tried = Literal["read", "failed", "imported", "computed"]


class PackageVerdict(NamedTuple):
    """A PackageVerdict holds the problems and warnings of one package."""

    name: str
    version: str
    cuda: Version  # what it is built for
    uses_cuda: bool
    findings: Sequence[Finding]
    tried: Tried = "read"
    libraries: Mapping[str, str] = {}  # the file that it gets for each name that it asks for

    @property
    def label(self) -> str:
        """Return its name with its version."""
        return f"{self.name} {self.version}".strip()

    @property
    def status(self) -> Literal["ok", "warning", "problem"]:
        """Return the status of its worst finding."""
        return find_worst_status(self.findings)


class Diagnosis(NamedTuple):
    """A Diagnosis holds what an examination has found, and the plan to fix it."""

    checks: Sequence[Finding]
    plan: Sequence[Fix]
    installer: Installer
    verdicts: Sequence[PackageVerdict] = ()
    request: Request = Request()
    hardware: Hardware = Hardware()
    driver_version: str | None = None  # "" if it is unknown, and None if there is no driver
    askers: Mapping[str | None, Fact] = {}  # who is behind each `needed_by` of the observation
    versions: Mapping[str, str] = {}  # of every installed distribution
    nodes: Sequence[Diagnosis] = ()  # with `--gpu` or `--driver`, that of each kind of node

    @property
    def status(self) -> Literal["ok", "warning", "problem"]:
        """Return the status of its worst finding."""
        return find_worst_status(self.checks)

    def list_faults_of(self, name: str) -> list[Finding]:
        """Return the problems and warnings of one package."""
        verdicts = [verdict for verdict in self.verdicts if verdict.name == name]
        return [finding for verdict in verdicts for finding in verdict.findings]


def find_worst_status(findings: Sequence[Finding]) -> Literal["ok", "warning", "problem"]:
    """Return "problem" or "warning" if a finding is one, and "ok" otherwise."""
    statuses = {finding.status for finding in findings if finding.is_fault}
    return "problem" if "problem" in statuses else "warning" if statuses else "ok"


def make_diagnosis(
    context: DoctorContext, findings: Sequence[Finding], plan: list[Fix]
) -> Diagnosis:
    """Return the diagnosis for some findings and their plan."""
    findings = [
        add_places(context.target, finding) if finding.is_fault else finding for finding in findings
    ]
    verdicts = []
    # A watched command gets one verdict as a whole.
    for package in context.asked if not context.evidence else ():
        program, uses_cuda = package.program, bool(package.program.groups)
        own = [
            finding
            for finding in findings
            if finding.is_fault and _affects(context, finding, package)
        ]
        verdict = PackageVerdict(package.name, program.version, program.cuda, uses_cuda, own)
        tried, libraries = _classify_trial(context, package), _list_libraries(context, package)
        verdicts.append(verdict._replace(tried=tried, libraries=libraries))
    installer, hardware = context.advice.installer, context.resolver.hardware
    driver = None if context.target.hardware.given else context.resolved.get("cuda")
    version = driver.version if driver else None
    versions = {name: found.version for name, found in sorted(context.installed.by_name.items())}
    seen = context.request.observation or Observation()
    paths = [entry.needed_by for entry in seen.loaded] + [miss.needed_by for miss in seen.not_found]
    askers = {path: context.describe_asker(path) for path in paths}
    return Diagnosis(
        findings, plan, installer, verdicts, context.request, hardware, version, askers, versions
    )


def _list_libraries(context: DoctorContext, package: InstalledPackage) -> dict[str, str]:
    """Return the file for each library. Outside a wheel, a link's target tells the version."""
    has_hooks, paths = context.target.interpreter.has_hooks, {}
    for outcome in package.outcomes:
        if copy := (outcome.rescue if has_hooks else None) or outcome.default:
            paths[wanted_name(outcome)] = (
                os.path.normpath(copy.file) if copy.in_wheel else copy.real_path
            )
    return paths


def _affects(context: DoctorContext, finding: Finding, package: InstalledPackage) -> bool:
    """Return whether a finding is about a package, or keeps the driver from working for it."""
    if finding.id == "processor":
        return True
    if finding.id not in OF_THE_DRIVER or finding.status != "problem":
        return context.is_about(finding, package)
    program = package.program
    if finding.id == "driver-too-old":  # a package with a major of its own has its own finding
        return program.has_finder and not program.cuda
    if finding.id in ("stub-driver", "wrong-driver"):
        seen = read_loaded(context.inventory, package.observation or Observation())
        if drivers := [copy.real_path for copy in seen.values() if copy.artifact is DRIVER]:
            return context.target.fs.real(finding.path) in drivers
        if context.target.interpreter.has_hooks:
            return False
    needs = [need.artifact for group in program.groups for need in group.needs]
    return any(artifact is not NVML for artifact in needs)


def _classify_trial(context: DoctorContext, package: InstalledPackage) -> Tried:
    """Return whether a package was only read, failed to import, imported, or computed."""
    if not (context.runner and (trial := context.find_trial(package.program))):
        return "read"
    if trial.error:
        return "failed"
    return "computed" if package.name in context.runner.computed else "imported"
