"""The packages that use CUDA: have they what they ask for, and do they import?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from .._catalog.artifacts import LINKER, NVRTC, Artifact, row
from .._catalog.consumers import BINDINGS, DECIDERS
from .._catalog.features import BINDING_MODULES, release_of
from .._catalog.packages import MAJORS
from .._model import changed
from .._report.fixes import Fix, Wanted
from .._report.results import named
from .._report.sentences import of_build
from .._versions import Version, dotted, parse
from .case import JIT, Case, Check
from .sandbox import Answer, Sandbox

# The module that proves each importable, and the libraries that it cannot do without.
KNOWN = {
    "cuda-bindings": ("cuda.bindings.driver", ()),
    "cuda-core": ("cuda.core", ()),
    "numba-cuda": ("numba.cuda", ("nvvm", "nvrtc")),
    "cupy": ("cupy", ("nvrtc",)),
    "nvmath-python": ("", ()),
    "torch": ("", ()),  # too slow to import
}
CUDA_DISTRIBUTIONS = ("nvidia-", "cuda-", "cutensor", "cuquantum")
# Cython's own words, which are all that it tells.
LACKS_FUNCTION = re.compile(r"cuda\.bindings\.cy(\w+) does not export expected C function (\w+)")
LACKS_BINDINGS = re.compile(r"'cuda\.bindings'|'bindings' from 'cuda'")

Installed = dict[str, tuple[str, str]]  # each distribution's version and .dist-info, by name


def _installed(case: Case) -> Installed:
    """Those of CUDA's world. The first on sys.path is the one that is imported."""
    packages = case.look.packages
    found: Installed = {}
    for site in packages.sites:
        for name, versions in packages.wheels(site).items():
            version = max(versions, key=parse)
            found.setdefault(name, (version, packages.dist_info(site, name, version)))
    return found


def _known(name: str) -> tuple[str, tuple[str, ...]] | None:
    return KNOWN.get("cupy" if name.startswith("cupy-cuda") else name)


def _install(case: Case, name: str, specifier: str) -> Fix:
    return Fix("install", (Wanted(name, specifier),), "conda" if case.advice.uses_conda else "pip")


def requirements(case: Case) -> Iterator[Check]:
    installed, release = _installed(case), case.survey.release
    for name, (version, _) in installed.items():
        if not (known := _known(name)):
            continue
        check, label = f"requirements:{name}", f"{name} {version}"
        if unmet := dict(_unmet(case, installed, name, frozenset(), set())):
            wrong = "; ".join(f"{wanted}, and {found}" for wanted, found in unmet.items())
            fixes = [_install(case, each.name, str(each).removeprefix(each.name)) for each in unmet]
            yield Check(check, "problem", f"{label} needs {wrong}", fixes)
        if rows := [each for each in map(row, known[1]) if not _is_there(case, each, release[:1])]:
            names = " and ".join(each.name for each in rows)
            of_release = f" of CUDA {release[0]}" if release else ""
            message = f"{label} needs {names}{of_release}, and there is none"
            yield Check(check, "problem", message, case.install(rows, release))
    yield from _other_majors(case)


def _other_majors(case: Case) -> Iterator[Check]:
    present = [case.survey.chosen[each] for each in (NVRTC, LINKER) if each in case.survey.chosen]
    for build in filter(None, map(case.look.packages.build_of, DECIDERS)):
        if present and not any(_is_there(case, copy.artifact, build.cuda) for copy in present):
            name = build.distribution or build.consumer.distributions[0]
            message = (
                f"{of_build(build)} is built for CUDA {build.cuda[0]}, "
                f"and {named(present[0])} is not"
            )
            yield Check(f"requirements:{name}", "problem", message, case.install(JIT, build.cuda))


def _is_there(case: Case, artifact: Artifact, major: Version) -> bool:
    chosen = case.survey.chosen.get(artifact)
    if (chosen and not chosen.cuda) or artifact in case.survey.broken():
        return True
    return bool(case.chooser.would_choose(artifact, major))


def _unmet(
    case: Case, installed: Installed, name: str, extras: frozenset[str], seen: set[object]
) -> Iterator[tuple[Requirement, str]]:
    """It follows extras, since `cuda-toolkit[nvrtc]` is how packages ask for NVIDIA's wheels."""
    seen.add((name, extras))
    for requirement in _requirements(installed[name][1], extras):
        needed = canonicalize_name(requirement.name)
        is_stood_in_for = needed == "cuda-pathfinder" and case.machine.stand_in
        if not needed.startswith(CUDA_DISTRIBUTIONS) or is_stood_in_for:
            continue
        requirement.marker = None
        if needed not in installed:
            if not case.advice.uses_conda:  # conda's packages leave no dist-info for libraries
                yield requirement, "it is not installed"
        elif not _admits(requirement, version := installed[needed][0]):
            yield requirement, f"{version} is installed"
        elif requirement.extras and (needed, frozenset(requirement.extras)) not in seen:
            yield from _unmet(case, installed, needed, frozenset(requirement.extras), seen)


def _admits(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def _requirements(dist_info: str, extras: frozenset[str]) -> Iterator[Requirement]:
    try:
        lines = metadata.Distribution.at(dist_info).requires or []
    except (OSError, ValueError, TypeError):  # its METADATA is gone or damaged
        return
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield requirement


def imports(case: Case, sandbox: Sandbox) -> Iterator[Check]:
    installed = _installed(case)
    for name in sorted(installed, key=lambda name: name != "cuda-bindings"):
        known, version = _known(name), installed[name][0]
        if not known or not known[0]:
            continue
        check, label = f"import:{name}", f"{name} {version}"
        case.progress(f"importing {known[0]}")
        answer = sandbox.run("import_it", known[0])
        if "error" in answer:
            yield failed_import(case, check, label, answer, Wanted(name, f"=={version}"))
            continue
        yield Check(check, "ok", f"{label} imports")
        if name == "cuda-bindings":
            fix = _install(case, name, f">{version},<{parse(version)[0] + 1}")
            answer = sandbox.run("broken_features", "bindings", list(BINDING_MODULES))
            for feature, reason in answer.get("broken", {}).items():
                yield Check(f"feature:{feature}", "problem", reason, [fix])


def failed_import(
    case: Case, check: str, label: str, answer: Answer, distribution: Wanted | None = None
) -> Check:
    message = f"{label} cannot be imported: {answer['error']}"
    lacking = LACKS_FUNCTION.search(answer["error"])
    if lacking and (bindings := case.look.packages.build_of(BINDINGS)):
        libraries = {module: library for library, module in BINDING_MODULES.items()}
        since = release_of(libraries.get(lacking[1], ""), lacking[2], "bindings")
        if since:
            specifier = f">={dotted(since)},<{since[0] + 1}"
        else:
            specifier = f">{bindings.version},<{bindings.cuda[0] + 1}"
        message += f". It was built against a newer release than {of_build(bindings)}"
        return Check(check, "problem", message, [_install(case, "cuda-bindings", specifier)])
    if distribution and LACKS_BINDINGS.search(answer["error"]):
        major = (case.survey.release or MAJORS[-1:])[0]
        return Check(check, "problem", message, [_install(case, "cuda-bindings", f"=={major}.*")])
    # A missing module is one of its own files or of its requirements. Other errors are anything.
    if distribution and answer["type"] in ("ModuleNotFoundError", "Crashed"):
        fix = _install(case, distribution.name, distribution.specifier)
        return Check(check, "problem", message, [fix, changed(fix, action="reinstall")])
    return Check(check, "problem", message)
