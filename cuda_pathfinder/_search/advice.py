"""What to tell a user to run."""

from __future__ import annotations

import os

from .. import _catalog
from .._catalog import MAJORS
from .._versions import dotted, older, parse
from . import evidence, rules
from .candidate import Candidate, candidates, sound
from .strategies import LANDMARKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .._versions import Version
    from . import Query, Search

DRIVER_ADVICE = "Install the NVIDIA driver; in a container, start it with --gpus all."


def uses_conda(search: Search) -> bool:
    """Whether this environment gets its CUDA from conda. Wheels on top of it would shadow what conda installs."""
    packages = search.inventory.packages
    if not packages.conda_prefix or not evidence.conda_release(
        packages.conda(packages.conda_prefix)
    ):
        return False
    wheels = (item for site in packages.sites for item in packages.wheels(site).items())
    return not any(_catalog.major_of_wheel(name, versions[0]) for name, versions in wheels)


def install(
    search: Search, artifact: Artifact, release: Version, specifier: str = ""
) -> str | None:
    """The command that installs an artifact for a CUDA release, if pip or conda has it."""
    package, release = artifact.package, release or MAJORS[-1:]
    if dict(zip(MAJORS, artifact.abi, strict=False)).get(release[0]) == "-":
        return None
    if package.numbered_like_cuda and len(release) == 1 and not specifier:
        release = _minor_in_use(search, artifact, release)
    name = "" if older(release, package.pip_since) else package.pip_name(release[0])
    if package.conda and (uses_conda(search) or not package.pip_name(release[0])):
        development = artifact.kind == "headers" and package.conda.startswith(("lib", "cuda-nvrtc"))
        name = package.conda.split()[0] + ("-dev" if development else "")
        return f'conda install -c conda-forge "{name}{specifier}" "cuda-version={dotted(release)}"'
    if not specifier and package.numbered_like_cuda:
        specifier = f"=={dotted(release)}.*"
    return f'pip install "{name}{specifier}"' if name else None


def _minor_in_use(search: Search, artifact: Artifact, major: Version) -> Version:
    """The newest release would outrun the linker that is there, or the headers would outrun the compiler."""
    rows = [
        row
        for row in LANDMARKS[:3]
        if row is not artifact and row not in search.inventory.settings.pins
    ]
    releases = [
        copy.cuda
        for row in rows
        if (copy := search.would_choose(row, major)) and len(copy.cuda) > 1
    ]
    return (max if artifact is rules.LINKER else min)(releases, default=major)


def reinstall(search: Search, copy: Candidate) -> str | None:
    if not copy.package:
        return None
    if copy.in_wheel:
        return reinstall_wheel(search, copy.install, copy.package, copy.version)
    return f'conda install -c conda-forge --force-reinstall "{copy.package}={copy.version}"'


def reinstall_wheel(
    search: Search, site: str, name: str, version: str, how: str = "--force-reinstall"
) -> str:
    inventory = search.inventory
    real = inventory.disk.real
    if real(site).startswith(
        tuple(os.path.join(real(prefix), "") for prefix in inventory.machine.prefixes)
    ):
        return f'pip install {how} --no-deps "{name}=={version}"'
    # In a --target directory pip replaces whole top directories, so all the wheels that share one go together.
    wheels = {
        each: max(versions, key=parse) for each, versions in inventory.packages.wheels(site).items()
    }
    sharing = {
        each: wheels[each]
        for each in sorted(wheels)
        if each.startswith("nvidia-") or _catalog.major_of_wheel(each, "1")
    }
    pins = " ".join(f'"{each}=={number}"' for each, number in (sharing | {name: version}).items())
    return f"pip install --upgrade --no-deps --target {_quoted(search, site)} {pins}"


def _quoted(search: Search, path: str) -> str:
    from .._report.shells import default_shell, quote

    return quote(default_shell(search.inventory.machine), path)


def for_broken(search: Search, copy: Candidate) -> str | None:
    """Mend or install what it lacks, or else install it anew."""
    problem = copy.problem or ""
    if problem.endswith("not executable"):  # as CUDA 12's compute-sanitizer wheel installs it
        return f"chmod +x {_quoted(search, copy.real)}"
    if not problem.startswith("it needs"):
        return reinstall(search, copy)
    lacking = next(
        (row for row, soname in copy.needs if soname and problem.startswith(f"it needs {soname}")),
        None,
    )
    if lacking and lacking.package is copy.artifact.package:
        return reinstall(search, copy)
    if lacking is None or lacking.of_driver:  # neither pip nor conda has it
        return None
    broken = next(
        (each for each in candidates(search.inventory.entries(lacking)) if each.path in problem),
        None,
    )
    return for_broken(search, broken) if broken else install(search, lacking, copy.cuda[:1])


def for_failure(query: Query) -> str | None:
    search, artifact, request = query.search, query.artifact, query.request
    copies = list(candidates(query.entries()))
    usable = list(sound(copies))
    if artifact.of_driver:
        return "Upgrade the NVIDIA driver." if usable else DRIVER_ADVICE
    if copies and not usable:
        if command := for_broken(search, copies[0]):
            return f"To repair it: {command}"
        if (problem := copies[0].problem or "").startswith("it needs"):
            lacking = problem.split()[2].rstrip(",")
            row = _catalog.library_of(lacking, search.inventory.machine.windows)
            return (
                DRIVER_ADVICE
                if row and row.of_driver
                else f"Install the system's package for {lacking}."
            )
    if any(not rules.requested(copy, query) for copy in usable):
        blocked = any(rules.only_copy_of_its_soname(copy, query) for copy in usable)
        return (
            "Ask for it before the import or the load that brings the other copy."
            if blocked
            else None
        )
    if search.inventory.settings.root and artifact.package.toolkit:
        return f"Only the install that {search.inventory.settings.root[1]} names is searched."
    vague = any(copy.cuda == request.cuda[:1] != request.cuda for copy in usable)
    if vague or (artifact.linux_only and search.inventory.machine.system != "linux"):
        return None
    release = query.release[0]
    if request.specifier and artifact.package.numbered_like_cuda and not request.cuda:
        releases = [
            (major, minor) for major in (*release[:1], *reversed(MAJORS)) for minor in range(20)
        ]
        release = next((each[:1] for each in releases if request.admits((*each, 99))), release)
    command = install(search, artifact, release, str(request.specifier or ""))
    return command and f"To install it: {command}"


def clash(
    search: Search, new: Candidate, other: Candidate | None
) -> tuple[object, str, str | None]:
    """A key that is the same for the same clash, what is wrong, and the command that mends it."""
    release = _intended(search)
    if other is None:
        message = f"{named(new)} is of CUDA {dotted(new.cuda)}, but the cuda setting asks for {dotted(release)}"
        return "major", message, install(search, new.artifact, release)
    if new.major != other.major:
        stray, kept = (other, new) if new.cuda[:1] == release[:1] else (new, other)
        message = (
            f"{named(stray)} is of CUDA {stray.major}, but {named(kept)} is of CUDA {kept.major}"
        )
        return "major", message, install(search, stray.artifact, kept.cuda)
    linker, feeder = (new, other) if new.artifact is rules.LINKER else (other, new)
    message = f"{named(linker)} is older than {named(feeder)}, and cannot link its output"
    if uses_conda(search):
        return linker.real, message, install(search, linker.artifact, feeder.cuda)
    specifier = f">={dotted(feeder.cuda)},<{feeder.cuda[0] + 1}"
    return linker.real, message, install(search, linker.artifact, feeder.cuda, specifier)


def with_fix(message: str, fix: str | None) -> str:
    return f"{message}. To fix it: {fix}" if fix else message


def _intended(search: Search) -> Version:
    """The release that a fix should aim for: a library that happens to be loaded does not outweigh a consumer."""
    settled = search.inventory.settings.cuda or rules.imported_consumer(search)[0]
    return (not settled and tuple(rules.installed_consumer(search)[0])) or search.release[0]


def named(copy: Candidate) -> str:
    kind = "" if copy.artifact.kind != "headers" else " headers"
    version = copy.version or dotted(copy.cuda)
    return f"{copy.artifact.name}{kind} {version} ({copy.path})"
