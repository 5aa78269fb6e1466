"""`doctor`: the findings as text, JSON or Markdown."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Mapping

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._target import PREFIX
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis, PackageVerdict
from cuda_pathfinder._tool.doctor.examine import examine
from cuda_pathfinder._tool.doctor.finding import Finding
from cuda_pathfinder._tool.doctor.fleet import examine_lock, examine_nodes
from cuda_pathfinder._tool.doctor.render.report import CheckResult, PackageResult
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.hardware.given import parse_nodes
from cuda_pathfinder._tool.lock.formats import read_lock

from .bug_report import PATH_VARIABLES, print_markdown
from .default_python import read_users_environ
from .doctor_text import print_text
from .environment import Environment
from .examined import open_environment
from .terminal import fields_of, print_json
from .watched import fields_of_observation, observe

QUIET_SECONDS = 1
CLEAR_LINE = "\r" + " " * 60 + "\r"
ABOUT_FIELDS = "kind", "package", "library", "path", "variable"


def doctor(options: Namespace) -> int:
    """Examine the environment and print the report. The status is 1 if it has a problem."""
    request = make_request(options)
    if options.yes:
        raise UnknownNameError("--yes answers the question of --fix, and needs that flag")
    environment: Environment
    if request.is_watching:
        environ, keeps_stdout = read_users_environ(), options.json or options.markdown
        environment, request = observe(request, options.python, environ, keeps_stdout)
    else:
        environment = open_environment(options, with_imports=False)  # `examine` imports them
    diagnosis = run_examination(environment, request)
    if options.json:
        _print_json(diagnosis, environment)
    elif options.markdown:
        print_markdown(diagnosis, environment)
    else:
        print_text(diagnosis, environment, options.verbose)
    return int(has_failed(diagnosis, options.strict))


def make_request(options: Namespace) -> Request:
    """Return what the command's options ask for."""
    if options.lock is not None and options.fix:
        raise UnknownNameError("--fix changes an environment, and --lock examines none")
    timeout = options.timeout or Request().timeout
    return Request(
        options.packages,
        options.imports,
        options.verify,
        timeout,
        parse_nodes(options.gpu, options.driver),
        ignore=options.ignore,
        no_import=options.no_import,
        deep=options.deep,
        command=options.watched,
        pid=options.pid,
        lock=None if options.lock is None else read_lock(options.lock),
    )


def has_failed(diagnosis: Diagnosis, is_strict: bool) -> bool:
    """Return whether there is a problem, a failed command, or under `--strict` a warning."""
    seen = diagnosis.request.observation
    return bool(seen and seen.status) or any(
        finding.is_fault if is_strict else finding.status == "problem"
        for finding in diagnosis.checks
    )


def run_examination(environment: Environment, request: Request) -> Diagnosis:
    """Examine an environment, and show on a terminal what is being done."""
    shown_from = time.monotonic() + QUIET_SECONDS

    def progress(doing: str) -> None:
        if sys.stderr and sys.stderr.isatty() and time.monotonic() > shown_from:
            print(CLEAR_LINE + make_printable(doing)[:60], end="", file=sys.stderr, flush=True)

    def examine_one(request: Request) -> Diagnosis:
        if request.lock:
            return examine_lock(environment.finder(), request)
        return examine(environment.finder(), request, environment.import_first, progress)

    diagnosis = examine_nodes(environment.target(), request, examine_one)
    progress("")
    return diagnosis


def to_check_result(diagnosis: Diagnosis, finding: Finding) -> CheckResult:
    """Return a finding in the form that `doctor()` gives."""
    fix = diagnosis.installer.line(finding.fixes)
    return CheckResult(finding.id, finding.status, describe(finding), fix)


def fields_of_check(diagnosis: Diagnosis, finding: Finding) -> dict[str, object]:
    """Return a finding for the JSON: its public form, and the fields that say what it is about."""
    about = {name: getattr(finding, name) or None for name in ABOUT_FIELDS}
    return vars(to_check_result(diagnosis, finding)) | about


def to_package_result(verdict: PackageVerdict) -> PackageResult:
    """Return a verdict in its public form, which is also that of the JSON."""
    ids = tuple(dict.fromkeys(finding.id for finding in verdict.findings))
    version, cuda = verdict.version or None, verdict.cuda or None
    return PackageResult(verdict.name, version, cuda, verdict.status, ids, verdict.tried)


def _print_json(diagnosis: Diagnosis, environment: Environment) -> None:
    checks = [fields_of_check(diagnosis, finding) for finding in diagnosis.checks]
    packages = [
        vars(to_package_result(verdict)) | {"libraries": verdict.libraries}
        for verdict in diagnosis.verdicts
    ]
    driver = {
        "version": diagnosis.driver_version or None,
        "cuda_version": diagnosis.hardware.driver or None,
    }
    has_a_driver = diagnosis.driver_version is not None or diagnosis.hardware.driver
    fields = environment.fields() | {
        "installer": diagnosis.installer.name,
        "driver": driver if has_a_driver else None,
        "gpus": list(map(fields_of, diagnosis.hardware.gpus)),
        "variables": _read_variables(environment.target().environ),
        "distributions": diagnosis.versions,
    }
    plan = diagnosis.installer.script(diagnosis.plan)
    nodes = list(map(_make_node_fields, diagnosis.nodes))
    seen = diagnosis.request.observation
    observed = {"observed": fields_of_observation(diagnosis, seen)} if seen else {}
    print_json(
        checks=checks, packages=packages, nodes=nodes, plan=plan, environment=fields, **observed
    )


def _read_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that decide which libraries and GPUs a program gets."""
    known = {*PATH_VARIABLES, "LD_PRELOAD", "CUDA_VISIBLE_DEVICES", "BNB_CUDA_VERSION"}
    return {
        name: environ[name] for name in sorted(environ) if name in known or name.startswith(PREFIX)
    }


def _make_node_fields(diagnosis: Diagnosis) -> dict[str, object]:
    (node,) = diagnosis.request.nodes
    faults = dict.fromkeys(finding.id for finding in diagnosis.checks if finding.is_fault)
    return {
        "gpu": node.gpu_names or None,
        "driver": node.driver or None,
        "status": diagnosis.status,
        "findings": list(faults),
    }
