"""Faults that show in what the search saw, with nothing run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .. import _catalog
from .._errors import ConfigError
from .._report import shells as _shells
from .._search import ANY, Query, advice
from .._search.advice import named
from .._search.candidate import Candidate, candidates, majors_differ
from .._search.driver import newest_major
from .._search.rules import HEADERS, starves
from .._search.variables import paths_in
from .._survey import ESSENTIALS
from .._versions import differ, dotted
from .case import JIT, Case, Check

# A mix among these breaks every compile. The others matter only to the programs that use them.
CORE = (*JIT[:2], HEADERS)


def wrong_setting(message: str, shell: str) -> Check:
    variable = re.match(r"CUDA_PATHFINDER_\w+", message)
    return Check(
        "settings", "problem", message, _shells.unset(shell, variable[0]) if variable else None
    )


def release(case: Case) -> Iterator[Check]:
    survey = case.survey
    if any(row.package.toolkit and row.kind == "library" for row in survey.chosen):
        yield Check(
            "release",
            "ok",
            f"CUDA {dotted(survey.release) or 'of unknown release'}: {survey.decided_by}",
        )
    elif not any(row.package.toolkit and row.kind == "library" for row in survey.broken()):
        major = (
            survey.release[0] if survey.release else newest_major(case.search, _catalog.MAJORS[-1])
        )
        yield Check(
            "release",
            "problem",
            "no CUDA toolkit library was found",
            case.install(JIT, (major,) if major else ()),
        )


def broken_files(case: Case) -> Iterator[Check]:
    """The only copy of something is a problem. One that the search stepped around may still trip other programs."""
    survey, broken = case.survey, case.survey.broken()
    for reason in survey.wrong_settings():
        yield wrong_setting(reason, case.shell)
    for row in _catalog.ARTIFACTS:
        if row.of_driver or survey.failed.get(row, (None,))[0] is ConfigError:
            continue
        if row in survey.failed and row not in broken:
            continue
        chosen = survey.chosen.get(row)
        for copy in candidates(Query(case.search, row, ANY).entries()):
            if chosen and copy.real == chosen.real:
                break
            if copy.problem:
                serious = (chosen is None and row in ESSENTIALS) or (
                    case.search.is_own(copy) and row.kind != "binary"
                )
                instead = f"; {chosen.path} is used instead" if chosen else ""
                message = f"{copy.path} cannot be used: {copy.problem}{instead}"
                yield Check(
                    f"file:{row.name}",
                    "problem" if serious else "warning",
                    message,
                    case.replace(copy),
                )
                break


def clashes(case: Case) -> Iterator[Check]:
    for copy, other, message, fix in case.survey.clashes():
        if not majors_differ(copy, other):
            kind, serious = "linker-too-old", True
        else:
            kind = "headers-major" if copy.artifact.kind == "headers" else "mixed-majors"
            serious = copy.artifact in CORE or (
                copy.artifact in ESSENTIALS and case.search.is_own(copy)
            )
        if copy.place.found_via == "pin":
            message, fix = f"{message}; {copy.place.detail} asks for it", case.stop_using(copy)
        yield Check(kind, "problem" if serious else "warning", message, fix)


def families(case: Case) -> Iterator[Check]:
    """The libraries of one package call each other's private functions, so they must be of one build."""
    firsts: dict[object, Candidate] = {}
    for copy in case.survey.chosen.values():
        if copy.artifact.kind != "library" or copy.artifact.of_driver:
            continue
        first = firsts.setdefault(copy.artifact.package, copy)
        apart = os.path.dirname(first.real) != os.path.dirname(copy.real) and not majors_differ(
            first, copy
        )
        if apart and not (len(first.numbers) > 2 and first.numbers == copy.numbers):
            pinned = next((each for each in (first, copy) if each.place.found_via == "pin"), None)
            fix = (
                case.stop_using(pinned) if pinned else case.stop_using(first) or case.replace(first)
            )
            message = (
                f"{named(first)} and {named(copy)} belong together, and lie in two directories"
            )
            yield Check(
                "split-family",
                "problem" if differ(first.numbers, copy.numbers) else "warning",
                message,
                fix,
            )
    yield from _cudnn_parts(case)


def _cudnn_parts(case: Case) -> Iterator[Check]:
    """cuDNN opens its parts by name, so LD_LIBRARY_PATH beats the directory that it lies in."""
    if not (cudnn := case.survey.get("cudnn")) or case.machine.windows:
        return
    disk = case.inventory.disk
    own = os.path.dirname(cudnn.real)
    parts = [
        name for name in disk.names(own) if name.startswith("libcudnn_") and name.count(".") == 2
    ]
    for part in sorted(parts):
        for path in case.inventory.system_loader.paths_of(part, [])[:1]:
            fix = case.drop_from_loader_path(os.path.dirname(path))
            if fix and disk.real(path) != disk.real(os.path.join(own, part)):
                message = f"{named(cudnn)} would get its part {path} from another directory, through LD_LIBRARY_PATH"
                yield Check("split-family", "problem", message, fix)
                return


def variables(case: Case) -> Iterator[Check]:
    survey = case.survey
    for name, copies in survey.variables().items():
        value = case.machine.environ[name]
        if not copies:
            fault = "holds no CUDA" if paths_in(case.inventory, value) else "does not exist"
            yield Check(
                "stale-variable",
                "warning",
                f"{name} is {value!r}, which {fault}",
                _shells.unset(case.shell, name),
            )
            continue
        winners = [
            survey.chosen[copy.artifact] for copy in copies if copy.artifact in survey.chosen
        ]
        if winner := next(
            (each for each in winners if not any(_alike(each, copy) for copy in copies)), None
        ):
            message = f"{name} is {value!r}, but Python gets {named(winner)}, so build tools use another CUDA"
            fix = case.evaluate_env()
            # env sets the variables that build tools read, and CUDA_ROOT is not one of them.
            yield Check(
                "shadowed-variable",
                "warning",
                message,
                _shells.unset(case.shell, name) if name == "CUDA_ROOT" else fix,
            )


def _alike(a: Candidate, b: Candidate) -> bool:
    same_release = len(a.cuda) > 1 and a.cuda == b.cuda and not differ(a.numbers, b.numbers)
    return a.real == b.real or (a.artifact is b.artifact and same_release)


def mapped(case: Case) -> Iterator[Check]:
    """The libraries that the modules of --import have really loaded."""
    copies = case.inventory.loaded
    if not copies:
        yield Check("mapped", "ok", "the import loaded no CUDA library")
    for index, copy in enumerate(copies):
        if copy.problem:
            yield Check(f"mapped:{copy.artifact.name}", "problem", f"{copy.path} is loaded, and {copy.problem}",
                        case.drop_from_loader_path(copy.place.directory))  # fmt: skip
            continue
        yield Check(f"mapped:{copy.artifact.name}", "ok", f"{named(copy)} is loaded")
        for other in copies[:index]:
            if other.artifact is copy.artifact and not majors_differ(copy, other):
                fix = case.drop_from_loader_path(
                    copy.place.directory
                ) or case.drop_from_loader_path(other.place.directory)
                yield Check(
                    "mapped-twice",
                    "warning",
                    f"{named(copy)} and {named(other)} are both loaded",
                    fix,
                )
            elif starves(copy, other) or starves(other, copy):
                yield Check(
                    "linker-too-old", "problem", *advice.clash(case.search, copy, other)[1:]
                )
    if stray := next(((a, b) for a in copies for b in copies if majors_differ(a, b)), None):
        yield Check("mixed-majors", "warning", *advice.clash(case.search, *stray)[1:])
    parts = [
        path
        for path in case.inventory.mapped
        if os.path.basename(path).startswith(("libcudnn", "cudnn"))
    ]
    if len(directories := sorted(set(map(os.path.dirname, parts)))) > 1:
        fix = next(filter(None, map(case.drop_from_loader_path, directories)), None)
        yield Check(
            "split-family",
            "problem",
            f"the loaded parts of cuDNN lie in {' and '.join(directories)}",
            fix,
        )
