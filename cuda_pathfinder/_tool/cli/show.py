"""`show`: what is found. It loads no toolkit library, except for `--import` or `--features`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product

from cuda_pathfinder._catalog import Artifact, row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.features import FEATURES, LAYERS
from cuda_pathfinder._catalog.spelling import look_up_in_any_kind
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._explain.copies import to_found
from cuda_pathfinder._features.capabilities import capability
from cuda_pathfinder._features.driver_info import driver_info, gpus
from cuda_pathfinder._library import Results
from cuda_pathfinder._model import Conflict, Settings
from cuda_pathfinder._tool.resolved_set import ESSENTIALS, ResolvedSet
from cuda_pathfinder._versions import format_version, is_different
from cuda_pathfinder.integrations.sentences import describe_gpus

from .environment import Environment
from .examined import open_environment
from .terminal import Line, Paragraph, Report, print_json, print_paragraphs

Reasons = dict[Artifact, str]  # It says why each of some components cannot be used.

HEADINGS = {
    "library": "Libraries",
    "headers": "Headers",
    "binary": "Programs",
    "static": "Static libraries",
    "bitcode": "Bitcode",
}
AFTER_THE_SUMMARY = (
    "Run `cuda-pathfinder doctor` to learn whether your packages will use the GPU.",
    "Run `cuda-pathfinder show` to list each component.",
)
AFTER_A_MISS = (
    "Run `cuda-pathfinder explain NAME` to see where a component was looked for.",
    "Run `cuda-pathfinder doctor` to test the components together.",
)


def show(options: Namespace) -> int:
    """Print what is found and where, and what is missing."""
    environment = open_environment(options)
    asked = [look_up_in_any_kind(name) for name in options.names]
    resolved = ResolvedSet(environment.finder().resolver(), list(chain(*asked)) or ARTIFACTS)
    broken = resolved.find_broken()
    for artifact in resolved.chosen:
        if ban := resolved.explanations[artifact].describe_ban():
            broken[artifact] = f"the strict policy forbids it: {ban}"
    reasons = {artifact: str(error) for artifact, error in resolved.failed.items()} | broken
    listed = reasons if options.all or asked else {*ESSENTIALS, *broken}
    missing = {artifact: reason for artifact, reason in reasons.items() if artifact in listed}

    report = _make_report(environment, resolved, missing, options.features)
    head = _format_head(report, environment, resolved.inventory.settings)
    if options.json:
        print_json(**report)
    elif options.is_short:
        print_paragraphs([*head, *_summarise(report, missing, broken)], AFTER_THE_SUMMARY)
    else:
        print_paragraphs(head, *_tabulate(report, missing, broken), AFTER_A_MISS if missing else ())
    is_one_missing = any(artifacts[0] in missing for artifacts in asked)
    return int(is_one_missing or bool(resolved.find_wrong_settings()))


def _make_report(
    environment: Environment, resolved: ResolvedSet, missing: Reasons, with_features: bool
) -> Report:
    results = Results(environment.finder())
    settings, chosen = resolved.inventory.settings, resolved.chosen
    report: Report = {
        "cuda_version": resolved.release or None,
        "decided_by": resolved.decided_by,
        "order": settings.order,
        "policy": settings.policy,
        **_ask_driver(results, resolved),
        "found": [to_found(chosen[artifact]) for artifact in chosen if artifact not in missing],
        "missing": [
            {"name": artifact.name, "kind": artifact.kind, "reason": reason}
            for artifact, reason in missing.items()
        ],
        "installs": [
            {
                "root": copy.install,
                "found_via": copy.origin.strategy,
                "cuda_version": copy.cuda or None,
            }
            for copy in resolved.list_installs()
        ],
        "notes": list(_list_notes(resolved)),
        "environment": environment.fields(),
    }
    if with_features:
        report["features"] = [capability(results, *pair) for pair in product(FEATURES, LAYERS)]
    return report


def _ask_driver(results: Results, resolved: ResolvedSet) -> Report:
    """Return the report's fields for the driver and the GPUs."""
    # A load that fails works out why, which takes longer than all the rest of the report.
    has_a_copy = any(resolved.resolver.preview(row(name)) for name in ("cuda", "nvml"))
    if has_a_copy or not resolved.target.loader.paths.exact:
        with suppress(ConfigError):  # A wrong pin is reported among the missing components.
            return {"driver": driver_info(results), "gpus": gpus(results)}
    return {"driver": None, "gpus": ()}


def _list_notes(resolved: ResolvedSet) -> Iterator[str]:
    """Yield a sentence for each disagreement among the components, the variables and a setting."""
    for conflict in resolved.find_conflicts():
        yield resolved.advice.append_fix(*resolved.advice.explain_conflict(conflict))

    roots = {name: held[0].install for name, held in resolved.read_variables().items() if held}
    if len(set(roots.values())) > 1:
        (winner, root), *others = roots.items()
        losers = [f"{name} ({other})" for name, other in others if other != root]
        yield f"{winner} ({root}) wins over {' and '.join(losers)}"

    setting = resolved.inventory.settings.cuda
    for copy in resolved.list_relevant():
        if copy.artifact.kind == "library" and is_different(copy.cuda, setting):
            yield resolved.advice.explain_conflict(Conflict("against-setting", copy))[0]

    # Only this package follows its own choice.
    for ours in resolved.chosen.values():
        link = resolved.target.loader.find(ours.soname, None) if ours.soname else None
        if link and resolved.target.fs.real(link.path) != ours.real_path:
            yield f"other programs may get another {ours.soname} from the loader: {link.path}"


def _format_head(report: Report, environment: Environment, settings: Settings) -> Paragraph:
    release, driver = report["cuda_version"], report["driver"]
    if release:
        yield f"CUDA {format_version(release)}: {report['decided_by']}"
    else:
        yield "No CUDA toolkit was found"
    if driver:
        version = driver.version or "of unknown version"
        yield f"Driver {version}, for CUDA up to {format_version(driver.cuda_version)}"
    else:
        yield "No working driver was found"
    order = f"only {settings.root.value}" if settings.root else ", ".join(settings.order)
    yield from (
        environment.describe(),
        *(f"GPU: {model}" for model in describe_gpus(report["gpus"])),
        f"Order: {order}{' (stand-in)' if settings.stand_in else ''}; policy: {settings.policy}",
        *(f"Note: {note}" for note in report["notes"]),
    )


def _summarise(report: Report, missing: Reasons, broken: Reasons) -> Paragraph:
    """Yield how much was found, and what is broken or missing."""
    count = len(report["found"])
    yield f"Found: {count} component{'' if count == 1 else 's'}"
    absent = [artifact for artifact in missing if artifact not in broken]
    for label, artifacts in ("Broken", list(broken)), ("Not found", absent):
        if names := [f"{artifact.name} ({artifact.kind})" for artifact in artifacts]:
            yield f"{label}: {', '.join(name.removesuffix(' (library)') for name in names)}"


def _tabulate(report: Report, missing: Reasons, broken: Reasons) -> list[Paragraph]:
    """Return a table for each kind of component, and one each for the installs and the features."""
    tables: dict[str, list[Line]] = {heading: [] for heading in HEADINGS.values()}
    for found in report["found"]:
        cells = found.name, found.version or "-", found.found_via, found.path
        tables[HEADINGS[found.kind]].append(cells)
    for artifact, reason in missing.items():
        state = ["broken", reason] if artifact in broken else ["not found"]
        tables[HEADINGS[artifact.kind]].append((artifact.name, *state))
    tables["Installs"] = [
        (f"CUDA {format_version(cuda or ()) or '?'}", found_via, root)
        for root, found_via, cuda in map(dict.values, report["installs"])
    ]
    tables["Features"] = [
        (result.feature, result.layer, result.status, result.reason)
        for result in report.get("features", ())
    ]
    return [[heading, *rows] for heading, rows in tables.items() if rows]
