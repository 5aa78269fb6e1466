"""Which CUDA major a process uses. Witnesses are heard in turn, and the first to speak decides."""

from __future__ import annotations

from .._catalog.artifacts import ARTIFACTS, LANDMARKS, LINKER, NVRTC, NVVM, RUNTIME_HEADERS
from .._catalog.consumers import DECIDERS
from .._catalog.packages import MAJORS
from .._model import Candidate, Release, changed
from .._versions import Version, differ, older
from .situation import Situation, is_current

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable

    from .question import Foresight

    Testimony = list[Release]  # one for each sign of a major


def imported_consumer(situation: Situation) -> Testimony:
    for consumer in DECIDERS:
        if build := situation.facts.build_of(consumer, imported=True):
            return [Release(build.cuda, "imported", build=build)]
    return []


def components_in_use(situation: Situation) -> Testimony:
    """A pinned library counts before it is loaded, so that the order of requests cannot matter."""
    process = situation.process
    for copy in filter(is_current, process.given):
        return [Release(copy.cuda[:1], "in-use", copy)]
    loaded = [copy for copy in process.loaded if copy.real not in process.orphans]
    if loaded := list(filter(is_current, loaded)):
        return [Release(copy.cuda[:1], "loaded", copy) for copy in loaded]
    pinned = [copy for artifact in situation.settings.pins for copy in situation.copies(artifact)]
    return [Release(copy.cuda[:1], "pinned", copy) for copy in situation.sound(pinned)]


def installed_consumer(situation: Situation) -> Testimony:
    for consumer in () if situation.settings.root else DECIDERS:
        if build := situation.facts.build_of(consumer, imported=False):
            return [Release(build.cuda, "installed", build=build)]
    return []


def own_packages(situation: Situation) -> Testimony:
    facts, majors = situation.facts, []
    if "site-packages" in _order(situation):
        majors = facts.wheel_majors() or _majors(situation.landmarks(["site-packages"]))
    if "conda" in _order(situation):
        majors += facts.conda_release()[:1]
    return [Release((major,), "own-packages") for major in set(majors)]


def cuda_home(situation: Situation) -> Testimony:
    strategies = [name for name in _order(situation) if name in ("CUDA_HOME", "CUDA_PATH")]
    copies = list(situation.landmarks(strategies))
    for variable in (*strategies, "CUDA_PATH", "CUDA_ROOT"):
        if majors := _majors(copy for copy in copies if copy.origin.variable == variable):
            return [Release((major,), "variable", variable=variable) for major in majors]
    return []


def the_machine(situation: Situation) -> Testimony:
    majors = _majors(situation.landmarks(_order(situation)))
    return [Release((major,), "machine") for major in majors]


# These say what the process must use, and the next ones only what the machine has.
BINDING_WITNESSES = (imported_consumer, components_in_use, installed_consumer)
WEAK_WITNESSES = (own_packages, cuda_home, the_machine)


def decide(chooser: Foresight, has_the_set: Callable[[int], bool] | None = None) -> Release:
    """`has_the_set` tells whether a major has all that is asked for at once."""
    situation = chooser.situation
    if setting := situation.settings.cuda:
        return Release(setting, "setting" if _is_installed(situation, setting) else "empty-setting")
    first = None
    for witness in (*BINDING_WITNESSES, *WEAK_WITNESSES):
        testimony = [release for release in witness(situation) if release.cuda >= MAJORS[:1]]
        if not testimony:
            continue
        if has_the_set is None or witness in BINDING_WITNESSES:
            return _break_tie(chooser, testimony)
        first = first or testimony
        if complete := [release for release in testimony if has_the_set(release.cuda[0])]:
            release = _break_tie(chooser, complete)
            return release if len(complete) == len(first) else changed(release, tiebreak="set")
    return _break_tie(chooser, first) if first else Release((), "nothing")


def _is_installed(situation: Situation, release: Version) -> bool:
    for on_path in False, True:
        for artifact in *LANDMARKS, *ARTIFACTS:
            copies = situation.copies(artifact, on_path=on_path)
            if any(copy.cuda and not differ(copy.cuda, release) for copy in copies):
                return True
    return False


def _break_tie(chooser: Foresight, testimony: Testimony) -> Release:
    """One that the driver runs, then one for the GPUs, then the most complete, then the first."""
    releases = {release.cuda[0]: release for release in reversed(testimony)}
    if len(releases) == 1:
        return testimony[0]
    from . import hardware  # a machine with one major has no use for it

    situation, majors = chooser.situation, sorted(releases, reverse=True)
    newest = hardware.newest_major(chooser, majors[0])
    majors = [major for major in majors if newest and major <= newest] or majors
    if len(majors) == 1:
        return changed(releases[majors[0]], tiebreak="driver")

    on_path = testimony[0].witness != "own-packages"
    copies = list(situation.landmarks(_order(situation), on_path))
    majors = hardware.majors_for_the_gpus(chooser, majors, copies) or majors
    if len(majors) == 1:
        return changed(releases[majors[0]], tiebreak="gpu")

    own = [copy for copy in copies if copy.origin.own]
    scores = {major: (_toolchains(own, major), _toolchains(copies, major)) for major in majors}
    majors = [major for major in majors if scores[major] == max(scores.values())]
    if len(majors) == 1:
        return changed(releases[majors[0]], tiebreak="toolchain")

    first = next((copy.cuda[0] for copy in copies if copy.major in majors), majors[0])
    return changed(releases[first], tiebreak="order")


def _toolchains(copies: Collection[Candidate], major: int) -> int:
    """How many of the two compilers are there with a linker that takes their output."""
    linkers = [copy for copy in copies if copy.major == major and copy.artifact is LINKER]
    served = set()
    for copy in copies:
        if copy.major == major and any(not older(each.cuda, copy.cuda) for each in linkers):
            served.add(copy.artifact)
    return len(served & {NVRTC, NVVM})


def _order(situation: Situation) -> Collection[str]:
    return situation.facts.order(RUNTIME_HEADERS)  # which cannot be pinned


def _majors(copies: Iterable[Candidate]) -> list[int]:
    return list(dict.fromkeys(copy.cuda[0] for copy in copies))
