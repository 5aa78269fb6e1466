"""Checks that the driver is the right file, is new enough, and starts."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._catalog import DRIVER, row
from cuda_pathfinder._catalog.packages import MAJORS, OLDEST_DRIVER
from cuda_pathfinder._explain.copies import describe_copy, describe_origin
from cuda_pathfinder._explain.sentences import describe_rejection
from cuda_pathfinder._gpu.fit import release_of_branch, targets_all
from cuda_pathfinder._model import Candidate, Hardware, Requirement, replace
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._resolve import ResolutionContext
from cuda_pathfinder._resolve.rules import DRIVER_PREFERENCES, usable
from cuda_pathfinder._search.strategies import DRIVER_ORDER
from cuda_pathfinder._target.loader import loader_path_entries
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.gpu_fit import branches_for
from cuda_pathfinder._tool.hardware.driver_faults import (
    DriverEvidence,
    cause_of_no_driver,
    describe_cause,
    find_cause,
    list_fixes,
)
from cuda_pathfinder._tool.observe.steps import Answer
from cuda_pathfinder._versions import Version, format_version, is_older, parse_version
from cuda_pathfinder.integrations.sentences import describe_gpu, describe_gpus

from ..context import JIT, DoctorContext, Finding, problem_if
from ..moves import move_environment
from .kernels import judge_nvrtc


def check_driver_files(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for a missing driver, or for a wrong one that the loader would take."""
    if context.target.hardware.given:
        return
    rules = ResolutionContext(context.resolver, Requirement(DRIVER))
    chosen = context.resolved.get("cuda")
    copies = context.copies(DRIVER)
    if not copies and DRIVER not in context.resolved.find_broken():
        evidence = DriverEvidence(context.target)
        cause = cause_of_no_driver(evidence)
        message = "no driver was found, so nothing can run on a GPU: "
        message += describe_cause(cause, evidence)
        # It is a warning, since much is built and tested where nothing is meant to run.
        fixes = list_fixes(cause, evidence)
        yield Finding("driver", "warning", message, fixes, is_optional=cause.is_optional)
    for copy in copies:
        rejection = rules.first_rejection((usable, *DRIVER_PREFERENCES), copy)
        if not rejection or copy.origin.strategy == "pin" or (chosen and copy.real == chosen.real):
            continue
        is_first = copy is copies[0] and (copy.name in DRIVER.sonames or chosen is None)
        if not (is_first or copy.origin.variable == "LD_LIBRARY_PATH"):
            continue
        reason = describe_rejection(rejection, copy, rules.need)
        name = "wrong-driver"
        message = f"{copy.path} ({describe_origin(copy.origin)}) is no usable driver: {reason}"
        if rejection.fault and rejection.fault.code == "stub":
            name, message = "stub-driver", f"{message}; programs that get it fail with error 34"
        if rejection.code == "not-wsl":
            message += ". Remove the Linux driver package that it came in"
        fix = _switch_driver(context, copy, chosen) if is_first else context.stop_using(copy)
        yield Finding(name, problem_if(is_first), message, [fix], cause=copy.directory)


def judge_age(context: DoctorContext, driver: str, supports: Version) -> Finding:
    """Return whether a driver supports the CUDA in use. `driver` is what to call it."""
    resolved, summary = context.resolved, f"{driver} supports CUDA {format_version(supports)}"
    if is_older(supports[:1], resolved.release):
        return _report_too_old(
            context, summary, replace(context.resolver.hardware, driver=supports)
        )
    installed = filter(None, map(resolved.get, ("nvrtc", "nvvm")))
    compilers = [copy for copy in installed if context.is_wanted(copy.artifact)]
    newer = [
        copy for copy in compilers if copy.major == supports[0] and is_older(supports, copy.cuda)
    ]
    # A compiler or a driver that does not know the GPU is a worse fault, with a finding of its own.
    hardware = context.resolver.hardware
    if newer and targets_all(newer[0].cuda, hardware) and targets_all(supports, hardware):
        message = f"{summary}, so it cannot compile PTX from {describe_copy(newer[0])}. Cubins run"
        fixes = context.install([copy.artifact for copy in newer], supports)
        return Finding("driver-older-than-compiler", "warning", message, fixes, defers=True)
    return Finding("driver", "ok", summary)


def _report_too_old(context: DoctorContext, summary: str, hardware: Hardware) -> Finding:
    used = context.resolved.release[0]
    fixes, major = move_environment(context, hardware)
    if targets_all((used,), hardware):
        oldest = OLDEST_DRIVER.get(used)
        advice = f"Upgrade the driver to {oldest} or newer" if oldest else "Upgrade the driver"
        advice += f", or move to builds for CUDA {major}" if major else ""
    else:
        advice = f"A newer driver would not help, since CUDA {used} does not run on every GPU here"
        advice += f". Move to builds for CUDA {major}" if major else ""
    message = (
        f"{summary}, and the process uses CUDA {used} ({context.resolved.decided_by}). {advice}"
    )
    return Finding("driver-too-old", "problem", message, fixes, moves_to=major)


def judge_start(context: DoctorContext, driver: Candidate, answer: Answer) -> Finding:
    """Return the finding for a child's call of cuInit."""
    gpus = context.resolver.hardware.gpus
    if "error" not in answer:
        first = Gpu(answer["name"], divmod(answer["arch"], 10))
        names = ", ".join(describe_gpus(gpus or [first]))
        return Finding("gpu", "ok", f"cuInit works, with {names}")
    better = _find_better_driver(context, driver)
    nvml = context.resolver.resolve(Requirement(row("nvml")), on_path=False).picks
    partitions = context.target.hardware.partitions(nvml) if nvml else ()
    evidence = DriverEvidence(
        context.target, driver, answer["code"], better=better, gpus=len(gpus), partitions=partitions
    )
    where = f"{driver.path} ({describe_origin(driver.origin)})"
    message = f"the driver {where} does not start: {answer['error']}"
    switch = [_switch_driver(context, driver, better)]
    if not (cause := find_cause(evidence)):
        return Finding("gpu", "problem", message, switch if better else [])
    fixes = switch if cause.wrong_file else list_fixes(cause, evidence)
    message += f", because {describe_cause(cause, evidence)}"
    return Finding("gpu", cause.status, message, fixes, is_optional=cause.is_optional)


def _find_better_driver(context: DoctorContext, driver: Candidate) -> Candidate | None:
    """Return another copy: WSL's own, that of the kernel module's version, or else any."""
    inventory, hardware = context.inventory, context.target.hardware
    wsl, module = hardware.wsl_directory(DRIVER), parse_version(hardware.kernel_module)

    def suits(copy: Candidate) -> bool:
        return copy.real.startswith(wsl) if wsl else not module or copy.numbers == module

    if (wsl or module) and suits(driver):
        return None
    # By strategy, since a pin would hide them.
    copies = [copy for name in DRIVER_ORDER for copy in inventory.copies(DRIVER, strategy=name)]
    others = [copy for copy in copies if copy.real != driver.real and copy.name in DRIVER.sonames]
    sound = list(context.resolver.sound(others))
    # A container's runtime may mount the host's library under its bare soname.
    unversioned = [] if wsl else [copy for copy in sound if not copy.numbers]
    return next(iter([*filter(suits, sound), *unversioned]), None)


def _switch_driver(context: DoctorContext, wrong: Candidate, right: Candidate | None) -> Fix | None:
    """Return the fix after which the loader gives every program the right driver."""
    if wrong.origin.strategy == "pin" or context.target.windows:
        return context.stop_using(wrong)
    drop = context.drop_from_loader_path(wrong.directory)
    if right is None or right.name not in DRIVER.sonames:
        return drop
    before = context.target.environ.get("LD_LIBRARY_PATH", "")
    kept = list(filter(None, loader_path_entries(drop.value if drop else before)))
    if _predict_driver(context, kept) == right.real:
        return drop
    # A loader path outranks the wheels' RUNPATHs, so a directory with more of CUDA stays off it.
    is_alone = all(
        artifact.is_part_of_driver for artifact in context.target.fs.libraries(right.directory)
    )
    entries = list(dict.fromkeys([right.directory, *kept]))
    if is_alone and _predict_driver(context, entries) == right.real:
        return Fix.of_loader_path(entries)
    preloads = filter(None, (right.path, context.target.environ.get("LD_PRELOAD")))
    return Fix("set", variable="LD_PRELOAD", value=":".join(preloads))


def _predict_driver(context: DoctorContext, loader_path: list[str]) -> str:
    """Return the real path of the driver, if LD_LIBRARY_PATH had these entries."""
    then = context.target.with_environ({"LD_LIBRARY_PATH": ":".join(loader_path)})
    link = then.loader.find(DRIVER.sonames[0], None)
    return then.fs.real(link.path) if link else ""


def check_other_machine(context: DoctorContext) -> Iterator[Finding]:
    """Yield how the driver and the GPUs of --driver and --gpu would do. Nothing is loaded."""
    if not context.request.elsewhere:
        return
    hardware, nvrtc = context.resolver.hardware, context.resolved.get("nvrtc")
    if hardware.driver:
        yield judge_age(context, "that machine's driver", hardware.driver)
    for machine in context.request.machines:
        yield from _check_branches(machine)
    # Where a package without code for a GPU pins nvrtc, that package's finding is the one cause.
    unfit = {each.package for each in context.findings if each.is_fault and "kernels:" in each.id}
    is_told = nvrtc and unfit & context.installed.askers(nvrtc.package)
    failure = nvrtc and not is_told and judge_nvrtc(context, nvrtc, hardware)
    yield failure or Finding("launch", "skipped", "nothing is loaded or run for another machine")


def check_host_toolkit(context: DoctorContext) -> Iterator[Finding]:
    """Yield which answers for another machine rest on files outside this environment."""
    if not context.request.elsewhere:
        return
    uses = {"the choice of CUDA": list(filter(None, map(context.resolved.chosen.get, JIT)))}
    if context.packages:
        uses = {
            f"the verdict on {package.name}": [each.copy for each in package.outcomes if each.copy]
            for package in context.asked
        }
    for answer, copies in uses.items():
        outside = [
            copy
            for copy in copies
            if not (copy.in_wheel or copy.origin.own or copy.artifact.is_part_of_driver)
            and not context.advice.is_in_the_environment(copy.directory)
        ]
        if outside:
            names = ", ".join(dict.fromkeys(copy.artifact.name for copy in outside))
            roots = ", ".join(dict.fromkeys(copy.install or copy.directory for copy in outside))
            message = f"{answer} rests on this host's {roots} ({names}), which must be there too"
            yield Finding("host-toolkit", "skipped", message, is_always_shown=True)


def _check_branches(hardware: Hardware) -> Iterator[Finding]:
    """Yield a finding for each GPU that the driver is too old or too new to list."""
    if not hardware.driver:
        return
    for gpu in hardware.gpus:
        first, last = branches_for(gpu.architecture)
        is_past_the_table = len(hardware.driver) == 1 and hardware.driver >= MAJORS[-1:]
        if first and is_older(hardware.driver, release_of_branch(first)):
            yield Finding("gpu", "problem", f"{describe_gpu(gpu)} takes driver {first} or newer")
        elif last and (is_past_the_table or is_older(release_of_branch(last), hardware.driver)):
            yield Finding("gpu", "problem", f"the last driver for {describe_gpu(gpu)} is {last}")
