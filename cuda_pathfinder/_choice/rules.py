"""The rules about one candidate. Each gives its objection, or None."""

from __future__ import annotations

from .._catalog.artifacts import ARTIFACTS, DRIVER, LINKER
from .._catalog.packages import OLDEST_DRIVER
from .._model import Candidate, Need, Objection
from .._versions import abi_of, differ, dotted, older, parse
from .clashes import starves

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from packaging.specifiers import SpecifierSet

    from .._versions import Version
    from .question import Question

    Rule = Callable[[Candidate, Question], Objection | None]


def usable(candidate: Candidate, question: Question) -> Objection | None:
    fault = question.situation.fault(candidate)
    return Objection("unusable", fault=fault) if fault else None


def requested(candidate: Candidate, question: Question) -> Objection | None:
    need = question.need
    if need.soname and need.artifact is not DRIVER and not candidate.answers_to(need.soname):
        return Objection("other-soname", question.parent)
    if need.specifier and not surely_meets(need.specifier, candidate.numbers):
        return Objection("other-version")
    if not need.cuda or candidate.artifact.of_driver:
        return None
    if candidate.cuda == need.cuda[:1] != need.cuda:
        return Objection("unknown-minor")
    if candidate.cuda[: len(need.cuda)] != need.cuda:
        return Objection("other-release")
    return None


def surely_meets(specifier: SpecifierSet, version: Version) -> bool:
    """Whether a version is known to meet a specifier. 13.0 must do so at any patch level."""
    ends = [version] if len(version) > 2 else [version, (*version, 99999)]
    return bool(version) and all(dotted(end) in specifier for end in ends)


def of_its_librarys_build(candidate: Candidate, question: Question) -> Objection | None:
    """Parts call each other's private functions, and the loader cannot tell builds apart."""
    own = question.parent and question.situation.own_part(question.need, question.parent)
    if own and own.real != candidate.real:
        return Objection("other-build", question.parent)
    return None


def only_copy_of_its_soname(candidate: Candidate, question: Question) -> Objection | None:
    """Of two copies, dependents bind the first that was loaded."""
    if candidate.artifact in question.situation.settings.pins or not candidate.soname:
        return None
    for loaded in question.situation.process.loaded:
        if not loaded.fault and loaded.answers_to(candidate.soname):
            return None if loaded.real == candidate.real else Objection("soname-taken", loaded)
    return None


def driver_runs_the_release(candidate: Candidate, question: Question) -> Objection | None:
    if not (question.need.cuda and candidate.artifact.of_driver):
        return None
    # Asking a driver loads it, so only one that would be chosen is asked.
    is_driver = candidate.artifact is DRIVER
    can_be_asked = is_driver and not first_objection(DRIVER_PREFERENCES, candidate, question)
    if not (candidate.numbers or can_be_asked):
        return None
    wanted = question.need.cuda[0]
    if not is_driver and wanted not in OLDEST_DRIVER:
        return None
    newest = question.situation.newest_major_of(candidate, wanted)
    return Objection("old-driver") if newest and newest < wanted else None


def soname_that_nvidia_loads(candidate: Candidate, question: Question) -> Objection | None:
    """The stand-in's users are built for the sonames that NVIDIA's package asks for."""
    artifact = candidate.artifact
    if not question.situation.settings.stand_in or len(artifact.abi) not in (1, 2):
        return None
    if candidate.origin.own and candidate.soname in artifact.sonames:
        return None
    newest = parse(artifact.abi[-1])
    if older(abi_of(candidate.soname), newest):
        return Objection("old-soname", version=dotted(newest))
    return None


def one_major(candidate: Candidate, question: Question) -> Objection | None:
    release = question.release
    if differ(candidate.cuda, release.cuda):
        return Objection("other-major", release=release)
    return None


def known_major(candidate: Candidate, question: Question) -> Objection | None:
    if candidate.cuda or not question.release.cuda or question.situation.uses(candidate):
        return None
    return Objection("unknown-major")


def goes_with_loaded_parts(candidate: Candidate, question: Question) -> Objection | None:
    """Other code has loaded a part, which the library will get whatever lies beside it."""
    situation = question.situation
    for loaded in situation.process.loaded if candidate.artifact.parts else ():
        own = situation.own_part(Need(loaded.artifact, soname=loaded.soname), candidate)
        if own and own.real != loaded.real:
            return Objection("parts-loaded", loaded)
    return None


def linker_is_new_enough(candidate: Candidate, question: Question) -> Objection | None:
    if candidate.artifact is LINKER:
        for feeder in _feeders(candidate, question):
            if starves(candidate, feeder):
                return Objection("old-linker", feeder)
    elif candidate.artifact.feeds_linker:
        too_old = []
        for linker in question.linkers(candidate):
            if not starves(linker, candidate):
                return None
            too_old.append(linker)
        if too_old:
            return Objection("new-feeder", max(too_old, key=lambda linker: linker.cuda))
    return None


def _feeders(linker: Candidate, question: Question) -> Iterator[Candidate]:
    """What is in use, and what would be chosen and could be served by a newer linker."""
    yield from question.situation.in_use
    if question.parent:
        yield question.parent
    newer = [copy for copy in question.linkers(linker) if older(linker.cuda, copy.cuda)]
    if not newer:
        return
    is_usual = linker.cuda[:1] == question.chooser.release.cuda[:1]
    for artifact in ARTIFACTS:
        if artifact.feeds_linker:
            feeder = question.would_choose(artifact, () if is_usual else linker.cuda[:1])
            if feeder and not all(starves(copy, feeder) for copy in newer):
                yield feeder


def keeps_own_copy(candidate: Candidate, question: Question) -> Objection | None:
    if objection := _displaces(candidate, question):
        return objection
    for linker in question.linkers(candidate) if candidate.artifact.feeds_linker else ():
        if not starves(linker, candidate):
            if not _displaces(linker, question):
                return None
            objection = Objection("displaces-linker")
    return objection


def _displaces(candidate: Candidate, question: Question) -> Objection | None:
    situation = question.situation
    if situation.uses(candidate) or not candidate.artifact.is_public:
        return None
    own = situation.own_copy(candidate.artifact, candidate.major)
    if own is None or own.real == candidate.real:
        return None
    if older(candidate.numbers, own.numbers) or older(candidate.cuda, own.cuda):
        return Objection("older-than-own", own)
    both_whole = len(candidate.numbers) > 2 and len(own.numbers) > 2
    if candidate.origin.default and (not both_whole or differ(candidate.numbers, own.numbers)):
        return Objection("only-by-default", own)
    return None


def same_install(candidate: Candidate, question: Question) -> Objection | None:
    anchor = question.anchor
    if anchor is None or anchor.install == candidate.install or question.situation.uses(candidate):
        return None
    for copy in question.situation.facts.beside(anchor, candidate.artifact):
        if not copy.of_another_major(anchor) and not first_objection(REQUIREMENTS, copy, question):
            return None if copy.real == candidate.real else Objection("other-install", anchor)
    return None


def suits_the_kernel(candidate: Candidate, question: Question) -> Objection | None:
    situation = question.situation
    if situation.uses(candidate):
        return None
    if wsl := situation.facts.wsl_directory(candidate.artifact):
        return None if candidate.real.startswith(wsl) else Objection("not-wsl")
    module = situation.facts.kernel_module()
    if older(candidate.numbers, parse(module)):
        return Objection("older-than-module", version=module)
    return None


def suits_the_gpu(candidate: Candidate, question: Question) -> Objection | None:
    """A driver that is newer than the kernel module works on data-centre GPUs, and no GeForce."""
    situation = question.situation
    if candidate.artifact is not DRIVER or situation.uses(candidate):
        return None
    module = situation.facts.kernel_module()
    if older(parse(module), candidate.numbers) and situation.facts.has_only_geforces():
        return Objection("newer-than-module", version=module)
    return None


# A candidate that breaks one of these is never used.
REQUIREMENTS: tuple[Rule, ...] = (
    usable,
    requested,
    of_its_librarys_build,
    only_copy_of_its_soname,
    driver_runs_the_release,
)
# Where no candidate meets all of these, they are given up from the last to the first.
PREFERENCES: tuple[Rule, ...] = (
    soname_that_nvidia_loads,
    one_major,
    goes_with_loaded_parts,
    known_major,
    linker_is_new_enough,
    keeps_own_copy,
    same_install,
)
DRIVER_PREFERENCES: tuple[Rule, ...] = (suits_the_kernel, suits_the_gpu)


def preferences(question: Question) -> tuple[Rule, ...]:
    if question.artifact.of_driver:
        return DRIVER_PREFERENCES
    return () if question.situation.settings.policy == "first-found" else PREFERENCES


def first_objection(
    rules: tuple[Rule, ...], candidate: Candidate, question: Question
) -> Objection | None:
    for rule in rules:
        if objection := rule(candidate, question):
            return objection
    return None
