"""Checks that the driver is the right file, is new enough, and starts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import DRIVER, row
from cuda_pathfinder._catalog.releases import RELEASES
from cuda_pathfinder._gpu.fit import can_target_all
from cuda_pathfinder._model import Candidate, Hardware, Requirement
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._resolve import ResolutionContext
from cuda_pathfinder._resolve.rules import DRIVER_PREFERENCES, usable
from cuda_pathfinder._search.strategies import DRIVER_ORDER
from cuda_pathfinder._tool.doctor.variables import (
    apply_to,
    drop_from_loader_path,
    put_on_loader_path,
    stop_using,
)
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.observe.sandbox import Answer
from cuda_pathfinder._versions import Version, is_older, parse_version

from ..context import DoctorContext
from ..driver_faults import DriverEvidence, add_cause, find_cause, report_no_driver
from ..finding import Finding, Note, Quote, Rejected, problem_if, report
from ..moves import move_environment
from .kernels import note_driver_for


def check_driver_files(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for a missing driver, or for a wrong one that the loader would take."""
    if context.target.hardware.given:
        return
    rules = ResolutionContext(context.resolver, Requirement(DRIVER))
    chosen = context.resolved.get("cuda")
    copies = context.copies(DRIVER)
    if not copies and DRIVER not in context.resolved.find_broken():
        yield report_no_driver(context.target)
    for copy in copies:
        rejection = rules.first_rejection((usable, *DRIVER_PREFERENCES), copy)
        if (
            not rejection
            or copy.origin.strategy == "pin"
            or (chosen and copy.real_path == chosen.real_path)
        ):
            continue
        is_first = copy is copies[0] and (copy.name in DRIVER.sonames or chosen is None)
        if not (is_first or copy.origin.variable == "LD_LIBRARY_PATH"):
            continue
        is_a_stub = rejection.fault and rejection.fault.code == "stub"
        finding = report(
            "stub-driver.found" if is_a_stub else "wrong-driver.found",
            problem_if(is_first),
            copy=copy,
            variable=copy.origin.variable,
            cause=copy.directory,
            origin=copy.origin,
            reason=Rejected(rejection, copy, rules.need),
        )
        if rejection.code == "not-wsl":
            finding = finding.with_note("remove-linux-driver")
        fix = (
            _switch_driver(context, copy, chosen) if is_first else stop_using(context.target, copy)
        )
        evidence = DriverEvidence(context.target)
        # With no other copy the machine has no driver, as in a container that was given no GPU.
        cause = None if fix or chosen else find_cause(evidence)
        yield add_cause(finding, cause, evidence) if cause else finding.with_fixes([fix])


def judge_age(context: DoctorContext, copy: Candidate | None, supports: Version) -> Finding:
    """Return whether a driver supports the CUDA in use. Another machine's driver has no `copy`."""
    resolved, hardware = context.resolved, context.resolver.hardware
    driver = Note("driver.elsewhere")
    if copy:
        kind = "driver.here" if copy.version else "driver.unversioned"
        driver = Note(kind, {"number": copy.version, "file": copy.path})
    if is_older(supports[:1], resolved.release):
        return _report_too_old(context, driver, _model.replace(hardware, driver=supports))
    installed = filter(None, map(resolved.get, ("nvrtc", "nvvm")))
    compilers = [copy for copy in installed if context.is_wanted(copy.artifact)]
    newer = [
        copy for copy in compilers if copy.major == supports[0] and is_older(supports, copy.cuda)
    ]
    # A compiler or a driver that does not know the GPU is a worse fault, with a finding of its own.
    if newer and can_target_all(newer[0].cuda, hardware) and can_target_all(supports, hardware):
        kind = "driver-older-than-compiler.ptx"
        finding = report(kind, "warning", driver=driver, supports=supports, copy=newer[0])
        # The table may have no wheels for the driver's own release.
        release = min(supports, max(RELEASES[-1], (supports[0], 0)))
        fixes = context.install([copy.artifact for copy in newer], release)
        return finding.with_fixes(fixes, is_ok_if_pinned=True)
    return report("driver.supports", "ok", driver=driver, supports=supports)


def _report_too_old(context: DoctorContext, driver: Note, hardware: Hardware) -> Finding:
    used, reason = context.resolved.release[0], context.resolver.release
    kind, supports = "driver-too-old.major", hardware.driver
    finding = report(kind, "problem", driver=driver, supports=supports, major=used, reason=reason)
    fixes, major = move_environment(context, hardware)
    finding = finding.with_fixes(fixes, moves_to=major)
    if can_target_all((used,), hardware):
        advice = "upgrade-driver-or-move" if major else "upgrade-driver"
        return finding.with_note(advice, newer_driver=note_driver_for(used), major=major)
    finding = finding.with_note("upgrade-is-no-help", major=used)
    return finding.with_note("move-to-major", major=major) if major else finding


def list_gpus(context: DoctorContext, started: Answer) -> list[Gpu]:
    """Return the GPUs that NVML lists, or else the one that a started driver has named."""
    gpus = list(context.resolver.hardware.gpus)
    return gpus or [Gpu(started["name"], divmod(started["arch"], 10))]


def judge_start(context: DoctorContext, driver: Candidate, answer: Answer) -> Finding:
    """Return the finding for a child's call of cuInit."""
    if "error" not in answer:
        return report("gpu.starts", "ok", gpus=list_gpus(context, answer))
    better = _find_better_driver(context, driver)
    nvml = context.resolver.resolve(Requirement(row("nvml")), on_path=False).picks
    partitions = context.target.hardware.partitions(nvml) if nvml else ()
    evidence = DriverEvidence(
        context.target,
        driver,
        answer["code"],
        better=better,
        gpus=len(partitions),
        partitions=partitions,
    )
    error = Quote(answer["error"])
    finding = report(
        "gpu.does-not-start", "problem", copy=driver, origin=driver.origin, error=error
    )
    switch = [_switch_driver(context, driver, better)]
    if not (cause := find_cause(evidence)):
        return finding.with_fixes(switch if better else [])
    finding = add_cause(replace(finding, status=cause.status), cause, evidence)
    return finding.with_fixes(switch) if cause.wrong_file else finding


def _find_better_driver(context: DoctorContext, driver: Candidate) -> Candidate | None:
    """Return another copy: WSL's own, that of the kernel module's version, or else any."""
    inventory, hardware = context.inventory, context.target.hardware
    wsl, module = hardware.find_wsl_directory(DRIVER), parse_version(hardware.kernel_module)

    def suits(copy: Candidate) -> bool:
        return copy.real_path.startswith(wsl) if wsl else not module or copy.numbers == module

    if (wsl or module) and suits(driver):
        return None
    # By strategy, since a pin would hide them.
    copies = [copy for name in DRIVER_ORDER for copy in inventory.copies(DRIVER, strategy=name)]
    others = [
        copy
        for copy in copies
        if copy.real_path != driver.real_path and copy.name in DRIVER.sonames
    ]
    sound = list(context.resolver.filter_usable(others))
    # A container's runtime may mount the host's library under its bare soname.
    unversioned = [] if wsl else [copy for copy in sound if not copy.numbers]
    return next(iter([*filter(suits, sound), *unversioned]), None)


def _switch_driver(context: DoctorContext, wrong: Candidate, right: Candidate | None) -> Fix | None:
    """Return the fix after which the loader gives every program the right driver."""
    target = context.target
    if wrong.origin.strategy == "pin" or target.windows:
        return stop_using(target, wrong)
    drop = drop_from_loader_path(target, wrong.directory)
    if right is None or right.name not in DRIVER.sonames:
        return drop
    fixes = [drop]
    # A loader path outranks the wheels' RUNPATHs, so a directory with more of CUDA stays off it.
    if all(artifact.is_part_of_driver for artifact in target.fs.libraries(right.directory)):
        fixes.append(put_on_loader_path(apply_to(target, drop), right.directory))
    for fix in fixes:
        link = apply_to(target, fix).loader.find(DRIVER.sonames[0], None)
        if link and target.fs.real(link.path) == right.real_path:
            return fix
    preloads = filter(None, (right.path, target.environ.get("LD_PRELOAD")))
    return Fix("set", variable="LD_PRELOAD", value=":".join(preloads))
