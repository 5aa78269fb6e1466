"""The driver: is it the right file, is it new enough, and does it start?"""

from __future__ import annotations

from collections.abc import Iterator

from .._catalog.artifacts import DRIVER
from .._catalog.packages import OLDEST_DRIVER
from .._choice import rules
from .._choice.hardware import targets_all
from .._model import Candidate, Hardware, changed
from .._records import Gpu
from .._report.driver_evidence import DriverEvidence
from .._report.driver_faults import cause_of, cause_of_no_driver, of_cause
from .._report.gpus import gpu_lines
from .._report.results import named, way_of
from .._report.sentences import of_objection
from .._versions import Version, dotted, older
from . import moves
from .case import Case, Check
from .driver_switch import better_driver, switch
from .sandbox import Answer


def files(case: Case) -> Iterator[Check]:
    """We step around a stub or a compat driver. A program that asks the loader does not."""
    if case.situation.probe.assumed:
        return
    question, chosen = case.question(DRIVER), case.survey.get("cuda")
    copies = list(question.copies())
    if not copies and DRIVER not in case.survey.broken():
        yield _absence(case)
    for copy in copies:
        objection = rules.first_objection((rules.usable, *rules.DRIVER_PREFERENCES), copy, question)
        if not objection or copy.origin.strategy == "pin" or (chosen and copy.real == chosen.real):
            continue
        is_first = copy is copies[0] and (copy.name in DRIVER.sonames or chosen is None)
        if not (is_first or copy.origin.variable == "LD_LIBRARY_PATH"):
            continue
        reason = of_objection(objection, copy, question.need)
        name = "wrong-driver"
        message = f"{copy.path} ({way_of(copy.origin)}) is no usable driver: {reason}"
        if objection.fault and objection.fault.code == "stub":
            name, message = "stub-driver", f"{message}; programs that get it fail with error 34"
        if objection.ground == "not-wsl":
            message += ". Remove the Linux driver package that it came in"
        fix = switch(case, copy, chosen) if is_first else case.stop_using(copy)
        yield Check(name, "problem" if is_first else "warning", message, [fix])


def _absence(case: Case) -> Check:
    """A warning, since much is built and tested where nothing is meant to run."""
    evidence = DriverEvidence(case.inventory)
    cause = cause_of_no_driver(evidence)
    message = f"no driver was found, so nothing can run on a GPU: {of_cause(cause, evidence)}"
    return Check("driver", "warning", message, cause.fixes(evidence), is_optional=cause.is_optional)


def age(case: Case, driver: str, supports: Version) -> Check:
    """`driver` is what to call it."""
    survey, summary = case.survey, f"{driver} supports CUDA {dotted(supports)}"
    if older(supports[:1], survey.release):
        return _too_old(case, summary, changed(case.advice.hardware, driver=supports))
    installed = filter(None, map(survey.get, ("nvrtc", "nvvm")))
    compilers = [copy for copy in installed if case.is_wanted(copy.artifact)]
    newer = [copy for copy in compilers if copy.major == supports[0] and older(supports, copy.cuda)]
    # A compiler or a driver that does not know the GPU is a worse fault, with a finding of its own.
    hardware = case.advice.hardware
    if newer and targets_all(newer[0].cuda, hardware) and targets_all(supports, hardware):
        message = f"{summary}, so it cannot compile PTX from {named(newer[0])}. Cubins run"
        fixes = case.install([copy.artifact for copy in newer], supports)
        return Check("driver-older-than-compiler", "warning", message, fixes, defers=True)
    return Check("driver", "ok", summary)


def _too_old(case: Case, summary: str, hardware: Hardware) -> Check:
    used = case.survey.release[0]
    fixes, major = moves.of_the_environment(case, hardware)
    if targets_all((used,), hardware):
        oldest = OLDEST_DRIVER.get(used)
        advice = f"Upgrade the driver to {oldest} or newer" if oldest else "Upgrade the driver"
        advice += f", or move to builds for CUDA {major}" if major else ""
    else:
        advice = f"A newer driver would not help, since CUDA {used} does not run on every GPU here"
        advice += f". Move to builds for CUDA {major}" if major else ""
    message = f"{summary}, and the process uses CUDA {used} ({case.survey.decided_by}). {advice}"
    return Check("driver-too-old", "problem", message, fixes, moves_to=major)


def start(case: Case, driver: Candidate, answer: Answer) -> Check:
    """What came of cuInit."""
    gpus = case.advice.hardware.gpus
    if "error" not in answer:
        first = Gpu(answer["name"], divmod(answer["arch"], 10))
        return Check("gpu", "ok", f"cuInit works, with {', '.join(gpu_lines(gpus or [first]))}")
    better = better_driver(case, driver)
    evidence = DriverEvidence(case.inventory, driver, answer["code"], better=better, gpus=len(gpus))
    where = f"{driver.path} ({way_of(driver.origin)})"
    message = f"the driver {where} does not start: {answer['error']}"
    cause = cause_of(evidence)
    if cause is None:
        return Check("gpu", "problem", message, [switch(case, driver, better)] if better else [])
    fixes = [switch(case, driver, better)] if cause.wrong_file else cause.fixes(evidence)
    message += f", because {of_cause(cause, evidence)}"
    return Check("gpu", cause.status, message, fixes, is_optional=cause.is_optional)
