"""`explain PACKAGE` and `explain BINARY`: the libraries and the GPU that a program needs."""

from __future__ import annotations

import dataclasses
import os
from argparse import Namespace
from collections.abc import Iterator
from itertools import cycle

from cuda_pathfinder._explain.copies import to_found
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._explain.sentences import describe_fault
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._gpu.fit import driver_runs
from cuda_pathfinder._model import Hardware, replace
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._target import Interpreter
from cuda_pathfinder._tool.doctor.checks.kernels import judge_kernels, note_fitting_build
from cuda_pathfinder._tool.doctor.package import InstalledPackage, OutcomeStatus
from cuda_pathfinder._tool.doctor.render.sentences import describe, describe_fact
from cuda_pathfinder._tool.packages import gpu_code
from cuda_pathfinder._tool.packages.device_code import Match
from cuda_pathfinder._tool.sentences import describe_too_old
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.dependencies import Forecast
from cuda_pathfinder.integrations.programs import Outcome
from cuda_pathfinder.integrations.sentences import describe_default, owner_name, wanted_name

from .examined import Environment
from .remedy import suggest_remedy
from .terminal import fields_of, print_json, print_table, say, say_paragraph

FAILURES = ("wrong", "unseen", "missing")


def explain_program(options: Namespace, environment: Environment) -> int:
    """Print what a program needs and would get. The status is 1 if that would not do."""
    finder = environment.finder()
    forecast = Forecast(finder, options.name)
    program = forecast.program
    package = InstalledPackage(program, forecast.resolver)
    package.groups = forecast.groups  # those of a native program are for a process without Python
    has_hooks = forecast.resolver.inventory.settings.stand_in and not program.is_native
    statuses = _classify_needs(package, has_hooks)
    kernels_fail, kernel_fields, kernel_lines = _judge_kernels(package, forecast.resolver)
    will_do = not (kernels_fail or any(status in FAILURES for status in statuses.values()))
    if options.json:
        print_json(
            name=program.name,
            kind="file" if os.path.isabs(program.name) else "package",
            distribution=program.distribution or None,
            version=program.version or None,
            cuda_version=program.cuda or None,
            ok=will_do,
            needs=[_fields_of_outcome(outcome, status) for outcome, status in statuses.items()],
            **kernel_fields,
            skipped=[
                {"path": fault.file, "reason": describe_fault(fault)} for fault in program.skipped
            ],
            environment=environment.fields(),
        )
    else:
        say(_summarise_needs(forecast, statuses))
        say(environment.describe())
        _print_needs(forecast, statuses, options.verbose)
        unmet = [item for item, status in statuses.items() if status in FAILURES]
        unmet += [outcome for outcome in statuses if _list_ways(package, outcome) == ["run"]]
        remedies = [_suggest_remedy(finder, package, outcome) for outcome in unmet]
        say_paragraph(dict.fromkeys(filter(None, remedies)))
        say_paragraph(kernel_lines)
    return int(not will_do)


def _classify_needs(package: InstalledPackage, has_hooks: bool) -> dict[Outcome, OutcomeStatus]:
    """Return one outcome for each name: the first, unless a later binary fares worse."""
    worst: dict[str, tuple[Outcome, OutcomeStatus]] = {}
    for group, outcomes in package.groups:
        for outcome in outcomes:
            name, status = wanted_name(outcome), package.classify(outcome, group, has_hooks)
            if name not in worst or (status in FAILURES and worst[name][1] not in FAILURES):
                worst[name] = outcome, status
    return dict(worst.values())


def _fields_of_outcome(outcome: Outcome, status: str) -> dict[str, object]:
    return {
        "name": outcome.need.artifact.name,
        "soname": outcome.need.soname or None,
        "needed_by": outcome.need.needed_by.path if outcome.need.needed_by else None,
        "status": status,
        "reason": describe_default(outcome),
        "loader": fields_of(to_found(outcome.default)) if outcome.default else None,
        "instead": fields_of(to_found(outcome.rescue)) if outcome.rescue else None,
    }


def _summarise_needs(forecast: Forecast, statuses: dict[Outcome, OutcomeStatus]) -> str:
    program = forecast.program
    title = f"{program.distribution} {program.version}" if program.distribution else program.name
    built_for = f", built for CUDA {format_version(program.cuda)}," if program.cuda else ""
    failures = [outcome for outcome, status in statuses.items() if status in FAILURES]
    if not statuses:
        return f"{title} needs no CUDA library"
    if failures:
        return f"{title}{built_for} would not get {len(failures)} of the libraries that it needs"
    return f"{title}{built_for} gets the libraries that it needs"


def _print_needs(forecast: Forecast, statuses: dict[Outcome, OutcomeStatus], verbose: bool) -> None:
    rows = [row for item in statuses.items() for row in _list_need_rows(*item, verbose)]
    for fault in forecast.program.skipped:
        rows.append(("skipped", os.path.basename(fault.file), fault.file))
        rows.append(("", "", describe_fault(fault)))
    if rows:
        say()
        print_table(rows)


def _list_need_rows(outcome: Outcome, status: str, verbose: bool) -> Iterator[tuple[str, str, str]]:
    through = f"for {owner_name(outcome)}" if owner_name(outcome) else "asked for at run time"
    yield status, wanted_name(outcome), through
    if verbose and outcome.need.needed_by:
        yield "", "", outcome.need.needed_by.path
    yield "", "", describe_default(outcome)
    if outcome.rescue:
        yield "", "", f"{outcome.rescue.path} would do"


def _list_ways(package: InstalledPackage, outcome: Outcome) -> list[str]:
    """Return which of `run` and `enable` give a program the copy that would do."""
    if not outcome.rescue or outcome.is_carried:
        return []
    if package.program.is_native or package.needs_loader_path(outcome):
        return [] if outcome.is_beyond_a_loader_path else ["run"]
    return ["run", "enable"]


def _suggest_remedy(finder: Finder, package: InstalledPackage, outcome: Outcome) -> str | None:
    if ways := _list_ways(package, outcome):
        return _suggest_ways(finder.target().interpreter, ways, package.program.is_native)
    if outcome.rescue:
        return (
            f"`run` cannot replace {wanted_name(outcome)}, since no loader path comes before the "
            f"search path of {owner_name(outcome)}. Put the copy that would do in its place."
        )
    explanation = Explanation(finder.resolver(), replace(outcome.need, needed_by=None))
    return None if explanation.winner else suggest_remedy(explanation)


def _suggest_ways(python: Interpreter, ways: list[str], is_native: bool) -> str:
    run = "`python -m cuda_pathfinder run`"
    if python.examined_from:
        if not is_native and (too_old := describe_too_old(python)):
            return f"`doctor` has a fix that needs no hooks, since {too_old}."
        run = f"`run --python {python.executable}`"
    if "enable" in ways:
        return f"{run}, or `enable`, gives it the copies that would do."
    return f"{run} gives it the copies that would do, by a loader path, which `enable` cannot set."


def _judge_kernels(
    package: InstalledPackage, resolver: Resolver
) -> tuple[bool, dict[str, object], list[str]]:
    """Return whether a program's GPU code fails on every GPU, its JSON fields, and its text."""
    program = package.program
    is_a_lone_binary = [binary.path for binary in program.binaries] == [program.name]
    if is_a_lone_binary and not package.kernels.may_exist:
        # It may have its kernels in a library that it links to.
        _, _, linked = resolver.inventory.links.walk(program.binaries[0])
        package = InstalledPackage(replace(program, binaries=linked), resolver)
    hardware = resolver.hardware if program.cuda or package.kernels.may_exist else Hardware()
    findings = judge_kernels(package, hardware)
    clauses = [
        describe(dataclasses.replace(finding, package="", version="")) for finding in findings
    ]
    names = gpu_code.list_code_names(package.kernels.codes)
    lines = [f"It{clause}." for clause in clauses]
    if names and not lines:
        lines = [f"It has GPU code for {', '.join(names)}."]
    if any(finding.is_fault for finding in findings):
        lines.append(f"{describe_fact(note_fitting_build(program, hardware, resolver.target))}.")

    if driver_runs(program.cuda, hardware):
        verdicts = gpu_code.judge_gpus(package.kernels, hardware)
    else:  # the one finding is about every GPU
        models = dict.fromkeys(hardware.gpus)
        verdicts = [gpu_code.GpuVerdict(gpu, Match("old-driver"), []) for gpu in models]
    gpus = [
        {
            "gpu": fields_of(verdict.gpu),
            "status": verdict.match.outcome,
            "code": verdict.match.code and gpu_code.describe_code(verdict.match.code),
            "reason": f"it{clause}",
        }
        for verdict, clause in zip(verdicts, cycle(clauses))
    ]
    fails = any(finding.status == "problem" for finding in findings)
    return fails, {"gpu_code": names, "kernels": gpus}, lines
