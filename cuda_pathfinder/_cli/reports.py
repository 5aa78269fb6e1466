"""`show`, `explain` and `which`. They load no toolkit library, unless `--import` or `--features` asks for that."""

from __future__ import annotations

import os
import sys
from itertools import groupby

import cuda_pathfinder

from .. import _catalog
from .._catalog.spelling import kinds_of, likely_kind
from .._errors import ConfigError, PathfinderError
from .._search import ANY, Query
from .._search.advice import with_fix
from .._search.trace import failure
from .._survey import ESSENTIALS, Survey
from .._versions import dotted
from .terminal import complain, print_json, print_table, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Iterator, Sequence

    from .._catalog import Artifact
    from .._records import Capability, DriverInfo, Record, Step

HEADINGS = dict(
    zip(
        _catalog.KINDS,
        ("Libraries", "Headers", "Programs", "Static libraries", "Bitcode"),
        strict=True,
    )
)


def prepare(options: Namespace) -> None:
    """Do first what the program that is asked about would have done."""
    if options.stand_in:
        cuda_pathfinder.activate()
    for module in options.imports:
        import_first(module)


def import_first(module: str) -> None:
    """What the module prints, from Python or from C, is no part of the report."""
    if (
        sys.stdout is sys.__stdout__
    ):  # C flushes when it likes, so the report moves to a descriptor of its own
        encoding = getattr(sys.stdout, "encoding", None)
        sys.stdout = open(os.dup(1), "w", encoding=encoding, errors="backslashreplace")  # noqa: SIM115
        os.dup2(2, 1)
    report, sys.stdout = sys.stdout, sys.stderr
    try:
        __import__(module)
    except (Exception, SystemExit) as error:
        raise PathfinderError(f"cannot import {module}: {type(error).__name__}: {error}") from None
    finally:
        sys.stdout = report


def _fields(record: Record | None) -> dict[str, object] | None:
    return (
        None if record is None else {name: getattr(record, name) for name in record.__match_args__}
    )


def _artifacts(name: str, kind: str | None = None) -> list[Artifact]:
    kinds = [kind] if kind else kinds_of(name) or [likely_kind(name)]
    return [_catalog.lookup(name, each) for each in kinds]


def show(options: Namespace) -> int:
    named = [_artifacts(name) for name in options.names]
    survey = Survey(
        cuda_pathfinder._process.finder().search(),
        [row for rows in named for row in rows] or _catalog.ARTIFACTS,
    )
    broken = survey.broken()
    missing = {
        row: reason
        for row, (_, reason) in survey.failed.items()
        if options.all or named or row in ESSENTIALS or row in broken
    }
    notes = [with_fix(message, fix) for _, _, message, fix in survey.clashes()]
    notes += filter(None, [survey.disagreement(), *survey.against_the_setting()])
    try:
        driver = cuda_pathfinder.driver_info()
    except ConfigError:  # a wrong pin, which is among the missing
        driver = None
    features = _features() if options.features else []
    (_show_json if options.json else _show_text)(survey, missing, driver, notes, features)
    return int(bool(survey.wrong_settings()) or any(rows[0] not in survey.chosen for rows in named))


def _features() -> list[Capability]:
    from .._catalog.features import FEATURES, LAYERS

    return [
        cuda_pathfinder.capability(feature, layer=layer) for feature in FEATURES for layer in LAYERS
    ]


def _show_json(
    survey: Survey,
    missing: dict[Artifact, str],
    driver: DriverInfo | None,
    notes: list[str],
    features: list[Capability],
) -> None:
    settings = survey.search.inventory.settings
    print_json(
        cuda_version=survey.release or None,
        decided_by=survey.decided_by,
        order=settings.order,
        policy=settings.policy,
        driver=_fields(driver),
        found=[_fields(copy.found()) for copy in survey.chosen.values()],
        missing=[
            {"name": row.name, "kind": row.kind, "reason": reason}
            for row, reason in missing.items()
        ],
        installs=[
            {
                "root": copy.install,
                "found_via": copy.place.found_via,
                "cuda_version": copy.cuda or None,
            }
            for copy in survey.installs()
        ],
        notes=notes,
        **({"features": [_fields(feature) for feature in features]} if features else {}),
    )


def _show_text(
    survey: Survey,
    missing: dict[Artifact, str],
    driver: DriverInfo | None,
    notes: list[str],
    features: list[Capability],
) -> None:
    settings = survey.search.inventory.settings
    say(
        f"CUDA {dotted(survey.release)}: {survey.decided_by}"
        if survey.release
        else "No CUDA toolkit was found"
    )
    if driver:
        say(
            f"Driver {driver.version or 'of unknown version'}, for CUDA up to {dotted(driver.cuda_version)}"
        )
    else:
        say("No working driver was found")
    order = f"only {settings.root[0]}" if settings.root else ", ".join(settings.order)
    say(
        f"Order: {order}{' (stand-in)' * survey.search.inventory.machine.stand_in}; policy: {settings.policy}"
    )
    for note in notes:
        say(f"Note: {note}")

    broken = survey.broken()
    for kind, heading in HEADINGS.items():
        rows: list[Sequence[str]] = [
            (row.name, copy.version or "-", copy.place.found_via, copy.path)
            for row, copy in survey.chosen.items()
            if row.kind == kind
        ]
        rows += [
            (row.name, "broken", reason) if row in broken else (row.name, "not found")
            for row, reason in missing.items()
            if row.kind == kind
        ]
        _section(heading, rows)
    installs = [
        (f"CUDA {dotted(copy.cuda) or '?'}", copy.place.found_via, copy.install)
        for copy in survey.installs()
    ]
    _section("Installs", installs)
    _section(
        "Features", [(each.feature, each.layer, each.status, each.reason) for each in features]
    )
    if missing:
        say()
        say(
            "`cuda-pathfinder explain NAME` lists the places tried, and `cuda-pathfinder doctor` tests the set."
        )


def _section(heading: str, rows: Sequence[Sequence[str]]) -> None:
    if rows:
        say()
        say(heading)
        print_table(rows)


def explain(options: Namespace) -> int:
    artifact = _artifacts(options.name, options.kind)[0]
    trace = cuda_pathfinder.explain(artifact.name, artifact.kind)
    found = trace.found
    if options.json:
        print_json(
            name=artifact.name,
            kind=artifact.kind,
            found=_fields(found),
            steps=list(map(_fields, trace.steps)),
        )
        return int(found is None)
    lines = (
        []
        if found
        else str(failure(Query(cuda_pathfinder._process.finder().search(), artifact, ANY))).split(
            "\n"
        )
    )
    say(f"{found.name} {found.version or '(version unknown)'}  {found.path}" if found else lines[0])
    say()
    print_table(_step_rows(trace.steps, options.verbose))
    if lines and not lines[-1].startswith(" "):
        say()
        say(lines[-1])
    return int(found is None)


def _step_rows(steps: Sequence[Step], verbose: bool) -> Iterator[tuple[str, str, str]]:
    for (strategy, verdict), group in groupby(steps, lambda step: (step.strategy, step.verdict)):
        run = list(group)
        if verdict == "absent" and len(run) > 1 and not verbose:
            yield strategy, verdict, f"{len(run)} places (-v lists them)"
            continue
        for step in run:
            yield strategy, verdict, step.path or step.reason
            if step.path:
                yield "", "", step.reason


def which(options: Namespace) -> int:
    artifact = _artifacts(options.name, options.kind)[0]
    try:
        found = cuda_pathfinder.find(artifact.name, artifact.kind)
    except PathfinderError as error:
        complain(str(error))
        if options.json:
            print_json(found=None, error=str(error))
        return 1
    if options.json:
        print_json(found=_fields(found))
    elif sys.stdout.isatty() or sys.platform == "win32":
        say(found.path)
    else:  # $(cuda-pathfinder which ...) needs the very bytes
        sys.stdout.buffer.write(
            found.path.encode(sys.getfilesystemencoding(), "surrogateescape") + b"\n"
        )
    return 0
