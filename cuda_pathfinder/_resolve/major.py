"""Decides which CUDA major a process uses.

Each source below returns the majors that it sees. The first source that sees any decides.
"""

from __future__ import annotations

from .._catalog import LANDMARKS, RUNTIME_HEADERS, row
from .._catalog.packages import MAJORS
from .._model import Release, replace
from .._versions import is_different

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from .._model import Candidate
    from .._versions import Version
    from . import Resolver

    MajorSource = Callable[[Resolver], list[Release]]


def imported_consumer(resolver: Resolver) -> list[Release]:
    """Return the major of CuPy, cuda-bindings or torch, if one of them is imported."""
    distributions = resolver.target.distributions
    for consumer in filter(distributions.is_imported, distributions.list_deciders()):
        if build := distributions.build_of(consumer):
            return [Release(build.cuda, "imported", build=build)]
    return []


def components_in_use(resolver: Resolver) -> list[Release]:
    """Return the majors of what callers were given, or else what is loaded, or else pinned.

    A pinned library counts before it is loaded, so that the order of requests cannot matter.
    """
    process = resolver.process
    for copy in filter(can_set_major, process.given):
        return [Release(copy.cuda[:1], "in-use", copy)]
    loaded = [copy for copy in process.loaded if copy.real_path not in process.orphans]
    if loaded := list(filter(can_set_major, loaded)):
        return [Release(copy.cuda[:1], "loaded", copy) for copy in loaded]
    pinned = [copy for artifact in resolver.settings.pins for copy in resolver.copies(artifact)]
    return [Release(copy.cuda[:1], "pinned", copy) for copy in resolver.filter_usable(pinned)]


def installed_consumer(resolver: Resolver) -> list[Release]:
    """Return the major of CuPy, cuda-bindings or torch, if one of them is installed."""
    if resolver.settings.root:
        return []
    for consumer in resolver.target.distributions.list_deciders():
        if build := resolver.target.distributions.build_of(consumer):
            return [Release(build.cuda, "installed", build=build)]
    return []


def own_packages(resolver: Resolver) -> list[Release]:
    """Return the majors of the environment's wheels, newest first, and then of its conda CUDA."""
    distributions, majors = resolver.target.distributions, []
    if "site-packages" in _list_strategies(resolver):
        majors = distributions.wheel_majors() or _list_majors_of(
            resolver.landmarks(["site-packages"])
        )
        majors.sort(reverse=True)
    if "conda" in _list_strategies(resolver):
        majors += distributions.conda_release()[:1]
    return [Release((major,), "own-packages") for major in dict.fromkeys(majors)]


def home_variables(resolver: Resolver) -> list[Release]:
    """Return the majors of the install that CUDA_HOME, CUDA_PATH or CUDA_ROOT names."""
    strategies = [name for name in _list_strategies(resolver) if name in ("CUDA_HOME", "CUDA_PATH")]
    copies = list(resolver.landmarks(strategies))
    for variable in (*strategies, "CUDA_PATH", "CUDA_ROOT"):
        if majors := _list_majors_of(copy for copy in copies if copy.origin.variable == variable):
            return [Release((major,), "variable", variable=variable) for major in majors]
    return []


def machine_installs(resolver: Resolver) -> list[Release]:
    """Return the majors of every install that the search reaches."""
    majors = _list_majors_of(resolver.landmarks())
    return [Release((major,), "machine") for major in majors]


def runtime_copies(resolver: Resolver) -> list[Release]:
    """Return the major of each copy of the CUDA runtime."""
    copies = resolver.inventory.copies(row("cudart"))
    return [Release(copy.cuda[:1], "machine") for copy in copies if copy.cuda]


# These sources say what the process must use. The others only say what the machine has.
BINDING_SOURCES = (imported_consumer, components_in_use, installed_consumer)
PROCESS_SOURCES = (*BINDING_SOURCES, own_packages, home_variables, machine_installs)
# For choosing a fix, a library that happens to be loaded does not outweigh an installed package.
SOURCES_FOR_FIXES = (imported_consumer, installed_consumer)
# For choosing among the builds of a package that has one for each major.
SOURCES_FOR_BUILDS = (own_packages, runtime_copies)


def list_majors(resolver: Resolver, sources: Iterable[MajorSource]) -> Iterator[Version]:
    """Yield the majors that some sources see, in the order of preference."""
    for source in sources:
        yield from (release.cuda for release in source(resolver))


def decide_major(
    resolver: Resolver, has_all_libraries: Callable[[int], bool] | None = None
) -> Release:
    """Return the CUDA release that the process should use.

    For `load_all`, `has_all_libraries` tells whether a major has all of the requested libraries.
    """
    if setting := resolver.settings.cuda:
        return Release(setting, "setting" if _is_installed(resolver, setting) else "empty-setting")
    first = None
    for source in PROCESS_SOURCES:
        seen = [release for release in source(resolver) if release.cuda >= MAJORS[:1]]
        if not seen:
            continue
        if has_all_libraries is None or source in BINDING_SOURCES:
            return _choose_one(resolver, seen)
        first = first or seen
        if complete := [release for release in seen if has_all_libraries(release.cuda[0])]:
            release = _choose_one(resolver, complete)
            return release if len(complete) == len(first) else replace(release, tiebreak="set")
    return _choose_one(resolver, first) if first else Release((), "nothing")


def _choose_one(resolver: Resolver, releases: Sequence[Release]) -> Release:
    if len({release.cuda[0] for release in releases}) == 1:
        return releases[0]
    from .tiebreak import break_tie  # most machines have only one major

    return break_tie(resolver, releases)


def _is_installed(resolver: Resolver, release: Version) -> bool:
    """Return whether any component of a release is installed. PATH is searched last."""
    from .._catalog.build_files import ARTIFACTS

    for on_path in False, True:
        for artifact in *LANDMARKS, *ARTIFACTS:
            copies = resolver.copies(artifact, on_path=on_path)
            if any(copy.cuda and not is_different(copy.cuda, release) for copy in copies):
                return True
    return False


def can_set_major(copy: Candidate) -> bool:
    """Return whether other components must match a copy's major.

    They need not match an unknown major, nor a relic such as the CUDA 6.5 that PhysX puts on PATH.
    """
    return copy.cuda >= MAJORS[:1] and not copy.artifact.package.standalone


def _list_strategies(resolver: Resolver) -> Sequence[str]:
    """Return the strategies in force. Headers cannot be pinned, so theirs are the general ones."""
    return resolver.inventory.order(RUNTIME_HEADERS)


def _list_majors_of(copies: Iterable[Candidate]) -> list[int]:
    return list(dict.fromkeys(copy.cuda[0] for copy in copies))
