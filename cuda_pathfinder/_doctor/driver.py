"""The driver: is it the right file, is it new enough, and does it start?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._catalog.artifacts import DRIVER
from .._catalog.packages import OLDEST_DRIVER
from .._choice import rules
from .._choice.hardware import targets_all
from .._model import Candidate, Hardware, changed
from .._records import Gpu
from .._report.driver_evidence import Evidence
from .._report.driver_faults import cause_of, cause_of_no_driver, of_cause
from .._report.fixes import Fix
from .._report.gpus import gpu_lines
from .._report.results import named, way_of
from .._report.sentences import of_objection
from .._search.prediction import Prediction
from .._search.strategies import DRIVER_ORDER
from .._versions import Version, dotted, older, parse
from . import moves
from .case import Case, Check
from .sandbox import Answer


def files(case: Case) -> Iterator[Check]:
    """We step around a stub or an old compat driver. A program that asks the loader does not."""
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
        fix = _switch(case, copy, chosen) if is_first else case.stop_using(copy)
        yield Check(name, "problem" if is_first else "warning", message, [fix])


def _absence(case: Case) -> Check:
    """A warning, since much is built and tested where nothing is meant to run."""
    evidence = Evidence(case.inventory)
    cause = cause_of_no_driver(evidence)
    message = f"no driver was found, so nothing can run on a GPU: {of_cause(cause, evidence)}"
    return Check("driver", "warning", message, cause.fixes(evidence), is_optional=cause.is_optional)


def _switch(case: Case, wrong: Candidate, right: Candidate | None) -> Fix | None:
    """The change of a variable after which the loader gives every program the right driver."""
    if wrong.origin.strategy == "pin" or case.machine.windows:
        return case.stop_using(wrong)
    drop = case.drop_from_loader_path(wrong.directory)
    if right is None or right.name not in DRIVER.sonames:
        return drop
    before = case.machine.environ.get("LD_LIBRARY_PATH", "")
    kept = list(filter(None, re.split("[:;]", drop.value if drop else before)))
    if _loader_would_give(case, kept) == right.real:
        return drop
    # A loader path outranks the wheels' RUNPATHs, so a directory with more of CUDA stays off it.
    is_alone = all(artifact.of_driver for artifact in case.look.disk.libraries(right.directory))
    entries = list(dict.fromkeys([right.directory, *kept]))
    if is_alone and _loader_would_give(case, entries) == right.real:
        return Fix("set", variable="LD_LIBRARY_PATH", value=":".join(entries))
    preloads = filter(None, (right.path, case.machine.environ.get("LD_PRELOAD")))
    return Fix("set", variable="LD_PRELOAD", value=":".join(preloads))


def _loader_would_give(case: Case, loader_path: list[str]) -> str:
    """The real path of the driver, if LD_LIBRARY_PATH had these entries."""
    look, now = case.look, case.look.prediction
    entries = [now.expand(entry, "") for entry in loader_path]
    paths = changed(now.paths, python=[*now.paths.program_rpath, *entries], variable=entries)
    then = Prediction(look.machine, look.disk, look.layouts, now.checks, paths)
    link = then.find(DRIVER.sonames[0], None)
    return look.disk.real(link.path) if link else ""


def age(case: Case, driver: str, supports: Version) -> Check:
    """`driver` is what to call it."""
    survey, summary = case.survey, f"{driver} supports CUDA {dotted(supports)}"
    if older(supports[:1], survey.release):
        return _too_old(case, summary, changed(case.advice.hardware, driver=supports))
    compilers = filter(None, map(survey.get, ("nvrtc", "nvvm")))
    newer = [copy for copy in compilers if copy.major == supports[0] and older(supports, copy.cuda)]
    if newer and targets_all(newer[0].cuda, case.advice.hardware):  # or it has a worse fault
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
    better = _better_driver(case, driver)
    evidence = Evidence(case.inventory, driver, answer["code"], better=better, gpus=len(gpus))
    where = f"{driver.path} ({way_of(driver.origin)})"
    message = f"the driver {where} does not start: {answer['error']}"
    cause = cause_of(evidence)
    if cause is None:
        return Check("gpu", "problem", message, [_switch(case, driver, better)] if better else [])
    fixes = [_switch(case, driver, better)] if cause.wrong_file else cause.fixes(evidence)
    message += f", because {of_cause(cause, evidence)}"
    return Check("gpu", cause.status, message, fixes, is_optional=cause.is_optional)


def _better_driver(case: Case, driver: Candidate) -> Candidate | None:
    """Another copy: WSL's own, or that of the kernel module's version, or if none is known, any."""
    inventory = case.inventory
    wsl, module = inventory.wsl_directory(DRIVER), parse(inventory.kernel_module())

    def suits(copy: Candidate) -> bool:
        return copy.real.startswith(wsl) if wsl else not module or copy.numbers == module

    if (wsl or module) and suits(driver):
        return None
    # By strategy, since a pin would hide them.
    copies = [copy for name in DRIVER_ORDER for copy in inventory.copies(DRIVER, strategy=name)]
    others = [copy for copy in copies if copy.real != driver.real and copy.name in DRIVER.sonames]
    sound = list(case.situation.sound(others))
    # A container's runtime may mount the host's library under its bare soname.
    unversioned = [] if wsl else [copy for copy in sound if not copy.numbers]
    return next(iter([*filter(suits, sound), *unversioned]), None)
