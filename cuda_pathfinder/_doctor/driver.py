"""The driver: is it the right file, is it new enough, and does it start?"""

from __future__ import annotations

from collections.abc import Iterator

from .. import _catalog
from .._report import shells as _shells
from .._search import ANY, Query, advice
from .._search.advice import named
from .._search.candidate import Candidate, candidates
from .._search.driver import MINIMUM_DRIVER, kernel_module, suits_the_kernel
from .._search.rules import CONSUMERS, consumer
from .._versions import Version, dotted, older
from .case import JIT, Case, Check, merge
from .sandbox import Answer

DRIVER = _catalog.lookup("cuda")
NO_DEVICE = 100
INIT_ERRORS = {
    34: "it is a link stub",
    803: "it is not the version of the kernel module",
    804: "it is a compat driver, which this GPU does not support",
}


def files(case: Case) -> Iterator[Check]:
    """This package steps around a stub or an old compat driver. A program that asks the loader does not."""
    query, chosen = Query(case.search, DRIVER, ANY), case.survey.get("cuda")
    copies = list(candidates(query.entries()))
    if not copies and DRIVER not in case.survey.broken():
        yield Check(
            "driver",
            "warning",
            f"no driver was found, so nothing can run on a GPU. {advice.DRIVER_ADVICE}",
        )
    for copy in copies:
        fault = copy.problem or suits_the_kernel(copy, query)
        if not fault or copy.place.found_via == "pin" or (chosen and copy.real == chosen.real):
            continue
        first = copy is copies[0] and (copy.name in DRIVER.sonames or chosen is None)
        if first or copy.place.detail == "LD_LIBRARY_PATH":
            stub = "stub" in fault
            effect = "; programs that get it fail with error 34" * stub
            message = f"{copy.path} ({copy.place.detail}) is no usable driver: {fault}{effect}"
            status = "problem" if first else "warning"
            yield Check(
                "stub-driver" if stub else "wrong-driver", status, message, case.stop_using(copy)
            )


def age(case: Case, driver: Candidate, supports: Version) -> Iterator[Check]:
    survey = case.survey
    compilers = [
        copy
        for name in ("nvrtc", "nvvm")
        if (copy := survey.get(name)) and copy.major == supports[0]
    ]
    newer = [copy for copy in compilers if older(supports, copy.cuda)]
    summary = f"the driver {driver.version or 'of unknown version'} ({driver.path}) supports CUDA {dotted(supports)}"
    if older(supports[:1], survey.release):
        oldest = MINIMUM_DRIVER.get(survey.release[0])
        message = (
            f"{summary}, and the process uses CUDA {survey.release[0]} ({survey.decided_by}). "
        )
        message += f"Upgrade the driver{f' to {oldest} or newer' if oldest else ''}, or move to builds for CUDA {supports[0]}"
        yield Check("driver-too-old", "problem", message, move_to(case, supports[0]))
    elif newer:
        message = f"{summary}, so it cannot compile PTX from {named(newer[0])}. Cubins run"
        yield Check(
            "driver-older-than-compiler",
            "warning",
            message,
            case.install([c.artifact for c in newer], supports),
        )
    else:
        yield Check("driver", "ok", summary)


def move_to(case: Case, major: int) -> str | None:
    """Install the JIT set of another major, and the consumers that are built for it."""
    commands = [case.install(JIT, (major,))]
    built = {
        module: found
        for module in CONSUMERS
        if (found := consumer(case.search, module)) and found[0] != major
    }
    if "torch" in built:  # its builds come from an index of its own
        return None
    if case.inventory.settings.cuda:
        commands.append(_shells.unset(case.shell, "CUDA_PATHFINDER_CUDA"))
    if advice.uses_conda(case.search):
        return merge(commands)  # cuda-version moves the consumers too
    if "cuda.bindings" in built:
        commands.append(f'pip install "cuda-bindings=={major}.*"')
    if "cupy" in built:
        commands = [
            f'pip uninstall -y "{built["cupy"][1].split()[0]}"',
            *commands,
            f'pip install "cupy-cuda{major}x"',
        ]
    return merge(commands)


def start(case: Case, driver: Candidate, answer: Answer) -> Check:
    if "error" not in answer:
        return Check(
            "gpu", "ok", f"cuInit works; the first GPU is {answer['name']} (sm_{answer['arch']})"
        )
    if answer["code"] == NO_DEVICE:
        hidden = ", or CUDA_VISIBLE_DEVICES hides it" * (
            "CUDA_VISIBLE_DEVICES" in case.machine.environ
        )
        return Check("gpu", "warning", f"the driver ({driver.path}) sees no GPU{hidden}")
    cause = f", so {INIT_ERRORS[answer['code']]}" if answer["code"] in INIT_ERRORS else ""
    module = (
        f" ({version})"
        if answer["code"] == 803 and (version := kernel_module(case.inventory))
        else ""
    )
    fix = case.stop_using(driver)
    if (
        not fix and answer["code"] == 803
    ):  # an upgrade has replaced the library, and the old module is still running
        fix = "sudo reboot"
    message = f"the driver {driver.path} ({driver.place.detail}) does not start: {answer['error']}{cause}{module}"
    return Check("gpu", "problem", message, fix)
