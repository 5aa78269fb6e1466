"""The rules that choose among copies.

A rule about one candidate returns a Rejection, and a rule about a pair returns a Conflict. Both
return None if all is well. The tuples further down give their order.
"""

from __future__ import annotations

from .._catalog import DRIVER, LINKER
from .._catalog.packages import OLDEST_DRIVER
from .._model import Conflict, Rejection, Requirement
from .._versions import abi_of, format_version, is_different, is_older, parse_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from packaging.specifiers import SpecifierSet

    from .._model import Candidate
    from .._versions import Version
    from . import ResolutionContext

    Rule = Callable[[Candidate, ResolutionContext], Rejection | None]


def usable(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy that is broken, or that lacks a dependency."""
    fault = context.resolver.fault(candidate)
    return Rejection("unusable", fault=fault) if fault else None


def requested(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy that is not of the soname, version or release that was asked for."""
    need, is_part_of_driver = context.need, candidate.artifact.is_part_of_driver
    # One driver serves every name that it is opened by, libcuda.so as well as libcuda.so.1.
    takes_any_name = is_part_of_driver and not need.is_full_name
    if not (takes_any_name or need.accepts_name_of(candidate)):
        return Rejection("other-soname", context.parent)
    if need.specifier and not is_sure_to_meet(need.specifier, _known_version(candidate)):
        return Rejection("other-version")
    if not need.cuda or is_part_of_driver:
        return None
    if candidate.cuda == need.cuda[:1] != need.cuda:
        return Rejection("unknown-minor")
    if candidate.cuda[: len(need.cuda)] != need.cuda:
        return Rejection("other-release")
    return None


def _known_version(candidate: Candidate) -> Version:
    """Return a copy's version. Outside the toolkit, a soname such as .so.9 gives its major."""
    artifact = candidate.artifact
    has_telling_soname = artifact.abi and not (
        artifact.package.toolkit or artifact.is_part_of_driver
    )
    return candidate.numbers or (abi_of(candidate.soname) if has_telling_soname else ())


def is_sure_to_meet(specifier: SpecifierSet, version: Version) -> bool:
    """Return whether a version is certain to meet a specifier.

    A version that is only partly known, such as 13.0, must meet it at every patch level.
    """
    ends = [version] if len(version) > 2 else [version, (*version, 99999)]
    return bool(version) and all(format_version(end) in specifier for end in ends)


def same_build_as_library(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a part from another build than its library's, since parts call private functions."""
    own = context.parent and context.resolver.find_own_part(context.need, context.parent)
    if own and own.real_path != candidate.real_path:
        return Rejection("other-build", context.parent)
    return None


def only_copy_of_its_soname(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a second copy of a soname that is loaded, since dependents would use the first."""
    if candidate.artifact in context.resolver.settings.pins or not candidate.soname:
        return None
    for loaded in context.resolver.process.loaded:
        if not loaded.fault and loaded.answers_to(candidate.soname):
            return (
                None
                if loaded.real_path == candidate.real_path
                else Rejection("soname-taken", loaded)
            )
    return None


def driver_runs_the_release(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a file of a driver that is too old for the release that was asked for."""
    if not (context.need.cuda and candidate.artifact.is_part_of_driver):
        return None
    # Asking a driver for its release loads it, so only a driver that would be chosen is asked.
    is_driver = candidate.artifact is DRIVER
    can_be_asked = is_driver and not context.first_rejection(DRIVER_PREFERENCES, candidate)
    if not (candidate.numbers or can_be_asked):
        return None
    wanted = context.need.cuda[0]
    if not is_driver and wanted not in OLDEST_DRIVER:
        return None
    newest = context.resolver.find_newest_major(candidate, wanted)
    return Rejection("old-driver") if newest and newest < wanted else None


def soname_that_nvidia_loads(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Under the stand-in, reject a soname older than those that NVIDIA's package asks for."""
    artifact = candidate.artifact
    if not context.resolver.settings.stand_in or len(artifact.abi) not in (1, 2):
        return None
    if candidate.origin.own and candidate.soname in artifact.sonames:
        return None
    newest = parse_version(artifact.abi[-1])
    if is_older(abi_of(candidate.soname), newest):
        return Rejection("old-soname", version=format_version(newest))
    return None


def one_major(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy of another CUDA major than the process uses."""
    if is_different(candidate.cuda, context.release.cuda):
        return Rejection("other-major", release=context.release)
    return None


def known_major(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy whose CUDA major cannot be told."""
    if candidate.cuda or not context.release.cuda or context.resolver.is_in_use(candidate):
        return None
    return Rejection("unknown-major")


def goes_with_loaded_parts(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a library that would get a part of another build, which other code has loaded."""
    if not candidate.artifact.parts:
        return None
    resolver = context.resolver
    for loaded in resolver.process.loaded:
        own = resolver.find_own_part(Requirement(loaded.artifact, soname=loaded.soname), candidate)
        if own and own.real_path != loaded.real_path:
            return Rejection("parts-loaded", loaded)
    return None


def linker_is_new_enough(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject an nvJitLink older than a compiler, or a compiler newer than every nvJitLink."""
    if candidate.artifact is LINKER:
        for feeder in _list_feeders(candidate, context):
            if is_too_old_for(candidate, feeder):
                return Rejection("old-linker", feeder)
    elif candidate.artifact.feeds_linker:
        too_old = []
        for linker in context.linkers(candidate):
            if not is_too_old_for(linker, candidate):
                return None
            too_old.append(linker)
        if too_old:
            return Rejection("new-feeder", max(too_old, key=lambda linker: linker.cuda))
    return None


def _list_feeders(linker: Candidate, context: ResolutionContext) -> Iterator[Candidate]:
    """Yield the copies whose output a linker may have to read.

    Those are the copies in use, and the ones that later requests would get. The latter count only
    if there is a newer linker that could read their output.
    """
    yield from context.resolver.in_use
    if context.parent:
        yield context.parent
    newer = [copy for copy in context.linkers(linker) if is_older(linker.cuda, copy.cuda)]
    if not newer:
        return
    from .._catalog.build_files import ARTIFACTS

    is_usual = linker.cuda[:1] == context.resolver.release.cuda[:1]
    for artifact in ARTIFACTS:
        if artifact.feeds_linker:
            feeder = context.preview(artifact, () if is_usual else linker.cuda[:1])
            if feeder and not all(is_too_old_for(copy, feeder) for copy in newer):
                yield feeder


def keeps_own_copy(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy that would displace the environment's own copy, or its own nvJitLink."""
    rejection = _reject_displacement(candidate, context)
    if rejection or not candidate.artifact.feeds_linker:
        return rejection
    for linker in context.linkers(candidate):
        if not is_too_old_for(linker, candidate):
            if not _reject_displacement(linker, context):
                return None
            rejection = Rejection("displaces-linker")
    return rejection


def _reject_displacement(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy that is older than the environment's own, or that the user did not choose."""
    if context.resolver.is_in_use(candidate) or not candidate.artifact.is_public:
        return None
    own = context.resolver.find_own_copy(candidate.artifact, candidate.major)
    if own is None or own.real_path == candidate.real_path:
        return None
    if is_older(candidate.numbers, own.numbers) or is_older(candidate.cuda, own.cuda):
        return Rejection("older-than-own", own)
    are_exact = len(candidate.numbers) > 2 and len(own.numbers) > 2
    if candidate.origin.default and (not are_exact or is_different(candidate.numbers, own.numbers)):
        return Rejection("only-by-default", own)
    return None


def same_install(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a copy if the component that it goes with has one in its own install."""
    resolver, anchor = context.resolver, context.anchor
    if anchor is None or anchor.install == candidate.install or resolver.is_in_use(candidate):
        return None
    for copy in resolver.inventory.beside(anchor, candidate.artifact):
        if not copy.is_of_another_major(anchor) and not context.first_rejection(HARD_RULES, copy):
            return (
                None
                if copy.real_path == candidate.real_path
                else Rejection("other-install", anchor)
            )
    return None


def suits_kernel_module(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a driver that is older than the kernel module, or under WSL, is not WSL's own."""
    if context.resolver.is_in_use(candidate):
        return None
    hardware = context.resolver.target.hardware
    if wsl := hardware.find_wsl_directory(candidate.artifact):
        return None if candidate.real_path.startswith(wsl) else Rejection("not-wsl")
    if is_older(candidate.numbers, parse_version(hardware.kernel_module)):
        return Rejection("older-than-module", version=hardware.kernel_module)
    return None


def suits_gpu(candidate: Candidate, context: ResolutionContext) -> Rejection | None:
    """Reject a driver that is newer than the kernel module on a GeForce, where that fails."""
    if candidate.artifact is not DRIVER or context.resolver.is_in_use(candidate):
        return None
    hardware = context.resolver.target.hardware
    is_newer = is_older(parse_version(hardware.kernel_module), candidate.numbers)
    if is_newer and hardware.has_only_geforces():
        return Rejection("newer-than-module", version=hardware.kernel_module)
    return None


# A candidate that breaks one of these is never used.
HARD_RULES: tuple[Rule, ...] = (
    usable,
    requested,
    same_build_as_library,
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
DRIVER_PREFERENCES: tuple[Rule, ...] = (suits_kernel_module, suits_gpu)


def is_too_old_for(linker: Candidate, feeder: Candidate) -> bool:
    """Return whether an nvJitLink is of an older minor than a library whose output it links."""
    is_linker_and_feeder = linker.artifact is LINKER and feeder.artifact.feeds_linker
    return (
        is_linker_and_feeder and linker.major == feeder.major and is_older(linker.cuda, feeder.cuda)
    )


def linker_too_old(copy: Candidate, other: Candidate) -> Conflict | None:
    """Report an nvJitLink that cannot link the other's output."""
    linker, feeder = (copy, other) if copy.artifact is LINKER else (other, copy)
    return Conflict("linker-too-old", linker, feeder) if is_too_old_for(linker, feeder) else None


def mixed_majors(copy: Candidate, other: Candidate) -> Conflict | None:
    """Report two components of different CUDA majors."""
    if copy.artifact.package.standalone or other.artifact.package.standalone:
        return None
    return Conflict("mixed-majors", copy, other) if copy.is_of_another_major(other) else None


PAIR_RULES = (linker_too_old, mixed_majors)


def find_conflicts(copy: Candidate, others: Iterable[Candidate]) -> list[Conflict]:
    """Return every conflict between one copy and the others."""
    found = [rule(copy, other) for other in others for rule in PAIR_RULES]
    return [conflict for conflict in found if conflict]
