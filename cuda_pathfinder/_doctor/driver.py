"""The driver: is it the right file, is it new enough, and does it start?"""

from __future__ import annotations

from collections.abc import Iterator

from .._catalog.artifacts import DRIVER
from .._catalog.consumers import BINDINGS, CUPY, DECIDERS, TORCH
from .._catalog.packages import OLDEST_DRIVER
from .._choice import rules
from .._model import Candidate
from .._report.advice import DRIVER_ADVICE
from .._report.fixes import Fix, Wanted
from .._report.results import named, way_of
from .._report.sentences import of_objection
from .._versions import Version, dotted, older
from .case import JIT, Case, Check
from .sandbox import Answer

NO_DEVICE, MISMATCH = 100, 803
INIT_ERRORS = {
    34: "it is a link stub",
    MISMATCH: "it is not the version of the kernel module",
    804: "it is a compat driver, which this GPU does not support",
}


def files(case: Case) -> Iterator[Check]:
    """We step around a stub or an old compat driver. A program that asks the loader does not."""
    question, chosen = case.question(DRIVER), case.survey.get("cuda")
    copies = list(question.copies())
    if not copies and DRIVER not in case.survey.broken():
        message = f"no driver was found, so nothing can run on a GPU. {DRIVER_ADVICE}"
        yield Check("driver", "warning", message)
    for copy in copies:
        objection = rules.first_objection((rules.usable, rules.suits_the_kernel), copy, question)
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
        yield Check(name, "problem" if is_first else "warning", message, [case.stop_using(copy)])


def age(case: Case, driver: Candidate, supports: Version) -> Check:
    survey = case.survey
    version = driver.version or "of unknown version"
    summary = f"the driver {version} ({driver.path}) supports CUDA {dotted(supports)}"
    if older(supports[:1], survey.release):
        oldest = OLDEST_DRIVER.get(survey.release[0])
        upgrade = f"Upgrade the driver to {oldest} or newer" if oldest else "Upgrade the driver"
        message = (
            f"{summary}, and the process uses CUDA {survey.release[0]} ({survey.decided_by}). "
            f"{upgrade}, or move to builds for CUDA {supports[0]}"
        )
        return Check("driver-too-old", "problem", message, move_to(case, supports[0]))
    compilers = filter(None, map(survey.get, ("nvrtc", "nvvm")))
    newer = [copy for copy in compilers if copy.major == supports[0] and older(supports, copy.cuda)]
    if newer:
        message = f"{summary}, so it cannot compile PTX from {named(newer[0])}. Cubins run"
        fixes = case.install([copy.artifact for copy in newer], supports)
        return Check("driver-older-than-compiler", "warning", message, fixes)
    return Check("driver", "ok", summary)


def move_to(case: Case, major: int) -> list[Fix | None]:
    """Install the JIT set of another major, and the consumers that are built for it."""
    builds = filter(None, map(case.look.packages.build_of, DECIDERS))
    others = {build.consumer: build for build in builds if build.cuda != (major,)}
    if TORCH in others:  # its builds come from an index of its own
        return []
    fixes = case.install(JIT, (major,))
    if case.inventory.settings.cuda:
        fixes.append(Fix("unset", variable="CUDA_PATHFINDER_CUDA"))
    if case.advice.uses_conda:
        return fixes  # cuda-version moves the consumers too
    if BINDINGS in others:
        fixes.append(Fix("install", (Wanted("cuda-bindings", f"=={major}.*"),)))
    if CUPY in others:
        fixes.insert(0, Fix("remove", (Wanted(others[CUPY].distribution),)))
        fixes.append(Fix("install", (Wanted(f"cupy-cuda{major}x"),)))
    return fixes


def start(case: Case, driver: Candidate, answer: Answer) -> Check:
    if "error" not in answer:
        gpu = f"{answer['name']} (sm_{answer['arch']})"
        return Check("gpu", "ok", f"cuInit works; the first GPU is {gpu}")
    code = answer["code"]
    if code == NO_DEVICE:
        message = f"the driver ({driver.path}) sees no GPU"
        if "CUDA_VISIBLE_DEVICES" in case.machine.environ:
            message += ", or CUDA_VISIBLE_DEVICES hides it"
        return Check("gpu", "warning", message)
    where = f"{driver.path} ({way_of(driver.origin)})"
    message, fix = f"the driver {where} does not start: {answer['error']}", case.stop_using(driver)
    if code in INIT_ERRORS:
        message += f", so {INIT_ERRORS[code]}"
    if code == MISMATCH:
        if module := case.inventory.kernel_module():
            message += f" ({module})"
        # An upgrade has replaced the library, and the old module is still running.
        fix = fix or Fix("run", command=("sudo", "reboot"))
    return Check("gpu", "problem", message, [fix])
