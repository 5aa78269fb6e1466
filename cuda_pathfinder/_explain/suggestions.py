"""Names the package that would cure a failed search or a conflict.

The library only names it. The command line knows the installers, and gives the whole command.
"""

from __future__ import annotations

from .._catalog import Artifact
from .._catalog.packages import MAJORS
from .._gpu.fit import find_fitting_major
from .._model import Conflict, replace
from .._resolve import Resolver
from .._resolve.major import SOURCES_FOR_FIXES, list_majors
from .._versions import Version, format_version
from .copies import make_printable
from .sentences import describe_conflict


def choose_major_to_install(resolver: Resolver, wanted: Version = ()) -> Version:
    """Return the wanted major, unless only another one suits the driver and the GPUs."""
    return find_fitting_major(resolver.hardware, wanted) or wanted[:1] or MAJORS[-1:]


def name_package(resolver: Resolver, artifact: Artifact, release: Version) -> str:
    """Return words such as "the package nvidia-cudnn-cu13", or "" if no package is known."""
    target = resolver.target
    release = release or choose_major_to_install(resolver)
    if release < MAJORS[:1] or (artifact.linux_only and target.interpreter.system != "linux"):
        return ""
    # Wheels on top of conda's CUDA would shadow it.
    prefers_conda = target.distributions.has_cuda_from_conda()
    wheel = artifact.package.wheel_for(release)
    if wheel and not (prefers_conda and artifact.conda_name):
        return f"the package {wheel}"
    # conda-forge has had a package for each part of the toolkit only since CUDA 12.
    has_conda_package = release >= (12,) and artifact.exists_in(release[0])
    if artifact.conda_name and has_conda_package:
        return f"the conda package {artifact.conda_name}"
    return ""


def blame_stray_copy(resolver: Resolver, conflict: Conflict) -> tuple[Conflict, Version]:
    """Return the conflict with the copy to replace as its `copy`, and the intended release.

    An installed framework says more about what the user intends than a library that is loaded.
    """
    majors = () if resolver.settings.cuda else list_majors(resolver, SOURCES_FOR_FIXES)
    release = next(iter(majors), None) or resolver.release.cuda
    copy, other = conflict.copy, conflict.other
    if conflict.kind != "mixed-majors" or other is None:
        return conflict, release
    if copy.cuda[:1] == release[:1] or other.cuda < MAJORS[:1]:
        return replace(conflict, copy=other, other=copy), release
    return conflict, release


def explain_conflict(resolver: Resolver, conflict: Conflict) -> str:
    """Return a description of a conflict, with the package that would end it."""
    conflict, intended = blame_stray_copy(resolver, conflict)
    release = conflict.other.cuda if conflict.other else intended
    message = make_printable(describe_conflict(conflict, intended))
    if package := name_package(resolver, conflict.copy.artifact, release):
        message += f". Install {package} for CUDA {format_version(release)}"
    return f"{message}. Run `cuda-pathfinder doctor` for the command that fixes this."
