"""Which candidate wins.

Each rule gives the reason why a candidate breaks it, or nothing. The witnesses after them decide the CUDA major.
"""

from __future__ import annotations

import os

from .. import _catalog, _versions
from .._versions import dotted, older
from .candidate import Candidate, candidates, has_soname, majors_differ, sound
from .evidence import conda_release
from .strategies import LANDMARKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .._versions import Version
    from . import Query, Search

    Rule = Callable[[Candidate, Query], str | None]
    Testimony = tuple[list[int], str]  # the majors that remain, and why

LINKER = _catalog.lookup("nvJitLink")
HEADERS = _catalog.lookup("cudart", "headers")  # cannot be pinned, so its order is the general one
# CuPy comes first because it links by soname, and so can use no other major.
CONSUMERS = {"cupy": "CuPy", "cuda.bindings": "cuda-bindings", "torch": "torch"}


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
        newest: Version = ()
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
    same = min(len(candidate.numbers), len(own.numbers)) > 2 and not _versions.differ(
        candidate.numbers, own.numbers
    )
    if candidate.place.default and not same:
        return f"only the machine's defaults offer it, and it is not known to equal {name}"
    return None


def same_install(candidate: Candidate, query: Query) -> str | None:
    anchor = query.anchor
    if anchor is None or anchor.install == candidate.install or query.search.in_use(candidate):
        return None
    for copy in candidates(query.search.inventory.offers(anchor, candidate.artifact)):
        if not majors_differ(copy, anchor) and query.allows(copy):
            return (
                None
                if copy.real == candidate.real
                else f"the install of {anchor.artifact.name} has its own"
            )
    return None


# A candidate that breaks one of these is never used.
REQUIREMENTS: tuple[Rule, ...] = (usable, requested, only_copy_of_its_soname)
# Where no candidate meets all of these, they are given up from the last to the first.
PREFERENCES: tuple[Rule, ...] = (
    one_major,
    known_major,
    linker_is_new_enough,
    keeps_own_copy,
    same_install,
)


def decide_release(search: Search) -> tuple[Version, str]:
    """The release, which is () on a machine with no CUDA, and what decided it."""
    if release := search.inventory.settings.cuda:
        if not any(
            copy.cuda and not _versions.differ(copy.cuda, release) for copy in _everything(search)
        ):
            from .._errors import ConfigError

            wanted = _versions.dotted(release)
            raise ConfigError(
                f"CUDA_PATHFINDER_CUDA or configure(cuda=) asks for CUDA {wanted}, of which nothing is installed"
            )
        return release, "the cuda setting asks for it"
    for witness in WITNESSES:
        majors, reason = witness(search)
        if len(set(majors)) == 1:
            return (majors[0],), reason
        if majors:
            from .tiebreak import best

            major, tiebreak = best(search, set(majors))
            return (major,), reason + tiebreak
    return (), "no CUDA is installed"


def imported_consumer(search: Search) -> Testimony:
    for module in CONSUMERS:
        if module in search.inventory.machine.modules and (found := consumer(search, module)):
            return [found[0]], f"{found[1]} is imported"
    return [], ""


def components_in_use(search: Search) -> Testimony:
    """A pinned library counts before it is loaded, so that the order of requests does not matter."""
    inventory = search.inventory
    for copy in search.given:
        if copy.major:
            return [copy.major], f"{copy.artifact.name} {copy.version or copy.name} is in use"
    copies, state = [copy for copy in inventory.loaded if copy.major and not copy.orphan], "loaded"
    if not copies:
        pins = [artifact for artifact in inventory.settings.pins if not artifact.of_driver]
        copies, state = (
            [copy for artifact in pins for copy in _dated(inventory.entries(artifact))],
            "pinned",
        )
    return [copy.cuda[0] for copy in copies], f"{copies[0].name} is {state}" if copies else ""


def installed_consumer(search: Search) -> Testimony:
    if not search.inventory.settings.root:
        for module in CONSUMERS:
            if found := consumer(search, module):
                return [found[0]], f"{found[1]} is installed"
    return [], ""


def own_packages(search: Search) -> Testimony:
    inventory, packages = search.inventory, search.inventory.packages
    order = inventory.order(HEADERS)
    majors: list[int] = []
    if "site-packages" in order:
        for site in packages.sites:
            for name, versions in packages.wheels(site).items():
                majors += filter(
                    None, (_catalog.major_of_wheel(name, version) for version in versions)
                )
        majors = majors or [copy.cuda[0] for copy in landmarks(search, ["site-packages"])]
    if "conda" in order and packages.conda_prefix:
        majors += conda_release(packages.conda(packages.conda_prefix))[:1]
    return majors, "the environment has its packages"


def cuda_home(search: Search) -> Testimony:
    order = search.inventory.order(HEADERS)
    copies = list(landmarks(search, [name for name in order if name in ("CUDA_HOME", "CUDA_PATH")]))
    variables = {copy.place.detail.partition(",")[0]: None for copy in copies}
    ranking = [name for name in (*order, "CUDA_PATH", "CUDA_ROOT") if name in variables]
    majors = [
        copy.cuda[0] for copy in copies if ranking and copy.place.detail.startswith(ranking[0])
    ]
    return majors, f"{ranking[0]} points to it" if ranking else ""


def the_machine(search: Search) -> Testimony:
    copies = landmarks(search, search.inventory.order(HEADERS))
    return [copy.cuda[0] for copy in copies], "it is installed"


WITNESSES: tuple[Callable[[Search], Testimony], ...] = (
    imported_consumer,
    components_in_use,
    installed_consumer,
    own_packages,
    cuda_home,
    the_machine,
)


def consumer(search: Search, module: str) -> tuple[int, str] | None:
    """The major that a consumer was built for, and its name and version."""
    inventory, name = search.inventory, CONSUMERS[module]
    if module != "cupy":  # an imported module knows best; sys.path may have changed since
        holder, attribute = (
            ("torch.version", "cuda") if module == "torch" else (module, "__version__")
        )
        built_for = getattr(inventory.machine.modules.get(holder), "__dict__", {}).get(attribute)
        if isinstance(built_for, str) and (numbers := _versions.parse(built_for)):
            return numbers[
                0
            ], f"torch for CUDA {built_for}" if module == "torch" else f"{name} {built_for}"
    for site in inventory.packages.sites:
        for distribution, versions in sorted(inventory.packages.wheels(site).items()):
            if module == "cupy" and distribution.startswith("cupy-cuda"):
                numbers = _versions.parse(distribution.removeprefix("cupy-cuda")[:2])
            elif distribution == name == "torch":
                lines = inventory.disk.text(os.path.join(site, "torch", "version.py")).partition(
                    "\ncuda"
                )[2]
                built_for = lines.partition("\n")[0].partition("=")[2].strip(" '\"")
                numbers = _versions.parse(built_for or versions[0].partition("+cu")[2][:2])
            elif distribution == name or (distribution, module) == (
                "cuda-python",
                "cuda.bindings",
            ):  # before 12.8
                numbers = max(map(_versions.parse, versions))
            else:
                continue
            return (numbers[0], f"{distribution} {versions[0]}") if numbers else None
    return None


def landmarks(search: Search, order: Iterable[str]) -> Iterator[Candidate]:
    rows = (*LANDMARKS, HEADERS)
    return (
        copy
        for strategy in order
        for row in rows
        for copy in _dated(search.inventory.offers(strategy, row))
    )


def _everything(search: Search) -> Iterator[Candidate]:
    rows = (*LANDMARKS, *_catalog.ARTIFACTS)
    return (copy for row in rows for copy in candidates(search.inventory.entries(row)))


def _dated(entries: Iterable[object]) -> Iterator[Candidate]:
    return (copy for copy in sound(entries) if copy.cuda)
