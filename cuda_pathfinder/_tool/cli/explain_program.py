"""`explain PACKAGE` and `explain BINARY`: the libraries and the GPU that a program needs."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain, cycle

from cuda_pathfinder._explain.copies import to_found
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._explain.sentences import describe_fault
from cuda_pathfinder._gpu.fit import driver_runs
from cuda_pathfinder._model import Commitments, Hardware, replace
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._tool.doctor.checks.kernels import judge_kernels, note_fitting_build
from cuda_pathfinder._tool.doctor.package import InstalledPackage, OutcomeStatus
from cuda_pathfinder._tool.doctor.render.sentences import describe, describe_fact
from cuda_pathfinder._tool.packages import gpu_code
from cuda_pathfinder._tool.packages.device_code import Match
from cuda_pathfinder._tool.sentences import describe_too_old
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.dependencies import Forecast
from cuda_pathfinder.integrations.programs import Outcome
from cuda_pathfinder.integrations.programs.simulation import Simulation
from cuda_pathfinder.integrations.sentences import describe_default, owner_name, wanted_name

from .environment import Environment
from .remedy import suggest_remedy
from .terminal import Report, print_json, print_paragraphs

FAILURES = ("wrong", "unseen", "missing")


def explain_program(options: Namespace, environment: Environment) -> int:
    """Print what a program needs and would get. The status is 1 if that would not do."""
    forecast = Forecast(environment.finder(), options.name)
    program, resolver = forecast.program, forecast.resolver
    package = InstalledPackage(program, resolver)
    package.groups = forecast.groups  # Those of a native program are for a process without Python.
    withheld = _list_withheld(forecast)
    has_hooks = resolver.inventory.settings.stand_in and not program.is_native
    statuses = _classify_needs(package, has_hooks, withheld)
    kernels_run, kernel_fields, kernel_lines = _judge_kernels(package, resolver)
    report: Report = {
        "name": program.name,
        "kind": "file" if os.path.isabs(program.name) else "package",
        "distribution": program.distribution or None,
        "version": program.version or None,
        "cuda_version": program.cuda or None,
        "ok": kernels_run and not any(status in FAILURES for status in statuses.values()),
        "needs": [_describe_need(outcome, status) for outcome, status in statuses.items()],
        **kernel_fields,
        "skipped": [{"path": why.file, "reason": describe_fault(why)} for why in program.skipped],
    }
    if options.json:
        print_json(**report, environment=environment.fields())
    else:
        remedies = [
            _suggest_remedy(package, resolver, withheld, outcome, status)
            for outcome, status in statuses.items()
        ]
        print_paragraphs(
            [_summarise(package, report["needs"]), environment.describe()],
            _list_rows(report, options.verbose),
            dict.fromkeys(filter(None, remedies)),
            kernel_lines,
        )
    return int(not report["ok"])


def _list_withheld(forecast: Forecast) -> set[str]:
    """Return the libraries that `run` would not supply, such as those that no driver here runs."""
    resolver = Resolver(forecast.inventory, Commitments())
    simulation = Simulation(resolver, thorough=True, only_usable=True)
    outcomes = chain(*(outcomes for _, outcomes in simulation.simulate_program(forecast.program)))
    return {wanted_name(outcome) for outcome in outcomes if not outcome.copy}


def _classify_needs(
    package: InstalledPackage, has_hooks: bool, withheld: set[str]
) -> dict[Outcome, OutcomeStatus]:
    """Return one outcome for each library: the first, unless a later binary fares worse."""
    worst: dict[str, tuple[Outcome, OutcomeStatus]] = {}
    for group, outcomes in package.groups:
        for outcome in outcomes:
            name = wanted_name(outcome)
            status = package.classify(outcome, group, has_hooks and name not in withheld)
            if name not in worst or (status in FAILURES and worst[name][1] not in FAILURES):
                worst[name] = outcome, status
    return dict(worst.values())


def _describe_need(outcome: Outcome, status: str) -> Report:
    return {
        "name": outcome.need.artifact.name,
        "soname": outcome.need.soname or None,
        "needed_by": outcome.need.needed_by and outcome.need.needed_by.path,
        "status": status,
        "reason": describe_default(outcome),
        "loader": outcome.default and to_found(outcome.default),
        "instead": outcome.rescue and to_found(outcome.rescue),
    }


def _summarise(package: InstalledPackage, needs: list[Report]) -> str:
    cuda = format_version(package.program.cuda)
    subject = f"{package.label}, built for CUDA {cuda}," if cuda and needs else package.label
    if failures := sum(need["status"] in FAILURES for need in needs):
        return f"{subject} would not get {failures} of the libraries that it needs"
    return f"{subject} {'gets the libraries that it needs' if needs else 'needs no CUDA library'}"


def _list_rows(report: Report, verbose: bool) -> Iterator[tuple[str, str, str]]:
    for need in report["needs"]:
        binary, instead = need["needed_by"], need["instead"]
        reason = f"for {os.path.basename(binary)}" if binary else "asked for at run time"
        details = verbose and binary, need["reason"], instead and f"{instead.path} would do"
        yield need["status"], need["soname"] or need["name"], reason
        yield from (("", "", detail) for detail in details if detail)
    for file in report["skipped"]:
        yield "skipped", os.path.basename(file["path"]), file["path"]
        yield "", "", file["reason"]


def _suggest_remedy(
    package: InstalledPackage, resolver: Resolver, withheld: set[str], outcome: Outcome, status: str
) -> str | None:
    """Return what would give a program one of its libraries, or None if it needs no help."""
    python, is_native = resolver.target.interpreter, package.program.is_native
    can_be_helped = outcome.rescue and not outcome.is_carried
    needs_loader_path = can_be_helped and (is_native or package.needs_loader_path(outcome))
    if status not in FAILURES and not needs_loader_path:
        return None
    if not outcome.rescue:
        return suggest_remedy(Explanation(resolver, replace(outcome.need, needed_by=None)))
    if wanted_name(outcome) in withheld:
        return "`run` and `enable` would supply the copies only if a driver here could run them."
    if needs_loader_path and outcome.is_beyond_a_loader_path:
        return (
            f"`run` cannot replace {wanted_name(outcome)}, because the RPATH of "
            f"{owner_name(outcome)} beats any loader path. Put the copy that would do in its place."
        )
    if not is_native and (too_old := describe_too_old(python)):
        return f"Run `doctor` for a fix that needs no hooks, since {too_old}."
    run_there = f"`run --python {python.executable}`"
    run = run_there if python.examined_from else "`python -m cuda_pathfinder run`"
    if needs_loader_path:
        return f"{run} gives it the right copies by a loader path, which `enable` cannot set."
    return f"{run}, or `enable`, gives it the right copies."


def _judge_kernels(package: InstalledPackage, resolver: Resolver) -> tuple[bool, Report, list[str]]:
    """Return whether a GPU can run a program's code, with the fields and sentences that say so."""
    program = package.program
    is_a_lone_binary = [binary.path for binary in program.binaries] == [program.name]
    if is_a_lone_binary and not package.kernels.may_exist:
        # Its kernels may be in a library that it links to.
        _, _, linked = resolver.inventory.links.walk(program.binaries[0])
        package = InstalledPackage(replace(program, binaries=linked), resolver)
    hardware = resolver.hardware if program.cuda or package.kernels.may_exist else Hardware()
    findings = judge_kernels(package, hardware)
    names = gpu_code.list_code_names(package.kernels.codes)
    lines = [f"{describe(finding)}." for finding in findings]
    if names and not lines:
        lines.append(f"It has GPU code for {', '.join(names)}.")
    if any(finding.is_fault for finding in findings):
        lines.append(f"{describe_fact(note_fitting_build(program, hardware, resolver.target))}.")

    if driver_runs(program.cuda, hardware):
        verdicts = gpu_code.judge_gpus(package.kernels, hardware)
        matches = {verdict.gpu: verdict.match for verdict in verdicts}
    else:  # There is one finding, and it holds for every GPU.
        matches = dict.fromkeys(hardware.gpus, Match("old-driver"))
    kernels = [
        {
            "gpu": gpu,
            "status": match.outcome,
            "code": match.code and gpu_code.describe_code(match.code),
            "reason": describe(finding),
        }
        for (gpu, match), finding in zip(matches.items(), cycle(findings))
    ]
    is_ok = all(finding.status != "problem" for finding in findings)
    return is_ok, {"gpu_code": names, "kernels": kernels}, lines
