"""The packages that use CUDA: have they what they ask for, and do they import?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from .. import _catalog
from .._catalog.features import BINDING_MODULES, release_of
from .._search import advice
from .._search.rules import CONSUMERS, consumer
from .._versions import dotted, parse
from .case import JIT, Case, Check, merge
from .sandbox import Sandbox

# The module that proves each importable, and the libraries that it cannot do without. torch is too slow to import.
KNOWN = {
    "cuda-bindings": ("cuda.bindings.driver", ()),
    "cuda-core": ("cuda.core", ()),
    "numba-cuda": ("numba.cuda", ("nvvm", "nvrtc")),
    "cupy": ("cupy", ("nvrtc",)),
    "nvmath-python": ("", ()),
    "torch": ("", ()),
}
CUDA_DISTRIBUTIONS = ("nvidia-", "cuda-", "cutensor", "cuquantum")
Installed = dict[str, tuple[str, str]]  # each distribution's version and .dist-info, by name


def _installed(case: Case) -> Installed:
    """Those of CUDA's world. The first on sys.path is the one that is imported."""
    packages = case.inventory.packages
    found: Installed = {}
    for site in packages.sites:
        for name, versions in packages.wheels(site).items():
            version = max(versions, key=parse)
            found.setdefault(name, (version, packages.dist_info(site, name, version)))
    return found


def _known(name: str) -> tuple[str, tuple[str, ...]] | None:
    return KNOWN.get("cupy" if name.startswith("cupy-cuda") else name)


def requirements(case: Case) -> Iterator[Check]:
    installed = _installed(case)
    for name, (version, _) in installed.items():
        if not (known := _known(name)):
            continue
        label = f"{name} {version}"
        if unmet := dict(_unmet(case, installed, name, frozenset(), set())):
            wrong = "; ".join(f"{wanted}, and {found}" for wanted, found in unmet.items())
            fix = merge(f'{_installer(case)} "{wanted}"' for wanted in unmet)
            yield Check(f"requirements:{name}", "problem", f"{label} needs {wrong}", fix)
        rows = [
            row
            for row in map(_catalog.lookup, known[1])
            if not _is_there(case, row, case.survey.release[:1])
        ]
        if rows:
            of_release = f" of CUDA {case.survey.release[0]}" if case.survey.release else ""
            message = f"{label} needs {' and '.join(row.name for row in rows)}{of_release}, and there is none"
            yield Check(
                f"requirements:{name}", "problem", message, case.install(rows, case.survey.release)
            )
    for module in CONSUMERS:
        if built := consumer(case.search, module):
            major, label = built
            present = [row for row in JIT[:2] if row in case.survey.chosen]
            if present and not any(_is_there(case, row, (major,)) for row in present):
                message = f"{label} is built for CUDA {major}, and {advice.named(case.survey.chosen[present[0]])} is not"
                yield Check(
                    f"requirements:{label.split()[0]}",
                    "problem",
                    message,
                    case.install(JIT, (major,)),
                )


def _is_there(case: Case, row: _catalog.Artifact, major: tuple[int, ...]) -> bool:
    chosen = case.survey.chosen.get(row)
    return bool(
        (chosen and not chosen.cuda)
        or row in case.survey.broken()
        or case.search.would_choose(row, major)
    )


def _installer(case: Case) -> str:
    return "conda install -c conda-forge" if advice.uses_conda(case.search) else "pip install"


def _unmet(
    case: Case, installed: Installed, name: str, extras: frozenset[str], seen: set[object]
) -> Iterator[tuple[str, str]]:
    """Follows extras, since `cuda-toolkit[nvrtc]` is how newer packages ask for NVIDIA's wheels."""
    seen.add((name, extras))
    for requirement in _requirements(installed[name][1], extras):
        needed = canonicalize_name(requirement.name)
        if not needed.startswith(CUDA_DISTRIBUTIONS) or (
            needed == "cuda-pathfinder" and case.machine.stand_in
        ):
            continue
        requirement.marker = None
        if needed not in installed:
            if not advice.uses_conda(
                case.search
            ):  # conda's packages leave no dist-info for libraries
                yield str(requirement), "it is not installed"
        elif not _admits(requirement, version := installed[needed][0]):
            yield str(requirement), f"{version} is installed"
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
        if not requirement.marker or any(
            requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)
        ):
            yield requirement


def imports(case: Case, sandbox: Sandbox) -> Iterator[Check]:
    for name, (version, _) in sorted(
        _installed(case).items(), key=lambda item: item[0] != "cuda-bindings"
    ):
        if not (known := _known(name)) or not known[0]:
            continue
        label = f"{name} {version}"
        case.progress(f"importing {known[0]}")
        if error := sandbox.run("import_it", known[0]).get("error"):
            yield failed_import(case, f"import:{name}", label, error, f"{name}=={version}")
            continue
        yield Check(f"import:{name}", "ok", f"{label} imports")
        if name == "cuda-bindings":
            fix = f'{_installer(case)} "cuda-bindings>{version},<{parse(version)[0] + 1}"'
            broken = sandbox.run("broken_features", "bindings", list(BINDING_MODULES)).get(
                "broken", {}
            )
            yield from (
                Check(f"feature:{feature}", "problem", reason, fix)
                for feature, reason in broken.items()
            )


def failed_import(
    case: Case, check: str, label: str, error: str, distribution: str | None = None
) -> Check:
    message = f"{label} cannot be imported: {error}"
    lacking = re.search(r"cuda\.bindings\.cy(\w+) does not export expected C function (\w+)", error)
    if lacking and (bindings := consumer(case.search, "cuda.bindings")):
        library = next(
            (name for name, module in BINDING_MODULES.items() if module == lacking[1]), ""
        )
        since = release_of(library, lacking[2], "bindings")
        wanted = (
            f">={dotted(since)},<{since[0] + 1}"
            if since
            else f">{bindings[1].split()[1]},<{bindings[0] + 1}"
        )
        message += f". It was built against a newer release than {bindings[1]}"
        return Check(check, "problem", message, f'{_installer(case)} "cuda-bindings{wanted}"')
    if distribution and re.search(r"'cuda\.bindings'|'bindings' from 'cuda'", error):
        major = (case.survey.release or _catalog.MAJORS[-1:])[0]
        return Check(check, "problem", message, f'{_installer(case)} "cuda-bindings=={major}.*"')
    # A module that is missing is one of its own files or of its requirements. Other errors could be anything.
    mendable = distribution and re.search("No module named|crashed with", error)
    return Check(
        check,
        "problem",
        message,
        f'{_installer(case)} --force-reinstall "{distribution}"' if mendable else None,
    )
