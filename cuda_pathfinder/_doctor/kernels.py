"""Can each GPU run each package's code, and what nvrtc compiles?"""

from __future__ import annotations

from collections.abc import Iterator

from .._catalog.artifacts import LINKER, NVVM
from .._catalog.gpus import DROPPED_EARLY
from .._choice.hardware import fits, targets_all, untargeted
from .._model import Candidate, Hardware
from .._report.gpus import gpu_lines
from .._report.kernels import build_that_fits, too_new, verdicts
from .._report.results import named
from .._search.kernels import kernels_of
from . import moves
from .case import Case, Check, Status
from .users import User


def check(case: Case, user: User) -> Iterator[Check]:
    hardware, program, name = case.advice.hardware, user.program, f"kernels:{user.name}"

    def failure(status: Status, words: str) -> Check:
        fixes, major = moves.of_a_package(case, user)
        return Check(name, status, f"{user.label} {words}", fixes, user.name, moves_to=major)

    if words := too_new(program, hardware):
        yield failure("problem", words)
        return
    found = verdicts(kernels_of(program), hardware) if hardware.gpus else []
    for verdict in found:
        if verdict.match.fails:
            remedy = build_that_fits(program, hardware, case.machine.arch)
            status = _of_a_failure(all(each.match.fails for each in found))
            yield failure(status, f"{verdict.words}. {remedy}")
        else:
            status = "skipped" if verdict.match.outcome == "unknown" else "ok"
            yield Check(name, status, f"{user.label} {verdict.words}", package=user.name)
    if not any(verdict.match.fails for verdict in found):
        yield from _libraries(case, user, name)
        yield from _nvvm(case, user, name)


def _libraries(case: Case, user: User, name: str) -> Iterator[Check]:
    """Those that it would get in a version which has dropped a GPU."""
    gpus = case.advice.hardware.gpus
    copies = {each.copy.artifact: each.copy for each, _ in user.outcomes if each.copy}
    for artifact, copy in copies.items() if gpus else ():
        if not artifact.is_public or (artifact.package, copy.major) not in DROPPED_EARLY:
            continue
        since, oldest = DROPPED_EARLY[artifact.package, copy.cuda[0]]
        dropped = [gpu for gpu in gpus if gpu.architecture < oldest]
        if dropped and copy.numbers >= since:
            which = ", ".join(gpu_lines(dropped))
            message = f"{user.label} gets {named(copy)}, which has no code for {which}"
            status = _of_a_failure(len(dropped) == len(gpus))
            yield Check(name, status, message, case.install([artifact], copy.cuda), user.name)


def _nvvm(case: Case, user: User, name: str) -> Iterator[Check]:
    """numba-cuda compiles with it, and the trial's kernel is nvrtc's."""
    hardware, nvvm = case.advice.hardware, case.survey.chosen.get(NVVM)
    if not (nvvm and nvvm.cuda and NVVM in user.needs()):
        return
    unknown = untargeted(nvvm.cuda, hardware)
    # Where no minor of its major will do, nvrtc's finding moves the environment.
    if unknown and fits(nvvm.cuda[:1], hardware):
        which = ", ".join(gpu_lines(unknown))
        message = f"{user.label} gets {named(nvvm)}, which does not compile for {which}"
        linker = case.survey.chosen.get(LINKER)
        is_linker_old = linker and not targets_all(linker.cuda, hardware)
        fixes = case.install([NVVM, LINKER] if is_linker_old else [NVVM], nvvm.cuda[:1])
        status = _of_a_failure(len(unknown) == len(hardware.gpus))
        yield Check(name, status, message, fixes, user.name)


def compiler(case: Case, nvrtc: Candidate, hardware: Hardware) -> Check | None:
    """The finding for an nvrtc that does not know a GPU."""
    unknown = untargeted(nvrtc.cuda, hardware) if nvrtc.cuda else []
    if not unknown:
        return None
    message = f"{named(nvrtc)} does not compile for {', '.join(gpu_lines(unknown))}"
    fixes, major = moves.of_the_environment(case, hardware)
    status = _of_a_failure(len(unknown) == len(hardware.gpus))
    return Check("launch", status, message, fixes, nvrtc.package, moves_to=major)


def _of_a_failure(is_of_every_gpu: bool) -> Status:
    """A card that only drives the display is often far older than those that do the work."""
    return "problem" if is_of_every_gpu else "warning"
