"""Faults that show in what the search saw, with nothing run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .._catalog.artifacts import ARTIFACTS, NVRTC, RUNTIME_HEADERS, Artifact, library_of, row
from .._errors import ConfigError
from .._machine import PREFIX
from .._model import Candidate, Fault
from .._report.fixes import Fix
from .._report.results import named
from .._report.sentences import of_fault
from .._report.survey import ESSENTIALS
from .._search.typed_paths import TypedPaths
from .._versions import differ, dotted
from .case import CORE, EVALUATE_ENV, JIT, Case, Check, Status

TELL_THE_RELEASE = (NVRTC, row("cudart"), RUNTIME_HEADERS)


def wrong_setting(error: ConfigError) -> Check:
    is_a_variable = error._setting.startswith(PREFIX)
    fixes = [Fix("unset", variable=error._setting)] if is_a_variable else []
    return Check("settings", "problem", str(error), fixes)


def release(case: Case) -> Iterator[Check]:
    survey = case.survey

    def is_to_be_repaired(artifact: Artifact) -> bool:
        """One that a variable has brought in is only taken out of the search."""
        copies = [each for each in case.question(artifact).copies() if os.path.lexists(each.path)]
        return any(copy.package or not copy.origin.variable for copy in copies)

    if _has_a_toolkit_library(survey.chosen):
        name = dotted(survey.release) or "of unknown release"
        yield Check("release", "ok", f"CUDA {name}: {survey.decided_by}")
    elif not _has_a_toolkit_library(filter(is_to_be_repaired, survey.broken())):
        message = "no CUDA toolkit library was found"
        if case.is_wanted(NVRTC):
            yield Check("release", "problem", message, case.install(JIT, survey.release[:1]))
        else:  # each package's verdict says what that one lacks
            yield Check("release", "skipped", message)


def _has_a_toolkit_library(artifacts: Iterable[Artifact]) -> bool:
    return any(each.package.toolkit and each.kind == "library" for each in artifacts)


def broken_files(case: Case) -> Iterator[Check]:
    """A broken copy that the search has stepped around may still trip other programs."""
    survey = case.survey
    yield from map(wrong_setting, survey.wrong_settings())
    for artifact in ARTIFACTS:
        if artifact.of_driver or isinstance(survey.failed.get(artifact), ConfigError):
            continue
        chosen = survey.chosen.get(artifact)
        for copy in case.question(artifact).copies():
            if chosen and copy.real == chosen.real:
                break
            if copy.origin.route == "cache" and not os.path.exists(copy.path):
                continue  # the loader steps over it too, and the cache has a check of its own
            if fault := case.situation.fault(copy):
                yield _broken(case, copy, fault, chosen)
                break


def _broken(case: Case, copy: Candidate, fault: Fault, chosen: Candidate | None) -> Check:
    artifact, name = copy.artifact, f"file:{copy.artifact.name}"
    message = f"{copy.path} cannot be used: {of_fault(fault)}"
    root = fault.root_cause
    lacking = library_of(root.soname, case.machine.windows) if root.code == "missing-need" else None
    if lacking and (lacking.of_driver or not case.is_wanted(artifact)):
        # The driver has a finding of its own, and so has each package that needs this library.
        return Check(name, "skipped", message)
    if chosen:
        message += f"; {chosen.path} is used instead"
    is_missed = chosen is None and artifact in ESSENTIALS and case.is_wanted(artifact)
    is_own = copy.origin.own and artifact.kind != "binary"
    return Check(name, _status(is_missed or is_own), message, [case.replace(copy)], copy.package)


def _status(serious: bool) -> Status:
    return "problem" if serious else "warning"


def clashes(case: Case) -> Iterator[Check]:
    for clash in case.survey.clashes():
        copy, name, serious = clash.copy, str(clash.kind), True
        message, fix = case.advice.for_clash(clash)
        if clash.kind == "mixed-majors":
            if not case.is_wanted(copy.artifact):  # a second CUDA is there for another package
                continue
            if copy.artifact not in ESSENTIALS and not case.users:
                fix = None
            serious = copy.artifact in CORE or (copy.artifact in ESSENTIALS and copy.origin.own)
            if copy.artifact.kind == "headers":
                name = "headers-major"
        fallback = []
        if clash.kind == "linker-too-old" and clash.other:
            if case.is_idle_feeder(clash.other):
                continue
            fallback = case.back_to(copy, clash.other)
        if copy.origin.strategy == "pin":
            message, fix = f"{message}; {copy.origin.variable} asks for it", case.stop_using(copy)
        yield Check(name, _status(serious), message, [fix], fallback=fallback)


def families(case: Case) -> Iterator[Check]:
    """The libraries of one package call each other's private functions."""
    firsts: dict[object, Candidate] = {}
    for copy in case.survey.chosen.values():
        if copy.artifact.kind != "library" or copy.artifact.of_driver:
            continue
        first = firsts.setdefault(copy.artifact.package, copy)
        lie_together = os.path.dirname(first.real) == os.path.dirname(copy.real)
        of_one_build = len(first.numbers) > 2 and first.numbers == copy.numbers
        if lie_together or of_one_build or first.of_another_major(copy):
            continue
        if pinned := [each for each in (first, copy) if each.origin.strategy == "pin"]:
            fix = case.stop_using(pinned[0])
        else:
            fix = case.stop_using(first) or case.replace(first)
        message = f"{named(first)} and {named(copy)} belong together, and lie in two directories"
        yield Check("split-family", _status(differ(first.numbers, copy.numbers)), message, [fix])
    yield from _stray_parts(case)


def _stray_parts(case: Case) -> Iterator[Check]:
    """A load of ours gets its own parts. Another program's gets those on LD_LIBRARY_PATH."""
    for whole in case.survey.chosen.values():
        for need in whole.needs:
            own, stray = case.situation.own_part(need, whole), None
            if own and not need.artifact.seldom_opened:
                stray = case.inventory.loader_gives(need)
            fix = stray and case.drop_from_loader_path(stray.directory)
            # A toolkit's libraries get on with the parts of any copy of their release.
            is_alike = stray and len(whole.cuda) > 1 and stray.cuda == whole.cuda
            is_harmless = is_alike and whole.artifact.package.numbered_like_cuda
            if own and stray and fix and stray.real != own.real and not is_harmless:
                message = (
                    f"{named(whole)} would get its part {stray.path} from another directory, "
                    "through LD_LIBRARY_PATH"
                )
                yield Check("split-family", "problem", message, [fix])
                break


def variables(case: Case) -> Iterator[Check]:
    chosen = case.survey.chosen
    for name, copies in case.survey.variables().items():
        value, unset = case.machine.environ[name], Fix("unset", variable=name)
        if not copies:
            exists = TypedPaths(case.machine, case.look.disk, case.look.layouts).paths_in(value)
            fault = "holds no CUDA" if exists else "does not exist"
            yield Check("stale-variable", "warning", f"{name} is {value!r}, which {fault}", [unset])
            continue
        if winner := _of_another_release(chosen, copies):
            message = (
                f"{name} is {value!r}, but Python gets {named(winner)}, "
                "so build tools use another CUDA"
            )
            # env sets the variables that build tools read, and CUDA_ROOT is not one of them.
            fix = unset if name == "CUDA_ROOT" else EVALUATE_ENV
            yield Check("shadowed-variable", "warning", message, [fix])


def _of_another_release(
    chosen: Mapping[Artifact, Candidate], held: Sequence[Candidate]
) -> Candidate | None:
    """What Python gets, if it is known to be of another release than a toolkit's own.

    nvJitLink does not tell, since the newest is installed beside any release of its major.
    """
    winners = [chosen[each] for each in TELL_THE_RELEASE if each in chosen and chosen[each].cuda]
    if not winners:
        return None
    winner = max(winners, key=lambda copy: len(copy.cuda))
    own = [copy for copy in held if copy.artifact in TELL_THE_RELEASE] or held
    releases = [copy.cuda for copy in own if copy.cuda]
    exact = [release for release in releases if len(release) > 1] or releases
    return winner if exact and all(differ(winner.cuda, each) for each in exact) else None
