"""What to tell a user to run."""

from __future__ import annotations

from .. import _catalog
from .._catalog import MAJORS
from .._versions import dotted
from . import evidence, rules
from .candidate import Candidate
from .release import intended

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .._versions import Version
    from . import Query, Search

DRIVER_ADVICE = "Install the NVIDIA driver; in a container, start it with --gpus all."


def uses_conda(search: Search) -> bool:
    """Whether this environment gets its CUDA from conda. Wheels on top of it would shadow what conda installs."""
    packages = search.inventory.packages
    if not packages.conda_prefix or not evidence.conda_release(packages.conda(packages.conda_prefix)):
        return False
    wheels = (item for site in packages.sites for item in packages.wheels(site).items())
    return not any(_catalog.major_of_wheel(name, versions[0]) for name, versions in wheels)


def install(search: Search, artifact: Artifact, release: Version, specifier: str = "") -> str | None:
    """The command that installs an artifact for a CUDA release, if pip or conda has it."""
    package, release = artifact.package, release or MAJORS[-1:]
    name = package.pip_name(release[0])
    if package.conda and (uses_conda(search) or not name):
        development = artifact.kind == "headers" and package.conda.startswith(("lib", "cuda-nvrtc"))
        name = package.conda.split()[0] + ("-dev" if development else "")
        return f'conda install -c conda-forge "{name}{specifier}" "cuda-version={dotted(release)}"'
    if not specifier and package.numbered_like_cuda:
        specifier = f"=={dotted(release)}.*"
    return f'pip install "{name}{specifier}"' if name else None


def reinstall(copy: Candidate) -> str | None:
    if not copy.package:
        return None
    if copy.in_wheel:
        return reinstall_wheel(copy.package, copy.version)
    return f'conda install -c conda-forge --force-reinstall "{copy.package}={copy.version}"'


def reinstall_wheel(name: str, version: str) -> str:
    return f'pip install --force-reinstall --no-deps "{name}=={version}"'


def for_broken(search: Search, copy: Candidate) -> str | None:
    """Install what it lacks, or else install it anew."""
    if (copy.problem or "").endswith("not executable"):  # as CUDA 12's compute-sanitizer wheel installs it
        from .._shells import quote

        return f"chmod +x {quote('bash', copy.real)}"
    for artifact, soname in copy.needs:
        if (
            soname
            and artifact.package is not copy.artifact.package
            and (copy.problem or "").startswith(f"it needs {soname}")
        ):
            return None if artifact.of_driver else install(search, artifact, copy.cuda[:1])
    return reinstall(copy)


def for_failure(query: Query) -> str | None:
    if query.artifact.of_driver:
        return DRIVER_ADVICE
    search = query.search
    copies = [entry for entry in query.entries() if isinstance(entry, Candidate)]
    if copies and all(copy.problem for copy in copies) and (command := for_broken(search, copies[0])):
        return f"To repair it: {command}"
    if search.inventory.settings.root and query.artifact.package.toolkit:
        return f"Only the install that {search.inventory.settings.root[1]} names is searched."
    if query.artifact.linux_only and search.inventory.machine.system != "linux":
        return None
    command = install(search, query.artifact, query.release[0], str(query.request.specifier or ""))
    return command and f"To install it: {command}"


def clash(search: Search, new: Candidate, other: Candidate | None) -> tuple[object, str, str | None]:
    """A key that is the same for the same clash, what is wrong, and the command that mends it."""
    release = intended(search)
    if other is None:
        message = f"{named(new)} is of CUDA {dotted(new.cuda)}, but the cuda setting asks for {dotted(release)}"
        return "major", message, install(search, new.artifact, release)
    if new.major != other.major:
        stray, kept = (other, new) if new.cuda[:1] == release[:1] else (new, other)
        message = f"{named(stray)} is of CUDA {stray.major}, but {named(kept)} is of CUDA {kept.major}"
        return "major", message, install(search, stray.artifact, kept.cuda)
    linker, feeder = (new, other) if new.artifact is rules.LINKER else (other, new)
    message = f"{named(linker)} is older than {named(feeder)}, and cannot link its output"
    if uses_conda(search):
        return linker.real, message, install(search, linker.artifact, feeder.cuda)
    specifier = f">={dotted(feeder.cuda)},<{feeder.cuda[0] + 1}"
    return linker.real, message, install(search, linker.artifact, feeder.cuda, specifier)


def named(copy: Candidate) -> str:
    kind = "" if copy.artifact.kind != "headers" else " headers"
    version = copy.version or dotted(copy.cuda)
    return f"{copy.artifact.name}{kind} {version} ({copy.path})"
