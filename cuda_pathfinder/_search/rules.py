"""Which candidate wins. Each rule gives the reason why a candidate breaks it, or nothing."""

from __future__ import annotations

from .. import _catalog, _versions
from .._versions import dotted, older
from .candidate import Candidate, has_soname, majors_differ

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from . import Query

    Rule = Callable[[Candidate, Query], str | None]

LINKER = _catalog.lookup("nvJitLink")


def usable(candidate: Candidate, query: Query) -> str | None:
    return candidate.problem


def requested(candidate: Candidate, query: Query) -> str | None:
    request = query.request
    if query.parent and query.soname and not has_soname(candidate, query.soname):
        return f"{query.parent.artifact.name} needs {query.soname}"
    if not request.admits(candidate.numbers):
        return f"version {candidate.version or 'unknown'}, but {request.specifier} was asked for"
    if not request.cuda:
        return None
    if candidate.artifact.of_driver:
        from .driver import too_old_for

        return too_old_for(candidate, request.cuda[0])
    if candidate.cuda == request.cuda[:1] != request.cuda:
        return f"its CUDA minor is unknown, so ask for cuda={request.cuda[0]}"
    if candidate.cuda[: len(request.cuda)] != request.cuda:
        return f"CUDA {dotted(candidate.cuda) or 'release unknown'}, but {dotted(request.cuda)} was asked for"
    return None


def only_copy_of_its_soname(candidate: Candidate, query: Query) -> str | None:
    """Of two copies, dependents bind the first that was loaded."""
    if candidate.artifact not in query.search.inventory.settings.pins:
        for loaded in query.search.inventory.loaded:
            if not loaded.problem and candidate.soname and has_soname(loaded, candidate.soname):
                return None if loaded.real == candidate.real else f"{loaded.path} is already loaded"
    return None


def one_major(candidate: Candidate, query: Query) -> str | None:
    release, reason = query.release
    if not _versions.differ(candidate.cuda, release):
        return None
    return f"CUDA {dotted(candidate.cuda[: len(release)])}, but the process uses {dotted(release)}: {reason}"


def known_major(candidate: Candidate, query: Query) -> str | None:
    if candidate.cuda or not query.release[0] or query.search.in_use(candidate):
        return None
    return "its CUDA major is unknown"


def linker_is_new_enough(candidate: Candidate, query: Query) -> str | None:
    search = query.search
    if candidate.artifact is LINKER:
        for feeder in search.feeders(candidate, query):
            if starves(candidate, feeder):
                return f"older than {feeder.artifact.name} {dotted(feeder.cuda)}, whose output it must link"
    elif candidate.artifact.feeds_linker:
        newest: _versions.Version = ()
        for linker in search.linkers(candidate):
            if not starves(linker, candidate):
                return None
            newest = max(newest, linker.cuda)
        if newest:
            return f"newer than nvJitLink {dotted(newest)}, which must link its output"
    return None


def starves(linker: Candidate, feeder: Candidate) -> bool:
    """nvJitLink takes PTX and LTO-IR up to its own minor. Patch levels do not matter."""
    pair = linker.artifact is LINKER and feeder.artifact.feeds_linker
    return pair and linker.major == feeder.major and older(linker.cuda, feeder.cuda)


def keeps_own_copy(candidate: Candidate, query: Query) -> str | None:
    if reason := _displaces(candidate, query):
        return reason
    if candidate.artifact.feeds_linker:
        reason = None
        for linker in query.search.linkers(candidate):
            if not starves(linker, candidate):
                if not _displaces(linker, query):
                    return None
                reason = "it needs a newer nvJitLink than the environment's own"
    return reason


def _displaces(candidate: Candidate, query: Query) -> str | None:
    own = None if query.search.in_use(candidate) else query.search.own_copy(candidate)
    if own is None or own.real == candidate.real:
        return None
    name = f"the environment's own {own.version or 'copy'}"
    if older(candidate.numbers, own.numbers) or older(candidate.cuda, own.cuda):
        return f"older than {name}"
    same = min(len(candidate.numbers), len(own.numbers)) > 2 and not _versions.differ(candidate.numbers, own.numbers)
    if candidate.place.default and not same:
        return f"only the machine's defaults offer it, and it is not known to equal {name}"
    return None


def same_install(candidate: Candidate, query: Query) -> str | None:
    anchor = query.anchor
    if anchor is None or anchor.install == candidate.install or query.search.in_use(candidate):
        return None
    for copy in query.search.inventory.offers(anchor, candidate.artifact):
        if isinstance(copy, Candidate) and not majors_differ(copy, anchor) and query.allows(copy):
            return None if copy.real == candidate.real else f"the install of {anchor.artifact.name} has its own"
    return None


# A candidate that breaks one of these is never used.
REQUIREMENTS: tuple[Rule, ...] = (usable, requested, only_copy_of_its_soname)
# Where no candidate meets all of these, they are given up from the last to the first.
PREFERENCES: tuple[Rule, ...] = (one_major, known_major, linker_is_new_enough, keeps_own_copy, same_install)
