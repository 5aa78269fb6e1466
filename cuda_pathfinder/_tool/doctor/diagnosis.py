"""The result of an examination: a verdict for each package, the findings, and the plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from cuda_pathfinder._model import Hardware
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.installers import Installer
from cuda_pathfinder._versions import Version, format_version
from cuda_pathfinder.integrations.sentences import describe_gpus

from .context import OF_THE_DRIVER, DoctorContext, Finding, InstalledPackage, Status
from .discovery import NVML
from .startup_files import add_places


class PackageVerdict(NamedTuple):
    """A PackageVerdict holds the problems and warnings of one package."""

    name: str
    version: str
    cuda: Version  # what it is built for
    uses_cuda: bool
    findings: Sequence[Finding]
    tried: Literal["read", "imported", "computed"] = "read"

    @property
    def label(self) -> str:
        """Return its name with its version."""
        return f"{self.name} {self.version}".strip()

    @property
    def status(self) -> Status:
        """Return the status of its worst finding."""
        statuses = {finding.status for finding in self.findings}
        return "problem" if "problem" in statuses else "warning" if statuses else "ok"


class Diagnosis(NamedTuple):
    """A Diagnosis holds what an examination has found, and the plan to fix it."""

    checks: Sequence[Finding]
    plan: Sequence[Fix]
    installer: Installer
    verdicts: Sequence[PackageVerdict] = ()
    setting: Sequence[str] = ()  # the GPUs and the driver, in words
    hardware: Hardware = Hardware()
    driver_version: str | None = None  # "" if it is unknown, and None if there is no driver


def make_diagnosis(
    context: DoctorContext, findings: Sequence[Finding], plan: list[Fix]
) -> Diagnosis:
    """Return the diagnosis for some findings and their plan."""
    findings = [add_places(context.target, each) if each.is_fault else each for each in findings]
    verdicts = []
    for package in context.asked:
        program, uses_cuda = package.program, bool(package.program.groups)
        own = [each for each in findings if each.is_fault and _affects(context, each, package)]
        verdict = PackageVerdict(package.name, program.version, program.cuda, uses_cuda, own)
        verdicts.append(verdict._replace(tried=_tell_how_far(context, package)))
    hardware, setting = context.resolver.hardware, _describe_hardware(context)
    if context.request.ignore:  # a package may be "ok" only for that
        setting.append(f"ignoring {' and '.join(context.request.ignore)}")
    driver = None if context.target.hardware.given else context.resolved.get("cuda")
    version = driver.version if driver else None
    return Diagnosis(findings, plan, context.advice.installer, verdicts, setting, hardware, version)


def _affects(context: DoctorContext, finding: Finding, package: InstalledPackage) -> bool:
    """Return whether a finding is about a package, or keeps the driver from working for it."""
    if finding.id not in OF_THE_DRIVER or finding.status != "problem":
        return context.is_about(finding, package)
    program = package.program
    if finding.id == "driver-too-old":  # a package with a major of its own has its own finding
        return program.has_finder and not program.cuda
    if finding.id in ("stub-driver", "wrong-driver") and context.target.interpreter.has_hooks:
        return False
    needs = [need.artifact for group in program.groups for need in group.needs]
    return any(artifact is not NVML for artifact in needs)


def _tell_how_far(
    context: DoctorContext, package: InstalledPackage
) -> Literal["read", "imported", "computed"]:
    """Return how far a package was tried, whatever came of it."""
    importer = context.runner.importer if context.runner else None
    if not (importer and importer.wait_for(package.program)):
        return "read"
    return "computed" if package.name in importer.computed else "imported"


def _describe_hardware(context: DoctorContext) -> list[str]:
    hardware, driver = context.resolver.hardware, context.resolved.get("cuda")
    parts = describe_gpus(hardware.gpus)
    if context.target.hardware.given:
        parts, driver = ["for another machine", *parts], None
    name = f"driver {driver.version}" if driver and driver.version else "a driver"
    if hardware.driver:
        return [*parts, f"{name} (CUDA {format_version(hardware.driver)})"]
    return [*parts, name] if driver else parts
