"""One examination: read, run, plan, report. No step reaches back to an earlier one."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial

from cuda_pathfinder._errors import ConfigError, UnknownNameError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Probe
from cuda_pathfinder._tool.fix.installers import Installer
from cuda_pathfinder._tool.observe.runner import Runner

from .causes import select_for_command
from .checks import run_checks
from .checks.layout import report_wrong_setting
from .context import DoctorContext, Request
from .diagnosis import Diagnosis, make_diagnosis
from .finding import Finding
from .plan import make_plan


def examine(
    finder: Finder,
    request: Request,
    import_here: Callable[[str], None],
    progress: Callable[[str], None],
) -> Diagnosis:
    """Examine a finder's environment. `import_here` gets each module that a child has survived."""
    _refuse_contradictions(request)
    with closing(Runner(finder, request.timeout, progress)) as runner:
        if request.may_import and not request.packages and _has_torch(finder):
            runner.start_torch()
        for module in request.modules:
            if runner.import_first(module):
                import_here(module)
        finder.probe = Probe(runner.ask_driver, request.elsewhere, runner.driver_answers)
        try:
            context = DoctorContext(finder, request, runner)
        except ConfigError as error:  # no search can be made
            finding = report_wrong_setting(error)
            return Diagnosis([finding], finding.fixes, Installer(finder.target()), request=request)
        refuse_unknown_names(context)
        if request.may_import:  # the imports are the slowest, so they start first
            runner.start_imports(context.target, [package.program for package in context.asked])
        if context.evidence:
            select = partial(select_for_command, context, context.evidence)
            context.request = request._replace(select=select)
        findings, plan = make_plan(context, run_checks(context))
        findings = [_leave_to_command(finding, request.own_variables) for finding in findings]
        plan = [fix for fix in plan if fix.variable not in request.own_variables]
        return make_diagnosis(context, findings, plan)


def _leave_to_command(finding: Finding, variables: Collection[str]) -> Finding:
    """Return a finding without its fixes for some variables, which a command would override."""
    for fix in finding.fixes:
        if fix.variable in variables:
            finding = finding.with_note(
                f"command-must-{fix.action}", name=fix.variable, value=fix.value
            )
    return finding.with_fixes(fix for fix in finding.fixes if fix.variable not in variables)


def _has_torch(finder: Finder) -> bool:
    return "torch" in finder.target().distributions.by_name


def _refuse_contradictions(request: Request) -> None:
    if request.deep and not request.may_import:
        raise UnknownNameError("--deep runs packages, which --no-import, --gpu and --driver forbid")
    if request.no_import and request.modules:
        raise UnknownNameError("--import runs a module, which --no-import forbids")


def refuse_unknown_names(context: DoctorContext) -> None:
    """Raise if the request names a package that the environment does not have."""
    others = ", ".join(package.name for package in context.packages)
    hint = f". These use CUDA: {others}" if others else ""
    for name, package in context.named.items():
        if package is None:
            message = f"no package {name.strip()!r} is installed in this environment{hint}"
            raise UnknownNameError(message)
