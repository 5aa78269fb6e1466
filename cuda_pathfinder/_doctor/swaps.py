"""The fixes that put another build of a package in the place of the one that is installed."""

from __future__ import annotations

import os
import re

from .._catalog.builds import BUILDS, FIRST_VERSIONS, TORCH_COMPANIONS, Builds
from .._catalog.consumers import TORCH
from .._catalog.gpus import TORCH_BUILDS, TorchBuild
from .._report.fixes import Fix, Wanted
from .._versions import Version, dotted, parse
from . import needs
from .case import ENABLE, Case
from .users import User

# Asked for by its name alone, conda is content with the build for the CPU that is there.
ANY_CUDA_BUILD = "=*=*cuda*"


def swap(case: Case, user: User, major: int) -> list[Fix | None]:
    """What puts its build for a major in its place, with the libraries that it will need."""
    module = user.program.consumer.module if user.program.consumer else ""
    builds, version = BUILDS.get(module), user.program.version.partition("+")[0]
    if not builds or major not in builds.versions:
        return []
    if parse(version) < FIRST_VERSIONS.get((module, major), ()):
        return []
    own = case.installed.by_name.get(user.name)
    if own and case.installed.is_condas(own):
        wanted = Wanted(builds.conda, ANY_CUDA_BUILD) if builds.conda else Wanted(user.name)
        return [Fix("install", (wanted,), "conda", (major,))]
    specifier = builds.versions[major].format(version=version) if version else ""
    wanted = Wanted(builds.name_for(major), specifier, builds.extras)
    brings = tuple(package.pip_name(major) for package in builds.brings)
    fixes: list[Fix | None] = [Fix("install", (wanted,), brings=brings)]
    if others := _other_builds(case, builds, wanted.name):
        fixes.insert(0, Fix("remove", tuple(map(Wanted, others))))
    if not builds.extras:
        libraries = [each for each in dict.fromkeys(user.needs()) if not each.of_driver]
        lacking = [each for each in libraries if not needs.is_there(case, each, (major,))]
        fixes += case.install([each for each in lacking if each.is_public], (major,))
    if builds.needs_serving and not case.machine.stand_in:
        fixes.append(ENABLE)
    return fixes


def _other_builds(case: Case, builds: Builds, kept: str) -> list[str]:
    names = sorted(case.installed.by_name)
    return [name for name in names if name != kept and re.fullmatch(builds.replaces, name)]


def torch_fix(case: Case, build: TorchBuild) -> Fix:
    """One of PyTorch's builds, for torch and the packages that must be of the same one."""
    installed = case.installed.by_name
    torch = installed.get("torch")
    if torch and case.installed.is_condas(torch):
        return Fix("install", (Wanted("pytorch-gpu"),), "conda", build.cuda[:1])
    release = parse(torch.version) if torch else ()
    companions = [name for name in TORCH_COMPANIONS if name in installed]
    if torch and build.has(release):
        packages = [_same_release(case, name, build) for name in ("torch", *companions)]
    else:
        nearest = build.nearest(release)
        specifier = f"=={dotted(nearest)}.*" if nearest else ""
        packages = [Wanted("torch", specifier), *map(Wanted, companions)]
    return Fix("install", tuple(packages), index=build.index)


def _same_release(case: Case, name: str, build: TorchBuild) -> Wanted:
    """Without the local version, an installer is content with the build that is there."""
    return Wanted(name, f"=={dotted(parse(case.installed.by_name[name].version))}+{build.name}")


def companion_fix(case: Case, user: User) -> Fix | None:
    cuda: Version = parse(torch_says(case, "cuda"))[:2]
    build = next((each for each in TORCH_BUILDS if each.cuda == cuda), None)
    if build and user.name in TORCH_COMPANIONS:
        return Fix("install", (_same_release(case, user.name, build),), index=build.index)
    return None


def torch_says(case: Case, name: str) -> str:
    """A value of torch/version.py, or ""."""
    for site in case.look.packages.sites:
        if text := case.look.disk.text(os.path.join(site, TORCH.built_for)):
            line = re.search(rf"^{name}\b[^=\n]*=(.*)", text, re.MULTILINE)
            return line[1].strip(" '\"\r") if line else ""
    return ""
