"""`doctor`: the findings as text, JSON or Markdown."""

from __future__ import annotations

import sys
import time
from argparse import Namespace

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis, PackageVerdict
from cuda_pathfinder._tool.doctor.examine import examine
from cuda_pathfinder._tool.doctor.finding import Finding
from cuda_pathfinder._tool.doctor.render.report import CheckResult, PackageResult
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.hardware.given import parse_machines

from .bug_report import print_markdown
from .doctor_text import print_text
from .examined import Environment, open_environment
from .terminal import fields_of, print_json

QUIET_SECONDS = 1
CLEAR_LINE = "\r" + " " * 60 + "\r"
ABOUT_FIELDS = "kind", "package", "library", "path", "variable"


def doctor(options: Namespace) -> int:
    """Examine the environment and print the report. The status is 1 if it has a problem."""
    request = make_request(options)
    if options.yes:
        raise UnknownNameError("--yes answers the question of --fix, and needs that flag")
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
    machines = parse_machines(options.gpu, options.driver)
    timeout = options.timeout or Request().timeout
    return Request(
        options.packages,
        options.imports,
        options.verify,
        timeout,
        machines,
        ignore=options.ignore,
        no_import=options.no_import,
        deep=options.deep,
        command=options.watched,
        pid=options.pid,
    )


def has_failed(diagnosis: Diagnosis, is_strict: bool) -> bool:
    """Return whether a diagnosis has a problem, or under `--strict` a warning."""
    return any(
        finding.is_fault if is_strict else finding.status == "problem"
        for finding in diagnosis.checks
    )


def run_examination(environment: Environment, request: Request) -> Diagnosis:
    """Examine an environment, and show on a terminal what is being done."""
    shown_from = time.monotonic() + QUIET_SECONDS

    def progress(doing: str) -> None:
        if sys.stderr and sys.stderr.isatty() and time.monotonic() > shown_from:
            print(CLEAR_LINE + make_printable(doing)[:60], end="", file=sys.stderr, flush=True)

    diagnosis = examine(environment.finder(), request, environment.import_first, progress)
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
    packages = [fields_of(to_package_result(verdict)) for verdict in diagnosis.verdicts]
    driver = {
        "version": diagnosis.driver_version or None,
        "cuda_version": diagnosis.hardware.driver or None,
    }
    has_a_driver = diagnosis.driver_version is not None or diagnosis.hardware.driver
    fields = environment.fields() | {
        "installer": diagnosis.installer.name,
        "driver": driver if has_a_driver else None,
        "gpus": list(map(fields_of, diagnosis.hardware.gpus)),
    }
    plan = diagnosis.installer.script(diagnosis.plan)
    print_json(checks=checks, packages=packages, plan=plan, environment=fields)
